use crate::layer::prelude::*;
use crate::limits::MAX_PIECES;

/// Gives one tensor for each index of an axis, as NumPy's `unstack` does.
///
/// The gradient takes one kernel however many steps there are.
///
/// # Shapes
///
/// - input: `[..., n, ...]`, of rank 2 or more
/// - outputs: `n` tensors without that axis
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let x = Tensor::<2, Int>::from([[1, 2, 3], [4, 5, 6]]);
/// let [_, second, _]: [Tensor<1, Int>; 3] = UnstackLayerConfig::new(1).init().forward_array(x);
/// second.into_data().assert_eq(&[2, 5].into(), false);
/// ```
#[doc(alias("unbind"))]
#[derive(Clone, Debug)]
pub struct UnstackLayer {
    config: UnstackLayerConfig,
}

/// The settings of an [`UnstackLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnstackLayerConfig {
    axis: isize,
}

impl UnstackLayerConfig {
    /// `axis` is the axis to step through. A negative one counts from the end.
    pub fn new(axis: isize) -> Self {
        Self { axis }
    }

    fn position<L: Len>(&self, input: &[L]) -> Result<usize, Cause> {
        let axis = resolve_axis(self.axis, input.len())?;
        check_rank(input.len() - 1)?;
        check_limit("the number of pieces", input[axis].known().unwrap_or(0), MAX_PIECES)?;
        Ok(axis)
    }
}

impl UnstackLayer {
    twins!(
        /// A piece for each index of the axis, which is a view or a copy as for a split.
        #[twin(try_forward)]
        pub fn forward<const D: usize, const D2: usize, K: Basic>(
            &self,
            input: Tensor<D, K>,
        ) -> Vec<Tensor<D2, K>> {
            run::split(&self.config, input)
        }

        /// The pieces as an array, whose length is inferred and checked.
        #[twin(try_forward_array)]
        pub fn forward_array<const D: usize, const D2: usize, const N: usize, K: Basic>(
            &self,
            input: Tensor<D, K>,
        ) -> [Tensor<D2, K>; N] {
            run::split_array(&self.config, input)
        }

        /// The input's gradient, without a tape: the pieces' gradients, stacked in one kernel. They
        /// are tensors, or options with `None` for an unused piece.
        #[twin(try_backward)]
        pub fn backward<const D: usize, const D2: usize>(
            &self,
            grad_outputs: impl IntoIterator<Item = impl Into<Option<Tensor<D2>>>>,
            input_shape: impl AsRef<[usize]>,
        ) -> Tensor<D> {
            run::split_gradient(&self.config, grad_outputs, input_shape.as_ref())
        }
    );
}

impl Rule for UnstackLayerConfig {
    fn settings(&self) -> String {
        format!("axis {}", self.axis)
    }
}

impl Plan for UnstackLayerConfig {
    type Op = ShapeOp;
    const ARITY: Arity = Arity::OneToMany;

    fn output_shapes<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<OutputShapes<L>, Cause> {
        let mut piece = L::list(&inputs[0]);
        let count = piece.remove(self.position(&inputs[0])?);
        Ok(count.known().map(|count| vec![piece; count]))
    }

    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<ShapeOp, Cause> {
        Ok(ShapeOp::Split(Partition::each(
            Dims::from_slice(&inputs[0]),
            self.position(&inputs[0])?,
        )))
    }
}

twins!(
    /// A piece for each index of an axis, without that axis, as [`UnstackLayer`] gives.
    #[doc(alias("unbind"))]
    #[twin(try_unstack)]
    pub fn unstack<const D: usize, const D2: usize, K: Basic>(
        input: Tensor<D, K>,
        axis: isize,
    ) -> Vec<Tensor<D2, K>> {
        run::split(&UnstackLayerConfig { axis }, input)
    }

    /// [`unstack()`] into an array, whose length must be the axis'.
    #[twin(try_unstack_array)]
    pub fn unstack_array<const N: usize, const D: usize, const D2: usize, K: Basic>(
        input: Tensor<D, K>,
        axis: isize,
    ) -> [Tensor<D2, K>; N] {
        run::split_array(&UnstackLayerConfig { axis }, input)
    }
);

layer!(UnstackLayerConfig => UnstackLayer, OneToMany);
