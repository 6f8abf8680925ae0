//! Carrying out one request, and reading files of code.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use libimage::UnwindTable;
use libperf::procfs;
use libperf::sampling::{self, Waker};
use libstore::{ImageKey, Shelf};
use rustc_hash::FxHashMap;

use super::binary::Binary;
use super::parser::{Answer, Question};
use super::parser_client::{ParseError, Parser};
use super::pool::{PATIENCE, Work};
use super::reach::{Opened, Stamp, Wanted};
use super::source::{Origin, Source};
use super::{Reply, Request, cgroups, kernel};
use crate::lock;

/// Past this, the file that has been held longest is closed.
const MOST_HELD: usize = 128;
/// Past this, files that nothing maps are forgotten, and identified again if need be.
const MOST_BINARIES: usize = 4096;

pub(super) struct Shared {
    pub(super) shelf: Shelf,
    pub(super) bytes_read: AtomicUsize,
    replies: SyncSender<Reply>,
    waker: Waker,
    binaries: Mutex<FxHashMap<Stamp, Arc<Binary>>>,
    held: Mutex<VecDeque<(Instant, Arc<Source>)>>,
}

impl Shared {
    pub(super) fn new(shelf: Shelf, replies: SyncSender<Reply>, waker: Waker) -> Self {
        let (bytes_read, binaries, held) = Default::default();
        Self { shelf, bytes_read, replies, waker, binaries, held }
    }

    /// An open file keeps its file system from being unmounted, so none is held for long.
    fn release_held(&self) {
        loop {
            let mut held = lock(&self.held);
            let is_full = held.len() > MOST_HELD;
            let oldest = held.pop_front_if(|(since, _)| is_full || since.elapsed() >= PATIENCE);
            drop(held);
            let Some((_, source)) = oldest else { return };
            let file = source.findings().held.take();
            drop(file);
        }
    }
}

pub(super) struct Worker {
    pub(super) shared: Arc<Shared>,
    parser: Parser,
}

impl Work for Worker {
    type Job = Request;
    type Shared = Shared;

    fn new(shared: Arc<Shared>) -> Self {
        Self { shared, parser: Parser::default() }
    }

    fn run(&mut self, request: Request) {
        match request {
            Request::Capture(source) => self.capture(&source),
            Request::Read(source) => _ = self.read(&source, false),
            Request::Unwind(source) => {
                let table = self.read(&source, true);
                self.reply(Reply::Unwind {
                    source: source.serial,
                    table,
                    bias: source.settled().1,
                });
            }
            Request::Kernel(source) => {
                let layout = self.read_kernel(&source);
                self.reply(Reply::Kernel(layout));
            }
            Request::Scan(pid) => self.scan(pid),
            Request::Cgroups => self.reply(Reply::Cgroups(cgroups::list())),
        }
        self.shared.release_held();
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.shared.release_held();
    }
}

impl Worker {
    fn reply(&self, reply: Reply) {
        // Nobody listens once the recording has ended.
        let _ = self.shared.replies.send(reply);
        self.shared.waker.wake();
    }

    fn scan(&self, pid: Option<u32>) {
        let began = sampling::now();
        let pids = pid.map_or_else(|| procfs::pids().unwrap_or_default(), |pid| vec![pid]);
        pids.into_iter().for_each(|pid| self.reply(Reply::Process(procfs::process(pid))));
        self.reply(Reply::Scanned { began, pid });
    }

    fn capture(&mut self, source: &Arc<Source>) {
        if source.is_sampled() {
            self.read(source, false);
        } else if let Some(wanted) = wanted(source) {
            let sighting = source.findings().sighting.clone();
            let Some(opened) = wanted.candidates(&sighting).next() else { return };
            let known = lock(&self.shared.binaries).get(&opened.stamp).cloned();
            // A file that is mapped again and again is opened each time, but need not be held.
            match known.filter(|binary| {
                is_expected(source, binary) && !binary.lacks_symbols(&self.shared.shelf)
            }) {
                Some(binary) => source.findings().binary = Some(binary),
                None => {
                    source.findings().held = Some(opened);
                    lock(&self.shared.held).push_back((Instant::now(), source.clone()));
                }
            }
        }
    }

    /// Brings a source's findings up to date. Gives its unwind table if that is wanted.
    fn read(&mut self, source: &Source, unwinds: bool) -> Option<Arc<UnwindTable>> {
        match &source.origin {
            Origin::File { .. } | Origin::Vdso => return self.read_file(source, unwinds),
            Origin::Copy { file, start, offset, otherwise } => {
                let sighting = source.findings().sighting.clone();
                if source.findings().bias.is_none() {
                    let expected = offset.wrapping_sub(start.0);
                    let bias = confirm_copy(file, &sighting, expected);
                    source.findings().bias = bias;
                }
                let target = if source.findings().bias.is_some() { file } else { otherwise };
                target.sampled(sighting);
                let table = self.read(target, unwinds);
                source.findings().binary = target.binary();
                return table;
            }
            Origin::Anonymous { pid, .. } => self.read_perf_map(source, *pid),
            Origin::JitDump(_) => self.read_jitdump(source),
            Origin::Kernel | Origin::Module(_) | Origin::Generated(_) => {
                self.read_kernel_code(source)
            }
            Origin::Nameless(_) => {}
        }
        None
    }

    fn read_file(&mut self, source: &Source, unwinds: bool) -> Option<Arc<UnwindTable>> {
        if let Some(binary) =
            source.binary().filter(|binary| !binary.lacks_symbols(&self.shared.shelf))
        {
            match binary.unwind_table() {
                _ if !unwinds => return None,
                Some(table) => return table,
                None => {}
            }
        }
        let (held, sighting) = {
            let mut findings = source.findings();
            (findings.held.take(), findings.sighting.clone())
        };
        let wanted = wanted(source);
        let vdso = matches!(source.origin, Origin::Vdso).then(kernel::own_vdso).flatten();
        let reached = wanted.iter().flat_map(|wanted| wanted.candidates(&sighting));
        for opened in held.into_iter().chain(vdso).chain(reached) {
            let binary = self.identify(source, &opened);
            let Some(binary) = binary.filter(|binary| is_expected(source, binary)) else {
                continue;
            };
            source.findings().binary = Some(binary.clone());
            if let Some(table) = self.extract(source, &binary, &opened, unwinds) {
                return table;
            }
        }
        None
    }

    fn identify(&mut self, source: &Source, opened: &Opened) -> Option<Arc<Binary>> {
        if let Some(binary) = lock(&self.shared.binaries).get(&opened.stamp) {
            return Some(binary.clone());
        }
        let binary = match self.parse(source, &Question::Identity, &opened.file) {
            Ok((Answer::BuildId(id), _)) => Binary::new(ImageKey::BuildId(id), opened.stamp.size),
            Ok((Answer::Hash(hash), _)) => Binary::new(ImageKey::Hash(hash), opened.stamp.size),
            Err(ParseError::NotStarted(_)) => return None,
            Ok(_) | Err(_) => {
                let unreadable = Binary::new(source.key.clone(), 0);
                unreadable.set_symbols(None);
                unreadable.set_unwind_table(None);
                unreadable
            }
        };
        opened.is_intact().then(|| {
            let mut binaries = lock(&self.shared.binaries);
            if binaries.len() >= MOST_BINARIES {
                binaries.clear();
            }
            binaries.entry(opened.stamp).or_insert(binary).clone()
        })
    }

    /// Reads what the binary lacks. Gives `None` if the file changed meanwhile.
    fn extract(
        &mut self,
        source: &Source,
        binary: &Binary,
        opened: &Opened,
        unwinds: bool,
    ) -> Option<Option<Arc<UnwindTable>>> {
        let _parsing = lock(&binary.parsing);
        let table_of =
            |worker: &mut Self, question| match worker.parse(source, &question, &opened.file) {
                Err(ParseError::NotStarted(_)) => None,
                outcome => opened.is_intact().then(|| outcome.ok().map(|(_, table)| table)),
            };
        if binary.lacks_symbols(&self.shared.shelf) {
            let symbols = table_of(self, Question::Symbols)?;
            self.keep_symbols(binary, symbols);
        }
        if !unwinds {
            return Some(None);
        }
        binary.unwind_table().or_else(|| {
            let sections = table_of(self, Question::UnwindSections)?;
            let table = sections.and_then(|bytes| UnwindTable::decode(bytes).ok()).map(Arc::new);
            binary.set_unwind_table(table.as_ref());
            Some(table)
        })
    }

    pub(super) fn parse(
        &mut self,
        source: &Source,
        question: &Question,
        file: &File,
    ) -> Result<(Answer, Vec<u8>), ParseError> {
        self.parser.ask(question, file).inspect_err(|error| match error {
            ParseError::Refused(_) => {
                tracing::debug!("{question:?} of {:?}: {error}", source.label)
            }
            _ => tracing::warn!("{question:?} of {:?}: {error}", source.label),
        })
    }

    pub(super) fn keep_symbols(&self, binary: &Binary, symbols: Option<Vec<u8>>) {
        self.shared.bytes_read.fetch_add(symbols.as_ref().map_or(0, Vec::len), Ordering::Relaxed);
        binary.set_symbols(symbols);
    }
}

pub(super) fn wanted(source: &Source) -> Option<Wanted<'_>> {
    let (backing, mapped_at) = match &source.origin {
        Origin::File { backing, mapped_at } => (backing, Some(*mapped_at)),
        Origin::JitDump(backing) => (backing, None),
        _ => return None,
    };
    Some(Wanted { path: &source.label, backing, mapped_at })
}

/// Whether `binary` has the identity that the kernel, or an earlier reading, gave the source.
fn is_expected(source: &Source, binary: &Binary) -> bool {
    match source.binary() {
        Some(known) => known.key == binary.key,
        None => !matches!(source.key, ImageKey::BuildId(_)) || source.key == binary.key,
    }
}

/// Compares the sampled page with the file. Linkers may leave a few pages between a segment's
/// place in memory and its place in the file, so the neighbours of `expected` are tried too.
fn confirm_copy(file: &Source, sighting: &super::Sighting, expected: u64) -> Option<u64> {
    const PAGE: u64 = 4096;
    let page_of = |file: &File, at| {
        let mut page = [0; PAGE as usize];
        file.read_at(&mut page, at).ok().map(|_| page)
    };
    let address = sighting.address.0 / PAGE * PAGE;
    let running = page_of(&File::open(format!("/proc/{}/mem", sighting.task.tid)).ok()?, address)?;
    let opened = wanted(file)?.candidates(sighting).next()?;
    let biases = [0, -1, 1, -2, 2].map(|pages| expected.wrapping_add_signed(pages * PAGE as i64));
    biases
        .into_iter()
        .find(|&bias| page_of(&opened.file, address.wrapping_add(bias)) == Some(running))
}
