//! One step of Burn's `TransformerEncoder`, by `forward` and by `forward_fused`.

use burn::module::{ModuleMapper, Param};
use burn::nn::transformer::{
    TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput,
};
use burn::prelude::*;
use burn::tensor::{DType, Distribution};
use burn_shape_layers::prelude::*;

/// The batch's size and length, the width and the heads. The first is all-MiniLM-L6-v2's.
pub const SIZES: [[usize; 4]; 4] =
    [[16, 64, 384, 12], [32, 50, 128, 4], [4, 200, 256, 8], [4, 128, 768, 12]];

struct Cast(DType);

impl ModuleMapper for Cast {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let trains: bool = param.val().is_require_grad();
        param.map(|weight| {
            weight.set_require_grad(false).cast(self.0).detach().set_require_grad(trains)
        })
    }
}

/// Two layers with dropout, and a batch whose rows are padded by up to a half.
#[derive(Clone)]
pub struct EncoderStep {
    encoder: TransformerEncoder,
    input: Tensor<3>,
    mask_pad: Tensor<2, Bool>,
}

impl EncoderStep {
    /// Both contenders get weights in the input's dtype, as `forward` needs.
    pub fn new([batch, length, width, heads]: [usize; 4], dtype: DType, device: &Device) -> Self {
        let encoder: TransformerEncoder =
            TransformerEncoderConfig::new(width, 4 * width, heads, 2).init(device);
        let is_padding =
            |at: usize| 2 * batch * (at % length) >= length * (2 * batch - at / length);
        let mask_pad =
            TensorData::new((0..batch * length).map(is_padding).collect(), [batch, length]);
        Self {
            encoder: encoder.map(&mut Cast(dtype)),
            input: Tensor::random(
                [batch, length, width],
                Distribution::Normal(0.0, 1.0),
                (device, dtype),
            ),
            mask_pad: Tensor::from_data(mask_pad, device),
        }
    }

    pub fn output(&self, is_fused: bool) -> Tensor<3> {
        let (input, mask_pad) = (self.input.clone(), self.mask_pad.clone());
        match is_fused {
            true => self.encoder.forward_fused(input, Some(mask_pad), None),
            false => self.encoder.forward(TransformerEncoderInput::new(input).mask_pad(mask_pad)),
        }
    }

    /// The same in both contenders. A plain sum of a norm's output would have no gradient.
    pub fn loss(&self, is_fused: bool) -> Tensor<1> {
        (self.output(is_fused).cast(DType::F32) * self.input.clone().cast(DType::F32)).sum() * 0.01
    }
}
