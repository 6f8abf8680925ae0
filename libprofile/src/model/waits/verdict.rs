//! From a thread's state and stack to the kind of its wait, and the frame that asked for it.

use std::ffi::OsStr;

use libstore::ThreadState;

use super::clues::{Clues, Layer, Means, Purpose};
use crate::select::WaitKind;

/// The position of the innermost of `frames` that is the program's own, and not code that waits on
/// its behalf. Where a runtime has named frames it is one of those, unless `natives_only`.
pub(crate) fn place(frames: &[Clues], natives_only: bool) -> Option<usize> {
    let wants_source = !natives_only && frames.iter().any(|frame| frame.is_source);
    let first = |is_wanted: &dyn Fn(Layer) -> bool| {
        frames.iter().position(|frame| frame.is_source == wants_source && is_wanted(frame.layer))
    };
    first(&|layer| layer == Layer::Program)
        .or_else(|| first(&|layer| layer == Layer::Runtime))
        .or_else(|| first(&|layer| layer == Layer::Library))
        .or_else(|| first(&|_| true))
}

/// `frames` come innermost first. They are `whole` if they reach the thread's first.
pub(crate) fn kind(state: ThreadState, frames: &[Clues], is_whole: bool) -> WaitKind {
    match state {
        ThreadState::Running => WaitKind::Running,
        ThreadState::Queued => WaitKind::RunQueue,
        ThreadState::Throttled => WaitKind::Throttled,
        ThreadState::Uninterruptible => WaitKind::Disk,
        _ if frames.iter().any(|frame| frame.is_in_profiler) => WaitKind::Idle,
        _ => kind_of_sleep(state == ThreadState::Resting, frames, is_whole),
    }
}

/// The same, where the `thread`'s name says more than a stack whose Java frames could not be read.
pub(crate) fn kind_in_thread(kind: WaitKind, thread: &OsStr) -> WaitKind {
    const JVM_HOUSEKEEPERS: [&str; 3] = ["Reference Handl", "Finalizer", "Common-Cleaner"];
    match kind {
        WaitKind::Condition if JVM_HOUSEKEEPERS.iter().any(|&name| thread == name) => {
            WaitKind::Idle
        }
        kind => kind,
    }
}

fn kind_of_sleep(is_resting: bool, frames: &[Clues], is_whole: bool) -> WaitKind {
    let if_busy = |kind| if is_resting { WaitKind::Idle } else { kind };
    let own = place(frames, false).filter(|&place| frames[place].layer == Layer::Program);
    // What lies further out is why the program came here, not what it waits for.
    let inner = &frames[..own.map_or(frames.len(), |place| place + 1)];
    let means = inner.iter().find_map(|frame| frame.means);

    let kind = match (means, purpose(inner)) {
        (Some(Means::Only(kind)), _) => return kind,
        (_, Some(Purpose::Contention)) => return WaitKind::Lock,
        (_, Some(Purpose::Likely(WaitKind::Timer))) | (Some(Means::Sleep), None) => {
            if_busy(WaitKind::Timer)
        }
        (_, Some(Purpose::Likely(kind))) => kind,
        (_, Some(Purpose::NextTask)) => if_busy(WaitKind::Condition),
        (Some(Means::Futex), None) if inner.iter().any(|it| it.speaks_of_locks) => WaitKind::Lock,
        (Some(Means::Futex), _) | (_, Some(Purpose::TimedCondition)) => WaitKind::Condition,
        (Some(Means::EventLoop), _) => WaitKind::Idle,
        (Some(Means::Poll), _) => if_busy(WaitKind::Network),
        (Some(Means::Input), _) => if_busy(WaitKind::Other),
        (None, _) if frames.is_empty() => if_busy(WaitKind::Other),
        (None, _) => WaitKind::Other,
    };
    let is_runtimes_own =
        is_whole && own.is_none() && frames.iter().any(|frame| frame.layer == Layer::Runtime);
    match kind {
        WaitKind::Condition | WaitKind::Timer if is_runtimes_own => WaitKind::Idle,
        kind => kind,
    }
}

/// That of the outermost frame that has one, unless a lock further in is contended.
fn purpose(frames: &[Clues]) -> Option<Purpose> {
    let mut found = None;
    for frame in frames {
        let is_global_lock = frame.is_in_cpython && found == Some(Purpose::TimedCondition);
        if is_global_lock || frame.purpose == Some(Purpose::Contention) {
            return Some(Purpose::Contention);
        }
        found = frame.purpose.or(found);
    }
    found
}

#[cfg(test)]
mod tests {
    use libstore::SourceFrame;
    use libstore::ThreadState::{Resting, Sleeping, Uninterruptible};

    use super::*;

    /// Frames are `kernel`, `image!function` or `runtime!file!function`, innermost first.
    fn judge(state: ThreadState, stack: &str) -> (&'static str, &str) {
        let names = Vec::from_iter(stack.split(' '));
        let clues = |name: &&str| match Vec::from_iter(name.split('!'))[..] {
            [image, function] => Clues::of_native(image, function),
            [runtime, file, function] => {
                let mut frame = SourceFrame::missing(runtime, file);
                frame.function = function.into();
                Clues::of_source(&frame)
            }
            _ => Clues::of_kernel(name),
        };
        let frames = Vec::from_iter(names.iter().map(clues));
        let place = names[place(&frames, false).unwrap()];
        (kind(state, &frames, true).name(), place.rsplit('!').next().unwrap())
    }

    #[test]
    fn one_system_call_is_told_apart_by_its_callers() {
        let latch = "ep_poll libc.so.6!epoll_wait postgres!WaitEventSetWait postgres!WaitLatch";
        assert_eq!(judge(Resting, &format!("{latch} postgres!ProcSleep")), ("lock", "ProcSleep"));
        assert_eq!(judge(Sleeping, &format!("{latch} postgres!WalWriterMain")).0, "idle");
        let futex = |callers: &str| judge(Sleeping, &format!("futex_wait {callers}")).0;
        assert_eq!(futex("libc.so.6! libc.so.6!___pthread_mutex_lock a!f"), "lock");
        assert_eq!(futex("libc.so.6!pthread_cond_wait@@GLIBC_2.3.2 a!f a!with_lock"), "condition");
        assert_eq!(futex("libc.so.6!syscall a!SpinLock::acquire(int)"), "lock");
        assert_eq!(futex("libc.so.6!syscall a!read_block"), "condition");
        assert_eq!(futex("libc.so.6!pthread_cond_timedwait python3.11! python!/a.py!f"), "lock");
    }

    #[test]
    fn a_timer_is_idle_only_where_its_thread_rests() {
        let stack = "hrtimer_nanosleep libc.so.6!clock_nanosleep a!hold_lock a!main";
        assert_eq!(judge(Sleeping, stack), ("timer", "hold_lock"));
        assert_eq!(judge(Resting, stack).0, "idle");
        assert_eq!(judge(Resting, "__do_sys_pause libc.so.6!pause a!hang"), ("other", "hang"));
        assert_eq!(judge(Resting, "anon_pipe_read libc.so.6!read a!hang").0, "pipe");
        assert_eq!(judge(Uninterruptible, "pipe_read libc.so.6!read a!f").0, "disk");
    }

    #[test]
    fn a_client_that_awaits_an_answer_is_never_idle() {
        let curl = "do_sys_poll libc.so.6!poll libcurl.so.4! libcurl.so.4!curl_multi_poll a!fetch";
        assert_eq!(judge(Resting, curl), ("network", "fetch"));
        let child = "ep_poll libc.so.6!epoll_pwait node!uv_run node!node::SyncProcessRunner::Run()";
        assert_eq!(judge(Resting, &format!("{child} v8!/a.js!build")), ("join", "build"));
    }

    #[test]
    fn the_c_library_tells_what_the_kernel_does_not() {
        let resumed = "__do_sys_restart_syscall libc.so.6!clock_nanosleep a!f";
        assert_eq!(judge(Sleeping, resumed), ("timer", "f"));
        assert_eq!(judge(Sleeping, "libc.so.6!flock a!f").0, "lock");
    }

    #[test]
    fn wrappers_that_were_not_inlined_are_not_the_place() {
        let lock = "futex_wait libc.so.6!pthread_mutex_lock a!__gthread_mutex_lock a!f";
        assert_eq!(judge(Sleeping, lock), ("lock", "f"));
        let sleep = Clues::of_native("a", "void std::this_thread::sleep_for<long>(long)");
        assert_eq!(sleep.layer, Layer::Library);
    }

    #[test]
    fn the_profilers_own_sleeps_are_idle() {
        assert_eq!(judge(Sleeping, "futex_wait libc.so.6!syscall /bin/oprofiled!f").0, "idle");
        assert_eq!(judge(Uninterruptible, "io_schedule /bin/oprofiled!f").0, "disk");
    }

    #[test]
    fn a_runtimes_library_says_what_its_locks_are_for() {
        let lock = "futex_wait libc.so.6! python3!PyThread_acquire_lock_timed python3!_PyEval";
        let wait = "python!/usr/lib/python3.11/threading.py!Condition.wait";
        let get = "python!/usr/lib/python3.11/queue.py!Queue.get";
        let own = "python!/srv/threading.py!wait";
        assert_eq!(judge(Sleeping, &format!("{lock} {own}")), ("lock", "wait"));
        assert_eq!(judge(Resting, &format!("{lock} {wait} {own}")).0, "condition");
        assert_eq!(judge(Resting, &format!("{lock} {wait} {get} {own}")).0, "idle");

        let park = "futex_wait libc.so.6!pthread_cond_wait libjvm.so!Unsafe_Park";
        let java = |function: &str| {
            judge(
                Sleeping,
                &format!("{park} jvm!X.java!java.util.concurrent.{function} jvm!A.java!A.f"),
            )
            .0
        };
        assert_eq!(java("locks.ReentrantLock.lock"), "lock");
        assert_eq!(java("FutureTask.get"), "condition");
        assert_eq!(kind_in_thread(WaitKind::Condition, "Finalizer".as_ref()), WaitKind::Idle);
        assert_eq!(kind_in_thread(WaitKind::Lock, "Finalizer".as_ref()), WaitKind::Lock);
        assert_eq!(judge(Sleeping, &format!("{park} libc.so.6!start_thread")).0, "idle");
    }
}
