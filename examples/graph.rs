//! Wires a graph with two inputs, trains it on handwritten digits, and serves it by name.

mod common;

use burn::nn::conv::Conv2dConfig;
use burn::nn::{LinearConfig, Relu};
use burn::prelude::*;
use burn_shape_layers::prelude::*;

use common::{Classifier, data};

fn wire(device: &Device) -> Result<Graph, GraphError> {
    Graph::builder()
        .input("image", [-1, 8, 8])
        .input("ink", [-1, 16])
        .node("channel", ExpandDimsLayerConfig::new(vec![1]), ["image"])
        .node("conv", Conv2dConfig::new([1, 24], [3, 3]).init(device), ["channel"])
        .node("edges", Relu, ["conv"])
        .node("flat", FlattenLayerConfig::new(), ["edges"])
        .node("features", ConcatLayerConfig::new(1), ["flat", "ink"])
        .node("hidden", LinearConfig::new(24 * 6 * 6 + 16, 64).init(device), ["features"])
        .node("active", Relu, ["hidden"])
        .node("scores", LinearConfig::new(64, 10).init(device), ["active"])
        .output("scores")
        .build()
}

/// The mean brightness of each row and of each column.
fn ink(images: Tensor<3>) -> Tensor<2> {
    ops::concat([1, 2].map(|axis| ops::flatten(images.clone().mean_dim(axis), 1, 2)), 1)
}

impl Classifier for Graph {
    fn scores(&self, images: Tensor<3>) -> Tensor<2> {
        self.forward((images.clone(), ink(images)))
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::default();
    device.seed(0);
    let taped = device.clone().autodiff();
    let graph = wire(&taped)?;
    println!("{graph}\n\n{}", graph.to_mermaid());

    let (train, test) = data::split();
    let batch = data::Batch::new(&test, &device);
    let mut session = common::train(graph, (train, test), 12, &taped)?.session();

    session.set_input("image", batch.images.clone())?;
    session.set_input(session.input_index("ink")?, ink(batch.images.clone()))?;
    session.run()?;
    println!("test accuracy {:.4}", batch.accuracy(session.output("scores")?));
    Ok(())
}
