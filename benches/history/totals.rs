//! The samples of the first event in each kind of output. They are summed from its rows, and not
//! taken from a heading.

use std::io::{BufRead, Read};

use flate2::read::GzDecoder;
use serde_json::Value;

/// `None` if the output cannot be read.
pub(crate) type Total = fn(&mut dyn BufRead) -> Option<u64>;

fn lines(output: &mut dyn BufRead) -> impl Iterator<Item = String> {
    output.lines().map_while(Result::ok)
}

fn word(line: &str, position: usize) -> Option<u64> {
    line.split_whitespace().nth(position)?.parse().ok()
}

fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    Some(text.split_once(before)?.1.split_once(after)?.0)
}

pub(crate) fn table(output: &mut dyn BufRead) -> Option<u64> {
    Some(lines(output).filter_map(|line| word(&line, 0)).sum())
}

pub(crate) fn own_of_inclusive(output: &mut dyn BufRead) -> Option<u64> {
    Some(lines(output).filter_map(|line| word(&line, 0).and(word(&line, 2))).sum())
}

/// A row begins with a date, a time and a zone.
pub(crate) fn timeline(output: &mut dyn BufRead) -> Option<u64> {
    let rows = lines(output).filter(|line| line.starts_with(char::is_numeric));
    Some(rows.filter_map(|line| word(&line, 3)).sum())
}

/// An even load has none.
pub(crate) fn spikes(output: &mut dyn BufRead) -> Option<u64> {
    lines(output).any(|line| line.starts_with("No spikes")).then_some(0)
}

/// Callers and callees are indented.
pub(crate) fn graph(output: &mut dyn BufRead) -> Option<u64> {
    let own = lines(output).filter(|line| !line.starts_with(' '));
    Some(own.filter_map(|line| word(&line, 0)).sum())
}

/// Light nodes are left out, so this is the heaviest: all of the busiest program.
pub(crate) fn tree(output: &mut dyn BufRead) -> Option<u64> {
    lines(output).filter_map(|line| word(&line, 0)).max()
}

/// Likewise the widest frame.
pub(crate) fn flame_graph(output: &mut dyn BufRead) -> Option<u64> {
    let samples = |line: String| line.split_once(" samples, ")?.0.rsplit_once('(')?.1.parse().ok();
    lines(output).filter_map(samples).max()
}

pub(crate) fn folded(output: &mut dyn BufRead) -> Option<u64> {
    lines(output).map(|line| line.rsplit_once(' ')?.1.parse::<u64>().ok()).sum()
}

pub(crate) fn json(output: &mut dyn BufRead) -> Option<u64> {
    let report: Value = serde_json::from_reader(output).ok()?;
    report["rows"].as_array()?.iter().map(|row| row["samples"][0].as_u64()).sum()
}

/// The counts that directly follow a symbol's tag and are of the first class.
pub(crate) fn xml(output: &mut dyn BufRead) -> Option<u64> {
    let text = std::io::read_to_string(output).ok()?;
    let first_count = |symbol: &str| {
        let count =
            symbol.lines().nth(1).filter(|tag| !tag.contains("class") || tag.contains("c0"));
        count.map_or(Some(0), |_| symbol.lines().nth(2)?.strip_suffix("</count>")?.parse().ok())
    };
    text.split("<symbol idref").skip(1).map(first_count).sum()
}

/// A line of costs is a function's own unless it follows a call.
pub(crate) fn callgrind(output: &mut dyn BufRead) -> Option<u64> {
    let (mut total, mut follows_call) = (0, false);
    for line in lines(output) {
        if line.starts_with("0x") && !follows_call {
            total += word(&line, 2)?;
        }
        follows_call = line.starts_with("calls=");
    }
    Some(total)
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().position(|&byte| byte < 0x80)? + 1;
    let digits = bytes.split_off(..length)?.iter();
    Some(digits.rfold(0, |number, &byte| number << 7 | u64::from(byte & 0x7f)))
}

/// The contents of a protocol buffer's delimited fields that have this `number`.
fn fields(mut message: &[u8], number: u64) -> impl Iterator<Item = &[u8]> {
    let all = std::iter::from_fn(move || {
        let key = varint(&mut message)?;
        let length = match key & 7 {
            0 => varint(&mut message).map(|_| 0)?,
            1 => 8,
            _ => varint(&mut message)? as usize,
        };
        Some((key, message.split_off(..length)?))
    });
    all.filter(move |&(key, _)| key == number << 3 | 2).map(|(_, content)| content)
}

/// The first value of each sample in a message whose field 2 they are.
fn sum_of_samples(profile: &[u8], values: u64) -> Option<u64> {
    fields(profile, 2).map(|sample| varint(&mut fields(sample, values).next()?)).sum()
}

pub(crate) fn pprof(output: &mut dyn BufRead) -> Option<u64> {
    let mut profile = Vec::new();
    GzDecoder::new(output).read_to_end(&mut profile).ok()?;
    sum_of_samples(&profile, 2)
}

/// The first profile of the message tells the first event's attributes.
pub(crate) fn otlp(output: &mut dyn BufRead) -> Option<u64> {
    let mut message = Vec::new();
    output.read_to_end(&mut message).ok()?;
    let scopes = fields(&message, 1).flat_map(|resource| fields(resource, 2));
    let profiles = Vec::from_iter(scopes.flat_map(|scope| fields(scope, 2)));
    let event = |profile| fields(profile, 11).next();
    let own = profiles.iter().filter(|profile| event(profile) == event(profiles[0]));
    own.map(|profile| sum_of_samples(profile, 4)).sum()
}

fn sum_of_list(list: &str) -> Option<f64> {
    list.split(',').map(|number| number.parse::<f64>().ok()).sum()
}

pub(crate) fn speedscope(output: &mut dyn BufRead) -> Option<u64> {
    let text = std::io::read_to_string(output).ok()?;
    Some(sum_of_list(between(&text, r#""weights":["#, "]")?)? as u64)
}

pub(crate) fn firefox(output: &mut dyn BufRead) -> Option<u64> {
    let text = std::io::read_to_string(output).ok()?;
    let tracks = text.split(r#""name":"CPU_CLOCK"#).skip(1);
    let weights = tracks.map(|track| sum_of_list(between(track, r#""weight":["#, "]")?));
    Some(weights.sum::<Option<f64>>()? as u64)
}

/// The values of the first side's stacks, in the digits of `pack.rs`.
pub(crate) fn page(output: &mut dyn BufRead) -> Option<u64> {
    const DIGITS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let text = std::io::read_to_string(output).ok()?;
    let (_, stacks) = text.split_once(r#""stacks":{"#)?;
    let (mut total, mut shift) = (0, 0);
    for digit in between(stacks, r#""values":""#, "\"")?.chars() {
        let digit = DIGITS.find(digit)? as u64;
        total += (digit % 32) << shift;
        shift = if digit < 32 { 0 } else { shift + 5 };
    }
    Some(total)
}
