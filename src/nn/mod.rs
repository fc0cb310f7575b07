//! Faster forward passes for Burn's own modules. Each is this crate's layers and formulas around Burn's
//! matrix product, so a model keeps its struct, its config and its checkpoints.

mod attention;
mod encoder;
mod formulas;
mod layers;
mod matmul;
mod rows;
mod unpad;

use alloc::format;

use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::{DType, Tensor, kind::Basic};

use crate::error::{Cause, LayerError};
use crate::{BackendPath, backend_path};
pub use attention::FusedAttention;
pub use encoder::FusedEncoder;
pub use layers::FusedForward;
#[cfg(feature = "std")]
pub(crate) use layers::epsilon;
pub use unpad::Unpad;

/// Whether the module's own `forward` should run. Only the CPU has a kernel for a formula; elsewhere its
/// steps take more launches than Burn's code. But that code needs elements, and weights in the input's
/// dtype.
fn burn_is_faster<const D: usize>(module: &impl Module, input: &Tensor<D>) -> bool {
    struct SameDType(DType, bool);

    impl ModuleVisitor for SameDType {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.1 &= match param.base().dtype() {
                DType::QFloat(_) => self.0 == DType::F32,
                dtype => dtype == self.0,
            };
        }
    }

    if backend_path(&input.device()) == BackendPath::Cpu || input.dims().contains(&0) {
        return false;
    }
    let mut visitor = SameDType(input.dtype(), true);
    module.visit(&mut visitor);
    visitor.1
}

/// Refuses an input unless this axis has one of the `allowed` lengths. `what` names the input.
fn check_axis<const D: usize, K: Basic>(
    (layer, what): (&str, &str),
    input: &Tensor<D, K>,
    axis: usize,
    allowed: &[usize],
) -> Result<(), LayerError> {
    let shape: [usize; D] = input.dims();
    if allowed.contains(&shape[axis]) {
        return Ok(());
    }
    let problem = format!("but must have length {} in {what}", allowed[0]);
    Err(LayerError::new(
        layer.into(),
        Cause::AxisLength { axis, len: shape[axis], problem },
        Some(&shape),
    ))
}

/// Refuses an input whose last axis or device is not that of the module's `weight`, whose first axis has
/// the input's width.
fn check_input<const D: usize, const W: usize>(
    layer: &str,
    input: &Tensor<D>,
    weight: &Param<Tensor<W>>,
) -> Result<(), LayerError> {
    let weight: Tensor<W> = weight.base();
    check_axis((layer, "the input"), input, D - 1, &weight.dims()[..1])?;
    if input.device() != weight.device() {
        let [input, weights] =
            [input.device(), weight.device()].map(|device| format!("{device:?}"));
        return Err(LayerError::new(layer.into(), Cause::WeightsDevice { input, weights }, None));
    }
    Ok(())
}
