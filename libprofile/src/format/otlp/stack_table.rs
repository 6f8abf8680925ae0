//! The dictionary's stacks. They are most of a message, and smallest as they are sent.

use std::hash::BuildHasher;
use std::io::{self, Write};

use hashbrown::HashTable;
use prost::Message;
use rustc_hash::FxBuildHasher;

use super::proto;

/// The key of a field that has its length before it.
const fn key(field: u8) -> u8 {
    field << 3 | 2
}

/// Entries of the table as they are written.
#[derive(Default)]
pub(super) struct EncodedStacks {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl EncodedStacks {
    pub(super) fn push(&mut self, stack: &proto::Stack) {
        self.bytes.push(key(proto::STACK_TABLE));
        stack.encode_length_delimited(&mut self.bytes).expect("a vector grows as needed");
        self.ends.push(self.bytes.len());
    }

    fn get(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[index]]
    }
}

/// Numbers stacks as they are first used, after the empty one.
pub(super) struct StackTable {
    stacks: EncodedStacks,
    /// Each with its hash, which spares reading the stack when the table grows.
    indices: HashTable<(u32, u32)>,
}

impl StackTable {
    pub(super) fn new() -> Self {
        let mut stacks = EncodedStacks::default();
        // No sample has it, so it is never looked up.
        stacks.push(&proto::Stack::default());
        Self { stacks, indices: HashTable::new() }
    }

    pub(super) fn indices(&mut self, stacks: &EncodedStacks) -> impl Iterator<Item = i32> {
        (0..stacks.ends.len()).map(|index| self.index(stacks.get(index)))
    }

    fn index(&mut self, stack: &[u8]) -> i32 {
        let (stacks, hash) = (&mut self.stacks, FxBuildHasher.hash_one(stack) as u32);
        let entry = self.indices.entry(
            FxBuildHasher.hash_one(hash),
            |&(index, known)| known == hash && stacks.get(index as usize) == stack,
            |&(_, known)| FxBuildHasher.hash_one(known),
        );
        let entry = entry.or_insert_with(|| {
            stacks.bytes.extend_from_slice(stack);
            stacks.ends.push(stacks.bytes.len());
            (stacks.ends.len() as u32 - 1, hash)
        });
        let (index, _) = *entry.get();
        index as i32
    }

    /// Writes the field of the dictionary: its `other_tables`, and then this one.
    pub(super) fn write_dictionary(
        &self,
        out: &mut dyn Write,
        other_tables: &proto::ProfilesDictionary,
    ) -> io::Result<()> {
        let (mut head, others) = (vec![key(proto::DICTIONARY)], other_tables.encode_to_vec());
        prost::encode_length_delimiter(others.len() + self.stacks.bytes.len(), &mut head)?;
        [&head, &others, &self.stacks.bytes].into_iter().try_for_each(|it| out.write_all(it))
    }
}
