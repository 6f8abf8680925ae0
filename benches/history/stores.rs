//! Generated stores, which may be kept from run to run.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;
use std::{env, fs};

use tempfile::TempDir;

use crate::Result;

pub(crate) struct Store {
    pub(crate) name: &'static str,
    pub(crate) session: PathBuf,
    /// When it was made, in seconds, at a whole ten minutes.
    pub(crate) made_at: i64,
    /// Those of `CPU_CLOCK` in each program, as its generator counted them.
    pub(crate) samples: Vec<u64>,
    _temporary: TempDir,
}

impl Store {
    /// `write` takes the session directory and the time, and gives the samples.
    pub(crate) fn new(
        name: &'static str,
        write: impl FnOnce(&Path, i64) -> Result<Vec<u64>>,
    ) -> Result<Self> {
        let temporary = tempfile::tempdir()?;
        let home = env::var_os("HISTORY_STORES").map_or(temporary.path().into(), PathBuf::from);
        let session = home.join(name.replace(' ', "-"));
        let facts = session.join("facts.json");
        if !facts.exists() {
            if session.exists() {
                return Err(format!("{} is unfinished; remove it", session.display()).into());
            }
            let now = UNIX_EPOCH.elapsed()?.as_secs() as i64 / 600 * 600;
            fs::write(&facts, serde_json::to_vec(&(now, write(&session, now)?))?)?;
        }
        let (made_at, samples) = serde_json::from_slice(&fs::read(facts)?)?;
        Ok(Self { name, session, made_at, samples, _temporary: temporary })
    }
}
