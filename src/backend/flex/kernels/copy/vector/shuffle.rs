//! Builds each vector of the output from a few loads, by byte shuffles that a table gives.

use super::super::block::{Block, TileCopy, each_plane};
use super::super::portable::Gather;
use super::lanes::{Lanes, overlapping};
use super::{Vector128, Vector256};

pub(super) struct Shuffle;

impl TileCopy for Shuffle {
    #[inline(always)]
    unsafe fn run(block: &Block<'_>) {
        let (table, inner) = (block.table(), block.inner());
        let mut axes = *block.axes;
        // SAFETY: the block is sound, and so are its ends.
        unsafe {
            if let Some(stride) = table.stride().filter(|_| inner.len >= 6 * table.group()) {
                middles(block, stride);
                // What is left is a group at each end.
                let gap = (inner.len - table.group()) as isize;
                axes[3].len = table.group();
                let (src, dst) = (block.src + gap * inner.src, block.dst.offset(gap * inner.dst));
                groups(&Block { axes: &axes, src, dst, ..*block });
            }
            groups(&Block { axes: &axes, ..*block });
        }
    }
}

/// Writes each line but for its first group, and leaves any bytes in its last.
///
/// # Safety
/// Needs the vector instructions and a sound block, whose lines hold two groups.
#[inline(always)]
unsafe fn middles(block: &Block<'_>, &(records, load, mask): &(usize, isize, [u8; 16])) {
    let (group, cross, inner) = (block.table().group(), block.cross(), block.inner());
    let strides = [inner.src, inner.dst].map(|stride| stride * records as isize);
    each_plane!(block, |offset, plane| {
        for line in 0..cross.len as isize {
            let mut src = block
                .stream(0)
                .wrapping_offset(offset + line * cross.src + group as isize * inner.src + load);
            let mut dst = plane.wrapping_offset(line * cross.dst + group as isize * inner.dst);
            for _ in 0..(inner.len - 2 * group).div_ceil(records) {
                // SAFETY: a group spans a vector in the source and in the destination, and there
                // is one on each side of this place.
                unsafe { Vector128::zero().or_picked(Vector128::load(src), &mask).store(dst) };
                (src, dst) = (src.wrapping_offset(strides[0]), dst.wrapping_offset(strides[1]));
            }
        }
    });
}

/// # Safety
/// Needs the vector instructions and a sound block.
#[inline(always)]
unsafe fn groups(block: &Block<'_>) {
    // SAFETY: the caller's promise, and but for the first arm the lines hold a group.
    unsafe {
        match block.table().loads() {
            _ if block.inner().len < block.table().group() => Gather::<u8>::run(block),
            1 => lines::<1>(block),
            2 => lines::<2>(block),
            3 => lines::<3>(block),
            4 => lines::<4>(block),
            6 => lines::<6>(block),
            8 => lines::<8>(block),
            _ => Gather::<u8>::run(block),
        }
    }
}

/// Two groups go at once, one in each lane: of two lines, or else of the two halves of one.
///
/// # Safety
/// Needs the vector instructions and a sound block, whose table has `K` loads for each store.
#[inline(always)]
unsafe fn lines<const K: usize>(block: &Block<'_>) {
    let (table, cross, inner) = (block.table(), block.cross(), block.inner());
    let (stores, loads) = (table.stores(), table.masked_loads().as_chunks::<K>().0);
    let (together, len) = match inner.len >= 8 * table.group() || cross.len == 1 {
        true => (1, inner.len.div_ceil(2).max(table.group())),
        false => (2, inner.len),
    };
    let later = (inner.len - len) as isize;
    let strides =
        if together == 2 { [cross.src, cross.dst] } else { [later * inner.src, later * inner.dst] };
    each_plane!(block, |offset, plane| {
        for line in overlapping(cross.len, together) {
            for first in overlapping(len, table.group()) {
                let (line, first) = (line as isize, first as isize);
                let src =
                    block.stream(0).wrapping_offset(offset + line * cross.src + first * inner.src);
                let dst = plane.wrapping_offset(line * cross.dst + first * inner.dst);
                for (&store, masked_loads) in stores.iter().zip(loads) {
                    // SAFETY: a table's loads lie between bytes that its group reads, and its
                    // stores inside the group.
                    unsafe {
                        let mut vector = Vector256::zero();
                        for (at, mask) in masked_loads {
                            let src = src.offset(*at);
                            vector = vector.or_picked(
                                Vector256::load_lanes(src, src.offset(strides[0])),
                                mask,
                            );
                        }
                        vector.store_lanes(dst.add(store), dst.add(store).offset(strides[1]));
                    }
                }
            }
        }
    });
}
