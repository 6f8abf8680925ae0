//! Values in a process's memory. Addresses come from the process too, so all sums wrap.

use crate::{Process, Refusal};

/// No table that a runtime keeps for one function is larger.
const LARGEST_READ: u64 = 4 << 20;
const PAGE: u64 = 4096;
const LONGEST_C_STRING: usize = 128;

impl dyn Process + '_ {
    pub(crate) fn array<const N: usize>(&self, base: u64, at: u64) -> Result<[u8; N], Refusal> {
        let mut bytes = [0; N];
        self.read(base.wrapping_add(at), &mut bytes).map(|()| bytes)
    }

    pub(crate) fn u8(&self, base: u64, at: u64) -> Result<u8, Refusal> {
        self.array(base, at).map(u8::from_ne_bytes)
    }

    pub(crate) fn u16(&self, base: u64, at: u64) -> Result<u16, Refusal> {
        self.array(base, at).map(u16::from_ne_bytes)
    }

    pub(crate) fn u32(&self, base: u64, at: u64) -> Result<u32, Refusal> {
        self.array(base, at).map(u32::from_ne_bytes)
    }

    pub(crate) fn u64(&self, base: u64, at: u64) -> Result<u64, Refusal> {
        self.array(base, at).map(u64::from_ne_bytes)
    }

    pub(crate) fn bytes(&self, address: u64, length: u64) -> Result<Vec<u8>, Refusal> {
        if length > LARGEST_READ {
            return Err(Refusal::Torn);
        }
        let mut bytes = vec![0; length as usize];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    /// Up to `length` bytes, which end early only where the memory does.
    pub(crate) fn bytes_up_to(&self, address: u64, length: u64) -> Result<Vec<u8>, Refusal> {
        self.bytes(address, length).or_else(|_| self.bytes(address, PAGE - address % PAGE))
    }

    /// A longer one is cut.
    pub(crate) fn c_string(&self, address: u64) -> Result<String, Refusal> {
        let bytes = self.bytes_up_to(address, LONGEST_C_STRING as u64)?;
        let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        Ok(String::from_utf8_lossy(text).into_owned())
    }
}

/// A structure that was read at once.
pub(crate) struct Fields<'a>(pub(crate) &'a [u8]);

impl Fields<'_> {
    fn array<const N: usize>(&self, at: u64) -> Result<[u8; N], Refusal> {
        let field = self.0.get(at as usize..).and_then(<[u8]>::first_chunk);
        field.copied().ok_or(Refusal::Torn)
    }

    pub(crate) fn u8(&self, at: u64) -> Result<u8, Refusal> {
        self.array(at).map(u8::from_ne_bytes)
    }

    pub(crate) fn u16(&self, at: u64) -> Result<u16, Refusal> {
        self.array(at).map(u16::from_ne_bytes)
    }

    pub(crate) fn u32(&self, at: u64) -> Result<u32, Refusal> {
        self.array(at).map(u32::from_ne_bytes)
    }

    pub(crate) fn u64(&self, at: u64) -> Result<u64, Refusal> {
        self.array(at).map(u64::from_ne_bytes)
    }

    /// An `int` of C, ready to be added to an address.
    pub(crate) fn offset(&self, at: u64) -> Result<u64, Refusal> {
        self.array(at).map(|bytes| i64::from(i32::from_ne_bytes(bytes)) as u64)
    }
}
