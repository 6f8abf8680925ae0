//! All that the viewer waits for, as one stream. Each source has a thread that sleeps in between.

use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Weak};
use std::thread;

use libprofile::Error;
use libprofile::explore::{Answer, Question};
use libprofile::source::Source;
use libstore::Time;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use ratatui::crossterm::event::{self, KeyEvent};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::signal_name;

use crate::opreport::watch::Follower;

pub(super) enum Event {
    Key(KeyEvent),
    Resized,
    /// The share that is done of the load at hand.
    Progress(f64),
    Answered(Box<(Question, Answer)>),
    /// The latest seconds that were recorded, and whether the daemon may be hurried.
    Recorded {
        window: Range<Time>,
        is_unhurried: bool,
    },
    /// The viewer cannot go on.
    Ended(Error),
}

impl Event {
    pub(super) fn ended(why: &str) -> Self {
        Self::Ended(Error::Usage(why.into()))
    }
}

pub(super) fn listen_for_signals(events: Sender<Event>) -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    thread::spawn(move || {
        for signal in signals.forever() {
            let name = signal_name(signal).unwrap_or("a signal");
            let _ = events.send(Event::ended(&format!("ended by {name}")));
        }
    });
    Ok(())
}

pub(super) fn listen_to_terminal(events: Sender<Event>) {
    const GONE: &str = "the terminal has gone";
    let hang_ups = events.clone();
    // crossterm would read a terminal that was hung up for ever, and SIGHUP may go to others only.
    thread::spawn(move || {
        let stdin = io::stdin();
        let hung_up =
            || poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::empty())], PollTimeout::NONE);
        while hung_up() == Err(Errno::EINTR) {}
        let _ = hang_ups.send(Event::ended(GONE));
    });
    thread::spawn(move || {
        loop {
            let event = match event::read() {
                Ok(event::Event::Key(key)) => Event::Key(key),
                Ok(event::Event::Resize(..)) => Event::Resized,
                Ok(_) => continue,
                Err(_) => break,
            };
            if events.send(event).is_err() {
                return;
            }
        }
        let _ = events.send(Event::ended(GONE));
    });
}

/// Reports the latest seconds whenever they change. While paused, it leaves the daemon alone.
pub(super) fn follow(
    source: Weak<dyn Source + Send + Sync>,
    mut follower: Follower,
    events: Sender<Event>,
) -> Arc<AtomicBool> {
    let is_paused = Arc::new(AtomicBool::new(false));
    let pause = is_paused.clone();
    thread::spawn(move || {
        while let Some(source) = source.upgrade() {
            let news =
                if is_paused.load(Ordering::Relaxed) { Ok(None) } else { follower.news(&*source) };
            drop(source);
            let is_unhurried = follower.is_forbidden();
            let recorded = |window| Event::Recorded { window, is_unhurried };
            if let Some(event) =
                news.map_or_else(|error| Some(Event::Ended(error)), |news| news.map(recorded))
            {
                let _ = events.send(event);
            }
            thread::sleep(follower.pause);
        }
    });
    pause
}
