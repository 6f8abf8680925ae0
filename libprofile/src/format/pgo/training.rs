//! The samples that a build is trained on, and whether they are fit for that.

use std::collections::BTreeMap;
use std::io::Write;

use indexmap::IndexSet;
use libimage::LinkAddress;
use libimage::debug::{Found, MachineCode};
use libstore::ImageKind;

use crate::Error;
use crate::escape::label;
use crate::format::notes::write_notes;
use crate::format::one_binary::only_image;
use crate::model::{Event, Function, FunctionId, Image, Profile, Tally};
use crate::select::Timing;

/// With fewer, much of the code that matters has no sample, and is taken to be cold.
const ENOUGH_SAMPLES: f64 = 5000.0;
/// Stubs and start-up code, which no profile can describe, take less than this percentage.
const NOTABLE_OMISSION: f64 = 5.0;

/// By address, in samples of the mean period.
pub(super) type Samples = BTreeMap<LinkAddress, f64>;

/// The samples of one event in one binary, with that binary's file.
pub(super) struct Training<'a> {
    profile: &'a Profile,
    pub(super) image: &'a Image,
    pub(super) binary: Found,
    functions: BTreeMap<FunctionId, Samples>,
    event: &'a Event,
    tally: Tally,
}

impl<'a> Training<'a> {
    /// Refuses a selection that is not just that. `reader` is the program that it is for.
    pub(super) fn of(
        profile: &'a Profile,
        reader: &str,
        messages: &mut dyn Write,
    ) -> Result<Self, Error> {
        let has_waits = profile.selection.timing != Timing::Sampled
            || profile.sampled_events().any(|event| profile[event].stored.is_about_waits());
        Error::refuse(&[(
            has_waits,
            "waits do not say which code runs most; leave out --waits, --wall, wait: and their events",
        )])?;
        let id = only_image(profile, &format!("{reader} takes"), messages)?;
        let is_own = |location| profile.function_at(location).image == id;
        let own = || profile.samples.iter().filter(|(sample, _)| is_own(sample.location));
        let event = only_event(own().map(|(sample, _)| &profile[sample.event]), reader)?;
        let binary = binary_of(profile, &profile[id], messages)?;
        if MachineCode::open(&binary.file).is_ok_and(|code| code.has_section(".note.bolt_info")) {
            return Err(Error::Usage(format!(
                "BOLT has rewritten {}, so its samples fit no other build; record the one from before",
                profile[id].path
            )));
        }

        let mut tally = Tally::default();
        own().for_each(|(_, weight)| tally += weight.raw);
        // Sessions may differ in their rates, so even a fixed period has to be weighed.
        let has_periods = own().all(|(sample, _)| profile[sample.event].has_periods());
        let in_samples = |some: Tally| match tally.period {
            1.. if has_periods => some.period as f64 / tally.period as f64 * tally.count as f64,
            _ => some.count as f64,
        };
        let mut functions = BTreeMap::<_, Samples>::new();
        for (sample, weight) in own() {
            let location = &profile[sample.location];
            let samples = functions.entry(location.function).or_default();
            *samples.entry(location.address).or_default() += in_samples(weight.raw);
        }
        Ok(Self { profile, image: &profile[id], binary, functions, event, tally })
    }

    /// The sampled functions whose bounds are known.
    pub(super) fn functions(&self) -> impl Iterator<Item = (&Function, &Samples)> {
        let all = self.functions.iter().map(|(&id, samples)| (&self.profile[id], samples));
        all.filter(|(function, _)| !function.is_remainder())
    }

    /// The file with the binary's debug data or full symbol table, if it has one.
    pub(super) fn debug_file(&self) -> Option<Found> {
        self.profile.files.debug_file(&self.image.stored, Some(&self.binary))
    }

    /// What may make the profile mislead, if `used` of the samples are in it, and the code of all but
    /// `explained` of the others is as `lack` says.
    pub(super) fn notes(&self, used: f64, explained: f64, lack: &str) -> Vec<String> {
        let (path, event) = (&self.image.path, &self.event.stored.name);
        let mut notes = self.profile.files.finder.take_notes();
        let used_share = used / self.tally.count as f64;
        let omitted = 100.0 * (1.0 - (used + explained) / self.tally.count as f64);
        if omitted >= NOTABLE_OMISSION {
            notes.push(format!("{omitted:.0}% of the samples of {path} are left out: {lack}"));
        }
        if let Some(library) = self.busy_library() {
            notes.push(format!(
                "only {path} is written, and much of its time is in {library}; name that alone for \
                 a profile of its own"
            ));
        }
        let worth = (self.tally.effective_count() * used_share).round();
        if worth < ENOUGH_SAMPLES {
            notes.push(format!(
                "the profile rests on {worth} samples, and fewer than {ENOUGH_SAMPLES} help \
                 little; select a longer time, or record with `operf -e CPU_CLOCK:9973hz`"
            ));
        }
        if !follows_execution(self.event) {
            notes.push(format!(
                "{event} does not say which code runs most, as the clock, cycles and instructions do"
            ));
        }
        notes
    }

    /// The busiest other binary, if it has over half as many samples.
    fn busy_library(&self) -> Option<&str> {
        let mut others = BTreeMap::<&str, u64>::new();
        for (sample, weight) in self.profile.samples.iter() {
            let image = &self.profile[self.profile.function_at(sample.location).image];
            if image.stored.kind == ImageKind::Binary && image.path != self.image.path {
                *others.entry(&image.path).or_default() += weight.raw.count;
            }
        }
        let (path, samples) = others.into_iter().max_by_key(|&(_, samples)| samples)?;
        (samples > self.tally.count / 2).then_some(path)
    }
}

/// The one that the `events` all count, whatever their rates.
fn only_event<'a>(
    events: impl Iterator<Item = &'a Event> + Clone,
    reader: &str,
) -> Result<&'a Event, Error> {
    let kinds: IndexSet<_> =
        events.clone().map(|event| (&event.stored.name, event.stored.unit_mask)).collect();
    events.clone().next().filter(|_| kinds.len() == 1).ok_or_else(|| {
        let words: IndexSet<_> = events.map(|event| format!("event:{}", event.name)).collect();
        Error::Usage(format!(
            "{reader} takes one event; add {}",
            Vec::from_iter(words).join(" or ")
        ))
    })
}

fn follows_execution(event: &Event) -> bool {
    let name = event.stored.name.to_uppercase();
    event.stored.clock || ["CYC", "CLK", "INST"].iter().any(|part| name.contains(part))
}

fn binary_of(profile: &Profile, image: &Image, messages: &mut dyn Write) -> Result<Found, Error> {
    let path = &image.path;
    if image.stored.kind != ImageKind::Binary {
        return Err(Error::Usage(format!("{path} is not a program or a library; name one")));
    }
    if let Some(binary) = profile.files.binary(&image.stored) {
        return Ok(binary);
    }
    let is_replaced = image.stored.paths.iter().any(|path| path.exists());
    let why = format!(
        "{path} {} since it was sampled, and its code is needed; give a copy of that build to \
         --image-path, or record again",
        if is_replaced { "has been replaced" } else { "has gone" }
    );
    Err(refusal(profile, why, messages))
}

/// A refusal for want of a file, after the notes on those that were found and did not match.
pub(super) fn refusal(profile: &Profile, why: String, messages: &mut dyn Write) -> Error {
    match write_notes(messages, profile.files.finder.take_notes()) {
        Ok(()) => Error::Usage(why),
        Err(error) => error.into(),
    }
}

/// Names the file that could not be read.
pub(super) fn unreadable(file: &Found, error: &libimage::Error) -> Error {
    Error::Usage(format!("{}: {error}", label(&file.path)))
}
