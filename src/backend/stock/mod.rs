//! The moves spelled with Burn's own operations, for backends without kernels of ours.
//! On a tape, the gradients are those operations' too.

mod tensor;
mod windows;

use alloc::vec::Vec;

use burn::backend::ops::FloatTensorOps;
use burn::backend::{Dispatch, DispatchTensor, TensorMetadata, get_device_settings};
use burn::tensor::DType;

use super::{Outputs, Target, apply, fill, gradient, on_tape, resolve_indices, widened};
use crate::error::Cause;
use crate::plan::{Lookup, Move, Partition, ReduceOp, Window};
use tensor::{Stock, Uniform};

pub(super) fn run(
    plan: &Move,
    inputs: &mut [Option<DispatchTensor>],
    target: Target<DispatchTensor>,
) -> Result<Outputs<DispatchTensor>, Cause> {
    if !inputs.iter().flatten().any(on_tape) {
        return run_plain::<Dispatch, _>(plan, inputs, target);
    }
    match (plan.reduction(), &mut inputs[0]) {
        (Some((window, ReduceOp::Max | ReduceOp::Min)), Some(input)) => {
            Ok([shared_extreme(plan, window, input.clone())?].into())
        }
        _ => spelled::<Dispatch, _>(plan, inputs, target),
    }
}

/// Burn fails on some empty tensors. Only a tape needs them to go through real operations.
pub(super) fn run_plain<B: Uniform<T>, T: TensorMetadata<Device = B::Device>>(
    plan: &Move,
    inputs: &mut [Option<T>],
    target: Target<T>,
) -> Result<Outputs<T>, Cause> {
    let is_empty = |tensor: &T| tensor.shape().contains(&0);
    let (device, dtype) = (super::first_present(inputs).device(), target.dtype());
    let constant =
        |at| Stock::<B, T>::full(&plan.output_shape(at), fill(plan, dtype), &device, dtype).0;
    if matches!(plan, Move::Join(_)) {
        inputs.iter_mut().for_each(|input| drop(input.take_if(|input| is_empty(input))));
    }
    if let (Move::Take(lookup), Some(Some(indices))) = (plan, inputs.get(1))
        && lookup.rows.contains(&0)
    {
        positions::<B, T>(lookup, indices.clone())?;
    }
    let nothing_in = inputs.iter().flatten().next().is_none_or(is_empty);
    match plan {
        _ if nothing_in || (plan.output_count() == 1 && plan.output_shape(0).contains(&0)) => {
            Ok(match target {
                Target::New(_) => (0..plan.output_count()).map(constant).collect(),
                Target::Over(tensor) | Target::Onto(tensor) => [tensor].into(),
            })
        }
        Move::Split(partition) => {
            let piece = |at| {
                run_plain::<B, T>(
                    &Move::Read(partition.window(at)),
                    &mut [inputs[0].clone()],
                    target.clone(),
                )
            };
            (0..partition.count()).map(piece).try_fold(Outputs::new(), |mut pieces, piece| {
                pieces.extend(piece?);
                Ok(pieces)
            })
        }
        _ => spelled::<B, T>(plan, inputs, target),
    }
}

fn spelled<B: Uniform<T>, T: TensorMetadata<Device = B::Device>>(
    plan: &Move,
    inputs: &mut [Option<T>],
    target: Target<T>,
) -> Result<Outputs<T>, Cause> {
    let dtype = target.dtype();
    let mut input =
        |at: usize| Stock::<B, T>::new(inputs[at].take().expect("the input is present"));
    let output = match (plan, target) {
        (Move::Reshape { to, .. }, _) => input(0).reshape(to),
        (Move::Dense(_), _) => Stock::cat([input(0)].into(), 0),
        (Move::Divide(_, divisor), _) => input(0).cast(widened(dtype)).divide(*divisor),
        (Move::Read(window), _) => windows::read(input(0), window, fill(plan, dtype)),
        (Move::Write(window, op), Target::New(_)) => windows::write(input(0), window, *op),
        (Move::Write(window, _), Target::Over(whole)) => {
            windows::assign(Stock::new(whole), input(0), window)
        }
        (Move::Write(window, op), Target::Onto(whole)) => {
            Stock::new(whole).add(windows::write(input(0), window, *op).cast(dtype))
        }
        (Move::Split(partition), _) => {
            let whole = input(0);
            let piece = |at| windows::read(whole.clone(), &partition.window(at), 0.0).0;
            return Ok((0..partition.count()).map(piece).collect());
        }
        (Move::Join(partition), _) => join(inputs, partition, dtype),
        (Move::Take(lookup), _) => {
            let positions = positions::<B, T>(lookup, input(1).0)?;
            input(0).cast(widened(dtype)).select(lookup.axis, &positions).reshape(&lookup.rows)
        }
        (Move::Put(lookup), _) => {
            let (positions, mut shape) =
                (positions::<B, T>(lookup, input(1).0)?, lookup.table.clone());
            shape[lookup.axis] = positions.len();
            let rows = input(0).cast(widened(dtype)).reshape(&shape);
            rows.add_at(lookup.axis, &positions, lookup.table[lookup.axis])
        }
    };
    Ok([output.cast(dtype).0].into())
}

/// Burn's own lookups panic on a bad index, so the indices are read back and checked.
fn positions<B: Uniform<T>, T: TensorMetadata>(
    lookup: &Lookup,
    indices: T,
) -> Result<Vec<usize>, Cause> {
    let failed = |message| Cause::Device { message };
    let data = burn_std::reader::try_read_sync(B::int_into_data(indices))
        .ok_or_else(|| failed("it cannot be read without waiting".into()))?
        .map_err(|error| failed(alloc::format!("{error}")))?;
    match data.dtype().is_uint() {
        true => resolve_indices(lookup, data.iter::<u64>().map(i128::from)),
        false => resolve_indices(lookup, data.iter::<i64>().map(i128::from)),
    }
}

/// One cat.
fn join<B: Uniform<T>, T: TensorMetadata<Device = B::Device>>(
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

/// A maximum or a minimum whose ties share its gradient, which Burn's own gives to the first.
/// It is the extreme as a constant, plus the mean of its ties' differences from it.
fn shared_extreme(
    plan: &Move,
    window: &Window,
    input: DispatchTensor,
) -> Result<DispatchTensor, Cause> {
    type B = Dispatch;
    let (dtype, bools) = (input.dtype(), get_device_settings::<B>(&input.device()).bool_dtype);
    let values = B::float_detach(input.clone());
    let extreme = spelled::<B, _>(plan, &mut [Some(values.clone())], Target::New(dtype))?.remove(0);
    let (misses, ties) = gradient::ties::<B>(window, values, extreme.clone())?;
    // An infinity less itself would be NaN.
    let constant = B::float_mask_fill(extreme.clone(), B::float_is_inf(extreme, bools), 0.0.into());
    let differences =
        B::float_sub(input, apply::<B>(&Move::Read(window.clone()), constant.clone())?);
    let differences =
        B::float_cast(B::float_mask_fill(differences, misses, 0.0.into()), ties.dtype().into());
    let total = apply::<B>(&Move::Write(window.clone(), ReduceOp::Sum), differences)?;
    Ok(B::float_add(constant, B::float_cast(B::float_div(total, ties), dtype.into())))
}
