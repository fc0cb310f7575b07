//! One parallel region, in which the calling thread works too.
//!
//! A rayon scope would put the caller to sleep, and would wait for helpers that have not
//! even started. Here the caller starts at once, and waits only for tasks in progress, so a
//! busy pool makes a copy serial instead of late.
//!
//! Each thread starts on consecutive tasks of its own. Taking turns instead would have each
//! one's prefetcher fetch the other's data.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::vec::Vec;

/// The tasks that one thread starts on, in a cache line of their own.
#[repr(align(64))]
struct TaskQueue {
    next: AtomicUsize,
    end: usize,
}

impl TaskQueue {
    fn claim(&self) -> Option<usize> {
        Some(self.next.fetch_add(1, Ordering::Relaxed)).filter(|&task| task < self.end)
    }
}

struct ParallelRegion {
    /// Dangles once all tasks have finished, after which none can be claimed.
    work: *const (dyn Fn(usize) + Sync),
    queues: Vec<TaskQueue>,
    finished: AtomicUsize,
    failed: AtomicBool,
}

// SAFETY: the closure behind `work` is `Sync`, and the rest is atomic or constant.
unsafe impl Send for ParallelRegion {}
// SAFETY: as above.
unsafe impl Sync for ParallelRegion {}

impl ParallelRegion {
    /// Runs the tasks that are left in this thread's queue, and then those in the other queues.
    fn drain(&self, thread: usize) {
        let queues = self.queues[thread..].iter().chain(&self.queues[..thread]);
        let mut done = 0;
        for task in queues.flat_map(|queue| core::iter::from_fn(|| queue.claim())) {
            // SAFETY: this task is not counted as finished, so `run` has not returned.
            let work = unsafe { &*self.work };
            // Unwinding past `run` would free what other threads still use.
            if catch_unwind(AssertUnwindSafe(|| work(task))).is_err() {
                self.failed.store(true, Ordering::Relaxed);
            }
            done += 1;
        }
        self.finished.fetch_add(done, Ordering::Release);
    }
}

/// Helper jobs that wait in a busy pool hold memory. A thread asks for no more once this many of
/// its calls have helpers waiting.
const MAX_WAITING_CALLS: usize = 16;

std::thread_local! {
    /// Each of this thread's helpers holds a handle until it starts.
    static HELPERS: Arc<()> = Arc::new(());
}

/// Calls `work` once for each task, on at most `threads` threads, and on no more than the
/// current rayon pool has.
pub(crate) fn run(tasks: usize, threads: usize, work: &(dyn Fn(usize) + Sync)) {
    let threads = threads.min(tasks).min(rayon::current_num_threads());
    let has_room = |helpers: &Arc<()>| Arc::strong_count(helpers) < MAX_WAITING_CALLS * threads;
    let Some(helpers) =
        HELPERS.try_with(Arc::clone).ok().filter(|helpers| threads > 1 && has_room(helpers))
    else {
        return (0..tasks).for_each(work);
    };
    // SAFETY: only the lifetime changes, and `drain` calls `work` only while it lives.
    let work = unsafe {
        core::mem::transmute::<&(dyn Fn(usize) + Sync), *const (dyn Fn(usize) + Sync)>(work)
    };
    let first = |thread: usize| thread * tasks / threads;
    let queues =
        (0..threads).map(|at| TaskQueue { next: first(at).into(), end: first(at + 1) }).collect();
    let (finished, failed) = Default::default();
    let shared = Arc::new(ParallelRegion { work, queues, finished, failed });
    for helper in 1..threads {
        let (shared, waiting) = (Arc::clone(&shared), Arc::clone(&helpers));
        rayon::spawn(move || {
            drop(waiting);
            shared.drain(helper);
        });
    }
    shared.drain(0);
    while shared.finished.load(Ordering::Acquire) < tasks {
        std::thread::yield_now();
    }
    assert!(!shared.failed.load(Ordering::Relaxed), "a copy kernel panicked");
}
