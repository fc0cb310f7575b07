//! A quantized tensor stands for its dequantized values. A take dequantizes only what it needs.

use burn::backend::{Dispatch, DispatchTensor, TensorMetadata, TensorPrimitive};
use burn::tensor::DType;

use super::groups::Groups;
use super::route::{autodiff_context, check_room, pick_groups, with_context};
use super::{Target, read_positions, run_one, upload};
use crate::allocation::reserved;
use crate::error::Cause;
use crate::plan::{Lookup, ShapeOp};

#[inline]
pub(crate) fn is_quantized(tensor: &DispatchTensor) -> bool {
    matches!(tensor.dtype(), DType::QFloat(_))
}

/// The tensor itself, unless it is quantized.
pub(crate) fn dequantized(tensor: DispatchTensor) -> Result<DispatchTensor, Cause> {
    if !is_quantized(&tensor) {
        return Ok(tensor);
    }
    // Burn makes f32 values, and may then convert them.
    check_room(&tensor, tensor.shape().num_elements().saturating_mul(2 * size_of::<f32>()))?;
    Ok(TensorPrimitive::<Dispatch>::QFloat(tensor).tensor())
}

/// The indices are read back and checked.
pub(crate) fn take_quantized(
    lookup: &Lookup,
    mut table: DispatchTensor,
    indices: DispatchTensor,
) -> Result<DispatchTensor, Cause> {
    let DType::QFloat(scheme) = table.dtype() else { unreachable!("the table is quantized") };
    let context = autodiff_context([&table, &indices].into_iter());
    let (axis, mut positions) = (lookup.axis, read_positions::<Dispatch>(lookup, indices)?);
    let (len, rows) = (lookup.table[axis], Groups::rows_in_each(&scheme, lookup.table.len(), axis));
    if len.is_multiple_of(rows) && !lookup.table.contains(&0) {
        // No tensor here is empty, as some backends cannot dequantize that.
        let mut picked = reserved(positions.len() + 1)?;
        picked.extend(positions.iter().map(|position| position / rows));
        picked.extend(picked.is_empty().then_some(0));
        picked.sort_unstable();
        picked.dedup();
        let groups = Groups { axis, count: len / rows, picked };
        table = pick_groups(table, &groups)?;
        if table.shape()[axis] < len {
            for position in &mut positions {
                let before = groups.picked.partition_point(|&group| group < *position / rows);
                *position = before * rows + *position % rows;
            }
        }
    }
    let table = with_context(dequantized(table)?, context);
    let take = ShapeOp::Take(Lookup { table: table.shape()[..].into(), ..lookup.clone() });
    let (indices, target) =
        (upload::<Dispatch>(&positions, &table.device())?, Target::New(table.dtype()));
    run_one::<Dispatch>(&take, &mut [Some(table), Some(indices)], target)
}
