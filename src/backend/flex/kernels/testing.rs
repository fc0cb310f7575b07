//! Runs a kernel on every instruction set, and on both sides of every threshold.

use alloc::{vec, vec::Vec};
use core::mem::MaybeUninit;

use fastrand::Rng;

use super::isa::Isa;
use crate::backend::flex::tiles::Thresholds;

pub(crate) fn thresholds(rng: &mut Rng) -> Thresholds {
    let mut size = || 1 << rng.u8(3..15);
    let [tile, banded_span, band, band_per_region, task, per_thread, bypass_cache] =
        [(); 7].map(|()| size());
    let column = rng.usize(..24);
    let small = Thresholds {
        tile,
        banded_span,
        column,
        band,
        band_per_region,
        task,
        per_thread,
        bypass_cache,
        direct: rng.usize(..2) * 40,
        table: 0,
        block: rng.usize(1..100),
        whole_rows: 1 << rng.u8(6..14),
        slab: rng.usize(1..100),
    };
    if rng.u8(..3) == 0 { Thresholds::TUNED } else { small }
}

/// Runs a kernel on an output that holds `before`, or else bytes that no result has.
#[track_caller]
pub(crate) fn check(
    rng: &mut Rng,
    before: Option<Vec<u8>>,
    expected: &[u8],
    kernel: impl Fn(&mut [MaybeUninit<u8>], Isa, &Thresholds),
) {
    const OLD: u8 = 0xa5;
    let (seed, before) = (rng.get_seed(), before.unwrap_or(vec![OLD; expected.len()]));
    for isa in Isa::available() {
        // The output ends with its allocation, so that a memory checker sees an overrun.
        let (skipped, limits) = (rng.usize(..70), thresholds(rng));
        let mut out = vec![MaybeUninit::new(OLD); skipped + expected.len()];
        out[skipped..].write_copy_of_slice(&before);
        kernel(&mut out[skipped..], isa, &limits);
        // SAFETY: every byte was initialised when the vector was made.
        let (guard, written) = unsafe { out.assume_init_ref() }.split_at(skipped);
        assert!(
            written == expected && guard.iter().all(|&byte| byte == OLD),
            "{isa:?}, {limits:?}, seed {seed}"
        );
    }
}
