//! The GPU kernels, and all of the crate's unsafe code for the GPU.
//!
//! The only way in is an [`Assembly`], whose regions have passed the checks of `Region::new`.
//! Each column of a launch's grid copies one row of its table. The columns advance together,
//! so regions that share a cache line write it at about the same time.
#![allow(unsafe_code)]

use alloc::{boxed::Box, vec::Vec};
use std::prelude::rust_2024::*;

use burn::backend::cubecl::dtype_to_storage_type;
use burn::tensor::DType;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::launch::{
    AXES, Binding, COUNT, DST, INPUT, LANE_STRIDE, Launch, NO_INPUT, RANK, SRC, TILE, plan,
};
use crate::strided::Assembly;

/// A cube is `TILE` threads wide and this many high.
const CUBE_ROWS: u32 = 8;
/// Steps for each thread on average, which spread the cost of reading the table.
const STEPS: usize = 2;

/// Reads from one of the inputs `first..end`. A binding cannot be indexed at run time, so
/// this is a tree of branches, which all the threads of a cube take alike.
#[cube]
fn read<I: Numeric, N: Size>(
    inputs: &Sequence<Box<[Vector<I, N>]>>,
    input: u32,
    at: u32,
    #[comptime] first: usize,
    #[comptime] end: usize,
) -> Vector<I, N> {
    let mut value = Vector::<I, N>::new(I::from_int(0));
    if comptime![end == first + 1] {
        if input != NO_INPUT {
            value = inputs.index(first)[at as usize];
        }
    } else if comptime![end > first] {
        let middle = comptime![(first + end) / 2];
        if input < comptime![middle as u32] {
            value = read::<I, N>(inputs, input, at, first, middle);
        } else {
            value = read::<I, N>(inputs, input, at, middle, end);
        }
    }
    value
}

/// The source and destination offsets of an index, over a row's axes from `first_axis` on.
#[cube]
fn locate(table: &[u32], row: usize, first_axis: u32, index: u32) -> (u32, u32) {
    let mut src = table[row + SRC];
    let mut dst = table[row + DST];
    let mut rest = index;
    let rank = table[row + RANK];
    for axis in first_axis..rank {
        let fields = row + AXES + 3 * axis as usize;
        let mut at = rest;
        // The slowest axis needs no division.
        if axis + 1 < rank {
            let len = table[fields];
            rest /= len;
            at -= rest * len;
        }
        src += at * table[fields + 1];
        dst += at * table[fields + 2];
    }
    (src, dst)
}

/// Each thread moves one vector a step, gathering or scattering it if one side is strided.
#[cube(launch_unchecked)]
fn copy_vectors<I: Numeric, O: Numeric, L: Size, S: Size>(
    inputs: &Sequence<Box<[Vector<I, L>]>>,
    output: &mut [Vector<O, S>],
    table: &[u32],
    row_len: u32,
    #[comptime] lanes: (usize, usize),
    #[define(I, O)] _types: [ElemType; 2],
) {
    let bound = inputs.len();
    let row = (CUBE_POS_X * row_len) as usize;
    let input = table[row + INPUT];
    let count = table[row + COUNT];
    let apart = table[row + LANE_STRIDE];
    let mut index = CUBE_POS_Y * CUBE_DIM + UNIT_POS;
    while index < count {
        let (src, dst) = locate(table, row, 0u32, index);
        if comptime![lanes.0 == lanes.1] {
            output[dst as usize] =
                Vector::cast_from(read::<I, L>(inputs, input, src, 0usize, bound));
        } else if comptime![lanes.0 == 1] {
            let mut gathered = Vector::<O, S>::empty();
            #[unroll]
            for lane in 0..comptime![lanes.1] {
                let value = read::<I, L>(inputs, input, src + lane as u32 * apart, 0usize, bound);
                gathered.insert(lane, O::cast_from(value.extract(0usize)));
            }
            output[dst as usize] = gathered;
        } else {
            let loaded = read::<I, L>(inputs, input, src, 0usize, bound);
            #[unroll]
            for lane in 0..comptime![lanes.0] {
                output[(dst + lane as u32 * apart) as usize] =
                    Vector::new(O::cast_from(loaded.extract(lane)));
            }
        }
        index += CUBE_COUNT_Y * CUBE_DIM;
    }
}

/// Each cube turns one tile a round in shared memory, so that both sides move whole lines.
/// The destination is dense along a row's first axis, and the source along its second.
#[cube(launch_unchecked)]
fn copy_tiles<I: Numeric, O: Numeric, N: Size>(
    inputs: &Sequence<Box<[Vector<I, N>]>>,
    output: &mut [O],
    table: &[u32],
    row_len: u32,
    rounds: u32,
    #[define(I, O)] _types: [ElemType; 2],
) {
    // The spare column keeps a column's elements in different memory banks.
    let mut tile = Shared::<[O]>::new_slice(comptime![(TILE * (TILE + 1)) as usize]);
    let bound = inputs.len();
    let row = (CUBE_POS_X * row_len) as usize;
    let input = table[row + INPUT];
    let (width, src_stride) = (table[row + AXES], table[row + AXES + 1]);
    let (height, dst_stride) = (table[row + AXES + 3], table[row + AXES + 5]);
    let (across, down) = (width.div_ceil(TILE), height.div_ceil(TILE));
    // Every thread must reach every barrier, so the loop's bound is not from the table.
    for round in 0..rounds {
        let number = round * CUBE_COUNT_Y + CUBE_POS_Y;
        let exists = number < table[row + COUNT];
        let (left, top) = (number % across * TILE, number / across % down * TILE);
        let (src, dst) = locate(table, row, 2u32, number / across / down);
        #[unroll]
        for step in 0..comptime![TILE / CUBE_ROWS] {
            let (x, y) = (step * CUBE_ROWS + UNIT_POS_Y, UNIT_POS_X);
            if exists && left + x < width && top + y < height {
                let value = read::<I, N>(
                    inputs,
                    input,
                    src + (left + x) * src_stride + top + y,
                    0usize,
                    bound,
                );
                tile[(x * (TILE + 1) + y) as usize] = O::cast_from(value.extract(0usize));
            }
        }
        sync_cube();
        #[unroll]
        for step in 0..comptime![TILE / CUBE_ROWS] {
            let (x, y) = (UNIT_POS_X, step * CUBE_ROWS + UNIT_POS_Y);
            if exists && left + x < width && top + y < height {
                output[(dst + (top + y) * dst_stride + left + x) as usize] =
                    tile[(x * (TILE + 1) + y) as usize];
            }
        }
        sync_cube();
    }
}

/// Writes every element of `output`. `inputs` has the buffer of each of the assembly's pieces.
pub(super) fn write(
    assembly: &Assembly<Binding>,
    inputs: &[Option<&CubeTensor>],
    output: &CubeTensor,
    most_inputs: usize,
) {
    let holds = |tensor: &CubeTensor, bytes: usize| tensor.handle.size_in_used() >= bytes as u64;
    let bound = |Binding { piece, bytes }| {
        piece.is_none_or(|at| inputs[at].is_some_and(|input| holds(input, bytes)))
    };
    assert!(
        holds(output, assembly.bytes())
            && assembly.regions().iter().all(|region| bound(region.source()))
    );
    let widest = |width| output.client.io_optimized_vector_sizes(width).max().unwrap_or(1);
    for launch in plan(assembly, most_inputs, widest) {
        let mut sources: Vec<_> = launch.pieces.iter().filter_map(|&piece| inputs[piece]).collect();
        // Each number of bindings is a kernel of its own, so few numbers are used.
        if let Some(&first) = sources.first() {
            sources.resize(sources.len().next_power_of_two().min(most_inputs), first);
        }
        run(&launch, &sources, output);
    }
}

fn run(launch: &Launch, sources: &[&CubeTensor], output: &CubeTensor) {
    let client = &output.client;
    let word = |tensor: &CubeTensor| match tensor.dtype {
        _ if launch.packed => DType::U32,
        DType::Flex32 => DType::F32,
        dtype => dtype,
    };
    let types = [sources.first().copied().unwrap_or(output), output]
        .map(|tensor| dtype_to_storage_type(word(tensor)));
    let buffer = |tensor: &CubeTensor| {
        let words = tensor.handle.size_in_used() as usize / word(tensor).size();
        // SAFETY: the handle holds this many words.
        unsafe { BufferArg::from_raw_parts(tensor.handle.clone(), words) }
    };
    let table = client.create_from_slice(bytemuck::cast_slice(&launch.table));
    // SAFETY: the handle was just made from this many entries.
    let table = unsafe { BufferArg::from_raw_parts(table, launch.table.len()) };

    let (rows, cube) = (launch.counts().len(), CubeDim::new_2d(TILE, CUBE_ROWS));
    let per_cube = if launch.tiled { 1 } else { STEPS * cube.num_elems() as usize };
    let most_cubes = client.properties().hardware.max_cube_count.1 as usize;
    let cubes = launch.counts().sum::<usize>().div_ceil(rows * per_cube).min(most_cubes);
    let grid = CubeCount::Static(rows as u32, cubes as u32, 1);
    let (row_len, [load, store]) = (launch.row_len as u32, launch.lanes);
    let sources = || sources.iter().copied().map(buffer);
    // SAFETY: the table describes checked regions of these very buffers, in their word size,
    // and the grid has one column for each of its rows.
    unsafe {
        if launch.tiled {
            let rounds = launch.counts().max().unwrap_or(0).div_ceil(cubes) as u32;
            copy_tiles::launch_unchecked(
                client,
                grid,
                cube,
                1,
                sources().collect(),
                buffer(output),
                table,
                row_len,
                rounds,
                types,
            );
        } else {
            copy_vectors::launch_unchecked(
                client,
                grid,
                cube,
                load,
                store,
                sources().collect(),
                buffer(output),
                table,
                row_len,
                (load, store),
                types,
            );
        }
    }
}
