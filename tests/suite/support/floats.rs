//! Arithmetic on the host in f64, and float tensors with known values.

use std::f64::consts::{PI, SQRT_2};

use burn::prelude::*;
use burn::tensor::DType;
use fastrand::Rng;
use half::{bf16, f16};

use super::{available, tensors::strided, values};

pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

pub fn silu(x: f64) -> f64 {
    x * sigmoid(x)
}

pub fn gelu(x: f64) -> f64 {
    x * (1.0 + libm::erf(x / SQRT_2)) / 2.0
}

pub fn gelu_tanh(x: f64) -> f64 {
    x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh()) / 2.0
}

pub fn relu(x: f64) -> f64 {
    x.max(0.0)
}

/// The dtype, or f32 if the default device lacks it or its functions.
pub fn computable(dtype: DType) -> DType {
    let is_gpu =
        burn_shape_layers::backend_path(&Device::default()) == burn_shape_layers::BackendPath::Gpu;
    if is_gpu && dtype == DType::F64 { DType::F32 } else { available(dtype) }
}

pub fn any_float(rng: &mut Rng) -> DType {
    computable(rng.choice([DType::F32, DType::F32, DType::F16, DType::BF16, DType::F64]).unwrap())
}

/// The relative error of one rounding, and of the arithmetic before it.
pub fn tolerances(dtype: DType) -> [f64; 2] {
    match dtype {
        DType::F16 => [1e-3, 2e-5],
        DType::BF16 => [8e-3, 2e-5],
        DType::F64 => [1e-15, 1e-12],
        _ => [2e-7, 2e-5],
    }
}

/// Values with a shape, which broadcast.
#[derive(Clone, Debug)]
pub struct Floats {
    pub shape: Vec<usize>,
    pub items: Vec<f64>,
}

impl Floats {
    pub fn position(&self, index: &[usize]) -> usize {
        self.shape.iter().zip(index).fold(0, |flat, (&len, &at)| flat * len + at % len)
    }

    pub fn at(&self, index: &[usize]) -> f64 {
        self.items[self.position(index)]
    }
}

/// Every index of a shape, in row-major order.
pub fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![vec![]], |indices, &len| {
        indices
            .iter()
            .flat_map(|index| (0..len).map(move |at| [&index[..], &[at]].concat()))
            .collect()
    })
}

/// Numbers from -2 to 2, but not 0, in a random layout.
pub fn floats<const D: usize>(rng: &mut Rng, shape: &[usize], dtype: DType) -> (Tensor<D>, Floats) {
    fn number(rng: &mut Rng) -> f64 {
        (0.01 + 2.0 * rng.f64()) * if rng.bool() { 1.0 } else { -1.0 }
    }
    type Codec = (fn(&mut Rng) -> u64, fn(u64) -> f64);
    let (bits, value): Codec = match dtype {
        DType::F16 => (
            |rng| f16::from_f64(number(rng)).to_bits().into(),
            |bits| f16::from_bits(bits as u16).into(),
        ),
        DType::BF16 => (
            |rng| bf16::from_f64(number(rng)).to_bits().into(),
            |bits| bf16::from_bits(bits as u16).into(),
        ),
        DType::F64 => (|rng| number(rng).to_bits(), f64::from_bits),
        _ => {
            (|rng| (number(rng) as f32).to_bits().into(), |bits| f32::from_bits(bits as u32).into())
        }
    };
    let (tensor, array) = strided(rng, shape, dtype, bits);
    (tensor, Floats { shape: shape.into(), items: array.items.into_iter().map(value).collect() })
}

/// The shape with some of its axes of length 1.
pub fn thinned(rng: &mut Rng, shape: &[usize]) -> Vec<usize> {
    shape.iter().map(|&len| if rng.u8(..4) == 0 { 1 } else { len }).collect()
}

/// Each expected value comes with the size of the numbers that it was computed from.
#[track_caller]
pub fn assert_near<const D: usize>(
    found: Tensor<D>,
    shape: &[usize],
    dtype: DType,
    expected: &[(f64, f64)],
) {
    assert_eq!((&found.dims()[..], found.dtype()), (shape, dtype));
    let [rounding, arithmetic] = tolerances(dtype);
    for (at, (found, &(expected, size))) in values(found).into_iter().zip(expected).enumerate() {
        let allowed = rounding * expected.abs() + arithmetic * size;
        assert!(
            (found - expected).abs() <= allowed,
            "element {at} is {found}, not {expected}, in {dtype:?}"
        );
    }
}

/// The tensor in its own layout, on an autodiff device.
pub fn on_tape<const D: usize>(tensor: Tensor<D>, device: &Device) -> Tensor<D> {
    let mut tensor = tensor.autodiff().into_dispatch();
    tensor.autodiff = Tensor::<1>::zeros([1], device).into_dispatch().autodiff;
    Tensor::from_dispatch(tensor)
}

/// A loss whose gradient is `weight`. Burn's own arithmetic fails on some empty tensors.
pub fn weighed<const D: usize>(output: Tensor<D>, weight: Tensor<D>) -> Tensor<1> {
    use burn_shape_layers::ops;
    let one = Tensor::<1>::ones([1], (&output.device(), output.dtype()));
    let flat = |x: Tensor<D>| ops::concat([ops::flatten(x, 0, -1), one.clone()], 0);
    (flat(output) * flat(weight)).sum()
}
