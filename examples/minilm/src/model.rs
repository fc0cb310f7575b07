//! A BERT encoder in Burn's own modules, with mean pooling and a linear head.

use std::path::Path;

use burn::nn::transformer::{TransformerEncoder, TransformerEncoderConfig};
use burn::nn::{
    Dropout, DropoutConfig, Embedding, EmbeddingConfig, LayerNorm, LayerNormConfig, Linear,
    LinearConfig,
};
use burn::prelude::*;
use burn::store::{ModuleSnapshot, PyTorchToBurnAdapter, SafetensorsStore};
use burn::tensor::FloatDType;
use burn_shape_layers::prelude::*;

use crate::Example;
use crate::data::Fallible;

/// The fields of `config.json` that the model needs.
#[derive(serde::Deserialize)]
pub struct Sizes {
    vocab_size: usize,
    pub max_position_embeddings: usize,
    type_vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    layer_norm_eps: f64,
    hidden_act: String,
    model_type: String,
}

/// Texts that are padded to the longest.
pub struct Batch {
    pub ids: Tensor<2, Int>,
    pub mask_pad: Tensor<2, Bool>,
    /// `[batch, 1]`.
    pub labels: Tensor<2, Int>,
}

impl Batch {
    /// There is at least one example.
    pub fn new(examples: &[&Example], device: &Device) -> Self {
        let length: usize = examples.iter().map(|example| example.ids.len()).max().unwrap_or(0);
        let padded = |example: &&Example| {
            (0..length).map(|at| example.ids.get(at).copied()).collect::<Vec<Option<u32>>>()
        };
        let (ids, mask_pad): (Vec<u32>, Vec<bool>) =
            examples.iter().flat_map(padded).map(|id| (id.unwrap_or(0), id.is_none())).unzip();
        let labels: Vec<u32> = examples.iter().map(|example| example.label as u32).collect();
        Self {
            ids: Tensor::from_data(TensorData::new(ids, [examples.len(), length]), device),
            mask_pad: Tensor::from_data(
                TensorData::new(mask_pad, [examples.len(), length]),
                device,
            ),
            labels: Tensor::from_data(TensorData::new(labels, [examples.len(), 1]), device),
        }
    }
}

#[derive(Module, Debug)]
pub struct Classifier {
    pub word_embeddings: Embedding,
    pub position_embeddings: Embedding,
    pub token_type_embeddings: Embedding,
    pub norm: LayerNorm,
    pub dropout: Dropout,
    pub encoder: TransformerEncoder,
    pub head: Linear,
    add: Elementwise<3, 1>,
}

impl Classifier {
    /// A model with random weights.
    pub fn new(sizes: &Sizes, classes: usize, dropout: f64, device: &Device) -> Fallible<Self> {
        let (width, heads): (usize, usize) = (sizes.hidden_size, sizes.num_attention_heads);
        if (&*sizes.model_type, &*sizes.hidden_act) != ("bert", "gelu")
            || width.checked_rem(heads) != Some(0)
        {
            return Err(
                "config.json must describe a BERT model with GELU, whose heads divide its width"
                    .into(),
            );
        }
        let encoder = TransformerEncoderConfig::new(
            width,
            sizes.intermediate_size,
            heads,
            sizes.num_hidden_layers,
        )
        .with_dropout(dropout)
        .with_layer_norm_eps(sizes.layer_norm_eps);
        Ok(Self {
            word_embeddings: EmbeddingConfig::new(sizes.vocab_size, width).init(device),
            position_embeddings: EmbeddingConfig::new(sizes.max_position_embeddings, width)
                .init(device),
            token_type_embeddings: EmbeddingConfig::new(sizes.type_vocab_size, width).init(device),
            norm: LayerNormConfig::new(width).with_epsilon(sizes.layer_norm_eps).init(device),
            dropout: DropoutConfig::new(dropout).init(),
            encoder: encoder.init(device),
            head: LinearConfig::new(width, classes).init(device),
            add: Elementwise::new(|[word, position, token_type]| [word + position + token_type]),
        })
    }

    /// Loads all weights but the head's from a Hugging Face checkpoint.
    pub fn with_encoder_from(mut self, file: &Path) -> Fallible<Self> {
        let names: [(&str, &str); 10] = [
            (r"^bert\.", ""),
            (r"^embeddings\.LayerNorm", "norm"),
            (r"^embeddings\.", ""),
            (r"\.layer\.", ".layers."),
            (r"attention\.self", "mha"),
            (r"attention\.output\.dense", "mha.output"),
            (r"attention\.output\.LayerNorm", "norm_1"),
            (r"intermediate\.dense", "pwff.linear_inner"),
            (r"output\.dense", "pwff.linear_outer"),
            (r"output\.LayerNorm", "norm_2"),
        ];
        let store = SafetensorsStore::from_file(file)
            .with_from_adapter(PyTorchToBurnAdapter)
            .allow_partial(true);
        let mut store: SafetensorsStore = names
            .into_iter()
            .fold(store, |store, (theirs, ours)| store.with_key_remapping(theirs, ours));
        let loaded = self.load_from(&mut store)?;
        if let Some((name, _)) = loaded.missing.iter().find(|(name, _)| !name.starts_with("head."))
        {
            return Err(format!("it has no weight for `{name}`").into());
        }
        Ok(self)
    }

    /// Each class's score for each text, in f32.
    pub fn scores(&self, batch: &Batch, dtype: FloatDType) -> Tensor<2> {
        let words: Tensor<3> = self.word_embeddings.weight.val().taken(0, batch.ids.clone());
        let positions: Tensor<2> =
            self.position_embeddings.weight.val().narrowed(0, 0, batch.ids.dims()[1]);
        let first_type: Tensor<2> = self.token_type_embeddings.weight.val().narrowed(0, 0, 1);
        let [x] = self.add.clone().with_dtype(dtype).apply((words, positions, first_type));
        let x: Tensor<3> = self.dropout.forward_fused(self.norm.forward_fused(x));
        // The padding comes out as zeros, so it adds nothing to the mean.
        let x: Tensor<3> = self.encoder.forward_unpadded(x, batch.mask_pad.clone());
        let total: Tensor<2> = reduce!(x, "b t c -> b c", ReduceOp::Sum => FloatDType::F32);
        self.head.forward_fused(total / batch.mask_pad.clone().bool_not().float().sum_dim(1))
    }

    /// The mean cross-entropy.
    pub fn loss(&self, batch: &Batch, dtype: FloatDType) -> Tensor<1> {
        -ops::log_softmax(self.scores(batch, dtype), 1).taken_along(1, batch.labels.clone()).mean()
    }
}
