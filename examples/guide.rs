//! The model of `docs/guide.md`: checks and times a training step after each of the guide's changes.

#[path = "minilm/src/adamw.rs"]
mod adamw;

use std::time::{Duration, Instant};

use burn::nn::transformer::{
    TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput,
};
use burn::nn::{Embedding, EmbeddingConfig, Linear, LinearConfig};
use burn::optim::{AdamWConfig, GradientsParams, ModuleOptimizer};
use burn::prelude::*;
use burn::tensor::{Distribution, activation::log_softmax};
use burn_shape_layers::prelude::*;

use Change::{Formulas, Fused, ShapeLayers, Stock, Unpadded};

const BATCH: usize = 32;
const LENGTH: usize = 48;
const WORDS: usize = 30_000;
const WIDTH: usize = 128;
const CLASSES: usize = 10;
const ROUNDS: usize = 21;

/// Each change keeps those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Change {
    Stock,
    Fused,
    Unpadded,
    Formulas,
    ShapeLayers,
}

const CHANGES: [Change; 5] = [Stock, Fused, Unpadded, Formulas, ShapeLayers];

#[derive(Module, Debug)]
struct Classifier {
    words: Embedding,
    encoder: TransformerEncoder,
    head: Linear,
}

impl Classifier {
    fn new(dropout: f64, device: &Device) -> Self {
        let encoder = TransformerEncoderConfig::new(WIDTH, 4 * WIDTH, 4, 2).with_dropout(dropout);
        Self {
            words: EmbeddingConfig::new(WORDS, WIDTH).init(device),
            encoder: encoder.init(device),
            head: LinearConfig::new(2 * WIDTH, CLASSES).init(device),
        }
    }

    fn loss(&self, ids: Tensor<2, Int>, labels: Tensor<2, Int>, change: Change) -> Tensor<1> {
        let mask_pad: Tensor<2, Bool> = ids.clone().equal_elem(0);
        let x: Tensor<3> = match change {
            ShapeLayers => self.words.weight.val().taken(0, ids),
            _ => self.words.forward(ids),
        };
        let without_padding = |x: Tensor<3>| x.mask_fill(mask_pad.clone().unsqueeze_dim(2), 0.0);
        let x: Tensor<3> = match change {
            Stock => without_padding(
                self.encoder.forward(TransformerEncoderInput::new(x).mask_pad(mask_pad.clone())),
            ),
            Fused => without_padding(self.encoder.forward_fused(x, Some(mask_pad.clone()), None)),
            _ => self.encoder.forward_unpadded(x, mask_pad),
        };
        let features: Tensor<2> = match change {
            ShapeLayers => {
                let first: Tensor<2> = ops::index(x.clone(), 1, 0);
                ops::concat([first, reduce!(x, "b t d -> b d", ReduceOp::Mean)], 1)
            }
            _ => Tensor::cat(vec![x.clone().slice(s![.., 0]), x.mean_dim(1)], 2).squeeze_dim(1),
        };
        -log_softmax(self.head.forward(features), 1).gather(1, labels).mean()
    }
}

fn optimizer(change: Change) -> ModuleOptimizer {
    match change >= Formulas {
        true => adamw::FusedAdamW::new(1e-5, 1e-4).into(),
        false => AdamWConfig::new().with_epsilon(1e-5).with_weight_decay(1e-4).init(),
    }
}

/// Random texts of every length up to `LENGTH`, so that half of the batch is padding, and their labels.
fn batch(device: &Device) -> [Tensor<2, Int>; 2] {
    let random = |shape: [usize; 2], start: usize, end: usize| {
        Tensor::<2, Int>::random(shape, Distribution::Uniform(start as f64, end as f64), device)
    };
    let is_padding = |at: usize| at % LENGTH * BATCH >= (at / LENGTH + 1) * LENGTH;
    let mask_pad = TensorData::new((0..BATCH * LENGTH).map(is_padding).collect(), [BATCH, LENGTH]);
    let ids: Tensor<2, Int> = random([BATCH, LENGTH], 1, WORDS);
    [ids.mask_fill(Tensor::from_data(mask_pad, device), 0), random([BATCH, 1], 0, CLASSES)]
}

fn main() {
    let device: Device = Device::flex().autodiff();
    let [ids, labels] = batch(&device);

    let without_dropout = Classifier::new(0.0, &device);
    let gradient = |change: Change| {
        let grads = without_dropout.loss(ids.clone(), labels.clone(), change).backward();
        without_dropout.words.weight.grad(&grads).expect("the embedding is trained")
    };
    for change in CHANGES {
        let is_same: bool = gradient(change).all_close(gradient(Stock), Some(1e-3), Some(1e-6));
        assert!(is_same, "{change:?} changes the gradient");
    }

    // They take turns, so that a busy machine slows all.
    let mut runs = CHANGES.map(|change| (Classifier::new(0.1, &device), optimizer(change)));
    let mut times: [Vec<Duration>; 5] = Default::default();
    for (at, change) in CHANGES.into_iter().enumerate().cycle().take(ROUNDS * CHANGES.len()) {
        let ((model, optimizer), start) = (&mut runs[at], Instant::now());
        let grads = model.loss(ids.clone(), labels.clone(), change).backward();
        *model = optimizer.step(1e-4, model.clone(), GradientsParams::from_grads(grads, model));
        times[at].push(start.elapsed());
    }
    let medians: [f64; 5] =
        times.map(|mut steps| steps.select_nth_unstable(ROUNDS / 2).1.as_secs_f64());
    for (change, median) in CHANGES.iter().zip(medians) {
        println!(
            "{:14}{:6.1} ms {:5.2}×",
            format!("{change:?}"),
            1e3 * median,
            medians[0] / median
        );
    }
}
