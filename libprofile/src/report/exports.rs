//! The reports that other projects' viewers and receivers read.

use std::io::Write;

use super::write::ReportWriter;
use crate::Error;
use crate::format::notes::write_notes;
use crate::format::{firefox, otlp, speedscope};

impl ReportWriter<'_> {
    pub(super) fn speedscope(
        &self,
        out: &mut dyn Write,
        messages: &mut dyn Write,
    ) -> Result<(), Error> {
        write_notes(messages, self.new.note_on_missing_stacks())?;
        Ok(speedscope::write(out, self.new, &self.caption())?)
    }

    pub(super) fn firefox(
        &self,
        out: &mut dyn Write,
        messages: &mut dyn Write,
    ) -> Result<(), Error> {
        if self.new.timeline.is_none() {
            let why = "the Firefox Profiler needs the samples' times; load them by `Report::query`";
            return Err(Error::Usage(why.into()));
        }
        write_notes(messages, self.new.note_on_missing_stacks())?;
        Ok(firefox::write(out, self.new, &self.caption())?)
    }

    pub(super) fn otlp(&self, out: &mut dyn Write, messages: &mut dyn Write) -> Result<(), Error> {
        write_notes(messages, self.new.note_on_missing_stacks())?;
        Ok(otlp::write(out, self.new, None)?)
    }
}
