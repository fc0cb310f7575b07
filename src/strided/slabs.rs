//! Divides a fused operation that sums gradients, so that threads can share it.
//!
//! Take the gradient of a gain `[1, 384]` on an input `[4096, 384]`. Axis 0 is cut into 32 slabs. Each
//! adds its 128 rows into a row of its own in an output `[32, 384]`, which the caller then sums.
//! The slabs follow from the shapes alone, so the sums have the same bits on any number of threads.

use core::ops::Range;

use burn::tensor::DType;

use crate::plan::{Dims, FusedOp, Output, product};

/// Fewer terms take no more memory than two slabs' sums do, so they are written out.
const MIN_TERMS: usize = 3;
/// A longer running total would drift.
const MAX_TERMS_IN_F32: usize = 128;
/// A slab's own partial sums are worth their memory if each has this many terms.
const TERMS_PER_SLAB: usize = 32;
const MAX_SLABS: usize = 64;
/// So many slabs keep the threads of most CPUs busy.
const ENOUGH_SLABS: usize = 8;
/// A shorter piece of the innermost axes wastes too much of its cache lines.
const MIN_RUN: usize = 256;

/// Equal ranges of one axis.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slabs {
    axis: usize,
    count: usize,
}

impl Slabs {
    /// A slab has at least about `min_elements`. An operation that sums nothing is one slab.
    #[inline]
    pub fn new(fused: &FusedOp, min_elements: usize) -> Self {
        let summed = || fused.outputs.iter().filter(|output| is_summed(fused, output));
        let mut best = Self { axis: 0, count: 1 };
        if summed().next().is_none() {
            return best;
        }
        let most: usize = (product(&fused.shape) / min_elements).clamp(1, MAX_SLABS);
        let keeps_rows: bool = fused.formula.program().has_reductions();
        for axis in (0..fused.shape.len()).filter(|&axis| !keeps_rows || axis != fused.row_axis) {
            let by_memory = summed()
                .filter(|output| output.summed_axes >> axis & 1 == 1)
                .map(|output| (terms(fused, output) / TERMS_PER_SLAB).max(2));
            let by_runs: usize = product(&fused.shape[axis..]) / MIN_RUN.min(min_elements);
            let count: usize = by_memory.fold(most.min(by_runs).min(fused.shape[axis]), usize::min);
            // A power of two goes evenly to most numbers of threads.
            if count > best.count && best.count < ENOUGH_SLABS {
                best = Self { axis, count: 1 << count.ilog2() };
            }
        }
        best
    }

    pub fn axis(self) -> usize {
        self.axis
    }

    pub fn count(self) -> usize {
        self.count
    }

    /// The indices of the axis that a slab has. No slab is empty unless the axis is.
    #[inline]
    pub fn range(self, fused: &FusedOp, slab: usize) -> Range<usize> {
        let (each, extra) =
            (fused.shape[self.axis] / self.count, fused.shape[self.axis] % self.count);
        let start = |slab: usize| slab * each + slab.min(extra);
        start(slab)..start(slab + 1)
    }

    /// The shape and the dtype that an output is written in.
    #[inline]
    pub fn output_layout(self, fused: &FusedOp, output: &Output) -> (Dims, DType) {
        let mut shape: Dims = output.chunks.whole(&fused.shape);
        if !is_summed(fused, output) {
            return (shape, output.dtype);
        }
        for axis in (0..shape.len()).filter(|axis| output.summed_axes >> axis & 1 == 1) {
            shape[axis] = if axis == self.axis { self.count } else { 1 };
        }
        let copies: usize = if output.summed_axes >> self.axis & 1 == 1 { self.count } else { 1 };
        let is_long: bool = terms(fused, output) > copies * MAX_TERMS_IN_F32;
        (shape, if is_long { DType::F64 } else { fused.precision })
    }
}

/// Whether the kernel adds this output's elements up, instead of writing each.
#[inline]
pub(crate) fn is_summed(fused: &FusedOp, output: &Output) -> bool {
    output.summed_axes != 0
        && (output.chunks.parts, output.chunks.rest) == (1, 0)
        && terms(fused, output) >= MIN_TERMS
}

/// The number of terms in each element of an output's sum.
fn terms(fused: &FusedOp, output: &Output) -> usize {
    let summed = (0..fused.shape.len()).filter(|axis| output.summed_axes >> axis & 1 == 1);
    summed.map(|axis| fused.shape[axis]).product()
}
