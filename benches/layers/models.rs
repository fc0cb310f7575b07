//! The graph's own costs, and the append buffer.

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
