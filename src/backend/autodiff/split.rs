//! The one-pass gradient of a split.
//!
//! A tape entry has one output, so a split is a hub on the input and a spoke for each piece.
//! Each spoke leaves its gradient in a slot. The hub runs after them all, and joins the slots.

use alloc::{sync::Arc, vec, vec::Vec};

use burn::backend::Autodiff;
use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::CheckpointStrategy};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops};
use spin::mutex::SpinMutex;

use super::in_backward;
use super::unary::{Unary, replayable};
use crate::backend::moves::{Moves, Primitive, cut_gradient};
use crate::plan::Partition;

type Slots<B> = Arc<SpinMutex<Vec<Option<Primitive<B>>>>>;

#[derive(Debug)]
struct Hub<B: Moves>(Slots<B>, Arc<Partition>);

impl<B: Moves> Backward<B, 1> for Hub<B> {
    type State = ();

    fn backward(self, ops: Ops<(), 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        // The hub is reached only through a spoke, so at least one slot is filled.
        let slots = self.0.lock().iter_mut().map(Option::take).collect();
        if let [Some(input)] = ops.parents {
            grads.register::<B>(input.id, in_backward(cut_gradient::<B>(slots, &self.1)));
        }
    }
}

#[derive(Debug)]
struct Spoke<B: Moves>(Slots<B>, usize);

impl<B: Moves> Backward<B, 1> for Spoke<B> {
    type State = ();

    fn backward(self, ops: Ops<(), 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        let grad = grads.consume::<B>(&ops.node);
        self.0.lock()[self.1] = Some(grad);
    }
}

/// Puts the pieces of a tracked input on the tape.
pub(super) fn record<B: Moves, C: CheckpointStrategy>(
    input: Primitive<Autodiff<B, C>>,
    pieces: Vec<Primitive<B>>,
    partition: &Partition,
) -> Vec<Primitive<Autodiff<B, C>>> {
    let partition = Arc::new(partition.clone());
    let slots: Slots<B> = Arc::new(SpinMutex::new(vec![None; pieces.len()]));
    let hub = Hub::<B>(slots.clone(), partition.clone());
    let hub = replayable::<B, C>(hub, Unary::Identity, &input, input.primitive().clone());
    let spoke = |(index, piece)| {
        let cut = Unary::Cut(partition.clone(), index);
        replayable::<B, C>(Spoke::<B>(slots.clone(), index), cut, &hub, piece)
    };
    pieces.into_iter().enumerate().map(spoke).collect()
}
