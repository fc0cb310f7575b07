//! GPT-2. The fields have the names that its checkpoints use.

use std::path::Path;

use burn::nn::{Embedding, EmbeddingConfig, LayerNorm, LayerNormConfig, Linear, LinearConfig};
use burn::prelude::*;
use burn::store::{ModuleSnapshot, SafetensorsStore};
use burn::tensor::activation::{gelu_approximate, log_softmax, softmax};

use crate::Fallible;
use crate::spelling::Spelling;

/// What is needed of `config.json`.
#[derive(serde::Deserialize)]
pub struct Sizes {
    pub n_positions: usize,
    pub n_head: usize,
    pub n_layer: usize,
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
        };
        let mut store = SafetensorsStore::from_file(weights)
            .with_key_remapping(r"^transformer\.", "")
            .with_key_remapping(r"(ln_.)\.weight$", "$1.gamma")
            .with_key_remapping(r"(ln_.)\.bias$", "$1.beta");
        model.load_from(&mut store).map_err(|error| format!("{}: {error}", weights.display()))?;
        Ok(model)
    }

    /// The log-probabilities `[beams, vocabulary]` of the token after each beam's `tokens`, which
    /// follow the `past` ones in `blocks`' caches. A token sees the last `window`, itself included.
    pub fn next(
        &self,
        tokens: &[&[u32]],
        past: usize,
        window: usize,
        blocks: &mut [impl Spelling],
    ) -> Tensor<2> {
        let (device, new) = (self.wte.weight.device(), tokens[0].len());
        let ids = Tensor::from_data(TensorData::new(tokens.concat(), [tokens.len(), new]), &device);
        let places = Tensor::arange(past as i64..(past + new) as i64, &device).unsqueeze();
        let mut x = self.wte.forward(ids) + self.wpe.forward(places);
        for (block, spelling) in self.h.iter().zip(blocks) {
            x = x.clone() + block.attn.forward(block.ln_1.forward(x), window, spelling);
            let hidden = block.mlp.c_fc.forward(block.ln_2.forward(x.clone()));
            x = x + block.mlp.c_proj.forward(gelu_approximate(hidden));
        }
        let last: Tensor<2> = self.ln_f.forward(x.narrow(1, new - 1, 1)).squeeze_dim(1);
        log_softmax(self.wte.weight.val().matmul(last.transpose()).transpose(), 1)
    }
}

impl Attention {
    fn forward(&self, x: Tensor<3>, window: usize, spelling: &mut impl Spelling) -> Tensor<3> {
        let [query, keys, values] = spelling.heads(self.c_attn.forward(x));
        let ([_, _, new, width], all) = (query.dims(), keys.dims()[2]);
        // Matmul reads the cache where it lies, and Burn's `attention` would copy it first.
        let mut scores = query.matmul(keys.swap_dims(2, 3)) / (width as f64).sqrt();
        if new > 1 {
            let places =
                |first: usize| Tensor::<1, Int>::arange(first as i64..all as i64, &scores.device());
            let age = places(all - new).unsqueeze_dim::<2>(1) - places(0).unsqueeze();
            let unseen = age.clone().lower_elem(0).bool_or(age.greater_equal_elem(window as i64));
            scores = scores.mask_fill(unseen.unsqueeze(), f32::NEG_INFINITY);
        }
        self.c_proj.forward(spelling.merge(softmax(scores, 3).matmul(values)))
    }
}
