//! HotSpot's compressed numbers, and the tables of lines that are made of them.

use crate::Refusal;

/// From this version on, no byte of a number is zero.
const AVOIDS_ZEROS: u32 = 20;
const LINES_END: u8 = 0;
const LONG_LINE_ENTRY: u8 = 0xff;

pub(super) struct Stream<'a> {
    bytes: &'a [u8],
    excluded: u8,
}

impl<'a> Stream<'a> {
    pub(super) fn new(bytes: &'a [u8], version: u32) -> Self {
        Self { bytes, excluded: u8::from(version >= AVOIDS_ZEROS) }
    }

    fn byte(&mut self) -> Result<u8, Refusal> {
        self.bytes.split_off_first().copied().ok_or(Refusal::Torn)
    }

    /// Up to five digits of base 64. The highest 64 values of a byte say that another follows.
    pub(super) fn number(&mut self) -> Result<u32, Refusal> {
        let mut sum = 0_u32;
        for place in 0..5 {
            let byte = self.byte()?;
            let digit = byte.checked_sub(self.excluded).ok_or(Refusal::Torn)?;
            sum = sum.wrapping_add(u32::from(digit) << (6 * place));
            if byte < 192 {
                break;
            }
        }
        Ok(sum)
    }

    fn signed(&mut self) -> Result<i32, Refusal> {
        self.number().map(|number| (number >> 1) as i32 ^ -((number & 1) as i32))
    }

    /// The index in the bytecode at which each line begins, and the line, by that index.
    pub(super) fn lines(mut self) -> Result<Vec<(u16, u16)>, Refusal> {
        let (mut lines, mut index, mut line) = (Vec::new(), 0_i32, 0_i32);
        loop {
            let (index_step, line_step) = match self.byte()? {
                LINES_END => break,
                LONG_LINE_ENTRY => (self.signed()?, self.signed()?),
                byte => ((byte >> 3).into(), (byte & 7).into()),
            };
            (index, line) = (index.wrapping_add(index_step), line.wrapping_add(line_step));
            lines.push((index as u16, line as u16));
        }
        lines.sort_by_key(|&(index, _)| index);
        Ok(lines)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_have_one_form_before_20_and_another_since() {
        let number = |bytes: &[u8], version| Stream::new(bytes, version).number();
        assert_eq!(number(&[191], 17), Ok(191));
        assert_eq!(number(&[192, 0], 17), Ok(192));
        assert_eq!(number(&[200, 3], 17), Ok(392));
        assert_eq!(number(&[1], 21), Ok(0));
        assert_eq!(number(&[191], 21), Ok(190));
        assert_eq!(number(&[192, 1], 21), Ok(191));
        assert_eq!(number(&[0], 21), Err(Refusal::Torn));
        assert_eq!(number(&[200], 17), Err(Refusal::Torn));
    }

    #[test]
    fn lines_may_go_back() {
        // To line 40 at 0, one on after 5 bytes, and 3 back after 2 more.
        let table = [0xff, 0, 80, 5 << 3 | 1, 0xff, 4, 5, 0];
        assert_eq!(Stream::new(&table, 17).lines(), Ok(vec![(0, 40), (5, 41), (7, 38)]));
        assert_eq!(Stream::new(&table[..7], 17).lines(), Err(Refusal::Torn));
    }
}
