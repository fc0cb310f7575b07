//! `forward_fused` for `MultiHeadAttention`.

use burn::nn::attention::{MhaInput, MhaOutput, MultiHeadAttention};
use burn::tensor::{Bool, DType, Tensor};
use num_traits::Float;

use super::formulas::{AttentionSoftmax, probability};
use super::layers::project;
use super::matmul::matmul;
use super::{burn_is_faster, check_axis, check_input};
use crate::error::{LayerError, or_panic};
use crate::ops;

/// A faster `forward` for Burn's `MultiHeadAttention`, with the promises of [`FusedForward`](crate::FusedForward).
///
/// ```
/// use burn::{nn::attention::MultiHeadAttentionConfig, prelude::*};
/// use burn_shape_layers::prelude::*;
///
/// let attention = MultiHeadAttentionConfig::new(8, 2).init(&Device::default());
/// let x = Tensor::<3>::ones([1, 3, 8], &Device::default());
/// let is_padding = Tensor::<2, Bool>::from([[false, false, true]]);
/// let output = attention.forward_fused(x.clone(), x.clone(), x, Some(is_padding), None);
/// output.weights.slice(s![0, 0, 0]).into_data().assert_eq(&[[[[0.5, 0.5, 0.0]]]].into(), false);
/// ```
pub trait FusedAttention {
    /// The module's `forward`, with the scale, the masks, the softmax and the dropout in one kernel.
    ///
    /// # Shapes
    ///
    /// - `query`: `[batch, queries, width]`
    /// - `key` and `value`: `[batch, keys, width]`
    /// - `mask_pad`: `[batch, keys]`, true for padding
    /// - `mask_attn`: `[batch, queries, keys]`, true where a query may not see a key
    ///
    /// # Panics
    /// Where `try_forward_fused` returns an error.
    #[track_caller]
    fn forward_fused(
        &self,
        query: Tensor<3>,
        key: Tensor<3>,
        value: Tensor<3>,
        mask_pad: Option<Tensor<2, Bool>>,
        mask_attn: Option<Tensor<3, Bool>>,
    ) -> MhaOutput {
        or_panic(self.try_forward_fused(query, key, value, mask_pad, mask_attn))
    }

    /// `forward_fused`, with an error in place of a panic.
    fn try_forward_fused(
        &self,
        query: Tensor<3>,
        key: Tensor<3>,
        value: Tensor<3>,
        mask_pad: Option<Tensor<2, Bool>>,
        mask_attn: Option<Tensor<3, Bool>>,
    ) -> Result<MhaOutput, LayerError>;
}

impl FusedAttention for MultiHeadAttention {
    fn try_forward_fused(
        &self,
        query: Tensor<3>,
        key: Tensor<3>,
        value: Tensor<3>,
        mask_pad: Option<Tensor<2, Bool>>,
        mask_attn: Option<Tensor<3, Bool>>,
    ) -> Result<MhaOutput, LayerError> {
        const NAME: &str = "MultiHeadAttention";
        let ([batch, queries, _], keys) = (query.dims(), key.dims()[1]);
        let inputs = [(&self.query, query), (&self.key, key), (&self.value, value)];
        inputs.iter().try_for_each(|(linear, input)| check_input(NAME, input, &linear.weight))?;
        check_axis((NAME, "the key"), &inputs[1].1, 0, &[batch])?;
        check_axis((NAME, "the value"), &inputs[2].1, 0, &[batch])?;
        check_axis((NAME, "the value"), &inputs[2].1, 1, &[keys])?;
        let masks = Masks::checked(NAME, [batch, queries, keys], mask_pad, mask_attn)?;
        if inputs.iter().all(|(_, input)| burn_is_faster(self, input)) {
            let [query, key, value] = inputs.map(|(_, input)| input);
            let input = masks
                .padding
                .into_iter()
                .fold(MhaInput::new(query, key, value), MhaInput::mask_pad);
            return Ok(self.forward(masks.attention.into_iter().fold(input, MhaInput::mask_attn)));
        }
        let [query, key, value] = inputs.map(|(linear, input)| project(linear, input));
        let MhaOutput { weights, context } = attend(self, [query?, key?, value?], &masks)?;
        let context: Tensor<3> = project(&self.output, context)?;
        Ok(MhaOutput { weights, context })
    }
}

/// Masks that fit the scores. Each is true for the keys that it hides.
pub(super) struct Masks {
    pub padding: Option<Tensor<2, Bool>>,
    pub attention: Option<Tensor<3, Bool>>,
}

impl Masks {
    /// As in Burn, an axis of length 1 broadcasts.
    pub fn checked(
        layer: &str,
        lens @ [batch, _, keys]: [usize; 3],
        padding: Option<Tensor<2, Bool>>,
        attention: Option<Tensor<3, Bool>>,
    ) -> Result<Self, LayerError> {
        for (mask, (axis, len)) in padding.iter().cycle().zip([(0, batch), (1, keys)]) {
            check_axis((layer, "`mask_pad`"), mask, axis, &[len, 1])?;
        }
        for (mask, axis) in attention.iter().cycle().zip(0..3) {
            check_axis((layer, "`mask_attn`"), mask, axis, &[lens[axis], 1])?;
        }
        Ok(Self { padding, attention })
    }
}

/// Attention between its four linear layers. The inputs and the context are `[batch, tokens, width]`.
pub(super) fn attend(
    module: &MultiHeadAttention,
    inputs: [Tensor<3>; 3],
    masks: &Masks,
) -> Result<MhaOutput, LayerError> {
    let [batch, queries, _] = inputs[0].dims();
    let dtype: DType = inputs[0].dtype();
    let heads = |input: Tensor<3>, order: [isize; 4]| -> Result<Tensor<4>, LayerError> {
        let input: Tensor<3> =
            if input.dtype() == dtype { input } else { ops::try_cast(input, dtype.into())? };
        let shape: [usize; 4] = [batch, input.dims()[1], module.n_heads, module.d_k];
        ops::try_permute(ops::try_reshape_to(input, shape)?, &order)
    };
    let [query, key, value] = inputs;
    let scores: Tensor<4> =
        matmul(heads(query, [0, 2, 1, 3])?, heads(key, [0, 2, 3, 1])?, Tensor::matmul)?;
    let softmax = AttentionSoftmax {
        scale: 1.0 / f64::from(Float::sqrt(module.d_k as f32)),
        least: module.min_float,
        is_quiet: module.quiet_softmax,
        probability: probability(&module.dropout),
    };
    let padding =
        masks.padding.clone().map(|mask| ops::try_expand_dims(mask, &[1, 2])).transpose()?;
    let attention =
        masks.attention.clone().map(|mask| ops::try_expand_dims(mask, &[1])).transpose()?;
    let weights: Tensor<4> = softmax.weights(scores, [padding, attention])?;
    let context: Tensor<4> = matmul(weights.clone(), heads(value, [0, 2, 1, 3])?, Tensor::matmul)?;
    let context: Tensor<4> = ops::try_permute(context, &[0, 2, 1, 3])?;
    Ok(MhaOutput {
        weights,
        context: ops::try_reshape_to(context, [batch, queries, module.d_model])?,
    })
}
