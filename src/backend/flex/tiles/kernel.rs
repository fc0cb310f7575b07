//! The kinds of kernel that copy a tile.

/// The most streams that the interleaving kernels take.
pub(crate) const MAX_STREAMS: usize = 8;

/// Below, the inner axis is the destination's fastest, and the cross axis is the source's.
/// From `Interleave` on, all but `Shuffle` move units of 1, 2, 4 or 8 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CopyKernel {
    /// Runs of any length.
    Rows,
    /// Long runs, with non-temporal stores.
    Streamed,
    /// A transpose of runs of 3 or 6 bytes.
    Pixels,
    /// Runs that change their dtype.
    Convert,
    /// A few dense streams, one for each inner index, into one dense stream.
    Interleave,
    /// One dense stream into a few, one for each cross index.
    Deinterleave,
    /// The source is dense along the cross axis, and the destination along the inner one.
    Transpose,
    /// Any strides, among them 0: a fill.
    General,
    /// Short runs and axes, put together by the byte shuffles of a [`ShuffleTable`](super::ShuffleTable).
    Shuffle,
    /// A transpose with several axes on each side, whose lines a table lists.
    Listed,
    /// Many short axes, one unit at a time from where a table says.
    Gather,
}
