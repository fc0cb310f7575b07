//! Runs a formula as Burn's own operations, which a GPU's fusion joins into one kernel.

use alloc::{vec, vec::Vec};
use core::f64::consts::FRAC_1_SQRT_2;

use burn::backend::{TensorMetadata, get_device_settings};
use burn::tensor::DType;

use super::tensor::{Stock, UniformBackend};
use crate::backend::{Emit, ShapeBackend, Target, apply, first_present, run_all, run_one};
use crate::error::Cause;
use crate::formula::{Op, Step};
use crate::plan::{Chunks, Dims, FusedOp, Partition, ShapeOp, Window, broadcast_window};

/// With `taped`, the gradient is that of these operations, so a broadcast is made by a shape
/// operation, whose gradient adds accurately.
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
    let (mut values, mut rests) = (Vec::<Option<T>>::new(), Vec::<Option<T>>::new());
    for ((input, chunks), parts_read) in
        inputs.iter_mut().zip(&fused.inputs).zip(fused.input_values())
    {
        let is_read =
            chunks.rest > 0 || fused.formula.reads()[parts_read.clone()].iter().any(|&n| n > 0);
        let pieces = input.take().filter(|_| is_read).map(|input| split::<B, T>(input, chunks));
        let mut pieces = pieces.transpose()?.into_iter().flatten();
        values.extend(parts_read.map(|_| pieces.next()));
        rests.push(pieces.next());
    }
    let mut results = if fused.shape.contains(&0) {
        let nothing = nothing::<B, T>(fused, values, &device)?;
        vec![Some(nothing); fused.formula.steps().outputs.len()]
    } else {
        let widen = |value: T| match value.dtype().is_float() {
            true if taped => {
                spread::<B, T>(Stock::<B, T>::new(value).cast(fused.precision).0, &fused.shape)
            }
            true => Ok(Stock::<B, T>::new(value).cast(fused.precision).0),
            false => Ok(B::int_into_float(value, fused.precision.into())),
        };
        let values = values.into_iter().map(|value| value.map(widen).transpose());
        replay::<B, T>(fused, values.collect::<Result<_, _>>()?, taped, &device)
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

/// A value of a formula.
#[derive(Clone)]
enum StockValue<T> {
    Number(f64),
    Tensor(T),
}

/// The formula's outputs. A value's last reader gets the tensor itself, so fusion never stores it.
fn replay<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    fused: &FusedOp,
    inputs: Vec<Option<T>>,
    taped: bool,
    device: &B::Device,
) -> Vec<Option<T>> {
    use StockValue::{Number, Tensor};
    let (steps, mut reads) = (fused.formula.steps(), fused.formula.reads().to_vec());
    let mut values: Vec<Option<StockValue<T>>> =
        inputs.into_iter().map(|input| input.map(Tensor)).collect();
    let mut read = |values: &mut [Option<StockValue<T>>], value: usize| {
        reads[value] -= 1;
        if reads[value] == 0 { values[value].take() } else { values[value].clone() }
            .expect("a value that is read is present")
    };
    let tensor = |value: StockValue<T>, shape: &[usize]| match value {
        Number(number) => Stock::<B, T>::full(shape, number, device, fused.precision).0,
        Tensor(tensor) => tensor,
    };
    for Step { op, of } in &steps.list {
        let mut operands = of.iter().map(|&value| read(&mut values, value));
        let result = match (*op, operands.next(), operands.next()) {
            (Op::Constant(constant), ..) => {
                // Burn panics on a number that the tensor's dtype cannot hold.
                let is_double = fused.precision == DType::F64;
                let number = if is_double { constant.0 } else { f64::from(constant.0 as f32) };
                values.push(Some(Number(number)));
                continue;
            }
            (op, Some(x), None) => function::<B, T>(op, tensor(x, &fused.shape), taped),
            (Op::Add, Some(Tensor(x)), Some(Number(n)))
            | (Op::Add, Some(Number(n)), Some(Tensor(x))) => B::float_add_scalar(x, n.into()),
            (Op::Mul, Some(Tensor(x)), Some(Number(n)))
            | (Op::Mul, Some(Number(n)), Some(Tensor(x))) => B::float_mul_scalar(x, n.into()),
            (Op::Sub, Some(Tensor(x)), Some(Number(n))) => B::float_sub_scalar(x, n.into()),
            // The gradient of Burn's `div_scalar` has only the digits of an f32.
            (Op::Div, Some(Tensor(x)), Some(Number(n))) if fused.precision == DType::F32 => {
                B::float_div_scalar(x, n.into())
            }
            (op, Some(x), Some(y)) => {
                let shape = if let Tensor(y) = &y { &y.shape()[..] } else { &fused.shape[..] };
                operator::<B, T>(op, tensor(x, shape), tensor(y, &fused.shape))
            }
            (_, None, _) => unreachable!("only a constant has no operand"),
        };
        values.push(Some(Tensor(result)));
    }
    steps
        .outputs
        .iter()
        .map(|&value| Some(tensor(read(&mut values, value), &fused.shape)))
        .collect()
}

fn operator<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(op: Op, x: T, y: T) -> T {
    match op {
        Op::Add => B::float_add(x, y),
        Op::Sub => B::float_sub(x, y),
        Op::Mul => B::float_mul(x, y),
        Op::Div => B::float_div(x, y),
        // The mask must not be larger than what it fills, and a gradient has the whole shape.
        _ => B::relu_backward(x, y),
    }
}

/// Burn's own `gelu` has the gradient of `gelu_tanh` on most backends, so it is spelled out.
fn function<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    op: Op,
    x: T,
    taped: bool,
) -> T {
    let times = |x: T, factor: f64| B::float_mul_scalar(x, factor.into());
    let plus = |x: T, term: f64| B::float_add_scalar(x, term.into());
    let square = |x: &T| B::float_mul(x.clone(), x.clone());
    let normal = |x: &T| times(plus(B::float_erf(times(x.clone(), FRAC_1_SQRT_2)), 1.0), 0.5);
    // Fused, Burn's sigmoid drops a NaN. But only Burn's has a gradient where `exp` overflows.
    let sigmoid = |x: T| match taped {
        true => differentiable_sigmoid::<B, T>(x),
        false => B::float_recip(plus(B::float_exp(B::float_neg(x)), 1.0)),
    };
    let [a, b] = Op::GELU_CUBIC;
    let cubic = |x: &T| B::float_mul(plus(times(square(x), b), a), x.clone());
    match op {
        Op::Neg => B::float_neg(x),
        Op::Exp => B::float_exp(x),
        Op::Log => B::float_log(x),
        Op::Sqrt => B::float_sqrt(x),
        Op::Tanh => B::float_tanh(x),
        Op::Relu => B::relu(x),
        Op::Sigmoid => sigmoid(x),
        Op::Silu => gated_by::<B, T>(x, |x| sigmoid(x.clone())),
        Op::Gelu => gated_by::<B, T>(x, normal),
        Op::GeluTanh => gated_by::<B, T>(x, |x| sigmoid(cubic(x))),
        Op::GeluSlope => {
            let (x, _) = saturated::<B, T>(x);
            let density = times(B::float_exp(times(square(&x), -0.5)), Op::NORMAL_PEAK);
            B::float_add(normal(&x), B::float_mul(density, x))
        }
        Op::GeluTanhSlope => {
            let (x, _) = saturated::<B, T>(x);
            let weight = sigmoid(cubic(&x));
            let bend = B::sigmoid_backward(weight.clone(), plus(times(square(&x), 3.0 * b), a));
            B::float_add(weight, B::float_mul(bend, x))
        }
        _ => unreachable!("it is no function of one value"),
    }
}

/// `x` clamped to where every gate is already 0 or 1, and the mask of the elements above that.
/// Burn's `clamp` may drop a NaN.
fn saturated<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(x: T) -> (T, T) {
    const LIMIT: f64 = 1000.0;
    let bools = get_device_settings::<B>(&x.device()).bool_dtype;
    let is_low = B::float_lower_elem(x.clone(), (-LIMIT).into(), bools);
    let is_high = B::float_greater_elem(x.clone(), LIMIT.into(), bools);
    let x = B::float_mask_fill(x, is_low, (-LIMIT).into());
    (B::float_mask_fill(x, is_high.clone(), LIMIT.into()), is_high)
}

/// `x * gate(x)`, for a gate that rises from 0 to 1. No infinity enters the product, where it would
/// make the value or the gradient NaN.
fn gated_by<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
    x: T,
    gate: impl Fn(&T) -> T,
) -> T {
    let (clamped, is_high) = saturated::<B, T>(x.clone());
    B::float_mask_where(B::float_mul(gate(&clamped), clamped), is_high, x)
}

/// Burn's `sigmoid` works in f32 on most backends. Its `log_sigmoid` keeps f64, but fails at -∞.
fn differentiable_sigmoid<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(x: T) -> T {
    if x.dtype() != DType::F64 {
        return B::sigmoid(x);
    }
    B::float_exp(B::log_sigmoid(saturated::<B, T>(x).0))
}
