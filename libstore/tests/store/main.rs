//! The store's promises, through its public interface.

#![cfg(test)]

mod busy;
mod crashes;
mod damage;
mod details;
mod durability;
mod full_disk;
mod history;
mod retention;
mod round_trip;
mod sessions;
mod thinning;
mod upgrade;
