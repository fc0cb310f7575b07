//! Computes a tile of a dropout mask from a seed and each element's index.

use core::{marker::PhantomData, ops::Range};

use num_traits::Float;

use super::super::kernel::Kernel;
use crate::plan::DropoutMask;

/// Rows of a mask, and the dense register that gets them.
pub(crate) struct MaskTile {
    pub mask: DropoutMask,
    /// The index of the first element, and its strides across the rows and along them.
    pub first: usize,
    pub strides: [usize; 2],
    pub lens: [usize; 2],
    pub register: *mut u8,
}

/// Writes 1 for an element that is kept, and 0 for one that is dropped.
pub(crate) struct DrawMask<T>(PhantomData<T>);

impl<T: Float> Kernel for DrawMask<T> {
    type Work<'a> = MaskTile;

    #[inline(always)]
    unsafe fn run(tile: &MaskTile, _: Range<usize>) {
        let &MaskTile {
            mask: DropoutMask { probability, seed },
            first,
            strides: [row_stride, stride],
            ..
        } = tile;
        let [rows, len] = match tile.lens {
            [rows, len] if row_stride == len * stride => [1, rows * len],
            lens => lens,
        };
        let threshold: u32 = (probability * (1u64 << 32) as f64) as u32;
        for row in 0..rows {
            let (start, out) = (
                (first + row * row_stride) as u64,
                tile.register.cast::<T>().wrapping_add(row * len),
            );
            let (low, high): (u32, u32) = (start as u32, (start >> 32) as u32);
            for at in 0..len {
                let (low, carry): (u32, bool) = low.overflowing_add((at * stride) as u32);
                let is_kept: bool = hash([low, high + u32::from(carry)], seed) >= threshold;
                // SAFETY: the caller's promise: the register has room for the tile.
                unsafe { out.add(at).write(if is_kept { T::one() } else { T::zero() }) };
            }
        }
    }
}

/// Three rounds of xorshift and multiply, with the constants of Chris Wellons' `triple32`. Half of the
/// seed enters after the first round, so that two seeds do not give shifted copies of one sequence.
#[inline(always)]
fn hash([low, high]: [u32; 2], seed: u64) -> u32 {
    let round = |bits: u32, shift: u32, factor: u32| (bits ^ bits >> shift).wrapping_mul(factor);
    let bits: u32 = round(low.wrapping_add(seed as u32), 17, 0xed5a_d4bb);
    let bits: u32 = round(bits ^ high.wrapping_add((seed >> 32) as u32), 11, 0xac4c_1b51);
    round(bits, 15, 0x3184_8bab)
}
