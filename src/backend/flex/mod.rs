//! Runs shape operations and formulas on Flex, Burn's CPU backend. An output is a view where
//! [`views`] allows one. Otherwise [`tiles`] plans the copy, and [`kernels`] runs it.

mod kernels;
mod long_reductions;
mod lookup;
mod quantized;
mod tiles;
mod views;

use burn::backend::Flex;
use burn::backend::flex::{FlexTensor, Layout};
use burn::backend::ops::IntTensorOps;
use burn::tensor::{DType, Distribution, IntDType};
use burn_std::Bytes;

pub(crate) use kernels::{DEFAULT_CAP, POOL};

use super::{Emit, ShapeBackend, Target, all_inputs, apply, assign, fill, to_shape};
use crate::error::Cause;
use crate::plan::{Dims, FusedOp, ShapeOp};
use crate::strided::{CopyPlan, Destination, Element, Source, WriteMode, dense_strides};
use long_reductions::{reduce_in_parts, sub_axis_to_divide};
use lookup::gather_or_scatter;
use views::view;

impl ShapeBackend for Flex {
    fn run(
        plan: &ShapeOp,
        inputs: &mut [Option<FlexTensor>],
        target: Target<FlexTensor>,
        emit: Emit<'_, FlexTensor>,
    ) -> Result<(), Cause> {
        let Target::New(dtype) = target else {
            return copy(plan, 0, inputs, target).map(emit);
        };
        let count = plan.output_count();
        for output in 0..count {
            let input = inputs[0].as_ref().filter(|input| input.dtype() == dtype);
            match (input.and_then(|input| view(plan, output, input)), plan) {
                (Some(layout), _) => match &mut inputs[0] {
                    Some(input) if output + 1 < count => {
                        emit(FlexTensor::from_arc(input.data_arc(), layout, dtype));
                    }
                    last => emit(last.take().expect("a view has an input").with_layout(layout)),
                },
                (None, _) if let Some(lookup) = plan.lookup() => {
                    emit(gather_or_scatter(plan, lookup, inputs, dtype)?)
                }
                (None, ShapeOp::Assign(window, _)) => emit(assign::<Self>(window, inputs)?),
                (None, ShapeOp::Write(window, op))
                    if let Some(sub_axis) = sub_axis_to_divide(window, dtype) =>
                {
                    let [input] = all_inputs(inputs);
                    emit(reduce_in_parts(window, *op, sub_axis, input, dtype)?)
                }
                (None, _) => emit(copy(plan, output, inputs, Target::New(dtype))?),
            }
        }
        Ok(())
    }

    fn max_grad(plan: &ShapeOp, input: FlexTensor, grad: FlexTensor) -> Result<FlexTensor, Cause> {
        /// The most equal elements that an f32 counts exactly.
        const MAX_TERMS: usize = 1 << 24;
        let (shape, dtype) = (Dims::from_slice(input.layout().shape()), input.dtype());
        if shape.contains(&0)
            || plan.reduction().is_none_or(|(window, _)| window.repeats() > MAX_TERMS)
        {
            return super::gradient::max_grad_by_masks::<Self>(plan, input, grad);
        }
        let (input, grad, reduced) = (dense(input)?, dense(grad)?, plan.output_shape(0));
        let (element, strides) = (Element::of(dtype), dense_strides(&reduced));
        let destination = Destination {
            element,
            shape: &reduced,
            strides: &strides,
            mode: WriteMode::Fresh,
            fill: &[][..],
        };
        let extreme = CopyPlan::new(plan, 0, |_| Some(source(&input)), destination)?;
        Ok(written(
            kernels::max_grad(&extreme, grad.bytes())?,
            &shape,
            &dense_strides(&shape),
            dtype,
        ))
    }

    fn compute(
        fused: &FusedOp,
        inputs: &mut [Option<FlexTensor>],
        emit: Emit<'_, FlexTensor>,
    ) -> Result<(), Cause> {
        let input = |at: usize| {
            inputs[at].as_ref().map(|tensor| (source(tensor), &tensor.layout().shape()[..]))
        };
        kernels::compute(fused, input, |data, (shape, dtype)| {
            emit(written(data, &shape, &dense_strides(&shape), dtype))
        })
    }
}

/// Random bits from Flex's generator, which `device.seed` resets.
pub(super) fn draw_seed() -> u64 {
    let bits =
        Flex::int_random([1].into(), Distribution::Default, &Default::default(), IntDType::U64);
    bytemuck::pod_read_unaligned(bits.bytes())
}

#[inline]
fn source(tensor: &FlexTensor) -> Source<'_, &[u8]> {
    let layout = tensor.layout();
    Source {
        memory: tensor.bytes(),
        element: Element::of(tensor.dtype()),
        offset: layout.start_offset(),
        strides: layout.strides(),
    }
}

/// A row-major tensor on the bytes that a kernel wrote.
#[inline]
fn written(data: Bytes, shape: &[usize], strides: &[isize], dtype: DType) -> FlexTensor {
    FlexTensor::new(data, Layout::new(to_shape(shape), strides.to_vec(), 0), dtype)
}

#[inline(never)]
fn copy(
    plan: &ShapeOp,
    output: usize,
    inputs: &[Option<FlexTensor>],
    target: Target<FlexTensor>,
) -> Result<FlexTensor, Cause> {
    let (shape, dtype, mode) = (plan.output_shape(output), target.dtype(), target.mode());
    let (element, strides) = (Element::of(dtype), dense_strides(&shape));
    let constant = element.repeated(fill(plan, dtype));
    let destination =
        Destination { element, shape: &shape, strides: &strides, mode, fill: &constant[..] };
    let copy_plan =
        CopyPlan::new(plan, output, |at| inputs.get(at)?.as_ref().map(source), destination)?;
    let (Target::Overwrite(tensor) | Target::AddTo(tensor)) = target else {
        return Ok(written(kernels::copy_to_new(&copy_plan)?, &shape, &strides, dtype));
    };
    let tensor = match is_writable(&tensor) {
        true => tensor,
        false => copy(&ShapeOp::Dense(shape.clone()), 0, &[Some(tensor)], Target::New(dtype))?,
    };
    Ok(change_in_place(tensor, |bytes| kernels::update(&copy_plan, bytes)).0)
}

/// Whether a tensor is dense, and nothing else holds its buffer.
fn is_writable(tensor: &FlexTensor) -> bool {
    tensor.is_unique() && is_dense(tensor)
}

/// Changes the bytes of a tensor that [`is_writable`].
fn change_in_place<T>(tensor: FlexTensor, change: impl FnOnce(&mut [u8]) -> T) -> (FlexTensor, T) {
    let (layout, dtype) = (tensor.layout().clone(), tensor.dtype());
    let mut data = { tensor }.data_arc();
    let result = change(&mut burn_std::sync::Arc::make_mut(&mut data)[..]);
    (FlexTensor::from_arc(data, layout, dtype), result)
}

/// Whether a tensor is row-major, in a buffer of its own size.
#[inline]
fn is_dense(tensor: &FlexTensor) -> bool {
    let layout = tensor.layout();
    layout.is_contiguous() && tensor.bytes().len() == layout.num_elements() * tensor.dtype().size()
}

#[inline]
fn dense(tensor: FlexTensor) -> Result<FlexTensor, Cause> {
    match is_dense(&tensor) {
        true => Ok(tensor),
        false => apply::<Flex>(&ShapeOp::Dense(Dims::from_slice(tensor.layout().shape())), tensor),
    }
}

#[cfg(feature = "std")]
impl super::Storage for Flex {
    fn same_elements(one: FlexTensor, other: FlexTensor) -> bool {
        let (first, second) = (one.layout(), other.layout());
        burn_std::sync::Arc::ptr_eq(&one.data_arc(), &other.data_arc())
            && first.start_offset() == second.start_offset()
            && Self::same_strides(first.shape(), first.strides(), second.strides())
    }
}
