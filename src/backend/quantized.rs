//! A quantized tensor stands for its dequantized values. A take dequantizes only what it needs.

use alloc::vec::Vec;

use burn::backend::{Dispatch, DispatchTensor, TensorMetadata, TensorPrimitive};
use burn::tensor::DType;
use burn::tensor::quantization::{QuantScheme, QuantStore};

use super::route::{check_room, pick_groups};
use super::{Target, read_positions, run_one, upload};
use crate::allocation::reserved;
use crate::error::Cause;
use crate::plan::{Lookup, Move, greatest_common_divisor};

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

/// Groups of neighbouring rows that share neither a scale nor a packed word with other rows. So
/// some of them are a quantized tensor again, of the same scheme.
#[derive(Clone, Debug)]
pub(super) struct Groups {
    pub axis: usize,
    /// The groups on the axis, and which of them are picked, in order.
    count: usize,
    picked: Vec<usize>,
}

impl Groups {
    fn rows_in_each(scheme: &QuantScheme, rank: usize, axis: usize) -> usize {
        let block = scheme.block_size().map_or(1, |block| block.to_dim_vec(rank)[axis].into());
        let word = match scheme.store {
            QuantStore::PackedU32(from_end) | QuantStore::PackedNative(from_end)
                if axis + from_end + 1 == rank =>
            {
                scheme.num_quants()
            }
            _ => 1,
        };
        block * word / greatest_common_divisor(block, word)
    }

    /// The picked groups of the table, its packed words or its scales, which have this shape:
    /// the lookup, and its positions.
    pub fn lookup(&self, shape: &[usize]) -> Result<(Lookup, Vec<usize>), Cause> {
        let each = shape[self.axis] / self.count;
        let mut positions = reserved(self.picked.len() * each)?;
        positions.extend(self.picked.iter().flat_map(|group| group * each..(group + 1) * each));
        let mut lookup = Lookup { table: shape.into(), axis: self.axis, rows: shape.into() };
        lookup.rows[self.axis] = positions.len();
        Ok((lookup, positions))
    }
}

/// A backend that can take quantized rows without changing their values.
#[cfg(any(feature = "flex", feature = "cube"))]
pub(super) trait GroupPicker: burn::backend::Backend {
    fn pick_groups(
        table: Self::QuantizedTensorPrimitive,
        groups: &Groups,
    ) -> Result<Self::QuantizedTensorPrimitive, Cause>;
}

/// The indices are read back and checked.
pub(crate) fn take_quantized(
    lookup: &Lookup,
    mut table: DispatchTensor,
    indices: DispatchTensor,
) -> Result<DispatchTensor, Cause> {
    let DType::QFloat(scheme) = table.dtype() else { unreachable!("the table is quantized") };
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
    let table = dequantized(table)?;
    let take = Move::Take(Lookup { table: table.shape()[..].into(), ..lookup.clone() });
    let (indices, target) =
        (upload::<Dispatch>(&positions, &table.device())?, Target::New(table.dtype()));
    run_one::<Dispatch>(&take, &mut [Some(table), Some(indices)], target)
}
