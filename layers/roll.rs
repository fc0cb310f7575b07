use alloc::vec::Vec;

use burn::tensor::{Tensor, kind::Basic};
use serde::{Deserialize, Serialize};

use crate::error::{LayerError, or_panic};
use crate::layer::module;
use crate::ops::typed;
use crate::plan::{Roll, Rule};

/// The settings of a [`RollLayer`].
///
/// ```
/// # use burn_shape_layers::prelude::*;
/// # use burn::prelude::*;
/// let saved = br#"{"shifts": [-3, -3], "axes": [1, 2]}"#;
/// let config = RollLayerConfig::new(vec![-3, -3], vec![1, 2]);
/// assert_eq!(RollLayerConfig::load_binary(saved).unwrap(), config);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RollLayerConfig {
    shifts: Vec<isize>,
    axes: Vec<isize>,
}

impl RollLayerConfig {
    /// One shift for each axis; a list of one goes with every entry of the other.
    pub fn new(shifts: Vec<isize>, axes: Vec<isize>) -> Self {
        Self { shifts, axes }
    }

    /// How far each axis is shifted towards its end.
    pub fn shifts(&self) -> &[isize] {
        &self.shifts
    }

    /// The axes to shift.
    pub fn axes(&self) -> &[isize] {
        &self.axes
    }

    /// Checks the settings and makes the layer.
    ///
    /// # Panics
    /// Where [`Self::try_init`] returns an error.
    #[track_caller]
    pub fn init(&self) -> RollLayer {
        or_panic(self.try_init())
    }

    /// [`Self::init`], with an error in place of a panic.
    pub fn try_init(&self) -> Result<RollLayer, LayerError> {
        let rule = Roll { shifts: self.shifts.clone(), axes: self.axes.clone() }.checked()?;
        Ok(RollLayer { config: self.clone(), rule })
    }
}

/// Shifts elements along axes in one pass, as NumPy's `roll` does: what leaves at one end comes
/// back at the other. A shift may exceed its axis, and the shifts of a repeated axis add up.
///
/// # Shapes
///
/// - input: any shape that has the axes
/// - output: the same
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let device = Device::default();
/// let rolled = RollLayerConfig::new(vec![1], vec![0]).init().forward(Tensor::arange(0..3, &device));
/// assert_eq!(rolled.into_data().iter::<i64>().collect::<Vec<_>>(), [2, 0, 1]);
/// ```
#[derive(Clone, Debug)]
pub struct RollLayer {
    config: RollLayerConfig,
    pub(crate) rule: Roll,
}

impl RollLayer {
    /// Rolls a float, int or bool tensor.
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
    /// It is the output's gradient, rolled back.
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

module!(RollLayerConfig => RollLayer);
