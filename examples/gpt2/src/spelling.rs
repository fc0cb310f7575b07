//! The places where attention moves data, with the shape layers and with stock Burn.

use burn::prelude::*;
use burn_shape_layers::prelude::*;

/// The data movement of one attention block, with its cache of keys and values.
pub trait Spelling {
    fn new(heads: usize) -> Self;

    /// From `[batch, new, 3 * width]` to the new queries, and all keys and values so far,
    /// each `[batch, heads, tokens, width / heads]`.
    fn heads(&mut self, packed: Tensor<3>) -> [Tensor<4>; 3];

    fn merge(&self, heads: Tensor<4>) -> Tensor<3>;
}

pub struct Layers {
    thirds: SplitLayer,
    to_heads: RearrangeLayer,
    from_heads: RearrangeLayer,
    keys: AppendBuffer<4>,
    values: AppendBuffer<4>,
}

impl Spelling for Layers {
    fn new(heads: usize) -> Self {
        Self {
            thirds: SplitLayerConfig::chunks(-1, 3).init(),
            to_heads: RearrangeLayerConfig::new("b t (h d) -> b h t d")
                .with_size("h", heads)
                .init(),
            from_heads: RearrangeLayerConfig::new("b h t d -> b t (h d)").init(),
            keys: AppendBuffer::new(2),
            values: AppendBuffer::new(2),
        }
    }

    fn heads(&mut self, packed: Tensor<3>) -> [Tensor<4>; 3] {
        let [query, key, value] =
            self.thirds.forward_array(packed).map(|part| self.to_heads.forward(part));
        [query, self.keys.append(key), self.values.append(value)]
    }

    fn merge(&self, heads: Tensor<4>) -> Tensor<3> {
        self.from_heads.forward(heads)
    }
}

pub struct Stock {
    heads: usize,
    cache: [Option<Tensor<4>>; 2],
}

impl Spelling for Stock {
    fn new(heads: usize) -> Self {
        Self { heads, cache: [None, None] }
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
            self.cache[at].insert(all).clone()
        });
        [part(0), keys, values]
    }

    fn merge(&self, heads: Tensor<4>) -> Tensor<3> {
        heads.swap_dims(1, 2).flatten(2, 3)
    }
}
