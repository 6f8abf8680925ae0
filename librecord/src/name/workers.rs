//! Having workers do all that can block: opening, parsing and closing files.

use std::cell::RefCell;
use std::fs::File;
use std::io::Seek;
use std::ops::Range;
use std::path::Path;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Instant;

use libimage::zip;
use nix::sys::memfd::{MFdFlags, memfd_create};
use tokio::sync::{Notify, oneshot};
use tokio::task::spawn_local;

use super::parser::{Answer, ParseError, Parser, Question};
use super::reach::{Opened, Stamp};
use super::retries::Retries;
use crate::model::Code;
use crate::pool::{self, Pool, Work};

pub(super) struct Workers {
    pool: Pool<Parser>,
    retries: RefCell<Retries>,
    to_close: RefCell<Vec<Arc<Opened>>>,
    has_work: Notify,
}

/// An open file. Closing one can wait for its file server, so that is left to a worker.
pub(super) struct OpenFile {
    opened: Option<Arc<Opened>>,
    pub(super) stamp: Stamp,
    pub(super) owner: u32,
    /// Its bytes, if it is a member of the archive that is open.
    member: Option<Range<u64>>,
    workers: Weak<Workers>,
}

impl OpenFile {
    /// The member of this archive that has these bytes.
    pub(super) fn member(&self, range: &Range<u64>) -> Rc<Self> {
        let (opened, workers) = (self.opened.clone(), self.workers.clone());
        let (stamp, member) = (self.stamp.of_member(range), Some(range.clone()));
        Rc::new(Self { opened, stamp, owner: self.owner, member, workers })
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        if let Some(workers) = self.workers.upgrade() {
            workers.to_close.borrow_mut().extend(self.opened.take());
            workers.has_work.notify_one();
        }
    }
}

impl Workers {
    pub(super) fn start() -> Rc<Self> {
        let (retries, to_close, has_work) = Default::default();
        let workers = Rc::new(Self { pool: Pool::new("op-files"), retries, to_close, has_work });
        spawn_local(workers.clone().supervise());
        workers
    }

    /// Closes files, a few at a time, and lets the pool grow while its queue stands still.
    async fn supervise(self: Rc<Self>) {
        loop {
            self.has_work.notified().await;
            tokio::time::sleep(pool::STALL).await;
            let files = self.to_close.take();
            let has_files = !files.is_empty();
            let close: Work<Parser> = Box::new(|_| drop(files));
            self.pool.submit(has_files.then_some(close));
            if self.pool.has_waiting_jobs() {
                self.has_work.notify_one();
            }
        }
    }

    /// What `job` returns; `None` if it panicked, or found the queue full.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        self.run_with_parser(|_| job()).await
    }

    async fn run_with_parser<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Parser) -> T + Send + 'static,
    ) -> Option<T> {
        let (result, outcome) = oneshot::channel();
        let job: Work<Parser> = Box::new(move |parser| _ = result.send(job(parser)));
        self.pool.submit([job]);
        self.has_work.notify_one();
        outcome.await.ok()
    }

    /// The file that `open` gives.
    pub(super) async fn open(
        self: &Rc<Self>,
        open: impl FnOnce() -> Option<Opened> + Send + 'static,
    ) -> Option<Rc<OpenFile>> {
        Some(self.adopt(self.run(open).await??))
    }

    /// Takes a file that a worker has opened.
    pub(super) fn adopt(self: &Rc<Self>, opened: Opened) -> Rc<OpenFile> {
        let (stamp, owner, workers) = (opened.stamp, opened.owner, Rc::downgrade(self));
        Rc::new(OpenFile { opened: Some(Arc::new(opened)), stamp, owner, member: None, workers })
    }

    /// Asks a parser about the file of `code`. A file that two died on is left alone for a while.
    pub(super) async fn parse(
        &self,
        code: &Code,
        question: Question,
        file: &OpenFile,
    ) -> Result<(Answer, Vec<u8>), ParseError> {
        self.parse_with(code, question, file, None).await
    }

    /// The same, with its debug file. If a parser dies, that one is left alone.
    pub(super) async fn parse_with(
        &self,
        code: &Code,
        question: Question,
        file: &OpenFile,
        debug: Option<&OpenFile>,
    ) -> Result<(Answer, Vec<u8>), ParseError> {
        let id = debug.unwrap_or(file).stamp.file_id();
        if !self.retries.borrow().is_due(id, Instant::now()) {
            return Err(ParseError::Postponed);
        }
        let (label, opened) = (code.label.clone(), file.opened.clone());
        let (member, debug) = (file.member.clone(), debug.and_then(|debug| debug.opened.clone()));
        let job = move |parser: &mut Parser| {
            Some(ask(parser, &question, (&*opened?, member), debug.as_deref(), &label))
        };
        let reply = self.run_with_parser(job).await.flatten().ok_or(ParseError::Abandoned)?;
        if matches!(reply, Err(ParseError::Died(_))) {
            self.retries.borrow_mut().note_failure(id, Instant::now());
        }
        reply
    }
}

/// If the parser dies, a new one is asked at once, while the file is still in hand.
fn ask(
    parser: &mut Parser,
    question: &Question,
    (opened, member): (&Opened, Option<Range<u64>>),
    debug: Option<&Opened>,
    label: &Path,
) -> Result<(Answer, Vec<u8>), ParseError> {
    let copy = member.map(|range| copy_of_member(&opened.file, range)).transpose()?;
    let mut file = copy.as_ref().unwrap_or(&opened.file);
    let mut ask = |file| {
        parser.ask(question, file, debug.map(|debug| &debug.file)).inspect_err(
            |error| match error {
                ParseError::Refused(_) => tracing::debug!("{question:?} of {label:?}: {error}"),
                _ => tracing::warn!("{question:?} of {label:?}: {error}"),
            },
        )
    };
    let mut reply = ask(file);
    // The parser shared our position in the file.
    if matches!(reply, Err(ParseError::Died(_))) && file.rewind().is_ok() {
        reply = ask(file);
    }
    let is_answered = reply.as_ref().err().is_none_or(ParseError::is_final);
    if is_answered
        && !question.is_about_growing_file()
        && !(opened.is_intact() && debug.is_none_or(Opened::is_intact))
    {
        return Err(ParseError::Changed);
    }
    reply
}

/// A parser takes whole files. The copy lasts for one question, so only busy workers have any.
fn copy_of_member(archive: &File, range: Range<u64>) -> Result<File, ParseError> {
    let copy = memfd_create(c"member", MFdFlags::MFD_CLOEXEC);
    let copy = File::from(copy.map_err(|error| ParseError::NotStarted(error.into()))?);
    match zip::extract(archive, range, &copy) {
        Ok(()) => Ok(copy),
        Err(error @ libimage::Error::TooLarge { .. }) => {
            Err(ParseError::Refused(error.to_string()))
        }
        Err(_) => Err(ParseError::Changed),
    }
}
