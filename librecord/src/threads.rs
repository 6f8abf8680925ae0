//! The threads that unwind. They last for one round, so they can borrow its samples.

use std::sync::Mutex;
use std::{iter, thread};

use crate::lock;
use crate::model::{Chore, Threads};

/// More would only wait for the one that reads the rings.
const MOST: usize = 8;

pub(crate) fn of_this_machine() -> Threads {
    at_most(thread::available_parallelism().map_or(1, |cpus| cpus.get().min(MOST)))
}

pub(crate) fn at_most(threads: usize) -> Threads {
    Threads { most: threads.max(1), run }
}

/// Each thread takes chores until there are none, so one that cannot start is not missed.
fn run(threads: usize, chores: Vec<Chore<'_>>) {
    let untaken = Mutex::new(chores.into_iter());
    let work = || iter::from_fn(|| lock(&untaken).next()).for_each(|chore| chore());
    thread::scope(|scope| {
        for _ in 1..threads {
            let _ = thread::Builder::new().name("op-unwind".into()).spawn_scoped(scope, work);
        }
        work();
    });
}
