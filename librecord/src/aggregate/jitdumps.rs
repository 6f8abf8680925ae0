//! The jitdumps that name a process's generated code: its own, and those of its ancestors.

use std::iter;
use std::path::Path;
use std::sync::Arc;

use crate::model::{Code, CodeId, Sighting};

/// Generated code keeps the names of no more ancestors than this.
pub(super) const MOST_GENERATIONS: usize = 8;

pub(super) struct Jitdump {
    /// The anonymous code that it describes.
    describes: CodeId,
    pub(super) code: Arc<Code>,
    pub(super) sighting: Sighting,
    /// What it places after this time is not in this process: it is an ancestor's, which forked.
    pub(super) until: u64,
    /// It describes what this one does not.
    inherited: Option<Arc<Jitdump>>,
}

impl Jitdump {
    /// This one and those behind it.
    pub(super) fn lineage(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |dump| dump.inherited.as_deref())
    }

    fn is_own(&self) -> bool {
        self.until == u64::MAX
    }

    /// This one alone, for other code.
    fn describing(&self, code: &Code, until: u64) -> Self {
        Self {
            describes: code.id,
            code: self.code.clone(),
            sighting: self.sighting.clone(),
            until: self.until.min(until),
            inherited: None,
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Jitdumps {
    /// The process's own, or else the nearest that it inherited.
    nearest: Option<Arc<Jitdump>>,
    /// The same for reused addresses, of which no dump from before their reuse tells.
    of_reused: Option<Arc<Jitdump>>,
}

impl Jitdumps {
    pub(super) fn is_empty(&self) -> bool {
        self.nearest.is_none() && self.of_reused.is_none()
    }

    pub(super) fn of(&self, code: CodeId) -> Option<&Jitdump> {
        let dumps = [self.nearest.as_deref(), self.of_reused.as_deref()];
        dumps.into_iter().flatten().find(|dump| dump.describes == code)
    }

    /// Whether the process lacks a dump of its own, and `path` is none of those that it inherited.
    pub(super) fn would_take(&self, path: &Path) -> bool {
        let mut known = self.nearest.iter().flat_map(|dump| dump.lineage());
        !known.any(|dump| dump.is_own() || *dump.code.label == *path)
    }

    /// Makes `dump` the process's own, which describes its `anonymous` code.
    pub(super) fn adopt(&mut self, dump: Arc<Code>, sighting: Sighting, anonymous: &Code) {
        let (describes, inherited) = (anonymous.id, self.nearest.take());
        let dump = Jitdump { describes, code: dump, sighting, until: u64::MAX, inherited };
        self.nearest = Some(Arc::new(dump));
    }

    /// Lets the process's own dump name its `reused` addresses too.
    pub(super) fn describe_reused(&mut self, reused: &Code) {
        if let Some(own) = self.nearest.as_deref().filter(|dump| dump.is_own())
            && !self.of_reused.as_deref().is_some_and(Jitdump::is_own)
        {
            self.of_reused = Some(Arc::new(own.describing(reused, u64::MAX)));
        }
    }

    /// What a child that was forked at `time` has of these, for its own code.
    pub(super) fn for_child(&self, time: u64, anonymous: &Code, reused: Option<&Code>) -> Self {
        let nearest = self.nearest.as_deref().filter(|it| it.lineage().count() <= MOST_GENERATIONS);
        let with_lineage = |dump: &Jitdump| Jitdump {
            inherited: dump.inherited.clone(),
            ..dump.describing(anonymous, time)
        };
        let of_reused = self.of_reused.as_deref().zip(reused);
        Self {
            nearest: nearest.map(with_lineage).map(Arc::new),
            of_reused: of_reused.map(|(dump, reused)| Arc::new(dump.describing(reused, time))),
        }
    }
}
