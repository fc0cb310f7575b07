//! The graph's own costs, and the append buffer.

use burn::nn::{LinearConfig, Relu};
use burn::prelude::*;
use burn::tensor::DType::{F16, F32};
use burn_shape_layers::prelude::*;

use crate::spellings::input;
use crate::timing::{Bench, Contender, contender, on};

fn tiny() -> Tensor<2> {
    input(&[2, 12], 0, F32)
}

fn reshape() -> ReshapeLayerConfig {
    ReshapeLayerConfig::new(vec![2, 12])
}

fn chain(nodes: usize) -> Graph {
    (0..nodes).fold(Graph::chain([-1, 12]), |chain, _| chain.then(reshape())).build().unwrap()
}

/// Binds the middle one of `count` inputs by name. Each has a reader.
fn bind(count: usize) -> Contender {
    let names: Vec<_> = (0..count).map(|at| format!("input{at:05}")).collect();
    let builder = names.iter().fold(Graph::builder(), |builder, name| builder.input(name, [2, 12]));
    let mut session =
        builder.node("all", ConcatLayerConfig::new(0), &names).build().unwrap().session();
    let x = tiny();
    contender(move || session.set_input(&names[count / 2], x.clone()).unwrap())
}

pub fn run(bench: &mut Bench) {
    bench.case("graph/run_1000_nodes", ["graph", "by_hand", "graph_10x"], || {
        let layer = reshape().init();
        let run = |graph: Graph| on(&tiny(), move |x| graph.forward::<Tensor<2>>(x));
        [
            run(chain(1000)),
            on(&tiny(), move |x| (0..1000).fold(x, |x, _| layer.forward(x))),
            run(chain(10_000)),
        ]
    });
    bench.in_turns("graph/run_mixer", ["graph", "by_hand"], || {
        let linear = |size| LinearConfig::new(size, size).init(&Device::default());
        let blocks = [(); 4].map(|()| [linear(16), linear(64)]);
        let swap = || PermuteLayerConfig::new(vec![0, 2, 1]);
        let mut builder = Graph::builder().input("sum0", "batch 16 64");
        for (at, [tokens, channels]) in blocks.iter().cloned().enumerate() {
            let [before, mixed, after] =
                [format!("sum{at}"), format!("mixed{at}"), format!("sum{}", at + 1)];
            builder =
                builder.node(&format!("swapped{at}"), swap(), [&before]).then(tokens).then(swap());
            builder = builder.then(channels).node(&mixed, Relu, [format!("node{}", 6 * at + 3)]);
            builder = builder.node(&after, Operator::add(), [before, mixed]);
        }
        let (graph, swap) = (builder.build().unwrap(), swap().init());
        let by_hand = move |x| {
            blocks.iter().fold(x, |x: Tensor<3>, [tokens, channels]| {
                x.clone()
                    + Relu.forward(channels.forward(swap.forward(tokens.forward(swap.forward(x)))))
            })
        };
        let x = input::<3, Float>(&[32, 16, 64], 0, F32);
        assert!(
            graph.forward::<Tensor<3>>(x.clone()).into_data() == by_hand(x.clone()).into_data()
        );
        [on(&x, move |x| graph.forward::<Tensor<3>>(x)), on(&x, by_hand)]
    });
    bench.case("graph/build_1000_nodes", ["graph", "graph_10x"], || {
        [1000, 10_000].map(|nodes| contender(move || chain(nodes)))
    });
    bench.case("graph/set_input", ["of_10", "of_10000"], || [10, 10_000].map(bind));

    bench.case("append/2048_steps", ["ours", "cat", "by_hand"], || {
        const STEPS: usize = 2048;
        let token = input::<4, Float>(&[1, 8, 1, 128], 0, F16);
        [
            on(&token, |token| {
                let mut cache = AppendBuffer::new(2);
                (0..STEPS).for_each(|_| drop(cache.append(token.clone())));
                cache
            }),
            on(&token, |token| {
                (1..STEPS)
                    .fold(token.clone(), |cache, _| Tensor::cat(vec![cache, token.clone()], 2))
            }),
            on(&token, |token| {
                (0..STEPS).fold(
                    Tensor::zeros([1, 8, STEPS, 128], (&token.device(), F16)),
                    |cache, at| {
                        let cache = cache.slice_assign(s![.., .., at..=at], token.clone());
                        drop(cache.clone().slice(s![.., .., ..=at]));
                        cache
                    },
                )
            }),
        ]
    });
}
