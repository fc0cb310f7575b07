//! Runs a formula: checks the tensors, finds the dtypes, and sends both to their backend.

use alloc::{sync::Arc, vec::Vec};

use burn::backend::{
    Dispatch, DispatchAutodiffContext, DispatchTensor, TensorMetadata, get_device_settings,
};
use burn::tensor::{DType, Device, Tensor, kind::Basic};

use super::erased::{Execute, OutputRequest, check_gradient, common_dtype, dequantize, present};
use crate::backend::{
    Emit, ShapeBackend, apply, autodiff_context, check_together, dims_of, draw_dropout_mask,
    first_present, fused_gradients,
};
use crate::error::{Cause, LayerError};
use crate::formula::Formula;
use crate::plan::{Chunks, Dims, FusedOp, GradRequest, PerTensor, Plan, ShapeOp};

type Slot = Option<DispatchTensor>;

/// A tensor as a formula's input.
#[inline]
pub(crate) fn operand<const D: usize, K: Basic>(tensor: Tensor<D, K>) -> Slot {
    Some(tensor.into_dispatch())
}

/// The gradients of the first `N` inputs, off the tape.
pub(crate) fn gradients<const D: usize, const N: usize>(
    rule: &impl Plan<Op = FusedOp>,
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
    rule: &impl Plan<Op = FusedOp>,
    mut grads: Vec<Slot>,
    mut inputs: Vec<Slot>,
    count: usize,
) -> Result<PerTensor<Slot>, Cause> {
    let shapes: PerTensor<Dims> = present(&inputs).map(|(_, input)| dims_of(input)).collect();
    let mut fused: FusedOp = rule.checked_plan(&shapes)?;
    if training_formula(&fused, &inputs).is_some() {
        let reason = "only the tape knows a dropout's mask; call `backward()` on the loss instead";
        return Err(Cause::Setting { reason });
    }
    let constants: Vec<Slot> = prepare(rule, &mut fused, &mut inputs)?;
    dequantize(&mut grads)?;
    for ((at, grad), output) in present(&grads).zip(&fused.outputs) {
        check_gradient(at, grad, &output.chunks.whole(&fused.shape))?;
    }
    inputs.extend(constants);
    let ask = |(at, input): (usize, &DispatchTensor)| -> GradRequest {
        (at < count).then(|| (dims_of(input), input.dtype()))
    };
    let requests: PerTensor<GradRequest> = present(&inputs).map(ask).collect();
    inputs.extend(grads);
    check_together(present(&inputs))?;
    fused_gradients::<Dispatch>(&fused, &requests, &mut inputs)
}

impl Execute for FusedOp {
    fn first_output_shape(&self) -> Dims {
        self.outputs[0].chunks.whole(&self.shape)
    }

    #[inline]
    fn execute(
        &mut self,
        rule: &impl Plan<Op = Self>,
        inputs: &mut [Slot],
        _: OutputRequest,
        emit: Emit<'_, DispatchTensor>,
    ) -> Result<(), Cause> {
        let mut added: Vec<Slot> = prepare(rule, self, inputs)?;
        if let Some(training) = training_formula(self, inputs) {
            let inference: Arc<Formula> = core::mem::replace(&mut self.formula, training);
            for mask in (inference.steps().inputs..).zip(inference.steps().dropouts()) {
                if let Some(tensor) = draw_dropout_mask(self, mask, first_present(inputs))? {
                    self.inputs.push(Chunks::WHOLE);
                    added.push(Some(tensor));
                }
            }
        }
        if added.is_empty() {
            return Dispatch::compute(self, inputs, emit);
        }
        added.splice(..0, inputs.iter_mut().map(Option::take));
        Dispatch::compute(self, &mut added, emit)
    }
}

/// The formula with masks, if it has dropouts and they are active. As in Burn, that is on an autodiff
/// device.
#[inline]
fn training_formula(fused: &FusedOp, inputs: &[Slot]) -> Option<Arc<Formula>> {
    let training: &Arc<Formula> = fused.formula.training()?;
    let is_training: bool =
        autodiff_context(inputs.iter().flatten()) != DispatchAutodiffContext::Disabled;
    (is_training && !fused.shape.contains(&0)).then(|| training.clone())
}

/// Dequantizes the inputs, gives them all one rank, and sets the dtypes of `fused`. Returns the rule's
/// constants, on the inputs' device.
#[inline(always)]
fn prepare(
    rule: &impl Plan<Op = FusedOp>,
    fused: &mut FusedOp,
    inputs: &mut [Slot],
) -> Result<Vec<Slot>, Cause> {
    check_together(present(inputs))?;
    dequantize(inputs)?;
    let mut dtypes = PerTensor::<DType>::new();
    present(inputs).for_each(|(_, input)| dtypes.push(input.dtype()));
    let device = || first_present(inputs).device();
    let default = || get_device_settings::<Dispatch>(&device()).float_dtype.into();
    let dtype: DType = output_dtype(rule.formula_dtype(&dtypes, default)?, inputs)?;
    fused.outputs.iter_mut().for_each(|output| output.dtype = dtype);
    if dtype == DType::F64 || dtypes.contains(&DType::F64) {
        fused.precision = DType::F64;
    }
    let rank: usize = fused.shape.len();
    for slot in inputs.iter_mut() {
        if let Some(input) = slot.take_if(|input| input.rank() < rank) {
            let from: Dims = dims_of(&input);
            let to: Dims = core::iter::repeat_n(1, rank - from.len()).chain(from.clone()).collect();
            *slot = Some(apply::<Dispatch>(&ShapeOp::Reshape { from, to }, input)?);
        }
    }
    let constants =
        rule.constants(rank, || first_present(inputs).device().inner(), fused.precision)?;
    constants.iter().for_each(|_| fused.inputs.push(Chunks::WHOLE));
    Ok(constants.into_iter().map(Some).collect())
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
