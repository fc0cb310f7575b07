//! The regions that together write a whole output.

use smallvec::SmallVec;

use super::region::{Side, Unsound};
use super::{Axis, Element, Memory, Region, dense_strides};
use crate::plan::{Partition, PerAxis, Span};

/// A piece's storage. Its shape is the one that the partition gives it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source<'a, M> {
    pub memory: M,
    pub element: Element,
    pub offset: usize,
    pub strides: &'a [isize],
}

/// Regions that write each byte of a dense output exactly once: a partition's windows are
/// disjoint, its gaps are the rest, and the constructor checks that the sizes add up.
#[derive(Debug)]
pub(crate) struct Assembly<M> {
    regions: SmallVec<[Region<M>; 2]>,
    element: Element,
    strides: PerAxis<isize>,
    bytes: usize,
}

impl<M: Memory> Assembly<M> {
    /// A row-major output. A missing source stands for zeros.
    #[inline]
    pub fn new<'a>(
        partition: &Partition,
        element: Element,
        sources: impl ExactSizeIterator<Item = Option<Source<'a, M>>>,
    ) -> Result<Self, Unsound> {
        Self::with_strides(partition, element, dense_strides(partition.shape()), sources)
    }

    /// An output that is dense with these strides, whatever the order of its axes.
    #[inline]
    pub fn with_strides<'a>(
        partition: &Partition,
        element: Element,
        strides: PerAxis<isize>,
        sources: impl ExactSizeIterator<Item = Option<Source<'a, M>>>,
    ) -> Result<Self, Unsound> {
        let shape = partition.shape();
        let bytes = shape.iter().try_fold(element.width(), |bytes, &len| bytes.checked_mul(len));
        let (Some(bytes), true) = (bytes, sources.len() == partition.count()) else {
            return Err(Unsound);
        };
        let regions = SmallVec::with_capacity(sources.len());
        let mut assembly = Self { regions, element, strides, bytes };
        // How far along the partition's axis the output is accounted for.
        let mut done = 0;
        for (piece, source) in sources.enumerate() {
            let Some(source) = source else { continue };
            let Some(axis) = partition.axis() else {
                assembly.add_piece(partition, piece, source)?;
                assembly.add_surroundings(partition)?;
                return assembly.complete();
            };
            let span = partition.span(piece, axis);
            if span.len > 0 {
                assembly.add_slab(shape, axis, done, span.first)?;
                assembly.add_piece(partition, piece, source)?;
                done = span.first + span.len;
            }
        }
        let axis = partition.axis().unwrap_or(0);
        assembly.add_slab(shape, axis, done, shape[axis])?;
        assembly.complete()
    }

    pub fn regions(&self) -> &[Region<M>] {
        &self.regions
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline(always)]
    fn complete(self) -> Result<Self, Unsound> {
        let written: usize = self.regions.iter().map(Region::bytes).sum();
        if written == self.bytes { Ok(self) } else { Err(Unsound) }
    }

    #[inline(always)]
    fn side(&self, spans: impl Iterator<Item = Span>) -> Side {
        let start =
            spans.zip(&self.strides).map(|(span, &stride)| span.first * stride as usize).sum();
        Side { element: self.element, start, bytes: self.bytes }
    }

    #[inline(always)]
    fn add_piece(
        &mut self,
        partition: &Partition,
        piece: usize,
        source: Source<'_, M>,
    ) -> Result<(), Unsound> {
        let kept = (0..self.strides.len()).filter(|&axis| Some(axis) != partition.dropped_axis());
        let axes = kept.zip(source.strides).map(|(axis, &src)| {
            let span = partition.span(piece, axis);
            Axis { len: span.len, src, dst: span.step * self.strides[axis] }
        });
        let side = self.side(partition.spans(piece));
        if let Some(region) =
            Region::new(source.memory, (source.element, source.offset), side, axes)?
        {
            self.regions.push(region);
        }
        Ok(())
    }

    /// Zeros in a window, once for each index of `again`.
    fn add_zeros(&mut self, spans: &[Span], again: Axis) -> Result<(), Unsound> {
        let axis = |(span, &stride): (&Span, &isize)| Axis {
            len: span.len,
            src: 0,
            dst: span.step * stride,
        };
        let axes = spans.iter().zip(&self.strides).map(axis).chain([again]);
        let region =
            Region::new(M::ZEROS, (self.element, 0), self.side(spans.iter().copied()), axes)?;
        self.regions.extend(region);
        Ok(())
    }

    /// Zeros from `start` to `end` on one axis.
    #[inline]
    fn add_slab(
        &mut self,
        shape: &[usize],
        axis: usize,
        start: usize,
        end: usize,
    ) -> Result<(), Unsound> {
        if start == end {
            return Ok(());
        }
        let mut spans: PerAxis<Span> = shape.iter().map(|&len| Span::whole(len)).collect();
        spans[axis] = Span::new(start, end - start, 1);
        self.add_zeros(&spans, Axis::UNIT)
    }

    /// Zeros around a single window, sorted by the first axis on which they miss it.
    fn add_surroundings(&mut self, partition: &Partition) -> Result<(), Unsound> {
        let shape = partition.shape();
        let mut spans: PerAxis<Span> = shape.iter().map(|&len| Span::whole(len)).collect();
        for (axis, span) in partition.spans(0).enumerate() {
            let (hull, step) = (span.hull(), span.step.unsigned_abs());
            let between = Axis {
                len: span.len.saturating_sub(1),
                src: 0,
                dst: step as isize * self.strides[axis],
            };
            let gaps = [
                (Span::whole(hull.start), Axis::UNIT),
                (Span::new(hull.start + 1, step - 1, 1), between),
                (Span::new(hull.end, shape[axis] - hull.end, 1), Axis::UNIT),
            ];
            for (gap, again) in gaps {
                spans[axis] = gap;
                self.add_zeros(&spans, again)?;
            }
            spans[axis] = span;
        }
        Ok(())
    }
}
