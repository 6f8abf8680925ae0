//! Binaries: identity, symbols, source lines and unwind tables.
