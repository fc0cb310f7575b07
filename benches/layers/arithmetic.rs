//! Fused arithmetic, alone and with the gradient of its sum.

use std::rc::Rc;

use burn::prelude::*;
use burn::tensor::DType::{self, F16, F32, U8};
use burn::tensor::activation::{gelu, sigmoid, silu, tanh};
use burn_shape_layers::prelude::*;

use crate::spellings::{input, stock_dense};
use crate::timing::{Bench, Contender, export_folder, fastest, on};

type Inputs = Vec<Tensor<4>>;
pub type Spelling = Rc<dyn Fn(Inputs) -> Tensor<4>>;

pub struct Row {
    pub shapes: Vec<[usize; 4]>,
    /// How many of the inputs get a gradient.
    pub trained: usize,
    pub ours: Spelling,
    pub stock: Vec<Spelling>,
}

pub fn spelling<const N: usize>(work: impl Fn([Tensor<4>; N]) -> Tensor<4> + 'static) -> Spelling {
    Rc::new(move |inputs| work(inputs.try_into().unwrap()))
}

fn pieces<const N: usize>(x: Tensor<4>) -> [Tensor<4>; N] {
    x.chunk(N, 3).try_into().unwrap()
}

fn swiglu([batch, tokens, width]: [usize; 3]) -> Row {
    let layer = GateLayerConfig::new(Gate::Silu).init();
    let by_hand = |[gate, value]: [Tensor<4>; 2]| silu(gate) * value;
    Row {
        shapes: vec![[1, batch, tokens, width]],
        trained: 1,
        ours: spelling(move |[x]| layer.forward(x)),
        stock: vec![
            spelling(move |[x]| by_hand(pieces(x))),
            spelling(move |[x]| by_hand(pieces(x).map(stock_dense))),
        ],
    }
}

fn rotary([batch, tokens, heads, width]: [usize; 4], pairs: Pairs) -> Row {
    let turn = |[a, b, cos, sin]: [Tensor<4>; 4]| {
        vec![a.clone() * cos.clone() - b.clone() * sin.clone(), b * cos + a * sin]
    };
    let stock = match pairs {
        Pairs::Halves => vec![
            spelling(move |[x, cos, sin]| {
                let [a, b] = pieces(x.swap_dims(1, 2));
                Tensor::cat(turn([a, b, cos, sin]), 3)
            }),
            spelling(|[x, cos, sin]| {
                let ([a, b], x) = (pieces(x.clone().swap_dims(1, 2)), x.swap_dims(1, 2));
                let sin = Tensor::cat(vec![-sin.clone(), sin], 3);
                Tensor::cat(vec![b, a], 3) * sin + x * Tensor::cat(vec![cos.clone(), cos], 3)
            }),
        ],
        Pairs::Adjacent => vec![spelling(move |[x, cos, sin]| {
            let [a, b] =
                [0, 1].map(|first| x.clone().swap_dims(1, 2).slice(s![.., .., .., first..;2]));
            Tensor::stack::<5>(turn([a, b, cos, sin]), 4).flatten(3, 4)
        })],
    };
    Row {
        shapes: vec![
            [batch, tokens, heads, width],
            [1, 1, tokens, width / 2],
            [1, 1, tokens, width / 2],
        ],
        trained: 1,
        ours: spelling(move |[x, cos, sin]| x.swap_dims(1, 2).rotated(cos, sin, pairs)),
        stock,
    }
}

fn bias_gelu([rows, width]: [usize; 2]) -> Row {
    let formula = Elementwise::new(|[x, bias]| [(x + bias).gelu()]);
    Row {
        shapes: vec![[1, 1, rows, width], [1, 1, 1, width]],
        trained: 2,
        ours: spelling(move |inputs| formula.forward(inputs).into_iter().next().unwrap()),
        stock: vec![spelling(|[x, bias]| gelu(x + bias))],
    }
}

fn lstm_cell([rows, width]: [usize; 2]) -> Row {
    let cell = Elementwise::new(|[i, f, o, g, c]| {
        let c = f.sigmoid() * c + i.sigmoid() * g.tanh();
        [o.sigmoid() * c.tanh(), c]
    });
    let by_hand = |[i, f, o, g]: [Tensor<4>; 4], c: Tensor<4>| {
        let c = sigmoid(f) * c + sigmoid(i) * tanh(g);
        Tensor::cat(vec![sigmoid(o) * tanh(c.clone()), c], 3)
    };
    Row {
        shapes: vec![[1, 1, rows, 4 * width], [1, 1, rows, width]],
        trained: 2,
        ours: spelling(move |[gates, c]| {
            let [i, f, o, g] = gates.chunked(3);
            cell.forward_concat([i, f, o, g, c], 3)
        }),
        stock: vec![
            spelling(move |[gates, c]| by_hand(pieces(gates), c)),
            spelling(move |[gates, c]| by_hand(pieces(gates).map(stock_dense), c)),
        ],
    }
}

/// Between -4 and 4. `peers.py` makes the same.
fn centred(shape: &[usize], seed: usize, dtype: DType) -> Tensor<4> {
    ((input::<4, Float>(shape, seed, F32) - 125) / 32).cast(dtype)
}

fn is_close(ours: Tensor<4>, stock: Tensor<4>) -> bool {
    ours.cast(F32).all_close(stock.cast(F32), Some(2e-2), Some(2e-2))
}

/// Checks a result against stock Burn's, and hands it to `compare.py` with its inputs' shapes.
fn check(name: &str, shapes: &[[usize; 4]], ours: Tensor<4>, stock: Tensor<4>) {
    assert!(is_close(ours.clone(), stock), "stock Burn has another result");
    if let Some(folder) = export_folder() {
        let file = folder.join(name.replace('/', "-"));
        std::fs::write(file.with_extension("bin"), ours.cast(F32).into_data().as_bytes()).unwrap();
        std::fs::write(file.with_extension("json"), serde_json::json!(shapes).to_string()).unwrap();
    }
}

/// Burn converts at each operation on f16, so it can be faster to cast once before and once after.
fn in_f32(work: Spelling) -> Spelling {
    Rc::new(move |inputs| work(inputs.into_iter().map(|x| x.cast(F32)).collect()).cast(F16))
}

impl Row {
    /// The inputs, and the stock spellings that give our result. On long rows of f16, some do not.
    fn prepare(&self, name: &str, dtype: DType) -> (Inputs, Vec<Spelling>) {
        let inputs: Inputs =
            (0..).zip(&self.shapes).map(|(seed, shape)| centred(shape, seed, dtype)).collect();
        let (ours, mut stock) = ((self.ours)(inputs.clone()), self.stock.clone());
        if dtype == F16 {
            stock.retain(|stock| is_close(ours.clone(), stock(inputs.clone())));
            stock.extend(self.stock.iter().cloned().map(in_f32));
        }
        stock
            .iter()
            .for_each(|stock| check(name, &self.shapes, ours.clone(), stock(inputs.clone())));
        (inputs, stock)
    }
}

pub fn time_forward(bench: &mut Bench, name: &str, dtype: DType, row: &Row) {
    let name: String = format!("{name}_{}", dtype.name());
    bench.case(&name, ["ours", "stock"], || {
        let (inputs, stock) = row.prepare(&name, dtype);
        let forward = |work: Spelling| on(&inputs, move |inputs| work(inputs));
        [forward(row.ours.clone()), fastest(stock.into_iter().map(forward).collect())]
    });
}

/// The forward pass, the sum of its result, and the backward pass.
pub fn time_training(bench: &mut Bench, name: &str, dtype: DType, row: &Row) {
    let name: String = format!("{name}_{}", dtype.name());
    bench.case(&format!("{name}_grad"), ["ours", "stock", "burns_sum"], || {
        let ((inputs, stock), trained, ours) =
            (row.prepare(&name, dtype), row.trained, row.ours.clone());
        let step = |work: Spelling, sum: fn(Tensor<4>) -> Tensor<1>| -> Contender {
            let track =
                move |(at, x): (usize, Tensor<4>)| x.autodiff().set_require_grad(at < trained);
            on(&inputs, move |inputs| {
                sum(work(inputs.into_iter().enumerate().map(track).collect())).backward()
            })
        };
        let sums: [fn(Tensor<4>) -> Tensor<1>; 2] = [Tensor::sum, |y| y.cast(F32).sum()];
        let stock = fastest(
            stock.iter().flat_map(|work| sums.map(|sum| step(work.clone(), sum))).collect(),
        );
        [
            step(ours.clone(), |y| reduce!(y, "a b c d -> 1", ReduceOp::Sum)),
            stock,
            step(ours, Tensor::sum),
        ]
    });
}

/// From channels-last u8 to normalised channels-first floats.
fn images(bench: &mut Bench, name: &str, dtype: DType, shape: [usize; 4]) {
    let name = format!("{name}_{}", dtype.name());
    bench.case(&name, ["ours", "stock"], || {
        let table = |values: [f32; 3]| Tensor::<1>::from(values).reshape([1, 3, 1, 1]).cast(dtype);
        let pixels = input::<4, Int>(&shape, 0, U8).permute([0, 3, 1, 2]);
        let inputs = (pixels, table([124.0, 116.0, 104.0]), table([58.5, 57.0, 57.5]));
        type Given = (Tensor<4, Int>, Tensor<4>, Tensor<4>);
        let ours = |(x, mean, std): Given| x.normalized(mean, std);
        let stock: [fn(Given) -> Tensor<4>; 2] = [
            |(x, mean, std)| stock_dense((x.float().cast(mean.dtype()) - mean) / std),
            |(x, mean, std)| {
                ((stock_dense(x).float() - mean.cast(F32)) / std.clone().cast(F32))
                    .cast(std.dtype())
            },
        ];
        stock
            .iter()
            .for_each(|stock| check(&name, &[shape], ours(inputs.clone()), stock(inputs.clone())));
        [on(&inputs, ours), fastest(stock.map(|stock| on(&inputs, stock)).into())]
    });
}

/// The shapes of real models, others of the same kinds, and 64 elements.
pub fn run(bench: &mut Bench) {
    for (at, group) in ["arithmetic", "other_arithmetic", "tiny_arithmetic"].into_iter().enumerate()
    {
        for dtype in [F32, F16] {
            let heads = [[4, 512, 9, 64], [3, 333, 5, 80], [1, 1, 2, 32]][at];
            let rows = [
                ("swiglu", swiglu([[4, 512, 3072], [3, 211, 2202], [1, 1, 64]][at])),
                ("rotary", rotary(heads, Pairs::Halves)),
                ("bias_gelu", bias_gelu([[1500, 1536], [9001, 77], [2, 32]][at])),
                ("lstm_cell", lstm_cell([[512, 256], [999, 100], [2, 8]][at])),
            ];
            let adjacent = (at > 0).then(|| ("rotary_adjacent", rotary(heads, Pairs::Adjacent)));
            for (name, row) in rows.into_iter().chain(adjacent) {
                time_forward(bench, &format!("{group}/{name}"), dtype, &row);
                time_training(bench, &format!("{group}/{name}"), dtype, &row);
            }
            let shape = [[32, 224, 224, 3], [5, 301, 257, 3], [1, 3, 7, 3]][at];
            images(bench, &format!("{group}/images"), dtype, shape);
        }
    }
    bench.case("tiny_arithmetic/cast", ["ours", "stock"], || {
        let x = centred(&[1, 1, 1, 64], 0, F32);
        [on(&x, |x| x.converted(burn::tensor::FloatDType::F16)), on(&x, |x| x.cast(F16))]
    });
}
