use alloc::vec::Vec;

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::module;
use crate::ops::{SliceRanges, typed};
use crate::plan::{Bounds, OnnxBounds, Rule, Slice};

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
    form: Form,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Form {
    Ranges(Vec<Range>),
    Onnx(Lists),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Range {
    start: i64,
    end: Option<i64>,
    step: i64,
}

impl Default for Range {
    fn default() -> Self {
        Self { start: 0, end: None, step: 1 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Lists {
    starts: Vec<i64>,
    ends: Vec<i64>,
    #[serde(default)]
    axes: Vec<i64>,
    #[serde(default)]
    steps: Vec<i64>,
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
        let saved = |Bounds { start, end, step }| Range { start, end, step };
        Self { form: Form::Ranges(crate::ops::bounds(ranges).into_iter().map(saved).collect()) }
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
        let [starts, ends, axes, steps] = [starts, ends, axes, steps].map(Vec::from);
        Self { form: Form::Onnx(Lists { starts, ends, axes, steps }) }
    }

    /// The start, end and step on each axis, if the config came from [`Self::ranges`].
    pub fn as_ranges(&self) -> Option<Vec<(i64, Option<i64>, i64)>> {
        let Form::Ranges(ranges) = &self.form else { return None };
        Some(ranges.iter().map(|range| (range.start, range.end, range.step)).collect())
    }

    /// The starts, ends, axes and steps, if the config came from [`Self::onnx`].
    pub fn as_onnx(&self) -> Option<[&[i64]; 4]> {
        let Form::Onnx(Lists { starts, ends, axes, steps }) = &self.form else { return None };
        Some([starts, ends, axes, steps])
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> SliceLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<SliceLayer, LayerError> {
        let bounds = |&Range { start, end, step }| Bounds { start, end, step };
        let rule = match &self.form {
            Form::Ranges(ranges) => Slice::Ranges(ranges.iter().map(bounds).collect()),
            Form::Onnx(Lists { starts, ends, axes, steps }) => {
                Slice::Onnx(OnnxBounds::new(starts, ends, axes, steps))
            }
        };
        Ok(SliceLayer { config: self.clone(), rule: rule.checked()? })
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
    config: SliceLayerConfig,
    pub(crate) rule: Slice,
}

impl SliceLayer {
    /// Selects the ranges of a float, int or bool tensor.
    ///
    /// # Panics
    /// Where [`Self::try_forward`] returns an error.
    #[track_caller]
    pub fn forward<const D: usize, K: Basic>(&self, input: Tensor<D, K>) -> Tensor<D, K> {
        or_panic(self.try_forward(input))
    }

    /// [`Self::forward`], with an error in place of a panic.
    pub fn try_forward<const D: usize, K: Basic>(
        &self,
        input: Tensor<D, K>,
    ) -> Result<Tensor<D, K>, LayerError> {
        typed::transform(&self.rule, input)
    }

    /// The input's gradient, for callers who keep no tape.
    /// It has the output's gradient at the selected indices, and zeros elsewhere.
    ///
    /// # Panics
    /// Where [`Self::try_backward`] returns an error.
    #[track_caller]
    pub fn backward<const D: usize>(
        &self,
        grad_output: Tensor<D>,
        input_shape: impl AsRef<[usize]>,
    ) -> Tensor<D> {
        or_panic(self.try_backward(grad_output, input_shape))
    }

    /// [`Self::backward`], with an error in place of a panic.
    pub fn try_backward<const D: usize>(
        &self,
        grad_output: Tensor<D>,
        input_shape: impl AsRef<[usize]>,
    ) -> Result<Tensor<D>, LayerError> {
        typed::gradient(&self.rule, grad_output, &[input_shape.as_ref()], None)
    }

    /// The output's shape, without any data.
    ///
    /// # Panics
    /// Where [`Self::try_output_shape`] returns an error.
    #[track_caller]
    pub fn output_shape(&self, input_shape: impl AsRef<[usize]>) -> Vec<usize> {
        or_panic(self.try_output_shape(input_shape))
    }

    /// [`Self::output_shape`], with an error in place of a panic.
    pub fn try_output_shape(
        &self,
        input_shape: impl AsRef<[usize]>,
    ) -> Result<Vec<usize>, LayerError> {
        typed::output_shape(&self.rule, [input_shape])
    }
}

module!(SliceLayerConfig => SliceLayer);
