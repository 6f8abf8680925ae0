//! The memory that a counter shares with the kernel: a control page, then the records.

#![allow(unsafe_code, reason = "the kernel writes to this memory while we read it")]

use std::ffi::c_void;
use std::io;
use std::mem::offset_of;
use std::num::NonZeroUsize;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::unistd::{SysconfVar, sysconf};
use perf_event::Counter;
use perf_event_open_sys::bindings::perf_event_mmap_page;

pub(crate) fn page_size() -> usize {
    sysconf(SysconfVar::PAGE_SIZE).ok().flatten().map_or(4096, |size| size as usize)
}

pub(super) fn descriptor(counter: &Counter) -> BorrowedFd<'_> {
    // SAFETY: the counter owns the descriptor, and is borrowed for as long as the result.
    unsafe { BorrowedFd::borrow_raw(counter.as_raw_fd()) }
}

/// Makes `counter` write to the ring of `owner`.
pub(crate) fn redirect(counter: &Counter, owner: &Counter) -> io::Result<()> {
    // SAFETY: this request takes a descriptor by value and touches no memory.
    let status =
        unsafe { perf_event_open_sys::ioctls::SET_OUTPUT(counter.as_raw_fd(), owner.as_raw_fd()) };
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Gives `counter` a new period, or a new rate if it has one of those.
pub(super) fn set_pace(counter: &Counter, value: u64) -> io::Result<()> {
    let address = std::ptr::from_ref(&value).expose_provenance() as u64;
    // SAFETY: the request reads 8 bytes at this address, which `value` has until it returns.
    let status = unsafe { perf_event_open_sys::ioctls::PERIOD(counter.as_raw_fd(), address) };
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(super) struct Ring {
    base: NonNull<c_void>,
    page: usize,
    size: usize,
}

// SAFETY: the mapping belongs to this value alone, and not to the thread that made it.
unsafe impl Send for Ring {}

impl Ring {
    /// `size` is a power of two, and at least a page.
    pub(super) fn map(counter: &Counter, size: usize) -> io::Result<Self> {
        let page = page_size();
        let length = NonZeroUsize::new(page + size).ok_or(io::ErrorKind::InvalidInput)?;
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let base =
            unsafe { mmap(None, length, access, MapFlags::MAP_SHARED, descriptor(counter), 0) }?;
        Ok(Self { base, page, size })
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// What was written and not yet released, in two parts if it wraps.
    pub(super) fn unread(&self) -> [&[u8]; 2] {
        let head = self.position(offset_of!(perf_event_mmap_page, data_head));
        let tail = self.tail().load(Ordering::Relaxed);
        let length = (head.load(Ordering::Acquire).wrapping_sub(tail) as usize).min(self.size);
        let start = tail as usize % self.size;
        let first = length.min(self.size - start);
        // SAFETY: both parts lie in the mapping. The kernel leaves the bytes from tail to head
        // alone until `release`, which cannot be called while they are borrowed.
        unsafe {
            let data = self.base.as_ptr().cast::<u8>().add(self.page);
            [
                slice::from_raw_parts(data.add(start), first),
                slice::from_raw_parts(data, length - first),
            ]
        }
    }

    /// Lets the kernel write over the oldest `bytes`.
    pub(super) fn release(&mut self, bytes: usize) {
        if bytes > 0 {
            let tail = self.tail().load(Ordering::Relaxed).wrapping_add(bytes as u64);
            self.tail().store(tail, Ordering::Release);
        }
    }

    fn tail(&self) -> &AtomicU64 {
        self.position(offset_of!(perf_event_mmap_page, data_tail))
    }

    fn position(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the offset is that of an aligned 64-bit field of the control page, which both
        // sides access only atomically.
        unsafe { AtomicU64::from_ptr(self.base.as_ptr().byte_add(offset).cast()) }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows from it any more.
        let _ = unsafe { munmap(self.base, self.page + self.size) };
    }
}
