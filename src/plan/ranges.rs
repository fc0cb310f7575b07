//! What `s![..]` can be, and the indices that a range selects.

use alloc::vec::Vec;
use core::fmt;
use core::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use burn::tensor::{AsIndex, Slice};
use serde::{Deserialize, Serialize};

use super::len::{Len, PerAxis};
use super::window::Span;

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
pub trait SliceRanges: sealed::RangeList {}

impl<T: sealed::RangeList> SliceRanges for T {}

mod sealed {
    pub trait RangeList {
        fn each(self, visit: impl FnMut(burn::tensor::Slice));
    }
}

macro_rules! ranges {
    ($([$($generics:tt)*] $type:ty => |$value:ident| $items:expr;)*) => {$(
        impl<$($generics)*> sealed::RangeList for $type {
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

/// One of Burn's ranges. With a negative step it runs down from the last index of `start..end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Bounds {
    pub start: i64,
    pub end: Option<i64>,
    pub step: i64,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { start: 0, end: None, step: 1 }
    }
}

/// As it is typed in `s![..]`.
impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.start != 0 {
            write!(f, "{}", self.start)?;
        }
        f.write_str("..")?;
        if let Some(end) = self.end {
            write!(f, "{end}")?;
        }
        if self.step == 1 { Ok(()) } else { write!(f, ";{}", self.step) }
    }
}

fn magnitude(value: i64) -> usize {
    usize::try_from(value.unsigned_abs()).unwrap_or(usize::MAX)
}

/// Counts a negative index from the end, and stops at 0.
#[inline]
fn position<L: Len>(index: i64, len: &L) -> L {
    if index < 0 { len.minus(&magnitude(index).into()) } else { magnitude(index).into() }
}

impl Bounds {
    #[inline]
    pub fn list(ranges: impl SliceRanges) -> PerAxis<Self> {
        let mut bounds = PerAxis::new();
        ranges.each(|Slice { start, end, step }| {
            bounds.push(Self {
                start: start as i64,
                end: end.map(|end| end as i64),
                step: step as i64,
            });
        });
        bounds
    }

    /// The range that the indices lie in, as its start and its end, and their number.
    #[inline]
    pub fn select<L: Len>(&self, len: &L) -> (L, L, L) {
        let start = position(self.start, len);
        let end = self.end.map_or_else(|| len.clone(), |end| position(end, len).at_most(len));
        let count = end.minus(&start).over_rounding_up(magnitude(self.step));
        (start, end, count)
    }

    #[inline]
    pub fn span(&self, len: usize) -> Span {
        let (start, end, count) = self.select(&len);
        Span::new(
            if self.step < 0 { end.saturating_sub(1) } else { start },
            count,
            self.step as isize,
        )
    }
}
