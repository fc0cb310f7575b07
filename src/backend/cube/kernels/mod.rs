//! The GPU kernels, and all of the crate's unsafe code for the GPU.
//!
//! They take only a `CopyPlan`, a `GatherPlan` or dense tensors. The constructors of those plans
//! have checked every offset.
//!
//! A kernel finds its lengths and strides in a launch table. The table is passed as the output's
//! shape, so that CubeCL caches and captures it as it does for Burn's kernels.
#![allow(unsafe_code)]

mod copy;
mod lookup;
mod nan;
mod scatter;
mod sum;

use std::prelude::rust_2024::*;

use burn::backend::cubecl::dtype_to_storage_type;
use burn::tensor::{DType, Shape};
use burn_cubecl::tensor::CubeTensor;
use burn_std::Strides;
use cubecl::prelude::*;

use super::launch::{AXES, AXIS_WORDS, DIVISOR_WORDS, DST, FIRST_CUBE, LaunchTable, RANK, SRC};
pub(super) use copy::copy;
pub(super) use lookup::{resolve_indices, take};
pub(super) use nan::find_nans;
pub(super) use scatter::{TOTAL_WORDS, add_exactly, mark_bad_indices};
pub(super) use sum::{place, sum, team};

/// The threads in a cube. Every device has this many, and another size would compile every kernel
/// again.
const CUBE: usize = 128;

/// A word of the table that `output` carries.
#[cube]
fn word<T: CubePrimitive>(output: &Tensor<T>, at: usize) -> u32 {
    output.shape(at) as u32
}

/// How the cubes of a launch divide among the rows of its table.
#[derive(CubeLaunch, CubeType)]
struct TableRows {
    count: u32,
    len: u32,
    #[cube(comptime)]
    order: Order,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Order {
    Single,
    /// Rows of equal size alternate, so that rows which share a cache line write it at the same
    /// time.
    InTurns,
    OneAfterAnother,
}

/// The start of this cube's row in the table, and the cube's number within that row. The grid may
/// have spare cubes, whose numbers are past the end of their row.
#[cube]
fn find_row<T: CubePrimitive>(output: &Tensor<T>, rows: &TableRows) -> (usize, u32) {
    let mut row = 0u32;
    let mut cube = CUBE_POS as u32;
    if comptime![rows.order == Order::InTurns] {
        row = cube % rows.count;
        cube /= rows.count;
    } else if comptime![rows.order == Order::OneAfterAnother] {
        let mut end = rows.count;
        while end - row > 1 {
            let middle = (row + end) / 2;
            if word(output, (middle * rows.len) as usize + FIRST_CUBE) <= cube {
                row = middle;
            } else {
                end = middle;
            }
        }
        cube -= word(output, (row * rows.len) as usize + FIRST_CUBE);
    }
    ((row * rows.len) as usize, cube)
}

/// The quotient and the remainder by the divisor at this place in the table.
#[cube]
fn divide<T: CubePrimitive>(output: &Tensor<T>, at: usize, number: u32) -> (u32, u32) {
    let quotient = (u32::mul_hi(number, word(output, at + 1)) + number) >> word(output, at + 2);
    (quotient, number - quotient * word(output, at))
}

/// The source and destination offsets of an index of a row, and its place on the fastest axis.
#[cube]
fn locate<T: CubePrimitive>(output: &Tensor<T>, row: usize, index: u32) -> (u32, u32, u32) {
    let mut src = word(output, row + SRC);
    let mut dst = word(output, row + DST);
    let mut rest = index;
    let mut fastest = index;
    let rank = word(output, row + RANK);
    for axis in 0..rank {
        let fields = row + AXES + AXIS_WORDS * axis as usize;
        let mut at = rest;
        // The slowest axis needs no division.
        if axis + 1 < rank {
            let (quotient, remainder) = divide(output, fields, rest);
            rest = quotient;
            at = remainder;
        }
        fastest = select(axis == 0, at, fastest);
        src += at * word(output, fields + DIVISOR_WORDS);
        dst += at * word(output, fields + DIVISOR_WORDS + 1);
    }
    (src, dst, fastest)
}

fn cube_dim() -> CubeDim {
    CubeDim::new_1d(CUBE as u32)
}

/// A grid of at least this many cubes.
fn grid(client: &Client, cubes: usize) -> CubeCount {
    let high = cubes.div_ceil(client.properties().hardware.max_cube_count.0 as usize).max(1);
    CubeCount::Static(cubes.div_ceil(high) as u32, high as u32, 1)
}

/// Assigns cubes to each row of the table.
fn assign_cubes(
    client: &Client,
    table: &mut LaunchTable,
    cubes_for: impl Fn(usize) -> usize,
) -> (CubeCount, TableRowsLaunch) {
    let (cubes, alike) = table.assign_cubes(cubes_for);
    let (rows, row_len) = table.size();
    let order = match (rows, alike) {
        (1, _) => Order::Single,
        (_, true) => Order::InTurns,
        (_, false) => Order::OneAfterAnother,
    };
    (grid(client, cubes), TableRowsLaunch::new(rows as u32, row_len as u32, order))
}

fn element_type(dtype: DType) -> ElemType {
    dtype_to_storage_type(if dtype == DType::Flex32 { DType::F32 } else { dtype })
}

fn holds(tensor: &CubeTensor, bytes: usize) -> bool {
    tensor.handle.size_in_used() >= bytes as u64
}

fn has(tensor: &CubeTensor, elements: usize) -> bool {
    holds(tensor, elements * tensor.elem_size())
}

/// The most lanes of this width that the device loads at once, and for which all these buffers are
/// aligned.
fn widest<'a>(
    client: &Client,
    tensors: impl Iterator<Item = &'a CubeTensor>,
    width: usize,
) -> usize {
    let starts = tensors.fold(0, |all, tensor| all | tensor.handle.offset_start.unwrap_or(0));
    let aligned = |lanes: &usize| starts.is_multiple_of((lanes * width) as u64);
    client.io_optimized_vector_sizes(width).filter(aligned).max().unwrap_or(1)
}

/// A tensor's buffer, in words of this dtype.
fn buffer(tensor: &CubeTensor, dtype: DType) -> BufferArg {
    let words = tensor.handle.size_in_used() / dtype.size() as u64;
    // SAFETY: the handle holds this many words.
    unsafe { BufferArg::from_raw_parts(tensor.handle.clone(), words as usize) }
}

/// The output's buffer, with the table in place of its shape.
fn with_table_as_shape(output: &CubeTensor, table: &LaunchTable) -> TensorArg {
    let words: Shape = table.words().iter().map(|&word| word as usize).collect::<Vec<_>>().into();
    // SAFETY: these kernels index the buffer directly, and read the shape only as the table.
    unsafe { TensorArg::from_raw_parts(output.handle.clone(), Strides::new(&[1]), words) }
}
