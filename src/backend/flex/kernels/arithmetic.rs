//! Sums, maxima and minima over lines of memory, written so that the compiler vectorises them.

use bytemuck::Pod;
use half::{bf16, f16};
use num_traits::{Bounded, WrappingAdd};

/// A number in which a reduction is carried.
pub(super) trait Wide: Pod + PartialOrd {
    fn plus(self, other: Self) -> Self;
    /// Only floats are divided.
    fn over(self, divisor: usize) -> Self;
    /// The least and the greatest.
    fn ends() -> [Self; 2];
}

/// An element that can be reduced.
pub(super) trait Summand: Pod {
    type Wide: Wide;

    fn widen(self) -> Self::Wide;
    /// Rounds to nearest, ties to even.
    fn narrow(wide: Self::Wide) -> Self;
}

macro_rules! own_width {
    ($($type:ty),* => |$a:ident, $b:ident| $plus:expr, $over:expr, $ends:expr) => {$(
        impl Wide for $type {
            #[inline(always)]
            fn plus(self, $b: Self) -> Self {
                let $a = self;
                $plus
            }

            #[inline(always)]
            fn over(self, #[allow(unused_variables)] $b: usize) -> Self {
                let $a = self;
                $over
            }

            #[inline(always)]
            fn ends() -> [Self; 2] {
                $ends
            }
        }

        impl Summand for $type {
            type Wide = Self;

            #[inline(always)]
            fn widen(self) -> Self {
                self
            }

            #[inline(always)]
            fn narrow(wide: Self) -> Self {
                wide
            }
        }
    )*};
}

own_width!(f32, f64 => |a, b| a + b, a / b as Self, [Self::NEG_INFINITY, Self::INFINITY]);
own_width! {
    u8, u16, u32, u64, i8, i16, i32, i64 =>
    |a, b| WrappingAdd::wrapping_add(&a, &b), a, [Bounded::min_value(), Bounded::max_value()]
}

impl Summand for bf16 {
    type Wide = f32;

    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    #[inline(always)]
    fn narrow(wide: f32) -> Self {
        Self::from_f32(wide)
    }
}

/// The difference of the exponents' biases, in the place of an f32's exponent.
const REBIAS: u32 = (127 - 15) << 23;

// `half` looks for the CPU's conversion at each call, which stops a loop from vectorising.
impl Summand for f16 {
    type Wide = f32;

    #[inline(always)]
    fn widen(self) -> f32 {
        let bits = u32::from(self.to_bits());
        let magnitude = bits & 0x7fff;
        let normal = (magnitude << 13) + if magnitude >= 0x7c00 { 2 * REBIAS } else { REBIAS };
        let subnormal = magnitude as i32 as f32 * Self::MIN_POSITIVE_SUBNORMAL.to_f32_const();
        f32::from_bits(
            (bits & 0x8000) << 16 | if magnitude < 0x400 { subnormal.to_bits() } else { normal },
        )
    }

    #[inline(always)]
    fn narrow(wide: f32) -> Self {
        let (size, sign) = (wide.abs(), (wide.to_bits() >> 16) & 0x8000);
        let rounded = size.to_bits().wrapping_add(0xfff + ((size.to_bits() >> 13) & 1));
        let normal = (rounded.wrapping_sub(REBIAS) >> 13).min(0x7c00);
        // Beside one half, an f32's last place is that of a subnormal f16.
        let subnormal = (size + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
        let finite = if size < Self::MIN_POSITIVE.to_f32_const() { subnormal } else { normal };
        Self::from_bits((sign | if size.is_nan() { 0x7e00 } else { finite }) as u16)
    }
}

pub(super) trait Reduction {
    fn identity<W: Wide>() -> W;
    fn apply<W: Wide>(a: W, b: W) -> W;
}

pub(super) struct Add;

impl Reduction for Add {
    #[inline(always)]
    fn identity<W: Wide>() -> W {
        W::zeroed()
    }

    #[inline(always)]
    fn apply<W: Wide>(a: W, b: W) -> W {
        a.plus(b)
    }
}

/// The maximum, or else the minimum. A NaN wins.
pub(super) struct Extreme<const MAX: bool>;

impl<const MAX: bool> Reduction for Extreme<MAX> {
    #[inline(always)]
    fn identity<W: Wide>() -> W {
        W::ends()[usize::from(!MAX)]
    }

    #[inline(always)]
    #[allow(clippy::eq_op, reason = "it finds a NaN")]
    fn apply<W: Wide>(a: W, b: W) -> W {
        if (if MAX { b > a } else { b < a }) | (b != b) { b } else { a }
    }
}

/// The elements that are carried at a time, in the first-level cache.
pub(super) const CHUNK: usize = 1024;

/// Combines lines of elements, a few at a time, so that the total is stored once for them all.
pub(super) struct Lines<'a, T: Summand> {
    total: &'a mut [T::Wide],
    stride: isize,
    waiting: [*const T; 12],
    count: usize,
    /// Whether `total` has a value yet.
    begun: bool,
}

impl<'a, T: Summand> Lines<'a, T> {
    #[inline(always)]
    pub fn new(total: &'a mut [T::Wide], stride: isize, begun: bool) -> Self {
        Self { total, stride, waiting: [core::ptr::null(); _], count: 0, begun }
    }

    /// # Safety
    /// Until [`Self::finish`], the line can be read for each element of the total.
    #[inline(always)]
    pub unsafe fn push<R: Reduction>(&mut self, line: *const T) {
        if self.count == self.waiting.len() {
            self.finish::<R>();
        }
        self.waiting[self.count] = line;
        self.count += 1;
    }

    #[inline(always)]
    pub fn finish<R: Reduction>(&mut self) {
        // SAFETY: the promise of `push`, and each arm's blocks fit the total.
        unsafe {
            match (self.stride, self.total.len()) {
                (1, 32..) => self.blocks::<R, 32>(),
                (1, 8..) => self.blocks::<R, 8>(),
                _ => self.one_by_one::<R>(),
            }
        }
        (self.count, self.begun) = (0, true);
    }

    /// # Safety
    /// The waiting lines can be read.
    #[inline(always)]
    unsafe fn one_by_one<R: Reduction>(&mut self) {
        if !self.begun {
            self.total.fill(R::identity());
        }
        for line in &self.waiting[..self.count] {
            for (at, total) in self.total.iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                let value = unsafe { line.offset(at as isize * self.stride).read_unaligned() };
                *total = R::apply(*total, value.widen());
            }
        }
    }

    /// # Safety
    /// The waiting lines are dense and can be read, and the total has at least `N` elements.
    #[inline(always)]
    unsafe fn blocks<R: Reduction, const N: usize>(&mut self) {
        let (last, total) = (self.total.len() - N, self.total.as_mut_ptr());
        // SAFETY: no block starts past `last`. That one overlaps the one before it, so it is
        // read first and written last.
        unsafe {
            let end = self.block::<R, N>(total, last);
            for at in (0..last).step_by(N) {
                total.add(at).cast::<[T::Wide; N]>().write(self.block::<R, N>(total, at));
            }
            total.add(last).cast::<[T::Wide; N]>().write(end);
        }
    }

    /// # Safety
    /// The total and the waiting lines have `N` elements from `at` on.
    #[inline(always)]
    unsafe fn block<R: Reduction, const N: usize>(
        &self,
        total: *const T::Wide,
        at: usize,
    ) -> [T::Wide; N] {
        let mut block = [R::identity::<T::Wide>(); N];
        // SAFETY: the caller's promise.
        unsafe {
            if self.begun {
                block = total.add(at).cast::<[T::Wide; N]>().read();
            }
            for line in self.waiting.get_unchecked(..self.count) {
                let values = line.add(at).cast::<[T; N]>().read_unaligned();
                for lane in 0..N {
                    block[lane] = R::apply(block[lane], values[lane].widen());
                }
            }
        }
        block
    }
}

/// Combines each `group` neighbours into one of `results`.
#[inline(always)]
pub(super) fn fold_groups<W: Wide, R: Reduction>(values: &[W], group: usize, results: &mut [W]) {
    #[inline(always)]
    fn small<W: Wide, R: Reduction, const G: usize>(values: &[W], results: &mut [W]) {
        for (result, group) in results.iter_mut().zip(values.as_chunks::<G>().0) {
            *result = group[1..].iter().fold(group[0], |total, &value| R::apply(total, value));
        }
    }
    match group {
        2 => small::<W, R, 2>(values, results),
        3 => small::<W, R, 3>(values, results),
        4 => small::<W, R, 4>(values, results),
        _ => {
            for (result, group) in results.iter_mut().zip(values.chunks(group)) {
                let ((blocks, rest), mut lanes) = (group.as_chunks::<8>(), [R::identity::<W>(); 8]);
                for block in blocks {
                    for lane in 0..8 {
                        lanes[lane] = R::apply(lanes[lane], block[lane]);
                    }
                }
                let [a, b, c, d, e, f, g, h] = lanes;
                let halves = [
                    R::apply(R::apply(a, e), R::apply(c, g)),
                    R::apply(R::apply(b, f), R::apply(d, h)),
                ];
                *result = rest
                    .iter()
                    .fold(R::apply(halves[0], halves[1]), |total, &value| R::apply(total, value));
            }
        }
    }
}

#[cfg(test)]
#[test]
fn f16_conversions_agree_with_half() {
    let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
    for bits in 0..=u16::MAX {
        let value = f16::from_bits(bits);
        assert!(same(value.widen(), value.to_f32()), "{bits:#x}");
        let midway = value.to_f32().midpoint(f16::from_bits(bits.wrapping_add(1)).to_f32());
        for wide in
            [value.to_f32(), midway, midway.next_up(), midway.next_down(), value.to_f32() * 1.0003]
        {
            assert!(same(f16::narrow(wide).to_f32(), f16::from_f32(wide).to_f32()), "{wide}");
        }
    }
}
