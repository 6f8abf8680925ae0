//! Reading another process's anonymous memory. It is neither stopped nor written to.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::sampling::Address;

/// No supported machine has smaller ones.
const PAGE: u64 = 4096;

/// The memory of the program that a process ran when this was opened.
pub struct ProcessMemory(File);

impl ProcessMemory {
    /// It takes the right to trace the process.
    pub fn open(pid: u32) -> io::Result<Self> {
        File::open(format!("/proc/{pid}/mem")).map(Self)
    }

    /// Fills `bytes`. Once the program has ended, its memory is an empty file.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(bytes, address)
    }

    /// As many of `size` bytes as are mapped.
    pub(crate) fn read_up_to(&self, address: u64, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        let length = self.0.read_at(&mut bytes, address).unwrap_or(0);
        bytes.truncate(length);
        bytes.shrink_to_fit();
        bytes
    }
}

/// The anonymous, private mapping that holds `address`, if it has these `permissions`.
fn anonymous_mapping(tid: u32, address: Address, permissions: &str) -> Option<Range<u64>> {
    let maps = fs::read(format!("/proc/{tid}/maps")).ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let mut fields = line.split_ascii_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        let is_wanted = fields.next()? == permissions && fields.nth(2)? == "0";
        (is_wanted && range.contains(&address.0)).then_some(range)
    })
}

/// The bytes of generated code, if its process cannot change them without mapping them anew.
pub fn sealed_code(tid: u32, range: &Range<Address>) -> Option<Vec<u8>> {
    anonymous_mapping(tid, range.start, "r-xp").filter(|mapping| range.end.0 <= mapping.end)?;
    let mut code = vec![0; usize::try_from(range.end.0.checked_sub(range.start.0)?).ok()?];
    ProcessMemory::open(tid).ok()?.read(range.start.0, &mut code).ok()?;
    Some(code)
}

/// Has a thread's later stacks copied in full. The kernel's copy ends at the first page that was
/// never touched, and large frames have such. Reading one maps the shared page of zeros there.
pub fn map_stack_pages(tid: u32, sp: Address, reach: u64) {
    let Some(stack) = anonymous_mapping(tid, sp, "rw-p") else { return };
    let Ok(memory) = ProcessMemory::open(tid) else { return };
    let (lowest, highest) = (sp.0.saturating_sub(reach), sp.0.saturating_add(2 * reach));
    for address in (lowest.max(stack.start)..highest.min(stack.end)).step_by(PAGE as usize) {
        let _ = memory.read(address, &mut [0]);
    }
}
