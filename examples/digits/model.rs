//! A small network with all four core layers, each behind trainable weights.

use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::{Dropout, DropoutConfig, Linear, LinearConfig, PaddingConfig2d};
use burn::prelude::*;
use burn::tensor::activation::relu;
use burn::tensor::{DType, FloatDType};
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
    /// The dtype of what flows through the shape layers. The weights stay in f32.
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

impl Classifier for Model {
    fn scores(&self, images: Tensor<3>) -> Tensor<2> {
        let mixed = images.clone() + self.row_mixer.forward(images);
        let images: Tensor<4> = self.add_channel.forward(mixed.cast(self.dtype));
        let edges = relu(self.edges.forward(images.cast(DType::F32)));
        let strokes = relu(self.strokes.forward(edges.clone()));
        let both = self.skip.forward([edges.cast(self.dtype), strokes.cast(self.dtype)]);
        let features: Tensor<2> = self.flatten.forward(self.crop.forward(both));
        self.head.forward(self.dropout.forward(features.cast(DType::F32)))
    }
}
