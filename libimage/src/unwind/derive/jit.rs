//! The rules that a jitdump gives for each function, gathered in one table.

use gimli::{BaseAddresses, CfaRule, CieOrFde, EhFrame, LittleEndian, RegisterRule, UnwindSection};

use super::frame_rule::{FrameEnd, FrameRule, Relative, RuleWriter, Saved};
use crate::unwind::rules::{Row, Scratch};
use crate::unwind::{Architecture, UnwindSections};

/// The rules of some of a jitdump's functions, by the offsets of their code in the dump.
pub(crate) struct JitRules {
    writer: RuleWriter,
    scratch: Box<Scratch>,
    end: u64,
}

impl JitRules {
    pub(crate) fn new() -> Self {
        Self { writer: RuleWriter::new(Architecture::NATIVE), scratch: Box::default(), end: 0 }
    }

    /// Takes the first entry of `eh_frame` for the code at `offset`. The entry's own address
    /// assumes a file that does not exist. Returns whether there is one.
    pub(crate) fn add(&mut self, offset: u64, size: u64, eh_frame: &[u8]) -> bool {
        const ANY_ADDRESS: u64 = 1 << 40;
        let bases = BaseAddresses::default().set_eh_frame(ANY_ADDRESS);
        let mut section = EhFrame::new(eh_frame, LittleEndian);
        section.set_address_size(8);
        if Architecture::NATIVE == Architecture::Aarch64 {
            section.set_vendor(gimli::Vendor::AArch64);
        }
        let mut entries = section.entries(&bases);
        let function = std::iter::from_fn(|| entries.next().ok()?).find_map(|entry| match entry {
            CieOrFde::Fde(partial) => partial.parse(EhFrame::cie_from_offset).ok(),
            CieOrFde::Cie(_) => None,
        });
        let Some(function) = function else { return false };
        let Ok(mut rows) = function.rows(&section, &bases, &mut self.scratch) else { return false };
        let within = |address: u64| address.wrapping_sub(function.initial_address()).min(size);
        while let Ok(Some(row)) = rows.next_row() {
            let (start, end) = (within(row.start_address()), within(row.end_address()));
            if let Some(rule) = plain_rule(row) {
                self.writer.add(offset + start, end.saturating_sub(start) as u32, &rule);
            }
        }
        self.end = self.end.max(offset + size);
        true
    }

    /// `None` if no function had any.
    pub(crate) fn finish(self) -> Option<UnwindSections> {
        (self.end > 0).then(|| UnwindSections::generated(0, self.end, self.writer))
    }
}

fn plain_rule(row: &Row) -> Option<FrameRule> {
    let architecture = Architecture::NATIVE;
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
    let saved = |register| match row.register(register) {
        None | Some(RegisterRule::SameValue) => Some(Saved::Unchanged),
        Some(RegisterRule::Offset(offset)) => offset.try_into().ok().map(Saved::InFrame),
        Some(RegisterRule::Register(other)) => Some(Saved::InRegister(other)),
        Some(_) => None,
    };
    let mut rule = FrameRule::at_entry(architecture);
    rule.end = FrameEnd::At(Relative { register, offset: offset.try_into().ok()? });
    rule.return_address = saved(architecture.return_address())?;
    for (place, &register) in rule.preserved.iter_mut().zip(architecture.preserved()) {
        *place = saved(register).unwrap_or(Saved::Lost);
    }
    Some(rule)
}
