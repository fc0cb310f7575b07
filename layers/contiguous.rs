//! Makes a view dense. It is a function only.

use crate::layer::prelude::*;

twins!(
    /// Makes a view dense and row-major, and so lets go of a larger parent buffer. A tensor that is
    /// dense already is returned as it is. The gradient passes through unchanged.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::prelude::*;
    /// let x = Tensor::<2, Int>::from([[1, 2, 3], [4, 5, 6]]);
    /// ops::contiguous(x.transpose()).into_data().assert_eq(&[[1, 4], [2, 5], [3, 6]].into(), false);
    /// ```
    #[doc(alias("dense", "ascontiguousarray"))]
    #[twin(try_contiguous)]
    pub fn contiguous<const D: usize, K: Basic>(input: Tensor<D, K>) -> Tensor<D, K> {
        run::transform(&Contiguous, input)
    }
);

struct Contiguous;

impl LayerName for Contiguous {
    fn name(&self) -> &'static str {
        "contiguous"
    }
}

impl Rule for Contiguous {
    fn settings(&self) -> String {
        String::new()
    }
}

impl OneToOne for Contiguous {
    fn shape<L: Len>(&self, shape: &[L]) -> Result<PerAxis<L>, Cause> {
        Ok(L::list(shape))
    }

    fn transform(&self, _: &[usize], output: Dims) -> Result<ShapeOp, Cause> {
        Ok(ShapeOp::Dense(output))
    }
}
