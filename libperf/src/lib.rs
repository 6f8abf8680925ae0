//! The kernel's side of profiling: counters, rings, records and /proc.
