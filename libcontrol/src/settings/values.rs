//! The values that settings take. Each is written alike as a flag and in the file.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{CpuBudget, Runtimes};

/// What is told apart besides application, command and cgroup.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Separate {
    /// A library's samples, by application.
    pub library: bool,
    /// The kernel's samples, by application.
    pub kernel: bool,
    /// Threads.
    pub thread: bool,
    /// CPUs.
    pub cpu: bool,
}

impl FromStr for Separate {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let mut separate = Self::default();
        for word in list.split([',', ' ']).filter(|word| !word.is_empty()) {
            match &*word.to_ascii_lowercase() {
                "none" => separate = Self::default(),
                "lib" | "library" => separate.library = true,
                "kernel" => (separate.library, separate.kernel) = (true, true),
                "thread" => separate.thread = true,
                "cpu" => separate.cpu = true,
                "all" => separate = Self { library: true, kernel: true, thread: true, cpu: true },
                _ => {
                    return Err(format!(
                        "{word:?} is none of none, lib, kernel, thread, cpu and all"
                    ));
                }
            }
        }
        Ok(separate)
    }
}

impl fmt::Display for Separate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = [
            (self.library, "library"),
            (self.kernel, "kernel"),
            (self.thread, "thread"),
            (self.cpu, "cpu"),
        ];
        let words: Vec<_> =
            words.into_iter().filter_map(|(is_on, word)| is_on.then_some(word)).collect();
        f.write_str(&if words.is_empty() { "none".into() } else { words.join(" ") })
    }
}

/// How callers are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Unwind {
    /// With the binaries' unwind tables, from a copy of the stack
    #[default]
    Dwarf,
    /// By frame pointers: cheaper, and right only for code that keeps them
    Fp,
}

/// A number of callers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Depth(u16);

impl Depth {
    /// The most that can be recorded.
    pub const MAX: Self = Self(1024);

    /// The number.
    pub fn get(self) -> u16 {
        self.0
    }
}

impl FromStr for Depth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let depth = text.parse().ok().filter(|&depth| depth <= Self::MAX.0);
        depth.map(Self).ok_or_else(|| format!("a depth is a number from 0 to {}", Self::MAX.0))
    }
}

/// The bytes of a stack that are copied with each sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct StackSize(u32);

impl StackSize {
    /// A record cannot pass 64 KiB, and the kernel shortens the copy to fit.
    pub const MAX: Self = Self(65_528);

    /// The bytes.
    pub fn get(self) -> u32 {
        self.0
    }
}

impl Default for StackSize {
    fn default() -> Self {
        Self(32 << 10)
    }
}

impl FromStr for StackSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match bytes(text, "4096 or 16K")? {
            size @ 256..=65_536 => {
                Ok(Self(size.next_multiple_of(8).min(Self::MAX.0.into()) as u32))
            }
            _ => Err("a stack's copy takes from 256 bytes to 64 KiB".into()),
        }
    }
}

/// A limit on disk space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(Option<u64>);

impl Size {
    /// No limit.
    pub const NONE: Self = Self(None);

    /// The bytes, if there is a limit.
    pub fn get(self) -> Option<u64> {
        self.0
    }
}

impl Default for Size {
    fn default() -> Self {
        Self(Some(1 << 30))
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = if text == "none" { 0 } else { bytes(text, "500MB or 2GiB")? };
        match size {
            0 => Ok(Self::NONE),
            1..1_000_000 => Err("a store needs at least 1 MB".into()),
            size => Ok(Self(Some(size))),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            None => f.write_str("none"),
            Some(size) if size % (1 << 30) == 0 => write!(f, "{} GiB", size >> 30),
            Some(size) if size % (1 << 20) == 0 => write!(f, "{} MiB", size >> 20),
            Some(size) => write!(f, "{size} B"),
        }
    }
}

/// `K`, `M`, `G` and `T` are powers of 1,024, unless a `B` directly follows.
fn bytes(text: &str, examples: &str) -> Result<u64, String> {
    let (number, unit) =
        text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let unit = unit.trim().to_ascii_lowercase();
    let power = ["k", "m", "g", "t"].iter().position(|prefix| unit.starts_with(prefix));
    let factor = match power.map(|power| (power as i32 + 1, &unit[1..])) {
        Some((power, "" | "ib")) => Some(1024f64.powi(power)),
        Some((power, "b")) => Some(1000f64.powi(power)),
        Some(_) => None,
        None => matches!(&*unit, "" | "b").then_some(1.0),
    };
    let size =
        number.trim().parse::<f64>().ok().zip(factor).map(|(number, factor)| number * factor);
    let size = size.filter(|size| *size == 0.0 || (1.0..2f64.powi(53)).contains(size));
    size.map(|size| size as u64).ok_or_else(|| format!("{text:?} is not a size such as {examples}"))
}

/// A limit on age.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Age(Option<Duration>);

impl Age {
    /// No limit.
    pub const NONE: Self = Self(None);

    /// The time, if there is a limit.
    pub fn get(self) -> Option<Duration> {
        self.0
    }
}

impl Default for Age {
    fn default() -> Self {
        Self(Some(Duration::from_secs(30 * 86_400)))
    }
}

impl FromStr for Age {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if matches!(text, "none" | "0") {
            return Ok(Self::NONE);
        }
        let days = jiff::SpanRelativeTo::days_are_24_hours();
        let seconds = text
            .parse::<jiff::Span>()
            .and_then(|span| span.to_duration(days))
            .map(|age| age.as_secs());
        match seconds {
            Ok(seconds @ 1..) => Ok(Self(Some(Duration::from_secs(seconds as u64)))),
            _ => Err(format!("{text:?} is not an age such as 90m, 12h, 30d or 8w, nor none")),
        }
    }
}

impl fmt::Display for Age {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(seconds) = self.0.map(|age| age.as_secs()) else { return f.write_str("none") };
        let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
        let (length, unit) =
            units.into_iter().find(|(length, _)| seconds % length == 0).unwrap_or((1, 's'));
        write!(f, "{}{unit}", seconds / length)
    }
}

/// The addresses of the kernel's code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelRange(Range<u64>);

impl KernelRange {
    /// The addresses.
    pub fn get(&self) -> Range<u64> {
        self.0.clone()
    }
}

impl FromStr for KernelRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let hex =
            |digits: &str| u64::from_str_radix(digits.trim().trim_start_matches("0x"), 16).ok();
        let range = text.split_once(',').and_then(|(start, end)| Some(hex(start)?..hex(end)?));
        let range = range.filter(|range| !range.is_empty());
        range
            .map(Self)
            .ok_or_else(|| "a range is a hexadecimal start, a comma and a later end".into())
    }
}

impl fmt::Display for KernelRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x},{:x}", self.0.start, self.0.end)
    }
}

macro_rules! read_as_flag {
    ($($value:ty),*) => {$(
        impl<'de> Deserialize<'de> for $value {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                super::flag_text::parsed(input)
            }
        }
    )*};
}

macro_rules! written_as_flag {
    ($($value:ty),*) => {$(
        impl Serialize for $value {
            fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                output.collect_str(self)
            }
        }
    )*};
}

read_as_flag!(Separate, Depth, StackSize, Size, Age, KernelRange, CpuBudget, Runtimes);
written_as_flag!(Separate, Size, Age, KernelRange, CpuBudget, Runtimes);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        let size = |text: &str| text.parse::<Size>().map(Size::get);
        assert_eq!(size("16M"), Ok(Some(16 << 20)));
        assert_eq!(size("1.5 GiB"), Ok(Some(3 << 29)));
        assert_eq!(size("500MB"), Ok(Some(500_000_000)));
        assert_eq!(size("none"), Ok(None));
        for wrong in ["", "-5M", "12", "0.1", "nan", "5Mx", "1e30", "99999999T", "5é"] {
            assert!(size(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn ages_are_read_as_people_write_them() {
        let age = |text: &str| text.parse::<Age>().map(|age| age.to_string());
        assert_eq!(
            ["2 weeks", "36h", "90m", "0"].map(age),
            ["14d", "36h", "90m", "none"].map(|text| Ok(text.into()))
        );
        for wrong in ["", "30", "-1d", "1 month", "soon"] {
            assert!(age(wrong).is_err(), "{wrong}");
        }
    }
}
