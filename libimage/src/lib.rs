//! Binaries: their identity, symbols, source lines and unwind tables.
//!
//! Every file is somebody else's and may be hostile. Files are read piecewise with `pread`, never
//! mapped, and each size that a header claims is checked against the file before it is allocated.
//! An address outside every symbol has no name: nothing here guesses.

mod address;
mod cursor;
pub mod debug;
mod debug_link;
mod demangle;
mod dynamic;
mod elf;
mod error;
mod go;
mod identity;
pub mod jit;
mod kallsyms;
mod layout;
mod symbols;
mod system_directories;
mod text;
mod unwind;
pub mod zip;

pub use address::{FileOffset, LinkAddress, Segments};
pub use debug_link::{check_debug_file, debug_file_places, debug_link_name};
pub use demangle::{demangle, shorten_templates};
pub use elf::pointer_size;
pub use error::Error;
pub use go::is_go_program;
pub use identity::{Identity, build_id_in_notes, content_hash, identify};
pub use kallsyms::Kallsyms;
pub use layout::Layout;
pub use symbols::{
    Exports, Stripping, Symbol, SymbolTable, find_function, names_digest, symbol_address,
};
pub use system_directories::is_in_system_directory;
pub use text::label;
pub use unwind::{Code, Registers, StackEnd, StackWalker, Thread, UnwindSections, UnwindTable};
