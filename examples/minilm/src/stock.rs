//! The classifier's loss without this crate, in f32, which stock Burn runs faster than f16.

use burn::nn::transformer::{TransformerEncoderInput, TransformerEncoderLayer};
use burn::prelude::*;
use burn::tensor::IndexingUpdateOp;
use burn::tensor::activation::{log_softmax, softmax};

use crate::model::{Batch, Classifier};

/// As most users write it.
pub fn plain_loss(model: &Classifier, batch: &Batch) -> Tensor<1> {
    let x: Tensor<3> = model.dropout.forward(model.norm.forward(embed(model, batch)));
    let x: Tensor<3> =
        model.encoder.forward(TransformerEncoderInput::new(x).mask_pad(batch.mask_pad.clone()));
    pooled_loss(model, x.mask_fill(batch.mask_pad.clone().unsqueeze_dim(2), 0.0), batch)
}

/// With the two changes that need no new kernel: the products are on matrices, and skip the padding.
pub fn unpadded_loss(model: &Classifier, batch: &Batch) -> Tensor<1> {
    let real: Tensor<1, Int> =
        batch.mask_pad.clone().bool_not().flatten::<1>(0, 1).argwhere().flatten(0, 1);
    let tokens = RealTokens { real, mask_pad: batch.mask_pad.clone() };
    let x: Tensor<2> = model.dropout.forward(model.norm.forward(tokens.rows(embed(model, batch))));
    let x: Tensor<2> = model.encoder.layers.iter().fold(x, |x, layer| encode(layer, x, &tokens));
    pooled_loss(model, tokens.padded(x), batch)
}

struct RealTokens {
    real: Tensor<1, Int>,
    mask_pad: Tensor<2, Bool>,
}

impl RealTokens {
    fn rows(&self, padded: Tensor<3>) -> Tensor<2> {
        padded.flatten::<2>(0, 1).select(0, self.real.clone())
    }

    fn padded(&self, rows: Tensor<2>) -> Tensor<3> {
        let ([batch, length], width) = (self.mask_pad.dims(), rows.dims()[1]);
        let zeros = Tensor::<2>::zeros([batch * length, width], &rows.device());
        zeros
            .select_assign(0, self.real.clone(), rows, IndexingUpdateOp::Add)
            .reshape([batch, length, width])
    }
}

fn encode(layer: &TransformerEncoderLayer, x: Tensor<2>, tokens: &RealTokens) -> Tensor<2> {
    let (mha, [batch, length]) = (&layer.mha, tokens.mask_pad.dims());
    let [query, key, value] = [&mha.query, &mha.key, &mha.value].map(|linear| {
        tokens
            .padded(linear.forward(x.clone()))
            .reshape([batch, length, mha.n_heads, mha.d_k])
            .swap_dims(1, 2)
    });
    let scores: Tensor<4> = query.matmul(key.transpose()) * (mha.d_k as f32).powf(-0.5);
    let scores: Tensor<4> =
        scores.mask_fill(tokens.mask_pad.clone().reshape([batch, 1, 1, length]), mha.min_float);
    let weights: Tensor<2> = mha.dropout.forward(softmax(scores.flatten::<2>(0, 2), 1));
    let context: Tensor<4> = weights.reshape([batch, mha.n_heads, length, length]).matmul(value);
    let context: Tensor<2> = mha.output.forward(tokens.rows(context.swap_dims(1, 2).flatten(2, 3)));
    let x: Tensor<2> = layer.norm_1.forward(x + layer.dropout.forward(context));
    layer.norm_2.forward(x.clone() + layer.dropout.forward(layer.pwff.forward(x)))
}

fn embed(model: &Classifier, batch: &Batch) -> Tensor<3> {
    let positions: Tensor<2> =
        model.position_embeddings.weight.val().narrow(0, 0, batch.ids.dims()[1]);
    let first_type: Tensor<2> = model.token_type_embeddings.weight.val().narrow(0, 0, 1);
    model.word_embeddings.forward(batch.ids.clone()) + (positions + first_type).unsqueeze()
}

/// `x` has zeros for the padding.
fn pooled_loss(model: &Classifier, x: Tensor<3>, batch: &Batch) -> Tensor<1> {
    let mean: Tensor<2> =
        x.sum_dim(1).squeeze_dim::<2>(1) / batch.mask_pad.clone().bool_not().float().sum_dim(1);
    -log_softmax(model.head.forward(mean), 1).gather(1, batch.labels.clone()).mean()
}
