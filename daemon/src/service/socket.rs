//! The daemon's end of the control socket. Its owner may ask anything, members of the group
//! `oprofile` for the status and a dump, and others nothing.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use libcontrol::control::Request;
use libcontrol::wire::{FullAnswer, FullRequest, MESSAGE_LIMIT, SOCKET, through_directory};
use libperf::procfs;
use nix::unistd::{Gid, geteuid};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::daemon::Daemon;

/// A client that says nothing, or takes no answer, is dropped after this long.
const PATIENCE: Duration = Duration::from_secs(5);
/// Each kind of client has its own places, so members cannot crowd out the owner. One that finds
/// them taken is turned away.
const OWNER_PLACES: usize = 256;
const MEMBER_PLACES: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Owner,
    Member,
    Stranger,
}

pub(super) struct Socket {
    listener: UnixListener,
    path: PathBuf,
    inode: u64,
    group: Option<Gid>,
    owners: Arc<Semaphore>,
    members: Arc<Semaphore>,
}

impl Socket {
    /// The caller holds the session's lock, so a socket that is there is a dead daemon's.
    pub(super) fn bind(directory: &Path, group: Option<Gid>) -> io::Result<Self> {
        let path = directory.join(SOCKET);
        let _ = fs::remove_file(&path);
        let listener = through_directory(directory, |path| UnixListener::bind(path))?;
        fs::set_permissions(&path, Permissions::from_mode(0o660))?;
        let [owners, members] =
            [OWNER_PLACES, MEMBER_PLACES].map(|places| Arc::new(Semaphore::new(places)));
        Ok(Self { listener, inode: fs::metadata(&path)?.ino(), path, group, owners, members })
    }

    pub(super) fn is_in_place(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|file| file.ino() == self.inode)
    }

    /// Takes one connection, and leaves it to a task of its own.
    pub(super) async fn accept(&self, daemon: &Arc<Daemon>) {
        let Ok((mut stream, _)) = self.listener.accept().await else {
            // Out of descriptors, most likely; trying again at once would only spin.
            return sleep(Duration::from_millis(100)).await;
        };
        let standing = self.standing(&stream);
        let places = if standing == Standing::Owner { &self.owners } else { &self.members };
        let (place, daemon) = (places.clone().try_acquire_owned(), daemon.clone());
        tokio::spawn(async move {
            let answer = match (&place, standing) {
                (_, Standing::Stranger) => {
                    Err("only root and the group oprofile may talk to the daemon".into())
                }
                (Err(_), _) => Err("the daemon has too many clients; try again".into()),
                (Ok(_), _) => answer(&mut stream, standing, daemon).await,
            };
            let mut line = serde_json::to_vec(&answer).unwrap_or_default();
            line.push(b'\n');
            let _ = timeout(PATIENCE, stream.write_all(&line)).await;
        });
    }

    fn standing(&self, stream: &UnixStream) -> Standing {
        let Ok(peer) = stream.peer_cred() else { return Standing::Stranger };
        let is_member = |group: Gid| {
            let groups = peer.pid().map(|pid| procfs::status_numbers(pid as u32, "Groups"));
            peer.gid() == group.as_raw()
                || groups.is_some_and(|groups| groups.contains(&group.as_raw().into()))
        };
        match peer.uid() {
            uid if uid == 0 || uid == geteuid().as_raw() => Standing::Owner,
            _ if self.group.is_some_and(is_member) => Standing::Member,
            _ => Standing::Stranger,
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.is_in_place() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

async fn answer(
    stream: &mut UnixStream,
    standing: Standing,
    daemon: Arc<Daemon>,
) -> Result<FullAnswer, String> {
    let mut line = Vec::new();
    let mut input = BufReader::new(stream.take(MESSAGE_LIMIT + 1));
    let length = timeout(PATIENCE, input.read_until(b'\n', &mut line)).await;
    let length =
        length.map_err(|_| "no request came within 5 s")?.map_err(|error| error.to_string())?;
    if length as u64 > MESSAGE_LIMIT {
        return Err("the request is larger than the limit of 1 MiB".into());
    }
    let request = FullRequest::parse(&line)
        .map_err(|error| format!("the request makes no sense: {error}"))?;
    if standing != Standing::Owner && !matches!(request.request, Request::Status | Request::Dump) {
        return Err(
            "only root may control the daemon; the group oprofile may use --status and --dump"
                .into(),
        );
    }
    let outcome = tokio::task::spawn_blocking(move || daemon.handle(request)).await;
    outcome.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
}
