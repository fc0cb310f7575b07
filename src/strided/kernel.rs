//! Names the loop that suits a copy.

use super::Axis;

/// The most streams that the interleaving kernels take.
pub(crate) const MAX_STREAMS: usize = 8;

/// Below, the inner axis is the destination's fastest, and the cross axis is the source's.
/// All but `Rows`, `Convert` and `Shuffle` move units of 1, 2, 4 or 8 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kernel {
    /// Runs of any length.
    Rows,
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
    /// Short runs and axes, put together by the byte shuffles of a [`Table`](super::Table).
    Shuffle,
    /// A transpose with several axes on each side, whose lines a table lists.
    Listed,
}

impl Kernel {
    /// The kernel for runs of `unit` bytes, and the position of its cross axis.
    #[inline]
    pub fn choose(axes: &[Axis], unit: usize) -> (Self, Option<usize>) {
        let Some((inner, outer)) = axes.split_last() else {
            return (Self::Rows, None);
        };
        let moving = (0..outer.len()).filter(|&at| outer[at].src != 0);
        let fastest = moving.min_by_key(|&at| outer[at].src.unsigned_abs());
        let crossing =
            fastest.filter(|&at| outer[at].src.unsigned_abs() < inner.src.unsigned_abs());
        if !matches!(unit, 1 | 2 | 4 | 8) {
            return (Self::Rows, crossing);
        }
        let unit = unit as isize;
        let Some(at) = fastest.filter(|&at| outer[at].src == unit && inner.dst == unit) else {
            return (Self::General, crossing);
        };
        let cross = outer[at];
        let interleaves = inner.len <= MAX_STREAMS && cross.dst == inner.len as isize * unit;
        let deinterleaves = cross.len <= MAX_STREAMS && inner.src == cross.len as isize * unit;
        if deinterleaves && !(interleaves && inner.len <= cross.len) {
            (Self::Deinterleave, Some(at))
        } else if interleaves {
            (Self::Interleave, Some(at))
        } else if inner.src == 0 {
            (Self::General, None)
        } else {
            (Self::Transpose, Some(at))
        }
    }
}
