//! One parallel region, in which the calling thread works too.
//!
//! A rayon scope would put the caller to sleep, and would wait for helpers that have not
//! even started. Here the caller starts at once, and waits only for tasks in progress, so a
//! busy pool makes a copy serial instead of late.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

struct Shared {
    /// Dangles once `finished` reaches `tasks`, after which no task can be claimed.
    work: *const (dyn Fn(usize) + Sync),
    tasks: usize,
    claimed: AtomicUsize,
    finished: AtomicUsize,
    failed: AtomicBool,
}

// SAFETY: the closure behind `work` is `Sync`, and the rest is atomic or constant.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

impl Shared {
    fn drain(&self) {
        loop {
            let task = self.claimed.fetch_add(1, Ordering::Relaxed);
            if task >= self.tasks {
                return;
            }
            // SAFETY: this task is not finished, so `run` has not returned.
            let work = unsafe { &*self.work };
            // Unwinding past `run` would free what other threads still use.
            if catch_unwind(AssertUnwindSafe(|| work(task))).is_err() {
                self.failed.store(true, Ordering::Relaxed);
            }
            self.finished.fetch_add(1, Ordering::Release);
        }
    }
}

/// Calls `work` once for each task, on at most `threads` threads, and on no more than the
/// current rayon pool has.
pub(super) fn run(tasks: usize, threads: usize, work: &(dyn Fn(usize) + Sync)) {
    let helpers = threads.min(tasks).min(rayon::current_num_threads()) - 1;
    if helpers == 0 {
        return (0..tasks).for_each(work);
    }
    // SAFETY: only the lifetime changes, and `drain` calls `work` only while it lives.
    let work = unsafe {
        core::mem::transmute::<&(dyn Fn(usize) + Sync), *const (dyn Fn(usize) + Sync)>(work)
    };
    let (claimed, finished, failed) = Default::default();
    let shared = Arc::new(Shared { work, tasks, claimed, finished, failed });
    for _ in 0..helpers {
        let shared = Arc::clone(&shared);
        rayon::spawn(move || shared.drain());
    }
    shared.drain();
    while shared.finished.load(Ordering::Acquire) < tasks {
        std::thread::yield_now();
    }
    assert!(!shared.failed.load(Ordering::Relaxed), "a copy kernel panicked");
}
