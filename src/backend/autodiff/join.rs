//! The tape entries of a join.
//!
//! An entry has a fixed number of parents, so many inputs become a tree of links that all
//! stand for the one output. A chain would overflow the stack when Burn frees it.

use alloc::{sync::Arc, vec, vec::Vec};

use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::CheckpointStrategy};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, NodeGuard, Ops};
use burn::backend::{Autodiff, AutodiffBackend, TensorMetadata};
use burn::tensor::DType;

use super::in_backward;
use crate::backend::moves::{Moved, Moves, Primitive, join_gradient};
use crate::plan::Partition;

const NARROW: usize = 4;
const WIDE: usize = 64;

/// The part of the output's gradient that goes to a parent.
#[derive(Clone, Copy, Debug)]
enum Share {
    Piece(usize, DType),
    /// The parent is another link.
    Whole,
}

#[derive(Debug)]
struct Link(Arc<Partition>, Vec<Share>);

impl<B: Moves, const N: usize> Backward<B, N> for Link {
    type State = ();

    fn backward(self, ops: Ops<(), N>, grads: &mut Gradients, _: &mut Checkpointer) {
        let grad = grads.consume::<B>(&ops.node);
        for (parent, share) in ops.parents.into_iter().flatten().zip(self.1) {
            let part = match share {
                Share::Piece(piece, dtype) => {
                    in_backward(join_gradient::<B>(grad.clone(), &self.0, piece, dtype))
                }
                Share::Whole => grad.clone(),
            };
            grads.register::<B>(parent.id, part);
        }
    }
}

/// A link over the next `N` parents. Missing ones are padded with the untracked `output`,
/// which Burn ignores; a repeated parent would be miscounted by distributed training.
fn link<B: Moves, C: CheckpointStrategy, const N: usize>(
    parents: &mut impl Iterator<Item = (NodeGuard, Share)>,
    partition: &Arc<Partition>,
    output: &Primitive<Autodiff<B, C>>,
) -> Primitive<Autodiff<B, C>> {
    let mut shares = Vec::new();
    let nodes: [NodeGuard; N] = core::array::from_fn(|_| match parents.next() {
        Some((node, share)) => {
            shares.push(share);
            node
        }
        None => output.node(),
    });
    let link = Backward::<B, N>::prepare::<C>(Link(partition.clone(), shares), nodes);
    link.compute_bound().stateless(output.primitive().clone())
}

pub(super) fn record<B: Moves, C: CheckpointStrategy>(
    pieces: Vec<Option<Primitive<Autodiff<B, C>>>>,
    partition: &Partition,
    dtype: DType,
) -> Moved<Autodiff<B, C>> {
    let mut parents = vec![];
    let unwrap = |(index, piece): (usize, Option<Primitive<Autodiff<B, C>>>)| {
        let piece = piece?;
        if piece.is_tracked() {
            parents.push((piece.node(), Share::Piece(index, piece.dtype())));
        }
        Some(piece.into_primitive())
    };
    let inner = pieces.into_iter().enumerate().map(unwrap).collect();
    let output = Autodiff::<B, C>::from_inner(B::join(inner, partition, dtype)?);
    if parents.is_empty() {
        return Ok(output);
    }
    let partition = Arc::new(partition.clone());
    while parents.len() > WIDE {
        let (links, mut level) = (parents.len().div_ceil(WIDE), parents.into_iter());
        parents = (0..links)
            .map(|_| (link::<B, C, WIDE>(&mut level, &partition, &output).node(), Share::Whole))
            .collect();
    }
    Ok(match parents.len() {
        ..=NARROW => link::<B, C, NARROW>(&mut parents.into_iter(), &partition, &output),
        _ => link::<B, C, WIDE>(&mut parents.into_iter(), &partition, &output),
    })
}
