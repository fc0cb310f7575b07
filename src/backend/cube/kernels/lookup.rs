//! Copies rows by index, and adds them back by index. An index out of range cannot be
//! reported without a read-back, so its row is NaNs, and so is the first row of its gradient.
//! Indices into ints and bools have been checked.

use std::prelude::rust_2024::*;

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::super::launch::{Binding, COUNT, Table};
use super::*;
use crate::plan::{Lookup, PerAxis};
use crate::strided::{Axis, Pick};

/// The position that an index names, or `len` if it names none. `W` holds the index and `len`.
#[cube]
fn position<X: Int, W: Int>(index: X, len: u32) -> u32 {
    let (zero, end) = (W::from_int(0), W::cast_from(len));
    let given = W::cast_from(index);
    let from_start = select(given < zero, given + end, given);
    select(from_start >= zero && from_start < end, u32::cast_from(from_start), len)
}

fn index_types(indices: &CubeTensor) -> [ElemType; 2] {
    [indices.dtype, if indices.elem_size() < 4 { DType::I32 } else { indices.dtype }]
        .map(element_type)
}

/// The table's one row walks the output, and leaves the picked axis at position 0.
#[cube(launch_unchecked)]
fn take_rows<E: Numeric, X: Int, W: Int, N: Size>(
    table: &[Vector<E, N>],
    indices: &[X],
    output: &mut Tensor<Vector<E, N>>,
    row_len: u32,
    count: u32,
    len: u32,
    apart: u32,
    missing: InputScalar,
    #[define(E, X, W)] _types: [ElemType; 3],
) {
    let index = ABSOLUTE_POS as u32;
    if index < word(&*output, COUNT) {
        let picked = position::<X, W>(indices[(index / row_len % count) as usize], len);
        let (src, _dst) = locate(&*output, 0usize, 0u32, index);
        let mut value = Vector::<E, N>::new(missing.get::<E>());
        if picked < len {
            value = table[(src + picked * apart) as usize];
        }
        output[index as usize] = value;
    }
}

/// Writes every element of `output`. The indices are dense.
pub(in super::super) fn take(
    pick: &Pick<Binding>,
    table: &CubeTensor,
    indices: &CubeTensor,
    output: &CubeTensor,
) {
    let (client, width, count) = (&output.client, table.elem_size(), indices.meta.num_elements());
    let slower = pick.picks().iter().copied();
    let mut axes: PerAxis<Axis> = slower.chain(pick.row().axes().iter().copied()).rev().collect();
    let starts =
        axes.iter().fold(pick.axis().src as usize | pick.row().offsets().0, |all, axis| {
            all | axis.src as usize
        });
    let aligned = 1 << (starts | pick.row().unit()).trailing_zeros();
    let lanes = widest(client, [table, output].into_iter(), width).min(aligned / width);
    let vector = lanes * width;
    axes.iter_mut().for_each(|axis| axis.src /= vector as isize);
    axes.insert(0, Axis { len: pick.row().unit() / vector, src: 1, dst: 1 });
    let steps = Table::single([pick.row().offsets().0 / vector, 0], &axes);
    assert!(
        holds(table, pick.row().source().bytes)
            && holds(indices, count * indices.elem_size())
            && holds(output, steps.steps() * vector)
    );
    let cube = CubeDim::new(client, steps.steps());
    let ([index, wide], element) = (index_types(indices), element_type(table.dtype));
    let missing = InputScalar::new(if table.dtype.is_float() { f64::NAN } else { 0.0 }, element);
    // SAFETY: a pick is checked for every position on its axis, the kernel reads no other,
    // and the buffers were checked against it above.
    unsafe {
        take_rows::launch_unchecked(
            client,
            grid(client, steps.steps().div_ceil(cube.num_elems() as usize)),
            cube,
            lanes,
            buffer(table, table.dtype),
            buffer(indices, indices.dtype),
            carrying(output, &steps),
            (pick.row().bytes() / vector) as u32,
            count as u32,
            pick.axis().len as u32,
            (pick.axis().src / vector as isize) as u32,
            missing,
            [element, index, wide],
        );
    }
}

#[derive(CubeLaunch, CubeType)]
struct Sizes {
    outer: u32,
    len: u32,
    inner: u32,
    count: u32,
    /// The threads that share a column of the table, each with the positions of one remainder.
    owners: u32,
    /// Always 0, which the shader's compiler cannot know.
    zero: u32,
}

/// Hides where a value came from, so that no algebra cancels its rounding error.
#[cube]
fn opaque(value: f32, zero: u32) -> f32 {
    f32::reinterpret(u32::reinterpret(value) ^ zero)
}

/// Kahan's summation: the new total, and how much it is over. A total of 0 is exact, so its
/// `error` may be any bits.
#[cube]
fn add_with_error(total: f32, error: f32, value: f32, zero: u32) -> (f32, f32) {
    const EXPONENT: u32 = 0x7f80_0000;
    let step = opaque(value - select(u32::reinterpret(total) == 0u32, 0.0f32, error), zero);
    let sum = opaque(total + step, zero);
    let is_finite = u32::reinterpret(sum) & EXPONENT != EXPONENT;
    (sum, select(is_finite, opaque(sum - total, zero) - step, 0.0f32))
}

/// Each thread owns some elements of the table, and goes through the indices in their order.
#[cube(launch_unchecked)]
fn put_rows<E: Numeric, A: Numeric, X: Int, W: Int>(
    rows: &[E],
    indices: &[X],
    table: &mut [A],
    errors: &mut [A],
    sizes: &Sizes,
    first: u32,
    end: u32,
    missing: InputScalar,
    #[comptime] is_f32: bool,
    #[define(E, A, X, W)] _types: [ElemType; 4],
) {
    let thread = ABSOLUTE_POS as u32;
    let (column, line) = (thread % sizes.inner, thread / sizes.inner);
    let (plane, owner) = (line % sizes.outer, line / sizes.outer);
    if owner < sizes.owners {
        for row in first..end {
            let picked = position::<X, W>(indices[row as usize], sizes.len);
            let target = select(picked < sizes.len, picked, 0u32);
            if target % sizes.owners == owner {
                let given = rows[((plane * sizes.count + row) * sizes.inner + column) as usize];
                let value = select(picked < sizes.len, A::cast_from(given), missing.get::<A>());
                let at = ((plane * sizes.len + target) * sizes.inner + column) as usize;
                if comptime![is_f32] {
                    let (total, error) = (f32::cast_from(table[at]), f32::cast_from(errors[at]));
                    let (sum, over) =
                        add_with_error(total, error, f32::cast_from(value), sizes.zero);
                    table[at] = A::cast_from(sum);
                    errors[at] = A::cast_from(over);
                } else {
                    table[at] += value;
                }
            }
        }
    }
}

/// Adds rows, of which there are some, into a `table` of zeros. `errors` is scratch like the
/// table. All the tensors are dense.
pub(in super::super) fn put(
    lookup: &Lookup,
    rows: &CubeTensor,
    indices: &CubeTensor,
    [table, errors]: [&CubeTensor; 2],
) {
    /// Enough to keep a device busy.
    const THREADS: usize = 1 << 14;
    /// Drivers stop a thread that loops for too long.
    const ROWS_PER_LAUNCH: usize = 1 << 14;
    let (client, ([outer, len, inner], count)) = (&table.client, lookup.sizes());
    let has = |tensor: &CubeTensor, elements: usize| holds(tensor, elements * tensor.elem_size());
    assert!(
        has(rows, outer * count * inner)
            && has(indices, count)
            && len > 0
            && table.dtype == errors.dtype
            && has(table, outer * len * inner)
            && has(errors, outer * len * inner)
    );
    let owners = (THREADS / (outer * inner)).clamp(1, len.min(64));
    let cube = CubeDim::new(client, owners * outer * inner);
    let [index, wide] = index_types(indices);
    for first in (0..count).step_by(ROWS_PER_LAUNCH) {
        // SAFETY: the buffers hold these sizes, and the kernel writes no position out of range.
        unsafe {
            put_rows::launch_unchecked(
                client,
                grid(client, (owners * outer * inner).div_ceil(cube.num_elems() as usize)),
                cube,
                buffer(rows, rows.dtype),
                buffer(indices, indices.dtype),
                buffer(table, table.dtype),
                buffer(errors, errors.dtype),
                SizesLaunch::new(
                    outer as u32,
                    len as u32,
                    inner as u32,
                    count as u32,
                    owners as u32,
                    0,
                ),
                first as u32,
                count.min(first + ROWS_PER_LAUNCH) as u32,
                InputScalar::new(f64::NAN, element_type(table.dtype)),
                table.elem_size() == 4,
                [element_type(rows.dtype), element_type(table.dtype), index, wide],
            );
        }
    }
}
