//! Binaries built from small sources, whose names, lines and stacks are known.

mod agreement;
mod demangling;
mod fixtures;
mod go;
mod growing_files;
mod kernel_and_jit;
mod lines;
mod mutation;
mod rule_mutation;
mod stacks;
mod symbols;
