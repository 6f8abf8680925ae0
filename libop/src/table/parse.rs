//! The grammar of `events` and `unit_masks`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Counters, Flags, MaskEntry, MaskKind, MaskSet, Table, TableEvent, Tables};
use crate::input::{InputError, TEXT_LIMIT, content_lines, excerpt};
use crate::number::{decimal_or_hex, hex, without_hex_prefix};

const INCLUDE_DEPTH: usize = 16;
/// Bounds the work of files that each include the next one many times.
const INCLUDE_LIMIT: usize = 256;
pub(crate) const ENTRY_LIMIT: usize = 1024;

/// A line, and where it came from.
struct Line {
    path: Arc<PathBuf>,
    number: usize,
    text: String,
}

impl Line {
    fn error(&self, cause: impl ToString) -> InputError {
        InputError::syntax(&self.path, self.number, excerpt(&cause.to_string()))
    }
}

struct Defined<'a> {
    set: Arc<MaskSet>,
    line: &'a Line,
    used: bool,
}

type Sets<'a> = HashMap<String, Defined<'a>>;

pub(super) fn load(tables: &Tables, cpu_type: &str) -> Result<Table, InputError> {
    let mask_lines = Splicer::lines(tables, cpu_type, "unit_masks")?;
    let mut sets = mask_sets(&mask_lines)?;
    let event_lines = Splicer::lines(tables, cpu_type, "events")?;
    let parsed =
        event_lines.iter().map(|line| event(&line.text, &mut sets).map_err(|e| line.error(e)));
    let events = parsed.collect::<Result<Vec<_>, _>>()?;
    if events.is_empty() {
        return Err(InputError::invalid(&Path::new(cpu_type).join("events"), "it has no events"));
    }
    let unused = sets.values().filter(|defined| !defined.used);
    match unused.min_by_key(|defined| (&defined.line.path, defined.line.number)) {
        Some(Defined { set, line, .. }) => {
            Err(line.error(format!("no event uses the unit mask set `{}`", set.name)))
        }
        None => Ok(Table { events }),
    }
}

/// Reads a file with the files that it includes.
struct Splicer<'a> {
    tables: &'a Tables,
    file: &'a str,
    lines: Vec<Line>,
    open: Vec<String>,
    includes: usize,
    bytes: usize,
}

impl Splicer<'_> {
    fn lines(tables: &Tables, cpu_type: &str, file: &str) -> Result<Vec<Line>, InputError> {
        let mut splicer =
            Splicer { tables, file, lines: vec![], open: vec![], includes: 0, bytes: 0 };
        splicer.splice(cpu_type)?;
        Ok(splicer.lines)
    }

    fn splice(&mut self, cpu_type: &str) -> Result<(), InputError> {
        let (path, text) = self.tables.read(cpu_type, self.file)?;
        self.bytes += text.len();
        if self.bytes as u64 > TEXT_LIMIT {
            return Err(InputError::invalid(&path, "with its includes, the table exceeds 16 MiB"));
        }
        let path = Arc::new(path);
        self.open.push(cpu_type.to_owned());
        for (number, text) in content_lines(&text) {
            let line = Line { path: Arc::clone(&path), number, text: text.to_owned() };
            match text.strip_prefix("include:") {
                Some(rest) => self.include(&line, rest)?,
                None => self.lines.push(line),
            }
        }
        self.open.pop();
        Ok(())
    }

    fn include(&mut self, line: &Line, rest: &str) -> Result<(), InputError> {
        let target = rest.split('#').next().unwrap_or_default().trim();
        self.includes += 1;
        if target.is_empty() || target.contains(char::is_whitespace) {
            Err(line.error("include: must stand alone, with one directory"))
        } else if self.open.iter().any(|open| open == target) {
            Err(line.error(format!("{target} includes itself")))
        } else if self.open.len() > INCLUDE_DEPTH {
            Err(line.error(format!("includes nest deeper than {INCLUDE_DEPTH}")))
        } else if self.includes > INCLUDE_LIMIT {
            Err(line.error(format!("the table has more than {INCLUDE_LIMIT} includes")))
        } else if !self.tables.has(target) {
            Err(line.error(format!("there is no table {target} to include")))
        } else {
            self.splice(target)
        }
    }
}

fn split_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}

/// The value of each of the `known` tags among the `tag:value` words of `text`.
fn tags<'a, const N: usize>(
    text: &'a str,
    known: [&str; N],
) -> Result<[Option<&'a str>; N], String> {
    let mut values = [None; N];
    for word in text.split_whitespace() {
        let (tag, value) =
            word.split_once(':').ok_or_else(|| format!("`{word}` is not tag:value"))?;
        let index = known.iter().position(|name| *name == tag);
        let index = index.ok_or_else(|| format!("unknown tag `{tag}`"))?;
        if values[index].replace(value).is_some() && tag != "filter" {
            return Err(format!("the tag `{tag}` is repeated"));
        }
    }
    Ok(values)
}

fn required<'a>(value: Option<&'a str>, tag: &str) -> Result<&'a str, String> {
    value.filter(|value| !value.is_empty()).ok_or_else(|| format!("the tag `{tag}` is missing"))
}

fn mask_sets(lines: &[Line]) -> Result<Sets<'_>, InputError> {
    let is_entry = |line: &Line| line.text.starts_with(|c: char| c.is_ascii_digit());
    let mut sets = Sets::new();
    for block in lines.chunk_by(|_, next| is_entry(next)) {
        let (line, entries) = (&block[0], &block[1..]);
        if is_entry(line) {
            return Err(line.error("this entry comes before any `name:` line"));
        }
        if entries.len() > ENTRY_LIMIT {
            return Err(line.error(format!("the set has more than {ENTRY_LIMIT} entries")));
        }
        let mut set = set_header(&line.text).map_err(|cause| line.error(cause))?;
        for line in entries {
            set.entries.push(entry(&line.text).map_err(|cause| line.error(cause))?);
        }
        if let (MaskKind::Mandatory, [only], Some(_)) =
            (set.kind, &set.entries[..], set.numeric_default())
        {
            set.default = format!("{:#x}", only.value);
        }
        set.check().map_err(|cause| line.error(cause))?;
        sets.entry(set.name.clone()).or_insert(Defined { set: Arc::new(set), line, used: false });
    }
    Ok(sets)
}

fn set_header(text: &str) -> Result<MaskSet, String> {
    let [name, kind, default] = tags(text, ["name", "type", "default"])?;
    let kind = required(kind, "type")?;
    let kind = [MaskKind::Mandatory, MaskKind::Exclusive, MaskKind::Bitmask]
        .into_iter()
        .find(|known| known.word() == kind)
        .ok_or_else(|| format!("the type `{kind}` is not mandatory, exclusive or bitmask"))?;
    let (name, default) = (required(name, "name")?.into(), default.unwrap_or("0x0").into());
    Ok(MaskSet { name, kind, default, entries: Vec::new() })
}

fn entry(text: &str) -> Result<MaskEntry, String> {
    let (word, rest) = split_word(text);
    let value = without_hex_prefix(word).and_then(hex);
    let value = value.ok_or_else(|| format!("the mask `{word}` is not hexadecimal with 0x"))?;
    let Some(extra) = rest.strip_prefix("extra:") else {
        return Ok(MaskEntry {
            value,
            name: None,
            flags: Flags::default(),
            description: rest.into(),
        });
    };
    let (flags, rest) = split_word(extra);
    let (name, description) = split_word(rest);
    if name.is_empty() {
        return Err("an entry with `extra:` needs a name".into());
    }
    let description = if description.is_empty() { name } else { description }.into();
    Ok(MaskEntry { value, name: Some(name.into()), flags: Flags::parse(flags)?, description })
}

fn event(text: &str, sets: &mut Sets<'_>) -> Result<TableEvent, String> {
    let colon = text.match_indices(':').find(|(at, _)| text[..*at].ends_with(char::is_whitespace));
    let (head, description) = colon.map_or((text, ""), |(at, _)| (&text[..at], &text[at + 1..]));
    let [code, counters, masks, minimum, name, filter, extension] =
        tags(head, ["event", "counters", "um", "minimum", "name", "filter", "ext"])?;
    let invalid = |tag: &str, value: &str| format!("`{value}` is not a valid value for `{tag}`");
    let (name, code) = (required(name, "name")?, required(code, "event")?);
    if name.contains(['.', '/']) {
        return Err(format!("the name `{name}` may not hold `.` or `/`"));
    }
    let counters = match (counters, extension) {
        (Some(_), Some(_)) => return Err("`ext` replaces `counters`; give only one".into()),
        (None, Some(word)) => Counters::Extension(word.into()),
        (None, None) => Counters::Unneeded,
        (Some("cpuid"), None) => Counters::All,
        (Some(list), None) => {
            Counters::Listed(counter_mask(list).ok_or_else(|| invalid("counters", list))?)
        }
    };
    let bit = |text: &str| {
        text.parse().ok().filter(|bit| *bit < 32).ok_or_else(|| invalid("filter", text))
    };
    let count = |text: &str| decimal_or_hex(text).ok_or_else(|| invalid("minimum", text));
    Ok(TableEvent {
        name: name.into(),
        code: hex(code)
            .and_then(|code| code.try_into().ok())
            .ok_or_else(|| invalid("event", code))?,
        counters,
        masks: joined(required(masks, "um")?, sets)?,
        minimum: minimum.map_or(Ok(0), count)?,
        filter: filter.map(bit).transpose()?,
        description: description.trim().into(),
    })
}

pub(crate) fn counter_mask(list: &str) -> Option<u64> {
    list.split(',')
        .try_fold(0, |mask, counter| Some(mask | 1u64.checked_shl(counter.trim().parse().ok()?)?))
}

/// The set that `um:a` or `um:a,b` names.
fn joined(names: &str, sets: &mut Sets<'_>) -> Result<Arc<MaskSet>, String> {
    let mut named = names.split(',').map(|name| {
        let defined =
            sets.get_mut(name).ok_or_else(|| format!("no unit mask set is called `{name}`"))?;
        defined.used = true;
        Ok::<_, String>(Arc::clone(&defined.set))
    });
    let first = named.next().expect("split yields at least one part")?;
    named.try_fold(first, |mut whole, part| {
        let (part, set) = (part?, Arc::make_mut(&mut whole));
        if part.kind != set.kind || part.kind == MaskKind::Mandatory {
            return Err(format!("the sets `{names}` must be all bitmask or all exclusive"));
        }
        if set.entries.len() + part.entries.len() > ENTRY_LIMIT {
            return Err(format!("the joined sets have more than {ENTRY_LIMIT} entries"));
        }
        let default = set.numeric_default().unwrap_or(0) | part.numeric_default().unwrap_or(0);
        (set.name, set.default) = (names.into(), format!("{default:#x}"));
        set.entries.extend(part.entries.iter().cloned());
        Ok(whole)
    })
}
