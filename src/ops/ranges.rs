//! What `s![..]` can be.

use alloc::vec::Vec;
use core::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use burn::tensor::{AsIndex, Slice};

use crate::plan::{self, Bounds};

/// What `Tensor::slice` takes: the result of `s![..]`, a range, or a list of either.
///
/// Burn's own trait for this needs the input's shape, which a config does not have yet.
///
/// ```
/// use burn::tensor::s;
/// use burn_shape_layers::SliceLayerConfig;
///
/// assert_eq!(SliceLayerConfig::ranges([0..2, 1..3]), SliceLayerConfig::ranges(s![0..2, 1..3]));
/// ```
pub trait SliceRanges: sealed::Sealed {}

impl<T: sealed::Sealed> SliceRanges for T {}

mod sealed {
    pub trait Sealed {
        fn each(self, visit: impl FnMut(burn::tensor::Slice));
    }
}

macro_rules! ranges {
    ($([$($generics:tt)*] $type:ty => |$value:ident| $items:expr;)*) => {$(
        impl<$($generics)*> sealed::Sealed for $type {
            #[inline]
            fn each(self, visit: impl FnMut(Slice)) {
                let $value = self;
                $items.into_iter().map(Into::into).for_each(visit);
            }
        }
    )*};
}

ranges! {
    [] Slice => |one| [one];
    [] RangeFull => |one| [one];
    [] usize => |one| [one];
    [] isize => |one| [one];
    [] i32 => |one| [one];
    [] i64 => |one| [one];
    [I: AsIndex] Range<I> => |one| [one];
    [I: AsIndex] RangeFrom<I> => |one| [one];
    [I: AsIndex] RangeTo<I> => |one| [one];
    [I: AsIndex + Copy] RangeInclusive<I> => |one| [one];
    [I: AsIndex] RangeToInclusive<I> => |one| [one];
    [S: Into<Slice>, const N: usize] [S; N] => |list| list;
    [S: Into<Slice>] Vec<S> => |list| list;
    [S: Into<Slice> + Clone] &[S] => |list| list.iter().cloned();
    [S: Into<Slice> + Clone] &Vec<S> => |list| list.iter().cloned();
}

#[inline]
pub(crate) fn bounds(ranges: impl SliceRanges) -> plan::PerAxis<Bounds> {
    let mut bounds = plan::PerAxis::new();
    ranges.each(|Slice { start, end, step }| {
        bounds.push(Bounds {
            start: start as i64,
            end: end.map(|end| end as i64),
            step: step as i64,
        });
    });
    bounds
}
