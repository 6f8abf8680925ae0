//! File descriptors that come from other processes.

#![allow(unsafe_code, reason = "ownership of a descriptor cannot be proved to the compiler")]

use std::fs::{self, File};
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};

/// Sends one byte, and `file` with it.
pub fn send(socket: &UnixStream, file: &File) -> io::Result<()> {
    let rights = [ControlMessage::ScmRights(&[file.as_raw_fd()])];
    sendmsg::<()>(
        socket.as_raw_fd(),
        &[IoSlice::new(&[0])],
        &rights,
        MsgFlags::MSG_NOSIGNAL,
        None,
    )?;
    Ok(())
}

/// Receives what [`send`] sent; `None` once the other side has closed.
pub fn receive(socket: &UnixStream) -> io::Result<Option<File>> {
    let (mut byte, mut space) = ([0], nix::cmsg_space!(RawFd));
    let mut parts = [IoSliceMut::new(&mut byte)];
    let message = recvmsg::<()>(
        socket.as_raw_fd(),
        &mut parts,
        Some(&mut space),
        MsgFlags::MSG_CMSG_CLOEXEC,
    )?;
    let new = message.cmsgs()?.find_map(|control| match control {
        ControlMessageOwned::ScmRights(descriptors) => descriptors.first().copied(),
        _ => None,
    });
    // SAFETY: the kernel has just made this descriptor, and nothing else knows of it.
    Ok(new.map(|new| unsafe { File::from_raw_fd(new) }))
}

/// Closes what this process inherited besides its standard streams, so that a daemon keeps no pipe
/// of its starter open. Rust opens everything close-on-exec, which an inherited descriptor is not.
pub fn close_inherited() {
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: without the close-on-exec flag it was inherited, so no value here owns it.
        unsafe {
            if nix::libc::fcntl(descriptor, nix::libc::F_GETFD) == 0 {
                nix::libc::close(descriptor);
            }
        }
    }
}
