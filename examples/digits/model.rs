//! A small network with all four core layers, each behind trainable weights.

use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::{Dropout, DropoutConfig, Linear, LinearConfig, PaddingConfig2d};
use burn::prelude::*;
use burn::tensor::activation::relu;
use burn::tensor::{FloatDType, module::conv2d, ops::ConvOptions};
use burn_shape_layers::prelude::*;

use crate::common::Classifier;

#[derive(Module, Debug)]
pub struct Model {
    row_mixer: Linear,
    add_channel: ExpandDimsLayer,
    edges: Conv2d,
    strokes: Conv2d,
    skip: ConcatLayer,
    crop: SliceLayer,
    flatten: ReshapeLayer,
    dropout: Dropout,
    head: Linear,
    /// The dtype of the activations. The weights and the loss stay in f32.
    #[module(skip)]
    dtype: FloatDType,
}

impl Model {
    pub fn new(dtype: FloatDType, device: &Device) -> Self {
        let conv = |channels| {
            Conv2dConfig::new(channels, [3, 3]).with_padding(PaddingConfig2d::Same).init(device)
        };
        Self {
            row_mixer: LinearConfig::new(8, 8).init(device),
            add_channel: ExpandDimsLayerConfig::new(vec![1]).init(),
            edges: conv([1, 16]),
            strokes: conv([16, 32]),
            skip: ConcatLayerConfig::new(1).init(),
            // The outer columns are nearly always blank.
            crop: SliceLayerConfig::ranges(s![.., .., .., 1..7]).init(),
            flatten: ReshapeLayerConfig::new(vec![0, -1]).init(),
            dropout: DropoutConfig::new(0.3).init(),
            head: LinearConfig::new(48 * 8 * 6, 10).init(device),
            dtype,
        }
    }
}

/// A 3 × 3 convolution and its ReLU, in the input's dtype. The gradients of the weights are in f32.
fn convolve(layer: &Conv2d, input: Tensor<4>) -> Tensor<4> {
    let dtype: FloatDType = input.dtype().into();
    let bias: Option<Tensor<1>> = layer.bias.as_ref().map(|bias| bias.val().converted(dtype));
    relu(conv2d(
        input,
        layer.weight.val().converted(dtype),
        bias,
        ConvOptions::new([1; 2], [1; 2], [1; 2], 1),
    ))
}

impl Classifier for Model {
    fn scores(&self, images: Tensor<3>) -> Tensor<2> {
        let images: Tensor<3> = images.converted(self.dtype);
        let mixed: Tensor<3> = images.clone() + self.row_mixer.forward_fused(images);
        let edges: Tensor<4> = convolve(&self.edges, self.add_channel.forward(mixed));
        let both: Tensor<4> = self.skip.forward([edges.clone(), convolve(&self.strokes, edges)]);
        let features: Tensor<2> = self.flatten.forward(self.crop.forward(both));
        self.head.forward_fused(self.dropout.forward_fused(features)).converted(FloatDType::F32)
    }
}
