//! Reading slices into drafts, and lending those the tables that their rows refer to.

use std::path::PathBuf;

use super::draft::Draft;
use super::owners::Owners;
use crate::block::Level;
use crate::block_reader::BlockReader;
use crate::detailed::DetailedSlice;
use crate::dictionary::Dictionary;
use crate::error::Error;
use crate::model::ImageId;
use crate::shared_table::{Contents, SharedTable};
use crate::slice_entry::{BlockEntry, SliceEntry};

/// Where the calls and processes of some rows are, in the epoch of this index.
enum TablePlace<'a> {
    Shared { input: usize, number: u32 },
    Format1 { input: usize, slice: &'a SliceEntry, block: BlockEntry },
}

pub(super) struct Gatherer<'a> {
    pub(super) owners: Owners,
    /// One for each epoch.
    readers: Vec<BlockReader<'a>>,
    /// Drafts number them from 1.
    tables: Vec<TablePlace<'a>>,
    /// The table that was used last, which the next draft mostly begins with.
    loaded: Option<(u32, SharedTable)>,
}

impl<'a> Gatherer<'a> {
    /// One for the epochs in these `directories`.
    pub(super) fn new(
        dictionary: &'a Dictionary,
        directories: impl Iterator<Item = PathBuf>,
    ) -> Self {
        Self {
            owners: Owners::in_dictionary(dictionary),
            readers: directories.map(|directory| BlockReader::new(directory, dictionary)).collect(),
            tables: Vec::new(),
            loaded: None,
        }
    }

    /// Adds a slice of the epoch `input` with its `wanted` images. Gives how many rows those had.
    pub(super) fn read(
        &mut self,
        input: usize,
        slice: &'a SliceEntry,
        wanted: impl Fn(ImageId) -> bool,
        draft: &mut Draft,
    ) -> Result<usize, Error> {
        draft.add_slice(slice);
        let is_last_table = matches!(
            self.tables.last(),
            Some(&TablePlace::Shared { input: own, number }) if (own, number) == (input, slice.table)
        );
        if !slice.is_format_1 && !is_last_table {
            self.tables.push(TablePlace::Shared { input, number: slice.table });
        }
        let mut row_count = 0;
        for block in slice.blocks().filter(|block| wanted(block.image)) {
            let Some(rows) = self.readers[input].rows(slice, &block, Level::Moments)? else {
                draft.lose_to_damage(block.samples);
                continue;
            };
            if slice.is_format_1 && rows.iter().any(|row| row.sample.caller.is_some()) {
                self.tables.push(TablePlace::Format1 { input, slice, block });
            }
            draft.add_rows(slice, rows, self.tables.len() as u32);
            row_count += rows.len();
        }
        Ok(row_count)
    }

    /// The slice's row and its content, with the catalog's IDs.
    pub(super) fn finish(&mut self, draft: Draft) -> Result<(SliceEntry, DetailedSlice), Error> {
        let Self { owners, readers, tables, loaded } = self;
        draft.finish(owners, |wanted, lend| {
            let table = match loaded.take().filter(|&(number, _)| number == wanted) {
                Some((_, table)) => table,
                None => tables[wanted as usize - 1].load(readers)?,
            };
            lend(&table);
            *loaded = Some((wanted, table));
            Ok(())
        })
    }
}

impl TablePlace<'_> {
    fn load(&self, readers: &mut [BlockReader]) -> Result<SharedTable, Error> {
        match self {
            &Self::Shared { input, number } => {
                readers[input].table(number, Contents { stacks: true, processes: true })
            }
            Self::Format1 { input, slice, block } => {
                let reader = &mut readers[*input];
                Ok(match reader.rows(slice, block, Level::Leaves)? {
                    Some(_) => reader.take_own_table(),
                    None => SharedTable::of_calls(Vec::new()),
                })
            }
        }
    }
}
