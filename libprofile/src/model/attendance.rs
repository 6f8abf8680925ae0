//! Which hosts of a fleet a profile has heard from, and which it lacks.

use std::cmp::Reverse;
use std::ops::Range;

use libstore::Time;

use super::coverage::SHORTEST_GAP;
use super::{Profile, local_time};
use crate::escape::printable;

const LISTED_HOSTS: usize = 5;

/// The selected hosts of a fleet.
#[derive(Debug, Default)]
pub(crate) struct Attendance {
    /// How many recorded in the selected time.
    pub(crate) reported: usize,
    /// How many of those were read, unless all were.
    pub(crate) sampled: Option<usize>,
    /// Those that fell silent before its end, each with the end of its last samples.
    pub(crate) silent: Vec<(String, Time)>,
    /// The times that a host lacks, and after which it went on.
    pub(crate) gaps: Vec<(String, Range<Time>)>,
    /// Whether any has thinned its samples to ship them.
    pub(crate) have_thinned: bool,
}

impl Attendance {
    /// Notes the gaps between the `stretches` in which a host recorded.
    pub(crate) fn add_gaps(&mut self, host: &str, mut stretches: Vec<Range<Time>>) {
        stretches.sort_by_key(|stretch| stretch.start);
        let mut heard_until = stretches.first().map_or(0, |first| first.start);
        for Range { start, end } in stretches {
            if start.saturating_sub(heard_until) >= SHORTEST_GAP {
                self.gaps.push((host.into(), heard_until..start));
            }
            heard_until = heard_until.max(end);
        }
    }
}

impl Profile {
    /// How many hosts reported, and which are missing, a sentence a line. Only a fleet has any.
    pub(crate) fn describe_hosts(&self) -> Vec<String> {
        let Some(hosts) = &self.attendance else { return Vec::new() };
        let mut count = format!("Hosts: {} reported", hosts.reported);
        if let Some(sampled) = hosts.sampled {
            count += &format!(", and the figures are those of {sampled} picked at random");
        }
        count += &match hosts.silent.len() {
            0 => "; none went silent".into(),
            silent => format!("; {silent} went silent"),
        };
        [count].into_iter().chain(self.describe_missing_hosts()).collect()
    }

    /// The same without the count, so there is nothing to say of a fleet that is well.
    pub(crate) fn describe_missing_hosts(&self) -> Vec<String> {
        let Some(hosts) = &self.attendance else { return Vec::new() };
        let mut silent = Vec::from_iter(&hosts.silent);
        silent.sort_by_key(|(_, since)| Reverse(*since));
        let silent = silent.iter().map(|(host, since)| {
            format!("{host} since {}", local_time(*since).strftime("%F %T %Z"))
        });
        let mut gaps = Vec::from_iter(&hosts.gaps);
        gaps.sort_by_key(|(_, gap)| gap.start.saturating_sub(gap.end));
        let gaps =
            gaps.iter().map(|(host, gap)| format!("{host} from {}", self.coverage.show(gap)));
        [listed("Hosts gone silent", silent), listed("Hosts with a gap", gaps)]
            .into_iter()
            .flatten()
            .collect()
    }

    pub(super) fn note_on_sampled_hosts(&self) -> Option<String> {
        let (sampled, reported) = self.sampled_hosts()?;
        Some(format!(
            "only {sampled} of {reported} hosts were sampled, at random, so counts are theirs alone \
             and shares are estimates; sample-hosts:all reads every host"
        ))
    }

    /// How many hosts of a fleet it sums.
    pub(crate) fn hosts_read(&self) -> Option<usize> {
        self.attendance.as_ref().map(|hosts| hosts.sampled.unwrap_or(hosts.reported))
    }

    /// How many hosts were read, and of how many, unless all were.
    pub(crate) fn sampled_hosts(&self) -> Option<(usize, usize)> {
        let hosts = self.attendance.as_ref()?;
        Some((hosts.sampled?, hosts.reported))
    }
}

fn listed(heading: &str, items: impl ExactSizeIterator<Item = String>) -> Option<String> {
    let others = items.len().saturating_sub(LISTED_HOSTS);
    let others = (others > 0).then(|| format!("and {others} more, which --format=json lists"));
    let items = Vec::from_iter(items.take(LISTED_HOSTS).chain(others));
    (!items.is_empty()).then(|| printable(&format!("{heading}: {}", items.join("; "))).into())
}
