//! Writes a [`Sum`], a stretch of one axis at a time.
//! The source elements that go into one of the output's are called its taps.

use core::marker::PhantomData;
use core::ops::Range;

use bytemuck::Zeroable;

use super::arithmetic::{Reduction, Summand, Wide};
use super::routines::Task;
use super::totals::{CHUNK, Lines, Totals, fold_groups};
use crate::plan::PerAxis;
use crate::strided::{Combine, Sum};

/// Shorter lines do not fill a vector.
const SHORTEST_LINE: usize = 8;

/// A sum, cut into steps along one of its axes, with its destination's address.
pub(super) struct Steps<'a> {
    sum: &'a Sum<&'a [u8]>,
    combine: Combine,
    out: *mut u8,
    /// The axis of the steps, which a single element lacks.
    line: Option<usize>,
    per_step: usize,
    /// If it is more than 1, the last taps are this many neighbours, and are read as a line.
    group: usize,
    /// The steps along each axis.
    counts: PerAxis<usize>,
}

// SAFETY: the source is only read, and threads write different steps of the destination.
unsafe impl Sync for Steps<'_> {}

impl<'a> Steps<'a> {
    pub fn new(sum: &'a Sum<&'a [u8]>, combine: Combine, out: *mut u8) -> Self {
        let mut counts: PerAxis<usize> = sum.axes().iter().map(|&(len, _)| len).collect();
        let line = (0..counts.len()).max_by_key(|&axis| counts[axis].min(SHORTEST_LINE));
        let stride = line.map_or(0, |line| sum.terms()[0].strides[line]);
        let neighbours = match sum.terms() {
            [term] => term.taps.last().filter(|&&(_, apart)| apart == 1).map_or(1, |&(len, _)| len),
            _ => 1,
        };
        let (group, per_step) = match stride {
            _ if stride == neighbours as isize => (neighbours, (CHUNK / neighbours).max(1)),
            1 => (1, CHUNK),
            _ if neighbours >= SHORTEST_LINE => (neighbours, 1),
            // Each element may have a cache line to itself.
            _ => (1, CHUNK / 8),
        };
        if let Some(line) = line {
            counts[line] = counts[line].div_ceil(per_step);
        }
        Self { sum, combine, out, line, per_step, group, counts }
    }

    pub fn count(&self) -> usize {
        self.counts.iter().product()
    }
}

/// Reduces elements of type `T` by `R`, into elements of type `O`.
pub(super) struct Reduce<T, O, R>(PhantomData<(T, O, R)>);

impl<T: Summand, O: Summand<Wide: From<T::Wide>>, R: Reduction> Task for Reduce<T, O, R> {
    type Work<'a> = Steps<'a>;

    #[inline(always)]
    unsafe fn run(steps: &Steps<'_>, numbers: Range<usize>) {
        let Steps { sum, combine, line, per_step, group, .. } = *steps;
        let (mut carried, mut folded) = (Totals::<O::Wide>::new(), [O::Wide::zeroed(); CHUNK / 2]);
        let mut index = steps.counts.clone();
        let mut rest = numbers.start;
        index.iter_mut().rev().for_each(|at| (rest, *at) = (rest / *at, rest % *at));
        let (counts, index) = (&steps.counts[..], &mut index[..]);
        let (line_len, line_stride) = line.map_or((1, 1), |line| sum.axes()[line]);
        for _ in numbers {
            let first = line.map_or(0, |line| index[line] * per_step);
            let len = per_step.min(line_len - first);
            let place =
                |axis: usize| (if Some(axis) == line { first } else { index[axis] }) as isize;
            let width = CHUNK.min(len * group);
            carried.begin(width);
            for term in sum.terms() {
                let steps =
                    term.strides.iter().enumerate().map(|(axis, stride)| place(axis) * stride);
                let origin = sum
                    .source()
                    .as_ptr()
                    .cast::<T>()
                    .wrapping_offset(term.src + steps.sum::<isize>());
                let stride = line.filter(|_| group == 1).map_or(1, |line| term.strides[line]);
                let taps = &term.taps[..term.taps.len() - usize::from(group > 1)];
                for done in (0..len * group).step_by(CHUNK) {
                    let mut lines = carried.lines(width.min(len * group - done), stride);
                    // SAFETY: these are the lines of this step of a checked sum.
                    unsafe {
                        push_taps::<T, O::Wide, R>(&mut lines, origin.wrapping_add(done), taps)
                    };
                    lines.flush::<R>();
                }
            }
            let mut totals = carried.finish();
            if group > 1 {
                fold_groups::<_, R>(totals, group.min(CHUNK), &mut folded[..len]);
                totals = &mut folded[..len];
            }
            let offset: isize = sum
                .axes()
                .iter()
                .enumerate()
                .map(|(axis, &(_, stride))| place(axis) * stride)
                .sum();
            // SAFETY: these elements are this step's of a checked sum, and only `onto` reads them.
            unsafe {
                let dst = steps.out.cast::<O>().add(sum.dst()).offset(offset);
                match line_stride {
                    1 => store(totals, dst, 1, combine),
                    stride => store(totals, dst, stride, combine),
                }
            }
            for (at, &count) in index.iter_mut().zip(counts).rev() {
                *at = if *at + 1 == count { 0 } else { *at + 1 };
                if *at > 0 {
                    break;
                }
            }
        }
    }
}

/// # Safety
/// A line can be read at each of the taps from `origin`.
#[inline(always)]
unsafe fn push_taps<T: Summand, W: Wide + From<T::Wide>, R: Reduction>(
    lines: &mut Lines<'_, T, W>,
    origin: *const T,
    taps: &[(usize, isize)],
) {
    let (&(count, apart), outer) = taps.split_last().unwrap_or((&(1, 0), &[]));
    for mut number in 0..outer.iter().map(|&(len, _)| len).product() {
        let mut first = origin;
        for &(len, stride) in outer.iter().rev() {
            let at;
            (number, at) = if number < len { (0, number) } else { (number / len, number % len) };
            first = first.wrapping_offset(at as isize * stride);
        }
        for at in 0..count as isize {
            // SAFETY: the caller's promise.
            unsafe { lines.push::<R>(first.wrapping_offset(at * apart)) };
        }
    }
}

/// # Safety
/// An element for each total can be written at `dst`, `stride` apart, and with `onto` read.
#[inline(always)]
pub(super) unsafe fn store<O: Summand>(
    totals: &mut [O::Wide],
    dst: *mut O,
    stride: isize,
    combine: Combine,
) {
    if combine.divisor != 1 {
        totals.iter_mut().for_each(|total| *total = total.over(combine.divisor));
    }
    // SAFETY: the caller's promise.
    unsafe {
        if combine.onto {
            for (at, total) in totals.iter_mut().enumerate() {
                *total = total.plus(dst.offset(at as isize * stride).read_unaligned().widen());
            }
        }
        O::narrow_all(totals, |first, values| {
            for (at, &value) in (first..).zip(values) {
                dst.offset(at as isize * stride).write_unaligned(value);
            }
        });
    }
}
