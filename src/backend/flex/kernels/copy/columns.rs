//! Copies regions that lie side by side in the output's rows, as in a concat on an inner axis.
//!
//! Copying one region after another would leave each cache line and page half written. Copying all
//! at once would be more streams than a CPU can prefetch. So a few regions go together, row by row.

use core::ops::Range;

use super::super::kernel::Kernel;
use super::block::{AHEAD, prefetch};
use super::rows::{both_ends, copy_run};

/// The regions that advance together.
pub(crate) const GROUP: usize = 8;
/// From this many bytes, each row has about a page to itself, and the CPU's own prefetcher
/// no longer follows the stores from one to the next.
pub(crate) const WIDE_ROW: usize = 2048;
/// How many wide rows a group copies before the next group runs. After more, the first rows' pages
/// would have left the cache.
pub(crate) const MAX_WIDE_ROWS: usize = 64;

/// A checked region with one axis, the rows, and its addresses.
#[derive(Clone, Copy)]
pub(crate) struct Column {
    pub src: *const u8,
    pub src_stride: isize,
    pub dst: *mut u8,
    pub dst_stride: isize,
    pub bytes: usize,
}

// SAFETY: the sources are only read, and threads write different rows or columns.
unsafe impl Sync for Column {}

/// The loop runs over the rows.
impl Kernel for Column {
    type Work<'a> = [Self];

    #[inline(always)]
    unsafe fn run(columns: &[Self], rows: Range<usize>) {
        // SAFETY: the caller's promise.
        unsafe { copy(columns, rows) }
    }
}

/// # Safety
/// Each column has these rows, and nobody else uses their bytes of the destination.
#[inline(always)]
unsafe fn copy(columns: &[Column], rows: Range<usize>) {
    let [first, ..] = *columns else { return };
    let form = |column: &Column| (column.bytes, column.src_stride, column.dst_stride);
    let alike = columns.iter().all(|column| form(column) == form(&first));
    let wide = first.dst_stride.unsigned_abs() >= WIDE_ROW;
    // Columns of equal width share their offsets and their choice of instructions.
    macro_rules! each_run {
        ($copy:expr, |$column:ident| $form:expr) => {
            for row in rows {
                for $column in columns {
                    let (bytes, src_stride, dst_stride) = $form;
                    let src = $column.src.offset(row as isize * src_stride);
                    let dst = $column.dst.offset(row as isize * dst_stride);
                    prefetch(src.wrapping_add(AHEAD), 1);
                    if wide {
                        prefetch(dst.wrapping_offset(2 * dst_stride), 1);
                    }
                    $copy(src, dst, bytes);
                }
            }
        };
    }
    // SAFETY: the caller's promise, and each arm's moves suit its runs' length.
    unsafe {
        match first.bytes {
            4..8 if alike => each_run!(both_ends::<4>, |column| form(&first)),
            8..16 if alike => each_run!(both_ends::<8>, |column| form(&first)),
            16..32 if alike => each_run!(both_ends::<16>, |column| form(&first)),
            32..=64 if alike => each_run!(both_ends::<32>, |column| form(&first)),
            65..=128 if alike => each_run!(both_ends::<64>, |column| form(&first)),
            _ => each_run!(copy_run, |column| form(column)),
        }
    }
}
