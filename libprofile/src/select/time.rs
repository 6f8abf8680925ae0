//! Times as people type them.

use std::ops::Range;

use jiff::civil::{Date, DateTime, Time as ClockTime};
use jiff::tz::AmbiguousOffset;
use jiff::{Span, SpanRelativeTo, Timestamp, Zoned};
use libstore::{ALL_TIME, Time};

use crate::Error;

const FORMS: &str = "is not understood; write an age (15m, 2h30m, 3d), a time of day (03:10, \
                     \"yesterday 22:00\"), \"2026-12-25 03:10\", RFC 3339, @SECONDS, \
                     start+1.5s or end-200ms";
const SESSION_ENDS: [&str; 2] = ["start", "end"];

/// A length of time, such as `250ms`, `1.5s` or `2h30m`, in nanoseconds. A day has 24 hours.
pub fn parse_duration(text: &str) -> Option<Time> {
    let span: Span = text.trim().parse().ok()?;
    let duration = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    duration.as_nanos().try_into().ok()
}

pub(super) fn counts_from_session(text: &str) -> bool {
    SESSION_ENDS.iter().any(|end| text.trim().to_ascii_lowercase().starts_with(end))
}

/// The range between two optional times. A bare time of day is its latest occurrence or, at the
/// end of a range that began at a stated time, its next one. What counts from the start or the end
/// of an unknown `session` is checked, and left open.
pub(super) fn range(
    since: Option<&str>,
    until: Option<&str>,
    now: &Zoned,
    session: Option<Range<Time>>,
) -> Result<Range<Time>, Error> {
    let read = |text: Option<&str>, after: Option<DateTime>| {
        let Some(text) = text else { return Ok(None) };
        let time = if counts_from_session(text) {
            in_session(text, session.as_ref())
        } else {
            parse(text.trim(), now, after).map(Some)
        };
        time.map_err(|fault| Error::Time { text: text.into(), fault })
    };
    let start = read(since, None)?;
    let stated = start.filter(|_| since.and_then(age).is_none());
    let after = stated.map(|start| now.time_zone().to_datetime(start));
    let end = read(until, after)?;
    if let (Some(start), Some(end), Some(text)) = (start, end, until)
        && end <= start
    {
        let fault = "is not later than the start of the range".into();
        return Err(Error::Time { text: text.into(), fault });
    }
    let nanoseconds =
        |time: Timestamp| time.as_nanosecond().clamp(Time::MIN.into(), Time::MAX.into()) as Time;
    Ok(start.map_or(ALL_TIME.start, nanoseconds)..end.map_or(ALL_TIME.end, nanoseconds))
}

/// Reads `start`, `start+1.5s` or `end-200ms`.
fn in_session(text: &str, session: Option<&Range<Time>>) -> Result<Option<Timestamp>, String> {
    let text = text.to_ascii_lowercase().replace(' ', "");
    let (end, offset) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
    let offset = if offset.is_empty() { 0 } else { parse_duration(offset).ok_or(FORMS)? };
    let origin = match end {
        "start" => session.map(|session| session.start),
        "end" => session.map(|session| session.end),
        _ => return Err(FORMS.into()),
    };
    let time = origin.map(|origin| origin.saturating_add(offset));
    Ok(time.and_then(|time| Timestamp::from_nanosecond(time.into()).ok()))
}

fn parse(text: &str, now: &Zoned, after: Option<DateTime>) -> Result<Timestamp, String> {
    let lower = text.to_ascii_lowercase();
    if lower == "now" {
        return Ok(now.timestamp());
    }
    if let Some(age) = age(text) {
        let then = now.checked_sub(age).map_err(|_| "is too long ago")?;
        return Ok(then.timestamp());
    }
    if let Some(time) = absolute(text) {
        return Ok(time);
    }
    let local = local(&lower, now.datetime(), after).ok_or(FORMS)?;
    let candidates = now.time_zone().to_ambiguous_timestamp(local);
    match candidates.offset() {
        AmbiguousOffset::Unambiguous { .. } => candidates.compatible().map_err(|_| FORMS.into()),
        AmbiguousOffset::Fold { before, after } => Err(format!(
            "is ambiguous, since the clocks went back: write {local}{before} or {local}{after}"
        )),
        // Where the clocks skip midnight, the day still has a beginning.
        AmbiguousOffset::Gap { .. } if local.time() == ClockTime::midnight() => {
            candidates.later().map_err(|_| FORMS.into())
        }
        AmbiguousOffset::Gap { .. } => {
            Err(format!("did not occur on {}, since the clocks went forward", local.date()))
        }
    }
}

fn age(text: &str) -> Option<Span> {
    let is_clock_time = text.contains(':');
    text.trim().parse::<Span>().ok().filter(|_| !is_clock_time).map(Span::abs)
}

fn absolute(text: &str) -> Option<Timestamp> {
    if let Some(seconds) = text.strip_prefix('@') {
        return Timestamp::UNIX_EPOCH.checked_add(format!("{seconds}s").parse::<Span>().ok()?).ok();
    }
    let joined =
        text.replace(" +", "+").replace(" -", "-").replace(" UTC", "Z").replace(" utc", "Z");
    joined.parse().ok()
}

fn local(text: &str, now: DateTime, after: Option<DateTime>) -> Option<DateTime> {
    if let Some(time) = clock_time(text) {
        return match after.map(|after| (after, after.date().to_datetime(time))) {
            Some((after, same_day)) if same_day > after => Some(same_day),
            Some((_, same_day)) => same_day.tomorrow().ok(),
            None if time <= now.time() => Some(now.date().to_datetime(time)),
            None => now.date().to_datetime(time).yesterday().ok(),
        };
    }
    let day_length = text.find(' ').or(text.find('t').filter(|&at| at == "2026-12-25".len()));
    let (day, time) = text.split_at(day_length.unwrap_or(text.len()));
    let day = match day {
        "today" => now.date(),
        "yesterday" => now.date().yesterday().ok()?,
        _ => Date::strptime("%Y-%m-%d", day.replace('/', "-")).ok()?,
    };
    let time = time.trim_start_matches([' ', 't']);
    Some(day.to_datetime(if time.is_empty() { ClockTime::midnight() } else { clock_time(time)? }))
}

fn clock_time(text: &str) -> Option<ClockTime> {
    let text = text.replace(" am", "am").replace(" pm", "pm");
    let forms = ["%H:%M", "%H:%M:%S%.f", "%I:%M%P", "%I%P"];
    forms.iter().find_map(|form| ClockTime::strptime(form, &text).ok())
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    fn between(since: &str, until: Option<&str>) -> Result<[String; 2], String> {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let now = "2026-10-26T08:00:00Z".parse::<Timestamp>().unwrap().to_zoned(berlin);
        let session = Some(1000 * libstore::SECOND..1003 * libstore::SECOND);
        let range = range(Some(since), until, &now, session).map_err(|error| error.to_string())?;
        Ok([range.start, range.end]
            .map(|t| Timestamp::from_nanosecond(t.into()).unwrap().to_string()))
    }

    #[test]
    fn every_spelling_gives_its_instant() {
        for (text, expected) in [
            ("15m", "2026-10-26T07:45:00Z"),
            ("-1h30m", "2026-10-26T06:30:00Z"),
            ("2 hours ago", "2026-10-26T06:00:00Z"),
            ("2d", "2026-10-24T07:00:00Z"),
            ("03:10", "2026-10-26T02:10:00Z"),
            ("3:10:05", "2026-10-26T02:10:05Z"),
            ("11:30 PM", "2026-10-25T22:30:00Z"),
            ("yesterday", "2026-10-24T22:00:00Z"),
            ("yesterday 22:00", "2026-10-25T21:00:00Z"),
            ("2026-07-01 03:10", "2026-07-01T01:10:00Z"),
            ("2026-07-01T03:10:00", "2026-07-01T01:10:00Z"),
            ("2026-07-01 03:10 UTC", "2026-07-01T03:10:00Z"),
            ("2026-07-01 03:10:00 -0500", "2026-07-01T08:10:00Z"),
            ("2026-10-25T02:30:00+01", "2026-10-25T01:30:00Z"),
            ("1.5s", "2026-10-26T07:59:58.5Z"),
            ("250ms", "2026-10-26T07:59:59.75Z"),
            ("03:10:05.25", "2026-10-26T02:10:05.25Z"),
            ("2026-07-01 03:10:00.010 UTC", "2026-07-01T03:10:00.01Z"),
            ("start", "1970-01-01T00:16:40Z"),
            ("start + 1.5s", "1970-01-01T00:16:41.5Z"),
            ("End-1s200ms", "1970-01-01T00:16:41.8Z"),
            ("@86400.5", "1970-01-02T00:00:00.5Z"),
        ] {
            assert_eq!(
                between(text, None).map(|[start, _]| start).as_deref(),
                Ok(expected),
                "{text}"
            );
        }
    }

    #[test]
    fn a_bare_end_follows_its_start() {
        assert_eq!(between("23:50", Some("00:10")).unwrap()[1], "2026-10-25T23:10:00Z");
        assert_eq!(between("08:50", Some("09:10")).unwrap()[1], "2026-10-26T08:10:00Z");
        assert_eq!(between("2026-07-01 03:10", Some("03:20")).unwrap()[1], "2026-07-01T01:20:00Z");
        assert_eq!(between("3d", Some("03:20")).unwrap()[1], "2026-10-26T02:20:00Z");
    }

    #[test]
    fn doubtful_times_are_refused() {
        assert!(
            between("yesterday 02:30", None).unwrap_err().contains("2026-10-25T02:30:00+02 or")
        );
        assert!(between("2026-03-29 02:30", None).unwrap_err().contains("went forward"));
        assert!(between("5m", Some("10m")).unwrap_err().contains("not later"));
        for text in ["", "15", "25:00", "2026-02-30", "soon", "start+1", "ending", "éééééééééét"]
        {
            assert!(between(text, None).unwrap_err().contains("not understood"), "{text}");
        }
    }
}
