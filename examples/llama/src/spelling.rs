//! All of the model but its products, with this crate and with stock Burn.

use burn::prelude::*;
use burn::tensor::{DType, activation::silu, activation::softmax};
use burn_shape_layers::prelude::*;

use crate::weights::Llama;

/// The shape operations, the element-wise arithmetic and the caches. Heads are `[batch, heads, tokens, width]`.
pub trait Spelling {
    /// The caches keep the last `window` of at most `len` tokens.
    fn new(model: &Llama, window: usize, len: usize) -> Self;

    /// RMSNorm, whose squares are added in f32.
    fn norm(&self, x: Tensor<3>, gain: &Tensor<3>) -> Tensor<3>;

    fn add(&self, x: Tensor<3>, change: Tensor<3>) -> Tensor<3>;

    fn swiglu(&self, gate: Tensor<3>, value: Tensor<3>) -> Tensor<3>;

    fn heads(&self, x: Tensor<3>) -> Tensor<4>;

    fn merge(&self, heads: Tensor<4>) -> Tensor<3>;

    /// What [`Self::rotate`] takes, from the cosines and the sines of each pair.
    fn tables(&self, angles: [Tensor<4>; 2]) -> [Tensor<4>; 2];

    fn rotate(&self, heads: Tensor<4>, tables: &[Tensor<4>; 2]) -> Tensor<4>;

    /// The softmax of attention's scaled scores.
    fn weigh(&self, scores: Tensor<4>) -> Tensor<4>;

    /// From a block's new keys and values to all that they see.
    fn remember(&mut self, block: usize, new: [Tensor<4>; 2]) -> [Tensor<4>; 2];

    /// Each beam goes on from the caches of its parent.
    fn reorder(&mut self, parents: &[usize]);
}

pub struct Layers {
    width: usize,
    norm: Elementwise<2, 1>,
    add: Elementwise<2, 1>,
    softmax: Elementwise<1, 1>,
    caches: Vec<[AppendBuffer<4>; 2]>,
}

impl Spelling for Layers {
    fn new(model: &Llama, window: usize, _: usize) -> Self {
        let (width, epsilon) = (model.sizes.head_width(), model.sizes.rms_norm_eps);
        let softmax = Elementwise::new(|[scores]| {
            let weight: Term = ((scores - scores.row_max()) * (width as f64).powf(-0.5)).exp();
            [weight / weight.row_sum()]
        });
        let cache = |_| [(); 2].map(|()| AppendBuffer::sliding(2, window, 0).single_threaded());
        Self {
            width,
            norm: Elementwise::new(|[x, gain]| {
                [x / (x.square().row_mean() + epsilon).sqrt() * gain]
            }),
            add: Elementwise::new(|[x, change]| [x + change]),
            softmax,
            caches: model.blocks.iter().map(cache).collect(),
        }
    }

    fn norm(&self, x: Tensor<3>, gain: &Tensor<3>) -> Tensor<3> {
        let [normed] = self.norm.forward([x, gain.clone()]);
        normed
    }

    fn add(&self, x: Tensor<3>, change: Tensor<3>) -> Tensor<3> {
        let [sum] = self.add.forward([x, change]);
        sum
    }

    fn swiglu(&self, gate: Tensor<3>, value: Tensor<3>) -> Tensor<3> {
        gate.gated(value, Gate::Silu)
    }

    fn heads(&self, x: Tensor<3>) -> Tensor<4> {
        rearrange!(x, "b t (h d) -> b h t d", d = self.width)
    }

    fn merge(&self, heads: Tensor<4>) -> Tensor<3> {
        rearrange!(heads, "b h t d -> b t (h d)")
    }

    fn tables(&self, angles: [Tensor<4>; 2]) -> [Tensor<4>; 2] {
        angles
    }

    fn rotate(&self, heads: Tensor<4>, [cos, sin]: &[Tensor<4>; 2]) -> Tensor<4> {
        heads.rotated(cos.clone(), sin.clone(), Pairs::Halves)
    }

    fn weigh(&self, scores: Tensor<4>) -> Tensor<4> {
        let [weights] = self.softmax.forward([scores]);
        weights
    }

    fn remember(&mut self, block: usize, [keys, values]: [Tensor<4>; 2]) -> [Tensor<4>; 2] {
        [self.caches[block][0].append(keys), self.caches[block][1].append(values)]
    }

    fn reorder(&mut self, parents: &[usize]) {
        self.caches.iter_mut().flatten().for_each(|cache| cache.reorder(0, parents));
    }
}

pub struct Stock {
    width: usize,
    epsilon: f32,
    window: usize,
    len: usize,
    /// For each block, the tokens so far, and keys and values with room for `len`.
    caches: Vec<(usize, [Option<Tensor<4>>; 2])>,
}

impl Spelling for Stock {
    fn new(Llama { sizes, blocks, .. }: &Llama, window: usize, len: usize) -> Self {
        let caches = vec![(0, [None, None]); blocks.len()];
        Self { width: sizes.head_width(), epsilon: sizes.rms_norm_eps, window, len, caches }
    }

    fn norm(&self, x: Tensor<3>, gain: &Tensor<3>) -> Tensor<3> {
        let wide = x.clone().cast(DType::F32);
        let scale = ((wide.clone() * wide).mean_dim(2) + self.epsilon).sqrt().recip();
        x * scale.cast(gain.dtype()) * gain.clone()
    }

    fn add(&self, x: Tensor<3>, change: Tensor<3>) -> Tensor<3> {
        x + change
    }

    fn swiglu(&self, gate: Tensor<3>, value: Tensor<3>) -> Tensor<3> {
        silu(gate) * value
    }

    fn heads(&self, x: Tensor<3>) -> Tensor<4> {
        x.reshape([0, 0, -1, self.width as isize]).swap_dims(1, 2)
    }

    fn merge(&self, heads: Tensor<4>) -> Tensor<3> {
        heads.swap_dims(1, 2).flatten(2, 3)
    }

    fn tables(&self, [cos, sin]: [Tensor<4>; 2]) -> [Tensor<4>; 2] {
        [Tensor::cat(vec![cos.clone(), cos], 3), Tensor::cat(vec![-sin.clone(), sin], 3)]
    }

    fn rotate(&self, heads: Tensor<4>, [cos, signed_sin]: &[Tensor<4>; 2]) -> Tensor<4> {
        let swapped = Tensor::cat(heads.clone().chunk(2, 3).into_iter().rev().collect(), 3);
        swapped * signed_sin.clone() + heads * cos.clone()
    }

    fn weigh(&self, scores: Tensor<4>) -> Tensor<4> {
        softmax(scores * (self.width as f32).powf(-0.5), 3)
    }

    fn remember(&mut self, block: usize, new: [Tensor<4>; 2]) -> [Tensor<4>; 2] {
        let ((past, caches), [batch, heads, count, width]) =
            (&mut self.caches[block], new[0].dims());
        let (places, first) = (*past..*past + count, past.saturating_sub(self.window - 1));
        *past = places.end;
        std::array::from_fn(|at| {
            let room = || {
                Tensor::zeros([batch, heads, self.len, width], (&new[at].device(), new[at].dtype()))
            };
            let cache = caches[at].take().unwrap_or_else(room);
            let cache = cache.slice_assign(s![.., .., places.clone()], new[at].clone());
            caches[at].insert(cache).clone().slice(s![.., .., first..places.end])
        })
    }

    fn reorder(&mut self, parents: &[usize]) {
        let parents: Vec<i64> = parents.iter().map(|&parent| parent as i64).collect();
        let caches = self.caches.iter_mut().flat_map(|(_, caches)| caches).flatten();
        for cache in caches.filter(|_| parents.len() > 1) {
            let parents = Tensor::<1, Int>::from_data(&parents[..], &cache.device());
            *cache = cache.clone().select(0, parents);
        }
    }
}
