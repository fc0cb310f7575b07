//! Runs shape operations and formulas under Burn's autodiff, around any backend that has our
//! kernels.
//!
//! The inner backend computes the values. Then [`node`] or [`slices`] records on Burn's tape how to
//! compute the gradient.

mod node;
mod slice_sum;
mod slices;

use alloc::{sync::Arc, vec::Vec};
use core::marker::PhantomData;

use burn::backend::autodiff::NodeId;
use burn::backend::autodiff::checkpoint::{
    retro_forward::RetroForward, state::BackwardStates, strategy::CheckpointStrategy,
};
use burn::backend::{Autodiff, AutodiffBackend};

use super::{Emit, InnerBackend, Outputs, Primitive, ShapeBackend, Target, apply, run_all};
use crate::error::Cause;
use crate::plan::{FusedOp, PerTensor, ShapeOp};

type TapeTensor<B, C> = Primitive<Autodiff<B, C>>;

impl<B: InnerBackend, C: CheckpointStrategy> ShapeBackend for Autodiff<B, C> {
    fn run(
        plan: &ShapeOp,
        inputs: &mut [Option<TapeTensor<B, C>>],
        target: Target<TapeTensor<B, C>>,
        emit: Emit<'_, TapeTensor<B, C>>,
    ) -> Result<(), Cause> {
        let target = target.map(Self::inner);
        // Even a shape operation that changes nothing gives a new node, or two leaves would share
        // one.
        if !inputs.iter().flatten().any(|input| input.is_tracked()) {
            let emit = &mut |made| emit(Self::from_inner(made));
            return B::run(plan, &mut taken::<B, C>(inputs), target, emit);
        }
        let plan = Arc::new(plan.clone());
        if !plan.slices() {
            return node::record_shape_op::<B, C>(plan, inputs, target).map(emit);
        }
        let pieces = run_all::<B>(&plan, &mut values::<B, C>(inputs), target)?;
        slices::record::<B, C>(plan, super::first_present(inputs), pieces).for_each(emit);
        Ok(())
    }

    fn compute(
        fused: &FusedOp,
        inputs: &mut [Option<TapeTensor<B, C>>],
        emit: Emit<'_, TapeTensor<B, C>>,
    ) -> Result<(), Cause> {
        let mut inner = values::<B, C>(inputs);
        if !inputs.iter().flatten().any(|input| input.is_tracked()) {
            return B::compute(fused, &mut inner, &mut |made| emit(Self::from_inner(made)));
        }
        let mut outputs = Outputs::new();
        B::compute(fused, &mut inner, &mut |made| outputs.push(made))?;
        node::record_fused_op::<B, C>(
            fused,
            &inputs.iter().flatten().collect::<Vec<_>>(),
            outputs,
            emit,
        );
        Ok(())
    }
}

fn values<B: InnerBackend, C: CheckpointStrategy>(
    inputs: &[Option<TapeTensor<B, C>>],
) -> Vec<Option<Primitive<B>>> {
    inputs.iter().map(|input| Some(input.as_ref()?.primitive().clone())).collect()
}

/// [`values`], but taken out of the inputs, so that an operation may change them in place.
fn taken<B: InnerBackend, C: CheckpointStrategy>(
    inputs: &mut [Option<TapeTensor<B, C>>],
) -> Vec<Option<Primitive<B>>> {
    inputs.iter_mut().map(|input| input.take().map(Autodiff::<B, C>::inner)).collect()
}

/// Burn's backward pass has no way to return an error.
fn in_backward<T>(result: Result<T, Cause>) -> T {
    result.unwrap_or_else(|cause| panic!("backward pass of a shape layer: {cause}"))
}

/// How an output follows from its inputs.
#[derive(Debug)]
enum Replay {
    Identity,
    /// With the number of the output.
    Shape(Arc<ShapeOp>, usize),
    Fused(Arc<FusedOp>),
}

/// Lets gradient checkpointing compute an output again instead of keeping it.
#[derive(Debug)]
struct Recompute<B>(Replay, PerTensor<NodeId>, PhantomData<B>);

impl<B: InnerBackend> Recompute<B> {
    fn new<'a, C: CheckpointStrategy>(
        step: Replay,
        inputs: impl Iterator<Item = &'a TapeTensor<B, C>>,
    ) -> Self {
        Self(step, inputs.map(|input| input.id()).collect(), PhantomData)
    }
}

impl<B: InnerBackend> RetroForward for Recompute<B> {
    fn forward(&self, states: &mut BackwardStates, output: NodeId) {
        let mut inputs: Vec<Option<Primitive<B>>> =
            self.1.iter().map(|input| Some(states.get_state(input))).collect();
        let save = &mut |value: Primitive<B>| states.save(output, value);
        match &self.0 {
            Replay::Identity => inputs.into_iter().flatten().for_each(save),
            Replay::Shape(plan, number) => {
                let (part, [input]) =
                    (plan.window(*number).map(ShapeOp::Read), super::all_inputs(&mut inputs));
                save(in_backward(apply::<B>(part.as_ref().unwrap_or(plan), input)));
            }
            Replay::Fused(fused) => in_backward(B::compute(fused, &mut inputs, save)),
        }
    }
}
