//! From tallies to rows of events, temperatures and metrics, in whichever format was chosen.

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use libop::{Events, Input};
use libperf::Tally;

use super::plan::{Column, Plan};
use super::{Args, Error, Format, table, text};

/// What one scope counted, by the plan's events.
pub(super) struct Measured {
    pub(super) scope: String,
    pub(super) time: Duration,
    pub(super) calls: Option<u64>,
    pub(super) tallies: Vec<Option<Tally>>,
}

impl Measured {
    pub(super) fn add(&mut self, tallies: Vec<Option<Tally>>) {
        for (sum, tally) in self.tallies.iter_mut().zip(tallies) {
            *sum = sum.iter().copied().chain(tally).reduce(|a, b| a + b);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// An event, with the percentage of time for which it was counted.
    Count(f64),
    /// An event that does not exist in this scope.
    Absent,
    /// A metric or a temperature.
    Derived,
}

pub(super) struct Cell {
    pub(super) name: String,
    pub(super) unit: String,
    pub(super) kind: Kind,
    pub(super) value: Option<f64>,
}

pub(super) struct SheetRow {
    pub(super) scope: String,
    pub(super) time: Duration,
    pub(super) calls: Option<u64>,
    pub(super) cells: Vec<Cell>,
}

/// The rows of one interval, or of the whole run. There is at least one, and all have the same cells.
pub(super) struct Sheet {
    pub(super) rows: Vec<SheetRow>,
    pub(super) has_regions: bool,
    /// When an interval ended, in seconds since the epoch.
    pub(super) timestamp: Option<f64>,
}

pub(super) struct Report<'a> {
    args: &'a Args,
    plan: &'a Plan,
    machine: &'a Events,
    sensors: Vec<String>,
    out: &'a mut dyn Write,
    is_first: bool,
}

impl<'a> Report<'a> {
    pub(super) fn new(
        args: &'a Args,
        plan: &'a Plan,
        machine: &'a Events,
        out: &'a mut dyn Write,
    ) -> Result<Self, Error> {
        let readings = if args.temperatures { machine.temperatures() } else { Vec::new() };
        if args.temperatures && readings.is_empty() {
            return Err(Error::Refused(
                "there are no temperature sensors in /sys/class/hwmon".into(),
            ));
        }
        let sensors = readings.into_iter().map(|(name, _)| name).collect();
        Ok(Self { args, plan, machine, sensors, out, is_first: true })
    }

    pub(super) fn write(&mut self, measured: Vec<Measured>) -> io::Result<()> {
        let temperatures =
            if self.sensors.is_empty() { Vec::new() } else { self.machine.temperatures() };
        let mut rows: Vec<_> =
            measured.into_iter().map(|row| self.row(row, &temperatures)).collect();
        if let Some(name) = &self.plan.metrics.sort_by {
            let key = |row: &SheetRow| row.cells.iter().find(|cell| cell.name == *name)?.value;
            rows.sort_by(|a, b| key(b).unwrap_or(f64::MIN).total_cmp(&key(a).unwrap_or(f64::MIN)));
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let timestamp = self.args.time_interval.map(|_| now);
        let sheet = Sheet { rows, has_regions: !self.args.region.is_empty(), timestamp };
        match self.args.format {
            Format::Csv => table::write_csv(&sheet, self.is_first, self.out),
            Format::Json => table::write_json(&sheet, self.out),
            Format::Text if self.args.brief_format => {
                text::write_brief(&sheet, self.args, self.out)
            }
            Format::Text if sheet.has_regions => text::write_regions(&sheet, self.out),
            Format::Text => text::write_counts(&sheet, self.out),
        }?;
        self.is_first = false;
        self.out.flush()
    }

    fn row(&self, measured: Measured, temperatures: &[(String, f64)]) -> SheetRow {
        let Measured { scope, time, calls, tallies } = measured;
        let mut cells: Vec<_> =
            self.plan.columns.iter().map(|column| self.count(column, &tallies)).collect();
        let value_of = |input: &Input| match input {
            Input::Time => Some(time.as_secs_f64()),
            Input::Calls => calls.map(|calls| calls as f64),
            Input::Event(name) => cells[self.plan.column_for(name)?].value,
        };
        let derived = |name: &str, unit: &str, value| Cell {
            name: name.into(),
            unit: unit.into(),
            kind: Kind::Derived,
            value,
        };
        let metrics = self.plan.metrics.metrics.iter();
        let metrics: Vec<_> =
            metrics.map(|m| derived(&m.name, &m.unit, m.evaluate(value_of))).collect();
        if self.plan.metrics.hide_counters {
            cells.clear();
        }
        cells.extend(metrics);
        cells.extend(self.sensors.iter().map(|sensor| {
            let reading = temperatures.iter().find(|(name, _)| name == sensor);
            derived(sensor, "°C", reading.map(|(_, degrees)| *degrees))
        }));
        SheetRow { scope, time, calls, cells }
    }

    fn count(&self, column: &Column, tallies: &[Option<Tally>]) -> Cell {
        let (mut value, mut kind) = (Some(0.0), Kind::Count(100.0));
        for &(weight, index) in &column.terms {
            let event = &self.plan.events[index];
            let (Some(tally), Kind::Count(percent)) = (tallies[index], kind) else {
                (value, kind) = (None, Kind::Absent);
                break;
            };
            // Time on a core type that lacks the event looks like multiplexing, and is not.
            let count = tally
                .estimate()
                .map(|scaled| if event.some_cores_only { tally.counted() } else { scaled.round() });
            value =
                value.zip(count).map(|(sum, count)| sum + f64::from(weight) * count * event.scale);
            kind = Kind::Count(percent.min(100.0 * tally.coverage()));
        }
        let unit = self.plan.events[column.terms[0].1].unit.clone();
        Cell { name: column.name.clone(), unit, kind, value }
    }
}
