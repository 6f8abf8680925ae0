//! `opreport -I`: a viewer in the terminal.
//!
//! Keys change a question, a worker answers it, and the latest answer is drawn. Only this thread
//! writes to the terminal.

mod command;
mod draw;
mod events;
mod keys;
mod outline;
mod range;
mod search;
mod state;
mod terminal;
mod worker;

use std::ffi::OsString;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};

use events::Event;
use keys::Request;
use libprofile::Error;
use libprofile::explore::{Explorer, Question, Recipe};
use libprofile::select::Selection;
use state::State;
use terminal::Screen;

use super::watch;
use crate::flags::{SelectionArgs, refuse_if};
use crate::samples::Samples;

/// What the command line asks of the viewer.
pub(super) struct Opening {
    pub(super) selection: Selection,
    pub(super) recipe: Recipe,
    pub(super) question: Question,
    /// The seconds of `--watch`.
    pub(super) watch: Option<u32>,
}

/// Runs until the user quits, and then writes the command for the last view to `out`.
pub(super) fn run(
    opening: Opening,
    flags: &SelectionArgs,
    out: &mut dyn Write,
    messages: &mut dyn Write,
) -> Result<(), Error> {
    let Opening { selection, mut recipe, question, watch } = opening;
    watch.map(|_| watch::refuse_times(&selection)).transpose()?;
    refuse_if(
        !terminal::is_available(),
        "-I needs a terminal for its input and its output; without -I the report is text, and \
         --format=html gives a page to explore",
    )?;
    let mut samples = flags.source(&selection, messages)?;
    let places = flags.places(&selection);
    // They are removed on the way out, even if the worker still reads.
    let _unpacked_archives = match &mut samples {
        Samples::Stores(stores) => Some(stores.take_unpacked()),
        Samples::Fleet(_) => None,
    };
    if watch.is_none() {
        recipe.fix_time(&selection, samples.source())?;
    }
    let follower = watch.map(|seconds| watch::Follower::new(&samples, seconds));
    let source = samples.into_shared();

    let (sender, events) = mpsc::channel();
    events::listen_for_signals(sender.clone())?;
    let screen = Screen::take()?;
    events::listen_to_terminal(sender.clone());
    let mut viewer = Viewer {
        screen,
        state: State::new(question, watch.is_some()),
        is_paused: follower
            .map(|follower| events::follow(Arc::downgrade(&source), follower, sender.clone())),
        worker: worker::start(Explorer::new(source, recipe), sender),
        asked: None,
        places,
    };
    viewer.run(&events)?;
    let command = viewer.command();
    drop(viewer);
    Ok(command.iter().try_for_each(|command| writeln!(out, "{command}"))?)
}

struct Viewer {
    screen: Screen,
    state: State,
    /// Tells the follower of a live viewer.
    is_paused: Option<Arc<AtomicBool>>,
    worker: Sender<Question>,
    asked: Option<Question>,
    places: Vec<OsString>,
}

impl Viewer {
    fn run(&mut self, events: &Receiver<Event>) -> Result<(), Error> {
        loop {
            self.ask();
            self.draw()?;
            // A key that is held down must not queue up frames.
            for event in events.recv().into_iter().chain(events.try_iter()) {
                match self.take(event)? {
                    Some(Request::Quit) => return Ok(()),
                    Some(Request::Suspend) => self.screen.suspend()?,
                    Some(Request::Redraw) => self.screen.forget_frame()?,
                    None => {}
                }
            }
        }
    }

    fn ask(&mut self) {
        let state = &self.state;
        if state.can_ask() && self.asked.as_ref() != Some(&state.question) {
            // A worker that has ended has said so.
            let _ = self.worker.send(self.asked.insert(state.question.clone()).clone());
        }
        if let Some(is_paused) = &self.is_paused {
            is_paused.store(!state.is_following(), Ordering::Relaxed);
        }
    }

    /// Whether the screen is due. Before that, a selection without samples is an error.
    fn is_open(&self) -> bool {
        self.state.shown.is_some() || self.state.live.is_some()
    }

    fn draw(&mut self) -> Result<(), Error> {
        if !self.is_open() {
            return Ok(self.screen.say(&format!("{} (q quits)", draw::progress(&self.state)))?);
        }
        let command = self.command().unwrap_or_default();
        Ok(self.screen.draw(|frame| draw::draw(frame.buffer_mut(), &mut self.state, &command))?)
    }

    fn take(&mut self, event: Event) -> Result<Option<Request>, Error> {
        match event {
            Event::Key(key) => return Ok(keys::press(&mut self.state, key)),
            Event::Resized => return Ok(Some(Request::Redraw)),
            Event::Ended(error) => return Err(error),
            Event::Progress(share) => self.state.progress = Some(share),
            Event::Recorded { window, is_unhurried } => self.state.follow(window, is_unhurried),
            Event::Answered(answered) => {
                let (question, answer) = *answered;
                if !self.is_open() && answer.strip.steps.is_empty() && answer.sheet.is_err() {
                    return answer.sheet.map(|_| None);
                }
                self.state.take(question, answer);
            }
        }
        Ok(None)
    }

    fn command(&self) -> Option<String> {
        Some(command::command(&self.state.answer()?.recipe, &self.places))
    }
}
