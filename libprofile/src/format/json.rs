//! A table or a timeline as JSON, with all that is known about how it was recorded.
//! `docs/outputs.md` lists the fields.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;

use jiff::Timestamp;
use libstore::{Process, Sampling, Time, Unit};
use serde::Serialize;
use serde_json::{Value, json};

use super::figures::{Figures, seconds, unit_name};
use super::json_list::JsonList;
use crate::escape::{is_unprintable, label};
use crate::model::{By, Completeness, Event, Profile, Values, Weight};
use crate::select::WaitKind;
use crate::view::{Change, Column, Step, Table, TableRow, names_functions};

const VERSION: u32 = 1;
const HELD_BYTES: usize = 1 << 16;

/// Null stands for code without a name.
type SymbolOrNull<'a> = Option<&'a str>;

#[derive(Serialize)]
struct Report<T> {
    version: u32,
    #[serde(flatten)]
    about: Value,
    columns: Vec<Value>,
    rows: T,
}

#[derive(Serialize)]
struct JsonRow<'a> {
    /// The application, or the label of `--by`.
    name: &'a str,
    #[serde(flatten)]
    process: Option<JsonProcess<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    image_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    runtime: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wait: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    symbol: Option<SymbolOrNull<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    inlined: Vec<&'a str>,
    samples: Vec<u64>,
    periods: Vec<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    self_samples: Vec<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    self_periods: Vec<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    old_samples: Vec<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    old_periods: Vec<u64>,
    #[serde(flatten)]
    time: BTreeMap<String, Vec<f64>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    changes: Vec<Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    metrics: BTreeMap<&'a str, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    parts: Vec<JsonRow<'a>>,
}

/// What was not recorded is null.
#[derive(Serialize)]
pub(super) struct JsonProcess<'a> {
    pid: u32,
    parent: Option<u32>,
    uid: Option<u32>,
    user: Option<&'a str>,
    executable: Option<String>,
    arguments: Option<Vec<String>>,
    start: Option<String>,
}

impl<'a> From<&'a Process> for JsonProcess<'a> {
    fn from(process: &'a Process) -> Self {
        let known = |text: String| Some(text).filter(|text| !text.is_empty());
        let split = |line: String| line.split('\0').map(String::from).collect();
        Self {
            pid: process.pid,
            parent: Some(process.parent).filter(|&parent| parent != 0),
            uid: process.uid,
            user: Some(&*process.user).filter(|name| !name.is_empty()),
            executable: known(label(&process.executable)),
            arguments: known(label(&process.command_line)).map(split),
            start: Some(process.start).filter(|&start| start != 0).map(instant),
        }
    }
}

pub(crate) fn write_table(out: &mut dyn Write, table: &Table) -> io::Result<()> {
    let columns = table.columns.list.iter().zip(&table.totals);
    let with_periods = [table.profile].into_iter().chain(table.old_profile).any(needs_periods);
    let columns = columns
        .map(|(&column, &total)| describe_column(table.profile, column, total, with_periods));
    write(
        out,
        table.profile,
        columns.collect(),
        table.rows.iter().map(|row| json_row(table, row, with_periods)),
    )
}

pub(crate) fn write_timeline(
    out: &mut dyn Write,
    profile: &Profile,
    steps: &[Step],
) -> io::Result<()> {
    let with_periods = needs_periods(profile);
    let columns = profile.sampled_events().map(|event| {
        let column = Column { event, cpu: None, tgid: None, tid: None };
        describe_column(profile, column, profile[event].total, with_periods)
    });
    let rows = steps.iter().map(|step| {
        let mut row = json!({
            "start": instant(step.range.start),
            "end": instant(step.range.end),
            "recorded_ns": step.recorded,
            "samples": counts(&step.weights),
            "busiest": step.busiest,
        });
        if profile.by == By::Process {
            row["busiest_process"] = json!(step.busiest_process.map(JsonProcess::from));
        }
        if names_functions(profile) {
            row["busiest_symbol"] = json!(step.busiest_function);
        }
        if with_periods {
            row["periods"] = periods(&step.weights).into();
        }
        let figures = Figures::of(profile).over(step.recorded);
        time(figures, "", &step.weights).for_each(|(name, list)| row[name] = list.into());
        row
    });
    write(out, profile, columns.collect(), rows)
}

pub(super) fn write(
    out: &mut dyn Write,
    profile: &Profile,
    columns: Vec<Value>,
    rows: impl IntoIterator<Item: Serialize>,
) -> io::Result<()> {
    let report =
        Report { version: VERSION, about: about(profile), columns, rows: JsonList::of(rows) };
    let mut lines = SafeLines { out, held: Vec::new() };
    serde_json::to_writer_pretty(&mut lines, &report)?;
    writeln!(lines)?;
    lines.flush()
}

/// JSON's own escapes stop at U+001F, but a terminal acts on many more characters.
struct SafeLines<'a> {
    out: &'a mut dyn Write,
    held: Vec<u8>,
}

impl Write for SafeLines<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.held.extend_from_slice(bytes);
        // So no character is cut.
        if self.held.len() >= HELD_BYTES && bytes.ends_with(b"\n") {
            self.flush()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.held.iter().fold(true, |all, &byte| all & (byte <= b'~')) {
            self.out.write_all(&self.held)?;
        } else {
            let text = String::from_utf8_lossy(&self.held);
            self.out.write_all(escaped(&text, |it| it != '\n' && is_unprintable(it)).as_bytes())?;
        }
        self.held.clear();
        Ok(())
    }
}

/// JSON text with the `unwanted` characters of its strings written as escapes.
pub(super) fn escaped(json: &str, unwanted: fn(char) -> bool) -> String {
    let mut text = String::with_capacity(json.len());
    for character in json.chars() {
        if unwanted(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                text += &format!("\\u{unit:04x}");
            }
        } else {
            text.push(character);
        }
    }
    text
}

/// Where, when and how completely the profile was recorded.
pub(super) fn about(profile: &Profile) -> Value {
    let span =
        |range: Range<Time>| json!({ "start": instant(range.start), "end": instant(range.end) });
    let hosts = profile.hosts.iter().map(|host| {
        json!({
            "name": host.name,
            "kernel": host.kernel,
            "architecture": host.architecture,
            "cpu": host.cpu_name,
            "cpus": host.cpus,
        })
    });
    let losses = profile.losses.iter().map(|loss| {
        let event = loss.event.map(|event| &profile[event].name);
        json!({ "event": event, "cause": loss.cause.to_string(), "samples": loss.samples })
    });
    let mut about = json!({
        "hosts": Value::from_iter(hosts),
        "range": profile.coverage.range().map(span),
        "gaps": Value::from_iter(profile.coverage.gaps().map(span)),
        "events": Value::from_iter(profile.events.iter().map(describe_event)),
        "losses": Value::from_iter(losses),
        "completeness": Completeness::of(profile),
        "notes": Value::from_iter(profile.notes().into_iter().chain(profile.note_on_idle())),
    });
    if let Some(hosts) = &profile.attendance {
        let silent = hosts
            .silent
            .iter()
            .map(|(host, since)| json!({ "host": host, "since": instant(*since) }));
        let gaps = hosts.gaps.iter().map(|(host, gap)| {
            json!({ "host": host, "start": instant(gap.start), "end": instant(gap.end) })
        });
        about["fleet"] = json!({
            "reported": hosts.reported,
            "sampled": hosts.sampled,
            "silent": Value::from_iter(silent),
            "gaps": Value::from_iter(gaps),
        });
    }
    if profile.folded_idle.count > 0 {
        about["idle_ns"] = profile.folded_idle.period.into();
    }
    if let Some(thinned) = &profile.coverage.thinned {
        about["thinned"] = json!({
            "range": span(thinned.range.clone()),
            "samples": thinned.samples,
            "kept": thinned.kept,
            "weight": thinned.weight,
        });
    }
    about
}

pub(super) fn instant(time: Time) -> String {
    Timestamp::from_nanosecond(time.into()).unwrap_or_default().to_string()
}

fn describe_event(event: &Event) -> Value {
    let (stored, account) = (&event.stored, event.account);
    let sampling = match &stored.sampling {
        _ if stored.is_about_waits() && !stored.clock => Value::Null,
        Sampling::Period(count) => json!({ "count": count }),
        Sampling::Rate(rate) => json!({ "hz": rate }),
        Sampling::ReadWith(leader) => json!({ "read_with": leader }),
    };
    let mut description = json!({
        "name": event.name,
        "description": stored.description,
        "pmu": stored.pmu,
        "unit_mask": stored.unit_mask,
        "clock": stored.clock,
        "sampling": sampling,
        "samples": (!event.never_ran()).then_some(event.total.raw.count),
        "period": (!event.never_ran()).then_some(event.total.raw.period),
        "enabled_ns": account.enabled,
        "running_ns": account.running,
        "throttled_ns": account.throttled,
        "uncounted_ns": account.uncounted,
    });
    if event.unit() != Unit::implied_by(stored) {
        description["unit"] = unit_name(event.unit()).into();
    }
    description
}

/// Whether counts alone would not do, so that periods go beside all of them.
fn needs_periods(profile: &Profile) -> bool {
    profile.values != Values::Samples || profile.events.iter().any(Event::is_weighted)
}

fn describe_column(profile: &Profile, column: Column, total: Weight, with_periods: bool) -> Value {
    let mut description = json!({
        "event": profile[column.event].name,
        "cpu": column.cpu,
        "tgid": column.tgid,
        "tid": column.tid,
        "samples": total.raw.count,
    });
    if with_periods {
        description["period"] = total.raw.period.into();
    }
    description
}

fn counts(weights: &[Weight]) -> Vec<u64> {
    weights.iter().map(|weight| weight.raw.count).collect()
}

fn periods(weights: &[Weight]) -> Vec<u64> {
    weights.iter().map(|weight| weight.raw.period).collect()
}

/// The fields that `--values=time` adds, with `prefix` before their names.
fn time(
    figures: Figures,
    prefix: &str,
    weights: &[Weight],
) -> impl Iterator<Item = (String, Vec<f64>)> {
    let fields = (figures.values == Values::Time).then(|| {
        let (seconds, cpus) =
            weights.iter().map(|&weight| (seconds(weight), figures.cpus(weight))).unzip();
        [
            (format!("{prefix}seconds"), seconds),
            (format!("{prefix}{}", figures.load_name().to_lowercase()), cpus),
        ]
    });
    fields.into_iter().flatten()
}

fn json_change(table: &Table, row: &TableRow, column: usize) -> Option<Value> {
    let (change, is_noise) = Change::of(table, row, column)?;
    let percent = if let Change::By(percent) = change { Some(percent) } else { None };
    let mut change = json!({ "percent": percent, "within_noise": is_noise });
    if let Some(difference) = table.difference(row, column) {
        let unit = table.profile[table.columns.list[column].event].unit();
        change["old"] = difference.old.into();
        change["new"] = difference.new.into();
        change["change"] = difference.growth().into();
        change["unit"] =
            Figures::of(table.profile).compared_unit(unit, table.scales[column]).into();
    }
    Some(change)
}

fn json_row<'a>(table: &Table<'a>, row: &TableRow<'a>, with_periods: bool) -> JsonRow<'a> {
    let changes = (0..table.columns.len()).filter_map(|column| json_change(table, row, column));
    let metrics = table.metrics.iter().zip(&row.measures).map(|(metric, measure)| {
        (
            &*metric.name,
            json!({ "value": measure.value, "unit": metric.unit, "few_samples": measure.is_rough }),
        )
    });
    let inlined = row.location.iter().flat_map(|location| &location.inlined);
    let old_time = table
        .old_profile
        .into_iter()
        .flat_map(|old| time(Figures::of(old), "old_", &row.old_weights));
    JsonRow {
        name: row.owner,
        process: row.process.filter(|_| row.location.is_none()).map(JsonProcess::from),
        image: row.image.map(|image| image.path.as_str()),
        image_id: row.image.map(|image| image.stored.key.to_string()),
        runtime: row.runtime(),
        wait: row.key.wait.map(WaitKind::name),
        symbol: row.function.map(|function| (!function.is_remainder()).then(|| row.symbol())),
        address: row.function.map(|_| format!("{:#x}", row.address())),
        file: row.line().map(|line| line.file.as_str()),
        line: row.line().map(|line| line.number),
        inlined: inlined.map(|inlined| inlined.name.as_str()).collect(),
        samples: counts(&row.weights),
        periods: periods(&row.weights),
        self_samples: counts(&row.own_weights),
        self_periods: periods(&row.own_weights),
        old_samples: counts(&row.old_weights),
        old_periods: if with_periods { periods(&row.old_weights) } else { Vec::new() },
        time: time(Figures::of(table.profile), "", &row.weights).chain(old_time).collect(),
        changes: changes.collect(),
        metrics: metrics.collect(),
        parts: row.parts.iter().map(|part| json_row(table, part, with_periods)).collect(),
    }
}
