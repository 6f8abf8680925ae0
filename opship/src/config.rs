//! What the flags and the settings ask for, together and checked.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use libcontrol::settings::SettingsFile;
use libfleet::{Access, Address, Labels};
use libop::{excerpt, is_unprintable};
use libprofile::select::{BUILT_IN_LABELS, LabelKey};
use libstore::SessionDir;

use crate::{Args, Error};

/// With it 1,000 hosts write 30 million rows an hour, which two cores sum in about two seconds.
const USUAL_ROWS_PER_MINUTE: u32 = 500;
const USUAL_TIMEOUT: Duration = Duration::from_secs(60);
/// A server says nothing while it rolls an hour up.
const TIMEOUT_OF_UPKEEP: Duration = Duration::from_secs(3600);
const MOST_LABELS: usize = 32;
const LONGEST_VALUE: usize = 255;

#[derive(Clone, Debug)]
pub(crate) enum Target {
    ClickHouse(Vec<Address>),
    Collector(Address),
}

#[derive(Debug)]
pub(crate) struct Config {
    pub(crate) target: Target,
    pub(crate) access: Access,
    pub(crate) session: SessionDir,
    pub(crate) host: Option<String>,
    pub(crate) labels: Labels,
    /// Whether those were typed, and so are meant for what is shipped again too.
    pub(crate) has_own_labels: bool,
    pub(crate) rows_per_minute: Option<u32>,
    pub(crate) has_command_lines: bool,
    pub(crate) ships_again: bool,
    state_dir: Option<PathBuf>,
    pub(crate) metrics_file: Option<PathBuf>,
}

impl Config {
    pub(crate) fn new(args: &Args, file: &SettingsFile) -> Result<Self, Error> {
        let mut settings = file.load_fleet()?;
        let urls = match (&args.to, &args.otlp) {
            (None, None) => (&settings.to, &settings.otlp),
            typed => typed,
        };
        let path = file.fleet_path();
        let refusal = |fault| Err(Error::Usage(format!("{} {fault}", path.display())));
        let target = match urls {
            (Some(urls), None) => Target::ClickHouse(Address::list(urls)?),
            (None, Some(url)) => Target::Collector(url.parse()?),
            (None, None) => {
                return refusal("names no server; give --to=URL or --otlp=URL, or set `to` there");
            }
            (Some(_), Some(_)) => return refusal("has both `to` and `otlp`; keep one"),
        };
        if args.credentials_file.is_some() {
            // It is meant for whatever server this run has.
            (settings.to, settings.otlp) = (None, None);
            settings.credentials_file.clone_from(&args.credentials_file);
        }
        settings.ca_file = args.ca_file.clone().or(settings.ca_file);
        let usual_timeout = if args.maintain { TIMEOUT_OF_UPKEEP } else { USUAL_TIMEOUT };
        let timeout =
            args.timeout.map_or(usual_timeout, |it| it.get().unwrap_or(TIMEOUT_OF_UPKEEP));
        let access = Access::new(target.addresses(), &settings, timeout)?;

        let host = args.host.clone().or(settings.host);
        host.iter().try_for_each(|host| check_value("the host's name", host))?;
        let thins = args.rows_per_minute.is_some() || !(args.all_samples || settings.all_samples);
        let rows = args.rows_per_minute.or(settings.rows_per_minute);
        let session_dir = args.session_dir.clone().or_else(|| file.session_dir());
        Ok(Self {
            target,
            access,
            session: SessionDir::new(session_dir.unwrap_or_else(|| SessionDir::DEFAULT.into())),
            host,
            labels: labels(settings.labels, &args.labels)?,
            has_own_labels: !args.labels.is_empty(),
            rows_per_minute: thins.then_some(rows.unwrap_or(USUAL_ROWS_PER_MINUTE)),
            has_command_lines: args.command_lines.unwrap_or(settings.command_lines),
            ships_again: args.again,
            state_dir: args.state_dir.clone(),
            metrics_file: args.metrics_file.clone().or(settings.metrics_file),
        })
    }

    pub(crate) fn state_dir(&self) -> Result<PathBuf, Error> {
        let variable =
            |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let of_user =
            || variable("XDG_STATE_HOME").or(env::home_dir().map(|it| it.join(".local/state")));
        let usual = || variable("STATE_DIRECTORY").or_else(|| Some(of_user()?.join("opship")));
        let refusal =
            || Error::Usage("this user has no home for the cursor; give --state-dir".into());
        self.state_dir.clone().or_else(usual).ok_or_else(refusal)
    }
}

impl Target {
    pub(crate) fn addresses(&self) -> &[Address] {
        match self {
            Self::ClickHouse(addresses) => addresses,
            Self::Collector(address) => std::slice::from_ref(address),
        }
    }
}

/// Those of the settings, with the `typed` ones over them. An empty value takes one away.
fn labels(mut labels: Labels, typed: &[String]) -> Result<Labels, Error> {
    for pair in typed {
        let refusal = || Error::Usage(format!("--label={} is not KEY=VALUE", excerpt(pair)));
        let (key, value) = pair.split_once('=').ok_or_else(refusal)?;
        labels.insert(key.into(), value.into());
    }
    labels.retain(|_, value| !value.is_empty());
    if labels.len() > MOST_LABELS {
        return Err(Error::Usage(format!("a host has at most {MOST_LABELS} labels")));
    }
    for (key, value) in &labels {
        let what = format!("the label {}", excerpt(key));
        key.parse::<LabelKey>().map_err(|fault| Error::Usage(format!("{what}: {fault}")))?;
        if BUILT_IN_LABELS.contains(&key.as_str()) {
            return Err(Error::Usage(format!(
                "{what} is one that samples have by themselves; choose another key, or name the \
                 host with --host"
            )));
        }
        check_value(&what, value)?;
    }
    Ok(labels)
}

fn check_value(what: &str, value: &str) -> Result<(), Error> {
    if (1..=LONGEST_VALUE).contains(&value.len()) && !value.contains(is_unprintable) {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "{what} must have 1 to {LONGEST_VALUE} bytes, and no control characters"
    )))
}
