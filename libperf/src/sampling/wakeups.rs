//! Waiting for rings.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};

/// What a descriptor that is waited for belongs to.
const WAKER: u64 = 1;
const SAMPLES: u64 = 2;
const CHANGES: u64 = 4;

/// What there is after a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum News {
    /// Only samples that can stay in their rings.
    Nothing,
    /// Changes, too.
    Changes,
    /// A ring of samples is filling up, or the waker was used.
    Urgent,
}

/// Ends a [`Sampler::wait`](super::Sampler::wait) from another thread.
#[derive(Clone, Debug)]
pub struct Waker(Arc<EventFd>);

impl Waker {
    /// Ends the current wait, or else the next.
    pub fn wake(&self) {
        let _ = self.0.write(1);
    }
}

pub(super) struct Wakeups {
    /// Woken by a ring of samples that is filling up.
    urgent: Epoll,
    /// Woken by that, and by any change.
    attentive: Epoll,
    pub(super) waker: Waker,
}

impl Wakeups {
    pub(super) fn new() -> io::Result<Self> {
        let epoll = || Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC);
        let waker = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        let (urgent, attentive) = (epoll()?, epoll()?);
        watch(&urgent, &waker, WAKER)?;
        watch(&attentive, &waker, WAKER)?;
        Ok(Self { urgent, attentive, waker: Waker(Arc::new(waker)) })
    }

    pub(super) fn watch_samples(&self, counter: impl AsFd) -> io::Result<()> {
        watch(&self.urgent, &counter, SAMPLES)?;
        watch(&self.attentive, &counter, SAMPLES)
    }

    pub(super) fn watch_changes(&self, counter: impl AsFd) -> io::Result<()> {
        watch(&self.attentive, counter, CHANGES)
    }

    /// Gives what the descriptors that have become ready belong to.
    pub(super) fn wait(&self, timeout: Duration, for_changes: bool) -> u64 {
        let epoll = if for_changes { &self.attentive } else { &self.urgent };
        let timeout = EpollTimeout::try_from(timeout.as_millis() + 1).unwrap_or(EpollTimeout::MAX);
        let mut events = [EpollEvent::empty(); 64];
        // An interrupted wait is as good as a finished one: the caller drains and comes back.
        let ready = epoll.wait(&mut events, timeout).unwrap_or(0);
        events[..ready].iter().fold(0, |all, event| all | event.data())
    }

    /// Waits on while the descriptors tell only of what has been dealt with.
    pub(super) fn wait_for_news(
        &self,
        timeout: Duration,
        for_changes: bool,
        has_changes: impl Fn() -> bool,
    ) -> News {
        let began = Instant::now();
        loop {
            let ready = self.wait(timeout.saturating_sub(began.elapsed()), for_changes);
            // Once the waker is read, it no longer ends a wait on the other set.
            if ready & WAKER != 0 && self.waker.0.read().is_ok() || ready & SAMPLES != 0 {
                return News::Urgent;
            } else if has_changes() {
                return News::Changes;
            } else if ready == 0 {
                return News::Nothing;
            }
        }
    }
}

/// Edge-triggered, since the counter of a task that has ended is ready for ever.
fn watch(epoll: &Epoll, descriptor: impl AsFd, tag: u64) -> io::Result<()> {
    Ok(epoll.add(descriptor, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, tag))?)
}
