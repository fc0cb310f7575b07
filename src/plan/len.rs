//! The arithmetic of shape rules, which serves both numbers and a graph's symbols.

use alloc::vec::Vec;

use num_traits::Num;
use smallvec::SmallVec;

/// One entry per axis, inline up to rank 8.
pub(crate) type PerAxis<T> = SmallVec<[T; 8]>;
pub(crate) type Dims = PerAxis<usize>;

/// A list of `item(0)`, `item(1)` and so on. It costs a fraction of what `collect` does.
#[inline(always)]
pub(crate) fn per_axis<T: Copy + Default>(
    len: usize,
    mut item: impl FnMut(usize) -> T,
) -> PerAxis<T> {
    let mut items = [T::default(); 8];
    match items.get_mut(..len) {
        Some(used) => used.iter_mut().enumerate().for_each(|(at, slot)| *slot = item(at)),
        None => return (0..len).map(item).collect(),
    }
    PerAxis::from_buf_and_len(items, len)
}

/// An axis' length. A method returns `None` only if it fails whatever the symbols stand for;
/// otherwise its result is true wherever it succeeds. Numbers saturate instead of overflowing.
pub(crate) trait Len: Clone + From<usize> {
    /// The number, if it depends on no symbol.
    fn known(&self) -> Option<usize>;

    /// The number that a message shows.
    fn example(&self) -> usize;

    fn plus(&self, other: &Self) -> Self;

    fn times(&self, other: &Self) -> Self;

    /// The difference, or 0 in place of a negative one.
    fn minus(&self, other: &Self) -> Self;

    fn checked_minus(&self, other: &Self) -> Option<Self>;

    /// The quotient, rounded down.
    fn over(&self, divisor: usize) -> Self;

    /// The quotient, if there is no remainder and the divisor is not 0.
    fn exactly_over(&self, divisor: &Self) -> Option<Self>;

    fn at_most(&self, other: &Self) -> Self;

    /// The value of two lengths that must be equal.
    fn agreed(&self, other: &Self) -> Option<Self>;

    /// The length that two give, of which one must be 1 or the other.
    fn broadcast(&self, other: &Self) -> Option<Self>;

    fn over_rounding_up(&self, divisor: usize) -> Self {
        self.plus(&(divisor - 1).into()).over(divisor)
    }

    fn list(lens: &[Self]) -> PerAxis<Self> {
        lens.into()
    }

    fn examples(lens: &[Self]) -> Vec<usize> {
        lens.iter().map(Self::example).collect()
    }
}

#[inline]
pub(crate) fn product<'a, L: Len + 'a>(lens: impl IntoIterator<Item = &'a L>) -> L {
    lens.into_iter().fold(1.into(), |product, len| len.times(&product))
}

/// That of 0 and a number is the number.
pub(crate) fn greatest_common_divisor<T: Num + Copy>(one: T, other: T) -> T {
    if other.is_zero() { one } else { greatest_common_divisor(other, one % other) }
}

impl Len for usize {
    fn known(&self) -> Option<usize> {
        Some(*self)
    }

    fn example(&self) -> usize {
        *self
    }

    fn plus(&self, other: &Self) -> Self {
        self.saturating_add(*other)
    }

    fn times(&self, other: &Self) -> Self {
        self.saturating_mul(*other)
    }

    fn minus(&self, other: &Self) -> Self {
        self.saturating_sub(*other)
    }

    fn checked_minus(&self, other: &Self) -> Option<Self> {
        self.checked_sub(*other)
    }

    fn over(&self, divisor: usize) -> Self {
        self / divisor
    }

    fn exactly_over(&self, divisor: &Self) -> Option<Self> {
        self.checked_div(*divisor).filter(|quotient| quotient * divisor == *self)
    }

    fn at_most(&self, other: &Self) -> Self {
        *self.min(other)
    }

    fn agreed(&self, other: &Self) -> Option<Self> {
        (self == other).then_some(*self)
    }

    #[inline]
    fn broadcast(&self, other: &Self) -> Option<Self> {
        match (*self, *other) {
            (1, len) | (len, 1) => Some(len),
            _ => self.agreed(other),
        }
    }

    #[inline]
    fn over_rounding_up(&self, divisor: usize) -> Self {
        if divisor == 1 { *self } else { self.div_ceil(divisor) }
    }

    #[inline]
    fn list(lens: &[Self]) -> PerAxis<Self> {
        per_axis(lens.len(), |axis| lens[axis])
    }
}
