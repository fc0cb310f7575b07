//! The functions of [`ops`](crate::ops) as methods of a tensor, for chained calls.

use alloc::vec::Vec;

use burn::tensor::{Float, FloatDType, Int, Tensor, kind::Basic};
use num_traits::PrimInt;

use crate::layers::types::{Gate, Pairs};
use crate::ops;
use crate::plan::{Padding, ReduceOp, SliceRanges, Update};

mod sealed {
    use burn::tensor::{Tensor, kind::Basic};

    /// Only `Tensor<D, K>` implements it, which lets each method have its body in the trait.
    pub trait IsTensor<const D: usize, K: Basic>: Sized {
        fn into_tensor(self) -> Tensor<D, K>;
    }

    impl<const D: usize, K: Basic> IsTensor<D, K> for Tensor<D, K> {
        #[inline(always)]
        fn into_tensor(self) -> Self {
            self
        }
    }
}

/// The functions of [`ops`](crate::ops) as methods of a tensor. Their names are new,
/// because Rust would silently call a method of `Tensor` that had the same name.
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let x = Tensor::<2, Int>::from([[1, 2, 3, 4], [5, 6, 7, 8]]);
/// let [left, _right] = x.chunked(-1);
/// let turned = left.permuted(&[1, 0]).flipped(&[1]);
/// turned.into_data().assert_eq(&[[5, 1], [6, 2]].into(), false);
/// ```
pub trait ShapeOps<const D: usize, K: Basic>: sealed::IsTensor<D, K> {
    /// Gives the elements a new shape, as a view if the strides allow it.
    /// See [`ops::reshape_to()`].
    #[doc(alias("reshape", "view"))]
    #[track_caller]
    #[inline]
    fn reshaped<const D2: usize>(self, shape: [usize; D2]) -> Tensor<D2, K> {
        ops::reshape_to(self.into_tensor(), shape)
    }

    /// Merges the axes from `start` to `end`, both included.
    /// See [`ops::flatten()`].
    #[doc(alias("flatten"))]
    #[track_caller]
    #[inline]
    fn flattened<const D2: usize>(self, start: isize, end: isize) -> Tensor<D2, K> {
        ops::flatten(self.into_tensor(), start, end)
    }

    /// Removes these axes, which must have length 1.
    /// See [`ops::squeeze()`].
    #[doc(alias("squeeze"))]
    #[track_caller]
    #[inline]
    fn squeezed<const D2: usize>(self, axes: &[isize]) -> Tensor<D2, K> {
        ops::squeeze(self.into_tensor(), axes)
    }

    /// Inserts axes of length 1 at these positions of the output.
    /// See [`ops::expand_dims()`].
    #[doc(alias("unsqueeze", "expand_dims"))]
    #[track_caller]
    #[inline]
    fn unsqueezed<const D2: usize>(self, axes: &[isize]) -> Tensor<D2, K> {
        ops::expand_dims(self.into_tensor(), axes)
    }

    /// Reorders the axes: output axis `i` is input axis `axes[i]`.
    /// See [`ops::permute()`].
    #[doc(alias("permute", "transpose"))]
    #[track_caller]
    #[inline]
    fn permuted(self, axes: &[isize]) -> Tensor<D, K> {
        ops::permute(self.into_tensor(), axes)
    }

    /// Splits, reorders and merges axes by an einops pattern.
    /// See [`ops::rearrange()`].
    #[doc(alias("rearrange"))]
    #[track_caller]
    #[inline]
    fn rearranged<const D2: usize>(self, pattern: &str, sizes: &[(&str, usize)]) -> Tensor<D2, K> {
        ops::rearrange(self.into_tensor(), pattern, sizes)
    }

    /// Repeats elements along the new axes of an einops pattern.
    /// See [`ops::repeat()`].
    #[doc(alias("repeat", "tile", "expand"))]
    #[track_caller]
    #[inline]
    fn repeated<const D2: usize>(self, pattern: &str, sizes: &[(&str, usize)]) -> Tensor<D2, K> {
        ops::repeat(self.into_tensor(), pattern, sizes)
    }

    /// Reduces over the axes that the right side of an einops pattern lacks.
    /// See [`ops::reduce()`].
    #[doc(alias("reduce", "sum", "mean", "amax", "amin"))]
    #[track_caller]
    #[inline]
    fn reduced<const D2: usize>(
        self,
        pattern: &str,
        op: ReduceOp,
        sizes: &[(&str, usize)],
    ) -> Tensor<D2, K> {
        ops::reduce(self.into_tensor(), pattern, op, sizes)
    }

    /// Takes a range of each axis, with steps and negative bounds as in NumPy.
    /// See [`ops::slice()`].
    #[doc(alias("slice"))]
    #[track_caller]
    #[inline]
    fn sliced(self, ranges: impl SliceRanges) -> Tensor<D, K> {
        ops::slice(self.into_tensor(), ranges)
    }

    /// Takes `len` elements of one axis, from `start` on.
    /// See [`ops::narrow()`].
    #[doc(alias("narrow"))]
    #[track_caller]
    #[inline]
    fn narrowed(self, axis: isize, start: impl PrimInt, len: usize) -> Tensor<D, K> {
        ops::narrow(self.into_tensor(), axis, start, len)
    }

    /// Takes one position of an axis, and removes that axis.
    /// See [`ops::index()`].
    #[doc(alias("select"))]
    #[track_caller]
    #[inline]
    fn indexed<const D2: usize>(self, axis: isize, index: impl PrimInt) -> Tensor<D2, K> {
        ops::index(self.into_tensor(), axis, index)
    }

    /// Adds elements before and after the axes.
    /// See [`ops::pad()`].
    #[doc(alias("pad"))]
    #[track_caller]
    #[inline]
    fn padded(self, widths: &[(impl PrimInt, impl PrimInt)], padding: Padding) -> Tensor<D, K> {
        ops::pad(self.into_tensor(), widths, padding)
    }

    /// Pads the end of each axis until its length is a multiple of a number.
    /// See [`ops::pad_to_multiple()`].
    #[track_caller]
    #[inline]
    fn padded_to_multiple(self, multiples: &[usize], padding: Padding) -> Tensor<D, K> {
        ops::pad_to_multiple(self.into_tensor(), multiples, padding)
    }

    /// Shifts elements along axes. Those that leave at one end come back at the other.
    /// See [`ops::roll()`].
    #[doc(alias("roll"))]
    #[track_caller]
    #[inline]
    fn rolled(self, shifts: &[isize], axes: &[isize]) -> Tensor<D, K> {
        ops::roll(self.into_tensor(), shifts, axes)
    }

    /// Reverses the order of the elements along these axes.
    /// See [`ops::flip()`].
    #[doc(alias("flip"))]
    #[track_caller]
    #[inline]
    fn flipped(self, axes: &[isize]) -> Tensor<D, K> {
        ops::flip(self.into_tensor(), axes)
    }

    /// Cuts an axis into sliding windows of `size` elements, `step` apart.
    /// See [`ops::unfold()`].
    #[doc(alias("unfold", "sliding_window_view"))]
    #[track_caller]
    #[inline]
    fn unfolded<const D2: usize>(self, axis: isize, size: usize, step: usize) -> Tensor<D2, K> {
        ops::unfold(self.into_tensor(), axis, size, step)
    }

    /// Adds sliding windows back onto one axis, `step` apart.
    /// See [`ops::fold()`].
    #[doc(alias("fold", "overlap_add"))]
    #[track_caller]
    #[inline]
    fn folded<const D2: usize>(self, axis: isize, step: usize) -> Tensor<D2, K> {
        ops::fold(self.into_tensor(), axis, step)
    }

    /// Picks whole slices of an axis by index, as PyTorch's `index_select` does.
    /// See [`ops::take()`].
    #[doc(alias("take", "index_select", "embedding"))]
    #[track_caller]
    #[inline]
    fn taken<const DI: usize, const D2: usize>(
        self,
        axis: isize,
        indices: Tensor<DI, Int>,
    ) -> Tensor<D2, K> {
        ops::take(self.into_tensor(), axis, indices)
    }

    /// Picks one element of an axis for each index, as PyTorch's `gather` does.
    /// See [`ops::take_along()`].
    #[doc(alias("gather", "take_along_axis", "take_along_dim"))]
    #[track_caller]
    #[inline]
    fn taken_along(self, axis: isize, indices: Tensor<D, Int>) -> Tensor<D, K> {
        ops::take_along(self.into_tensor(), axis, indices)
    }

    /// Writes or adds `values` at the indices along an axis, as PyTorch's `scatter` does.
    /// See [`ops::put_along()`].
    #[doc(alias("scatter", "scatter_add", "put_along_axis"))]
    #[track_caller]
    #[inline]
    fn put_along(
        self,
        axis: isize,
        indices: Tensor<D, Int>,
        values: Tensor<D, K>,
        update: Update,
    ) -> Tensor<D, K> {
        ops::put_along(self.into_tensor(), axis, indices, values, update)
    }

    /// Replaces the elements in these ranges with `values`, which broadcast.
    /// See [`ops::assign()`].
    #[doc(alias("slice_assign", "slice_scatter"))]
    #[track_caller]
    #[inline]
    fn assigned(self, ranges: impl SliceRanges, values: Tensor<D, K>) -> Tensor<D, K> {
        ops::assign(self.into_tensor(), ranges, values)
    }

    /// Cuts an axis into `N` chunks.
    /// See [`ops::chunk_array()`].
    #[doc(alias("chunk"))]
    #[track_caller]
    #[inline]
    fn chunked<const N: usize>(self, axis: isize) -> [Tensor<D, K>; N] {
        ops::chunk_array(self.into_tensor(), axis)
    }

    /// Cuts an axis into pieces of these sizes.
    /// See [`ops::split_array()`].
    #[doc(alias("split", "split_with_sizes"))]
    #[track_caller]
    #[inline]
    fn split_into<const N: usize>(self, axis: isize, sizes: [usize; N]) -> [Tensor<D, K>; N] {
        ops::split_array(self.into_tensor(), axis, sizes)
    }

    /// Gives one tensor for each position of an axis, without that axis.
    /// See [`ops::unstack()`].
    #[doc(alias("unbind", "unstack"))]
    #[track_caller]
    #[inline]
    fn unstacked<const D2: usize>(self, axis: isize) -> Vec<Tensor<D2, K>> {
        ops::unstack(self.into_tensor(), axis)
    }

    /// Makes the tensor row-major. It copies only if the tensor is not so already.
    /// See [`ops::contiguous()`].
    #[doc(alias("contiguous", "ascontiguousarray"))]
    #[track_caller]
    #[inline]
    fn dense(self) -> Tensor<D, K> {
        ops::contiguous(self.into_tensor())
    }

    /// Computes `(self - mean) / std` in one kernel, from ints or floats.
    /// See [`ops::normalize()`].
    #[doc(alias("normalize"))]
    #[track_caller]
    #[inline]
    fn normalized(self, mean: Tensor<D>, std: Tensor<D>) -> Tensor<D> {
        ops::normalize(self.into_tensor(), mean, std)
    }
}

impl<const D: usize, K: Basic> ShapeOps<D, K> for Tensor<D, K> {}

/// The functions of [`ops`](crate::ops) that take only floats, as methods.
///
/// ```
/// use burn::prelude::*;
/// use burn_shape_layers::prelude::*;
///
/// let [gate, value] = Tensor::<1>::from([-1.0, 2.0, 3.0, 4.0]).chunked(0);
/// gate.gated(value, Gate::Relu).into_data().assert_eq(&[0.0, 8.0].into(), false);
/// ```
pub trait FloatOps<const D: usize>: sealed::IsTensor<D, Float> {
    /// Computes `activation(self) * value` in one kernel.
    /// See [`ops::gate()`].
    #[doc(alias("swiglu", "geglu", "glu"))]
    #[track_caller]
    #[inline]
    fn gated(self, value: Tensor<D>, activation: Gate) -> Tensor<D> {
        ops::gate(self.into_tensor(), value, activation)
    }

    /// Applies a rotary position embedding to the pairs of the last axis.
    /// See [`ops::rotary()`].
    #[doc(alias("rope", "rotary"))]
    #[track_caller]
    #[inline]
    fn rotated(self, cos: Tensor<D>, sin: Tensor<D>, pairs: Pairs) -> Tensor<D> {
        ops::rotary(self.into_tensor(), cos, sin, pairs)
    }

    /// Converts the tensor to another float dtype.
    /// See [`ops::cast()`].
    #[doc(alias("cast", "astype", "to"))]
    #[track_caller]
    #[inline]
    fn converted(self, dtype: FloatDType) -> Tensor<D> {
        ops::cast(self.into_tensor(), dtype)
    }
}

impl<const D: usize> FloatOps<D> for Tensor<D> {}

#[cfg(test)]
mod tests {
    use burn::tensor::{Device, Tensor, kind::Basic};

    /// Each probe compiles only while `Tensor` has no method of its name.
    macro_rules! probes {
        ($($name:ident)*) => {
            trait Probe: Sized {
                $(fn $name(self) -> &'static str { stringify!($name) })*
            }
            impl<K: Basic> Probe for Tensor<1, K> {}

            #[test]
            fn tensor_has_none_of_the_names() {
                let x = Tensor::<1>::zeros([1], &Device::flex());
                let (int, bool) = (x.clone().int(), x.clone().bool());
                $(assert_eq!([x.clone().$name(), int.clone().$name(), bool.clone().$name()], [stringify!($name); 3]);)*
                let methods = include_str!("chain.rs").matches(concat!("track_", "caller")).count();
                assert_eq!(methods, [$(stringify!($name)),*].len(), "each method needs a probe");
            }
        };
    }

    probes! {
        reshaped flattened squeezed unsqueezed permuted rearranged repeated reduced sliced
        narrowed indexed padded padded_to_multiple rolled flipped unfolded folded taken
        taken_along put_along assigned chunked split_into unstacked dense normalized gated
        rotated converted
    }
}
