//! Choosing among a fleet: `fleet:`, `label:` and `sample-hosts:`.

use std::collections::BTreeMap;
use std::str::FromStr;

use arrayvec::ArrayString;
use libfleet::{Address, Labels};

use super::Selection;
use super::pattern::Patterns;
use crate::Error;

/// The keys that samples have by themselves, each of which is also a tag.
pub const BUILT_IN_LABELS: [&str; 4] = ["host", "unit", "container", "pod"];
const LONGEST_KEY: usize = 63;

/// What a label is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LabelKey(ArrayString<LONGEST_KEY>);

impl LabelKey {
    /// As it is typed.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for LabelKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_sound = text.starts_with(|first: char| first.is_ascii_alphabetic())
            && text.chars().all(|it| it.is_ascii_alphanumeric() || "_-./".contains(it));
        ArrayString::from(text).ok().filter(|_| is_sound).map(Self).ok_or_else(|| {
            format!("a label's key begins with a letter, and has up to {LONGEST_KEY} letters, digits and _-./")
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct FleetSelection {
    /// Empty for those of the settings.
    servers: Option<Vec<Address>>,
    labels: BTreeMap<LabelKey, Patterns>,
    most_hosts: Option<usize>,
}

impl FleetSelection {
    pub(super) fn set_servers(&mut self, urls: &str) -> Result<(), Error> {
        let servers = if urls.is_empty() { Vec::new() } else { Address::list(urls)? };
        let is_second = self.servers.replace(servers).is_some();
        Error::refuse(&[(is_second, "a profile is read from one fleet:, and this has two")])
    }

    /// An empty value selects the hosts that lack the label.
    pub(super) fn add_label(&mut self, key: LabelKey, values: &str) {
        let patterns = self.labels.entry(key).or_default();
        // A value may have commas of its own.
        let listed = values.split(',').filter(|value| !value.is_empty());
        listed.chain([values]).for_each(|value| patterns.add(value));
    }

    pub(super) fn set_most_hosts(&mut self, value: &str) -> Result<(), String> {
        let most = if value == "all" { Some(usize::MAX) } else { value.parse().ok() };
        self.most_hosts =
            Some(most.filter(|&most| most > 0).ok_or("it takes a number from 1, or `all`")?);
        Ok(())
    }
}

impl Selection {
    /// The servers that it reads in place of stores. An empty list stands for those of the settings.
    pub fn fleet(&self) -> Option<&[Address]> {
        self.fleet.servers.as_deref()
    }

    /// Whether it has words that mean nothing to a store.
    pub(crate) fn needs_fleet(&self) -> bool {
        !self.fleet.labels.is_empty() || self.fleet.most_hosts.is_some()
    }

    /// Whether it chooses among hosts, by their names or their labels.
    pub(crate) fn chooses_hosts(&self) -> bool {
        self.names_hosts() || !self.fleet.labels.is_empty()
    }

    /// Whether it selects anything of a host that has these `labels`.
    pub(crate) fn admits_labels(&self, labels: &Labels) -> bool {
        let value = |key: &LabelKey| labels.get(key.as_str()).map_or("", String::as_str);
        self.fleet.labels.iter().all(|(key, patterns)| patterns.matches(value(key)))
    }

    /// How many hosts it reads at most, unless that is left to the size of the report.
    pub(crate) fn most_hosts(&self) -> Option<usize> {
        self.fleet.most_hosts
    }
}
