//! Where a host ships its samples, and where reports find those of a fleet.
//!
//! They have a file of their own, so that a deploy can rewrite its labels, and no fault in it can
//! stop the daemon.

use std::collections::BTreeMap;
use std::path::PathBuf;

use libop::{InputError, TEXT_LIMIT, read_text};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::file::{blamed, directory_of};
use super::{SettingsFile, flag_text};

/// The settings, under the names of the `opship` flags that take their place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct FleetSettings {
    /// The URLs of ClickHouse's servers, as a comma list.
    #[serde(alias = "url", deserialize_with = "flag_text::optional_list")]
    pub to: Option<String>,
    /// That of an OpenTelemetry collector, which is sent to in their place.
    #[serde(deserialize_with = "flag_text::optional_list")]
    pub otlp: Option<String>,
    /// The file with the credentials for those.
    #[serde(deserialize_with = "flag_text::optional_path")]
    pub credentials_file: Option<PathBuf>,
    /// The certificates to trust, in place of the system's.
    #[serde(deserialize_with = "flag_text::optional_path")]
    pub ca_file: Option<PathBuf>,
    /// The name that reports give this host, in place of the one that it recorded.
    #[serde(deserialize_with = "flag_text::optional_list")]
    pub host: Option<String>,
    /// What is said of all its samples.
    #[serde(deserialize_with = "labels")]
    pub labels: BTreeMap<String, String>,
    /// About how many rows a minute of samples is thinned to.
    #[serde(deserialize_with = "rows")]
    pub rows_per_minute: Option<u32>,
    /// Whether nothing is thinned.
    #[serde(deserialize_with = "flag_text::switch")]
    pub all_samples: bool,
    /// Whether the arguments of processes leave the host.
    #[serde(deserialize_with = "flag_text::switch")]
    pub command_lines: bool,
    /// Where metrics are written for Prometheus.
    #[serde(deserialize_with = "flag_text::optional_path")]
    pub metrics_file: Option<PathBuf>,
}

impl SettingsFile {
    /// The file of the fleet's settings, which lies beside this one and need not exist.
    pub fn fleet_path(&self) -> PathBuf {
        directory_of(self.path()).join("fleet.toml")
    }

    /// What that holds. Its relative paths start from its own directory.
    pub fn load_fleet(&self) -> Result<FleetSettings, InputError> {
        let path = self.fleet_path();
        if matches!(path.try_exists(), Ok(false)) {
            return Ok(FleetSettings::default());
        }
        let text = read_text(&path, TEXT_LIMIT)?;
        let mut settings: FleetSettings =
            toml::from_str(&text).map_err(|error| blamed(&path, &text, &error))?;
        for file in
            [&mut settings.credentials_file, &mut settings.ca_file, &mut settings.metrics_file]
        {
            let named = file.take().filter(|file| !file.as_os_str().is_empty());
            *file = named.map(|file| directory_of(&path).join(file));
        }
        Ok(settings)
    }
}

fn rows<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    let rows = flag_text::parsed(input).ok().filter(|&rows| rows > 0);
    rows.map(Some).ok_or_else(|| Error::custom("expected a whole number from 1"))
}

fn labels<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, String>, D::Error> {
    /// As a number, the version 1.10 would be 1.1.
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "expected a label's value between quotes, as in \"1.10\"; a key with dots needs them too, and other settings go above [labels]"
    )]
    enum Value {
        Text(String),
        Whole(u64),
    }
    let text = |(key, value)| match value {
        Value::Text(text) => (key, text),
        Value::Whole(number) => (key, number.to_string()),
    };
    let labels = BTreeMap::<String, Value>::deserialize(input)?;
    // Below the heading, these would be shipped as labels and not be heeded.
    let settings =
        ["to", "url", "otlp", "credentials-file", "ca-file", "rows-per-minute", "metrics-file"];
    match settings.into_iter().find(|&key| labels.contains_key(key)) {
        Some(key) => Err(Error::custom(format!("`{key}` is a setting, and goes above [labels]"))),
        None => Ok(labels.into_iter().map(text).collect()),
    }
}
