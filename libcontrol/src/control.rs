//! The control socket's messages, and the client's end of it.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use libstore::SessionDir;
use nix::sys::socket::{getsockopt, sockopt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::settings::{Extras, Settings};
use crate::status::{FullStatus, Status};
use crate::wire::{FullAnswer, FullRequest, MESSAGE_LIMIT, beacon, through_directory};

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
            if let Some(connection) = Self::open_at_once(session)? {
                return Ok(Some(connection));
            }
            let is_announced = UnixDatagram::unbound()?.connect_addr(&beacon(session)?).is_ok();
            if !is_announced || Instant::now() > deadline {
                return Ok(None);
            }
            thread::sleep(Duration::from_millis(20));
        }
    }

    fn open_at_once(session: &SessionDir) -> Result<Option<Self>, ControlError> {
        let error = match through_directory(session.path(), |path| UnixStream::connect(path)) {
            Ok(socket) => return Ok(Some(Self(socket))),
            Err(error) => error,
        };
        match error.kind() {
            ErrorKind::PermissionDenied => Err(ControlError::Forbidden(session.path().into())),
            ErrorKind::NotFound | ErrorKind::ConnectionRefused | ErrorKind::NotADirectory => {
                Ok(None)
            }
            _ => Err(error.into()),
        }
    }

    /// The daemon's process ID.
    pub fn pid(&self) -> io::Result<u32> {
        Ok(getsockopt(&self.0, sockopt::PeerCredentials)?.pid() as u32)
    }

    /// Returns once the daemon has carried out the request.
    pub fn ask(self, request: &Request) -> Result<Answer, ControlError> {
        self.exchange(request, patience(request))
    }

    fn exchange<T: DeserializeOwned>(
        mut self,
        request: &impl Serialize,
        patience: Duration,
    ) -> Result<T, ControlError> {
        self.0.set_read_timeout(Some(patience))?;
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
                let answer: Result<T, String> =
                    serde_json::from_slice(&line).map_err(io::Error::from)?;
                answer.map_err(ControlError::Refused)
            }
        }
    }
}

fn patience(request: &Request) -> Duration {
    Duration::from_secs(match request {
        Request::Status => 10,
        Request::Stop => 30,
        _ => 300,
    })
}

/// The daemon's account of itself; `None` if none runs there.
pub fn status(session: &SessionDir) -> Result<Option<FullStatus>, ControlError> {
    let Some(connection) = Connection::open(session)? else { return Ok(None) };
    match connection.exchange(&Request::Status, patience(&Request::Status))? {
        FullAnswer::Status(status) => Ok(Some(*status)),
        FullAnswer::Done(_) => Err(io::Error::other("it answered another question").into()),
    }
}

/// Sends a request that holds settings, with the `extras` that go with them. They are left out
/// unless they change anything, so a daemon of version 0.1 understands. `None` if none runs there.
pub fn configure(
    session: &SessionDir,
    request: Request,
    extras: &Extras,
) -> Result<Option<Answer>, ControlError> {
    let Some(status) = status(session)? else { return Ok(None) };
    let Some(connection) = Connection::open(session)? else { return Ok(None) };
    if status.extras.is_none_or(|in_force| in_force == *extras) {
        return connection.ask(&request).map(Some);
    }
    let patience = patience(&request);
    connection.exchange(&FullRequest::new(request, extras.clone()), patience).map(Some)
}

/// Asks for a dump, and waits no longer than `patience`. Returns whether a daemon runs there.
pub fn dump(session: &SessionDir, patience: Duration) -> Result<bool, ControlError> {
    let Some(connection) = Connection::open_at_once(session)? else { return Ok(false) };
    connection.exchange::<Answer>(&Request::Dump, patience).map(|_| true)
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;
    use crate::wire::SOCKET;

    fn listening() -> (tempfile::TempDir, SessionDir, UnixListener) {
        let directory = tempfile::tempdir().unwrap();
        let listener = UnixListener::bind(directory.path().join(SOCKET)).unwrap();
        let session = SessionDir::new(directory.path());
        (directory, session, listener)
    }

    fn extras_with(command_lines: bool) -> Extras {
        let runtimes = (!command_lines).then(|| "python,v8".parse().unwrap());
        let cpu_budget = if command_lines { "none" } else { "2.5%" }.parse().unwrap();
        Extras { command_lines, runtimes, waits: !command_lines, cpu_budget }
    }

    /// The line that configures a daemon which has these extras in force.
    fn sent(in_force: Option<bool>, wanted: bool) -> String {
        let (_directory, session, listener) = listening();
        let status = Status {
            pid: 1,
            sampling: true,
            settings: Settings::default(),
            totals: crate::Totals::default(),
            uptime_seconds: 0.0,
            cpu_seconds: 0.0,
            memory_bytes: 0,
        };
        let extras = in_force.map(extras_with);
        let answers = [
            FullAnswer::Status(Box::new(FullStatus {
                status,
                extras,
                waits_missing: None,
                rate_divisor: None,
            })),
            FullAnswer::Done(vec![]),
        ];
        let serve = move |answer| {
            let (mut socket, mut line) = (listener.accept().unwrap().0, String::new());
            BufReader::new(&socket).read_line(&mut line).unwrap();
            let answer = serde_json::to_string(&Ok::<_, String>(answer)).unwrap();
            serde_json::from_str::<Result<Answer, String>>(&answer)
                .expect("an old client reads it")
                .unwrap();
            writeln!(socket, "{answer}").unwrap();
            line
        };
        let daemon = thread::spawn(move || answers.map(serve));
        let request = Request::Start(Settings::default());
        configure(&session, request, &extras_with(wanted)).unwrap().unwrap();
        let [_, line] = daemon.join().unwrap();
        line
    }

    #[test]
    fn extras_are_sent_only_to_a_daemon_that_has_others() {
        for (in_force, wanted) in [(None, true), (None, false), (Some(true), true)] {
            serde_json::from_str::<Request>(&sent(in_force, wanted)).unwrap();
        }
        for wanted in [false, true] {
            let request = FullRequest::parse(sent(Some(!wanted), wanted).as_bytes()).unwrap();
            assert_eq!(request.extras, Some(extras_with(wanted)));
        }
    }

    #[test]
    fn a_dump_gives_up_on_a_silent_daemon() {
        let (_directory, session, listener) = listening();
        let patience = Duration::from_millis(10);
        assert!(matches!(dump(&session, patience), Err(ControlError::Silent(_))));
        drop(listener);
        assert!(!dump(&session, patience).unwrap());
    }
}
