//! Takes rows of a quantized table, with their scales.

use burn::backend::flex::FlexQTensor;
use burn::backend::ops::QTensorOps;
use burn::backend::{Flex, TensorMetadata};
use burn::tensor::DType;
use burn::tensor::quantization::QuantScheme;
use burn_std::quantization::{global_scale_dtype, params_shape};

use super::{kernels, source, written};
use crate::allocation::{check_available, reserved};
use crate::backend::groups::{GroupPicker, Groups};
use crate::error::Cause;
use crate::strided::{Element, GatherPlan, Source, dense_strides};

impl GroupPicker for Flex {
    fn pick_groups(table: FlexQTensor, groups: &Groups) -> Result<FlexQTensor, Cause> {
        let (scheme, (lookup, positions)) = (table.scheme(), groups.lookup(&table.shape())?);
        let values = take(&GatherPlan::new(&lookup, &source(table.tensor()))?, &positions)?;
        let values = written(values, &lookup.rows, &dense_strides(&lookup.rows), DType::I8);
        if scheme.block_size().is_none() {
            return Ok(FlexQTensor::new(values, scheme, table.scales().into(), None));
        }
        let (lookup, positions) = groups.lookup(&params_shape(&table.shape(), &scheme))?;
        let (memory, strides) =
            (bytemuck::cast_slice(table.scales()), &dense_strides(&lookup.table));
        let all = Source { memory, element: Element::F32, offset: 0, strides };
        let bytes = take(&GatherPlan::new(&lookup, &all)?, &positions)?;
        let mut scales = reserved(bytes.len() / size_of::<f32>())?;
        scales.extend(bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes));
        Ok(FlexQTensor::new(values, scheme, scales, global_scale(table, &scheme)?))
    }
}

/// The scale over the blocks' scales, if the scheme has one. Flex shows it only at the end of a
/// copy of the table's bytes.
fn global_scale(table: FlexQTensor, scheme: &QuantScheme) -> Result<Option<f32>, Cause> {
    if global_scale_dtype(scheme).is_none() {
        return Ok(None);
    }
    check_available(table.shape().num_elements().saturating_mul(4))?;
    let data = burn_std::reader::read_sync(Flex::q_into_data(table));
    let data = data.map_err(|error| Cause::Device { message: alloc::format!("{error}") })?;
    Ok(data.as_bytes().last_chunk().copied().map(f32::from_ne_bytes))
}

fn take(gather_plan: &GatherPlan<&[u8]>, positions: &[usize]) -> Result<burn_std::Bytes, Cause> {
    Ok(kernels::take(gather_plan, kernels::Indices::of(positions))?
        .expect("the positions were checked"))
}
