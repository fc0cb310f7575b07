//! Copies long runs with non-temporal stores. They bypass the caches, so the destination is never
//! read.

use core::arch::x86_64::{__m256i, _mm_sfence, _mm256_stream_si256};

use super::super::block::{Block, TileCopy, each_plane};
use super::super::rows::each_run;
use super::lanes::Lanes;

const LINE: usize = 64;

pub(super) struct StreamRows;

impl TileCopy for StreamRows {
    #[inline(always)]
    unsafe fn run(block: &Block<'_>) {
        let len = block.run().len * block.run().dst as usize;
        // SAFETY: the block is sound. The head, the whole lines and the tail divide a run, and
        // the lines are aligned. The fence comes before anyone can read them.
        unsafe {
            each_run!(block, |src, dst| {
                let head = (dst.addr().wrapping_neg() % LINE).min(len);
                let tail = len - (len - head) % LINE;
                dst.copy_from_nonoverlapping(src, head);
                for at in (head..tail).step_by(LINE) {
                    let (low, high) = (__m256i::load(src.add(at)), __m256i::load(src.add(at + 32)));
                    _mm256_stream_si256(dst.add(at).cast(), low);
                    _mm256_stream_si256(dst.add(at + 32).cast(), high);
                }
                dst.add(tail).copy_from_nonoverlapping(src.add(tail), len - tail);
            });
            _mm_sfence();
        }
    }
}
