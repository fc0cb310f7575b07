//! Runs a formula as Burn's own operations, which a GPU's fusion joins into one kernel.

mod functions;
mod replay;

use alloc::{vec, vec::Vec};

use burn::backend::{TensorMetadata, get_device_settings};
use burn::tensor::DType;

use super::tensor::{Stock, UniformBackend};
use crate::backend::{
    Emit, Primitive, ShapeBackend, Target, apply, first_present, run_all, run_one,
};
use crate::error::Cause;
use crate::plan::Generated;
use crate::plan::{Chunks, Dims, FusedOp, Partition, ShapeOp, Window, broadcast_window};
use replay::{Replay, StockValue};

/// With `taped`, Burn's tape differentiates these operations.
pub(in crate::backend) fn compute<
    B: ShapeBackend + UniformBackend<T>,
    T: TensorMetadata<Device = B::Device>,
>(
    fused: &FusedOp,
    inputs: &mut [Option<T>],
    taped: bool,
    emit: Emit<'_, T>,
) -> Result<(), Cause> {
    let device = first_present(inputs).device();
    let (mut values, mut rests) =
        (vec![None::<T>; fused.formula.steps().inputs], Vec::<Option<T>>::new());
    for ((input, chunks), parts_read) in
        inputs.iter_mut().zip(&fused.inputs).zip(fused.input_values())
    {
        let is_read =
            chunks.rest > 0 || fused.formula.reads()[parts_read.clone()].iter().any(|&n| n > 0);
        let pieces = input.take().filter(|_| is_read).map(|input| split::<B, T>(input, chunks));
        let mut pieces = pieces.transpose()?.into_iter().flatten();
        values[parts_read].fill_with(|| pieces.next());
        rests.push(pieces.next());
    }
    let mut results = if fused.shape.contains(&0) {
        let nothing = nothing::<B, T>(fused, values, &device)?;
        vec![Some(nothing); fused.formula.steps().outputs.len()]
    } else {
        let replay = Replay::<B, T>::new(fused, &device, taped);
        let values =
            values.into_iter().map(|value| value.map(|tensor| replay.input(tensor)).transpose());
        let mut values: Vec<Option<StockValue<T>>> = values.collect::<Result<_, _>>()?;
        for &(input, generated) in &fused.generated {
            values[input] = match generated {
                Generated::Number(number) => Some(replay.number(number)),
                #[cfg(feature = "flex")]
                Generated::DropoutMask(_) => unreachable!("only the CPU computes masks"),
            };
        }
        replay.run(values)?
    };
    for output in &fused.outputs {
        let finish = |value: T, shape: &[usize]| {
            spread::<B, T>(rounded_once::<B, T>(value, output.dtype), shape).map(Some)
        };
        let parts = results[output.values()].iter_mut().filter_map(Option::take);
        let parts = parts.map(|part| finish(part, &fused.shape)).collect::<Result<_, _>>()?;
        let mut shape = fused.shape.clone();
        shape[output.chunks.axis] = output.chunks.rest;
        let rest = rests[output.rest_of].take_if(|_| output.chunks.rest > 0);
        let rest = rest.map_or(Ok(None), |rest| finish(rest, &shape))?;
        emit(join::<B, T>(parts, rest, &output.chunks, fused)?);
    }
    Ok(())
}

/// Keeps a reduction out of the fused kernel that reads its result. Burn's fusion can give two values that
/// follow from one reduction the same register. Under fusion this is a custom operation, which launches
/// nothing for a dense tensor.
pub(in crate::backend) fn end_fused_kernel<B: ShapeBackend>(
    totals: Primitive<B>,
) -> Result<Primitive<B>, Cause> {
    apply::<B>(&ShapeOp::Dense(totals.shape()[..].into()), totals)
}

/// About the most that Burn's operations allocate at once for a formula. A tape keeps every
/// value.
pub(in crate::backend) fn fused_peak_bytes(fused: &FusedOp, taped: bool) -> usize {
    let steps = fused.formula.steps();
    let values = 2 * steps.outputs.len() + if taped { steps.values() } else { 2 };
    fused
        .shape
        .iter()
        .fold(values * fused.precision.size(), |bytes, &len| bytes.saturating_mul(len))
}

/// Burn's cast from f64 to f16 or bf16 may round to f32 first, and so give the second nearest number.
/// The nearest is then the one on the other side of the value.
fn rounded_once<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    value: T,
    dtype: DType,
) -> T {
    let cast = |value: T, dtype: DType| Stock::<B, T>::new(value).cast(dtype).0;
    if value.dtype() != DType::F64 || dtype.size() > 2 {
        return cast(value, dtype);
    }
    let (bools, exact) =
        (get_device_settings::<B>(&value.device()).bool_dtype, B::float_detach(value.clone()));
    let error = |rounded: &T| {
        B::float_sub(cast(B::float_detach(rounded.clone()), DType::F64), exact.clone())
    };
    let first = cast(value.clone(), dtype);
    let other = cast(B::float_sub(value, error(&first)), dtype);
    let is_nearer = B::float_lower(B::float_abs(error(&other)), B::float_abs(error(&first)), bools);
    B::float_mask_where(first, is_nearer, other)
}

fn spread<B: ShapeBackend + UniformBackend<T>, T: TensorMetadata>(
    value: T,
    shape: &[usize],
) -> Result<T, Cause> {
    match value.shape() {
        found if *found == *shape => Ok(value),
        found => apply::<B>(&ShapeOp::read(broadcast_window(&found, shape)), value),
    }
}

/// A result without elements, which on a tape gives each value a gradient of zeros. Burn's
/// arithmetic fails on such shapes.
fn nothing<B: ShapeBackend + UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    fused: &FusedOp,
    values: Vec<Option<T>>,
    device: &B::Device,
) -> Result<T, Cause> {
    let mut parts = vec![Some(Stock::<B, T>::full(&[0], 0.0, device, fused.precision).0)];
    for value in values.into_iter().flatten().filter(|value| value.dtype().is_float()) {
        let flat = [value.shape().num_elements()];
        let flatten = ShapeOp::Reshape { from: value.shape()[..].into(), to: flat[..].into() };
        let none = ShapeOp::Read(Window::slab(&flat, 0, 0..0));
        parts.push(Some(apply::<B>(&none, apply::<B>(&flatten, value)?)?));
    }
    let all = Partition::of_lengths([0][..].into(), 0, parts.iter().map(|_| 0));
    let joined = run_one::<B>(&ShapeOp::Join(all), &mut parts, Target::New(fused.precision))?;
    apply::<B>(&ShapeOp::Reshape { from: [0][..].into(), to: fused.shape.clone() }, joined)
}

/// The shape operations that split a tensor into parts of this shape, in order. The first output of
/// each is the input of the next.
fn splits(chunks: &Chunks, part: &[usize]) -> Vec<ShapeOp> {
    let (whole, len) = (chunks.whole(part), part[chunks.axis]);
    let rest = (chunks.rest > 0).then_some(chunks.rest);
    if !chunks.interleaved {
        let lens = core::iter::repeat_n(len, chunks.parts).chain(rest);
        return vec![ShapeOp::Split(Partition::of_lengths(whole, chunks.axis, lens))];
    }
    let mut turns = Dims::from_slice(part);
    turns.insert(chunks.axis + 1, chunks.parts);
    let trim = rest.map(|rest| {
        ShapeOp::Split(Partition::of_lengths(
            whole,
            chunks.axis,
            [len * chunks.parts, rest].into_iter(),
        ))
    });
    let unflatten =
        ShapeOp::Reshape { from: Chunks { rest: 0, ..*chunks }.whole(part), to: turns.clone() };
    trim.into_iter()
        .chain([unflatten, ShapeOp::Split(Partition::each(turns, chunks.axis + 1))])
        .collect()
}

/// The parts, and then the rest if there is one.
fn split<B: ShapeBackend + UniformBackend<T>, T: TensorMetadata>(
    tensor: T,
    chunks: &Chunks,
) -> Result<Vec<T>, Cause> {
    let (mut part, dtype) = (Dims::from_slice(&tensor.shape()), tensor.dtype());
    let mut pieces = vec![tensor];
    if chunks.parts > 1 {
        part[chunks.axis] = (part[chunks.axis] - chunks.rest) / chunks.parts;
        for plan in splits(chunks, &part) {
            let made = run_all::<B>(&plan, &mut [Some(pieces.remove(0))], Target::New(dtype))?;
            pieces.splice(..0, made);
        }
    }
    Ok(pieces)
}

/// Undoes [`split`].
fn join<B: ShapeBackend + UniformBackend<T>, T: TensorMetadata>(
    mut pieces: Vec<Option<T>>,
    rest: Option<T>,
    chunks: &Chunks,
    fused: &FusedOp,
) -> Result<T, Cause> {
    let dtype = first_present(&pieces).dtype();
    pieces.extend(rest.map(Some));
    for plan in splits(chunks, &fused.shape).iter().rev().filter(|_| chunks.parts > 1) {
        let (used, mut undo) = (plan.output_count(), plan.adjoint());
        if let ShapeOp::Join(partition) = &mut undo {
            partition.holds_gradients = fused.is_backward;
        }
        let joined = run_one::<B>(&undo, &mut pieces[..used], Target::New(dtype))?;
        pieces.splice(..used, [Some(joined)]);
    }
    Ok(pieces.swap_remove(0).expect("the pieces were joined"))
}
