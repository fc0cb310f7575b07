//! Sends each operation to the backend of its tensors. No other module knows which backends there
//! are.

#[cfg(any(feature = "flex", feature = "_cube"))]
mod native;

use alloc::{format, vec::Vec};

use burn::backend::ops::{FloatTensorOps, QTensorOps};
use burn::backend::{
    AutodiffBackend, Backend, Dispatch, DispatchAutodiffContext as Context, DispatchDevice,
    DispatchTensor, DispatchTensorKind as Kind, TensorMetadata,
};
use burn::tensor::{DType, Device, Distribution};

use super::groups::Groups;
use super::{Emit, ShapeBackend, Target, all_inputs, first_present, stock, upload};
use crate::allocation::{SMALLEST_CHECKED, check_available};
use crate::error::Cause;
use crate::plan::{Dims, FusedOp, ShapeOp};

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
    /// CubeCL's `cpu` runtime always takes this path, as it has no room for a GPU's thread groups.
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
        #[cfg(feature = "_cube")]
        DispatchDevice::Cube(device) if native::is_gpu(device) => BackendPath::Gpu,
        _ => BackendPath::Stock,
    }
}

type Routed = Result<(), Cause>;

/// Returns the result of the call, if this crate has kernels for the inputs' backend.
macro_rules! try_native {
    ($call:expr, $inputs:ident, $emit:ident) => {
        #[cfg(any(feature = "flex", feature = "_cube"))]
        {
            let first = first_present($inputs);
            match if let Kind::Autodiff(inner) = &first.kind { inner } else { &first.kind } {
                #[cfg(feature = "flex")]
                Kind::Flex(_) => return native::run::<burn::backend::Flex>($call, $inputs, $emit),
                #[cfg(feature = "_cube")]
                Kind::Cube(tensor) if native::is_gpu(&tensor.device()) => {
                    return native::run::<burn::backend::Cube>($call, $inputs, $emit);
                }
                _ => {}
            }
        }
    };
}

/// The inputs have passed [`check_together`].
impl ShapeBackend for Dispatch {
    #[inline]
    fn run(
        plan: &ShapeOp,
        inputs: &mut [Option<DispatchTensor>],
        target: Target<DispatchTensor>,
        emit: Emit<'_, DispatchTensor>,
    ) -> Routed {
        try_native!(native::Call::Run(plan, target), inputs, emit);
        check_room(first_present(inputs), stock::peak_bytes(plan, inputs[0].is_some(), &target))?;
        let _held = prepare_for_stock(inputs);
        let outputs = match inputs.iter().flatten().any(on_tape) {
            true => stock::run_taped::<Self, _>(plan, inputs, target),
            false => stock::run_plain::<Self, _>(plan, inputs, target),
        };
        outputs.map(|outputs| outputs.into_iter().for_each(emit))
    }

    fn max_grad(
        plan: &ShapeOp,
        input: DispatchTensor,
        grad: DispatchTensor,
    ) -> Result<DispatchTensor, Cause> {
        let route = |inputs: &mut [Option<DispatchTensor>; 2], emit: Emit<'_, DispatchTensor>| {
            try_native!(native::Call::MaxGrad(plan), inputs, emit);
            let _held = prepare_for_stock(inputs);
            let [input, grad] = all_inputs(inputs);
            // Burn's operations hold about four tensors of the input's size for this.
            check_room(
                &input,
                input.shape().num_elements().saturating_mul(4 * input.dtype().size().max(4)),
            )?;
            super::gradient::max_grad_by_masks::<Self>(plan, input, grad).map(emit)
        };
        let mut found = None;
        route(&mut [Some(input), Some(grad)], &mut |made| found = Some(made))?;
        Ok(found.expect("there is one gradient"))
    }

    #[inline]
    fn compute(
        fused: &FusedOp,
        inputs: &mut [Option<DispatchTensor>],
        emit: Emit<'_, DispatchTensor>,
    ) -> Routed {
        // Shaders have no such functions in f64, and Burn's operations then give garbage.
        if fused.precision == DType::F64
            && fused.formula.steps().list.iter().any(|step| step.op.is_transcendental())
            && runs(first_present(inputs), &["wgpu"])
        {
            return Err(Cause::unsupported(
                DType::F64,
                "wgpu has no `exp`, `log` or other such function for it",
            ));
        }
        try_native!(native::Call::Compute(fused), inputs, emit);
        let _held = prepare_for_stock(inputs);
        let taped = inputs.iter().flatten().any(on_tape);
        check_room(first_present(inputs), stock::fused_peak_bytes(fused, taped))?;
        stock::compute::<Self, _>(fused, inputs, taped, emit)
    }
}

/// Gives a fused operation a new dropout mask as its input at this position. The CPU needs only a seed.
/// For any other device, this returns the mask as a tensor. Both come from the device's generator.
pub(crate) fn draw_dropout_mask(
    fused: &mut FusedOp,
    (position, probability): (usize, f64),
    like: &DispatchTensor,
) -> Result<Option<DispatchTensor>, Cause> {
    let (device, dtype): (DispatchDevice, DType) = (like.device().inner(), fused.outputs[0].dtype);
    match path_of(like) {
        #[cfg(feature = "flex")]
        BackendPath::Cpu => {
            let mask = crate::plan::DropoutMask { probability, seed: super::flex::draw_seed() };
            fused.generated.push((position, crate::plan::Generated::DropoutMask(mask)));
            return Ok(None);
        }
        #[cfg(feature = "_cube")]
        BackendPath::Gpu if let DispatchDevice::Cube(gpu) = &device => {
            super::cube::check_fused_op(fused, gpu)?
        }
        _ => check_room(like, stock::fused_peak_bytes(fused, true))?,
    }
    _ = position;
    let kept = Distribution::Bernoulli(1.0 - probability);
    Ok(Some(Dispatch::float_random(super::to_shape(&fused.shape), kept, &device, dtype.into())))
}

/// Puts all inputs on the autodiff device if one is there, as Burn does for an operation's inputs.
///
/// Returns the clones to hold until the operations are done. They stop Burn from writing in place
/// into a buffer that `into_data` has yet to read.
fn prepare_for_stock(inputs: &mut [Option<DispatchTensor>]) -> Vec<Option<DispatchTensor>> {
    let context = autodiff_context(inputs.iter().flatten());
    for input in inputs.iter_mut() {
        *input = input.take().map(|input| with_context(input, context));
    }
    if hides_readers(first_present(inputs)) { inputs.to_vec() } else { Vec::new() }
}

/// The context of a call's outputs. The tensors have passed [`check_together`].
#[inline]
pub(crate) fn autodiff_context<'a>(tensors: impl Iterator<Item = &'a DispatchTensor>) -> Context {
    tensors.fold(Context::Disabled, |all, tensor| all.merge(tensor.autodiff))
}

/// The tensor on the autodiff device of `context`, if that is enabled.
pub(crate) fn with_context(mut tensor: DispatchTensor, context: Context) -> DispatchTensor {
    if context != Context::Disabled && tensor.dtype().is_float() && !on_tape(&tensor) {
        tensor = Dispatch::from_inner(tensor);
    }
    if context != Context::Disabled {
        tensor.autodiff = context;
    }
    tensor
}

/// The groups of a quantized table, or all of it on a backend that cannot take them exactly.
pub(super) fn pick_groups(table: DispatchTensor, groups: &Groups) -> Result<DispatchTensor, Cause> {
    match (&table.kind, table.dtype()) {
        #[cfg(feature = "flex")]
        (Kind::Flex(_), _) => native::pick_groups::<burn::backend::Flex>(table, groups),
        #[cfg(feature = "_cube")]
        (Kind::Cube(tensor), _)
            if native::is_gpu(&tensor.device())
                && table.shape().num_elements() <= super::cube::MAX_KERNEL_ELEMENTS =>
        {
            native::pick_groups::<burn::backend::Cube>(table, groups)
        }
        // In any other case, Burn's `select` quantizes its result again.
        (_, DType::QFloat(scheme))
            if scheme.block_size().is_none() && runs(&table, &["flex", "ndarray"]) =>
        {
            let indices = upload::<Dispatch>(&groups.lookup(&table.shape())?.1, &table.device())?;
            Ok(Dispatch::q_select(table, groups.axis, indices))
        }
        _ => Ok(table),
    }
}

/// Whether two tensors that are on no tape are one view of one buffer, or `None` if their backend
/// does not show that.
#[cfg(feature = "std")]
pub(crate) fn same_memory(one: &DispatchTensor, other: &DispatchTensor) -> Option<bool> {
    #[cfg(any(feature = "flex", feature = "_cube"))]
    fn compare<B: native::DispatchVariant + super::Storage>(pair: [&DispatchTensor; 2]) -> bool {
        let [one, other] = pair.map(|tensor| B::plain(tensor.clone()));
        B::same_elements(one, other)
    }
    let outline = |tensor: &DispatchTensor| (tensor.shape(), tensor.dtype(), tensor.device());
    match &one.kind {
        _ if outline(one) != outline(other) => Some(false),
        _ if !one.dtype().is_float() => None,
        #[cfg(feature = "flex")]
        Kind::Flex(_) => Some(compare::<burn::backend::Flex>([one, other])),
        #[cfg(feature = "_cube")]
        Kind::Cube(_) => Some(compare::<burn::backend::Cube>([one, other])),
        _ => None,
    }
}

/// Whether the tensor is on the very bytes that it was made from. Other backends copy or upload them.
#[cfg(feature = "std")]
pub(crate) fn keeps_given_bytes(tensor: &DispatchTensor) -> bool {
    !super::is_quantized(tensor) && runs(tensor, &["flex"])
}

/// Whether the tensor's bytes may still be in a file.
#[cfg(feature = "std")]
pub(crate) fn may_read_file(tensor: &DispatchTensor) -> bool {
    #[cfg(feature = "flex")]
    if let Some(flex) = on_flex(tensor) {
        return !matches!(flex.data_arc().property(), burn_std::AllocationProperty::Native);
    }
    keeps_given_bytes(tensor)
}

/// Whether it is known to be a matrix that is stored column by column.
#[cfg(feature = "std")]
pub(crate) fn is_column_major(tensor: &DispatchTensor) -> bool {
    #[cfg(feature = "flex")]
    if let Some(flex) = on_flex(tensor).filter(|_| tensor.rank() == 2) {
        return !flex.is_contiguous() && flex.transpose(0, 1).is_contiguous();
    }
    _ = tensor;
    false
}

#[cfg(all(feature = "std", feature = "flex"))]
fn on_flex(
    tensor: &DispatchTensor,
) -> Option<burn::backend::tensor::FloatTensor<burn::backend::Flex>> {
    (path_of(tensor) == BackendPath::Cpu && !super::is_quantized(tensor)).then(|| {
        let plain = if on_tape(tensor) { Dispatch::inner(tensor.clone()) } else { tensor.clone() };
        <burn::backend::Flex as native::DispatchVariant>::plain(plain)
    })
}

/// Whether the name of a tensor's backend has one of these parts, and it runs in this process.
/// The application decides which backends exist, so only their names can tell those of `Stock`.
fn runs(tensor: &DispatchTensor, backends: &[&str]) -> bool {
    let name = Dispatch::name(&tensor.kind.device());
    !name.contains("router") && backends.iter().any(|backend| name.contains(backend))
}

/// Refuses stock operations on the device of `like` that would abort for lack of `bytes`.
#[inline]
pub(crate) fn check_room(like: &DispatchTensor, bytes: usize) -> Result<(), Cause> {
    if bytes >= SMALLEST_CHECKED && runs(like, &["flex", "ndarray", "<cpu>"]) {
        check_available(bytes)?;
    }
    Ok(())
}

/// Whether `into_data` may read the tensor's buffer later, unknown to a write in place. CubeCL
/// reads so, and only this crate's GPU path looks for such readers.
pub(crate) fn hides_readers(tensor: &DispatchTensor) -> bool {
    path_of(tensor) == BackendPath::Stock && runs(tensor, &["cubecl"])
}

/// Whether work that another thread queues on the tensor's device may overtake a write in place.
/// CubeCL's wgpu runtime first sends the writer's queue. Its other runtimes wait only until the buffer
/// is allocated.
pub(crate) fn has_unordered_streams(tensor: &DispatchTensor) -> bool {
    path_of(tensor) != BackendPath::Cpu && runs(tensor, &["cubecl"]) && !runs(tensor, &["wgpu"])
}

fn path_of(tensor: &DispatchTensor) -> BackendPath {
    backend_path(&tensor.device().into())
}

/// Whether a take with these indices would read past its table unless they are read back first.
pub(crate) fn trusts_indices(indices: &DispatchTensor) -> bool {
    path_of(indices) == BackendPath::Gpu
}

/// Whether several small copies are faster on this device than one that misses the cache.
pub(crate) fn prefers_small_steps(tensor: &DispatchTensor) -> bool {
    path_of(tensor) == BackendPath::Cpu
}

/// Lets the device of `like` know of the views that were dropped. A remote one frees a view only
/// after the operations that are sent with its drop.
pub(crate) fn send_drops(like: &DispatchTensor) {
    if path_of(like) == BackendPath::Stock {
        // A device that fails says so at the next read.
        _ = Dispatch::flush(&like.device());
    }
}

/// Whether a transpose there is sure to share its matrix's buffer.
#[cfg(feature = "std")]
pub(crate) fn transposes_are_views(device: &Device) -> bool {
    backend_path(device) == BackendPath::Cpu
}

/// A tensor's shape. Burn's own `shape()` takes about as long as making a view.
#[inline(always)]
pub(crate) fn dims_of(tensor: &DispatchTensor) -> Dims {
    #[cfg(feature = "flex")]
    if let Kind::Flex(burn::backend::BackendTensor::Float(plain)) = &tensor.kind {
        let shape: &[usize] = plain.layout().shape();
        return crate::plan::per_axis(shape.len(), |axis| shape[axis]);
    }
    Dims::from_slice(&tensor.shape())
}

#[inline]
pub(crate) fn on_tape(tensor: &DispatchTensor) -> bool {
    matches!(tensor.kind, Kind::Autodiff(_))
}

/// Checks that these tensors, each with its position, are on one device.
#[inline]
pub(crate) fn check_together<'a>(
    tensors: impl Iterator<Item = (usize, &'a DispatchTensor)>,
) -> Result<(), Cause> {
    let taped = |tensor: &DispatchTensor| tensor.autodiff != Context::Disabled;
    let mut leader: Option<&DispatchTensor> = None;
    for (input, tensor) in tensors {
        // Burn's equality of devices ignores the tape.
        if let Some(first) = leader
            && (tensor.kind.device() != first.kind.device()
                || (taped(tensor) && taped(first) && tensor.autodiff != first.autodiff))
        {
            let name = |tensor: &DispatchTensor| format!("{:?}", tensor.device());
            return Err(Cause::DeviceMismatch { input, device: name(tensor), first: name(first) });
        }
        if leader.is_none() || taped(tensor) {
            leader = Some(tensor);
        }
    }
    leader.map(drop).ok_or(Cause::NoInputs)
}
