//! The rows of a quantized table that can be taken without rounding them again.

use alloc::vec::Vec;

use burn::tensor::quantization::{QuantScheme, QuantStore};

use crate::allocation::reserved;
use crate::error::Cause;
use crate::plan::{Lookup, greatest_common_divisor};

/// Groups of neighbouring rows that share neither a scale nor a packed word with other rows. So
/// some of them are a quantized tensor again, of the same scheme.
#[derive(Clone, Debug)]
pub(super) struct Groups {
    pub axis: usize,
    /// The groups on the axis, and which of them are picked, in order.
    pub count: usize,
    pub picked: Vec<usize>,
}

impl Groups {
    pub fn rows_in_each(scheme: &QuantScheme, rank: usize, axis: usize) -> usize {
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
        let mut lookup =
            Lookup { table: shape.into(), axis: self.axis, rows: shape.into(), along: None };
        lookup.rows[self.axis] = positions.len();
        Ok((lookup, positions))
    }
}

/// A backend that can take quantized rows without changing their values.
#[cfg(any(feature = "flex", feature = "_cube"))]
pub(super) trait GroupPicker: burn::backend::Backend {
    fn pick_groups(
        table: Self::QuantizedTensorPrimitive,
        groups: &Groups,
    ) -> Result<Self::QuantizedTensorPrimitive, Cause>;
}
