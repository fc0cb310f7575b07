//! The tape entries of a move with one output.
//!
//! An entry has a fixed number of parents, so many inputs become a tree of links that all
//! stand for the one output. A chain would overflow the stack when Burn frees it.

use alloc::{sync::Arc, vec::Vec};

use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::CheckpointStrategy};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, NodeGuard, Ops};
use burn::backend::{Autodiff, AutodiffBackend, TensorMetadata};
use burn::tensor::DType;
use smallvec::{SmallVec, smallvec};

use super::{Taped, in_backward, replayable, taken};
use crate::backend::{Plain, Primitive, Target, gradient, run_one};
use crate::error::Cause;
use crate::plan::Move;

const NARROW: usize = 4;
const WIDE: usize = 64;

/// The part of the output's gradient that goes to a parent.
#[derive(Clone, Copy, Debug)]
enum Share {
    Input(usize, DType),
    /// The parent is another link.
    Whole,
}

#[derive(Clone, Debug)]
struct Link<B: Plain> {
    plan: Arc<Move>,
    kept: Option<Primitive<B>>,
    shares: SmallVec<[Share; 1]>,
}

impl<B: Plain, const N: usize> Backward<B, N> for Link<B> {
    type State = ();

    fn backward(self, ops: Ops<(), N>, grads: &mut Gradients, _: &mut Checkpointer) {
        let copies = core::iter::repeat_n(grads.consume::<B>(&ops.node), self.shares.len());
        // The first input comes last and gets the gradient itself, not a clone. For a tensor that was
        // written into, that gradient can then be changed in place.
        let parents = ops.parents.into_iter().flatten().rev().zip(self.shares.into_iter().rev());
        for ((parent, share), grad) in parents.zip(copies) {
            let part = match share {
                Share::Input(input, dtype) => {
                    in_backward(gradient::<B>(&self.plan, input, dtype, grad, self.kept.clone()))
                }
                Share::Whole => grad,
            };
            grads.register::<B>(parent.id, part);
        }
    }
}

impl<B: Plain> Link<B> {
    /// A link over the next `N` parents. Missing ones are padded with the untracked `output`,
    /// which Burn ignores; a repeated parent would be miscounted by distributed training.
    fn over<C: CheckpointStrategy, const N: usize>(
        mut self,
        parents: &mut impl Iterator<Item = (NodeGuard, Share)>,
        output: &Taped<B, C>,
    ) -> Taped<B, C> {
        let nodes: [NodeGuard; N] = core::array::from_fn(|_| match parents.next() {
            Some((node, share)) => {
                self.shares.push(share);
                node
            }
            None => output.node(),
        });
        let entry = Backward::<B, N>::prepare::<C>(self, nodes);
        entry.compute_bound().stateless(output.primitive().clone())
    }
}

/// Runs a move with a tracked input, and puts its output on the tape.
pub(super) fn record<B: Plain, C: CheckpointStrategy>(
    plan: Arc<Move>,
    inputs: &mut [Option<Taped<B, C>>],
    target: Target<Primitive<B>>,
) -> Result<Taped<B, C>, Cause> {
    let kept = plan.kept_input().and_then(|at| Some(inputs[at].as_ref()?.primitive().clone()));
    let link = Link::<B> { plan: plan.clone(), kept, shares: SmallVec::new() };
    if let Some(input) = &inputs[0]
        && plan.is_replayable()
        && input.dtype() == target.dtype()
    {
        let link = Link { shares: smallvec![Share::Input(0, input.dtype())], ..link };
        let output = run_one::<B>(&plan, &mut [Some(input.primitive().clone())], target)?;
        return Ok(replayable::<B, C>(link, Some((plan, 0)), input, output));
    }
    let parent = |(at, input): (usize, &Option<Taped<B, C>>)| {
        let input = input.as_ref().filter(|input| input.is_tracked())?;
        Some((input.node(), Share::Input(at, input.dtype())))
    };
    let mut parents: Vec<_> = inputs.iter().enumerate().filter_map(parent).collect();
    let output =
        Autodiff::<B, C>::from_inner(run_one::<B>(&plan, &mut taken::<B, C>(inputs), target)?);
    while parents.len() > WIDE {
        let (links, mut level) = (parents.len().div_ceil(WIDE), parents.into_iter());
        let next = |_| (link.clone().over::<C, WIDE>(&mut level, &output).node(), Share::Whole);
        parents = (0..links).map(next).collect();
    }
    Ok(match parents.len() {
        ..=NARROW => link.over::<C, NARROW>(&mut parents.into_iter(), &output),
        _ => link.over::<C, WIDE>(&mut parents.into_iter(), &output),
    })
}
