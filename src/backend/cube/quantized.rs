//! Takes rows of a quantized table as they are stored, with their scales.

use burn::backend::TensorMetadata;
use burn::backend::ops::QTensorOps;
use burn::tensor::quantization::QuantStore;
use burn_cubecl::{CubeBackend, ops::empty_qtensor, tensor::CubeTensor};
use cubecl::server::MemoryLayoutStrategy;

use super::{GpuInput, kernels};
use crate::backend::groups::{GroupPicker, Groups};
use crate::backend::{to_shape, upload};
use crate::error::Cause;
use crate::plan::Lookup;
use crate::strided::GatherPlan;

impl GroupPicker for CubeBackend {
    fn pick_groups(table: CubeTensor, groups: &Groups) -> Result<CubeTensor, Cause> {
        let (scheme, last) = (table.scheme(), table.rank() - 1);
        // Only a tensor that is packed along its last axis is stored row-major.
        if let QuantStore::PackedU32(from_end @ 1..) | QuantStore::PackedNative(from_end @ 1..) =
            scheme.store
        {
            let (packed, mut groups) = (last - from_end, groups.clone());
            if groups.axis == packed || groups.axis == last {
                groups.axis = packed + last - groups.axis;
            }
            let picked = Self::pick_groups(Self::q_swap_dims(table, packed, last), &groups)?;
            return Ok(Self::q_swap_dims(picked, packed, last));
        }
        let shape = to_shape(&groups.lookup(&table.shape())?.0.rows);
        let picked = empty_qtensor(shape, scheme, &table.device, MemoryLayoutStrategy::Contiguous);
        let [(values, scales), (new_values, new_scales)] =
            [&table, &picked].map(|tensor| tensor.quantized_handles().expect("it is quantized"));
        let only = || {
            (
                Lookup { table: [1][..].into(), axis: 0, rows: [1][..].into(), along: None },
                [0].into(),
            )
        };
        fill(&new_values, groups.lookup(values.meta.shape())?, values)?;
        match scheme.block_size() {
            Some(_) => fill(&new_scales, groups.lookup(scales.meta.shape())?, scales)?,
            None => fill(&new_scales, only(), scales)?,
        }
        if let (Some(global), Some(new_global)) = (table.global(), picked.global()) {
            fill(&new_global, only(), global)?;
        }
        Ok(picked)
    }
}

/// Writes the rows of `table` at these positions into `output`.
fn fill(
    output: &CubeTensor,
    (lookup, positions): (Lookup, alloc::vec::Vec<usize>),
    table: CubeTensor,
) -> Result<(), Cause> {
    let (indices, table) =
        (upload::<CubeBackend>(&positions, &table.device)?, GpuInput::new(table));
    kernels::take(&GatherPlan::new(&lookup, &table.source(0))?, &table.tensor, &indices, output);
    Ok(())
}
