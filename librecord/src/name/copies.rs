//! Memory that may hold a file's code or generated code: a copy that was made to get huge pages, or
//! the mapping of a file that may be no binary.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::sync::Arc;

use libimage::UnwindTable;

use super::knowledge::Knowledge;
use super::parser::Question;
use super::reach::Wanted;
use crate::model::{Basis, Code, Origin, Sighting};

impl Knowledge {
    /// Finds out which of the two it is, and reads that.
    pub(super) async fn read_copy(
        self: &Rc<Self>,
        code: &Arc<Code>,
        unwinds: bool,
    ) -> Option<Arc<UnwindTable>> {
        let Origin::Copy { file, start, offset, otherwise, basis } = &code.origin else {
            return None;
        };
        let expected = offset.wrapping_sub(start.0);
        match basis {
            Basis::Displaces => self.confirm_copy(code, code, file, expected).await,
            Basis::Inherits(first) => self.confirm_copy(code, first, file, expected).await,
            Basis::Maps => self.check_for_generated(code, file, otherwise).await,
        }
        if self.settled(code).0.id == file.id {
            self.note_sample(file, self.sighting(code));
            return self.read_file(file, unwinds).await;
        }
        self.read_generated(code, otherwise).await;
        None
    }

    async fn read_generated(self: &Rc<Self>, code: &Arc<Code>, anonymous: &Arc<Code>) {
        self.note_sample(anonymous, self.sighting(code));
        self.refresh(anonymous);
        self.until_read(anonymous).await;
    }

    /// What holds for the `first` of a copy holds for all who inherit it.
    async fn confirm_copy(
        &self,
        copy: &Arc<Code>,
        first: &Arc<Code>,
        file: &Arc<Code>,
        expected: u64,
    ) {
        let mut bias = self.with(first, |findings| findings.bias);
        if bias.is_none() {
            let (sighting, file) = (self.sighting(copy), file.clone());
            bias = self.workers.run(move || confirm(&file, &sighting, expected)).await.flatten();
        }
        for code in [copy, first] {
            self.with(code, |findings| findings.bias = findings.bias.or(bias));
        }
    }

    /// The perf map is asked first, since a runtime's arena may be far too large to be read.
    async fn check_for_generated(
        self: &Rc<Self>,
        code: &Arc<Code>,
        file: &Arc<Code>,
        anonymous: &Arc<Code>,
    ) {
        if self.with(code, |findings| findings.is_generated)
            || self.with(file, |findings| findings.is_elf)
        {
            return;
        }
        let sighting = self.sighting(code);
        self.note_sample(file, sighting.clone());
        self.read_generated(code, anonymous).await;
        let is_named = self.with_jit(anonymous, |jit| jit.names_any_in(&sighting.range));
        let opened = match self.with(file, |findings| findings.held.clone()) {
            _ if !is_named => return,
            None => self.next_candidate(file, &[]).await,
            held => held,
        };
        // An arena is written to after it is mapped, and so is not opened.
        let reply = match opened {
            Some(opened) => Some(self.workers.parse(file, Question::IsElf, &opened).await),
            None => None,
        };
        match reply {
            Some(Ok(_)) => self.with(file, |findings| findings.is_elf = true),
            _ => self.with(code, |findings| findings.is_generated = true),
        }
    }
}

/// Compares the sampled page with the file. Linkers may leave a few pages between a segment's
/// place in memory and its place in the file, so the neighbours of `expected` are tried too.
/// Gives what turns an address into a file offset.
fn confirm(file: &Code, sighting: &Sighting, expected: u64) -> Option<u64> {
    const PAGE: u64 = 4096;
    let page_of = |file: &File, at| {
        let mut page = [0; PAGE as usize];
        file.read_at(&mut page, at).ok().map(|_| page)
    };
    let address = sighting.address.0 / PAGE * PAGE;
    let running = page_of(&File::open(format!("/proc/{}/mem", sighting.task.tid)).ok()?, address)?;
    let opened = Wanted::of(file)?.candidates(sighting).next()?;
    let biases = [0, -1, 1, -2, 2].map(|pages| expected.wrapping_add_signed(pages * PAGE as i64));
    biases
        .into_iter()
        .find(|&bias| page_of(&opened.file, address.wrapping_add(bias)) == Some(running))
}
