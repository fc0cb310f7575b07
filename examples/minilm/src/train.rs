//! The training loop and the test.

use burn::optim::{GradientsParams, ModuleOptimizer};
use burn::prelude::*;
use burn::tensor::FloatDType;
use indicatif::{ProgressBar, ProgressStyle};

use crate::Example;
use crate::adamw::FusedAdamW;
use crate::data::Fallible;
use crate::model::{Batch, Classifier};

pub const BATCH_SIZE: usize = 32;
pub const DROPOUT: f64 = 0.1;
pub const RATE: f64 = 3e-4;
pub const EPSILON: f64 = 1e-8;
pub const WEIGHT_DECAY: f64 = 0.01;
const WARM_UP_STEPS: usize = 30;
/// Many gradients are too small for f16, so the loss is multiplied by this. Adam divides a gradient by its
/// own size, so only its epsilon must be scaled to match.
pub const LOSS_SCALE: f64 = 256.0;

pub fn optimizer() -> ModuleOptimizer {
    ModuleOptimizer::from(FusedAdamW::new(EPSILON * LOSS_SCALE, WEIGHT_DECAY))
}

/// The model after one step down the gradient of this loss.
pub fn step(
    model: Classifier,
    loss: Tensor<1>,
    optimizer: &mut ModuleOptimizer,
    rate: f64,
) -> Classifier {
    let grads = GradientsParams::from_grads(loss.backward(), &model);
    optimizer.step(rate, model, grads)
}

/// Returns the model after its last epoch, ready for inference. The rate rises at first, and then falls
/// linearly to 0.
pub fn train(
    mut model: Classifier,
    examples: &[Example],
    epochs: usize,
    dtype: FloatDType,
) -> Fallible<Classifier> {
    let steps: usize = epochs * examples.len().div_ceil(BATCH_SIZE);
    let warm_up: usize = WARM_UP_STEPS.min(steps.div_ceil(10));
    let style = ProgressStyle::with_template("{wide_bar} step {pos} of {len}, {eta} left, {msg}")?;
    let progress: ProgressBar = ProgressBar::new(steps as u64).with_style(style);
    let (device, mut optimizer, mut rng) =
        (Device::flex(), optimizer(), fastrand::Rng::with_seed(0));
    let (mut order, mut done): (Vec<&Example>, usize) = (examples.iter().collect(), 0);
    for epoch in 1..=epochs {
        rng.shuffle(&mut order);
        let mut total: f64 = 0.0;
        for batch in order.chunks(BATCH_SIZE) {
            let loss: Tensor<1> = model.loss(&Batch::new(batch, &device), dtype);
            let value: f64 = loss.clone().into_scalar();
            if !value.is_finite() {
                return Err(format!("the loss is {value} at step {done}").into());
            }
            let share: f64 = f64::min(
                (done + 1) as f64 / warm_up as f64,
                (steps - done) as f64 / (steps + 1 - warm_up) as f64,
            );
            model = step(model, loss * LOSS_SCALE, &mut optimizer, RATE * share);
            (total, done) = (total + value * batch.len() as f64, done + 1);
            progress.set_message(format!("loss {value:.3}"));
            progress.inc(1);
        }
        let (loss, seconds): (f64, u64) =
            (total / examples.len() as f64, progress.elapsed().as_secs());
        progress.suspend(|| println!("epoch {epoch}: mean loss {loss:.3}, after {seconds} s"));
    }
    progress.finish_and_clear();
    Ok(model.valid())
}

/// The share of the examples whose label gets the highest score.
pub fn accuracy(model: &Classifier, examples: Vec<Example>, dtype: FloatDType) -> f64 {
    let right = |examples: &[Example]| -> i64 {
        let batch = Batch::new(&examples.iter().collect::<Vec<&Example>>(), &Device::flex());
        model.scores(&batch, dtype).argmax(1).equal(batch.labels).int().sum().into_scalar()
    };
    examples.chunks(BATCH_SIZE).map(right).sum::<i64>() as f64 / examples.len() as f64
}
