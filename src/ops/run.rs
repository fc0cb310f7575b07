//! Runs a rule on tensors of any rank and kind: plan, check, route.

use alloc::vec::Vec;

use burn::backend::{DispatchTensor, TensorMetadata};
use burn::tensor::DType;

use crate::backend::{check_together, runner};
use crate::error::{Cause, LayerError};
use crate::limits::MAX_PIECES;
use crate::plan::{Dims, ManyToOne, OneToMany, OneToOne, Partition, Transform};

/// The rank of the caller's tensor type, where there is one.
pub(crate) type Rank = Option<usize>;

#[inline]
pub(crate) fn check_rank(shape: &[usize], rank: Rank) -> Result<(), Cause> {
    match rank {
        Some(requested) if requested != shape.len() => {
            Err(Cause::OutputRank { shape: shape.into(), requested })
        }
        _ => Ok(()),
    }
}

fn check_gradient(output: usize, grad: &DispatchTensor, expected: &[usize]) -> Result<(), Cause> {
    if !grad.dtype().is_float() {
        let reason = "a gradient is a float tensor that is not quantized";
        return Err(Cause::UnsupportedDType { dtype: grad.dtype().name().into(), reason });
    }
    match grad.shape() {
        shape if *shape == *expected => Ok(()),
        shape => {
            Err(Cause::GradientShape { output, shape: shape.to_vec(), expected: expected.into() })
        }
    }
}

/// The dtype that all the tensors have.
pub(crate) fn common_dtype<'a>(
    mut tensors: impl Iterator<Item = (usize, &'a DispatchTensor)>,
) -> Result<DType, Cause> {
    let first = tensors.next().ok_or(Cause::NoInputs)?.1.dtype();
    match tensors.find(|(_, tensor)| tensor.dtype() != first) {
        Some((input, tensor)) => Err(Cause::DTypeMismatch {
            input,
            dtype: tensor.dtype().name().into(),
            first: first.name().into(),
        }),
        None => Ok(first),
    }
}

pub(crate) fn transform(
    rule: &dyn OneToOne,
    input: DispatchTensor,
    rank: Rank,
) -> Result<DispatchTensor, LayerError> {
    let shape = input.shape();
    let plan = rule.plan(&shape);
    let plan = plan.as_ref().map_err(Clone::clone)?;
    check_rank(&plan.output, rank)
        .and_then(|()| runner(&input)?.apply(input, plan))
        .map_err(|cause| rule.error(cause, Some(&shape)))
}

pub(crate) fn transform_gradient(
    rule: &dyn OneToOne,
    grad: DispatchTensor,
    input: &[usize],
    rank: Rank,
) -> Result<DispatchTensor, LayerError> {
    let plan = rule.plan(input)?;
    check_rank(input, rank)
        .and_then(|()| check_gradient(0, &grad, &plan.output))
        .and_then(|()| runner(&grad)?.apply_gradient(grad, &plan, input))
        .map_err(|cause| rule.error(cause, Some(input)))
}

/// `count` is the length of the caller's array, where there is one.
pub(crate) fn split(
    rule: &dyn OneToMany,
    input: DispatchTensor,
    rank: Rank,
    count: Option<usize>,
) -> Result<Vec<DispatchTensor>, LayerError> {
    let partition = rule.plan(&input.shape())?;
    let cut = || {
        if let Some(expected) = count.filter(|&count| count != partition.count()) {
            return Err(Cause::Count { what: "pieces", found: partition.count(), expected });
        }
        check_rank(&partition.piece_shape(0), rank)?;
        runner(&input)?.cut_all(input, &partition)
    };
    cut().map_err(|cause| rule.error(cause, Some(partition.shape())))
}

/// The gradients that are there, with their positions.
fn present(pieces: &[Option<DispatchTensor>]) -> impl Iterator<Item = (usize, &DispatchTensor)> {
    pieces.iter().enumerate().filter_map(|(at, piece)| Some((at, piece.as_ref()?)))
}

pub(crate) fn split_gradient(
    rule: &dyn OneToMany,
    grads: Vec<Option<DispatchTensor>>,
    input: &[usize],
    rank: Rank,
) -> Result<DispatchTensor, LayerError> {
    let partition = rule.plan(input)?;
    let join = || {
        check_rank(input, rank)?;
        if grads.len() != partition.count() {
            return Err(Cause::Count {
                what: "gradients",
                found: grads.len(),
                expected: partition.count(),
            });
        }
        present(&grads)
            .try_for_each(|(at, grad)| check_gradient(at, grad, &partition.piece_shape(at)))?;
        let dtype = common_dtype(present(&grads))?;
        check_together(present(&grads))?.join(grads, &partition, dtype)
    };
    join().map_err(|cause| rule.error(cause, Some(input)))
}

/// Takes one more than the limit at most, so that an endless iterator is refused too.
pub(crate) fn gather<T>(inputs: impl Iterator<Item = T>) -> Vec<T> {
    inputs.take(MAX_PIECES + 1).collect()
}

fn check_conversion(inputs: &[Option<DispatchTensor>], to: DType) -> Result<DType, Cause> {
    let unsupported =
        |dtype: DType, reason| Err(Cause::UnsupportedDType { dtype: dtype.name().into(), reason });
    if let Some((_, input)) = present(inputs).find(|(_, input)| !input.dtype().is_float()) {
        return unsupported(input.dtype(), "`with_dtype` converts only between float types");
    }
    let on_device = |(_, input): (usize, &DispatchTensor)| {
        burn::tensor::Device::from(input.device()).supports_dtype(to)
    };
    if present(inputs).next().is_some_and(|first| first.1.dtype() != to && !on_device(first)) {
        return unsupported(to, "the device does not have it");
    }
    Ok(to)
}

/// Every input is present; they come as options because that is what a backend takes.
pub(crate) fn join(
    rule: &dyn ManyToOne,
    mut inputs: Vec<Option<DispatchTensor>>,
    dtype: Option<DType>,
    rank: Rank,
) -> Result<DispatchTensor, LayerError> {
    let partition =
        rule.plan(&mut inputs.iter().flatten().map(|input| Dims::from_slice(&input.shape())))?;
    let join = || {
        check_rank(partition.shape(), rank)?;
        let runner = check_together(present(&inputs))?;
        let dtype = match dtype {
            Some(dtype) => check_conversion(&inputs, dtype)?,
            None => common_dtype(present(&inputs))?,
        };
        if let [only] = &mut inputs[..]
            && let Some(only) = only.take_if(|only| only.dtype() == dtype)
        {
            return runner.apply(only, &Transform::reshape(Dims::from_slice(partition.shape())));
        }
        runner.join(inputs, &partition, dtype)
    };
    join().map_err(|cause| rule.error(cause, None))
}

/// `dtypes` are the inputs', where they differ from the gradient's.
pub(crate) fn join_gradient(
    rule: &dyn ManyToOne,
    grad: DispatchTensor,
    partition: &Partition,
    dtypes: Option<&[DType]>,
    rank: Rank,
) -> Result<Vec<DispatchTensor>, LayerError> {
    let cut = || {
        check_rank(&partition.piece_shape(0), rank)?;
        check_gradient(0, &grad, partition.shape())?;
        let runner = runner(&grad)?;
        let Some(dtypes) = dtypes else {
            return runner.cut_all(grad, partition);
        };
        if dtypes.len() != partition.count() {
            return Err(Cause::Count {
                what: "dtypes",
                found: dtypes.len(),
                expected: partition.count(),
            });
        }
        let one = |(piece, &dtype)| {
            check_conversion(&[Some(grad.clone())], dtype)?;
            runner.join_gradient(grad.clone(), partition, piece, dtype)
        };
        dtypes.iter().enumerate().map(one).collect()
    };
    cut().map_err(|cause| rule.error(cause, None))
}

pub(crate) fn contiguous(input: DispatchTensor) -> Result<DispatchTensor, LayerError> {
    let shape = input.shape();
    crate::plan::checked_size(&shape)
        .and_then(|_| runner(&input)?.dense(input))
        .map_err(|cause| LayerError::new("contiguous".into(), cause, Some(&shape)))
}
