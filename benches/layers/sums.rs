//! Long sums in each kind of layout, and the gradients that are such sums.

use burn::prelude::*;
use burn::tensor::DType::F32;
use burn::tensor::IndexingUpdateOp;
use burn_shape_layers::prelude::*;

use crate::spellings::input;
use crate::timing::{Bench, fastest, on};

const LABELS: [&str; 2] = ["ours", "stock"];

pub fn run(bench: &mut Bench) {
    let reductions: [(&str, [usize; 3]); 6] = [
        ("channels_last", [1, 16 * 224 * 224, 3]),
        ("columns", [1, 8192, 768]),
        ("middle", [64, 197, 384]),
        ("rows", [8192, 768, 1]),
        ("short_rows", [65536, 49, 1]),
        ("all", [1, 1 << 22, 1]),
    ];
    for (name, shape) in reductions {
        bench.in_turns(&format!("sum/{name}"), LABELS, || {
            let x = input::<3, Float>(&shape, 0, F32);
            // Burn is much faster without the unit axes.
            let mut stock = vec![on(&x, |x| x.sum_dim(1))];
            stock.extend(match shape {
                [1, _, 1] => Some(on(&x, Tensor::sum)),
                [1, _, _] => Some(on(&x, |x| x.squeeze_dim::<2>(0).sum_dim(0))),
                [_, _, 1] => Some(on(&x, |x| x.squeeze_dim::<2>(2).sum_dim(1))),
                _ => None,
            });
            [on(&x, |x| reduce!(x, "a n c -> a c", ReduceOp::Sum)), fastest(stock)]
        });
    }
    for (name, table @ [rows, width], count) in
        [("put_elements", [30_000, 1], 1 << 20), ("put_rows", [64, 512], 8192)]
    {
        bench.in_turns(&format!("sum/{name}"), LABELS, || {
            let (grad, device) = (input::<2, Float>(&[count, width], 0, F32), Device::default());
            let picks = Tensor::<1, Int>::arange(0..count as i64, &device) * 7919 % rows as i64;
            let (layer, same) = (TakeLayerConfig::new(0).init(), picks.clone());
            let by_stock = move |grad| {
                let zeros = Tensor::zeros(table, &device);
                zeros.select_assign(0, same.clone(), grad, IndexingUpdateOp::Add)
            };
            let by_layer = move |grad| layer.backward::<2, 1, 2>(grad, table, picks.clone());
            [on(&grad, by_layer), on(&grad, by_stock)]
        });
    }
}
