//! A formula's functions of one value, in Burn's operations.

use core::f64::consts::FRAC_1_SQRT_2;

use burn::backend::{TensorMetadata, get_device_settings};
use burn::tensor::DType;

use super::super::tensor::UniformBackend;
use crate::formula::Op;

/// Burn's own `gelu` has the gradient of `gelu_tanh` on most backends, so it is spelled out.
pub(super) fn function<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(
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
        Op::Abs => B::float_abs(x),
        Op::Square => square(&x),
        Op::Recip => B::float_recip(x),
        Op::Log1p => log1p::<B, T>(x, taped),
        Op::Softplus => softplus::<B, T>(x, taped),
        Op::Sin => B::float_sin(x),
        Op::Cos => B::float_cos(x),
        Op::Erf => B::float_erf(x),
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
        _ => unreachable!("{op:?} is no function of one value"),
    }
}

/// A shader computes Burn's `log1p` as `log(1 + x)`, which loses a small `x`. So that takes a series.
fn log1p<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(x: T, taped: bool) -> T {
    if taped || x.dtype() == DType::F64 {
        return B::float_log1p(x);
    }
    let bools = get_device_settings::<B>(&x.device()).bool_dtype;
    let is_small: T = B::float_lower_elem(B::float_abs(x.clone()), 0.0625.into(), bools);
    let s: T = B::float_div(x.clone(), B::float_add_scalar(x.clone(), 2.0.into()));
    let third: T = B::float_mul_scalar(B::float_mul(s.clone(), s.clone()), (2.0 / 3.0).into());
    B::float_mask_where(
        B::float_log1p(x),
        is_small,
        B::float_mul(B::float_add_scalar(third, 2.0.into()), s),
    )
}

/// `max(x, 0) + log1p(exp(-|x|))`. Spelled with one mask, it also has the right gradient at 0.
fn softplus<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>>(x: T, taped: bool) -> T {
    let is_negative: T = B::float_lower_elem(
        x.clone(),
        0.0.into(),
        get_device_settings::<B>(&x.device()).bool_dtype,
    );
    let exponent: T = B::float_mask_where(B::float_neg(x.clone()), is_negative.clone(), x.clone());
    B::float_add(
        B::float_mask_fill(x, is_negative, 0.0.into()),
        log1p::<B, T>(B::float_exp(exponent), taped),
    )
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
