//! The names of the screens, and what the figures are of.

use libprofile::Frames;
use libprofile::explore::Topic;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::pen::Pen;
use super::{strip, theme};
use crate::opreport::viewer::state::{SCREENS, State};

pub(super) fn tabs(buffer: &mut Buffer, area: Rect, state: &State) {
    let mut pen = Pen::new(buffer, area, 0);
    let fit =
        |names: &[&str]| names.iter().map(|name| name.len() + 3).sum::<usize>() < area.width.into();
    let long = SCREENS.map(|(_, name, _)| name);
    let short = SCREENS.map(|(.., name)| name);
    let only_chosen =
        SCREENS.map(|(topic, _, name)| if topic == state.question.topic { name } else { "" });
    let names = [long, short].into_iter().find(|names| fit(names)).unwrap_or(only_chosen);
    for (screen, name) in names.into_iter().enumerate() {
        let (digit, name) = ((screen + 1).to_string(), format!(" {name}"));
        if screen == state.screen() {
            pen.put(&(digit + &name), theme::CHOSEN.patch(theme::STRONG));
        } else {
            pen.put(&digit, theme::key()).put(name.trim_end(), theme::PLAIN);
        }
        if SCREENS[screen].0 == Topic::Notes
            && state.answer().is_some_and(|answer| answer.has_notes)
        {
            pen.put("!", theme::warning());
        }
        pen.skip(if names == long && area.width >= 110 { 2 } else { 1 });
    }
}

pub(in crate::opreport::viewer) fn progress(state: &State) -> String {
    match state.progress {
        Some(share) => format!("Reading {:.0}%", share * 100.0),
        None => "Reading…".into(),
    }
}

/// It describes the answer that is shown, which lags behind the question during a load.
pub(super) fn summary(buffer: &mut Buffer, area: Rect, state: &State) {
    let mut pen = Pen::new(buffer, area, 0);
    match &state.live {
        Some(live) if live.is_paused => pen.put_last(" PAUSED", theme::warning()),
        Some(live) if live.is_unhurried => pen.put_last(" LIVE, every 10 to 60 s", theme::key()),
        Some(_) => pen.put_last(" LIVE", theme::key()),
        None => &mut pen,
    };
    if state.is_waiting() {
        pen.put_last(&format!(" {}", progress(state)), theme::warning());
    }
    let Some((question, answer)) = &state.shown else { return };
    pen.put(answer.measure.name(), theme::STRONG);
    if let Ok(sheet) = &answer.sheet {
        pen.skip(1).put(&sheet.total, theme::PLAIN);
    }
    let frames = question.frames.filter(|_| question.frames == answer.recipe.frames);
    let frames = frames.and_then(|frames| match frames {
        Frames::Runtime => Some("runtime frames".into()),
        Frames::Native => Some("native frames".into()),
        _ => None,
    });
    // Without totals, a listing has only its function's samples.
    let is_code = matches!(question.topic, Topic::Source | Topic::Assembly);
    let function = answer.function.as_ref().filter(|_| is_code && !answer.recipe.is_total);
    let narrowings = [
        question.pid.map(|pid| format!("pid {pid}")),
        question.range.as_ref().map(strip::describe),
        frames,
        function.map(|function| format!("in {}", function.in_stacks)),
        question.focus.as_ref().map(|function| format!("focus {}", function.in_stacks)),
    ];
    for narrowing in narrowings.into_iter().flatten() {
        pen.put(" · ", theme::FAINT).put(&narrowing, theme::accent());
    }
}
