//! Symbol tables: gathered from a binary, flattened, and kept compressed.

mod builder;
mod exports;
mod from_elf;
mod parts;
mod plt;
mod sizeless;
mod table;
mod unnamed;

pub(crate) use builder::{Binding, Builder, Overlap};
pub use exports::Exports;
pub use from_elf::{find_function, names_digest, symbol_address};
pub(crate) use table::Encoder;
pub use table::{Symbol, SymbolTable};
pub use unnamed::Stripping;
