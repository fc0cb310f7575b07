//! The moves under Burn's autodiff, for any backend that has them.

mod join;
mod split;
mod unary;

use alloc::{sync::Arc, vec::Vec};

use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::ops::FloatTensorOps;
use burn::backend::{Autodiff, AutodiffBackend, TensorMetadata};
use burn::tensor::DType;

use super::moves::{Moved, Moves, Primitive, to_shape};
use crate::error::Cause;
use crate::plan::{Dims, Partition};
use unary::Unary;

/// Burn's backward pass has no way to return an error.
fn in_backward<T>(result: Result<T, Cause>) -> T {
    result.unwrap_or_else(|cause| panic!("backward pass of a shape layer: {cause}"))
}

impl<B: Moves, C: CheckpointStrategy> Moves for Autodiff<B, C> {
    const MAX_RANK: usize = B::MAX_RANK;

    fn reshape(tensor: Primitive<Self>, shape: &[usize]) -> Moved<Self> {
        if *tensor.shape() == *shape {
            return Ok(tensor);
        }
        unary::record::<B, C>(tensor, Unary::Reshape(Dims::from_slice(shape)))
    }

    fn dense(tensor: Primitive<Self>) -> Moved<Self> {
        unary::record::<B, C>(tensor, Unary::Dense)
    }

    fn cut(tensor: Primitive<Self>, partition: &Partition, piece: usize) -> Moved<Self> {
        unary::record::<B, C>(tensor, Unary::Cut(Arc::new(partition.clone()), piece))
    }

    fn cut_all(
        tensor: Primitive<Self>,
        partition: &Partition,
    ) -> Result<Vec<Primitive<Self>>, Cause> {
        let pieces = B::cut_all(tensor.primitive().clone(), partition)?;
        if !tensor.is_tracked() {
            return Ok(pieces.into_iter().map(Self::from_inner).collect());
        }
        Ok(split::record::<B, C>(tensor, pieces, partition))
    }

    fn join(
        pieces: Vec<Option<Primitive<Self>>>,
        partition: &Partition,
        dtype: DType,
    ) -> Moved<Self> {
        join::record::<B, C>(pieces, partition, dtype)
    }

    fn permute(tensor: Primitive<Self>, order: &[usize]) -> Primitive<Self> {
        Self::float_permute(tensor, order)
    }

    fn expand(tensor: Primitive<Self>, shape: &[usize]) -> Primitive<Self> {
        Self::float_expand(tensor, to_shape(shape))
    }
}
