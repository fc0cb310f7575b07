//! Adds rows into a table by index, in their order. One cube links the indices that are equal, and
//! then a thread for each element of a first row follows its links. An index out of range makes the
//! table's first row NaNs.

use std::prelude::rust_2024::*;

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::lookup::{index_types, position};
use super::*;
use crate::plan::Lookup;

/// Drivers stop a thread that loops for too long, so the indices go in batches.
const BATCH: usize = 1 << 14;
/// A link is the next row of the batch that has the same position, or 0, and this bit on the first.
const IS_FIRST: u32 = 1 << 31;

#[derive(CubeLaunch, CubeType)]
struct Sizes {
    outer: u32,
    len: u32,
    inner: u32,
    count: u32,
    /// The batch's first row, and its number of rows.
    first: u32,
    rows: u32,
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

/// The table's row that gets a row of the batch.
#[cube]
fn target<X: Int, W: Int>(indices: &[X], sizes: &Sizes, row: u32) -> u32 {
    let picked = position::<X, W>(indices[(sizes.first + row) as usize], sizes.len);
    select(picked < sizes.len, picked, 0u32)
}

/// Each thread of the first cube links the rows of some positions. After the links comes each
/// position's latest row, which is believed only if it has that position, so it needs no clearing.
/// The other cubes clear the table.
#[cube(launch_unchecked)]
fn link_rows<A: Numeric, X: Int, W: Int>(
    indices: &[X],
    links: &mut [u32],
    table: &mut [A],
    sizes: &Sizes,
    #[define(A, X, W)] _types: [ElemType; 3],
) {
    let thread = ABSOLUTE_POS as u32;
    if thread < CUBE_DIM {
        for row in 0..sizes.rows {
            let own = target::<X, W>(indices, sizes, row);
            if own % CUBE_DIM == thread {
                let latest = links[BATCH + own as usize];
                let mut link = IS_FIRST.runtime();
                if latest < row && target::<X, W>(indices, sizes, min(latest, row)) == own {
                    links[latest as usize] |= row;
                    link = 0u32;
                }
                links[row as usize] = link;
                links[BATCH + own as usize] = row;
            }
        }
    } else if sizes.first == 0 && thread - CUBE_DIM < sizes.outer * sizes.len * sizes.inner {
        table[(thread - CUBE_DIM) as usize] = A::from_int(0);
    }
}

#[cube(launch_unchecked)]
fn add_rows<E: Numeric, A: Numeric, X: Int, W: Int>(
    rows: &[E],
    indices: &[X],
    links: &[u32],
    table: &mut [A],
    errors: &mut [A],
    sizes: &Sizes,
    missing: InputScalar,
    #[comptime] is_f32: bool,
    #[define(E, A, X, W)] _types: [ElemType; 4],
) {
    let thread = ABSOLUTE_POS as u32;
    let (column, line) = (thread % sizes.inner, thread / sizes.inner);
    let (plane, mut row) = (line / sizes.rows, line % sizes.rows);
    if plane < sizes.outer && links[row as usize] >= IS_FIRST {
        let at = ((plane * sizes.len + target::<X, W>(indices, sizes, row)) * sizes.inner + column)
            as usize;
        let mut total = table[at];
        let mut error = errors[at];
        loop {
            let given =
                rows[((plane * sizes.count + sizes.first + row) * sizes.inner + column) as usize];
            let picked = position::<X, W>(indices[(sizes.first + row) as usize], sizes.len);
            let value = select(picked < sizes.len, A::cast_from(given), missing.get::<A>());
            if comptime![is_f32] {
                let (sum, over) = add_with_error(
                    f32::cast_from(total),
                    f32::cast_from(error),
                    f32::cast_from(value),
                    sizes.zero,
                );
                total = A::cast_from(sum);
                error = A::cast_from(over);
            } else {
                total += value;
            }
            row = links[row as usize] % IS_FIRST;
            if row == 0 {
                break;
            }
        }
        table[at] = total;
        errors[at] = error;
    }
}

/// The scratch words that [`put`] needs for its links.
pub(in super::super) fn link_words(lookup: &Lookup) -> usize {
    BATCH + lookup.table[lookup.axis]
}

/// Writes every element of `table`, from rows of which there are some. `errors` is scratch like the
/// table. All the tensors are dense.
pub(in super::super) fn put(
    lookup: &Lookup,
    rows: &CubeTensor,
    indices: &CubeTensor,
    [table, errors, links]: [&CubeTensor; 3],
) {
    let (client, ([outer, len, inner], count)) = (&table.client, lookup.sizes());
    let has = |tensor: &CubeTensor, elements: usize| holds(tensor, elements * tensor.elem_size());
    assert!(
        has(rows, outer * count * inner)
            && has(indices, count)
            && len > 0
            && (table.dtype, links.dtype) == (errors.dtype, DType::U32)
            && has(table, outer * len * inner)
            && has(errors, outer * len * inner)
            && has(links, link_words(lookup))
    );
    let ([index, wide], carried) = (index_types(indices), element_type(table.dtype));
    let own = |tensor: &CubeTensor| buffer(tensor, tensor.dtype);
    for first in (0..count).step_by(BATCH) {
        let (batch, cleared) =
            (BATCH.min(count - first), if first == 0 { outer * len * inner } else { 0 });
        let sizes = || {
            SizesLaunch::new(
                outer as u32,
                len as u32,
                inner as u32,
                count as u32,
                first as u32,
                batch as u32,
                0,
            )
        };
        let cubes = |threads: usize| grid(client, threads.div_ceil(CUBE));
        let (missing, types) =
            (InputScalar::new(f64::NAN, carried), [element_type(rows.dtype), carried, index, wide]);
        // SAFETY: the buffers hold these sizes, a target is on the axis, and a link is in the batch.
        unsafe {
            link_rows::launch_unchecked(
                client,
                cubes(CUBE + cleared),
                cube_dim(),
                own(indices),
                own(links),
                own(table),
                sizes(),
                [carried, index, wide],
            );
            add_rows::launch_unchecked(
                client,
                cubes(outer * batch * inner),
                cube_dim(),
                own(rows),
                own(indices),
                own(links),
                own(table),
                own(errors),
                sizes(),
                missing,
                table.elem_size() == 4,
                types,
            );
        }
    }
}
