//! Where V8 keeps what the BPF program reads. Most comes from the `v8dbg_` constants that Node
//! exports; they leave out a scope's layout, which is therefore known by version.

use libimage::Exports;
use serde::{Deserialize, Serialize};
use zerocopy::{Immutable, IntoBytes};

use crate::{Family, Refusal};

pub(crate) const EXPORTS: &[&str] = &["v8dbg_", MAJOR, MINOR];
const MAJOR: &str = "_ZN2v88internal7Version6major_E";
const MINOR: &str = "_ZN2v88internal7Version6minor_E";
/// Those of Node 20 and of Node 26.
const OLDEST: (u32, u32) = (11, 3);
const NEWEST: (u32, u32) = (14, 6);

/// What the BPF program and [`super::lines`] take for granted.
const ASSUMED: [(&str, u32); 16] = [
    ("TaggedSize", 8),
    ("SmiShiftSize", 31),
    ("FirstNonstringType", 128),
    ("OneByteStringTag", 8),
    ("SlicedStringTag", 3),
    ("ThinStringTag", 5),
    ("frametype_EntryFrame", 1),
    ("off_fp_function", -16_i32 as u32),
    ("scopeinfo_idx_ncontextlocals", 2),
    ("class_Map__instance_type__uint16_t", 12),
    ("class_String__length__int32_t", 12),
    ("class_SeqOneByteString__chars__char", 16),
    ("class_SlicedString__offset__SMI", 24),
    ("class_Script__source__Object", 8),
    ("class_Script__name__Object", 16),
    ("class_Script__line_ends__Object", 56),
];

/// Types of objects, and offsets that are named for their object and its field.
/// `libperf/bpf/v8.h` has the same.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Layout {
    first_function_type: u32,
    last_function_type: u32,
    first_context_type: u32,
    last_context_type: u32,
    /// That of what all closures of one function share.
    shared_type: u32,
    scope_type: u32,
    pub(super) script_type: u32,
    function_shared: u32,
    shared_scope: u32,
    shared_script: u32,
    /// In Node 20, a debugger's record may stand between a function and its script. Else 0.
    debug_script: u32,
    /// 0 where the function's place in its script comes after its names.
    scope_start: u32,
    scope_locals: u32,
}

pub(crate) fn is_in(exports: &Exports) -> bool {
    exports.range("v8dbg_SmiTag").is_some()
}

impl Layout {
    pub(crate) fn of(exports: &Exports) -> Result<Self, Refusal> {
        let number = |name| exports.bytes(name).map(u32::from_ne_bytes);
        let version = number(MAJOR).zip(number(MINOR)).unwrap_or_default();
        let (major, minor) = version;
        if !cfg!(target_arch = "x86_64") {
            Err(Family::V8.unsupported("V8 on this architecture"))
        } else if !(OLDEST..=NEWEST).contains(&version) {
            Err(Family::V8.unsupported(format!("V8 {major}.{minor}")))
        } else {
            let unknown = format!("the layout of this build of V8 {major}.{minor}");
            Self::from_constants(exports).ok_or_else(|| Family::V8.unsupported(unknown))
        }
    }

    fn from_constants(exports: &Exports) -> Option<Self> {
        let constant = |name: &str| exports.bytes(&format!("v8dbg_{name}")).map(u32::from_ne_bytes);
        let shared = |fields: &[&str]| {
            fields.iter().find_map(|field| constant(&format!("class_SharedFunctionInfo__{field}")))
        };
        let has_start_first = match constant("scopeinfo_idx_first_vars")? {
            3 => false,
            5 => true,
            _ => return None,
        };
        let first_function_type = constant("type_JSFunction__JS_FUNCTION_TYPE")?;
        let script_or_debug = shared(&["script_or_debug_info__HeapObject"]);
        let layout = Self {
            first_function_type,
            // The constructors of classes and of typed arrays have types of their own.
            last_function_type: constant("LastJSFunctionType").unwrap_or(first_function_type + 15),
            first_context_type: constant("FirstContextType")?,
            last_context_type: constant("LastContextType")?,
            shared_type: constant("type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE")?,
            scope_type: constant("type_ScopeInfo__SCOPE_INFO_TYPE")?,
            script_type: constant("type_Script__SCRIPT_TYPE")?,
            function_shared: constant("class_JSFunction__shared__SharedFunctionInfo")?,
            shared_scope: shared(&[
                "name_or_scope_info__Object",
                "name_or_scope_info__Tagged_Object_",
                "name_or_scope_info__Tagged_NameOrScopeInfoT_",
            ])?,
            shared_script: script_or_debug
                .or(shared(&["script__HeapObject", "script__Tagged_HeapObject_"]))?,
            debug_script: script_or_debug.map_or(0, |_| 24),
            scope_start: if has_start_first { 32 } else { 0 },
            scope_locals: if has_start_first { 48 } else { 32 },
        };
        ASSUMED.iter().all(|&(name, value)| constant(name) == Some(value)).then_some(layout)
    }
}
