//! Names for code that a JIT generated: perf maps and jitdump files.

use std::sync::Arc;

use libimage::jit::CodeLoad;
use libperf::sampling::Task;

use super::binary::Binary;
use super::jit_frames::JitLayout;
use super::knowledge::Knowledge;
use super::parser::{Answer, Question};
use super::perf_map_file::TemporaryDirectory;
use crate::model::Code;

/// What is known of a perf map or a jitdump.
#[derive(Default)]
pub(super) struct Jit {
    directory: Option<TemporaryDirectory>,
    pub(super) layout: JitLayout,
}

impl Knowledge {
    pub(super) fn with_jit<T>(&self, code: &Arc<Code>, visit: impl FnOnce(&mut Jit) -> T) -> T {
        self.with(code, |findings| visit(findings.jit.get_or_insert_default()))
    }

    async fn temporary_directory(&self, code: &Arc<Code>, pid: u32) -> Option<TemporaryDirectory> {
        if let Some(known) = self.with_jit(code, |jit| jit.directory.clone()) {
            return Some(known);
        }
        // A child runs the code that it inherited, and its parent's map names that.
        let task = self.sighting(code).task;
        let task = if task.pid == pid { task } else { Task { pid, tid: pid } };
        let directory = self.workers.run(move || TemporaryDirectory::of(task)).await??;
        if directory.may_be_kept() {
            self.with_jit(code, |jit| jit.directory = Some(directory.clone()));
        }
        Some(directory)
    }

    pub(super) async fn read_perf_map(&self, code: &Arc<Code>, pid: u32) {
        let Some(directory) = self.temporary_directory(code, pid).await else { return };
        let Some(map) = self.workers.open(move || directory.perf_map()).await else { return };
        // A map that is rewritten may shrink, so the later one wins.
        let rank = map.stamp.modified as u64 + map.stamp.size;
        let binary = self.binary(code).filter(|known| known.rank == rank);
        let binary = binary.unwrap_or_else(|| Binary::new(code.key.clone(), rank));
        if self.lacks_symbols(&binary).await {
            let reply = match self.workers.parse(code, Question::PerfMap, &map).await {
                Err(error) if !error.is_final() => return,
                reply => reply.ok(),
            };
            if let Some((Answer::RejectedLines(lines @ 1..), _)) = reply {
                tracing::warn!("rejected lines in the perf map of process {pid}: {lines}");
            }
            self.keep_symbols(&binary, reply.map(|(_, table)| Arc::new(table)));
        }
        self.with(code, |findings| findings.binary = Some(binary));
    }

    /// The dump stays open for as long as its process is known, since that may remove it.
    pub(super) async fn read_jitdump(&self, code: &Arc<Code>) {
        let dump = match self.with(code, |findings| findings.held.clone()) {
            Some(dump) => Some(dump),
            None => self.next_candidate(code, &[]).await,
        };
        let Some(dump) = dump else { return };
        self.with(code, |findings| findings.held = Some(dump.clone()));
        let reply = self.workers.parse(code, Question::JitDump, &dump).await;
        if let Ok((Answer::Loads(loads), table)) = reply {
            let binary = Binary::new(code.key.clone(), loads.len() as u64);
            self.keep_symbols(&binary, Some(Arc::new(table)));
            self.with(code, |findings| findings.binary = Some(binary));
            let load =
                |[time, address, size, offset]: [u64; 4]| CodeLoad { time, address, size, offset };
            self.with_jit(code, |jit| {
                jit.layout = JitLayout::default();
                jit.layout.add(loads.into_iter().map(load));
            });
        }
    }
}
