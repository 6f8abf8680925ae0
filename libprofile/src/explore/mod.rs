//! Answers to one question after another about the same samples, as plain data for a viewer.
//!
//! A window of time is loaded once and narrowed in memory. Where that could give other figures
//! than a report would, the report's own query is loaded instead.

mod answer;
mod calls;
mod code;
mod question;
mod recent;
mod recipe;
mod sheet;
mod tables;
mod trees;
mod window;

use std::ops::Range;
use std::sync::Arc;

pub use answer::{Answer, Figure, Row, RowKind, Sheet, Step, Strip};
use libstore::{ALL_TIME, Time};
pub use question::{FunctionName, Measure, Question, Topic};
use recent::Recent;
pub use recipe::{Layout, Recipe};
use window::{SampledEvent, Window};

use crate::Error;
use crate::model::{By, Frames, NO_STACKS, Values};
use crate::select::{Timing, pattern_for};
use crate::source::{self, Source};
use crate::view::Direction;

const KEPT_WINDOWS: usize = 3;
const KEPT_SHEETS: usize = 8;
const NO_INSTRUCTIONS: &str = "a function of Python, Java or JavaScript has no instructions";

/// Answers questions about one selection. It keeps the last 3 windows and 8 sheets.
pub struct Explorer {
    source: Arc<dyn Source + Send + Sync>,
    selected: Recipe,
    /// The sampled events, as far as they are known.
    events: Vec<Measure>,
    /// Whether any window so far had waits recorded.
    has_waits: bool,
    windows: Recent<Recipe, Window, KEPT_WINDOWS>,
    sheets: Recent<(Recipe, Arrangement), Arc<Sheet>, KEPT_SHEETS>,
}

/// What a question says of a sheet beyond its recipe: the topic, the function and the order.
type Arrangement = (Topic, Option<FunctionName>, bool);

impl Explorer {
    /// Explores what `recipe` selects; see [`Recipe::fix_time`].
    pub fn new(source: Arc<dyn Source + Send + Sync>, recipe: Recipe) -> Self {
        let (windows, sheets) = (Recent::new(), Recent::new());
        let events = vec![Measure::Samples];
        Self { source, selected: recipe, events, has_waits: false, windows, sheets }
    }

    /// `progress` takes the share that is done of each load.
    pub fn answer(&mut self, question: &Question, progress: &mut dyn FnMut(f64)) -> Answer {
        let mut question = question.clone();
        if !question.topic.has_function() {
            question.function = None;
        } else if question.function.is_none() {
            question.function = self.hottest(&question, progress);
        }
        let measure = question.measure.clone().unwrap_or(match self.selected.timing {
            Timing::Sampled => Measure::Samples,
            Timing::Waits => Measure::Waits,
            Timing::Wall => Measure::Wall,
        });
        let mut answer = Answer {
            recipe: self.recipe_of_window(&question, &measure),
            measure,
            measures: Vec::new(),
            function: question.function.clone(),
            strip: Strip::default(),
            has_stacks: false,
            has_notes: false,
            sheet: Ok(Arc::default()),
        };
        answer.sheet = self.work_out(&question, &mut answer, progress);
        answer.measures = self.events.clone();
        answer
            .measures
            .extend([Measure::Waits, Measure::Wall].into_iter().filter(|_| self.has_waits));
        answer
    }

    fn hottest(
        &mut self,
        question: &Question,
        progress: &mut dyn FnMut(f64),
    ) -> Option<FunctionName> {
        let functions = Question { topic: Topic::Functions, by_total: false, ..question.clone() };
        let sheet = self.answer(&functions, progress).sheet.ok()?;
        sheet.rows.iter().find_map(|row| row.function.clone())
    }

    fn recipe_of_window(&self, question: &Question, measure: &Measure) -> Recipe {
        let mut recipe = Recipe { frames: question.frames, ..self.selected.clone() };
        recipe.set_timing(match measure {
            Measure::Samples | Measure::Event(_) => Timing::Sampled,
            Measure::Waits => Timing::Waits,
            Measure::Wall => Timing::Wall,
        });
        if let Some(window) = &question.window {
            recipe.time = shared(window, &self.selected.time);
        }
        if let Some(function) = &question.focus {
            recipe.focus = vec![pattern_for(&function.in_stacks)];
        }
        recipe
    }

    /// Gives the sheet, and fills in the rest of `answer` as far as it gets.
    fn work_out(
        &mut self,
        question: &Question,
        answer: &mut Answer,
        progress: &mut dyn FnMut(f64),
    ) -> Result<Arc<Sheet>, Error> {
        let (source, whole) = (&*self.source, answer.recipe.clone());
        let load = || {
            self.has_waits = self.has_waits || source.has_waits(&whole.time);
            Window::load(source, &whole, progress)
        };
        let window = self.windows.get_or_make(whole.clone(), load)?;
        (answer.has_stacks, answer.has_notes) = (window.has_stacks, !window.notes.is_empty());
        if whole.timing == Timing::Sampled {
            self.events.retain(|measure| *measure != Measure::Samples);
            for event in &window.events {
                if !self.events.iter().any(|known| event.is_called(known.name())) {
                    self.events.push(Measure::Event(event.name.clone()));
                }
            }
            if answer.measure == Measure::Samples {
                answer.measure = Measure::Event(window.events[0].name.clone());
            }
        }
        let event = match &answer.measure {
            Measure::Event(name) => {
                if self.events.len() > 1 {
                    answer.recipe.choose("event:", name);
                }
                let event = window.events.iter().find(|event| event.is_called(name));
                event.ok_or_else(|| Error::NoSamples(format!("of this selection are of {name}")))?
            }
            _ => &window.events[0],
        };
        let event = event.clone();
        answer.strip = window.strip(&event, question.pid);
        narrow(&mut answer.recipe, question, window, &event);

        let is_runtime = question.function.as_ref().is_some_and(|function| function.is_runtime);
        Error::refuse(&[
            (question.topic.needs_stacks() && !window.has_stacks, NO_STACKS),
            (question.topic == Topic::Assembly && is_runtime, NO_INSTRUCTIONS),
        ])?;

        let recipe = &answer.recipe;
        let make = || {
            let is_whole = recipe.words == whole.words && recipe.time == whole.time;
            let notes = is_whole.then(|| window.notes.clone());
            let mut loaded;
            let profile = if is_in_memory(recipe, question, window, &event, is_whole) {
                let steps = question.range.as_ref().and_then(|range| window.steps_of(range));
                window.part(recipe, &event, question.pid, steps)
            } else {
                loaded = source::load(source, &recipe.query()?, progress)?;
                &mut loaded
            };
            sheet::arrange(profile, recipe, question, notes).map(Arc::new)
        };
        let arrangement = (question.topic, question.function.clone(), question.by_total);
        self.sheets.get_or_make((recipe.clone(), arrangement), make).cloned()
    }
}

fn shared(a: &Range<Time>, b: &Range<Time>) -> Range<Time> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// Turns the recipe of a window into that of a question about it.
fn narrow(recipe: &mut Recipe, question: &Question, window: &Window, event: &SampledEvent) {
    recipe.values = Some(event.values(recipe.values));
    recipe.merge.extend(&window.separations);
    recipe.time = shared(&recipe.time, question.range.as_ref().unwrap_or(&ALL_TIME));
    if let Some(pid) = question.pid {
        recipe.choose("pid:", &pid.to_string());
    }
    // On their stacks all waits end in the scheduler, so by themselves they count where they were
    // asked for.
    let counts_askers = event.is_about_waits && !question.by_total;
    (recipe.layout, recipe.is_total) = match question.topic {
        // The ranking of waits has a row per function, and only their tree has one per process.
        Topic::Processes if recipe.timing == Timing::Waits => {
            (Layout::Tree(Direction::TopDown, 0.0), false)
        }
        Topic::Processes => (Layout::Owners, false),
        Topic::Functions if counts_askers && recipe.timing == Timing::Waits => {
            (Layout::Waits, false)
        }
        Topic::Functions => (Layout::Functions, window.has_stacks && !counts_askers),
        Topic::Notes => (Layout::Functions, true),
        Topic::Calls => (Layout::Calls, false),
        Topic::Tree(direction @ Direction::TopDown) => {
            (Layout::Tree(direction, trees::LEAST_TOP_DOWN), false)
        }
        Topic::Tree(direction) => (Layout::Tree(direction, trees::LEAST_BOTTOM_UP), false),
        Topic::Flame => (Layout::Flame, false),
        Topic::Source => (Layout::Source, question.by_total && window.has_stacks),
        Topic::Assembly => (Layout::Assembly, question.by_total && window.has_stacks),
    };
    if question.topic == Topic::Processes {
        recipe.by = Some(By::Process);
    }
    if let Some(function) = &question.function {
        recipe.symbols = function.symbols();
        if question.topic != Topic::Calls {
            recipe.by = None;
            // Samples under a runtime would count at its line, and not in the native function.
            recipe.frames = match function.is_runtime {
                true => recipe.frames.filter(|&frames| frames != Frames::Native),
                false => Some(Frames::Native),
            };
        }
    }
}

/// Whether narrowing the window gives what the report of `recipe` would load.
fn is_in_memory(
    recipe: &Recipe,
    question: &Question,
    window: &Window,
    event: &SampledEvent,
    is_whole: bool,
) -> bool {
    let has_its_rows = match question.topic {
        Topic::Source | Topic::Assembly => false,
        Topic::Functions => recipe.is_total || !event.is_about_waits,
        // Losses and caveats are not kept by step or by event.
        Topic::Notes => is_whole,
        _ => true,
    };
    // Which rows are rounded up depends on all that were loaded.
    let is_rounded = event.is_weighted && recipe.values == Some(Values::Samples);
    // A process is selected by the last title and user that the selected time knows.
    let judges_processes = recipe.has_word("cmdline:") || recipe.has_word("user:");
    let is_divisible = |range| window.steps_of(range).is_some() && !judges_processes;
    // Only totals take a program's time in libraries along with it.
    let has_its_samples = recipe.is_total || !window.names_binaries;
    has_its_rows
        && has_its_samples
        && !is_rounded
        && question.range.as_ref().is_none_or(is_divisible)
}
