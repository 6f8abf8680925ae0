//! What the name of one frame says about a wait. In a pattern, `*` stands for any text.

use crate::model::file_name;
use crate::model::naming::without_suffix;
use crate::select::WaitKind::{self, Condition, Disk, Idle, Join, Lock, Network, Pipe, Timer};

/// How a thread was put to sleep. The first four serve many purposes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Means {
    Futex,
    /// `epoll` and its kin, which wait for any of many things.
    EventLoop,
    /// `poll` and `select`: an event loop, or a read with a time limit.
    Poll,
    Sleep,
    /// Waiting for a key, a signal or a change to a file.
    Input,
    Only(WaitKind),
}

/// What a caller had in mind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    /// A caller further out may know better, as a queue does than the lock that it is built on.
    Likely(WaitKind),
    /// A lock that is contended, whoever takes it.
    Contention,
    /// Taking from a queue, which is idling if the thread does little else.
    NextTask,
    /// A timed wait for a condition. CPython makes one only for its global lock.
    TimedCondition,
}

const IN_KERNEL: [(Means, &[&str]); 11] = [
    (
        Means::Only(Lock),
        &["futex_lock_pi", "*fcntl_setlk*", "locks_lock_inode_wait", "*sys_flock", "*semtimedop"],
    ),
    (Means::Futex, &["futex_*", "__futex_*", "do_futex", "*sys_futex*"]),
    (
        Means::EventLoop,
        &[
            "ep_poll",
            "do_epoll_*",
            "*sys_epoll_*",
            "io_cqring_wait*",
            "io_wq_worker",
            "io_sq_thread",
        ],
    ),
    (Means::Poll, &["do_sys_poll", "do_select", "core_sys_select", "poll_schedule_timeout*"]),
    (Means::Sleep, &["*nanosleep*", "timerfd_read*"]),
    (Means::Input, &["n_tty_read", "inotify_read", "signalfd_*", "*sigtimedwait", "*sigsuspend"]),
    (Means::Only(Idle), &["*_accept", "*_accept4", "*_accept4_file"]),
    (
        Means::Only(Network),
        &[
            "sk_wait_data",
            "sk_stream_wait_*",
            "sock_*",
            "tcp_*",
            "unix_*",
            "inet_*",
            "netlink_*",
            "*sys_connect",
            "*sys_recv*",
            "*sys_send*",
        ],
    ),
    (Means::Only(Pipe), &["*pipe_read", "*pipe_write", "pipe_wait*", "fifo_open"]),
    (Means::Only(Join), &["do_wait", "kernel_wait4", "kernel_waitid"]),
    (Means::Only(Disk), &["read_events", "*io_getevents"]),
];

/// For stacks whose kernel frames are missing, or say nothing. These are the C library's names,
/// less its prefixes.
const IN_C_LIBRARY: [(Means, &[&str]); 9] = [
    (Means::Only(Lock), &["flock", "fcntl*", "lockf*"]),
    (Means::Futex, &["pthread_*", "futex_*", "lll_*", "sem_*"]),
    (Means::EventLoop, &["epoll_*"]),
    (Means::Poll, &["poll", "ppoll", "select", "pselect"]),
    (Means::Sleep, &["*nanosleep*", "sleep", "usleep"]),
    (Means::Only(Idle), &["accept", "accept4"]),
    (Means::Only(Network), &["recv*", "send*", "connect"]),
    (Means::Only(Join), &["wait", "wait3", "wait4", "waitid", "waitpid"]),
    (Means::Only(Disk), &["fsync", "fdatasync"]),
];

/// A function of Python's library goes by its file and its own name.
const PURPOSES: [(Purpose, &[&str]); 10] = [
    (
        Purpose::Contention,
        &[
            "pthread_mutex_*lock",
            "pthread_rwlock_*lock",
            "lll_lock_wait*",
            "take_gil",
            "PyEval_RestoreThread",
            "PyEval_AcquireThread",
            "ObjectMonitor::enter*",
            "ObjectMonitor::EnterI*",
            "ObjectSynchronizer::enter*",
            "*::lock_contended*",
            "*::read_contended*",
            "*::write_contended*",
            "parking_lot::raw_*",
        ],
    ),
    (Purpose::TimedCondition, &["pthread_cond_timedwait"]),
    (
        Purpose::Likely(Lock),
        &[
            "PyThread_acquire_lock*",
            "PyMutex_Lock*",
            "PyRecursiveMutex_Lock*",
            "lock_PyThread_acquire_lock",
            "rlock_acquire",
            "threading.py:acquire",
            "threading.py:__enter__",
            "java.util.concurrent.locks.Reentrant*",
            "java.util.concurrent.locks.StampedLock*",
            "java.util.concurrent.Semaphore.*",
            "ProcSleep",
            "ProcWaitForSignal",
            "PGSemaphoreLock",
            "perform_spin_delay",
        ],
    ),
    (
        Purpose::Likely(Condition),
        &[
            "pthread_cond_*wait",
            "pthread_barrier_wait",
            "*Condvar::wait*",
            "ConditionVariable*Sleep",
            "threading.py:wait",
            "_base.py:result",
            "java.lang.Object.wait*",
            "*$ConditionObject.await*",
        ],
    ),
    (
        Purpose::NextTask,
        &[
            "queue.py:get",
            "queues.py:get",
            "*Queue.take",
            "*Queue.poll",
            "*Deque.take*",
            "std::sync::mpmc::*recv*",
            "std::sync::mpsc::*recv*",
            "crossbeam_channel::*recv*",
        ],
    ),
    (
        Purpose::Likely(Join),
        &[
            "pthread_*join*",
            "std::thread::join*",
            "*JoinInner*::join*",
            "threading.py:join",
            "threading.py:_shutdown",
            "subprocess.py:wait",
            "java.lang.Thread.join",
            "node::SyncProcessRunner::*",
        ],
    ),
    (
        Purpose::Likely(Timer),
        &[
            "time_sleep",
            "pysleep",
            "pg_sleep",
            "pg_usleep",
            "java.lang.Thread.sleep*",
            "JVM_Sleep*",
        ],
    ),
    (
        Purpose::Likely(Network),
        &[
            "socket.py:readinto",
            "socket.py:create_connection",
            "ssl.py:*",
            "sock_call_ex",
            "sun.nio.ch.NioSocketImpl.*",
            "java.net.SocketInputStream.*",
            "PQgetResult",
            "pqSocketCheck",
            "pqWait*",
            "SyncRepWaitForLSN",
            "curl_easy_perform",
        ],
    ),
    (Purpose::Likely(Pipe), &["subprocess.py:_communicate", "subprocess.py:communicate"]),
    (
        Purpose::Likely(Idle),
        &[
            "socket.py:accept",
            "selectors.py:select",
            "thread.py:_worker",
            "pool.py:worker",
            "*ThreadPoolExecutor.getTask",
            "*ForkJoinPool.awaitWork",
            "*ServerSocket.accept",
            "uv_cond_wait",
            "tokio::runtime::*park*",
            "rayon_core::sleep::*",
        ],
    ),
];

/// Code that a thread waits in on behalf of its caller.
const LIBRARY_IMAGES: [&str; 9] = [
    "libc.so*",
    "libc-*",
    "libpthread*",
    "librt*",
    "ld-*",
    "libstdc++*",
    "libc++*",
    "libgcc*",
    "[vdso]",
];
/// Clients of a server. A `poll` in one of them awaits an answer, however long it lasts.
const CLIENT_IMAGES: [&str; 7] =
    ["libcurl*", "libpq.*", "libpq-*", "libmysqlclient*", "libmariadb*", "libhiredis*", "libldap*"];
const LIBRARY_FUNCTIONS: [&str; 20] = [
    "std::*",
    "void std::*",
    "bool std::*",
    "gthread_*",
    "<std::*",
    "core::*",
    "<core::*",
    "parking_lot*",
    "crossbeam_*",
    "tokio::*",
    "syscall.*",
    "internal/*",
    "pthread_*",
    "lll_*",
    "futex_*",
    "WaitEventSetWait*",
    "WaitLatch*",
    "PGSemaphoreLock",
    "LWLockAcquire*",
    "pg_usleep",
];
/// The program's own code is inlined into these.
const THREAD_BODIES: [&str; 3] =
    ["std::thread::_State_impl*", "*begin_short_backtrace*", "*::call_once*"];
/// The same as those of libraries, and a thread that runs nothing else is the runtime's own.
const RUNTIME_IMAGES: [&str; 1] = ["libjvm.so"];
const RUNTIME_FUNCTIONS: [&str; 8] =
    ["runtime.*", "uv_*", "node::*", "v8::*", "java.*", "javax.*", "jdk.*", "sun.*"];
const RUNTIME_FILES: [&str; 4] = ["*/lib/python3*", "*/lib64/python3*", "<frozen *", "node:*"];
const INSTALLED_FILES: [&str; 2] = ["*/site-packages/*", "*/dist-packages/*"];
const INTERPRETER_IMAGES: [&str; 2] = ["python3*", "libpython3*"];
const PROFILER_IMAGES: [&str; 2] = ["oprofiled", "operf"];

/// Whose code a frame is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layer {
    Kernel,
    Library,
    Runtime,
    Program,
}

/// What one frame says.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clues {
    pub(super) layer: Layer,
    pub(super) means: Option<Means>,
    pub(super) purpose: Option<Purpose>,
    /// Whether a runtime has named it.
    pub(super) is_source: bool,
    pub(super) is_in_cpython: bool,
    pub(super) is_in_profiler: bool,
    /// Whether its name has the word `lock` or `mutex`.
    pub(super) speaks_of_locks: bool,
}

impl Clues {
    fn of(layer: Layer) -> Self {
        Self {
            layer,
            means: None,
            purpose: None,
            is_source: false,
            is_in_cpython: false,
            is_in_profiler: false,
            speaks_of_locks: false,
        }
    }

    pub(crate) fn of_kernel(function: &str) -> Self {
        Self { means: look_up(&IN_KERNEL, without_suffix(function)), ..Self::of(Layer::Kernel) }
    }

    /// `function` is demangled, or empty if it has no name.
    pub(crate) fn of_native(image: &str, function: &str) -> Self {
        let (image, function) = (file_name(image), plain_name(function));
        let means = look_up(&IN_C_LIBRARY, function);
        let is_client = is_any(&CLIENT_IMAGES, image);
        let layer = if is_any(&THREAD_BODIES, function) {
            Layer::Program
        } else if is_any(&RUNTIME_IMAGES, image) || is_any(&RUNTIME_FUNCTIONS, function) {
            Layer::Runtime
        } else if is_client
            || is_any(&LIBRARY_IMAGES, image)
            || is_any(&LIBRARY_FUNCTIONS, function)
        {
            Layer::Library
        } else {
            Layer::Program
        };
        Self {
            means: means.filter(|_| layer == Layer::Library),
            purpose: look_up(&PURPOSES, function).or(is_client.then_some(Purpose::Likely(Network))),
            is_in_cpython: is_any(&INTERPRETER_IMAGES, image),
            is_in_profiler: is_any(&PROFILER_IMAGES, image),
            speaks_of_locks: speaks_of_locks(function),
            ..Self::of(layer)
        }
    }

    pub(crate) fn of_source(frame: &libstore::SourceFrame) -> Self {
        let (file, function) = (frame.file.as_str(), frame.function.as_str());
        let is_runtimes = frame.is_stub()
            || is_any(&RUNTIME_FUNCTIONS, function) && frame.runtime == "jvm"
            || is_any(&RUNTIME_FILES, file) && !is_any(&INSTALLED_FILES, file);
        let own_name = function.rsplit('.').next().unwrap_or(function);
        let in_file = format!("{}:{own_name}", file_name(file));
        let name = if frame.runtime == "python" { &in_file } else { function };
        Self {
            purpose: look_up(&PURPOSES, name).filter(|_| is_runtimes),
            is_source: true,
            ..Self::of(if is_runtimes { Layer::Runtime } else { Layer::Program })
        }
    }
}

/// The C library has several names for each function, such as `__GI___libc_read`.
fn plain_name(function: &str) -> &str {
    let prefixes = ["GI_", "libc_", "new_"];
    prefixes.iter().fold(without_suffix(function).trim_start_matches('_'), |name, prefix| {
        name.strip_prefix(prefix).unwrap_or(name).trim_start_matches('_')
    })
}

fn speaks_of_locks(function: &str) -> bool {
    let name = function.split(['(', '<']).next().unwrap_or(function);
    let spaced =
        name.chars().flat_map(|it| it.is_uppercase().then_some(' ').into_iter().chain([it]));
    let spaced = String::from_iter(spaced).to_lowercase();
    spaced
        .split(|it: char| !it.is_alphabetic())
        .any(|word| ["lock", "rwlock", "mutex"].contains(&word))
}

fn look_up<Clue: Copy>(table: &[(Clue, &[&str])], name: &str) -> Option<Clue> {
    table.iter().find(|(_, patterns)| is_any(patterns, name)).map(|&(clue, _)| clue)
}

fn is_any(patterns: &[&str], name: &str) -> bool {
    // The first byte rules nearly all of them out.
    let may_match =
        |pattern: &&&str| pattern.starts_with('*') || pattern.bytes().next() == name.bytes().next();
    patterns.iter().filter(may_match).any(|pattern| {
        let mut parts = pattern.split('*');
        let (first, last) = (parts.next().unwrap_or_default(), parts.next_back());
        let after = |rest: &'_ str, part: &str| Some(rest.find(part)? + part.len());
        let rest = name
            .strip_prefix(first)
            .and_then(|rest| parts.try_fold(rest, |rest, part| Some(&rest[after(rest, part)?..])));
        rest.is_some_and(|rest| last.map_or(rest.is_empty(), |last| rest.ends_with(last)))
    })
}
