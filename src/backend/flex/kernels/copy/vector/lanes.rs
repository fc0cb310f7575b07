//! Vectors as rows of 16-byte lanes. Shuffles are fast within a lane, so the kernels
//! shuffle every lane alike, and cross lanes only when they load and store.

/// # Safety
/// Every method needs the vector instructions. Those with a pointer also need it valid for the bytes that they
/// name; it may be unaligned.
pub(super) trait Lanes: Copy {
    const LANES: usize;

    unsafe fn zero() -> Self;
    unsafe fn load(src: *const u8) -> Self;
    unsafe fn store(self, dst: *mut u8);
    /// Lane 0 from `first`, and lane 1, if there is one, from `second`.
    unsafe fn load_lanes(first: *const u8, second: *const u8) -> Self;
    /// The reverse of [`Self::load_lanes`]. Where the two overlap, the second wins.
    unsafe fn store_lanes(self, first: *mut u8, second: *mut u8);
    /// Stores lane 0 of all the vectors, then lane 1 of all.
    unsafe fn store_by_lane<const K: usize>(vectors: [Self; K], dst: *mut u8);
    /// The low and the high halves of each lane, in alternate units of `W` bytes.
    unsafe fn zip<const W: usize>(self, other: Self) -> (Self, Self);
    /// `self`, with the bytes that `mask` picks from each lane of `from` set.
    unsafe fn or_picked(self, from: Self, mask: &[u8; 16]) -> Self;
}

/// Interleaves the first half of the vectors with the second, `rounds` times: a perfect shuffle.
/// With each lane taken as one row of units, a round doubles every unit's position, modulo the last
/// position.
///
/// # Safety
/// Needs the vector instructions.
#[inline(always)]
pub(super) unsafe fn riffle<V: Lanes, const W: usize, const K: usize>(
    mut vectors: [V; K],
    rounds: u32,
) -> [V; K] {
    for _ in 0..rounds {
        let before = vectors;
        for at in 0..K / 2 {
            // SAFETY: the caller's promise.
            (vectors[2 * at], vectors[2 * at + 1]) =
                unsafe { before[at].zip::<W>(before[at + K / 2]) };
        }
    }
    vectors
}

/// The starts of steps of `step` that cover `0..len`, for `len >= step`. The last step
/// overlaps the one before it, so that no tail is left for scalar code.
#[inline(always)]
pub(super) fn overlapping(len: usize, step: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(step)).map(move |at| (at * step).min(len - step))
}
