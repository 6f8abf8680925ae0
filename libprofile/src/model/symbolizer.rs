//! From offsets to functions. The saved table answers first; files are opened only for an image
//! in which it leaves something unnamed.

use std::cell::OnceCell;

use libimage::{FileOffset, LinkAddress, Symbol, SymbolTable};
use libstore::{ImageKey, ImageKind};
use rustc_hash::FxHashMap;

use super::profile::{Function, FunctionId, Image, ImageId, Location, LocationId, NO_SYMBOLS};
use super::{Grain, ImageFiles, Profile, Query, source_lines};
use crate::Error;
use crate::escape::label;

/// Gives the encoded symbol table that was saved for an image.
pub(super) type SymbolLookup<'a> = &'a dyn Fn(&ImageKey) -> Result<Option<Vec<u8>>, Error>;

/// Gathers a profile's images, functions and locations.
pub(super) struct Symbolizer<'a> {
    query: &'a Query,
    saved_symbols: SymbolLookup<'a>,
    ids: FxHashMap<ImageKey, ImageId>,
    images: Vec<Image>,
    states: Vec<ImageState>,
    functions: Vec<Function>,
    locations: Vec<Location>,
}

#[derive(Default)]
struct ImageState {
    saved: OnceCell<Option<SymbolTable>>,
    found: OnceCell<Vec<SymbolTable>>,
    /// By start, or `None` for the unnamed code. At a coarse grain it has one location.
    functions: FxHashMap<Option<FileOffset>, (FunctionId, LocationId)>,
    instructions: FxHashMap<FileOffset, LocationId>,
}

impl<'a> Symbolizer<'a> {
    pub(super) fn new(query: &'a Query, saved_symbols: SymbolLookup<'a>) -> Self {
        let (ids, images, states, functions, locations) = Default::default();
        Self { query, saved_symbols, ids, images, states, functions, locations }
    }

    pub(super) fn image(&mut self, stored: &libstore::Image) -> ImageId {
        *self.ids.entry(stored.key.clone()).or_insert_with(|| {
            let path = label(self.query.selection.path_of(stored));
            self.images.push(Image { stored: stored.clone(), path, has_symbols: false });
            self.states.push(ImageState::default());
            ImageId::at(self.images.len() - 1)
        })
    }

    pub(super) fn locate(
        &mut self,
        image: ImageId,
        offset: FileOffset,
        files: &ImageFiles,
    ) -> LocationId {
        let grain = self.query.grain;
        let ImageState { saved, found, functions, instructions } = &mut self.states[image.index()];
        if let Some(&known) = instructions.get(&offset) {
            return known;
        }
        let stored = &self.images[image.index()].stored;
        let (mut table, mut symbol) = (None, None);
        if grain > Grain::Image {
            table = saved.get_or_init(|| saved_table(stored, self.saved_symbols, files)).as_ref();
            symbol = table.and_then(|table| table.lookup(offset));
            if symbol.is_none() {
                let better = found.get_or_init(|| tables_from_files(stored, table, files));
                symbol = better.iter().find_map(|better| better.lookup(offset));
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
        let start = symbol.map(|symbol| symbol.start);
        let (function, whole) = *functions.entry(start).or_insert_with(|| {
            let id = FunctionId::at(self.functions.len());
            let address = start.map(address).unwrap_or_default();
            self.functions.push(function(image, symbol, address, self.query));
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
        if self.query.lines || self.query.addresses {
            source_lines::add(profile, &saved_tables, self.query);
        }
        profile.warnings.extend(profile.files.finder.take_notes());
    }
}

fn function(
    image: ImageId,
    symbol: Option<Symbol>,
    address: LinkAddress,
    query: &Query,
) -> Function {
    Function {
        image,
        symbol: symbol.map(|symbol| symbol.name.into()),
        name: symbol.map_or(NO_SYMBOLS.into(), |symbol| query.naming.demangle.apply(symbol.name)),
        offset: symbol.map(|symbol| symbol.start).unwrap_or_default(),
        address,
        size: symbol.map_or(0, |symbol| symbol.size),
        line: None,
    }
}

fn saved_table(
    image: &libstore::Image,
    saved_symbols: SymbolLookup,
    files: &ImageFiles,
) -> Option<SymbolTable> {
    let bytes = saved_symbols(&image.key).map_err(|error| files.finder.note(error.to_string()));
    files.readable(image.paths.first()?, SymbolTable::decode(bytes.ok()??))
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
    // The saved table has all that a stripped binary has, and an unstripped one is its own debug file.
    let own = binary
        .filter(|_| saved.is_none())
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
