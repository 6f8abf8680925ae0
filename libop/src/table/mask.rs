//! Unit masks, and which of them a set accepts.

use crate::fault::Fault;
use crate::number::{c_number, hex};

/// How the entries of a set may be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaskKind {
    /// There is one, and it is always used.
    Mandatory,
    /// Exactly one is chosen.
    Exclusive,
    /// Any are combined.
    Bitmask,
}

impl MaskKind {
    /// The word for it in a `unit_masks` file.
    pub fn word(self) -> &'static str {
        match self {
            Self::Mandatory => "mandatory",
            Self::Exclusive => "exclusive",
            Self::Bitmask => "bitmask",
        }
    }
}

/// What an entry's `extra:` list asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags {
    /// Edge, any-thread, invert, counter-mask and second unit-mask bits, as they lie in `config`.
    pub config: u64,
    /// The value of the event's auxiliary register.
    pub config1: u64,
    /// Whether sampling should be precise.
    pub pebs: bool,
}

impl Flags {
    pub(super) fn parse(list: &str) -> Result<Self, String> {
        let mut flags = Self::default();
        for flag in list.split(',').filter(|flag| !flag.is_empty()) {
            match flag.split_once('=').map_or((flag, None), |(name, value)| (name, hex(value))) {
                ("edge", None) => flags.config |= 1 << 18,
                ("any", None) => flags.config |= 1 << 21,
                ("inv", None) => flags.config |= 1 << 23,
                ("pebs", None) => flags.pebs = true,
                ("cmask", Some(value @ ..=0xff)) => flags.config |= value << 24,
                ("umask2", Some(value @ ..=0xff)) => flags.config |= value << 40,
                ("config1", Some(value)) => flags.config1 = value,
                _ => return Err(format!("invalid extra flag `{flag}`")),
            }
        }
        Ok(flags)
    }
}

/// One line of a mask set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MaskEntry {
    /// The unit mask.
    pub value: u64,
    /// Its name; only entries with `extra:` have one.
    pub name: Option<String>,
    /// What it sets besides the unit mask.
    pub flags: Flags,
    /// What it selects.
    pub description: String,
}

/// A mask that its set accepts: an entry, or a combination of entries.
pub type Mask = MaskEntry;

/// The unit masks of an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MaskSet {
    /// Its name in the `unit_masks` file.
    pub name: String,
    /// How its entries may be used.
    pub kind: MaskKind,
    /// The default, as written: `0x41` or an entry's name.
    pub default: String,
    /// In file order.
    pub entries: Vec<MaskEntry>,
}

impl MaskSet {
    /// The mask that `text` stands for: a number, a name, or the default when it is empty.
    pub fn select(&self, text: &str) -> Result<Mask, Fault> {
        if text.is_empty() {
            return self.default_mask();
        }
        match c_number(text) {
            Some(value) => self.by_number(value),
            None => self.by_name(text),
        }
    }

    fn default_mask(&self) -> Result<Mask, Fault> {
        let Some(value) = self.numeric_default() else { return self.by_name(&self.default) };
        // A default is the table's own choice, so it is neither ambiguous nor invalid.
        let entry = self.entries.iter().find(|entry| entry.value == value);
        Ok(entry.map_or_else(|| self.combined(value), |entry| Mask { name: None, ..entry.clone() }))
    }

    /// The default, unless it is given by name.
    pub fn numeric_default(&self) -> Option<u64> {
        crate::number::without_hex_prefix(&self.default).and_then(hex)
    }

    fn by_name(&self, name: &str) -> Result<Mask, Fault> {
        let named = |same: fn(&str, &str) -> bool| {
            self.entries.iter().find(|entry| entry.name.as_ref().is_some_and(|own| same(own, name)))
        };
        // Vendors write `A.B` where libpfm4 and the tables may have `a_b`.
        named(|own, name| own == name)
            .or_else(|| named(|own, name| own.eq_ignore_ascii_case(&name.replace('.', "_"))))
            .or_else(|| named(str::eq_ignore_ascii_case))
            .cloned()
            .ok_or_else(|| self.invalid(name.to_owned()))
    }

    pub(super) fn by_number(&self, value: u64) -> Result<Mask, Fault> {
        let used: Vec<_> = self.parts_of(value).collect();
        let mut values: Vec<_> = used.iter().map(|entry| entry.value).collect();
        values.sort_unstable();
        if let Some(pair) = values.windows(2).find(|pair| pair[0] == pair[1]) {
            let sharing = used.iter().filter(|entry| entry.value == pair[0]);
            let names: Vec<_> = sharing.filter_map(|entry| entry.name.clone()).collect();
            if !names.is_empty() {
                return Err(Fault::AmbiguousMask { value, names });
            }
        }
        if let Some(entry) = used.iter().find(|entry| entry.value == value) {
            return Ok(Mask { name: None, ..(*entry).clone() });
        }
        if value != 0 && values.iter().fold(0, |all, part| all | part) == value {
            return Ok(self.combined(value));
        }
        Err(self.invalid(format!("{value:#x}")))
    }

    /// The entries that make up `value`.
    fn parts_of(&self, value: u64) -> impl Iterator<Item = &MaskEntry> {
        self.entries.iter().filter(move |entry| match self.kind {
            MaskKind::Bitmask if value != 0 => entry.value != 0 && entry.value & !value == 0,
            _ => entry.value == value,
        })
    }

    fn combined(&self, value: u64) -> Mask {
        Mask { value, name: None, flags: Flags::default(), description: "multiple flags".into() }
    }

    fn invalid(&self, mask: String) -> Fault {
        let choice = |entry: &MaskEntry| match &entry.name {
            Some(name) => format!("{name} ({:#x})", entry.value),
            None => format!("{:#x}", entry.value),
        };
        let choices: Vec<_> = self.entries.iter().take(64).map(choice).collect();
        let rule = match self.kind {
            MaskKind::Mandatory => "it must be",
            MaskKind::Exclusive => "it must be one of",
            MaskKind::Bitmask => "it must be one name, or a sum of values, from",
        };
        Fault::InvalidMask { mask, allowed: format!("{rule} {}", choices.join(", ")) }
    }

    /// Checks a set that has been read to its end.
    pub(super) fn check(&self) -> Result<(), String> {
        if self.kind == MaskKind::Mandatory && self.entries.len() != 1 {
            return Err(format!("the mandatory set `{}` must have exactly one entry", self.name));
        }
        let mut values = self.entries.iter().map(|entry| entry.value);
        let valid = match (self.numeric_default(), self.kind) {
            (None, _) => self.by_name(&self.default).is_ok(),
            (Some(_), MaskKind::Mandatory) => true,
            (Some(default), MaskKind::Exclusive) => values.any(|value| value == default),
            (Some(default), MaskKind::Bitmask) => default & !values.fold(0, |a, b| a | b) == 0,
        };
        valid.then_some(()).ok_or_else(|| {
            format!("the default `{}` is not among the entries of `{}`", self.default, self.name)
        })
    }
}
