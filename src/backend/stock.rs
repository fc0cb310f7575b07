//! The moves spelled with Burn's own operations, for backends without kernels of ours.

use alloc::{vec, vec::Vec};
use core::marker::PhantomData;

use burn::backend::{Backend, Dispatch, DispatchTensor, DispatchTensorKind, TensorMetadata};
use burn::tensor::{DType, Slice};

use super::moves::{Moved, Moves, first_present, to_shape};
use crate::plan::{Partition, PerAxis, Span};

/// Calls the float, int or bool form of an operation.
macro_rules! by_kind {
    ($dtype:expr, $float:ident | $int:ident | $bool:ident, $($argument:expr),*) => {
        match $dtype {
            dtype if dtype.is_float() => B::$float($($argument),*),
            dtype if dtype.is_bool() => B::$bool($($argument),*),
            _ => B::$int($($argument),*),
        }
    };
}

fn slices(spans: impl Iterator<Item = Span>) -> PerAxis<Slice> {
    let slice = |span: Span| {
        Slice::new(span.hull().start as isize, Some(span.hull().end as isize), span.step)
    };
    spans.map(slice).collect()
}

/// Stock operations on a tensor of any kind.
pub(super) struct Stock<B>(PhantomData<B>);

impl<B, T> Stock<B>
where
    B: Backend<FloatTensorPrimitive = T, IntTensorPrimitive = T, BoolTensorPrimitive = T>,
    T: TensorMetadata<Device = B::Device> + Clone,
{
    pub fn zeros(shape: &[usize], device: &B::Device, dtype: DType) -> T {
        by_kind!(dtype, float_zeros | int_zeros | bool_zeros, to_shape(shape), device, dtype.into())
    }

    pub fn permute(tensor: T, order: &[usize]) -> T {
        by_kind!(tensor.dtype(), float_permute | int_permute | bool_permute, tensor, order)
    }

    pub fn expand(tensor: T, shape: &[usize]) -> T {
        by_kind!(tensor.dtype(), float_expand | int_expand | bool_expand, tensor, to_shape(shape))
    }

    pub fn reshape(tensor: T, shape: &[usize]) -> T {
        if *tensor.shape() == *shape {
            return tensor;
        }
        by_kind!(
            tensor.dtype(),
            float_reshape | int_reshape | bool_reshape,
            tensor,
            to_shape(shape)
        )
    }

    pub fn cut(tensor: T, partition: &Partition, piece: usize) -> T {
        let window = slices(partition.spans(piece));
        let window =
            by_kind!(tensor.dtype(), float_slice | int_slice | bool_slice, tensor, &window);
        Self::reshape(window, &partition.piece_shape(piece))
    }

    fn assign(target: T, spans: impl Iterator<Item = Span>, values: T) -> T {
        let window = slices(spans);
        by_kind!(
            target.dtype(),
            float_slice_assign | int_slice_assign | bool_slice_assign,
            target,
            &window,
            values
        )
    }

    /// One cat, or one assignment into zeros. Empty pieces are left out unless `needed`.
    pub fn join(
        mut pieces: Vec<Option<T>>,
        partition: &Partition,
        dtype: DType,
        needed: impl Fn(&T) -> bool,
    ) -> T {
        let device = first_present(&pieces).device();
        let mut parts = Vec::with_capacity(pieces.len());
        for (index, piece) in pieces.iter_mut().enumerate() {
            let shape: PerAxis<usize> = partition.spans(index).map(|span| span.len).collect();
            let wanted = !shape.contains(&0) || piece.as_ref().is_some_and(&needed);
            match piece.take() {
                _ if !wanted => {}
                None => parts.push(Self::zeros(&shape, &device, dtype)),
                Some(piece) if piece.dtype() == dtype => parts.push(Self::reshape(piece, &shape)),
                Some(piece) => {
                    parts.push(Self::reshape(B::float_cast(piece, dtype.into()), &shape))
                }
            }
        }
        match partition.axis() {
            Some(axis) if !parts.is_empty() => {
                by_kind!(dtype, float_cat | int_cat | bool_cat, parts, axis)
            }
            _ => {
                let zeros = Self::zeros(partition.shape(), &device, dtype);
                parts
                    .into_iter()
                    .fold(zeros, |zeros, part| Self::assign(zeros, partition.spans(0), part))
            }
        }
    }
}

/// Overwrites a window of `target`, in place if nothing else holds it.
pub(crate) fn write_window(
    target: DispatchTensor,
    window: &Partition,
    values: DispatchTensor,
) -> DispatchTensor {
    Stock::<Dispatch>::assign(target, window.spans(0), values)
}

/// An empty tensor on the tape must go through real operations, or it gets no gradient.
pub(crate) fn on_tape(tensor: &DispatchTensor) -> bool {
    matches!(tensor.kind, DispatchTensorKind::Autodiff(_))
}

impl Moves for Dispatch {
    // The lowest of Burn's backends, which is ndarray's.
    const MAX_RANK: usize = 6;

    fn reshape(tensor: DispatchTensor, shape: &[usize]) -> Moved<Self> {
        if shape.contains(&0) && !on_tape(&tensor) {
            return Ok(Stock::<Self>::zeros(shape, &tensor.device(), tensor.dtype()));
        }
        Ok(Stock::<Self>::reshape(tensor, shape))
    }

    fn dense(tensor: DispatchTensor) -> Moved<Self> {
        let (whole, dtype) = (Partition::whole(&tensor.shape()), tensor.dtype());
        Self::join(vec![Some(tensor)], &whole, dtype)
    }

    fn cut(tensor: DispatchTensor, partition: &Partition, piece: usize) -> Moved<Self> {
        let shape = partition.piece_shape(piece);
        if shape.contains(&0) && !on_tape(&tensor) {
            return Ok(Stock::<Self>::zeros(&shape, &tensor.device(), tensor.dtype()));
        }
        Ok(Stock::<Self>::cut(tensor, partition, piece))
    }

    fn join(
        pieces: Vec<Option<DispatchTensor>>,
        partition: &Partition,
        dtype: DType,
    ) -> Moved<Self> {
        Ok(Stock::<Self>::join(pieces, partition, dtype, on_tape))
    }

    fn permute(tensor: DispatchTensor, order: &[usize]) -> DispatchTensor {
        Stock::<Self>::permute(tensor, order)
    }

    fn expand(tensor: DispatchTensor, shape: &[usize]) -> DispatchTensor {
        Stock::<Self>::expand(tensor, shape)
    }
}
