//! A split's forward and backward pass, on Burn's tape.

use burn::prelude::*;
use burn::tensor::{DType::F32, Gradients};
use burn_shape_layers::prelude::*;

use crate::spellings::input;
use crate::timing::{Bench, Contender, on};

/// The same leaf for every call would share one tape among them.
fn forward_and_backward(
    shape: [usize; 3],
    loss: impl Fn(Tensor<3>) -> Tensor<1> + 'static,
) -> Contender {
    on(&input::<3, Float>(&shape, 0, F32), move |x| -> Gradients {
        loss(x.autodiff().require_grad()).backward()
    })
}

fn restack(x: Tensor<3>) -> Tensor<1> {
    ops::stack::<2, 3, _>(ops::unstack(x, 1), 1).sum()
}

fn total(pieces: Vec<Tensor<3>>) -> Tensor<1> {
    pieces.into_iter().map(Tensor::sum).reduce(Tensor::add).expect("there are pieces")
}

pub fn run(bench: &mut Bench) {
    bench.case("gradient/unstack_grad", ["ours", "stock", "ours_10x"], || {
        let stock = |x: Tensor<3>| {
            Tensor::<2>::stack::<3>(x.iter_dim(1).map(|step| step.squeeze_dim(1)).collect(), 1)
                .sum()
        };
        [
            forward_and_backward([32, 256, 256], restack),
            forward_and_backward([32, 256, 256], stock),
            forward_and_backward([32, 2560, 256], restack),
        ]
    });
    bench.case("gradient/qkv_grad", ["ours", "stock", "ours_dense"], || {
        let shape = [8, 512, 2304];
        [
            forward_and_backward(shape, |x| total(ops::chunk(x, 2, 3))),
            forward_and_backward(shape, |x| total(x.chunk(3, 2))),
            forward_and_backward(shape, |x| {
                total(ops::chunk(x, 2, 3).into_iter().map(ops::contiguous).collect())
            }),
        ]
    });
}
