//! AdamW as one formula, which reads each weight, gradient and moment once.

use burn::optim::{AdaptiveMomentumState, LearningRate, Optimizer};
use burn::prelude::*;
use burn_shape_layers::prelude::*;

const BETAS: [f64; 2] = [0.9, 0.999];

/// `ModuleOptimizer::from` makes it what a training loop or Burn's `Learner` takes.
#[derive(Clone)]
pub struct FusedAdamW(Elementwise<7, 3>);

impl FusedAdamW {
    /// The settings are those of Burn's `AdamWConfig`, with its default betas.
    pub fn new(epsilon: f64, weight_decay: f64) -> Self {
        Self(Elementwise::new(
            |[weight, grad, mean, square, rate, mean_correction, square_correction]| {
                let mean: Term = mean * BETAS[0] + grad * (1.0 - BETAS[0]);
                let square: Term = square * BETAS[1] + grad.square() * (1.0 - BETAS[1]);
                let step: Term = mean * (rate * mean_correction)
                    / ((square * square_correction).sqrt() + epsilon);
                [weight * (1.0 - rate * weight_decay) - step, mean, square]
            },
        ))
    }
}

impl Optimizer for FusedAdamW {
    type State<const D: usize> = AdaptiveMomentumState<D>;

    fn step<const D: usize>(
        &self,
        rate: LearningRate,
        weight: Tensor<D>,
        grad: Tensor<D>,
        state: Option<Self::State<D>>,
    ) -> (Tensor<D>, Option<Self::State<D>>) {
        let time: usize = state.as_ref().map_or(1, |state| state.time + 1);
        let (mean, square) = state.map(|state| (state.moment_1, state.moment_2)).unzip();
        let corrections: [f64; 2] = BETAS.map(|beta| 1.0 / (1.0 - beta.powf(time as f64)));
        let [weight, mean, square] =
            self.0.apply((weight, grad, mean, square, rate, corrections[0], corrections[1]));
        (weight, Some(AdaptiveMomentumState::new(time, mean, square)))
    }

    fn to_device<const D: usize>(state: Self::State<D>, device: &Device) -> Self::State<D> {
        state.to_device(device)
    }
}
