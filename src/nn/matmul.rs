//! Burn's matrix product, made safe for operands without elements.

use burn::tensor::Tensor;

use crate::{LayerError, Padding, ops};

/// Calls `multiply`, unless an operand is empty. On a GPU, Burn does not write a sum of no terms, so the
/// gradient of a weight on an empty batch would be whatever its memory held.
pub(super) fn matmul<const D: usize>(
    lhs: Tensor<D>,
    rhs: Tensor<D>,
    multiply: impl FnOnce(Tensor<D>, Tensor<D>) -> Tensor<D>,
) -> Result<Tensor<D>, LayerError> {
    if !lhs.dims().contains(&0) && !rhs.dims().contains(&0) {
        return Ok(multiply(lhs, rhs));
    }
    let mut shape: [usize; D] = lhs.dims();
    shape[D - 1] = rhs.dims()[D - 1];
    // The zeros grow out of an empty piece of each operand, so that both get a gradient of zeros.
    let [lhs, rhs] = [lhs, rhs].map(|x| ops::try_narrow(ops::try_flatten(x, 0, -1)?, 0, 0, 0));
    let empty: Tensor<1> = ops::try_concat([lhs?, rhs?], 0)?;
    let zeros: Tensor<1> =
        ops::try_pad(empty, &[(0, shape.iter().product::<usize>())], Padding::Constant(0.0))?;
    ops::try_reshape_to(zeros, shape)
}
