//! The GPU kernels against the oracle, and the number of launches that they take.

use alloc::{vec, vec::Vec};

use burn::backend::ops::FloatTensorOps;
use burn::tensor::{DType, IntDType, TensorData};
use burn_cubecl::ops::into_data_sync;
use fastrand::Rng;
use half::f16;

use super::launch::{Launch, plan};
use super::*;
use crate::backend::{dense, run_one};
use crate::plan::{Lookup, Partition};
use crate::strided::WriteMode;
use crate::strided::samples::{Case, Sample, assembled, copy};
use crate::strided::window_samples::{WindowCase, encoded};

fn upload(bytes: &[u8], shape: &[usize], dtype: DType) -> CubeTensor {
    let data = TensorData::from_bytes_vec(bytes.to_vec(), shape.to_vec(), dtype);
    CubeBackend::float_from_data(data, &CubeDevice::Wgpu(Default::default()))
}

fn zeros(shape: &[usize]) -> CubeTensor {
    upload(&vec![0; 4 * shape.iter().product::<usize>()], shape, DType::F32)
}

fn dtype(element: Element) -> DType {
    if element == Element::F16 { DType::F16 } else { DType::F32 }
}

fn run(case: &Case) -> Vec<u8> {
    let input = |piece: &Option<Sample>| {
        let Source { memory, element, offset, strides } = piece.as_ref()?.source();
        let tensor = upload(memory, &[memory.len() / element.width()], dtype(element));
        Some(GpuInput { tensor, strides: strides.into(), offset })
    };
    let inputs: Vec<_> = case.pieces.iter().map(input).collect();
    let output = super::copy(&case.plan, 0, &inputs, Target::New(dtype(case.element))).unwrap();
    into_data_sync(output).as_bytes().to_vec()
}

fn random_case(seed: u64, sources: Option<&[Element]>) -> Option<Case> {
    let rng = &mut Rng::with_seed(seed);
    let element = [Element::F16, Element::F32][rng.usize(..2)];
    let case = Case::random(rng, element, sources.unwrap_or(&[element]));
    (case.pieces.iter().any(Option::is_some) && !case.plan.output_shape(0).contains(&0))
        .then_some(case)
}

#[test]
fn random_joins() {
    for seed in 0..600 {
        let Some(case) = random_case(seed, None) else { continue };
        assert!(run(&case) == case.expected(copy), "seed {seed}");
    }
}

#[test]
fn conversions_are_within_one_rounding() {
    let value = |element, bytes: &[u8]| match element {
        Element::F16 => bytemuck::pod_read_unaligned::<f16>(bytes).to_f32(),
        _ => bytemuck::pod_read_unaligned(bytes),
    };
    for seed in 0..60 {
        let Some(case) = random_case(seed, Some(&[Element::F16, Element::F32])) else { continue };
        let expected = case.expected(|from, source, target| match case.element {
            Element::F16 => {
                target.copy_from_slice(&f16::from_f32(value(from, source)).to_ne_bytes())
            }
            _ => target.copy_from_slice(&value(from, source).to_ne_bytes()),
        });
        let values = |bytes: Vec<u8>| -> Vec<f32> {
            bytes.chunks(case.element.width()).map(|bytes| value(case.element, bytes)).collect()
        };
        // Devices differ in how they round, and in what they make of overflow and NaN.
        for (found, expected) in values(run(&case)).into_iter().zip(values(expected)) {
            let close = approx::relative_eq!(found, expected, epsilon = 1e-4, max_relative = 1e-3);
            assert!(close || !expected.is_finite(), "seed {seed}: {found} for {expected}");
        }
    }
}

#[test]
fn transposes_with_every_tail() {
    let rng = &mut Rng::with_seed(1);
    for element in [Element::F16, Element::F32] {
        for (rows, columns) in [(11, 40), (12, 12), (32, 64), (33, 31), (70, 13), (4, 64)] {
            let ends = Dims::from_slice(&[1, 6]);
            let partition = Partition::along(Dims::from_slice(&[6, rows, 2, columns]), 0, ends);
            let piece = |at| {
                Some(Sample::new(rng, element, &partition.piece_shape(at), &[2, 0, 3, 1], true))
            };
            let case = Case {
                pieces: (0..2).map(piece).collect(),
                plan: ShapeOp::Join(partition),
                element,
            };
            assert!(run(&case) == case.expected(copy), "{element:?} {rows} by {columns}");
        }
    }
}

/// The launches of a join whose pieces all have these strides, on a device with 16-byte loads.
fn launches(
    join: &ShapeOp,
    element: Element,
    strides: &[isize],
    most_inputs: usize,
) -> Vec<Launch> {
    let source = |at| {
        Some(Source {
            memory: Binding { piece: Some(at), bytes: 1 << 30 },
            element,
            offset: 0,
            strides,
        })
    };
    let copy_plan = assembled(join, element, Binding::FILL, source);
    plan(&copy_plan.unwrap(), most_inputs, |width| 16 / width)
}

#[test]
fn a_launch_takes_all_the_inputs_that_it_can_bind() {
    let features = ShapeOp::Join(Partition::each(Dims::from_slice(&[2048, 64, 16]), 1));
    let inputs = |most| -> Vec<_> {
        launches(&features, Element::F32, &[16, 1], most)
            .iter()
            .map(|launch| launch.pieces.len())
            .collect()
    };
    assert_eq!((inputs(128), inputs(28)), (vec![64], vec![28, 28, 8]));
}

#[test]
fn loads_and_stores_are_as_wide_as_alignment_allows() {
    let style = |join: ShapeOp, element, strides: &[isize]| {
        let [launch] = &launches(&join, element, strides, 8)[..] else { panic!("one launch") };
        (launch.packed, launch.lanes, launch.batched)
    };
    assert_eq!(
        style(
            ShapeOp::Join(Partition::each(Dims::from_slice(&[9, 2, 64]), 1)),
            Element::F16,
            &[64, 1]
        ),
        (true, [4, 4], false)
    );
    assert_eq!(
        style(
            ShapeOp::Join(Partition::each(Dims::from_slice(&[9, 2, 6]), 1)),
            Element::F32,
            &[6, 1]
        ),
        (true, [2, 2], false)
    );
    assert_eq!(
        style(
            ShapeOp::Join(Partition::each(Dims::from_slice(&[9, 2, 7]), 1)),
            Element::F16,
            &[7, 1]
        ),
        (false, [1, 1], true)
    );
    assert_eq!(
        style(ShapeOp::Join(Partition::each(Dims::from_slice(&[64, 2]), 1)), Element::F16, &[1]),
        (false, [8, 1], false)
    );
    assert_eq!(
        style(ShapeOp::Dense(Dims::from_slice(&[64, 4])), Element::F16, &[1, 64]),
        (false, [1, 4], false)
    );
    assert_eq!(
        style(ShapeOp::Dense(Dims::from_slice(&[64, 64])), Element::F32, &[1, 64]),
        (true, [1, 4], false)
    );
}

fn shares(a: &CubeTensor, b: &CubeTensor) -> bool {
    std::format!("{:?}", a.handle.memory) == std::format!("{:?}", b.handle.memory)
}

#[test]
fn reshapes_and_aligned_cuts_are_views() {
    let swapped = CubeBackend::float_permute(zeros(&[4, 1, 256]), &[2, 1, 0]);
    let moved =
        |plan: ShapeOp, input: &CubeTensor| apply::<CubeBackend>(&plan, input.clone()).unwrap();
    let reshaped = |to: &[usize]| {
        moved(ShapeOp::Reshape { from: [256, 1, 4][..].into(), to: to.into() }, &swapped)
    };
    assert!(shares(&reshaped(&[2, 128, 4]), &swapped) && !shares(&reshaped(&[1024]), &swapped));
    let row = moved(ShapeOp::Read(Window::slab(&[256, 1, 4], 2, 3..4)), &swapped);
    assert!(shares(&row, &swapped) && !shares(&dense::<CubeBackend>(row).unwrap(), &swapped));
}

#[test]
fn a_write_is_in_place_behind_queued_launches_but_not_under_a_reader() {
    let write = |whole: CubeTensor| {
        let plan = ShapeOp::Write(Window::slab(&[4, 64], 0, 1..2), ReduceOp::Sum);
        let before = whole.handle.memory.clone().binding().id();
        let after =
            run_one::<CubeBackend>(&plan, &mut [Some(zeros(&[1, 64]))], Target::Overwrite(whole))
                .unwrap();
        (after.handle.memory.clone().binding().id() == before, after)
    };
    let mut whole = zeros(&[4, 64]);
    for _ in 0..3 {
        let is_in_place;
        (is_in_place, whole) = write(whole);
        assert!(is_in_place);
    }
    let _reader = into_data_sync(whole.clone());
    assert!(!write(whole).0);
}

#[test]
fn channels_last_inputs_give_a_channels_last_output() {
    let images =
        |channels| Some(CubeBackend::float_permute(zeros(&[2, 5, 7, channels]), &[0, 3, 1, 2]));
    let partition = Partition::along(Dims::from_slice(&[2, 9, 5, 7]), 1, Dims::from_slice(&[8, 9]));
    let strides = |first| {
        run_one::<CubeBackend>(
            &ShapeOp::Join(partition.clone()),
            &mut [first, images(1)],
            Target::New(DType::F32),
        )
        .unwrap()
        .meta
        .strides()
        .to_vec()
    };
    assert_eq!(strides(images(8)), [315, 1, 63, 9]);
    assert_eq!(strides(Some(zeros(&[2, 8, 5, 7]))), [315, 35, 7, 1]);
}

/// With a limit of 0, every operation is too large for our kernels.
#[test]
fn stock_burn_takes_over_past_the_kernels_reach() {
    let floats = |values: Vec<f64>, shape: &[usize]| {
        upload(&encoded(Element::F32, values), shape, DType::F32)
    };
    let run = |most, plan: &ShapeOp, inputs: &[Option<CubeTensor>], target| -> Vec<Vec<f64>> {
        let outputs = run_within(most, plan, &mut inputs.to_vec(), target).unwrap();
        outputs.into_iter().map(|output| into_data_sync(output).iter().collect()).collect()
    };
    for seed in 0..30 {
        let case = WindowCase::random(&mut Rng::with_seed(seed), &[(Element::F32, Element::F32)]);
        let input = floats(case.input.small_values(), &case.plan.adjoint().output_shape(0));
        let expected = case.expected();
        for most in [0, MAX_KERNEL_ELEMENTS] {
            let target = match case.mode {
                WriteMode::Add => {
                    Target::AddTo(floats(vec![1.0; expected.len()], &case.plan.output_shape(0)))
                }
                _ => Target::New(DType::F32),
            };
            let found = run(most, &case.plan, &[Some(input.clone())], target);
            approx::assert_relative_eq!(found[0][..], expected[..], max_relative = 1e-6);
        }
    }
    let x = || Some(floats((1..=6).map(f64::from).collect(), &[3, 2]));
    let (new, columns) = (|| Target::New(DType::F32), Partition::each([3, 2][..].into(), 1));
    assert_eq!(run(0, &ShapeOp::Split(columns), &[x()], new()), [[1., 3., 5.], [2., 4., 6.]]);
    let halves = Partition::along([3, 3][..].into(), 1, [1, 3][..].into());
    assert_eq!(
        run(0, &ShapeOp::Join(halves), &[None, x()], new()),
        [[0., 1., 2., 0., 3., 4., 0., 5., 6.]]
    );
    let lookup = Lookup { table: [3, 2][..].into(), axis: 0, rows: [3, 2][..].into(), along: None };
    let inputs =
        [x(), Some(CubeBackend::float_into_int(floats(vec![-1.0, 0.0, 2.0], &[3]), IntDType::I32))];
    let (take, values) = (ShapeOp::Take(lookup), [None, inputs[1].clone(), x()]);
    assert_eq!(run(0, &take, &inputs, new()), [[5., 6., 1., 2., 5., 6.]]);
    assert_eq!(run(0, &take.adjoint(), &values, new()), [[3., 4., 0., 0., 6., 8.]]);
    let over = ShapeOp::Write(Window::slab(&[3, 2], 0, 1..2), ReduceOp::Sum);
    assert_eq!(
        run(0, &over, &[Some(zeros(&[1, 2]))], Target::Overwrite(x().unwrap())),
        [[1., 2., 0., 0., 5., 6.]]
    );
}
