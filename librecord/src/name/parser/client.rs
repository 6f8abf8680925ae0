//! The daemon's end of a parser process. One that crashes or hangs costs one answer.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use libperf::descriptors;
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use super::{Answer, Question, read_message, write_message};
use crate::lock;

const TIMEOUT: Duration = Duration::from_secs(20);
/// Keeps the memory of one step in reading a file for the next, which saves page faults.
const ALLOCATOR_SETTINGS: &str =
    "glibc.malloc.mmap_threshold=4194304:glibc.malloc.trim_threshold=16777216";

#[derive(Debug, thiserror::Error)]
pub(in crate::name) enum ParseError {
    #[error("{0}")]
    Refused(String),
    #[error("the parser crashed or took more than {} s: {}", TIMEOUT.as_secs(), .0)]
    Died(io::Error),
    #[error("cannot start a parser: {0}")]
    NotStarted(io::Error),
    #[error("a parser died on this file a short while ago")]
    Postponed,
    #[error("the file changed while it was read")]
    Changed,
    #[error("its worker failed")]
    Abandoned,
}

impl ParseError {
    /// Whether asking again would give the same.
    pub(in crate::name) fn is_final(&self) -> bool {
        matches!(self, Self::Refused(_))
    }
}

/// The IDs of the parsers that have not been waited for.
static RUNNING: Mutex<Vec<u32>> = Mutex::new(Vec::new());

/// The kernel adds a child's CPU time to its parent's account only once it has ended.
pub(crate) fn running_parsers_cpu_time() -> Duration {
    let time = |&pid: &u32| clock_getcpuclockid(Pid::from_raw(pid as i32)).ok()?.now().ok();
    lock(&RUNNING).iter().filter_map(time).map(Duration::from).sum()
}

struct ParserProcess {
    child: Child,
    socket: UnixStream,
}

/// Starts its process when first asked, and again after a failure.
#[derive(Default)]
pub(in crate::name) struct Parser(Option<ParserProcess>);

impl Parser {
    pub(in crate::name) fn ask(
        &mut self,
        question: &Question,
        file: &File,
        debug: Option<&File>,
    ) -> Result<(Answer, Vec<u8>), ParseError> {
        // One that died while idle is no fault of this file's.
        let living = self.0.take().and_then(|mut process| {
            matches!(process.child.try_wait(), Ok(None)).then_some(process)
        });
        let mut process =
            living.map_or_else(ParserProcess::start, Ok).map_err(ParseError::NotStarted)?;
        let reply = process.ask(question, file, debug).map_err(ParseError::Died)?;
        self.0 = Some(process);
        match reply {
            (Answer::Refused(cause), _) => Err(ParseError::Refused(cause)),
            reply => Ok(reply),
        }
    }
}

impl ParserProcess {
    fn start() -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        // This very program, even if it was upgraded or removed since. Its own process group keeps
        // a Ctrl-C from it.
        let child = Command::new("/proc/self/exe")
            .arg0("op-parser")
            .arg("--serve-parser")
            .env_clear()
            .env("GLIBC_TUNABLES", ALLOCATOR_SETTINGS)
            .current_dir("/")
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        lock(&RUNNING).push(child.id());
        Ok(Self { child, socket })
    }

    fn ask(
        &mut self,
        question: &Question,
        file: &File,
        debug: Option<&File>,
    ) -> io::Result<(Answer, Vec<u8>)> {
        descriptors::send(&self.socket, file)?;
        write_message(&mut self.socket, &serde_json::to_vec(&(question, debug.is_some()))?)?;
        debug.map_or(Ok(()), |debug| descriptors::send(&self.socket, debug))?;
        let answer = serde_json::from_slice(&read_message(&mut self.socket)?)?;
        Ok((answer, read_message(&mut self.socket)?))
    }
}

impl Drop for ParserProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        lock(&RUNNING).retain(|&pid| pid != self.child.id());
    }
}
