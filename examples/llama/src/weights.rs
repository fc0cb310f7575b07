//! A Llama checkpoint, in the layout that the CPU multiplies fastest.

use burn::prelude::*;
use burn::tensor::{DType, FloatDType};
use burn_shape_layers::prelude::*;
use safetensors::{Dtype, SafeTensors};

use crate::options::Fallible;

/// What is needed of `config.json`.
#[derive(Clone, serde::Deserialize)]
pub struct Sizes {
    pub max_position_embeddings: usize,
    pub num_attention_heads: usize,
    pub num_key_value_heads: usize,
    pub rms_norm_eps: f32,
    pub rope_theta: f64,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    vocab_size: usize,
    hidden_act: String,
    #[serde(default)]
    tie_word_embeddings: bool,
    #[serde(default)]
    attention_bias: bool,
    #[serde(default)]
    mlp_bias: bool,
    #[serde(default)]
    rope_scaling: Option<serde::de::IgnoredAny>,
}

impl Sizes {
    /// Refuses what this model would silently compute otherwise.
    pub fn checked(self) -> Fallible<Self> {
        let (heads, groups) = (self.num_attention_heads, self.num_key_value_heads);
        let problem = if self.hidden_act != "silu" {
            "`hidden_act` must be \"silu\""
        } else if self.attention_bias || self.mlp_bias {
            "biases are not supported"
        } else if self.rope_scaling.is_some() {
            "`rope_scaling` is not supported"
        } else if heads == 0
            || !heads.is_multiple_of(groups)
            || !self.hidden_size.is_multiple_of(2 * heads)
        {
            "the key heads must divide the heads, and those must have an even width"
        } else {
            return Ok(self);
        };
        Err(format!("config.json: {problem}").into())
    }

    pub fn head_width(&self) -> usize {
        self.hidden_size / self.num_attention_heads
    }
}

/// Matrices are dense and `[inputs, outputs]`.
pub struct Block {
    pub norms: [Tensor<3>; 2],
    pub query: Tensor<2>,
    pub key: Tensor<2>,
    pub value: Tensor<2>,
    pub out: Tensor<2>,
    pub gate: Tensor<2>,
    pub up: Tensor<2>,
    pub down: Tensor<2>,
}

pub struct Llama {
    pub sizes: Sizes,
    /// Both are `[vocabulary, width]`.
    pub embedding: Tensor<2>,
    pub head: Tensor<2>,
    pub blocks: Vec<Block>,
    pub norm: Tensor<3>,
}

struct Checkpoint<'a> {
    file: SafeTensors<'a>,
    dtype: FloatDType,
}

impl Checkpoint<'_> {
    fn stored<const D: usize>(&self, name: &str, shape: [usize; D]) -> Fallible<Tensor<D>> {
        let view = self.file.tensor(&format!("{name}.weight"))?;
        let dtype = match view.dtype() {
            Dtype::BF16 => DType::BF16,
            Dtype::F16 => DType::F16,
            Dtype::F32 => DType::F32,
            other => return Err(format!("{name} has dtype {other}, which is not supported").into()),
        };
        if view.shape() != shape {
            return Err(format!(
                "{name} has shape {:?}, but config.json says {shape:?}",
                view.shape()
            )
            .into());
        }
        let data = TensorData::from_bytes_vec(view.data().to_vec(), shape, dtype);
        Ok(Tensor::from_data(data, (&Device::default(), dtype)))
    }

    /// PyTorch stores its transpose. Left as a view, that would slow decoding several times.
    fn matrix(&self, name: &str, [inputs, outputs]: [usize; 2]) -> Fallible<Tensor<2>> {
        Ok(self.stored(name, [outputs, inputs])?.transpose().dense().converted(self.dtype))
    }

    fn gain(&self, name: &str, width: usize) -> Fallible<Tensor<3>> {
        Ok(self.stored(name, [width])?.converted(self.dtype).unsqueeze())
    }
}

impl Llama {
    pub fn load(sizes: &Sizes, bytes: &[u8], dtype: FloatDType) -> Fallible<Self> {
        let file = Checkpoint { file: SafeTensors::deserialize(bytes)?, dtype };
        let (width, wide) = (sizes.hidden_size, sizes.intermediate_size);
        let shared = sizes.num_key_value_heads * sizes.head_width();
        let block = |at: usize| -> Fallible<Block> {
            let matrix =
                |name: &str, shape| file.matrix(&format!("model.layers.{at}.{name}_proj"), shape);
            let gain =
                |name: &str| file.gain(&format!("model.layers.{at}.{name}_layernorm"), width);
            Ok(Block {
                norms: [gain("input")?, gain("post_attention")?],
                query: matrix("self_attn.q", [width, width])?,
                key: matrix("self_attn.k", [width, shared])?,
                value: matrix("self_attn.v", [width, shared])?,
                out: matrix("self_attn.o", [width, width])?,
                gate: matrix("mlp.gate", [width, wide])?,
                up: matrix("mlp.up", [width, wide])?,
                down: matrix("mlp.down", [wide, width])?,
            })
        };
        let table = |name: &str| {
            file.stored(name, [sizes.vocab_size, width]).map(|own| own.converted(dtype))
        };
        let embedding = table("model.embed_tokens")?;
        Ok(Self {
            sizes: sizes.clone(),
            head: if sizes.tie_word_embeddings { embedding.clone() } else { table("lm_head")? },
            embedding,
            blocks: (0..sizes.num_hidden_layers).map(block).collect::<Fallible<_>>()?,
            norm: file.gain("model.norm", width)?,
        })
    }
}
