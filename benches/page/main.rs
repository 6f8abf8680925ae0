//! The HTML page of a whole day: its size, and how fast Chromium loads it and answers clicks.
//!
//! `cargo bench --bench page [-- ROWS_PER_MINUTE | PAGE.html]`

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/reports/browser.rs"]
mod browser;
mod day;

use std::error::Error;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use browser::Browser;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;
type Action = fn(&mut Browser);

const ROWS_PER_MINUTE: u64 = 2400;
const RUNS: usize = 7;
const MOST_BYTES: u64 = 5_000_000;
const MOST_MILLISECONDS: f64 = 100.0;
const FLAME_ROW: f64 = 18.0;

/// Times the last input from its arrival until the frame that answers it has been drawn.
const STOPWATCH: &str =
    "for (const type of ['pointerup', 'change', 'input']) addEventListener(type, event => {
    if (type != 'pointerup' && event.target.type == 'checkbox') return;
    window.answered = new Promise(done => requestAnimationFrame(() => {
        const { port1, port2 } = new MessageChannel();
        port1.onmessage = () => done(performance.now() - event.timeStamp);
        port2.postMessage(0);
    }));
}, true)";

/// Each is done in the view that those before it have left.
const CLICKS: [(&str, Action); 15] = [
    ("choose a function", |page| page.click("#functions tbody tr:nth-child(2) td")),
    ("sort", |page| page.click("#functions th:last-child button")),
    ("zoom", |page| page.drag("#flame", [0.02; 2], 3.5 * FLAME_ROW)),
    ("reset the zoom", |page| page.click("#unzoom")),
    ("invert", |page| page.click("#invert")),
    ("choose a step", |page| page.drag("#timeline", [0.135; 2], 30.0)),
    ("set the baseline", |page| page.click("#set-baseline")),
    ("invert a comparison", |page| page.click("#invert")),
    ("zoom in a comparison", |page| page.drag("#flame", [0.02; 2], 1.5 * FLAME_ROW)),
    ("reset that zoom", |page| page.click("#unzoom")),
    ("clear the baseline", |page| page.click("#clear-baseline")),
    ("choose a process", |page| page.click("#processes tbody tr:nth-child(2) .name")),
    ("all processes", |page| page.click("#filters button")),
    ("choose an event", |page| page.choose("#event", "PAGE_FAULTS")),
    ("search", |page| {
        page.press("/");
        page.write(r"function1\d*7\(");
    }),
];

fn make_page(out: &mut impl Write, session: &Path, rows: u64) -> Result<PathBuf> {
    day::write(session, day::Day::Merged { rows })?;
    let (page, began) = (session.join("day.html"), Instant::now());
    let mut opreport = Command::new(env!("CARGO_BIN_EXE_opreport"));
    opreport.args(["--format=html", "--session-dir"]).arg(session).arg("-o").arg(&page);
    if !opreport.status()?.success() {
        return Err("opreport failed".into());
    }
    writeln!(out, "Made in {:.1} s from {rows} stacks a minute", began.elapsed().as_secs_f64())?;
    Ok(page)
}

/// The milliseconds of the load and of each click, in each run.
fn measure(browser: &mut Browser, page: &Path) -> Result<Vec<Vec<f64>>> {
    let mut times = vec![Vec::new(); 1 + CLICKS.len()];
    for _ in 0..RUNS {
        browser.visit(&format!("file://{}", page.display()));
        let loaded = browser.evaluate("performance.getEntriesByType('navigation')[0].domComplete");
        times[0].push(loaded.as_f64().ok_or("the page did not load")?);
        browser.evaluate(STOPWATCH);
        for ((name, click), times) in CLICKS.iter().zip(&mut times[1..]) {
            browser.settle();
            let before = browser.evaluate("location.hash");
            click(browser);
            times.push(browser.evaluate("answered").as_f64().ok_or("no answer was timed")?);
            if browser.evaluate("location.hash") == before {
                return Err(format!("{name:?} changed nothing").into());
            }
        }
    }
    browser.complaints.first().map_or(Ok(times), |complaint| Err(complaint.clone().into()))
}

fn main() -> Result {
    let (out, session) = (&mut io::stdout(), tempfile::tempdir()?);
    let page = match env::args().skip(1).find(|word| word != "--bench") {
        Some(word) if word.ends_with(".html") => fs::canonicalize(word)?,
        Some(rows) => make_page(out, session.path(), rows.parse()?)?,
        None => make_page(out, session.path(), ROWS_PER_MINUTE)?,
    };
    let (bytes, browser) = (fs::metadata(&page)?.len(), &mut Browser::open(&page));
    writeln!(out, "{bytes} bytes. {}\n", browser.text("#folding"))?;
    writeln!(out, "| Action | Median ms | Most ms |\n| --- | ---: | ---: |")?;
    let names = ["load"].into_iter().chain(CLICKS.map(|(name, _)| name));
    let mut slowest_click = 0.0_f64;
    for (name, mut times) in names.zip(measure(browser, &page)?) {
        times.sort_by(f64::total_cmp);
        writeln!(out, "| {name} | {:.0} | {:.0} |", times[RUNS / 2], times[RUNS - 1])?;
        if name != "load" {
            slowest_click = slowest_click.max(times[RUNS / 2]);
        }
    }
    if bytes >= MOST_BYTES || slowest_click > MOST_MILLISECONDS {
        return Err("the page is too large or too slow".into());
    }
    Ok(())
}
