//! The settings in the original OProfile's `daemonrc`.

use std::collections::BTreeMap;
use std::path::Path;

use libop::daemonrc::{self, Assignment};
use libop::{InputError, excerpt, split_specs};

use super::Settings;
use super::flag_text::{absolute_path, path};

pub(super) fn read(file: &Path) -> Result<Settings, InputError> {
    let (mut settings, mut chosen) = (Settings::default(), Chosen::default());
    for (key, Assignment { line, value, .. }) in daemonrc::read(file)? {
        apply(&key, value, &mut settings, &mut chosen).map_err(|cause| {
            InputError::syntax(file, line, format!("{}: {cause}", excerpt(&key)))
        })?;
    }
    settings.separate.library |= settings.separate.kernel;
    let in_use = chosen
        .events
        .into_iter()
        .filter(|(index, _)| chosen.count.is_none_or(|count| *index < count));
    settings.events = in_use.flat_map(|(_, list)| split_specs(&list)).collect();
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
    value: Result<String, &'static str>,
    settings: &mut Settings,
    chosen: &mut Chosen,
) -> Result<(), String> {
    if value.as_ref().is_ok_and(String::is_empty) {
        return Ok(());
    }
    let value = || value.clone();
    let number = || value()?.parse::<u32>().map_err(|_| "expected a number");
    match key {
        "NR_CHOSEN" => chosen.count = Some(number()?),
        "SEPARATE_LIB" => settings.separate.library = number()? != 0,
        "SEPARATE_KERNEL" => settings.separate.kernel = number()? != 0,
        "SEPARATE_THREAD" => settings.separate.thread = number()? != 0,
        "SEPARATE_CPU" => settings.separate.cpu = number()? != 0,
        "CALLGRAPH" => settings.callgraph = value()?.parse()?,
        "CPU_BUF_SIZE" => settings.cpu_buffer_size = number()?,
        "IMAGE_FILTER" => settings.image = vec![path(&value()?)?],
        "VMLINUX" => settings.vmlinux = Some(path(&value()?)?),
        "SESSION_DIR" => settings.session_dir = absolute_path(&value()?)?,
        _ => {
            if let Some(index) = key.strip_prefix("CHOSEN_EVENTS") {
                let index = index.trim_matches(['_', '[', ']']).parse();
                let index = index.map_err(|_| "number each event, as in CHOSEN_EVENTS_0=")?;
                chosen.events.insert(index, value()?);
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::settings::SettingsFile;

    #[test]
    fn a_declaration_assigns_and_any_other_command_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        let load = |text: &str| {
            std::fs::write(directory.path().join("daemonrc"), text).unwrap();
            SettingsFile::at(directory.path().join("daemonrc.toml")).load()
        };
        let settings = load("declare -x CALLGRAPH=\"16\"\nreadonly SEPARATE_LIB=1\n").unwrap();
        assert_eq!((settings.callgraph.get(), settings.separate.library), (16, true));
        let refusal = load("\nset CALLGRAPH=16\n").unwrap_err().to_string();
        assert!(refusal.contains("line 2"), "{refusal}");
    }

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
