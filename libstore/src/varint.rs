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
        let mut items = Vec::new();
        while !self.0.is_empty() {
            items.push(item(&mut self)?);
        }
        Some(items)
    }
}
