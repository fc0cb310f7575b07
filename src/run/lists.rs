//! Lists of tensors whose ranks may differ, for `pack` and `unpack`.

use alloc::{vec, vec::Vec};

use burn::backend::{DispatchTensor, TensorMetadata};
use burn::tensor::{Float, Shape, Tensor, kind::Basic};

use super::erased::{self, BackwardContext, BadIndex, OutputRequest, check_rank};
use super::typed::{listed, only, to_one};
use crate::backend::Outputs;
use crate::error::{Cause, LayerError};
use crate::plan::{Plan, Rule, ShapeOp, check_count};
use crate::tuples::each_tuple;

/// Tensors of the kind `K`: an array or a `Vec`, or a tuple of up to eight of any ranks.
pub trait TensorList<K: Basic = Float>: sealed::ErasedList<K> {}

impl<K: Basic, T: sealed::ErasedList<K>> TensorList<K> for T {}

mod sealed {
    use super::*;

    pub trait ErasedList<K>: Sized {
        fn erased(self) -> Vec<Option<DispatchTensor>>;
        fn typed(tensors: Vec<DispatchTensor>) -> Result<Self, Cause>;
    }
}
use sealed::ErasedList;

fn ranked<const D: usize, K: Basic>(tensor: DispatchTensor) -> Result<Tensor<D, K>, Cause> {
    check_rank(&tensor.shape(), Some(D)).map(|()| Tensor::from_dispatch(tensor))
}

fn counted<T, const N: usize>(items: Vec<T>) -> Result<[T; N], Cause> {
    check_count("pieces", items.len(), N)?;
    Ok(items.try_into().ok().expect("the count was checked"))
}

impl<const D: usize, K: Basic> ErasedList<K> for Vec<Tensor<D, K>> {
    fn erased(self) -> Vec<Option<DispatchTensor>> {
        self.into_iter().map(|tensor| Some(tensor.into_dispatch())).collect()
    }

    fn typed(tensors: Vec<DispatchTensor>) -> Result<Self, Cause> {
        tensors.into_iter().map(ranked).collect()
    }
}

impl<const D: usize, const N: usize, K: Basic> ErasedList<K> for [Tensor<D, K>; N] {
    fn erased(self) -> Vec<Option<DispatchTensor>> {
        Vec::from(self).erased()
    }

    fn typed(tensors: Vec<DispatchTensor>) -> Result<Self, Cause> {
        counted(Vec::typed(tensors)?)
    }
}

macro_rules! tuple {
    ($($rank:ident $item:ident),+) => {
        impl<$(const $rank: usize,)+ K: Basic> ErasedList<K> for ($(Tensor<$rank, K>,)+) {
            fn erased(self) -> Vec<Option<DispatchTensor>> {
                let ($($item,)+) = self;
                vec![$(Some($item.into_dispatch())),+]
            }

            fn typed(tensors: Vec<DispatchTensor>) -> Result<Self, Cause> {
                let [$($item),+] = counted(tensors)?;
                Ok(($(ranked($item)?,)+))
            }
        }
    };
}

each_tuple!(tuple);

fn restored<K: Basic, L: TensorList<K>>(
    rule: &dyn Rule,
    tensors: Outputs<DispatchTensor>,
) -> Result<L, LayerError> {
    L::typed(tensors.into_vec()).map_err(|cause| rule.error(cause, None))
}

/// The output, and the inputs' shapes.
pub(crate) fn join_list<const D: usize, K: Basic>(
    rule: &impl Plan<Op = ShapeOp>,
    inputs: impl TensorList<K>,
) -> Result<(Tensor<D, K>, Vec<Shape>), LayerError> {
    let mut list = Vec::new();
    erased::gather(rule, inputs.erased().into_iter(), |input| list.push(input))?;
    let shapes = list.iter().flatten().map(|input| input.shape()).collect();
    Ok((to_one(rule, &mut list, BadIndex::Error)?, shapes))
}

pub(crate) fn join_list_gradient<const D: usize, L: TensorList>(
    rule: &impl Plan<Op = ShapeOp>,
    grad: Tensor<D>,
    shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
) -> Result<L, LayerError> {
    let shapes = listed(rule, shapes)?;
    restored(rule, erased::backward(rule, [grad].erased(), &shapes, BackwardContext::default())?)
}

pub(crate) fn split_list<const D: usize, K: Basic, L: TensorList<K>>(
    rule: &impl Plan<Op = ShapeOp>,
    input: Tensor<D, K>,
) -> Result<L, LayerError> {
    let (inputs, mut pieces) = (&mut [Some(input.into_dispatch())], Outputs::new());
    erased::forward(rule, inputs, OutputRequest::default(), &mut |piece| pieces.push(piece))?;
    restored(rule, pieces)
}

pub(crate) fn split_list_gradient<const D: usize>(
    rule: &impl Plan<Op = ShapeOp>,
    grads: impl TensorList,
    input: &[usize],
) -> Result<Tensor<D>, LayerError> {
    erased::backward(
        rule,
        grads.erased(),
        &[input],
        BackwardContext { rank: Some(D), ..BackwardContext::default() },
    )
    .map(only)
}
