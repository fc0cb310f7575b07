//! Checks the LSTM against Burn's own, and times a training step of each.

use std::time::Instant;

use approx::assert_relative_eq;
use burn::module::Param;
use burn::nn::{self, GateController, LstmConfig};
use burn::optim::{GradientsParams, SgdConfig};
use burn::prelude::*;
use burn::tensor::Distribution;
use burn_shape_layers::ops;

use crate::model::Lstm;

const BATCH: usize = 32;
const ROUNDS: usize = 7;

fn gates(lstm: &mut nn::Lstm) -> [&mut GateController; 4] {
    let forget = lstm.forget_gate.as_mut().expect("it is on by default");
    [&mut lstm.input_gate, forget, &mut lstm.output_gate, &mut lstm.cell_gate]
}

fn quarter<const D: usize>(weights: &Param<Tensor<D>>, gate: usize) -> Param<Tensor<D>> {
    Param::from_tensor(
        ops::contiguous(ops::chunk(weights.val().detach(), -1, 4).remove(gate)).detach(),
    )
}

fn with_same_weights(ours: &Lstm, device: &Device) -> nn::Lstm {
    let [inputs, widths] = ours.from_input.weight.dims();
    let mut stock = LstmConfig::new(inputs, widths / 4, false).init(device);
    for (at, gate) in gates(&mut stock).into_iter().enumerate() {
        gate.input_transform.weight = quarter(&ours.from_input.weight, at);
        gate.input_transform.bias = ours.from_input.bias.as_ref().map(|bias| quarter(bias, at));
        gate.hidden_transform.weight = quarter(&ours.from_hidden.weight, at);
    }
    stock
}

#[track_caller]
fn assert_close<const D: usize>(ours: Tensor<D>, stock: Tensor<D>) {
    let scale: f32 = stock.clone().abs().max().into_scalar();
    assert!(scale > 0.0, "zeros would agree with anything");
    assert_relative_eq!(
        (ours - stock).abs().max().into_scalar::<f32>() / scale,
        0.0,
        epsilon = 1e-3
    );
}

fn check(ours: &Lstm, stock: &mut nn::Lstm, input: Tensor<3>) {
    let inputs = [(); 2].map(|()| input.clone().detach().require_grad());
    let outputs = [ours.forward(inputs[0].clone()), stock.forward(inputs[1].clone(), None).0];
    assert_close(outputs[0].clone().detach(), outputs[1].clone().detach());

    let upstream = outputs[0].random_like(Distribution::Normal(0.0, 1.0));
    let [our_grads, stock_grads] =
        outputs.map(|output| (output * upstream.clone()).sum().backward());
    assert_close(inputs[0].grad(&our_grads).unwrap(), inputs[1].grad(&stock_grads).unwrap());
    let gates = gates(stock).map(|gate| [&gate.input_transform, &gate.hidden_transform]);
    for (side, linear) in [&ours.from_input, &ours.from_hidden].into_iter().enumerate() {
        let weights = gates.map(|gate| gate[side].weight.grad(&stock_grads).unwrap());
        assert_close(linear.weight.grad(&our_grads).unwrap(), ops::concat(weights, 1));
        if let Some(bias) = &linear.bias {
            let biases =
                gates.map(|gate| gate[side].bias.as_ref().unwrap().grad(&stock_grads).unwrap());
            assert_close(bias.grad(&our_grads).unwrap(), ops::concat(biases, 0));
        }
    }
}

/// The seconds for a forward pass, a backward pass and an update.
fn step<M: Module>(model: &M, forward: impl Fn(&M) -> Tensor<3>, device: &Device) -> f64 {
    let start = Instant::now();
    let grads = GradientsParams::from_grads(forward(model).square().mean().backward(), model);
    let _updated = SgdConfig::new().init().step(0.01, model.clone(), grads);
    device.sync().expect("the device works");
    start.elapsed().as_secs_f64()
}

/// Stock Burn's time over ours. An input has a gradient whenever weights come before it.
fn speed_up(ours: &Lstm, steps: usize, input_gradient: bool, device: &Device) -> f64 {
    let mut stock = with_same_weights(ours, device);
    let shape = [BATCH, steps, ours.from_input.weight.dims()[0]];
    let values = Tensor::random(shape, Distribution::Default, device);
    check(ours, &mut stock, values.clone());
    let input = || values.clone().detach().set_require_grad(input_gradient);
    let round = |_| {
        (
            step(ours, |ours| ours.forward(input()), device),
            step(&stock, |stock| stock.forward(input(), None).0, device),
        )
    };
    let times: (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
    let [ours, stock] = [times.0, times.1].map(|mut times| {
        times.sort_by(f64::total_cmp);
        1e3 * times[ROUNDS / 2]
    });
    let (with, ratio) = (if input_gradient { "with" } else { "without" }, stock / ours);
    println!(
        "{steps} steps, {with} the input's gradient: {ours:.1} ms against {stock:.1} ms, ratio {ratio:.2}"
    );
    ratio
}

pub fn run(width: usize, device: &Device) {
    println!("A training step against burn::nn::Lstm, each after checking outputs and gradients:");
    let ours = Lstm::new(width, width, device);
    speed_up(&ours, 512, false, device);
    speed_up(&ours, 28, true, device);
    println!("speed-up {:.2}", speed_up(&ours, 512, true, device));
}
