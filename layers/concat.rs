use crate::layer::prelude::*;

/// Joins tensors along an axis, as NumPy's `concatenate` does: one allocation, and each byte
/// written once, straight from strided inputs.
///
/// # Shapes
///
/// - inputs: `[..., len, ...]`, equal on every other axis
/// - output: `[..., the sum of the lengths, ...]`
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let (left, right) = (Tensor::<2, Int>::from([[1, 2], [4, 5]]), Tensor::from([[3], [6]]));
/// let joined = ConcatLayerConfig::new(1).init().forward([left, right]);
/// joined.into_data().assert_eq(&[[1, 2, 3], [4, 5, 6]].into(), false);
/// ```
#[doc(alias("cat", "concatenate"))]
#[derive(Clone, Debug)]
pub struct ConcatLayer {
    config: ConcatLayerConfig,
}

/// The settings of a [`ConcatLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConcatLayerConfig {
    axis: isize,
    #[serde(default)]
    dtype: Option<FloatDType>,
}

impl ConcatLayerConfig {
    /// `axis` is the axis to join along. A negative one counts from the end.
    pub fn new(axis: isize) -> Self {
        Self { axis, dtype: None }
    }

    /// Names the output's dtype. Float inputs of any dtypes are then converted during the
    /// copy, rounded as `Tensor::cast` rounds, and each gets its gradient in its own dtype.
    pub fn with_dtype(self, dtype: impl Into<Option<FloatDType>>) -> Self {
        Self { dtype: dtype.into(), ..self }
    }
}

impl ConcatLayer {
    twins!(
        /// Joins float, int or bool tensors along the axis, in one kernel.
        #[twin(try_forward)]
        pub fn forward<const D: usize, K: Basic>(
            &self,
            inputs: impl IntoIterator<Item = Tensor<D, K>>,
        ) -> Tensor<D, K> {
            run::join(&self.config, inputs)
        }

        /// The inputs' gradients, without a tape: each is a view of its range of the output's.
        #[twin(try_backward)]
        pub fn backward<const D: usize>(
            &self,
            grad_output: Tensor<D>,
            input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
        ) -> Vec<Tensor<D>> {
            run::join_gradient(&self.config, grad_output, input_shapes, None)
        }

        /// [`Self::backward`] for inputs that were converted: each gradient gets its input's dtype.
        #[twin(try_backward_as)]
        pub fn backward_as<const D: usize>(
            &self,
            grad_output: Tensor<D>,
            input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
            input_dtypes: &[DType],
        ) -> Vec<Tensor<D>> {
            run::join_gradient(&self.config, grad_output, input_shapes, Some(input_dtypes))
        }
    );
}

impl Rule for ConcatLayerConfig {
    fn settings(&self) -> String {
        format!("axis {}", self.axis)
    }

    fn output_dtype(&self) -> Option<DType> {
        self.dtype.map(Into::into)
    }
}

impl Plan for ConcatLayerConfig {
    type Op = ShapeOp;
    const ARITY: Arity = Arity::ManyToOne;

    fn output_shape<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<PerAxis<L>, Cause> {
        let axis = resolve_axis(self.axis, inputs[0].len())?;
        joined_shape(inputs, Some(axis))
    }

    #[inline]
    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<ShapeOp, Cause> {
        let axis = resolve_axis(self.axis, inputs[0].len())?;
        let shape = joined_shape(inputs, Some(axis))?;
        let lens = inputs.iter().map(|input| input[axis]);
        join(&inputs[0], Partition::of_lengths(shape, axis, lens))
    }
}

twins!(
    /// Joins tensors along an axis, as [`ConcatLayer`] does.
    #[doc(alias("cat", "concatenate"))]
    #[twin(try_concat)]
    pub fn concat<const D: usize, K: Basic>(
        inputs: impl IntoIterator<Item = Tensor<D, K>>,
        axis: isize,
    ) -> Tensor<D, K> {
        run::join(&ConcatLayerConfig::new(axis), inputs)
    }

    /// Joins float tensors along an axis, and converts them to `dtype` in the same kernel.
    #[twin(try_concat_as)]
    pub fn concat_as<const D: usize>(
        inputs: impl IntoIterator<Item = Tensor<D>>,
        axis: isize,
        dtype: FloatDType,
    ) -> Tensor<D> {
        run::join(&ConcatLayerConfig { axis, dtype: Some(dtype) }, inputs)
    }
);

layer!(ConcatLayerConfig => ConcatLayer, ManyToOne);
