//! Threads for work that can block. One that is stuck on a dead file server must not hold up the
//! rest, so more are started when all are stuck, and they end when there is nothing to do.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::lock;

const QUEUE_LIMIT: usize = 4096;
const MOST_WORKERS: usize = 8;
/// A worker whose job has taken this long counts as stuck.
pub(crate) const STALL: Duration = Duration::from_millis(20);
/// For how long a worker waits for a job.
const PATIENCE: Duration = Duration::from_secs(5);

/// Work that is given its worker's own `Tools`.
pub(crate) type Work<Tools> = Box<dyn FnOnce(&mut Tools) + Send>;

struct Queue<Job> {
    jobs: VecDeque<Job>,
    workers: usize,
    /// The workers that wait for a job, each with what wakes it. The last to come is the first to
    /// go, so that the others can time out.
    idle: Vec<Arc<Condvar>>,
    /// When each job that is under way began.
    running: Vec<Instant>,
    is_closed: bool,
}

pub(crate) struct Pool<Tools> {
    thread_name: &'static str,
    queue: Arc<Mutex<Queue<Work<Tools>>>>,
}

impl<Tools: Default + 'static> Pool<Tools> {
    pub(crate) fn new(thread_name: &'static str) -> Self {
        let (jobs, idle, running) = Default::default();
        let queue = Queue { jobs, workers: 0, idle, running, is_closed: false };
        Self { thread_name, queue: Arc::new(Mutex::new(queue)) }
    }

    pub(crate) fn has_waiting_jobs(&self) -> bool {
        !lock(&self.queue).jobs.is_empty()
    }

    /// Queues jobs, and adds a worker if the others are stuck. Those that find no room are dropped.
    pub(crate) fn submit(&self, jobs: impl IntoIterator<Item = Work<Tools>>) {
        let mut queue = lock(&self.queue);
        let room = QUEUE_LIMIT - queue.jobs.len();
        queue.jobs.extend(jobs.into_iter().take(room));
        if queue.jobs.is_empty() {
            return;
        }
        let stuck = queue.running.iter().filter(|began| began.elapsed() > STALL).count();
        if queue.workers == queue.idle.len() + stuck {
            match queue.idle.pop() {
                Some(worker) => worker.notify_one(),
                None if queue.workers < MOST_WORKERS => queue.workers += usize::from(self.spawn()),
                None => {}
            }
        }
    }

    fn spawn(&self) -> bool {
        let queue = self.queue.clone();
        let work = move || {
            let (mut tools, bell) = (Tools::default(), Arc::new(Condvar::new()));
            while let Some((job, began)) = next_job(&queue, &bell) {
                // A thread that ended here would still count as one of the few that there may be.
                if catch_unwind(AssertUnwindSafe(|| job(&mut tools))).is_err() {
                    tools = Tools::default();
                }
                let running = &mut lock(&queue).running;
                if let Some(position) = running.iter().position(|&time| time == began) {
                    running.swap_remove(position);
                }
            }
        };
        thread::Builder::new().name(self.thread_name.into()).spawn(work).is_ok()
    }
}

fn next_job<Job>(queue: &Mutex<Queue<Job>>, bell: &Arc<Condvar>) -> Option<(Job, Instant)> {
    let mut queue = lock(queue);
    let mut is_patient = true;
    loop {
        if let Some(job) = queue.jobs.pop_front() {
            let began = Instant::now();
            queue.running.push(began);
            return Some((job, began));
        }
        if queue.is_closed || !is_patient {
            queue.workers -= 1;
            return None;
        }
        queue.idle.push(bell.clone());
        let (guard, wait) =
            bell.wait_timeout(queue, PATIENCE).unwrap_or_else(PoisonError::into_inner);
        (queue, is_patient) = (guard, !wait.timed_out());
        queue.idle.retain(|other| !Arc::ptr_eq(other, bell));
    }
}

impl<Tools> Drop for Pool<Tools> {
    fn drop(&mut self) {
        let mut queue = lock(&self.queue);
        queue.is_closed = true;
        queue.jobs.clear();
        queue.idle.iter().for_each(|worker| worker.notify_one());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_stuck_job_does_not_hold_up_the_next() {
        let pool = Pool::<()>::new("test");
        let ((release, stuck), (finish, finished)) = (mpsc::channel::<()>(), mpsc::channel());
        pool.submit([
            Box::new(move |_: &mut ()| _ = stuck.recv()) as _,
            Box::new(move |_: &mut ()| _ = finish.send(())) as _,
        ]);
        harness::wait_until("the second job has run", || {
            pool.submit([]);
            finished.try_recv().is_ok()
        });
        // Reading one file takes several jobs in a row, so none may wait for a stall of its own.
        let (finish, finished) = mpsc::channel();
        harness::wait_until("the second worker is idle", || lock(&pool.queue).running.len() == 1);
        pool.submit([Box::new(move |_: &mut ()| _ = finish.send(())) as _]);
        harness::wait_until("the third job has run", || finished.try_recv().is_ok());
        assert!(release.send(()).is_ok(), "the first job was still waiting");
    }

    #[test]
    fn jobs_that_panic_use_up_no_workers() {
        let (pool, (finish, finished)) = (Pool::<()>::new("test"), mpsc::channel());
        let faulty: fn(&mut ()) = |_| panic!("on purpose");
        pool.submit((0..2 * MOST_WORKERS).map(|_| Box::new(faulty) as _));
        pool.submit([Box::new(move |_: &mut ()| _ = finish.send(())) as _]);
        harness::wait_until("the last job has run", || {
            pool.submit([]);
            finished.try_recv().is_ok()
        });
    }
}
