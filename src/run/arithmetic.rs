//! Runs the rule of a layer that computes: checks the tensors, plans its pass, and routes it.

use alloc::vec::Vec;

use burn::backend::{Dispatch, DispatchTensor, TensorMetadata, get_device_settings};
use burn::tensor::{DType, Device, Tensor, kind::Basic};

use super::erased::{check_gradient, common_dtype, dequantize, present};
use crate::backend::{Emit, Mover, apply, check_together, dims_of, first_present, pass_gradients};
use crate::error::{Cause, LayerError};
use crate::plan::{Arithmetic, Asked, Cut, Dims, Move, Output, Pass};
use crate::plan::{PerTensor, checked_size};

type Slot = Option<DispatchTensor>;

/// A tensor as a pass takes it.
#[inline]
pub(crate) fn operand<const D: usize, K: Basic>(tensor: Tensor<D, K>) -> Slot {
    Some(tensor.into_dispatch())
}

/// The `M` outputs, for inputs that are all present.
#[inline]
pub(crate) fn compute<const D: usize, const M: usize>(
    rule: &impl Arithmetic,
    inputs: &mut [Slot],
) -> Result<[Tensor<D>; M], LayerError> {
    let (mut outputs, mut done) = ([const { None }; M], 0);
    forward(rule, inputs, &mut |made| {
        (outputs[done], done) = (Some(Tensor::from_dispatch(made)), done + 1);
    })?;
    Ok(outputs.map(|output| output.expect("the rule has so many outputs")))
}

/// The gradients of the first `N` inputs, off the tape.
pub(crate) fn gradients<const D: usize, const N: usize>(
    rule: &impl Arithmetic,
    grads: impl IntoIterator<Item = Tensor<D>>,
    inputs: impl IntoIterator<Item = Tensor<D>>,
) -> Result<[Tensor<D>; N], LayerError> {
    let untracked = |tensor: Tensor<D>| operand(tensor.set_require_grad(false).detach());
    let grads: Vec<Slot> = grads.into_iter().map(untracked).collect();
    let found = backward(rule, grads, inputs.into_iter().map(untracked).collect(), N);
    let mut found = found.map_err(|cause| rule.error(cause, None))?.into_iter().flatten();
    Ok(core::array::from_fn(|_| Tensor::from_dispatch(found.next().expect("it was asked for"))))
}

fn backward(
    rule: &impl Arithmetic,
    mut grads: Vec<Slot>,
    mut inputs: Vec<Slot>,
    count: usize,
) -> Result<PerTensor<Slot>, Cause> {
    let (pass, tables) = plan(rule, &mut inputs)?;
    dequantize(&mut grads)?;
    for ((at, grad), output) in present(&grads).zip(&pass.outputs) {
        check_gradient(at, grad, &output.cut.whole(&pass.shape))?;
    }
    inputs.extend(tables);
    let ask = |(at, input): (usize, &DispatchTensor)| -> Asked {
        (at < count).then(|| (dims_of(input), input.dtype()))
    };
    let asked: PerTensor<Asked> = present(&inputs).map(ask).collect();
    inputs.extend(grads);
    check_together(present(&inputs))?;
    pass_gradients::<Dispatch>(&pass, &asked, &mut inputs)
}

/// Hands each output to `emit`.
#[inline]
pub(super) fn forward(
    rule: &impl Arithmetic,
    inputs: &mut [Slot],
    emit: Emit<'_, DispatchTensor>,
) -> Result<(), LayerError> {
    let done = match &mut plan(rule, inputs) {
        Ok((pass, tables)) if tables.is_empty() => Dispatch::compute(pass, inputs, emit),
        Ok((pass, tables)) => {
            tables.splice(..0, inputs.iter_mut().map(Option::take));
            Dispatch::compute(pass, tables, emit)
        }
        Err(cause) => Err(cause.clone()),
    };
    done.map_err(|cause| rule.error(cause, None))
}

/// The pass, and the rule's tables on the inputs' device. The inputs are dequantized, and
/// brought to one rank.
#[inline(always)]
fn plan(rule: &impl Arithmetic, inputs: &mut [Slot]) -> Result<(Pass, Vec<Slot>), Cause> {
    let (mut shapes, mut dtypes) = (PerTensor::<Dims>::new(), PerTensor::<DType>::new());
    present(inputs).for_each(|(_, input)| shapes.push(dims_of(input)));
    let shape = rule.shape(&shapes)?;
    checked_size(&shape)?;
    check_together(present(inputs))?;
    dequantize(inputs)?;
    present(inputs).for_each(|(_, input)| dtypes.push(input.dtype()));
    let device = || first_present(inputs).device();
    let default = || get_device_settings::<Dispatch>(&device()).float_dtype.into();
    let dtype = output_dtype(rule.dtype(&dtypes, default)?, inputs)?;
    let is_double = dtype == DType::F64 || dtypes.contains(&DType::F64);
    let precision = if is_double { DType::F64 } else { DType::F32 };
    for (input, own) in inputs.iter_mut().zip(&mut shapes) {
        if own.len() < shape.len() {
            let from = own.clone();
            own.insert_many(0, core::iter::repeat_n(1, shape.len() - from.len()));
            let lined_up = Move::Reshape { from, to: own.clone() };
            *input = input.take().map(|input| apply::<Dispatch>(&lined_up, input)).transpose()?;
        }
    }
    let plain_device = || first_present(inputs).device().inner();
    let tables = rule.tables(shape.len(), plain_device, precision)?;
    let tables: Vec<Slot> = tables.into_iter().map(Some).collect();
    let mut pass = Pass {
        is_backward: false,
        formula: rule.formula().clone(),
        inputs: PerTensor::from_elem(Cut::WHOLE, inputs.len() + tables.len()),
        outputs: Default::default(),
        shape,
        precision,
    };
    (0..rule.counts().1).for_each(|at| pass.outputs.push(Output::new(Cut::WHOLE, at, dtype)));
    rule.cut(&mut pass, &shapes)?;
    Ok((pass, tables))
}

#[inline]
fn output_dtype(named: Option<DType>, inputs: &[Slot]) -> Result<DType, Cause> {
    let dtype = named.map_or_else(|| common_dtype(present(inputs)), Ok)?;
    let is_new = || present(inputs).all(|(_, input)| input.dtype() != dtype);
    match &inputs[0] {
        Some(first) if is_new() && !Device::from(first.device()).supports_dtype(dtype) => {
            Err(Cause::unsupported(dtype, "the device does not have it"))
        }
        _ => Ok(dtype),
    }
}
