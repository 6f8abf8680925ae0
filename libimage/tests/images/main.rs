//! Binaries built from small sources, whose names, lines and stacks are known.

mod fixtures;
mod kernel_and_jit;
mod mutation;
mod stacks;
mod symbols;
