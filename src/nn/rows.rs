//! A batch as the rows of one matrix. One large product is faster than one for each item.

use burn::tensor::Tensor;

use super::Unpad;
use crate::{LayerError, ops};

/// Which of a batch's tokens become rows.
pub(super) trait Rows<const D: usize> {
    fn to_rows(&self, batch: Tensor<D>) -> Result<Tensor<2>, LayerError>;

    /// The rows may have another width by now.
    fn to_batch(&self, rows: Tensor<2>) -> Result<Tensor<D>, LayerError>;
}

/// All tokens of a batch with this shape.
pub(super) struct AllTokens<const D: usize>(pub [usize; D]);

impl<const D: usize> Rows<D> for AllTokens<D> {
    fn to_rows(&self, batch: Tensor<D>) -> Result<Tensor<2>, LayerError> {
        let width: usize = batch.dims()[D - 1];
        ops::try_reshape_to(batch, [self.0[..D - 1].iter().product(), width])
    }

    fn to_batch(&self, rows: Tensor<2>) -> Result<Tensor<D>, LayerError> {
        let mut shape: [usize; D] = self.0;
        shape[D - 1] = rows.dims()[1];
        ops::try_reshape_to(rows, shape)
    }
}

impl Rows<3> for Unpad {
    fn to_rows(&self, batch: Tensor<3>) -> Result<Tensor<2>, LayerError> {
        self.try_forward(batch)
    }

    fn to_batch(&self, rows: Tensor<2>) -> Result<Tensor<3>, LayerError> {
        self.try_restore(rows)
    }
}
