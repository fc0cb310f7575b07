//! Unwraps Burn's dynamic tensors for a backend that has our kernels, and wraps the outputs again.

use alloc::{boxed::Box, vec::Vec};

use burn::backend::TensorMetadata;
use burn::backend::autodiff::checkpoint::strategy::{
    BalancedCheckpointing, CheckpointStrategy, NoCheckpointing,
};
use burn::backend::{Autodiff, AutodiffBackend, BackendTensor, GradientCheckpointingStrategy};
use burn::backend::{
    DispatchAutodiffContext as Context, DispatchTensor, DispatchTensorKind as Kind,
};

use super::Routed;
use crate::backend::groups::{GroupPicker, Groups};
use crate::backend::{Emit, InnerBackend, Primitive, ShapeBackend, Target, all_inputs};
use crate::error::Cause;
use crate::plan::{FusedOp, ShapeOp};

/// A call of one of [`ShapeBackend`]'s methods, without its inputs.
#[allow(clippy::large_enum_variant, reason = "a box would cost an allocation in each call")]
pub(super) enum Call<'a> {
    Run(&'a ShapeOp, Target<DispatchTensor>),
    Compute(&'a FusedOp),
    MaxGrad(&'a ShapeOp),
}

#[cfg(feature = "_cube")]
pub(super) fn is_gpu(device: &burn_cubecl::CubeDevice) -> bool {
    !matches!(device, burn_cubecl::CubeDevice::Cpu(_))
}

/// A backend that has a variant of its own in Burn's dynamic tensor.
pub(super) trait DispatchVariant: InnerBackend {
    fn unwrap(kind: Kind) -> BackendTensor<Self>;
    fn wrap(tensor: BackendTensor<Self>) -> Kind;
    fn plain(tensor: DispatchTensor) -> Primitive<Self>;
    fn by_dtype(primitive: Primitive<Self>) -> Kind;
}

macro_rules! variant {
    ($backend:ident) => {
        impl DispatchVariant for burn::backend::$backend {
            #[inline]
            fn unwrap(kind: Kind) -> BackendTensor<Self> {
                match kind {
                    Kind::$backend(tensor) => tensor,
                    _ => unreachable!("the tensor was routed by its backend"),
                }
            }

            #[inline]
            fn wrap(tensor: BackendTensor<Self>) -> Kind {
                Kind::$backend(tensor)
            }

            #[inline]
            fn plain(tensor: DispatchTensor) -> Primitive<Self> {
                use BackendTensor::{Bool, Float, Int};
                match Self::unwrap(tensor.kind) {
                    Float(primitive) | Int(primitive) | Bool(primitive) => primitive,
                    _ => unreachable!("the tensor is neither quantized nor on a tape"),
                }
            }

            #[inline]
            fn by_dtype(primitive: Primitive<Self>) -> Kind {
                Self::wrap(match primitive.dtype() {
                    dtype if dtype.is_float() => BackendTensor::Float(primitive),
                    dtype if dtype.is_bool() => BackendTensor::Bool(primitive),
                    _ => BackendTensor::Int(primitive),
                })
            }
        }
    };
}

#[cfg(feature = "flex")]
variant!(Flex);
#[cfg(feature = "_cube")]
variant!(Cube);

#[inline(always)]
pub(super) fn run<B: DispatchVariant>(
    call: Call<'_>,
    inputs: &mut [Option<DispatchTensor>],
    emit: Emit<'_, DispatchTensor>,
) -> Routed {
    // As in Burn, one input from an autodiff device puts the outputs on that device.
    let target = if let Call::Run(_, target) = &call { target.tensor() } else { None };
    let context = super::autodiff_context(inputs.iter().flatten().chain(target));
    match context {
        Context::Disabled => unwrapped::<B>(call, inputs, emit, context, B::plain, B::by_dtype),
        Context::Enabled(GradientCheckpointingStrategy::Balanced) => {
            taped::<B, BalancedCheckpointing>(call, inputs, emit, context)
        }
        Context::Enabled(_) => taped::<B, NoCheckpointing>(call, inputs, emit, context),
    }
}

pub(super) fn pick_groups<B: DispatchVariant + GroupPicker>(
    DispatchTensor { kind, autodiff }: DispatchTensor,
    groups: &Groups,
) -> Result<DispatchTensor, Cause> {
    let picked = B::pick_groups(B::unwrap(kind).quantized(), groups)?;
    Ok(DispatchTensor { kind: B::wrap(BackendTensor::Quantized(picked)), autodiff })
}

#[inline(never)]
fn taped<B: DispatchVariant, C: CheckpointStrategy>(
    call: Call<'_>,
    inputs: &mut [Option<DispatchTensor>],
    emit: Emit<'_, DispatchTensor>,
    context: Context,
) -> Routed {
    let unwrap = |tensor: DispatchTensor| match tensor.kind {
        Kind::Autodiff(inner) => B::unwrap(*inner).autodiff(),
        // A shape operation may mix tensors on the tape with plain ones, and with indices.
        _ => Autodiff::<B, C>::from_inner(B::plain(tensor)),
    };
    let wrap = |primitive: Primitive<Autodiff<B, C>>| match primitive.dtype().is_float() {
        true => Kind::Autodiff(Box::new(B::wrap(BackendTensor::Autodiff(primitive)))),
        false => B::by_dtype(Autodiff::<B, C>::inner(primitive)),
    };
    unwrapped::<Autodiff<B, C>>(call, inputs, emit, context, unwrap, wrap)
}

#[inline(always)]
fn unwrapped<B: ShapeBackend>(
    call: Call<'_>,
    inputs: &mut [Option<DispatchTensor>],
    emit: Emit<'_, DispatchTensor>,
    autodiff: Context,
    unwrap: impl Fn(DispatchTensor) -> Primitive<B>,
    wrap: impl Fn(Primitive<B>) -> Kind,
) -> Routed {
    let emit = &mut |made| emit(DispatchTensor { kind: wrap(made), autodiff });
    let inner = |input: &mut Option<DispatchTensor>| input.take().map(&unwrap);
    let (mut one, mut two, mut many): ([_; 1], [_; 2], Vec<_>);
    let inputs: &mut [Option<Primitive<B>>] = match inputs {
        [only] => {
            one = [inner(only)];
            &mut one
        }
        [first, second] => {
            two = [inner(first), inner(second)];
            &mut two
        }
        all => {
            many = all.iter_mut().map(inner).collect();
            &mut many
        }
    };
    match call {
        Call::Run(plan, target) => B::run(plan, inputs, target.map(&unwrap), emit),
        Call::Compute(fused) => B::compute(fused, inputs, emit),
        Call::MaxGrad(plan) => {
            let [input, grad] = all_inputs(inputs);
            B::max_grad(plan, input, grad).map(emit)
        }
    }
}
