//! Any move or pass under Burn's autodiff, on any backend that runs moves.

mod cut;
mod link;
mod pass;
mod pieces;

use alloc::{sync::Arc, vec::Vec};
use core::marker::PhantomData;

use burn::backend::autodiff::NodeId;
use burn::backend::autodiff::checkpoint::{
    retro_forward::RetroForward, state::BackwardStates, strategy::CheckpointStrategy,
};
use burn::backend::autodiff::ops::Backward;
use burn::backend::{Autodiff, AutodiffBackend};

use super::{Emit, Mover, Outputs, Plain, Primitive, Target, apply, run_all};
use crate::error::Cause;
use crate::plan::{Move, Pass};

type Taped<B, C> = Primitive<Autodiff<B, C>>;

impl<B: Plain, C: CheckpointStrategy> Mover for Autodiff<B, C> {
    fn run(
        plan: &Move,
        inputs: &mut [Option<Taped<B, C>>],
        target: Target<Taped<B, C>>,
        emit: Emit<'_, Taped<B, C>>,
    ) -> Result<(), Cause> {
        let target = target.map(Self::inner);
        // Even a move that changes nothing gives a new node, or two leaves would share one.
        if !inputs.iter().flatten().any(|input| input.is_tracked()) {
            let emit = &mut |made| emit(Self::from_inner(made));
            return B::run(plan, &mut taken::<B, C>(inputs), target, emit);
        }
        let plan = Arc::new(plan.clone());
        if !plan.cuts() {
            return link::record::<B, C>(plan, inputs, target).map(emit);
        }
        let pieces = run_all::<B>(&plan, &mut values::<B, C>(inputs), target)?;
        cut::record::<B, C>(plan, super::first_present(inputs), pieces).for_each(emit);
        Ok(())
    }

    fn compute(
        pass: &Pass,
        inputs: &mut [Option<Taped<B, C>>],
        emit: Emit<'_, Taped<B, C>>,
    ) -> Result<(), Cause> {
        let mut inner = values::<B, C>(inputs);
        if !inputs.iter().flatten().any(|input| input.is_tracked()) {
            return B::compute(pass, &mut inner, &mut |made| emit(Self::from_inner(made)));
        }
        let mut outputs = Outputs::new();
        B::compute(pass, &mut inner, &mut |made| outputs.push(made))?;
        pass::record::<B, C>(pass, &inputs.iter().flatten().collect::<Vec<_>>(), outputs, emit);
        Ok(())
    }
}

fn values<B: Plain, C: CheckpointStrategy>(
    inputs: &[Option<Taped<B, C>>],
) -> Vec<Option<Primitive<B>>> {
    inputs.iter().map(|input| Some(input.as_ref()?.primitive().clone())).collect()
}

/// [`values`] that a move may change in place.
fn taken<B: Plain, C: CheckpointStrategy>(
    inputs: &mut [Option<Taped<B, C>>],
) -> Vec<Option<Primitive<B>>> {
    inputs.iter_mut().map(|input| input.take().map(Autodiff::<B, C>::inner)).collect()
}

/// Burn's backward pass has no way to return an error.
fn in_backward<T>(result: Result<T, Cause>) -> T {
    result.unwrap_or_else(|cause| panic!("backward pass of a shape layer: {cause}"))
}

/// Lets gradient checkpointing make an output again instead of keeping it.
#[derive(Debug)]
struct Replay<B> {
    /// A move and the number of its output, or `None` for the input itself.
    made_by: Option<(Arc<Move>, usize)>,
    input: NodeId,
    backend: PhantomData<B>,
}

impl<B: Plain> RetroForward for Replay<B> {
    fn forward(&self, states: &mut BackwardStates, output: NodeId) {
        let mut value = states.get_state::<Primitive<B>>(&self.input);
        if let Some((plan, number)) = &self.made_by {
            let part = plan.window(*number).map(Move::Read);
            value = in_backward(apply::<B>(part.as_ref().unwrap_or(plan), value));
        }
        states.save(output, value);
    }
}

/// Puts `output`, which a move made from `input`, on the tape with the rule `backward`.
fn replayable<B: Plain, C: CheckpointStrategy>(
    backward: impl Backward<B, 1, State = ()>,
    made_by: Option<(Arc<Move>, usize)>,
    input: &Taped<B, C>,
    output: Primitive<B>,
) -> Taped<B, C> {
    let replay = Replay::<B> { made_by, input: input.id(), backend: PhantomData };
    let entry = backward.prepare::<C>([input.node()]).memory_bound();
    entry.retro_forward(replay).parents([input]).stateless(output)
}
