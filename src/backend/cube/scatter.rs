//! Scatters values into a table in place. Burn's `scatter` does that wherever it is accurate. It
//! adds in the table's own dtype, so long sums of floats go to our kernel with exact totals.

use burn::backend::cubecl::dtype_to_elem_type;
use burn::backend::ops::FloatTensorOps;
use burn::backend::tensor::IndexingUpdateOp;
use burn::tensor::DType;
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use cubecl::{features::AtomicUsage, ir::Type};

use super::choice::MAX_STOCK_TERMS;
use super::{allocate_dense, kernels};
use crate::backend::{apply, dense, stock, to_shape};
use crate::error::Cause;
use crate::plan::{Dims, Lookup, ShapeOp, Update};

/// Without atomics, one thread of Burn's `scatter` loops over the axis. Drivers stop a thread that
/// loops for too long, so a launch gets this many values at most.
const SERIAL_BATCH: usize = 1 << 14;
/// The exact totals may take this many bytes, or as many as the table if that is more.
const MIN_SCRATCH_BYTES: usize = 64 << 20;

/// Adds at least one row into a table of zeros.
pub(super) fn add_into_zeros(
    lookup: &Lookup,
    rows: CubeTensor,
    indices: CubeTensor,
) -> Result<CubeTensor, Cause> {
    let reshape = |tensor: CubeTensor, to: &[usize]| {
        let from = Dims::from_slice(tensor.meta.shape());
        apply::<CubeBackend>(&ShapeOp::Reshape { from, to: to.into() }, tensor)
    };
    let along = lookup.as_along();
    let indices = reshape(indices, along.along.as_deref().unwrap_or_default())?;
    // Flat, because Burn may pad the rows of a tensor that it allocates.
    let count = to_shape(&[lookup.table.iter().product()]);
    let zeros = CubeBackend::float_zeros(count, &rows.device, rows.dtype.into());
    let inputs = [reshape(zeros, &along.table)?, indices, reshape(rows, &along.rows)?];
    reshape(scatter(&along, inputs, Update::Add)?, &lookup.table)
}

/// The lookup is along an axis, and its rows are not empty. The table is dense, and nothing else
/// reads it. In a table of floats, an index out of range gives NaN at position 0 of the axis.
pub(super) fn scatter(
    lookup: &Lookup,
    [table, indices, values]: [CubeTensor; 3],
    update: Update,
) -> Result<CubeTensor, Cause> {
    let (dtype, indices) = (table.dtype, dense::<CubeBackend>(indices)?);
    let most_accurate_terms = match (update, dtype) {
        (Update::Add, DType::F16 | DType::BF16) => 1,
        (Update::Add, DType::F32 | DType::Flex32) => MAX_STOCK_TERMS,
        _ => usize::MAX,
    };
    if lookup.max_terms() > most_accurate_terms {
        let values =
            dense::<CubeBackend>(CubeBackend::float_expand(values, to_shape(&lookup.rows)))?;
        let totals =
            allocate_dense(&table, &[total_count(&table), kernels::TOTAL_WORDS], DType::U32)?;
        kernels::add_exactly(lookup, &table, &indices, &values, &totals);
        return Ok(table);
    }
    let positions = allocate_dense(&indices, indices.meta.shape(), DType::I32)?;
    kernels::resolve_indices(&indices, lookup.table[lookup.axis], &positions);
    let (op, batch) = match update {
        Update::Replace => (IndexingUpdateOp::Assign, SERIAL_BATCH),
        Update::Add if dtype.is_bool() => (IndexingUpdateOp::Max, SERIAL_BATCH),
        Update::Add if adds_atomically(&table) => (IndexingUpdateOp::Add, usize::MAX),
        Update::Add => (IndexingUpdateOp::Add, SERIAL_BATCH),
    };
    let table =
        stock::scatter_along::<CubeBackend, _>(lookup, [table, positions, values], op, batch);
    if !dtype.is_float() {
        return Ok(table);
    }
    let table = dense::<CubeBackend>(table)?;
    kernels::mark_bad_indices(lookup, &table, &indices);
    Ok(table)
}

/// How many of the table's elements get an exact total at a time.
fn total_count(table: &CubeTensor) -> usize {
    let (elements, largest) =
        (table.meta.num_elements(), table.client.properties().memory.max_page_size);
    let bytes = (elements * table.elem_size()).max(MIN_SCRATCH_BYTES);
    elements.min((bytes as u64).min(largest) as usize / (kernels::TOTAL_WORDS * size_of::<u32>()))
}

/// Whether Burn's `scatter` adds with one thread for each value. This restates its private rule.
fn adds_atomically(table: &CubeTensor) -> bool {
    let properties = table.client.properties();
    let usage = properties.atomic_type_usage(Type::atomic(dtype_to_elem_type(table.dtype)));
    properties.hardware.num_cpu_cores.is_none() && usage.contains(AtomicUsage::Add)
}
