//! Finds NaNs by their bits. Metal compiles with fast-math, which may fold `isnan` to false.

use std::prelude::rust_2024::*;

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::*;

#[cube]
pub(super) fn has_nan_bits(value: f32) -> bool {
    u32::reinterpret(value) << 1 > 0xff00_0000u32
}

#[cube(launch_unchecked)]
fn write_mask<E: Float, M: Int>(
    input: &[E],
    mask: &mut [M],
    count: usize,
    #[define(E, M)] _types: [ElemType; 2],
) {
    if ABSOLUTE_POS < count {
        mask[ABSOLUTE_POS] = M::cast_from(has_nan_bits(f32::cast_from(input[ABSOLUTE_POS])));
    }
}

/// Writes every element of `mask`. The tensors are dense, and have fewer than 2^31 elements.
pub(in super::super) fn find_nans(input: &CubeTensor, mask: &CubeTensor) {
    let (client, count) = (&input.client, input.meta.num_elements());
    assert!(has(input, count) && has(mask, count));
    // SAFETY: both buffers hold that many elements.
    unsafe {
        write_mask::launch_unchecked(
            client,
            grid(client, count.div_ceil(CUBE)),
            cube_dim(),
            buffer(input, input.dtype),
            buffer(mask, mask.dtype),
            count,
            [input.dtype, mask.dtype].map(element_type),
        );
    }
}
