//! A parameter that reads another each time it is used.
//!
//! A backward pass uses up the tape's entry for a transpose, so a tied matrix cannot be
//! transposed once and kept. Burn's `Reparameterization` lets `val()` make a new one.

use burn::module::{Module, Param, Reparameterization, Reparameterizer};
use burn::tensor::Tensor;

use super::weight::{Weight, at_rank};

/// The graph makes its aliases anew after every change, so none needs to follow one.
#[derive(Module, Debug)]
struct Alias {
    #[module(skip)]
    source: Weight,
    transposed: bool,
}

/// `weight`, whose `val()` now gives that of `source`, with its adapter and its gradient.
pub(super) fn aliased(weight: Weight, source: &Weight, transposed: bool) -> Weight {
    let alias = Alias { source: source.clone(), transposed };
    at_rank!(weight, param => param.apply_reparameterization(alias).into())
}

impl Reparameterization for Alias {
    const NAME: &'static str = "tie";

    fn apply<const D: usize>(&self, _: Tensor<D>) -> Tensor<D> {
        let value = at_rank!(&self.source, source => source.val().into_dispatch());
        let value = Tensor::<D>::from_dispatch(value);
        if self.transposed { value.transpose() } else { value }
    }
}

impl Reparameterizer for Alias {
    type Reparam = Self;

    fn reparameterize<const D: usize>(
        &mut self,
        _: &str,
        param: Param<Tensor<D>>,
    ) -> (Param<Tensor<D>>, Option<Self>) {
        (param, Some(self.clone()))
    }
}
