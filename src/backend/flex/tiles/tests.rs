use alloc::{vec, vec::Vec};

use fastrand::Rng;

use super::choice::{by_strides, interleaved};
use super::*;
use crate::plan::{Dims, Partition, ShapeOp};
use crate::strided::samples::{
    BITS, Case, ZEROS, assembled, copy, dense_copy, f32_source, indices,
};
use crate::strided::{Axis, Element, Region};

/// The tiling that a CPU without vector instructions gets, which has no table.
fn plain(region: &Region<&[u8]>, target: usize) -> Tiling {
    Chooser { limits: &Thresholds::TUNED, has_vectors: false, bytes: 0 }.tiling(region, target)
}

/// Runs a tiling in safe code, and fails on a byte that is written twice.
fn interpret(tiling: &Tiling, regions: &[Region<&[u8]>], out: &mut [Option<u8>]) {
    tiling.visit(0..tiling.count(), |tile| {
        for mut index in indices(&tile.axes.map(|axis| axis.len)) {
            let offset = |index: &[usize], stride: fn(&Axis) -> isize| -> isize {
                index.iter().zip(&tile.axes).map(|(&at, axis)| at as isize * stride(axis)).sum()
            };
            let dst = regions[0]
                .offsets()
                .1
                .strict_add_signed(tile.dst + offset(&index, |axis| axis.dst));
            let region =
                &regions[if regions.len() > 1 { core::mem::take(&mut index[3]) } else { 0 }];
            let src =
                region.offsets().0.strict_add_signed(tile.src + offset(&index, |axis| axis.src));
            for byte in 0..region.elements().1.width() {
                assert_eq!(out[dst + byte].replace(region.source()[src + byte]), None);
            }
        }
    });
}

#[test]
fn tiles_write_each_byte_once_with_the_right_value() {
    let mut woven_cases = 0;
    for seed in 0..1500 {
        let rng = &mut Rng::with_seed(seed);
        let element = BITS[rng.usize(..4)];
        let case = Case::random(rng, element, &[element]);
        let (copy_plan, target) = (case.copy_plan(), 1 << rng.u8(..13));
        let mut out = vec![None; copy_plan.bytes()];
        if let Some(tiling) = interleaved(copy_plan.regions(), target) {
            woven_cases += 1;
            interpret(&tiling, copy_plan.regions(), &mut out);
        } else {
            copy_plan
                .regions()
                .chunks(1)
                .for_each(|one| interpret(&plain(&one[0], target), one, &mut out));
        }
        assert_eq!(
            out.into_iter().collect::<Option<Vec<_>>>(),
            Some(case.expected(copy)),
            "seed {seed}"
        );
    }
    assert!(woven_cases > 0);
}

#[test]
fn each_layout_gets_its_kernel() {
    let table: [(&[usize], &[isize], CopyKernel); 11] = [
        (&[64, 64], &[64, 1], CopyKernel::Rows),
        (&[64, 3], &[5, 1], CopyKernel::Rows),
        (&[64, 3], &[1, 64], CopyKernel::Interleave),
        (&[64, MAX_STREAMS], &[1, 64], CopyKernel::Interleave),
        (&[3, 64], &[1, 3], CopyKernel::Deinterleave),
        (&[2, 4], &[1, 2], CopyKernel::Deinterleave),
        (&[4, 2], &[1, 4], CopyKernel::Interleave),
        (&[64, 9], &[1, 64], CopyKernel::Transpose),
        (&[9, 64, 2], &[2, 18, 1], CopyKernel::Transpose),
        (&[64, 64], &[1, 0], CopyKernel::General),
        (&[64, 64], &[256, 2], CopyKernel::General),
    ];
    for (shape, strides, kernel) in table {
        assert_eq!(
            plain(&dense_copy(shape, 0, strides), 1024).kernel(),
            kernel,
            "{shape:?} {strides:?}"
        );
    }
}

#[test]
fn short_axes_get_a_table_unless_the_copy_is_small() {
    let kernel = |shape: &[usize], offset: usize, strides: &[isize]| {
        let chooser = Chooser { limits: &Thresholds::TUNED, has_vectors: true, bytes: 0 };
        chooser.tiling(&dense_copy(shape, offset, strides), 1024).kernel()
    };
    let powers = |base: isize, exponents: [u32; 10]| exponents.map(|power| base.pow(power));
    assert_eq!(kernel(&[1 << 16, 3], 2, &[3, -1]), CopyKernel::Shuffle);
    assert_eq!(kernel(&[1 << 8, 3], 2, &[3, -1]), CopyKernel::General);
    assert_eq!(kernel(&[3; 10], 0, &powers(3, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9])), CopyKernel::Listed);
    assert_eq!(kernel(&[3; 10], 0, &powers(3, [5, 9, 0, 7, 3, 8, 2, 6, 1, 4])), CopyKernel::Gather);
}

/// The lengths of a tiling's first tile.
fn tile_lens(tiling: &Tiling) -> [usize; 5] {
    let mut lens = [0; 5];
    tiling.visit(0..1, |tile| lens = tile.axes.map(|axis| axis.len));
    lens
}

/// The kernels for streams are compiled for one count and one unit, and take both on trust.
#[test]
fn the_smallest_tile_keeps_its_streams_and_its_unit_whole() {
    let smallest = |shape: &[usize], strides: &[isize]| {
        let tiling = plain(&dense_copy(shape, 0, strides), 1);
        (tiling.kernel(), tiling.streams_and_unit(), tile_lens(&tiling))
    };
    assert_eq!(
        smallest(&[64, 3, 2], &[2, 128, 1]),
        (CopyKernel::Interleave, (3, 8), [1, 1, 1, 3, 2])
    );
    assert_eq!(smallest(&[5, 64], &[1, 5]), (CopyKernel::Deinterleave, (5, 4), [1, 1, 5, 1, 1]));
}

#[test]
fn inputs_that_alternate_in_short_units_are_woven_and_never_divided() {
    let joined = |count: usize, run: usize| {
        let ends = (1..=count).map(|at| at * run).collect::<Dims>();
        let (partition, strides) =
            (Partition::along(Dims::from_slice(&[256, count * run]), 1, ends), [run as isize, 1]);
        let copy_plan =
            assembled(&ShapeOp::Join(partition), Element::F32, ZEROS, |_| f32_source(0, &strides))
                .unwrap();
        interleaved(copy_plan.regions(), 64).map(|tiling| (tiling.kernel(), tile_lens(&tiling)))
    };
    assert_eq!(joined(2, 1), Some((CopyKernel::Interleave, [1, 1, 64, 2, 1])));
    assert_eq!(joined(3, 2), Some((CopyKernel::Interleave, [1, 1, 64, 3, 2])));
    assert_eq!(joined(100, 1), Some((CopyKernel::Transpose, [1, 1, 64, 100, 1])));
    assert_eq!([joined(1, 1), joined(2, 3)], [None, None]);
    assert!(interleaved(&[dense_copy(&[64, 64], 0, &[1, 64])], 64).is_none());
}

#[test]
fn rows_cross_to_the_sources_fastest_axis() {
    let cross = |strides: &[isize]| by_strides(dense_copy(&[4, 5, 3], 0, strides).axes(), 12);
    assert_eq!(cross(&[3, 12, 1]), (CopyKernel::Rows, Some(0)));
    assert_eq!(cross(&[100, 4, 1]), (CopyKernel::Rows, None));
    assert_eq!(dense_copy(&[4, 5, 3], 0, &[3, 12, 1]).spans(), 1);
}

#[test]
fn tiles_are_near_their_target_and_square_in_a_transpose() {
    let first_tile = |shape: &[usize], strides: &[isize]| {
        let tiling = plain(&dense_copy(shape, 0, strides), 64 << 10);
        (tile_lens(&tiling), tiling.count())
    };
    assert_eq!(first_tile(&[1000, 1000], &[1, 1000]), ([1, 1, 128, 128, 1], 64));
    assert_eq!(first_tile(&[64, 4096], &[9000, 2]), ([1, 1, 4, 4096, 1], 16));
    assert_eq!(first_tile(&[1 << 20], &[1]), ([1, 1, 1, 1, 1 << 14], 64));
    assert_eq!(first_tile(&[1024, 64], &[128, 1]), ([1, 1, 1, 256, 64], 4));
    assert_eq!(first_tile(&[1024, 1024], &[1, 1024]), ([1, 1, 128, 128, 1], 64));
    assert_eq!(first_tile(&[1 << 16, 4], &[1, 1 << 16]), ([1, 1, 4096, 4, 1], 16));
    assert_eq!(first_tile(&[4, 1 << 16], &[1, 4]), ([1, 1, 4, 4096, 1], 16));
}
