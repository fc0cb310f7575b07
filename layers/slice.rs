use serde::{Deserialize, Serialize};

use crate::LayerError;
use crate::layer::{layer, one_to_one};
use crate::ops::{SliceRanges, slice_rule};
use crate::plan::{OnnxBounds, Rule, Slice};

/// The settings of a [`SliceLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"ranges": [{}, {"start": 1, "end": -1, "step": 2}]}"#;
/// let config = SliceLayerConfig::ranges(s![.., 1..-1;2]);
/// assert_eq!(SliceLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SliceLayerConfig {
    rule: Slice,
}

impl SliceLayerConfig {
    /// Selects exactly what `Tensor::slice` selects by the same ranges: a negative step
    /// reverses `start..end`, and axes without a range stay whole.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// # use burn::prelude::*;
    /// let layer = SliceLayerConfig::ranges(s![.., 2..;2]).init();
    /// assert_eq!(layer.output_shape([4, 10, 3]), [4, 4, 3]);
    /// ```
    pub fn ranges(ranges: impl SliceRanges) -> Self {
        Self { rule: slice_rule(ranges) }
    }

    /// Selects Python's `start:end:step` on the named axes, as ONNX's Slice does: bounds
    /// clamp, and a negative step walks down from `start`. Empty `axes` means the first axes,
    /// and empty `steps` means steps of 1.
    ///
    /// ```
    /// # use burn_shape_layers::prelude::*;
    /// # use burn::prelude::*;
    /// let layer = SliceLayerConfig::onnx(&[8], &[2], &[0], &[-2]).init();
    /// let picked = layer.forward(Tensor::<1, Int>::arange(0..10, &Device::default()));
    /// assert_eq!(picked.into_data().iter::<i64>().collect::<Vec<_>>(), [8, 6, 4]);
    /// ```
    pub fn onnx(starts: &[i64], ends: &[i64], axes: &[i64], steps: &[i64]) -> Self {
        Self { rule: Slice::Onnx(OnnxBounds::new(starts, ends, axes, steps)) }
    }

    fn build(&self) -> Result<SliceLayer, LayerError> {
        Ok(SliceLayer { config: self.clone(), rule: self.rule.clone().checked()? })
    }
}

/// Selects evenly spaced indices on each axis, and keeps the rank.
///
/// On the CPU the result is a view, which keeps the whole input alive until
/// [`ops::contiguous`](crate::ops::contiguous) copies it out.
///
/// # Shapes
///
/// - input: any shape that has the sliced axes
/// - output: the number of selected indices on each axis, which may be 0
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let tokens = Tensor::<3>::zeros([8, 197, 64], &device);
/// let patches = SliceLayerConfig::ranges(s![.., 1..]).init().forward(tokens);
/// assert_eq!(patches.dims(), [8, 196, 64]);
/// ```
#[derive(Clone, Debug)]
pub struct SliceLayer {
    pub(crate) config: SliceLayerConfig,
    pub(crate) rule: Slice,
}

layer!(SliceLayerConfig => SliceLayer, "SliceLayerConfig::ranges(s![.., 1..])");
one_to_one! {
    SliceLayer [D] -> D,
    "SliceLayerConfig::ranges(s![.., 1..])", 2 "[8, 5]" => 2 "[8, 4]"
}
