//! Having the C library's allocator give memory back. Left alone, glibc's keeps the most that each
//! thread ever had: it learns to take large blocks from its heaps, and frees only their ends.

#![allow(unsafe_code, reason = "the allocator has only a C interface")]

/// For a process that runs for long and is mostly small. Call it before there are other threads.
pub fn prefer_small() {
    #[cfg(target_env = "gnu")]
    // SAFETY: both take numbers, and only change where later blocks come from.
    unsafe {
        nix::libc::mallopt(nix::libc::M_MMAP_THRESHOLD, 256 << 10);
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 2);
    }
}

/// Gives the kernel the pages that no block is in.
pub fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own locks, and touches no block that is in use.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
