//! The rows of one function's source or instructions.

use super::answer::id_of;
use super::{Figure, FunctionName, Layout, Recipe, Row, Sheet};
use crate::Error;
use crate::format::annotate::Listing;
use crate::format::figures::Figures;
use crate::model::{Function, FunctionId, Profile, Weight, abridged};

pub(super) fn sheet(
    profile: &Profile,
    recipe: &Recipe,
    name: &FunctionName,
) -> Result<Sheet, Error> {
    let mut namesakes = Vec::from_iter((0..profile.functions.len()).map(FunctionId::at));
    namesakes.retain(|&id| recipe.symbols.iter().any(|it| **it == *profile[id].name));
    let chosen = namesakes.iter().find(|&&id| FunctionName::of(profile, id).path == name.path);
    let chosen = &profile[*chosen.ok_or_else(|| name.lacks_samples())?];

    let listings = recipe.annotation().listings(profile);
    let mut remarks = abridged(profile.files.finder.take_notes());
    let listings = listings.map_err(|error| match remarks.first() {
        Some(cause) => Error::Usage(format!("{error} ({cause})")),
        None => error,
    })?;
    if namesakes.len() > 1 {
        remarks.push("other functions have this name too, and their samples are included".into());
    }

    let whole: Weight = profile.samples.iter().map(|(_, weight)| weight).sum();
    let figure = |&weight| Figure::new(Figures::of(profile), weight, whole);
    let (mut rows, mut hottest) = (Vec::new(), None);
    for listing in &listings {
        let is_own = is_of(listing, chosen, recipe.layout);
        rows.push(Row::heading(&listing.title));
        for (index, line) in listing.lines.iter().enumerate() {
            let heat = line.weights.first().map(|weight| (is_own, weight.value));
            if heat > hottest.map(|(heat, _)| heat) {
                hottest = heat.zip(Some(rows.len()));
            }
            rows.push(Row {
                id: id_of((&listing.title, index, &line.text)),
                figures: line.weights.iter().map(figure).collect(),
                tag: line.number.map(|number| number.to_string()).unwrap_or_default(),
                name: line.text.clone(),
                detail: line
                    .number
                    .map(|number| format!("{}:{number}", listing.title))
                    .unwrap_or_default(),
                ..Row::default()
            });
        }
    }
    let headings = vec![if recipe.is_total { "total" } else { "self" }];
    let first = hottest.map_or(0, |(_, row)| row);
    Ok(Sheet { remarks, headings, rows, first, ..Sheet::default() })
}

/// Whether it is that of `function` itself, and not of a namesake or of a header that it inlines.
fn is_of(listing: &Listing, function: &Function, layout: Layout) -> bool {
    if layout == Layout::Assembly {
        let start = format!("{:x}:", function.address.0);
        listing.lines.iter().any(|line| line.text.trim_start().starts_with(&start))
    } else {
        function.line.as_ref().is_some_and(|line| line.file == listing.title)
    }
}
