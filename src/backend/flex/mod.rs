//! The moves on Burn's CPU backend: views where possible, and otherwise one tuned copy.

mod kernels;
pub(super) mod pool;

use alloc::vec::Vec;

use burn::backend::Flex;
use burn::backend::flex::{FlexTensor, Layout};
use burn::tensor::DType;

use super::moves::{Moved, Moves, element, to_shape};
use super::stock::Stock;
use crate::error::Cause;
use crate::plan::{Dims, Partition};
use crate::strided::{Assembly, Source, dense_strides, reshaped_strides};

fn source(tensor: &FlexTensor) -> Source<'_, &[u8]> {
    let layout = tensor.layout();
    Source {
        memory: tensor.bytes(),
        element: element(tensor.dtype()),
        offset: layout.start_offset(),
        strides: layout.strides(),
    }
}

fn dense_layout(shape: &[usize]) -> Layout {
    Layout::new(to_shape(shape), dense_strides(shape).to_vec(), 0)
}

/// A new tensor of shape `shape`, which has as many elements as the partition.
#[inline]
fn assemble<'a>(
    pieces: impl ExactSizeIterator<Item = Option<&'a FlexTensor>>,
    partition: &Partition,
    shape: &[usize],
    dtype: DType,
) -> Moved<Flex> {
    let assembly = Assembly::new(partition, element(dtype), pieces.map(|piece| piece.map(source)));
    let bytes = || shape.iter().product::<usize>() as u64 * dtype.size() as u64;
    if assembly.is_err() && bytes() <= isize::MAX as u64 {
        panic!("a tensor's layout reaches outside its buffer");
    }
    match assembly.as_ref().ok().and_then(kernels::assemble) {
        Some(data) => Ok(FlexTensor::new(data, dense_layout(shape), dtype)),
        None => Err(Cause::Allocation { bytes: bytes() }),
    }
}

fn copy(tensor: &FlexTensor, shape: &[usize]) -> Moved<Flex> {
    let whole = Partition::whole(tensor.layout().shape());
    assemble([Some(tensor)].into_iter(), &whole, shape, tensor.dtype())
}

impl Moves for Flex {
    const MAX_RANK: usize = usize::MAX;

    #[inline]
    fn reshape(tensor: FlexTensor, shape: &[usize]) -> Moved<Self> {
        if shape.contains(&0) {
            return Ok(FlexTensor::empty(to_shape(shape), tensor.dtype()));
        }
        let layout = tensor.layout();
        match reshaped_strides(layout.shape(), layout.strides(), shape) {
            Some(strides) => {
                let layout = Layout::new(to_shape(shape), strides.to_vec(), layout.start_offset());
                Ok(tensor.with_layout(layout))
            }
            None => copy(&tensor, shape),
        }
    }

    fn dense(tensor: FlexTensor) -> Moved<Self> {
        let layout = tensor.layout();
        if layout.is_contiguous()
            && tensor.bytes().len() == layout.num_elements() * tensor.dtype().size()
        {
            return Ok(tensor);
        }
        copy(&tensor, layout.shape())
    }

    #[inline]
    fn cut(tensor: FlexTensor, partition: &Partition, piece: usize) -> Moved<Self> {
        let layout = tensor.layout();
        let mut offset = layout.start_offset() as isize;
        let (mut shape, mut strides) = (Dims::new(), Vec::with_capacity(layout.num_dims()));
        for (axis, &stride) in layout.strides().iter().enumerate() {
            let span = partition.span(piece, axis);
            offset += span.first as isize * stride;
            if Some(axis) != partition.dropped_axis() {
                shape.push(span.len);
                // Burn calls a layout non-contiguous if even a unit axis has a stride below 1.
                strides.push(if span.len == 1 { stride.max(1) } else { stride * span.step });
            }
        }
        if shape.contains(&0) {
            return Ok(FlexTensor::empty(to_shape(&shape), tensor.dtype()));
        }
        Ok(tensor.with_layout(Layout::new(to_shape(&shape), strides, offset as usize)))
    }

    fn join(pieces: Vec<Option<FlexTensor>>, partition: &Partition, dtype: DType) -> Moved<Self> {
        assemble(pieces.iter().map(Option::as_ref), partition, partition.shape(), dtype)
    }

    fn permute(tensor: FlexTensor, order: &[usize]) -> FlexTensor {
        Stock::<Self>::permute(tensor, order)
    }

    fn expand(tensor: FlexTensor, shape: &[usize]) -> FlexTensor {
        Stock::<Self>::expand(tensor, shape)
    }
}
