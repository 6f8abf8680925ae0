//! Blocked and queued time. The programs say how long they waited, by the kernel's own accounts, so
//! the answers hold on a loaded machine too.

mod daemon;
mod known;
mod postgres;
pub(crate) mod rows;
mod switches;

use harness::Missing;
use libperf::sampling::waits::WaitProgram;

use crate::session::Session;

/// A session with the program `waits`, on a machine that can run the BPF programs.
fn session() -> Result<Session, Missing> {
    WaitProgram::check().map_err(|error| Missing::Prerequisite(error.to_string()))?;
    Ok(with_program(Session::new()))
}

fn with_program(session: Session) -> Session {
    session.build("waits.c", "waits", &["-pthread", "-g"]);
    session
}

/// The nanoseconds that a thread of `waits` has printed.
#[derive(Clone, Copy, Debug)]
struct Account {
    life: u64,
    blocked: u64,
    queued: u64,
}

impl Account {
    #[track_caller]
    fn of(printed: &str, thread: &str) -> Self {
        let line = printed.lines().find_map(|line| line.strip_prefix(&format!("{thread} ")));
        let numbers = line.unwrap().split(' ').map(|it| it.parse::<i64>().unwrap().max(0) as u64);
        let [life, blocked, queued] = Vec::from_iter(numbers)[..] else { panic!("{printed}") };
        Self { life, blocked, queued }
    }
}
