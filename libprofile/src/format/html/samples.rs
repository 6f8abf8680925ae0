//! All the samples of a page's profiles, over one tree of named frames.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexSet;
use libstore::Stack;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use super::Page;
use super::rows::{Key, LineNumber, Place, Row, merge};
use super::tracks::{Series, Track};
use super::tree::{Node, ROOT, ancestry};
use crate::lists::Lists;
use crate::model::{FunctionId, LabelsId, Line, LocationId, Profile, Sample, TreeSet};
use crate::view::{
    CallNodes, FrameKind, FrameNames, Stem, marks, renamed_processes, renamed_roots, root,
};

/// The frame that stands for those which were left out.
pub(super) const FOLDED: u32 = 1;
pub(super) const UNKNOWN_PROCESS: u32 = 0;
pub(super) const OTHER_PROCESSES: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    /// The page's own two frames, which no name in a profile can be taken for.
    Page,
    Label,
    Wait,
    User,
    Kernel,
    Runtime,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Frame {
    pub(super) name: Arc<str>,
    pub(super) image: u32,
    pub(super) kind: Kind,
}

/// The rows of one series.
pub(super) struct Side {
    pub(super) rows: Vec<Row>,
    pub(super) steps: usize,
}

/// A line of source, and what finds its text.
pub(super) struct SourceLine<'p> {
    pub(super) frame: u32,
    pub(super) line: &'p Line,
    pub(super) profile: &'p Profile,
    pub(super) function: FunctionId,
}

#[derive(Default)]
pub(super) struct Samples<'p> {
    pub(super) images: IndexSet<String, FxBuildHasher>,
    pub(super) frames: IndexSet<Frame, FxBuildHasher>,
    tree: TreeSet<Node>,
    pub(super) processes: IndexSet<&'p str, FxBuildHasher>,
    pub(super) lines: Vec<SourceLine<'p>>,
    line_numbers: FxHashMap<(u32, &'p Line), LineNumber>,
    /// Each track's new series, and then its old one.
    pub(super) sides: Vec<Side>,
    /// Set in a comparison, where a library may have changed its name with its version.
    omits_images: bool,
}

/// What a frame is in its stack.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Root,
    /// The kind of a wait.
    Wait,
    Other,
}

/// What the page calls the things of one series.
#[derive(Default)]
struct Names<'p> {
    own: FrameNames,
    /// The page's frame for each of `own`.
    frames: Vec<Option<u32>>,
    /// The node that the stacks of each hang from.
    stems: FxHashMap<Stem, u32>,
    /// By the profile's labels.
    processes: FxHashMap<LabelsId, u32>,
    renamed_roots: BTreeMap<String, String>,
    renamed_processes: BTreeMap<&'p str, &'p str>,
    /// Set for an old profile, whose lines are those of another build.
    omits_lines: bool,
}

impl<'p> Samples<'p> {
    pub(super) fn gather(page: &Page, tracks: &[Track<'p>]) -> Self {
        let mut samples = Self { omits_images: page.old.is_some(), ..Self::default() };
        samples.images.insert(String::new());
        for name in ["all", "[folded]"] {
            samples.frames.insert(Frame { name: name.into(), image: 0, kind: Kind::Page });
        }
        samples.tree.insert(None, Node { parent: ROOT, frame: ROOT });
        samples.processes.extend(["(unknown process)", "(other processes)"]);
        for Track { new, old } in tracks {
            let Some(old) = old else {
                samples.add(new, Names::default());
                continue;
            };
            // The new side may have the last moment of a process that was restarted.
            let roots = renamed_roots((old.profile, &old.events), (new.profile, &new.events));
            let processes = renamed_processes(old.profile, new.profile);
            let names = |omits_lines| Names {
                renamed_roots: roots.clone(),
                renamed_processes: processes.clone(),
                omits_lines,
                ..Names::default()
            };
            samples.add(new, names(false));
            samples.add(old, names(true));
        }
        samples
    }

    pub(super) fn nodes(&self) -> &[Node] {
        self.tree.nodes()
    }

    fn add(&mut self, series: &Series<'p>, mut names: Names<'p>) {
        let profile = series.profile;
        let (at, mut calls) = (names.own.of_locations(profile), CallNodes::new(&profile.calls));
        let own = series.events.iter().flat_map(|&event| profile.samples.of(event));
        let length = series.events.iter().map(|&event| profile.samples.rows_of(event).len());
        let mut rows = Vec::with_capacity(length.sum());
        // A stack's steps follow each other, so it is named once.
        let mut last: Option<(Sample, Key)> = None;
        for (sample, weight) in own {
            let stack = Sample { step: 0, ..sample };
            let known = last.filter(|(other, _)| *other == stack).map(|(_, key)| key);
            let key = known.unwrap_or_else(|| {
                let node = self.node_of((profile, &stack), (&at, &mut calls), &mut names);
                self.key_of(profile, &stack, node, &mut names)
            });
            last = Some((stack, key));
            let (key, raw) =
                (Key { step: (sample.step / series.stride) as u16, ..key }, weight.raw);
            rows.push(if series.is_by_period {
                Row { key, value: raw.period, count: raw.count }
            } else {
                Row { key, value: raw.count, count: 0 }
            });
        }
        merge(&mut rows);
        self.sides.push(Side { rows, steps: series.steps().count() });
    }

    /// Where a sample's stack ends. `at` has the frames of each location.
    fn node_of(
        &mut self,
        (profile, sample): (&Profile, &Sample),
        (at, calls): (&Lists, &mut CallNodes),
        names: &mut Names,
    ) -> u32 {
        let stem = self.stem(profile, sample, names);
        let mut node = calls.find(stem, sample.caller).0.unwrap_or(stem);
        let mut enter = |location: LocationId| {
            for &own in at[location.index()].iter().rev() {
                node = self.child(node, own, Role::Other, names);
            }
            node
        };
        calls.complete(stem, &mut enter);
        enter(sample.location)
    }

    fn stem(&mut self, profile: &Profile, sample: &Sample, names: &mut Names) -> u32 {
        let stem = Stem::of(profile, sample);
        if let Some(&known) = names.stems.get(&stem) {
            return known;
        }
        let owner = names.own.label(root(profile, sample));
        let mut node = self.child(ROOT, owner, Role::Root, names);
        for (depth, mark) in Vec::from_iter(marks(profile, sample)).iter().rev().enumerate() {
            let is_wait = depth == 0 && profile[sample.labels].wait.is_some();
            let role = if is_wait { Role::Wait } else { Role::Other };
            node = self.child(node, names.own.label(mark), role, names);
        }
        *names.stems.entry(stem).or_insert(node)
    }

    /// The node under `parent` for one of the series' `own` frames.
    #[inline]
    fn child(&mut self, parent: u32, own: u32, role: Role, names: &mut Names) -> u32 {
        let known = names.frames.get(own as usize).copied().flatten();
        let frame = known.unwrap_or_else(|| self.frame(own as usize, role, names));
        self.tree.insert(Some(parent as usize), Node { parent, frame }) as u32
    }

    fn key_of(
        &mut self,
        profile: &'p Profile,
        sample: &Sample,
        node: u32,
        names: &mut Names<'p>,
    ) -> Key {
        let process = *names.processes.entry(sample.labels).or_insert_with(|| {
            profile[sample.labels].process.map_or(UNKNOWN_PROCESS, |process| {
                let name = profile[process].as_str();
                let name = names.renamed_processes.get(name).unwrap_or(&name);
                self.processes.insert_full(name).0 as u32
            })
        });
        Key {
            step: 0,
            process,
            place: Place::at(node),
            line: if names.omits_lines { None } else { self.line(profile, sample, node) },
            is_unnamed: profile.function_at(sample.location).symbol.is_none(),
            is_cut: sample.stack > Stack::Complete,
        }
    }

    fn frame(&mut self, own: usize, role: Role, names: &mut Names) -> u32 {
        let named = &names.own.list[own];
        let renamed = names.renamed_roots.get(&*named.name).filter(|_| role == Role::Root);
        let name = renamed.map_or_else(|| named.name.clone(), |name| name.as_str().into());
        let kind = match named.kind {
            FrameKind::Label if role == Role::Wait => Kind::Wait,
            FrameKind::Label => Kind::Label,
            FrameKind::User => Kind::User,
            FrameKind::Kernel => Kind::Kernel,
            FrameKind::Runtime => Kind::Runtime,
        };
        let image = if self.omits_images { "" } else { &named.image };
        let image = self.images.insert_full(image.into()).0 as u32;
        names.frames.resize(names.own.list.len(), None);
        *names.frames[own].insert(self.frames.insert_full(Frame { name, image, kind }).0 as u32)
    }

    /// The hot line of a sample whose stack ends at `leaf`.
    fn line(&mut self, profile: &'p Profile, sample: &Sample, leaf: u32) -> Option<LineNumber> {
        let (function, line) = profile.hot_line(sample)?;
        // Each location is a frame, below which come those that are inlined in it.
        let mut frames_below = 0;
        for location in profile.stack(sample).map(|location| &profile[location]) {
            frames_below += location.inlined.len();
            if location.function == function {
                break;
            }
            frames_below += 1;
        }
        let frame = self.nodes()[ancestry(self.nodes(), leaf).nth(frames_below)? as usize].frame;
        Some(*self.line_numbers.entry((frame, line)).or_insert_with(|| {
            self.lines.push(SourceLine { frame, line, profile, function });
            LineNumber::at(self.lines.len() - 1)
        }))
    }
}
