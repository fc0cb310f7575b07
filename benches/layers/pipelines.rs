//! A layer with its producer and its consumer, because a view only postpones a copy.

use burn::nn::{LinearConfig, PaddingConfig2d, conv::Conv2dConfig};
use burn::prelude::*;
use burn::tensor::DType::F32;
use burn::tensor::module::linear;
use burn_shape_layers::prelude::*;

use crate::spellings::input;
use crate::timing::{Bench, on};

pub fn run(bench: &mut Bench) {
    const LABELS: [&str; 3] = ["ours", "stock", "ours_dense"];
    let device = Device::default();
    bench.case("pipeline/qkv_heads_matmul", LABELS, || {
        let x = input::<3, Float>(&[8, 256, 64], 0, F32);
        let scores = |heads: fn(Tensor<3>) -> Vec<Tensor<4>>| {
            let project = LinearConfig::new(64, 2304).init(&device);
            on(&x, move |x| {
                let heads = heads(project.forward(x));
                heads[0].clone().matmul(heads[1].clone().swap_dims(2, 3))
            })
        };
        fn ours(qkv: Tensor<3>) -> impl Iterator<Item = Tensor<4>> {
            ops::chunk(qkv, 2, 3)
                .into_iter()
                .take(2)
                .map(|part| ops::rearrange(part, "b t (h d) -> b h t d", &[("h", 12)]))
        }
        [
            scores(|qkv| ours(qkv).collect()),
            scores(|qkv| {
                qkv.chunk(3, 2)
                    .into_iter()
                    .take(2)
                    .map(|part| part.reshape([8, 256, 12, 64]).swap_dims(1, 2))
                    .collect()
            }),
            scores(|qkv| ours(qkv).map(ops::contiguous).collect()),
        ]
    });
    bench.case("pipeline/slice_sum", LABELS, || {
        let x = input::<3, Float>(&[8, 512, 2304], 0, F32);
        let middle = || s![.., .., 768..1536];
        [
            on(&x, move |x| ops::slice(x, middle()).sum()),
            on(&x, move |x| x.slice(middle()).sum()),
            on(&x, move |x| ops::contiguous(ops::slice(x, middle())).sum()),
        ]
    });
    bench.case("pipeline/row_times_transposed", LABELS, || {
        let (row, weight) =
            (input::<3, Float>(&[1, 1, 576], 0, F32), input::<2, Float>(&[1536, 576], 1, F32));
        let turned = weight.clone().permuted(&[1, 0]);
        [turned.clone(), weight.transpose(), turned.dense()]
            .map(|weight| on(&row, move |row| linear(row, weight.clone(), None)))
    });
    bench.case("pipeline/concat_conv", ["ours", "stock"], || {
        let pair = [0, 1].map(|seed| input::<4, Float>(&[8, 32, 64, 64], seed, F32));
        let conv =
            Conv2dConfig::new([64, 16], [3, 3]).with_padding(PaddingConfig2d::Same).init(&device);
        let same = conv.clone();
        [
            on(&pair, move |pair| conv.forward(ops::concat(pair, 1))),
            on(&pair, move |pair| same.forward(Tensor::cat(pair.into(), 1))),
        ]
    });
    for count in [2, 8, 64] {
        bench.case(&format!("pipeline/add_concat{count}_add"), ["ours", "stock"], || {
            let inputs: Vec<_> = (0..count)
                .map(|seed| input::<2, Float>(&[2048, 1024 / count], seed, F32))
                .collect();
            let raised = |inputs: Vec<Tensor<2>>| inputs.into_iter().map(|input| input + 1);
            [
                on(&inputs, move |inputs| ops::concat(raised(inputs), 1) + 1),
                on(&inputs, move |inputs| Tensor::cat(raised(inputs).collect(), 1) + 1),
            ]
        });
    }
    bench.case("pipeline/add_merge_heads_add", ["ours", "stock"], || {
        let x = input::<4, Float>(&[8, 12, 256, 64], 0, F32);
        [
            on(&x, |x| ops::rearrange::<4, 3, _>(x + 1, "b h t d -> b t (h d)", &[]) + 1),
            on(&x, |x| (x + 1).swap_dims(1, 2).reshape([8, 256, 768]) + 1),
        ]
    });
}
