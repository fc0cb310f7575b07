//! Copies a tile of a tensor into a formula's register, and back.

use core::{marker::PhantomData, ops::Range};

use bytemuck::Pod;

use super::super::copy::convert::ConvertTo;
use super::super::kernel::Kernel;
use super::registers::Numbers;

/// Rows of elements, with their strides in bytes. In a register they follow each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct OperandTile {
    pub start: *mut u8,
    pub rows: usize,
    pub row_stride: isize,
    pub len: usize,
    pub stride: isize,
}

impl OperandTile {
    pub const NONE: Self =
        Self { start: core::ptr::null_mut(), rows: 0, row_stride: 0, len: 0, stride: 0 };

    /// The tile where it lies, as a register's value or output.
    #[inline(always)]
    pub fn numbers(&self) -> Numbers {
        Numbers { start: self.start, row_stride: self.row_stride, stride: self.stride }
    }

    /// Whether its rows are dense, and long enough to be converted where they lie.
    #[inline(always)]
    pub fn has_long_rows(&self, width: usize) -> bool {
        self.stride == width as isize && (self.len >= 16 || self.rows == 1)
    }

    /// As many elements, one after another from `start`.
    #[inline(always)]
    pub fn packed_at(&self, start: *mut u8) -> Self {
        Self { start, rows: 1, len: self.rows * self.len, ..Self::NONE }
    }

    /// The next tile, on the guess that it lies as far ahead as `previous` lay behind. `None` if it is not
    /// worth prefetching.
    #[inline(always)]
    pub fn next(&self, previous: &Self) -> Option<Numbers> {
        let start: *mut u8 =
            self.start.wrapping_add(self.start.addr().wrapping_sub(previous.start.addr()));
        let is_worth_it: bool = (1..=16).contains(&self.stride) && !previous.start.is_null();
        is_worth_it.then_some(Numbers { start, ..self.numbers() })
    }

    /// Calls `copy` with each element's address, and its position in a register.
    #[inline(always)]
    fn visit<T>(&self, copy: impl Fn(*mut T, usize) + Copy) {
        let Self { start, rows, row_stride, len, stride } = *self;
        let line = |row: usize| start.wrapping_offset(row as isize * row_stride);
        macro_rules! by_rows {
            ($step:expr) => {
                for row in 0..rows {
                    let first = line(row).cast::<T>();
                    (0..len).for_each(|at| {
                        copy(first.wrapping_offset(at as isize * $step), row * len + at)
                    });
                }
            };
        }
        // With a known step, the compiler moves whole vectors.
        match stride / size_of::<T>() as isize {
            1 if len >= 8 => {
                for row in 0..rows {
                    let eight = |at: usize| {
                        let first = line(row).cast::<T>().wrapping_add(at);
                        (0..8)
                            .for_each(|lane| copy(first.wrapping_add(lane), row * len + at + lane));
                    };
                    (0..len / 8).for_each(|block| eight(block * 8));
                    if len % 8 != 0 {
                        eight(len - 8);
                    }
                }
            }
            0 if len >= 8 => by_rows!(0),
            2 if len >= 8 => by_rows!(2),
            3 if len >= 8 => by_rows!(3),
            4 if len >= 8 => by_rows!(4),
            step if rows < 4 || (len >= 8 && stride.abs() <= row_stride.abs()) => by_rows!(step),
            _ => {
                for at in 0..len {
                    let column = |row: usize| line(row).wrapping_offset(at as isize * stride);
                    (0..rows).for_each(|row| copy(column(row).cast(), row * len + at));
                }
            }
        }
    }
}

/// A tile, and a dense buffer for its elements, such as a register.
pub(crate) struct Transfer(pub OperandTile, pub *mut u8);

/// Copies the tile's elements, which are as wide as `T`, into the buffer or out of it.
pub(crate) struct CopyTile<T, const TO_PLACE: bool>(PhantomData<T>);

impl<T: Copy, const TO_PLACE: bool> Kernel for CopyTile<T, TO_PLACE> {
    type Work<'a> = Transfer;

    #[inline(always)]
    unsafe fn run(&Transfer(tile, place): &Transfer, _: Range<usize>) {
        tile.visit::<T>(move |element, position| {
            let slot = place.cast::<T>().wrapping_add(position);
            // SAFETY: the caller's promise: the tile and the place are alive.
            unsafe {
                match TO_PLACE {
                    true => slot.write_unaligned(element.read_unaligned()),
                    false => element.write_unaligned(slot.read_unaligned()),
                }
            }
        });
    }
}

/// Converts the tile's elements into the buffer or out of it. The tile's rows are dense.
pub(crate) struct Cast<From, To, const TO_PLACE: bool>(PhantomData<(From, To)>);

impl<From: ConvertTo<To>, To: Pod, const TO_PLACE: bool> Kernel for Cast<From, To, TO_PLACE> {
    type Work<'a> = Transfer;

    #[inline(always)]
    unsafe fn run(&Transfer(tile, place): &Transfer, _: Range<usize>) {
        for row in 0..tile.rows {
            let (line, first) =
                (tile.start.wrapping_offset(row as isize * tile.row_stride), row * tile.len);
            // SAFETY: the caller's promise: the tile and the place are alive.
            unsafe {
                match TO_PLACE {
                    true => From::convert_at(line.cast(), place.cast::<To>().add(first), tile.len),
                    false => {
                        From::convert_at(place.cast::<From>().add(first), line.cast(), tile.len)
                    }
                }
            }
        }
    }
}

/// A tile of interleaved pairs, with one buffer for the first elements and one for the second. Its
/// rows are dense, and have at least [`MIN_PAIRS`] pairs.
pub(crate) struct PairTransfer(pub OperandTile, pub [*mut u8; 2]);

pub(crate) const MIN_PAIRS: usize = 8;

/// Copies the pairs' elements, which are as wide as `T`, into the two buffers or out of them.
pub(crate) struct CopyPairs<T, const TO_PLACES: bool>(PhantomData<T>);

impl<T: Pod, const TO_PLACES: bool> Kernel for CopyPairs<T, TO_PLACES> {
    type Work<'a> = PairTransfer;

    #[inline(always)]
    unsafe fn run(&PairTransfer(tile, places): &PairTransfer, _: Range<usize>) {
        for row in 0..tile.rows {
            let line = tile.start.wrapping_offset(row as isize * tile.row_stride).cast::<[T; 2]>();
            for at in (0..tile.len).step_by(MIN_PAIRS) {
                // The last ones overlap those before them.
                let at = at.min(tile.len - MIN_PAIRS);
                let interleaved = line.wrapping_add(at).cast::<[[T; 2]; MIN_PAIRS]>();
                let in_register = |side: usize| {
                    places[side]
                        .cast::<T>()
                        .wrapping_add(row * tile.len + at)
                        .cast::<[T; MIN_PAIRS]>()
                };
                // SAFETY: the caller's promise: the tile and the places are alive.
                unsafe {
                    let (mut pairs, mut sides) =
                        ([[T::zeroed(); 2]; MIN_PAIRS], [[T::zeroed(); MIN_PAIRS]; 2]);
                    if TO_PLACES {
                        pairs = interleaved.read_unaligned();
                        (0..MIN_PAIRS)
                            .for_each(|lane| [sides[0][lane], sides[1][lane]] = pairs[lane]);
                        in_register(0).write_unaligned(sides[0]);
                        in_register(1).write_unaligned(sides[1]);
                    } else {
                        sides = [in_register(0).read_unaligned(), in_register(1).read_unaligned()];
                        (0..MIN_PAIRS)
                            .for_each(|lane| pairs[lane] = [sides[0][lane], sides[1][lane]]);
                        interleaved.write_unaligned(pairs);
                    }
                }
            }
        }
    }
}
