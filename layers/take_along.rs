use crate::layer::prelude::*;

/// Picks an element for each index along one axis, as NumPy's `take_along_axis` does. That is
/// PyTorch's `gather` and ONNX's GatherElements, with broadcasting on the other axes.
///
/// Negative indices count from the end. One out of range is treated as by
/// [`TakeLayer`](crate::TakeLayer).
///
/// # Shapes
///
/// - input: `[..., len, ...]`, and indices `[..., count, ...]` of the same rank
/// - output: `[..., count, ...]`, with the other axes broadcast
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let scores = Tensor::<2, Int>::from([[1, 2, 3], [4, 5, 6]]);
/// let picked = TakeAlongLayerConfig::new(1).init().forward(scores, Tensor::from([[-1], [0]]));
/// picked.into_data().assert_eq(&[[3], [4]].into(), false);
/// ```
#[doc(alias("gather", "take_along_axis", "take_along_dim"))]
#[derive(Clone, Debug)]
pub struct TakeAlongLayer {
    config: TakeAlongLayerConfig,
}

/// The settings of a [`TakeAlongLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TakeAlongLayerConfig {
    axis: isize,
}

impl TakeAlongLayerConfig {
    /// `axis` is the axis that the indices count along. A negative one counts from the end.
    pub fn new(axis: isize) -> Self {
        Self { axis }
    }
}

impl TakeAlongLayer {
    twins!(
        /// The elements of a float, int or bool tensor that the indices name.
        #[twin(try_forward, on_bad_index)]
        pub fn forward<const D: usize, K: Basic>(
            &self,
            input: Tensor<D, K>,
            indices: Tensor<D, Int>,
        ) -> Tensor<D, K> {
            run::take(&self.config, input, indices, on_bad_index)
        }

        /// The input's gradient, without a tape: each element gets the sum over its picks, added
        /// in f32 or wider.
        #[twin(try_backward, on_bad_index)]
        pub fn backward<const D: usize>(
            &self,
            grad_output: Tensor<D>,
            input_shape: impl AsRef<[usize]>,
            indices: Tensor<D, Int>,
        ) -> Tensor<D> {
            let shape = input_shape.as_ref();
            run::take_gradient(&self.config, grad_output, shape, indices, on_bad_index)
        }
    );
}

impl Rule for TakeAlongLayerConfig {
    fn settings(&self) -> String {
        format!("axis {}", self.axis)
    }
}

impl Plan for TakeAlongLayerConfig {
    type Op = ShapeOp;
    const ARITY: Arity = Arity::to_one(2);

    fn output_shape<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<PerAxis<L>, Cause> {
        Lookup::shape_along(self.axis, inputs)
    }

    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<ShapeOp, Cause> {
        Lookup::along(self.axis, inputs).map(ShapeOp::Take)
    }
}

twins!(
    /// NumPy's `take_along_axis`: an element for each index, as [`TakeAlongLayer`] describes.
    #[doc(alias("gather", "take_along_axis", "take_along_dim"))]
    #[twin(try_take_along, on_bad_index)]
    pub fn take_along<const D: usize, K: Basic>(
        input: Tensor<D, K>,
        axis: isize,
        indices: Tensor<D, Int>,
    ) -> Tensor<D, K> {
        run::take(&TakeAlongLayerConfig { axis }, input, indices, on_bad_index)
    }
);

layer!(TakeAlongLayerConfig => TakeAlongLayer, TwoToOne);
