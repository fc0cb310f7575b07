//! An LSTM written with Unstack, Split and Stack.

use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::{activation::sigmoid, module::linear};
use burn_shape_layers::prelude::*;

/// The gates lie side by side in one matrix: input, forget, output and cell.
#[derive(Module, Debug)]
pub struct Lstm {
    pub from_input: Linear,
    pub from_hidden: Linear,
    steps: UnstackLayer,
    gates: SplitLayer,
    sequence: StackLayer,
}

impl Lstm {
    pub fn new(inputs: usize, width: usize, device: &Device) -> Self {
        Self {
            from_input: LinearConfig::new(inputs, 4 * width).init(device),
            from_hidden: LinearConfig::new(width, 4 * width).with_bias(false).init(device),
            steps: UnstackLayerConfig::new(1).init(),
            gates: SplitLayerConfig::chunks(1, 4).init(),
            sequence: StackLayerConfig::new(1).init(),
        }
    }

    /// From `[batch, steps, inputs]` to `[batch, steps, width]`.
    ///
    /// It uses tanh(x) / 2 = sigmoid(2x) - 1/2. So the cell gate's weights are doubled, one
    /// sigmoid serves all four gates, and the loop carries half of each state.
    pub fn forward(&self, input: Tensor<3>) -> Tensor<3> {
        let (width, device) = (self.from_hidden.weight.dims()[0], input.device());
        let scale = Tensor::<1>::from_floats([1, 1, 1, 2], &device);
        let scale = repeat!(scale, "gate -> (gate width)", width = width);
        let scaled = |linear: &Linear| linear.weight.val() * scale.clone().unsqueeze();
        let bias = self.from_input.bias.as_ref().map(|bias| bias.val() * scale.clone());
        let from_half_hidden = scaled(&self.from_hidden) * 2;

        let mut half_hidden = Tensor::zeros([input.dims()[0], width], &device);
        let mut half_cell = half_hidden.clone();
        // One product serves all the steps. That pays only because its gradient is joined once.
        let steps: Vec<Tensor<2>> =
            self.steps.forward(linear(input, scaled(&self.from_input), bias));
        let halves: Tensor<3> = self.sequence.forward(steps.into_iter().map(|step| {
            let gates = sigmoid(half_hidden.clone().matmul(from_half_hidden.clone()) + step);
            let [input, forget, output, candidate] = self.gates.forward_array(gates);
            half_cell = forget * half_cell.clone() + input * (candidate - 0.5);
            half_hidden = output * (sigmoid(half_cell.clone() * 4) - 0.5);
            half_hidden.clone()
        }));
        halves * 2
    }
}
