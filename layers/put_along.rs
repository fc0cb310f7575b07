use crate::layer::prelude::*;

/// Replaces or adds to the elements that a [`TakeAlongLayer`](crate::TakeAlongLayer) would pick.
/// That is NumPy's `put_along_axis`, PyTorch's `scatter` and `scatter_add`, and ONNX's
/// ScatterElements. A tensor that something else holds is never changed.
///
/// An index out of range is an error. For floats on a GPU, [`Self::forward`] does not wait to
/// report it, and gives NaN at position 0 of the axis; the `try_` calls wait.
///
/// # Shapes
///
/// - input: `[..., len, ...]`, indices `[..., count, ...]` that broadcast with it on the other
///   axes, and values that broadcast to the shape of the picked elements, all of one rank
/// - output: the input's
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let (x, indices) = (Tensor::<1, Int>::from([1, 2, 3]), Tensor::from([0, -1, 0]));
/// let layer = PutAlongLayerConfig::new(0, Update::Add).init();
/// let sums = layer.forward(x, indices, Tensor::from([10, 20, 30]));
/// sums.into_data().assert_eq(&[41, 2, 23].into(), false);
/// ```
#[doc(alias("scatter", "scatter_add", "put_along_axis"))]
#[derive(Clone, Debug)]
pub struct PutAlongLayer {
    config: PutAlongLayerConfig,
}

/// The settings of a [`PutAlongLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PutAlongLayerConfig {
    axis: isize,
    update: Update,
}

impl PutAlongLayerConfig {
    /// `axis` is the axis that the indices count along. A negative one counts from the end.
    pub fn new(axis: isize, update: Update) -> Self {
        Self { axis, update }
    }
}

impl PutAlongLayer {
    twins!(
        /// A float, int or bool tensor with the values put at the indices.
        #[twin(try_forward, on_bad_index)]
        pub fn forward<const D: usize, K: Basic>(
            &self,
            input: Tensor<D, K>,
            indices: Tensor<D, Int>,
            values: Tensor<D, K>,
        ) -> Tensor<D, K> {
            run::write_values(&self.config, input, Some(indices), values, on_bad_index)
        }

        /// The gradients of the input and of the values, without a tape. What was replaced gets
        /// none, and neither does a value that a later one replaced.
        #[twin(try_backward, on_bad_index)]
        pub fn backward<const D: usize>(
            &self,
            grad_output: Tensor<D>,
            indices: Tensor<D, Int>,
            values_shape: impl AsRef<[usize]>,
        ) -> (Tensor<D>, Tensor<D>) {
            let shape = values_shape.as_ref();
            run::write_values_gradients(
                &self.config,
                grad_output,
                Some(indices),
                shape,
                on_bad_index,
            )
        }
    );
}

impl Rule for PutAlongLayerConfig {
    fn settings(&self) -> String {
        format!("axis {}, {:?}", self.axis, self.update)
    }
}

impl Plan for PutAlongLayerConfig {
    type Op = ShapeOp;
    const ARITY: Arity = Arity::to_one(3);

    fn output_shape<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<PerAxis<L>, Cause> {
        check_values(&inputs[2], &Lookup::shape_along(self.axis, inputs)?)?;
        Ok(L::list(&inputs[0]))
    }

    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<ShapeOp, Cause> {
        let lookup = Lookup::along(self.axis, inputs)?;
        check_values(&inputs[2], &lookup.rows)?;
        Ok(ShapeOp::Scatter(lookup, usize::list(&inputs[2]), self.update))
    }
}

twins!(
    /// The input with the values put at the indices, as [`PutAlongLayer`] describes.
    #[doc(alias("scatter", "scatter_add", "put_along_axis"))]
    #[twin(try_put_along, on_bad_index)]
    pub fn put_along<const D: usize, K: Basic>(
        input: Tensor<D, K>,
        axis: isize,
        indices: Tensor<D, Int>,
        values: Tensor<D, K>,
        update: Update,
    ) -> Tensor<D, K> {
        let config = PutAlongLayerConfig { axis, update };
        run::write_values(&config, input, Some(indices), values, on_bad_index)
    }
);

layer!(PutAlongLayerConfig => PutAlongLayer, ThreeToOne);
