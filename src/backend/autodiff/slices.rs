//! The tape nodes of slices and splits. Their gradient takes time in the size of the slices, and
//! not in the size of the tensor for each slice.
//!
//! Take `a = x[0..2]` and `b = x[2..5]`. Each is a slice node, whose parent is a writer node, whose
//! parent is `x`. A slice node only queues its gradient. Burn runs its tape by depth, so both have
//! done that before any writer runs. The first writer then joins both gradients into the gradient
//! of `x`, and any other writer finds the queue empty.
//!
//! Adding each slice into the gradient that Burn holds would need `Gradients::remove`. That takes
//! the tensor itself, and so would keep its values alive.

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

use super::slice_sum::write_out;
use super::{Recompute, Replay, TapeTensor, in_backward};
use crate::backend::{InnerBackend, Outputs, Primitive};
use crate::plan::{ShapeOp, Window};

/// The gradients of a tensor's slices, each with the window that it belongs to.
type Queue<B> = SpinMutex<Vec<(Window, Primitive<B>)>>;

/// Names a backward pass, by the address of its gradients, and a tensor.
type QueueKey = (usize, NodeId);

/// The queues that wait for their writers. The writers own them, so a panic leaves none behind.
static QUEUES: SpinMutex<BTreeMap<QueueKey, Weak<dyn Any + Send + Sync>>> =
    SpinMutex::new(BTreeMap::new());

#[derive(Clone, Debug)]
struct WriterNode<B: InnerBackend> {
    queue: Arc<Queue<B>>,
    /// `None` for a distributed parameter, which must get one gradient from each of its writers.
    shared_by: Option<NodeId>,
}

impl<B: InnerBackend> WriterNode<B> {
    fn key(&self, grads: &Gradients) -> Option<QueueKey> {
        Some((core::ptr::from_ref(grads).addr(), self.shared_by?))
    }

    /// The queue that another writer of this tensor has begun in this backward pass, or else this
    /// writer's queue.
    fn current_queue(&self, grads: &Gradients) -> Arc<Queue<B>> {
        let Some(key) = self.key(grads) else { return self.queue.clone() };
        let mut queues = QUEUES.lock();
        let begun = queues.get(&key).and_then(|queue| queue.upgrade()?.downcast().ok());
        begun.unwrap_or_else(|| {
            queues.insert(key, Arc::<Queue<B>>::downgrade(&self.queue));
            self.queue.clone()
        })
    }
}

impl<B: InnerBackend> Backward<B, 1> for WriterNode<B> {
    type State = ();

    fn backward(self, ops: Ops<(), 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        let queue = core::mem::take(&mut *self.queue.lock());
        if let ([Some(input)], false) = (ops.parents, queue.is_empty()) {
            self.key(grads).map(|key| QUEUES.lock().remove(&key));
            grads.register::<B>(input.id, in_backward(write_out::<B>(queue)));
        }
    }
}

#[derive(Debug)]
struct SliceNode<B: InnerBackend>(WriterNode<B>, Arc<ShapeOp>, usize);

impl<B: InnerBackend> Backward<B, 1> for SliceNode<B> {
    type State = ();

    fn backward(self, ops: Ops<(), 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        let Self(writer, plan, output) = self;
        let piece =
            (plan.window(output).expect("a slice has windows"), grads.consume::<B>(&ops.node));
        writer.current_queue(grads).lock().push(piece);
    }
}

/// Puts the pieces of a tracked input on the tape.
pub(super) fn record<B: InnerBackend, C: CheckpointStrategy>(
    plan: Arc<ShapeOp>,
    input: &TapeTensor<B, C>,
    pieces: Outputs<Primitive<B>>,
) -> impl Iterator<Item = TapeTensor<B, C>> {
    let new_writer = move || {
        let shared_by = (!Autodiff::<B, C>::is_distributed(input)).then(|| input.id());
        let writer = WriterNode::<B> { queue: Arc::default(), shared_by };
        (
            writer.clone(),
            record_view::<B, C>(writer, Replay::Identity, input, input.primitive().clone()),
        )
    };
    // A backward pass uses up its nodes, and only a leaf outlives it. So only a leaf's pieces can
    // each have their own backward pass, and need a writer each.
    let common = (!Autodiff::<B, C>::float_is_require_grad(input)).then(new_writer);
    let record_piece = move |(output, piece)| {
        let (writer, entry) = common.clone().unwrap_or_else(new_writer);
        let step = Replay::Shape(plan.clone(), output);
        record_view::<B, C>(SliceNode(writer, plan.clone(), output), step, &entry, piece)
    };
    pieces.into_iter().enumerate().map(record_piece)
}

fn record_view<B: InnerBackend, C: CheckpointStrategy>(
    node: impl Backward<B, 1, State = ()>,
    step: Replay,
    input: &TapeTensor<B, C>,
    output: Primitive<B>,
) -> TapeTensor<B, C> {
    let node = node.prepare::<C>([input.node()]).memory_bound();
    node.retro_forward(Recompute::<B>::new::<C>(step, [input].into_iter()))
        .parents([input])
        .stateless(output)
}
