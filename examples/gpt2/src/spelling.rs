//! The places where the shape layers and stock Burn differ.

use burn::nn::Linear;
use burn::prelude::*;
use burn::tensor::{activation::gelu_approximate, module::linear};
use burn_shape_layers::prelude::*;

/// The moves and the activation of one block, with its cache of keys and values.
pub trait Spelling {
    /// The cache keeps the last `window` tokens.
    fn new(heads: usize, window: usize) -> Self;

    /// From `[batch, new, 3 * width]` to the new queries, and the keys and values that they see,
    /// each `[batch, heads, tokens, width / heads]`.
    fn heads(&mut self, packed: Tensor<3>) -> [Tensor<4>; 3];

    fn merge(&self, heads: Tensor<4>) -> Tensor<3>;

    /// A linear layer with a bias, and its GELU.
    fn widen(&self, layer: &Linear, x: Tensor<3>) -> Tensor<3>;

    /// Each beam goes on from the cache of its parent.
    fn reorder(&mut self, parents: &[usize]);
}

pub struct Layers {
    heads: usize,
    caches: [AppendBuffer<4>; 2],
    bias_gelu: Elementwise<2, 1>,
}

impl Spelling for Layers {
    fn new(heads: usize, window: usize) -> Self {
        let caches = [(); 2].map(|()| AppendBuffer::sliding(2, window, 0));
        Self { heads, caches, bias_gelu: Elementwise::new(|[x, bias]| [(x + bias).gelu_tanh()]) }
    }

    fn heads(&mut self, packed: Tensor<3>) -> [Tensor<4>; 3] {
        let [query, key, value] =
            packed.chunked(-1).map(|part| rearrange!(part, "b t (h d) -> b h t d", h = self.heads));
        [query, self.caches[0].append(key), self.caches[1].append(value)]
    }

    fn merge(&self, heads: Tensor<4>) -> Tensor<3> {
        rearrange!(heads, "b h t d -> b t (h d)")
    }

    fn widen(&self, layer: &Linear, x: Tensor<3>) -> Tensor<3> {
        let bias = layer.bias.as_ref().expect("GPT-2 has biases").val().unsqueeze();
        let [hidden] = self.bias_gelu.forward([linear(x, layer.weight.val(), None), bias]);
        hidden
    }

    fn reorder(&mut self, parents: &[usize]) {
        self.caches.iter_mut().for_each(|cache| cache.reorder(0, parents));
    }
}

pub struct Stock {
    heads: usize,
    window: usize,
    cache: [Option<Tensor<4>>; 2],
}

impl Spelling for Stock {
    fn new(heads: usize, window: usize) -> Self {
        Self { heads, window, cache: [None, None] }
    }

    fn heads(&mut self, packed: Tensor<3>) -> [Tensor<4>; 3] {
        let [batch, new, widths] = packed.dims();
        let (width, heads) = (widths / 3, self.heads);
        let part = |at: usize| {
            let part = packed.clone().narrow(2, at * width, width);
            part.reshape([batch, new, heads, width / heads]).swap_dims(1, 2)
        };
        let [keys, values] = [0, 1].map(|at| {
            let all = match self.cache[at].take() {
                Some(past) => Tensor::cat(vec![past, part(at + 1)], 2),
                None => part(at + 1),
            };
            let kept = (all.dims()[2] - new).saturating_sub(self.window - 1)..;
            self.cache[at].insert(all.slice(s![.., .., kept])).clone()
        });
        [part(0), keys, values]
    }

    fn merge(&self, heads: Tensor<4>) -> Tensor<3> {
        heads.swap_dims(1, 2).flatten(2, 3)
    }

    fn widen(&self, layer: &Linear, x: Tensor<3>) -> Tensor<3> {
        gelu_approximate(layer.forward(x))
    }

    fn reorder(&mut self, parents: &[usize]) {
        let parents: Vec<_> = parents.iter().map(|&parent| parent as i64).collect();
        for cache in
            self.cache.iter_mut().flatten().filter(|cache| parents.len() > 1 || cache.dims()[0] > 1)
        {
            *cache =
                cache.clone().select(0, Tensor::<1, Int>::from_data(&parents[..], &cache.device()));
        }
    }
}
