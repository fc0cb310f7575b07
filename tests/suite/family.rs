//! Pad, Roll, Flip, Unfold, Fold, Take, Reduce and Pack against the oracle.

use burn::prelude::*;
use burn::tensor::ops::UnfoldOptions;
use burn::tensor::{DType, kind::Basic};
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::support::differential::{Subject, check, check_adjoint};
use crate::support::oracle::{Array, ZERO, grouped_shape, numbered};
use crate::support::random::*;
use crate::support::tensors::{small_f32, strided};
use crate::support::{available, values};

/// A layer whose signature the shared subjects do not cover.
macro_rules! subject {
    ($name:ident [$($generics:tt)*] $from:tt => $to:tt, $fields:tt,
     |$it:ident, $x:ident, $shapes:ident| $run:expr, $back:expr, $shape:expr) => {
        #[derive(Debug)]
        struct $name $fields;

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{self:?}")
            }
        }

        impl<$($generics)*> Subject<$from, $to> for $name {
            fn run<K: Basic>(&$it, mut $x: Vec<Tensor<$from, K>>) -> Vec<Tensor<$to, K>> {
                vec![$run]
            }

            fn by_hand(&$it, mut $x: Vec<Tensor<$to>>, $shapes: &[Vec<usize>]) -> Option<Vec<Tensor<$from>>> {
                Some($back)
            }

            fn shapes(&$it, $shapes: &[Vec<usize>]) -> Vec<Vec<usize>> {
                vec![$shape]
            }
        }
    };
}

subject! {
    Columns [] 4 => 3, (Unfold4dLayer), |self, x, shapes| self.0.forward(x.remove(0)),
    vec![self.0.backward(x.remove(0), &shapes[0])], self.0.output_shape(&shapes[0])
}
subject! {
    Image [] 3 => 4, (Fold4dLayer), |self, x, shapes| self.0.forward(x.remove(0)),
    vec![self.0.backward(x.remove(0), &shapes[0])], self.0.output_shape(&shapes[0])
}
subject! {
    Picked [const D: usize, const D2: usize] D => D2, (TakeLayer, Tensor<2, Int>),
    |self, x, shapes| self.0.forward(x.remove(0), self.1.clone()),
    vec![self.0.backward(x.remove(0), &shapes[0], self.1.clone())],
    self.0.output_shape(&shapes[0], self.1.dims())
}
subject! {
    Packed [const D: usize, const D2: usize] D => D2, (PackLayer),
    |self, x, shapes| self.0.forward(std::mem::take(&mut x)).0,
    self.0.backward(x.remove(0), shapes), self.0.output_shape(shapes)
}

/// `source` gives the index on the axis that each of `len` new ones shows, if any.
fn remap(array: &Array, axis: usize, len: usize, source: impl Fn(isize) -> Option<isize>) -> Array {
    let mut shape = array.shape.clone();
    shape[axis] = len;
    Array::from_fn(&shape, |mut index| {
        let Some(at) = source(index[axis] as isize) else { return ZERO };
        index[axis] = at as usize;
        array.at(&index)
    })
}

/// Walks in from outside, one reflection or one turn at a time.
fn inside(mut at: isize, len: isize, padding: Padding) -> isize {
    while !(0..len).contains(&at) {
        at = match padding {
            _ if len == 1 => 0,
            Padding::Reflect => {
                if at < 0 {
                    -at
                } else {
                    2 * (len - 1) - at
                }
            }
            Padding::Symmetric => {
                if at < 0 {
                    -at - 1
                } else {
                    2 * len - 1 - at
                }
            }
            Padding::Circular => at - len * at.signum(),
            _ => at.clamp(0, len - 1),
        };
    }
    at
}

property!(pad: <1> <2> <4>);
fn pad<const D: usize>(rng: &mut Rng) {
    use Padding::*;
    let (shape, padding) =
        (shape(rng, D), [Constant(0.0), Reflect, Symmetric, Edge, Circular][rng.usize(..5)]);
    let first = rng.usize(..=D).max(D.saturating_sub(3));
    let pair = |&len: &usize| loop {
        let [before, after] =
            [(); 2].map(|()| if rng.u8(..6) == 0 { rng.isize(-5..12) } else { rng.isize(-1..4) });
        let kept = len as isize + before.min(0) + after.min(0);
        if kept > 0
            || (before, after) == (0, 0)
            || (padding == Constant(0.0) && len as isize + before + after >= 0)
        {
            break (before, after);
        }
    };
    let widths: Vec<_> = shape[first..].iter().map(pair).collect();
    let layer = PadLayerConfig::new(widths.clone(), padding).init();
    check::<D, D>(rng, &layer, &[shape], |inputs| {
        let pad_axis = |array: Array, (axis, &(before, after)): (usize, &(isize, isize))| {
            let (len, cropped) = (array.shape[axis] as isize, (-before).max(0));
            remap(&array, axis, (len + before + after) as usize, |at| match padding {
                Constant(_) => Some(at - before).filter(|at| (0..len).contains(at)),
                _ => Some(
                    cropped + inside(at - before.max(0), len - cropped + after.min(0), padding),
                ),
            })
        };
        vec![(first..).zip(&widths).fold(inputs[0].clone(), pad_axis)]
    });
}

property!(roll: <1> <2> <4>);
fn roll<const D: usize>(rng: &mut Rng) {
    let shape = shape(rng, D);
    let (shifts, axes): (Vec<_>, Vec<_>) =
        (0..rng.usize(..4)).map(|_| (rng.isize(-50..50), rng.usize(..D))).unzip();
    let layer = RollLayerConfig::new(shifts.clone(), all_spelled(rng, &axes, D)).init();
    check::<D, D>(rng, &layer, &[shape], |inputs| {
        let roll_axis = |array: Array, (&axis, shift): (&usize, &isize)| {
            let len = array.shape[axis];
            remap(&array, axis, len, |at| Some(inside(at - shift, len as isize, Padding::Circular)))
        };
        vec![axes.iter().zip(&shifts).fold(inputs[0].clone(), roll_axis)]
    });
}

property!(flip: <1> <3> <5>);
fn flip<const D: usize>(rng: &mut Rng) {
    let (shape, axes) = (shape(rng, D), shuffled(rng, D)[..rng.usize(..=D)].to_vec());
    let layer = FlipLayerConfig::new(all_spelled(rng, &axes, D)).init();
    check::<D, D>(rng, &layer, &[shape], |inputs| {
        let reverse = |array: Array, &axis: &usize| {
            array.take(axis, &(0..array.shape[axis]).rev().collect::<Vec<_>>())
        };
        vec![axes.iter().fold(inputs[0].clone(), reverse)]
    });
}

/// The layer adds each element of its input into the element of `whole` that `origins` names.
fn check_sums<const D: usize, const D2: usize>(
    rng: &mut Rng,
    layer: &impl Subject<D, D2>,
    origins: &Array,
    whole: &[usize],
) {
    let dtype = available([DType::F32, DType::F16, DType::I32][rng.usize(..3)]);
    let (input, array) = strided::<D, Float>(rng, &origins.shape, DType::F32, small_f32);
    let mut expected = vec![0.0; whole.iter().product()];
    for (&number, &bits) in
        origins.items.iter().zip(&array.items).filter(|(number, _)| **number != ZERO)
    {
        expected[number as usize] += f64::from(f32::from_bits(bits as u32));
    }
    let found = match dtype {
        DType::I32 => values(layer.run(vec![input.int()]).remove(0)),
        _ => values(layer.run(vec![ops::concat_as([input], 0, dtype.into())]).remove(0)),
    };
    // A GPU may round a sum either way.
    let tolerance = if dtype == DType::F16 { 1e-3 } else { 0.0 };
    println!("{layer} on {dtype:?} {:?}", origins.shape);
    approx::assert_relative_eq!(found[..], expected[..], max_relative = tolerance);
    let upstream = strided(rng, whole, DType::F32, small_f32).0;
    check_adjoint(rng, layer, std::slice::from_ref(&origins.shape), vec![upstream]);
}

property!(unfold_and_fold: <1, 2> <3, 4>);
fn unfold_and_fold<const D: usize, const D2: usize>(rng: &mut Rng) {
    let (mut shape, axis) = (shape(rng, D), rng.usize(..D));
    let (size, step) = (rng.usize(..=shape[axis]), rng.usize(1..7));
    let windows = (0..=shape[axis] - size).step_by(step).count();
    let frames = |whole: &Array| {
        Array::from_fn(
            &[&whole.shape[..axis], &[windows], &whole.shape[axis + 1..], &[size]].concat(),
            |mut index| {
                index[axis] = index[axis] * step + index[D];
                whole.at(&index[..D])
            },
        )
    };
    let layer = UnfoldLayerConfig::new(spelled(rng, axis, D), size, step).init();
    check::<D, D2>(rng, &layer, &[shape.clone()], |inputs| vec![frames(&inputs[0])]);
    shape[axis] = (windows - 1) * step + size;
    let layer = FoldLayerConfig::new(spelled(rng, axis, D), step).init();
    check_sums::<D2, D>(rng, &layer, &frames(&numbered(&[shape.clone()])[0]), &shape);
}

property!(im2col_and_col2im: <>);
fn im2col_and_col2im(rng: &mut Rng) {
    let [kernel, stride, padding, dilation] =
        [1..4, 1..4, 0..4, 1..3].map(|range| [rng.usize(range.clone()), rng.usize(range)]);
    let reach = [0, 1].map(|at| (kernel[at] - 1) * dilation[at] + 1);
    let size = [0, 1].map(|at| reach[at].saturating_sub(2 * padding[at]) + rng.usize(..12));
    let grid =
        [0, 1].map(|at| (0..=size[at] + 2 * padding[at] - reach[at]).step_by(stride[at]).count());
    let (shape, area) = (vec![len(rng), rng.usize(1..4), size[0], size[1]], kernel[0] * kernel[1]);
    let image = &numbered(std::slice::from_ref(&shape))[0];
    let columns = Array::from_fn(&[shape[0], shape[1] * area, grid[0] * grid[1]], |index| {
        let (tap, block) = (
            [index[1] % area / kernel[1], index[1] % kernel[1]],
            [index[2] / grid[1], index[2] % grid[1]],
        );
        let place = |at: usize| {
            (block[at] * stride[at] + tap[at] * dilation[at])
                .checked_sub(padding[at])
                .filter(|&place| place < size[at])
        };
        place(0)
            .zip(place(1))
            .map_or(ZERO, |(row, column)| image.at(&[index[0], index[1] / area, row, column]))
    });
    let options = || UnfoldOptions::new(stride, padding, dilation);
    let layer = Columns(Unfold4dLayerConfig::new(kernel).with_options(options()).init());
    check(rng, &layer, std::slice::from_ref(&shape), |_| vec![columns.clone()]);
    check_sums(
        rng,
        &Image(Fold4dLayerConfig::new(size, kernel).with_options(options()).init()),
        &columns,
        &shape,
    );
}

property!(take: <1, 2> <3, 4>);
fn take<const D: usize, const D2: usize>(rng: &mut Rng) {
    let (mut shape, axis, lens) = (shape(rng, D), rng.usize(..D), [len(rng), len(rng)]);
    shape[axis] = shape[axis].max(1);
    let picks: Vec<_> = (0..lens[0] * lens[1]).map(|_| rng.usize(..shape[axis])).collect();
    let signed: Vec<_> =
        all_spelled(rng, &picks, shape[axis]).into_iter().map(|at| at as i64).collect();
    let indices = Tensor::from_data(TensorData::new(signed, lens), &Device::default());
    let layer = Picked(TakeLayerConfig::new(spelled(rng, axis, D)).init(), indices);
    let output = [&shape[..axis], &lens, &shape[axis + 1..]].concat();
    check::<D, D2>(rng, &layer, &[shape], |inputs| {
        vec![inputs[0].take(axis, &picks).reshape(&output)]
    });
}

property!(pack: <2, 3> <4, 3>);
fn pack<const D: usize, const D2: usize>(rng: &mut Rng) {
    let ends = [len(rng), len(rng)];
    let piece =
        |rng: &mut Rng| [vec![ends[0]], (2..D).map(|_| len(rng)).collect(), vec![ends[1]]].concat();
    let shapes: Vec<_> = (0..rng.usize(1..5)).map(|_| piece(rng)).collect();
    check::<D, D2>(rng, &Packed(PackLayerConfig::new("a * b").init()), &shapes, |inputs| {
        let flat = |input: &Array| {
            input.reshape(&[ends[0], input.shape[1..D - 1].iter().product(), ends[1]])
        };
        vec![Array::concat(&inputs.iter().map(flat).collect::<Vec<_>>(), 1)]
    });
}

property!(reduce: <1, 1> <2, 1> <3, 2> <3, 4>);
fn reduce<const D: usize, const D2: usize>(rng: &mut Rng) {
    let mut lens: Vec<_> = (0..rng.usize(1..6)).map(|_| rng.usize(1..5)).collect();
    lens[0] = [lens[0], rng.usize(5..40), rng.usize(260..330)][rng.usize(..7) / 3];
    let side = |rng: &mut Rng, rank: usize, count: usize| {
        let mut groups = vec![vec![]; rank];
        shuffled(rng, lens.len())[..count]
            .iter()
            .for_each(|&axis| groups[rng.usize(..rank)].push(axis));
        groups
    };
    let kept = rng.usize(..=lens.len());
    let (left, right) = (side(rng, D, lens.len()), side(rng, D2, kept));
    let text = |groups: &[Vec<usize>]| -> String {
        groups
            .iter()
            .map(|group| {
                format!("({})", group.iter().map(|axis| format!(" a{axis}")).collect::<String>())
            })
            .collect()
    };
    let layer = |op| {
        let config = ReduceLayerConfig::new(&format!("{} -> {}", text(&left), text(&right)), op);
        lens.iter()
            .enumerate()
            .fold(config, |config, (axis, &len)| config.with_size(&format!("a{axis}"), len))
            .init()
    };
    let whole = grouped_shape(&right, &lens);
    let origins = numbered(std::slice::from_ref(&whole))[0].regroup(&right, &left, &lens);
    if origins.items.len() < 250 * whole.iter().product::<usize>() {
        check_sums::<D, D2>(rng, &layer(ReduceOp::Sum), &origins, &whole);
    }

    let op = [ReduceOp::Mean, ReduceOp::Max, ReduceOp::Min][rng.usize(..3)];
    let input: Tensor<D> =
        strided(rng, &origins.shape, DType::F32, |rng| f32::from(rng.i8(-4..4)).to_bits().into()).0;
    let upstream: Tensor<D2> = strided(rng, &whole, DType::F32, small_f32).0;
    let (given, weights, mut members) =
        (values(input.clone()), values(upstream.clone()), vec![vec![]; whole.iter().product()]);
    origins
        .items
        .iter()
        .zip(&given)
        .for_each(|(&number, &value)| members[number as usize].push(value));
    let combine = |group: &Vec<f64>| match op {
        ReduceOp::Max => group.iter().copied().fold(f64::MIN, f64::max),
        ReduceOp::Min => group.iter().copied().fold(f64::MAX, f64::min),
        _ => group.iter().sum::<f64>() / group.len() as f64,
    };
    let expected: Vec<_> = members.iter().map(combine).collect();
    let share = |(&number, value): (&u64, &f64)| {
        let counts = |value: &f64| op == ReduceOp::Mean || *value == expected[number as usize];
        f64::from(counts(value)) * weights[number as usize]
            / members[number as usize].iter().filter(|value| counts(value)).count() as f64
    };
    let gradient: Vec<_> = origins.items.iter().zip(&given).map(share).collect();
    let (layer, leaf) = (layer(op), input.clone().autodiff().require_grad());
    let output: Tensor<D2> = layer.forward(leaf.clone());
    println!("{layer}");
    approx::assert_relative_eq!(values(output.clone())[..], expected[..], epsilon = 1e-5);
    let taped = leaf.grad(&(output * ops::contiguous(upstream.clone())).sum().backward()).unwrap();
    for found in [taped, layer.backward_with_input(upstream, input)] {
        approx::assert_relative_eq!(values(found)[..], gradient[..], max_relative = 1e-5);
    }
}
