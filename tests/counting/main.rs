//! `ocount` against work whose counts are known.
#![allow(clippy::unwrap_used, reason = "a fixture that cannot be set up fails the test")]

mod bench;
mod commands;
mod output;
mod regions;
mod running;
