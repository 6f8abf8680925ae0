//! Reading a mapped file: holding it open, checking its identity, and taking its tables.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use libimage::UnwindTable;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};

use super::binary::{Binary, UNSTRIPPED, WITH_DEBUG_FILE};
use super::kernel;
use super::knowledge::Knowledge;
use super::parser::{ParseError, Question};
use super::reach::{Opened, Stamp, Wanted};
use super::recorded::{self, Sought};
use super::workers::OpenFile;
use crate::model::{Code, Origin};

/// An open file keeps its file system from being unmounted, so none is held for longer than work
/// on it is pending, and this much more.
const HELD_FOR: Duration = Duration::from_secs(5);
/// Past this, the file that has been held longest is closed.
const MOST_HELD: usize = 128;
/// One reading tries no more files than this.
const MOST_CANDIDATES: usize = 8;
/// Few workers read large files at once, and a huge one is read alone. That bounds the parsers'
/// memory, and leaves the others free for programs that will soon be gone.
const LARGE_FILE: u64 = 16 << 20;
const LARGE_AT_ONCE: u32 = 2;
const HUGE_FILE: u64 = 64 << 20;
/// Past this, a request for a large file is dropped.
const MOST_IN_LINE: usize = 256;

/// What is known of files, whichever process maps them.
pub(super) struct Files {
    /// The code whose file is held, and since when.
    held: RefCell<VecDeque<(Instant, Arc<Code>)>>,
    holds_more: Notify,
    large_files: Semaphore,
    in_line: Cell<usize>,
    root_device: Option<u64>,
}

impl Files {
    pub(super) fn new() -> Self {
        let (held, holds_more, in_line) = Default::default();
        let large_files = Semaphore::new(LARGE_AT_ONCE as usize);
        let root_device = fs::metadata("/").ok().map(|root| root.dev());
        Self { held, holds_more, large_files, in_line, root_device }
    }

    async fn turn_for_large_file(&self, size: u64, may_drop: bool) -> Option<SemaphorePermit<'_>> {
        if may_drop && self.in_line.get() >= MOST_IN_LINE {
            return None;
        }
        self.in_line.update(|waiting| waiting + 1);
        let turn =
            self.large_files.acquire_many(if size > HUGE_FILE { LARGE_AT_ONCE } else { 1 }).await;
        self.in_line.update(|waiting| waiting - 1);
        turn.ok()
    }
}

impl Knowledge {
    /// Gets hold of a file, unless its symbols are known.
    pub(super) async fn capture(&self, code: &Arc<Code>) {
        let Some(file) = self.next_candidate(code, &[]).await else { return };
        if let Some(binary) = self.identities.of(&file)
            && self.is_expected(code, &file, &binary)
            && !self.lacks_symbols(&binary).await
        {
            self.identities.note_mapped(code, &binary);
            return self.with(code, |findings| findings.binary = Some(binary));
        }
        self.hold(code, file);
    }

    pub(super) fn hold(&self, code: &Arc<Code>, file: Rc<OpenFile>) {
        if self.with(code, |findings| findings.held.replace(file)).is_some() {
            return;
        }
        let mut held = self.files.held.borrow_mut();
        held.push_back((Instant::now(), code.clone()));
        if held.len() > MOST_HELD
            && let Some((_, oldest)) = held.pop_front()
        {
            self.with(&oldest, |findings| findings.held = None);
        }
        self.files.holds_more.notify_one();
    }

    /// Starts the time of a held file anew, if nobody would unmount it. Any other file may be that
    /// of a container which has gone, while more of the same image come.
    pub(super) fn hold_for_longer(&self, code: &Arc<Code>) {
        let unread =
            self.with(code, |findings| findings.held.clone().filter(|_| findings.binary.is_none()));
        let device = unread.map(|file| file.stamp.device);
        if device.is_some() && device == self.files.root_device {
            let mut held = self.files.held.borrow_mut();
            held.retain(|(_, other)| other.id != code.id);
            held.push_back((Instant::now(), code.clone()));
        }
    }

    /// Closes each held file when its time is up.
    pub(super) async fn release_held_files(self: Rc<Self>) {
        loop {
            let oldest = self.files.held.borrow().front().map(|(since, _)| *since);
            match oldest {
                None => self.files.holds_more.notified().await,
                Some(since) => tokio::time::sleep_until((since + HELD_FOR).into()).await,
            }
            let mut held = self.files.held.borrow_mut();
            while let Some((_, code)) = held.pop_front_if(|(since, _)| since.elapsed() >= HELD_FOR)
            {
                if self.is_being_read(&code) {
                    held.push_back((Instant::now(), code));
                } else {
                    self.with(&code, |findings| findings.held = None);
                }
            }
        }
    }

    /// The held file first, and then the other candidates. Each is added to `tried`.
    pub(super) async fn next_to_try(
        &self,
        code: &Arc<Code>,
        tried: &mut Vec<Stamp>,
    ) -> Option<Rc<OpenFile>> {
        let file = match self.with(code, |findings| findings.held.clone()) {
            Some(held) if tried.is_empty() => held,
            _ if tried.len() < MOST_CANDIDATES => self.next_candidate(code, tried).await?,
            _ => return None,
        };
        tried.push(file.stamp);
        Some(file)
    }

    /// The surest file that may be that of `code`, other than those that were `tried`.
    async fn next_candidate(&self, code: &Arc<Code>, tried: &[Stamp]) -> Option<Rc<OpenFile>> {
        let has_this_kernel = || self.recorded.as_ref().is_none_or(|it| it.has_this_kernel());
        if matches!(code.origin, Origin::Vdso) && tried.is_empty() && has_this_kernel() {
            return self.workers.open(kernel::own_vdso).await;
        }
        if let Origin::Member { archive, range } = &code.origin {
            let member = self.held_or_opened(archive).await?.member(range);
            return Some(member).filter(|member| !tried.contains(&member.stamp));
        }
        self.open_untried(code, tried).await
    }

    pub(super) async fn held_or_opened(&self, code: &Arc<Code>) -> Option<Rc<OpenFile>> {
        match self.with(code, |findings| findings.held.clone()) {
            None => self.open_untried(code, &[]).await,
            held => held,
        }
    }

    async fn open_untried(&self, code: &Arc<Code>, tried: &[Stamp]) -> Option<Rc<OpenFile>> {
        let (sighting, code, tried) = (self.sighting(code), code.clone(), tried.to_vec());
        let recorded = self.recorded.clone();
        let open = move || {
            let is_untried = |file: &Opened| !tried.contains(&file.stamp);
            match recorded {
                Some(files) => recorded::candidates(&*files, Sought::of(&code)?).find(is_untried),
                None => Wanted::of(&code)?.candidates(&sighting).find(is_untried),
            }
        };
        self.workers.open(open).await
    }

    pub(super) async fn read_file(
        &self,
        code: &Arc<Code>,
        unwinds: bool,
    ) -> Option<Arc<UnwindTable>> {
        if let Some(binary) = self.binary(code) {
            let table = binary.unwind_table();
            if self.is_done_with(&binary, unwinds).await
                && !self.has_new_debug_file(code, &binary).await
            {
                return table.or_else(|| binary.unwind_table());
            }
        }
        let mut tried = Vec::new();
        while let Some(file) = self.next_to_try(code, &mut tried).await {
            if let Ok(table) = self.read_candidate(code, file, unwinds).await {
                return table;
            }
        }
        self.binary(code).or_else(|| self.identities.mapped_like(code))?.unwind_table()
    }

    async fn is_done_with(&self, binary: &Binary, unwinds: bool) -> bool {
        let lacks_table =
            unwinds && binary.unwind_table().is_none() && !binary.has_no_unwind_table();
        !lacks_table && !self.lacks_symbols(binary).await
    }

    async fn read_candidate(
        &self,
        code: &Arc<Code>,
        file: Rc<OpenFile>,
        unwinds: bool,
    ) -> Result<Option<Arc<UnwindTable>>, Unusable> {
        let needs_parser = match self.identities.of(&file) {
            Some(binary) => !self.is_done_with(&binary, unwinds).await,
            None => true,
        };
        let mut _turn = None;
        if needs_parser {
            // The next request may need it too, when its process has gone.
            self.hold(code, file.clone());
            if file.stamp.size > LARGE_FILE {
                let may_drop = self.recorded.is_none();
                let turn = self.files.turn_for_large_file(file.stamp.size, may_drop).await;
                _turn = Some(turn.ok_or(Unusable)?);
            }
        }
        let binary = self.identify(code, &file).await?;
        if !self.is_expected(code, &file, &binary) {
            return Err(Unusable);
        }
        self.identities.note_mapped(code, &binary);
        self.with(code, |findings| findings.binary = Some(binary.clone()));
        self.extract(code, &binary, &file, unwinds).await
    }

    /// Reads what the binary lacks, and gives its unwind table if that is wanted.
    async fn extract(
        &self,
        code: &Arc<Code>,
        binary: &Binary,
        file: &OpenFile,
        unwinds: bool,
    ) -> Result<Option<Arc<UnwindTable>>, Unusable> {
        let _parsing = binary.parsing.lock().await;
        let lacks_symbols = self.lacks_symbols(binary).await;
        let wants_names = lacks_symbols || binary.wants_debug_names();
        let known = binary.unwind_table();
        let wants_table = unwinds && known.is_none() && !binary.has_no_unwind_table();
        if !wants_names && !wants_table {
            return Ok(known);
        }
        let debug = self.debug_file(code, binary, file).await;
        if wants_names {
            self.extract_symbols(code, binary, file, debug.as_deref(), lacks_symbols).await?;
        }
        if !wants_table {
            return Ok(known);
        }
        let ask = |debug| self.workers.parse_with(code, Question::UnwindSections, file, debug);
        let reply = match ask(debug.as_deref()).await {
            Err(_) if debug.is_some() => ask(None).await,
            reply => reply,
        };
        let reply = final_answer(reply)?;
        let decode = || UnwindTable::decode(reply?.1).ok().map(Arc::new);
        let table = self.workers.run(decode).await.ok_or(Unusable)?;
        binary.set_unwind_table(table.as_ref());
        Ok(table)
    }

    /// A debug file that cannot be read costs the binary none of its own names.
    async fn extract_symbols(
        &self,
        code: &Code,
        binary: &Binary,
        file: &OpenFile,
        debug: Option<&OpenFile>,
        lacks_own: bool,
    ) -> Result<(), Unusable> {
        let keep = |table: Option<Vec<u8>>, bonus| {
            if binary.is_ranked_by_debug_file && bonus == 0 {
                binary.rank.set(file.stamp.size);
            } else if binary.rank.get() < UNSTRIPPED {
                binary.rank.set(binary.rank.get() & !WITH_DEBUG_FILE | bonus);
            }
            self.keep_symbols(binary, table.map(Arc::new));
        };
        if let Some(debug) = debug {
            match self.workers.parse_with(code, Question::Symbols, file, Some(debug)).await {
                Ok((_, table)) => {
                    keep(Some(table), WITH_DEBUG_FILE);
                    return Ok(());
                }
                Err(error) if error.is_final() => binary.debug.note_verdict(debug, false),
                Err(_) => {}
            }
        }
        if lacks_own {
            let reply = final_answer(self.workers.parse(code, Question::Symbols, file).await)?;
            keep(reply.map(|(_, table)| table), 0);
        }
        Ok(())
    }
}

/// A file is another one than was mapped, or changed, or cannot be parsed just now.
pub(super) struct Unusable;

/// `None` if the parser refuses the file, and would again.
pub(super) fn final_answer<T>(reply: Result<T, ParseError>) -> Result<Option<T>, Unusable> {
    match reply {
        Err(error) if !error.is_final() => Err(Unusable),
        reply => Ok(reply.ok()),
    }
}
