//! Proves that strided parts cover a whole once, without visiting their elements.

use smallvec::SmallVec;

use super::axes::LenStride;
use crate::plan::PerAxis;

/// The offsets that some axes reach from a start, on the fewest axes, the fastest first.
pub(super) struct SectionLayout {
    start: isize,
    axes: PerAxis<LenStride>,
}

impl SectionLayout {
    /// No length is 0.
    pub fn new(mut start: isize, given: &[LenStride]) -> Self {
        let mut axes: PerAxis<LenStride> =
            given.iter().copied().filter(|&(len, _)| len > 1).collect();
        for (len, stride) in axes.iter_mut().filter(|(_, stride)| *stride < 0) {
            start += (*len as isize - 1) * *stride;
            *stride = -*stride;
        }
        axes.sort_unstable_by_key(|&(_, stride)| stride);
        axes.dedup_by(|outer, inner| {
            let joins = inner.1.checked_mul(inner.0 as isize) == Some(outer.1);
            if joins {
                inner.0 *= outer.0;
            }
            joins
        });
        Self { start, axes }
    }
}

/// Whether the axes, in some order, step through `0..elements` as a row-major tensor does.
#[inline]
pub(super) fn is_dense(axes: impl Iterator<Item = LenStride> + Clone, elements: usize) -> bool {
    let moving = axes.filter(|&(len, _)| len != 1);
    let next = |reached: usize| {
        let (len, _) = moving.clone().find(|&(_, stride)| stride == reached as isize)?;
        reached.checked_mul(len)
    };
    moving.clone().try_fold(1, |reached, _| next(reached)) == Some(elements)
}

/// Whether each offset of `whole` is in exactly one part, and no other is in any.
///
/// Write a set of offsets as a polynomial with the term x^i for each offset i. The question is
/// then whether the parts add up to the whole. Times (1 - x^stride), an axis' many terms become
/// two, for its ends; so times that for every stride, only each layout's corners are left.
pub(super) fn covers_once(
    whole: SectionLayout,
    parts: impl Iterator<Item = SectionLayout>,
) -> bool {
    let layouts: SmallVec<[SectionLayout; 4]> = [whole].into_iter().chain(parts).collect();
    let mut strides = PerAxis::<isize>::new();
    for &(_, stride) in layouts.iter().flat_map(|layout| &layout.axes) {
        if !strides.contains(&stride) {
            strides.push(stride);
        }
    }
    let repeats =
        |layout: &SectionLayout| layout.axes.windows(2).any(|pair| pair[0].1 == pair[1].1);
    if strides.contains(&0) || layouts.iter().any(repeats) {
        return false;
    }
    // The corners with a plus, and those with a minus. The whole's count against the parts'.
    let mut corners: [SmallVec<[isize; 16]>; 2] = Default::default();
    for (number, SectionLayout { start, axes }) in layouts.iter().enumerate() {
        for far_ends in 0..1usize << strides.len() {
            let far = strides.iter().enumerate().filter(|(at, _)| far_ends >> at & 1 == 1);
            let extent = |(_, &stride): (usize, &isize)| {
                axes.iter().find(|axis| axis.1 == stride).map_or(1, |axis| axis.0) as isize * stride
            };
            let sign = (far_ends.count_ones() as usize + usize::from(number == 0)) % 2;
            corners[sign].push(start + far.map(extent).sum::<isize>());
        }
    }
    corners.iter_mut().for_each(|corners| corners.sort_unstable());
    corners[0] == corners[1]
}

#[cfg(test)]
mod tests {
    use alloc::{vec, vec::Vec};

    use fastrand::Rng;

    use super::*;

    fn offsets(start: isize, axes: &[LenStride]) -> Vec<isize> {
        axes.iter().fold(vec![start], |outer, &(len, stride)| {
            let along = |first| (0..len as isize).map(move |at| first + at * stride);
            outer.into_iter().flat_map(along).collect()
        })
    }

    #[test]
    fn the_proof_agrees_with_a_count_of_every_offset() {
        let mut covered = 0;
        for seed in 0..30_000 {
            let rng = &mut Rng::with_seed(seed);
            let (len, mut parts, mut all) = (rng.usize(1..9), vec![], vec![]);
            while all.len() < len {
                let axes = [(); 2].map(|()| (rng.usize(1..3), rng.isize(-2..5)));
                let free = (0..len as isize).find(|offset| !all.contains(offset));
                let start = free.filter(|_| rng.u8(..5) > 0).unwrap_or(rng.isize(0..8));
                all.extend(offsets(start, &axes));
                parts.push(SectionLayout::new(start, &axes));
            }
            all.sort_unstable();
            let expected = all.into_iter().eq(0..len as isize);
            let found = covers_once(SectionLayout::new(0, &[(len, 1)]), parts.into_iter());
            assert_eq!(found, expected, "seed {seed}");
            covered += usize::from(expected && len > 3);
        }
        assert!(covered > 100);
    }

    #[test]
    fn only_a_permutation_of_row_major_strides_is_dense() {
        let dense = |axes: &[LenStride]| is_dense(axes.iter().copied(), 6);
        assert!(dense(&[(2, 3), (3, 1)]) && dense(&[(2, 1), (1, 9), (3, 2)]));
        let others: [&[LenStride]; 4] =
            [&[(2, 1), (3, 1)], &[(2, 4), (3, 1)], &[(6, 1), (2, 0)], &[(3, 1)]];
        assert!(!others.into_iter().any(dense));
    }
}
