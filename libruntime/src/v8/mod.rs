//! V8 in Node 20 to 26. The BPF program copies the function of each frame that it finds. Here those
//! are held against the frames that unwinding found, since it may have gone astray in native code.

mod layout;
mod lines;

use libstore::Stack;
use rustc_hash::FxHashMap;

use crate::capture::{Capture, Entry, Function};
use crate::names::FrameLines;
use crate::{Call, Family, Instructions, Name, Observation, Process, Reading, Refusal, Runtime};
pub(crate) use layout::{EXPORTS, Layout, is_in};
use lines::{Lines, Position, ScriptKey};

/// `enum runtime` in the BPF program.
const CAPTURED_AS: u16 = 2;
const MOST_ARGUMENTS: u64 = 1 << 16;
/// A function that begins further into its line is minified, and shares both its line and its name.
const WIDEST_WRITTEN_LINE: u32 = 256;
/// What V8's own stack traces call a script without a name, such as one of `eval`.
const NO_FILE: &str = "<anonymous>";

pub(crate) struct V8 {
    layout: Layout,
    lines: Lines,
}

/// The pointers of the frames that hold what a function's does: below the link, two objects and the
/// number of arguments.
fn function_frames(sample: &Observation) -> impl Iterator<Item = u64> {
    sample.frames.windows(2).filter_map(|pair| {
        let (frame, caller) = (pair[0].registers, pair[1].registers);
        let below = |words: u64| {
            sample.stack_word(frame.fp.checked_sub(8 * words).filter(|&at| at >= frame.sp)?)
        };
        let is_like_function = frame.fp.wrapping_add(16) == caller.sp
            && below(1)? & below(2)? & 1 == 1
            && below(3)? < MOST_ARGUMENTS;
        is_like_function.then_some(frame.fp)
    })
}

/// The entries that are of real frames, and whether the program stopped short of some.
fn confirm<'a>(
    capture: &Capture<'a>,
    sample: &Observation,
) -> Result<(Vec<Entry<'a>>, bool), Refusal> {
    let (mut confirmed, mut rest) = (Vec::new(), &capture.entries[..]);
    for pointer in function_frames(sample) {
        match rest.iter().position(|entry| entry.stack_address == pointer) {
            Some(place) => {
                confirmed.push(rest[place]);
                rest = &rest[place + 1..];
            }
            // Registers that C++ has saved can look the same.
            None if !confirmed.is_empty()
                && rest
                    .iter()
                    .any(|mark| (mark.stack_address..mark.native_until).contains(&pointer)) => {}
            None if capture.cut.is_some() && rest.is_empty() => return Ok((confirmed, true)),
            None => return Err(Refusal::Torn),
        }
    }
    if sample.is_whole {
        return Ok((confirmed, false));
    }
    // From one real function on, the program follows V8's own chain, also past the copy's end.
    let last = sample.frames.last().map_or(0, |frame| frame.registers.sp);
    let beyond = rest.iter().filter(|entry| entry.stack_address >= last);
    if confirmed.iter().any(|entry| entry.function.is_some()) {
        confirmed.extend(beyond);
    } else if beyond.into_iter().any(|entry| entry.function.is_some()) {
        return Err(Refusal::NotReached);
    }
    Ok((confirmed, false))
}

impl V8 {
    pub(crate) fn new(layout: &Layout) -> Self {
        Self { layout: *layout, lines: Lines::new(layout.script_type) }
    }

    fn position(
        &mut self,
        process: &dyn Process,
        thread: u32,
        function: &Function,
    ) -> Option<Position> {
        let script = ScriptKey { thread, address: function.script, id: function.script_id_or_line };
        self.lines.position(process, script, function.start)
    }

    fn name(&mut self, process: &dyn Process, thread: u32, function: &Function) -> Name {
        let (name, mut file) = (function.name.decode(), function.file.decode());
        if file.is_empty() {
            file = NO_FILE.into();
        }
        let Some(Position { line, column }) = self.position(process, thread, function) else {
            // Reports would take all unnamed functions of a file for one.
            let name =
                if name.is_empty() { format!("(anonymous@{})", function.start) } else { name };
            return Name::new(Family::V8, name, file, FrameLines::default());
        };
        let name = match (name.is_empty(), column > WIDEST_WRITTEN_LINE) {
            (true, true) => format!("(anonymous:{line}:{column})"),
            (true, false) => format!("(anonymous:{line})"),
            (false, true) => format!("{name}:{line}:{column}"),
            (false, false) => name,
        };
        Name::new(Family::V8, name, file, FrameLines { start: line, running: line })
    }
}

impl Runtime for V8 {
    fn instructions(&self) -> Option<Instructions> {
        Some(Instructions::new(CAPTURED_AS, &self.layout))
    }

    fn memory(&self) -> usize {
        self.lines.memory()
    }

    fn read_ahead(&mut self, process: &dyn Process, samples: &[Observation]) {
        for sample in samples {
            let Ok(capture) = Capture::decode(Family::V8, &sample.capture, process) else {
                continue;
            };
            for function in capture.entries.iter().filter_map(|entry| entry.function) {
                self.position(process, sample.thread, &function);
            }
        }
    }

    fn read(
        &mut self,
        process: &dyn Process,
        samples: &[&Observation],
    ) -> Vec<Result<Reading, Refusal>> {
        let mut names = FxHashMap::default();
        let mut outcomes = Vec::new();
        for sample in samples {
            let capture = Capture::decode(Family::V8, &sample.capture, process);
            let confirmed = capture.and_then(|capture| confirm(&capture, sample));
            outcomes.push(confirmed.map(|(entries, is_cut)| {
                let calls = entries.iter().filter_map(|entry| {
                    let function = entry.function?;
                    let new = || self.name(process, sample.thread, &function);
                    let name = names.entry((sample.thread, function)).or_insert_with(new);
                    Some(Call { name: name.clone(), stack_address: entry.stack_address })
                });
                Reading {
                    calls: calls.collect(),
                    cut: is_cut.then_some(Stack::TooDeep),
                    ..Reading::default()
                }
            }));
        }
        outcomes
    }
}

#[cfg(test)]
mod tests {
    use libimage::Registers;

    use super::*;
    use crate::NativeFrame;

    /// The entries that are confirmed on a stack of three frames which all look like functions'.
    fn confirmed(entries: &[(u64, u64)]) -> Result<Vec<u64>, Refusal> {
        let frame = |sp| NativeFrame {
            registers: Registers { ip: 0, sp, fp: sp + 24, lr: 0 },
            is_generated: false,
        };
        let sample = Observation {
            frames: [0, 40, 80, 120].map(frame).into(),
            is_whole: true,
            stack: [2_u64, 1, 1, 0, 0].map(u64::to_ne_bytes).concat().repeat(3),
            ..Observation::default()
        };
        let entry =
            |&(stack_address, native_until)| Entry { stack_address, function: None, native_until };
        let capture = Capture { entries: entries.iter().map(entry).collect(), cut: None };
        confirm(&capture, &sample).map(|(all, _)| all.iter().map(|it| it.stack_address).collect())
    }

    #[test]
    fn a_frame_that_the_program_missed_must_lie_in_a_call_from_native_code() {
        assert_eq!(confirmed(&[(8, 0), (24, 0), (64, 0), (104, 0)]), Ok(vec![24, 64, 104]));
        assert_eq!(confirmed(&[(24, 0), (104, 0)]), Err(Refusal::Torn));
        assert_eq!(confirmed(&[(24, 0), (48, 88), (104, 0)]), Ok(vec![24, 104]));
        // A mark that no real frame led to is left over from an earlier call.
        assert_eq!(confirmed(&[(8, u64::MAX)]), Err(Refusal::Torn));
    }
}
