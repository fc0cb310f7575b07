//! A fused operation: a formula, and the parts of tensors that it reads and writes.

use alloc::{sync::Arc, vec::Vec};
use core::ops::{Deref, Range};

use burn::tensor::DType;
use smallvec::SmallVec;

use super::{Arity, Dims, Len, PerAxis, SubAxis, Window, checked_size};
use crate::error::Cause;
use crate::formula::{Formula, Subset};
use crate::limits::MAX_RANK;

/// One entry for each tensor of a fused operation.
pub(crate) type PerTensor<T> = SmallVec<[T; 5]>;

/// How a tensor holds several of a formula's inputs or outputs, as equal chunks of one axis. SwiGLU
/// reads two consecutive chunks, and a rotary embedding on adjacent pairs reads two interleaved
/// chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Chunks {
    pub axis: usize,
    pub parts: usize,
    /// Whether the chunks alternate element by element, and do not follow each other.
    pub interleaved: bool,
    /// The elements after the parts, which the formula does not see.
    pub rest: usize,
}

impl Chunks {
    pub const WHOLE: Self = Self::blocks(0, 1);

    pub const fn blocks(axis: usize, parts: usize) -> Self {
        Self { axis, parts, interleaved: false, rest: 0 }
    }

    /// The shape of a tensor whose parts have this one.
    #[inline]
    pub fn whole(&self, part: &[usize]) -> Dims {
        let mut shape = Dims::from_slice(part);
        shape[self.axis] = part[self.axis].saturating_mul(self.parts).saturating_add(self.rest);
        shape
    }
}

/// A tensor that a fused operation writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Output {
    pub chunks: Chunks,
    /// The formula's output that is its first part.
    pub first: usize,
    pub dtype: DType,
    /// If the tensor has elements after its chunks, they are copied from this input.
    pub rest_of: usize,
    /// If it is the gradient of a broadcast input, a bit for each axis that the caller will sum over.
    /// A backend may do some or all of that itself, and so give these axes any length, in any dtype
    /// that is at least as wide.
    pub summed_axes: u32,
}

const _: () = assert!(MAX_RANK <= u32::BITS as usize);

impl Output {
    pub fn new(chunks: Chunks, first: usize, dtype: DType) -> Self {
        Self { chunks, first, dtype, rest_of: 0, summed_axes: 0 }
    }

    /// The formula's outputs that it holds.
    pub fn values(&self) -> Range<usize> {
        self.first..self.first + self.chunks.parts
    }
}

/// An input of a formula that is no tensor.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Generated {
    Number(f64),
    #[cfg(feature = "flex")]
    DropoutMask(DropoutMask),
}

/// A mask that the CPU computes from each element's index, so that the tape need not keep it.
#[cfg(feature = "flex")]
#[derive(Clone, Copy, Debug)]
pub(crate) struct DropoutMask {
    pub probability: f64,
    pub seed: u64,
}

/// The formula's inputs are the parts of the fused operation's inputs, in order, with the generated
/// ones between them. The tensors have one rank, and broadcast to `shape`.
#[derive(Clone, Debug)]
pub(crate) struct FusedOp {
    pub formula: Arc<Formula>,
    pub shape: Dims,
    /// The axis that the formula's reductions run along.
    pub row_axis: usize,
    pub inputs: PerTensor<Chunks>,
    /// Each with its position among the formula's inputs, in ascending order.
    pub generated: Vec<(usize, Generated)>,
    pub outputs: SmallVec<[Output; 2]>,
    /// The dtype of the arithmetic: f32 or f64.
    pub precision: DType,
    /// Whether it is the adjoint of another.
    pub is_backward: bool,
}

/// The shape and dtype of an input whose gradient is asked for.
pub(crate) type GradRequest = Option<(Dims, DType)>;

impl FusedOp {
    /// A formula on whole tensors. Its dtypes are f32 until the inputs' dtypes are known.
    #[inline(always)]
    pub fn new(formula: &Arc<Formula>, shape: Dims, arity: Arity) -> Result<Self, Cause> {
        checked_size(&shape)?;
        let ((inputs, count), mut outputs) = (arity.counts(), SmallVec::new());
        (0..count).for_each(|first| outputs.push(Output::new(Chunks::WHOLE, first, DType::F32)));
        let (formula, inputs) = (formula.clone(), PerTensor::from_elem(Chunks::WHOLE, inputs));
        let (row_axis, generated, precision) = (shape.len() - 1, Vec::new(), DType::F32);
        Ok(Self {
            formula,
            shape,
            row_axis,
            inputs,
            generated,
            outputs,
            precision,
            is_backward: false,
        })
    }

    /// Each input's parts, as a range of the formula's inputs.
    pub fn input_values(&self) -> impl Iterator<Item = Range<usize>> {
        let mut generated = self.generated.iter().peekable();
        self.inputs.iter().scan(0, move |next, chunks| {
            while generated.next_if(|(position, _)| position == next).is_some() {
                *next += 1;
            }
            *next += chunks.parts;
            Some(*next - chunks.parts..*next)
        })
    }

    /// The formula of the gradients that are asked for, from those of the `given` outputs.
    pub fn gradient_formula(
        &self,
        requests: &[GradRequest],
        given: impl Fn(usize) -> bool,
    ) -> Arc<Formula> {
        let bits = |values: Range<usize>| values.map(|value| 1 << value).sum::<Subset>();
        let wanted = self.input_values().zip(requests).filter(|(_, request)| request.is_some());
        let given = self.outputs.iter().enumerate().filter(|&(at, _)| given(at));
        self.formula.gradient(
            wanted.map(|(values, _)| bits(values)).sum(),
            given.map(|(_, output)| bits(output.values())).sum(),
        )
    }

    /// The backward operation, from the inputs and the outputs' gradients to the requested
    /// gradients, which the caller must still sum over any broadcast. For each input, it also returns which
    /// output has its gradient.
    pub fn adjoint(
        &self,
        requests: &[GradRequest],
        given: impl Fn(usize) -> bool,
    ) -> (Self, PerTensor<Option<usize>>) {
        let formula = self.gradient_formula(requests, given);
        let (mut wanted, mut first) = (PerTensor::new(), 0);
        for (input, (&chunks, request)) in self.inputs.iter().zip(requests).enumerate() {
            let Some((shape, dtype)) = request else { continue };
            let has_rest = |output: &Output| output.chunks.rest > 0 && output.rest_of == input;
            let rest_of = self.inputs.len() + self.outputs.iter().position(has_rest).unwrap_or(0);
            let whole: Dims = chunks.whole(&self.shape);
            let summed_axes: u32 =
                (0..whole.len()).map(|axis| u32::from(shape[axis] != whole[axis]) << axis).sum();
            let dtype: DType = if summed_axes == 0 { *dtype } else { self.precision };
            wanted.push((input, Output { chunks, first, dtype, rest_of, summed_axes }));
            first += chunks.parts;
        }
        // The terms of a sum may be another input's gradient, as those of a bias are, unless that
        // gradient is rounded to a narrower dtype.
        wanted.sort_by_key(|(_, output)| output.summed_axes);
        let values = |output: &Output| {
            (output.chunks, output.dtype, &formula.steps().outputs[output.values()])
        };
        let mut outputs = SmallVec::<[Output; 2]>::new();
        let mut places = PerTensor::from_elem(None, requests.len());
        for (input, output) in wanted {
            let serves = |other: &Output| {
                values(other) == values(&output) && other.summed_axes & !output.summed_axes == 0
            };
            places[input] = outputs.iter().position(serves).or_else(|| {
                outputs.push(output);
                Some(outputs.len() - 1)
            });
        }
        let grads = self.outputs.iter().map(|output| output.chunks);
        let inputs = self.inputs.iter().copied().chain(grads).collect();
        let (shape, generated) = (self.shape.clone(), self.generated.clone());
        (Self { formula, shape, inputs, generated, outputs, is_backward: true, ..*self }, places)
    }
}

/// The window that shows a tensor of the shape `from` broadcast to `to`.
pub(crate) fn broadcast_window(from: &[usize], to: &[usize]) -> Window {
    let sub_axis =
        |(axis, &len): (usize, &usize)| SubAxis { len, axis, step: (from[axis] == len).into() };
    let starts = PerAxis::from_elem(0, from.len());
    Window::new(from, to.into(), starts, to.iter().enumerate().map(sub_axis), None)
}

/// The shape that these broadcast to. As in NumPy, they are lined up at their ends.
#[inline]
pub(crate) fn broadcast_shape<L: Len>(
    shapes: &[impl Deref<Target = [L]>],
) -> Result<PerAxis<L>, Cause> {
    broadcast_leading(shapes, 0)
}

/// [`broadcast_shape`] without the `last` axes, which each shape has.
#[inline]
pub(crate) fn broadcast_leading<L: Len>(
    shapes: &[impl Deref<Target = [L]>],
    last: usize,
) -> Result<PerAxis<L>, Cause> {
    let leading = |input: usize| &shapes[input][..shapes[input].len() - last];
    let mut all = L::list(leading(0));
    for (input, shape) in (1..shapes.len()).map(|input| (input, leading(input))) {
        while all.len() < shape.len() {
            all.insert(0, 1.into());
        }
        for (so_far, other) in all.iter_mut().rev().zip(shape.iter().rev()) {
            *so_far = so_far.broadcast(other).ok_or_else(|| Cause::Broadcast {
                input,
                shapes: shapes.iter().map(|shape| L::examples(shape)).collect(),
            })?;
        }
    }
    Ok(all)
}
