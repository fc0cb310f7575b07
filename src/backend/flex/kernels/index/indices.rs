//! Resolves indices to positions, a few hundred at a time.

use core::ops::BitOr;

use bytemuck::Pod;
use num_traits::AsPrimitive;

use crate::strided::Element;

/// Dense ints of any dtype.
#[derive(Clone, Copy)]
pub(crate) struct Indices<'a>(pub &'a [u8], pub Element);

impl<'a> Indices<'a> {
    pub fn of(positions: &'a [usize]) -> Self {
        Self(
            bytemuck::cast_slice(positions),
            if usize::BITS == 64 { Element::Bits64 } else { Element::Bits32 },
        )
    }

    pub(crate) fn count(self) -> usize {
        self.0.len() / self.1.width()
    }

    /// Where an index lies, or would lie.
    #[inline(always)]
    pub(crate) fn address(self, number: usize) -> *const u8 {
        self.0.as_ptr().wrapping_add(number * self.1.width())
    }

    /// Gives the indices from `first` on as positions below `len`, which is at least 1. Returns
    /// `false` if one is out of range; its position is then 0.
    #[inline(always)]
    pub(crate) fn resolve(self, first: usize, len: usize, positions: &mut [usize]) -> bool {
        #[inline(always)]
        fn typed<T: Pod + BitOr<Output = T> + Ord + AsPrimitive<i64>>(
            bytes: &[u8],
            len: usize,
            back: i64,
            positions: &mut [usize],
        ) -> bool {
            let (bytes, mut are_inside) = (&bytes[..positions.len() * size_of::<T>()], true);
            // Few indices count from the end, and this loop needs only narrow lanes to find them.
            let (mut bits, mut highest) = (T::zeroed(), T::zeroed());
            for (position, index) in positions.iter_mut().zip(bytes.chunks_exact(size_of::<T>())) {
                let index: T = bytemuck::pod_read_unaligned(index);
                (*position, bits, highest) =
                    (index.as_() as usize, bits | index, highest.max(index));
            }
            if bits.as_() >= 0 && (highest.as_() as u64) < len as u64 {
                return true;
            }
            for (position, index) in positions.iter_mut().zip(bytes.chunks_exact(size_of::<T>())) {
                let index: i64 = bytemuck::pod_read_unaligned::<T>(index).as_();
                let from_start = if index < 0 { index + back } else { index };
                let is_inside = (from_start as u64) < len as u64;
                *position = if is_inside { from_start as usize } else { 0 };
                are_inside &= is_inside;
            }
            are_inside
        }
        let (bytes, back) = (&self.0[first * self.1.width()..], len as i64);
        match self.1 {
            Element::I8 => typed::<i8>(bytes, len, back, positions),
            Element::I16 => typed::<i16>(bytes, len, back, positions),
            Element::I32 => typed::<i32>(bytes, len, back, positions),
            Element::I64 => typed::<i64>(bytes, len, back, positions),
            Element::Bits8 => typed::<u8>(bytes, len, 0, positions),
            Element::Bits16 => typed::<u16>(bytes, len, 0, positions),
            Element::Bits32 => typed::<u32>(bytes, len, 0, positions),
            _ => typed::<u64>(bytes, len, 0, positions),
        }
    }
}
