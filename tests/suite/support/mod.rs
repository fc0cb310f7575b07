//! The oracle, and the helpers that compare the layers with it.

pub mod differential;
pub mod floats;
pub mod graphs;
pub mod oracle;
pub mod random;
pub mod tensors;

use std::process::Command;

use burn::backend::Flex;
use burn::prelude::*;
use burn::tensor::{DType, TensorData, kind::Basic};

/// 0, 1, 2, ... in this shape.
pub fn r<const D: usize>(shape: [usize; D]) -> Tensor<D> {
    r_on(shape, &Device::default())
}

pub fn r_on<const D: usize>(shape: [usize; D], device: &Device) -> Tensor<D> {
    let values: Vec<f32> = (0..shape.iter().product()).map(|value: usize| value as f32).collect();
    Tensor::from_data(TensorData::new(values, shape), device)
}

/// The dtype, or one of its kind if the default device lacks it.
pub fn available(dtype: DType) -> DType {
    match dtype {
        _ if Device::default().supports_dtype(dtype) => dtype,
        _ if dtype.is_float() => DType::F32,
        _ => DType::I32,
    }
}

pub fn tracked<const D: usize>(shape: [usize; D]) -> Tensor<D> {
    r_on(shape, &Device::default().autodiff()).require_grad()
}

/// A loss whose gradient is 1, 2, 3, ...; all ones would hide most faults.
pub fn ramp_loss<const D: usize>(output: Tensor<D>) -> Tensor<1> {
    let ramp = (r_on(output.dims(), &output.device()) + 1).cast(output.dtype());
    (output * ramp).sum()
}

pub fn values<const D: usize, K: Basic>(tensor: Tensor<D, K>) -> Vec<f64> {
    tensor.into_data().iter::<f64>().collect()
}

#[track_caller]
pub fn assert_values<const D: usize, K: Basic>(
    tensor: Tensor<D, K>,
    shape: [usize; D],
    expected: &[i32],
) {
    assert_eq!(tensor.dims(), shape);
    assert_eq!(values(tensor), expected.iter().map(|&value| f64::from(value)).collect::<Vec<_>>());
}

#[track_caller]
pub fn assert_same<const D: usize>(ours: Tensor<D>, stock: Tensor<D>) {
    assert_eq!((ours.dims(), ours.dtype()), (stock.dims(), stock.dtype()));
    assert_eq!(values(ours), values(stock));
}

#[track_caller]
pub fn assert_error<T, E: std::fmt::Display>(result: Result<T, E>, words: &[&str]) {
    let message = result.err().expect("the call should fail").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

/// The address and the size of a CPU tensor's whole buffer.
pub fn buffer<const D: usize>(tensor: &Tensor<D>) -> (usize, usize) {
    let primitive = tensor.clone().try_into_primitive::<Flex>().unwrap();
    (primitive.bytes().as_ptr().addr(), primitive.bytes().len())
}

/// Runs the calling test's body in a process of its own, for state that all threads share.
/// `shell_setup` runs in a Unix shell first.
pub fn in_own_process(shell_setup: Option<&str>, body: impl FnOnce()) {
    const MARK: &str = "SHAPE_LAYERS_OWN_PROCESS";
    if std::env::var_os(MARK).is_some() {
        return body();
    }
    let program = std::env::current_exe().unwrap();
    let mut command = Command::new(&program);
    if let Some(setup) = shell_setup {
        command = Command::new("sh");
        command.arg("-c").arg(format!("{setup} && exec \"$0\" \"$@\"")).arg(program);
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let output = command.args(["--exact", &test]).env(MARK, "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && report.contains("1 passed"), "{report}");
}
