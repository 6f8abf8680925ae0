//! Tools that drive counters: opcontrol, ophelp, operf, ocount and op-check-perfevents.

pub mod check_perfevents;
pub mod event_check;
pub mod host_check;
pub mod ocount;
pub mod opcontrol;
pub mod operf;
pub mod ophelp;
mod self_test;
