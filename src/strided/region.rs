//! One strided copy, checked and reduced to the fewest axes.

use super::axes::{SharedAxis, merge, order};
use super::{Element, Memory};
use crate::error::Cause;
use crate::plan::PerAxis;
use LayoutError::Unsound;

/// A length, with its stride in the source and in the destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Axis {
    pub len: usize,
    pub src: isize,
    pub dst: isize,
}

impl Axis {
    #[cfg(feature = "flex")]
    pub const UNIT: Self = Self { len: 1, src: 0, dst: 0 };
}

impl SharedAxis for Axis {
    #[inline]
    fn len(&mut self) -> &mut usize {
        &mut self.len
    }

    #[inline]
    fn lead(&self) -> isize {
        self.dst
    }

    #[inline]
    fn strides(&mut self) -> impl Iterator<Item = &mut isize> {
        [&mut self.src, &mut self.dst].into_iter()
    }
}

/// One side of a copy: the element type, the first element's index and the buffer's bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct BufferSide {
    pub element: Element,
    pub start: usize,
    pub bytes: usize,
}

/// Why a checked constructor made nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum LayoutError {
    /// A layout reaches outside its buffer, or a destination overlaps itself.
    Unsound,
    NoMemory(Cause),
}

impl From<LayoutError> for Cause {
    /// No input that safe code can make is unsound, so that is a panic.
    fn from(refusal: LayoutError) -> Self {
        match refusal {
            Unsound => panic!("a tensor's layout reaches outside its buffer"),
            LayoutError::NoMemory(cause) => cause,
        }
    }
}

/// A copy of `run` consecutive elements for every index of `axes`. Offsets and strides are
/// in bytes. [`Region::new`] is the only constructor, and all unsafe code rests on these:
///
/// 1. Every byte read lies inside `source`.
/// 2. Every byte written lies inside the destination that the constructor was told of.
/// 3. No byte is written twice.
/// 4. Destination strides are positive and fall from the first axis to the last.
/// 5. Every length is at least 2, and `run` is at least 1.
#[derive(Clone, Debug)]
pub(crate) struct Region<M> {
    source: M,
    elements: (Element, Element),
    offsets: (usize, usize),
    axes: PerAxis<Axis>,
    run: usize,
}

impl<M: Memory> Region<M> {
    /// Checks a copy whose strides are in elements. A copy of nothing is `None`.
    #[inline(always)]
    pub(super) fn new(
        source: M,
        (element, start): (Element, usize),
        dst: BufferSide,
        given: impl Iterator<Item = Axis>,
    ) -> Result<Option<Self>, LayoutError> {
        let mut axes = PerAxis::new();
        given.filter(|axis| axis.len != 1).for_each(|axis| axes.push(axis));
        if axes.iter().any(|axis: &Axis| axis.len == 0) {
            return Ok(None);
        }
        let src = BufferSide { element, start, bytes: source.bytes() };
        check_reach(src, axes.iter().map(|axis| (axis.len, axis.src))).ok_or(Unsound)?;
        check_reach(dst, axes.iter().map(|axis| (axis.len, axis.dst))).ok_or(Unsound)?;

        // Every offset is now known to be inside a buffer, so nothing below overflows.
        let (src_width, dst_width) = (src.element.width() as isize, dst.element.width() as isize);
        let mut offsets = [src.start as isize * src_width, dst.start as isize * dst_width];
        for axis in &mut axes {
            (axis.src, axis.dst) = (axis.src * src_width, axis.dst * dst_width);
        }
        order(&mut axes, &mut offsets);
        check_disjoint(axes.iter().map(|axis| (axis.len, axis.dst)), dst_width)?;
        merge(&mut axes);

        let mut run = 1;
        if let Some(inner) = axes.last()
            && (inner.src, inner.dst) == (src_width, dst_width)
        {
            run = inner.len;
            axes.pop();
        }
        let offsets = (offsets[0] as usize, offsets[1] as usize);
        Ok(Some(Self { source, elements: (src.element, dst.element), offsets, axes, run }))
    }

    pub fn source(&self) -> M {
        self.source
    }

    /// The source's and the destination's.
    pub fn elements(&self) -> (Element, Element) {
        self.elements
    }

    /// The source's and the destination's.
    pub fn offsets(&self) -> (usize, usize) {
        self.offsets
    }

    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    pub fn run(&self) -> usize {
        self.run
    }

    /// The bytes that one run writes.
    pub fn unit(&self) -> usize {
        self.run * self.elements.1.width()
    }

    /// The bytes that the whole copy writes.
    pub fn bytes(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product::<usize>() * self.unit()
    }

    /// How many separate spans of the destination the copy writes.
    #[cfg(any(test, feature = "flex"))]
    pub fn spans(&self) -> usize {
        let mut dense = self.unit();
        let outside = self.axes.iter().rev().skip_while(|axis| {
            let adjoins = axis.dst as usize == dense;
            dense *= axis.len;
            adjoins
        });
        outside.map(|axis| axis.len).product()
    }
}

/// Whether a layout that is not empty stays inside its buffer.
#[inline]
pub(super) fn check_reach(
    side: BufferSide,
    axes: impl Iterator<Item = (usize, isize)>,
) -> Option<()> {
    let start = isize::try_from(side.start).ok()?;
    let (mut low, mut high) = (start, start);
    for (len, stride) in axes {
        let reach = isize::try_from(len - 1).ok()?.checked_mul(stride)?;
        let end = if reach.is_negative() { &mut low } else { &mut high };
        *end = end.checked_add(reach)?;
    }
    let end = high.checked_add(1)?.checked_mul(side.element.width() as isize)?;
    (low >= 0 && end as usize <= side.bytes).then_some(())
}

/// Each axis must step over everything that the faster ones write.
#[inline]
pub(super) fn check_disjoint(
    axes: impl DoubleEndedIterator<Item = (usize, isize)>,
    width: isize,
) -> Result<(), LayoutError> {
    let mut written = width;
    for (len, stride) in axes.rev() {
        if stride < written {
            return Err(Unsound);
        }
        written += (len as isize - 1) * stride;
    }
    Ok(())
}
