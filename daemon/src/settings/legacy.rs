//! The original OProfile's `daemonrc`: lines of `KEY=value`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use libop::{InputError, TEXT_LIMIT, content_lines, read_text};

use super::Settings;

pub(super) fn read(path: &Path) -> Result<Settings, InputError> {
    let text = read_text(path, TEXT_LIMIT)?;
    let mut settings = Settings::default();
    let mut chosen = Chosen::default();
    for (number, line) in content_lines(&text) {
        let fault = |cause| InputError::syntax(path, number, cause);
        let (key, value) =
            line.split_once('=').ok_or_else(|| fault("expected KEY=value".into()))?;
        let (key, value) = (key.trim(), value.trim().trim_matches(['"', '\'']));
        if !value.is_empty() {
            apply(key, value, &mut settings, &mut chosen)
                .map_err(|cause| fault(format!("{key}: {cause}")))?;
        }
    }
    settings.separate.library |= settings.separate.kernel;
    let in_use = chosen
        .events
        .into_iter()
        .filter(|(index, _)| chosen.count.is_none_or(|count| *index < count));
    settings.events = in_use.map(|(_, spec)| spec).collect();
    Ok(settings)
}

#[derive(Default)]
struct Chosen {
    events: BTreeMap<u32, String>,
    count: Option<u32>,
}

/// Keys for the old driver and for Xen mean nothing now, and are passed over. So is the kernel's
/// range, which was that of an earlier boot.
fn apply(
    key: &str,
    value: &str,
    settings: &mut Settings,
    chosen: &mut Chosen,
) -> Result<(), String> {
    let number = |text: &str| text.parse::<u32>().map_err(|_| "expected a number".to_owned());
    match key {
        "NR_CHOSEN" => chosen.count = Some(number(value)?),
        "SEPARATE_LIB" => settings.separate.library = number(value)? != 0,
        "SEPARATE_KERNEL" => settings.separate.kernel = number(value)? != 0,
        "SEPARATE_THREAD" => settings.separate.thread = number(value)? != 0,
        "SEPARATE_CPU" => settings.separate.cpu = number(value)? != 0,
        "CALLGRAPH" => settings.callgraph = value.parse()?,
        "CPU_BUF_SIZE" => settings.cpu_buffer_size = number(value)?,
        "IMAGE_FILTER" if value != "all" => {
            settings.image = value.split(',').map(PathBuf::from).collect()
        }
        "VMLINUX" => settings.vmlinux = Some(value.into()),
        "SESSION_DIR" if value.starts_with('/') => settings.session_dir = value.into(),
        "SESSION_DIR" => return Err("the path must start with /".into()),
        _ => {
            if let Some(index) = key.strip_prefix("CHOSEN_EVENTS_") {
                chosen.events.insert(number(index)?, value.into());
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::settings::SettingsFile;

    #[test]
    fn an_old_file_holds_until_the_first_change_carries_it_over() {
        let directory = tempfile::tempdir().unwrap();
        let old = "SESSION_DIR=/srv/p\nCHOSEN_EVENTS_0=CPU_CLK_UNHALTED:100000:0:1:1\nCHOSEN_EVENTS_1=STALE:1\n\
                   NR_CHOSEN=1\nSEPARATE_LIB=0\nSEPARATE_KERNEL=1\nVMLINUX=none\nIMAGE_FILTER=\nCALLGRAPH=6\nXENIMAGE=none\n";
        std::fs::write(directory.path().join("daemonrc"), old).unwrap();
        let file = SettingsFile::at(directory.path().join("daemonrc.toml"));
        let settings = file.load().unwrap();
        assert_eq!(settings.events, ["CPU_CLK_UNHALTED:100000:0:1:1"]);
        assert_eq!(
            (settings.separate.to_string(), settings.callgraph.get()),
            ("library kernel".into(), 6)
        );
        assert_eq!(settings.session_dir.to_str(), Some("/srv/p"));

        file.draft(&settings).unwrap().commit().unwrap();
        std::fs::write(directory.path().join("daemonrc"), "CALLGRAPH=1").unwrap();
        assert_eq!(file.load().unwrap(), settings);
    }
}
