use alloc::vec::Vec;

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::{module, saved::Number};
use crate::ops::typed;
use crate::plan::{self, Pad, Padding, Rule};

/// The settings of a [`PadLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"widths": {"pairs": [[1, 2]]}, "padding": {"constant": "-inf"}}"#;
/// let config = PadLayerConfig::new(vec![(1, 2)], Padding::Constant(f64::NEG_INFINITY));
/// assert_eq!(PadLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PadLayerConfig {
    widths: Widths,
    padding: Mode,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Widths {
    Pairs(Vec<(isize, isize)>),
    ToMultiple(Vec<usize>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Constant(Number),
    Reflect,
    Symmetric,
    Edge,
    Circular,
}

impl From<Padding> for Mode {
    fn from(padding: Padding) -> Self {
        match padding {
            Padding::Constant(value) => Self::Constant(Number(value)),
            Padding::Reflect => Self::Reflect,
            Padding::Symmetric => Self::Symmetric,
            Padding::Edge => Self::Edge,
            Padding::Circular => Self::Circular,
        }
    }
}

impl PadLayerConfig {
    /// `widths` are (before, after) for the last axes, in axis order, as in Burn's `pad`.
    pub fn new(widths: Vec<(isize, isize)>, padding: Padding) -> Self {
        Self { widths: Widths::Pairs(widths), padding: padding.into() }
    }

    /// Pads the ends of the last axes, until their lengths are multiples of these.
    pub fn to_multiple(multiples: Vec<usize>, padding: Padding) -> Self {
        Self { widths: Widths::ToMultiple(multiples), padding: padding.into() }
    }

    /// The widths, if the config came from [`Self::new`].
    pub fn widths(&self) -> Option<&[(isize, isize)]> {
        if let Widths::Pairs(pairs) = &self.widths { Some(pairs) } else { None }
    }

    /// The multiples, if the config came from [`Self::to_multiple`].
    pub fn multiples(&self) -> Option<&[usize]> {
        if let Widths::ToMultiple(multiples) = &self.widths { Some(multiples) } else { None }
    }

    /// What goes beyond the tensor's ends.
    pub fn padding(&self) -> Padding {
        match self.padding {
            Mode::Constant(Number(value)) => Padding::Constant(value),
            Mode::Reflect => Padding::Reflect,
            Mode::Symmetric => Padding::Symmetric,
            Mode::Edge => Padding::Edge,
            Mode::Circular => Padding::Circular,
        }
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> PadLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<PadLayer, LayerError> {
        let widths = match &self.widths {
            Widths::Pairs(pairs) => plan::Widths::Given(pairs[..].into()),
            Widths::ToMultiple(multiples) => plan::Widths::ToMultiple(multiples[..].into()),
        };
        let rule = Pad { widths, padding: self.padding() }.checked()?;
        Ok(PadLayer { config: self.clone(), rule })
    }
}

/// Pads or crops the last axes in one pass, as NumPy's `pad` does.
///
/// A width may exceed its axis. A negative width crops first, as in ONNX; with a constant, a crop
/// may also eat into the other side's padding. Only a constant can pad an empty axis.
///
/// # Shapes
///
/// - input: `[..., len, ...]`
/// - output: `[..., before + len + after, ...]`
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let border = PadLayerConfig::new(vec![(3, 3), (3, 3)], Padding::Reflect).init();
/// assert_eq!(border.forward(Tensor::<4>::zeros([1, 3, 8, 8], &device)).dims(), [1, 3, 14, 14]);
/// ```
#[derive(Clone, Debug)]
pub struct PadLayer {
    config: PadLayerConfig,
    pub(crate) rule: Pad,
}

impl PadLayer {
    /// Pads a float, int or bool tensor.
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
    /// Each element gets the sum over the places where the output shows it.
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

module!(PadLayerConfig => PadLayer);
