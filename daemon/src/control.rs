//! The control socket's messages, and the client's end of it. A connection carries one line of
//! JSON each way.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixStream};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use libstore::{ImageKey, SessionDir};
use nix::sys::socket::{getsockopt, sockopt};
use serde::{Deserialize, Serialize};

use crate::settings::Settings;
use crate::status::Status;

pub(crate) const MESSAGE_LIMIT: u64 = 1 << 20;
pub(crate) const SOCKET: &str = "control";

/// What a daemon is asked to do.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Describe itself.
    Status,
    /// Take these settings, and sample.
    Start(Settings),
    /// Take these settings, and go on sampling or pausing.
    Configure(Settings),
    /// Put all earlier samples on disk.
    Dump,
    /// Dump and pause.
    Stop,
    /// Delete the current samples.
    Reset,
    /// Dump, and give the current samples this name.
    Save(String),
}

/// What it answers when it has done so.
#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    /// Notes for the user, if any.
    Done(Vec<String>),
    /// Its account of itself.
    Status(Box<Status>),
}

/// Why a request was not carried out.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum ControlError {
    #[error("{0}")]
    Refused(String),
    #[error("no permission to reach the daemon in {}; be root, or for --status and --dump a member of the group oprofile", .0.display())]
    Forbidden(PathBuf),
    #[error(
        "the daemon ended before it answered; see samples/oprofiled.log in its session directory"
    )]
    Ended,
    #[error("the daemon, process {0}, does not answer; it may be stopped or stuck")]
    Silent(u32),
    #[error("cannot talk to the daemon: {0}")]
    Io(#[from] io::Error),
}

/// A connection to the daemon of one session directory.
#[derive(Debug)]
pub struct Connection(UnixStream);

impl Connection {
    /// `None` if no daemon runs there.
    pub fn open(session: &SessionDir) -> Result<Option<Self>, ControlError> {
        let deadline = Instant::now() + Duration::from_secs(3);
        loop {
            let error = match through_directory(session.path(), |path| UnixStream::connect(path)) {
                Ok(socket) => return Ok(Some(Self(socket))),
                Err(error) => error,
            };
            match error.kind() {
                ErrorKind::PermissionDenied => {
                    return Err(ControlError::Forbidden(session.path().into()));
                }
                ErrorKind::NotFound | ErrorKind::ConnectionRefused | ErrorKind::NotADirectory => {}
                _ => return Err(error.into()),
            }
            let is_announced = UnixDatagram::unbound()?.connect_addr(&beacon(session)?).is_ok();
            if !is_announced || Instant::now() > deadline {
                return Ok(None);
            }
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// The daemon's process ID.
    pub fn pid(&self) -> io::Result<u32> {
        Ok(getsockopt(&self.0, sockopt::PeerCredentials)?.pid() as u32)
    }

    /// Returns once the daemon has carried out the request.
    pub fn ask(mut self, request: &Request) -> Result<Answer, ControlError> {
        let patience = match request {
            Request::Status => 10,
            Request::Stop => 30,
            _ => 300,
        };
        self.0.set_read_timeout(Some(Duration::from_secs(patience)))?;
        let mut line = serde_json::to_vec(request).map_err(io::Error::from)?;
        line.push(b'\n');
        // A daemon that refuses a message stops reading it, and still answers.
        let _ = self.0.write_all(&line);
        line.clear();
        match BufReader::new((&self.0).take(4 * MESSAGE_LIMIT)).read_until(b'\n', &mut line) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                Err(ControlError::Silent(self.pid()?))
            }
            Ok(0) | Err(_) => Err(ControlError::Ended),
            Ok(_) => {
                let answer: Result<Answer, String> =
                    serde_json::from_slice(&line).map_err(io::Error::from)?;
                answer.map_err(ControlError::Refused)
            }
        }
    }
}

/// Gives `use_socket` a short path to the socket, since its address holds only 107 bytes.
pub(crate) fn through_directory<T>(
    directory: &Path,
    use_socket: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    use std::os::unix::fs::OpenOptionsExt;
    let directory = File::options().read(true).custom_flags(nix::libc::O_PATH).open(directory)?;
    use_socket(format!("/proc/self/fd/{}/{SOCKET}", directory.as_raw_fd()).as_ref())
}

/// An address outside the file system that a daemon holds. It tells a client to wait when the
/// session directory was removed, and the daemon is about to make it again. Nothing is sent to it.
pub(crate) fn beacon(session: &SessionDir) -> io::Result<SocketAddr> {
    let path: PathBuf = session.path().components().collect();
    let hash = ImageKey::of_circumstances(path.as_os_str().as_encoded_bytes());
    SocketAddr::from_abstract_name(format!("oprofiled-{hash}"))
}
