//! The trait that a backend implements to run this crate's operations, and helpers that call it.

use burn::backend::tensor::{BoolTensor, FloatTensor};
use burn::backend::{Backend, BackendTypes, TensorMetadata, get_device_settings};
use burn::tensor::{DType, Shape};
use smallvec::SmallVec;

use crate::error::Cause;
use crate::plan::{FusedOp, ShapeOp};

/// Where a sum is built from whole-tensor operations, it goes in stages that each add at most this
/// many terms. A hundred million terms then stay within 1e-5 in f32.
pub(super) const FAN_IN: usize = 32;

/// A tensor of any kind: the backends here have one primitive for floats, ints and bools.
pub(crate) type Primitive<B> = FloatTensor<B>;

pub(crate) type Outputs<T> = SmallVec<[T; 1]>;

/// Receives each output of an operation. A tensor handle is large, so returning a list from each
/// level would cost more than making a view.
pub(crate) type Emit<'a, T> = &'a mut dyn FnMut(T);

/// Where a shape operation's result goes. A given tensor is changed in place if nothing else holds
/// it.
#[derive(Clone, Debug)]
pub(crate) enum Target<T> {
    /// New tensors or views. Floats are converted to this dtype, and narrow ints widened.
    New(DType),
    /// The window of a write is replaced in this tensor, which is not on a tape.
    Overwrite(T),
    /// The window of a write is added into this tensor, which no caller has seen.
    #[cfg_attr(
        not(any(feature = "flex", feature = "_cube")),
        expect(dead_code, reason = "only our gradients add")
    )]
    AddTo(T),
}

impl<T> Target<T> {
    #[cfg(any(feature = "flex", feature = "_cube"))]
    pub(super) fn map<U>(self, change: impl FnOnce(T) -> U) -> Target<U> {
        match self {
            Self::New(dtype) => Target::New(dtype),
            Self::Overwrite(tensor) => Target::Overwrite(change(tensor)),
            Self::AddTo(tensor) => Target::AddTo(change(tensor)),
        }
    }

    #[cfg(any(feature = "flex", feature = "_cube"))]
    pub(super) fn tensor(&self) -> Option<&T> {
        match self {
            Self::New(_) => None,
            Self::Overwrite(tensor) | Self::AddTo(tensor) => Some(tensor),
        }
    }

    #[inline]
    pub(super) fn dtype(&self) -> DType
    where
        T: TensorMetadata,
    {
        match self {
            Self::New(dtype) => *dtype,
            Self::Overwrite(tensor) | Self::AddTo(tensor) => tensor.dtype(),
        }
    }

    #[cfg(any(feature = "flex", feature = "_cube"))]
    pub(super) fn mode(&self) -> crate::strided::WriteMode {
        use crate::strided::WriteMode;
        match self {
            Self::New(_) => WriteMode::Fresh,
            Self::Overwrite(_) => WriteMode::Overwrite,
            Self::AddTo(_) => WriteMode::Add,
        }
    }
}

/// A backend that runs shape operations and formulas. Burn's `Dispatch` implements it by routing
/// them.
pub(crate) trait ShapeBackend: Backend {
    /// Hands each output to `emit`, in order. The plan has checked the shapes, and at least one
    /// input is present. Inputs may be taken. Only an index, a lack of memory or a device's limit
    /// can fail.
    fn run(
        plan: &ShapeOp,
        inputs: &mut [Option<Primitive<Self>>],
        target: Target<Primitive<Self>>,
        emit: Emit<'_, Primitive<Self>>,
    ) -> Result<(), Cause>;

    /// The gradient of a maximum or a minimum. Equal elements share the output's gradient.
    fn max_grad(
        plan: &ShapeOp,
        input: Primitive<Self>,
        grad: Primitive<Self>,
    ) -> Result<Primitive<Self>, Cause> {
        super::gradient::max_grad_by_masks::<Self>(plan, input, grad)
    }

    /// Which elements of a dense float tensor are NaN.
    fn nan_mask(input: Primitive<Self>) -> BoolTensor<Self> {
        let bools = get_device_settings::<Self>(&input.device()).bool_dtype;
        Self::float_is_nan(input, bools)
    }

    /// As [`Self::run`], for a fused operation. An input that it does not read may be absent.
    fn compute(
        fused: &FusedOp,
        inputs: &mut [Option<Primitive<Self>>],
        emit: Emit<'_, Primitive<Self>>,
    ) -> Result<(), Cause>;
}

/// A backend that keeps no tape of its own, so its floats, ints and bools are of one type.
pub(crate) trait InnerBackend:
    ShapeBackend
    + BackendTypes<IntTensorPrimitive = Primitive<Self>, BoolTensorPrimitive = Primitive<Self>>
{
}

impl<B> InnerBackend for B where
    B: ShapeBackend
        + BackendTypes<IntTensorPrimitive = Primitive<B>, BoolTensorPrimitive = Primitive<B>>
{
}

/// A backend that shows where its tensors lie, so that a graph can tell a clone from a copy.
#[cfg(all(feature = "std", any(feature = "flex", feature = "_cube")))]
pub(super) trait Storage: Backend {
    /// Whether two tensors of one shape, dtype and device read the same elements of one buffer.
    fn same_elements(one: Primitive<Self>, other: Primitive<Self>) -> bool;

    /// The stride of an axis of length 1 does not matter.
    fn same_strides<T: PartialEq>(shape: &[usize], one: &[T], other: &[T]) -> bool {
        shape.iter().zip(one.iter().zip(other)).all(|(&len, (one, other))| len == 1 || one == other)
    }
}

/// Runs a shape operation that has one output.
#[inline]
pub(crate) fn run_one<B: ShapeBackend>(
    plan: &ShapeOp,
    inputs: &mut [Option<Primitive<B>>],
    target: Target<Primitive<B>>,
) -> Result<Primitive<B>, Cause> {
    let mut output = None;
    B::run(plan, inputs, target, &mut |made| output = Some(made))?;
    Ok(output.expect("the operation has an output"))
}

/// Runs a shape operation that has any number of outputs.
pub(crate) fn run_all<B: ShapeBackend>(
    plan: &ShapeOp,
    inputs: &mut [Option<Primitive<B>>],
    target: Target<Primitive<B>>,
) -> Result<Outputs<Primitive<B>>, Cause> {
    let mut outputs = Outputs::with_capacity(plan.output_count());
    B::run(plan, inputs, target, &mut |made| outputs.push(made))?;
    Ok(outputs)
}

/// Runs a shape operation from one tensor to another of its dtype.
#[inline]
pub(crate) fn apply<B: ShapeBackend>(
    plan: &ShapeOp,
    input: Primitive<B>,
) -> Result<Primitive<B>, Cause> {
    let target = Target::New(input.dtype());
    run_one::<B>(plan, &mut [Some(input)], target)
}

/// [`ShapeOp::Assign`] as a write over its first input, on a backend whose broadcasts are views.
#[cfg(any(feature = "flex", feature = "_cube"))]
pub(super) fn assign<B: ShapeBackend>(
    window: &crate::plan::Window,
    inputs: &mut [Option<Primitive<B>>],
) -> Result<Primitive<B>, Cause> {
    let [whole, values] = all_inputs(inputs);
    if window.piece().contains(&0) {
        return Ok(whole);
    }
    let write = ShapeOp::Write(window.clone(), crate::plan::ReduceOp::Sum);
    let piece = B::float_expand(values, to_shape(window.piece()));
    run_one::<B>(&write, &mut [Some(piece)], Target::Overwrite(whole))
}

/// The tensor in row-major order, which Burn's element-wise operations read fastest.
pub(super) fn dense<B: ShapeBackend>(tensor: Primitive<B>) -> Result<Primitive<B>, Cause> {
    apply::<B>(&ShapeOp::Dense(tensor.shape()[..].into()), tensor)
}

/// The tensor itself, if it has this dtype.
pub(crate) fn converted<B: ShapeBackend>(
    tensor: Primitive<B>,
    dtype: DType,
) -> Result<Primitive<B>, Cause> {
    if tensor.dtype() == dtype {
        return Ok(tensor);
    }
    run_one::<B>(
        &ShapeOp::Dense(tensor.shape()[..].into()),
        &mut [Some(tensor)],
        Target::New(dtype),
    )
}

/// The dtype in which a sum is carried.
pub(crate) fn widened(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

/// The device's default int dtype, unless that has fewer than 32 bits.
pub(crate) fn wide_int<B: Backend>(device: &B::Device) -> DType {
    let default = DType::from(get_device_settings::<B>(device).int_dtype);
    if default.size() < 4 { DType::I32 } else { default }
}

/// The constant for the output elements that come from no input, such as padding.
pub(super) fn fill(plan: &ShapeOp, dtype: DType) -> f64 {
    if dtype.is_bool() { f64::from(plan.fill() != 0.0) } else { plan.fill() }
}

#[inline]
pub(super) fn to_shape(lens: &[usize]) -> Shape {
    Shape::new_raw(SmallVec::from_slice(lens))
}

#[inline]
pub(crate) fn first_present<T>(inputs: &[Option<T>]) -> &T {
    inputs.iter().flatten().next().expect("an operation has at least one input")
}

/// Takes the first inputs, of a shape operation that has them all.
#[inline]
pub(super) fn all_inputs<T, const N: usize>(inputs: &mut [Option<T>]) -> [T; N] {
    core::array::from_fn(|at| inputs[at].take().expect("the input is present"))
}
