//! Requests for an OpenTelemetry collector, from slices that a host has just written.

use libfleet::write::Origin;
use libstore::{Excerpt, SavedSymbols, Snapshot};
use prost::Message;

use crate::format::otlp;
use crate::select::{Selection, Timing};
use crate::source::{self, ExcerptSource};
use crate::{Error, Query, Report, Values, View};

/// The bodies of an `ExportProfilesServiceRequest` for the samples of `excerpts` and of one for their
/// waits, where they have any. It opens no binary: names are those of the saved `symbols`, and only
/// runtimes' frames have lines.
pub fn requests(
    snapshot: &Snapshot,
    excerpts: &[Excerpt],
    symbols: &SavedSymbols,
    origin: &Origin,
) -> Result<Vec<Vec<u8>>, Error> {
    let (mut report, mut requests) = (Report::new(View::Otlp), Vec::new());
    report.values = Values::Events;
    for timing in [Timing::Sampled, Timing::Waits] {
        let mut selection = Selection::default();
        selection.timing = timing;
        let query = Query { spares_debug_files: true, ..report.query(&selection)? };
        let profile =
            source::load(&ExcerptSource { snapshot, excerpts, symbols }, &query, &mut |_| {})?;
        if !profile.samples.is_empty() {
            let mut request = Vec::new();
            otlp::write(&mut request, &profile, Some(origin))?;
            requests.push(request);
        }
    }
    Ok(requests)
}

/// What a collector says in its `reply` of profiles that it took and then refused.
pub fn rejection(reply: &[u8]) -> Result<Option<String>, prost::DecodeError> {
    let partial = otlp::proto::ExportResponse::decode(reply)?.partial_success;
    let partial = partial.filter(|partial| partial.rejected_profiles > 0);
    Ok(partial
        .map(|it| format!("{} profiles were rejected: {}", it.rejected_profiles, it.error_message)))
}
