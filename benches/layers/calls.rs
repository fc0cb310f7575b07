//! Views and tiny tensors, where the time is all in the call.

use burn::prelude::*;
use burn::tensor::DType::F32;
use burn_shape_layers::prelude::*;

use crate::spellings::input;
use crate::timing::{Bench, on};

pub fn run(bench: &mut Bench) {
    const LABELS: [&str; 2] = ["ours", "stock"];
    bench.case("view/expand_strided", LABELS, || {
        let x = input::<2, Float>(&[2048, 2048], 0, F32).transpose();
        let layer = ExpandDimsLayerConfig::new(vec![0]).init();
        [on(&x, move |x| layer.forward::<2, 3, _>(x)), on(&x, Tensor::unsqueeze::<3>)]
    });
    bench.case("view/heads_view", LABELS, || {
        let x = input::<3, Float>(&[8, 512, 2304], 0, F32).slice(s![.., .., 768..1536]);
        let layer = ReshapeLayerConfig::new(vec![8, 512, 12, 64]).init();
        [on(&x, move |x| layer.forward::<3, 4, _>(x)), on(&x, |x| x.reshape([8, 512, 12, 64]))]
    });

    let tiny = || input::<3, Float>(&[2, 3, 4], 0, F32);
    bench.case("tiny/reshape", LABELS, || {
        let layer = ReshapeLayerConfig::new(vec![6, 4]).init();
        [on(&tiny(), move |x| layer.forward::<3, 2, _>(x)), on(&tiny(), |x| x.reshape([6, 4]))]
    });
    bench.case("tiny/slice", LABELS, || {
        let layer = SliceLayerConfig::ranges(s![.., 1..3]).init();
        [on(&tiny(), move |x| layer.forward(x)), on(&tiny(), |x| x.slice(s![.., 1..3]))]
    });
    bench.case("tiny/concat", LABELS, || {
        let (layer, pair) = (ConcatLayerConfig::new(1).init(), [tiny(), tiny()]);
        [on(&pair, move |pair| layer.forward(pair)), on(&pair, |pair| Tensor::cat(pair.into(), 1))]
    });
}
