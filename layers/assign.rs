use alloc::boxed::Box;

use super::slice::SliceLayerConfig;
use crate::layer::prelude::*;
use crate::run::BadIndex;

/// `input[ranges] = values`, with the ranges of a [`SliceLayer`](crate::SliceLayer).
///
/// It writes in place if nothing else holds the input, and otherwise into a copy.
///
/// # Shapes
///
/// - input: any shape that has the sliced axes, and values of the same rank that broadcast to
///   the slice
/// - output: the input's
///
/// ```
/// # use burn::prelude::*;
/// # use burn_shape_layers::prelude::*;
/// let x = Tensor::<2, Int>::from([[1, 2, 3], [4, 5, 6]]);
/// let y = AssignLayerConfig::new(s![.., ..;2]).init().forward(x, Tensor::from([[8, 9]]));
/// y.into_data().assert_eq(&[[8, 2, 9], [8, 5, 9]].into(), false);
/// ```
#[doc(alias("slice_assign", "slice_scatter"))]
#[derive(Clone, Debug)]
pub struct AssignLayer {
    config: AssignLayerConfig,
}

/// The settings of an [`AssignLayer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AssignLayerConfig {
    slice: SliceLayerConfig,
}

impl AssignLayerConfig {
    /// Writes what `Tensor::slice` selects by the same ranges.
    pub fn new(ranges: impl SliceRanges) -> Self {
        Self { slice: SliceLayerConfig::ranges(ranges) }
    }

    fn piece<L: Len>(&self, inputs: &[impl Deref<Target = [L]>]) -> Result<PerAxis<L>, Cause> {
        let piece = self.slice.shape(&inputs[0])?;
        check_values(&inputs[1], &piece).map(|()| piece)
    }
}

impl AssignLayer {
    twins!(
        /// A float, int or bool tensor with the values in its ranges.
        #[twin(try_forward)]
        pub fn forward<const D: usize, K: Basic>(
            &self,
            input: Tensor<D, K>,
            values: Tensor<D, K>,
        ) -> Tensor<D, K> {
            run::write_values(&self.config, input, None, values, BadIndex::Error)
        }

        /// The gradients of the input and of the values, without a tape: the output's with zeros
        /// in the ranges, and what it had there.
        #[twin(try_backward)]
        pub fn backward<const D: usize>(
            &self,
            grad_output: Tensor<D>,
            values_shape: impl AsRef<[usize]>,
        ) -> (Tensor<D>, Tensor<D>) {
            let shape = values_shape.as_ref();
            run::write_values_gradients(&self.config, grad_output, None, shape, BadIndex::Error)
        }
    );
}

impl Rule for AssignLayerConfig {
    fn settings(&self) -> String {
        self.slice.settings()
    }

    fn check(&self) -> Result<(), Cause> {
        self.slice.check()
    }
}

impl Plan for AssignLayerConfig {
    type Op = ShapeOp;
    const ARITY: Arity = Arity::to_one(2);

    fn output_shape<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<PerAxis<L>, Cause> {
        self.piece(inputs).map(|_| L::list(&inputs[0]))
    }

    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<ShapeOp, Cause> {
        let window = self.slice.window(&inputs[0], self.piece(inputs)?)?;
        Ok(ShapeOp::Assign(Box::new(window), usize::list(&inputs[1])))
    }
}

twins!(
    /// `input[ranges] = values`, in place if nothing else holds the input. The values broadcast.
    #[doc(alias("slice_assign", "slice_scatter"))]
    #[twin(try_assign)]
    pub fn assign<const D: usize, K: Basic>(
        input: Tensor<D, K>,
        ranges: impl SliceRanges,
        values: Tensor<D, K>,
    ) -> Tensor<D, K> {
        let config = AssignLayerConfig::new(ranges).checked()?;
        run::write_values(&config, input, None, values, BadIndex::Error)
    }
);

layer!(AssignLayerConfig => AssignLayer, TwoToOne);
