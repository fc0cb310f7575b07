//! The shape operations, written with Burn's own operations, for backends without our kernels. On
//! an autodiff device, Burn's tape differentiates those operations.

mod formula;
#[cfg(feature = "_cube")]
mod gpu;
mod lookups;
mod sums;
mod tensor;
mod windows;

use burn::backend::{TensorMetadata, get_device_settings};
use burn::tensor::DType;

use super::{Outputs, ShapeBackend, Target, apply, fill, gradient, read_positions, widened};
use crate::error::Cause;
use crate::plan::{Partition, ReduceOp, ShapeOp, Update, Window};
#[cfg(feature = "_cube")]
pub(super) use formula::end_fused_kernel;
pub(super) use formula::{compute, fused_peak_bytes};
#[cfg(feature = "_cube")]
pub(super) use gpu::{run_fusable, scatter_along};
use tensor::Stock;
pub(super) use tensor::UniformBackend;

/// For inputs of which at least one is on a tape.
pub(super) fn run_taped<
    B: ShapeBackend + UniformBackend<T>,
    T: TensorMetadata<Device = B::Device>,
>(
    plan: &ShapeOp,
    inputs: &mut [Option<T>],
    target: Target<T>,
) -> Result<Outputs<T>, Cause> {
    match (plan.reduction(), &mut inputs[0]) {
        (Some((window, ReduceOp::Max | ReduceOp::Min)), Some(input)) => {
            Ok([shared_extreme::<B, T>(plan, window, input.clone())?].into())
        }
        _ => run_spelled_out::<B, T>(plan, inputs, target, true),
    }
}

/// About the most that Burn's operations allocate at once for a shape operation.
pub(super) fn peak_bytes(
    plan: &ShapeOp,
    has_table: bool,
    target: &Target<impl TensorMetadata>,
) -> usize {
    let count = |shape: &[usize]| shape.iter().product::<usize>();
    let elements = match (plan, target) {
        (ShapeOp::Write(window, _), Target::Overwrite(_)) => count(window.piece()),
        (ShapeOp::Write(window, _), _) => {
            count(window.piece()).saturating_add(count(window.whole()))
        }
        (ShapeOp::Read(window), _) if !window.is_part() => count(window.piece()).saturating_mul(2),
        (ShapeOp::Scatter(lookup, ..), _) => count(&lookup.rows)
            .saturating_add(count(&lookup.table))
            .saturating_mul(if has_table { 3 } else { 1 }),
        (ShapeOp::Split(partition), _) => count(partition.shape()),
        _ => count(&plan.output_shape(0)),
    };
    // Bools are added as ints.
    let adds_bools = target.dtype().is_bool() && matches!(plan, ShapeOp::Scatter(.., Update::Add));
    elements.saturating_mul(if adds_bools {
        size_of::<i64>()
    } else {
        widened(target.dtype()).size()
    })
}

/// Burn fails on some empty tensors. Only a tape needs them to go through real operations.
pub(super) fn run_plain<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    plan: &ShapeOp,
    inputs: &mut [Option<T>],
    target: Target<T>,
) -> Result<Outputs<T>, Cause> {
    let is_empty = |tensor: &T| tensor.shape().contains(&0);
    let (device, dtype) = (super::first_present(inputs).device(), target.dtype());
    let constant =
        |at| Stock::<B, T>::full(&plan.output_shape(at), fill(plan, dtype), &device, dtype).0;
    if matches!(plan, ShapeOp::Join(_)) {
        inputs.iter_mut().for_each(|input| drop(input.take_if(|input| is_empty(input))));
    }
    if let (ShapeOp::Take(lookup) | ShapeOp::Scatter(lookup, ..), Some(Some(indices))) =
        (plan, inputs.get(1))
        && lookup.rows.contains(&0)
    {
        read_positions::<B>(lookup, indices.clone())?;
    }
    let nothing_in = inputs.iter().flatten().next().is_none_or(is_empty);
    match plan {
        ShapeOp::Assign(..) | ShapeOp::Scatter(..)
            if plan.adjoint().output_shape(0).contains(&0) =>
        {
            Ok([inputs[0].take().unwrap_or_else(|| constant(0))].into())
        }
        _ if nothing_in || (plan.output_count() == 1 && plan.output_shape(0).contains(&0)) => {
            Ok(match target {
                Target::New(_) => (0..plan.output_count()).map(constant).collect(),
                Target::Overwrite(tensor) | Target::AddTo(tensor) => [tensor].into(),
            })
        }
        ShapeOp::Split(partition) => {
            let piece = |at| {
                run_plain::<B, T>(
                    &ShapeOp::Read(partition.window(at)),
                    &mut [inputs[0].clone()],
                    target.clone(),
                )
            };
            (0..partition.count()).map(piece).try_fold(Outputs::new(), |mut pieces, piece| {
                pieces.extend(piece?);
                Ok(pieces)
            })
        }
        _ => run_spelled_out::<B, T>(plan, inputs, target, false),
    }
}

/// With `taped`, a shape operation that repeats elements is spelled so that its gradient adds
/// accurately.
fn run_spelled_out<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    plan: &ShapeOp,
    inputs: &mut [Option<T>],
    target: Target<T>,
    taped: bool,
) -> Result<Outputs<T>, Cause> {
    let (dtype, has_table): (DType, bool) = (target.dtype(), inputs[0].is_some());
    let mut input =
        |at: usize| Stock::<B, T>::new(inputs[at].take().expect("the input is present"));
    let output = match (plan, target) {
        (ShapeOp::Reshape { to, .. }, _) => input(0).reshape(to),
        (ShapeOp::Dense(_), _) => Stock::cat([input(0)].into(), 0),
        (ShapeOp::Divide(_, divisor), _) => input(0).cast(widened(dtype)).divide(*divisor),
        (ShapeOp::Read(window), _) => windows::read(input(0), window, fill(plan, dtype), taped)?,
        (ShapeOp::Write(window, op), Target::New(_)) => {
            windows::write(input(0).cast(dtype), window, *op)?
        }
        (ShapeOp::Write(window, _), Target::Overwrite(whole)) => {
            windows::assign(Stock::new(whole), input(0), window)?
        }
        (ShapeOp::Write(window, op), Target::AddTo(whole)) => {
            Stock::new(whole).add(windows::write(input(0), window, *op)?.cast(dtype))
        }
        (ShapeOp::Split(partition), _) => {
            let whole = input(0);
            let piece = |at| windows::read(whole.clone(), &partition.window(at), 0.0, taped);
            return (0..partition.count()).map(|at| Ok(piece(at)?.0)).collect();
        }
        (ShapeOp::Join(partition), _) => join(inputs, partition, dtype),
        (ShapeOp::Take(lookup), _) => lookups::take(lookup, input(0), input(1).0, taped)?,
        (ShapeOp::Assign(window, _), _) => {
            windows::assign(input(0), windows::broadcast(input(1), window.piece(), taped)?, window)?
        }
        (ShapeOp::Scatter(lookup, ..), _) if !has_table => {
            lookups::scatter_add_into_zeros(lookup, input(2), input(1).0)?
        }
        (ShapeOp::Scatter(lookup, _, update), _) => {
            let values = windows::broadcast(input(2), &lookup.rows, taped)?;
            lookups::scatter(lookup, input(0), input(1).0, values, *update)?
        }
    };
    Ok([output.cast(dtype).0].into())
}

/// One cat.
fn join<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    inputs: &mut [Option<T>],
    partition: &Partition,
    dtype: DType,
) -> Stock<B, T> {
    let (device, kept) = (super::first_present(inputs).device(), partition.with_axis_kept());
    let part = |(at, input): (usize, &mut Option<T>)| match (input.take(), kept.piece_shape(at)) {
        (Some(input), shape) => Some(Stock::new(input).cast(dtype).fit(&shape)),
        (None, shape) => (!shape.contains(&0)).then(|| Stock::full(&shape, 0.0, &device, dtype)),
    };
    Stock::cat(inputs.iter_mut().enumerate().filter_map(part).collect(), partition.axis())
}

/// A maximum or a minimum whose equal elements share its gradient. Burn's own gives it all to the
/// first. The result is the extreme as a constant, plus the mean difference between it and the
/// elements that equal it.
fn shared_extreme<B: ShapeBackend + UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    plan: &ShapeOp,
    window: &Window,
    input: T,
) -> Result<T, Cause> {
    let (dtype, bools) = (input.dtype(), get_device_settings::<B>(&input.device()).bool_dtype);
    let values = B::float_detach(input.clone());
    let extreme =
        run_spelled_out::<B, _>(plan, &mut [Some(values.clone())], Target::New(dtype), false)?
            .remove(0);
    let (misses, ties) = gradient::ties::<B>(window, values, extreme.clone())?;
    // An infinity less itself would be NaN.
    let constant = B::float_mask_fill(extreme.clone(), B::float_is_inf(extreme, bools), 0.0.into());
    let differences =
        B::float_sub(input, apply::<B>(&ShapeOp::Read(window.clone()), constant.clone())?);
    let differences =
        B::float_cast(B::float_mask_fill(differences, misses, 0.0.into()), ties.dtype().into());
    let total = apply::<B>(&ShapeOp::Write(window.clone(), ReduceOp::Sum), differences)?;
    Ok(B::float_add(constant, B::float_cast(B::float_div(total, ties), dtype.into())))
}
