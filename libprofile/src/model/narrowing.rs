//! Selecting again among loaded samples, without reading them anew.

use std::ops::Range;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::owners::{UNKNOWN_OWNER, UNKNOWN_PROCESS};
use super::sample_list::{SampleList, SampleSums};
use super::{By, EventId, Grain, Labels, LabelsId, OwnerId, Profile, Sample};

/// A part of a profile, and how its samples are filed. CPUs and threads are always summed.
#[derive(Clone, Debug)]
pub(crate) struct Narrowing {
    pub(crate) event: EventId,
    pub(crate) pid: Option<u32>,
    pub(crate) steps: Option<Range<u32>>,
    /// What the profile was loaded by, or else commands or processes.
    pub(crate) by: By,
    /// No finer than the profile was loaded.
    pub(crate) grain: Grain,
    /// Whether steps of time stay apart.
    pub(crate) keeps_steps: bool,
}

/// A profile that was loaded with commands and processes, and can stand for any part of itself.
#[derive(Debug)]
pub(crate) struct Narrowable {
    /// Its samples and labels are those of the latest narrowing.
    profile: Profile,
    samples: SampleList,
    labels: Vec<Labels>,
    by: By,
    /// For each of `labels`, the owner that is named after its command.
    commands: Vec<OwnerId>,
    unknown_process: OwnerId,
    /// How many notes loading gave, since each weighing adds its own again.
    loaded_notes: usize,
}

impl Narrowable {
    pub(crate) fn new(mut profile: Profile) -> Self {
        let labels = std::mem::take(&mut profile.labels);
        let mut names: IndexSet<&str, FxBuildHasher> = IndexSet::default();
        let mut owner_named = |name| OwnerId::at(profile.owners.len() + names.insert_full(name).0);
        let unknown_process = owner_named(UNKNOWN_PROCESS);
        let commands = labels.iter().map(|labels| match labels.command.as_str() {
            "" => owner_named(UNKNOWN_OWNER),
            command => owner_named(command),
        });
        let commands = commands.collect();
        profile.owners.extend(names.into_iter().map(String::from));
        let (samples, by) = (std::mem::take(&mut profile.samples), profile.by);
        let loaded_notes = profile.notes_on_reading.len();
        Self { profile, samples, labels, by, commands, unknown_process, loaded_notes }
    }

    /// The profile that a query for just that part would have loaded. Its coverage, its losses
    /// and its other notes remain those of the whole.
    pub(crate) fn narrow(&mut self, part: &Narrowing) -> &mut Profile {
        let mut labels: IndexSet<Labels, FxBuildHasher> = IndexSet::default();
        let new_labels = Vec::from_iter(
            (0..self.labels.len())
                .map(|index| Some(LabelsId::at(labels.insert_full(self.refiled(index, part)?).0))),
        );
        let mut sums = SampleSums::default();
        for (sample, weight) in self.samples.of(part.event) {
            let is_in_time = part.steps.as_ref().is_none_or(|steps| steps.contains(&sample.step));
            if let Some(labels) = new_labels[sample.labels.index()]
                && is_in_time
            {
                let step = if part.keeps_steps { sample.step } else { 0 };
                sums.add(Sample { labels, step, ..sample }, weight.raw);
            }
        }

        let profile = &mut self.profile;
        (profile.by, profile.grain) = (part.by, part.grain);
        profile.labels = labels.into_iter().collect();
        profile.samples = sums.finish();
        profile.events.iter_mut().for_each(|event| event.yardstick = None);
        profile.sum_events();
        profile.weigh();
        profile.notes_on_reading.truncate(self.loaded_notes);
        profile
    }

    /// What becomes of one of the loaded labels, unless its samples are left out.
    fn refiled(&self, index: usize, part: &Narrowing) -> Option<Labels> {
        let Labels { host, owner, process, wait, .. } = self.labels[index];
        let pid = process.map(|process| self.profile.processes[&process].stored.pid);
        let owner = match part.by {
            by if by == self.by => owner,
            By::Process => process.or(Some(self.unknown_process)),
            _ => Some(self.commands[index]),
        };
        (part.pid.is_none() || part.pid == pid).then(|| Labels {
            host,
            owner,
            process: None,
            command: String::new(),
            cgroup: String::new(),
            tgid: None,
            tid: None,
            cpu: None,
            wait,
            asker: None,
        })
    }
}
