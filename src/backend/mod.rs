//! Runs a [`Move`] on each backend, and routes a tensor to its backend.

#[cfg(any(feature = "flex", feature = "cube"))]
mod autodiff;
#[cfg(feature = "cube")]
mod cube;
#[cfg(feature = "flex")]
mod flex;
#[cfg(feature = "cube")]
mod fusion;
mod gradient;
mod indices;
mod quantized;
mod route;
mod stock;
#[cfg(all(feature = "std", any(feature = "flex", feature = "cube")))]
mod storage;

use burn::backend::{Backend, TensorMetadata, get_device_settings, tensor::FloatTensor};
use burn::tensor::{DType, Shape};
use smallvec::SmallVec;

use crate::error::Cause;
use crate::plan::Move;
#[cfg(feature = "flex")]
pub(crate) use flex::pool::{DEFAULT_CAP, POOL};
pub(crate) use gradient::gradient;
pub(crate) use indices::{read_positions, upload};
pub(crate) use quantized::{dequantized, is_quantized, take_quantized};
#[cfg(feature = "std")]
pub(crate) use route::same_memory;
pub use route::{BackendPath, backend_path};
pub(crate) use route::{check_room, check_together, hides_readers, on_tape, turn_into_view};

/// The most terms that are added one after another, where a sum is made of whole operations.
/// Five such stages and the rest of a hundred million terms stay within 1e-5 in f32.
const FAN_IN: usize = 32;

/// A tensor of any kind: the backends here have one primitive for floats, ints and bools.
pub(crate) type Primitive<B> = FloatTensor<B>;

pub(crate) type Outputs<T> = SmallVec<[T; 1]>;

/// Where a move's result goes. A given tensor is changed in place if nothing else holds it.
#[derive(Clone, Debug)]
pub(crate) enum Target<T> {
    /// New tensors or views. Floats are converted to this dtype, and narrow ints widened.
    New(DType),
    /// The window of a write is replaced in this tensor, which is not on a tape.
    Over(T),
    /// The window of a write is added into this tensor, which no caller has seen.
    Onto(T),
}

impl<T> Target<T> {
    fn map<U>(self, change: impl FnOnce(T) -> U) -> Target<U> {
        match self {
            Self::New(dtype) => Target::New(dtype),
            Self::Over(tensor) => Target::Over(change(tensor)),
            Self::Onto(tensor) => Target::Onto(change(tensor)),
        }
    }

    fn tensor(&self) -> Option<&T> {
        match self {
            Self::New(_) => None,
            Self::Over(tensor) | Self::Onto(tensor) => Some(tensor),
        }
    }

    #[inline]
    fn dtype(&self) -> DType
    where
        T: TensorMetadata,
    {
        match self {
            Self::New(dtype) => *dtype,
            Self::Over(tensor) | Self::Onto(tensor) => tensor.dtype(),
        }
    }

    #[cfg(any(feature = "flex", feature = "cube"))]
    fn mode(&self) -> crate::strided::Mode {
        use crate::strided::Mode;
        match self {
            Self::New(_) => Mode::Fresh,
            Self::Over(_) => Mode::Overwrite,
            Self::Onto(_) => Mode::Add,
        }
    }
}

/// A backend that runs moves. For Burn's `Dispatch`, that is to route them.
pub(crate) trait Mover: Backend {
    /// The plan has checked the shapes, and at least one input is present. Inputs may be taken.
    /// Only an index, a lack of memory or a device's limit can fail.
    fn run(
        plan: &Move,
        inputs: &mut [Option<Primitive<Self>>],
        target: Target<Primitive<Self>>,
    ) -> Result<Outputs<Primitive<Self>>, Cause>;
}

/// Runs a move that has one output.
#[inline]
pub(crate) fn run_one<B: Mover>(
    plan: &Move,
    inputs: &mut [Option<Primitive<B>>],
    target: Target<Primitive<B>>,
) -> Result<Primitive<B>, Cause> {
    Ok(B::run(plan, inputs, target)?.pop().expect("the move has an output"))
}

/// Runs a move from one tensor to another of its dtype.
pub(crate) fn apply<B: Mover>(plan: &Move, input: Primitive<B>) -> Result<Primitive<B>, Cause> {
    let target = Target::New(input.dtype());
    run_one::<B>(plan, &mut [Some(input)], target)
}

/// The tensor itself, if it has this dtype.
fn converted<B: Mover>(tensor: Primitive<B>, dtype: DType) -> Result<Primitive<B>, Cause> {
    if tensor.dtype() == dtype {
        return Ok(tensor);
    }
    run_one::<B>(&Move::Dense(tensor.shape()[..].into()), &mut [Some(tensor)], Target::New(dtype))
}

/// The dtype in which a sum is carried.
fn widened(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

/// The device's default int dtype, unless that has fewer than 32 bits.
pub(crate) fn wide_int<B: Backend>(device: &B::Device) -> DType {
    let default = DType::from(get_device_settings::<B>(device).int_dtype);
    if default.size() < 4 { DType::I32 } else { default }
}

/// The constant that an output of this dtype has where it shows no input.
fn fill(plan: &Move, dtype: DType) -> f64 {
    if dtype.is_bool() { f64::from(plan.fill() != 0.0) } else { plan.fill() }
}

#[inline]
fn to_shape(lens: &[usize]) -> Shape {
    Shape::new_raw(SmallVec::from_slice(lens))
}

#[inline]
fn first_present<T>(inputs: &[Option<T>]) -> &T {
    inputs.iter().flatten().next().expect("a move has at least one input")
}
