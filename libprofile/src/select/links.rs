//! `app:` also takes the link that a program was started through.
//!
//! Links are kept with processes, which cost far more to read than the contexts that have the
//! executables. So they are consulted only where the contexts suggest it.

use std::os::unix::ffi::OsStrExt;

use libstore::{Context, Process};

use super::Selection;
use super::pattern::Patterns;
use crate::escape::label;

/// The bytes of a command name.
const COMMAND_LENGTH: usize = 15;

impl Selection {
    pub(crate) fn names_applications(&self) -> bool {
        !self.applications.is_empty()
    }

    /// Whether an `app:` is no executable's name, or is the command name of some other program.
    pub(crate) fn may_name_links(&self, contexts: &[&Context]) -> bool {
        self.application_words.iter().any(|word| {
            let mut pattern = Patterns::default();
            pattern.add_path(word);
            let name = word.rsplit('/').next().unwrap_or(word).as_bytes();
            let has_name = |context: &Context| {
                context.command.as_bytes() == &name[..name.len().min(COMMAND_LENGTH)]
                    || pattern.matches(&label(&context.command))
            };
            let (own, others): (Vec<&Context>, Vec<_>) =
                contexts.iter().partition(|context| pattern.matches_path(&context.application));
            own.is_empty() || others.into_iter().any(has_name)
        })
    }

    pub(crate) fn of_any_application(&self) -> Self {
        let mut selection = self.clone();
        selection.applications = Patterns::default();
        selection
    }

    /// The selection that also takes the `processes` whose links it names, if it names any.
    pub(crate) fn through_links<'a>(
        &self,
        processes: impl Iterator<Item = &'a Process>,
    ) -> Option<Self> {
        let mut wider = self.clone();
        for process in processes {
            if process.link().is_some_and(|link| self.applications.matches_path(link))
                && !wider.applications.matches_path(&process.executable)
            {
                wider.applications.add_literal(label(&process.executable));
                wider.processes.applications.clone_from(&self.applications);
            }
        }
        (!wider.processes.applications.is_empty()).then_some(wider)
    }
}
