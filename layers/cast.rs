use crate::layer::prelude::*;

/// Converts floats to another dtype, bit for bit as `Tensor::cast` does, in one threaded kernel
/// from any layout.
///
/// # Shapes
///
/// - input: any
/// - output: the same
///
/// ```
/// # use burn::{prelude::*, tensor::FloatDType};
/// # use burn_shape_layers::prelude::*;
/// let halves = CastLayerConfig::new(FloatDType::F16).init().forward(Tensor::<1>::from([0.5, 2049.0]));
/// assert_eq!(halves.into_data().iter::<f32>().collect::<Vec<_>>(), [0.5, 2048.0]);
/// ```
#[doc(alias("astype", "to"))]
#[derive(Clone, Debug)]
pub struct CastLayer {
    config: CastLayerConfig,
}

/// The settings of a [`CastLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CastLayerConfig {
    dtype: FloatDType,
}

impl CastLayerConfig {
    /// `dtype` is the output's.
    pub fn new(dtype: FloatDType) -> Self {
        Self { dtype }
    }
}

impl CastLayer {
    twins!(
        /// Converts a float tensor.
        #[twin(try_forward)]
        pub fn forward<const D: usize>(&self, input: Tensor<D>) -> Tensor<D> {
            run::transform(&self.config, input)
        }

        /// The input's gradient, without a tape: the output's, in the input's dtype.
        #[twin(try_backward)]
        pub fn backward<const D: usize>(
            &self,
            grad_output: Tensor<D>,
            input_dtype: FloatDType,
        ) -> Tensor<D> {
            run::transform(&CastLayerConfig::new(input_dtype), grad_output)
        }
    );
}

impl Rule for CastLayerConfig {
    fn settings(&self) -> String {
        String::new()
    }

    fn output_dtype(&self) -> Option<DType> {
        Some(self.dtype.into())
    }
}

impl OneToOne for CastLayerConfig {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        Ok(L::list(input))
    }

    fn transform(&self, _: &[usize], output: Dims) -> Result<ShapeOp, Cause> {
        Ok(ShapeOp::Dense(output))
    }
}

twins!(
    /// Converts floats to `dtype`, as [`CastLayer`] does.
    #[doc(alias("astype", "to"))]
    #[twin(try_cast)]
    pub fn cast<const D: usize>(input: Tensor<D>, dtype: FloatDType) -> Tensor<D> {
        run::transform(&CastLayerConfig { dtype }, input)
    }
);

layer!(CastLayerConfig => CastLayer, OneToOne);
