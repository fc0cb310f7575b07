use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::LayerError;
use crate::layer::{layer, one_to_one};
use crate::plan::{Rule, Squeeze};

/// The settings of a [`SqueezeLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"axes": [-2, -1]}"#;
/// let config = SqueezeLayerConfig::new(vec![-2, -1]);
/// assert_eq!(SqueezeLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SqueezeLayerConfig {
    axes: Vec<isize>,
}

impl SqueezeLayerConfig {
    /// `axes` are the axes to drop. Negative ones count from the end.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = SqueezeLayerConfig::new(vec![-2, -1]).init();
    /// assert_eq!(layer.output_shape([8, 16, 1, 1]), [8, 16]);
    /// ```
    pub fn new(axes: Vec<isize>) -> Self {
        Self { axes }
    }

    fn build(&self) -> Result<SqueezeLayer, LayerError> {
        Ok(SqueezeLayer { config: self.clone(), rule: Squeeze(self.axes[..].into()).checked()? })
    }
}

/// Drops the named axes, which must have length 1. It never copies.
///
/// Other axes of length 1 stay, so a batch of one keeps its batch axis.
///
/// # Shapes
///
/// - input: any shape with a 1 on each named axis, and at least one other axis
/// - output: the same, without the named axes
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let pooled = Tensor::<4>::zeros([1, 16, 1, 1], &device);
/// let features: Tensor<2> = SqueezeLayerConfig::new(vec![2, 3]).init().forward(pooled);
/// assert_eq!(features.dims(), [1, 16]);
/// ```
#[derive(Clone, Debug)]
pub struct SqueezeLayer {
    pub(crate) config: SqueezeLayerConfig,
    pub(crate) rule: Squeeze,
}

layer!(SqueezeLayerConfig => SqueezeLayer, "SqueezeLayerConfig::new(vec![-2, -1])");
one_to_one! {
    SqueezeLayer [D, D2] -> D2,
    "SqueezeLayerConfig::new(vec![-2, -1])", 4 "[8, 16, 1, 1]" => 2 "[8, 16]"
}
