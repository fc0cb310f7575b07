//! Llama's forward pass. All that differs between the two spellings is behind [`Spelling`].

use burn::prelude::*;
use burn::tensor::module::{attention, linear};

use crate::search::{Decoder, unseen};
use crate::spelling::Spelling;
use crate::weights::{Block, Llama};

struct Cached<'a, S> {
    model: &'a Llama,
    spelling: S,
    window: usize,
}

impl Llama {
    /// A token sees the last `window`, itself included. The text will have at most `len` tokens.
    pub fn decoder<S: Spelling>(&self, window: usize, len: usize) -> impl Decoder {
        Cached { model: self, spelling: S::new(self, window, len), window }
    }

    /// The cosines and the sines `[1, 1, new, pairs]` of the `new` positions after the `past`.
    fn angles(&self, past: usize, new: usize) -> [Tensor<4>; 2] {
        let pairs = self.sizes.head_width() / 2;
        let speeds: Vec<f64> = (0..pairs)
            .map(|pair| self.sizes.rope_theta.powf(-(pair as f64) / pairs as f64))
            .collect();
        [f64::cos, f64::sin].map(|wave| {
            let all = (past..past + new)
                .flat_map(|at| speeds.iter().map(move |speed| wave(at as f64 * speed)));
            let data = TensorData::new(all.collect(), [1, 1, new, pairs]);
            Tensor::from_data(data, (&self.norm.device(), self.norm.dtype()))
        })
    }
}

fn product(x: Tensor<3>, matrix: &Tensor<2>) -> Tensor<3> {
    linear(x, matrix.clone(), None)
}

impl<S: Spelling> Cached<'_, S> {
    fn attend(
        &mut self,
        at: usize,
        x: Tensor<3>,
        angles: &[Tensor<4>; 2],
        mask: &mut Option<Tensor<4, Bool>>,
    ) -> Tensor<3> {
        let (Llama { sizes, blocks, .. }, spelling) = (self.model, &mut self.spelling);
        let (Block { query, key, value, out, .. }, [batch, new, _]) = (&blocks[at], x.dims());
        let [query, key, value] =
            [query, key, value].map(|matrix| spelling.heads(product(x.clone(), matrix)));
        let [query, key] = [query, key].map(|heads| spelling.rotate(heads, angles));
        let [keys, values] = spelling.remember(at, [key, value]);
        let (groups, all, width) = (sizes.num_key_value_heads, keys.dims()[2], sizes.head_width());
        // Burn's `attention` is the faster way through a prompt. But it copies the cache, which one
        // token does not repay.
        if new > 1 {
            let mask = mask.get_or_insert_with(|| {
                let shape = [batch, sizes.num_attention_heads, new, all];
                unseen(new, all, self.window, &x.device()).unsqueeze::<4>().expand(shape)
            });
            let mixed =
                attention(query, keys, values, Some(mask.clone()), None, Default::default());
            return product(spelling.merge(mixed), out);
        }
        // The queries that share a key head are rows of one product, so no key is repeated.
        let scores = query
            .reshape([batch, groups, sizes.num_attention_heads / groups * new, width])
            .matmul(keys.swap_dims(2, 3));
        // One token sees all that the cache returns, so it needs no mask.
        let weights = spelling.weigh(scores);
        let mixed = weights.matmul(values);
        product(spelling.merge(mixed.reshape([batch, sizes.num_attention_heads, new, width])), out)
    }
}

impl<S: Spelling> Decoder for Cached<'_, S> {
    fn next(&mut self, tokens: &[&[u32]], past: usize) -> Tensor<2> {
        let (model, batch, new) = (self.model, tokens.len(), tokens[0].len());
        let ids = Tensor::<1, Int>::from_data(&tokens.concat()[..], &model.norm.device());
        let mut x: Tensor<3> =
            model.embedding.clone().select(0, ids).reshape([batch as isize, new as isize, -1]);
        let (angles, mut mask) = (self.spelling.tables(model.angles(past, new)), None);
        for (at, Block { norms, gate, up, down, .. }) in model.blocks.iter().enumerate() {
            let attended =
                self.attend(at, self.spelling.norm(x.clone(), &norms[0]), &angles, &mut mask);
            x = self.spelling.add(x, attended);
            let normed = self.spelling.norm(x.clone(), &norms[1]);
            let hidden = self.spelling.swiglu(product(normed.clone(), gate), product(normed, up));
            x = self.spelling.add(x, product(hidden, down));
        }
        let last: Tensor<2> =
            self.spelling.norm(x.narrow(1, new - 1, 1), &model.norm).squeeze_dim(1);
        model.head.clone().matmul(last.transpose()).transpose()
    }

    fn reorder(&mut self, parents: &[usize]) {
        self.spelling.reorder(parents);
    }
}
