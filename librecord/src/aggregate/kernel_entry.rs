//! Where a thread that was sampled in the kernel had left its own code.

use libperf::sampling::{Mode, UserStack};

use super::frames::MappedSample;

/// aarch64's numbers for `exit` and `rt_sigreturn`.
const CALLS_WITHOUT_RETURN: [u64; 2] = [93, 139];

impl<'a> MappedSample<'a> {
    /// Its user stack. In a system call, the address is moved back into that instruction, as a
    /// caller's is: the next one may belong to another line, or to another function.
    pub(super) fn user_stack(self) -> Option<UserStack<'a>> {
        let mut stack = self.sample.user_stack?;
        if self.sample.mode == Mode::Kernel && self.follows_system_call(stack.ip) {
            stack.ip = stack.ip.wrapping_sub(1);
        }
        Some(stack)
    }

    fn follows_system_call(self, ip: u64) -> bool {
        let register = |place: usize| self.registers.get(place).copied().map(u64::from_ne_bytes);
        if cfg!(target_arch = "aarch64") {
            // `svc` leaves no trace, so this knows only the calls that may end a function, by x8.
            register(8).is_some_and(|number| CALLS_WITHOUT_RETURN.contains(&number))
        } else {
            // `syscall` leaves its return address in rcx.
            register(2) == Some(ip)
        }
    }

    /// Whether the user's registers are those of the code that called the kernel's frames. They are
    /// the old program's while exec loads another, and a chain that broke has frames missing.
    pub(super) fn joins_user_stack(self) -> bool {
        let mut chain = self.sample.kernel_chain.iter().copied().map(u64::from_ne_bytes);
        let is_broken = chain.clone().next_back().is_some_and(|last| self.kernel.is_thunk(last));
        !is_broken && !chain.any(|address| self.kernel.is_loader(address))
    }
}
