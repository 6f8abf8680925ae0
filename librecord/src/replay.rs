//! Running the recorder on made-up records, for tests and benchmarks. No kernel is involved.

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Weak};

use libcontrol::settings::Separate;
use libimage::{UnwindSections, UnwindTable, jit};
use libperf::sampling::{Batch, Change, Layout, Mode, Sample};
use libstore::{DetailedSlice, ImageKey, SECOND, Slice, Time};
use rustc_hash::FxHashMap;

use crate::aggregate::{Aggregator, Channel, Scope, Setup, StackLimits};
use crate::model::{Clocks, ClosedSlice, Code, Hierarchies, Origin, Reply, Request, RuntimeSetup};
use crate::name::{JitLayout, Placement, place_jit_frames, seal};

/// A recorder for one clock event. The times of its records are times of day.
pub struct Replay {
    pub(crate) aggregator: Aggregator,
    /// As in the daemon, a table that is in memory is not read again.
    tables: FxHashMap<(Arc<Path>, ImageKey), Weak<UnwindTable>>,
}

impl Replay {
    /// Where the kernel's code starts.
    pub const KERNEL: u64 = 0xffff_ffff_8100_0000;

    /// Records up to `depth` callers.
    pub fn new(depth: usize) -> Self {
        Self::of(
            Channel { skips_idle: true, counts_kernel: true, ..Channel::default() },
            Scope::System,
            depth,
        )
    }

    pub(crate) fn of(channel: Channel, scope: Scope, depth: usize) -> Self {
        let mut aggregator = Aggregator::new(Setup {
            channels: vec![channel],
            has_waits: false,
            task_clock: None,
            separate: Separate::default(),
            stacks: StackLimits { depth, longest_chain: 127, copy: 32 << 10 },
            threads: crate::threads::at_most(1),
            runtimes: RuntimeSetup::default(),
            kernel: Code::new(
                Path::new("kallsyms"),
                Origin::Kernel(ImageKey::of_circumstances(b"replay")),
            ),
            kernel_text: Some(Self::KERNEL..Self::KERNEL + (16 << 20)),
            hierarchies: Hierarchies { ids_are_unified: true, has_legacy: false },
            scope,
            tick: SECOND,
            clocks: Clocks::default(),
            boot: [1; 16],
        });
        aggregator.begin_slice(0, Clocks::default());
        Self { aggregator, tables: FxHashMap::default() }
    }

    /// Lets so many threads unwind at once, in place of one.
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.aggregator.set_threads(crate::threads::at_most(threads));
        self
    }

    /// One round. Unwind tables are read on the spot, from the paths in the mappings.
    pub fn play(&mut self, changes: Vec<(u64, Change)>, batches: &mut [Batch<'_>], horizon: u64) {
        self.advance(changes, batches, horizon);
        self.answer(horizon);
    }

    pub(crate) fn advance(
        &mut self,
        changes: Vec<(u64, Change)>,
        batches: &mut [Batch<'_>],
        horizon: u64,
    ) {
        self.aggregator.add_changes(changes);
        self.aggregator.advance(batches, horizon);
    }

    /// Reads the unwind tables that were asked for, and gives their number.
    pub(crate) fn answer(&mut self, now: u64) -> usize {
        let mut tables = 0;
        for request in self.aggregator.take_questions().requests {
            if let Request::Unwind(code, _) = request {
                let known = self.tables.entry((code.label.clone(), code.key.clone())).or_default();
                let table = known.upgrade().or_else(|| unwind_table(&code.label));
                *known = table.as_ref().map(Arc::downgrade).unwrap_or_default();
                let bias = code.mapped_file().map_or(0, |(_, bias)| bias);
                self.aggregator.add_reply(Reply::Unwind { code: code.id, table, bias }, now);
                tables += 1;
            }
        }
        tables
    }

    /// Closes the slice. `horizon` is that of the last round.
    pub fn cut(&mut self, horizon: u64) -> Slice {
        self.cut_detailed(horizon).into()
    }

    /// Like [`Self::cut`], with the process and the second of each sample.
    pub fn cut_detailed(&mut self, horizon: u64) -> DetailedSlice {
        self.aggregator.end_slice(DetailedSlice::default());
        self.aggregator.begin_slice(horizon as Time, Clocks::default());
        self.aggregator.close_slice().map(finish).unwrap_or_default()
    }
}

/// Names a slice from what its mappings said, and from its jitdumps.
pub(crate) fn finish(mut closed: ClosedSlice) -> DetailedSlice {
    let mut layouts = FxHashMap::default();
    for &(image, _) in closed.jitdumps.values().flatten() {
        let (code, _) = &closed.code[image.0 as usize];
        if let Ok(dump) = File::open(&code.label) {
            layouts.insert(image, layout_of(&dump));
        }
    }
    place_jit_frames(&mut closed, &mut layouts);
    let images = closed.code.iter().map(|(code, _)| image_of(code)).collect();
    seal(closed.slice, images, &[])
}

/// Takes each mapped file for a binary, and nothing for a copy of one.
fn image_of(code: &Code) -> (libstore::Image, u64) {
    match code.mapped_file() {
        Some((file, bias)) => (file.image(), bias),
        None => (code.image(), 0),
    }
}

fn layout_of(dump: &File) -> JitLayout {
    let (mut layout, mut bookmark) = (JitLayout::default(), jit::Bookmark::default());
    while let Ok(part) = jit::read_jitdump_part(dump, bookmark) {
        layout.add(part.placements.into_iter().filter_map(Placement::of).collect(), part.is_last);
        if part.is_last {
            break;
        }
        bookmark = part.next;
    }
    layout
}

fn unwind_table(path: &Path) -> Option<Arc<UnwindTable>> {
    let sections = UnwindSections::from_elf(&File::open(path).ok()?).ok()?;
    UnwindTable::decode(sections.encode()).ok().map(Arc::new)
}

/// Appends `sample` to `ring` as the kernel would. It has a fixed period.
pub fn encode(sample: &Sample<'_>, layout: Layout, ring: &mut Vec<u8>) {
    const SAMPLE: u64 = 9;
    const ABI_64: u64 = 2;
    const IN_KERNEL: u64 = -128i64 as u64;
    const IN_USER: u64 = -512i64 as u64;
    let task = u64::from(sample.task.tid) << 32 | u64::from(sample.task.pid);
    let mut words = vec![0, sample.address.0, task, sample.time];
    if layout.chain {
        let mut chain = Vec::new();
        for (marker, part) in [(IN_KERNEL, sample.kernel_chain), (IN_USER, sample.user_chain)] {
            chain.extend((!part.is_empty()).then_some(marker));
            chain.extend(part.iter().copied().map(u64::from_ne_bytes));
        }
        words.push(chain.len() as u64);
        words.extend(chain);
    }
    if let Some(stack) = sample.user_stack.filter(|_| layout.user_stack) {
        let (content, _) = stack.bytes.as_chunks();
        let size = 8 * content.len() as u64;
        words.extend([ABI_64, stack.fp]);
        words.extend(cfg!(target_arch = "aarch64").then_some(stack.lr));
        words.extend([stack.sp, stack.ip, size]);
        words.extend(content.iter().copied().map(u64::from_ne_bytes).chain([size]));
    } else if layout.user_stack {
        // A thread without user state has neither registers nor a stack.
        words.extend([0, 0]);
    }
    words.extend(layout.cgroup.then_some(sample.cgroup));
    let mode = match sample.mode {
        Mode::Kernel => 1,
        Mode::User => 2,
        Mode::Guest => 4,
    };
    words[0] = SAMPLE | mode << 32 | (8 * words.len() as u64) << 48;
    ring.extend(words.into_iter().flat_map(u64::to_ne_bytes));
}
