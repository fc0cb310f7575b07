//! Combines neighbours in memory, or short rows, written so that the compiler vectorises it.

use super::arithmetic::{Acc, Reduction, Summand};

/// From this many neighbours up, a group is read in vectors of its own.
pub(crate) const LONG_GROUP: usize = 8;

/// Combines each `group` neighbours into one of `results`.
#[inline(always)]
pub(crate) fn fold_groups<W: Acc, R: Reduction>(values: &[W], group: usize, results: &mut [W]) {
    assert!(values.len() >= group * results.len());
    // SAFETY: there are that many values.
    unsafe { fold_groups_at::<W, W, R>(values.as_ptr(), group, results) }
}

/// # Safety
/// A group can be read for each result, one after another.
#[inline(always)]
pub(crate) unsafe fn fold_groups_at<T: Summand, W: Acc + From<T::Acc>, R: Reduction>(
    first: *const T,
    group: usize,
    results: &mut [W],
) {
    macro_rules! by_length {
        ($($len:literal)*) => {
            match group {
                $($len => for (at, result) in results.iter_mut().enumerate() {
                    let values = read::<T, W, $len>(first.add(at * $len));
                    *result = values[0];
                    for &value in &values[1..] {
                        *result = R::apply(*result, value);
                    }
                },)*
                _ => for (at, result) in results.iter_mut().enumerate() {
                    *result = fold_any::<T, W, R>(first.add(at * group), group);
                },
            }
        };
    }
    // SAFETY: the caller's promise.
    unsafe { by_length!(1 2 3 4 5 6 7) }
}

/// # Safety
/// `N` elements can be read.
#[inline(always)]
unsafe fn read<T: Summand, W: Acc + From<T::Acc>, const N: usize>(first: *const T) -> [W; N] {
    // SAFETY: the caller's promise.
    let (values, mut wide) =
        (T::widen_all(unsafe { first.cast::<[T; N]>().read_unaligned() }), [W::zeroed(); N]);
    for lane in 0..N {
        wide[lane] = values[lane].into();
    }
    wide
}

#[inline(always)]
pub(crate) fn apply_all<W: Acc, R: Reduction, const N: usize>(
    mut lanes: [W; N],
    others: [W; N],
) -> [W; N] {
    for lane in 0..N {
        lanes[lane] = R::apply(lanes[lane], others[lane]);
    }
    lanes
}

/// Pieces of a length that an f32 adds accurately, whose sums are added in f64.
///
/// # Safety
/// `len` elements can be read, and they are at least [`LONG_GROUP`].
#[inline(always)]
unsafe fn fold_any<T: Summand, W: Acc + From<T::Acc>, R: Reduction>(
    first: *const T,
    len: usize,
) -> W {
    const PIECE: usize = 2048;
    let (mut done, mut earlier) = (0, 0.0);
    loop {
        let piece =
            if W::DRIFTS && R::ROUNDS && len - done > 2 * PIECE { PIECE } else { len - done };
        // SAFETY: the caller's promise, and no piece is short.
        let total = unsafe { fold_long::<T, W, R>(first.add(done), piece) };
        done += piece;
        match done == len {
            true if piece == len => return total,
            true => return W::from_f64(earlier + total.as_()),
            false => earlier += total.as_(),
        }
    }
}

/// Combines `count` rows, `addend_stride` from each other, that are as long as `results` and have at least 2
/// elements.
///
/// # Safety
/// The rows can be read.
#[inline(always)]
pub(crate) unsafe fn fold_rows<T: Summand, W: Acc + From<T::Acc>, R: Reduction>(
    first: *const T,
    (count, addend_stride): (usize, isize),
    results: &mut [W],
) {
    macro_rules! by {
        ($lanes:literal) => {
            for at in (0..results.len()).step_by($lanes) {
                // The last lanes overlap those before them.
                let at = at.min(results.len() - $lanes);
                macro_rules! row {
                    ($row:expr) => {
                        read::<T, W, $lanes>(first.offset($row as isize * addend_stride).add(at))
                    };
                }
                let (mut lanes, mut done) = (row!(0), 1);
                // With one total, each row would wait for the one before.
                if count >= 8 {
                    let mut others = [row!(1), row!(2), row!(3)];
                    done = 4;
                    while done + 4 <= count {
                        lanes = apply_all::<W, R, $lanes>(lanes, row!(done));
                        for (next, other) in (done + 1..).zip(&mut others) {
                            *other = apply_all::<W, R, $lanes>(*other, row!(next));
                        }
                        done += 4;
                    }
                    for other in others {
                        lanes = apply_all::<W, R, $lanes>(lanes, other);
                    }
                }
                for next in done..count {
                    lanes = apply_all::<W, R, $lanes>(lanes, row!(next));
                }
                results[at..at + $lanes].copy_from_slice(&lanes);
            }
        };
    }
    // SAFETY: the caller's promise, and the lanes stay inside a row.
    unsafe {
        match results.len() {
            8.. => by!(8),
            4.. => by!(4),
            _ => by!(2),
        }
    }
}

/// # Safety
/// As for [`fold_any`].
#[inline(always)]
unsafe fn fold_long<T: Summand, W: Acc + From<T::Acc>, R: Reduction>(
    first: *const T,
    len: usize,
) -> W {
    // SAFETY: each read ends at or before `len`.
    unsafe {
        let (mut lanes, mut done) = (read::<T, W, 8>(first), 8);
        if len >= 64 {
            let mut others = [read(first.add(8)), read(first.add(16)), read(first.add(24))];
            done = 32;
            while done + 32 <= len {
                lanes = apply_all::<W, R, 8>(lanes, read(first.add(done)));
                for (at, other) in others.iter_mut().enumerate() {
                    *other = apply_all::<W, R, 8>(*other, read(first.add(done + 8 * at + 8)));
                }
                done += 32;
            }
            let [second, third, fourth] = others;
            lanes = apply_all::<W, R, 8>(
                apply_all::<W, R, 8>(lanes, second),
                apply_all::<W, R, 8>(third, fourth),
            );
        }
        while done + 8 <= len {
            (lanes, done) = (apply_all::<W, R, 8>(lanes, read(first.add(done))), done + 8);
        }
        if done < len {
            // The last vector overlaps the one before it, and leaves out what that had.
            let mut last = read::<T, W, 8>(first.add(len - 8));
            for (lane, value) in (0u32..).zip(&mut last) {
                *value = if lane < (done + 8 - len) as u32 { R::identity() } else { *value };
            }
            lanes = apply_all::<W, R, 8>(lanes, last);
        }
        // Without `black_box`, the steps below would make the compiler split the vectors above.
        let [a, b, c, d, e, f, g, h] = core::hint::black_box(lanes);
        let [a, b, c, d] = apply_all::<W, R, 4>([a, b, c, d], [e, f, g, h]);
        R::apply(R::apply(a, c), R::apply(b, d))
    }
}
