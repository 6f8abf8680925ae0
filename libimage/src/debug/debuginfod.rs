//! Fetching files by build ID. `curl` does the transfer, with the system's proxies and trust store,
//! and the cache is the one that elfutils and gdb use.

use std::cell::RefCell;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs, io};

use crate::Identity;

/// curl's exit status for an HTTP error, and for a missing `file://`.
const NOT_FOUND: [i32; 2] = [22, 37];

/// A list of debuginfod servers.
#[derive(Debug)]
pub struct Debuginfod {
    servers: RefCell<Vec<String>>,
    cache: PathBuf,
}

impl Debuginfod {
    /// The servers in `DEBUGINFOD_URLS`, if there are any.
    pub fn from_environment() -> Option<Self> {
        let directory = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let cache = directory("DEBUGINFOD_CACHE_PATH").or_else(|| {
            let caches =
                directory("XDG_CACHE_HOME").or(directory("HOME").map(|home| home.join(".cache")));
            Some(caches?.join("debuginfod_client"))
        })?;
        let urls = env::var("DEBUGINFOD_URLS").ok()?;
        let servers: Vec<_> = urls
            .split_whitespace()
            .filter(|url| !url.starts_with("ima:"))
            .map(Into::into)
            .collect();
        (!servers.is_empty()).then(|| Self { servers: servers.into(), cache })
    }

    /// The cached copy of a `debuginfo` or an `executable`. A server that fails is not asked again.
    pub(super) fn fetch(&self, identity: &Identity, kind: &str) -> Result<Option<PathBuf>, String> {
        let Identity::BuildId(_) = identity else { return Ok(None) };
        let path = self.cache.join(identity.to_string()).join(kind);
        // elfutils remembers a miss as an empty file.
        if fs::metadata(&path).is_ok_and(|cached| cached.len() > 0) {
            return Ok(Some(path));
        }
        let draft = path.with_extension(std::process::id().to_string());
        let mut outcome = Ok(None);
        self.servers.borrow_mut().retain(|server| {
            if matches!(outcome, Ok(Some(_))) {
                return true;
            }
            let url = format!("{}/buildid/{identity}/{kind}", server.trim_end_matches('/'));
            let fetched = download(&url, &draft)
                .and_then(|found| found.then(|| fs::rename(&draft, &path)).transpose());
            let _ = fs::remove_file(&draft);
            match &fetched {
                Ok(Some(())) => outcome = Ok(Some(path.clone())),
                Ok(None) => {}
                Err(error) => outcome = Err(format!("debuginfod server {server}: {error}")),
            }
            fetched.is_ok()
        });
        outcome
    }
}

fn download(url: &str, to: &std::path::Path) -> io::Result<bool> {
    let patience = env::var("DEBUGINFOD_TIMEOUT").ok().and_then(|text| text.parse().ok());
    let patience = patience.unwrap_or(30_u32).to_string();
    let output = Command::new("curl")
        .args(["--disable", "--silent", "--show-error", "--fail", "--location", "--globoff"])
        .args(["--proto", "=http,https,file", "--proto-redir", "=http,https", "--create-dirs"])
        .args(["--connect-timeout", &patience, "--speed-time", &patience, "--speed-limit", "1024"])
        .args(["--max-filesize", "4G", "--url", url, "--output"])
        .arg(to)
        .stdin(Stdio::null())
        .output()
        .map_err(|error| io::Error::other(format!("cannot run curl: {error}")))?;
    match output.status.code() {
        Some(0) => Ok(true),
        Some(status) if NOT_FOUND.contains(&status) => Ok(false),
        _ => Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned())),
    }
}
