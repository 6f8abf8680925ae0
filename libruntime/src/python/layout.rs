//! Where each version of CPython keeps what the BPF program reads. Up to 3.12 the offsets are those
//! of its headers. Later ones list their own, in `_Py_DebugOffsets` at the start of `_PyRuntime`.

use std::ops::Range;

use libimage::Exports;
use serde::{Deserialize, Serialize};
use zerocopy::{Immutable, IntoBytes};

use crate::{Family, Refusal};

pub(crate) const EXPORTS: &[&str] = &["Py", "_PyRuntime", EVALUATOR];
const EVALUATOR: &str = "_PyEval_EvalFrameDefault";
/// The release level in a version number, from the first candidate on. Layouts change until then.
const RELEASE_CANDIDATE: u64 = 0xC;
/// No structure that is read is larger.
const LARGEST_OFFSET: u64 = 1 << 20;
const LARGEST_COPY: u32 = 256;

/// Offsets, each named for its structure and its field. One that a version lacks is 0.
/// `libperf/bpf/python.h` has the same.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Layout {
    /// The address of `_PyRuntime`.
    pub(super) runtime: u64,
    pub(super) minor: u32,
    /// How much of each holds the fields that are read.
    pub(super) frame_bytes: u32,
    pub(super) code_bytes: u32,
    pub(super) first_interpreter: u32,
    pub(super) next_interpreter: u32,
    pub(super) first_thread: u32,
    pub(super) next_thread: u32,
    pub(super) thread_id: u32,
    /// 3.11 and 3.12 reach the innermost frame through the innermost C frame instead.
    pub(super) thread_frame: u32,
    pub(super) thread_c_frame: u32,
    pub(super) c_frame_frame: u32,
    pub(super) c_frame_previous: u32,
    pub(super) frame_previous: u32,
    pub(super) frame_code: u32,
    /// An index up to 3.10, and then a pointer.
    pub(super) frame_instruction: u32,
    /// What shows that C entered it: up to 3.9 whether it is executing, in 3.10 the depth of its
    /// stack, which is negative then, in 3.11 a flag, and since then its owner.
    pub(super) frame_state: u32,
    /// In 3.10, the generator that it belongs to.
    pub(super) frame_generator: u32,
    /// Which copy of the bytecode a free thread runs.
    pub(super) frame_copy: u32,
    /// Qualified from 3.11.
    pub(super) code_name: u32,
    pub(super) code_file: u32,
    pub(super) code_first_line: u32,
    pub(super) code_lines: u32,
    pub(super) code_instructions: u32,
    pub(super) code_copies: u32,
    pub(super) object_type: u32,
    /// Of strings and of bytes alike.
    pub(super) object_length: u32,
    pub(super) type_name: u32,
    pub(super) bytes_data: u32,
    pub(super) string_state: u32,
    /// Not an offset: the bit of the state at which the width of a character begins.
    pub(super) string_kind_shift: u32,
    pub(super) ascii_data: u32,
    pub(super) other_data: u32,
}

impl Layout {
    /// `None` if a structure is more than the program copies.
    fn with_sizes(self, runtime: u64) -> Option<Self> {
        let frame = [
            self.frame_previous,
            self.frame_code,
            self.frame_instruction,
            self.frame_state,
            self.frame_generator,
            self.frame_copy,
        ];
        let code = [
            self.code_name,
            self.code_file,
            self.code_first_line,
            self.code_lines,
            self.code_copies,
        ];
        let end = |fields: &[u32]| {
            let last = fields.iter().max()?;
            Some((last + 1).next_multiple_of(8)).filter(|&end| end < LARGEST_COPY)
        };
        // A text's header is copied along with its first characters.
        let header = end(&[self.string_state, self.object_length])?;
        (header <= self.ascii_data && self.ascii_data.max(self.bytes_data) < LARGEST_COPY / 2)
            .then_some(())?;
        Some(Self { runtime, frame_bytes: end(&frame)?, code_bytes: end(&code)?, ..self })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Build {
    pub(super) layout: Layout,
    pub(super) evaluator: Range<u64>,
}

pub(crate) fn is_in(exports: &Exports) -> bool {
    exports.range("PyEval_EvalCode").is_some() && exports.range("PyCode_Type").is_some()
}

impl Build {
    pub(crate) fn of(exports: &Exports) -> Result<Self, Refusal> {
        let unsupported = |what: String| Family::Python.unsupported(what);
        let version = version(exports).ok_or_else(|| unsupported("Python before 3.8".into()))?;
        let (major, minor) = (version >> 24, (version >> 16 & 0xff) as u32);
        let found = match (major, minor) {
            _ if version >> 4 & 0xf < RELEASE_CANDIDATE => {
                return Err(unsupported(format!("a preview of Python {major}.{minor}")));
            }
            (3, 8..=12) => Some(from_headers(minor)),
            (3, 13 | 14) => from_debug_offsets(exports, version),
            _ => return Err(unsupported(format!("Python {major}.{minor}"))),
        };
        let build = found.and_then(|(layout, code_size)| {
            // A build whose objects have another header, or a fork with other fields, fails this.
            let size_at = layout.type_name as usize / 8 + 1;
            (*words(exports, "PyCode_Type")?.get(size_at)? == code_size).then_some(())?;
            let layout = layout.with_sizes(exports.range("_PyRuntime")?.start)?;
            Some(Self { layout, evaluator: exports.range(EVALUATOR)? })
        });
        build.ok_or_else(|| unsupported(format!("the layout of this build of Python 3.{minor}")))
    }
}

fn words(exports: &Exports, variable: &str) -> Option<Vec<u64>> {
    let bytes = exports.bytes::<1024>(variable)?;
    Some(bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect())
}

/// As in `sys.hexversion`. Before 3.11 it shows only in the functions that each version added.
fn version(exports: &Exports) -> Option<u64> {
    let added = [
        ("PyGC_Enable", 0x030A_00F0),
        ("PyFrame_GetCode", 0x0309_00F0),
        ("PyCode_NewWithPosOnlyArgs", 0x0308_00F0),
    ];
    let by_function = added.into_iter().find(|(function, _)| exports.range(function).is_some());
    exports.bytes("Py_Version").map(u64::from_ne_bytes).or(by_function.map(|(_, version)| version))
}

/// With the size that the type of code objects states.
fn from_headers(minor: u32) -> (Layout, u64) {
    let objects = Layout {
        minor,
        next_thread: 8,
        object_type: 8,
        object_length: 16,
        type_name: 24,
        bytes_data: 32,
        string_state: 32,
        string_kind_shift: 2,
        ascii_data: 48,
        other_data: 72,
        ..Layout::default()
    };
    let from_3_8 = Layout {
        first_interpreter: 32,
        first_thread: 8,
        thread_id: 176,
        thread_frame: 24,
        frame_previous: 24,
        frame_code: 32,
        frame_instruction: 104,
        frame_state: 116,
        code_name: 112,
        code_file: 104,
        code_first_line: 40,
        code_lines: 120,
        ..objects
    };
    let from_3_11 = Layout {
        first_interpreter: 40,
        thread_c_frame: 56,
        frame_instruction: 56,
        code_name: 128,
        code_file: 112,
        code_lines: 136,
        ..objects
    };
    match minor {
        8 | 9 => (from_3_8, 176),
        10 => (
            Layout {
                thread_c_frame: 48,
                c_frame_previous: 8,
                frame_instruction: 96,
                frame_state: 80,
                frame_generator: 88,
                ..from_3_8
            },
            176,
        ),
        11 => {
            let layout = Layout {
                first_thread: 16,
                thread_id: 152,
                c_frame_frame: 8,
                c_frame_previous: 16,
                frame_previous: 48,
                frame_code: 32,
                frame_state: 68,
                code_first_line: 72,
                code_instructions: 184,
                ..from_3_11
            };
            (layout, 184)
        }
        _ => {
            let layout = Layout {
                first_thread: 72,
                thread_id: 136,
                c_frame_previous: 8,
                frame_previous: 8,
                frame_state: 70,
                code_first_line: 68,
                code_instructions: 192,
                ascii_data: 40,
                other_data: 56,
                ..from_3_11
            };
            (layout, 192)
        }
    }
}

fn from_debug_offsets(exports: &Exports, version: u64) -> Option<(Layout, u64)> {
    let (table, minor) = (words(exports, "_PyRuntime")?, (version >> 16 & 0xff) as u32);
    // Each entry by its place in the tables of 3.13 and of 3.14.
    let entry = |older: usize, newer: usize| {
        let value = table[if minor == 13 { older } else { newer }];
        (value < LARGEST_OFFSET).then_some(value as u32)
    };
    let has_copies = minor == 14 && table[2] != 0;
    let ascii_data = entry(70, 80)?;
    let layout = Layout {
        minor,
        first_interpreter: entry(5, 5)?,
        next_interpreter: entry(8, 8)?,
        first_thread: entry(9, 9)?,
        next_thread: entry(21, 24)?,
        thread_id: entry(24, 27)?,
        thread_frame: entry(23, 26)?,
        frame_previous: entry(29, 32)?,
        frame_code: entry(30, 33)?,
        frame_instruction: entry(31, 34)?,
        frame_state: entry(33, 36)?,
        frame_copy: if has_copies { entry(0, 38)? } else { 0 },
        code_name: entry(37, 42)?,
        code_file: entry(35, 40)?,
        code_first_line: entry(39, 44)?,
        code_lines: entry(38, 43)?,
        code_instructions: entry(43, 48)?,
        code_copies: if has_copies { entry(0, 49)? } else { 0 },
        object_type: entry(45, 51)?,
        object_length: entry(69, 79)?,
        type_name: entry(47, 53)?,
        bytes_data: entry(66, 76)?,
        string_state: entry(68, 78)?,
        string_kind_shift: if has_copies { 8 } else { 2 },
        ascii_data,
        other_data: ascii_data + 16,
        ..Layout::default()
    };
    (table[1] == version).then_some((layout, layout.code_instructions.into()))
}
