//! Runs shape operations and formulas on Burn's GPU backend. An output is a view where Burn's
//! kernels can read that view. Otherwise [`choice`] decides which kernel writes it.

pub(super) mod choice;
mod kernels;
mod launch;
mod layout;
mod quantized;
mod scatter;
#[cfg(all(test, feature = "wgpu"))]
mod tests;

use alloc::vec::Vec;

use burn::backend::cubecl::dtype_to_storage_type;
use burn::backend::{get_device_settings, ops::FloatTensorOps};
use burn::tensor::DType;
use burn_cubecl::ops::numeric::empty_device_contiguous_dtype;
use burn_cubecl::{CubeBackend, CubeDevice, kernel::untile, tensor::CubeTensor};

use super::{Emit, Outputs, ShapeBackend, Target, all_inputs, apply, fill, first_present, stock};
use super::{assign, to_shape, widened};
use crate::error::Cause;
use crate::plan::{Dims, FusedOp, Output, PerAxis, ReduceOp, ShapeOp, SubAxis, Window};
use crate::strided::{
    CopyPlan, Destination, Element, GatherPlan, Source, SumRegion, View, dense_strides,
};
use choice::GpuMethod;
use launch::Binding;

/// The kernels count in 32 bits.
pub(super) const MAX_KERNEL_ELEMENTS: usize = (1 << 31) - 1;
/// The most that one thread adds. A longer sum is cut into parts, which are summed again.
const MAX_ADDENDS: usize = 512;

/// Refuses a tensor that the device cannot bind.
fn check_buffer(shape: &[usize], dtype: DType, device: &CubeDevice) -> Result<(), Cause> {
    let largest = device.client().properties().memory.max_page_size;
    match shape.iter().product::<usize>() as u64 * dtype.size() as u64 {
        bytes if bytes > largest => Err(Cause::Allocation { bytes }),
        _ => Ok(()),
    }
}

/// Refuses a fused operation whose values the device cannot bind.
pub(super) fn check_fused_op(fused: &FusedOp, device: &CubeDevice) -> Result<(), Cause> {
    check_buffer(&fused.shape, fused.precision, device)?;
    let check =
        |output: &Output| check_buffer(&output.chunks.whole(&fused.shape), output.dtype, device);
    fused.outputs.iter().try_for_each(check)
}

/// The shape of the input whose elements a write or a scatter adds up.
fn terms(plan: &ShapeOp) -> Option<&[usize]> {
    match plan {
        ShapeOp::Write(window, _) => Some(window.piece()),
        ShapeOp::Scatter(lookup, ..) => Some(&lookup.rows),
        _ => None,
    }
}

/// Refuses an output that needs a larger buffer than the device has. It may still be possible as a
/// view.
pub(super) fn check_buffers(
    plan: &ShapeOp,
    output: usize,
    dtype: DType,
    device: &CubeDevice,
) -> Result<(), Cause> {
    check_buffer(&plan.output_shape(output), dtype, device)?;
    // A scatter may make its values and their positions dense.
    if let ShapeOp::Scatter(lookup, ..) = plan {
        let along = lookup.as_along();
        let merges_axes = along.max_terms() > along.rows[along.axis];
        let positions = along.along.as_ref().filter(|_| !merges_axes).unwrap_or(&along.rows);
        check_buffer(positions, DType::I32, device)?;
        return check_buffer(&lookup.rows, dtype, device);
    }
    // Burn's operations make a broadcast input dense too.
    let dense = terms(plan).filter(|terms| terms.iter().product::<usize>() > MAX_KERNEL_ELEMENTS);
    dense.map_or(Ok(()), |terms| check_buffer(terms, dtype, device))
}

/// An uninitialised dense tensor on the device of `like`.
fn allocate_dense(like: &CubeTensor, shape: &[usize], dtype: DType) -> Result<CubeTensor, Cause> {
    let CubeTensor { client, device, .. } = like;
    check_buffer(shape, dtype, device)?;
    let mut tensor =
        empty_device_contiguous_dtype(client.clone(), device.clone(), to_shape(shape), dtype);
    *tensor.meta = layout::metadata(shape, &dense_strides(shape));
    Ok(tensor)
}

/// A tensor with its layout in the form that regions take.
struct GpuInput {
    tensor: CubeTensor,
    strides: PerAxis<isize>,
    offset: usize,
}

impl GpuInput {
    fn new(tensor: CubeTensor) -> Self {
        let tensor = untile(tensor);
        Self {
            strides: tensor.meta.strides().iter().map(|&stride| stride as isize).collect(),
            tensor,
            offset: 0,
        }
    }

    fn source(&self, number: usize) -> Source<'_, Binding> {
        let bytes = usize::try_from(self.tensor.handle.size_in_used()).unwrap_or(usize::MAX);
        let memory = Binding { piece: Some(number), bytes };
        Source {
            memory,
            element: Element::of(self.tensor.dtype),
            offset: self.offset,
            strides: &self.strides,
        }
    }

    fn reach(&self) -> usize {
        layout::reach(self.tensor.meta.shape(), &self.strides)
    }

    /// The tensor, unless it is one of the views that Burn makes and then misreads.
    fn readable(&self) -> Option<CubeTensor> {
        let (shape, widest) = (self.tensor.meta.shape(), layout::widest_vector(&self.tensor));
        let mut tensor =
            layout::is_readable(shape, &self.strides, widest).then(|| self.tensor.clone())?;
        *tensor.meta = layout::metadata(shape, &self.strides);
        Some(tensor)
    }

    fn is_channels_last(&self) -> bool {
        let shape = self.tensor.meta.shape();
        let inside = |axis: usize| shape[axis] == 1 || self.strides[axis] > 1;
        shape.len() > 2 && self.strides[1] == 1 && (2..shape.len()).all(inside)
    }

    fn view(&self, plan: &ShapeOp, output: usize, dtype: DType) -> Option<CubeTensor> {
        let (shape, CubeTensor { client, handle, .. }) = (plan.output_shape(output), &self.tensor);
        let padded = handle.size_in_used().next_multiple_of(client.properties().memory.alignment);
        let holds_more = matches!(plan, ShapeOp::Dense(_)) && handle.size() > padded;
        if self.tensor.dtype != dtype || shape.contains(&0) || holds_more {
            return None;
        }
        layout::show(&self.tensor, &shape, &View::of(plan, output, &shape, &self.source(0))?)
    }
}

/// Burn's operations get clones of the inputs, so that they never write into one. `into_data` may
/// not have read it yet, and Burn does not count such a reader.
impl ShapeBackend for CubeBackend {
    fn run(
        plan: &ShapeOp,
        inputs: &mut [Option<CubeTensor>],
        target: Target<CubeTensor>,
        emit: Emit<'_, CubeTensor>,
    ) -> Result<(), Cause> {
        if let ShapeOp::Assign(window, _) = plan {
            return assign::<Self>(window, inputs).map(emit);
        }
        run_within(MAX_KERNEL_ELEMENTS, plan, inputs, target)
            .map(|outputs| outputs.into_iter().for_each(emit))
    }

    fn compute(
        fused: &FusedOp,
        inputs: &mut [Option<CubeTensor>],
        emit: Emit<'_, CubeTensor>,
    ) -> Result<(), Cause> {
        check_fused_op(fused, &first_present(inputs).device)?;
        stock::compute::<Self, _>(fused, &mut inputs.to_vec(), false, emit)
    }

    fn max_grad(plan: &ShapeOp, input: CubeTensor, grad: CubeTensor) -> Result<CubeTensor, Cause> {
        super::gradient::max_grad_by_masks::<Self>(plan, input.clone(), grad.clone())
    }

    fn nan_mask(input: CubeTensor) -> CubeTensor {
        let bools = get_device_settings::<Self>(&input.device).bool_dtype;
        let is_in_reach = (1..=MAX_KERNEL_ELEMENTS).contains(&input.meta.num_elements());
        match allocate_dense(&input, input.meta.shape(), bools.into()) {
            Ok(mask) if is_in_reach => {
                kernels::find_nans(&input, &mask);
                mask
            }
            _ => Self::float_is_nan(input, bools),
        }
    }
}

/// Our kernels get the operations that count at most `most` elements. Burn's operations get the
/// rest.
fn run_within(
    most: usize,
    plan: &ShapeOp,
    inputs: &mut [Option<CubeTensor>],
    target: Target<CubeTensor>,
) -> Result<Outputs<CubeTensor>, Cause> {
    let mut inputs: Vec<_> =
        inputs.iter_mut().map(|input| input.take().map(GpuInput::new)).collect();
    let target: Target<CubeTensor> = match target {
        Target::Overwrite(tensor) => Target::Overwrite(writable(tensor)?),
        Target::AddTo(tensor) => Target::AddTo(owned(tensor, true)?),
        new => new,
    };
    let Target::New(dtype) = target else {
        return Ok([make(most, plan, 0, &mut inputs, target)?].into());
    };
    let output = |output| match &inputs[..] {
        [Some(input)] if let Some(view) = input.view(plan, output, dtype) => Ok(view),
        _ => make(most, plan, output, &mut inputs, Target::New(dtype)),
    };
    (0..plan.output_count()).map(output).collect()
}

/// A caller's tensor, dense, in a buffer that nothing else can read.
fn writable(tensor: CubeTensor) -> Result<CubeTensor, Cause> {
    // `into_data` reads later, through a binding that `can_mut` does not count. A launch has one
    // too, but only until it is sent.
    let is_bound = || tensor.handle.memory.is_bound();
    let is_unread = !is_bound() || (tensor.client.flush().is_ok() && !is_bound());
    owned(tensor, is_unread)
}

/// The tensor made dense, and copied unless it `is_unread` and has no clone.
fn owned(tensor: CubeTensor, is_unread: bool) -> Result<CubeTensor, Cause> {
    let (dense, dtype) = (ShapeOp::Dense(tensor.meta.shape()[..].into()), tensor.dtype);
    match is_unread && tensor.can_mut() {
        true => apply::<CubeBackend>(&dense, tensor),
        false => make(
            MAX_KERNEL_ELEMENTS,
            &dense,
            0,
            &mut [Some(GpuInput::new(tensor))],
            Target::New(dtype),
        ),
    }
}

/// Writes an output that is no view. If the target is a tensor, it is dense and may be written.
fn make(
    most: usize,
    plan: &ShapeOp,
    output: usize,
    inputs: &mut [Option<GpuInput>],
    target: Target<CubeTensor>,
) -> Result<CubeTensor, Cause> {
    check_buffers(plan, output, target.dtype(), &first_present(inputs).tensor.device)?;
    let clones = |tensor: fn(&GpuInput) -> CubeTensor| -> Vec<Option<CubeTensor>> {
        inputs.iter().map(|input| input.as_ref().map(tensor)).collect()
    };
    match (choice::choose(most, plan, output, inputs, &target), plan) {
        (GpuMethod::Fusable, _) => {
            let inputs = &mut clones(|input| input.readable().unwrap_or(input.tensor.clone()));
            stock::run_fusable::<CubeBackend, _>(plan, inputs, target.dtype())
        }
        (GpuMethod::Stock, _) => {
            let (part, inputs) =
                (plan.window(output).map(ShapeOp::Read), &mut clones(|input| input.tensor.clone()));
            Ok(stock::run_plain::<CubeBackend, _>(part.as_ref().unwrap_or(plan), inputs, target)?
                .remove(0))
        }
        (GpuMethod::Contiguous(source), _) => {
            let dense: CubeTensor =
                allocate_dense(&source, &plan.output_shape(output), source.dtype)?;
            let (dtype, destination) =
                (dtype_to_storage_type(dense.dtype), dense.clone().binding());
            cubecl::std::tensor::copy_into(&dense.client, source.binding(), destination, dtype);
            Ok(dense)
        }
        (GpuMethod::Take, ShapeOp::Take(lookup)) => {
            let [table, indices] = all_inputs(inputs);
            let (rows, gather_plan) = (
                allocate_dense(&table.tensor, &lookup.rows, table.tensor.dtype)?,
                GatherPlan::new(lookup, &table.source(0))?,
            );
            kernels::take(
                &gather_plan,
                &table.tensor,
                &super::dense::<CubeBackend>(indices.tensor)?,
                &rows,
            );
            Ok(rows)
        }
        (GpuMethod::Scatter, ShapeOp::Scatter(lookup, _, update)) => {
            let [indices, values] = all_inputs(&mut inputs[1..]).map(|input| input.tensor);
            match inputs[0].take() {
                Some(table) => {
                    scatter::scatter(lookup, [writable(table.tensor)?, indices, values], *update)
                }
                None => scatter::add_into_zeros(lookup, values, indices),
            }
        }
        _ => copy(plan, output, inputs, target),
    }
}

/// A join of channels-last tensors stays channels-last, because convolutions return that layout and
/// read it best.
fn output_strides(plan: &ShapeOp, inputs: &[Option<GpuInput>], shape: &[usize]) -> PerAxis<isize> {
    let present = || inputs.iter().flatten();
    let mut telling =
        present().filter(|input| input.tensor.meta.shape().get(1) > Some(&1)).peekable();
    if !matches!(plan, ShapeOp::Join(_))
        || present().any(|input| input.strides.len() != shape.len())
        || telling.peek().is_none()
        || !telling.all(GpuInput::is_channels_last)
    {
        return dense_strides(shape);
    }
    let mut shape = Dims::from_slice(shape);
    shape[1..].rotate_left(1);
    let mut strides = dense_strides(&shape);
    strides[1..].rotate_right(1);
    strides
}

fn copy(
    plan: &ShapeOp,
    output: usize,
    inputs: &[Option<GpuInput>],
    target: Target<CubeTensor>,
) -> Result<CubeTensor, Cause> {
    let (shape, dtype, mode) = (plan.output_shape(output), target.dtype(), target.mode());
    let (first, strides) = (first_present(inputs), output_strides(plan, inputs, &shape));
    let (element, source) =
        (Element::of(dtype), |at: usize| Some(inputs.get(at)?.as_ref()?.source(at)));
    let destination =
        Destination { element, shape: &shape, strides: &strides, mode, fill: Binding::FILL };
    let copy_plan = CopyPlan::new(plan, output, source, destination)?;
    let result = match target {
        Target::New(_) => {
            let mut fresh = allocate_dense(&first.tensor, &shape, dtype)?;
            *fresh.meta = layout::metadata(&shape, &strides);
            fresh
        }
        Target::Overwrite(tensor) | Target::AddTo(tensor) => tensor,
    };
    let tensors: Vec<_> =
        inputs.iter().map(|input| input.as_ref().map(|input| &input.tensor)).collect();
    kernels::copy(&copy_plan, &tensors, &result, fill(plan, dtype));
    let addends = copy_plan.sums().iter().map(SumRegion::addend_count).max().unwrap_or(0);
    let summed: usize = copy_plan.sums().iter().map(SumRegion::len).sum();
    let team = kernels::team(copy_plan.sums(), MAX_KERNEL_ELEMENTS / summed.max(1));
    match addends.div_ceil(team * MAX_ADDENDS).min(MAX_KERNEL_ELEMENTS / (team * summed).max(1)) {
        parts @ 2.. => sum_in_parts(&copy_plan, first, result, [parts, summed], team),
        _ => {
            kernels::sum(&copy_plan, &first.tensor, &result, [1, team]);
            Ok(result)
        }
    }
}

/// Writes the sums into `result`, whose copied regions are already written, in two stages.
fn sum_in_parts(
    copy_plan: &CopyPlan<Binding>,
    input: &GpuInput,
    result: CubeTensor,
    shape @ [parts, summed]: [usize; 2],
    team: usize,
) -> Result<CubeTensor, Cause> {
    let combine = copy_plan.combine();
    let partial = allocate_dense(&input.tensor, &shape, widened(result.dtype))?;
    kernels::sum(copy_plan, &input.tensor, &partial, [parts, team]);
    let sub_axes =
        [SubAxis { len: parts, axis: 0, step: 0 }, SubAxis { len: summed, axis: 0, step: 1 }];
    let window = Window::new(&[summed], shape[..].into(), [0][..].into(), sub_axes, None);
    let op = if combine.op == ReduceOp::Mean { ReduceOp::Sum } else { combine.op };
    let target = Target::New(partial.dtype);
    let totals = copy(&ShapeOp::Write(window, op), 0, &[Some(GpuInput::new(partial))], target)?;
    kernels::place(copy_plan, &totals, &result);
    Ok(result)
}

impl super::Storage for CubeBackend {
    fn same_elements(one: CubeTensor, other: CubeTensor) -> bool {
        Self::same_strides(one.meta.shape(), one.meta.strides(), other.meta.strides())
            && one.handle.binding().claim_key() == other.handle.binding().claim_key()
    }
}
