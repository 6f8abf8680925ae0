//! From offsets to functions. The saved table answers first; files are opened only for an image
//! in which it leaves something unnamed.

use std::cell::OnceCell;
use std::sync::Arc;

use libimage::{FileOffset, LinkAddress, SymbolTable};
use libstore::{ImageKey, ImageKind, SourceFrame};
use rustc_hash::{FxHashMap, FxHashSet};

use super::profile::{
    Function, FunctionId, Image, ImageId, Line, Location, LocationId, NO_SYMBOLS,
};
use super::{Grain, ImageFiles, Profile, Query, source_lines, unnamed};
use crate::Error;
use crate::escape::label;

/// Gives the encoded symbol table that was saved for an image.
pub(super) type SymbolLookup<'a> = &'a dyn Fn(&ImageKey) -> Result<Option<Vec<u8>>, Error>;

/// Gathers a profile's images, functions and locations.
pub(super) struct Symbolizer<'a> {
    query: &'a Query,
    /// It may change only before the first place is named.
    pub(super) grain: Grain,
    pub(super) splits_unnamed: bool,
    saved_symbols: SymbolLookup<'a>,
    ids: FxHashMap<ImageKey, ImageId>,
    images: Vec<Image>,
    states: Vec<ImageState>,
    functions: Vec<Function>,
    locations: Vec<Location>,
    names: Names,
    /// By runtime and label.
    source_images: FxHashMap<(String, String), ImageId>,
    /// By their frames without a line.
    source_functions: FxHashMap<SourceFrame, FunctionId>,
    /// By name and file, the first of a runtime's functions that was met, and where it begins.
    first_namesakes: FxHashMap<(String, String), (FunctionId, u32)>,
    source_locations: FxHashMap<(FunctionId, u32), LocationId>,
}

/// Each text once. Builds of one program have the same names, and a C symbol is its own name.
#[derive(Default)]
struct Names(FxHashSet<Arc<str>>);

impl Names {
    fn share(&mut self, text: &str) -> Arc<str> {
        self.0.get(text).cloned().unwrap_or_else(|| {
            let shared = Arc::<str>::from(text);
            self.0.insert(shared.clone());
            shared
        })
    }
}

#[derive(Default)]
struct ImageState {
    saved: OnceCell<Option<SymbolTable>>,
    found: OnceCell<Vec<SymbolTable>>,
    /// By start and whether it has a symbol, or `None` for the rest of the code. At a coarse grain
    /// each has one location.
    functions: FxHashMap<Option<(FileOffset, bool)>, (FunctionId, LocationId)>,
    instructions: FxHashMap<FileOffset, LocationId>,
}

impl<'a> Symbolizer<'a> {
    pub(super) fn new(query: &'a Query, saved_symbols: SymbolLookup<'a>) -> Self {
        Self {
            query,
            grain: query.grain,
            splits_unnamed: query.naming.splits_unnamed(),
            saved_symbols,
            ids: FxHashMap::default(),
            images: Vec::new(),
            states: Vec::new(),
            functions: Vec::new(),
            locations: Vec::new(),
            names: Names::default(),
            source_images: FxHashMap::default(),
            source_functions: FxHashMap::default(),
            first_namesakes: FxHashMap::default(),
            source_locations: FxHashMap::default(),
        }
    }

    pub(super) fn image(&mut self, stored: &libstore::Image) -> ImageId {
        if let Some(&known) = self.ids.get(&stored.key) {
            return known;
        }
        let id = self.add_image(stored.clone(), label(self.query.selection.path_of(stored)));
        self.ids.insert(stored.key.clone(), id);
        id
    }

    fn add_image(&mut self, stored: libstore::Image, path: String) -> ImageId {
        self.images.push(Image {
            stored,
            path,
            runtime: None,
            has_symbols: false,
            stripping: None,
            hides_functions: false,
        });
        self.states.push(ImageState::default());
        ImageId::at(self.images.len() - 1)
    }

    /// A runtime's frame brings its own name, file and line.
    pub(super) fn locate_source(&mut self, frame: &SourceFrame) -> LocationId {
        let function = self.source_function(frame);
        // Where the frame does not say where its function begins, this comes closest in a table.
        let start = self.functions[function.index()].line.as_mut();
        if let Some(start) = start.filter(|_| self.query.makes_table() && frame.start_line == 0)
            && frame.line > 0
            && !(1..frame.line).contains(&start.number)
        {
            start.number = frame.line;
        }
        let number = if self.grain == Grain::Address { frame.line } else { 0 };
        *self.source_locations.entry((function, number)).or_insert_with(|| {
            let line = self.functions[function.index()].line.clone();
            self.locations.push(Location {
                function,
                offset: FileOffset::default(),
                address: LinkAddress::default(),
                inlined: Vec::new(),
                line: line.map(|line| Line { number, ..line }),
                start_line: Some(frame.start_line).filter(|&line| line > 0),
            });
            LocationId::at(self.locations.len() - 1)
        })
    }

    fn source_function(&mut self, frame: &SourceFrame) -> FunctionId {
        let mut whole = frame.clone();
        whole.line = 0;
        if let Some(&known) = self.source_functions.get(&whole) {
            return known;
        }
        let image = self.source_image(frame);
        let script = Some(frame.file.clone()).filter(|file| !file.is_empty());
        let start = |file| Line { file, number: frame.start_line };
        self.functions.push(Function {
            image,
            symbol: Some(self.names.share(&frame.function)),
            name: self.names.share(&frame.function),
            offset: FileOffset::default(),
            address: LinkAddress::default(),
            size: 0,
            line: script.clone().filter(|_| self.query.lines || self.query.hot_lines).map(start),
            script,
            knows_start: frame.start_line > 0,
        });
        let id = FunctionId::at(self.functions.len() - 1);
        if whole.start_line > 0 {
            self.tell_from_namesakes(id, &whole);
        }
        *self.source_functions.entry(whole).or_insert(id)
    }

    pub(super) fn describe(&self, location: LocationId) -> (&Image, &Function, &Location) {
        let location = &self.locations[location.index()];
        let function = &self.functions[location.function.index()];
        (&self.images[function.image.index()], function, location)
    }

    /// The location that stands for all of the native function at `location`.
    pub(super) fn whole_function(&self, location: LocationId) -> LocationId {
        let (_, function, _) = self.describe(location);
        let key =
            (!function.is_remainder()).then_some((function.offset, function.symbol.is_some()));
        let known = self.states[function.image.index()].functions.get(&key);
        known.map_or(location, |&(_, whole)| whole)
    }

    pub(super) fn is_named(&self, location: LocationId) -> bool {
        !self.functions[self.locations[location.index()].function.index()].is_remainder()
    }

    /// Adds the line to the names of functions that have one name and one file.
    fn tell_from_namesakes(&mut self, function: FunctionId, frame: &SourceFrame) {
        let key = (frame.function.clone(), frame.file.clone());
        let first = *self.first_namesakes.entry(key).or_insert((function, frame.start_line));
        if first.0 != function {
            for (function, line) in [first, (function, frame.start_line)] {
                let name = self.names.share(&format!("{}:{line}", frame.function));
                let function = &mut self.functions[function.index()];
                (function.symbol, function.name) = (Some(name.clone()), name);
            }
        }
    }

    /// In stacks a runtime stands in for a binary, and in tables each of its files does.
    fn source_image(&mut self, frame: &SourceFrame) -> ImageId {
        let is_by_file = self.query.makes_table() && !frame.file.is_empty();
        let path = if is_by_file { &frame.file } else { &frame.runtime };
        let key = (frame.runtime.clone(), path.clone());
        if let Some(&known) = self.source_images.get(&key) {
            return known;
        }
        let id = self.add_image(SourceFrame::image(), path.clone());
        self.images[id.index()].runtime = Some(frame.runtime.clone());
        self.source_images.insert(key, id);
        id
    }

    pub(super) fn locate(
        &mut self,
        image: ImageId,
        offset: FileOffset,
        files: &ImageFiles,
    ) -> LocationId {
        let grain = self.grain;
        if self.query.load_only && grain == Grain::Image && !self.locations.is_empty() {
            return LocationId::at(0);
        }
        let ImageState { saved, found, functions, instructions } = &mut self.states[image.index()];
        if let Some(&known) = instructions.get(&offset) {
            return known;
        }
        let shown = &mut self.images[image.index()];
        let (mut table, mut extent) = (None, None);
        if grain > Grain::Image {
            let stored = &shown.stored;
            table = saved.get_or_init(|| saved_table(stored, self.saved_symbols, files)).as_ref();
            extent = table.and_then(|table| Extent::named(table, offset));
            if extent.is_none() {
                let better = found.get_or_init(|| match self.query.spares_debug_files {
                    true => Vec::new(),
                    false => tables_from_files(stored, table, files),
                });
                extent = better.iter().find_map(|better| Extent::named(better, offset));
                if extent.is_none() {
                    let tables = || better.iter().chain(table);
                    let bounded = tables().find_map(|table| Extent::unnamed(table, offset));
                    shown.stripping = tables().filter_map(SymbolTable::stripping).min();
                    shown.hides_functions |= bounded.is_some() && !self.splits_unnamed;
                    extent = bounded.filter(|_| self.splits_unnamed);
                }
                table = table.or(better.first());
            }
        }
        let address = |at: FileOffset| table.map_or(LinkAddress(at.0), |t| t.link_address(at));
        let mut add_location = |function, offset| {
            let (address, inlined) = (address(offset), Vec::new());
            self.locations.push(Location {
                function,
                offset,
                address,
                inlined,
                line: None,
                start_line: None,
            });
            LocationId::at(self.locations.len() - 1)
        };
        let start = extent.map(|extent| extent.start);
        let key = extent.map(|extent| (extent.start, extent.symbol.is_some()));
        let (function, whole) = *functions.entry(key).or_insert_with(|| {
            let id = FunctionId::at(self.functions.len());
            let address = start.map(address).unwrap_or_default();
            self.functions.push(function(
                (image, shown),
                extent,
                address,
                self.query,
                &mut self.names,
            ));
            (id, add_location(id, start.unwrap_or_default()))
        });
        match grain {
            Grain::Address if Some(offset) != start => {
                *instructions.entry(offset).or_insert_with(|| add_location(function, offset))
            }
            _ => whole,
        }
    }

    /// Frees an image's tables, which are read again if need be. The kernel's is kept for `finish`.
    pub(super) fn release(&mut self, image: ImageId) {
        let (state, image) = (&mut self.states[image.index()], &mut self.images[image.index()]);
        let mut tables =
            state.saved.get().into_iter().flatten().chain(state.found.get().into_iter().flatten());
        image.has_symbols |= tables.any(|table| !table.is_empty());
        if image.stored.kind != ImageKind::Kernel {
            (state.saved, state.found) = Default::default();
        }
    }

    pub(super) fn finish(mut self, profile: &mut Profile) {
        (0..self.images.len()).for_each(|image| self.release(ImageId::at(image)));
        let saved_tables: Vec<_> =
            self.states.into_iter().map(|state| state.saved.into_inner().flatten()).collect();
        (profile.images, profile.functions, profile.locations) =
            (self.images, self.functions, self.locations);
        profile.tell_unnamed_builds_apart();
        profile.name_scripts();
        let Query { lines, hot_lines, addresses, spares_debug_files, .. } = *self.query;
        if (lines || hot_lines || addresses) && !spares_debug_files {
            source_lines::add(profile, &saved_tables, self.query);
        }
        profile.warnings.extend(profile.files.finder.take_notes());
    }
}

/// The function that an offset lies in.
#[derive(Clone, Copy)]
struct Extent<'a> {
    start: FileOffset,
    size: u64,
    symbol: Option<&'a str>,
    table: &'a SymbolTable,
}

impl<'a> Extent<'a> {
    fn named(table: &'a SymbolTable, offset: FileOffset) -> Option<Self> {
        let symbol = table.lookup(offset)?;
        Some(Self { start: symbol.start, size: symbol.size, symbol: Some(symbol.name), table })
    }

    fn unnamed(table: &'a SymbolTable, offset: FileOffset) -> Option<Self> {
        let bounds = table.unnamed_function(offset)?;
        Some(Self { start: bounds.start, size: bounds.end.0 - bounds.start.0, symbol: None, table })
    }
}

fn function(
    (id, image): (ImageId, &Image),
    extent: Option<Extent>,
    address: LinkAddress,
    query: &Query,
    names: &mut Names,
) -> Function {
    let name = match extent {
        Some(Extent { symbol: Some(symbol), table, .. }) => {
            query.naming.demangle.apply_in(table, symbol)
        }
        Some(_) => unnamed::function_name(image, address),
        None => NO_SYMBOLS.into(),
    };
    Function {
        image: id,
        symbol: extent.and_then(|extent| extent.symbol).map(|symbol| names.share(symbol)),
        name: names.share(&name),
        offset: extent.map(|extent| extent.start).unwrap_or_default(),
        address,
        size: extent.map_or(0, |extent| extent.size),
        line: None,
        script: None,
        knows_start: false,
    }
}

fn saved_table(
    image: &libstore::Image,
    saved_symbols: SymbolLookup,
    files: &ImageFiles,
) -> Option<SymbolTable> {
    let bytes = saved_symbols(&image.key).map_err(|error| files.finder.note(error.to_string()));
    let table = files.readable(image.paths.first()?, SymbolTable::decode(bytes.ok()??));
    table.inspect(|table| files.note_saved_table(image, table))
}

/// The debug file's table and the binary's own, which alone has the PLT stubs.
fn tables_from_files(
    image: &libstore::Image,
    saved: Option<&SymbolTable>,
    files: &ImageFiles,
) -> Vec<SymbolTable> {
    if image.kind == ImageKind::Kernel {
        // kallsyms leaves no function unnamed, so a vmlinux only helps where it was not saved.
        return saved
            .is_none()
            .then(|| table_from_vmlinux(image, files))
            .flatten()
            .into_iter()
            .collect();
    }
    let binary = if saved.is_some() { files.local_binary(image) } else { files.binary(image) };
    let debug = files.debug_file(image, binary.as_ref());
    // The saved table has all that the binary has, unless an earlier version saved it.
    let own = binary
        .filter(|_| saved.is_none_or(|saved| saved.stripping().is_none()))
        .and_then(|file| files.readable(&file.path, SymbolTable::from_elf(&file.file)));
    let separate = debug.zip(own.as_ref().or(saved)).and_then(|(debug, table)| {
        files.readable(&debug.path, SymbolTable::from_debug_file(&debug.file, table.segments()))
    });
    [separate, own].into_iter().flatten().collect()
}

fn table_from_vmlinux(image: &libstore::Image, files: &ImageFiles) -> Option<SymbolTable> {
    let vmlinux = files.local_binary(image)?;
    let table = files.readable(&vmlinux.path, SymbolTable::from_elf(&vmlinux.file))?;
    let base = source_lines::kernel_base(&vmlinux, None)?;
    Some(SymbolTable::from_functions(table.iter().filter_map(|symbol| {
        Some((table.link_address(symbol.start).0.checked_sub(base)?, symbol.size, symbol.name))
    })))
}
