//! Decoding an event's ring, without copying or allocating for each record. The layouts are those
//! of `perf_event_open(2)`.

use perf_event_open_sys::bindings as kernel;

use super::rate::PeriodChange;
use super::record::{Address, Attachments, Mode, Record, Sample, Task, UserStack};
use super::registers::GeneralRegisters;
use super::task_counts::TaskCounts;

const HEADER_BYTES: usize = 8;
/// Where a sample at a rate has its task's count: after address, task, time and period.
const COUNT_AT: usize = 32;

/// What a ring's samples hold besides address, task and time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// The period of them all; without one, each has its own. Asking the kernel to repeat a fixed
    /// period makes it sample every occurrence of a software event.
    pub fixed_period: Option<u64>,
    /// The call chain.
    pub chain: bool,
    /// The user registers and stack.
    pub user_stack: bool,
    /// The cgroup's ID.
    pub cgroup: bool,
}

impl Layout {
    pub(super) fn sample_type(self) -> u64 {
        let parts = [
            (true, kernel::PERF_SAMPLE_IP | kernel::PERF_SAMPLE_TID | kernel::PERF_SAMPLE_TIME),
            (self.fixed_period.is_none(), kernel::PERF_SAMPLE_PERIOD),
            (self.chain, kernel::PERF_SAMPLE_CALLCHAIN),
            (self.user_stack, kernel::PERF_SAMPLE_REGS_USER | kernel::PERF_SAMPLE_STACK_USER),
            (self.cgroup, kernel::PERF_SAMPLE_CGROUP),
        ];
        parts.iter().filter(|(wanted, _)| *wanted).fold(0, |all, (_, bits)| all | u64::from(*bits))
    }
}

/// The unread part of a record.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    pub(super) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*first)
    }

    #[inline]
    pub(super) fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_ne_bytes)
    }

    #[inline]
    pub(super) fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_ne_bytes)
    }

    #[inline]
    pub(super) fn task(&mut self) -> Option<Task> {
        Some(Task { pid: self.u32()?, tid: self.u32()? })
    }

    #[inline]
    fn bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(length).ok()?)
    }

    /// What a BPF program has put in a sample.
    #[inline]
    fn raw_data(&mut self) -> Option<&'a [u8]> {
        self.u32().and_then(|length| self.bytes(length.into()))
    }
}

/// A record whose body is not decoded yet.
pub(super) struct Raw<'a> {
    pub(super) kind: u32,
    pub(super) misc: u32,
    pub(super) body: &'a [u8],
}

impl Raw<'_> {
    /// Whether it is a mapping that is flagged as having a build ID in place of an inode.
    pub(super) fn claims_build_id(&self) -> bool {
        self.kind == kernel::PERF_RECORD_MMAP2
            && self.misc & kernel::PERF_RECORD_MISC_MMAP_BUILD_ID != 0
    }
}

/// Splits a ring's unread bytes, which come in two parts when they wrap, into records.
pub(super) struct Splitter<'a> {
    parts: [&'a [u8]; 2],
    joined: Vec<u8>,
    consumed: usize,
}

impl<'a> Splitter<'a> {
    pub(super) fn new(parts: [&'a [u8]; 2]) -> Self {
        let mut splitter = Self { parts, joined: Vec::new(), consumed: 0 };
        splitter.skip(0);
        splitter
    }

    /// The next record. Records are multiples of 8 bytes, so a header never wraps.
    #[inline]
    pub(super) fn peek(&mut self) -> Option<Raw<'_>> {
        let [first, second] = self.parts;
        let mut header = Fields(first);
        let (kind, misc) = (header.u32()?, u16::from_ne_bytes(header.array()?));
        let size = usize::from(u16::from_ne_bytes(header.array()?));
        let record = match first.get(..size) {
            Some(record) => record,
            None if self.joined.is_empty() => {
                self.joined = [first, second.get(..size - first.len())?].concat();
                &self.joined
            }
            None => &self.joined,
        };
        Some(Raw { kind, misc: misc.into(), body: record.get(HEADER_BYTES..)? })
    }

    /// Moves past the record whose body had this length.
    #[inline]
    pub(super) fn advance(&mut self, body: usize) {
        self.skip(HEADER_BYTES + body);
    }

    #[inline]
    fn skip(&mut self, size: usize) {
        let [first, second] = self.parts;
        self.consumed += size;
        if size < first.len() {
            self.parts[0] = &first[size..];
        } else {
            self.parts = [second.get(size - first.len()..).unwrap_or_default(), &[]];
            self.joined.clear();
        }
    }
}

/// The captures in a ring whose records all begin with the ID of their event.
pub(super) struct Captures {
    id: u64,
    /// The one that was read, until its sample is. That may be in a later round.
    pending: Vec<u8>,
}

impl Captures {
    pub(super) fn new(id: u64) -> Self {
        Self { id, pending: Vec::new() }
    }

    /// Takes the ID off a sample. Returns false for a capture, which it keeps.
    #[inline]
    fn pass(&mut self, raw: &mut Raw<'_>) -> bool {
        let mut fields = Fields(raw.body);
        if raw.kind != kernel::PERF_RECORD_SAMPLE {
            return true;
        } else if fields.u64() != Some(self.id) {
            raw.body = fields.0;
            return true;
        }
        fields.raw_data().unwrap_or_default().clone_into(&mut self.pending);
        false
    }
}

/// The records of one event on one CPU, in the order that they were written.
pub(super) struct Reader<'a> {
    records: Splitter<'a>,
    pub(super) layout: Layout,
    counts: Option<&'a mut TaskCounts>,
    captures: Option<&'a mut Captures>,
    period_change: Option<PeriodChange>,
    has_general_registers: bool,
    has_own_captures: bool,
}

impl<'a> Reader<'a> {
    /// Reads the records in `parts`, taken as one sequence. Their only registers are the frame
    /// pointer, on Arm the link register, the stack pointer and the instruction pointer.
    pub(super) fn new(parts: [&'a [u8]; 2], layout: Layout) -> Self {
        let records = Splitter::new(parts);
        let (has_general_registers, has_own_captures) = (false, false);
        Self {
            records,
            layout,
            counts: None,
            captures: None,
            period_change: None,
            has_general_registers,
            has_own_captures,
        }
    }

    /// For samples that a BPF program has written, with its own data in them.
    pub(super) fn with_own_captures(self) -> Self {
        Self { has_own_captures: true, ..self }
    }

    /// For samples that have all of [`GeneralRegisters::MASK`].
    pub(super) fn with_general_registers(self) -> Self {
        Self { has_general_registers: true, ..self }
    }

    /// With `counts`, each sample also has its task's count, both times and the losses.
    pub(super) fn with_counts(self, counts: Option<&'a mut TaskCounts>) -> Self {
        Self { counts, ..self }
    }

    pub(super) fn with_period_change(self, period_change: Option<PeriodChange>) -> Self {
        Self { period_change, ..self }
    }

    pub(super) fn with_captures(self, captures: Option<&'a mut Captures>) -> Self {
        Self { captures, ..self }
    }

    /// Passes on records until a sample from `limit` or later is next, and gives that one's time.
    #[inline]
    pub(super) fn read_before(
        &mut self,
        limit: u64,
        mut each: impl FnMut(&Record<'_>),
    ) -> Option<u64> {
        loop {
            let mut raw = self.records.peek()?;
            let length = raw.body.len();
            if self.captures.as_mut().is_some_and(|captures| !captures.pass(&mut raw)) {
                self.records.advance(length);
                continue;
            }
            let extras = Extras {
                counts: self.counts.is_some(),
                general_registers: self.has_general_registers,
                capture: self.has_own_captures,
            };
            if let Some(record) = &mut decode(&raw, self.layout, extras) {
                match (&mut *record, &mut self.counts) {
                    (Record::Sample(sample, _), _) if sample.time >= limit => {
                        return Some(sample.time);
                    }
                    (Record::Sample(sample, _), Some(counts)) => {
                        let count = Fields(&raw.body[COUNT_AT..]).u64()?;
                        sample.period = counts.weigh(sample.task.tid, count, sample.period);
                    }
                    (Record::Lost(_), Some(counts)) => counts.forget(),
                    _ => {}
                }
                if let (Record::Sample(sample, _), Some(change)) =
                    (&mut *record, self.period_change)
                {
                    sample.period = change.period_at(sample.time);
                }
                if let (Record::Sample(_, attached), Some(captures)) =
                    (&mut *record, &self.captures)
                {
                    attached.capture = &captures.pending;
                }
                each(record);
            }
            // The sample of a capture may be lost, and the record of that comes before the next.
            if matches!(raw.kind, kernel::PERF_RECORD_SAMPLE | kernel::PERF_RECORD_LOST)
                && let Some(captures) = &mut self.captures
            {
                captures.pending.clear();
            }
            self.records.advance(length);
        }
    }

    pub(super) fn unread(&self) -> [&'a [u8]; 2] {
        self.records.parts
    }

    pub(super) fn consumed(&self) -> usize {
        self.records.consumed
    }
}

/// What samples hold beyond their [`Layout`].
#[derive(Clone, Copy)]
struct Extras {
    counts: bool,
    general_registers: bool,
    capture: bool,
}

#[inline]
fn decode<'a>(raw: &Raw<'a>, layout: Layout, extras: Extras) -> Option<Record<'a>> {
    let mut fields = Fields(raw.body);
    Some(match raw.kind {
        kernel::PERF_RECORD_SAMPLE => sample(raw.misc, fields, layout, extras)?,
        kernel::PERF_RECORD_LOST => Record::Lost(fields.u64().and_then(|_id| fields.u64())?),
        kernel::PERF_RECORD_THROTTLE => Record::Throttled(fields.u64()?),
        kernel::PERF_RECORD_UNTHROTTLE => Record::Unthrottled(fields.u64()?),
        _ => return None,
    })
}

#[inline]
fn sample(misc: u32, mut fields: Fields<'_>, layout: Layout, extras: Extras) -> Option<Record<'_>> {
    let mut sample = Sample {
        address: Address(fields.u64()?),
        task: fields.task()?,
        time: fields.u64()?,
        period: layout.fixed_period.or_else(|| fields.u64())?,
        mode: match misc & kernel::PERF_RECORD_MISC_CPUMODE_MASK {
            kernel::PERF_RECORD_MISC_USER => Mode::User,
            kernel::PERF_RECORD_MISC_KERNEL => Mode::Kernel,
            _ => Mode::Guest,
        },
        ..Sample::default()
    };
    let mut general = GeneralRegisters::default();
    if extras.counts {
        fields.array::<32>()?;
    }
    if layout.chain {
        let length = fields.u64()?.checked_mul(8)?;
        let (chain, _) = fields.bytes(length)?.as_chunks();
        sample.kernel_chain = chain_part(chain, kernel::PERF_CONTEXT_KERNEL);
        sample.user_chain = chain_part(chain, kernel::PERF_CONTEXT_USER);
    }
    let capture = if extras.capture { fields.raw_data()? } else { &[] };
    if layout.user_stack {
        // For a thread with no user state, the kernel writes no registers.
        let abi = fields.u64()?;
        let is_32_bit = abi == u64::from(kernel::PERF_SAMPLE_REGS_ABI_32);
        let registers = if abi == u64::from(kernel::PERF_SAMPLE_REGS_ABI_NONE) {
            None
        } else if extras.general_registers {
            general = GeneralRegisters(fields.bytes(GeneralRegisters::BYTES)?.as_chunks().0);
            pointers(&mut Fields(general.pointers()), is_32_bit)
        } else {
            Some(pointers(&mut fields, is_32_bit)?)
        };
        let bytes = stack_copy(&mut fields)?;
        sample.user_stack = registers.map(|registers| UserStack { bytes, ..registers });
    }
    if layout.cgroup {
        sample.cgroup = fields.u64()?;
    }
    Some(Record::Sample(sample, Attachments { registers: general.0, capture }))
}

/// The addresses between `marker` and the next marker.
fn chain_part(chain: &[[u8; 8]], marker: u64) -> &[[u8; 8]] {
    let start = chain.iter().position(|word| u64::from_ne_bytes(*word) == marker);
    let rest = start.map(|start| &chain[start + 1..]).unwrap_or_default();
    let mut parts = rest.split(|word| u64::from_ne_bytes(*word) >= kernel::PERF_CONTEXT_MAX);
    parts.next().unwrap_or_default()
}

pub(super) fn pointers(fields: &mut Fields<'_>, is_32_bit: bool) -> Option<UserStack<'static>> {
    Some(UserStack {
        fp: fields.u64()?,
        lr: if cfg!(target_arch = "aarch64") { fields.u64()? } else { 0 },
        sp: fields.u64()?,
        ip: fields.u64()?,
        is_32_bit,
        bytes: &[],
    })
}

/// The part of the copy that the kernel could fill.
fn stack_copy<'a>(fields: &mut Fields<'a>) -> Option<&'a [u8]> {
    match fields.u64()? {
        0 => Some(&[]),
        room => fields.bytes(room)?.get(..usize::try_from(fields.u64()?).ok()?),
    }
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;

    use super::*;

    pub(in crate::sampling) fn record(kind: u32, misc: u16, words: &[u64]) -> Vec<u8> {
        let size = 8 + 8 * words.len() as u64;
        let header = u64::from(kind) | u64::from(misc) << 32 | size << 48;
        [header].iter().chain(words).flat_map(|word| word.to_ne_bytes()).collect()
    }

    const WHOLE: Layout =
        Layout { fixed_period: None, chain: true, user_stack: true, cgroup: true };

    fn whole_sample(time: u64) -> Vec<u8> {
        let head = [0xffff_1000, 8 << 32 | 7, time, 500];
        let chain = [5, kernel::PERF_CONTEXT_KERNEL, 0xa, 0xb, kernel::PERF_CONTEXT_USER, 0xc];
        let link = &[0x11][..usize::from(cfg!(target_arch = "aarch64"))];
        let rest = [0x20, 0x30, 16, u64::MAX, 0, 8, 99];
        record(
            kernel::PERF_RECORD_SAMPLE,
            1,
            &[&head[..], &chain, &[2, 0x10], link, &rest].concat(),
        )
    }

    #[test]
    fn every_field_is_read_wherever_the_ring_wraps() {
        let bytes = [whole_sample(1), whole_sample(2), whole_sample(3)].concat();
        for wrap in (0..=bytes.len()).step_by(8) {
            let mut reader = Reader::new(bytes.split_at(wrap).into(), WHOLE);
            let mut times = Vec::new();
            let mut check = |record: &Record| {
                let Record::Sample(sample, _) = record else { panic!("{record:?}") };
                assert_eq!((sample.task, sample.mode), (Task { pid: 7, tid: 8 }, Mode::Kernel));
                assert_eq!(
                    (sample.address.0, sample.period, sample.cgroup),
                    (0xffff_1000, 500, 99)
                );
                assert_eq!(sample.kernel_chain, [0xa, 0xb].map(u64::to_ne_bytes));
                assert_eq!(sample.user_chain, [0xc].map(u64::to_ne_bytes));
                let stack = sample.user_stack.unwrap();
                assert_eq!((stack.fp, stack.sp, stack.ip), (0x10, 0x20, 0x30));
                assert_eq!(stack.bytes, [0xff; 8]);
                times.push(sample.time);
            };
            assert_eq!(reader.read_before(2, &mut check), Some(2));
            assert_eq!(reader.read_before(9, &mut check), None);
            assert_eq!((times, reader.consumed()), (vec![1, 2, 3], bytes.len()));
        }
    }

    #[test]
    fn a_capture_goes_with_the_next_sample_only_also_in_a_later_round() {
        let (capture_id, sample_id) = (41, 42);
        let layout = Layout { fixed_period: Some(1), ..Layout::default() };
        let sample = |time| record(kernel::PERF_RECORD_SAMPLE, 2, &[sample_id, 0x10, 7, time]);
        let capture =
            |text: u64| record(kernel::PERF_RECORD_SAMPLE, 2, &[capture_id, text << 32 | 4]);
        let (lost, freed) = (kernel::PERF_RECORD_LOST, kernel::PERF_RECORD_UNTHROTTLE);
        let bytes = [
            [capture(0xa), sample(1), sample(2)],
            [capture(0xb), record(lost, 0, &[0, 1]), sample(3)],
            [capture(0xc), record(freed, 0, &[0]), sample(4)],
        ]
        .concat()
        .concat();
        let (mut captures, mut read, mut seen) = (Captures::new(capture_id), 0, Vec::new());
        for limit in 1..=5 {
            let mut reader =
                Reader::new([&bytes[read..], &[]], layout).with_captures(Some(&mut captures));
            reader.read_before(limit, |record| {
                if let Record::Sample(sample, attached) = record {
                    seen.push((sample.time, attached.capture.first().copied()));
                }
            });
            read += reader.consumed();
        }
        assert_eq!(seen, [(1, Some(0xa)), (2, None), (3, None), (4, Some(0xc))]);
    }

    #[test]
    fn a_kernel_thread_has_no_user_stack() {
        let bytes = record(kernel::PERF_RECORD_SAMPLE, 1, &[1, 2, 3, 4, 0, 0, 0, 99]);
        let mut seen = Vec::new();
        Reader::new([&bytes, &[]], WHOLE).read_before(9, |record| {
            let Record::Sample(sample, _) = record else { panic!("{record:?}") };
            seen.push((sample.user_stack.is_some(), sample.cgroup));
        });
        assert_eq!(seen, [(false, 99)]);
    }

    proptest! {
        #![proptest_config(harness::seeded(2000))]

        #[test]
        fn mutated_samples_are_never_read_past_their_end(
            edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..6),
            wrap: prop::sample::Index,
        ) {
            let mut bytes = [whole_sample(1), whole_sample(2)].concat();
            edits.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
            let mut reader = Reader::new(bytes.split_at(wrap.index(bytes.len())).into(), WHOLE);
            reader.read_before(u64::MAX, |_| {});
            prop_assert!(reader.consumed() <= bytes.len());
        }
    }
}
