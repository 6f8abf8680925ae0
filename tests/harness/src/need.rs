//! Tests that need more than Rust and a C compiler skip, with their name and the reason.

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;

/// What a test lacks.
#[derive(Debug)]
pub enum Missing {
    /// A hardware PMU, which nobody can install.
    Pmu(String),
    /// A data set that belongs to others.
    OutsideData(String),
    /// Anything that `.ci/run` provides. With `OPROFILE_TESTS_STRICT` set, the test fails.
    Prerequisite(String),
}

/// Unwraps a `Result<T, Missing>`, or skips the rest of the test.
#[macro_export]
macro_rules! need {
    ($requirement:expr) => {
        match $requirement {
            Ok(found) => found,
            Err(missing) => return $crate::skip(missing),
        }
    };
}

/// Announces that the running test is skipped.
pub fn skip(missing: Missing) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    let reason = match missing {
        Missing::Pmu(reason) | Missing::OutsideData(reason) => reason,
        Missing::Prerequisite(reason) => {
            let strict = env::var_os("OPROFILE_TESTS_STRICT").is_some();
            assert!(!strict, "{test} may not skip here: it needs {reason}");
            reason
        }
    };
    // Not `eprintln!`, which the test runner hides for a test that passes.
    let _ = writeln!(io::stderr(), "SKIPPED {test}: needs {reason}");
}

/// Root privileges.
pub fn root() -> Result<(), Missing> {
    if nix::unistd::geteuid().is_root() {
        Ok(())
    } else {
        Err(Missing::Prerequisite("root".into()))
    }
}

/// A program on `PATH`.
pub fn program(name: &str) -> Result<PathBuf, Missing> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
        .ok_or_else(|| Missing::Prerequisite(format!("the program {name}")))
}

/// A folder of the outside data sets, under `OPROFILE_TEST_DATA`.
pub fn outside_data(folder: &str) -> Result<PathBuf, Missing> {
    env::var_os("OPROFILE_TEST_DATA")
        .map(|root| PathBuf::from(root).join(folder))
        .filter(|path| path.exists())
        .ok_or_else(|| Missing::OutsideData(format!("{folder} under OPROFILE_TEST_DATA")))
}
