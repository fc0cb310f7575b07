//! Checks a training step against stock Burn, and times both.

use std::time::Instant;

use burn::module::{ModuleVisitor, Param};
use burn::optim::{AdamWConfig, ModuleOptimizer};
use burn::prelude::*;
use burn::tensor::{FloatDType, Gradients};

use crate::data::Fallible;
use crate::model::{Batch, Classifier};
use crate::train::{self, BATCH_SIZE, EPSILON, LOSS_SCALE, RATE, WEIGHT_DECAY};
use crate::{Example, stock};

/// The first step allocates the optimiser's state, and is not timed.
const TIMED_STEPS: usize = 7;

type Loss<'a> = &'a dyn Fn(&Classifier, &Batch) -> Tensor<1>;

/// Every parameter's gradient, flattened.
struct Collector(Gradients, Vec<Tensor<1>>);

impl ModuleVisitor for Collector {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.1.extend(param.val().grad(&self.0).map(|grad| grad.flatten(0, D - 1)));
    }
}

/// The loss, and its gradient as one vector.
fn loss_and_gradient(model: &Classifier, loss: Tensor<1>) -> (f32, Tensor<1>) {
    let mut collector = Collector(loss.backward(), Vec::new());
    model.visit(&mut collector);
    (loss.into_scalar(), Tensor::cat(collector.1, 0))
}

/// Fails if stock Burn gives the model without dropout another loss or gradient. Otherwise it prints the
/// time of a step with dropout.
pub fn compare(
    without_dropout: Classifier,
    model: Classifier,
    examples: &[Example],
    dtype: FloatDType,
) -> Fallible<()> {
    let losses: [Loss<'_>; 3] = [
        &|model, batch| model.loss(batch, dtype) * LOSS_SCALE,
        &|model, batch| stock::plain_loss(model, batch) * LOSS_SCALE,
        &|model, batch| stock::unpadded_loss(model, batch) * LOSS_SCALE,
    ];
    // Each batch takes texts from all over the file. `pytorch.py` takes the same ones.
    let batch = |first: usize| {
        let texts = (0..BATCH_SIZE)
            .map(|at| &examples[(first + at * examples.len() / BATCH_SIZE) % examples.len()]);
        Batch::new(&texts.collect::<Vec<&Example>>(), &Device::flex())
    };
    let [ours, plain, unpadded] =
        losses.map(|loss| loss_and_gradient(&without_dropout, loss(&without_dropout, &batch(0))));
    let norm = |vector: Tensor<1>| vector.square().sum().sqrt().into_scalar::<f32>();
    let errors: [f32; 2] = [ours, unpadded].map(|(loss, gradient)| {
        let of_loss: f32 = (loss - plain.0).abs() / plain.0.max(1.0);
        of_loss + norm(gradient - plain.1.clone()) / norm(plain.1.clone()).max(f32::MIN_POSITIVE)
    });
    println!(
        "the loss and the gradient differ from plain burn::nn's by {:.1e} of their size",
        errors[0]
    );
    if !(errors[0] < if dtype == FloatDType::F32 { 1e-3 } else { 3e-2 } && errors[1] < 1e-3) {
        return Err("stock Burn gives another loss or gradient".into());
    }

    let burns = || {
        AdamWConfig::new()
            .with_epsilon((EPSILON * LOSS_SCALE) as f32)
            .with_weight_decay(WEIGHT_DECAY as f32)
            .init()
    };
    let mut runs: [(Classifier, ModuleOptimizer); 3] =
        [train::optimizer(), burns(), burns()].map(|optimizer| (model.clone(), optimizer));
    // They take turns, so that a busy machine slows all.
    let mut rounds: Vec<[f64; 3]> = Vec::new();
    for batch in (0..=TIMED_STEPS).map(batch) {
        rounds.push(std::array::from_fn(|at| {
            let ((model, optimizer), start) = (&mut runs[at], Instant::now());
            *model = train::step(model.clone(), losses[at](model, &batch), optimizer, RATE);
            1e3 * start.elapsed().as_secs_f64()
        }));
    }
    let [ours, plain, unpadded] = [0, 1, 2]
        .map(|at| rounds[1..].iter().map(|round| round[at]).sum::<f64>() / TIMED_STEPS as f64);
    println!(
        "a step takes {ours:.0} ms; plain burn::nn {plain:.0} ms; stock Burn without the padding {unpadded:.0} ms"
    );
    println!("training speed-up {:.2}", plain / ours);
    println!("over stock Burn without the padding {:.2}", unpadded / ours);
    Ok(())
}
