//! Copies that change the float type on the way.

use core::marker::PhantomData;

use bytemuck::Pod;
use half::{bf16, f16, slice::HalfFloatSliceExt};
use num_traits::AsPrimitive;

use super::block::{Block, Routine, each_plane};
use crate::strided::Axis;

/// Rounds as Burn's `cast` does: to nearest, ties to even.
pub(super) trait ConvertTo<To>: Pod {
    fn convert(from: &[Self], to: &mut [To]);
}

macro_rules! conversions {
    ($($from:ty => $to:ty: |$source:ident, $target:ident| $body:expr;)*) => {$(
        impl ConvertTo<$to> for $from {
            #[inline(always)]
            fn convert($source: &[Self], $target: &mut [$to]) {
                $body
            }
        }
    )*};
}

conversions! {
    f32 => f16: |from, to| to.convert_from_f32_slice(from);
    f16 => f32: |from, to| from.convert_to_f32_slice(to);
    f64 => f16: |from, to| to.convert_from_f64_slice(from);
    f16 => f64: |from, to| from.convert_to_f64_slice(to);
    f32 => bf16: |from, to| one_by_one(from, to);
    bf16 => f32: |from, to| one_by_one(from, to);
    f64 => bf16: |from, to| one_by_one(from, to);
    bf16 => f64: |from, to| one_by_one(from, to);
    f16 => bf16: |from, to| one_by_one(from, to);
    bf16 => f16: |from, to| one_by_one(from, to);
    f32 => f64: |from, to| one_by_one(from, to);
    f64 => f32: |from, to| one_by_one(from, to);
}

macro_rules! int_conversions {
    ($($int:ty),*) => {
        conversions! {$(
            $int => f32: |from, to| one_by_one(from, to);
            $int => f64: |from, to| one_by_one(from, to);
        )*}
    };
}

int_conversions!(u8, u16, u32, u64, i8, i16, i32, i64);

/// Inlined, this vectorises for the types that have no conversion instruction.
#[inline(always)]
fn one_by_one<From: AsPrimitive<To>, To: Copy + 'static>(from: &[From], to: &mut [To]) {
    for (to, from) in to.iter_mut().zip(from) {
        *to = from.as_();
    }
}

/// Elements converted at a time, through buffers that stay in the first-level cache.
const CHUNK: usize = 256;

pub(super) struct Convert<From, To>(PhantomData<(From, To)>);

impl<From: ConvertTo<To>, To: Pod> Routine for Convert<From, To> {
    #[inline(always)]
    unsafe fn run(block: &Block<'_>) {
        let (origin, cross) = (block.stream(0), block.cross());
        let (lines, along) = match block.run().len {
            1 => (Axis::UNIT, block.inner()),
            _ => (block.inner(), block.run()),
        };
        let mut buffers = ([From::zeroed(); CHUNK], [To::zeroed(); CHUNK]);
        each_plane!(block, |offset, plane| {
            for outer in 0..cross.len as isize {
                for line in 0..lines.len as isize {
                    // SAFETY: the block is sound, and this is the start of one of its lines.
                    unsafe {
                        let src = origin.offset(offset + outer * cross.src + line * lines.src);
                        let dst = plane.offset(outer * cross.dst + line * lines.dst);
                        convert_line(src, dst, along, &mut buffers);
                    }
                }
            }
        });
    }
}

/// # Safety
/// Every index of `along` can be read as a `From` at `src` and written as a `To` at `dst`.
#[inline(always)]
unsafe fn convert_line<From: ConvertTo<To>, To: Pod>(
    src: *const u8,
    dst: *mut u8,
    along: Axis,
    (gathered, converted): &mut ([From; CHUNK], [To; CHUNK]),
) {
    for start in (0..along.len).step_by(CHUNK) {
        let len = CHUNK.min(along.len - start);
        // SAFETY: all indices are below `along.len`. The source is borrowed as a slice only
        // where it is dense and aligned, and any bits are a valid `From`.
        unsafe {
            let src = src.offset(start as isize * along.src).cast::<From>();
            let dst = dst.offset(start as isize * along.dst).cast::<To>();
            let from = if along.src == size_of::<From>() as isize && src.is_aligned() {
                core::slice::from_raw_parts(src, len)
            } else {
                for (at, slot) in gathered[..len].iter_mut().enumerate() {
                    *slot = src.byte_offset(at as isize * along.src).read_unaligned();
                }
                &gathered[..len]
            };
            From::convert(from, &mut converted[..len]);
            if along.dst == size_of::<To>() as isize {
                dst.cast::<u8>()
                    .copy_from_nonoverlapping(converted.as_ptr().cast(), len * size_of::<To>());
            } else {
                for (at, &value) in converted[..len].iter().enumerate() {
                    dst.byte_offset(at as isize * along.dst).write_unaligned(value);
                }
            }
        }
    }
}
