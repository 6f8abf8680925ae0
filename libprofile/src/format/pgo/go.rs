//! What keeps Go's compiler from using a pprof file. Other readers may still want it, so it is written.

use libstore::ImageKind;

use crate::model::{Image, Profile};

/// The compiler acts only on the hottest calls, which show early.
const ENOUGH_SAMPLES: u64 = 500;

/// A note for each fault, if what was selected is one Go program.
pub(crate) fn notes(profile: &Profile) -> Vec<String> {
    let Some(program) = only_program(profile) else { return Vec::new() };
    let binary = profile.files.local_binary(&program.stored);
    let is_go = match &binary {
        Some(binary) => libimage::is_go_program(&binary.file),
        None => profile
            .functions
            .iter()
            .any(|it| &*it.name == "main.main" || it.name.starts_with("runtime.")),
    };
    let mut notes = Vec::new();
    if !is_go {
        return notes;
    }
    if binary.is_none() {
        notes.push(format!(
            "`go build -pgo` needs lines, and the build of {} that was sampled is not here; give a \
             copy to --image-path",
            program.path
        ));
    }
    if profile.calls.is_empty() {
        notes.push("`go build -pgo` needs stacks; record with `operf -g`".into());
    }
    let samples =
        profile.samples.iter().map(|(_, weight)| weight.raw.count).fold(0, u64::saturating_add);
    if samples < ENOUGH_SAMPLES {
        notes.push(format!(
            "{samples} samples are too few for `go build -pgo`, which wants {ENOUGH_SAMPLES} or more; \
             select a longer time"
        ));
    }
    notes
}

/// The binary that every selected sample ran in or under. Of several builds, it is the first.
fn only_program(profile: &Profile) -> Option<&Image> {
    let mut owners = profile.samples.iter().map(|(sample, _)| profile.owner_of(&sample));
    let owner = owners.next().filter(|first| owners.all(|owner| owner == *first))?;
    profile.images.iter().find(|image| image.stored.kind == ImageKind::Binary && image.is_at(owner))
}
