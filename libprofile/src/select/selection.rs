//! The profile specification language. Different tags must all match; a tag's list is a choice.

use std::ops::Range;
use std::path::{Path, PathBuf};

use jiff::Zoned;
use libfleet::Labels;
use libstore::{
    ALL_TIME, Context, Event, Host, Image, ImageKind, Process, Sampling, ThreadState, Time,
};

use super::event_name::names_event;
use super::fleet::{BUILT_IN_LABELS, FleetSelection};
use super::pattern::Patterns;
use super::process::{ProcessSelection, Verdict};
use super::{Container, StackSelection, Timing, WaitKind, container_of, pod_of, time, unit_of};
use crate::Error;
use crate::escape::label;

/// One profile, or two to compare.
#[derive(Debug)]
#[non_exhaustive]
pub struct Specification {
    /// The only profile, or the new one.
    pub selection: Selection,
    /// The old side of a differential profile.
    pub baseline: Option<Selection>,
}

impl Specification {
    /// Reads `words`, or `common { old } { new }`, on top of `base`.
    pub fn parse(words: &[String], base: Selection) -> Result<Self, Error> {
        let words: Vec<&str> = words
            .iter()
            .flat_map(|word| if word == "{}" { vec!["{", "}"] } else { vec![word.as_str()] })
            .collect();
        let is_brace = |word: &&str| matches!(*word, "{" | "}");
        let braces: String = words.iter().copied().filter(is_brace).collect();
        let parts: Vec<&[&str]> = words.split(is_brace).collect();
        match (braces.as_str(), &parts[..]) {
            ("", _) => Ok(Self { selection: base.with(&words)?, baseline: None }),
            ("{}{}", [_, [], [], [_, ..], []]) => Err(Error::Usage(
                "the first pair of braces is empty; it must select the old profile".into(),
            )),
            ("{}{}", [common, old, [], new, []]) => {
                let common = base.with(common)?;
                let (mut old, mut selection) = (common.clone().with(old)?, common.with(new)?);
                // `wait:` on one side makes both about waits.
                let widest = old.timing.max(selection.timing);
                (old.timing, selection.timing) = (widest, widest);
                Ok(Self { baseline: Some(old), selection })
            }
            _ => Err(Error::Usage(
                "a differential profile is written `COMMON { OLD } { NEW }`, with spaces around \
                 the braces"
                    .into(),
            )),
        }
    }

    /// The specification of a tool that cannot compare.
    pub fn single(self) -> Result<Selection, Error> {
        Error::refuse(&[(self.baseline.is_some(), "only opreport compares two profiles")])?;
        Ok(self.selection)
    }
}

/// Which samples are wanted. An empty list selects everything.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Archives to read in place of the session directory.
    pub archives: Vec<PathBuf>,
    /// Sessions by name or path.
    pub sessions: Vec<String>,
    pub(super) fleet: FleetSelection,
    pub(crate) excluded_sessions: Vec<String>,
    /// The earliest time, as it was typed.
    pub since: Option<String>,
    /// The end of the time, as it was typed.
    pub until: Option<String>,
    /// Leaves out the libraries and the kernel where they were separated under an application.
    pub exclude_dependent: bool,
    /// Whether it is about waits.
    pub timing: Timing,
    /// Whether those of idle threads are shown like any others.
    pub with_idle: bool,
    /// The functions that its stacks must pass through, or must not.
    pub stacks: StackSelection,
    pub(crate) wait_kinds: Vec<WaitKind>,
    /// Whether a program's path selects its time in the kernel and libraries, separated or not.
    pub(crate) takes_callees: bool,
    /// Whether it is for a tool that has no use for a program's other binaries.
    pub(crate) wants_one_binary: bool,
    pub(super) is_for_copying: bool,
    /// The words that narrow it, for the message when nothing matches.
    pub(crate) filters: Vec<String>,
    pub(crate) processes: ProcessSelection,
    pub(super) binaries: Patterns,
    pub(super) images: Patterns,
    libraries: Patterns,
    excluded_images: Patterns,
    pub(super) applications: Patterns,
    /// The same, as they were typed.
    pub(super) application_words: Vec<String>,
    pub(super) commands: Patterns,
    cgroups: Patterns,
    units: Patterns,
    containers: Patterns,
    pods: Patterns,
    hosts: Patterns,
    pub(super) events: Vec<String>,
    counts: Vec<u64>,
    unit_masks: Vec<u64>,
    cpus: Vec<u64>,
    tgids: Vec<u64>,
    tids: Vec<u64>,
}

/// Whether a selection looks at each of a sample's attributes.
#[derive(Clone, Copy)]
pub(crate) struct Criteria {
    /// With the application that it may be filed under.
    pub(crate) image: bool,
    pub(crate) application: bool,
    pub(crate) command: bool,
    pub(crate) cgroup: bool,
    pub(crate) cpu: bool,
    pub(crate) thread: bool,
    pub(crate) process: bool,
}

/// All that a specification can ask about a sample, apart from its event and time.
#[derive(Clone, Copy)]
pub struct SampleAttributes<'a> {
    pub(crate) host: &'a Host,
    /// Only a fleet's hosts have any.
    pub(crate) labels: Option<&'a Labels>,
    pub(crate) image: &'a Image,
    pub(crate) context: &'a Context,
    pub(crate) process: Option<&'a Process>,
}

impl<'a> SampleAttributes<'a> {
    /// Those of samples whose leaf lies in `image`.
    pub fn new(host: &'a Host, image: &'a Image, context: &'a Context) -> Self {
        Self { host, labels: None, image, context, process: None }
    }

    /// The same, of samples whose process is known.
    pub fn with_process(self, process: &'a Process) -> Self {
        Self { process: Some(process), ..self }
    }

    /// The application that `--separate` files the image under, if it does. Waits always are.
    pub(crate) fn separated_under(self) -> Option<&'a Path> {
        use ImageKind::{Bpf, HiddenKernel, Kernel, Module};
        let separated = match self.image.kind {
            Kernel | Module | Bpf | HiddenKernel => self.context.separate_kernel,
            _ => self.context.separate_libraries || ThreadState::is_image(self.image),
        };
        let application = self.context.application.as_path();
        (separated && application != Path::new("")).then_some(application)
    }
}

impl Selection {
    fn with(mut self, words: &[&str]) -> Result<Self, Error> {
        for (index, &word) in words.iter().enumerate() {
            // A URL may hold a password, which the message below would repeat.
            if let Some(urls) = word.strip_prefix("fleet:") {
                self.fleet.set_servers(urls)?;
                continue;
            }
            let fault = |fault| Error::Specification { word: word.into(), fault };
            let tagged = match word.split_once(':') {
                Some((tag, value)) => self.add_tagged(tag, value).map_err(fault)?,
                None => false,
            };
            if tagged && words[..index].contains(&word) {
                return Err(fault("it is given twice".into()));
            }
            if !tagged {
                self.binaries.add_path(word);
            }
            let places =
                ["archive:", "session:", "session-exclude:", "since:", "until:", "sample-hosts:"];
            if !places.iter().any(|tag| word.starts_with(tag)) {
                self.filters.push(word.into());
            }
        }
        Ok(self)
    }

    /// Returns whether `tag` is one.
    fn add_tagged(&mut self, tag: &str, value: &str) -> Result<bool, String> {
        let list = || value.split(',').filter(|item| !item.is_empty());
        let chosen = || list().filter(|_| value != "all");
        let numbers = || chosen().map(number).collect::<Result<Vec<_>, _>>();
        let paths = |patterns: &mut Patterns| list().for_each(|item| patterns.add_path(item));
        let names = |patterns: &mut Patterns| list().for_each(|item| patterns.add(item));
        match tag {
            "archive" if Path::new(value).exists() => self.archives.push(value.into()),
            "archive" => self.archives.extend(list().map(PathBuf::from)),
            "session" => self.sessions.extend(list().map(String::from)),
            "session-exclude" => self.excluded_sessions.extend(list().map(String::from)),
            "since" => self.since = Some(value.into()),
            "until" => self.until = Some(value.into()),
            "image" => paths(&mut self.images),
            "lib-image" => paths(&mut self.libraries),
            "image-exclude" => paths(&mut self.excluded_images),
            "app" => {
                paths(&mut self.applications);
                self.application_words.extend(list().map(String::from));
            }
            "comm" => names(&mut self.commands),
            "cgroup" => names(&mut self.cgroups),
            "unit" => names(&mut self.units),
            "container" => names(&mut self.containers),
            "pod" => names(&mut self.pods),
            "host" => names(&mut self.hosts),
            "label" => match value.split_once('=').ok_or("it is written label:KEY=VALUE")? {
                (key, value) if BUILT_IN_LABELS.contains(&key) => {
                    return self.add_tagged(key, value);
                }
                (key, value) => self.fleet.add_label(key.parse()?, value),
            },
            "sample-hosts" => self.fleet.set_most_hosts(value)?,
            "pid" => self.processes.pids.extend(numbers()?),
            "user" => names(&mut self.processes.users),
            // Arguments have commas of their own, and half of a list would match too much.
            "cmdline" => self.processes.command_lines.add_words(value),
            // The name of a raw event has commas of its own.
            "event" if value != "all" => {
                self.events.extend(list().chain([value]).map(String::from))
            }
            "event" => {}
            "wait" => {
                self.wait_kinds
                    .extend(chosen().map(WaitKind::parse).collect::<Result<Vec<_>, _>>()?);
                self.with_idle |= value == "all";
                if self.wait_kinds.contains(&WaitKind::Running) {
                    self.timing = Timing::Wall;
                } else if self.timing == Timing::Sampled {
                    self.timing = Timing::Waits;
                }
            }
            "count" => self.counts.extend(numbers()?),
            "unit-mask" => self.unit_masks.extend(numbers()?),
            "cpu" => self.cpus.extend(numbers()?),
            "tgid" => self.tgids.extend(numbers()?),
            "tid" => self.tids.extend(numbers()?),
            _ => return Ok(false),
        }
        list().next().map(|_| true).ok_or_else(|| "it needs a value after the colon".into())
    }

    /// Whether a time was given.
    pub fn is_timed(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    /// Whether it leaves out some of the samples of the events that it selects.
    pub(crate) fn divides_events(&self) -> bool {
        let chooses_events = |word: &String| {
            ["event:", "count:", "unit-mask:"].iter().any(|tag| word.starts_with(tag))
        };
        self.is_timed()
            || self.exclude_dependent
            || !self.stacks.is_empty()
            || !self.filters.iter().all(chooses_events)
    }

    /// Whether it chooses by binary, which a table of totals takes more widely.
    pub(crate) fn names_binaries(&self) -> bool {
        !(self.binaries.is_empty() && self.images.is_empty() && self.excluded_images.is_empty())
    }

    /// Whether it selects by something that is only recorded under `--separate`.
    pub(crate) fn needs_separation(&self) -> bool {
        !(self.cpus.is_empty() && self.tgids.is_empty() && self.tids.is_empty())
    }

    /// Whether it chooses among machines by their names.
    pub(crate) fn names_hosts(&self) -> bool {
        !self.hosts.is_empty()
    }

    /// Which of a sample's attributes [`Self::admits`] looks at, beside its host.
    pub(crate) fn criteria(&self) -> Criteria {
        Criteria {
            image: self.names_binaries() || !self.libraries.is_empty() || self.exclude_dependent,
            application: !self.applications.is_empty(),
            command: !self.commands.is_empty(),
            cgroup: [&self.cgroups, &self.units, &self.containers, &self.pods]
                .iter()
                .any(|it| !it.is_empty()),
            cpu: !self.cpus.is_empty(),
            thread: !(self.tgids.is_empty() && self.tids.is_empty()),
            process: !self.processes.is_empty(),
        }
    }

    /// Whether one of its times counts from the session's start or end.
    pub(crate) fn counts_from_session(&self) -> bool {
        [&self.since, &self.until].into_iter().flatten().any(|text| time::counts_from_session(text))
    }

    /// The range of time that it selects. What counts from an unknown `session` is left open.
    pub(crate) fn range(&self, session: Option<Range<Time>>) -> Result<Range<Time>, Error> {
        // Finding the time zone walks its whole database.
        if self.since.is_none() && self.until.is_none() {
            return Ok(ALL_TIME);
        }
        time::range(self.since.as_deref(), self.until.as_deref(), &Zoned::now(), session)
    }

    /// Whether it selects this event.
    pub fn admits_event(&self, event: &Event) -> bool {
        let count = match event.sampling {
            Sampling::Period(count) | Sampling::Rate(count) => Some(count),
            Sampling::ReadWith(_) => None,
        };
        let named = |name: &String| names_event(name, event);
        (self.events.is_empty() || self.events.iter().any(named))
            && self.timing.admits(event, self.is_for_copying || !self.events.is_empty())
            && listed(&self.counts, count)
            && listed(&self.unit_masks, Some(event.unit_mask))
    }

    /// Whether it selects anything of this machine.
    pub fn admits_host(&self, host: &Host) -> bool {
        self.hosts.is_empty() || self.hosts.matches(&host.name)
    }

    /// Whether it selects such samples, if their event and time are selected.
    pub fn admits(&self, attributes: SampleAttributes) -> bool {
        self.admits_in_some_process(attributes)
            && self.processes.judge(attributes.process) == Verdict::Selected
    }

    /// The same, if their process is selected too.
    pub(crate) fn admits_in_some_process(&self, attributes: SampleAttributes) -> bool {
        self.admits_host(attributes.host)
            && self.admits_image(attributes)
            && self.admits_context(attributes.context)
    }

    /// The image's label to show: the one that was asked for, else the earliest.
    pub(crate) fn path_of<'a>(&self, image: &'a Image) -> &'a Path {
        let asked = |path: &&PathBuf| {
            [&self.binaries, &self.images, &self.libraries].iter().any(|p| p.matches_path(path))
        };
        image.paths.iter().find(asked).or(image.paths.first()).map_or(Path::new(""), |path| path)
    }

    fn admits_image(&self, attributes: SampleAttributes) -> bool {
        // A thread's time is whole only if all of it goes by its application, as its waits do.
        let (paths, under) = match self.timing {
            Timing::Wall => (std::slice::from_ref(&attributes.context.application), None),
            _ => (&attributes.image.paths[..], attributes.separated_under()),
        };
        let image = |patterns: &Patterns| paths.iter().any(|path| patterns.matches_path(path));
        let application = |patterns: &Patterns| {
            under.map_or_else(|| image(patterns), |path| patterns.matches_path(path))
                || self.takes_callees && patterns.matches_path(&attributes.context.application)
        };
        let either = |patterns| image(patterns) || application(patterns);
        let dependent = !ThreadState::is_image(attributes.image)
            && under.is_some_and(|under| paths.iter().all(|path| path != under));
        (self.binaries.is_empty() || either(&self.binaries))
            && (self.images.is_empty() || application(&self.images))
            && (self.libraries.is_empty() || image(&self.libraries))
            && !either(&self.excluded_images)
            && !(dependent && self.exclude_dependent)
    }

    fn admits_context(&self, context: &Context) -> bool {
        let in_cgroup = || {
            let mut within = Path::new(&context.cgroup).ancestors().map(label);
            within.any(|path| {
                let bare = path.trim_start_matches('/');
                [&path, bare, &format!("{path}/")].iter().any(|path| self.cgroups.matches(path))
            })
        };
        let in_unit = || {
            label(&context.cgroup).split('/').any(|unit| {
                let service = unit.strip_suffix(".service");
                (unit.ends_with(".slice") || unit_of(unit).is_some()) && self.units.matches(unit)
                    || service.is_some_and(|name| self.units.matches(name))
            })
        };
        let in_container = || match container_of(&label(&context.cgroup)) {
            Some(Container::Id(id)) => self.containers.begins(id) || self.containers.matches(id),
            Some(Container::Name(name)) => self.containers.matches(name),
            None => false,
        };
        let in_pod = || {
            let pod = pod_of(&label(&context.cgroup));
            pod.is_some_and(|id| self.pods.begins(&id) || self.pods.matches(&id))
        };
        (self.applications.is_empty() || self.applications.matches_path(&context.application))
            && (self.commands.is_empty() || self.commands.matches(&label(&context.command)))
            && (self.cgroups.is_empty() || in_cgroup())
            && (self.units.is_empty() || in_unit())
            && (self.containers.is_empty() || in_container())
            && (self.pods.is_empty() || in_pod())
            && listed(&self.cpus, context.cpu.map(u64::from))
            && listed(&self.tgids, context.thread.map(|(process, _)| process.into()))
            && listed(&self.tids, context.thread.map(|(_, thread)| thread.into()))
    }
}

fn listed(list: &[u64], value: Option<u64>) -> bool {
    list.is_empty() || value.is_some_and(|value| list.contains(&value))
}

fn number(text: &str) -> Result<u64, String> {
    let lower = text.to_ascii_lowercase();
    let parsed = match lower.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => lower.trim_end_matches("hz").parse(),
    };
    parsed.map_err(|_| format!("{text:?} is neither a number nor `all`"))
}
