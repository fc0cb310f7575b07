//! Turns a lack of memory into an error, where Rust's collections and Burn would abort.

use alloc::vec::Vec;

use crate::error::Cause;

/// Smaller allocations are not checked. A process that cannot get this much will soon abort in any
/// case.
pub(crate) const SMALLEST_CHECKED: usize = 32 << 20;

/// An upper bound on the bookkeeping for one piece of a join, a split or a window.
const BYTES_PER_PIECE: usize = 2 << 10;

/// An empty vector with room for `count` items.
pub(crate) fn reserved<T>(count: usize) -> Result<Vec<T>, Cause> {
    let mut items = Vec::new();
    match items.try_reserve_exact(count) {
        Ok(()) => Ok(items),
        Err(_) => {
            Err(Cause::Allocation { bytes: (count as u64).saturating_mul(size_of::<T>() as u64) })
        }
    }
}

/// Checks that `bytes` could be allocated, before code that would abort if they could not.
#[inline]
pub(crate) fn check_available(bytes: usize) -> Result<(), Cause> {
    if bytes < SMALLEST_CHECKED {
        return Ok(());
    }
    // The optimiser would remove an allocation that nothing looks at.
    reserved::<u8>(bytes).map(|room| drop(core::hint::black_box(room)))
}

/// [`check_available`] for the records of this many pieces.
#[inline]
pub(crate) fn check_pieces(count: usize) -> Result<(), Cause> {
    check_available(count.saturating_mul(BYTES_PER_PIECE))
}
