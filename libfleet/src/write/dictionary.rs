//! Giving entries their IDs, and sending each once an hour.

use rustc_hash::FxHashSet;

use crate::server::Encoder;
use crate::tables::entry::{Coded, id_of};
use crate::tables::{Labels, bucket};

/// Past this, all entries are sent again.
const MOST_REMEMBERED: usize = 100_000;

#[derive(Debug, Default)]
pub(super) struct Dictionary {
    /// The label set and the hour that entries are filed under.
    scope: (u64, u32),
    sent: FxHashSet<(u8, u64)>,
    /// Those that are still to be inserted.
    pub(super) rows: Encoder,
}

impl Dictionary {
    /// Files the next entries under these `labels` and this `bucket`. Gives the labels' ID, and
    /// whether that or the hour has changed.
    pub(super) fn file_under(&mut self, labels: &Labels, bucket: u32) -> (u64, bool) {
        let mut body = Encoder::default();
        labels.encode(&mut body);
        let scope = (id_of(&body.0), bucket::hour_of(bucket));
        let has_changed = std::mem::replace(&mut self.scope, scope) != scope;
        // Rows that are still here are those of an upload that was given up.
        if has_changed || !self.rows.0.is_empty() || self.sent.len() > MOST_REMEMBERED {
            (self.sent, self.rows) = Default::default();
        }
        (self.id(labels), has_changed)
    }

    pub(super) fn id<T: Coded>(&mut self, entry: &T) -> u64 {
        let mut body = Encoder::default();
        entry.encode(&mut body);
        let (id, (label_set, hour)) = (entry.id(&body.0), self.scope);
        if self.sent.insert((T::KIND, id)) {
            self.rows.u8(T::KIND).u64(label_set).u32(hour).u64(id).bytes(&body.0);
        }
        id
    }
}
