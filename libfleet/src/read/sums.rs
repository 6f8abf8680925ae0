//! Having the server filter and sum samples.

use libstore::Time;

use super::Plan;
use super::plan::{PLACE_OF_UPLOADS, place_of};
use super::roster::literal;
use crate::server::Set;
use crate::tables::schema::{ROLLED_SAMPLES, SAMPLES};
use crate::{Error, Fleet};

/// How many real samples are behind a row, and the sum of their squared periods.
pub(crate) const KEPT_AND_SQUARES: &str = "sum(greatest(samples / weight, 1)), \
    sum(toFloat64(period) * period / greatest(samples / weight, 1))";
/// The middle of the time in which a row's samples were taken.
pub(crate) const MIDDLE: &str = "(moment + intDiv(duration, 2))";
/// The words of a sum that follow its columns.
const FIGURES: usize = 4;

/// What samples can be told apart by. Unless it says otherwise, each is the ID of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Column {
    /// The leaf's [`Image`](libstore::Image).
    Image,
    /// The leaf's offset, as a number.
    Place,
    /// A [`ShippedEvent`](super::ShippedEvent).
    Event,
    /// A [`Reporter::host_id`](super::Reporter::host_id).
    Host,
    /// A [`Reporter::label_set`](super::Reporter::label_set).
    LabelSet,
    /// An [`Application`](super::Application).
    Application,
    /// The command's name.
    Command,
    /// The cgroup's path.
    Cgroup,
    /// See [`Sum::thread`].
    Thread,
    /// See [`Sum::cpu`].
    Cpu,
    /// A [`Process`](libstore::Process).
    Process,
    /// All [`Callers`](super::Callers).
    Stack,
    /// Those of them that a runtime has named.
    RuntimeStack,
    /// The number of one of the [`Steps`].
    Step,
    /// It tells nothing apart: how many rows the sum was made of.
    Rows,
    /// Nor does this: the largest period of one of its samples.
    Heaviest,
    /// Nor this: when its last samples were taken.
    Latest,
}

/// Equal steps of time.
#[derive(Clone, Copy, Debug)]
pub struct Steps {
    /// When the first begins.
    pub start: Time,
    /// The length of each.
    pub length: Time,
    /// How many there are.
    pub count: u32,
}

impl Column {
    /// Whether roll-ups have it.
    pub fn is_rolled_up(self) -> bool {
        use Column::{Cgroup, Command, Host, Process, RuntimeStack, Stack};
        !matches!(self, Host | Command | Cgroup | Process | Stack | RuntimeStack)
    }

    fn is_key(self) -> bool {
        self < Self::Rows
    }

    /// `middle` is the SQL for when a row's samples were taken.
    fn sql(self, steps: Option<Steps>, middle: &str) -> String {
        let name = match self {
            Self::Image => "image",
            Self::Place => "place",
            Self::Event => "event",
            Self::Host => "host",
            Self::LabelSet => "label_set",
            Self::Application => "application",
            Self::Command => "command",
            Self::Cgroup => "cgroup",
            Self::Thread => "thread",
            Self::Cpu => "cpu",
            Self::Process => "process",
            Self::Stack => "stack",
            Self::RuntimeStack => "runtime_stack",
            Self::Rows => "count()",
            Self::Heaviest => "max(intDivOrZero(period, samples))",
            Self::Latest => "max(moment)",
            Self::Step => {
                let Steps { start, length, count } =
                    steps.unwrap_or(Steps { start: 0, length: Time::MAX, count: 1 });
                let step = format!("intDiv({middle} - toInt64({start}), toInt64({length}))");
                return format!("toUInt64(least({step}, toInt64({})))", count.saturating_sub(1));
            }
        };
        name.into()
    }
}

/// Keeps the samples that have one of some combinations of values.
#[derive(Clone, Debug)]
pub struct Filter {
    columns: Vec<Column>,
    /// One combination after another.
    values: Vec<u64>,
}

impl Filter {
    /// One that keeps these `values` of one column.
    pub fn on(column: Column, values: impl IntoIterator<Item = u64>) -> Self {
        Self { columns: vec![column], values: values.into_iter().collect() }
    }

    /// One that keeps the samples of `some` of these `sums`.
    pub fn like<'a>(sums: &Sums, some: impl Iterator<Item = Sum<'a>>) -> Self {
        let columns = &sums.columns[..sums.columns.partition_point(|column| column.is_key())];
        let values = some.flat_map(|sum| columns.iter().map(move |&column| sum.get(column)));
        Self { columns: columns.into(), values: values.collect() }
    }
}

/// The rows of an answer. Equal ones may come several times.
#[derive(Debug)]
pub struct Sums {
    columns: Vec<Column>,
    /// For each [`Column`], its position in a row.
    positions: [Option<usize>; Column::Latest as usize + 1],
    width: usize,
    /// One row after another.
    words: Vec<u64>,
}

/// Some samples that agree in all columns that were asked for.
#[derive(Clone, Copy)]
pub struct Sum<'a> {
    sums: &'a Sums,
    words: &'a [u64],
}

impl Sums {
    /// In the order of their columns, so those of one image come together.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Sum<'_>> + Clone {
        self.words.chunks_exact(self.width).map(|words| Sum { sums: self, words })
    }

    /// The value of each in one `column`.
    pub fn column(&self, column: Column) -> impl Iterator<Item = u64> {
        let position = self.positions[column as usize];
        position.into_iter().flat_map(|at| self.words.iter().copied().skip(at).step_by(self.width))
    }
}

impl Sum<'_> {
    /// Its value in a `column`; 0 if that was not asked for.
    #[inline]
    pub fn get(self, column: Column) -> u64 {
        self.sums.positions[column as usize].map_or(0, |position| self.words[position])
    }

    /// The IDs of its process and its thread, where threads were separated.
    pub fn thread(self) -> Option<(u32, u32)> {
        self.get(Column::Thread).checked_sub(1).map(|ids| ((ids >> 32) as u32, ids as u32))
    }

    /// Its CPU, where those were separated.
    pub fn cpu(self) -> Option<u32> {
        self.get(Column::Cpu).checked_sub(1).map(|cpu| cpu as u32)
    }

    /// How many samples, their summed period, how many real ones are behind them, and the sum of
    /// the squared periods of those.
    pub fn figures(self) -> (u64, u64, f64, f64) {
        let [samples, period, kept, squares] =
            self.words.last_chunk().copied().unwrap_or([0; FIGURES]);
        let (kept, squares) = (f64::from_bits(kept), f64::from_bits(squares));
        // The server's sum wraps in silence, and this is no less than the true one.
        let may_have_wrapped = (kept * squares).sqrt() >= u64::MAX as f64;
        (samples, if may_have_wrapped { u64::MAX } else { period }, kept, squares)
    }
}

impl Fleet {
    /// The samples of `plan` that pass the `filter`, summed by these `columns`.
    pub fn sums(
        &self,
        plan: &Plan,
        columns: &[Column],
        steps: Option<Steps>,
        filter: Option<&Filter>,
    ) -> Result<Sums, Error> {
        let mut columns = columns.to_vec();
        columns.sort();
        columns.dedup();
        let question = Question { columns: &columns, steps, filter };
        let (width, mut words) = (columns.len() + FIGURES, Vec::new());
        let mut add = |reply: Vec<u8>| {
            let is_whole = reply.len().is_multiple_of(8 * width);
            words.extend(reply.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
            if is_whole { Ok(()) } else { Err(self.server.malformed()) }
        };

        // The times of rows are read only in the few uploads that the range cuts.
        let (start, end) = (literal(plan.range.start), literal(plan.range.end));
        let (whole, cut): (Vec<_>, Vec<_>) =
            plan.uploads.iter().partition(|it| start <= it.time.start && it.time.end <= end);
        let in_range = format!("AND moment < {end} AND moment + duration > {start}");
        for (uploads, times) in [(whole, ""), (cut, &in_range)] {
            if !uploads.is_empty() {
                let ids = Set::of("uploads", uploads.iter().map(|upload| upload.id));
                let [label_sets, buckets, hosts] = place_of(&uploads);
                let rows = format!(
                    "{} WHERE {PLACE_OF_UPLOADS} AND upload IN uploads {times}",
                    self.everywhere(&SAMPLES)
                );
                let sets = [&ids, &label_sets, &buckets, &hosts];
                add(question.ask(self, &rows, (MIDDLE, KEPT_AND_SQUARES), &sets)?)?;
            }
        }
        if !plan.rollups.is_empty() {
            let ids = Set::of("uploads", plan.rollups.iter().map(|rollup| rollup.id));
            let label_sets = Set::of("label_sets", plan.label_sets.iter().copied());
            let table = self.everywhere(&ROLLED_SAMPLES);
            let rows = format!("{table} WHERE upload IN uploads AND label_set IN label_sets");
            add(question.ask(
                self,
                &rows,
                ("moment", "sum(kept), sum(squares)"),
                &[&ids, &label_sets],
            )?)?;
        }

        let mut positions = [None; Column::Latest as usize + 1];
        (0..).zip(&columns).for_each(|(at, &column)| positions[column as usize] = Some(at));
        Ok(Sums { columns, positions, width, words: sorted(&words, width) })
    }
}

/// Rows of this `width` in order, so that a report does not depend on that of a server's threads.
fn sorted(words: &[u64], width: usize) -> Vec<u64> {
    // Nearly all comparisons end within the copied words, which spares them a cache miss.
    let keyed =
        words.chunks_exact(width).map(|row| ([row[0], row[1], row[2], row[3], row[4]], row));
    let mut rows = Vec::from_iter(keyed);
    rows.sort_unstable();
    let mut sorted = Vec::with_capacity(words.len());
    rows.into_iter().for_each(|(_, row)| sorted.extend_from_slice(row));
    sorted
}

struct Question<'a> {
    columns: &'a [Column],
    steps: Option<Steps>,
    filter: Option<&'a Filter>,
}

impl Question<'_> {
    /// `rows` is a table with its condition, and `middle` and `noise` are what differs between tables.
    fn ask(
        &self,
        fleet: &Fleet,
        rows: &str,
        (middle, noise): (&str, &str),
        sets: &[&Set],
    ) -> Result<Vec<u8>, Error> {
        let list = |columns: &[Column]| {
            Vec::from_iter(columns.iter().map(|it| it.sql(self.steps, middle))).join(", ")
        };
        let keys = self.columns.partition_point(|column| column.is_key());
        let wanted = self.filter.map(|Filter { columns, values }| {
            (list(columns), Set::of_tuples("wanted", columns.len(), values.iter().copied()))
        });
        let sql = format!(
            "SELECT {}, sum(samples), sum(period), {noise} FROM {rows} {}
            GROUP BY {} FORMAT RowBinary",
            list(self.columns),
            wanted.as_ref().map_or(String::new(), |(keys, _)| format!("AND ({keys}) IN wanted")),
            list(&self.columns[..keys])
        );
        let sets = sets.iter().copied().chain(wanted.as_ref().map(|(_, set)| set));
        fleet.server.execute(&sql, &Vec::from_iter(sets))
    }
}
