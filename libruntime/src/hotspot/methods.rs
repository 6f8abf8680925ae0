//! From the address of a `Method` to its name, file and lines.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::epoch::Moment;
use super::stream::Stream;
use super::tables::Tables;
use crate::memory::Fields;
use crate::names::FrameLines;
use crate::{Family, Name, Process, Refusal};

/// Past this, all are forgotten and read again.
const MEMORY_LIMIT: usize = 8 << 20;
/// Enough for a line at each byte of the longest method.
const LONGEST_LINE_TABLE: u64 = 256 << 10;
/// A method that was the same in so many epochs is no part of a churn of classes.
const LASTING: u32 = 4;
const LONGEST_NAME: u16 = 1024;
const HAS_LINES: u8 = 1;

struct Offsets {
    constant_part: u64,
    constant_part_size: u64,
    words: u64,
    flags: u64,
    code_length: u64,
    name_index: u64,
    pool: u64,
    pool_size: u64,
    pool_length: u64,
    class: u64,
    class_name: u64,
    class_pool: u64,
    file_index: FileField,
    symbol_length: u64,
    symbol_text: u64,
}

/// Where the index of a class's file name is. The pool has it from JDK 15 on.
enum FileField {
    InPool(u64),
    InClass(u64),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Method {
    function: String,
    file: String,
    /// Its bytecode's address and length.
    code: (u64, u16),
    lines: Vec<(u16, u16)>,
}

impl Method {
    /// The index of the instruction at `address`, if that is one of its own. A native method has
    /// only the place where they would begin.
    pub(super) fn index_of(&self, address: u64) -> Option<u32> {
        let (start, length) = self.code;
        address.checked_sub(start).filter(|&at| at <= length.into()).map(|at| at as u32)
    }

    fn memory(&self) -> usize {
        let texts = self.function.len() + self.file.len();
        size_of::<(Self, Known)>() + texts + size_of_val(&self.lines[..])
    }

    pub(super) fn is_native(&self) -> bool {
        self.code.1 == 0
    }

    pub(super) fn name_at(&self, index: u32) -> Name {
        let begun = self.lines.partition_point(|&(start, _)| u32::from(start) <= index);
        let line = self.lines[..begun].last().map_or(0, |&(_, line)| line);
        // A class file does not say where a method is declared.
        let lines = FrameLines { start: 0, running: line.into() };
        Name::new(Family::Jvm, self.function.clone(), self.file.clone(), lines)
    }
}

struct Known {
    method: Arc<Method>,
    first_seen: u64,
    last_read: Moment,
    /// The epoch in which it is known to have run. Freed memory keeps its content until it is used
    /// again, so a method that was only read may be replaced within one.
    running_in: Option<u64>,
    /// In how many it was seen; `None` once its address has been another's.
    epochs: Option<u32>,
}

pub(super) struct Methods {
    offsets: Offsets,
    version: u32,
    known: FxHashMap<u64, Known>,
    pub(super) memory: usize,
}

impl Methods {
    pub(super) fn new(tables: &Tables, version: u32) -> Result<Self, Refusal> {
        let offsets = Offsets {
            constant_part: tables.offset("Method::_constMethod")?,
            constant_part_size: tables.offset("ConstMethod")?,
            words: tables.offset("ConstMethod::_constMethod_size")?,
            flags: tables.offset("ConstMethod::_flags ConstMethod::_flags._flags")?,
            code_length: tables.offset("ConstMethod::_code_size")?,
            name_index: tables.offset("ConstMethod::_name_index")?,
            pool: tables.offset("ConstMethod::_constants")?,
            pool_size: tables.offset("ConstantPool")?,
            pool_length: tables.offset("ConstantPool::_length")?,
            class: tables.offset("ConstantPool::_pool_holder")?,
            class_name: tables.offset("Klass::_name")?,
            class_pool: tables.offset("InstanceKlass::_constants")?,
            file_index: match tables.offset("ConstantPool::_source_file_name_index") {
                Ok(field) => FileField::InPool(field),
                Err(_) => {
                    FileField::InClass(tables.offset("InstanceKlass::_source_file_name_index")?)
                }
            },
            symbol_length: tables.offset("Symbol::_length")?,
            symbol_text: tables.offset("Symbol::_body")?,
        };
        Ok(Self { offsets, version, known: FxHashMap::default(), memory: 0 })
    }

    /// The method as it is at `moment`. If it has outlasted collections, the time since which it is
    /// known to be there comes with it.
    pub(super) fn get(
        &mut self,
        process: &dyn Process,
        address: u64,
        moment: Moment,
    ) -> Result<(Arc<Method>, Option<u64>), Refusal> {
        let is_fresh =
            |known: &Known| known.last_read == moment || known.running_in == Some(moment.epoch);
        if !self.known.get(&address).is_some_and(is_fresh) {
            let method = self.read(process, address).map(Arc::new);
            self.note(address, method, moment, process.now())?;
        }
        let known = self.known.get(&address).ok_or(Refusal::Torn)?;
        let is_lasting = known.epochs.is_some_and(|epochs| epochs >= LASTING);
        Ok((known.method.clone(), is_lasting.then_some(known.first_seen)))
    }

    /// Spares further readings of a method that was on a stack in this epoch.
    pub(super) fn note_running(&mut self, address: u64, epoch: u64) {
        self.known.entry(address).and_modify(|known| known.running_in = Some(epoch));
    }

    fn note(
        &mut self,
        address: u64,
        method: Result<Arc<Method>, Refusal>,
        moment: Moment,
        now: u64,
    ) -> Result<(), Refusal> {
        if let Some(known) = self.known.get_mut(&address) {
            let is_same = method.as_ref() == Ok(&known.method);
            let more = u32::from(known.last_read.epoch != moment.epoch);
            known.epochs = known.epochs.filter(|_| is_same).map(|it| it.saturating_add(more));
            let method = method?;
            self.memory = self.memory + method.memory() - known.method.memory();
            (known.method, known.last_read) = (method, moment);
            return Ok(());
        }
        let method = method?;
        self.memory += method.memory();
        if self.memory > MEMORY_LIMIT {
            (self.known, self.memory) = (FxHashMap::default(), method.memory());
        }
        let (first_seen, last_read) = (now, moment);
        let known = Known { method, first_seen, last_read, running_in: None, epochs: Some(1) };
        self.known.insert(address, known);
        Ok(())
    }

    fn read(&self, process: &dyn Process, address: u64) -> Result<Method, Refusal> {
        let at = &self.offsets;
        let constant_part = process.u64(address, at.constant_part)?;
        let header = process.bytes(constant_part, at.constant_part_size)?;
        let header = Fields(&header);
        let pool = header.u64(at.pool)?;
        let class = process.u64(pool, at.class)?;
        let class_name = self.symbol(process, process.u64(class, at.class_name)?)?;
        let name = self.constant(process, pool, header.u16(at.name_index)?)?;
        // A method that the JVM made up has a small pool of its own.
        let pool = process.u64(class, at.class_pool)?;
        let file_index = match at.file_index {
            FileField::InPool(field) => process.u16(pool, field)?,
            FileField::InClass(field) => process.u16(class, field)?,
        };
        let file = match (file_index, class_name.rsplit_once('/')) {
            (0, _) => String::new(),
            (_, Some((package, _))) => {
                format!("{package}/{}", self.constant(process, pool, file_index)?)
            }
            (_, None) => self.constant(process, pool, file_index)?,
        };

        let code = (constant_part.wrapping_add(at.constant_part_size), header.u16(at.code_length)?);
        let mut lines = Vec::new();
        if header.u8(at.flags)? & HAS_LINES != 0 {
            let before = at.constant_part_size + u64::from(code.1);
            let rest = (8 * u64::from(header.u32(at.words)?)).wrapping_sub(before);
            let table =
                process.bytes(constant_part.wrapping_add(before), rest.min(LONGEST_LINE_TABLE))?;
            lines = Stream::new(&table, self.version).lines()?;
        }
        // The name of a hidden class ends in its address, which no other process shares.
        let class_name = class_name.split("+0x").next().unwrap_or_default().replace('/', ".");
        Ok(Method { function: format!("{class_name}.{name}"), file, code, lines })
    }

    fn constant(&self, process: &dyn Process, pool: u64, index: u16) -> Result<String, Refusal> {
        if u32::from(index) >= process.u32(pool, self.offsets.pool_length)? {
            return Err(Refusal::Torn);
        }
        self.symbol(process, process.u64(pool, self.offsets.pool_size + 8 * u64::from(index))?)
    }

    fn symbol(&self, process: &dyn Process, address: u64) -> Result<String, Refusal> {
        let length = process.u16(address, self.offsets.symbol_length)?;
        let text = address.wrapping_add(self.offsets.symbol_text);
        let bytes = process.bytes(text, length.min(LONGEST_NAME).into())?;
        // Java's form of UTF-8 has no zeros.
        if bytes.is_empty() || bytes.contains(&0) {
            return Err(Refusal::Torn);
        }
        let cut = if length > LONGEST_NAME { "…" } else { "" };
        let text =
            cesu8::from_java_cesu8(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes));
        Ok(format!("{text}{cut}"))
    }
}
