//! Copies that change the float type on the way.

use core::marker::PhantomData;
use core::mem::MaybeUninit;

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16, slice::HalfFloatSliceExt};
use num_traits::AsPrimitive;

use super::block::{Block, TileCopy, each_plane};
use crate::strided::Axis;

/// Rounds as Burn's `cast` does: to nearest, ties to even.
pub(crate) trait ConvertTo<To: Pod>: Pod + AsPrimitive<To> {
    /// Inlined, this vectorises for the types that have no conversion instruction.
    ///
    /// # Safety
    /// `len` elements can be read at `from` and written at `to`, which need not be aligned.
    #[inline(always)]
    unsafe fn convert_at(from: *const Self, to: *mut To, len: usize) {
        for at in 0..len {
            // SAFETY: the caller's promise.
            unsafe { to.add(at).write_unaligned(from.add(at).read_unaligned().as_()) }
        }
    }

    #[inline(always)]
    fn convert(from: &[Self], to: &mut [To]) {
        assert_eq!(from.len(), to.len());
        // SAFETY: both slices are that long.
        unsafe { Self::convert_at(from.as_ptr(), to.as_mut_ptr(), to.len()) }
    }
}

macro_rules! plain {
    ($($from:ty => $($to:ty),*;)*) => {$($(impl ConvertTo<$to> for $from {})*)*};
}

plain! {
    f16 => bf16, f64;
    bf16 => f16, f32, f64;
    f32 => bf16, f64;
    f64 => f16, bf16, f32;
    u8 => f32, f64;
    u16 => f32, f64;
    u32 => f32, f64;
    u64 => f32, f64;
    i8 => f32, f64;
    i16 => f32, f64;
    i32 => f32, f64;
    i64 => f32, f64;
}

/// On x86-64, `half` makes a call for every eight elements, which takes several times as long.
macro_rules! by_instruction {
    ($($from:ty => $to:ty: $by_f16c:ident, |$source:ident, $target:ident| $by_half:expr;)*) => {$(
        impl ConvertTo<$to> for $from {
            #[inline(always)]
            unsafe fn convert_at(from: *const Self, to: *mut $to, len: usize) {
                #[inline(never)]
                unsafe fn by_half(from: *const $from, to: *mut $to, len: usize) {
                    let mut buffers = ([<$from>::default(); 64], [<$to>::default(); 64]);
                    for first in (0..len).step_by(64) {
                        let len = 64.min(len - first);
                        let ($source, $target) = (&mut buffers.0[..len], &mut buffers.1[..len]);
                        // SAFETY: these are some of the caller's elements.
                        unsafe {
                            copy_unaligned(from.add(first), $source.as_mut_ptr(), len);
                            $by_half;
                            copy_unaligned($target.as_ptr(), to.add(first), len);
                        }
                    }
                }
                #[cfg(target_arch = "x86_64")]
                if super::vector::f16c::is_available() {
                    // SAFETY: the caller's promise, and the CPU has the instructions.
                    return unsafe { super::vector::f16c::$by_f16c(from.cast(), to.cast(), len) };
                }
                // SAFETY: the caller's promise.
                unsafe { by_half(from, to, len) }
            }
        }
    )*};
}

by_instruction! {
    f16 => f32: widen, |from, to| from.convert_to_f32_slice(to);
    f32 => f16: narrow, |from, to| to.convert_from_f32_slice(from);
}

/// An f64 that is rounded once on its way to f16 or bf16. Burn's `cast` rounds it to f32 first, which
/// can land on a tie that the f64 was not on.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct RoundedOnce(f64);

// SAFETY: it is an f64 and nothing else.
unsafe impl Zeroable for RoundedOnce {}
// SAFETY: as above.
unsafe impl Pod for RoundedOnce {}

impl RoundedOnce {
    /// Rounds to odd: of the two f32 around an inexact value, the one whose last bit is set. That
    /// f32 is never a tie in a narrower float, so a second rounding gives the nearest one.
    #[inline(always)]
    fn to_odd_f32(self) -> f32 {
        let nearest = self.0 as f32;
        let is_inexact = f64::from(nearest) != self.0;
        let is_further_from_zero = f64::from(nearest).abs() > self.0.abs();
        let truncated = nearest.to_bits() - u32::from(is_further_from_zero);
        f32::from_bits(truncated | u32::from(is_inexact))
    }
}

macro_rules! rounded_once {
    ($($half:ty),*) => {$(
        impl AsPrimitive<$half> for RoundedOnce {
            #[inline(always)]
            fn as_(self) -> $half {
                <$half>::from_f32(self.to_odd_f32())
            }
        }

        impl ConvertTo<$half> for RoundedOnce {}
    )*};
}

rounded_once!(f16, bf16);

/// # Safety
/// `len` elements can be read at `from` and written at `to`, and the two are apart.
#[inline(always)]
unsafe fn copy_unaligned<T>(from: *const T, to: *mut T, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { to.cast::<u8>().copy_from_nonoverlapping(from.cast(), len * size_of::<T>()) }
}

/// Elements converted at a time, where they go through buffers in the first-level cache.
const CHUNK: usize = 256;

pub(crate) struct Convert<From, To>(PhantomData<(From, To)>);

impl<From: ConvertTo<To>, To: Pod> TileCopy for Convert<From, To> {
    #[inline(always)]
    unsafe fn run(block: &Block<'_>) {
        let (origin, cross) = (block.stream(0), block.cross());
        let (lines, along) = match block.run().len {
            1 => (Axis::UNIT, block.inner()),
            _ => (block.inner(), block.run()),
        };
        each_plane!(block, |offset, plane| {
            for outer in 0..cross.len as isize {
                for line in 0..lines.len as isize {
                    // SAFETY: the block is sound, and this is the start of one of its lines.
                    unsafe {
                        let src = origin.offset(offset + outer * cross.src + line * lines.src);
                        let dst = plane.offset(outer * cross.dst + line * lines.dst);
                        convert_line::<From, To>(src, dst, along);
                    }
                }
            }
        });
    }
}

/// # Safety
/// Every index of `along` can be read as a `From` at `src` and written as a `To` at `dst`.
#[inline(always)]
unsafe fn convert_line<From: ConvertTo<To>, To: Pod>(src: *const u8, dst: *mut u8, along: Axis) {
    let mut buffers =
        (MaybeUninit::<[From; CHUNK]>::uninit(), MaybeUninit::<[To; CHUNK]>::uninit());
    let (gathered, converted) =
        (buffers.0.as_mut_ptr().cast::<From>(), buffers.1.as_mut_ptr().cast::<To>());
    for start in (0..along.len).step_by(CHUNK) {
        let len = CHUNK.min(along.len - start);
        // SAFETY: all indices are below `along.len`, and a buffer is read only as far as it was written.
        unsafe {
            let mut src = src.offset(start as isize * along.src).cast::<From>();
            let dst = dst.offset(start as isize * along.dst).cast::<To>();
            if along.src != size_of::<From>() as isize {
                for at in 0..len {
                    gathered
                        .add(at)
                        .write(src.byte_offset(at as isize * along.src).read_unaligned());
                }
                src = gathered;
            }
            let is_dense = along.dst == size_of::<To>() as isize;
            From::convert_at(src, if is_dense { dst } else { converted }, len);
            for at in 0..if is_dense { 0 } else { len } {
                dst.byte_offset(at as isize * along.dst).write_unaligned(converted.add(at).read());
            }
        }
    }
}
