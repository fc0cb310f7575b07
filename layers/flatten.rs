use serde::{Deserialize, Serialize};

use crate::LayerError;
use crate::layer::{layer, one_to_one};
use crate::plan::Flatten;

/// The settings of a [`FlattenLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"start": 2}"#;
/// let config = FlattenLayerConfig::new().with_start(2);
/// assert_eq!(FlattenLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FlattenLayerConfig {
    start: isize,
    end: isize,
}

impl FlattenLayerConfig {
    /// Merges every axis but the first.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// assert_eq!(FlattenLayerConfig::new().init().output_shape([8, 3, 4]), [8, 12]);
    /// ```
    pub fn new() -> Self {
        Self { start: 1, end: -1 }
    }

    /// The first axis to merge; 1 by default.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// assert_eq!(FlattenLayerConfig::new().with_start(0).init().output_shape([8, 3]), [24]);
    /// ```
    pub fn with_start(self, start: isize) -> Self {
        Self { start, ..self }
    }

    /// The last axis to merge; -1 by default.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = FlattenLayerConfig::new().with_end(2).init();
    /// assert_eq!(layer.output_shape([8, 3, 4, 5]), [8, 12, 5]);
    /// ```
    pub fn with_end(self, end: isize) -> Self {
        Self { end, ..self }
    }

    fn build(&self) -> Result<FlattenLayer, LayerError> {
        Ok(FlattenLayer {
            config: self.clone(),
            rule: Flatten { start: self.start, end: self.end },
        })
    }
}

/// Merges a range of axes into one, as `torch.nn.Flatten` does.
///
/// The result is a view whenever the input's strides allow one, and otherwise one copy.
///
/// # Shapes
///
/// - input: `[..., start, ..., end, ...]`
/// - output: `[..., start * ... * end, ...]`
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let maps = Tensor::<4>::zeros([8, 16, 4, 4], &device);
/// let features: Tensor<2> = FlattenLayerConfig::new().init().forward(maps);
/// assert_eq!(features.dims(), [8, 256]);
/// ```
#[derive(Clone, Debug)]
pub struct FlattenLayer {
    pub(crate) config: FlattenLayerConfig,
    pub(crate) rule: Flatten,
}

impl Default for FlattenLayerConfig {
    fn default() -> Self {
        Self::new()
    }
}

layer!(FlattenLayerConfig => FlattenLayer, "FlattenLayerConfig::new()");
one_to_one! {
    FlattenLayer [D, D2] -> D2,
    "FlattenLayerConfig::new()", 3 "[8, 3, 4]" => 2 "[8, 12]"
}
