//! Writing JSON that is too large to hold.

use std::cell::Cell;
use std::io::{self, BufWriter, Write};

use serde::{Serialize, Serializer};

/// A list whose items are made while it is written, which it can be once.
pub(super) struct JsonList<Items>(Cell<Option<Items>>);

impl<Items> JsonList<Items> {
    pub(super) fn of(items: Items) -> Self {
        Self(Cell::new(Some(items)))
    }
}

impl<Items: IntoIterator<Item: Serialize>> Serialize for JsonList<Items> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.take().into_iter().flatten())
    }
}

/// Writes `value` as one line. Its many small pieces are gathered without a dynamic call for each.
pub(super) fn write_line(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    let mut buffer = BufWriter::with_capacity(1 << 16, out);
    serde_json::to_writer(&mut buffer, value)?;
    writeln!(buffer)?;
    buffer.into_inner().map(drop).map_err(io::IntoInnerError::into_error)
}
