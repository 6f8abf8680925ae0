//! Reports from a source that is no store: a table of rows, as a server would hold them, with no
//! binaries anywhere.

#![cfg(test)]

use std::ops::Range;

use libimage::SymbolTable;
use libprofile::select::{SampleAttributes, Selection, Specification};
use libprofile::source::{self, ProfileBuilder, RecordedSpan, Sample, Source, Tally};
use libprofile::{By, Error, Grain, Query, Report, TableFormat, View};
use libstore::{
    Context, Event, Host, Image, ImageKey, ImageKind, SECOND, Sampling, Stack, Time, Unit,
};

const MAIN: u64 = 0x100;
const PARSE: u64 = 0x200;
const RENDER: u64 = 0x300;
/// The host, the second at which its ten seconds begin, what `main` called, and the samples.
const ROWS: [(&str, Time, u64, u64); 3] =
    [("web1", 0, PARSE, 60), ("web2", 0, RENDER, 30), ("web2", 10, PARSE, 10)];

struct Fleet;

fn clock() -> Event {
    Event {
        name: "CPU_CLOCK".into(),
        description: "time".into(),
        code: 0,
        unit_mask: 0,
        mask_description: String::new(),
        sampling: Sampling::Period(1000),
        kernel: true,
        user: true,
        pmu: "software".into(),
        config: 0,
        clock: true,
    }
}

impl Source for Fleet {
    fn extent(&self) -> Result<Option<Range<Time>>, Error> {
        Ok(Some(0..20 * SECOND))
    }

    fn read(
        &self,
        query: &Query,
        profile: &mut ProfileBuilder<'_>,
        _: &mut dyn FnMut(f64),
    ) -> Result<(), Error> {
        let key = ImageKey::BuildId(vec![7; 20]);
        let image = Image { key, kind: ImageKind::Binary, paths: vec!["/srv/shop".into()] };
        let context = Context { command: "shop".into(), ..Context::default() };
        let hosts = ROWS.map(|(name, ..)| Host { name: name.into(), ..Host::default() });
        let (mut spans, mut leaves) = (Vec::new(), Vec::new());
        for (host, (_, second, leaf, samples)) in hosts.iter().zip(ROWS) {
            let range = second * SECOND..(second + 10) * SECOND;
            let is_in_time = range.start < query.range.end && query.range.start < range.end;
            if is_in_time && query.selection.admits(SampleAttributes::new(host, &image, &context)) {
                spans.push(RecordedSpan::new(host, range, samples));
                leaves.push(leaf);
            }
        }
        let timeline = profile.cover(&spans, self.extent()?)?;
        let (event, binary) = (profile.event(&clock(), Unit::Nanoseconds), profile.image(&image));
        for (span, leaf) in spans.into_iter().zip(leaves) {
            let labels = profile.labels(SampleAttributes::new(span.host, &image, &context));
            let mut sample = Sample::new(event, labels, profile.location(binary, leaf));
            sample.step = timeline.map_or(0, |timeline| timeline.step_of(span.range));
            if query.stacks {
                let main = profile.location(binary, MAIN);
                (sample.caller, sample.stack) = (Some(profile.call(None, main)), Stack::Complete);
            }
            profile.add(sample, Tally::new(span.samples, span.samples * 1000));
        }
        Ok(())
    }

    fn saved_symbols(&self, _: &ImageKey) -> Result<Option<Vec<u8>>, Error> {
        let functions = [(MAIN, 16, "main"), (PARSE, 16, "parse"), (RENDER, 16, "render")];
        Ok(Some(SymbolTable::from_functions(functions).encode()))
    }
}

fn written(view: View, by: By, words: &str) -> Result<String, Error> {
    let words: Vec<_> = words.split_whitespace().map(String::from).collect();
    let selection = Specification::parse(&words, Selection::default())?.single()?;
    let mut report = Report::new(view);
    report.by = Some(by);
    let profile = source::load(&Fleet, &report.query(&selection)?, &mut |_| {})?;
    profile.check()?;
    let mut out = Vec::new();
    report.write(&profile, None, &mut out, &mut Vec::new())?;
    Ok(String::from_utf8(out).unwrap())
}

#[test]
fn tables_stacks_and_timelines_come_from_any_source() {
    let summary = View::Table(Grain::Image, TableFormat::Csv);
    assert_eq!(written(summary, By::Host, "").unwrap(), "host,CPU_CLOCK\nweb1,60\nweb2,40\n");
    assert_eq!(
        written(View::Folded, By::Comm, "").unwrap(),
        "shop;main;parse 70\nshop;main;render 30\n"
    );
    let timeline = written(View::Timeline(Grain::Image, TableFormat::Csv), By::Image, "").unwrap();
    let counts: Vec<_> = timeline.lines().filter_map(|line| line.rsplit(',').next()).collect();
    assert_eq!(counts, ["CPU_CLOCK", "90", "10"]);
}

#[test]
fn the_source_does_the_selecting() {
    let stacks = |words| written(View::Folded, By::Host, words);
    assert_eq!(stacks("host:web2 until:@10").unwrap(), "web2;main;render 30\n");
    let refusal = stacks("since:@20").unwrap_err().to_string();
    assert!(refusal.contains("were recorded in that time; the session runs from"), "{refusal}");
}
