//! Gathering what the walker needs from a binary. Each source of rules fills what the ones before it
//! leave open: `.eh_frame`, Go's table, `.debug_frame`, SFrame, and last the code itself.

use std::fs::File;

use super::Architecture;
use super::derive::{self, Gaps, RuleWriter};
use super::entries::{Dialect, Section};
use super::layout::{Layout, Mark};
use crate::address::Segment;
use crate::elf::{Elf, Source};
use crate::go::GoTable;
use crate::{Error, Segments};

/// The most generated code that is read at once.
const GENERATED_CODE_LIMIT: u64 = 2 << 20;

/// The unwind information of one binary.
#[derive(Debug)]
pub struct UnwindSections {
    layout: Layout,
    /// The first that covers an address has its rule.
    sections: Vec<Section>,
}

impl UnwindSections {
    /// Fails for a binary that is not for x86_64 or aarch64.
    pub fn from_elf(file: &File) -> Result<Self, Error> {
        Self::gather(&Elf::open(file)?, None)
    }

    /// Also takes `.debug_frame` from the binary's debug file.
    pub fn from_elf_and_debug_file(binary: &File, debug: &File) -> Result<Self, Error> {
        Self::gather(&Elf::open(binary)?, Elf::open(debug).ok().as_ref())
    }

    /// For a copy of the code that a process of this machine has at `address`. Its offsets are
    /// addresses.
    pub fn from_generated_code(copy: &File, address: u64) -> Result<Self, Error> {
        let source = Source::open(copy)?;
        let code = source.read("code", 0, source.length(), GENERATED_CODE_LIMIT)?;
        address.checked_add(source.length()).ok_or(Error::Damaged("code"))?;
        let mut writer = RuleWriter::new(Architecture::NATIVE);
        derive::from_generated_code((address, &code), &mut writer);
        Ok(Self::generated(address, source.length(), writer))
    }

    /// The rules in `writer`, for code whose offsets are its addresses.
    pub(super) fn generated(address: u64, size: u64, writer: RuleWriter) -> Self {
        let segments = Segments::new([Segment { offset: address, address, size }].into_iter());
        let mut layout = Layout::new(Architecture::NATIVE, segments, address);
        layout.marks.push((0..u64::MAX, Mark::Generated));
        Self { layout, sections: vec![Section::new(Dialect::EhFrame, 0, writer.finish(), 8)] }
    }

    fn gather(elf: &Elf, debug: Option<&Elf>) -> Result<Self, Error> {
        let architecture = Architecture::from_elf_machine(elf.header.e_machine.into());
        let architecture = architecture.filter(|_| elf.context.is_big());
        let architecture = architecture.ok_or(Error::WrongKind("for x86_64 or aarch64"))?;
        let base = elf.loaded().map(|segment| segment.p_vaddr).min().unwrap_or(0);
        let mut layout = Layout::new(architecture, elf.segments(), base);
        let (mut gaps, mut writer) = (Gaps::of_all_code(elf), RuleWriter::new(architecture));

        let eh_frame = Section::eh_frame(elf)?;
        let functions = eh_frame.as_ref().map_or(&[][..], |section| &section.entries);
        layout.marks = derive::landmarks(elf, architecture, functions);
        if let Some(section) = &eh_frame {
            layout.marks.extend(derive::exception_landings(elf, architecture, section));
        }
        gaps.fill(layout.marks.iter().map(|(addresses, _)| addresses.clone()));
        gaps.fill(functions.iter().map(|entry| entry.addresses.clone()));
        gaps.forget_padding();

        // Go's `.debug_frame` only repeats its table, and knows nothing of its stacks.
        let mut debug_frame = None;
        if let Some(table) = GoTable::find(elf) {
            gaps.fill(derive::from_go(elf, &table, &mut layout, &mut writer));
        } else if let Some(mut section) =
            [elf].into_iter().chain(debug).find_map(Section::debug_frame)
        {
            section.entries.retain(|entry| gaps.holds(&entry.addresses));
            gaps.fill(section.entries.iter().map(|entry| entry.addresses.clone()));
            debug_frame = Some(section).filter(|section| !section.entries.is_empty());
        }
        gaps.fill(derive::from_sframe(elf, &gaps, &mut writer));
        layout.marks.extend(derive::from_code(elf, &gaps, &mut writer));
        derive::in_place_of_empty_entries(elf, functions, &mut writer);

        let derived = Section::new(Dialect::EhFrame, 0, writer.finish(), 8);
        let sections = [Some(derived), debug_frame, eh_frame].into_iter().flatten().collect();
        Ok(Self { layout, sections })
    }

    /// The bytes that [`UnwindTable::decode`](super::UnwindTable::decode) takes.
    pub fn encode(self) -> Vec<u8> {
        self.layout.encode(self.sections)
    }
}
