//! Columns: runs of integers that are alike, and so compress well apart from the others.

use std::borrow::Cow;
use std::cell::RefCell;

use zstd::bulk::{Compressor, Decompressor};

use crate::varint::{Cursor, put, put_all};

const PLAIN: u64 = 0;
const REPEATED: u64 = 1;
const ZSTD: u64 = 2;
/// A shorter column would not earn back the header of a zstd frame.
const WORTH_COMPRESSING: usize = 40;
/// Higher levels gain about 2% here, for several times the memory.
const LEVEL: i32 = 1;

thread_local! {
    static COMPRESSOR: RefCell<Option<Compressor<'static>>> =
        RefCell::new(Compressor::new(LEVEL).ok());
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// Appends `column` in the shortest of its three forms.
pub(crate) fn pack(out: &mut Vec<u8>, column: &[u8]) {
    let header = |form: u64| (column.len() as u64) << 2 | form;
    if let [first, rest @ ..] = column
        && rest.iter().all(|byte| byte == first)
    {
        put(out, header(REPEATED));
        out.push(*first);
    } else if let Some(frame) = compressed(column) {
        put_all(out, [header(ZSTD), frame.len() as u64]);
        out.extend(frame);
    } else {
        put(out, header(PLAIN));
        out.extend(column);
    }
}

fn compressed(column: &[u8]) -> Option<Vec<u8>> {
    if column.len() < WORTH_COMPRESSING {
        return None;
    }
    let frame = COMPRESSOR.with_borrow_mut(|zstd| zstd.as_mut()?.compress(column).ok())?;
    (frame.len() + 2 < column.len()).then_some(frame)
}

/// Reads the next `N` columns, which may unpack to `limit` bytes each.
pub(crate) fn unpack<'a, const N: usize>(
    cursor: &mut Cursor<'a>,
    limit: usize,
) -> Option<[Cow<'a, [u8]>; N]> {
    let mut columns = std::array::from_fn(|_| Cow::default());
    for column in &mut columns {
        let header = cursor.u64()?;
        let length = usize::try_from(header >> 2).ok().filter(|&length| length <= limit)?;
        *column = match (header & 3, content(header, cursor)?) {
            (REPEATED, byte) => Cow::Owned(byte.repeat(length)),
            (ZSTD, frame) => Cow::Owned(
                DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(frame, length)).ok()?,
            ),
            (_, plain) => Cow::Borrowed(plain),
        };
    }
    Some(columns)
}

/// Passes over so many columns.
pub(crate) fn skip(cursor: &mut Cursor<'_>, count: usize) -> Option<()> {
    (0..count).try_for_each(|_| content(cursor.u64()?, cursor).map(drop))
}

/// The bytes that follow a column's header.
fn content<'a>(header: u64, cursor: &mut Cursor<'a>) -> Option<&'a [u8]> {
    match header & 3 {
        PLAIN => cursor.take((header >> 2).try_into().ok()?),
        REPEATED => cursor.take(1),
        ZSTD => cursor.bytes(),
        _ => None,
    }
}
