//! Loads a tensor's tiles into a formula's register, or stores them from it.

use super::super::isa::Isa;
use super::super::kernel::KernelFn;
use super::registers::Numbers;
use super::transfer::{MIN_PAIRS, OperandTile, PairTransfer, Transfer};
use crate::backend::flex::tiles::{LANES, Place};
use crate::strided::{Element, TensorAccess};

/// An input or an output of the formula.
pub(crate) struct Operand {
    pub register: usize,
    pub origin: *mut u8,
    /// Across a tile's rows, and along them.
    pub strides: [isize; 2],
    pub width: usize,
    /// Whether it is an output that adds to totals.
    pub is_summed: bool,
    copy_tile: KernelFn<Transfer>,
    /// `None` if the tensor has the dtype that the formula computes in.
    cast: Option<KernelFn<Transfer>>,
    pair: Option<KernelFn<PairTransfer>>,
}

impl Operand {
    /// `memory` is the start of the operand's buffer.
    #[inline(always)]
    pub fn new<M, const IS_READ: bool>(
        operand: &TensorAccess<M>,
        memory: *mut u8,
        strides: [isize; 2],
        precision: Element,
        isa: Isa,
    ) -> Self {
        let TensorAccess { register, element, offset, interleaved_with_next, is_summed, .. } =
            *operand;
        let width = element.width();
        Self {
            register,
            origin: memory.wrapping_add(offset),
            strides,
            width,
            is_summed,
            copy_tile: isa.copy_tile::<IS_READ>(element),
            cast: (element != precision).then(|| isa.cast(element, precision, IS_READ)),
            pair: if interleaved_with_next { isa.copy_pairs::<IS_READ>(width) } else { None },
        }
    }

    /// Its part of the tile at `place`. `number` is its position among all operands.
    #[inline(always)]
    pub fn tile(&self, place: &Place<'_>, [rows, len]: [usize; 2], number: usize) -> OperandTile {
        let [row_stride, stride] = self.strides;
        OperandTile {
            start: self.origin.wrapping_offset(place.offset(number)),
            rows,
            row_stride,
            len,
            stride,
        }
    }

    /// Whether the instructions can read or write this tile where it lies.
    #[inline(always)]
    pub fn is_direct(&self, tile: &OperandTile) -> bool {
        self.cast.is_none() && tile.stride == self.width as isize && tile.len >= LANES
    }

    /// Whether this tile and the next operand's tile are interleaved, and are copied together.
    #[inline(always)]
    pub fn moves_pairs(&self, tile: &OperandTile) -> bool {
        self.pair.is_some() && tile.len >= MIN_PAIRS
    }

    /// [`Self::load`] or [`Self::store`] for two interleaved operands at once.
    ///
    /// # Safety
    /// As for those methods, for both operands. `staging` has room for both tiles.
    #[inline(always)]
    pub unsafe fn move_pairs(
        &self,
        tile: OperandTile,
        registers: [*mut u8; 2],
        staging: *mut u8,
        is_read: bool,
    ) {
        let (pair, second) = (
            self.pair.expect("it moves pairs"),
            staging.wrapping_add(tile.rows * tile.len * self.width),
        );
        // SAFETY: the caller's promise. The kernels suit the operand's elements and the CPU.
        unsafe {
            let Some(cast) = self.cast else { return pair(&PairTransfer(tile, registers), 0..1) };
            if is_read {
                pair(&PairTransfer(tile, [staging, second]), 0..1);
            }
            cast(&Transfer(tile.packed_at(staging), registers[0]), 0..1);
            cast(&Transfer(tile.packed_at(second), registers[1]), 0..1);
            if !is_read {
                pair(&PairTransfer(tile, [staging, second]), 0..1);
            }
        }
    }

    /// Returns where the tile's numbers lie: in the input itself, or else in `register`, where each is
    /// `width` bytes wide.
    ///
    /// # Safety
    /// The tile can be read. `register` and `staging` are aligned, and have room for the tile, and for
    /// a vector.
    #[inline(always)]
    pub unsafe fn load(
        &self,
        tile: OperandTile,
        register: *mut u8,
        staging: *mut u8,
        width: usize,
    ) -> Numbers {
        if self.is_direct(&tile) {
            return tile.numbers();
        }
        // What a broadcast repeats is loaded once. Short rows are only fast if they follow each other.
        let varies: [bool; 2] = match [tile.rows > 1 && tile.row_stride != 0, tile.stride != 0] {
            [true, _] | [_, true] if tile.len < LANES => [true; 2],
            varies => varies,
        };
        let (rows, len) =
            (if varies[0] { tile.rows } else { 1 }, if varies[1] { tile.len } else { LANES });
        let tile = OperandTile { rows, len, ..tile };
        // SAFETY: the caller's promise. The kernels suit the operand's elements and the CPU.
        unsafe {
            match self.cast {
                None => (self.copy_tile)(&Transfer(tile, register), 0..1),
                Some(cast) if tile.has_long_rows(self.width) => {
                    cast(&Transfer(tile, register), 0..1)
                }
                Some(cast) => {
                    (self.copy_tile)(&Transfer(tile, staging), 0..1);
                    cast(&Transfer(tile.packed_at(staging), register), 0..1);
                }
            }
        }
        Numbers::packed(register, len, width, varies)
    }

    /// # Safety
    /// The tile can be written, and `numbers` has as many. `staging` is as for [`Self::load`].
    #[inline(always)]
    pub unsafe fn store(&self, tile: OperandTile, numbers: *mut u8, staging: *mut u8) {
        // SAFETY: as above.
        unsafe {
            match self.cast {
                None => (self.copy_tile)(&Transfer(tile, numbers), 0..1),
                Some(cast) if tile.has_long_rows(self.width) => {
                    cast(&Transfer(tile, numbers), 0..1)
                }
                Some(cast) => {
                    cast(&Transfer(tile.packed_at(staging), numbers), 0..1);
                    (self.copy_tile)(&Transfer(tile, staging), 0..1);
                }
            }
        }
    }
}
