//! The tape entries of a pass. They keep only the inputs that its gradient reads.
//!
//! An entry has one output. So several outputs each hang on one common entry, and leave their
//! gradients for it. Burn runs its tape by depth, so that entry comes after them all.

use alloc::{sync::Arc, vec::Vec};
use core::marker::PhantomData;

use burn::backend::autodiff::NodeId;
use burn::backend::autodiff::checkpoint::{
    base::Checkpointer, retro_forward::RetroForward, state::BackwardStates,
    strategy::CheckpointStrategy,
};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::{Autodiff, AutodiffBackend, TensorMetadata};
use spin::mutex::SpinMutex;

use super::{Taped, in_backward};
use crate::backend::{Emit, Mover, Outputs, Primitive, pass_gradients};
use crate::limits::MAX_FORMULA_TENSORS;
use crate::plan::{Asked, Pass, PerTensor};

const FEW_PARENTS: usize = 5;

/// The gradients of a pass's outputs, so far.
type Received<B> = Arc<SpinMutex<Vec<Option<Primitive<B>>>>>;

#[derive(Debug)]
struct Entry<B: Mover> {
    pass: Arc<Pass>,
    asked: PerTensor<Asked>,
    /// `None` if the entry is the pass's only output.
    received: Option<Received<B>>,
}

impl<B: Mover, const N: usize> Backward<B, N> for Entry<B> {
    /// The inputs that are kept.
    type State = PerTensor<Option<NodeId>>;

    fn backward(self, ops: Ops<Self::State, N>, grads: &mut Gradients, kept: &mut Checkpointer) {
        let mut tensors: Vec<Option<Primitive<B>>> =
            ops.state.iter().map(|&input| Some(kept.retrieve_node_output(input?))).collect();
        match &self.received {
            Some(received) => tensors.append(&mut received.lock()),
            None => tensors.push(Some(grads.consume::<B>(&ops.node))),
        }
        let found = in_backward(pass_gradients::<B>(&self.pass, &self.asked, &mut tensors));
        for (parent, grad) in ops.parents.into_iter().flatten().zip(found.into_iter().flatten()) {
            grads.register::<B>(parent.id, grad);
        }
    }
}

/// One of several outputs, and its number.
#[derive(Debug)]
struct Branch<B: Mover>(Received<B>, usize);

impl<B: Mover> Backward<B, 1> for Branch<B> {
    type State = ();

    fn backward(self, ops: Ops<(), 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        self.0.lock()[self.1] = Some(grads.consume::<B>(&ops.node));
    }
}

/// Lets gradient checkpointing compute an only output again instead of keeping it.
#[derive(Debug)]
struct Recompute<B>(Arc<Pass>, PerTensor<NodeId>, PhantomData<B>);

impl<B: Mover> RetroForward for Recompute<B> {
    fn forward(&self, states: &mut BackwardStates, output: NodeId) {
        let mut inputs: Vec<Option<Primitive<B>>> =
            self.1.iter().map(|input| Some(states.get_state(input))).collect();
        in_backward(B::compute(&self.0, &mut inputs, &mut |made| states.save(output, made)));
    }
}

/// Puts the outputs of a pass with a tracked input on the tape.
pub(super) fn record<B: Mover, C: CheckpointStrategy>(
    pass: &Pass,
    inputs: &[&Taped<B, C>],
    outputs: Outputs<Primitive<B>>,
    emit: Emit<'_, Taped<B, C>>,
) {
    let ask = |input: &&Taped<B, C>| -> Asked {
        input.is_tracked().then(|| (input.shape()[..].into(), input.dtype()))
    };
    let received: Option<Received<B>> =
        (outputs.len() > 1).then(|| Arc::new(alloc::vec![None; outputs.len()].into()));
    let asked = inputs.iter().map(ask).collect();
    let entry = Entry::<B> { pass: Arc::new(pass.clone()), asked, received: received.clone() };
    let common = match inputs.len() {
        ..=FEW_PARENTS => entry.over::<C, FEW_PARENTS>(inputs, outputs[0].clone()),
        _ => entry.over::<C, MAX_FORMULA_TENSORS>(inputs, outputs[0].clone()),
    };
    let Some(received) = received else { return emit(common) };
    for (number, output) in outputs.into_iter().enumerate() {
        let branch = Branch::<B>(received.clone(), number).prepare::<C>([common.node()]);
        emit(branch.compute_bound().stateless(output));
    }
}

impl<B: Mover> Entry<B> {
    /// Missing parents are padded with an untracked tensor, which Burn ignores.
    fn over<C: CheckpointStrategy, const N: usize>(
        self,
        inputs: &[&Taped<B, C>],
        output: Primitive<B>,
    ) -> Taped<B, C> {
        let (pass, padding) = (self.pass.clone(), Autodiff::<B, C>::from_inner(output.clone()));
        let gradient = pass.gradient_formula(&self.asked, |_| true);
        let nodes = core::array::from_fn(|at| inputs.get(at).copied().unwrap_or(&padding).node());
        let entry = Backward::<B, N>::prepare::<C>(self, nodes);
        let entry = if pass.outputs.len() == 1 {
            let ids = inputs.iter().map(|input| input.id()).collect();
            let again = Recompute::<B>(pass.clone(), ids, PhantomData);
            entry.memory_bound().retro_forward(again).parents(inputs.iter().copied())
        } else {
            entry.compute_bound()
        };
        let OpsKind::Tracked(mut entry) = entry.stateful() else {
            unreachable!("an input is tracked")
        };
        let keep = |(input, values): (&&Taped<B, C>, core::ops::Range<usize>)| {
            gradient.reads()[values].iter().any(|&reads| reads > 0).then(|| entry.checkpoint(input))
        };
        let kept = inputs.iter().zip(pass.input_values()).map(keep).collect();
        entry.finish(kept, output)
    }
}
