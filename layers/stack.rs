use burn::tensor::DType;
use serde::{Deserialize, Serialize};

use crate::LayerError;
use crate::layer::{display_rule, layer, many_to_one};
use crate::plan::Stack;

/// The settings of a [`StackLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"axis": 1}"#;
/// assert_eq!(StackLayerConfig::load_binary(saved).unwrap(), StackLayerConfig::new(1));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StackLayerConfig {
    axis: isize,
}

impl StackLayerConfig {
    /// `axis` is the new axis' position in the output. A negative one counts from its end.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// assert_eq!(StackLayerConfig::new(-1).init().output_shape([[8], [8], [8]]), [8, 3]);
    /// ```
    pub fn new(axis: isize) -> Self {
        Self { axis }
    }

    fn build(&self) -> Result<StackLayer, LayerError> {
        Ok(StackLayer { config: self.clone(), rule: Stack(self.axis) })
    }
}

/// Joins tensors along a new axis in one pass, as NumPy's `stack` does.
///
/// # Shapes
///
/// - inputs: `n` tensors of one shape
/// - output: that shape, with `n` inserted at the axis
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let steps = (0..20).map(|_| Tensor::<2>::zeros([8, 64], &device));
/// let sequence: Tensor<3> = StackLayerConfig::new(1).init().forward(steps);
/// assert_eq!(sequence.dims(), [8, 20, 64]);
/// ```
#[derive(Clone, Debug)]
pub struct StackLayer {
    pub(crate) config: StackLayerConfig,
    pub(crate) rule: Stack,
}

impl StackLayer {
    fn dtype(&self) -> Option<DType> {
        None
    }
}

display_rule!(StackLayer);
layer!(StackLayerConfig => StackLayer, "StackLayerConfig::new(1)");
many_to_one! {
    StackLayer [D, D2] -> D2,
    "StackLayerConfig::new(1)", 2 "[8, 5]" => 3 "[8, 2, 5]"
}
