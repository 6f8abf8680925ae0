//! Telling from a binary's exports which runtime it holds, and how that is laid out.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use libimage::Exports;
use serde::{Deserialize, Serialize};

use crate::{Refusal, Runtime, hotspot, python, v8};

/// A kind of runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Family {
    /// CPython.
    Python,
    /// HotSpot.
    Jvm,
    /// V8.
    V8,
}

impl Family {
    /// Whether a file of this name is worth asking before it is sampled.
    pub fn is_suggested_by(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let name = name.strip_prefix(b"lib").unwrap_or(name);
        ["python", "jvm.so", "node"].iter().any(|start| name.starts_with(start.as_bytes()))
    }

    /// As settings and stores have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::Jvm => "jvm",
            Self::V8 => "v8",
        }
    }

    /// Whether it unwinds its own generated code, which keeps no frame pointers.
    pub fn unwinds(self) -> bool {
        self == Self::Jvm
    }

    /// The flag that has the runtime name its own functions.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Python => "from 3.12, `python -X perf` names its functions as native frames",
            Self::Jvm => {
                "`java -XX:+PreserveFramePointer` and `jcmd PID Compiler.perfmap` name its \
                 compiled methods"
            }
            Self::V8 => "`node --perf-basic-prof` names its compiled functions",
        }
    }

    /// The refusal for want of BPF.
    pub fn without_captures(self, cause: &str) -> Refusal {
        Refusal::NoCaptures { cause: cause.into(), remedy: self.remedy().into() }
    }

    pub(crate) fn unsupported(self, what: impl Into<String>) -> Refusal {
        Refusal::Unsupported { what: what.into(), remedy: self.remedy().into() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Build {
    Python(python::Build),
    HotSpot(hotspot::Build),
    V8(v8::Layout),
}

/// The runtime in a binary.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    family: Family,
    build: Result<Build, Refusal>,
    /// The file offsets of each executable segment, and its first link-time address.
    code: Vec<(Range<u64>, u64)>,
}

impl Description {
    /// `None` if the file holds no runtime.
    pub fn of(file: &File) -> Result<Option<Self>, libimage::Error> {
        let exports =
            Exports::read(file, &[python::EXPORTS, hotspot::EXPORTS, v8::EXPORTS].concat())?;
        let (family, build) = if python::is_in(&exports) {
            (Family::Python, python::Build::of(&exports).map(Build::Python))
        } else if hotspot::is_in(&exports) {
            (Family::Jvm, hotspot::Build::of(&exports).map(Build::HotSpot))
        } else if v8::is_in(&exports) {
            (Family::V8, v8::Layout::of(&exports).map(Build::V8))
        } else {
            return Ok(None);
        };
        Ok(Some(Self { family, build, code: exports.code_segments() }))
    }

    /// Its kind.
    pub fn family(&self) -> Family {
        self.family
    }

    /// What turns a link-time address into one of a process that maps these `addresses` as code,
    /// from `offset` in the file on.
    pub fn bias(&self, addresses: Range<u64>, offset: u64) -> Option<u64> {
        let end = offset.checked_add(addresses.end.checked_sub(addresses.start)?)?;
        let (segment, address) =
            self.code.iter().find(|(segment, _)| segment.start < end && offset < segment.end)?;
        let mapped_at = addresses.start.wrapping_add(segment.start).wrapping_sub(offset);
        Some(mapped_at.wrapping_sub(*address))
    }

    /// The runtime of a process that has the binary at `bias`.
    pub fn start(&self, bias: u64) -> Result<Box<dyn Runtime>, Refusal> {
        Ok(match self.build.as_ref().map_err(Refusal::clone)? {
            Build::Python(build) => Box::new(python::Python::new(build, bias)),
            Build::HotSpot(build) => Box::new(hotspot::HotSpot::new(build, bias)),
            Build::V8(layout) => Box::new(v8::V8::new(layout)),
        })
    }
}
