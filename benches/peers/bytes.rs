//! What a sample with its stack takes on disk, beside a daemon of format 1 on the same work.

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;
use std::{env, fs};

use libstore::SessionDir;

use crate::Outcome;
use crate::left_on::SERVICE;
use crate::profilers::{Ours, Profiler, tools};
use crate::workload::Busy;

/// Names the folder of a release that writes format 1. Without it only our side is measured.
const FORMAT_1_TOOLS: &str = "OPROFILE_FORMAT_1_TOOLS";
const LENGTH: Duration = Duration::from_secs(180);

pub(crate) fn bytes(directory: &Path) -> Outcome {
    Busy::prepare(directory)?;
    compare("the busy host", directory, Busy::start)?;
    compare("a C++ build", directory, Busy::build_cpp)
}

fn compare(work: &str, directory: &Path, start: fn(&Path) -> Outcome<Busy>) -> Outcome {
    let older = env::var_os(FORMAT_1_TOOLS).map(|tools| ("format-1", PathBuf::from(tools)));
    let mut daemons = Vec::new();
    for (name, tools) in [("format-2", tools())].into_iter().chain(older) {
        daemons.push((name, Ours::from_tools(tools, directory.join(name), &SERVICE)?));
    }
    let busy = start(directory)?;
    sleep(LENGTH);
    drop(busy);
    daemons.iter().try_for_each(|(_, daemon)| daemon.opcontrol(&["--shutdown"]).map(drop))?;

    let mut sizes = Vec::new();
    for (name, daemon) in &daemons {
        let (samples, _) = daemon.samples()?;
        let store = SessionDir::new(&daemon.session).current();
        let on_disk = libstore::disk_usage(&store) - libstore::disk_usage(&store.join("symbols"));
        let [content, on_disk] =
            [content_of_epochs(&store)?, on_disk].map(|it| it as f64 / samples as f64);
        println!(
            "{work}, {name}: {samples} samples; each takes {content:.1} bytes in the epoch's \
             files, and {on_disk:.1} on disk with the catalog"
        );
        sizes.push((content, on_disk));
    }
    if let [(content, on_disk), (old_content, old_on_disk)] = sizes[..] {
        println!("ratio: {:.2}, and {:.2} on disk", content / old_content, on_disk / old_on_disk);
    }
    Ok(())
}

fn content_of_epochs(store: &Path) -> Outcome<u64> {
    let mut bytes = 0;
    for epoch in fs::read_dir(store)? {
        let epoch = epoch?;
        if epoch.file_name().as_encoded_bytes().starts_with(b"epoch-") {
            for file in fs::read_dir(epoch.path())? {
                bytes += file?.metadata()?.len();
            }
        }
    }
    Ok(bytes)
}
