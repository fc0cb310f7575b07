use crate::layer::prelude::*;

/// Joins tensors along a new axis in one kernel, as NumPy's `stack` does.
///
/// # Shapes
///
/// - inputs: `n` tensors of one shape
/// - output: that shape, with `n` inserted at the axis
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let steps = [[1, 2], [3, 4], [5, 6]].map(Tensor::<1, Int>::from);
/// let sequence: Tensor<2, Int> = StackLayerConfig::new(1).init().forward(steps);
/// sequence.into_data().assert_eq(&[[1, 3, 5], [2, 4, 6]].into(), false);
/// ```
#[derive(Clone, Debug)]
pub struct StackLayer {
    config: StackLayerConfig,
}

/// The settings of a [`StackLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StackLayerConfig {
    axis: isize,
}

impl StackLayerConfig {
    /// `axis` is the new axis' position in the output. A negative one counts from its end.
    pub fn new(axis: isize) -> Self {
        Self { axis }
    }

    /// The output's shape, and the new axis.
    fn shape<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<(PerAxis<L>, usize), Cause> {
        let axis = resolve_axis(self.axis, inputs[0].len() + 1)?;
        let mut shape = joined_shape(inputs, None)?;
        shape.insert(axis, inputs.len().into());
        Ok((shape, axis))
    }
}

impl StackLayer {
    twins!(
        /// Joins float, int or bool tensors along the new axis, in one kernel.
        #[twin(try_forward)]
        pub fn forward<const D: usize, const D2: usize, K: Basic>(
            &self,
            inputs: impl IntoIterator<Item = Tensor<D, K>>,
        ) -> Tensor<D2, K> {
            run::join(&self.config, inputs)
        }

        /// The inputs' gradients, without a tape: each is a view of one index of the output's.
        #[twin(try_backward)]
        pub fn backward<const D: usize, const D2: usize>(
            &self,
            grad_output: Tensor<D2>,
            input_shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
        ) -> Vec<Tensor<D>> {
            run::join_gradient(&self.config, grad_output, input_shapes, None)
        }
    );
}

impl Rule for StackLayerConfig {
    fn settings(&self) -> String {
        format!("axis {}", self.axis)
    }
}

impl Plan for StackLayerConfig {
    type Op = ShapeOp;
    const ARITY: Arity = Arity::ManyToOne;

    fn output_shape<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<PerAxis<L>, Cause> {
        Ok(self.shape(inputs)?.0)
    }

    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<ShapeOp, Cause> {
        let (shape, axis) = self.shape(inputs)?;
        join(&inputs[0], Partition::each(shape, axis))
    }
}

twins!(
    /// Joins tensors along a new axis, as [`StackLayer`] does.
    #[twin(try_stack)]
    pub fn stack<const D: usize, const D2: usize, K: Basic>(
        inputs: impl IntoIterator<Item = Tensor<D, K>>,
        axis: isize,
    ) -> Tensor<D2, K> {
        run::join(&StackLayerConfig { axis }, inputs)
    }
);

layer!(StackLayerConfig => StackLayer, ManyToOne);
