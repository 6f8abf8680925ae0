//! A compiled method's record of which methods it is in at each call, the inlined ones included.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::stream::Stream;
use super::tables::Tables;
use crate::memory::Fields;
use crate::{Process, Refusal};

/// Deeper than any compiler inlines.
const DEEPEST_INLINING: usize = 128;
/// A scope begins with three numbers.
const SCOPE_BYTES: u64 = 15;

/// Where an `nmethod` keeps its tables.
enum Placing {
    /// In its own blob. JDK 8 has an offset where the later ones have an address.
    Inside { points_end: u64, metadata: u64, entry: u64, has_addresses: bool },
    /// From JDK 25, in two blocks of the C heap.
    Apart { immutable: u64, mutable: u64, relocations: u64, entry: u64 },
}

pub(super) struct Offsets {
    pub(super) compile_id: u64,
    method: u64,
    stubs: u64,
    saved_return: u64,
    points: u64,
    scopes: u64,
    traps: [u64; 2],
    placing: Placing,
    point_size: u64,
    point_code: u64,
    point_scope: u64,
}

impl Offsets {
    pub(super) fn new(tables: &Tables) -> Result<Self, Refusal> {
        let placing = match tables.offset("CodeBlob::_mutable_data") {
            Ok(mutable) => Placing::Apart {
                mutable,
                immutable: tables.offset("nmethod::_immutable_data")?,
                relocations: tables.offset("CodeBlob::_relocation_size")?,
                entry: tables.offset("nmethod::_verified_entry_offset")?,
            },
            Err(_) => Placing::Inside {
                points_end: tables.offset("nmethod::_dependencies_offset")?,
                metadata: tables.offset("nmethod::_metadata_offset")?,
                entry: tables.offset("nmethod::_verified_entry_point")?,
                has_addresses: tables.offset("CompiledMethod::_scopes_data_begin").is_ok(),
            },
        };
        let traps = [
            "CompiledMethod::_deopt_handler_begin nmethod::_deopt_handler_offset \
             nmethod::_deoptimize_offset",
            "CompiledMethod::_deopt_mh_handler_begin nmethod::_deopt_mh_handler_offset \
             nmethod::_deoptimize_mh_offset",
        ];
        Ok(Self {
            compile_id: tables.offset("nmethod::_compile_id")?,
            method: tables.offset("CompiledMethod::_method nmethod::_method")?,
            stubs: tables.offset("nmethod::_stub_offset")?,
            saved_return: tables.offset("nmethod::_orig_pc_offset")?,
            points: tables.offset("nmethod::_scopes_pcs_offset")?,
            scopes: tables
                .offset("CompiledMethod::_scopes_data_begin nmethod::_scopes_data_offset")?,
            traps: [tables.offset(traps[0])?, tables.offset(traps[1])?],
            placing,
            point_size: tables.offset("PcDesc")?.max(1),
            point_code: tables.offset("PcDesc::_pc_offset")?,
            point_scope: tables.offset("PcDesc::_scope_decode_offset")?,
        })
    }
}

/// The address of a `Method`, and an index in its bytecode.
pub(super) type Scope = (u64, u32);

pub(super) struct Compiled {
    pub(super) method: u64,
    /// Up to here, no instruction has touched the stack.
    pub(super) entry: u64,
    /// From here on, the code has no frame of its own.
    pub(super) stubs: u64,
    /// A frame that was deoptimised returns to one of these, and keeps its true return address so
    /// far above its stack pointer.
    pub(super) traps: [u64; 2],
    pub(super) saved_return: u64,
    /// The addresses that have scopes, with the offset of the innermost, in order.
    points: Vec<(u64, u32)>,
    scopes_at: u64,
    metadata: u64,
    scopes: FxHashMap<u32, Arc<[Scope]>>,
    scope_bytes: usize,
}

impl Compiled {
    /// Takes the `header` of the blob at `blob`, whose instructions begin at `code`.
    pub(super) fn read(
        process: &dyn Process,
        at: &Offsets,
        header: &Fields,
        (blob, code): (u64, u64),
    ) -> Result<Self, Refusal> {
        let past = |base: u64, field| header.offset(field).map(|offset| base.wrapping_add(offset));
        let address = |field| match at.placing {
            Placing::Inside { has_addresses: true, .. } => header.u64(field),
            _ => past(blob, field),
        };
        let (points, scopes_at, metadata, entry): (Range<u64>, _, _, _) = match at.placing {
            Placing::Inside { points_end, metadata, entry, .. } => {
                let points = past(blob, at.points)?..past(blob, points_end)?;
                (points, address(at.scopes)?, past(blob, metadata)?, header.u64(entry)?)
            }
            Placing::Apart { immutable, mutable, relocations, entry } => {
                let (immutable, mutable) = (header.u64(immutable)?, header.u64(mutable)?);
                let points = past(immutable, at.points)?..past(immutable, at.scopes)?;
                let entry = code.wrapping_add(header.u16(entry)?.into());
                (points.clone(), points.end, past(mutable, relocations)?, entry)
            }
        };
        let table = process.bytes(points.start, points.end.wrapping_sub(points.start))?;
        let points = table.chunks_exact(at.point_size as usize).map(Fields).filter_map(|point| {
            let scope = point.u32(at.point_scope).ok().filter(|&scope| scope != 0)?;
            Some((code.wrapping_add(point.offset(at.point_code).ok()?), scope))
        });
        Ok(Self {
            method: header.u64(at.method)?,
            entry,
            stubs: past(blob, at.stubs)?,
            traps: [address(at.traps[0])?, address(at.traps[1])?],
            saved_return: header.offset(at.saved_return)?,
            points: points.collect(),
            scopes_at,
            metadata,
            scopes: FxHashMap::default(),
            scope_bytes: 0,
        })
    }

    pub(super) fn memory(&self) -> usize {
        size_of_val(&self.points[..]) + self.scope_bytes
    }

    /// The first point at or after `address`, or else the last: its address and its scope.
    pub(super) fn point_from(&self, address: u64) -> Option<(u64, u32)> {
        let next = self.points.partition_point(|&(at, _)| at < address);
        self.points.get(next).or(self.points.last()).copied()
    }

    /// The scopes of a point, innermost first. What is read counts only if `is_there` afterwards.
    pub(super) fn scopes(
        &mut self,
        process: &dyn Process,
        (innermost, version): (u32, u32),
        is_there: impl FnOnce() -> bool,
    ) -> Result<Arc<[Scope]>, Refusal> {
        if let Some(known) = self.scopes.get(&innermost) {
            return Ok(known.clone());
        }
        let (mut scopes, mut next) = (Vec::new(), innermost);
        while next != 0 && scopes.len() < DEEPEST_INLINING {
            let bytes =
                process.bytes_up_to(self.scopes_at.wrapping_add(next.into()), SCOPE_BYTES)?;
            let mut stream = Stream::new(&bytes, version);
            next = stream.number()?;
            // Methods are counted from 1, and indexes from the -1 of a method's entry.
            let (method, index) = (stream.number()?, stream.number()?);
            let slot = u64::from(method).wrapping_sub(1).wrapping_mul(8);
            scopes.push((process.u64(self.metadata, slot)?, index.saturating_sub(1)));
        }
        if !is_there() {
            return Err(Refusal::MayBeFreed);
        }
        if next != 0 {
            return Err(Refusal::Torn);
        }
        self.scope_bytes += size_of::<(u32, Arc<[Scope]>)>() + size_of_val(&scopes[..]);
        Ok(self.scopes.entry(innermost).or_insert(scopes.into()).clone())
    }
}
