//! Sends a tensor to its backend's moves. No other file knows which backends there are.

use alloc::{format, vec::Vec};
use core::marker::PhantomData;

use burn::backend::{
    Dispatch, DispatchAutodiffContext as Context, DispatchDevice, DispatchTensor, TensorMetadata,
};
use burn::tensor::{DType, Device};

use super::moves::{self, Moves, Primitive, first_present};
use crate::error::Cause;
use crate::plan::{Partition, Transform};

/// The code that runs the layers on a device.
///
/// ```
/// use burn::tensor::Device;
/// use burn_shape_layers::{BackendPath, backend_path};
///
/// assert_eq!(backend_path(&Device::flex()), BackendPath::Cpu);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BackendPath {
    /// This crate's CPU kernels, on Burn's Flex backend.
    Cpu,
    /// This crate's GPU kernels, on Burn's CubeCL backend, with or without fusion.
    Gpu,
    /// Burn's own operations: the same results, at Burn's speed. On Flex or on a GPU, this
    /// means that the backend's feature is enabled in `burn` but not in this crate.
    Stock,
}

/// Tells which code the layers run on `device`, so that a forgotten feature can be noticed.
///
/// ```
/// use burn::tensor::Device;
/// use burn_shape_layers::{BackendPath, backend_path};
///
/// assert_ne!(backend_path(&Device::flex().autodiff()), BackendPath::Stock);
/// ```
pub fn backend_path(device: &Device) -> BackendPath {
    let mut device = device.as_dispatch();
    while let DispatchDevice::Autodiff(inner) = device {
        device = inner;
    }
    #[allow(unreachable_patterns, reason = "the application decides which backends exist")]
    match device {
        #[cfg(feature = "flex")]
        DispatchDevice::Flex(_) => BackendPath::Cpu,
        #[cfg(feature = "cube")]
        DispatchDevice::Cube(_) => BackendPath::Gpu,
        _ => BackendPath::Stock,
    }
}

type Routed = Result<DispatchTensor, Cause>;

/// The moves of one backend, with or without a tape, on Burn's dynamic tensor.
pub(crate) trait Runner {
    fn apply(&self, tensor: DispatchTensor, plan: &Transform) -> Routed;
    fn apply_gradient(&self, grad: DispatchTensor, plan: &Transform, input: &[usize]) -> Routed;
    fn dense(&self, tensor: DispatchTensor) -> Routed;
    fn cut_all(
        &self,
        tensor: DispatchTensor,
        partition: &Partition,
    ) -> Result<Vec<DispatchTensor>, Cause>;
    fn join(
        &self,
        pieces: Vec<Option<DispatchTensor>>,
        partition: &Partition,
        dtype: DType,
    ) -> Routed;
    fn join_gradient(
        &self,
        grad: DispatchTensor,
        partition: &Partition,
        piece: usize,
        dtype: DType,
    ) -> Routed;
}

/// A backend whose primitives can be taken out of Burn's dynamic tensor, and put back.
trait Unwrap: Moves {
    fn unwrap(tensor: DispatchTensor) -> Primitive<Self>;
    fn wrap(primitive: Primitive<Self>, context: Context) -> DispatchTensor;
}

impl Unwrap for Dispatch {
    fn unwrap(tensor: DispatchTensor) -> DispatchTensor {
        tensor
    }

    fn wrap(tensor: DispatchTensor, _: Context) -> DispatchTensor {
        tensor
    }
}

struct On<B>(PhantomData<B>);

impl<B: Unwrap> Runner for On<B> {
    fn apply(&self, tensor: DispatchTensor, plan: &Transform) -> Routed {
        let context = tensor.autodiff;
        moves::apply::<B>(B::unwrap(tensor), plan).map(|out| B::wrap(out, context))
    }

    fn apply_gradient(&self, grad: DispatchTensor, plan: &Transform, input: &[usize]) -> Routed {
        let context = grad.autodiff;
        moves::apply_gradient::<B>(B::unwrap(grad), plan, input).map(|out| B::wrap(out, context))
    }

    fn dense(&self, tensor: DispatchTensor) -> Routed {
        let context = tensor.autodiff;
        B::dense(B::unwrap(tensor)).map(|out| B::wrap(out, context))
    }

    fn cut_all(
        &self,
        tensor: DispatchTensor,
        partition: &Partition,
    ) -> Result<Vec<DispatchTensor>, Cause> {
        let context = tensor.autodiff;
        let pieces = B::cut_all(B::unwrap(tensor), partition)?;
        Ok(pieces.into_iter().map(|piece| B::wrap(piece, context)).collect())
    }

    fn join(
        &self,
        pieces: Vec<Option<DispatchTensor>>,
        partition: &Partition,
        dtype: DType,
    ) -> Routed {
        let mut contexts = pieces.iter().flatten().map(|piece| piece.autodiff);
        let context = contexts.find(|context| *context != Context::Disabled);
        let context = context.unwrap_or(first_present(&pieces).autodiff);
        let pieces = pieces.into_iter().map(|piece| piece.map(B::unwrap)).collect();
        B::join(pieces, partition, dtype).map(|out| B::wrap(out, context))
    }

    fn join_gradient(
        &self,
        grad: DispatchTensor,
        partition: &Partition,
        piece: usize,
        dtype: DType,
    ) -> Routed {
        let context = grad.autodiff;
        moves::join_gradient::<B>(B::unwrap(grad), partition, piece, dtype)
            .map(|out| B::wrap(out, context))
    }
}

#[cfg(any(feature = "flex", feature = "cube"))]
mod native {
    use alloc::boxed::Box;

    use burn::backend::autodiff::checkpoint::strategy::{
        BalancedCheckpointing, CheckpointStrategy, NoCheckpointing,
    };
    use burn::backend::{
        Autodiff, AutodiffBackend, BackendTensor, DispatchTensorKind as Kind,
        GradientCheckpointingStrategy,
    };

    use super::*;

    macro_rules! unwrap {
        ($backend:ident) => {
            impl Unwrap for burn::backend::$backend {
                #[inline]
                fn unwrap(tensor: DispatchTensor) -> Primitive<Self> {
                    use BackendTensor::{Bool, Float, Int};
                    match tensor.kind {
                        Kind::$backend(Float(primitive) | Int(primitive) | Bool(primitive)) => {
                            primitive
                        }
                        _ => unreachable!("the tensor was routed by its backend"),
                    }
                }

                #[inline]
                fn wrap(primitive: Primitive<Self>, autodiff: Context) -> DispatchTensor {
                    let tensor = match primitive.dtype() {
                        dtype if dtype.is_float() => BackendTensor::Float(primitive),
                        dtype if dtype.is_bool() => BackendTensor::Bool(primitive),
                        _ => BackendTensor::Int(primitive),
                    };
                    DispatchTensor { kind: Kind::$backend(tensor), autodiff }
                }
            }

            impl<C: CheckpointStrategy> Unwrap for Autodiff<burn::backend::$backend, C> {
                fn unwrap(tensor: DispatchTensor) -> Primitive<Self> {
                    // A join may mix tensors on the tape with plain ones.
                    let Kind::Autodiff(taped) = tensor.kind else {
                        return Self::from_inner(burn::backend::$backend::unwrap(tensor));
                    };
                    match *taped {
                        Kind::$backend(BackendTensor::Autodiff(primitive)) => primitive,
                        _ => unreachable!("the tensor was routed by its backend"),
                    }
                }

                fn wrap(primitive: Primitive<Self>, autodiff: Context) -> DispatchTensor {
                    let kind = Box::new(Kind::$backend(BackendTensor::Autodiff(primitive)));
                    DispatchTensor { kind: Kind::Autodiff(kind), autodiff }
                }
            }
        };
    }

    #[cfg(feature = "flex")]
    unwrap!(Flex);
    #[cfg(feature = "cube")]
    unwrap!(Cube);

    fn on<B: Unwrap>(tensor: &DispatchTensor) -> &'static dyn Runner
    where
        Autodiff<B, NoCheckpointing>: Unwrap,
        Autodiff<B, BalancedCheckpointing>: Unwrap,
    {
        match (&tensor.kind, tensor.autodiff) {
            (Kind::Autodiff(_), Context::Enabled(GradientCheckpointingStrategy::Balanced)) => {
                &On::<Autodiff<B, BalancedCheckpointing>>(PhantomData)
            }
            (Kind::Autodiff(_), _) => &On::<Autodiff<B, NoCheckpointing>>(PhantomData),
            _ => &On::<B>(PhantomData),
        }
    }

    #[inline]
    pub(super) fn runner(tensor: &DispatchTensor) -> Option<&'static dyn Runner> {
        let kind = match &tensor.kind {
            Kind::Autodiff(inner) => inner,
            plain => plain,
        };
        match kind {
            #[cfg(feature = "flex")]
            Kind::Flex(_) => Some(on::<burn::backend::Flex>(tensor)),
            #[cfg(feature = "cube")]
            Kind::Cube(_) => Some(on::<burn::backend::Cube>(tensor)),
            _ => None,
        }
    }
}

#[inline]
pub(crate) fn runner(tensor: &DispatchTensor) -> Result<&'static dyn Runner, Cause> {
    if matches!(tensor.dtype(), DType::QFloat(_)) {
        let reason = "the scales belong to the old shape; call `dequantize` first";
        return Err(Cause::UnsupportedDType { dtype: "quantized".into(), reason });
    }
    #[cfg(any(feature = "flex", feature = "cube"))]
    if let Some(runner) = native::runner(tensor) {
        return Ok(runner);
    }
    Ok(&On::<Dispatch>(PhantomData))
}

/// Checks that tensors can enter one operation, and gives the runner for all of them.
pub(crate) fn check_together<'a>(
    tensors: impl Iterator<Item = (usize, &'a DispatchTensor)>,
) -> Result<&'static dyn Runner, Cause> {
    let mut leader: Option<(&DispatchTensor, DispatchDevice)> = None;
    for (input, tensor) in tensors {
        runner(tensor)?;
        let Some((first, device)) = &mut leader else {
            leader = Some((tensor, tensor.kind.device()));
            continue;
        };
        let taped = |tensor: &DispatchTensor| tensor.autodiff != Context::Disabled;
        // Burn's equality of devices ignores the tape.
        if tensor.kind.device() != *device
            || (taped(tensor) && taped(first) && tensor.autodiff != first.autodiff)
        {
            let name = |tensor: &DispatchTensor| format!("{:?}", tensor.device());
            return Err(Cause::DeviceMismatch { input, device: name(tensor), first: name(first) });
        }
        if taped(tensor) {
            *first = tensor;
        }
    }
    runner(leader.ok_or(Cause::NoInputs)?.0)
}
