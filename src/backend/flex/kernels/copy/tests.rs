//! Every instruction set that this CPU has, on both sides of every threshold.

use alloc::{vec, vec::Vec};
use core::mem::MaybeUninit;

use fastrand::Rng;
use half::{bf16, f16};

use super::super::isa::Isa;
use super::super::testing::thresholds;
use super::columns::MAX_WIDE_ROWS;
use super::rows::copy_run;
use super::schedule::write;
use crate::backend::flex::tiles::Thresholds;
use crate::plan::{Dims, Partition, ShapeOp};
use crate::strided::Element;
use crate::strided::samples::{BITS, Case, Sample, copy};

#[track_caller]
fn check(rng: &mut Rng, case: &Case, convert: impl Fn(Element, &[u8], &mut [u8])) {
    check_with(rng, case, convert, thresholds);
}

#[track_caller]
fn check_with(
    rng: &mut Rng,
    case: &Case,
    convert: impl Fn(Element, &[u8], &mut [u8]),
    thresholds: impl Fn(&mut Rng) -> Thresholds,
) {
    const OLD: u8 = 0xa5;
    let (seed, copy_plan) = (rng.get_seed(), case.copy_plan());
    let expected = case.expected(convert);
    for isa in Isa::available() {
        // The output ends with its allocation, so that a memory checker sees an overrun.
        let (skipped, limits) = (rng.usize(..70), thresholds(rng));
        let mut out = vec![MaybeUninit::new(OLD); skipped + expected.len()];
        // SAFETY: the copy plan is fresh.
        unsafe { write(&copy_plan, &mut out[skipped..], isa, &limits) };
        // SAFETY: every byte was initialised when the vector was made.
        let (before, written) = unsafe { out.assume_init_ref() }.split_at(skipped);
        assert!(
            written == expected && before.iter().all(|&byte| byte == OLD),
            "{isa:?}, {limits:?}, seed {seed}, {:?}",
            case.plan
        );
    }
}

/// A dense copy of a tensor whose axes lie in memory in this order.
#[track_caller]
fn check_permuted(rng: &mut Rng, element: Element, shape: &[usize], order: &[usize]) {
    let pieces = vec![Some(Sample::new(rng, element, shape, order, true))];
    check(rng, &Case { plan: ShapeOp::Dense(Dims::from_slice(shape)), element, pieces }, copy);
}

const LENGTHS: [usize; 14] = [2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 64, 131];

#[test]
fn random_joins() {
    for seed in 0..2500 {
        let rng = &mut Rng::with_seed(seed);
        let element = BITS[rng.usize(..4)];
        let case = Case::random(rng, element, &[element]);
        check(rng, &case, copy);
    }
}

#[test]
fn long_runs_at_every_distance_within_a_page() {
    let rng = &mut Rng::with_seed(0);
    let source: Vec<u8> = (0..10_000).map(|_| rng.u8(..)).collect();
    let mut out = vec![0; 5001];
    for start in 0..4096 {
        let run = &source[start..][..rng.usize(4096..=5000)];
        out.fill(0);
        // SAFETY: both have the run's length.
        unsafe { copy_run(run.as_ptr(), out.as_mut_ptr(), run.len()) };
        assert!(out.starts_with(run) && out[run.len()] == 0, "from {start}");
    }
}

#[test]
fn short_axes_in_any_layout() {
    for seed in 0..1200 {
        let rng = &mut Rng::with_seed(seed);
        let (element, mut shape) = (BITS[rng.usize(..4)], vec![]);
        while shape.iter().product::<usize>() < 300 {
            shape.push(if rng.u8(..4) == 0 { rng.usize(6..50) } else { rng.usize(2..6) });
        }
        let pieces = vec![Some(Sample::random(rng, element, &shape))];
        check(rng, &Case { plan: ShapeOp::Dense(shape[..].into()), element, pieces }, copy);
    }
}

#[test]
fn many_short_axes_in_any_order() {
    let rng = &mut Rng::with_seed(3);
    for element in BITS.into_iter().cycle().take(24) {
        let mut order = [0, 1, 2, 3, 4, 5, 6, 7];
        rng.shuffle(&mut order);
        check_permuted(rng, element, &[3; 8], &order);
    }
}

#[test]
fn transposes_and_interleaves_with_every_tail() {
    let rng = &mut Rng::with_seed(1);
    for element in BITS {
        for rows in LENGTHS.into_iter().chain([6]) {
            for columns in LENGTHS.into_iter().chain([6]) {
                check_permuted(rng, element, &[2, rows, columns], &[0, 2, 1]);
            }
        }
    }
}

#[test]
fn transposes_of_short_runs_with_every_tail() {
    let rng = &mut Rng::with_seed(9);
    for run in [3, 5, 6, 12, 24, 40] {
        for (rows, columns) in LENGTHS[..12]
            .iter()
            .flat_map(|&rows| [3, 6, 10, 11, 18, 45].map(|columns| (rows, columns)))
        {
            let pieces = vec![Some(Sample::new(
                rng,
                Element::Bits8,
                &[rows, columns, run],
                &[1, 0, 2],
                true,
            ))];
            let case = Case {
                plan: ShapeOp::Dense([rows, columns, run][..].into()),
                element: Element::Bits8,
                pieces,
            };
            check_with(rng, &case, copy, |_| Thresholds::TUNED);
        }
    }
}

#[test]
fn transposes_into_lines_that_collide_in_the_cache() {
    let rng = &mut Rng::with_seed(5);
    for element in BITS {
        for rows in [17, 128, 131] {
            check_permuted(rng, element, &[rows, 1024 / element.width()], &[1, 0]);
        }
    }
    let pieces =
        (0..128).map(|_| Some(Sample::new(rng, Element::Bits64, &[70], &[0], true))).collect();
    check(
        rng,
        &Case {
            plan: ShapeOp::Join(Partition::each(Dims::from_slice(&[70, 128]), 1)),
            element: Element::Bits64,
            pieces,
        },
        copy,
    );
}

#[test]
fn patches_of_every_width() {
    let rng = &mut Rng::with_seed(6);
    for element in BITS {
        for (width, channels) in
            (2..34).flat_map(|width| [2, 3, 4, 7].map(|channels| (width, channels)))
        {
            check_permuted(rng, element, &[2, 3, width, channels], &[3, 1, 0, 2]);
        }
    }
}

#[test]
fn columns_of_equal_and_of_mixed_widths() {
    let rng = &mut Rng::with_seed(7);
    for (width, spread) in
        (2..140).chain([256, 257, 900]).flat_map(|width| [(width, 0), (width, 9)])
    {
        let mut end = 0;
        let ends: Dims = (0..rng.usize(2..20))
            .map(|_| {
                end += width + rng.usize(..=spread);
                end
            })
            .collect();
        let rows = if width > 200 { 2 * MAX_WIDE_ROWS + 3 } else { 11 };
        let partition = Partition::along(Dims::from_slice(&[rows, end]), 1, ends);
        let piece =
            |at| Some(Sample::new(rng, Element::Bits8, &partition.piece_shape(at), &[0, 1], true));
        let case = Case {
            pieces: (0..partition.count()).map(piece).collect(),
            plan: ShapeOp::Join(partition),
            element: Element::Bits8,
        };
        let tile = if width > 200 { rows * end - 1 } else { 40 };
        let limits = Thresholds {
            tile,
            column: 0,
            direct: 0,
            task: 100,
            per_thread: 500,
            ..Thresholds::TUNED
        };
        check_with(rng, &case, copy, |_| limits);
    }
}

#[test]
fn rows_from_far_apart() {
    let rng = &mut Rng::with_seed(8);
    for (run, streams) in [64, 65, 129, 300, 2047].into_iter().flat_map(|run| [(run, 3), (run, 40)])
    {
        check_permuted(rng, Element::Bits8, &[5, streams, run], &[1, 0, 2]);
    }
}

#[test]
fn stacks_on_the_last_axis() {
    let rng = &mut Rng::with_seed(2);
    for element in BITS {
        for (count, len) in
            (2..=9).chain([17, 40]).flat_map(|count| LENGTHS.map(|len| (count, len)))
        {
            let pieces =
                (0..count).map(|_| Some(Sample::new(rng, element, &[len], &[0], true))).collect();
            check(
                rng,
                &Case {
                    plan: ShapeOp::Join(Partition::each(Dims::from_slice(&[len, count]), 1)),
                    element,
                    pieces,
                },
                copy,
            );
        }
    }
}

#[test]
fn rows_of_every_length() {
    let rng = &mut Rng::with_seed(3);
    for run in (1..400).chain([1023, 1024, 2047, 2048, 2111, 4095, 4096, 4097, 20_001]) {
        check_permuted(rng, Element::Bits8, &[3, 2, run], &[1, 0, 2]);
    }
}

#[test]
fn outputs_large_enough_for_the_tuned_threads_and_bands() {
    let rng = &mut Rng::with_seed(4);
    check_permuted(rng, Element::Bits64, &[3, 301, 257], &[0, 2, 1]);
    let pieces = (0..9)
        .map(|_| Some(Sample::new(rng, Element::Bits64, &[5000, 5], &[0, 1], true)))
        .collect();
    let case = Case {
        plan: ShapeOp::Join(Partition::each(Dims::from_slice(&[5000, 9, 5]), 1)),
        element: Element::Bits64,
        pieces,
    };
    (0..4).for_each(|_| check(rng, &case, copy));
}

#[test]
fn conversions_round_as_the_scalar_ones_do() {
    const FLOATS: [Element; 4] = [Element::F16, Element::BF16, Element::F32, Element::F64];
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let to = FLOATS[rng.usize(..4)];
        let mut case = Case::random(rng, to, &FLOATS);
        if seed % 8 == 0 {
            let (from, len) = (FLOATS[rng.usize(..4)], rng.usize(200..1200));
            case = Case {
                plan: ShapeOp::Dense(Dims::from_slice(&[len])),
                element: to,
                pieces: vec![Some(Sample::random(rng, from, &[len]))],
            };
        }
        check(rng, &case, |from, source, target| {
            let value = match from {
                _ if from == to => return target.copy_from_slice(source),
                Element::F16 => bytemuck::pod_read_unaligned::<f16>(source).to_f64(),
                Element::BF16 => bytemuck::pod_read_unaligned::<bf16>(source).to_f64(),
                Element::F32 => bytemuck::pod_read_unaligned::<f32>(source).into(),
                _ => bytemuck::pod_read_unaligned(source),
            };
            let bytes: Vec<u8> = match (from, to) {
                (Element::F64, Element::BF16) => bf16::from_f64(value).to_ne_bytes().into(),
                (_, Element::BF16) => bf16::from_f32(value as f32).to_ne_bytes().into(),
                (_, Element::F16) => f16::from_f64(value).to_ne_bytes().into(),
                (_, Element::F32) => (value as f32).to_ne_bytes().into(),
                _ => value.to_ne_bytes().into(),
            };
            target.copy_from_slice(&bytes);
        });
    }
}
