//! `forward_fused` for the modules that take one tensor.

use burn::module::{Content, DisplaySettings, ModuleDisplay, Param};
use burn::nn::activation::Activation;
use burn::nn::transformer::PositionWiseFeedForward;
use burn::nn::{Dropout, Gelu, LayerNorm, Linear, RmsNorm};
use burn::tensor::{DType, Tensor, module::linear};

use super::formulas::{self, FusedActivation, Norm, Product, probability};
use super::matmul::matmul;
use super::rows::{AllTokens, Rows};
use super::{burn_is_faster, check_input};
use crate::error::{LayerError, or_panic};
use crate::{Gate, ops};

/// A faster `forward` for Burn's `Linear`, `LayerNorm`, `RmsNorm`, `Dropout`, `Gelu` and
/// `PositionWiseFeedForward`.
///
/// Values and gradients are those of `forward`, and every setting of the module is honoured. An f16 or
/// bf16 input with f32 weights runs in the input's dtype, and the weights get f32 gradients. The gain is
/// on the CPU: on other devices this calls `forward`, unless the dtypes are mixed.
///
/// ```
/// use burn::{nn::LinearConfig, prelude::*, tensor::DType};
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let linear = LinearConfig::new(8, 4).init(&device);
/// let x = Tensor::<3>::ones([2, 5, 8], &device);
/// assert!(linear.forward_fused(x.clone()).all_close(linear.forward(x.clone()), None, Some(1e-6)));
/// assert_eq!(linear.forward_fused(x.cast(DType::F16)).dtype(), DType::F16);
/// ```
pub trait FusedForward {
    /// The module's `forward`, with the arithmetic around each matrix product in one kernel.
    ///
    /// # Panics
    /// Where `try_forward_fused` returns an error.
    #[track_caller]
    fn forward_fused<const D: usize>(&self, input: Tensor<D>) -> Tensor<D> {
        or_panic(self.try_forward_fused(input))
    }

    /// `forward_fused`, with an error in place of a panic.
    fn try_forward_fused<const D: usize>(&self, input: Tensor<D>) -> Result<Tensor<D>, LayerError>;
}

impl FusedForward for Linear {
    fn try_forward_fused<const D: usize>(&self, input: Tensor<D>) -> Result<Tensor<D>, LayerError> {
        check_input("Linear", &input, &self.weight)?;
        if burn_is_faster(self, &input) {
            return Ok(self.forward(input));
        }
        project(self, input)
    }
}

impl FusedForward for LayerNorm {
    fn try_forward_fused<const D: usize>(&self, input: Tensor<D>) -> Result<Tensor<D>, LayerError> {
        check_input("LayerNorm", &input, &self.gamma)?;
        if burn_is_faster(self, &input) {
            return Ok(self.forward(input));
        }
        formulas::layer_norm(input, self.into())
    }
}

impl FusedForward for RmsNorm {
    fn try_forward_fused<const D: usize>(&self, input: Tensor<D>) -> Result<Tensor<D>, LayerError> {
        check_input("RmsNorm", &input, &self.gamma)?;
        if burn_is_faster(self, &input) {
            return Ok(self.forward(input));
        }
        formulas::rms_norm(input, self.gamma.val(), self.epsilon)
    }
}

impl FusedForward for Dropout {
    fn try_forward_fused<const D: usize>(&self, input: Tensor<D>) -> Result<Tensor<D>, LayerError> {
        if burn_is_faster(self, &input) {
            return Ok(self.forward(input));
        }
        Product(input, None).activated(FusedActivation::Identity, probability(self))
    }
}

impl FusedForward for Gelu {
    fn try_forward_fused<const D: usize>(&self, input: Tensor<D>) -> Result<Tensor<D>, LayerError> {
        if burn_is_faster(self, &input) {
            return Ok(self.forward(input));
        }
        Product(input, None).activated(FusedActivation::of_gelu(self), 0.0)
    }
}

impl FusedForward for PositionWiseFeedForward {
    fn try_forward_fused<const D: usize>(&self, input: Tensor<D>) -> Result<Tensor<D>, LayerError> {
        check_input("PositionWiseFeedForward", &input, &self.linear_inner.weight)?;
        if burn_is_faster(self, &input) {
            return Ok(self.forward(input));
        }
        let tokens = AllTokens(input.dims());
        tokens.to_batch(feed_forward(self, tokens.to_rows(input)?, &tokens)?.finished()?)
    }
}

/// A whole `Linear`, in the input's dtype.
pub(super) fn project<const D: usize>(
    layer: &Linear,
    input: Tensor<D>,
) -> Result<Tensor<D>, LayerError> {
    let tokens = AllTokens(input.dims());
    tokens.to_batch(product(layer, tokens.to_rows(input)?)?.finished()?)
}

/// A `Linear` on rows, in their dtype.
pub(super) fn product(layer: &Linear, rows: Tensor<2>) -> Result<Product<2>, LayerError> {
    check_input("Linear", &rows, &layer.weight)?;
    let weight: Tensor<2> = match (layer.weight.val(), rows.dtype()) {
        (weight, dtype) if weight.dtype() == dtype => weight,
        // Burn multiplies by a quantized weight without unpacking all of it.
        (weight, DType::F32) if matches!(weight.dtype(), DType::QFloat(_)) => weight,
        (weight, dtype) => ops::try_cast(weight, dtype.into())?,
    };
    let output: Tensor<2> = matmul(rows, weight, |rows, weight| linear(rows, weight, None))?;
    Ok(Product(output, layer.bias.as_ref().map(Param::val)))
}

pub(super) fn feed_forward<const D: usize>(
    module: &PositionWiseFeedForward,
    rows: Tensor<2>,
    tokens: &impl Rows<D>,
) -> Result<Product<2>, LayerError> {
    let (inner, dropout): (Product<2>, f64) =
        (product(&module.linear_inner, rows)?, probability(&module.dropout));
    let hidden: Tensor<2> = match FusedActivation::of(&module.activation) {
        Some(function) => inner.activated(function, dropout)?,
        None => Product(activate(&module.activation, inner.finished()?, tokens)?, None)
            .activated(FusedActivation::Identity, dropout)?,
    };
    product(&module.linear_outer, hidden)
}

/// An activation that is no [`FusedActivation`]. Those with weights may have another dtype than the rows.
fn activate<const D: usize>(
    activation: &Activation,
    rows: Tensor<2>,
    tokens: &impl Rows<D>,
) -> Result<Tensor<2>, LayerError> {
    match activation {
        Activation::SwiGlu(unit) => {
            let gate: Tensor<2> = product(&unit.linear_inner, rows.clone())?.finished()?;
            ops::try_gate(gate, product(&unit.linear_outer, rows)?.finished()?, Gate::Silu)
        }
        // It may have a slope for each index of the batch's axis 1.
        Activation::PRelu(prelu) => {
            let dtype: DType = rows.dtype();
            let batch: Tensor<D> = tokens.to_batch(rows)?.cast(prelu.alpha.base().dtype());
            tokens.to_rows(prelu.forward(batch).cast(dtype))
        }
        _ => Ok(activation.forward(rows)),
    }
}

impl From<&LayerNorm> for Norm {
    fn from(norm: &LayerNorm) -> Self {
        Self {
            gain: norm.gamma.val(),
            bias: norm.beta.as_ref().map(Param::val),
            epsilon: epsilon(norm),
        }
    }
}

/// The field is private, but is among the attributes that the module offers for display.
pub(crate) fn epsilon(norm: &LayerNorm) -> f64 {
    let content = norm.custom_content(Content::new(DisplaySettings::new()));
    let mut attributes = content.into_iter().flat_map(|content| content.attributes);
    let value = attributes
        .find(|attribute| attribute.name == "epsilon")
        .and_then(|attribute| attribute.value.parse().ok());
    value.expect("LayerNorm shows its epsilon")
}
