use alloc::{string::String, vec::Vec};

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::module;
use crate::ops::{TensorList, lists, typed};
use crate::pattern::packing;
use crate::plan::Pack;

/// The settings of a [`PackLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"pattern": "b * d"}"#;
/// let config = PackLayerConfig::new("b * d");
/// assert_eq!(PackLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackLayerConfig {
    pattern: String,
}

impl PackLayerConfig {
    /// A pattern has names for the axes that the inputs share, and one `*` for the others.
    pub fn new(pattern: &str) -> Self {
        Self { pattern: pattern.into() }
    }

    /// The pattern.
    pub fn pattern(&self) -> &str {
        &self.pattern
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> PackLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<PackLayer, LayerError> {
        let rule = packing("PackLayer", &self.pattern)?;
        Ok(PackLayer { config: self.clone(), rule })
    }
}

/// Joins tensors of different ranks in one pass, as einops' `pack` does.
///
/// # Shapes
///
/// - inputs: the named axes, with any number of others in place of the `*`
/// - output: the named axes, with one in place of the `*` that holds all of those
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let class = Tensor::<2>::zeros([8, 64], &device);
/// let patches = Tensor::<4>::zeros([8, 14, 14, 64], &device);
/// let (tokens, shapes) = PackLayerConfig::new("b * d").init().forward((class, patches));
/// assert_eq!((tokens.dims(), shapes), ([8, 197, 64], vec![vec![], vec![14, 14]]));
/// ```
#[derive(Clone, Debug)]
pub struct PackLayer {
    config: PackLayerConfig,
    pub(crate) rule: Pack,
}

impl PackLayer {
    /// The packed tensor, and what the `*` stood for in each input.
    ///
    /// # Panics
    /// Where [`Self::try_forward`] returns an error.
    #[track_caller]
    pub fn forward<const D: usize, K: Basic>(
        &self,
        inputs: impl TensorList<K>,
    ) -> (Tensor<D, K>, Vec<Vec<usize>>) {
        or_panic(self.try_forward(inputs))
    }

    /// [`Self::forward`], with an error in place of a panic.
    pub fn try_forward<const D: usize, K: Basic>(
        &self,
        inputs: impl TensorList<K>,
    ) -> Result<(Tensor<D, K>, Vec<Vec<usize>>), LayerError> {
        lists::pack(&self.rule, inputs)
    }

    /// The inputs' gradients, for callers who keep no tape.
    /// Each is a view of its input's range of the output's gradient.
    ///
    /// # Panics
    /// Where [`Self::try_backward`] returns an error.
    #[track_caller]
    pub fn backward<const D: usize, L: TensorList>(
        &self,
        grad_output: Tensor<D>,
        input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
    ) -> L {
        or_panic(self.try_backward(grad_output, input_shapes))
    }

    /// [`Self::backward`], with an error in place of a panic.
    pub fn try_backward<const D: usize, L: TensorList>(
        &self,
        grad_output: Tensor<D>,
        input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
    ) -> Result<L, LayerError> {
        lists::pack_gradient(&self.rule, grad_output, input_shapes)
    }

    /// The output's shape, without any data.
    ///
    /// # Panics
    /// Where [`Self::try_output_shape`] returns an error.
    #[track_caller]
    pub fn output_shape(
        &self,
        input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
    ) -> Vec<usize> {
        or_panic(self.try_output_shape(input_shapes))
    }

    /// [`Self::output_shape`], with an error in place of a panic.
    pub fn try_output_shape(
        &self,
        input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
    ) -> Result<Vec<usize>, LayerError> {
        typed::output_shape(&self.rule, input_shapes)
    }
}

module!(PackLayerConfig => PackLayer);
