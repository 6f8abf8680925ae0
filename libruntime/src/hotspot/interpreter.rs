//! The interpreter's code, by what each part says about the frame pointer.

use std::ops::Range;

use super::tables::Tables;
use crate::{Process, Refusal};

/// There is one for each bytecode and each kind of entry: under 400.
const MOST_PARTS: usize = 2048;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    /// It runs a bytecode in a frame that is whole.
    Bytecode,
    /// Calls come back here, with the frame pointer of the frame that made them.
    AfterCall,
    /// It builds a frame or takes one down.
    Transition,
}

pub(super) struct Interpreter {
    code: Range<u64>,
    /// Where the JVM keeps the length of that, and what it was.
    length: (u64, u32),
    /// By their starts.
    parts: Vec<(u64, Part)>,
}

impl Interpreter {
    pub(super) fn read(process: &dyn Process, tables: &Tables) -> Result<Self, Refusal> {
        let queue = process.u64(tables.variable("AbstractInterpreter::_code")?, 0)?;
        let buffer = process.u64(queue, tables.offset("StubQueue::_stub_buffer")?)?;
        let bound =
            |name| Ok(buffer.wrapping_add(process.u32(queue, tables.offset(name)?)?.into()));
        let length_at = queue.wrapping_add(tables.offset("StubQueue::_queue_end")?);
        let length = (length_at, process.u32(length_at, 0)?);
        let code = bound("StubQueue::_queue_begin")?..buffer.wrapping_add(length.1.into());
        let (mut parts, mut start) = (Vec::new(), code.start);
        while start < code.end && parts.len() < MOST_PARTS {
            let field = |name| tables.offset(&format!("InterpreterCodelet::{name}"));
            let description = process.c_string(process.u64(start, field("_description")?)?)?;
            let is_bytecode = process.u32(start, field("_bytecode")?)? as i32 >= 0;
            let part = match (is_bytecode, description.contains("return")) {
                (true, false) => Part::Bytecode,
                (false, true)
                    if description.ends_with("return entry points")
                        && !description.starts_with("early") =>
                {
                    Part::AfterCall
                }
                _ => Part::Transition,
            };
            parts.push((start, part));
            start = start.saturating_add(process.u32(start, field("_size")?)?.into());
        }
        Ok(Self { code, length, parts })
    }

    /// Whether it was read while the JVM was still generating it.
    pub(super) fn has_grown(&self, process: &dyn Process) -> bool {
        process.u32(self.length.0, 0).is_ok_and(|length| length != self.length.1)
    }

    /// `None` outside the interpreter.
    pub(super) fn part_at(&self, address: u64) -> Option<Part> {
        let begun = self.parts.partition_point(|&(start, _)| start <= address);
        self.parts[..begun].last().filter(|_| self.code.contains(&address)).map(|&(_, part)| part)
    }
}
