//! Python, Java and JavaScript frames, on each build that `OPROFILE_PYTHONS`, `OPROFILE_JAVAS` and
//! `OPROFILE_NODES` list. Without those, on the one that is on `PATH`.

mod builds;
mod churn;
mod damage;
mod depth;
mod java;
mod javascript;
mod lacking;
mod python;
mod servers;
mod turns;
mod waits;
