//! The nodes that record an operation on Burn's tape. Slices and splits have their own, in `slices`.
//!
//! A node of Burn's has one output and a fixed number of parents, so some operations take several:
//!
//! - A concat of 100 tensors is two `Shape` nodes, for 64 and for 36 inputs, and a `FanOut` node that
//!   hands the output's gradient to both. A chain of nodes would overflow the stack when Burn frees it.
//! - A formula with two outputs is one `Fused` node with two `Output` nodes after it. Burn runs its tape
//!   by depth, so both have stored their gradients before the `Fused` node reads them.

use alloc::{sync::Arc, vec, vec::Vec};

use burn::backend::autodiff::NodeId;
use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::CheckpointStrategy};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, NodeGuard, Ops, OpsKind};
use burn::backend::{Autodiff, AutodiffBackend, TensorMetadata};
use burn::tensor::DType;
use smallvec::{SmallVec, smallvec};
use spin::mutex::SpinMutex;

use super::{Recompute, Replay, TapeTensor, in_backward, taken};
use crate::backend::{
    Emit, InnerBackend, Outputs, Primitive, Target, fused_gradients, gradient, run_one,
};
use crate::error::Cause;
use crate::limits::MAX_FORMULA_TENSORS;
use crate::plan::{FusedOp, GradRequest, PerTensor, ShapeOp};

const FEW_PARENTS: usize = 5;
const MAX_PARENTS: usize = 64;
const _: () = assert!(MAX_FORMULA_TENSORS <= MAX_PARENTS);

/// The gradients that the outputs of a formula have got so far.
type OutputGrads<B> = Arc<SpinMutex<Vec<Option<Primitive<B>>>>>;

#[derive(Debug)]
enum TapeNode<B: InnerBackend> {
    Shape {
        plan: Arc<ShapeOp>,
        /// The input that [`ShapeOp::kept_input`] names.
        kept: Option<Primitive<B>>,
        /// Each parent's position among the inputs, and its dtype.
        inputs: SmallVec<[(usize, DType); 1]>,
    },
    FanOut,
    Fused {
        fused: Arc<FusedOp>,
        requests: Vec<GradRequest>,
        /// `None` if the formula has one output, which is then this node.
        output_grads: Option<OutputGrads<B>>,
    },
    Output(OutputGrads<B>, usize),
}

impl<B: InnerBackend, const N: usize> Backward<B, N> for TapeNode<B> {
    /// The inputs whose values the gradient reads.
    type State = PerTensor<Option<NodeId>>;

    fn backward(self, ops: Ops<Self::State, N>, grads: &mut Gradients, saved: &mut Checkpointer) {
        let parents = ops.parents.into_iter().flatten().map(|parent| parent.id);
        match self {
            Self::Shape { plan, kept, inputs } => {
                // The first input comes last and gets the gradient itself, not a clone. For a tensor that
                // was written into, that gradient can then be changed in place.
                let copies = core::iter::repeat_n(grads.consume::<B>(&ops.node), inputs.len());
                for ((parent, &(input, dtype)), grad) in
                    parents.rev().zip(inputs.iter().rev()).zip(copies)
                {
                    let grad = gradient::<B>(&plan, input, dtype, grad, kept.clone());
                    grads.register::<B>(parent, in_backward(grad));
                }
            }
            Self::FanOut => {
                let grad: Primitive<B> = grads.consume::<B>(&ops.node);
                parents.for_each(|parent| grads.register::<B>(parent, grad.clone()));
            }
            Self::Fused { fused, requests, output_grads } => {
                let mut tensors: Vec<Option<Primitive<B>>> = ops
                    .state
                    .iter()
                    .map(|&input| Some(saved.retrieve_node_output(input?)))
                    .collect();
                match output_grads {
                    Some(output_grads) => tensors.append(&mut output_grads.lock()),
                    None => tensors.push(Some(grads.consume::<B>(&ops.node))),
                }
                let input_grads =
                    in_backward(fused_gradients::<B>(&fused, &requests, &mut tensors));
                for (parent, grad) in parents.zip(input_grads.into_iter().flatten()) {
                    grads.register::<B>(parent, grad);
                }
            }
            Self::Output(output_grads, output) => {
                output_grads.lock()[output] = Some(grads.consume::<B>(&ops.node));
            }
        }
    }
}

/// What a node needs from gradient checkpointing.
struct Checkpoints<'a, B: InnerBackend, C: CheckpointStrategy> {
    /// The inputs, each with whether the gradient reads its values.
    inputs: &'a [(&'a TapeTensor<B, C>, bool)],
    /// How to compute the output from the inputs again, if that is cheaper than keeping it.
    recompute: Option<Replay>,
}

impl<B: InnerBackend, C: CheckpointStrategy> Checkpoints<'_, B, C> {
    const NONE: Self = Self { inputs: &[], recompute: None };
}

impl<B: InnerBackend> TapeNode<B> {
    /// Puts `output` on the tape. There are at most [`MAX_PARENTS`] parents, and one is tracked.
    fn record<C: CheckpointStrategy>(
        self,
        parents: impl ExactSizeIterator<Item = NodeGuard>,
        output: Primitive<B>,
        checkpoints: Checkpoints<'_, B, C>,
    ) -> TapeTensor<B, C> {
        match parents.len() {
            1 => self.record_padded::<C, 1>(parents, output, checkpoints),
            ..=FEW_PARENTS => self.record_padded::<C, FEW_PARENTS>(parents, output, checkpoints),
            _ => self.record_padded::<C, MAX_PARENTS>(parents, output, checkpoints),
        }
    }

    /// The padding is an untracked tensor, which Burn ignores. Distributed training would miscount a
    /// parent that was repeated.
    fn record_padded<C: CheckpointStrategy, const N: usize>(
        self,
        mut parents: impl Iterator<Item = NodeGuard>,
        output: Primitive<B>,
        Checkpoints { inputs, recompute }: Checkpoints<'_, B, C>,
    ) -> TapeTensor<B, C> {
        let padding = core::cell::LazyCell::new(|| Autodiff::<B, C>::from_inner(output.clone()));
        let parents: [NodeGuard; N] =
            core::array::from_fn(|_| parents.next().unwrap_or_else(|| padding.node()));
        let (node, tensors) =
            (Backward::<B, N>::prepare::<C>(self, parents), inputs.iter().map(|&(input, _)| input));
        let node = match recompute {
            Some(step) => node
                .memory_bound()
                .retro_forward(Recompute::<B>::new::<C>(step, tensors.clone()))
                .parents(tensors),
            None => node.compute_bound(),
        };
        let OpsKind::Tracked(mut node) = node.stateful() else {
            unreachable!("a parent is tracked")
        };
        let saved = inputs
            .iter()
            .map(|&(input, is_read)| is_read.then(|| node.checkpoint(input)))
            .collect();
        drop(padding);
        node.finish(saved, output)
    }
}

/// Runs a shape operation with one output and a tracked input, and puts the output on the tape.
pub(super) fn record_shape_op<B: InnerBackend, C: CheckpointStrategy>(
    plan: Arc<ShapeOp>,
    inputs: &mut [Option<TapeTensor<B, C>>],
    target: Target<Primitive<B>>,
) -> Result<TapeTensor<B, C>, Cause> {
    let kept = plan.kept_input().and_then(|at| Some(inputs[at].as_ref()?.primitive().clone()));
    let node = |inputs| TapeNode::<B>::Shape { plan: plan.clone(), kept: kept.clone(), inputs };
    if let Some(input) = &inputs[0]
        && plan.is_replayable()
        && input.dtype() == target.dtype()
    {
        let output = run_one::<B>(&plan, &mut [Some(input.primitive().clone())], target)?;
        let checkpoints = Checkpoints {
            inputs: &[(input, false)],
            recompute: Some(Replay::Shape(plan.clone(), 0)),
        };
        return Ok(node(smallvec![(0, input.dtype())]).record::<C>(
            [input.node()].into_iter(),
            output,
            checkpoints,
        ));
    }
    let parent = |(at, input): (usize, &Option<TapeTensor<B, C>>)| {
        let input = input.as_ref().filter(|input| input.is_tracked())?;
        Some((input.node(), (at, input.dtype())))
    };
    let (parents, tracked): (Vec<NodeGuard>, Vec<(usize, DType)>) =
        inputs.iter().enumerate().filter_map(parent).unzip();
    let output: Primitive<B> = run_one::<B>(&plan, &mut taken::<B, C>(inputs), target)?;
    let mut parents = parents.into_iter();
    let shape_node = |inputs: &[(usize, DType)]| {
        node(inputs.into()).record::<C>(
            parents.by_ref().take(inputs.len()),
            output.clone(),
            Checkpoints::NONE,
        )
    };
    let mut level: Vec<TapeTensor<B, C>> = tracked.chunks(MAX_PARENTS).map(shape_node).collect();
    while level.len() > 1 {
        let fan_out = |nodes: &[TapeTensor<B, C>]| {
            TapeNode::<B>::FanOut.record::<C>(
                nodes.iter().map(|node| node.node()),
                output.clone(),
                Checkpoints::NONE,
            )
        };
        level = level.chunks(MAX_PARENTS).map(fan_out).collect();
    }
    Ok(level.remove(0))
}

/// Puts the outputs of a formula with a tracked input on the tape.
pub(super) fn record_fused_op<B: InnerBackend, C: CheckpointStrategy>(
    fused: &FusedOp,
    inputs: &[&TapeTensor<B, C>],
    outputs: Outputs<Primitive<B>>,
    emit: Emit<'_, TapeTensor<B, C>>,
) {
    let request = |input: &&TapeTensor<B, C>| -> GradRequest {
        input.is_tracked().then(|| (input.shape()[..].into(), input.dtype()))
    };
    let (fused, requests): (Arc<FusedOp>, Vec<GradRequest>) =
        (Arc::new(fused.clone()), inputs.iter().map(request).collect());
    let gradient = fused.gradient_formula(&requests, |_| true);
    let are_read =
        fused.input_values().map(|values| gradient.reads()[values].iter().any(|&reads| reads > 0));
    let checkpoints = Checkpoints {
        inputs: &inputs.iter().copied().zip(are_read).collect::<PerTensor<_>>(),
        recompute: (outputs.len() == 1).then(|| Replay::Fused(fused.clone())),
    };
    let output_grads: Option<OutputGrads<B>> =
        (outputs.len() > 1).then(|| Arc::new(vec![None; outputs.len()].into()));
    let node =
        TapeNode::<B>::Fused { fused: fused.clone(), requests, output_grads: output_grads.clone() };
    let fused =
        node.record::<C>(inputs.iter().map(|input| input.node()), outputs[0].clone(), checkpoints);
    let Some(output_grads) = output_grads else { return emit(fused) };
    for (number, output) in outputs.into_iter().enumerate() {
        let node = TapeNode::<B>::Output(output_grads.clone(), number);
        emit(node.record::<C>([fused.node()].into_iter(), output, Checkpoints::NONE));
    }
}
