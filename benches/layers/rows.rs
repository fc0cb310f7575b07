//! Norms, softmax and dropout as formulas, on rows from a window's 49 elements to a vocabulary's 128,256.

use burn::nn::DropoutConfig;
use burn::prelude::*;
use burn::tensor::DType::{F16, F32};
use burn::tensor::activation::{log_softmax, softmax};
use burn::tensor::module::layer_norm;
use burn_shape_layers::prelude::*;

use crate::arithmetic::{Row, Spelling, spelling, time_forward, time_training};
use crate::timing::Bench;

const EPSILON: f64 = 1e-5;

/// Burn reduces a matrix faster than a tensor of a higher rank.
fn on_matrices<const N: usize>(work: impl Fn([Tensor<2>; N]) -> Tensor<2> + 'static) -> Spelling {
    spelling(move |inputs: [Tensor<4>; N]| work(inputs.map(|x| x.flatten(0, 2))).unsqueeze())
}

fn of_formula<const N: usize>(formula: impl FnOnce([Term; N]) -> [Term; 1]) -> Spelling {
    let formula: Elementwise<N, 1> = Elementwise::new(formula);
    spelling(move |inputs| formula.forward(inputs).into_iter().next().unwrap())
}

fn layer_norms([rows, len]: [usize; 2]) -> Row {
    Row {
        shapes: vec![[1, 1, rows, len], [1, 1, 1, len], [1, 1, 1, len]],
        trained: 3,
        ours: of_formula(|[x, gain, bias]| {
            let centred: Term = x - x.row_mean();
            [centred / (centred.square().row_mean() + EPSILON).sqrt() * gain + bias]
        }),
        stock: vec![
            on_matrices(|[x, gain, bias]| {
                layer_norm(x, gain.squeeze_dim(0), Some(bias.squeeze_dim(0)), EPSILON)
            }),
            on_matrices(|[x, gain, bias]| {
                let centred: Tensor<2> = x.clone() - x.mean_dim(1);
                let scale: Tensor<2> =
                    (centred.clone().square().mean_dim(1) + EPSILON).sqrt().recip();
                centred * scale * gain + bias
            }),
        ],
    }
}

fn rms_norms([rows, len]: [usize; 2]) -> Row {
    let rms = |x: &Tensor<2>| (x.clone().square().mean_dim(1) + EPSILON).sqrt();
    Row {
        shapes: vec![[1, 1, rows, len], [1, 1, 1, len]],
        trained: 2,
        ours: of_formula(|[x, gain]| [x / (x.square().row_mean() + EPSILON).sqrt() * gain]),
        stock: vec![
            on_matrices(move |[x, gain]| x.clone() / rms(&x) * gain),
            on_matrices(move |[x, gain]| x.clone() * rms(&x).recip() * gain),
        ],
    }
}

/// The last quarter of each row is padding.
fn masked_softmaxes([rows, len]: [usize; 2]) -> Row {
    let formula = Elementwise::new(|[x, is_padding]| {
        let x: Term = is_padding.select(-1e4, x);
        let weight: Term = (x - x.row_max().detach()).exp();
        [weight / weight.row_sum()]
    });
    let positions = Tensor::<1, Int>::arange(0..len as i64, &Device::default());
    let [ours, filled, added] =
        std::array::repeat(positions.greater_equal_elem((len * 3 / 4) as i64));
    let penalty: Tensor<2> = added.float().unsqueeze() * -1e4;
    Row {
        shapes: vec![[1, 1, rows, len]],
        trained: 1,
        ours: spelling(move |[x]| formula.apply((x, ours.clone())).into_iter().next().unwrap()),
        stock: vec![
            on_matrices(move |[x]| softmax(x.mask_fill(filled.clone().unsqueeze(), -1e4), 1)),
            on_matrices(move |[x]| softmax(x.clone() + penalty.clone().cast(x.dtype()), 1)),
        ],
    }
}

fn log_softmaxes([rows, len]: [usize; 2]) -> Row {
    Row {
        shapes: vec![[1, 1, rows, len]],
        trained: 1,
        ours: spelling(|[x]| ops::log_softmax(x, 3)),
        stock: vec![on_matrices(|[x]| log_softmax(x, 1)), on_matrices(|[x]| softmax(x, 1).log())],
    }
}

fn dropouts([rows, len]: [usize; 2]) -> Row {
    let dropout = DropoutConfig::new(0.1).init();
    Row {
        shapes: vec![[1, 1, rows, len]],
        trained: 1,
        ours: of_formula(|[x]| [x.dropout(0.1)]),
        stock: vec![spelling(move |[x]| dropout.forward(x))],
    }
}

pub fn run(bench: &mut Bench) {
    for shape @ [_, len] in [[12_544, 49], [2048, 384], [256, 4096], [8, 128_256]] {
        for dtype in [F32, F16] {
            for (name, row) in [
                ("layer_norm", layer_norms(shape)),
                ("rms_norm", rms_norms(shape)),
                ("masked_softmax", masked_softmaxes(shape)),
                ("log_softmax", log_softmaxes(shape)),
            ] {
                time_forward(bench, &format!("rows/{name}_{len}"), dtype, &row);
                time_training(bench, &format!("rows/{name}_{len}"), dtype, &row);
            }
            time_training(bench, &format!("rows/dropout_{len}"), dtype, &dropouts(shape));
        }
    }
}
