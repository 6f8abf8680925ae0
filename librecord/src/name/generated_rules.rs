//! Reading the unwind rules of anonymous code, from its jitdump or from a copy of the code.

use std::sync::Arc;

use libimage::UnwindTable;
use libperf::procfs;
use libperf::sampling::CounterReading;

use super::jit_frames::Placement;
use super::knowledge::Knowledge;
use super::parser::{JitPart, Question};
use super::reach::Opened;
use crate::model::{Code, DumpRules, Reply};

impl Knowledge {
    /// `None` if the process can still write to the code, or has gone.
    pub(super) async fn read_sealed_code(&self, code: &Arc<Code>) -> Option<Arc<UnwindTable>> {
        let sighting = self.sighting(code);
        let question = Question::GeneratedRules(sighting.range.start.0);
        let copy =
            move || Opened::holding(&procfs::sealed_code(sighting.task.tid, &sighting.range)?);
        let copy = self.workers.open(copy).await?;
        let (_, table) = self.workers.parse(code, question, &copy).await.ok()?;
        UnwindTable::decode(table).ok().map(Arc::new)
    }

    /// Puts a part's times on the records' clock, and sends the aggregator the rules that end its
    /// `bytes`. Functions without rules go too, since they displace others.
    pub(super) fn take_rules(&self, code: &Arc<Code>, part: &mut JitPart, bytes: &mut Vec<u8>) {
        if part.has_counter_times {
            let now = CounterReading::now();
            for placement in &mut part.placements {
                placement.time = now.time_of(placement.time, self.counter_at_start);
            }
        }
        let rules = bytes.split_off(bytes.len().saturating_sub(part.rule_bytes));
        if !part.placements.is_empty() {
            let table = UnwindTable::decode(rules).ok().map(Arc::new);
            let functions = part.placements.iter().map(Placement::function).collect();
            (self.reply)(Reply::DumpRules(code.clone(), DumpRules { table, functions }));
        }
    }
}
