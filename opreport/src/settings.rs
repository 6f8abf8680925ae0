//! The one thing that reports take from the daemon's settings: where it writes.

use std::path::{Path, PathBuf};

use libop::daemonrc;
use libstore::SessionDir;
use serde::Deserialize;

const OPERF_SESSION: &str = "oprofile_data";
const SETTINGS_FILE: &str = "/etc/oprofile/daemonrc.toml";

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Settings {
    session_dir: PathBuf,
}

/// operf's directory if there is one here, else the daemon's.
pub(crate) fn usual_session_dir() -> PathBuf {
    let local = std::path::absolute(OPERF_SESSION).ok().filter(|path| path.is_dir());
    local.or_else(configured).unwrap_or_else(|| SessionDir::DEFAULT.into())
}

/// Mistakes in the file are opcontrol's to report; the tools say which directory they use.
fn configured() -> Option<PathBuf> {
    let named = std::env::var_os("OPROFILE_CONFIG").filter(|path| !path.is_empty());
    let path = named.map_or(SETTINGS_FILE.into(), PathBuf::from);
    if !path.try_exists().ok()? {
        let old_file = daemonrc::find(&path, path == Path::new(SETTINGS_FILE))?;
        let directory = daemonrc::read(&old_file).ok()?.remove("SESSION_DIR")?.value.ok()?;
        return Some(PathBuf::from(directory)).filter(|directory| directory.is_absolute());
    }
    let text = libop::read_text(&path, libop::TEXT_LIMIT).ok()?;
    toml::from_str::<Settings>(&text).ok().map(|settings| settings.session_dir)
}
