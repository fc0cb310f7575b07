//! Where a thread keeps the values of one tile.

use alloc::boxed::Box;
use core::cell::Cell;
use core::mem::MaybeUninit;

use smallvec::SmallVec;

use crate::backend::flex::tiles::{Grid, LANES};
use crate::formula::Program;

/// Where a value's numbers lie, with strides in bytes. A value that is the same along a row has a
/// stride of 0, and then each row has [`LANES`] equal numbers. Any value can so be read as vectors.
#[derive(Clone, Copy)]
pub(crate) struct Numbers {
    pub start: *mut u8,
    pub row_stride: isize,
    pub stride: isize,
}

impl Numbers {
    /// Consecutive rows of `len` numbers of this width. `varies` tells whether the rows differ, and
    /// whether the numbers in a row do.
    #[inline(always)]
    pub fn packed(start: *mut u8, len: usize, width: usize, varies: [bool; 2]) -> Self {
        let row_stride: usize = if varies[0] { len * width } else { 0 };
        Self {
            start,
            row_stride: row_stride as isize,
            stride: if varies[1] { width as isize } else { 0 },
        }
    }

    /// Whether rows of `len` numbers can be read as one long row.
    #[inline(always)]
    pub fn is_flat(self, len: usize) -> bool {
        self.row_stride == len as isize * self.stride
    }

    /// The address of the number with this position in this row.
    #[inline(always)]
    pub fn at<T>(self, row: usize, position: usize) -> *mut T {
        self.start
            .wrapping_offset(row as isize * self.row_stride + position as isize * self.stride)
            .cast()
    }
}

/// One of a program's registers.
pub(crate) struct Register {
    /// Its own memory, which has room for a tile and [`LANES`] more numbers.
    pub storage: *mut u8,
    /// Where its value is now.
    pub value: Cell<Numbers>,
    /// The tile of an output that its value can be written straight into.
    pub output: Cell<Option<Numbers>>,
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "it is reached by pointers")] [u8; 64]);

/// A thread's registers.
pub(super) struct RegisterFile {
    pub registers: SmallVec<[Register; 16]>,
    /// Where elements wait that are being converted. It has room for a tile of any dtype.
    pub staging: *mut u8,
    /// Two more registers, for outputs whose numbers must be made dense.
    pub spare: [*mut u8; 2],
}

impl RegisterFile {
    /// Calls `work` with registers for numbers of this width.
    #[inline(always)]
    pub fn with(program: &Program, grid: &Grid<'_>, width: usize, work: &mut dyn FnMut(&Self)) {
        let [rows, len] = grid.largest();
        let per_row: usize = if program.has_reductions() { rows * LANES } else { LANES };
        // With an odd number of cache lines each, the registers do not compete for the same sets.
        let lines =
            |numbers: usize| ((numbers + LANES) * width).div_ceil(size_of::<CacheLine>()) | 1;
        let sizes: [usize; 2] = [lines((rows * len).max(per_row)), lines(per_row)];
        let size = |is_per_row: &bool| sizes[usize::from(*is_per_row)];
        let total: usize = program.per_row().iter().map(size).sum::<usize>() + 4 * sizes[0];
        with_cache_lines(total, &mut |memory| {
            let mut next: *mut MaybeUninit<CacheLine> = memory.as_mut_ptr();
            let mut take = |lines: usize| -> *mut u8 {
                next = next.wrapping_add(lines);
                next.wrapping_sub(lines).cast()
            };
            let mut registers = SmallVec::new();
            for storage in program.per_row().iter().map(size).map(&mut take) {
                let value = Cell::new(Numbers { start: storage, row_stride: 0, stride: 0 });
                registers.push(Register { storage, value, output: Cell::new(None) });
            }
            work(&Self {
                registers,
                staging: take(2 * sizes[0]),
                spare: [take(sizes[0]), take(sizes[0])],
            })
        })
    }
}

type UseLines<'a> = &'a mut dyn FnMut(&mut [MaybeUninit<CacheLine>]);

/// The lines are on the stack if they fit, so that most calls allocate only their outputs. A large frame
/// takes time to enter, so a small call gets a small one.
#[inline(always)]
fn with_cache_lines(count: usize, work: UseLines<'_>) {
    #[inline(never)]
    fn on_stack<const LINES: usize>(count: usize, work: UseLines<'_>) {
        let mut lines: [MaybeUninit<CacheLine>; LINES] = [const { MaybeUninit::uninit() }; LINES];
        work(&mut lines[..count])
    }
    match count {
        ..=256 => on_stack::<256>(count, work),
        #[cfg(feature = "std")]
        257..=3328 => on_stack::<3328>(count, work),
        _ => work(&mut Box::new_uninit_slice(count)),
    }
}
