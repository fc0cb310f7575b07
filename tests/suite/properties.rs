//! Each layer against the oracle, over seeded shapes, layouts and dtypes.

use burn::prelude::*;
use burn::tensor::Slice;
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::support::differential::check;
use crate::support::oracle::{Array, grouped_shape};
use crate::support::random::*;
use crate::support::{assert_same, r};

property!(concat: <1> <2> <4> <6>);
fn concat<const D: usize>(rng: &mut Rng) {
    let (base, axis) = (shape(rng, D), rng.usize(..D));
    let part = |rng: &mut Rng| [&base[..axis], &[rng.usize(..6)], &base[axis + 1..]].concat();
    let shapes: Vec<_> = (0..rng.usize(1..7)).map(|_| part(rng)).collect();
    let layer = ConcatLayerConfig::new(spelled(rng, axis, D)).init();
    check::<D, D>(rng, &layer, &shapes, |inputs| vec![Array::concat(inputs, axis)]);
}

property!(stack: <1, 2> <3, 4>);
fn stack<const D: usize, const D2: usize>(rng: &mut Rng) {
    let (shapes, axis) = (vec![shape(rng, D); rng.usize(1..11)], rng.usize(..D2));
    let layer = StackLayerConfig::new(spelled(rng, axis, D2)).init();
    check::<D, D2>(rng, &layer, &shapes, |inputs| {
        vec![Array::concat(
            &inputs.iter().map(|input| input.with_unit_axis(axis)).collect::<Vec<_>>(),
            axis,
        )]
    });
}

property!(split: <1> <3>);
fn split<const D: usize>(rng: &mut Rng) {
    let (shape, axis, count) = (shape(rng, D), rng.usize(..D), rng.usize(1..6));
    let (len, spelled) = (shape[axis], spelled(rng, axis, D));
    let rule = rng.u8(..3);
    let mut sizes = vec![0; count];
    for at in 0..len {
        sizes[[rng.usize(..count), at / len.div_ceil(count), at % count][rule as usize]] += 1;
    }
    let config = match rule {
        0 => SplitLayerConfig::sizes(spelled, sizes.clone()),
        1 => SplitLayerConfig::chunks(spelled, count),
        _ => SplitLayerConfig::balanced(spelled, count),
    };
    check::<D, D>(rng, &config.init(), &[shape], |inputs| {
        let mut indices = 0..;
        sizes
            .iter()
            .map(|&size| inputs[0].take(axis, &indices.by_ref().take(size).collect::<Vec<_>>()))
            .collect()
    });
}

property!(unstack: <2, 1> <4, 3>);
fn unstack<const D: usize, const D2: usize>(rng: &mut Rng) {
    let (shape, axis) = (shape(rng, D), rng.usize(..D));
    let layer = UnstackLayerConfig::new(spelled(rng, axis, D)).init();
    check::<D, D2>(rng, &layer, &[shape], |inputs| {
        (0..inputs[0].shape[axis])
            .map(|at| inputs[0].take(axis, &[at]).without_unit_axis(axis))
            .collect()
    });
}

/// A start, an end and a step that mostly select something, walking up.
fn bounds(rng: &mut Rng, len: usize) -> (i64, i64, i64) {
    let len = len as i64;
    let start = [0, rng.i64(0..=len / 2), -len - 2, rng.i64(-len - 1..=len + 1)][rng.usize(..4)];
    let end = [len, len + 3, -1, rng.i64(-len - 1..=len + 1)][rng.usize(..4)];
    (start, end, [1, 1, 2, 3, -1, -2][rng.usize(..6)])
}

/// Every `step`th index that passes `inside`, walking down for a negative step.
fn walk(len: usize, step: i64, inside: impl Fn(&i64) -> bool) -> Vec<usize> {
    let indices = (0..len as i64).map(|at| if step < 0 { len as i64 - 1 - at } else { at });
    indices.filter(inside).step_by(step.unsigned_abs() as usize).map(|at| at as usize).collect()
}

fn from_end(index: i64, len: usize) -> i64 {
    if index < 0 { index + len as i64 } else { index }
}

property!(slice_by_ranges: <1> <2> <4>);
fn slice_by_ranges<const D: usize>(rng: &mut Rng) {
    let shape = shape(rng, D);
    let (mut ranges, mut picks) = (Vec::new(), Vec::new());
    for &len in &shape[..rng.usize(1..=D)] {
        let (start, end, step) = bounds(rng, len);
        ranges.push(Slice::new(start as isize, Some(end as isize), step as isize));
        picks.push(walk(len, step, |at| (from_end(start, len)..from_end(end, len)).contains(at)));
    }
    let layer = SliceLayerConfig::ranges(&ranges).init();
    if !shape.contains(&0) && picks.iter().all(|picks| !picks.is_empty()) {
        let input = r::<D>(shape.clone().try_into().unwrap());
        assert_same(layer.forward(input.clone()), input.slice(&ranges[..]));
    }
    check::<D, D>(rng, &layer, &[shape], |inputs| {
        vec![
            picks
                .iter()
                .enumerate()
                .fold(inputs[0].clone(), |array, (axis, picks)| array.take(axis, picks)),
        ]
    });
}

property!(slice_as_onnx: <1> <3>);
fn slice_as_onnx<const D: usize>(rng: &mut Rng) {
    let shape = shape(rng, D);
    let named = shuffled(rng, D).split_off(rng.usize(..D));
    let (mut lists, mut picks) = ([const { Vec::new() }; 4], Vec::new());
    for &axis in &named {
        let (low, high, step) = bounds(rng, shape[axis]);
        let (from, to) = (from_end(low, shape[axis]), from_end(high, shape[axis]));
        picks.push(walk(shape[axis], step, |&at| {
            if step < 0 { from < at && at <= to } else { from <= at && at < to }
        }));
        let (start, end) = if step < 0 { (high, low) } else { (low, high) };
        let entry = [start, end, spelled(rng, axis, D) as i64, step];
        lists.iter_mut().zip(entry).for_each(|(list, value)| list.push(value));
    }
    let layer = SliceLayerConfig::onnx(&lists[0], &lists[1], &lists[2], &lists[3]).init();
    check::<D, D>(rng, &layer, &[shape], |inputs| {
        vec![
            named
                .iter()
                .zip(&picks)
                .fold(inputs[0].clone(), |array, (&axis, picks)| array.take(axis, picks)),
        ]
    });
}

/// Deals the axes, in their order, into `count` groups.
fn groups(rng: &mut Rng, axes: &[usize], count: usize) -> Vec<Vec<usize>> {
    let mut owners: Vec<_> = axes.iter().map(|_| rng.usize(..count)).collect();
    owners.sort_unstable();
    let mut groups = vec![Vec::new(); count];
    owners.into_iter().zip(axes).for_each(|(owner, &axis)| groups[owner].push(axis));
    groups
}

property!(reshape: <1, 3> <3, 2> <4, 4>);
fn reshape<const D: usize, const D2: usize>(rng: &mut Rng) {
    let factors = shape(rng, 5);
    let [input, output] = [D, D2].map(|rank| {
        let order = shuffled(rng, 5);
        grouped_shape(&groups(rng, &order, rank), &factors)
    });
    let mut target: Vec<_> = output.iter().map(|&len| len as isize).collect();
    let is_empty = output.contains(&0);
    if !is_empty {
        (0..D.min(D2))
            .filter(|&axis| input[axis] == output[axis])
            .for_each(|axis| target[axis] = 0);
        target[rng.usize(..D2)] = -1;
    }
    let layer = ReshapeLayerConfig::new(target).with_allow_zero(is_empty).init();
    check::<D, D2>(rng, &layer, &[input], |inputs| vec![inputs[0].reshape(&output)]);
}

property!(flatten: <3, 3> <4, 2>);
fn flatten<const D: usize, const D2: usize>(rng: &mut Rng) {
    let (input, start) = (shape(rng, D), rng.usize(..D2));
    let end = start + D - D2;
    let output =
        [&input[..start], &[input[start..=end].iter().product()], &input[end + 1..]].concat();
    let layer = FlattenLayerConfig::new()
        .with_start(spelled(rng, start, D))
        .with_end(spelled(rng, end, D))
        .init();
    check::<D, D2>(rng, &layer, &[input], |inputs| vec![inputs[0].reshape(&output)]);
}

property!(expand_dims_and_squeeze: <1, 2> <2, 4>);
fn expand_dims_and_squeeze<const D: usize, const D2: usize>(rng: &mut Rng) {
    let (small, units) = (shape(rng, D), shuffled(rng, D2).split_off(D));
    let mut lens = small.iter();
    let large: Vec<_> =
        (0..D2).map(|axis| if units.contains(&axis) { 1 } else { *lens.next().unwrap() }).collect();
    let axes = all_spelled(rng, &units, D2);
    let (expand, squeeze) =
        (ExpandDimsLayerConfig::new(axes.clone()).init(), SqueezeLayerConfig::new(axes).init());
    check::<D, D2>(rng, &expand, std::slice::from_ref(&small), |inputs| {
        vec![inputs[0].reshape(&large)]
    });
    check::<D2, D>(rng, &squeeze, &[large], |inputs| vec![inputs[0].reshape(&small)]);
}

property!(permute: <2> <4> <6>);
fn permute<const D: usize>(rng: &mut Rng) {
    let (shape, order) = (shape(rng, D), shuffled(rng, D));
    let layer = PermuteLayerConfig::new(all_spelled(rng, &order, D)).init();
    check::<D, D>(rng, &layer, &[shape], |inputs| vec![inputs[0].permute(&order)]);
}

property!(rearrange_and_repeat: <1, 3> <3, 2> <4, 4>);
fn rearrange_and_repeat<const D: usize, const D2: usize>(rng: &mut Rng) {
    // Burn's ndarray backend stops at rank 6; ours go past the 8 axes that are kept inline.
    let most = if backend_path(&Device::default()) == BackendPath::Stock { 4 } else { 10 };
    let (old, new) = (rng.usize(1..=most), rng.usize(..5).saturating_sub(2));
    let lens = shape(rng, old + new);
    let (left_axes, right_axes) = ((0..old).collect::<Vec<_>>(), shuffled(rng, old + new));
    let (left, right) = (groups(rng, &left_axes, D), groups(rng, &right_axes, D2));
    let side = |groups: &[Vec<usize>]| -> String {
        groups
            .iter()
            .map(|group| {
                format!("({})", group.iter().map(|axis| format!("x{axis} ")).collect::<String>())
            })
            .collect()
    };
    let pattern = format!("{} -> {}", side(&left), side(&right));
    let inferred =
        |axis| !lens.contains(&0) && left.iter().any(|group| group.first() == Some(&axis));
    let sizes = (0..lens.len())
        .filter(|&axis| !inferred(axis))
        .map(|axis| (format!("x{axis}"), lens[axis]));
    let (shapes, meaning) = ([grouped_shape(&left, &lens)], |inputs: &[Array]| {
        vec![inputs[0].regroup(&left, &right, &lens)]
    });
    if new == 0 {
        let config = sizes.fold(RearrangeLayerConfig::new(&pattern), |config, (name, size)| {
            config.with_size(&name, size)
        });
        check::<D, D2>(rng, &config.init(), &shapes, meaning);
    } else {
        let config = sizes.fold(RepeatLayerConfig::new(&pattern), |config, (name, size)| {
            config.with_size(&name, size)
        });
        check::<D, D2>(rng, &config.init(), &shapes, meaning);
    }
}

#[test]
fn outputs_on_both_sides_of_the_thresholds_for_reuse_and_threads() {
    let rng = &mut Rng::with_seed(0);
    for rows in [250, 260, 1100, 4200] {
        let layer = ConcatLayerConfig::new(1).init();
        check::<2, 2>(rng, &layer, &[vec![rows, 17], vec![rows, 47]], |inputs| {
            vec![Array::concat(inputs, 1)]
        });
    }
}

#[test]
fn transposes_of_several_tiles() {
    let rng = &mut Rng::with_seed(0);
    for shape in [[2, 33, 70], [1, 64, 32], [3, 17, 16], [2, 100, 19]] {
        let layer = RearrangeLayerConfig::new("a b c -> a (c b)").init();
        let (left, right) = ([vec![0], vec![1], vec![2]], [vec![0], vec![2, 1]]);
        (0..4).for_each(|_| {
            check::<3, 2>(rng, &layer, &[shape.into()], |inputs| {
                vec![inputs[0].regroup(&left, &right, &shape)]
            })
        });
    }
}
