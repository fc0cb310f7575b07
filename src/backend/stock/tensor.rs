//! Burn's own operations on a tensor of any kind and rank.

use alloc::vec::Vec;
use core::{marker::PhantomData, ops::Range};

use burn::backend::tensor::IndexingUpdateOp;
use burn::backend::{Backend, Scalar, TensorMetadata, get_device_settings};
use burn::tensor::{DType, Slice};

use crate::backend::{to_shape, upload};
use crate::error::Cause;
use crate::plan::{Dims, PerAxis, ReduceOp, per_axis};

/// A backend with one primitive for floats, ints and bools.
pub(in crate::backend) trait UniformBackend<T>:
    Backend<FloatTensorPrimitive = T, IntTensorPrimitive = T, BoolTensorPrimitive = T>
{
}

impl<B, T> UniformBackend<T> for B where
    B: Backend<FloatTensorPrimitive = T, IntTensorPrimitive = T, BoolTensorPrimitive = T>
{
}

/// Calls the float, int or bool form of an operation.
macro_rules! by_kind {
    ($dtype:expr, $float:ident | $int:ident $(| $bool:ident)?, $arguments:tt) => {
        Self::new(match $dtype {
            dtype if dtype.is_float() => B::$float $arguments,
            $(dtype if dtype.is_bool() => B::$bool $arguments,)?
            _ => B::$int $arguments,
        })
    };
}

#[derive(Clone)]
pub(super) struct Stock<B, T>(pub T, PhantomData<B>);

impl<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>> Stock<B, T> {
    pub fn new(tensor: T) -> Self {
        Self(tensor, PhantomData)
    }

    pub fn shape(&self) -> Dims {
        self.0.shape()[..].into()
    }

    pub fn full(shape: &[usize], value: f64, device: &B::Device, dtype: DType) -> Self {
        let shape = to_shape(shape);
        Self::new(match dtype {
            _ if dtype.is_float() => B::float_full(shape, value.into(), device, dtype.into()),
            _ if !dtype.is_bool() => {
                B::int_full(shape, Scalar::new(value, &dtype), device, dtype.into())
            }
            _ if value == 0.0 => B::bool_zeros(shape, device, dtype.into()),
            _ => B::bool_ones(shape, device, dtype.into()),
        })
    }

    /// A constant like this tensor, with another length on one axis.
    pub fn slab(&self, axis: usize, len: usize, value: f64) -> Self {
        let mut shape = self.shape();
        shape[axis] = len;
        Self::full(&shape, value, &self.0.device(), self.0.dtype())
    }

    pub fn cat(parts: Vec<Self>, axis: usize) -> Self {
        let parts: Vec<_> = parts.into_iter().map(|part| part.0).collect();
        by_kind!(parts[0].dtype(), float_cat | int_cat | bool_cat, (parts, axis))
    }

    /// On a tape it makes a new node, even if nothing changes.
    pub fn reshape(self, shape: &[usize]) -> Self {
        by_kind!(
            self.0.dtype(),
            float_reshape | int_reshape | bool_reshape,
            (self.0, to_shape(shape))
        )
    }

    /// A reshape, if one is needed.
    pub fn fit(self, shape: &[usize]) -> Self {
        if *self.0.shape() == *shape { self } else { self.reshape(shape) }
    }

    /// By swaps, because Burn's fusion calls every permuted tensor an int, and a remote server
    /// then refuses it.
    pub fn permute(mut self, order: &[usize]) -> Self {
        let mut current: Dims = (0..order.len()).collect();
        for (at, axis) in order.iter().enumerate() {
            if let Some(from) =
                current.iter().position(|placed| placed == axis).filter(|&from| from != at)
            {
                current.swap(at, from);
                self = by_kind!(
                    self.0.dtype(),
                    float_swap_dims | int_swap_dims | bool_swap_dims,
                    (self.0, at, from)
                );
            }
        }
        self
    }

    pub fn expand(self, shape: &[usize]) -> Self {
        by_kind!(self.0.dtype(), float_expand | int_expand | bool_expand, (self.0, to_shape(shape)))
    }

    pub fn slice(self, ranges: &[Slice]) -> Self {
        by_kind!(self.0.dtype(), float_slice | int_slice | bool_slice, (self.0, ranges))
    }

    /// A range of one axis.
    pub fn narrow(self, axis: usize, range: Range<usize>) -> Self {
        let mut ranges: PerAxis<_> = self.shape().into_iter().map(|len| 0..len).collect();
        if core::mem::replace(&mut ranges[axis], range) == ranges[axis] {
            return self;
        }
        self.slice(&ranges.into_iter().map(Slice::from).collect::<PerAxis<_>>())
    }

    pub fn assign(self, ranges: &[Slice], values: Self) -> Self {
        by_kind!(
            self.0.dtype(),
            float_slice_assign | int_slice_assign | bool_slice_assign,
            (self.0, ranges, values.0)
        )
    }

    /// Between floats, or between ints.
    pub fn cast(self, dtype: DType) -> Self {
        if self.0.dtype() == dtype {
            return self;
        }
        by_kind!(dtype, float_cast | int_cast, (self.0, dtype.into()))
    }

    pub fn add(self, other: Self) -> Self {
        by_kind!(self.0.dtype(), float_add | int_add, (self.0, other.0))
    }

    pub fn divide(self, divisor: usize) -> Self {
        if self.0.dtype() != DType::F64 {
            return Self::new(B::float_div_scalar(self.0, (divisor as f64).into()));
        }
        // The gradient of Burn's `div_scalar` has only the digits of an f32.
        let ones: Dims = per_axis(self.0.shape().len(), |_| 1);
        let divisor = Self::full(&ones, divisor as f64, &self.0.device(), DType::F64);
        Self::new(B::float_div(self.0, divisor.0))
    }

    /// A mean is left to the caller to divide.
    pub fn reduce(self, axis: usize, op: ReduceOp) -> Self {
        let (dtype, settings) = (self.0.dtype(), get_device_settings::<B>(&self.0.device()));
        match op {
            _ if dtype.is_bool() => {
                let ints = Self::new(B::bool_into_int(self.0, settings.int_dtype));
                Self::new(B::int_not_equal_elem(ints.reduce(axis, op).0, 0.into(), dtype.into()))
            }
            ReduceOp::Max => by_kind!(dtype, float_max_dim | int_max_dim, (self.0, axis)),
            ReduceOp::Min => by_kind!(dtype, float_min_dim | int_min_dim, (self.0, axis)),
            _ => by_kind!(dtype, float_sum_dim | int_sum_dim, (self.0, axis)),
        }
    }

    pub fn select(self, axis: usize, positions: &[usize]) -> Result<Self, Cause> {
        let indices = upload::<B>(positions, &self.0.device())?;
        Ok(by_kind!(
            self.0.dtype(),
            float_select | int_select | bool_select,
            (self.0, axis, indices)
        ))
    }

    /// The adjoint of [`Self::select`] from an axis of length `len`.
    pub fn add_at(self, axis: usize, positions: &[usize], len: usize) -> Result<Self, Cause> {
        let (zeros, indices) =
            (self.slab(axis, len, 0.0).0, upload::<B>(positions, &self.0.device())?);
        Ok(by_kind!(
            self.0.dtype(),
            float_select_assign | int_select_assign,
            (zeros, axis, indices, self.0, IndexingUpdateOp::Add)
        ))
    }
}

#[cfg(feature = "_cube")]
impl<B: UniformBackend<T>, T: TensorMetadata<Device = B::Device>> Stock<B, T> {
    /// An expansion, if one is needed.
    pub fn spread(self, shape: &[usize]) -> Self {
        if *self.0.shape() == *shape { self } else { self.expand(shape) }
    }

    pub fn gather(self, axis: usize, positions: Self) -> Self {
        by_kind!(
            self.0.dtype(),
            float_gather | int_gather | bool_gather,
            (axis, self.0, positions.0)
        )
    }

    /// Bools go as the ints that a GPU stores them as.
    pub fn scatter(self, axis: usize, positions: Self, values: Self, op: IndexingUpdateOp) -> Self {
        // At rank 1, Mesa's software driver runs Burn's SPIR-V kernel past its last index, and crashes.
        if let [len] = self.0.shape()[..] {
            let count: usize = values.0.shape()[0];
            let [positions, values] = [positions, values].map(|tensor| tensor.reshape(&[1, count]));
            return self.reshape(&[1, len]).scatter(1, positions, values, op).reshape(&[len]);
        }
        by_kind!(
            self.0.dtype(),
            float_scatter | int_scatter,
            (axis, self.0, positions.0, values.0, op)
        )
    }
}
