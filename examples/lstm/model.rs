//! An LSTM written with Unstack, Split, Elementwise and Stack.

use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn_shape_layers::prelude::*;

/// The gates lie side by side in one matrix: input, forget, output and cell.
#[derive(Module, Debug)]
pub struct Lstm {
    pub from_input: Linear,
    pub from_hidden: Linear,
    steps: UnstackLayer,
    cell: Elementwise<5, 2>,
    sequence: StackLayer,
}

impl Lstm {
    pub fn new(inputs: usize, width: usize, device: &Device) -> Self {
        Self {
            from_input: LinearConfig::new(inputs, 4 * width).init(device),
            from_hidden: LinearConfig::new(width, 4 * width).with_bias(false).init(device),
            steps: UnstackLayerConfig::new(1).init(),
            cell: Elementwise::new(|[input, forget, output, candidate, state]| {
                let state = forget.sigmoid() * state + input.sigmoid() * candidate.tanh();
                [output.sigmoid() * state.tanh(), state]
            }),
            sequence: StackLayerConfig::new(1).init(),
        }
    }

    /// From `[batch, steps, inputs]` to `[batch, steps, width]`.
    pub fn forward(&self, input: Tensor<3>) -> Tensor<3> {
        let mut hidden =
            Tensor::zeros([input.dims()[0], self.from_hidden.weight.dims()[0]], &input.device());
        let mut state = hidden.clone();
        // One product serves all the steps. That pays only because its gradient is joined once.
        let steps: Vec<Tensor<2>> = self.steps.forward(self.from_input.forward(input));
        self.sequence.forward(steps.into_iter().map(|step| {
            let gates = hidden.clone().matmul(self.from_hidden.weight.val()) + step;
            let [input, forget, output, candidate] = gates.chunked(1);
            [hidden, state] = self.cell.forward([input, forget, output, candidate, state.clone()]);
            hidden.clone()
        }))
    }
}
