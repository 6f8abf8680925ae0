//! What the server must tell apart for a query. Every column less makes its answer smaller.

use libfleet::read::{Column, Contents};

use crate::select::Selection;
use crate::{By, Frames, Grain, Merge, Query};

/// What is known of the samples that a query reads.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) contents: Contents,
    pub(super) has_waits: bool,
    pub(super) grain: Grain,
}

impl Shape {
    /// The column of the callers that `query` needs, if it needs any.
    pub(super) fn callers(self, query: &Query) -> Option<Column> {
        // Even the leaf of a wait is among its callers.
        if query.shows_native_stacks() || !query.selection.stacks.is_empty() || self.has_waits {
            return Some(Column::Stack);
        }
        let needs_runtimes = match query.frames() {
            Frames::Native => false,
            Frames::Mixed => self.contents.has(Contents::SOURCE_FRAMES),
            Frames::Runtime => true,
        };
        needs_runtimes.then_some(Column::RuntimeStack)
    }

    /// Those of the samples that `query` shows, apart from their time.
    pub(super) fn shown(self, query: &Query) -> Vec<Column> {
        let (by, callers) = (Some(query.by).filter(|_| !query.load_only), self.callers(query));
        let shows_leaves = self.grain > Grain::Image && query.frames() != Frames::Runtime;
        let files_under_applications = by == Some(By::Image)
            && !query.naming.merges(Merge::Lib)
            && (self.has_waits || self.contents.has(Contents::SEPARATED_IMAGES));
        let has_threads = self.contents.has(Contents::SEPARATED_THREADS);
        let by_cgroup = matches!(by, Some(By::Cgroup | By::Unit | By::Container | By::Pod));
        let mut columns = chosen([
            (Column::Event, true),
            (Column::Image, !query.load_only || self.grain > Grain::Image || callers.is_some()),
            (Column::Place, shows_leaves || callers == Some(Column::Stack)),
            (Column::Host, by == Some(By::Host) || query.labels),
            (Column::LabelSet, matches!(by, Some(By::Label(_)))),
            (Column::Application, by == Some(By::App) || files_under_applications),
            // The kind of a wait may follow from its thread's name.
            (Column::Command, by == Some(By::Comm) || query.labels || self.has_waits),
            (Column::Cgroup, by_cgroup || query.labels),
            (Column::Thread, has_threads),
            (Column::Cpu, has_threads),
            (Column::Heaviest, self.has_waits),
        ]);
        columns.extend(callers);
        columns.extend(self.of_processes().into_iter().filter(|_| query.needs_processes()));
        columns
    }

    /// Those that `selection` and the notes on its pitfalls look at, beside the host and the event.
    pub(super) fn judged(self, selection: &Selection) -> Vec<Column> {
        let criteria = selection.criteria();
        let mut columns = chosen([
            (Column::Image, criteria.image),
            (Column::Application, criteria.image || criteria.application || criteria.command),
            // An application may be named by the link that it was started through.
            (Column::Command, criteria.command || criteria.application),
            (Column::Cgroup, criteria.cgroup),
            (Column::Thread, criteria.thread),
            (Column::Cpu, criteria.cpu),
        ]);
        columns.extend(self.of_processes().into_iter().filter(|_| criteria.process));
        columns
    }

    /// Those from which processes are described. In format 1 a separated context is all there is.
    pub(super) fn of_processes(self) -> Vec<Column> {
        let has_threads = self.contents.has(Contents::SEPARATED_THREADS);
        let of_contexts = [Column::Application, Column::Command, Column::Thread];
        let mut columns = vec![Column::Host, Column::Process, Column::Latest];
        columns.extend(of_contexts.into_iter().filter(|_| has_threads));
        columns
    }
}

fn chosen<const N: usize>(columns: [(Column, bool); N]) -> Vec<Column> {
    columns.into_iter().filter(|&(_, is_needed)| is_needed).map(|(column, _)| column).collect()
}
