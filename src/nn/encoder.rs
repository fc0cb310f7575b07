//! `forward_fused` and `forward_unpadded` for `TransformerEncoder`.

use burn::nn::transformer::{TransformerEncoder, TransformerEncoderInput, TransformerEncoderLayer};
use burn::nn::{LayerNorm, Linear};
use burn::tensor::{Bool, Tensor};

use super::attention::{Masks, attend};
use super::formulas::{Product, layer_norm, probability};
use super::layers::{feed_forward, product};
use super::rows::{AllTokens, Rows};
use super::{Unpad, burn_is_faster, check_input};
use crate::error::{LayerError, or_panic};

const NAME: &str = "TransformerEncoder";

/// A faster `forward` for Burn's `TransformerEncoder`, with the promises of [`FusedForward`](crate::FusedForward).
///
/// ```
/// use burn::nn::transformer::{TransformerEncoderConfig, TransformerEncoderInput};
/// use burn::{prelude::*, tensor::Distribution};
/// use burn_shape_layers::prelude::*;
///
/// let encoder = TransformerEncoderConfig::new(16, 64, 4, 2).init(&Device::default());
/// let x = Tensor::<3>::random([2, 5, 16], Distribution::Default, &Device::default());
/// let stock = encoder.forward(TransformerEncoderInput::new(x.clone()));
/// assert!(encoder.forward_fused(x, None, None).all_close(stock, None, Some(1e-4)));
/// ```
pub trait FusedEncoder {
    /// The module's `forward`, with the arithmetic between two matrix products in one kernel.
    ///
    /// # Shapes
    ///
    /// - `input` and the output: `[batch, length, width]`
    /// - `mask_pad`: `[batch, length]`, true for padding
    /// - `mask_attn`: `[batch, length, length]`, true where a token may not see another
    ///
    /// # Panics
    /// Where `try_forward_fused` returns an error.
    #[track_caller]
    fn forward_fused(
        &self,
        input: Tensor<3>,
        mask_pad: Option<Tensor<2, Bool>>,
        mask_attn: Option<Tensor<3, Bool>>,
    ) -> Tensor<3> {
        or_panic(self.try_forward_fused(input, mask_pad, mask_attn))
    }

    /// `forward_fused`, with an error in place of a panic.
    fn try_forward_fused(
        &self,
        input: Tensor<3>,
        mask_pad: Option<Tensor<2, Bool>>,
        mask_attn: Option<Tensor<3, Bool>>,
    ) -> Result<Tensor<3>, LayerError>;

    /// `forward_fused`, in which all but attention runs on the real tokens alone. The padded positions
    /// come out as zeros. It reads the mask back from its device.
    ///
    /// # Panics
    /// Where `try_forward_unpadded` returns an error.
    #[track_caller]
    fn forward_unpadded(&self, input: Tensor<3>, mask_pad: Tensor<2, Bool>) -> Tensor<3> {
        or_panic(self.try_forward_unpadded(input, mask_pad))
    }

    /// `forward_unpadded`, with an error in place of a panic.
    fn try_forward_unpadded(
        &self,
        input: Tensor<3>,
        mask_pad: Tensor<2, Bool>,
    ) -> Result<Tensor<3>, LayerError>;
}

impl FusedEncoder for TransformerEncoder {
    fn try_forward_fused(
        &self,
        input: Tensor<3>,
        mask_pad: Option<Tensor<2, Bool>>,
        mask_attn: Option<Tensor<3, Bool>>,
    ) -> Result<Tensor<3>, LayerError> {
        let (masks, tokens) =
            (checked(self, &input, mask_pad, mask_attn)?, AllTokens(input.dims()));
        if burn_is_faster(self, &input) {
            let input = masks
                .padding
                .into_iter()
                .fold(TransformerEncoderInput::new(input), TransformerEncoderInput::mask_pad);
            return Ok(self.forward(
                masks.attention.into_iter().fold(input, TransformerEncoderInput::mask_attn),
            ));
        }
        encode(self, input, &tokens, &masks)
    }

    fn try_forward_unpadded(
        &self,
        input: Tensor<3>,
        mask_pad: Tensor<2, Bool>,
    ) -> Result<Tensor<3>, LayerError> {
        /// With a higher `min_float`, attention may give the padding some weight.
        const HIDES_PADDING: f64 = -1e3;
        let (masks, [batch, length, _]) =
            (checked(self, &input, Some(mask_pad.clone()), None)?, input.dims());
        // The mask may broadcast, which Burn's `expand` cannot do to a length of 0.
        let unpad = Unpad::try_new(match batch * length {
            0 => Tensor::empty([batch, length], &mask_pad.device()),
            _ => mask_pad.clone().expand([batch, length]),
        })?;
        if self.layers.iter().any(|layer| layer.mha.min_float > HIDES_PADDING) {
            return unpad.try_restore(unpad.try_forward(self.try_forward_fused(
                input,
                Some(mask_pad),
                None,
            )?)?);
        }
        encode(self, input, &unpad, &masks)
    }
}

fn checked(
    encoder: &TransformerEncoder,
    input: &Tensor<3>,
    mask_pad: Option<Tensor<2, Bool>>,
    mask_attn: Option<Tensor<3, Bool>>,
) -> Result<Masks, LayerError> {
    let [batch, length, _] = input.dims();
    encoder
        .layers
        .iter()
        .take(1)
        .try_for_each(|layer| check_input(NAME, input, &layer.mha.query.weight))?;
    Masks::checked(NAME, [batch, length, length], mask_pad, mask_attn)
}

fn encode(
    encoder: &TransformerEncoder,
    input: Tensor<3>,
    tokens: &impl Rows<3>,
    masks: &Masks,
) -> Result<Tensor<3>, LayerError> {
    let mut x: Tensor<2> = tokens.to_rows(input)?;
    for layer @ TransformerEncoderLayer { mha, pwff, norm_1, norm_2, norm_first, .. } in
        &encoder.layers
    {
        // Burn's two norms change places with `norm_first`.
        let [first, second]: [&LayerNorm; 2] =
            if *norm_first { [norm_2, norm_1] } else { [norm_1, norm_2] };
        x = residual_block(layer, first, x, |rows| {
            let projected =
                |linear: &Linear| tokens.to_batch(product(linear, rows.clone())?.finished()?);
            let inputs: [Tensor<3>; 3] =
                [projected(&mha.query)?, projected(&mha.key)?, projected(&mha.value)?];
            product(&mha.output, tokens.to_rows(attend(mha, inputs, masks)?.context)?)
        })?;
        x = residual_block(layer, second, x, |rows| feed_forward(pwff, rows, tokens))?;
    }
    tokens.to_batch(x)
}

/// `x + dropout(branch(x))`, with the norm before the branch or after the sum.
fn residual_block(
    layer: &TransformerEncoderLayer,
    norm: &LayerNorm,
    x: Tensor<2>,
    branch: impl FnOnce(Tensor<2>) -> Result<Product<2>, LayerError>,
) -> Result<Tensor<2>, LayerError> {
    let dropout: f64 = probability(&layer.dropout);
    match layer.norm_first {
        true => branch(layer_norm(x.clone(), norm.into())?)?.added_to(x, dropout, None),
        false => branch(x.clone())?.added_to(x, dropout, Some(norm.into())),
    }
}
