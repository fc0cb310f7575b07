//! The gather kernel. A GPU cannot report an index out of range without a read-back, so that row is
//! NaN. Indices into ints and bools have been checked on the host.

use std::prelude::rust_2024::*;

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::super::launch::{Binding, COUNT, LaunchTable};
use super::*;
use crate::plan::PerAxis;
use crate::strided::{Axis, GatherPlan};

/// The position that an index names, or `len` if it is out of range. `W` can hold both the index
/// and `len`.
#[cube]
pub(super) fn position<X: Int, W: Int>(index: X, len: u32) -> u32 {
    let (zero, end) = (W::from_int(0), W::cast_from(len));
    let given = W::cast_from(index);
    let from_start = select(given < zero, given + end, given);
    select(from_start >= zero && from_start < end, u32::cast_from(from_start), len)
}

pub(super) fn index_types(indices: &CubeTensor) -> [ElemType; 2] {
    [indices.dtype, if indices.elem_size() < 4 { DType::I32 } else { indices.dtype }]
        .map(element_type)
}

/// The launch table has one row. It steps through the output, with the indexed axis at position 0.
#[cube(launch_unchecked)]
fn take_rows<E: Numeric, X: Int, W: Int, N: Size>(
    table: &[Vector<E, N>],
    indices: &[X],
    output: &mut Tensor<Vector<E, N>>,
    row_len: u32,
    count: u32,
    len: u32,
    axis_stride: u32,
    missing: InputScalar,
    #[define(E, X, W)] _types: [ElemType; 3],
) {
    let index = ABSOLUTE_POS as u32;
    if index < word(&*output, COUNT) {
        let picked = position::<X, W>(indices[(index / row_len % count) as usize], len);
        let (src, _dst, _fastest) = locate(&*output, 0usize, index);
        let mut value = Vector::<E, N>::new(missing.get::<E>());
        if picked < len {
            value = table[(src + picked * axis_stride) as usize];
        }
        output[index as usize] = value;
    }
}

/// Writes every element of `output`. The indices are dense.
pub(in super::super) fn take(
    gather_plan: &GatherPlan<Binding>,
    table: &CubeTensor,
    indices: &CubeTensor,
    output: &CubeTensor,
) {
    let (client, width, count) = (&output.client, table.elem_size(), indices.meta.num_elements());
    let slower = gather_plan.outer_axes().iter().copied();
    let mut axes: PerAxis<Axis> =
        slower.chain(gather_plan.row().axes().iter().copied()).rev().collect();
    let starts = axes
        .iter()
        .fold(gather_plan.axis().src as usize | gather_plan.row().offsets().0, |all, axis| {
            all | axis.src as usize
        });
    let aligned = 1 << (starts | gather_plan.row().unit()).trailing_zeros();
    let lanes = widest(client, [table, output].into_iter(), width).min(aligned / width);
    let vector = lanes * width;
    axes.iter_mut().for_each(|axis| axis.src /= vector as isize);
    axes.insert(0, Axis { len: gather_plan.row().unit() / vector, src: 1, dst: 1 });
    let steps = LaunchTable::single([gather_plan.row().offsets().0 / vector, 0], &axes);
    assert!(
        holds(table, gather_plan.row().source().bytes)
            && holds(indices, count * indices.elem_size())
            && holds(output, steps.steps() * vector)
    );
    let ([index, wide], element) = (index_types(indices), element_type(table.dtype));
    let missing = InputScalar::new(if table.dtype.is_float() { f64::NAN } else { 0.0 }, element);
    // SAFETY: a gather plan is checked for every position on its axis, the kernel reads no other,
    // and the buffers were checked against it above.
    unsafe {
        take_rows::launch_unchecked(
            client,
            grid(client, steps.steps().div_ceil(CUBE)),
            cube_dim(),
            lanes,
            buffer(table, table.dtype),
            buffer(indices, indices.dtype),
            with_table_as_shape(output, &steps),
            (gather_plan.row().bytes() / vector) as u32,
            count as u32,
            gather_plan.axis().len as u32,
            (gather_plan.axis().src / vector as isize) as u32,
            missing,
            [element, index, wide],
        );
    }
}

#[cube(launch_unchecked)]
fn write_positions<X: Int, W: Int>(
    indices: &[X],
    positions: &mut [u32],
    count: u32,
    len: u32,
    #[define(X, W)] _types: [ElemType; 2],
) {
    if (ABSOLUTE_POS as u32) < count {
        let picked = position::<X, W>(indices[ABSOLUTE_POS], len);
        positions[ABSOLUTE_POS] = select(picked < len, picked, 0u32);
    }
}

/// Writes each index's position on an axis of length `len`, or 0 for an index out of range. The
/// tensors are dense, and the positions have 32 bits.
pub(in super::super) fn resolve_indices(indices: &CubeTensor, len: usize, positions: &CubeTensor) {
    let (client, count) = (&indices.client, indices.meta.num_elements());
    assert!(has(indices, count) && holds(positions, count * size_of::<u32>()));
    // SAFETY: both buffers hold that many elements.
    unsafe {
        write_positions::launch_unchecked(
            client,
            grid(client, count.div_ceil(CUBE)),
            cube_dim(),
            buffer(indices, indices.dtype),
            buffer(positions, DType::U32),
            count as u32,
            len as u32,
            index_types(indices),
        );
    }
}
