use alloc::{string::String, vec::Vec};

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::module;
use crate::ops::{TensorList, lists, typed};
use crate::pattern::packing;
use crate::plan::{Rule, Unpack};

/// The settings of an [`UnpackLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"pattern": "b * d", "shapes": [[], [14, -1]]}"#;
/// let config = UnpackLayerConfig::new("b * d", vec![vec![], vec![14, -1]]);
/// assert_eq!(UnpackLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnpackLayerConfig {
    pattern: String,
    shapes: Vec<Vec<isize>>,
}

impl UnpackLayerConfig {
    /// The pattern is as for [`PackLayer`](crate::PackLayer), and `shapes` say what its `*` stands
    /// for in each piece. One length among them all may be -1, to be inferred.
    pub fn new(pattern: &str, shapes: Vec<Vec<isize>>) -> Self {
        Self { pattern: pattern.into(), shapes }
    }

    /// The pattern.
    pub fn pattern(&self) -> &str {
        &self.pattern
    }

    /// What the `*` stands for in each piece.
    pub fn shapes(&self) -> &[Vec<isize>] {
        &self.shapes
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> UnpackLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<UnpackLayer, LayerError> {
        let rule =
            Unpack { pack: packing("UnpackLayer", &self.pattern)?, shapes: self.shapes.clone() }
                .checked()?;
        Ok(UnpackLayer { config: self.clone(), rule })
    }
}

/// Cuts a tensor into views of different ranks, as einops' `unpack` does.
///
/// # Shapes
///
/// - input: the named axes, with one in place of the `*`
/// - outputs: the named axes, with one of the shapes in place of the `*`
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let layer = UnpackLayerConfig::new("b * d", vec![vec![], vec![14, -1]]).init();
/// let (class, patches): (Tensor<2>, Tensor<4>) =
///     layer.forward(Tensor::<3>::zeros([8, 197, 64], &device));
/// assert_eq!((class.dims(), patches.dims()), ([8, 64], [8, 14, 14, 64]));
/// ```
#[derive(Clone, Debug)]
pub struct UnpackLayer {
    config: UnpackLayerConfig,
    pub(crate) rule: Unpack,
}

impl UnpackLayer {
    /// The pieces of a float, int or bool tensor. Empty ones keep their places.
    ///
    /// # Panics
    /// Where [`Self::try_forward`] returns an error.
    #[track_caller]
    pub fn forward<const D: usize, K: Basic, L: TensorList<K>>(&self, input: Tensor<D, K>) -> L {
        or_panic(self.try_forward(input))
    }

    /// [`Self::forward`], with an error in place of a panic.
    pub fn try_forward<const D: usize, K: Basic, L: TensorList<K>>(
        &self,
        input: Tensor<D, K>,
    ) -> Result<L, LayerError> {
        lists::unpack(&self.rule, input)
    }

    /// The input's gradient, for callers who keep no tape.
    /// It packs the pieces' gradients in one pass.
    ///
    /// # Panics
    /// Where [`Self::try_backward`] returns an error.
    #[track_caller]
    pub fn backward<const D: usize>(
        &self,
        grad_outputs: impl TensorList,
        input_shape: impl AsRef<[usize]>,
    ) -> Tensor<D> {
        or_panic(self.try_backward(grad_outputs, input_shape))
    }

    /// [`Self::backward`], with an error in place of a panic.
    pub fn try_backward<const D: usize>(
        &self,
        grad_outputs: impl TensorList,
        input_shape: impl AsRef<[usize]>,
    ) -> Result<Tensor<D>, LayerError> {
        lists::unpack_gradient(&self.rule, grad_outputs, input_shape.as_ref())
    }

    /// The pieces' shapes, without any data.
    ///
    /// # Panics
    /// Where [`Self::try_output_shapes`] returns an error.
    #[track_caller]
    pub fn output_shapes(&self, input_shape: impl AsRef<[usize]>) -> Vec<Vec<usize>> {
        or_panic(self.try_output_shapes(input_shape))
    }

    /// [`Self::output_shapes`], with an error in place of a panic.
    pub fn try_output_shapes(
        &self,
        input_shape: impl AsRef<[usize]>,
    ) -> Result<Vec<Vec<usize>>, LayerError> {
        typed::output_shapes(&self.rule, input_shape.as_ref())
    }
}

module!(UnpackLayerConfig => UnpackLayer);
