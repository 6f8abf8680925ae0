//! CPython 3.8 to 3.14. The BPF program copies names and lines; what is left is to decode them, and
//! to find the native frame that runs each.

mod evaluators;
mod layout;

use rustc_hash::FxHashMap;

use crate::capture::{Capture, Entry, Function};
use crate::names::FrameLines;
use crate::{
    Call, Family, Instructions, Name, Observation, Process, Reading, Refusal, Runtime,
    frame_holding,
};
use evaluators::Evaluators;
use layout::Layout;
pub(crate) use layout::{Build, EXPORTS, is_in};

/// `enum runtime` in the BPF program.
const CAPTURED_AS: u16 = 1;

pub(crate) struct Python {
    layout: Layout,
    evaluators: Evaluators,
}

/// The frames that one call from C has led to, innermost first.
struct Run<'c, 'a> {
    entries: &'c [Entry<'a>],
    /// An address in the stack frame of its evaluator; 0 before 3.10.
    mark: Option<u64>,
}

impl<'c, 'a> Run<'c, 'a> {
    /// Each ends in its mark, unless the capture was cut.
    fn all(capture: &'c Capture<'a>) -> Vec<Self> {
        let is_mark = |entry: &Entry| entry.function.is_none();
        let run = |entries: &'c [Entry<'a>]| {
            let mark = entries.last().filter(|last| is_mark(last));
            Self { entries, mark: mark.map(|mark| mark.stack_address) }
        };
        capture.entries.split_inclusive(is_mark).map(run).collect()
    }
}

impl Python {
    pub(crate) fn new(build: &Build, bias: u64) -> Self {
        let layout = Layout { runtime: build.layout.runtime.wrapping_add(bias), ..build.layout };
        let code = build.evaluator.start.wrapping_add(bias)..build.evaluator.end.wrapping_add(bias);
        Self { layout, evaluators: Evaluators::new(code) }
    }

    /// For each run, the position of the native frame that runs it.
    fn place(&mut self, runs: &[Run], is_cut: bool, sample: &Observation) -> Option<Vec<usize>> {
        let Observation { frames, is_whole, .. } = sample;
        if self.layout.minor < 10 {
            return self.evaluators.pair(runs.len(), is_cut, sample);
        }
        let (mut places, mut first) = (Vec::new(), 0);
        for run in runs {
            let place = match run.mark {
                Some(mark) => frame_holding(frames, *is_whole, first, mark),
                None => self.evaluators.next(first, sample),
            }?;
            first = (place + 1).min(frames.len() - 1);
            places.push(place);
        }
        Some(places)
    }

    /// As it begins, 3.11's evaluator shows whichever frame the last one left on the stack. It then
    /// has the right one in a register.
    fn may_be_stale(&self, capture: &Capture, sample: &Observation) -> bool {
        let (Some(first), Some(leaf)) = (capture.entries.first(), sample.frames.first()) else {
            return false;
        };
        let is_in_leaf = |mark: &Entry| {
            frame_holding(&sample.frames, sample.is_whole, 0, mark.stack_address) == Some(0)
        };
        self.layout.minor == 11
            && self.evaluators.is_beginning(leaf.registers.ip)
            && !sample.registers.contains(&first.stack_address.to_ne_bytes())
            && capture.entries.iter().find(|entry| entry.function.is_none()).is_some_and(is_in_leaf)
    }

    fn read_one<'a>(
        &mut self,
        process: &dyn Process,
        sample: &'a Observation,
        names: &mut FxHashMap<Function<'a>, Name>,
    ) -> Result<Reading, Refusal> {
        let capture = Capture::decode(Family::Python, &sample.capture, process)?;
        if self.may_be_stale(&capture, sample) {
            return Err(Refusal::Torn);
        }
        let runs = Run::all(&capture);
        let places = self.place(&runs, capture.cut.is_some(), sample).ok_or(Refusal::Torn)?;
        let calls = Vec::with_capacity(capture.entries.len());
        let mut reading = Reading { calls, cut: capture.cut, ..Reading::default() };
        for (run, place) in runs.iter().zip(places) {
            // With `-X perf`, a trampoline that is named after the function calls its evaluator.
            let trampoline = sample.frames.get(place + 1).filter(|caller| caller.is_generated);
            let stack_address = trampoline.unwrap_or(&sample.frames[place]).registers.sp;
            reading.calls.extend(
                run.entries.iter().filter_map(|entry| entry.function.as_ref()).map(|function| {
                    let Function { name, file, start, script_id_or_line: line, .. } = *function;
                    let lines = FrameLines { start, running: line };
                    let new = || Name::new(Family::Python, name.decode(), file.decode(), lines);
                    Call { name: names.entry(*function).or_insert_with(new).clone(), stack_address }
                }),
            );
        }
        Ok(reading)
    }
}

impl Runtime for Python {
    fn instructions(&self) -> Option<Instructions> {
        Some(Instructions::new(CAPTURED_AS, &self.layout))
    }

    fn memory(&self) -> usize {
        size_of::<Self>()
    }

    fn read(
        &mut self,
        process: &dyn Process,
        samples: &[&Observation],
    ) -> Vec<Result<Reading, Refusal>> {
        let mut names = FxHashMap::default();
        samples.iter().map(|sample| self.read_one(process, sample, &mut names)).collect()
    }
}
