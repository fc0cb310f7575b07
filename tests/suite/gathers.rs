//! TakeAlong, PutAlong and Assign against an index-by-index oracle.

use burn::prelude::*;
use burn::tensor::{DType, GradientCheckpointingStrategy, Slice, kind::Basic};
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::support::oracle::{Array, numbered};
use crate::support::random::{len, property, shape, spelled};
use crate::support::tensors::{any_bits, bits_of, dense, strided};
use crate::support::*;

/// An array in a shape that it broadcasts to.
fn spread(array: &Array, to: &[usize]) -> Array {
    let own = |index: Vec<usize>| {
        index.iter().zip(&array.shape).map(|(at, len)| at % len).collect::<Vec<_>>()
    };
    Array::from_fn(to, |index| array.at(&own(index)))
}

/// A table's shape, and for each place that a call reads or writes, the number of its element.
struct Places {
    table: Vec<usize>,
    numbers: Array,
}

impl Places {
    /// The indices have any dtype and layout, and either side may broadcast.
    fn along<const D: usize>(rng: &mut Rng) -> (Self, isize, Tensor<D, Int>) {
        let (mut rows, axis) = (shape(rng, D), rng.usize(..D));
        let (mut table, mut picks) = (rows.clone(), rows.clone());
        for at in 0..D {
            match rng.u8(..8) {
                0 => table[at] = 1,
                1 | 2 => picks[at] = 1,
                _ => {}
            }
        }
        (table[axis], picks[axis]) =
            ([len(rng), 40][rng.usize(..2)].max(rows[axis].min(1)), rows[axis]);
        let dtype = available([DType::I32, DType::I64, DType::I8, DType::U8][rng.usize(..4)]);
        let positions = Array::from_fn(&picks, |_| rng.u64(..table[axis] as u64));
        let back = if dtype.is_int() { table[axis] as u64 } else { 0 };
        let written = positions.map(|at| at.wrapping_sub(back * u64::from(rng.bool())));
        let mut indices: Tensor<D, Int> = dense(&written, dtype);
        if rng.u8(..4) == 0 && !rows.contains(&0) {
            indices = indices.expand(<[usize; D]>::try_from(&rows[..]).unwrap());
        } else if rng.bool() && !picks.contains(&0) {
            let reversed: Vec<usize> = (0..D).rev().collect();
            indices = dense::<D, Int>(&written.permute(&reversed), dtype)
                .permute(<[usize; D]>::try_from(reversed).unwrap());
        }
        rows[axis] = picks[axis];
        let (positions, all) = (spread(&positions, &rows), numbered(&[table.clone()]).remove(0));
        let numbers = Array::from_fn(&rows, |index| {
            let mut own: Vec<_> = index.iter().zip(&table).map(|(at, len)| at % len).collect();
            own[axis] = positions.at(&index) as usize;
            all.at(&own)
        });
        (Self { table, numbers }, spelled(rng, axis, D), indices)
    }

    fn in_ranges(rng: &mut Rng, rank: usize) -> (Self, Vec<Slice>) {
        let (table, mut ranges) = (shape(rng, rank), vec![]);
        let mut numbers = numbered(std::slice::from_ref(&table)).remove(0);
        for (axis, &len) in table.iter().enumerate().take(rng.usize(..=rank)) {
            let (start, end) = if rng.bool() {
                (0, len)
            } else {
                (rng.usize(..=len / 2), rng.usize(len / 2..=len))
            };
            let step: isize = [1, 1, 2, 3, -1, -2][rng.usize(..6)];
            let mut picks: Vec<_> = (start..end).collect();
            if step < 0 {
                picks.reverse();
            }
            numbers = numbers
                .take(axis, &picks.into_iter().step_by(step.unsigned_abs()).collect::<Vec<_>>());
            ranges.push(Slice::new(start as isize, Some(end as isize), step));
        }
        (Self { table, numbers }, ranges)
    }

    fn values_shape(&self, rng: &mut Rng) -> Vec<usize> {
        self.numbers.shape.iter().map(|&len| if rng.u8(..4) == 0 { 1 } else { len }).collect()
    }

    fn read(&self, table: &Array) -> Array {
        self.numbers.map(|&number| table.items[number as usize])
    }

    fn write(&self, table: &Array, values: &Array, combine: impl Fn(u64, u64) -> u64) -> Array {
        let mut table = table.clone();
        for (&number, value) in
            self.numbers.items.iter().zip(spread(values, &self.numbers.shape).items)
        {
            table.items[number as usize] = combine(table.items[number as usize], value);
        }
        table
    }
}

/// Runs `$body` with `$kind` and `$dtype` bound to a random one that the device has.
macro_rules! any_dtype {
    ($rng:ident, |$kind:ident, $dtype:ident| $body:block) => {{
        use DType::*;
        let $dtype = available([F32, F16, BF16, F64, I64, I32, I16, U8][$rng.usize(..8)]);
        if $rng.u8(..6) == 0 {
            type $kind = burn::tensor::Bool;
            let $dtype = Tensor::<1, $kind>::from_data([true], &Device::default()).dtype();
            $body
        } else if $dtype.is_float() {
            type $kind = Float;
            $body
        } else {
            type $kind = Int;
            $body
        }
    }};
}

/// Burn's own GPU kernels may change a NaN's payload, and flush what is subnormal.
fn random<const D: usize, K: Basic>(
    rng: &mut Rng,
    shape: &[usize],
    dtype: DType,
) -> (Tensor<D, K>, Array) {
    let normal = |rng: &mut Rng| rng.u64(..) & !0x4000_0000_4000_4000 | 0x2000_0000_2000_2000;
    strided(
        rng,
        shape,
        dtype,
        if backend_path(&Device::default()) == BackendPath::Gpu { normal } else { any_bits },
    )
}

/// Small whole numbers, whose sums are exact.
fn whole(rng: &mut Rng, shape: &[usize]) -> Array {
    Array::from_fn(shape, |_| rng.u64(..4))
}

fn floats<const D: usize>(array: &Array) -> Tensor<D> {
    dense(&array.map(|&item| (item as f32).to_bits().into()), DType::F32)
}

#[track_caller]
fn assert_whole<const D: usize, K: Basic>(tensor: Tensor<D, K>, expected: &Array) {
    let (shape, items) = (tensor.dims().to_vec(), values(tensor));
    assert_eq!(
        (shape, items),
        (expected.shape.clone(), expected.items.iter().map(|&item| item as f64).collect())
    );
}

/// The adjoint identity: an input element's gradient is the sum of those of the output elements
/// that have it as a term. `origins` are these pairs, with the inputs' elements numbered through.
fn check_gradients<const D: usize, const N: usize>(
    rng: &mut Rng,
    shapes: [&[usize]; N],
    origins: Vec<(usize, usize)>,
    output: &[usize],
    forward: impl Fn([Tensor<D>; N]) -> Tensor<D>,
    by_hand: impl Fn(Tensor<D>) -> [Tensor<D>; N],
) {
    let weights = whole(rng, output);
    let mut totals = vec![0; shapes.iter().map(|shape| shape.iter().product::<usize>()).sum()];
    origins.into_iter().for_each(|(from, to)| totals[from] += weights.items[to]);
    let mut totals = totals.into_iter();
    let expected = shapes.map(|shape| Array::from_fn(shape, |_| totals.next().unwrap()));

    let strategy =
        [GradientCheckpointingStrategy::Disabled, GradientCheckpointingStrategy::Balanced]
            [rng.usize(..2)];
    let taped = |array: &Array| {
        floats::<D>(array).autodiff().with_gradient_checkpointing_strategy(strategy)
    };
    let leaves = shapes.map(|shape| taped(&whole(rng, shape)).require_grad());
    let result = forward(leaves.clone());
    // Burn's fusion can get a product wrong that shares a kernel with an empty one.
    let grads =
        if output.contains(&0) { result } else { result * taped(&weights) }.sum().backward();
    for ((leaf, grad), expected) in leaves.iter().zip(by_hand(floats(&weights))).zip(&expected) {
        assert_whole(grad, expected);
        assert_whole(leaf.grad(&grads).unwrap(), expected);
    }
}

/// The pairs of an input element and an output element that has it as a term, after a write.
fn origins(places: &Places, values: &[usize], update: Update) -> Vec<(usize, usize)> {
    let [table, values] = &numbered(&[places.table.clone(), values.into()])[..] else {
        unreachable!()
    };
    let pairs =
        |array: &Array| array.items.iter().map(|&from| from as usize).zip(0..).collect::<Vec<_>>();
    if update == Update::Replace {
        return pairs(&places.write(table, values, |_, new| new));
    }
    let added = pairs(&spread(values, &places.numbers.shape)).into_iter();
    pairs(table)
        .into_iter()
        .chain(added.map(|(from, at)| (from, places.numbers.items[at] as usize)))
        .collect()
}

property!(take_along: <1> <2> <3> <4>);
fn take_along<const D: usize>(rng: &mut Rng) {
    let (places, axis, indices) = Places::along::<D>(rng);
    let (layer, rows) = (TakeAlongLayerConfig::new(axis).init(), &places.numbers.shape);
    assert_eq!(&layer.output_shape(&places.table, indices.dims()), rows);
    any_dtype!(rng, |K, dtype| {
        let (table, bits) = random::<D, K>(rng, &places.table, dtype);
        assert_eq!(
            bits_of(table.taken_along(axis, indices.clone())),
            places.read(&bits),
            "{dtype:?}"
        );
    });
    let origins = places.numbers.items.iter().map(|&from| from as usize).zip(0..).collect();
    let by_hand = |grad| [layer.backward(grad, &places.table, indices.clone())];
    check_gradients(
        rng,
        [&places.table],
        origins,
        rows,
        |[x]| layer.forward(x, indices.clone()),
        by_hand,
    );
}

/// A write that replaces gives the oracle's bits, and leaves a tensor that is held as it was.
fn check_replaced<const D: usize, K: Basic>(
    rng: &mut Rng,
    (places, shape, dtype): (&Places, &[usize], DType),
    write: impl Fn(Tensor<D, K>, Tensor<D, K>) -> Tensor<D, K>,
) {
    let ((table, before), (values, new)) =
        (random(rng, &places.table, dtype), random(rng, shape, dtype));
    let held = rng.bool().then(|| table.clone());
    assert_eq!(
        bits_of(write(table, values)),
        places.write(&before, &new, |_, new| new),
        "{dtype:?}"
    );
    assert!(held.is_none_or(|held| bits_of(held) == before));
}

property!(put_along: <1> <2> <3> <4>);
fn put_along<const D: usize>(rng: &mut Rng) {
    let (places, axis, indices) = Places::along::<D>(rng);
    let (shape, update) =
        (places.values_shape(rng), [Update::Replace, Update::Add][rng.usize(..2)]);
    let layer = PutAlongLayerConfig::new(axis, update).init();
    assert_eq!(layer.output_shape(&places.table, indices.dims(), &shape), places.table);
    let [table, added] = [&places.table, &shape].map(|shape| whole(rng, shape));
    let sums = places.write(&table, &added, |old, new| old + new);
    let [table, added] = [table, added].map(|array| floats::<D>(&array));
    match (update, rng.u8(..4)) {
        (Update::Replace, _) => any_dtype!(rng, |K, dtype| {
            check_replaced::<D, K>(rng, (&places, &shape, dtype), |x, new| {
                x.put_along(axis, indices.clone(), new, update)
            })
        }),
        (_, 0) => assert_whole(layer.forward(table.int(), indices.clone(), added.int()), &sums),
        (_, 1) => assert_whole(
            layer.forward(table.bool(), indices.clone(), added.bool()),
            &sums.map(|&sum| sum.min(1)),
        ),
        _ => {
            let dtype = available([DType::F32, DType::F16, DType::F64][rng.usize(..3)]);
            assert_whole(
                layer.forward(table.cast(dtype), indices.clone(), added.cast(dtype)),
                &sums,
            )
        }
    }
    let forward = |[x, values]: [_; 2]| layer.forward(x, indices.clone(), values);
    let by_hand = |grad| layer.backward(grad, indices.clone(), &shape).into();
    check_gradients(
        rng,
        [&places.table, &shape],
        origins(&places, &shape, update),
        &places.table,
        forward,
        by_hand,
    );
}

property!(assign: <1> <2> <3> <4>);
fn assign<const D: usize>(rng: &mut Rng) {
    let (places, ranges) = Places::in_ranges(rng, D);
    let (layer, shape) = (AssignLayerConfig::new(&ranges).init(), places.values_shape(rng));
    assert_eq!(layer.output_shape(&places.table, &shape), places.table);
    any_dtype!(rng, |K, dtype| {
        check_replaced::<D, K>(rng, (&places, &shape, dtype), |x, values| {
            x.assigned(&ranges, values)
        })
    });
    let (forward, by_hand) = (
        |[x, values]: [Tensor<D>; 2]| layer.forward(x, values),
        |grad| layer.backward(grad, &shape).into(),
    );
    check_gradients(
        rng,
        [&places.table, &shape],
        origins(&places, &shape, Update::Replace),
        &places.table,
        forward,
        by_hand,
    );
}

#[test]
fn values_may_be_a_view_of_the_tensor_that_they_go_into() {
    let x = r([5]);
    let earlier = x.clone().sliced(s![..4]);
    assert_values(x.assigned(s![1..], earlier), [5], &[0, 0, 1, 2, 3]);
}

#[test]
fn an_empty_table_gives_an_empty_result() {
    let picks = || Tensor::<3, Int>::zeros([1, 1, 2], &Device::default());
    for x in [r([1, 0, 0]), tracked([1, 0, 0])] {
        assert_eq!(ops::try_take_along(x.clone(), 2, picks()).unwrap().dims(), [1, 0, 2]);
        let rows: Tensor<3> = ops::try_take(x.clone(), 2, picks().reshape([2])).unwrap();
        assert_eq!(rows.dims(), [1, 0, 2]);
        assert_eq!(x.put_along(2, picks(), r([1, 1, 1]), Update::Add).dims(), [1, 0, 0]);
    }
}

#[test]
fn a_tensor_that_nothing_else_holds_is_written_in_place() {
    let device = Device::flex();
    let (row, index) = (|| r_on([1, 64], &device), || r_on([1, 1], &device).int());
    let leaf = r_on([8, 64], &device.clone().autodiff()).require_grad();
    for x in [r_on([8, 64], &device), leaf.clone() + 1] {
        let address = |x: &Tensor<2>| {
            buffer(&if x.device().is_autodiff() { x.clone().inner() } else { x.clone() })
        };
        let before = address(&x);
        let y = x.assigned(s![2..4], row()).put_along(0, index(), row(), Update::Add);
        assert_eq!(address(&y), before);
    }
}

#[test]
fn the_last_of_very_many_equal_indices_wins() {
    const COUNT: usize = 70_001;
    let (indices, values) = (Tensor::zeros([COUNT], &Device::default()), tracked([COUNT]));
    let last = tracked([2]).put_along(0, indices, values.clone(), Update::Replace);
    assert_values(last.clone(), [2], &[COUNT as i32 - 1, 1]);
    let grad = crate::support::values(values.grad(&last.sum().backward()).unwrap());
    assert_eq!((grad.iter().sum::<f64>(), grad[COUNT - 1]), (1.0, 1.0));
}

#[test]
fn shapes_and_dtypes_that_do_not_fit_are_named() {
    let picks = |shape: [usize; 2]| Tensor::<2, Int>::zeros(shape, &Device::default());
    let put =
        |indices, values| ops::try_put_along(r([2, 3]), 1, picks(indices), values, Update::Add);
    assert_error(
        ops::try_take_along(r([2, 3]), 1, picks([3, 1])),
        &["TakeAlongLayer(axis 1)", "[3, 1]", "does not broadcast with [2, 3]"],
    );
    assert_error(ops::try_take_along(r([2, 3]), 2, picks([2, 1])), &["axis 2 is out of range"]);
    assert_error(
        ops::try_take_along(r([2, 0]), 1, picks([2, 1])),
        &["every index is out of range"],
    );
    assert_error(
        TakeAlongLayerConfig::new(0).init().try_output_shape([2, 3], [2]),
        &["ranks must match"],
    );
    assert_error(put([3, 1], r([1, 1])), &["PutAlongLayer(axis 1, Add)", "does not broadcast"]);
    assert_error(put([2, 1], r([2, 3])), &["values have shape [2, 3]", "[2, 1]"]);
    assert_error(
        ops::try_assign(r([2, 3]), s![.., ..;2], r([2, 3])),
        &["AssignLayer(s![.., ..;2])", "[2, 3]", "[2, 2]"],
    );
    assert_error(ops::try_assign(r([2]), s![.., ..], r([2])), &["axis 1 is out of range"]);
    let halves = r_on([2], &Device::flex()).cast(DType::F16);
    assert_error(
        ops::try_assign(r_on([2], &Device::flex()), s![..], halves),
        &["input 1 has dtype f16"],
    );
}

#[test]
fn a_graph_checks_them_on_open_axes() {
    let graph = |values: &str| {
        let inputs = Graph::builder().input("x", "b t").input("ids", "b 2").input("new", values);
        let put =
            inputs.node("put", PutAlongLayerConfig::new(1, Update::Replace), ["x", "ids", "new"]);
        put.node("back", TakeAlongLayerConfig::new(1), ["put", "ids"]).build()
    };
    assert!(graph("b 1").unwrap().summary().contains("[b, 2]"));
    assert_error(graph("b 3"), &["put", "values have shape"]);
}
