//! The tables in which HotSpot lists its own fields, variables and types for debuggers.

use libimage::Exports;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::memory::Fields;
use crate::{Family, Process, Refusal};

pub(crate) const EXPORTS: &[&str] = &["gHotSpotVM"];
/// Each table has about a thousand.
const MOST_ENTRIES: u64 = 8192;
/// No structure that is read is larger.
const LARGEST_OFFSET: u64 = 4096;

/// The link-time addresses of the variables that give a table's place, the size of its entries, and
/// the offsets of their columns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Build {
    fields: Vec<u64>,
    types: Vec<u64>,
}

pub(crate) fn is_in(exports: &Exports) -> bool {
    exports.range("gHotSpotVMStructs").is_some()
}

impl Build {
    pub(crate) fn of(exports: &Exports) -> Result<Self, Refusal> {
        if !cfg!(target_arch = "x86_64") {
            return Err(Family::Jvm.unsupported("HotSpot on this architecture"));
        }
        let table = |entry: &str, columns: &[&str]| {
            let columns = columns.iter().map(|column| format!("{entry}Entry{column}Offset"));
            let names = [format!("{entry}s"), format!("{entry}EntryArrayStride")];
            let address = |name: String| Some(exports.range(&name)?.start);
            let addresses = names.into_iter().chain(columns).map(address).collect::<Option<_>>();
            addresses.ok_or_else(|| Family::Jvm.unsupported("the layout of this JVM"))
        };
        Ok(Self {
            fields: table(
                "gHotSpotVMStruct",
                &["TypeName", "FieldName", "IsStatic", "Offset", "Address"],
            )?,
            types: table("gHotSpotVMType", &["TypeName", "Size"])?,
        })
    }
}

/// By `Type::field`, or by `Type` for a size.
pub(super) struct Tables {
    offsets: FxHashMap<String, u64>,
    variables: FxHashMap<String, u64>,
}

/// Passes each entry's columns to `visit`, until one has no type.
fn for_each_entry<const COLUMNS: usize>(
    process: &dyn Process,
    (variables, bias): (&[u64], u64),
    mut visit: impl FnMut([u64; COLUMNS]) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    let values = variables.iter().map(|&address| process.u64(address, bias));
    let values = values.collect::<Result<Vec<_>, _>>()?;
    let [table, stride, columns @ ..] = &values[..] else { return Err(Refusal::Torn) };
    for index in 0..MOST_ENTRIES {
        let address = table.wrapping_add(index.wrapping_mul(*stride));
        let entry = process.bytes(address, (*stride).min(LARGEST_OFFSET))?;
        let mut row = [0; COLUMNS];
        for (value, &at) in row.iter_mut().zip(columns) {
            *value = Fields(&entry).u64(at)?;
        }
        if row[0] == 0 {
            return Ok(());
        }
        visit(row)?;
    }
    Err(Refusal::Torn)
}

impl Tables {
    pub(super) fn read(process: &dyn Process, build: &Build, bias: u64) -> Result<Self, Refusal> {
        let (mut offsets, mut variables) = (FxHashMap::default(), FxHashMap::default());
        for_each_entry(
            process,
            (&build.fields, bias),
            |[owner, field, is_static, offset, address]| {
                let name = format!("{}::{}", process.c_string(owner)?, process.c_string(field)?);
                match is_static as u32 {
                    0 => offsets.insert(name, offset),
                    _ => variables.insert(name, address),
                };
                Ok(())
            },
        )?;
        for_each_entry(process, (&build.types, bias), |[name, size]| {
            offsets.insert(process.c_string(name)?, size);
            Ok(())
        })?;
        offsets.retain(|_, offset| *offset <= LARGEST_OFFSET);
        Ok(Self { offsets, variables })
    }

    #[cfg(test)]
    pub(super) fn of<'a>(
        offsets: impl IntoIterator<Item = (&'a str, u64)>,
        variables: impl IntoIterator<Item = (&'a str, u64)>,
    ) -> Self {
        let owned = |(name, value): (&str, u64)| (name.into(), value);
        let (offsets, variables) =
            (offsets.into_iter().map(owned), variables.into_iter().map(owned));
        Self { offsets: offsets.collect(), variables: variables.collect() }
    }

    /// That of the first of `names` which this version has. They are separated by spaces.
    pub(super) fn offset(&self, names: &str) -> Result<u64, Refusal> {
        Self::find(&self.offsets, names)
    }

    /// The same for the address of a variable.
    pub(super) fn variable(&self, names: &str) -> Result<u64, Refusal> {
        Self::find(&self.variables, names)
    }

    fn find(table: &FxHashMap<String, u64>, names: &str) -> Result<u64, Refusal> {
        let found = names.split(' ').find_map(|name| table.get(name));
        found.copied().ok_or_else(|| Family::Jvm.unsupported(format!("a JVM without {names}")))
    }

    /// The addresses of the values of the JVM's `-XX` flags, by name.
    pub(super) fn flags(&self, process: &dyn Process) -> Result<FxHashMap<String, u64>, Refusal> {
        let flags = process.u64(self.variable("JVMFlag::flags Flag::flags")?, 0)?;
        let count = process.u64(self.variable("JVMFlag::numFlags Flag::numFlags")?, 0)?;
        let size = self.offset("JVMFlag Flag")?;
        let name = self.offset("JVMFlag::_name Flag::_name")?;
        let value = self.offset("JVMFlag::_addr Flag::_addr")?;
        let all = process.bytes(flags, count.min(MOST_ENTRIES) * size)?;
        // The last has no name.
        let named = all.chunks(size.max(1) as usize).map(Fields).filter(|it| it.u64(name) != Ok(0));
        named.map(|flag| Ok((process.c_string(flag.u64(name)?)?, flag.u64(value)?))).collect()
    }
}
