//! What is said to the BPF program, and what it answers. `libperf/bpf/record.h` has the layouts.

use libstore::Stack;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Family, Process, Refusal};

/// `enum status` in the program. Any other means a torn chain.
const WHOLE: u32 = 0;
const TOO_DEEP: u32 = 1;
const UNREADABLE: u32 = 3;
const TOO_MANY_THREADS: u32 = 4;
const OLD_KERNEL: u32 = 5;
const UNLINKED: u32 = 6;

/// How the BPF program is to find the frames of one process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instructions([u8; 256]);

impl Instructions {
    pub(crate) fn new(runtime: u16, layout: &(impl IntoBytes + Immutable)) -> Self {
        let mut bytes = [0; 256];
        bytes[4..6].copy_from_slice(&runtime.to_ne_bytes());
        bytes[8..][..layout.as_bytes().len()].copy_from_slice(layout.as_bytes());
        Self(bytes)
    }

    /// As the program takes them. It copies at least `depth` frames if there are so many.
    pub fn to_bytes(&self, serial: u32, depth: u16) -> [u8; 256] {
        let mut bytes = self.0;
        bytes[..4].copy_from_slice(&serial.to_ne_bytes());
        bytes[6..8].copy_from_slice(&depth.to_ne_bytes());
        bytes
    }

    /// Whether `capture` says that its thread has no frames.
    pub fn found_nothing(capture: &[u8]) -> bool {
        Header::read_from_prefix(capture).is_ok_and(|(header, rest)| {
            header.status == WHOLE && rest.len() < size_of::<FrameHeader>()
        })
    }

    /// Whether `capture` was made by the instructions with this serial number. Those of a process
    /// stay in force for a moment after its exec.
    pub fn made(serial: u32, capture: &[u8]) -> bool {
        capture.len() >= size_of::<Header>() && capture.starts_with(&serial.to_ne_bytes())
    }
}

#[derive(FromBytes)]
#[repr(C)]
struct Header {
    _serial: u32,
    status: u32,
    unreadable: u64,
}

#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
struct TextHeader {
    bytes: u16,
    width: u8,
    flags: u8,
}

#[derive(FromBytes)]
#[repr(C)]
struct FrameHeader {
    stack_address: u64,
    script: u64,
    script_id_or_line: u32,
    start: u32,
    name: TextHeader,
    file: TextHeader,
}

/// A string as its runtime keeps it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Text<'a> {
    bytes: &'a [u8],
    width: u8,
    is_cut: bool,
}

impl<'a> Text<'a> {
    const IS_CUT: u8 = 1;
    const AS_BEFORE: u8 = 2;
    const FRAME_IS_REPEATED: u8 = 4;

    fn take(header: TextHeader, rest: &mut &'a [u8]) -> Option<Self> {
        let bytes = rest.split_off(..usize::from(header.bytes))?;
        Some(Self { bytes, width: header.width, is_cut: header.flags & Self::IS_CUT != 0 })
    }

    pub(crate) fn decode(self) -> String {
        let mut text: String = match self.width {
            2 => {
                let units = self.bytes.as_chunks().0.iter().map(|&unit| u16::from_ne_bytes(unit));
                String::from_utf16_lossy(&Vec::from_iter(units))
            }
            4 => {
                let points = self.bytes.as_chunks().0.iter().map(|&unit| u32::from_ne_bytes(unit));
                points.map(|it| char::from_u32(it).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
            }
            _ => self.bytes.iter().copied().map(char::from).collect(),
        };
        text.extend(self.is_cut.then_some('…'));
        text
    }
}

/// A function as the program found it. Equal ones have equal names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Function<'a> {
    pub(crate) name: Text<'a>,
    pub(crate) file: Text<'a>,
    /// Where it begins: Python's line, or JavaScript's offset in its script.
    pub(crate) start: u32,
    pub(crate) script: u64,
    /// The ID of JavaScript's script, or the line that Python is running.
    pub(crate) script_id_or_line: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry<'a> {
    pub(crate) stack_address: u64,
    /// `None` if it only marks a place on the stack.
    pub(crate) function: Option<Function<'a>>,
    /// If it marks a call from native code, where that code's part of the stack ends; else 0.
    pub(crate) native_until: u64,
}

/// The frames of one sample, innermost first.
pub(crate) struct Capture<'a> {
    pub(crate) entries: Vec<Entry<'a>>,
    /// Why there are more, if there are.
    pub(crate) cut: Option<Stack>,
}

impl<'a> Capture<'a> {
    pub(crate) fn decode(
        family: Family,
        bytes: &'a [u8],
        process: &dyn Process,
    ) -> Result<Self, Refusal> {
        let (header, rest) = Header::read_from_prefix(bytes).map_err(|_| Refusal::Starting)?;
        let cut = match header.status {
            WHOLE => None,
            TOO_DEEP => Some(Stack::TooDeep),
            UNLINKED => Some(Stack::Failed),
            // The program cannot have a page mapped in, and reading it from here does. If there is
            // no such page, it followed something that was no pointer.
            UNREADABLE => {
                return Err(match process.read(header.unreadable, &mut [0]) {
                    Ok(()) => Refusal::Unreadable,
                    Err(_) => Refusal::Torn,
                });
            }
            TOO_MANY_THREADS => return Err(Refusal::TooManyThreads),
            OLD_KERNEL => {
                return Err(family.without_captures("its frames need Linux 5.15 or later"));
            }
            _ => return Err(Refusal::Torn),
        };
        Ok(Self { entries: entries(rest).ok_or(Refusal::Torn)?, cut })
    }
}

/// The ring pads the record with fewer bytes than a frame has.
fn entries(all: &[u8]) -> Option<Vec<Entry<'_>>> {
    let most = all.len() / size_of::<FrameHeader>();
    let (mut entries, mut places) = (Vec::<Entry>::with_capacity(most), Vec::with_capacity(most));
    let (mut rest, mut file) = (all, Text::default());
    while let Ok((header, after)) = FrameHeader::read_from_prefix(rest) {
        places.push(all.len() - rest.len());
        rest = after;
        let FrameHeader { stack_address, script, script_id_or_line, start, .. } = header;
        let mut function = None;
        if header.name.flags & Text::FRAME_IS_REPEATED != 0 {
            function = entries.get(places.binary_search(&(start as usize)).ok()?)?.function;
        } else if header.name.width != 0 {
            let name = Text::take(header.name, &mut rest)?;
            if header.file.flags & Text::AS_BEFORE == 0 {
                file = Text::take(header.file, &mut rest)?;
            }
            function = Some(Function { name, file, start, script, script_id_or_line });
        }
        let native_until = if function.is_none() { script } else { 0 };
        entries.push(Entry { stack_address, function, native_until });
        rest = all.get((all.len() - rest.len()).next_multiple_of(8)..).unwrap_or_default();
    }
    Some(entries)
}
