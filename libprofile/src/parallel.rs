//! Long work on several cores. Results never depend on how many there are.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::{panic, thread};

/// More gain little, since the work waits for memory.
const MOST_THREADS: usize = 4;
/// Fewer items are not worth a thread.
const LEAST_ITEMS: usize = 20_000;

/// Starts `work` on a thread, and gives what waits for its result. Where no thread can be had,
/// that does the work itself.
fn start<'scope, T: Send + 'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> impl FnOnce() -> T {
    let work = Arc::new(Mutex::new(Some(work)));
    let run = move || {
        let work = work.lock().unwrap_or_else(PoisonError::into_inner).take();
        work.expect("a thread that did not start took nothing")()
    };
    let helper = thread::Builder::new().spawn_scoped(scope, run.clone());
    move || match helper {
        Ok(helper) => helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)),
        Err(_) => run(),
    }
}

fn threads_for(items: usize) -> usize {
    match items / LEAST_ITEMS {
        0 | 1 => 1,
        worth => {
            thread::available_parallelism().map_or(1, usize::from).min(worth).min(MOST_THREADS)
        }
    }
}

/// Does both at once, if they have so many `items` to work on that this is worth it.
pub(crate) fn join<A, B: Send>(
    items: usize,
    first: impl FnOnce() -> A,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    if threads_for(items) < 2 {
        return (first(), second());
    }
    thread::scope(|scope| {
        let finish_second = start(scope, second);
        (first(), finish_second())
    })
}

/// Cuts `all` into parts that are each worth a thread.
pub(crate) fn parts(all: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    all.clone().step_by(LEAST_ITEMS).map(move |start| start..all.end.min(start + LEAST_ITEMS))
}

/// Cuts `groups`, which have such a `size` in items, into runs that are each worth a thread.
pub(crate) fn batches<T>(
    mut groups: &[T],
    size: impl Fn(&T) -> usize,
) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut items = 0;
        let last = groups.iter().position(|group| {
            items += size(group);
            items >= LEAST_ITEMS
        });
        groups.split_off(..last.map_or(groups.len(), |last| last + 1)).filter(|it| !it.is_empty())
    })
}

/// Does a few `jobs` at a time, and meanwhile passes their results to `take` in order, until that
/// fails. All of them together have so many `items` to work on.
pub(crate) fn try_in_order<Job: Send, Done: Send, Error>(
    items: usize,
    jobs: impl IntoIterator<Item = Job>,
    work: impl Fn(Job) -> Done + Sync,
    take: impl FnMut(Done) -> Result<(), Error>,
) -> Result<(), Error> {
    in_order_on(threads_for(items), jobs.into_iter(), &work, take)
}

/// The same where `take` cannot fail.
pub(crate) fn in_order<Job: Send, Done: Send>(
    items: usize,
    jobs: impl IntoIterator<Item = Job>,
    work: impl Fn(Job) -> Done + Sync,
    mut take: impl FnMut(Done),
) {
    let Ok(()) = try_in_order(items, jobs, work, |done| {
        take(done);
        Ok::<(), Infallible>(())
    });
}

fn in_order_on<Job: Send, Done: Send, Error>(
    threads: usize,
    mut jobs: impl Iterator<Item = Job>,
    work: &(impl Fn(Job) -> Done + Sync),
    mut take: impl FnMut(Done) -> Result<(), Error>,
) -> Result<(), Error> {
    if threads < 2 {
        return jobs.map(work).try_for_each(take);
    }
    thread::scope(|scope| {
        let mut running = VecDeque::new();
        loop {
            // One more, so that no core idles while a result is taken.
            let due = jobs.by_ref().take(threads + 1 - running.len());
            running.extend(due.map(|job| start(scope, move || work(job))));
            let Some(result) = running.pop_front() else { return Ok(()) };
            take(result())?;
        }
    })
}

/// Sorts in place. Items that compare as equal may come in any order.
pub(crate) fn sort_by<T: Send>(
    items: &mut [T],
    compare: impl Fn(&T, &T) -> std::cmp::Ordering + Sync,
) {
    sort_on(threads_for(items.len()), items, &compare);
}

fn sort_on<T: Send>(
    threads: usize,
    items: &mut [T],
    compare: &(impl Fn(&T, &T) -> std::cmp::Ordering + Sync),
) {
    if threads < 2 || items.is_empty() {
        return items.sort_unstable_by(compare);
    }
    let own = threads / 2;
    let (lower, _, upper) = items.select_nth_unstable_by(items.len() * own / threads, compare);
    thread::scope(|scope| {
        let finish_upper = start(scope, || sort_on(threads - own, upper, compare));
        sort_on(own, lower, compare);
        finish_upper();
    });
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(harness::seeded(100))]

        #[test]
        fn any_number_of_threads_gives_what_one_does(
            mut numbers in prop::collection::vec(any::<u8>(), 0..40),
            threads in 1..6usize,
        ) {
            let mut taken = Vec::new();
            let outcome = in_order_on(threads, numbers.iter(), &|it| it / 2, |half| {
                (half < 120).then(|| taken.push(half)).ok_or(half)
            });
            let halves = numbers.iter().map(|it| it / 2);
            prop_assert_eq!(outcome.err(), halves.clone().find(|&half| half >= 120));
            prop_assert_eq!(taken, Vec::from_iter(halves.take_while(|&half| half < 120)));

            let mut expected = numbers.clone();
            expected.sort();
            sort_on(threads, &mut numbers, &u8::cmp);
            prop_assert_eq!(numbers, expected);
        }
    }
}
