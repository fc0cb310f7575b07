use alloc::{vec, vec::Vec};

use fastrand::Rng;

use super::region::{Refusal::Unsound, Side};
use super::samples::{BITS, Case, Sample, ZEROS, assembled, copy, indices};
use super::window_samples::WindowCase;
use super::*;
use crate::plan::{Bounds, Concat, Dims, Move, Partition, Plan, ReduceOp, Slice, Window};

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
        let (assembly, target) = (case.assembly(), 1 << rng.u8(..13));
        let mut out = vec![None; assembly.bytes()];
        if let Some(tiling) = Tiling::woven(assembly.regions(), target) {
            woven_cases += 1;
            interpret(&tiling, assembly.regions(), &mut out);
        } else {
            assembly
                .regions()
                .chunks(1)
                .for_each(|one| interpret(&Tiling::new(&one[0], target), one, &mut out));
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
fn borders_and_sums_write_each_element_once() {
    let mut kinds = [0; 2];
    for seed in 0..1500 {
        let case =
            WindowCase::random(&mut Rng::with_seed(seed), &[(Element::Bits8, Element::Bits8)]);
        let assembly = case.assembly();
        let mut writes = vec![0; assembly.bytes()];
        let mut count = |first: usize, axes: Vec<(usize, isize)>| {
            for index in indices(&axes.iter().map(|axis| axis.0).collect::<Vec<_>>()) {
                let steps = index.iter().zip(&axes).map(|(&at, axis)| at as isize * axis.1);
                writes[first.strict_add_signed(steps.sum())] += 1;
            }
        };
        for region in assembly.regions() {
            let axes = region.axes().iter().map(|axis| (axis.len, axis.dst));
            count(region.offsets().1, axes.chain([(region.run(), 1)]).collect());
        }
        assembly.sums().iter().for_each(|sum| count(sum.dst(), sum.axes().into()));
        let least = i32::from(assembly.is_fresh());
        assert!(writes.iter().all(|count| (least..=1).contains(count)), "seed {seed}");
        kinds[usize::from(assembly.sums().is_empty())] += 1;
    }
    assert!(kinds.iter().all(|&count| count > 300), "{kinds:?}");
}

#[test]
fn parts_that_overlap_are_refused_though_their_sizes_add_up() {
    use super::cells::{Cell, Track, each_cell};
    let cells = |starts: [isize; 2], stride| {
        let mut tracks = [Track::over(&[(2, stride)]), Track::over(&[(6, 1)])];
        tracks[0].push(Cell::new(0, &[(2, stride)], []));
        starts.into_iter().for_each(|start| tracks[1].push(Cell::new(start, &[(3, 1)], [])));
        each_cell(&tracks, 12, &mut |_| Ok(()))
    };
    assert_eq!(
        [cells([3, 0], 6), cells([0, 2], 6), cells([0, 3], 5)],
        [Ok(()), Err(Unsound), Err(Unsound)]
    );

    let join = |strides: &[isize]| {
        let plan = Move::Join(Partition::each([2, 3][..].into(), 0));
        let destination = Destination {
            element: Element::F32,
            shape: &[2, 3],
            strides,
            mode: Mode::Fresh,
            fill: ZEROS,
        };
        Assembly::new(&plan, 0, |_| f32_source(0, &[1]), destination).map(drop)
    };
    assert_eq!([join(&[3, 1]), join(&[1, 2]), join(&[2, 1])], [Ok(()), Ok(()), Err(Unsound)]);
}

#[test]
fn a_reshape_is_a_view_exactly_when_some_strides_fit() {
    for seed in 0..4000 {
        let rng = &mut Rng::with_seed(seed);
        let factors: Vec<_> = (0..rng.usize(1..6)).map(|_| rng.usize(1..4)).collect();
        let grouped = |rng: &mut Rng| {
            let mut shape = vec![1; rng.usize(1..5)];
            factors.iter().for_each(|factor| *rng.choice(&mut shape).unwrap() *= factor);
            shape
        };
        let (shape, target) = (grouped(rng), grouped(rng));
        let sample = Sample::random(rng, Element::Bits8, &shape);
        let positions: Vec<_> = indices(&shape)
            .map(|index| sample.position(&index, &sample.strides) as isize)
            .collect();
        let fits = |strides: &[isize]| {
            let offset = |index: Dims| {
                index.iter().zip(strides).map(|(&at, stride)| at as isize * stride).sum::<isize>()
            };
            indices(&target).map(|index| positions[0] + offset(index)).eq(positions.iter().copied())
        };
        let one_step = |&flat: &isize| {
            positions.get(flat as usize).map_or(0, |position| position - positions[0])
        };
        let only_candidate: Vec<_> = dense_strides(&target).iter().map(one_step).collect();
        match reshaped_strides(&shape, &sample.strides, &target) {
            Some(strides) => assert!(
                fits(&strides)
                    && target.iter().zip(&strides).all(|(&len, &stride)| len > 1 || stride > 0),
                "seed {seed}"
            ),
            None => assert!(!fits(&only_candidate), "seed {seed}"),
        }
    }
    assert_eq!(reshaped_strides(&[6], &[1], &[1, 2, 1, 3, 1]).unwrap()[..], [6, 3, 3, 1, 1]);
    assert_eq!(dense_strides(&[2, 0, 3])[..], [3, 3, 1]);
}

static BYTES: [u8; 1 << 22] = [0; 1 << 22];

fn f32_source(offset: usize, strides: &[isize]) -> Option<Source<'_, &[u8]>> {
    Some(Source { memory: &BYTES, element: Element::F32, offset, strides })
}

fn dense_copy<'a>(shape: &[usize], offset: usize, strides: &'a [isize]) -> Region<&'a [u8]> {
    let assembly =
        assembled(&Move::Dense(shape.into()), Element::F32, ZEROS, |_| f32_source(offset, strides));
    assembly.unwrap().regions()[0].clone()
}

#[test]
fn a_slice_and_its_gradient_copy_the_largest_blocks() {
    let ([n, c, h, w], i) = ([2, 3, 10, 7], 4);
    let blocks = |region: &Region<&[u8]>| {
        (region.axes().iter().map(|axis| axis.len).collect::<Vec<_>>(), region.run())
    };
    let (outer, inner) = (dense_strides(&[n, c, h, w]), dense_strides(&[n, c, h - i, w]));
    let forward = dense_copy(&[n, c, h - i, w], i * w, &outer);
    assert_eq!((blocks(&forward), forward.stretches()), ((vec![n * c], (h - i) * w), 1));

    let write = Move::Write(Window::slab(&[n, c, h, w], 2, i..h), ReduceOp::Sum);
    let backward = assembled(&write, Element::F32, ZEROS, |_| f32_source(0, &inner)).unwrap();
    let [values, zeros] = backward.regions() else {
        panic!("one region of values and one of zeros")
    };
    assert_eq!((blocks(values), values.stretches()), ((vec![n * c], (h - i) * w), n * c));
    assert_eq!(blocks(zeros), (vec![n * c, i * w], 1));
}

#[test]
fn planning_and_merging_allocate_nothing_up_to_rank_8() {
    let allocations = |rank: usize| {
        let (shape, strides) =
            (vec![3; rank], (0..rank as u32).map(|axis| 3isize.pow(axis)).collect::<Vec<_>>());
        let slice = Slice::Ranges(vec![Bounds { start: 0, end: None, step: 2 }; rank][..].into());
        let work = || {
            assert_eq!(slice.plan(&[&shape[..]]).unwrap().output_shape(0).len(), rank);
            assert!(reshaped_strides(&shape, &strides, &shape).is_some());
            let join = Concat(1).plan(&[&shape[..]; 2]).unwrap();
            let assembly = assembled(&join, Element::F32, ZEROS, |_| f32_source(0, &strides));
            assert_eq!(assembly.unwrap().regions()[1].axes().len(), rank);
        };
        allocation_counter::measure(work).count_total
    };
    assert_eq!(allocations(8), 0);
    assert!(allocations(9) > 0);
}

#[test]
fn a_region_refuses_what_would_be_unsound() {
    let region = |start, dst_start, axes: &[(usize, isize, isize)]| {
        let dst = Side { element: Element::F32, start: dst_start, bytes: 48 };
        let axes = axes.iter().map(|&(len, src, dst)| Axis { len, src, dst });
        Region::new(&BYTES[..48], (Element::F32, start), dst, axes)
            .map(|region| region.map(|region| region.bytes()))
    };
    assert_eq!(region(0, 0, &[(3, 4, 4), (4, 1, 1)]), Ok(Some(48)));
    assert_eq!(region(11, 11, &[(12, -1, -1)]), Ok(Some(48)));
    assert_eq!(region(99, 99, &[(5, 1, 1), (0, 1, 1)]), Ok(None));
    assert_eq!(region(1, 0, &[(12, 1, 1)]), Err(Unsound));
    assert_eq!(region(0, 1, &[(12, 1, 1)]), Err(Unsound));
    assert_eq!(region(10, 0, &[(12, -1, 1)]), Err(Unsound));
    assert_eq!(region(0, 0, &[(2, 1, 0)]), Err(Unsound));
    assert_eq!(region(0, 0, &[(2, 0, 3), (4, 0, 1)]), Err(Unsound));
    assert_eq!(region(0, 0, &[(3, isize::MAX, 1)]), Err(Unsound));
    assert_eq!(region(usize::MAX, 0, &[]), Err(Unsound));
    assert_eq!(region(0, 0, &[(usize::MAX, 0, 1)]), Err(Unsound));

    let assembly = |source| {
        assembled(&Move::Dense([2, 3][..].into()), Element::F32, ZEROS, |_| source).map(drop)
    };
    assert_eq!([assembly(None), assembly(f32_source(0, &[3]))], [Err(Unsound), Err(Unsound)]);
}

#[test]
fn each_layout_gets_its_kernel() {
    let table: [(&[usize], &[isize], Kernel); 11] = [
        (&[64, 64], &[64, 1], Kernel::Rows),
        (&[64, 3], &[5, 1], Kernel::Rows),
        (&[64, 3], &[1, 64], Kernel::Interleave),
        (&[64, MAX_STREAMS], &[1, 64], Kernel::Interleave),
        (&[3, 64], &[1, 3], Kernel::Deinterleave),
        (&[2, 4], &[1, 2], Kernel::Deinterleave),
        (&[4, 2], &[1, 4], Kernel::Interleave),
        (&[64, 9], &[1, 64], Kernel::Transpose),
        (&[9, 64, 2], &[2, 18, 1], Kernel::Transpose),
        (&[64, 64], &[1, 0], Kernel::General),
        (&[64, 64], &[256, 2], Kernel::General),
    ];
    for (shape, strides, kernel) in table {
        assert_eq!(
            Tiling::new(&dense_copy(shape, 0, strides), 1024).kernel(),
            kernel,
            "{shape:?} {strides:?}"
        );
    }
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
        let tiling = Tiling::new(&dense_copy(shape, 0, strides), 1);
        (tiling.kernel(), tiling.streams_and_unit(), tile_lens(&tiling))
    };
    assert_eq!(smallest(&[64, 3, 2], &[2, 128, 1]), (Kernel::Interleave, (3, 8), [1, 1, 1, 3, 2]));
    assert_eq!(smallest(&[5, 64], &[1, 5]), (Kernel::Deinterleave, (5, 4), [1, 1, 5, 1, 1]));
}

#[test]
fn inputs_that_alternate_in_short_units_are_woven_and_never_divided() {
    let woven = |count: usize, run: usize| {
        let ends = (1..=count).map(|at| at * run).collect::<Dims>();
        let (partition, strides) =
            (Partition::along(Dims::from_slice(&[256, count * run]), 1, ends), [run as isize, 1]);
        let assembly =
            assembled(&Move::Join(partition), Element::F32, ZEROS, |_| f32_source(0, &strides))
                .unwrap();
        Tiling::woven(assembly.regions(), 64).map(|tiling| (tiling.kernel(), tile_lens(&tiling)))
    };
    assert_eq!(woven(2, 1), Some((Kernel::Interleave, [1, 1, 64, 2, 1])));
    assert_eq!(woven(3, 2), Some((Kernel::Interleave, [1, 1, 64, 3, 2])));
    assert_eq!(woven(100, 1), Some((Kernel::Transpose, [1, 1, 64, 100, 1])));
    assert_eq!([woven(1, 1), woven(2, 3)], [None, None]);
    assert!(Tiling::woven(&[dense_copy(&[64, 64], 0, &[1, 64])], 64).is_none());
}

#[test]
fn rows_cross_to_the_sources_fastest_axis() {
    let cross = |strides: &[isize]| Kernel::choose(dense_copy(&[4, 5, 3], 0, strides).axes(), 12);
    assert_eq!(cross(&[3, 12, 1]), (Kernel::Rows, Some(0)));
    assert_eq!(cross(&[100, 4, 1]), (Kernel::Rows, None));
    assert_eq!(dense_copy(&[4, 5, 3], 0, &[3, 12, 1]).stretches(), 1);
}

#[test]
fn tiles_are_near_their_target_and_square_in_a_transpose() {
    let first_tile = |shape: &[usize], strides: &[isize]| {
        let tiling = Tiling::new(&dense_copy(shape, 0, strides), 64 << 10);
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
