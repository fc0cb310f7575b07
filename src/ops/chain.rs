//! The functions as methods, for chained calls.

use alloc::vec::Vec;

use burn::tensor::{FloatDType, Int, Tensor, kind::Basic};
use num_traits::PrimInt;

use crate::layers::functions;
use crate::layers::types::{Gate, Pairs};
use crate::plan::{Padding, ReduceOp, SliceRanges, Update};

macro_rules! methods {
    (
        $(#[doc = $doc:expr])*
        trait $trait:ident<D $(, $kind:ident)?>, checked by $test:ident;
        $($name:ident = $function:ident [$($generics:tt)*] ($($argument:ident: $type:ty),*) -> $output:ty;)*
    ) => {
        $(#[doc = $doc])*
        pub trait $trait<const D: usize $(, $kind: Basic)?>: sealed::Sealed {$(
            #[doc = concat!("[`ops::", stringify!($function), "`](crate::ops::", stringify!($function), "()) as a method.")]
            fn $name<$($generics)*>(self $(, $argument: $type)*) -> $output;
        )*}

        impl<const D: usize $(, $kind: Basic)?> $trait<D $(, $kind)?> for Tensor<D $(, $kind)?> {$(
            #[track_caller]
            #[inline]
            fn $name<$($generics)*>(self $(, $argument: $type)*) -> $output {
                functions::$function(self $(, $argument)*)
            }
        )*}

        /// Stops compiling if `Tensor` gains one of the names.
        #[test]
        fn $test() {
            mod apart {
                pub trait Probe: Sized {
                    $(fn $name(self) -> &'static str { stringify!($name) })*
                }
                impl<K: burn::tensor::kind::Basic> Probe for burn::Tensor<1, K> {}

                pub fn check() {
                    use burn::tensor::{Bool, Device, Int, Tensor};
                    let x = Tensor::<1>::zeros([1], &Device::flex());
                    let (int, bool): (Tensor<1, Int>, Tensor<1, Bool>) = (x.clone().int(), x.clone().bool());
                    $(assert_eq!([x.clone().$name(), int.clone().$name(), bool.clone().$name()], [stringify!($name); 3]);)*
                }
            }
            apart::check();
        }
    };
}

mod sealed {
    pub trait Sealed {}

    impl<const D: usize, K: burn::tensor::kind::Basic> Sealed for burn::tensor::Tensor<D, K> {}
}

methods! {
    /// The functions of [`ops`](crate::ops) as methods of a tensor. A method of `Tensor` would silently
    /// win over a trait's, so none has such a name.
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
    trait ShapeOps<D, K>, checked by tensor_has_no_name_of_shape_ops;
    reshaped = reshape_to [const D2: usize] (shape: [usize; D2]) -> Tensor<D2, K>;
    flattened = flatten [const D2: usize] (start: isize, end: isize) -> Tensor<D2, K>;
    squeezed = squeeze [const D2: usize] (axes: &[isize]) -> Tensor<D2, K>;
    unsqueezed = expand_dims [const D2: usize] (axes: &[isize]) -> Tensor<D2, K>;
    permuted = permute [] (axes: &[isize]) -> Tensor<D, K>;
    rearranged = rearrange [const D2: usize]
        (pattern: &str, sizes: &[(&str, usize)]) -> Tensor<D2, K>;
    repeated = repeat [const D2: usize] (pattern: &str, sizes: &[(&str, usize)]) -> Tensor<D2, K>;
    reduced = reduce [const D2: usize]
        (pattern: &str, op: ReduceOp, sizes: &[(&str, usize)]) -> Tensor<D2, K>;
    sliced = slice [] (ranges: impl SliceRanges) -> Tensor<D, K>;
    narrowed = narrow [] (axis: isize, start: impl PrimInt, len: usize) -> Tensor<D, K>;
    indexed = index [const D2: usize] (axis: isize, index: impl PrimInt) -> Tensor<D2, K>;
    padded = pad [] (widths: &[(impl PrimInt, impl PrimInt)], padding: Padding) -> Tensor<D, K>;
    padded_to_multiple = pad_to_multiple []
        (multiples: &[usize], padding: Padding) -> Tensor<D, K>;
    rolled = roll [] (shifts: &[isize], axes: &[isize]) -> Tensor<D, K>;
    flipped = flip [] (axes: &[isize]) -> Tensor<D, K>;
    unfolded = unfold [const D2: usize] (axis: isize, size: usize, step: usize) -> Tensor<D2, K>;
    folded = fold [const D2: usize] (axis: isize, step: usize) -> Tensor<D2, K>;
    taken = take [const DI: usize, const D2: usize]
        (axis: isize, indices: Tensor<DI, Int>) -> Tensor<D2, K>;
    taken_along = take_along [] (axis: isize, indices: Tensor<D, Int>) -> Tensor<D, K>;
    put_along = put_along []
        (axis: isize, indices: Tensor<D, Int>, values: Tensor<D, K>, update: Update) -> Tensor<D, K>;
    assigned = assign [] (ranges: impl SliceRanges, values: Tensor<D, K>) -> Tensor<D, K>;
    chunked = chunk_array [const N: usize] (axis: isize) -> [Tensor<D, K>; N];
    split_into = split_array [const N: usize]
        (axis: isize, sizes: [usize; N]) -> [Tensor<D, K>; N];
    unstacked = unstack [const D2: usize] (axis: isize) -> Vec<Tensor<D2, K>>;
    dense = contiguous [] () -> Tensor<D, K>;
    normalized = normalize [] (mean: Tensor<D>, std: Tensor<D>) -> Tensor<D>;
}

methods! {
    /// The functions of [`ops`](crate::ops) that take only floats, as methods.
    ///
    /// ```
    /// use burn::prelude::*;
    /// use burn_shape_layers::prelude::*;
    ///
    /// let [gate, value] = Tensor::<1>::from([-1.0, 2.0, 3.0, 4.0]).chunked(0);
    /// gate.gated(value, Gate::Relu).into_data().assert_eq(&[0.0, 8.0].into(), false);
    /// ```
    trait FloatOps<D>, checked by tensor_has_no_name_of_float_ops;
    gated = gate [] (value: Tensor<D>, activation: Gate) -> Tensor<D>;
    rotated = rotary [] (cos: Tensor<D>, sin: Tensor<D>, pairs: Pairs) -> Tensor<D>;
    converted = cast [] (dtype: FloatDType) -> Tensor<D>;
}
