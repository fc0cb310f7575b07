use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::LayerError;
use crate::layer::{layer, one_to_one};
use crate::plan::{Permute, Rule};

/// The settings of a [`PermuteLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"axes": [0, 2, 1]}"#;
/// let config = PermuteLayerConfig::new(vec![0, 2, 1]);
/// assert_eq!(PermuteLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PermuteLayerConfig {
    axes: Vec<isize>,
}

impl PermuteLayerConfig {
    /// Axis `i` of the output is axis `axes[i]` of the input. Negative ones count from the end.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = PermuteLayerConfig::new(vec![0, 2, 1]).init();
    /// assert_eq!(layer.output_shape([8, 3, 5]), [8, 5, 3]);
    /// ```
    pub fn new(axes: Vec<isize>) -> Self {
        Self { axes }
    }

    fn build(&self) -> Result<PermuteLayer, LayerError> {
        Ok(PermuteLayer { config: self.clone(), rule: Permute(self.axes[..].into()).checked()? })
    }
}

/// Reorders the axes, as NumPy's `transpose` does.
///
/// The result is a view; [`ops::contiguous`](crate::ops::contiguous) moves its data.
///
/// # Shapes
///
/// - input: any shape with one axis for each entry of `axes`
/// - output: `[input[axes[0]], input[axes[1]], ...]`
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let images = Tensor::<4>::zeros([8, 3, 32, 32], &device);
/// let channels_last = PermuteLayerConfig::new(vec![0, 2, 3, 1]).init().forward(images);
/// assert_eq!(channels_last.dims(), [8, 32, 32, 3]);
/// ```
#[derive(Clone, Debug)]
pub struct PermuteLayer {
    pub(crate) config: PermuteLayerConfig,
    pub(crate) rule: Permute,
}

layer!(PermuteLayerConfig => PermuteLayer, "PermuteLayerConfig::new(vec![0, 2, 1])");
one_to_one! {
    PermuteLayer [D] -> D,
    "PermuteLayerConfig::new(vec![0, 2, 1])", 3 "[8, 3, 5]" => 3 "[8, 5, 3]"
}
