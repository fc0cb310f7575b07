//! Gathers and scatters on the CPU: from tensors to the arguments of their kernels.

use alloc::borrow::Cow;

use burn::backend::Flex;
use burn::backend::flex::{FlexTensor, Layout};
use burn::backend::ops::FloatTensorOps;
use burn::tensor::DType;

use super::kernels::{self, Indices, ScatterValues};
use super::{change_in_place, dense, is_writable, source, written};
use crate::backend::{all_inputs, read_positions, to_shape};
use crate::error::Cause;
use crate::plan::{Lookup, ShapeOp, Update, per_axis, product};
use crate::strided::{Element, GatherPlan, dense_strides};

/// `dtype` is the output's.
#[inline(never)]
pub(super) fn gather_or_scatter(
    plan: &ShapeOp,
    lookup: &Lookup,
    inputs: &mut [Option<FlexTensor>],
    dtype: DType,
) -> Result<FlexTensor, Cause> {
    let (table, [indices]) = (inputs[0].take(), all_inputs(&mut inputs[1..]));
    let (lookup, indices) = without_repeats(lookup, indices);
    let indices = dense(indices)?;
    let listed = Indices(indices.bytes(), Element::of(indices.dtype()));
    let shape = plan.only_shape().expect("a lookup has one output");
    let dense_output = |data| written(data, shape, &dense_strides(shape), dtype);
    let made = match (plan, table) {
        (_, table) if lookup.rows.contains(&0) => {
            read_positions::<Flex>(&lookup, indices.clone())?;
            if let (ShapeOp::Scatter(..), Some(table)) = (plan, table) {
                return Ok(table);
            }
            Some(dense_output(kernels::zeros(product(shape).saturating_mul(dtype.size()))?))
        }
        (ShapeOp::Scatter(.., update), table) => {
            let [values] = all_inputs(&mut inputs[2..]);
            scatter_rows(&lookup, table, listed, values, *update)?
        }
        (_, table) => {
            let table: FlexTensor = table.expect("a gather has a table");
            kernels::take(&GatherPlan::new(&lookup, &source(&table))?, listed)?.map(dense_output)
        }
    };
    made.ok_or_else(|| {
        read_positions::<Flex>(&lookup, indices).expect_err("a kernel met an index out of range")
    })
}

/// Indices that were expanded, as PyTorch's `gather` needs them, are read once.
fn without_repeats(lookup: &Lookup, indices: FlexTensor) -> (Cow<'_, Lookup>, FlexTensor) {
    let layout = indices.layout();
    let repeats =
        |at: usize| at != lookup.axis && layout.strides()[at] == 0 && layout.shape()[at] > 1;
    let Some(shape) = lookup.along.as_ref().filter(|shape| (0..shape.len()).any(repeats)) else {
        return (Cow::Borrowed(lookup), indices);
    };
    let shape = per_axis(shape.len(), |at| if repeats(at) { 1 } else { shape[at] });
    let layout = Layout::new(to_shape(&shape), layout.strides().into(), layout.start_offset());
    (Cow::Owned(Lookup { along: Some(shape), ..lookup.clone() }), indices.with_layout(layout))
}

/// A missing table is zeros. `None` if an index is out of range.
fn scatter_rows(
    lookup: &Lookup,
    table: Option<FlexTensor>,
    indices: Indices<'_>,
    values: FlexTensor,
    update: Update,
) -> Result<Option<FlexTensor>, Cause> {
    let (dtype, values) =
        (values.dtype(), dense(Flex::float_expand(values, to_shape(&lookup.rows)))?);
    let (element, is_bool) = (Element::of(dtype), dtype.is_bool());
    let scattered =
        ScatterValues { lookup, indices, values: values.bytes(), element, update, is_bool };
    match table.map(dense).transpose()? {
        Some(table) if is_writable(&table) => {
            let (table, are_inside) =
                change_in_place(table, |bytes| kernels::scatter_in_place(&scattered, bytes));
            Ok(are_inside?.then_some(table))
        }
        table => Ok(kernels::scatter(&scattered, table.as_ref().map(FlexTensor::bytes))?
            .map(|data| written(data, &lookup.table, &dense_strides(&lookup.table), dtype))),
    }
}
