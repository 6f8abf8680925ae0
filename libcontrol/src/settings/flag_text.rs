//! Reading a value in the settings file as the text of its flag, so that both mean the same.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// Takes a string, a number or a list of strings.
struct Items;

impl<'de> Visitor<'de> for Items {
    type Value = Vec<String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, a list of strings or a whole number")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Vec<String>, E> {
        Ok(vec![text.trim().into()])
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Vec<String>, E> {
        Ok(vec![number.to_string()])
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Vec<String>, E> {
        Ok(vec![number.to_string()])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<String>, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect()
    }
}

pub(super) fn parsed<'de, D, T>(input: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: fmt::Display>,
{
    input.deserialize_any(Items)?.join(",").parse().map_err(Error::custom)
}

/// A string, a list of strings or a number, as one comma list. An empty one is none.
pub(super) fn optional_list<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<String>, D::Error> {
    Ok(Some(input.deserialize_any(Items)?.join(",")).filter(|list| !list.is_empty()))
}

pub(super) fn switch<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected true or false")]
    enum Switch {
        Bare(bool),
        Quoted(String),
    }
    match Switch::deserialize(input)? {
        Switch::Bare(is_on) => Ok(is_on),
        Switch::Quoted(text) => text.parse().map_err(|_| Error::custom("expected true or false")),
    }
}

pub(super) fn events<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let lists = input.deserialize_any(Items)?;
    let specs: Vec<_> = lists.iter().flat_map(|list| libop::split_specs(list)).collect();
    if specs.is_empty() && !lists.is_empty() {
        return Err(Error::custom("name an event, such as CPU_CLOCK:1000000, or `default`"));
    }
    Ok(specs)
}

pub(super) fn paths<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<PathBuf>, D::Error> {
    let texts = input.deserialize_any(Items)?;
    texts.iter().map(|text| path(text).map_err(Error::custom)).collect()
}

pub(super) fn optional_path<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<PathBuf>, D::Error> {
    let text = Option::<String>::deserialize(input)?;
    text.map(|text| path(&text).map_err(Error::custom)).transpose()
}

pub(super) fn directory<'de, D: Deserializer<'de>>(input: D) -> Result<PathBuf, D::Error> {
    absolute_path(&String::deserialize(input)?).map_err(Error::custom)
}

/// Bytes that were not UTF-8 have been replaced by now, so the path would name another file.
pub(super) fn path(text: &str) -> Result<PathBuf, &'static str> {
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err("the path is not UTF-8; save the file as UTF-8");
    }
    Ok(text.into())
}

pub(super) fn absolute_path(text: &str) -> Result<PathBuf, &'static str> {
    Some(path(text)?).filter(|path| path.is_absolute()).ok_or("the path must start with /")
}
