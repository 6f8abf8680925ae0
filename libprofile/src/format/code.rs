//! What formats with fields for files, lines and build IDs say of a place in the code.

use std::sync::Arc;

use libimage::{Identity, Layout};
use libstore::ImageKey;

use crate::model::{Image, Line, LocationId, Profile};

/// A function that is running at some place, inlined or not.
pub(super) struct ActiveFunction<'p> {
    pub(super) name: Arc<str>,
    /// As the linker sees it, if that is not its name.
    pub(super) symbol: Option<&'p str>,
    pub(super) file: Option<&'p str>,
    pub(super) line: Option<u32>,
    pub(super) start_line: Option<u32>,
}

/// Those at `location`, from the innermost inlined one to the one that holds them.
pub(super) fn active_functions(profile: &Profile, location: LocationId) -> Vec<ActiveFunction<'_>> {
    let location = &profile[location];
    let number = |line: &Line| Some(line.number).filter(|&number| number > 0);
    let inlined = location.inlined.iter().map(|inlined| ActiveFunction {
        name: inlined.name.as_str().into(),
        symbol: None,
        file: inlined.line.as_ref().map(|line| &*line.file),
        line: inlined.line.as_ref().and_then(number),
        start_line: inlined.start_line,
    });
    let (function, name) = (&profile[location.function], profile.frame_name(location.function));
    let outermost = ActiveFunction {
        symbol: function.symbol.as_deref().filter(|&symbol| *symbol != *name),
        name,
        file: location.line.as_ref().map(|line| &*line.file).or(function.script.as_deref()),
        line: location.line.as_ref().and_then(number),
        start_line: location.start_line,
    };
    inlined.chain([outermost]).collect()
}

/// The GNU build ID in hexadecimal, if the image has one.
pub(super) fn build_id(image: &Image) -> Option<String> {
    let ImageKey::BuildId(id) = &image.stored.key else { return None };
    Some(Identity::BuildId(Layout::unqualified(id).into()).to_string())
}
