//! Tables that are saved a part at a time, as their code is generated.
//!
//! A part is the number 2, a length and a whole table. Parts that follow each other are one table,
//! in which a later part's functions hide those of earlier ones.

use std::collections::BTreeMap;

use super::table::{Encoder, Symbol, SymbolTable};
use crate::Segments;
use crate::cursor::{Cursor, push_varint};

/// It stands where a whole table has its version.
const PART: u8 = 2;

impl SymbolTable {
    /// Bytes that [`decode`](Self::decode) reads alone, or after those of earlier parts.
    pub fn encode_as_part(&self) -> Vec<u8> {
        let (mut bytes, table) = (vec![PART], self.encode());
        push_varint(&mut bytes, table.len() as u64);
        bytes.extend(table);
        bytes
    }
}

pub(super) fn are_parts(bytes: &[u8]) -> bool {
    bytes.first() == Some(&PART)
}

pub(super) fn join(bytes: &[u8]) -> Option<SymbolTable> {
    let (mut cursor, mut parts) = (Cursor(bytes), Vec::new());
    while !cursor.0.is_empty() {
        cursor.varint().filter(|&mark| mark == u64::from(PART))?;
        let length = cursor.varint()?;
        parts.push(SymbolTable::index(cursor.take(length)?.to_vec())?);
    }
    if parts.len() == 1 {
        return parts.pop();
    }
    let mut visible = Visible::default();
    for (range, symbol) in parts.iter().flat_map(SymbolTable::ranges) {
        visible.cover(range.start, Piece { end: range.end, symbol });
    }
    let mut encoder = Encoder::default();
    for (start, Piece { end, symbol }) in visible.by_start {
        let function = symbol.start.0..symbol.start.0 + symbol.size;
        encoder.push(start..end, function, symbol.name.as_bytes());
    }
    Some(encoder.finish(&Segments::default()))
}

/// What no later function has hidden of one.
#[derive(Clone, Copy)]
struct Piece<'a> {
    end: u64,
    symbol: Symbol<'a>,
}

#[derive(Default)]
struct Visible<'a> {
    by_start: BTreeMap<u64, Piece<'a>>,
}

impl<'a> Visible<'a> {
    fn cover(&mut self, start: u64, new: Piece<'a>) {
        if start == new.end {
            return;
        }
        while let Some((&old_start, &old)) = self.by_start.range(..new.end).next_back()
            && old.end > start
        {
            self.by_start.remove(&old_start);
            if old_start < start {
                self.by_start.insert(old_start, Piece { end: start, ..old });
            }
            if old.end > new.end {
                self.by_start.insert(new.end, old);
            }
        }
        self.by_start.insert(start, new);
    }
}
