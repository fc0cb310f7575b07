use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::LayerError;
use crate::layer::{layer, one_to_one};
use crate::plan::{ExpandDims, Rule};

/// The settings of an [`ExpandDimsLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"axes": [0, -1]}"#;
/// let config = ExpandDimsLayerConfig::new(vec![0, -1]);
/// assert_eq!(ExpandDimsLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpandDimsLayerConfig {
    axes: Vec<isize>,
}

impl ExpandDimsLayerConfig {
    /// `axes` are positions in the output, in any order. Negative ones count from its end.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// let layer = ExpandDimsLayerConfig::new(vec![0, -1]).init();
    /// assert_eq!(layer.output_shape([2, 3]), [1, 2, 3, 1]);
    /// ```
    pub fn new(axes: Vec<isize>) -> Self {
        Self { axes }
    }

    fn build(&self) -> Result<ExpandDimsLayer, LayerError> {
        Ok(ExpandDimsLayer {
            config: self.clone(),
            rule: ExpandDims(self.axes[..].into()).checked()?,
        })
    }
}

/// Adds axes of length 1, as NumPy's `expand_dims` does. It never copies.
///
/// # Shapes
///
/// - input: any shape
/// - output: the same, with a 1 at each of the named positions
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let mask = Tensor::<2, Bool>::from_data([[true, true, false]], &device);
/// let per_head: Tensor<4, Bool> = ExpandDimsLayerConfig::new(vec![1, 2]).init().forward(mask);
/// assert_eq!(per_head.dims(), [1, 1, 1, 3]);
/// ```
#[derive(Clone, Debug)]
pub struct ExpandDimsLayer {
    pub(crate) config: ExpandDimsLayerConfig,
    pub(crate) rule: ExpandDims,
}

layer!(ExpandDimsLayerConfig => ExpandDimsLayer, "ExpandDimsLayerConfig::new(vec![0, -1])");
one_to_one! {
    ExpandDimsLayer [D, D2] -> D2,
    "ExpandDimsLayerConfig::new(vec![0, -1])", 2 "[2, 3]" => 4 "[1, 2, 3, 1]"
}
