//! Unsigned LEB128, the one integer encoding of blocks and packed catalog columns.

/// The most bytes that one takes.
pub(crate) const LONGEST: usize = 10;

pub(crate) fn put(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(crate) fn put_all(out: &mut Vec<u8>, values: impl IntoIterator<Item = u64>) {
    values.into_iter().for_each(|value| put(out, value));
}

/// Writes how far `value` is from `base`, either way, so that a near one is short.
pub(crate) fn put_difference(out: &mut Vec<u8>, base: u64, value: u64) {
    let difference = value.wrapping_sub(base) as i64;
    put(out, (difference << 1 ^ difference >> 63) as u64);
}

/// Writes the length, and then the bytes.
pub(crate) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Reads integers; `None` means that the bytes are not what a writer wrote.
pub(crate) struct Cursor<'a>(pub(crate) &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub(crate) fn u64(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let (&byte, rest) = self.0.split_first()?;
            self.0 = rest;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    /// For numbers that take one byte or two in no order that a branch could predict.
    #[inline]
    pub(crate) fn step(&mut self) -> Option<u64> {
        match *self.0 {
            [first, second, ..] if first & second < 0x80 => {
                let more = first >> 7;
                self.0 = &self.0[1 + usize::from(more)..];
                Some(u64::from(first & 0x7f) | u64::from(second * more) << 7)
            }
            _ => self.u64(),
        }
    }

    #[inline]
    pub(crate) fn u32(&mut self) -> Option<u32> {
        self.u64()?.try_into().ok()
    }

    /// Reads what [`put_difference`] wrote.
    #[inline]
    pub(crate) fn difference(&mut self, base: u64) -> Option<u64> {
        let folded = self.u64()?;
        Some(base.wrapping_add(folded >> 1 ^ (folded & 1).wrapping_neg()))
    }

    /// Passes over `count` numbers, of which there must be one at least.
    #[inline]
    pub(crate) fn skip(&mut self, count: usize) -> Option<()> {
        const TOP_BITS: u128 = u128::from_le_bytes([0x80; 16]);
        // Finding their last bytes all at once spares a mispredicted branch for each.
        let mut ends =
            self.0.first_chunk().map_or(0, |&next| !u128::from_le_bytes(next) & TOP_BITS);
        (1..count).for_each(|_| ends &= ends.wrapping_sub(1));
        match ends {
            0 => (0..count).try_for_each(|_| self.u64().map(drop)),
            _ => self.take(ends.trailing_zeros() as usize / 8 + 1).map(drop),
        }
    }

    pub(crate) fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    /// Reads what [`put_bytes`] wrote.
    pub(crate) fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.count()?;
        self.take(length)
    }

    pub(crate) fn text(&mut self) -> Option<String> {
        str::from_utf8(self.bytes()?).ok().map(String::from)
    }

    /// A number of items to follow. Each takes a byte at least, which bounds allocation.
    pub(crate) fn count(&mut self) -> Option<usize> {
        usize::try_from(self.u64()?).ok().filter(|&count| count <= self.0.len())
    }

    /// Reads items until the bytes end.
    pub(crate) fn rest<T>(
        mut self,
        mut item: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        // Most lists have one item, and a month has 50,000 of them.
        let mut items = Vec::with_capacity(self.0.len().min(1));
        while !self.0.is_empty() {
            items.push(item(&mut self)?);
        }
        Some(items)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Cursor, put_all};

    proptest! {
        #![proptest_config(harness::seeded(2000))]

        #[test]
        fn skipping_numbers_ends_where_reading_them_does(
            numbers in prop::collection::vec((any::<u64>(), 0..64u32), 0..10),
            count in 1..6usize,
        ) {
            let mut bytes = Vec::new();
            put_all(&mut bytes, numbers.iter().map(|(bits, shift)| bits >> shift));
            let (mut skipping, mut reading) = (Cursor(&bytes), Cursor(&bytes));
            let read = (0..count).try_for_each(|_| reading.u64().map(drop));
            prop_assert_eq!(skipping.skip(count), read);
            prop_assert_eq!(skipping.0, reading.0);
        }
    }
}
