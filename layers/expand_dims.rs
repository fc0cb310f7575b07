use crate::layer::prelude::*;

/// Adds axes of length 1, as NumPy's `expand_dims` does. It never copies.
///
/// # Shapes
///
/// - input: any shape
/// - output: the same, with a 1 at each of the named positions
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let x = Tensor::<1, Int>::from([1, 2]);
/// let column: Tensor<3, Int> = ExpandDimsLayerConfig::new(vec![0, -1]).init().forward(x);
/// column.into_data().assert_eq(&[[[1], [2]]].into(), false);
/// ```
#[doc(alias("unsqueeze"))]
#[derive(Clone, Debug)]
pub struct ExpandDimsLayer {
    config: ExpandDimsLayerConfig,
}

/// The settings of an [`ExpandDimsLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpandDimsLayerConfig {
    axes: PerAxis<isize>,
}

impl ExpandDimsLayerConfig {
    /// `axes` are positions in the output, in any order. Negative ones count from its end.
    pub fn new(axes: Vec<isize>) -> Self {
        Self { axes: axes.into() }
    }
}

impl ExpandDimsLayer {
    twins!(
        /// A view of a float, int or bool tensor with the new axes.
        #[twin(try_forward)]
        pub fn forward<const D: usize, const D2: usize, K: Basic>(
            &self,
            input: Tensor<D, K>,
        ) -> Tensor<D2, K> {
            run::transform(&self.config, input)
        }

        /// The input's gradient, without a tape: the output's gradient without the new axes.
        #[twin(try_backward)]
        pub fn backward<const D: usize, const D2: usize>(
            &self,
            grad_output: Tensor<D2>,
            input_shape: impl AsRef<[usize]>,
        ) -> Tensor<D> {
            run::gradient(&self.config, grad_output, input_shape.as_ref())
        }
    );
}

impl Rule for ExpandDimsLayerConfig {
    fn settings(&self) -> String {
        format!("axes {:?}", self.axes)
    }

    fn check(&self) -> Result<(), Cause> {
        check_axis_list(&self.axes)
    }
}

impl OneToOne for ExpandDimsLayerConfig {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        let rank = input.len() + self.axes.len();
        let mut added = resolve_axes(&self.axes, rank)?;
        added.sort_unstable();
        let mut output = L::list(input);
        for axis in added {
            output.insert(axis, 1.into());
        }
        Ok(output)
    }
}

twins!(
    /// Adds axes of length 1 at these positions of the output, as [`ExpandDimsLayer`] does.
    #[doc(alias("unsqueeze"))]
    #[twin(try_expand_dims)]
    pub fn expand_dims<const D: usize, const D2: usize, K: Basic>(
        input: Tensor<D, K>,
        axes: &[isize],
    ) -> Tensor<D2, K> {
        run::transform(&ExpandDimsLayerConfig { axes: PerAxis::from_slice(axes) }.checked()?, input)
    }
);

layer!(ExpandDimsLayerConfig => ExpandDimsLayer, OneToOne);
