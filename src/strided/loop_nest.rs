//! A fused operation on real layouts: where each of the formula's inputs and outputs lies, checked.

use smallvec::SmallVec;

use super::axes::{MultiAxis, merge};
use super::region::{BufferSide, LayoutError, LayoutError::Unsound, check_reach};
use super::{Element, Source, dense_strides};
use crate::formula::Program;
use crate::plan::{Chunks, FusedOp, Output, PerAxis, checked_size};

/// A register of the program, and the place of its first element in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TensorAccess<M> {
    pub register: usize,
    pub element: Element,
    pub memory: M,
    pub offset: usize,
    /// Whether each element of the next operand lies right after the same element of this one,
    /// and the two fill the last axis between them.
    pub interleaved_with_next: bool,
}

/// An input of a fused operation with its shape, if it is present.
pub(crate) type FusedInput<'a> = Option<(Source<'a, &'a [u8]>, &'a [usize])>;

/// A program that runs for every index of `axes`. Each axis has a stride in bytes for every read,
/// and then for every write. The constructors guarantee the following, and all unsafe code relies
/// on it:
///
/// 1. Every input that the program uses has a read, which stays inside its memory.
/// 2. A write's memory is the number of a dense output. [`Self::parts`] and [`Self::rest`] together
///    write each of its [`Self::output_bytes`] once.
/// 3. Every length is at least 2.
/// 4. [`TensorAccess::interleaved_with_next`] holds at every index of every axis.
#[derive(Debug)]
pub(crate) struct LoopNest<'a> {
    program: &'a Program,
    reads: SmallVec<[TensorAccess<&'a [u8]>; 5]>,
    writes: SmallVec<[TensorAccess<usize>; 4]>,
    axes: SmallVec<[MultiAxis; 4]>,
}

impl<'a> LoopNest<'a> {
    /// The size of an output, if that is within the limits.
    #[inline]
    pub fn output_bytes(fused: &FusedOp, output: &Output) -> Result<usize, LayoutError> {
        let elements =
            checked_size(&output.chunks.whole(&fused.shape)).map_err(LayoutError::NoMemory)?;
        Ok(elements.saturating_mul(output.dtype.size()))
    }

    /// The loops of the formula itself, which has at least one element.
    #[inline(always)]
    pub fn parts(
        fused: &'a FusedOp,
        input: impl Fn(usize) -> FusedInput<'a>,
    ) -> Result<Self, LayoutError> {
        let (program, shape) = (fused.formula.program(), &fused.shape[..]);
        let place = |chunks: &Chunks, part: usize| match chunks.interleaved {
            true => (chunks.axis, part, chunks.parts),
            false => (chunks.axis, part * shape[chunks.axis], 1),
        };
        let (mut nest, mut register) = (Self::over(program, shape)?, 0);
        for (at, chunks) in fused.inputs.iter().enumerate() {
            for part in 0..chunks.parts {
                if program.is_read()[register] {
                    nest.read(register, input(at), place(chunks, part))?;
                }
                register += 1;
            }
        }
        assert_eq!(register, program.is_read().len());
        for (at, output) in fused.outputs.iter().enumerate() {
            for (part, &register) in program.outputs()[output.values()].iter().enumerate() {
                nest.write(register, fused, at, place(&output.chunks, part));
            }
        }
        nest.merge_axes();
        mark_interleaved(&mut nest.reads, &nest.axes, 0, |a, b| core::ptr::eq(a, b));
        mark_interleaved(&mut nest.writes, &nest.axes, nest.reads.len(), |a, b| a == b);
        Ok(nest)
    }

    /// The loops that copy the elements after an output's chunks. `program` returns its one input.
    pub fn rest(
        fused: &FusedOp,
        output: usize,
        copy: &'a Program,
        input: impl Fn(usize) -> FusedInput<'a>,
    ) -> Result<Self, LayoutError> {
        let (Output { chunks, rest_of, .. }, mut shape) =
            (fused.outputs[output], fused.shape.clone());
        let first = core::mem::replace(&mut shape[chunks.axis], chunks.rest) * chunks.parts;
        assert_eq!(copy.is_read().len(), 1);
        let mut nest = Self::over(copy, &shape)?;
        nest.read(0, input(rest_of), (chunks.axis, first, 1))?;
        nest.write(copy.outputs()[0], fused, output, (chunks.axis, first, 1));
        nest.merge_axes();
        Ok(nest)
    }

    #[inline(always)]
    fn over(program: &'a Program, shape: &[usize]) -> Result<Self, LayoutError> {
        let mut axes = SmallVec::new();
        shape.iter().for_each(|&len| axes.push(MultiAxis { len, strides: PerAxis::new() }));
        let nest = Self { program, reads: SmallVec::new(), writes: SmallVec::new(), axes };
        if shape.contains(&0) { Err(Unsound) } else { Ok(nest) }
    }

    /// Reads `axis` from `first` on, in steps of `step`.
    #[inline(always)]
    fn read(
        &mut self,
        register: usize,
        input: FusedInput<'a>,
        (axis, first, step): (usize, usize, usize),
    ) -> Result<(), LayoutError> {
        let (Source { memory, element, offset, strides }, shape) = input.ok_or(Unsound)?;
        let stride = |at: usize| match shape[at] {
            1 => 0,
            _ if at == axis => strides[at].saturating_mul(step as isize),
            _ => strides[at],
        };
        let start = offset.saturating_add_signed(strides[axis].saturating_mul(first as isize));
        let reach = self.axes.iter().enumerate().map(|(at, loop_axis)| (loop_axis.len, stride(at)));
        check_reach(BufferSide { element, start, bytes: memory.len() }, reach).ok_or(Unsound)?;
        let width = element.width();
        for (at, loop_axis) in self.axes.iter_mut().enumerate() {
            loop_axis.strides.push(stride(at).wrapping_mul(width as isize));
        }
        let offset = start * width;
        self.reads.push(TensorAccess {
            register,
            element,
            memory,
            offset,
            interleaved_with_next: false,
        });
        Ok(())
    }

    /// The output's size has been checked, so nothing here overflows.
    #[inline(always)]
    fn write(
        &mut self,
        register: usize,
        fused: &FusedOp,
        output: usize,
        (axis, first, step): (usize, usize, usize),
    ) {
        let Output { chunks, dtype, .. } = &fused.outputs[output];
        let (element, strides) = (Element::of(*dtype), dense_strides(&chunks.whole(&fused.shape)));
        for (at, (loop_axis, stride)) in self.axes.iter_mut().zip(&strides).enumerate() {
            loop_axis
                .strides
                .push(stride * (element.width() * if at == axis { step } else { 1 }) as isize);
        }
        let offset = first * strides[axis] as usize * element.width();
        self.writes.push(TensorAccess {
            register,
            element,
            memory: output,
            offset,
            interleaved_with_next: false,
        });
    }

    #[inline(always)]
    fn merge_axes(&mut self) {
        self.axes.retain(|loop_axis| loop_axis.len > 1);
        merge(&mut self.axes);
    }

    pub fn program(&self) -> &'a Program {
        self.program
    }

    pub fn reads(&self) -> &[TensorAccess<&'a [u8]>] {
        &self.reads
    }

    pub fn writes(&self) -> &[TensorAccess<usize>] {
        &self.writes
    }

    /// In the outputs' order, the slowest first.
    pub fn axes(&self) -> &[MultiAxis] {
        &self.axes
    }
}

/// Sets [`TensorAccess::interleaved_with_next`]. `first` is the position of the operands' first stride
/// on each axis.
#[inline(always)]
fn mark_interleaved<M: Copy>(
    operands: &mut [TensorAccess<M>],
    axes: &[MultiAxis],
    first: usize,
    is_same_memory: impl Fn(M, M) -> bool,
) {
    let Some(last_axis) = axes.last() else { return };
    for at in 1..operands.len() {
        let (even, odd, width) = (operands[at - 1], operands[at], operands[at].element.width());
        operands[at - 1].interleaved_with_next = even.offset + width == odd.offset
            && even.element == odd.element
            && is_same_memory(even.memory, odd.memory)
            && last_axis.strides[first + at] == 2 * width as isize
            && axes.iter().all(|axis| axis.strides[first + at - 1] == axis.strides[first + at]);
    }
}
