//! Takes the padding out of a batch, and puts it back.

use alloc::{format, vec::Vec};

use burn::backend::Dispatch;
use burn::tensor::{Bool, Int, Tensor, kind::Basic};

use super::check_axis;
use crate::backend::upload;
use crate::error::{Cause, LayerError};
use crate::layer::twins;
use crate::run::{self, BadIndex};
use crate::{PutAlongLayerConfig, TakeLayerConfig, Update, ops};

const NAME: &str = "Unpad";
/// No position is out of range, so a GPU need not be waited for to report one.
const IN_RANGE: BadIndex = BadIndex::NanIfFloat;

/// The real tokens of a padded batch as one matrix, so that no time goes into the padding.
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let unpad = Unpad::new(Tensor::<2, Bool>::from([[false, true], [false, false]]));
/// let tokens: Tensor<2> = unpad.forward(Tensor::<3>::from([[[1.0], [2.0]], [[3.0], [4.0]]]));
/// tokens.to_data().assert_eq(&[[1.0], [3.0], [4.0]].into(), false);
/// unpad.restore(tokens).into_data().assert_eq(&[[[1.0], [0.0]], [[3.0], [4.0]]].into(), false);
/// ```
#[doc(alias("unpad_input", "pack_padded_sequence"))]
#[derive(Clone, Debug)]
pub struct Unpad {
    /// The batch's size and length.
    shape: [usize; 2],
    /// Each real token's position among all, in ascending order.
    positions: Tensor<1, Int>,
}

impl Unpad {
    twins!(
        /// `mask_pad` is `[batch, length]`. As in Burn, true is padding, and may be anywhere in a row. This
        /// reads the mask back from its device, once.
        #[twin(try_new)]
        pub fn new(mask_pad: Tensor<2, Bool>) -> Self {
            let (shape, device) = (mask_pad.dims(), mask_pad.device().without_autodiff());
            let error = |cause: Cause| LayerError::new(NAME.into(), cause, None);
            let mut real: Vec<usize> = Vec::new();
            if !shape.contains(&0) {
                let mask = mask_pad
                    .try_into_data()
                    .map_err(|failure| error(Cause::Device { message: format!("{failure}") }))?;
                real.extend(
                    mask.iter::<bool>()
                        .enumerate()
                        .filter(|(_, is_padding)| !is_padding)
                        .map(|(at, _)| at),
                );
            }
            let positions = upload::<Dispatch>(&real, device.as_dispatch()).map_err(error)?;
            Ok(Self { shape, positions: Tensor::from_dispatch(positions) })
        }

        /// From `[batch, length, width]` to `[real tokens, width]`, in their order.
        #[twin(try_forward)]
        pub fn forward<K: Basic>(&self, input: Tensor<3, K>) -> Tensor<2, K> {
            let ([batch, length], width) = (self.shape, input.dims()[2]);
            check_axis((NAME, "an input for this mask"), &input, 0, &[batch])?;
            check_axis((NAME, "an input for this mask"), &input, 1, &[length])?;
            let rows: Tensor<2, K> = ops::try_reshape_to(input, [batch * length, width])?;
            run::take(&TakeLayerConfig::new(0), rows, self.positions.clone(), IN_RANGE)
        }

        /// From `[real tokens, width]` back to `[batch, length, width]`, with zeros for the padding.
        #[twin(try_restore)]
        pub fn restore<K: Basic>(&self, tokens: Tensor<2, K>) -> Tensor<3, K> {
            let ([batch, length], [count, width]) = (self.shape, tokens.dims());
            check_axis((NAME, "the tokens of this mask"), &tokens, 0, &self.positions.dims())?;
            let zeros =
                Tensor::<2, K>::zeros([batch * length, width], (&tokens.device(), tokens.dtype()));
            let positions: Tensor<2, Int> =
                ops::try_reshape_to(self.positions.clone(), [count, 1])?;
            let rows: Tensor<2, K> = run::write_values(
                &PutAlongLayerConfig::new(0, Update::Add),
                zeros,
                Some(positions),
                tokens,
                IN_RANGE,
            )?;
            ops::try_reshape_to(rows, [batch, length, width])
        }
    );
}
