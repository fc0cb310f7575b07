//! Copies the regions of a copy plan.

use alloc::{boxed::Box, vec::Vec};
use std::prelude::rust_2024::*;

use burn::tensor::DType;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::super::launch::{BATCH, Binding, COUNT, INPUT, LANE_STRIDE, Launch, NO_INPUT, plan};
use super::*;
use crate::strided::{CopyPlan, Element};

/// Reads from one of the inputs `first..end`. A binding cannot be indexed at run time, so this is a
/// tree of branches. All threads of a cube take the same branch.
#[cube]
fn read<I: Numeric, N: Size>(
    inputs: &Sequence<Box<[Vector<I, N>]>>,
    input: u32,
    at: u32,
    fill: I,
    #[comptime] first: usize,
    #[comptime] end: usize,
) -> Vector<I, N> {
    let mut value = Vector::<I, N>::new(fill);
    if comptime![end == first + 1] {
        if input != NO_INPUT {
            value = inputs.index(first)[at as usize];
        }
    } else if comptime![end > first] {
        let middle = comptime![(first + end) / 2];
        if input < comptime![middle as u32] {
            value = read::<I, N>(inputs, input, at, fill, first, middle);
        } else {
            value = read::<I, N>(inputs, input, at, fill, middle, end);
        }
    }
    value
}

/// Each thread copies one vector, lane by lane on a side that is strided. In a batched launch it
/// copies several single elements. They are far apart, so that neighbouring threads copy
/// neighbouring elements.
#[cube(launch_unchecked)]
fn copy_vectors<I: Numeric, O: Numeric, L: Size, S: Size>(
    inputs: &Sequence<Box<[Vector<I, L>]>>,
    output: &mut Tensor<Vector<O, S>>,
    rows: &TableRows,
    fill: InputScalar,
    #[comptime] lanes: (usize, usize),
    #[comptime] batched: bool,
    #[define(I, O)] _types: [ElemType; 2],
) {
    let (bound, fill) = (inputs.len(), fill.get::<I>());
    let (row, cube) = find_row(&*output, rows);
    let index = cube * CUBE_DIM + UNIT_POS;
    if index < word(&*output, row + COUNT) {
        let (input, lane_stride) = (word(&*output, row + INPUT), word(&*output, row + LANE_STRIDE));
        let (src, dst, first) = locate(&*output, row, index);
        if comptime![batched] {
            let threads = word(&*output, row + AXES);
            let from = word(&*output, row + AXES + DIVISOR_WORDS);
            let to = word(&*output, row + AXES + DIVISOR_WORDS + 1);
            #[unroll]
            for step in 0..BATCH {
                let further = step as u32 * threads;
                if first + further < lane_stride {
                    let value =
                        read::<I, L>(inputs, input, src + further * from, fill, 0usize, bound);
                    output[(dst + further * to) as usize] = Vector::cast_from(value);
                }
            }
        } else if comptime![lanes.0 == lanes.1] {
            output[dst as usize] =
                Vector::cast_from(read::<I, L>(inputs, input, src, fill, 0usize, bound));
        } else if comptime![lanes.0 == 1] {
            let mut gathered = Vector::<O, S>::empty();
            #[unroll]
            for lane in 0..comptime![lanes.1] {
                let at = src + lane as u32 * lane_stride;
                let value = read::<I, L>(inputs, input, at, fill, 0usize, bound);
                gathered.insert(lane, O::cast_from(value.extract(0usize)));
            }
            output[dst as usize] = gathered;
        } else {
            let loaded = read::<I, L>(inputs, input, src, fill, 0usize, bound);
            #[unroll]
            for lane in 0..comptime![lanes.0] {
                output[(dst + lane as u32 * lane_stride) as usize] =
                    Vector::new(O::cast_from(loaded.extract(lane)));
            }
        }
    }
}

/// Writes the regions of a copy plan. `inputs` has the buffer of each piece.
pub(in super::super) fn copy(
    copy_plan: &CopyPlan<Binding>,
    inputs: &[Option<&CubeTensor>],
    output: &CubeTensor,
    fill: f64,
) {
    let bound = |Binding { piece, bytes }| {
        piece.is_none_or(|at| inputs[at].is_some_and(|input| holds(input, bytes)))
    };
    assert!(
        holds(output, copy_plan.bytes())
            && copy_plan.regions().iter().all(|region| bound(region.source()))
    );
    // The output and the arguments take bindings too, and CUDA has 4 KiB for them all.
    let most_inputs =
        (output.client.properties().hardware.max_bindings as usize).saturating_sub(3).clamp(1, 128);
    let all = || inputs.iter().flatten().copied().chain([output]);
    for launch in plan(copy_plan, most_inputs, |width| widest(&output.client, all(), width)) {
        let mut sources: Vec<_> = launch.pieces.iter().filter_map(|&piece| inputs[piece]).collect();
        // Each number of bindings is a kernel of its own, so few numbers are used.
        if let Some(&first) = sources.first() {
            sources.resize(sources.len().next_power_of_two().min(most_inputs), first);
        }
        // SAFETY: the launch was planned from checked regions of these very buffers.
        unsafe { run(launch, &sources, output, fill) };
    }
}

/// # Safety
/// The launch's table describes checked regions of these buffers.
unsafe fn run(mut launch: Launch, sources: &[&CubeTensor], output: &CubeTensor, fill: f64) {
    let client = &output.client;
    let words = |tensor: &CubeTensor| if launch.packed { DType::U32 } else { tensor.dtype };
    let types = [sources.first().copied().unwrap_or(output), output]
        .map(|tensor| element_type(words(tensor)));
    let inputs = sources.iter().map(|source| buffer(source, words(source)));
    let fill = match Element::of(output.dtype).repeated(fill) {
        [a, b, c, d, ..] if launch.packed => {
            InputScalar::new(u32::from_ne_bytes([a, b, c, d]), types[0])
        }
        _ => InputScalar::new(fill, types[0]),
    };
    let (grid, rows) = assign_cubes(client, &mut launch.table, |count| count.div_ceil(CUBE));
    let (output, [load, store]) = (with_table_as_shape(output, &launch.table), launch.lanes);
    // SAFETY: the caller's promise, and the kernel skips the steps past a row's count.
    unsafe {
        copy_vectors::launch_unchecked(
            client,
            grid,
            cube_dim(),
            load,
            store,
            inputs.collect(),
            output,
            rows,
            fill,
            (load, store),
            launch.batched,
            types,
        )
    }
}
