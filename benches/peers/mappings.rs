//! One process with tens of thousands of executable mappings.

use std::path::Path;
use std::process::Command;

use crate::Outcome;
use crate::left_on::start_service;
use crate::processes::run;

const SOURCE: &str = include_str!("../../tests/live/programs/mappings.c");

pub(crate) fn many(directory: &Path) -> Outcome {
    let program = harness::compile_c(directory, "mappings", SOURCE, &["-O1"]);
    for kind in ["anonymous", "file"] {
        for count in ["15000", "30000", "60000"] {
            let ours = start_service(directory, false)?;
            ours.opcontrol(&["--dump"])?;
            let before = ours.cpu_seconds()?;
            run(Command::new(&program).args([kind, count]))?;
            ours.opcontrol(&["--dump"])?;
            print!("{count} {kind} mappings: {:.3} s of CPU; ", ours.cpu_seconds()? - before);
            ours.check_profile()?;
        }
    }
    Ok(())
}
