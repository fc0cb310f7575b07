//! What a backend implements, and how plans are made of it.

use alloc::{vec, vec::Vec};

use burn::backend::{Backend, TensorMetadata, tensor::FloatTensor};
use burn::tensor::{DType, Shape};

use crate::error::Cause;
use crate::plan::{Partition, Step, Transform};
use crate::strided::Element;

/// A tensor of any kind: the backends here have one primitive for floats, ints and bools.
pub(super) type Primitive<B> = FloatTensor<B>;
pub(super) type Moved<B> = Result<Primitive<B>, Cause>;

pub(super) fn to_shape(lens: &[usize]) -> Shape {
    Shape::new_raw(smallvec::SmallVec::from_slice(lens))
}

pub(super) fn element(dtype: DType) -> Element {
    match (dtype, dtype.size()) {
        (DType::F16, _) => Element::F16,
        (DType::BF16, _) => Element::BF16,
        (DType::F32 | DType::Flex32, _) => Element::F32,
        (DType::F64, _) => Element::F64,
        (_, 1) => Element::Bits8,
        (_, 2) => Element::Bits16,
        (_, 4) => Element::Bits32,
        _ => Element::Bits64,
    }
}

/// Shapes have been checked by a plan. Only a lack of memory or a device's limit can fail.
pub(super) trait Moves: Backend {
    /// The most axes that a tensor can have between two moves.
    const MAX_RANK: usize;

    /// A view if the strides allow one, and otherwise one copy.
    fn reshape(tensor: Primitive<Self>, shape: &[usize]) -> Moved<Self>;

    /// The same values, row-major, in a buffer of their own size.
    fn dense(tensor: Primitive<Self>) -> Moved<Self>;

    fn cut(tensor: Primitive<Self>, partition: &Partition, piece: usize) -> Moved<Self>;

    fn cut_all(
        tensor: Primitive<Self>,
        partition: &Partition,
    ) -> Result<Vec<Primitive<Self>>, Cause> {
        (0..partition.count()).map(|piece| Self::cut(tensor.clone(), partition, piece)).collect()
    }

    /// Missing pieces and gaps are zeros. At least one piece is present, and gives the device.
    fn join(
        pieces: Vec<Option<Primitive<Self>>>,
        partition: &Partition,
        dtype: DType,
    ) -> Moved<Self>;

    fn permute(tensor: Primitive<Self>, order: &[usize]) -> Primitive<Self>;

    fn expand(tensor: Primitive<Self>, shape: &[usize]) -> Primitive<Self>;
}

#[inline]
pub(super) fn apply<B: Moves>(mut tensor: Primitive<B>, plan: &Transform) -> Moved<B> {
    match &plan.step {
        Step::Reshape => B::reshape(tensor, &plan.output),
        Step::Cut(partition) => B::cut(tensor, partition, 0),
        Step::Discard(partition) => B::reshape(B::cut(tensor, partition, 0)?, &plan.output),
        Step::Regroup(regroup) => {
            for stage in regroup.stages(B::MAX_RANK).iter() {
                tensor = B::reshape(tensor, &stage.split)?;
                if !stage.order.is_sorted() {
                    tensor = B::permute(tensor, &stage.order);
                }
                if !stage.repeated_axes().is_empty() {
                    tensor = B::expand(tensor, &stage.expanded);
                }
            }
            B::reshape(tensor, &plan.output)
        }
    }
}

/// The gradient of [`apply`] for an input of shape `input`.
pub(super) fn apply_gradient<B: Moves>(
    mut grad: Primitive<B>,
    plan: &Transform,
    input: &[usize],
) -> Moved<B> {
    match &plan.step {
        Step::Reshape => B::reshape(grad, input),
        Step::Cut(partition) => cut_gradient::<B>(vec![Some(grad)], partition),
        Step::Discard(partition) => {
            let piece = B::reshape(grad, &partition.piece_shape(0))?;
            cut_gradient::<B>(vec![Some(piece)], partition)
        }
        Step::Regroup(regroup) => {
            for stage in regroup.stages(B::MAX_RANK).iter().rev() {
                grad = B::reshape(grad, &stage.expanded)?;
                for axis in stage.repeated_axes() {
                    grad = B::float_sum_dim(grad, axis);
                }
                grad = B::permute(grad, &stage.inverse_order());
            }
            B::reshape(grad, input)
        }
    }
}

/// The gradient of a cut, from those of its pieces, at least one of which is present.
pub(super) fn cut_gradient<B: Moves>(
    grads: Vec<Option<Primitive<B>>>,
    partition: &Partition,
) -> Moved<B> {
    let dtype = first_present(&grads).dtype();
    B::join(grads, partition, dtype)
}

/// The gradient of one input of a join, in that input's dtype.
pub(super) fn join_gradient<B: Moves>(
    grad: Primitive<B>,
    partition: &Partition,
    piece: usize,
    dtype: DType,
) -> Moved<B> {
    let grad = B::cut(grad, partition, piece)?;
    if grad.dtype() == dtype {
        return Ok(grad);
    }
    let whole = Partition::whole(&grad.shape());
    B::join(vec![Some(grad)], &whole, dtype)
}

pub(super) fn first_present<T>(pieces: &[Option<T>]) -> &T {
    pieces.iter().flatten().next().expect("a join has at least one piece")
}
