//! Softmax and its logarithm, as formulas. They are functions only.

use crate::layer::prelude::*;

twins!(
    /// The softmax along an axis, in one kernel from any layout. f16 and bf16 are computed in f32. As
    /// in Burn, a row in which every element is -∞ gives NaN.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_shape_layers::prelude::*;
    /// let weights = ops::softmax(Tensor::<2>::from([[3.0, 3.0], [0.0, -1e4]]), -1);
    /// weights.into_data().assert_eq(&[[0.5, 0.5], [1.0, 0.0]].into(), false);
    /// ```
    #[twin(try_softmax)]
    pub fn softmax<const D: usize>(input: Tensor<D>, axis: isize) -> Tensor<D> {
        run::compute(&Softmax { axis, is_log: false }, &mut [run::operand(input)])
            .map(|[output]| output)
    }

    /// The logarithm of [`softmax()`], which stays finite where that is 0.
    #[twin(try_log_softmax)]
    pub fn log_softmax<const D: usize>(input: Tensor<D>, axis: isize) -> Tensor<D> {
        run::compute(&Softmax { axis, is_log: true }, &mut [run::operand(input)])
            .map(|[output]| output)
    }
);

#[derive(Clone, Copy)]
pub(crate) struct Softmax {
    pub axis: isize,
    pub is_log: bool,
}

impl LayerName for Softmax {
    fn name(&self) -> &'static str {
        if self.is_log { "log_softmax" } else { "softmax" }
    }
}

impl Rule for Softmax {
    fn settings(&self) -> String {
        format!("axis {}", self.axis)
    }
}

impl Plan for Softmax {
    type Op = FusedOp;

    fn output_shape<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<PerAxis<L>, Cause> {
        resolve_axis(self.axis, inputs[0].len()).map(|_| L::list(&inputs[0]))
    }

    fn plan(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<FusedOp, Cause> {
        static FORMULAS: [spin::Once<Arc<Formula>>; 2] = [const { spin::Once::new() }; 2];
        let formula: &Arc<Formula> = FORMULAS[usize::from(self.is_log)].call_once(|| {
            Formula::of(|[x]| {
                // The maximum cancels out, so its gradient need not be computed.
                let shifted: Term = x - x.row_max().detach();
                let total: Term = shifted.exp().row_sum();
                [if self.is_log { shifted - total.log() } else { shifted.exp() * total.recip() }]
            })
        });
        let row_axis: usize = resolve_axis(self.axis, inputs[0].len())?;
        Ok(FusedOp { row_axis, ..FusedOp::new(formula, usize::list(&inputs[0]), Self::ARITY)? })
    }
}
