//! Compares this crate with stock Burn on random shape operations, and on small calls.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::Instant;

use burn::prelude::*;
use burn::tensor::{DType, Distribution, activation::softmax, ops::PadMode};
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::timing::Bench;

type Call = Box<dyn Fn(Tensor<4>) -> Tensor<4>>;

const SHAPE_OPS: [&str; 14] = [
    "merge",
    "permute",
    "repeat",
    "broadcast",
    "slice",
    "chunk",
    "concat",
    "pad",
    "roll",
    "flip",
    "take",
    "sum",
    "mean",
    "max",
];
const READERS: [&str; 7] = ["scale", "add", "exp", "sum", "sum_dim", "softmax", "matmul"];
const LENGTHS: [usize; 20] =
    [1, 2, 3, 4, 7, 8, 12, 14, 16, 28, 32, 49, 64, 96, 128, 197, 256, 512, 768, 2048];
const NAMES: [&str; 4] = ["a", "b", "c", "d"];
const PAIRS: usize = 700;
/// A case counts as slower than stock if it takes more than this many times stock Burn's time.
const LOSS: f64 = 1.25;

fn both(
    ours: impl Fn(Tensor<4>) -> Tensor<4> + 'static,
    stock: impl Fn(Tensor<4>) -> Tensor<4> + 'static,
) -> [Call; 2] {
    [Box::new(ours), Box::new(stock)]
}

/// Our spelling and stock Burn's. The axis has a length of at least 4.
fn spellings(
    name: &str,
    dims: [usize; 4],
    axis: usize,
    order: [usize; 4],
    rng: &mut Rng,
    device: &Device,
) -> [Call; 2] {
    let (len, at, half) = (dims[axis], axis as isize, dims[axis] / 2);
    let changed = |to: &str| format!("a b c d -> {}", NAMES.join(" ").replace(NAMES[axis], to));
    match name {
        "merge" => {
            let ([a, b, c, d], [e, f, g, h]) =
                (order.map(|at| NAMES[at]), order.map(|at| dims[at]));
            let layer =
                RearrangeLayerConfig::new(&format!("a b c d -> {a} ({b} {c}) 1 {d}")).init();
            both(move |x| layer.forward(x), move |x| x.permute(order).reshape([e, f * g, 1, h]))
        }
        "permute" => {
            both(move |x| x.permuted(&order.map(|at| at as isize)), move |x| x.permute(order))
        }
        "repeat" => {
            let layer = RepeatLayerConfig::new(&changed(&format!("(2 {})", NAMES[axis]))).init();
            both(move |x| layer.forward(x), move |x| x.repeat_dim(axis, 2))
        }
        "broadcast" => {
            let [a, b, c, d] = dims;
            both(
                |x| repeat!(x, "a b c d -> 3 (a b) c d"),
                move |x| x.reshape([1, a * b, c, d]).repeat_dim(0, 3),
            )
        }
        "slice" => both(move |x| x.narrowed(at, 1, len - 2), move |x| x.narrow(axis, 1, len - 2)),
        "chunk" => both(
            move |x| {
                let [first, second, _] = x.split_into(at, [half, half, len % 2]);
                first * second
            },
            move |x| x.clone().narrow(axis, 0, half) * x.narrow(axis, half, half),
        ),
        "concat" => both(
            move |x| ops::concat([x.clone(), x], at),
            move |x| Tensor::cat(vec![x.clone(), x], axis),
        ),
        "pad" => both(
            |x| x.padded(&[(1, 1); 2], Padding::Constant(0.0)),
            |x| x.pad([(1, 1); 2], PadMode::Constant(0.0)),
        ),
        "roll" => both(
            move |x| x.rolled(&[1], &[at]),
            move |x| {
                Tensor::cat(
                    vec![x.clone().narrow(axis, len - 1, 1), x.narrow(axis, 0, len - 1)],
                    axis,
                )
            },
        ),
        "flip" => both(move |x| x.flipped(&[at]), move |x| x.flip([at])),
        "take" => {
            let picks: Vec<i32> = (0..len).map(|_| rng.i32(0..len as i32)).collect();
            let [ours, stock] = std::array::repeat(Tensor::<1, Int>::from_data(&picks[..], device));
            both(move |x| x.taken(at, ours.clone()), move |x| x.select(axis, stock.clone()))
        }
        _ => {
            let (op, stock): (ReduceOp, fn(Tensor<4>, usize) -> Tensor<4>) = match name {
                "sum" => (ReduceOp::Sum, Tensor::sum_dim),
                "mean" => (ReduceOp::Mean, Tensor::mean_dim),
                _ => (ReduceOp::Max, Tensor::max_dim),
            };
            let layer = ReduceLayerConfig::new(&changed("1"), op).init();
            both(move |x| layer.forward(x), move |x| stock(x, axis))
        }
    }
}

fn random<const D: usize>(shape: [usize; D], dtype: DType, device: &Device) -> Tensor<D> {
    Tensor::<D>::random(shape, Distribution::Default, device).cast(dtype)
}

fn reader(name: &str, dims: [usize; 4], dtype: DType, device: &Device) -> Call {
    let other = random(if name == "add" { dims } else { [1, 1, dims[3], 16] }, dtype, device);
    match name {
        "scale" => Box::new(|y| y * 0.5),
        "add" => Box::new(move |y| y + other.clone()),
        "exp" => Box::new(Tensor::exp),
        "sum" => Box::new(|y| y.sum().reshape([1; 4])),
        "sum_dim" => Box::new(|y| y.sum_dim(3)),
        "softmax" => Box::new(|y| softmax(y, 3)),
        _ => Box::new(move |y| y.matmul(other.clone())),
    }
}

/// Each contender's shortest time for a call, in microseconds. They take turns of this many calls.
fn time_in_turns(calls: u32, sides: [&dyn Fn() -> Tensor<4>; 2]) -> [f64; 2] {
    let (mut least, start) = ([f64::MAX; 2], Instant::now());
    for _ in (0..400).take_while(|&turn| turn < 5 || start.elapsed().as_secs_f64() < 0.08) {
        for (side, least) in sides.iter().zip(&mut least) {
            let start = Instant::now();
            (0..calls).for_each(|_| drop(black_box(side())));
            *least = least.min(1e6 * start.elapsed().as_secs_f64() / f64::from(calls));
        }
    }
    least
}

fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

fn worst(ratios: &[f64]) -> f64 {
    ratios.iter().copied().fold(0.0, f64::max)
}

/// This crate's time over stock Burn's, for a shape operation on a random tensor and an operation
/// that reads its result.
fn random_pair(name: &str, rng: &mut Rng) -> f64 {
    let about = 10f64.powf(3.0 + 3.3 * rng.f64());
    let fits =
        |dims: &[usize; 4]| (about..about * 1.5).contains(&(dims.iter().product::<usize>() as f64));
    let dims = std::iter::repeat_with(|| [(); 4].map(|()| rng.choice(LENGTHS).unwrap()))
        .find(fits)
        .unwrap();
    let (trains, is_swapped) = (rng.u8(..3) == 0, rng.u8(..4) == 0);
    let dtype = if rng.u8(..5) == 0 { DType::F16 } else { DType::F32 };
    let device = if trains { Device::default().autodiff() } else { Device::default() };
    let x = random(if is_swapped { [0, 2, 1, 3].map(|at| dims[at]) } else { dims }, dtype, &device);
    let (axis, mut order) =
        (rng.choice((0..4).filter(|&at| dims[at] >= 4).collect::<Vec<_>>()).unwrap(), [0, 1, 2, 3]);
    rng.shuffle(&mut order);
    let calls = spellings(name, dims, axis, order, rng, &device);
    let shaped =
        |side: usize, x: Tensor<4>| calls[side](if is_swapped { x.swap_dims(1, 2) } else { x });
    let [ours, stock] = [0, 1].map(|side| shaped(side, x.clone()).cast(DType::F32));
    let then = rng.choice(READERS).unwrap();
    let read = reader(then, stock.dims(), dtype, &device);
    assert!(
        ours.all_close(stock, Some(2e-2), Some(1e-3)),
        "{name} of {dims:?} differs from stock Burn"
    );
    let step = |side: usize| {
        if !trains {
            return read(shaped(side, x.clone()));
        }
        // The product stands for an optimiser, which reads the gradient.
        let leaf = x.clone().detach().require_grad();
        leaf.grad(&read(shaped(side, leaf.clone())).sum().backward()).unwrap() * 0.5
    };
    // A busy machine can spoil one measurement, so a slow case is measured again.
    let mut times = time_in_turns(1, [&|| step(0), &|| step(1)]);
    if times[0] > 1.1 * times[1] {
        times = time_in_turns(1, [&|| step(0), &|| step(1)]);
    }
    let (ratio, time) = (times[0] / times[1], times[0]);
    if ratio > LOSS {
        let (mode, layout) = (
            ["infer", "train"][usize::from(trains)],
            ["dense", "swapped"][usize::from(is_swapped)],
        );
        println!(
            "{ratio:5.2} {name}, axis {axis} or {order:?} of {dims:?} {dtype:?} {layout}, then {then}, {mode}: {time:.1} µs"
        );
    }
    ratio
}

fn random_pairs() {
    let seed = std::env::var("SHAPE_LAYERS_SEED")
        .map_or(1, |seed| seed.parse().expect("the seed is a number"));
    let (rng, mut by_op) = (&mut Rng::with_seed(seed), BTreeMap::<&str, Vec<f64>>::new());
    for name in SHAPE_OPS.into_iter().cycle().take(PAIRS) {
        by_op.entry(name).or_default().push(random_pair(name, rng));
    }
    let all: Vec<f64> = by_op.values().flatten().copied().collect();
    for (name, ratios) in by_op.iter().chain([(&"all", &all)]) {
        let lost = 100.0 * ratios.iter().filter(|&&ratio| ratio > LOSS).count() as f64
            / ratios.len() as f64;
        println!(
            "{name:10} {:.2}× as fast as stock; {lost:.1}% lose; the worst takes {:.2}× its time",
            1.0 / geometric_mean(ratios),
            worst(ratios)
        );
    }
}

/// The calls that a decoder makes for one token.
fn small_calls() {
    let device = Device::default();
    let [token, heads, image] = [[1, 1, 1, 768], [1, 12, 1, 64], [1, 3, 8, 8]]
        .map(|shape| random(shape, DType::F32, &device));
    let [our_picks, stock_picks] = std::array::repeat(Tensor::<1, Int>::from([2, 0]));
    let rows = [
        (
            "heads",
            &token,
            both(
                |x| rearrange!(x, "1 b t (h d) -> b h t d", h = 12),
                |x| x.reshape([1, 1, 12, 64]).swap_dims(1, 2),
            ),
        ),
        (
            "merge",
            &heads,
            both(
                |x| rearrange!(x, "b h t d -> 1 b t (h d)"),
                |x| x.swap_dims(1, 2).reshape([1, 1, 1, 768]),
            ),
        ),
        (
            "share",
            &heads,
            both(
                |x| repeat!(x, "b h t d -> b (h n) t d", n = 2),
                |x| x.unsqueeze_dim::<5>(2).expand([1, 12, 2, 1, 64]).reshape([1, 24, 1, 64]),
            ),
        ),
        (
            "mean",
            &heads,
            both(|x| reduce!(x, "b h t d -> b 1 t d", ReduceOp::Mean), |x| x.mean_dim(1)),
        ),
        (
            "chunk",
            &token,
            both(
                |x| x.chunked::<3>(3).into_iter().next().unwrap(),
                |x| x.chunk(3, 3).swap_remove(0),
            ),
        ),
        (
            "rotate",
            &heads,
            both(
                |x| ops::concat(x.chunked::<2>(3).into_iter().rev(), 3),
                |x| Tensor::cat(x.chunk(2, 3).into_iter().rev().collect(), 3),
            ),
        ),
        ("permute", &heads, both(|x| x.permuted(&[0, 2, 1, 3]), |x| x.permute([0, 2, 1, 3]))),
        ("narrow", &token, both(|x| x.narrowed(3, 64, 64), |x| x.narrow(3, 64, 64))),
        (
            "pad",
            &image,
            both(
                |x| x.padded(&[(1, 1); 2], Padding::Constant(0.0)),
                |x| x.pad([(1, 1); 2], PadMode::Constant(0.0)),
            ),
        ),
        (
            "take",
            &heads,
            both(move |x| x.taken(1, our_picks.clone()), move |x| x.select(1, stock_picks.clone())),
        ),
    ];
    let ratios = rows.map(|(name, x, [ours, stock])| {
        assert!(
            ours(x.clone()).all_close(stock(x.clone()), Some(1e-4), Some(1e-4)),
            "{name} differs from stock Burn"
        );
        let [ours, stock] = time_in_turns(200, [&|| ours(x.clone()), &|| stock(x.clone())]);
        println!("{name:10} {ours:.2} µs, stock {stock:.2} µs");
        ours / stock
    });
    println!(
        "small calls take {:.2}× stock's time, and the worst {:.2}×",
        geometric_mean(&ratios),
        worst(&ratios)
    );
}

pub fn run(bench: &mut Bench) {
    bench.once("against_stock/random_pairs", random_pairs);
    bench.once("against_stock/small_calls", small_calls);
}
