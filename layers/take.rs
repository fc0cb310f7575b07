use alloc::vec::Vec;

use burn::tensor::{Int, Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::module;
use crate::ops::{run::BadIndex, typed};
use crate::plan::Take;

/// The settings of a [`TakeLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"axis": 0}"#;
/// let config = TakeLayerConfig::new(0);
/// assert_eq!(TakeLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TakeLayerConfig {
    axis: isize,
}

impl TakeLayerConfig {
    /// `axis` is the axis that the indices count along. A negative one counts from the end.
    pub fn new(axis: isize) -> Self {
        Self { axis }
    }

    /// The axis that the indices count along.
    pub fn axis(&self) -> isize {
        self.axis
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> TakeLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<TakeLayer, LayerError> {
        let rule = Take(self.axis);
        Ok(TakeLayer { config: self.clone(), rule })
    }
}

/// Picks rows by index in one pass, as NumPy's `take` and ONNX's Gather do.
///
/// Negative indices count from the end, and one out of range is an error. A GPU must be waited
/// for to report it. So for floats there, [`Self::forward`] gives a row of NaNs instead, and the
/// gradient's first row is NaNs too; the `try_` calls wait.
///
/// # Shapes
///
/// - input: `[..., len, ...]`, and indices of any shape
/// - output: `[..., the axes of the indices, ...]`
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let table = Tensor::<2>::zeros([100, 16], &device);
/// let tokens = Tensor::<2, Int>::from_data([[5, -1, 5]], &device);
/// let rows: Tensor<3> = TakeLayerConfig::new(0).init().forward(table, tokens);
/// assert_eq!(rows.dims(), [1, 3, 16]);
/// ```
#[derive(Clone, Debug)]
pub struct TakeLayer {
    config: TakeLayerConfig,
    pub(crate) rule: Take,
}

impl TakeLayer {
    /// The rows of a float, int or bool tensor that the indices name.
    ///
    /// # Panics
    /// Where [`Self::try_forward`] returns an error.
    #[track_caller]
    pub fn forward<const D: usize, const DI: usize, const D2: usize, K: Basic>(
        &self,
        input: Tensor<D, K>,
        indices: Tensor<DI, Int>,
    ) -> Tensor<D2, K> {
        or_panic(typed::take(&self.rule, input, indices, BadIndex::NanIfFloat))
    }

    /// [`Self::forward`], with an error in place of a panic.
    pub fn try_forward<const D: usize, const DI: usize, const D2: usize, K: Basic>(
        &self,
        input: Tensor<D, K>,
        indices: Tensor<DI, Int>,
    ) -> Result<Tensor<D2, K>, LayerError> {
        typed::take(&self.rule, input, indices, BadIndex::Error)
    }

    /// The input's gradient, for callers who keep no tape.
    /// Each row gets the sum over its picks, added in their order, in f32 or wider.
    ///
    /// # Panics
    /// Where [`Self::try_backward`] returns an error.
    #[track_caller]
    pub fn backward<const D: usize, const DI: usize, const D2: usize>(
        &self,
        grad_output: Tensor<D2>,
        input_shape: impl AsRef<[usize]>,
        indices: Tensor<DI, Int>,
    ) -> Tensor<D> {
        let (shape, bad_index) = (input_shape.as_ref(), BadIndex::NanIfFloat);
        or_panic(typed::take_gradient(&self.rule, grad_output, shape, indices, bad_index))
    }

    /// [`Self::backward`], with an error in place of a panic.
    pub fn try_backward<const D: usize, const DI: usize, const D2: usize>(
        &self,
        grad_output: Tensor<D2>,
        input_shape: impl AsRef<[usize]>,
        indices: Tensor<DI, Int>,
    ) -> Result<Tensor<D>, LayerError> {
        typed::take_gradient(
            &self.rule,
            grad_output,
            input_shape.as_ref(),
            indices,
            BadIndex::Error,
        )
    }

    /// The output's shape, without any data.
    ///
    /// # Panics
    /// Where [`Self::try_output_shape`] returns an error.
    #[track_caller]
    pub fn output_shape(
        &self,
        input_shape: impl AsRef<[usize]>,
        indices_shape: impl AsRef<[usize]>,
    ) -> Vec<usize> {
        or_panic(self.try_output_shape(input_shape, indices_shape))
    }

    /// [`Self::output_shape`], with an error in place of a panic.
    pub fn try_output_shape(
        &self,
        input_shape: impl AsRef<[usize]>,
        indices_shape: impl AsRef<[usize]>,
    ) -> Result<Vec<usize>, LayerError> {
        typed::output_shape(&self.rule, [input_shape.as_ref(), indices_shape.as_ref()])
    }
}

module!(TakeLayerConfig => TakeLayer);
