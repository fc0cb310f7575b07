use serde::{Deserialize, Serialize};

use crate::LayerError;
use crate::layer::{layer, one_to_many};
use crate::plan::Unstack;

/// The settings of an [`UnstackLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"axis": 1}"#;
/// assert_eq!(UnstackLayerConfig::load_binary(saved).unwrap(), UnstackLayerConfig::new(1));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnstackLayerConfig {
    axis: isize,
}

impl UnstackLayerConfig {
    /// `axis` is the axis to step through. A negative one counts from the end.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// assert_eq!(UnstackLayerConfig::new(-1).init().output_shapes([8, 3]), [[8]; 3]);
    /// ```
    pub fn new(axis: isize) -> Self {
        Self { axis }
    }

    fn build(&self) -> Result<UnstackLayer, LayerError> {
        Ok(UnstackLayer { config: self.clone(), rule: Unstack(self.axis) })
    }
}

/// Gives one tensor for each index of an axis, as NumPy's `unstack` does.
///
/// The gradient takes one pass however many steps there are. The pieces share one entry on
/// the tape, so add their losses and call `backward()` once.
///
/// # Shapes
///
/// - input: `[..., n, ...]`, of rank 2 or more
/// - outputs: `n` tensors without that axis
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let sequence = Tensor::<3>::zeros([8, 20, 64], &device);
/// let steps: Vec<Tensor<2>> = UnstackLayerConfig::new(1).init().forward(sequence);
/// assert_eq!((steps.len(), steps[0].dims()), (20, [8, 64]));
/// ```
#[derive(Clone, Debug)]
pub struct UnstackLayer {
    pub(crate) config: UnstackLayerConfig,
    pub(crate) rule: Unstack,
}

layer!(UnstackLayerConfig => UnstackLayer, "UnstackLayerConfig::new(1)");
one_to_many! {
    UnstackLayer [D, D2] -> D2,
    "UnstackLayerConfig::new(1)", 3 "[8, 2, 5]" => 2 "[8, 5]"
}
