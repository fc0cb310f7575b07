//! The layers on Burn's remote backend, and under its multi-device training.

use approx::assert_relative_eq;
use burn::data::dataloader::{DataLoaderBuilder, batcher::Batcher};
use burn::data::dataset::InMemDataset;
use burn::nn::{Initializer, Linear, LinearConfig};
use burn::optim::AdamConfig;
use burn::prelude::*;
use burn::train::{
    ExecutionStrategy, InferenceStep, Learner, MultiDeviceOptim, RegressionOutput,
    SupervisedTraining, TrainOutput, TrainStep, TrainingStrategy,
};
use burn_shape_layers::prelude::*;

mod server;
use server::remote_device;

/// From `[batch, 12]` to `[batch, 20]`, through every kind of shape operation.
fn every_layer(x: Tensor<2>) -> Tensor<2> {
    let grid: Tensor<3> = ops::reshape(x, &[0, 3, 4]);
    let rows: Vec<Tensor<2>> = ops::unstack(ops::slice(grid, s![.., .., ..;-1]), 1);
    let stacked: Tensor<3> = ops::stack(rows.into_iter().rev(), -1);
    let widened: Tensor<4> = ops::expand_dims(ops::permute(stacked, &[0, 2, 1]), &[1]);
    let flat: Tensor<2> = ops::flatten(ops::squeeze::<4, 3, _>(widened, &[1]), 1, 2);
    let mixed: Tensor<2> = ops::rearrange(flat, "b (i j) -> b (j i)", &[("i", 2)]);
    let frames: Tensor<3> =
        mixed.rolled(&[5], &[1]).padded(&[(1, -1)], Padding::Reflect).unfolded(1, 4, 2);
    let mixed: Tensor<2> = frames.folded(1, 2);
    let [head, empty, _unused, tail] =
        SplitLayerConfig::sizes(1, vec![5, 0, 2, 5]).init().forward_array(mixed);
    ops::concat([ops::repeat(tail, "b c -> b (c 3)", &[]), empty, head], 1)
}

fn wave(rows: usize, columns: usize, device: &Device) -> Tensor<2> {
    let values = (0..rows * columns).map(|at| ((at * at) as f32).sin()).collect();
    Tensor::from_data(TensorData::new(values, [rows, columns]), device)
}

#[test]
fn a_remote_device_gives_the_local_values_and_gradients() {
    let remote = remote_device();
    assert_eq!(backend_path(&remote), BackendPath::Stock);
    let [local, remote] = [Device::flex(), remote].map(|device| {
        let device = device.autodiff();
        let x = wave(3, 12, &device).require_grad();
        let y = every_layer(x.clone());
        let grads = (y.clone() * wave(3, 20, &device)).sum().backward();
        [y, x.grad(&grads).unwrap()].map(|tensor| tensor.into_data().iter().collect::<Vec<f32>>())
    });
    assert_eq!(local[0], remote[0]);
    assert_relative_eq!(local[1][..], remote[1][..], epsilon = 1e-6);
}

/// Its only weights lie before the layers, so it learns through their gradients or not at all.
#[derive(Module, Debug)]
struct Model {
    weights: Linear,
}

impl InferenceStep for Model {
    type Input = Tensor<2>;
    type Output = RegressionOutput;

    fn step(&self, x: Tensor<2>) -> RegressionOutput {
        let (output, target) = (every_layer(self.weights.forward(x.clone())), every_layer(x));
        RegressionOutput::new((output.clone() - target.clone()).square().mean(), output, target)
    }
}

impl TrainStep for Model {
    type Input = Tensor<2>;
    type Output = RegressionOutput;

    fn step(&self, x: Tensor<2>) -> TrainOutput<RegressionOutput> {
        let output = InferenceStep::step(self, x);
        TrainOutput::new(self, output.loss.backward(), output)
    }
}

struct Rows;

impl Batcher<usize, Tensor<2>> for Rows {
    fn batch(&self, rows: Vec<usize>, device: &Device) -> Tensor<2> {
        let all = wave(64, 12, device);
        ops::concat(rows.into_iter().map(|row| ops::slice(all.clone(), row..row + 1)), 0)
    }
}

#[test]
fn a_model_trains_on_two_devices() {
    let devices = vec![remote_device().autodiff(), remote_device().autodiff()];
    let weights = LinearConfig::new(12, 12).with_initializer(Initializer::Zeros).init(&devices[0]);
    let loss = |model: &Model| -> f32 {
        InferenceStep::step(model, wave(64, 12, &model.weights.weight.device())).loss.into_scalar()
    };
    let model = Model { weights };
    let before = loss(&model);

    let loader =
        || DataLoaderBuilder::new(Rows).batch_size(8).build(InMemDataset::new((0..64).collect()));
    let strategy = ExecutionStrategy::multi(devices, MultiDeviceOptim::OptimMainDevice);
    let logs = tempfile::tempdir().unwrap();
    let result = SupervisedTraining::new(logs.path(), loader(), loader())
        .with_training_strategy(TrainingStrategy::Default(strategy))
        .with_application_logger(None)
        .num_epochs(15)
        .launch(Learner::new(model, AdamConfig::new().init(), 0.05));
    assert!(result.error.is_none(), "{:?}", result.error);
    let after = loss(&result.model);
    assert!(after < before / 50.0, "the loss went from {before} to {after}");
}
