//! ClickHouse's RowBinary: little-endian numbers, and strings and arrays after a LEB128 length.

#[derive(Debug, Default)]
pub(crate) struct Encoder(pub(crate) Vec<u8>);

impl Encoder {
    pub(crate) fn u8(&mut self, number: impl Into<u8>) -> &mut Self {
        self.0.push(number.into());
        self
    }

    pub(crate) fn u32(&mut self, number: u32) -> &mut Self {
        self.0.extend(number.to_le_bytes());
        self
    }

    pub(crate) fn u64(&mut self, number: u64) -> &mut Self {
        self.0.extend(number.to_le_bytes());
        self
    }

    pub(crate) fn i64(&mut self, number: i64) -> &mut Self {
        self.u64(number.cast_unsigned())
    }

    pub(crate) fn short(&mut self, number: u64) -> &mut Self {
        // A vector takes every write.
        let _ = leb128::write::unsigned(&mut self.0, number);
        self
    }

    pub(crate) fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.short(bytes.as_ref().len() as u64).0.extend(bytes.as_ref());
        self
    }

    pub(crate) fn array(&mut self, numbers: &[u64]) -> &mut Self {
        numbers.iter().fold(self.short(numbers.len() as u64), |this, &number| this.u64(number))
    }
}

/// Gives `None` where the bytes end too soon. It allocates nothing for a length that is only claimed.
pub(crate) struct Decoder<'a>(pub(crate) &'a [u8]);

impl<'a> Decoder<'a> {
    pub(crate) fn u8(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub(crate) fn flag(&mut self) -> Option<bool> {
        Some(self.u8()? != 0)
    }

    pub(crate) fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.0.split_off(..4)?.try_into().ok()?))
    }

    pub(crate) fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.0.split_off(..8)?.try_into().ok()?))
    }

    pub(crate) fn i64(&mut self) -> Option<i64> {
        Some(self.u64()?.cast_signed())
    }

    pub(crate) fn short(&mut self) -> Option<u64> {
        leb128::read::unsigned(&mut self.0).ok()
    }

    pub(crate) fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.short()?).ok()?;
        self.0.split_off(..length)
    }

    pub(crate) fn text(&mut self) -> Option<String> {
        str::from_utf8(self.bytes()?).ok().map(Into::into)
    }

    pub(crate) fn array(&mut self) -> Option<Vec<u64>> {
        (0..self.short()?).map(|_| self.u64()).collect()
    }

    /// All that is left, an `item` at a time.
    pub(crate) fn rest<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        std::iter::from_fn(|| (!self.0.is_empty()).then(|| item(self))).collect()
    }
}
