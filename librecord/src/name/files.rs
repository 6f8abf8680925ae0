//! Reading a mapped file: holding it open, checking its identity, and taking its tables.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use libimage::UnwindTable;
use libstore::ImageKey;
use rustc_hash::FxHashMap;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};

use super::binary::Binary;
use super::kernel;
use super::knowledge::Knowledge;
use super::parser::{Answer, ParseError, Question};
use super::reach::{Stamp, Wanted};
use super::workers::OpenFile;
use crate::model::{Code, Origin};

/// An open file keeps its file system from being unmounted, so none is held for longer than work
/// on it is pending, and this much more.
const HELD_FOR: Duration = Duration::from_secs(5);
/// Past this, the file that has been held longest is closed.
const MOST_HELD: usize = 128;
/// Past this, all files are forgotten, and identified again if need be.
const MOST_BINARIES: usize = 4096;
/// One reading tries no more files than this.
const MOST_CANDIDATES: usize = 8;
/// Few workers read files this large at once. That bounds the parsers' memory, and leaves the
/// others free for programs that will soon be gone.
const LARGE_FILE: u64 = 16 << 20;
const LARGE_AT_ONCE: usize = 2;
/// Past this, a request for a large file is dropped.
const MOST_IN_LINE: usize = 256;
/// A stripped file's rank is its size. An unstripped one's is this and the digest of its names.
const UNSTRIPPED: u64 = 1 << 63;

/// What is known of files, whichever process maps them.
pub(super) struct Files {
    binaries: RefCell<FxHashMap<Stamp, Rc<Binary>>>,
    /// For each build ID, the rank of the unstripped build that has it as its key.
    first_builds: RefCell<FxHashMap<ImageKey, u64>>,
    /// The code whose file is held, and since when.
    held: RefCell<VecDeque<(Instant, Arc<Code>)>>,
    holds_more: Notify,
    large_files: Semaphore,
    in_line: Cell<usize>,
    root_device: Option<u64>,
}

impl Files {
    pub(super) fn new() -> Self {
        let (binaries, first_builds, held, holds_more, in_line) = Default::default();
        let large_files = Semaphore::new(LARGE_AT_ONCE);
        let root_device = fs::metadata("/").ok().map(|root| root.dev());
        Self { binaries, first_builds, held, holds_more, large_files, in_line, root_device }
    }

    fn identified(&self, file: &OpenFile) -> Option<Rc<Binary>> {
        self.binaries.borrow().get(&file.stamp).cloned()
    }

    async fn turn_for_large_file(&self) -> Option<SemaphorePermit<'_>> {
        if self.in_line.get() >= MOST_IN_LINE {
            return None;
        }
        self.in_line.update(|waiting| waiting + 1);
        let turn = self.large_files.acquire().await;
        self.in_line.update(|waiting| waiting - 1);
        turn.ok()
    }
}

impl Knowledge {
    /// Gets hold of a file, unless its symbols are known.
    pub(super) async fn capture(&self, code: &Arc<Code>) {
        let Some(file) = self.next_candidate(code, &[]).await else { return };
        if let Some(binary) = self.files.identified(&file)
            && self.is_expected(code, &binary)
            && !self.lacks_symbols(&binary).await
        {
            return self.with(code, |findings| findings.binary = Some(binary));
        }
        self.hold(code, file);
    }

    fn hold(&self, code: &Arc<Code>, file: Rc<OpenFile>) {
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

    /// The surest file that may be that of `code`, other than those that were `tried`.
    pub(super) async fn next_candidate(
        &self,
        code: &Arc<Code>,
        tried: &[Stamp],
    ) -> Option<Rc<OpenFile>> {
        if matches!(code.origin, Origin::Vdso) && tried.is_empty() {
            return self.workers.open(kernel::own_vdso).await;
        }
        let (sighting, code, tried) = (self.sighting(code), code.clone(), tried.to_vec());
        let open = move || {
            Wanted::of(&code)?.candidates(&sighting).find(|file| !tried.contains(&file.stamp))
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
            if self.is_done_with(&binary, unwinds).await {
                return table.or_else(|| binary.unwind_table());
            }
        }
        let (mut held, mut tried) = (self.with(code, |findings| findings.held.clone()), Vec::new());
        while tried.len() < MOST_CANDIDATES {
            let file = match held.take() {
                Some(file) => file,
                None => self.next_candidate(code, &tried).await?,
            };
            tried.push(file.stamp);
            if let Ok(table) = self.read_candidate(code, file, unwinds).await {
                return table;
            }
        }
        None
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
        let needs_parser = match self.files.identified(&file) {
            Some(binary) => !self.is_done_with(&binary, unwinds).await,
            None => true,
        };
        let mut _turn = None;
        if needs_parser {
            // The next request may need it too, when its process has gone.
            self.hold(code, file.clone());
            if file.stamp.size > LARGE_FILE {
                _turn = Some(self.files.turn_for_large_file().await.ok_or(Unusable)?);
            }
        }
        let binary = self.identify(code, &file).await?;
        if !self.is_expected(code, &binary) {
            return Err(Unusable);
        }
        self.with(code, |findings| findings.binary = Some(binary.clone()));
        self.extract(code, &binary, &file, unwinds).await
    }

    /// Whether `binary` has the identity that the kernel, or an earlier reading, gave the code.
    fn is_expected(&self, code: &Arc<Code>, binary: &Binary) -> bool {
        match self.binary(code) {
            Some(known) => known.key == binary.key,
            None => {
                !matches!(code.key, ImageKey::BuildId(_))
                    || code.key == *binary.shared_id.as_ref().unwrap_or(&binary.key)
            }
        }
    }

    async fn identify(&self, code: &Code, file: &OpenFile) -> Result<Rc<Binary>, Unusable> {
        if let Some(binary) = self.files.identified(file) {
            return Ok(binary);
        }
        let binary = match final_answer(self.workers.parse(code, Question::Identity, file).await)? {
            Some((Answer::BuildId(id, names), _)) => {
                self.with_build_id(code, file, id, names).await?
            }
            Some((Answer::Hash(hash), _)) => Binary::new(ImageKey::Hash(hash), file.stamp.size),
            _ => {
                let unreadable = Binary::new(code.key.clone(), 0);
                self.keep_symbols(&unreadable, None);
                unreadable.set_unwind_table(None);
                unreadable
            }
        };
        let mut binaries = self.files.binaries.borrow_mut();
        if binaries.len() >= MOST_BINARIES {
            binaries.clear();
            self.files.first_builds.borrow_mut().clear();
        }
        Ok(binaries.entry(file.stamp).or_insert(binary).clone())
    }

    /// Builds that differ only in their functions' names can share a build ID. The first that is
    /// seen keeps it, and the others are known by their content.
    async fn with_build_id(
        &self,
        code: &Code,
        file: &OpenFile,
        id: Vec<u8>,
        names: Option<u64>,
    ) -> Result<Rc<Binary>, Unusable> {
        let key = ImageKey::BuildId(id);
        let Some(rank) = names.map(|digest| UNSTRIPPED | digest) else {
            return Ok(Binary::new(key, file.stamp.size));
        };
        let (store, saved_key) = (self.saved.clone(), key.clone());
        let saved = self.workers.run(move || store.rank(&saved_key)).await.ok_or(Unusable)?;
        let saved = saved.filter(|&saved| saved >= UNSTRIPPED).unwrap_or(rank);
        let first = *self.files.first_builds.borrow_mut().entry(key.clone()).or_insert(saved);
        if first == rank {
            return Ok(Binary::new(key, rank));
        }
        match self.workers.parse(code, Question::ContentHash, file).await {
            Ok((Answer::Hash(hash), _)) => {
                Ok(Binary::sharing(Some(key), ImageKey::Hash(hash), rank))
            }
            _ => Err(Unusable),
        }
    }

    /// Reads what the binary lacks, and gives its unwind table if that is wanted.
    async fn extract(
        &self,
        code: &Code,
        binary: &Binary,
        file: &OpenFile,
        unwinds: bool,
    ) -> Result<Option<Arc<UnwindTable>>, Unusable> {
        let _parsing = binary.parsing.lock().await;
        if self.lacks_symbols(binary).await {
            let reply = final_answer(self.workers.parse(code, Question::Symbols, file).await)?;
            self.keep_symbols(binary, reply.map(|(_, table)| Arc::new(table)));
        }
        let known = binary.unwind_table();
        if !unwinds || known.is_some() || binary.has_no_unwind_table() {
            return Ok(known);
        }
        let reply = final_answer(self.workers.parse(code, Question::UnwindSections, file).await)?;
        let decode = || UnwindTable::decode(reply?.1).ok().map(Arc::new);
        let table = self.workers.run(decode).await.ok_or(Unusable)?;
        binary.set_unwind_table(table.as_ref());
        Ok(table)
    }
}

/// A file is another one than was mapped, or changed, or cannot be parsed just now.
struct Unusable;

/// `None` if the parser refuses the file, and would again.
fn final_answer<T>(reply: Result<T, ParseError>) -> Result<Option<T>, Unusable> {
    match reply {
        Err(error) if !error.is_final() => Err(Unusable),
        reply => Ok(reply.ok()),
    }
}
