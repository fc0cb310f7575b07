//! Builds each vector of the output from a few loads, by byte shuffles that a table gives.

use super::super::block::{Block, Routine, each_plane};
use super::super::portable::ByBytes;
use super::Wide;
use super::lanes::{Lanes, overlapping};

pub(super) struct Shuffle;

impl Routine for Shuffle {
    #[inline(always)]
    unsafe fn run(block: &Block<'_>) {
        // SAFETY: the block is sound, and but for the first arm its lines hold a group.
        unsafe {
            match block.table().loads {
                _ if block.inner().len < block.table().group => ByBytes::run(block),
                1 => lines::<1>(block),
                2 => lines::<2>(block),
                3 => lines::<3>(block),
                4 => lines::<4>(block),
                6 => lines::<6>(block),
                8 => lines::<8>(block),
                _ => ByBytes::run(block),
            }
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
    let (stores, loads) = (&table.stores[..], table.picks.as_chunks::<K>().0);
    let (together, len) = match inner.len >= 8 * table.group || cross.len == 1 {
        true => (1, inner.len.div_ceil(2).max(table.group)),
        false => (2, inner.len),
    };
    let later = (inner.len - len) as isize;
    let apart =
        if together == 2 { [cross.src, cross.dst] } else { [later * inner.src, later * inner.dst] };
    each_plane!(block, |offset, plane| {
        for line in overlapping(cross.len, together) {
            for first in overlapping(len, table.group) {
                let (line, first) = (line as isize, first as isize);
                let src =
                    block.stream(0).wrapping_offset(offset + line * cross.src + first * inner.src);
                let dst = plane.wrapping_offset(line * cross.dst + first * inner.dst);
                for (&store, picks) in stores.iter().zip(loads) {
                    // SAFETY: a table's loads lie between bytes that its group reads, and its
                    // stores inside the group.
                    unsafe {
                        let mut vector = Wide::zero();
                        for (at, mask) in picks {
                            let src = src.offset(*at);
                            vector =
                                vector.or_picked(Wide::load_lanes(src, src.offset(apart[0])), mask);
                        }
                        vector.store_lanes(dst.add(store), dst.add(store).offset(apart[1]));
                    }
                }
            }
        }
    });
}
