//! Wires a U-Net from built-in nodes, trains it on handwritten digits, saves it, reloads it
//! without its code, and serves it.

mod common;

use burn::nn::activation::SiLU;
use burn::nn::conv::{Conv2dConfig, ConvTranspose2dConfig};
use burn::nn::pool::MaxPool2dConfig;
use burn::nn::{GroupNormConfig, LinearConfig, PaddingConfig2d};
use burn::prelude::*;
use burn_shape_layers::prelude::*;

use common::{Classifier, data};

fn block(channels: [usize; 2], device: &Device) -> Result<Graph, GraphError> {
    Graph::chain("batch channels height width")
        .then(Conv2dConfig::new(channels, [3, 3]).with_padding(PaddingConfig2d::Same).init(device))
        .then(GroupNormConfig::new(4, channels[1]).init(device))
        .then(SiLU)
        .build()
}

fn wire(device: &Device) -> Result<Graph, GraphError> {
    let up = ConvTranspose2dConfig::new([32, 16], [2, 2]).with_stride([2, 2]);
    let pool = ReduceLayerConfig::new("b c (h 2) (w 2) -> b (c h w)", ReduceOp::Mean);
    Graph::builder()
        .input("image", "batch 8 8")
        .node("channel", ExpandDimsLayerConfig::new(vec![1]), ["image"])
        .node("fine", block([1, 16], device)?, ["channel"])
        .node("down", MaxPool2dConfig::new([2, 2]).init(), ["fine"])
        .node("coarse", block([16, 32], device)?, ["down"])
        .node("up", up.init(device), ["coarse"])
        .node("skip", ConcatLayerConfig::new(1), ["fine", "up"])
        .node("mixed", block([32, 16], device)?, ["skip"])
        .node("residual", Operator::add(), ["fine", "mixed"])
        .node("pooled", pool, ["residual"])
        .node("scores", LinearConfig::new(16 * 4 * 4, 10).init(device), ["pooled"])
        .build()
}

impl Classifier for Graph {
    fn scores(&self, images: Tensor<3>) -> Tensor<2> {
        self.forward(images)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::default();
    device.seed(0);
    let taped = device.clone().autodiff();
    let graph = wire(&taped)?;
    println!("{graph}\n\n{}", graph.to_mermaid());

    let (train, test) = data::split();
    let folder = tempfile::tempdir()?;
    common::train(graph, (train, test.clone()), 8, &taped)?.save(&folder)?;

    let mut session = Graph::load(&folder, &device)?.session();
    let mut serve = |rows: &[data::Row]| {
        let batch = data::Batch::new(rows, &device);
        session.set_input("image", batch.images.clone())?;
        session.run()?;
        Ok::<_, GraphError>(batch.accuracy(session.output("scores")?))
    };
    for size in [1, 7] {
        println!("reloaded, on a batch of {size}: accuracy {:.2}", serve(&test[..size])?);
    }
    println!("test accuracy {:.4}", serve(&test)?);
    Ok(())
}
