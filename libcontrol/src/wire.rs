//! What both ends of the control socket agree on. A connection carries one line of JSON each way.
//!
//! Clients and daemons of version 0.1 know no [`Extras`]. They pass over those in a status, and a
//! request of theirs leaves them as they are.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};

use libstore::{ImageKey, SessionDir};
use serde::{Deserialize, Serialize};

use crate::control::Request;
use crate::settings::Extras;
use crate::status::FullStatus;

/// The most bytes in a request.
pub const MESSAGE_LIMIT: u64 = 1 << 20;
/// The socket's name in the session directory.
pub const SOCKET: &str = "control";

/// A request as the daemon takes it.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FullRequest {
    /// What to do.
    pub request: Request,
    /// What goes with its settings, if that is to change.
    pub extras: Option<Extras>,
}

impl FullRequest {
    /// A request that also sets the `extras`.
    pub fn new(request: Request, extras: Extras) -> Self {
        Self { request, extras: Some(extras) }
    }

    /// Reads a line that holds this or a bare [`Request`].
    pub fn parse(line: &[u8]) -> serde_json::Result<Self> {
        let bare = serde_json::from_slice::<Request>(line).map(Self::from);
        bare.or_else(|error| serde_json::from_slice(line).map_err(|_| error))
    }
}

impl From<Request> for FullRequest {
    fn from(request: Request) -> Self {
        Self { request, extras: None }
    }
}

/// An answer as the daemon gives it. It also reads as an [`Answer`](crate::control::Answer).
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum FullAnswer {
    /// Notes for the user, if any.
    Done(Vec<String>),
    /// Its account of itself.
    Status(Box<FullStatus>),
}

/// Gives `use_socket` a short path to the socket, since its address holds only 107 bytes.
pub fn through_directory<T>(
    directory: &Path,
    use_socket: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let directory = File::options().read(true).custom_flags(nix::libc::O_PATH).open(directory)?;
    use_socket(format!("/proc/self/fd/{}/{SOCKET}", directory.as_raw_fd()).as_ref())
}

/// An address outside the file system that a daemon holds. It tells a client to wait when the
/// session directory was removed, and the daemon is about to make it again. Nothing is sent to it.
pub fn beacon(session: &SessionDir) -> io::Result<SocketAddr> {
    let path: PathBuf = session.path().components().collect();
    let hash = ImageKey::of_circumstances(path.as_os_str().as_encoded_bytes());
    SocketAddr::from_abstract_name(format!("oprofiled-{hash}"))
}
