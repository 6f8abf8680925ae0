//! Taking from a parser all that it does not need: privileges, memory and system calls.

use std::io;

use nix::libc;
use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal;
use nix::unistd::{self, Gid, Uid};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

const NOBODY: u32 = 65534;
const MEMORY_LIMIT: u64 = 1 << 30;

/// Using the descriptors that it is given, allocating, and ending. Any other call fails.
const ALLOWED_CALLS: [libc::c_long; 25] = [
    libc::SYS_read,
    libc::SYS_pread64,
    libc::SYS_lseek,
    libc::SYS_fstat,
    // The C library and Rust make one of these two for a descriptor's metadata.
    libc::SYS_newfstatat,
    libc::SYS_statx,
    libc::SYS_close,
    libc::SYS_recvmsg,
    libc::SYS_recvfrom,
    libc::SYS_sendto,
    libc::SYS_write,
    libc::SYS_brk,
    libc::SYS_mmap,
    libc::SYS_mprotect,
    libc::SYS_mremap,
    libc::SYS_munmap,
    libc::SYS_madvise,
    libc::SYS_futex,
    libc::SYS_getrandom,
    libc::SYS_restart_syscall,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigreturn,
    libc::SYS_sigaltstack,
    libc::SYS_exit,
    libc::SYS_exit_group,
];

pub(super) fn confine() -> io::Result<()> {
    // If memory runs out, this process should go before the daemon. It is only a preference.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    prctl::set_name(c"op-parser")?;
    if unistd::geteuid().is_root() {
        unistd::setgroups(&[])?;
        unistd::setgid(Gid::from_raw(NOBODY))?;
        unistd::setuid(Uid::from_raw(NOBODY))?;
    }
    prctl::set_dumpable(false)?;
    prctl::set_no_new_privs()?;
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    let limits = [
        (Resource::RLIMIT_AS, MEMORY_LIMIT),
        (Resource::RLIMIT_NOFILE, 6),
        (Resource::RLIMIT_NPROC, 0),
        (Resource::RLIMIT_FSIZE, 0),
        (Resource::RLIMIT_CORE, 0),
    ];
    // Only a limit that is lower already is refused.
    limits.into_iter().for_each(|(resource, limit)| _ = setrlimit(resource, limit, limit));
    // Where the kernel or a sandbox has no seccomp, the limits above have to do.
    let _ = seccompiler::apply_filter(&filter().map_err(io::Error::other)?);
    Ok(())
}

fn filter() -> Result<BpfProgram, seccompiler::BackendError> {
    let rules = ALLOWED_CALLS.into_iter().map(|call| (call, Vec::new())).collect();
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(rules, refusal, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?
        .try_into()
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Read;
    use std::os::unix::net::UnixDatagram;
    use std::process::Command;

    use super::*;

    const MARK: &str = "OPROFILE_TEST_CONFINED";

    /// Runs again in a process of its own, since confinement is for good.
    #[test]
    fn a_confined_process_reads_what_it_holds_and_can_open_no_file_or_socket() {
        if std::env::var_os(MARK).is_none() {
            let mut again = Command::new(std::env::current_exe().unwrap());
            again.env(MARK, "1").args(["--exact", std::thread::current().name().unwrap()]);
            return assert!(harness::run(&mut again).success().stdout.contains("1 passed"));
        }
        let mut held = File::open("/dev/zero").unwrap();
        confine().unwrap();
        held.read_exact(&mut [1]).unwrap();
        // With a descriptor to spare, the limit on their number cannot be the cause.
        drop(held);
        let refusals = [File::open("/dev/zero").err(), UnixDatagram::unbound().err()];
        assert_eq!(refusals.map(|error| error?.raw_os_error()), [Some(libc::EPERM); 2]);
    }
}
