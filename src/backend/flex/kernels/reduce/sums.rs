//! Writes a [`SumRegion`]. One step computes up to 1,024 output elements along one axis.

use core::marker::PhantomData;
use core::ops::Range;

use super::super::kernel::Kernel;
use super::accumulator::{Accumulator, CHUNK, LONGEST_RUN, Scratch};
use super::arithmetic::{Acc, Reduction, Summand};
use super::groups::{LONG_GROUP, fold_groups, fold_groups_at, fold_rows};
use crate::plan::{PerAxis, per_axis};
use crate::strided::{Axis, Combine, Cursor, SumInput, SumRegion, offsets};

/// Shorter lines do not fill a vector.
const SHORTEST_LINE: usize = 8;
/// Up to here, a step for each row would cost more than the row.
const LONGEST_ROW: usize = 32;

/// A sum, cut into steps along one of its axes, with its destination's address.
pub(crate) struct SumSteps<'a> {
    pub sum: &'a SumRegion<&'a [u8]>,
    combine: Combine,
    pub out: *mut u8,
    /// The output axis that the steps run along. A single output element has none.
    line: Option<usize>,
    per_step: usize,
    /// If this is more than 1, the last reduced axis has this many adjacent elements, which are
    /// read together.
    pub group: usize,
    /// If this is more than 1, the last output axis is so short that each element of a step is a
    /// whole row of it.
    row: usize,
    /// The steps along each axis, with their strides in the first term and in the destination.
    grid: PerAxis<Axis>,
}

// SAFETY: the source is only read, and threads write different steps of the destination.
unsafe impl Sync for SumSteps<'_> {}

impl<'a> SumSteps<'a> {
    /// Takes a short last axis as a whole, where that is possible.
    #[inline]
    pub fn new(sum: &'a SumRegion<&'a [u8]>, combine: Combine, out: *mut u8) -> Self {
        let ([term], [outer @ .., (row @ 2..=LONGEST_ROW, 1)]) = (sum.terms(), sum.axes()) else {
            return Self::by_lines(sum, combine, out);
        };
        let fits = |&(count, addend_stride): &(usize, isize)| {
            count <= LONGEST_RUN || addend_stride == *row as isize
        };
        if term.strides[outer.len()] != 1
            || !matches!(&term.reduced_axes[..], [reduced_axis] if fits(reduced_axis))
            || outer.last().is_some_and(|&(_, stride)| stride != *row as isize)
        {
            return Self::by_lines(sum, combine, out);
        }
        let line = outer.len().checked_sub(1);
        let per_step = (CHUNK / row).min(16 * CHUNK / (row * term.reduced_axes[0].0)).max(1);
        Self {
            sum,
            combine,
            out,
            line,
            per_step,
            group: 1,
            row: *row,
            grid: grid(sum, outer.len(), line, per_step),
        }
    }

    #[inline]
    pub fn by_lines(sum: &'a SumRegion<&'a [u8]>, combine: Combine, out: *mut u8) -> Self {
        let axes = sum.axes();
        let line = (0..axes.len()).max_by_key(|&axis| axes[axis].0.min(SHORTEST_LINE));
        let stride = line.map_or(0, |line| sum.terms()[0].strides[line]);
        let neighbours = match sum.terms() {
            [term] => term
                .reduced_axes
                .last()
                .filter(|&&(_, addend_stride)| addend_stride == 1)
                .map_or(1, |&(len, _)| len),
            _ => 1,
        };
        let (group, per_step) = match stride {
            _ if stride == neighbours as isize => (neighbours, (CHUNK / neighbours).max(1)),
            1 => (1, CHUNK),
            _ if neighbours >= LONG_GROUP => (neighbours, 1),
            // Each element may have a cache line to itself.
            _ => (1, CHUNK / 8),
        };
        Self {
            sum,
            combine,
            out,
            line,
            per_step,
            group,
            row: 1,
            grid: grid(sum, axes.len(), line, per_step),
        }
    }

    pub fn count(&self) -> usize {
        self.grid.iter().map(|axis| axis.len).product()
    }

    #[inline(always)]
    pub fn cursor(&self, number: usize) -> Cursor<'_> {
        Cursor::new(&self.grid, number)
    }

    /// The elements of the step at the cursor, and their stride in the destination.
    #[inline(always)]
    pub fn extent(&self, cursor: &Cursor<'_>) -> (usize, isize) {
        let Some(line) = self.line else { return (1, 1) };
        let (len, stride) = self.sum.axes()[line];
        (self.per_step.min(len - cursor.index()[line] * self.per_step), stride)
    }

    /// The stride within the rows that are added, and the reduced axes that step from one such row
    /// to the next.
    #[inline(always)]
    pub fn lines<'t>(&self, term: &'t SumInput) -> (isize, &'t [(usize, isize)]) {
        let stride = self.line.filter(|_| self.group == 1).map_or(1, |line| term.strides[line]);
        (stride, &term.reduced_axes[..term.reduced_axes.len() - usize::from(self.group > 1)])
    }

    /// [`Self::totals`] for steps whose elements are rows. Many consecutive rows are read as one
    /// long row.
    ///
    /// # Safety
    /// As for [`Self::totals`].
    #[inline(always)]
    unsafe fn row_totals<'t, T: Summand, W: Acc + From<T::Acc>, R: Reduction>(
        &self,
        cursor: &Cursor<'_>,
        carried: &mut Accumulator<W>,
        folded: &'t mut Scratch<W>,
    ) -> &'t mut [W] {
        const ROWS_IN_LINE: usize = CHUNK / LONGEST_ROW;
        let (term, row) = (&self.sum.terms()[0], self.row);
        let ((count, addend_stride), stride) =
            (term.reduced_axes[0], self.line.map_or(0, |line| term.strides[line]));
        let mut first =
            self.sum.source().as_ptr().cast::<T>().wrapping_offset(term.src + cursor.src);
        let folded = folded.first(self.extent(cursor).0 * row);
        for results in folded.chunks_exact_mut(row) {
            // SAFETY: these are the addends of this step of a checked sum, and the totals of a
            // line.
            unsafe {
                if count <= LONGEST_RUN {
                    fold_rows::<T, W, R>(first, (count, addend_stride), results);
                } else {
                    let (width, whole) = (ROWS_IN_LINE * row, count / ROWS_IN_LINE);
                    carried.begin(width);
                    for (len, numbers) in
                        [(width, 0..whole), (count % ROWS_IN_LINE * row, whole..whole + 1)]
                    {
                        let mut lines = carried.lines(len, 1);
                        for number in numbers {
                            lines.push::<R>(first.add(number * width));
                        }
                        lines.flush::<R>();
                    }
                    fold_rows::<W, W, R>(
                        carried.finish().as_ptr(),
                        (ROWS_IN_LINE, addend_stride),
                        results,
                    );
                }
            }
            first = first.wrapping_offset(stride);
        }
        folded
    }

    /// The totals of the step at the cursor, which lie in `carried` or in `folded`.
    ///
    /// # Safety
    /// The cursor is one of these steps, and their source is alive and has elements of type `T`.
    #[inline(always)]
    pub unsafe fn totals<'t, T: Summand, W: Acc + From<T::Acc>, R: Reduction>(
        &self,
        cursor: &Cursor<'_>,
        carried: &'t mut Accumulator<W>,
        folded: &'t mut Scratch<W>,
    ) -> &'t mut [W] {
        let (len, group) = (self.extent(cursor).0, self.group);
        if let ([term], 2..) = (self.sum.terms(), group)
            && term.reduced_axes.len() == 1
            // Short groups of f16 are better converted together.
            && (group >= LONG_GROUP || size_of::<T>() != 2)
        {
            let (first, folded) = (self.sum.source().as_ptr().cast::<T>(), folded.first(len));
            // SAFETY: these are the groups of this step of a checked sum, which follow each other.
            unsafe {
                fold_groups_at::<T, W, R>(first.offset(term.src + cursor.src), group, folded)
            };
            return folded;
        }
        let width = CHUNK.min(len * group);
        carried.begin(width);
        for (number, term) in self.sum.terms().iter().enumerate() {
            let step = |(axis, &at): (usize, &usize)| {
                (if Some(axis) == self.line { at * self.per_step } else { at }) as isize
                    * term.strides[axis]
            };
            let offset = if number == 0 {
                cursor.src
            } else {
                cursor.index().iter().enumerate().map(step).sum()
            };
            let origin = self.sum.source().as_ptr().cast::<T>().wrapping_offset(term.src + offset);
            let (stride, reduced_axes) = self.lines(term);
            for done in (0..len * group).step_by(CHUNK) {
                let mut lines = carried.lines(width.min(len * group - done), stride);
                for addend_offset in offsets(reduced_axes) {
                    // SAFETY: these are the lines of this step of a checked sum.
                    unsafe {
                        lines.push::<R>(origin.wrapping_offset(done as isize + addend_offset))
                    };
                }
                lines.flush::<R>();
            }
        }
        if group == 1 {
            return carried.finish();
        }
        let folded = folded.first(len);
        fold_groups::<_, R>(carried.finish(), group.min(CHUNK), folded);
        folded
    }
}

/// The steps along the first `rank` axes.
#[inline(always)]
fn grid(
    sum: &SumRegion<&[u8]>,
    rank: usize,
    line: Option<usize>,
    per_step: usize,
) -> PerAxis<Axis> {
    per_axis(rank, |at| {
        let ((len, dst), src) = (sum.axes()[at], sum.terms()[0].strides[at]);
        match Some(at) == line {
            true if len <= per_step => Axis::UNIT,
            true => Axis {
                len: len.div_ceil(per_step),
                src: src * per_step as isize,
                dst: dst * per_step as isize,
            },
            false => Axis { len, src, dst },
        }
    })
}

/// Reduces elements of type `T` by `R`, into elements of type `O`.
pub(crate) struct Reduce<T, O, R>(PhantomData<(T, O, R)>);

impl<T: Summand, O: Summand<Acc: From<T::Acc>>, R: Reduction> Kernel for Reduce<T, O, R> {
    type Work<'a> = SumSteps<'a>;

    #[inline(always)]
    unsafe fn run(steps: &SumSteps<'_>, numbers: Range<usize>) {
        let (mut carried, mut folded) = (Accumulator::<O::Acc>::new(), Scratch::new());
        let mut cursor = steps.cursor(numbers.start);
        for _ in numbers {
            // SAFETY: these elements are this step's of a checked sum, and only `onto` reads them.
            unsafe {
                let (totals, stride) = match steps.row {
                    1 => (
                        steps.totals::<T, O::Acc, R>(&cursor, &mut carried, &mut folded),
                        steps.extent(&cursor).1,
                    ),
                    _ => (steps.row_totals::<T, O::Acc, R>(&cursor, &mut carried, &mut folded), 1),
                };
                let dst = steps.out.cast::<O>().add(steps.sum.dst()).offset(cursor.dst);
                match stride {
                    1 => store(totals, dst, 1, steps.combine),
                    stride => store(totals, dst, stride, steps.combine),
                }
            }
            cursor.advance();
        }
    }
}

/// # Safety
/// An element for each total can be written at `dst`, `stride` apart, and with `onto` read.
#[inline(always)]
pub(crate) unsafe fn store<O: Summand>(
    totals: &mut [O::Acc],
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
