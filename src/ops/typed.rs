//! Puts ranks and kinds back on [`run`]. Only this much is compiled again for each of them.

use alloc::vec::Vec;

use burn::backend::DispatchTensor;
use burn::tensor::{DType, Tensor, kind::Basic};

use super::run;
use crate::error::LayerError;
use crate::plan::{Dims, ManyToOne, OneToMany, OneToOne, Partition};

fn all<const D: usize, K: Basic>(tensors: Vec<DispatchTensor>) -> Vec<Tensor<D, K>> {
    tensors.into_iter().map(Tensor::from_dispatch).collect()
}

#[inline]
pub(crate) fn transform<const D: usize, const D2: usize, K: Basic>(
    rule: &dyn OneToOne,
    input: Tensor<D, K>,
) -> Result<Tensor<D2, K>, LayerError> {
    run::transform(rule, input.into_dispatch(), Some(D2)).map(Tensor::from_dispatch)
}

pub(crate) fn transform_gradient<const D: usize, const D2: usize>(
    rule: &dyn OneToOne,
    grad: Tensor<D2>,
    input: &[usize],
) -> Result<Tensor<D>, LayerError> {
    run::transform_gradient(rule, grad.into_dispatch(), input, Some(D)).map(Tensor::from_dispatch)
}

pub(crate) fn split<const D: usize, const D2: usize, K: Basic>(
    rule: &dyn OneToMany,
    input: Tensor<D, K>,
) -> Result<Vec<Tensor<D2, K>>, LayerError> {
    run::split(rule, input.into_dispatch(), Some(D2), None).map(all)
}

pub(crate) fn split_array<const D: usize, const D2: usize, const N: usize, K: Basic>(
    rule: &dyn OneToMany,
    input: Tensor<D, K>,
) -> Result<[Tensor<D2, K>; N], LayerError> {
    let mut pieces = run::split(rule, input.into_dispatch(), Some(D2), Some(N))?.into_iter();
    Ok(core::array::from_fn(|_| {
        Tensor::from_dispatch(pieces.next().expect("the count was checked"))
    }))
}

pub(crate) fn split_gradient<const D: usize, const D2: usize>(
    rule: &dyn OneToMany,
    grads: impl IntoIterator<Item = impl Into<Option<Tensor<D2>>>>,
    input: &[usize],
) -> Result<Tensor<D>, LayerError> {
    let grads = run::gather(grads.into_iter().map(|grad| grad.into().map(Tensor::into_dispatch)));
    run::split_gradient(rule, grads, input, Some(D)).map(Tensor::from_dispatch)
}

pub(crate) fn join<const D: usize, const D2: usize, K: Basic>(
    rule: &dyn ManyToOne,
    inputs: impl IntoIterator<Item = Tensor<D, K>>,
    dtype: Option<DType>,
) -> Result<Tensor<D2, K>, LayerError> {
    let inputs = run::gather(inputs.into_iter().map(|input| Some(input.into_dispatch())));
    run::join(rule, inputs, dtype, Some(D2)).map(Tensor::from_dispatch)
}

pub(crate) fn plan_join(
    rule: &dyn ManyToOne,
    shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
) -> Result<Partition, LayerError> {
    rule.plan(&mut shapes.into_iter().map(|shape| Dims::from_slice(shape.as_ref())))
}

pub(crate) fn join_gradient<const D: usize, const D2: usize>(
    rule: &dyn ManyToOne,
    grad: Tensor<D2>,
    shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
    dtypes: Option<&[DType]>,
) -> Result<Vec<Tensor<D>>, LayerError> {
    run::join_gradient(rule, grad.into_dispatch(), &plan_join(rule, shapes)?, dtypes, Some(D))
        .map(all)
}
