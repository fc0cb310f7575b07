//! Adds rows of memory into running totals, written so that the compiler vectorises it.
//!
//! An f32 addition is off by at most 2^-24 of its result. A term goes through at most
//! [`LONGEST_RUN`] additions here and 50 in [`groups`](super::groups), or 140 if it is only added
//! there. So a sum of any length is within 1e-5 of the sum of its terms' magnitudes.

use alloc::vec::Vec;
use core::mem::MaybeUninit;

use super::arithmetic::{Acc, Reduction, Summand};

/// The number of totals that are accumulated at a time, in the first-level cache.
pub(crate) const CHUNK: usize = 1024;
/// The lines that are read together, so that a total is stored once for them all.
const TOGETHER: usize = 12;
/// The most lines that are added in f32, before their total moves on to an f64.
pub(crate) const LONGEST_RUN: usize = 8 * TOGETHER;

/// Room for [`CHUNK`] numbers. Only the numbers that are used are cleared, to keep small calls
/// fast.
pub(crate) struct Scratch<W> {
    numbers: [MaybeUninit<W>; CHUNK],
    cleared: usize,
}

impl<W: Acc> Scratch<W> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { numbers: [const { MaybeUninit::uninit() }; CHUNK], cleared: 0 }
    }

    /// They keep their values from one call to the next.
    #[inline(always)]
    pub fn first(&mut self, len: usize) -> &mut [W] {
        if len > self.cleared {
            self.numbers[self.cleared..len].fill(MaybeUninit::zeroed());
            self.cleared = len;
        }
        // SAFETY: they have been cleared, and zeros are a number.
        unsafe { self.numbers[..len].assume_init_mut() }
    }
}

/// Up to [`CHUNK`] totals.
pub(crate) struct Accumulator<W> {
    recent: Scratch<W>,
    width: usize,
    /// Whether `recent` has values yet.
    begun: bool,
    /// The lines in `recent`.
    run: usize,
    /// The lines before those. It is empty if there are none.
    earlier: Vec<f64>,
}

impl<W: Acc> Accumulator<W> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { recent: Scratch::new(), width: 0, begun: false, run: 0, earlier: Vec::new() }
    }

    /// Starts again, with `width` totals. The first lines must be as long.
    #[inline(always)]
    pub fn begin(&mut self, width: usize) {
        (self.width, self.begun, self.run) = (width, false, 0);
        self.earlier.clear();
    }

    /// For lines of `len` elements, `stride` apart, which go into the first `len` totals.
    #[inline(always)]
    pub fn lines<T>(&mut self, len: usize, stride: isize) -> Lines<'_, T, W> {
        assert!(len <= CHUNK);
        Lines { totals: self, len, stride, waiting: [core::ptr::null(); _], count: 0 }
    }

    #[inline(always)]
    pub fn finish(&mut self) -> &mut [W] {
        for (recent, earlier) in self.recent.first(self.width).iter_mut().zip(&self.earlier) {
            *recent = W::from_f64(earlier + recent.as_());
        }
        self.recent.first(self.width)
    }

    #[inline(always)]
    fn end_run(&mut self) {
        self.earlier.resize(self.width, 0.0);
        for (recent, earlier) in self.recent.first(self.width).iter_mut().zip(&mut self.earlier) {
            *earlier += core::mem::replace(recent, W::zeroed()).as_();
        }
        self.run = 0;
    }
}

/// Rows that wait to be added into an [`Accumulator`].
pub(crate) struct Lines<'a, T, W> {
    totals: &'a mut Accumulator<W>,
    len: usize,
    stride: isize,
    waiting: [*const T; TOGETHER],
    count: usize,
}

impl<T: Summand, W: Acc + From<T::Acc>> Lines<'_, T, W> {
    /// # Safety
    /// Until [`Self::flush`], the line's elements can be read.
    #[inline(always)]
    pub unsafe fn push<R: Reduction>(&mut self, line: *const T) {
        if self.count == TOGETHER {
            self.flush::<R>();
        }
        self.waiting[self.count] = line;
        self.count += 1;
    }

    #[inline(always)]
    pub fn flush<R: Reduction>(&mut self) {
        if W::DRIFTS && R::ROUNDS {
            if self.totals.run + self.count > LONGEST_RUN {
                self.totals.end_run();
            }
            self.totals.run += self.count;
        }
        // SAFETY: the promise of `push`, and each arm's blocks fit the lines.
        unsafe {
            match (self.stride, self.len) {
                (1, 32..) => self.blocks::<R, 32>(),
                (1, 8..) => self.blocks::<R, 8>(),
                (_, 8..) => self.line_by_line::<R>(),
                _ => self.total_by_total::<R>(),
            }
        }
        (self.count, self.totals.begun) = (0, true);
    }

    /// # Safety
    /// The waiting lines can be read.
    #[inline(always)]
    unsafe fn line_by_line<R: Reduction>(&mut self) {
        let totals = self.totals.recent.first(self.len);
        if !self.totals.begun {
            totals.fill(R::identity());
        }
        for line in &self.waiting[..self.count] {
            for (at, total) in totals.iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                let value = unsafe { line.offset(at as isize * self.stride).read_unaligned() };
                *total = R::apply(*total, value.widen().into());
            }
        }
    }

    /// With few totals, each stays in a register for all the lines.
    ///
    /// # Safety
    /// The waiting lines can be read.
    #[inline(always)]
    unsafe fn total_by_total<R: Reduction>(&mut self) {
        let (begun, waiting) = (self.totals.begun, &self.waiting[..self.count]);
        for (at, total) in self.totals.recent.first(self.len).iter_mut().enumerate() {
            let first = if begun { *total } else { R::identity() };
            *total = waiting.iter().fold(first, |total, line| {
                // SAFETY: the caller's promise.
                let value = unsafe { line.offset(at as isize * self.stride).read_unaligned() };
                R::apply(total, value.widen().into())
            });
        }
    }

    /// # Safety
    /// The waiting lines are dense, can be read, and have at least `N` elements.
    #[inline(always)]
    unsafe fn blocks<R: Reduction, const N: usize>(&mut self) {
        let (last, begun) = (self.len - N, self.totals.begun);
        let (total, lines) =
            (self.totals.recent.first(self.len).as_mut_ptr(), &self.waiting[..self.count]);
        // SAFETY: no block starts past `last`. That one overlaps the one before it, so it is
        // read first and written last.
        unsafe {
            let end = block::<T, W, R, N>(lines, total, begun, last);
            for at in (0..last).step_by(N) {
                total.add(at).cast::<[W; N]>().write(block::<T, W, R, N>(lines, total, begun, at));
            }
            total.add(last).cast::<[W; N]>().write(end);
        }
    }
}

/// # Safety
/// The total and the lines have `N` elements from `at` on.
#[inline(always)]
unsafe fn block<T: Summand, W: Acc + From<T::Acc>, R: Reduction, const N: usize>(
    lines: &[*const T],
    total: *const W,
    begun: bool,
    at: usize,
) -> [W; N] {
    let mut block = [R::identity::<W>(); N];
    // SAFETY: the caller's promise.
    unsafe {
        if begun {
            block = total.add(at).cast::<[W; N]>().read();
        }
        for line in lines {
            let values = T::widen_all(line.add(at).cast::<[T; N]>().read_unaligned());
            for lane in 0..N {
                block[lane] = R::apply(block[lane], values[lane].into());
            }
        }
    }
    block
}
