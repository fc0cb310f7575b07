//! Uninitialised, aligned memory.

use alloc::alloc::{Layout, alloc, dealloc};
use core::{mem::MaybeUninit, ptr::NonNull};

/// The most that Burn's own buffers have: 16, but 8 on some 32-bit targets. No kernel relies on it.
pub(crate) const BASIC_ALIGN: usize = align_of::<u128>();
const CACHE_LINE: usize = 64;

#[derive(Debug)]
pub(crate) struct Buffer {
    start: NonNull<MaybeUninit<u8>>,
    layout: Layout,
}

// SAFETY: a buffer owns its memory, as a `Box<[u8]>` does.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// `None` if there is no memory for it.
    pub fn new(bytes: usize) -> Option<Self> {
        let align = if bytes < 4096 { BASIC_ALIGN } else { CACHE_LINE };
        let layout = Layout::from_size_align(bytes.max(1), align).ok()?;
        // SAFETY: the size is not 0.
        let start = NonNull::new(unsafe { alloc(layout) })?.cast();
        let buffer = Self { start, layout };
        #[cfg(all(feature = "std", target_os = "linux"))]
        buffer.ask_for_huge_pages();
        Some(buffer)
    }

    /// Huge pages make the first touch of a large buffer several times cheaper.
    #[cfg(all(feature = "std", target_os = "linux"))]
    fn ask_for_huge_pages(&self) {
        const HUGE_PAGE: usize = 2 << 20;
        if self.len() >= 2 * HUGE_PAGE {
            let skipped = self.start.addr().get().wrapping_neg() % HUGE_PAGE;
            let len = (self.len() - skipped) / HUGE_PAGE * HUGE_PAGE;
            // SAFETY: the range lies inside the buffer, and the advice changes no content.
            // If it is refused, the pages are ordinary ones.
            unsafe {
                libc::madvise(self.start.as_ptr().add(skipped).cast(), len, libc::MADV_HUGEPAGE)
            };
        }
    }

    pub fn len(&self) -> usize {
        self.layout.size()
    }

    pub fn memory(&self) -> &[MaybeUninit<u8>] {
        // SAFETY: the buffer owns this many bytes, and the slice borrows the buffer.
        unsafe { core::slice::from_raw_parts(self.start.as_ptr(), self.len()) }
    }

    pub fn memory_mut(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: as above, with an exclusive borrow.
        unsafe { core::slice::from_raw_parts_mut(self.start.as_ptr(), self.len()) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { dealloc(self.start.as_ptr().cast(), self.layout) }
    }
}
