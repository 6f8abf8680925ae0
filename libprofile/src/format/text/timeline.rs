//! A row and a bar per step of time.

use std::io::{self, Write};

use super::Style;
use crate::escape::printable;
use crate::format::figures::Figures;
use crate::model::{Profile, Timeline, local_time};
use crate::view::Step;

const BAR_WIDTH: usize = 40;

pub(crate) fn write_timeline(
    out: &mut dyn Write,
    profile: &Profile,
    steps: &[Step],
    style: Style,
) -> io::Result<()> {
    let names: Vec<_> =
        profile.sampled_events().map(|event| printable(&profile[event].name)).collect();
    let figures = Figures::of(profile);
    let widths: Vec<_> = names.iter().map(|name| name.chars().count().max(9)).collect();
    let form = format!("%F {} %Z", profile.timeline.map_or("%T", Timeline::clock_form));
    let time = |step: &Step| local_time(step.range.start).strftime(&form).to_string();
    let time_width = steps.iter().map(|step| time(step).len()).max().unwrap_or(0);
    if style.headings {
        // Only time has a second cell.
        let heading =
            |(name, &width)| format!(" {}", figures.aligned(&[name, figures.load_name()], width));
        let names: String = names.iter().map(|name| &**name).zip(&widths).map(heading).collect();
        writeln!(out, "{:time_width$}{names} {:BAR_WIDTH$} busiest", "time", "")?;
    }
    let peak = steps.iter().map(|step| step.weights[0].value).max().unwrap_or(0).max(1);
    for step in steps {
        write!(out, "{:time_width$}", time(step))?;
        if step.recorded == 0 {
            writeln!(out, " (not recorded)")?;
            continue;
        }
        let figures = figures.over(step.recorded);
        for (&weight, &width) in step.weights.iter().zip(&widths) {
            write!(out, " {}", figures.aligned(&figures.cells(weight), width))?;
        }
        if let Some(busiest) = step.busiest {
            let length = (step.weights[0].value as f64 / peak as f64 * BAR_WIDTH as f64).ceil();
            let (bar, busiest) = ("#".repeat(length as usize), style.owner(busiest, profile));
            write!(out, " {bar:BAR_WIDTH$} {busiest}")?;
        }
        if let Some(function) = &step.busiest_function {
            write!(out, "  {}", printable(function))?;
        }
        writeln!(out)?;
    }
    Ok(())
}
