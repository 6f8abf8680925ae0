//! How `aggregate` has work done side by side, though it starts no thread itself.

pub(crate) type Chore<'a> = Box<dyn FnOnce() + Send + 'a>;

#[derive(Clone, Copy)]
pub(crate) struct Threads {
    /// At least 1, which is the caller's own.
    pub(crate) most: usize,
    /// Does all chores on at most so many threads, and returns when they are done.
    pub(crate) run: fn(usize, Vec<Chore<'_>>),
}
