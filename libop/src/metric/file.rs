//! Metric files: ours in TOML, and Vftrace's JSON, which has the same shape under `papi`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Input, Metric, MetricError, Metrics};
use crate::input::{InputError, TEXT_LIMIT, excerpt, read_text};

const ENTRY_LIMIT: usize = 256;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct MetricFile {
    disable: bool,
    show_counters: Option<bool>,
    sort_by: Option<String>,
    /// Counts the observables from 0.
    sort_by_column: Option<usize>,
    counters: Vec<Counter>,
    observables: Vec<Observable>,
    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct Counter {
    #[serde(alias = "preset", alias = "native")]
    event: String,
    symbol: Option<String>,
}

#[derive(Deserialize)]
struct Observable {
    name: String,
    formula: String,
    unit: Option<String>,
}

/// Vftrace's configuration, whose other sections are not ours to judge.
#[derive(Deserialize)]
struct Vftrace {
    papi: MetricFile,
}

impl MetricFile {
    pub(super) fn read(path: &Path) -> Result<Self, InputError> {
        let text = read_text(path, TEXT_LIMIT)?;
        if text.trim_start().starts_with('{') {
            let parsed = serde_json::from_str::<Vftrace>(&text);
            return parsed.map(|file| file.papi).map_err(|e| InputError::syntax(path, e.line(), e));
        }
        let file: Self = toml::from_str(&text).map_err(|error| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            InputError::syntax(path, 1 + before.matches('\n').count(), excerpt(error.message()))
        })?;
        match file.unknown.keys().next() {
            None => Ok(file),
            Some(key) => Err(InputError::invalid(
                path,
                format!(
                    "unknown key `{}`; there are counters, observables, show_counters and sort_by",
                    excerpt(key)
                ),
            )),
        }
    }

    pub(super) fn into_metrics(self, path: &Path) -> Result<Metrics, MetricError> {
        let invalid = |cause: String| MetricError::from(InputError::invalid(path, cause));
        if self.disable {
            return Ok(Metrics::default());
        }
        match self.counters.len().max(self.observables.len()) {
            0 => return Err(invalid("it has no counters and no observables".into())),
            1..=ENTRY_LIMIT => {}
            _ => return Err(invalid(format!("it has over {ENTRY_LIMIT} counters or observables"))),
        }
        let mut bound = BTreeMap::new();
        for Counter { event, symbol } in &self.counters {
            let Some(symbol) = symbol else { continue };
            if Input::built_in(symbol).is_some()
                || bound.insert(symbol.as_str(), event.as_str()).is_some()
            {
                return Err(invalid(format!("the symbol `{}` is already taken", excerpt(symbol))));
            }
        }
        let names: Vec<_> = self.observables.iter().map(|observable| &observable.name).collect();
        let sort_by = match (self.sort_by, self.sort_by_column) {
            (Some(name), _) if names.contains(&&name) => Some(name),
            (Some(name), _) => {
                return Err(invalid(format!("sort_by: `{}` is no observable", excerpt(&name))));
            }
            (None, Some(column)) if column < names.len().max(1) => {
                names.get(column).map(|n| n.to_string())
            }
            (None, Some(column)) => {
                return Err(invalid(format!("sort_by_column: there is no observable {column}")));
            }
            (None, None) => None,
        };
        let metrics = self.observables.iter().map(|Observable { name, formula, unit }| {
            Metric::new(name, formula, unit.as_deref().unwrap_or_default(), &bound)
        });
        Ok(Metrics {
            metrics: metrics
                .collect::<Result<_, _>>()
                .map_err(|error| invalid(error.to_string()))?,
            counters: self.counters.iter().map(|counter| counter.event.clone()).collect(),
            hide_counters: self.show_counters == Some(false),
            sort_by,
        })
    }
}
