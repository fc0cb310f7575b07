//! Runs a rule on tensors of any rank and kind. It plans the operation, checks the tensors, and
//! sends both to their backend.

use alloc::vec::Vec;
use core::ops::Deref;

use burn::backend::{Dispatch, DispatchTensor, TensorMetadata};
use burn::tensor::{DType, Device};

use super::reductions::{int_sum_dtype, reduce_as};
use crate::allocation::check_pieces;
use crate::backend::{
    Emit, Outputs, ShapeBackend, Target, check_together, run_all, trusts_indices,
};
use crate::backend::{
    dequantized, dims_of, gradient, is_quantized, read_positions, take_quantized,
};
use crate::error::{Cause, LayerError};
use crate::limits::MAX_PIECES;
use crate::plan::{Dims, Lookup, PerTensor, Plan, Rule, ShapeOp, check_count};

/// What the caller asks of the outputs, beyond the rule.
#[derive(Clone, Copy, Default)]
pub(crate) struct OutputRequest {
    pub rank: Option<usize>,
    pub count: Option<usize>,
    pub bad_index: BadIndex,
}

/// What becomes of an index out of range on a GPU, which must be waited for to report one.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum BadIndex {
    #[default]
    Error,
    /// Floats get NaNs, and other dtypes the error.
    NanIfFloat,
}

/// An operation that a rule has planned.
pub(crate) trait Execute: Sized {
    fn first_output_shape(&self) -> Dims;

    /// Checks the tensors, and runs the operation on their backend.
    fn execute(
        &mut self,
        rule: &impl Plan<Op = Self>,
        inputs: &mut [Option<DispatchTensor>],
        wanted: OutputRequest,
        emit: Emit<'_, DispatchTensor>,
    ) -> Result<(), Cause>;
}

impl Execute for ShapeOp {
    fn first_output_shape(&self) -> Dims {
        self.output_shape(0)
    }

    #[inline(always)]
    fn execute(
        &mut self,
        rule: &impl Plan<Op = Self>,
        inputs: &mut [Option<DispatchTensor>],
        wanted: OutputRequest,
        emit: Emit<'_, DispatchTensor>,
    ) -> Result<(), Cause> {
        execute(rule, self, inputs, wanted, emit)
    }
}

/// Hands each output to `emit`. Every input is present; they come as options because that is what
/// a backend takes.
#[inline(always)]
pub(crate) fn forward(
    rule: &impl Plan<Op: Execute>,
    inputs: &mut [Option<DispatchTensor>],
    wanted: OutputRequest,
    emit: Emit<'_, DispatchTensor>,
) -> Result<(), LayerError> {
    let shape = |input: &Option<DispatchTensor>| dims_of(input.as_ref().expect("it is present"));
    let (one, two, many): ([Dims; 1], [Dims; 2], PerTensor<Dims>);
    let shapes: &[Dims] = match &*inputs {
        [only] => {
            one = [shape(only)];
            &one
        }
        [first, second] => {
            two = [shape(first), shape(second)];
            &two
        }
        all => {
            many = all.iter().map(shape).collect();
            &many
        }
    };
    // A plan is large, so it is borrowed from its `Result` and not moved out.
    let done = match &mut rule.checked_plan(shapes) {
        Ok(plan) => plan.execute(rule, inputs, wanted, emit),
        Err(cause) => Err(cause.clone()),
    };
    done.map_err(|cause| rule.with_context(cause, shapes))
}

/// It takes any rule by reference, so that it is compiled once.
fn execute(
    rule: &dyn Rule,
    plan: &ShapeOp,
    inputs: &mut [Option<DispatchTensor>],
    wanted: OutputRequest,
    emit: Emit<'_, DispatchTensor>,
) -> Result<(), Cause> {
    if let Some(shape) = plan.only_shape() {
        check_rank(shape, wanted.rank)?;
    } else {
        wanted.count.map_or(Ok(()), |count| check_count("pieces", plan.output_count(), count))?;
        check_rank(&plan.output_shape(0), wanted.rank)?;
        check_pieces(plan.output_count())?;
    }
    if inputs.len() > 1 {
        check_together(present(inputs))?;
    }
    // The indices are set aside while the common dtype of the other inputs is found.
    let indices = plan.lookup().and_then(|lookup| Some((lookup, inputs[1].take()?)));
    if let (Some((lookup, indices)), Some(table)) = (&indices, &inputs[0]) {
        check_index_dtype(indices)?;
        if is_quantized(table) && lookup.along.is_none() {
            return take_quantized(lookup, table.clone(), indices.clone()).map(emit);
        }
        if wanted.bad_index == BadIndex::Error || !table.dtype().is_float() {
            check_index_range(lookup, indices)?;
        }
    }
    let dtype = match (rule.output_dtype(), &*inputs) {
        (None, [Some(only)] | [Some(only), None]) if !is_quantized(only) => only.dtype(),
        (to, _) => dequantized_dtype(inputs, to)?,
    };
    if let Some((_, indices)) = indices {
        inputs[1] = Some(indices);
    }
    rule.check_dtype(dtype)?;
    if let ShapeOp::Write(_, op) = plan
        && let Some(input) = inputs[0].take_if(|input| input.dtype() != dtype)
    {
        return reduce_as(plan, *op, input, dtype).map(emit);
    }
    let is_narrow_int = matches!(dtype, DType::I8 | DType::U8 | DType::I16 | DType::U16);
    let dtype = match &inputs[0] {
        Some(input) if is_narrow_int && (plan.max_terms() > 1 || rule.always_sums()) => {
            int_sum_dtype(input, plan.max_terms())?
        }
        _ => dtype,
    };
    Dispatch::run(plan, inputs, Target::New(dtype), emit)
}

/// Dequantizes the inputs, and gives the dtype that they share or are converted `to`.
fn dequantized_dtype(
    inputs: &mut [Option<DispatchTensor>],
    to: Option<DType>,
) -> Result<DType, Cause> {
    dequantize(inputs)?;
    match to {
        Some(to) => present(inputs).try_fold(to, |to, (_, input)| convertible(input, to)),
        None => common_dtype(present(inputs)),
    }
}

#[inline]
pub(super) fn dequantize(tensors: &mut [Option<DispatchTensor>]) -> Result<(), Cause> {
    for slot in tensors {
        if let Some(tensor) = slot.take_if(|tensor| is_quantized(tensor)) {
            *slot = Some(dequantized(tensor)?);
        }
    }
    Ok(())
}

/// What a gradient needs beside the inputs' shapes.
#[derive(Default)]
pub(crate) struct BackwardContext<'a> {
    /// The input that [`ShapeOp::kept_input`] names.
    pub kept: Option<DispatchTensor>,
    /// The inputs' dtypes, where they differ from the gradient's.
    pub dtypes: Option<&'a [DType]>,
    /// The rank of the caller's tensor type.
    pub rank: Option<usize>,
    pub bad_index: BadIndex,
}

/// The inputs' gradients from the outputs', of which a missing one stands for zeros.
pub(crate) fn backward(
    rule: &impl Plan<Op = ShapeOp>,
    grads: Vec<Option<DispatchTensor>>,
    shapes: &[impl Deref<Target = [usize]>],
    known: BackwardContext<'_>,
) -> Result<Outputs<DispatchTensor>, LayerError> {
    let plan = rule.try_plan(shapes)?;
    check_rank(&shapes[0], known.rank)
        .and_then(|()| {
            check_count("dtypes", known.dtypes.map_or(shapes.len(), <[_]>::len), shapes.len())
        })
        .and_then(|()| differentiate(&plan, grads, known))
        .map_err(|cause| rule.with_context(cause, shapes))
}

fn differentiate(
    plan: &ShapeOp,
    mut grads: Vec<Option<DispatchTensor>>,
    BackwardContext { kept, dtypes, bad_index, .. }: BackwardContext<'_>,
) -> Result<Outputs<DispatchTensor>, Cause> {
    check_count("gradients", grads.len(), plan.output_count())?;
    check_pieces(plan.differentiable().len())?;
    dequantize(&mut grads)?;
    present(&grads).try_for_each(|(at, grad)| check_gradient(at, grad, &plan.output_shape(at)))?;
    let dtype = common_dtype(present(&grads))?;
    check_together(present(&grads).chain(kept.iter().map(|kept| (1, kept))))?;
    if plan.output_count() > 1 {
        return run_all::<Dispatch>(&plan.adjoint(), &mut grads, Target::New(dtype));
    }
    let grad = grads.pop().flatten().expect("one gradient is present");
    let kept =
        plan.kept_input().map(|_| dequantized(kept.ok_or(Cause::InputNeeded)?)).transpose()?;
    match (plan, &kept) {
        (ShapeOp::Take(lookup) | ShapeOp::Scatter(lookup, ..), Some(indices))
            if bad_index == BadIndex::Error =>
        {
            check_index_range(lookup, indices)?
        }
        (ShapeOp::Write(..), Some(input)) if dtypes.is_none() => {
            common_dtype([(0, &grad), (1, input)].into_iter())?;
        }
        _ => {}
    }
    let one = |input| {
        let dtype = dtypes.map_or(Ok(dtype), |dtypes| convertible(&grad, dtypes[input]))?;
        gradient::<Dispatch>(plan, input, dtype, grad.clone(), kept.clone())
    };
    plan.differentiable().map(one).collect()
}

#[inline]
pub(super) fn check_rank(shape: &[usize], rank: Option<usize>) -> Result<(), Cause> {
    match rank {
        Some(requested) if requested != shape.len() => {
            Err(Cause::OutputRank { shape: shape.into(), requested })
        }
        _ => Ok(()),
    }
}

fn check_index_dtype(indices: &DispatchTensor) -> Result<(), Cause> {
    match indices.dtype() {
        dtype if dtype.is_int() || dtype.is_uint() => Ok(()),
        dtype => Err(Cause::unsupported(dtype, "indices are integers")),
    }
}

/// Other backends check each index as they use it.
fn check_index_range(lookup: &Lookup, indices: &DispatchTensor) -> Result<(), Cause> {
    if trusts_indices(indices) {
        read_positions::<Dispatch>(lookup, indices.clone())?;
    }
    Ok(())
}

pub(super) fn check_gradient(
    output: usize,
    grad: &DispatchTensor,
    expected: &[usize],
) -> Result<(), Cause> {
    if !grad.dtype().is_float() {
        return Err(Cause::unsupported(grad.dtype(), "a gradient is a float tensor"));
    }
    match grad.shape() {
        shape if *shape == *expected => Ok(()),
        shape => {
            Err(Cause::GradientShape { output, shape: shape.to_vec(), expected: expected.into() })
        }
    }
}

fn convertible(tensor: &DispatchTensor, to: DType) -> Result<DType, Cause> {
    if let Some(dtype) = [tensor.dtype(), to].into_iter().find(|dtype| !dtype.is_float()) {
        return Err(Cause::unsupported(dtype, "only floats are converted"));
    }
    if tensor.dtype() != to && !Device::from(tensor.device()).supports_dtype(to) {
        return Err(Cause::unsupported(to, "the device does not have it"));
    }
    Ok(to)
}

/// The dtype that all the tensors have.
#[inline]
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

/// The tensors that are there, with their positions.
#[inline]
pub(super) fn present(
    pieces: &[Option<DispatchTensor>],
) -> impl Iterator<Item = (usize, &DispatchTensor)> {
    pieces.iter().enumerate().filter_map(|(at, piece)| Some((at, piece.as_ref()?)))
}

/// Takes one more than the limit at most, so that an endless iterator is refused too.
#[inline]
pub(super) fn gather<T>(
    rule: &dyn Rule,
    inputs: impl Iterator<Item = T>,
    mut keep: impl FnMut(T),
) -> Result<(), LayerError> {
    for (count, input) in (1..MAX_PIECES + 2).zip(inputs) {
        if count.is_power_of_two() {
            check_pieces(count).map_err(|cause| rule.error(cause, None))?;
        }
        keep(input);
    }
    Ok(())
}
