//! Copies with short runs, reversed axes or many axes, and a seeded sweep over all kinds.

use burn::prelude::*;
use burn::tensor::DType::{self, F16, F32, F64, U8};
use burn::tensor::{Slice, kind::Basic};
use burn_shape_layers::prelude::*;
use fastrand::Rng;

use crate::copies::floor;
use crate::spellings::{input, stock_dense};
use crate::timing::{Bench, Contender, median, on};

/// A dense copy of a tensor that is sliced, permuted and then broadcast.
#[derive(Clone, Debug)]
struct Copy {
    dtype: DType,
    shape: Vec<usize>,
    /// The end and the step on each axis.
    cuts: Vec<(usize, isize)>,
    order: Vec<usize>,
    /// How often each of the output's axes is repeated. Those have length 1.
    repeats: Vec<usize>,
}

impl Copy {
    fn of(dtype: DType, shape: &[usize]) -> Self {
        let (cuts, order) =
            (shape.iter().map(|&len| (len, 1)).collect(), (0..shape.len()).collect());
        Self { dtype, shape: shape.into(), cuts, order, repeats: vec![1; shape.len()] }
    }

    fn chunks(mut self, axis: usize, end: usize, step: isize) -> Self {
        self.cuts[axis] = (end, step);
        self
    }

    fn permuted(self, order: impl IntoIterator<Item = usize>) -> Self {
        Self { order: order.into_iter().collect(), ..self }
    }

    fn repeated(self, repeats: &[usize]) -> Self {
        Self { repeats: repeats.into(), ..self }
    }

    fn output(&self) -> Vec<usize> {
        let len = |(&axis, times): (&usize, &usize)| {
            self.cuts[axis].0.div_ceil(self.cuts[axis].1.unsigned_abs()) * times
        };
        self.order.iter().zip(&self.repeats).map(len).collect()
    }

    fn bytes(&self) -> usize {
        self.output().iter().product::<usize>() * self.dtype.size()
    }

    fn typed<const D: usize, K: Basic + 'static>(&self) -> [Contender; 3] {
        let x = input::<D, K>(&self.shape, 0, self.dtype);
        let cuts: [Slice; D] = std::array::from_fn(|at| {
            Slice::new(0, Some(self.cuts[at].0 as isize), self.cuts[at].1)
        });
        let order: [isize; D] = std::array::from_fn(|at| self.order[at] as isize);
        let output: [usize; D] = self.output().try_into().unwrap();
        let ours =
            move |x| ops::contiguous(ops::permute(ops::slice(x, cuts), &order).expand(output));
        // Burn's slice copies for a negative step, and its flip does not.
        let flips: Vec<_> =
            (0..D as isize).filter(|&axis| self.cuts[axis as usize].1 == -1).collect();
        let forwards =
            cuts.map(|chunks| if chunks.step == -1 { Slice { step: 1, ..chunks } } else { chunks });
        let stock = move |x: Tensor<D, K>| {
            let flipped = flips.iter().fold(x.slice(forwards), |x, &axis| x.flip([axis]));
            stock_dense(flipped.permute(order).expand(output))
        };
        assert!(
            ours(x.clone()).into_data() == stock(x.clone()).into_data(),
            "stock Burn differs on {self:?}"
        );
        [on(&x, ours), on(&x, stock), floor(self.bytes())]
    }

    fn contenders(&self) -> [Contender; 3] {
        macro_rules! ranks {
            ($($rank:literal)*) => {
                match (self.shape.len(), self.dtype.is_float()) {
                    $(($rank, true) => self.typed::<$rank, Float>(), ($rank, false) => self.typed::<$rank, Int>(),)*
                    _ => unreachable!("no copy has another rank"),
                }
            };
        }
        ranks!(2 3 4 5 6 12 13 20)
    }

    /// It changes the layout, and writes 64 KB to 64 MB, evenly spread over the powers of two.
    fn random(rng: &mut Rng) -> Self {
        let (dtype, rank) = ([U8, F16, F32, F32, F64][rng.usize(..5)], rng.usize(2..=6));
        let elements = (16.0 + 10.0 * rng.f64()).exp2() / dtype.size() as f64;
        loop {
            let mut shape: Vec<_> =
                (0..rank).map(|_| if rng.u8(..3) == 0 { rng.usize(2..=5) } else { 0 }).collect();
            let weights: Vec<_> =
                shape.iter().map(|&len| if len == 0 { 0.5 + rng.f64() } else { 0.0 }).collect();
            let left = elements / shape.iter().filter(|&&len| len > 0).product::<usize>() as f64;
            for (len, weight) in shape.iter_mut().zip(&weights).filter(|(len, _)| **len == 0) {
                *len = left.powf(weight / weights.iter().sum::<f64>()).round() as usize;
            }
            let mut copy = Self::of(dtype, &shape);
            if rng.bool() {
                rng.shuffle(&mut copy.order);
            }
            for (at, axis) in copy.order.clone().into_iter().enumerate() {
                let len = shape[axis];
                match rng.u8(..16) {
                    0 | 1 => copy.cuts[axis].1 = -1,
                    2 | 3 => copy.shape[axis] += rng.usize(1..=len.div_ceil(3)),
                    4 => (copy.shape[axis], copy.cuts[axis]) = (2 * len, (2 * len, 2)),
                    5 if len <= 5 => {
                        (copy.shape[axis], copy.cuts[axis], copy.repeats[at]) = (1, (1, 1), len)
                    }
                    _ => {}
                }
            }
            // A range of the first axis is dense, and no copy for Burn.
            let is_dense = copy.order.is_sorted()
                && copy.shape[1..] == shape[1..]
                && copy.cuts.iter().all(|chunks| chunks.1 == 1)
                && copy.repeats[0] == 1;
            if !is_dense && (64 << 10..=64 << 20).contains(&copy.bytes()) {
                return copy;
            }
        }
    }
}

fn sweep() {
    const COPIES: u64 = 500;
    let timed = |seed| {
        let copy = Copy::random(&mut Rng::with_seed(seed));
        let time = |(at, mut contender): (usize, Contender)| {
            let runs = if at == 1 { 3 } else { ((32 << 20) / copy.bytes()).clamp(5, 40) };
            median((0..runs).map(|_| contender(1)).collect())
        };
        let times: Vec<_> = copy.contenders().into_iter().enumerate().map(time).collect();
        (times[0] / times[2], times[1] / times[0], copy)
    };
    let mut rows: Vec<_> = (0..COPIES).map(timed).collect();
    rows.sort_by(|one, other| other.0.total_cmp(&one.0));
    let [middle, high] = [2, 20].map(|part| rows[rows.len() / part].0);
    let losses = rows.iter().filter(|row| row.1 < 1.0).count();
    println!(
        "\n{COPIES} copies, as multiples of the floor: median {middle:.2}, 95th percentile {high:.2}"
    );
    println!("The ten worst, and the {losses} that are slower than stock Burn:");
    for (_, (floors, lead, copy)) in
        rows.iter().enumerate().filter(|(at, row)| *at < 10 || row.1 < 1.0)
    {
        println!(
            "{floors:6.2}× the floor, {lead:6.2}× as fast as stock, {:6} KB: {copy:?}",
            copy.bytes() >> 10
        );
    }
}

pub fn run(bench: &mut Bench) {
    const SHUFFLED: [usize; 13] = [7, 2, 12, 0, 9, 4, 10, 1, 6, 3, 11, 8, 5];
    let mut rows = vec![
        ("qubits_20".to_owned(), Copy::of(F32, &[2; 20]).permuted((0..20).rev())),
        ("qutrits_12".to_owned(), Copy::of(F32, &[3; 12]).permuted((0..12).rev())),
        ("short_axes_13".to_owned(), Copy::of(F32, &[3; 13]).permuted(SHUFFLED)),
        (
            "mixed_axes_13".to_owned(),
            Copy::of(F32, &[2, 3, 4, 2, 5, 3, 2, 4, 3, 2, 3, 4, 2])
                .permuted(SHUFFLED.into_iter().rev()),
        ),
        ("square_1024".to_owned(), Copy::of(F32, &[1024, 1024]).permuted([1, 0])),
        ("narrow_u8".to_owned(), Copy::of(U8, &[5000, 12, 200]).permuted([0, 2, 1])),
    ];
    for (dtype, [h, w]) in [(U8, [1080, 1920]), (F16, [721, 1283]), (F32, [600, 801])] {
        let image = || Copy::of(dtype, &[h, w, 3]);
        let kinds = [
            ("upsample", Copy::of(dtype, &[h, 1, w, 1, 3]).repeated(&[1, 2, 1, 2, 1])),
            ("transpose", image().permuted([1, 0, 2])),
            ("mirror", image().chunks(1, w, -1)),
            ("bgr_to_rgb", image().chunks(2, 3, -1)),
            ("drop_alpha", Copy::of(dtype, &[h, w, 4]).chunks(2, 3, 1)),
        ];
        rows.extend(kinds.map(|(name, copy)| (format!("{name}_{}", dtype.name()), copy)));
    }
    // A GPU takes neither bytes nor so many axes.
    if backend_path(&Device::default()) == BackendPath::Cpu {
        for (name, copy) in rows {
            bench
                .case(&format!("awkward/{name}"), ["ours", "stock", "floor"], || copy.contenders());
        }
        bench.case("awkward/concat_triples", ["ours", "stock", "floor"], || {
            let parts: Vec<Tensor<2>> =
                (0..32).map(|seed| input(&[20_000, 3], seed, F32)).collect();
            let [ours, stock] = [
                on(&parts, |parts| ops::concat(parts, 1)),
                on(&parts, |parts| Tensor::cat(parts, 1)),
            ];
            [ours, stock, floor(32 * 20_000 * 3 * 4)]
        });
        bench.once("sweep", sweep);
    }
}
