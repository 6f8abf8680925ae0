//! Requests for an OpenTelemetry collector, from slices that a host has just written.

use libfleet::write::Origin;
use libstore::{Excerpt, SavedSymbols, Snapshot};
use prost::Message;

use crate::format::otlp;
use crate::select::Selection;
use crate::source::{self, ExcerptSource};
use crate::{Error, Query, Report, Values, View};

/// The body of an `ExportProfilesServiceRequest`, unless `excerpts` have no samples. It opens no
/// binary: names are those of the saved `symbols`, and only runtimes' frames have lines.
pub fn request(
    snapshot: &Snapshot,
    excerpts: &[Excerpt],
    symbols: &SavedSymbols,
    origin: &Origin,
) -> Result<Option<Vec<u8>>, Error> {
    let mut report = Report::new(View::Otlp);
    report.values = Values::Events;
    let mut selection = Selection::default().for_copying()?;
    selection.with_idle = true;
    let query = Query { spares_debug_files: true, ..report.query(&selection)? };
    let profile =
        source::load(&ExcerptSource { snapshot, excerpts, symbols }, &query, &mut |_| {})?;
    Ok((!profile.samples.is_empty()).then(|| otlp::message(&profile, Some(origin)).encode_to_vec()))
}

/// What a collector says in its `reply` of profiles that it took and then refused.
pub fn rejection(reply: &[u8]) -> Result<Option<String>, prost::DecodeError> {
    let partial = otlp::proto::ExportResponse::decode(reply)?.partial_success;
    let partial = partial.filter(|partial| partial.rejected_profiles > 0);
    Ok(partial
        .map(|it| format!("{} profiles were rejected: {}", it.rejected_profiles, it.error_message)))
}
