//! An LSTM written with Unstack, Split and Stack.

use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::activation::sigmoid;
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
    pub fn forward(&self, input: Tensor<3>) -> Tensor<3> {
        let mut hidden =
            Tensor::zeros([input.dims()[0], self.from_hidden.weight.dims()[0]], &input.device());
        let mut cell = hidden.clone();
        // One product serves all the steps. That pays only because its gradient is joined once.
        let steps: Vec<Tensor<2>> = self.steps.forward(self.from_input.forward(input));
        self.sequence.forward(steps.into_iter().map(|step| {
            let gates = self.gates.forward_array(step + self.from_hidden.forward(hidden.clone()));
            let [input, forget, output, candidate] = gates.map(ops::contiguous);
            cell = sigmoid(forget) * cell.clone() + sigmoid(input) * candidate.tanh();
            hidden = sigmoid(output) * cell.clone().tanh();
            hidden.clone()
        }))
    }
}
