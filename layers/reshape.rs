use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::LayerError;
use crate::layer::{layer, one_to_one};
use crate::plan::{Reshape, Rule};

/// The settings of a [`ReshapeLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"shape": [0, -1]}"#;
/// let config = ReshapeLayerConfig::new(vec![0, -1]);
/// assert_eq!(ReshapeLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReshapeLayerConfig {
    shape: Vec<isize>,
    #[serde(default)]
    allow_zero: bool,
}

impl ReshapeLayerConfig {
    /// One `-1` in `shape` is inferred, and a `0` keeps the input's length on that axis.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = ReshapeLayerConfig::new(vec![0, -1, 4]).init();
    /// assert_eq!(layer.output_shape([8, 12]), [8, 3, 4]);
    /// ```
    pub fn new(shape: Vec<isize>) -> Self {
        Self { shape, allow_zero: false }
    }

    /// Makes a `0` in the shape a real length of 0, as ONNX's `allowzero` does.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = ReshapeLayerConfig::new(vec![4, 0]).with_allow_zero(true).init();
    /// assert_eq!(layer.output_shape([0, 4]), [4, 0]);
    /// ```
    pub fn with_allow_zero(self, allow_zero: bool) -> Self {
        Self { allow_zero, ..self }
    }

    fn build(&self) -> Result<ReshapeLayer, LayerError> {
        let rule = Reshape { target: self.shape[..].into(), allow_zero: self.allow_zero };
        Ok(ReshapeLayer { config: self.clone(), rule: rule.checked()? })
    }
}

/// Changes the shape and keeps the order of the elements, as ONNX's Reshape does.
///
/// The result is a view whenever the input's strides allow one, and otherwise one copy.
///
/// # Shapes
///
/// - input: any shape
/// - output: the configured shape, with as many elements
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let pixels = Tensor::<2>::zeros([8, 64], &device);
/// let images: Tensor<4> = ReshapeLayerConfig::new(vec![0, 1, 8, -1]).init().forward(pixels);
/// assert_eq!(images.dims(), [8, 1, 8, 8]);
/// ```
#[derive(Clone, Debug)]
pub struct ReshapeLayer {
    pub(crate) config: ReshapeLayerConfig,
    pub(crate) rule: Reshape,
}

layer!(ReshapeLayerConfig => ReshapeLayer, "ReshapeLayerConfig::new(vec![0, -1])");
one_to_one! {
    ReshapeLayer [D, D2] -> D2,
    "ReshapeLayerConfig::new(vec![0, -1])", 3 "[8, 3, 4]" => 2 "[8, 12]"
}
