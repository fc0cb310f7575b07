//! GPT-2. The fields have the names that its checkpoints use.

use std::path::Path;

use burn::nn::{Embedding, EmbeddingConfig, LayerNorm, LayerNormConfig, Linear, LinearConfig};
use burn::prelude::*;
use burn::store::{ModuleSnapshot, SafetensorsStore};
use burn::tensor::activation::softmax;
use decoding::{Decoder, Fallible, unseen};

use crate::spelling::Spelling;

/// What is needed of `config.json`.
#[derive(serde::Deserialize)]
pub struct Sizes {
    pub n_positions: usize,
    n_head: usize,
    n_layer: usize,
    n_embd: usize,
    vocab_size: usize,
    layer_norm_epsilon: f64,
}

#[derive(Module, Debug)]
pub struct Gpt2 {
    wte: Embedding,
    wpe: Embedding,
    h: Vec<Block>,
    ln_f: LayerNorm,
    heads: usize,
}

/// The model, and each block's moves and cache. A token sees the last `window`, itself included.
struct Cached<'a, S> {
    model: &'a Gpt2,
    blocks: Vec<S>,
    window: usize,
}

#[derive(Module, Debug)]
struct Block {
    ln_1: LayerNorm,
    attn: Attention,
    ln_2: LayerNorm,
    mlp: FeedForward,
}

#[derive(Module, Debug)]
struct Attention {
    c_attn: Linear,
    c_proj: Linear,
}

#[derive(Module, Debug)]
struct FeedForward {
    c_fc: Linear,
    c_proj: Linear,
}

impl Gpt2 {
    pub fn load(sizes: &Sizes, weights: &Path, device: &Device) -> Fallible<Self> {
        let width = sizes.n_embd;
        let linear = |from, to| LinearConfig::new(from * width, to * width).init(device);
        let norm =
            || LayerNormConfig::new(width).with_epsilon(sizes.layer_norm_epsilon).init(device);
        let block = |_| Block {
            ln_1: norm(),
            attn: Attention { c_attn: linear(1, 3), c_proj: linear(1, 1) },
            ln_2: norm(),
            mlp: FeedForward { c_fc: linear(1, 4), c_proj: linear(4, 1) },
        };
        let mut model = Self {
            wte: EmbeddingConfig::new(sizes.vocab_size, width).init(device),
            wpe: EmbeddingConfig::new(sizes.n_positions, width).init(device),
            h: (0..sizes.n_layer).map(block).collect(),
            ln_f: norm(),
            heads: sizes.n_head,
        };
        let mut store = SafetensorsStore::from_file(weights)
            .with_key_remapping(r"^transformer\.", "")
            .with_key_remapping(r"(ln_.)\.weight$", "$1.gamma")
            .with_key_remapping(r"(ln_.)\.bias$", "$1.beta");
        model.load_from(&mut store).map_err(|error| format!("{}: {error}", weights.display()))?;
        Ok(model)
    }

    pub fn decoder<S: Spelling>(&self, window: usize) -> impl Decoder {
        let blocks = self.h.iter().map(|_| S::new(self.heads, window)).collect();
        Cached::<S> { model: self, blocks, window }
    }
}

impl<S: Spelling> Decoder for Cached<'_, S> {
    fn next(&mut self, tokens: &[&[u32]], past: usize) -> Tensor<2> {
        let Gpt2 { wte, wpe, h, ln_f, .. } = self.model;
        let (device, new) = (wte.weight.device(), tokens[0].len());
        let ids = Tensor::from_data(TensorData::new(tokens.concat(), [tokens.len(), new]), &device);
        let places = Tensor::arange(past as i64..(past + new) as i64, &device).unsqueeze();
        let mut x = wte.forward(ids) + wpe.forward(places);
        for (block, spelling) in h.iter().zip(&mut self.blocks) {
            x = x.clone() + block.attn.forward(block.ln_1.forward(x), self.window, spelling);
            let hidden = spelling.widen(&block.mlp.c_fc, block.ln_2.forward(x.clone()));
            x = x + block.mlp.c_proj.forward(hidden);
        }
        let last: Tensor<2> = ln_f.forward(x.narrow(1, new - 1, 1)).squeeze_dim(1);
        wte.weight.val().matmul(last.transpose()).transpose()
    }

    fn reorder(&mut self, parents: &[usize]) {
        self.blocks.iter_mut().for_each(|block| block.reorder(parents));
    }
}

impl Attention {
    fn forward(&self, x: Tensor<3>, window: usize, spelling: &mut impl Spelling) -> Tensor<3> {
        let [query, keys, values] = spelling.heads(self.c_attn.forward(x));
        let ([_, _, new, width], all) = (query.dims(), keys.dims()[2]);
        // Matmul reads the cache where it lies, and Burn's `attention` would copy it first.
        let mut scores = query.matmul(keys.swap_dims(2, 3)) / (width as f64).sqrt();
        if new > 1 {
            let unseen = unseen(new, all, window, &scores.device());
            scores = scores.mask_fill(unseen.unsqueeze(), f32::NEG_INFINITY);
        }
        self.c_proj.forward(spelling.merge(softmax(scores, 3).matmul(values)))
    }
}
