//! Tape entries with one input and one output.

use alloc::{sync::Arc, vec};
use core::marker::PhantomData;

use burn::backend::autodiff::NodeId;
use burn::backend::autodiff::checkpoint::{
    base::Checkpointer, retro_forward::RetroForward, state::BackwardStates,
    strategy::CheckpointStrategy,
};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, unary};
use burn::backend::{Autodiff, AutodiffBackend, TensorMetadata};
use burn::tensor::Shape;

use super::in_backward;
use crate::backend::moves::{Moved, Moves, Primitive, cut_gradient};
use crate::plan::{Dims, Partition};

#[derive(Clone, Debug)]
pub(super) enum Unary {
    Identity,
    Reshape(Dims),
    Dense,
    Cut(Arc<Partition>, usize),
}

impl Unary {
    fn forward<B: Moves>(&self, input: Primitive<B>) -> Moved<B> {
        match self {
            Self::Identity => Ok(input),
            Self::Reshape(shape) => B::reshape(input, shape),
            Self::Dense => B::dense(input),
            Self::Cut(partition, piece) => B::cut(input, partition, *piece),
        }
    }

    fn backward<B: Moves>(&self, grad: Primitive<B>, input: &[usize]) -> Moved<B> {
        match self {
            Self::Identity | Self::Dense => Ok(grad),
            Self::Reshape(_) => B::reshape(grad, input),
            Self::Cut(partition, piece) => {
                let mut grads = vec![None; partition.count()];
                grads[*piece] = Some(grad);
                cut_gradient::<B>(grads, partition)
            }
        }
    }
}

/// Lets gradient checkpointing make an output again instead of keeping it.
#[derive(Debug)]
struct Replay<B>(Unary, NodeId, PhantomData<B>);

impl<B: Moves> RetroForward for Replay<B> {
    fn forward(&self, states: &mut BackwardStates, output: NodeId) {
        let input = states.get_state::<Primitive<B>>(&self.1);
        states.save(output, in_backward(self.0.forward::<B>(input)));
    }
}

/// Puts `output`, which `op` made from `input`, on the tape with the rule `backward`.
pub(super) fn replayable<B: Moves, C: CheckpointStrategy>(
    backward: impl Backward<B, 1, State = ()>,
    op: Unary,
    input: &Primitive<Autodiff<B, C>>,
    output: Primitive<B>,
) -> Primitive<Autodiff<B, C>> {
    let replay = Replay::<B>(op, input.id(), PhantomData);
    backward
        .prepare::<C>([input.node()])
        .memory_bound()
        .retro_forward(replay)
        .parents([input])
        .stateless(output)
}

#[derive(Debug)]
struct UnaryBackward(Unary, Shape);

impl<B: Moves> Backward<B, 1> for UnaryBackward {
    type State = ();

    fn backward(self, ops: Ops<(), 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        unary::<B, _>(ops.parents, ops.node, grads, |grad| {
            in_backward(self.0.backward::<B>(grad, &self.1))
        });
    }
}

pub(super) fn record<B: Moves, C: CheckpointStrategy>(
    input: Primitive<Autodiff<B, C>>,
    op: Unary,
) -> Moved<Autodiff<B, C>> {
    if !input.is_tracked() {
        return op.forward::<B>(input.into_primitive()).map(Autodiff::<B, C>::from_inner);
    }
    let output = op.forward::<B>(input.primitive().clone())?;
    let backward = UnaryBackward(op.clone(), input.shape());
    Ok(match op {
        // Replaying this would keep the parent buffer, which the caller wants to let go.
        Unary::Dense => Backward::<B, 1>::prepare::<C>(backward, [input.node()])
            .compute_bound()
            .stateless(output),
        view => replayable::<B, C>(backward, view, &input, output),
    })
}
