//! The moves on Burn's GPU backend: views where the device allows, and otherwise one copy.

mod kernels;
mod launch;
#[cfg(all(test, feature = "wgpu"))]
mod tests;

use alloc::vec::Vec;

use burn::tensor::DType;
use burn_cubecl::ops::numeric::empty_device_contiguous_dtype;
use burn_cubecl::{CubeBackend, CubeDevice, kernel::untile, tensor::CubeTensor};
use burn_std::{Metadata, Strides};

use super::moves::{Moved, Moves, element, first_present, to_shape};
use super::stock::Stock;
use crate::error::Cause;
use crate::plan::{Dims, Partition, PerAxis, check_limit};
use crate::strided::{Assembly, Source, dense_strides, reshaped_strides};
use launch::Binding;

/// The kernels count in 32 bits.
pub(super) const MOST_ELEMENTS: usize = (1 << 31) - 1;

/// Refuses an output that the kernels cannot address, or that the device cannot bind.
pub(super) fn check_output(
    shape: &[usize],
    dtype: DType,
    device: &CubeDevice,
) -> Result<(), Cause> {
    let elements = shape.iter().product();
    check_limit("the number of elements in a GPU copy", elements, MOST_ELEMENTS)?;
    let largest = device.client().properties().memory.max_page_size;
    match elements as u64 * dtype.size() as u64 {
        bytes if bytes > largest => Err(Cause::Allocation { bytes }),
        _ => Ok(()),
    }
}

/// The inputs that one launch can bind, beside its output, its table and its scalars.
fn inputs_per_launch(device: &CubeDevice) -> usize {
    // CUDA passes each binding and its length in a parameter block of 4 KiB.
    const MOST: usize = 128;
    (device.client().properties().hardware.max_bindings as usize).saturating_sub(3).clamp(1, MOST)
}

/// A layout on a tensor's buffer. Burn's own has no offset and no negative strides.
#[derive(Clone)]
struct View {
    tensor: CubeTensor,
    shape: Dims,
    strides: PerAxis<isize>,
    offset: usize,
}

impl View {
    fn of(tensor: CubeTensor) -> Self {
        let tensor = untile(tensor);
        let shape = Dims::from_slice(tensor.meta.shape());
        let strides = tensor.meta.strides().iter().map(|&stride| stride as isize).collect();
        Self { tensor, shape, strides, offset: 0 }
    }

    /// One past the last element that the view reads.
    fn end(&self) -> usize {
        let reach =
            |(len, stride): (&usize, &isize)| len.saturating_sub(1) * *stride.max(&0) as usize;
        self.offset + self.shape.iter().zip(&self.strides).map(reach).sum::<usize>() + 1
    }

    /// Whether steps along different axes reach one element, as in the result of `unfold`.
    fn overlaps(&self) -> bool {
        let axes = self.strides.iter().map(|stride| stride.unsigned_abs()).zip(&self.shape);
        let mut axes: PerAxis<_> = axes.filter(|&(stride, &len)| stride > 0 && len > 1).collect();
        axes.sort_unstable();
        axes.windows(2).any(|pair| pair[1].0 <= pair[0].0 * (pair[0].1 - 1))
    }

    /// Whether every axis that moves skips elements, as after a stepped slice.
    fn is_sparse(&self) -> bool {
        let moving =
            self.strides.iter().zip(&self.shape).filter(|&(&step, &len)| step > 0 && len > 1);
        moving.map(|(&step, _)| step).min() > Some(1)
    }

    fn is_channels_last(&self) -> bool {
        let inside = |axis: usize| self.shape[axis] == 1 || self.strides[axis] > 1;
        self.shape.len() > 2 && self.strides[1] == 1 && (2..self.shape.len()).all(inside)
    }

    /// The view as a tensor, without a copy if Burn can hold its layout.
    fn into_tensor(self) -> Moved<CubeBackend> {
        let alignment = self.tensor.client.properties().memory.alignment;
        let bytes = |elements: usize| (elements * self.tensor.elem_size()) as u64;
        let (start, end) = (bytes(self.offset), bytes(self.end()));
        // Burn takes some overlapping rows for padded ones, and its matmul refuses sparse ones.
        if self.shape.contains(&0)
            || !start.is_multiple_of(alignment)
            || self.strides.iter().any(|stride| stride.is_negative())
            || self.overlaps()
            || self.is_sparse()
        {
            return self.copy(&self.shape);
        }
        let mut tensor = self.tensor;
        let unused = tensor.handle.size_in_used().saturating_sub(end) / alignment * alignment;
        tensor.handle = tensor.handle.offset_start(start).offset_end(unused);
        *tensor.meta = metadata(&self.shape, &self.strides);
        Ok(tensor)
    }

    /// A row-major copy, in a shape with as many elements.
    fn copy(&self, shape: &[usize]) -> Moved<CubeBackend> {
        let (whole, strides) = (Partition::whole(&self.shape), dense_strides(&self.shape));
        let mut output = assemble(&[Some(self.clone())], &whole, strides, self.tensor.dtype)?;
        *output.meta = metadata(shape, &dense_strides(shape));
        Ok(output)
    }
}

fn metadata(shape: &[usize], strides: &[isize]) -> Metadata {
    let strides: Dims = strides.iter().map(|&stride| stride as usize).collect();
    Metadata::new(to_shape(shape), Strides::new(&strides))
}

/// Convolutions return channels-last tensors and read them best, so a join of such keeps it.
fn output_strides(pieces: &[Option<View>], partition: &Partition) -> PerAxis<isize> {
    let mut telling =
        pieces.iter().flatten().filter(|view| view.shape.get(1) > Some(&1)).peekable();
    let mut shape = Dims::from_slice(partition.shape());
    if partition.dropped_axis().is_some()
        || telling.peek().is_none()
        || !telling.all(View::is_channels_last)
    {
        return dense_strides(&shape);
    }
    shape[1..].rotate_left(1);
    let mut strides = dense_strides(&shape);
    strides[1..].rotate_right(1);
    strides
}

fn assemble(
    pieces: &[Option<View>],
    partition: &Partition,
    strides: PerAxis<isize>,
    dtype: DType,
) -> Moved<CubeBackend> {
    let (CubeTensor { client, device, .. }, shape) =
        (&first_present(pieces).tensor, partition.shape());
    check_output(shape, dtype, device)?;
    for view in pieces.iter().flatten() {
        check_limit("the reach of a GPU copy's input, in elements,", view.end(), MOST_ELEMENTS)?;
    }
    let mut output =
        empty_device_contiguous_dtype(client.clone(), device.clone(), to_shape(shape), dtype);
    *output.meta = metadata(shape, &strides);
    let sources = pieces.iter().enumerate().map(|(at, piece)| {
        piece.as_ref().map(|View { tensor, strides, offset, .. }| Source {
            memory: Binding { piece: Some(at), bytes: tensor.handle.size_in_used() as usize },
            element: element(tensor.dtype),
            offset: *offset,
            strides,
        })
    });
    let assembly = Assembly::with_strides(partition, element(dtype), strides, sources)
        .expect("a tensor's layout reaches outside its buffer");
    let inputs: Vec<_> =
        pieces.iter().map(|piece| piece.as_ref().map(|view| &view.tensor)).collect();
    kernels::write(&assembly, &inputs, &output, inputs_per_launch(device));
    Ok(output)
}

impl Moves for CubeBackend {
    const MAX_RANK: usize = 8;

    fn reshape(tensor: CubeTensor, shape: &[usize]) -> Moved<Self> {
        let view = View::of(tensor);
        let strides = match shape.contains(&0) {
            true => None,
            false => reshaped_strides(&view.shape, &view.strides, shape),
        };
        match strides {
            Some(strides) => View { shape: shape.into(), strides, ..view }.into_tensor(),
            None => view.copy(shape),
        }
    }

    fn dense(tensor: CubeTensor) -> Moved<Self> {
        let view = View::of(tensor);
        let CubeTensor { client, handle, meta, dtype, .. } = &view.tensor;
        let bytes = (meta.num_elements() * dtype.size()) as u64;
        if view.tensor.is_contiguous()
            && handle.size() <= bytes.next_multiple_of(client.properties().memory.alignment)
        {
            // Even a unit axis gets its row-major stride: Burn's fusion misreads some others.
            return View { strides: dense_strides(&view.shape), ..view }.into_tensor();
        }
        view.copy(&view.shape)
    }

    fn cut(tensor: CubeTensor, partition: &Partition, piece: usize) -> Moved<Self> {
        let mut view = View::of(tensor);
        for (span, stride) in partition.spans(piece).zip(&mut view.strides) {
            view.offset += span.first * *stride as usize;
            *stride *= span.step;
        }
        if let Some(axis) = partition.dropped_axis() {
            view.strides.remove(axis);
        }
        view.shape = partition.piece_shape(piece);
        view.into_tensor()
    }

    fn join(pieces: Vec<Option<CubeTensor>>, partition: &Partition, dtype: DType) -> Moved<Self> {
        let pieces: Vec<_> = pieces.into_iter().map(|piece| piece.map(View::of)).collect();
        assemble(&pieces, partition, output_strides(&pieces, partition), dtype)
    }

    fn permute(tensor: CubeTensor, order: &[usize]) -> CubeTensor {
        Stock::<Self>::permute(tensor, order)
    }

    fn expand(tensor: CubeTensor, shape: &[usize]) -> CubeTensor {
        Stock::<Self>::expand(tensor, shape)
    }
}
