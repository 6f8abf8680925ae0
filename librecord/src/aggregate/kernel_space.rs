//! Which code lies at each address of the kernel.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use libperf::procfs::Module;
use libperf::sampling::Address;
use libstore::{Image, ImageKind};

use super::process::Space;
use super::region_tree::Region;
use crate::model::{Code, KernelLayout, Origin};

/// kallsyms gives no size for generated code, so it reaches to the next, or at most this far.
const LARGEST_PROGRAM: u64 = 1 << 20;

pub(super) struct KernelSpace {
    pub(super) kernel: Arc<Code>,
    /// Offsets in the kernel's image count from its start.
    text: Option<Range<u64>>,
    idle: Vec<Range<u64>>,
    loaders: Vec<Range<u64>>,
    thunks: Vec<Range<u64>>,
    scheduler: Range<u64>,
    generated: Space,
    /// By address.
    modules: Vec<(Module, Arc<Code>)>,
    unknown: Arc<Code>,
    pub(super) skid: Arc<Code>,
    pub(super) guest: Arc<Code>,
}

impl KernelSpace {
    /// `text` stands in until, and unless, kallsyms shows it.
    pub(super) fn new(kernel: Arc<Code>, text: Option<Range<u64>>) -> Self {
        let unknown = bucket("kernel (addresses hidden)");
        Self {
            kernel,
            text,
            idle: Vec::new(),
            loaders: Vec::new(),
            thunks: Vec::new(),
            scheduler: 0..0,
            generated: Space::default(),
            modules: Vec::new(),
            unknown,
            skid: bucket(Image::SKID),
            guest: bucket(Image::GUEST),
        }
    }

    pub(super) fn set_layout(&mut self, mut layout: KernelLayout) {
        if layout.text.is_some() {
            (self.text, self.idle) = (layout.text, layout.idle);
            (self.loaders, self.thunks) = (layout.loaders, layout.thunks);
            self.scheduler = layout.scheduler;
            self.unknown = bucket("kernel (unknown code)");
        }
        layout.generated.sort();
        let mut programs = layout.generated.into_iter().peekable();
        while let Some((start, name)) = programs.next() {
            let limit = start.saturating_add(LARGEST_PROGRAM);
            let end = programs.peek().map_or(limit, |next| next.0.min(limit));
            self.generated.fill(&generated(Address(start)..Address(end), &name));
        }
    }

    pub(super) fn load(&mut self, range: Range<Address>, name: &str) {
        self.generated.map(generated(range, name));
    }

    pub(super) fn unload(&mut self, start: Address) {
        self.generated.unmap(start);
    }

    pub(super) fn set_modules(&mut self, mut modules: Vec<Module>) {
        modules.sort_by_key(|module| module.range.start);
        let before = std::mem::take(&mut self.modules);
        let code = |module: Module| {
            let known = before.iter().find(|(known, _)| *known == module).cloned();
            known.unwrap_or_else(|| {
                let origin = Origin::Module(module.clone(), self.kernel.key.clone());
                let code = Code::new(module.name.as_ref(), origin);
                (module, code)
            })
        };
        self.modules = modules.into_iter().map(code).collect();
    }

    /// Whether the idle task was doing nothing. Without symbols, that is the likeliest.
    #[inline]
    pub(super) fn is_idle(&self, Address(address): Address) -> bool {
        self.idle.is_empty() || self.idle.iter().any(|function| function.contains(&address))
    }

    pub(super) fn is_loader(&self, address: u64) -> bool {
        is_among(&self.loaders, address)
    }

    pub(super) fn is_thunk(&self, address: u64) -> bool {
        is_among(&self.thunks, address)
    }

    /// A chain that a BPF program took in the scheduler, without the frames that led to the program.
    /// A new thread has not come through the scheduler, and keeps only its outermost.
    pub(super) fn after_tracing<'a>(&self, chain: &'a [[u8; 8]]) -> &'a [[u8; 8]] {
        let first = chain.iter().position(|frame| self.is_scheduler(frame));
        &chain[first.unwrap_or(chain.len().saturating_sub(1))..]
    }

    pub(super) fn without_scheduler(&self, chain: &[[u8; 8]]) -> Vec<[u8; 8]> {
        chain.iter().filter(|frame| !self.is_scheduler(frame)).copied().collect()
    }

    fn is_scheduler(&self, frame: &[u8; 8]) -> bool {
        self.scheduler.contains(&u64::from_ne_bytes(*frame))
    }

    #[inline]
    pub(super) fn find(&self, address: Address) -> (&Arc<Code>, u64) {
        if let Some(text) = self.text.as_ref().filter(|text| text.contains(&address.0)) {
            return (&self.kernel, address.0 - text.start);
        }
        // Both may claim more than they have, so the one that starts nearer is right.
        let below = self.modules.partition_point(|(module, _)| module.range.start <= address);
        let module =
            self.modules[..below].last().filter(|(module, _)| module.range.contains(&address));
        let module = module.map(|(module, code)| (code, address.0 - module.range.start.0));
        let program =
            self.generated.find(address).map(|region| (&region.code, region.offset_of(address)));
        let nearest = module.into_iter().chain(program).min_by_key(|&(_, offset)| offset);
        nearest.unwrap_or((&self.unknown, 0))
    }
}

/// `functions` ascend.
fn is_among(functions: &[Range<u64>], address: u64) -> bool {
    let next = functions.partition_point(|function| function.end <= address);
    functions.get(next).is_some_and(|function| function.contains(&address))
}

fn bucket(label: &str) -> Arc<Code> {
    Code::new(label.as_ref(), Origin::Nameless(ImageKind::HiddenKernel))
}

/// A BPF program's name holds a hash of its instructions, so the name is its identity.
fn generated(range: Range<Address>, name: &str) -> Region<Arc<Code>> {
    let code = Code::new(Path::new(name), Origin::Generated(range.end.0 - range.start.0));
    Region { range, offset: 0, code }
}
