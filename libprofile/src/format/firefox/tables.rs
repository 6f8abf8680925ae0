//! The tables that all tracks share: frames, functions, libraries, files and strings.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;
use serde::Serialize;
use serde_json::{Value, json};

use super::category::Category;
use super::stacks::StackTable;
use crate::escape::printable;
use crate::format::code::{ActiveFunction, active_functions, build_id};
use crate::model::{ImageId, LocationId, Profile};

/// The type of a resource that is a binary.
const LIBRARY: u32 = 1;

/// The format stores each table by columns.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Shared {
    frame_table: FrameTable,
    func_table: FunctionTable,
    native_symbols: Value,
    resource_table: Value,
    sources: Value,
    stack_table: StackTable,
    string_array: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FrameTable {
    address: Vec<i8>,
    category: Vec<u8>,
    column: Vec<()>,
    func: Vec<usize>,
    inline_depth: Vec<usize>,
    #[serde(rename = "innerWindowID")]
    inner_window_id: Vec<u8>,
    length: usize,
    line: Vec<Option<u32>>,
    native_symbol: Vec<()>,
    subcategory: Vec<u8>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FunctionTable {
    column_number: Vec<()>,
    #[serde(rename = "isJS")]
    is_js: Vec<bool>,
    length: usize,
    line_number: Vec<Option<u32>>,
    name: Vec<usize>,
    #[serde(rename = "relevantForJS")]
    relevant_for_js: Vec<bool>,
    resource: Vec<i64>,
    source: Vec<Option<usize>>,
}

#[derive(PartialEq, Eq, Hash)]
struct Frame {
    function: usize,
    category: Category,
    line: Option<u32>,
    inline_depth: usize,
}

/// What tells functions apart. The lines of a native one may lie in several files.
#[derive(PartialEq, Eq, Hash)]
struct Function {
    name: usize,
    home: Home,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Home {
    /// It is only a label.
    None,
    Library(usize),
    /// A runtime's, with its file.
    Runtime(Option<usize>),
}

/// Where a function is written.
#[derive(Clone, Copy, Default)]
struct Declaration {
    file: Option<usize>,
    line: Option<u32>,
}

/// Numbers things as they are first used.
pub(super) struct Tables<'p> {
    profile: &'p Profile,
    strings: IndexSet<String, FxBuildHasher>,
    /// The strings that name them.
    files: IndexSet<usize>,
    libraries: IndexSet<ImageId>,
    functions: IndexMap<Function, Declaration, FxBuildHasher>,
    frames: IndexSet<Frame, FxBuildHasher>,
}

impl<'p> Tables<'p> {
    pub(super) fn new(profile: &'p Profile) -> Self {
        let (strings, files, libraries, functions, frames) = Default::default();
        Self { profile, strings, files, libraries, functions, frames }
    }

    fn string(&mut self, text: &str) -> usize {
        let text = printable(text);
        self.strings.get_index_of(&*text).unwrap_or_else(|| self.strings.insert_full(text.into()).0)
    }

    pub(super) fn label(&mut self, name: &str, category: Category) -> u32 {
        let function = Function { name: self.string(name), home: Home::None };
        let function = self.functions.insert_full(function, Declaration::default()).0;
        self.frames.insert_full(Frame { function, category, line: None, inline_depth: 0 }).0 as u32
    }

    /// Innermost first. Those of a wait have its category.
    pub(super) fn frames_at(
        &mut self,
        location: LocationId,
        of_wait: Option<Category>,
    ) -> Vec<u32> {
        let image = self.profile.function_at(location).image;
        let category = of_wait.unwrap_or(Category::of_code(&self.profile[image]));
        let functions = active_functions(self.profile, location);
        let frames = functions.iter().rev().enumerate().rev().map(|(inline_depth, active)| {
            let (function, line) = self.function_and_line(active, image);
            self.frames.insert_full(Frame { function, category, line, inline_depth }).0 as u32
        });
        frames.collect()
    }

    /// A function has one file here, the first that is met, so lines of others are left out.
    fn function_and_line(
        &mut self,
        active: &ActiveFunction,
        image: ImageId,
    ) -> (usize, Option<u32>) {
        let file = active.file.map(|file| self.string(file));
        let file = file.map(|name| self.files.insert_full(name).0);
        let home = match self.profile[image].runtime {
            Some(_) => Home::Runtime(file),
            None => Home::Library(self.libraries.insert_full(image).0),
        };
        let name = self.string(&active.name);
        let entry = self.functions.entry(Function { name, home });
        let (index, declaration) = (entry.index(), entry.or_default());
        if declaration.file.is_none() {
            *declaration = Declaration { file, line: active.start_line };
        }
        (index, active.line.filter(|_| declaration.file == file))
    }

    pub(super) fn libraries(&self) -> Value {
        let describe = |&id: &ImageId| {
            let image = &self.profile[id];
            let (name, path) = (printable(image.name()), printable(&image.path));
            json!({
                "arch": "", "name": name, "path": path, "debugName": name, "debugPath": path,
                "breakpadId": "", "codeId": build_id(image),
            })
        };
        self.libraries.iter().map(describe).collect()
    }

    pub(super) fn finish(mut self, stack_table: StackTable) -> Shared {
        Shared {
            resource_table: self.resource_table(),
            frame_table: self.frame_table(),
            func_table: self.function_table(),
            native_symbols: json!({
                "length": 0, "libIndex": [], "address": [], "name": [], "functionSize": [],
            }),
            sources: json!({
                "length": self.files.len(),
                "filename": column(&self.files, |&name| name),
                "uuid": column(&self.files, |_| ()),
            }),
            stack_table,
            string_array: Vec::from_iter(self.strings),
        }
    }

    /// A resource for each library, at the same index.
    fn resource_table(&mut self) -> Value {
        let (profile, libraries) = (self.profile, std::mem::take(&mut self.libraries));
        json!({
            "length": libraries.len(),
            "lib": Vec::from_iter(0..libraries.len()),
            "name": column(&libraries, |&image| self.string(profile[image].name())),
            "host": column(&libraries, |_| ()),
            "type": column(&libraries, |_| LIBRARY),
        })
    }

    fn frame_table(&self) -> FrameTable {
        let frames = &self.frames;
        FrameTable {
            length: frames.len(),
            func: column(frames, |frame| frame.function),
            category: column(frames, |frame| frame.category as u8),
            subcategory: column(frames, |_| 0),
            line: column(frames, |frame| frame.line),
            column: column(frames, |_| ()),
            inline_depth: column(frames, |frame| frame.inline_depth),
            address: column(frames, |_| -1),
            native_symbol: column(frames, |_| ()),
            inner_window_id: column(frames, |_| 0),
        }
    }

    /// Every runtime passes for JavaScript, so that the viewer's switch shows its functions alone.
    fn function_table(&self) -> FunctionTable {
        let (functions, declarations) = (|| self.functions.keys(), || self.functions.values());
        let resource = |function: &Function| match function.home {
            Home::Library(index) => index as i64,
            Home::None | Home::Runtime(_) => -1,
        };
        FunctionTable {
            length: self.functions.len(),
            name: column(functions(), |function| function.name),
            is_js: column(functions(), |function| matches!(function.home, Home::Runtime(_))),
            relevant_for_js: column(functions(), |function| function.home == Home::None),
            resource: column(functions(), resource),
            source: column(declarations(), |declaration| declaration.file),
            line_number: column(declarations(), |declaration| declaration.line),
            column_number: column(functions(), |_| ()),
        }
    }
}

/// A field of each row; `()` is null.
fn column<Row, Field>(
    rows: impl IntoIterator<Item = Row>,
    field: impl FnMut(Row) -> Field,
) -> Vec<Field> {
    rows.into_iter().map(field).collect()
}
