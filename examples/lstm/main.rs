//! Trains an LSTM that reads handwritten digits row by row.

#[path = "../common/mod.rs"]
mod common;
mod compare;
mod model;

use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn_shape_layers::ops;
use clap::Parser;

use common::{Classifier, data};
use model::Lstm;

const WIDTH: usize = 64;

/// Trains an LSTM written with Unstack, Split, Elementwise and Stack on handwritten digits.
#[derive(Parser)]
struct Options {
    /// Then check it against burn::nn::Lstm, and time a training step of each
    #[arg(long)]
    compare: bool,
}

#[derive(Module, Debug)]
struct Reader {
    lstm: Lstm,
    head: Linear,
}

impl Classifier for Reader {
    fn scores(&self, images: Tensor<3>) -> Tensor<2> {
        self.head.forward(ops::flatten::<3, 2, _>(self.lstm.forward(images), 1, 2))
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = Options::parse();
    let device = Device::default().autodiff();
    device.seed(0);
    let (train, test) = data::split();
    let batch = data::Batch::new(&test, &device.clone().without_autodiff());
    let reader = Reader {
        lstm: Lstm::new(8, WIDTH, &device),
        head: LinearConfig::new(8 * WIDTH, 10).init(&device),
    };
    let reader = common::train(reader, (train, test), 20, &device)?;
    println!("test accuracy {:.4}", batch.accuracy(reader.scores(batch.images.clone())));
    if options.compare {
        compare::run(WIDTH, &device);
    }
    Ok(())
}
