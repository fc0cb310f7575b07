//! Who makes a block's moves: the layers, stock Burn, or nobody.

use std::cell::{Cell, RefCell};

use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::NoCheckpointing};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops};
use burn::backend::flex::FlexTensor;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Autodiff, AutodiffBackend, Flex};
use burn::prelude::*;

pub enum By {
    Ours,
    Stock,
    /// The ceiling: each move gives dense tensors that were made ahead, and so does its gradient.
    Nobody {
        made: RefCell<Vec<Ahead>>,
        next: Cell<usize>,
    },
}

pub struct Ahead {
    outputs: Vec<FlexTensor>,
    gradients: Vec<FlexTensor>,
}

type Taped = FloatTensor<Autodiff<Flex>>;

/// A tape entry that gives its parents these gradients, whatever its own is.
#[derive(Debug)]
struct Gives<const N: usize>([FlexTensor; N]);

impl<const N: usize> Backward<Flex, N> for Gives<N> {
    type State = ();

    fn backward(self, ops: Ops<(), N>, grads: &mut Gradients, _: &mut Checkpointer) {
        grads.consume::<Flex>(&ops.node);
        for (parent, grad) in ops.parents.into_iter().zip(self.0) {
            parent.into_iter().for_each(|parent| grads.register::<Flex>(parent.id, grad.clone()));
        }
    }
}

fn entry<const N: usize>(
    parents: [&Taped; N],
    gradients: [FlexTensor; N],
    output: FlexTensor,
) -> Taped {
    Gives(gradients)
        .prepare::<NoCheckpointing>(parents.map(Taped::node))
        .compute_bound()
        .stateless(output)
}

fn copied<const D: usize>(tensor: &Tensor<D>) -> FlexTensor {
    FlexTensor::from_data(tensor.to_data())
}

impl By {
    pub fn nobody() -> Self {
        Self::Nobody { made: RefCell::default(), next: Cell::default() }
    }

    /// Begins a step.
    pub fn rewind(&self) {
        if let Self::Nobody { next, .. } = self {
            next.set(0);
        }
    }

    pub fn many<const D: usize, const D2: usize>(
        &self,
        inputs: Vec<Tensor<D>>,
        ours: impl FnOnce(Vec<Tensor<D>>) -> Vec<Tensor<D2>>,
        stock: impl FnOnce(Vec<Tensor<D>>) -> Vec<Tensor<D2>>,
    ) -> Vec<Tensor<D2>> {
        let (mut made, at) = match self {
            Self::Ours => return ours(inputs),
            Self::Stock => return stock(inputs),
            Self::Nobody { made, next } => (made.borrow_mut(), next.replace(next.get() + 1)),
        };
        if at == made.len() {
            let outputs = stock(inputs.clone()).iter().map(copied).collect();
            made.push(Ahead { outputs, gradients: inputs.iter().map(copied).collect() });
        }
        let outputs = made[at].outputs.iter().cloned();
        if !inputs[0].device().is_autodiff() {
            return outputs.map(Tensor::from_primitive::<Flex>).collect();
        }
        let token = FlexTensor::from_data([0f32].into());
        let link = |hub: Taped, (input, gradient): (Tensor<D>, &FlexTensor)| {
            let input = input.try_into_primitive::<Autodiff<Flex>>().unwrap();
            entry([&hub, &input], [token.clone(), gradient.clone()], token.clone())
        };
        let hub = inputs
            .into_iter()
            .zip(&made[at].gradients)
            .fold(Autodiff::<Flex>::from_inner(token.clone()), link);
        outputs
            .map(|output| {
                Tensor::from_primitive::<Autodiff<Flex>>(entry([&hub], [token.clone()], output))
            })
            .collect()
    }

    pub fn one<const D: usize, const D2: usize>(
        &self,
        input: Tensor<D>,
        ours: impl FnOnce(Tensor<D>) -> Tensor<D2>,
        stock: impl FnOnce(Tensor<D>) -> Tensor<D2>,
    ) -> Tensor<D2> {
        self.many(vec![input], |mut x| vec![ours(x.remove(0))], |mut x| vec![stock(x.remove(0))])
            .remove(0)
    }
}
