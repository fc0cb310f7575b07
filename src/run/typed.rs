//! Puts ranks and kinds back on [`erased`]. Only this much is compiled again for each of them.

use alloc::{vec, vec::Vec};

use burn::backend::DispatchTensor;
use burn::tensor::{DType, Int, Tensor, kind::Basic};
use smallvec::SmallVec;

use super::erased::{self, BackwardContext, BadIndex, Execute, OutputRequest, gather};
use crate::backend::Outputs;
use crate::error::LayerError;
use crate::plan::{Dims, FusedOp, Plan, Rule, ShapeOp};

type LayerResult<T> = Result<T, LayerError>;

#[inline]
pub(super) fn only<const D: usize, K: Basic>(mut tensors: Outputs<DispatchTensor>) -> Tensor<D, K> {
    Tensor::from_dispatch(tensors.pop().expect("the rule has one output"))
}

fn all<const D: usize, K: Basic>(tensors: Outputs<DispatchTensor>) -> Vec<Tensor<D, K>> {
    tensors.into_iter().map(Tensor::from_dispatch).collect()
}

#[inline]
fn of_rank(rank: usize) -> OutputRequest {
    OutputRequest { rank: Some(rank), ..OutputRequest::default() }
}

/// For a rule with one output.
#[inline(always)]
pub(super) fn to_one<const D: usize, K: Basic>(
    rule: &impl Plan<Op = ShapeOp>,
    inputs: &mut [Option<DispatchTensor>],
    bad_index: BadIndex,
) -> LayerResult<Tensor<D, K>> {
    let mut output = None;
    erased::forward(rule, inputs, OutputRequest { bad_index, ..of_rank(D) }, &mut |made| {
        output = Some(made)
    })?;
    Ok(Tensor::from_dispatch(output.expect("the rule has one output")))
}

#[inline]
pub(crate) fn transform<const D: usize, const D2: usize, K: Basic>(
    rule: &impl Plan<Op = ShapeOp>,
    input: Tensor<D, K>,
) -> LayerResult<Tensor<D2, K>> {
    to_one(rule, &mut [Some(input.into_dispatch())], BadIndex::Error)
}

pub(crate) fn take<const D: usize, const DI: usize, const D2: usize, K: Basic>(
    rule: &impl Plan<Op = ShapeOp>,
    input: Tensor<D, K>,
    indices: Tensor<DI, Int>,
    bad_index: BadIndex,
) -> LayerResult<Tensor<D2, K>> {
    to_one(rule, &mut [Some(input.into_dispatch()), Some(indices.into_dispatch())], bad_index)
}

pub(crate) fn take_gradient<const D: usize, const DI: usize, const D2: usize>(
    rule: &impl Plan<Op = ShapeOp>,
    grad: Tensor<D2>,
    input: &[usize],
    indices: Tensor<DI, Int>,
    bad_index: BadIndex,
) -> LayerResult<Tensor<D>> {
    let shapes = [input, &indices.dims()];
    let known = BackwardContext {
        kept: Some(indices.into_dispatch()),
        rank: Some(D),
        dtypes: None,
        bad_index,
    };
    erased::backward(rule, vec![Some(grad.into_dispatch())], &shapes, known).map(only)
}

/// For a rule that writes values into a tensor.
pub(crate) fn write_values<const D: usize, K: Basic>(
    rule: &impl Plan<Op = ShapeOp>,
    input: Tensor<D, K>,
    indices: Option<Tensor<D, Int>>,
    values: Tensor<D, K>,
    bad_index: BadIndex,
) -> LayerResult<Tensor<D, K>> {
    let [input, values] = [input, values].map(|tensor| Some(tensor.into_dispatch()));
    match indices {
        Some(indices) => {
            to_one(rule, &mut [input, Some(indices.into_dispatch()), values], bad_index)
        }
        None => to_one(rule, &mut [input, values], bad_index),
    }
}

/// The gradients of the input and of the values in [`write_values`].
pub(crate) fn write_values_gradients<const D: usize>(
    rule: &impl Plan<Op = ShapeOp>,
    grad: Tensor<D>,
    indices: Option<Tensor<D, Int>>,
    values: &[usize],
    bad_index: BadIndex,
) -> LayerResult<(Tensor<D>, Tensor<D>)> {
    let (input, picked) = (grad.dims(), indices.as_ref().map(Tensor::dims));
    let shapes: Vec<&[usize]> =
        [Some(&input[..]), picked.as_ref().map(|shape| &shape[..]), Some(values)]
            .into_iter()
            .flatten()
            .collect();
    let known = BackwardContext {
        kept: indices.map(Tensor::into_dispatch),
        bad_index,
        ..BackwardContext::default()
    };
    let mut grads = erased::backward(rule, vec![Some(grad.into_dispatch())], &shapes, known)?;
    Ok((Tensor::from_dispatch(grads.remove(0)), only(grads)))
}

pub(crate) fn split<const D: usize, const D2: usize, K: Basic>(
    rule: &impl Plan<Op = ShapeOp>,
    input: Tensor<D, K>,
) -> LayerResult<Vec<Tensor<D2, K>>> {
    let mut pieces = Vec::new();
    let emit = &mut |piece| pieces.push(Tensor::from_dispatch(piece));
    erased::forward(rule, &mut [Some(input.into_dispatch())], of_rank(D2), emit)?;
    Ok(pieces)
}

pub(crate) fn split_array<const D: usize, const D2: usize, const N: usize, K: Basic>(
    rule: &impl Plan<Op = ShapeOp>,
    input: Tensor<D, K>,
) -> LayerResult<[Tensor<D2, K>; N]> {
    to_array(
        rule,
        &mut [Some(input.into_dispatch())],
        OutputRequest { count: Some(N), ..of_rank(D2) },
    )
}

/// The `N` outputs of a formula.
#[inline]
pub(crate) fn compute<const D: usize, const N: usize>(
    rule: &impl Plan<Op = FusedOp>,
    inputs: &mut [Option<DispatchTensor>],
) -> LayerResult<[Tensor<D>; N]> {
    to_array(rule, inputs, OutputRequest::default())
}

#[inline(always)]
fn to_array<const D: usize, const N: usize, K: Basic>(
    rule: &impl Plan<Op: Execute>,
    inputs: &mut [Option<DispatchTensor>],
    wanted: OutputRequest,
) -> LayerResult<[Tensor<D, K>; N]> {
    let (mut outputs, mut done) = ([const { None }; N], 0);
    erased::forward(rule, inputs, wanted, &mut |output| {
        (outputs[done], done) = (Some(Tensor::from_dispatch(output)), done + 1);
    })?;
    Ok(outputs.map(|output| output.expect("the rule has so many outputs")))
}

#[inline]
pub(crate) fn join<const D: usize, const D2: usize, K: Basic>(
    rule: &impl Plan<Op = ShapeOp>,
    inputs: impl IntoIterator<Item = Tensor<D, K>>,
) -> LayerResult<Tensor<D2, K>> {
    let mut list = SmallVec::<[_; 2]>::new();
    gather(rule, inputs.into_iter(), |input| list.push(Some(input.into_dispatch())))?;
    to_one(rule, &mut list, BadIndex::Error)
}

pub(crate) fn gradient<const D: usize, const D2: usize>(
    rule: &impl Plan<Op = ShapeOp>,
    grad: Tensor<D2>,
    input: &[usize],
) -> LayerResult<Tensor<D>> {
    let known = BackwardContext { rank: Some(D), ..BackwardContext::default() };
    erased::backward(rule, vec![Some(grad.into_dispatch())], &[input], known).map(only)
}

/// [`gradient`] for a shape operation that needs its input's values.
pub(crate) fn gradient_given<const D: usize, const D2: usize>(
    rule: &impl Plan<Op = ShapeOp>,
    grad: Tensor<D2>,
    input: Tensor<D>,
) -> LayerResult<Tensor<D>> {
    let (shape, dtype) = (input.dims(), [input.dtype()]);
    let dtypes = rule.output_dtype().map(|_| &dtype[..]);
    let known = BackwardContext {
        kept: Some(input.into_dispatch()),
        dtypes,
        rank: Some(D),
        ..BackwardContext::default()
    };
    erased::backward(rule, vec![Some(grad.into_dispatch())], &[&shape[..]], known).map(only)
}

pub(crate) fn split_gradient<const D: usize, const D2: usize>(
    rule: &impl Plan<Op = ShapeOp>,
    grads: impl IntoIterator<Item = impl Into<Option<Tensor<D2>>>>,
    input: &[usize],
) -> LayerResult<Tensor<D>> {
    let mut list = Vec::new();
    gather(rule, grads.into_iter(), |grad| list.push(grad.into().map(Tensor::into_dispatch)))?;
    erased::backward(
        rule,
        list,
        &[input],
        BackwardContext { rank: Some(D), ..BackwardContext::default() },
    )
    .map(only)
}

pub(crate) fn join_gradient<const D: usize, const D2: usize>(
    rule: &impl Plan<Op = ShapeOp>,
    grad: Tensor<D2>,
    shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
    dtypes: Option<&[DType]>,
) -> LayerResult<Vec<Tensor<D>>> {
    let known = BackwardContext { dtypes, rank: Some(D), ..BackwardContext::default() };
    erased::backward(rule, vec![Some(grad.into_dispatch())], &listed(rule, shapes)?, known).map(all)
}

pub(super) fn listed(
    rule: &dyn Rule,
    shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
) -> LayerResult<Vec<Dims>> {
    let mut list = Vec::new();
    gather(rule, shapes.into_iter(), |shape| list.push(Dims::from_slice(shape.as_ref())))?;
    Ok(list)
}

pub(crate) fn output_shape(
    rule: &impl Plan<Op: Execute>,
    inputs: impl IntoIterator<Item = impl AsRef<[usize]>>,
) -> LayerResult<Vec<usize>> {
    let inputs = listed(rule, inputs)?;
    Ok(rule.try_plan(&inputs)?.first_output_shape().to_vec())
}

pub(crate) fn output_shapes(
    rule: &impl Plan<Op = ShapeOp>,
    input: &[usize],
) -> LayerResult<Vec<Vec<usize>>> {
    let plan = rule.try_plan(&[input])?;
    Ok((0..plan.output_count()).map(|output| plan.output_shape(output).to_vec()).collect())
}
