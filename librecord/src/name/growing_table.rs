//! The symbols of a file that its process keeps adding to, which are saved as they are read.

use std::sync::Arc;

use crate::model::{Code, Symbols};

#[derive(Default)]
pub(super) struct GrowingTable {
    /// How many parts were ever read. It is the table's rank in the store.
    parts: u64,
    /// The number of the part that the table begins with. A file may be written anew.
    first_part: u64,
    /// The last part that the store has, unless it has none since the first.
    saved_part: Option<u64>,
    /// The parts after that one.
    unsaved: Vec<u8>,
}

impl GrowingTable {
    /// Adds a part. A first one takes the place of all before it.
    pub(super) fn add(&mut self, part: &[u8], is_first: bool) {
        self.parts += 1;
        if is_first {
            (self.first_part, self.saved_part, self.unsaved) = (self.parts, None, Vec::new());
        }
        self.unsaved.extend_from_slice(part);
    }

    /// Whether a store whose table has `rank` lacks parts that are no longer in hand.
    pub(super) fn is_lost(&self, rank: Option<u64>) -> bool {
        self.saved_part.is_some() && self.saved_part != rank
    }

    pub(super) fn unsaved(&self, code: &Code) -> Option<Symbols> {
        (!self.unsaved.is_empty()).then(|| Symbols {
            key: code.key.clone(),
            label: code.label.clone(),
            rank: self.parts,
            after_rank: self.saved_part,
            table: Arc::new(self.unsaved.clone()),
        })
    }

    /// Lets go of what [`Self::unsaved`] gave. More may have been read since.
    pub(super) fn note_saved(&mut self, saved: &Symbols) {
        if saved.rank >= self.first_part {
            self.unsaved = self.unsaved.split_off(saved.table.len());
            self.saved_part = Some(saved.rank);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Origin;

    #[test]
    fn what_is_read_while_a_part_is_being_saved_comes_next() {
        let code = Code::new(
            "anon".as_ref(),
            Origin::Anonymous { pid: 7, began: 0, parent: None, reuse: None },
        );
        let describe = |symbols: &Symbols| (symbols.after_rank, symbols.table.to_vec());
        let mut table = GrowingTable::default();
        table.add(b"one", true);
        let one = table.unsaved(&code).unwrap();
        table.add(b"two", false);
        table.note_saved(&one);
        let two = table.unsaved(&code).unwrap();
        assert_eq!(describe(&two), (Some(one.rank), b"two".into()));
        assert!(table.is_lost(None) && !table.is_lost(Some(one.rank)));

        table.add(b"anew", true);
        table.note_saved(&two);
        let anew = table.unsaved(&code).unwrap();
        assert_eq!(describe(&anew), (None, b"anew".into()));
        assert!(anew.rank > two.rank);
    }
}
