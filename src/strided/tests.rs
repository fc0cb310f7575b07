use alloc::{vec, vec::Vec};

use fastrand::Rng;

use super::region::{BufferSide, LayoutError::Unsound};
use super::samples::{BYTES, Sample, ZEROS, assembled, dense_copy, f32_source, indices};
use super::window_samples::WindowCase;
use super::*;
use crate::plan::{Dims, Partition, Plan, ReduceOp, ShapeOp, Window};
use crate::{ConcatLayerConfig, SliceLayerConfig};

#[test]
fn borders_and_sums_write_each_element_once() {
    let mut kinds = [0; 2];
    for seed in 0..1500 {
        let case =
            WindowCase::random(&mut Rng::with_seed(seed), &[(Element::Bits8, Element::Bits8)]);
        let copy_plan = case.copy_plan();
        let mut writes = vec![0; copy_plan.bytes()];
        let mut count = |first: usize, axes: Vec<(usize, isize)>| {
            for index in indices(&axes.iter().map(|axis| axis.0).collect::<Vec<_>>()) {
                let steps = index.iter().zip(&axes).map(|(&at, axis)| at as isize * axis.1);
                writes[first.strict_add_signed(steps.sum())] += 1;
            }
        };
        for region in copy_plan.regions() {
            let axes = region.axes().iter().map(|axis| (axis.len, axis.dst));
            count(region.offsets().1, axes.chain([(region.run(), 1)]).collect());
        }
        copy_plan.sums().iter().for_each(|sum| count(sum.dst(), sum.axes().into()));
        let least = i32::from(copy_plan.is_fresh());
        assert!(writes.iter().all(|count| (least..=1).contains(count)), "seed {seed}");
        kinds[usize::from(copy_plan.sums().is_empty())] += 1;
    }
    assert!(kinds.iter().all(|&count| count > 300), "{kinds:?}");
}

#[test]
fn parts_that_overlap_are_refused_though_their_sizes_add_up() {
    use super::sections::{AxisSections, Section, for_each_section};
    let covers = |starts: [isize; 2], stride| {
        let mut axes = [AxisSections::over(&[(2, stride)]), AxisSections::over(&[(6, 1)])];
        axes[0].push(Section::new(0, &[(2, stride)], []));
        starts.into_iter().for_each(|start| axes[1].push(Section::new(start, &[(3, 1)], [])));
        for_each_section(&axes, 12, &mut |_| Ok(()))
    };
    assert_eq!(
        [covers([3, 0], 6), covers([0, 2], 6), covers([0, 3], 5)],
        [Ok(()), Err(Unsound), Err(Unsound)]
    );

    let join = |strides: &[isize]| {
        let plan = ShapeOp::Join(Partition::each([2, 3][..].into(), 0));
        let destination = Destination {
            element: Element::F32,
            shape: &[2, 3],
            strides,
            mode: WriteMode::Fresh,
            fill: ZEROS,
        };
        CopyPlan::new(&plan, 0, |_| f32_source(0, &[1]), destination).map(drop)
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

#[test]
fn a_slice_and_its_gradient_copy_the_largest_blocks() {
    let ([n, c, h, w], i) = ([2, 3, 10, 7], 4);
    let blocks = |region: &Region<&[u8]>| {
        (region.axes().iter().map(|axis| axis.len).collect::<Vec<_>>(), region.run())
    };
    let (outer, inner) = (dense_strides(&[n, c, h, w]), dense_strides(&[n, c, h - i, w]));
    let forward = dense_copy(&[n, c, h - i, w], i * w, &outer);
    assert_eq!((blocks(&forward), forward.spans()), ((vec![n * c], (h - i) * w), 1));

    let write = ShapeOp::Write(Window::slab(&[n, c, h, w], 2, i..h), ReduceOp::Sum);
    let backward = assembled(&write, Element::F32, ZEROS, |_| f32_source(0, &inner)).unwrap();
    let [zeros, values] = backward.regions() else {
        panic!("one region of values and one of zeros")
    };
    assert_eq!((blocks(values), values.spans()), ((vec![n * c], (h - i) * w), n * c));
    assert_eq!(blocks(zeros), (vec![n * c, i * w], 1));
}

#[test]
fn planning_and_merging_allocate_nothing_up_to_rank_8() {
    let allocations = |rank: usize| {
        let (shape, strides) =
            (vec![3; rank], (0..rank as u32).map(|axis| 3isize.pow(axis)).collect::<Vec<_>>());
        let slice = SliceLayerConfig::ranges(vec![burn::tensor::Slice::new(0, None, 2); rank]);
        let work = || {
            assert_eq!(slice.try_plan(&[&shape[..]]).unwrap().output_shape(0).len(), rank);
            assert!(reshaped_strides(&shape, &strides, &shape).is_some());
            let join = ConcatLayerConfig::new(1).try_plan(&[&shape[..]; 2]).unwrap();
            let copy_plan = assembled(&join, Element::F32, ZEROS, |_| f32_source(0, &strides));
            assert_eq!(copy_plan.unwrap().regions()[1].axes().len(), rank);
        };
        allocation_counter::measure(work).count_total
    };
    assert_eq!(allocations(8), 0);
    assert!(allocations(9) > 0);
}

#[test]
fn a_region_refuses_what_would_be_unsound() {
    let region = |start, dst_start, axes: &[(usize, isize, isize)]| {
        let dst = BufferSide { element: Element::F32, start: dst_start, bytes: 48 };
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

    let copy_plan = |source| {
        assembled(&ShapeOp::Dense([2, 3][..].into()), Element::F32, ZEROS, |_| source).map(drop)
    };
    assert_eq!([copy_plan(None), copy_plan(f32_source(0, &[3]))], [Err(Unsound), Err(Unsound)]);
}
