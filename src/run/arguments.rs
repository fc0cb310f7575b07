//! The mixed inputs of [`Elementwise::apply`](crate::Elementwise::apply).

use burn::backend::DispatchTensor;
use burn::tensor::{Tensor, kind::Basic};

/// One input of a formula: a float, int or bool tensor of any rank, or a plain number. An `Option` of one
/// counts as 0 if it is `None`, which suits a bias or a mask that may be absent.
pub trait FormulaInput: sealed::IntoArgument {}

impl<T: sealed::IntoArgument> FormulaInput for T {}

/// A tuple of `N` inputs, from 1 to 16. The first is a float `Tensor<D>`, and each of the others is a
/// [`FormulaInput`].
pub trait FormulaInputs<const D: usize, const N: usize>: sealed::IntoArguments<D, N> {}

impl<const D: usize, const N: usize, T: sealed::IntoArguments<D, N>> FormulaInputs<D, N> for T {}

mod sealed {
    #[allow(clippy::large_enum_variant, reason = "a box would cost an allocation in each call")]
    pub enum Argument {
        Tensor(super::DispatchTensor),
        Number(f64),
    }

    pub trait IntoArgument {
        fn into_argument(self) -> Argument;
    }

    pub trait IntoArguments<const D: usize, const N: usize> {
        fn into_arguments(self) -> [Argument; N];
    }
}
pub(crate) use sealed::Argument;
use sealed::{IntoArgument, IntoArguments};

impl<const D: usize, K: Basic> IntoArgument for Tensor<D, K> {
    fn into_argument(self) -> Argument {
        Argument::Tensor(self.into_dispatch())
    }
}

impl<T: IntoArgument> IntoArgument for Option<T> {
    fn into_argument(self) -> Argument {
        self.map_or(Argument::Number(0.0), T::into_argument)
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl IntoArgument for $number {
            fn into_argument(self) -> Argument {
                Argument::Number(self as f64)
            }
        }
    )*};
}

numbers!(f32, f64, i32, i64, u32, u64, usize);

/// Implements the trait for a tensor followed by these types, and by each shorter list.
macro_rules! tuples {
    (@one $($type:ident $item:ident)*) => {
        impl<const D: usize, $($type: IntoArgument),*> IntoArguments<D, { ["first", $(stringify!($item)),*].len() }>
            for (Tensor<D>, $($type),*)
        {
            fn into_arguments(self) -> [Argument; ["first", $(stringify!($item)),*].len()] {
                let (first, $($item),*) = self;
                [first.into_argument(), $($item.into_argument()),*]
            }
        }
    };
    () => { tuples!(@one); };
    ($first:ident $item:ident $($others:tt)*) => {
        tuples!(@one $first $item $($others)*);
        tuples!($($others)*);
    };
}

tuples!(A a B b C c E e F f G g H h I i J j K k L l M m O o P p Q q);
