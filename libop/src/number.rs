//! The number notations of specifications, tables and sysfs.

/// More CPUs than any kernel can be built for.
const CPU_LIMIT: u32 = 1 << 16;

/// Unlike `from_str_radix`, refuses a sign.
fn digits(text: &str, radix: u32) -> Option<u64> {
    u64::from_str_radix(text, radix).ok().filter(|_| !text.starts_with('+'))
}

pub(crate) fn without_hex_prefix(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}

/// Hexadecimal, with or without `0x`.
pub(crate) fn hex(text: &str) -> Option<u64> {
    digits(without_hex_prefix(text).unwrap_or(text), 16)
}

/// Decimal, or hexadecimal after `0x`.
pub(crate) fn decimal_or_hex(text: &str) -> Option<u64> {
    without_hex_prefix(text).map_or_else(|| digits(text, 10), |rest| digits(rest, 16))
}

/// C notation: as [`decimal_or_hex`], and octal after a leading zero.
pub(crate) fn c_number(text: &str) -> Option<u64> {
    match text.strip_prefix('0') {
        Some(rest) if rest.starts_with(|c: char| c.is_ascii_digit()) => digits(rest, 8),
        _ => decimal_or_hex(text),
    }
}

/// Parses the kernel's list notation, such as `0-3,8`, into ascending numbers without repeats.
pub fn parse_cpu_list(text: &str) -> Option<Vec<u32>> {
    let mut cpus = std::collections::BTreeSet::new();
    for range in text.split(',').map(str::trim).filter(|range| !range.is_empty()) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
        if first > last || last >= CPU_LIMIT {
            return None;
        }
        cpus.extend(first..=last);
    }
    Some(cpus.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn c_notation() {
        let read = ["10", "010", "0x10", "0", "08", "+1", "", "0x"].map(c_number);
        assert_eq!(read, [Some(10), Some(8), Some(16), Some(0), None, None, None, None]);
    }

    #[test]
    fn cpu_lists() {
        assert_eq!(parse_cpu_list("4,0-2,1\n"), Some(vec![0, 1, 2, 4]));
        assert_eq!(["3-1", "x", "0-4000000000"].map(parse_cpu_list), [None, None, None]);
    }
}
