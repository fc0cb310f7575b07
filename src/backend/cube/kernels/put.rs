//! Adds rows into a table by index, in their order. Burn's own kernel adds them in any order, into
//! one total that drifts.
//!
//! Where all planes have the same indices, one cube links those that are equal, and then a thread
//! for each element of a first row follows its links. Otherwise a thread walks each line. An index
//! out of range makes the table's first row NaNs.

use std::prelude::rust_2024::*;

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::lookup::{index_types, position};
use super::*;
use crate::plan::{Lookup, product};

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

/// [`add_with_error`] for an f32. An f64 needs none.
#[cube]
fn added<A: Numeric>(total: A, error: A, value: A, zero: u32, #[comptime] is_f32: bool) -> (A, A) {
    let mut sum = total + value;
    let mut over = error;
    if comptime![is_f32] {
        let (narrow, excess) = add_with_error(
            f32::cast_from(total),
            f32::cast_from(error),
            f32::cast_from(value),
            zero,
        );
        sum = A::cast_from(narrow);
        over = A::cast_from(excess);
    }
    (sum, over)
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
            let (sum, over) = added::<A>(total, error, value, sizes.zero, is_f32);
            total = sum;
            error = over;
            row = links[row as usize] % IS_FIRST;
            if row == 0 {
                break;
            }
        }
        table[at] = total;
        errors[at] = error;
    }
}

/// The indices have the rows' shape.
#[cube(launch_unchecked)]
fn add_lines<E: Numeric, A: Numeric, X: Int, W: Int>(
    rows: &[E],
    indices: &[X],
    table: &mut [A],
    errors: &mut [A],
    sizes: &Sizes,
    missing: InputScalar,
    #[comptime] is_f32: bool,
    #[define(E, A, X, W)] _types: [ElemType; 4],
) {
    let (plane, column) = (ABSOLUTE_POS as u32 / sizes.inner, ABSOLUTE_POS as u32 % sizes.inner);
    if plane < sizes.outer {
        for row in 0..sizes.rows {
            let own = ((plane * sizes.count + sizes.first + row) * sizes.inner + column) as usize;
            let picked = position::<X, W>(indices[own], sizes.len);
            let value = select(picked < sizes.len, A::cast_from(rows[own]), missing.get::<A>());
            let row_at = select(picked < sizes.len, picked, 0u32);
            let at = ((plane * sizes.len + row_at) * sizes.inner + column) as usize;
            let (sum, over) = added::<A>(table[at], errors[at], value, sizes.zero, is_f32);
            table[at] = sum;
            errors[at] = over;
        }
    }
}

/// The sizes of a table `[outer, len, inner]` and its `count` rows, for the batch from `first` on.
fn batch(table: [usize; 3], count: usize, first: usize) -> SizesLaunch {
    let ([outer, len, inner], rows) = (table.map(|len| len as u32), BATCH.min(count - first));
    SizesLaunch::new(outer, len, inner, count as u32, first as u32, rows as u32, 0)
}

fn has(tensor: &CubeTensor, elements: usize) -> bool {
    holds(tensor, elements * tensor.elem_size())
}

fn own(tensor: &CubeTensor) -> BufferArg {
    buffer(tensor, tensor.dtype)
}

/// Adds into `table`, which is zeros in the shape of [`Lookup::spread_table`]. `errors` is scratch
/// like it. The indices have the rows' shape, and all the tensors are dense.
pub(in super::super) fn put_along(
    lookup: &Lookup,
    rows: &CubeTensor,
    indices: &CubeTensor,
    [table, errors]: [&CubeTensor; 2],
) {
    let (client, len, count) = (&table.client, lookup.table[lookup.axis], lookup.rows[lookup.axis]);
    let [outer, inner] =
        [&lookup.rows[..lookup.axis], &lookup.rows[lookup.axis + 1..]].map(product);
    assert!(
        [rows, indices].into_iter().all(|given| has(given, outer * count * inner))
            && [table, errors].into_iter().all(|made| has(made, outer * len * inner))
            && len > 0
            && table.dtype == errors.dtype
    );
    let ([index, wide], carried) = (index_types(indices), element_type(table.dtype));
    for first in (0..count).step_by(BATCH) {
        // SAFETY: the buffers hold these sizes, and a target is on the axis.
        unsafe {
            add_lines::launch_unchecked(
                client,
                grid(client, (outer * inner).div_ceil(CUBE)),
                cube_dim(),
                own(rows),
                own(indices),
                own(table),
                own(errors),
                batch([outer, len, inner], count, first),
                InputScalar::new(f64::NAN, carried),
                table.elem_size() == 4,
                [element_type(rows.dtype), carried, index, wide],
            );
        }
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
    for first in (0..count).step_by(BATCH) {
        let cleared = if first == 0 { outer * len * inner } else { 0 };
        let sizes = || batch([outer, len, inner], count, first);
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
                cubes(outer * BATCH.min(count - first) * inner),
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
