//! Names for code that a JIT generated: perf maps and jitdump files. Each reading goes on from where
//! the last one ended.

use std::mem;
use std::sync::Arc;

use libperf::sampling::Task;

use super::binary::Binary;
use super::growing_table::GrowingTable;
use super::jit_frames::JitLayout;
use super::knowledge::Knowledge;
use super::parser::{Answer, JitPart, Question};
use super::perf_map_file::TemporaryDirectory;
use super::reach::Stamp;
use super::workers::OpenFile;
use crate::model::Code;

/// What is known of a perf map or a jitdump.
#[derive(Default)]
pub(super) struct Jit {
    directory: Option<TemporaryDirectory>,
    /// The perf map as it was when it was last read to its end.
    read_when: Option<Stamp>,
    bookmark: [u64; 2],
    /// A reading may be under way, so this takes effect before its next part.
    must_start_over: bool,
    has_warned: bool,
    pub(super) table: GrowingTable,
    pub(super) layout: JitLayout,
}

impl Jit {
    pub(super) fn start_over(&mut self) {
        (self.must_start_over, self.read_when) = (true, None);
    }

    fn next_bookmark(&mut self) -> [u64; 2] {
        if mem::take(&mut self.must_start_over) {
            (self.bookmark, self.layout) = Default::default();
        }
        self.bookmark
    }

    fn add(&mut self, part: JitPart, table: &[u8]) {
        if part.is_first || part.has_functions {
            self.table.add(table, part.is_first);
        }
        self.bookmark = part.next;
        self.layout.add(part.placements, part.is_last);
    }

    /// Each reading would say the same again.
    fn warn_once(&mut self, code: &Code, complaint: &str) {
        if !mem::replace(&mut self.has_warned, true) {
            tracing::warn!("in the names of {:?}: {complaint}", code.label);
        }
    }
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
        match self.with_jit(code, |jit| jit.read_when) {
            Some(before) if before == map.stamp => return,
            Some(before) if !map.stamp.has_grown_from(&before) => {
                self.with_jit(code, Jit::start_over);
            }
            _ => {}
        }
        if self.read_parts(code, Question::PerfMap, &map).await {
            self.with_jit(code, |jit| jit.read_when = (!jit.must_start_over).then_some(map.stamp));
        }
    }

    /// The dump stays open for as long as its process is known, since that may remove it.
    pub(super) async fn read_jitdump(&self, code: &Arc<Code>) {
        let dump = match self.with(code, |findings| findings.held.clone()) {
            Some(dump) => Some(dump),
            None => self.next_candidate(code, &[]).await,
        };
        let Some(dump) = dump else { return };
        self.with(code, |findings| findings.held = Some(dump.clone()));
        self.read_parts(code, Question::JitDump, &dump).await;
    }

    /// Returns whether there is no more to be had from the file as it is.
    async fn read_parts(
        &self,
        code: &Arc<Code>,
        question: fn([u64; 2]) -> Question,
        file: &OpenFile,
    ) -> bool {
        loop {
            let bookmark = self.with_jit(code, Jit::next_bookmark);
            let (part, table) = match self.workers.parse(code, question(bookmark), file).await {
                Ok((Answer::JitPart(part), table)) => (part, table),
                Err(error) if error.is_final() => {
                    self.with_jit(code, |jit| {
                        jit.warn_once(code, &error.to_string());
                        // Other functions may have taken these addresses since.
                        jit.layout = JitLayout::default();
                    });
                    return true;
                }
                _ => return false,
            };
            let (is_last, rejected_lines) = (part.is_last, part.rejected_lines);
            self.count_symbol_bytes(table.len());
            self.with(code, |findings| {
                findings.binary.get_or_insert_with(|| Binary::new(code.key.clone(), 0));
                let jit = findings.jit.get_or_insert_default();
                jit.add(part, &table);
                if rejected_lines > 0 {
                    jit.warn_once(code, &format!("rejected lines: {rejected_lines}"));
                }
            });
            if is_last {
                return true;
            }
        }
    }
}
