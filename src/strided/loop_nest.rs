//! A fused operation on real layouts: where each of the formula's inputs and outputs lies, checked.

use alloc::vec::Vec;

use smallvec::SmallVec;

use super::axes::{MultiAxis, merge};
use super::region::{BufferSide, LayoutError, LayoutError::Unsound, check_reach};
use super::{Element, Slabs, Source, dense_strides, is_summed};
use crate::formula::Program;
use crate::limits::MAX_RANK;
use crate::plan::{Chunks, DropoutMask, FusedOp, Generated, Output, PerAxis, checked_size};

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
    /// Whether it is a write that adds to totals.
    pub is_summed: bool,
}

/// An input of a fused operation with its shape, if it is present.
pub(crate) type FusedInput<'a> = Option<(Source<'a, &'a [u8]>, &'a [usize])>;

/// A part of a tensor: one axis is read or written from `first` on, in steps of `step`.
#[derive(Clone, Copy)]
struct Part {
    axis: usize,
    first: usize,
    step: usize,
}

/// A program that runs for every index of `axes`. Each axis has a stride in bytes for every read,
/// and then for every write. If there are dropout masks, one more stride counts the elements.
///
/// The constructors guarantee the following, and all unsafe code relies on it:
///
/// 1. Every input that the program uses is a mask or has a read, which stays inside its memory.
/// 2. A write's memory is the number of a dense output. [`Self::rest`] and the [`Self::parts`] of all
///    slabs together write each of its [`Self::output_bytes`] once. If it is summed, they add to each
///    byte from one slab only.
/// 3. If the program has reductions, the last axis is the row. Every other length is at least 2.
/// 4. [`TensorAccess::interleaved_with_next`] holds at every index of every axis.
#[derive(Debug)]
pub(crate) struct LoopNest<'a> {
    program: &'a Program,
    reads: SmallVec<[TensorAccess<&'a [u8]>; 5]>,
    writes: SmallVec<[TensorAccess<usize>; 4]>,
    axes: SmallVec<[MultiAxis; 4]>,
    masks: Vec<(usize, DropoutMask)>,
    first_index: usize,
    /// The axis that the slabs divide, and where this slab begins on it.
    slab_start: (usize, usize),
}

impl<'a> LoopNest<'a> {
    /// The size of an output, if that is within the limits.
    #[inline]
    pub fn output_bytes(
        fused: &FusedOp,
        slabs: Slabs,
        output: &Output,
    ) -> Result<usize, LayoutError> {
        let (shape, dtype) = slabs.output_layout(fused, output);
        Ok(checked_size(&shape).map_err(LayoutError::NoMemory)?.saturating_mul(dtype.size()))
    }

    /// The loops of one slab of the formula itself, which has at least one element.
    #[inline(always)]
    pub fn parts(
        fused: &'a FusedOp,
        (slabs, slab): (Slabs, usize),
        input: impl Fn(usize) -> FusedInput<'a>,
    ) -> Result<Self, LayoutError> {
        let (program, shape) = (fused.formula.program(), &fused.shape[..]);
        let part =
            |&Chunks { axis, parts, interleaved, .. }: &Chunks, number: usize| match interleaved {
                true => Part { axis, first: number, step: parts },
                false => Part { axis, first: number * shape[axis], step: 1 },
            };
        let is_read = |register: usize| !program.input_sweeps()[register].is_empty();
        let (mut nest, mut inputs) = (Self::over(program, shape)?, fused.generated.len());
        if slabs.count() > 1 {
            let range = slabs.range(fused, slab);
            (nest.axes[slabs.axis()].len, nest.slab_start) =
                (range.len(), (slabs.axis(), range.start));
        }
        for (at, (chunks, registers)) in fused.inputs.iter().zip(fused.input_values()).enumerate() {
            inputs += registers.len();
            for (number, register) in
                registers.enumerate().filter(|&(_, register)| is_read(register))
            {
                nest.read(register, input(at), part(chunks, number))?;
            }
        }
        assert_eq!(inputs, program.input_sweeps().len());
        for (register, generated) in
            fused.generated.iter().filter(|(register, _)| is_read(*register))
        {
            match generated {
                Generated::Number(number) => {
                    let (memory, strides) = (bytemuck::bytes_of(number), &[0; MAX_RANK]);
                    let source = Source { memory, element: Element::F64, offset: 0, strides };
                    nest.read(*register, Some((source, &[1; MAX_RANK])), part(&Chunks::WHOLE, 0))?;
                }
                Generated::DropoutMask(mask) => nest.masks.push((*register, *mask)),
            }
        }
        for (at, output) in fused.outputs.iter().enumerate() {
            for (number, &register) in program.outputs()[output.values()].iter().enumerate() {
                nest.write(register, fused, (slabs, slab), at, part(&output.chunks, number));
            }
        }
        if !nest.masks.is_empty() {
            let (strides, (axis, start)) = (dense_strides(shape), nest.slab_start);
            nest.first_index = start * strides[axis] as usize;
            nest.axes.iter_mut().zip(strides).for_each(|(axis, stride)| axis.strides.push(stride));
        }
        let row: Option<MultiAxis> =
            program.has_reductions().then(|| nest.axes.remove(fused.row_axis));
        nest.merge_axes();
        row.into_iter().for_each(|row| nest.axes.push(row));
        mark_interleaved(&mut nest.reads, &nest.axes, 0, |a, b| core::ptr::eq(a, b));
        mark_interleaved(&mut nest.writes, &nest.axes, nest.reads.len(), |a, b| a == b);
        Ok(nest)
    }

    /// The loops that copy the elements after an output's chunks. `copy` returns its one input.
    pub fn rest(
        fused: &FusedOp,
        (slabs, output): (Slabs, usize),
        copy: &'a Program,
        input: impl Fn(usize) -> FusedInput<'a>,
    ) -> Result<Self, LayoutError> {
        let (Output { chunks, rest_of, .. }, mut shape) =
            (fused.outputs[output], fused.shape.clone());
        let first = core::mem::replace(&mut shape[chunks.axis], chunks.rest) * chunks.parts;
        assert_eq!(copy.input_sweeps().len(), 1);
        let (mut nest, part) =
            (Self::over(copy, &shape)?, Part { axis: chunks.axis, first, step: 1 });
        nest.read(0, input(rest_of), part)?;
        nest.write(copy.outputs()[0], fused, (slabs, 0), output, part);
        nest.merge_axes();
        Ok(nest)
    }

    #[inline(always)]
    fn over(program: &'a Program, shape: &[usize]) -> Result<Self, LayoutError> {
        let mut axes = SmallVec::new();
        shape.iter().for_each(|&len| axes.push(MultiAxis { len, strides: PerAxis::new() }));
        let (reads, writes, masks) = Default::default();
        let nest = Self { program, reads, writes, axes, masks, first_index: 0, slab_start: (0, 0) };
        if shape.contains(&0) { Err(Unsound) } else { Ok(nest) }
    }

    #[inline(always)]
    fn read(
        &mut self,
        register: usize,
        input: FusedInput<'a>,
        part: Part,
    ) -> Result<(), LayoutError> {
        let (Source { memory, element, offset, strides }, shape) = input.ok_or(Unsound)?;
        let stride = |axis: usize| match shape[axis] {
            1 => 0,
            _ if axis == part.axis => strides[axis].saturating_mul(part.step as isize),
            _ => strides[axis],
        };
        let start: usize = offset
            .saturating_add_signed(strides[part.axis].saturating_mul(part.first as isize))
            .saturating_add_signed(
                stride(self.slab_start.0).saturating_mul(self.slab_start.1 as isize),
            );
        let reach = self.axes.iter().enumerate().map(|(at, axis)| (axis.len, stride(at)));
        check_reach(BufferSide { element, start, bytes: memory.len() }, reach).ok_or(Unsound)?;
        let width = element.width();
        for (at, axis) in self.axes.iter_mut().enumerate() {
            axis.strides.push(stride(at).wrapping_mul(width as isize));
        }
        let (offset, interleaved_with_next, is_summed) = (start * width, false, false);
        self.reads.push(TensorAccess {
            register,
            element,
            memory,
            offset,
            interleaved_with_next,
            is_summed,
        });
        Ok(())
    }

    /// The output's size has been checked, so nothing here overflows.
    #[inline(always)]
    fn write(
        &mut self,
        register: usize,
        fused: &FusedOp,
        (slabs, slab): (Slabs, usize),
        memory: usize,
        part: Part,
    ) {
        let output: &Output = &fused.outputs[memory];
        let (shape, dtype) = slabs.output_layout(fused, output);
        let (element, strides, is_summed) =
            (Element::of(dtype), dense_strides(&shape), is_summed(fused, output));
        let stride = |axis: usize| match is_summed && output.summed_axes >> axis & 1 == 1 {
            true => 0,
            false => strides[axis] as usize * if axis == part.axis { part.step } else { 1 },
        };
        for (at, axis) in self.axes.iter_mut().enumerate() {
            axis.strides.push((stride(at) * element.width()) as isize);
        }
        let of_slab: usize = match (self.slab_start, stride(self.slab_start.0)) {
            // Each slab has partial sums of its own.
            ((axis, _), 0) => slab * strides[axis] as usize,
            ((_, start), stride) => start * stride,
        };
        let offset: usize = (part.first * strides[part.axis] as usize + of_slab) * element.width();
        self.writes.push(TensorAccess {
            register,
            element,
            memory,
            offset,
            interleaved_with_next: false,
            is_summed,
        });
    }

    #[inline(always)]
    fn merge_axes(&mut self) {
        self.axes.retain(|axis| axis.len > 1);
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

    /// Each dropout mask, with its register.
    pub fn masks(&self) -> &[(usize, DropoutMask)] {
        &self.masks
    }

    /// The number of the first element in row-major order, if there are masks.
    pub fn first_index(&self) -> usize {
        self.first_index
    }

    /// In the outputs' order, the slowest first, except that a row comes last.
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
