//! Shares a loop among threads, if it is long enough to repay that.

use core::ops::Range;

use crate::backend::flex::tiles::Thresholds;

/// Calls `work` with ranges that cover `0..items` once.
pub(crate) fn parallel_for(
    items: usize,
    bytes: usize,
    limits: &Thresholds,
    work: &(dyn Fn(Range<usize>) + Sync),
) {
    if bytes < 2 * limits.per_thread {
        return work(0..items);
    }
    let batch = items.div_ceil(bytes.div_ceil(limits.task).max(1));
    if batch >= items {
        return work(0..items);
    }
    let task = |task: usize| work(task * batch..items.min((task + 1) * batch));
    #[cfg(feature = "std")]
    super::threads::run(items.div_ceil(batch), bytes / limits.per_thread, &task);
    #[cfg(not(feature = "std"))]
    (0..items.div_ceil(batch)).for_each(task);
}
