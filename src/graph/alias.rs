//! A parameter that reads another each time it is used.
//!
//! A backward pass uses up the tape's entry for a transpose, so a tied matrix cannot be
//! transposed once and kept. Burn's `Reparameterization` lets `val()` make a new one.

use burn::module::{
    Devices, Module, ModuleMapper, ModuleVisitor, Param, Reparameterization, Reparameterizer,
};
use burn::tensor::{Device, Tensor};

use super::weight::{Weight, at_rank};

/// The graph makes its aliases anew after every change, so none needs to follow one.
#[derive(Clone, Debug)]
struct Alias {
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

impl Module for Alias {
    fn visit<V: ModuleVisitor>(&self, visitor: &mut V) {
        at_rank!(&self.source, source => source.visit(visitor));
    }

    fn map<M: ModuleMapper>(self, _: &mut M) -> Self {
        self
    }

    fn collect_devices(&self, devices: Devices) -> Devices {
        devices
    }

    fn fork(self, _: &Device) -> Self {
        self
    }

    fn to_device(self, _: &Device) -> Self {
        self
    }

    fn train(self) -> Self {
        self
    }

    fn valid(&self) -> Self {
        self.clone()
    }

    fn materialize(self) -> Self {
        self
    }
}
