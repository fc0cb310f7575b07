//! The gradient of all the slices and splits of one tensor, in time linear in their sizes.
//!
//! Each piece is a spoke on a hub, and each hub hangs on the tensor. Burn runs its tape by
//! depth, so all of a tensor's spokes run before any of its hubs. The spokes put their
//! gradients on one pile, also those of different calls, and one hub writes the pile out.
//!
//! Adding each piece into the gradient that Burn holds would need `Gradients::remove`, which
//! takes the tensor itself and so would keep its values alive.

use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::any::Any;

use burn::backend::autodiff::NodeId;
use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::CheckpointStrategy};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops};
use burn::backend::ops::FloatTensorOps;
use burn::backend::{Autodiff, AutodiffBackend};
use spin::mutex::SpinMutex;

use super::pieces::write_out;
use super::{Taped, in_backward, replayable};
use crate::backend::{Mover, Outputs, Primitive};
use crate::plan::{Move, Window};

/// Gradients of windows of one tensor.
type Pile<B> = SpinMutex<Vec<(Window, Primitive<B>)>>;

/// A backward pass, by the address of its gradients, and a tensor.
type Key = (usize, NodeId);

/// The piles that wait for their hubs. The hubs own them, so a panic leaves none behind.
static PILES: SpinMutex<BTreeMap<Key, Weak<dyn Any + Send + Sync>>> =
    SpinMutex::new(BTreeMap::new());

#[derive(Clone, Debug)]
struct Hub<B: Mover> {
    pile: Arc<Pile<B>>,
    /// `None` for a distributed parameter, which must get one gradient from each of its hubs.
    shared_by: Option<NodeId>,
}

impl<B: Mover> Hub<B> {
    fn key(&self, grads: &Gradients) -> Option<Key> {
        Some((core::ptr::from_ref(grads).addr(), self.shared_by?))
    }

    /// The pile that another hub of the tensor has begun in this pass, or else its own.
    fn current_pile(&self, grads: &Gradients) -> Arc<Pile<B>> {
        let Some(key) = self.key(grads) else { return self.pile.clone() };
        let mut piles = PILES.lock();
        let begun = piles.get(&key).and_then(|pile| pile.upgrade()?.downcast().ok());
        begun.unwrap_or_else(|| {
            piles.insert(key, Arc::<Pile<B>>::downgrade(&self.pile));
            self.pile.clone()
        })
    }
}

impl<B: Mover> Backward<B, 1> for Hub<B> {
    type State = ();

    fn backward(self, ops: Ops<(), 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        let pile = core::mem::take(&mut *self.pile.lock());
        if let ([Some(input)], false) = (ops.parents, pile.is_empty()) {
            self.key(grads).map(|key| PILES.lock().remove(&key));
            grads.register::<B>(input.id, in_backward(write_out::<B>(pile)));
        }
    }
}

#[derive(Debug)]
struct Spoke<B: Mover>(Hub<B>, Arc<Move>, usize);

impl<B: Mover> Backward<B, 1> for Spoke<B> {
    type State = ();

    fn backward(self, ops: Ops<(), 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        let Self(hub, plan, output) = self;
        let piece =
            (plan.window(output).expect("a cut has windows"), grads.consume::<B>(&ops.node));
        hub.current_pile(grads).lock().push(piece);
    }
}

/// Puts the pieces of a tracked input on the tape.
pub(super) fn record<B: Mover, C: CheckpointStrategy>(
    plan: Arc<Move>,
    input: &Taped<B, C>,
    pieces: Outputs<Primitive<B>>,
) -> Outputs<Taped<B, C>> {
    let new_hub = || {
        let shared_by = (!Autodiff::<B, C>::is_distributed(input)).then(|| input.id());
        let hub = Hub::<B> { pile: Arc::default(), shared_by };
        (hub.clone(), replayable::<B, C>(hub, None, input, input.primitive().clone()))
    };
    // A backward pass uses up its entries. Only a leaf outlives that, so only its pieces can
    // each have a pass of their own, and need a hub each.
    let common = (!Autodiff::<B, C>::float_is_require_grad(input)).then(new_hub);
    let spoke = |(output, piece)| {
        let (hub, entry) = common.clone().unwrap_or_else(new_hub);
        let made_by = Some((plan.clone(), output));
        replayable::<B, C>(Spoke(hub, plan.clone(), output), made_by, &entry, piece)
    };
    pieces.into_iter().enumerate().map(spoke).collect()
}
