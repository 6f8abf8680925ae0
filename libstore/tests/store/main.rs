//! The store's promises, through its public interface.

mod crashes;
mod damage;
mod history;
mod retention;
mod round_trip;
mod sessions;
