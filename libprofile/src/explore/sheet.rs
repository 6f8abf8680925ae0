//! From a profile to the sheet that a question asks for.

use super::{Layout, Question, Recipe, Row, Sheet, Topic, calls, code, tables, trees, window};
use crate::Error;
use crate::format::figures::Figures;
use crate::model::{Completeness, Profile};

/// Arranges a `profile` of one event. The `notes` are those of its window, if it is all of that.
pub(super) fn arrange(
    profile: &mut Profile,
    recipe: &Recipe,
    question: &Question,
    notes: Option<Vec<String>>,
) -> Result<Sheet, Error> {
    let Some(event) = profile.sampled_events().next() else {
        return Err(match &question.function {
            Some(function) if question.topic != Topic::Calls && !recipe.is_total => {
                Error::NoSamples(format!("of this selection end in {}", function.in_stacks))
            }
            _ => Error::NoSamples("are in this part of the selection".into()),
        });
    };
    let mut sheet = match (question.topic, recipe.layout, &question.function) {
        (Topic::Notes, ..) => notes_sheet(&notes.unwrap_or_else(|| window::notes(profile))),
        (Topic::Processes, ..) => tables::processes(profile)?,
        (_, Layout::Calls, Some(function)) => calls::sheet(profile, function)?,
        (_, Layout::Source | Layout::Assembly, Some(function)) => {
            code::sheet(profile, recipe, function)?
        }
        (_, Layout::Tree(direction, threshold), _) => trees::tree(profile, direction, threshold),
        (_, Layout::Flame, _) => trees::flame(profile),
        _ if recipe.is_total => tables::functions(profile, question.by_total)?,
        _ => tables::places(profile)?,
    };
    let (coverage, event) = (&profile.coverage, &profile[event]);
    let elapsed = coverage.within(&recipe.time).min(coverage.elapsed());
    sheet.total = Figures::of(profile).over(elapsed).phrase(event.total, event.unit());
    sheet.shortfalls.extend(Completeness::of(profile).shortfalls());
    sheet.shortfalls.extend(profile.rate_shortfall());
    sheet.shortfalls.extend(coverage.thinned.as_ref().map(|_| "thinned".into()));
    Ok(sheet)
}

fn notes_sheet(notes: &[String]) -> Sheet {
    let mut rows = Vec::new();
    for note in notes {
        for (index, line) in note.split("\n  ").enumerate() {
            let (id, depth) = (rows.len() as u64, index.min(1));
            rows.push(Row { id, depth, name: line.into(), ..Row::default() });
        }
    }
    Sheet { rows, ..Sheet::default() }
}
