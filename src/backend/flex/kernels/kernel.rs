//! A kernel in plain Rust, which is compiled once for each instruction set.

use core::ops::Range;

/// A kernel that is the same for every instruction set, and is only compiled again for each.
pub(crate) trait Kernel {
    type Work<'a>: ?Sized;

    /// Runs the iterations `numbers` of the kernel's loop.
    ///
    /// # Safety
    /// The work's buffers are alive, it has these iterations, and nobody else runs them.
    unsafe fn run(work: &Self::Work<'_>, numbers: Range<usize>);
}

/// A [`Kernel`] compiled for one instruction set.
pub(crate) type KernelFn<W> = unsafe fn(&W, Range<usize>);
