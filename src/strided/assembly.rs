//! The regions and sums that together write a move's output.

use smallvec::SmallVec;

use super::cells::{Cell, Term, Track, each_cell};
use super::coverage::is_dense;
use super::region::{Refusal, Refusal::Unsound, Side};
use super::view::{first_element, walked};
use super::{Axis, Combine, Element, Memory, Region, Source, Sum, tracks};
use super::{dense_strides, reshaped_strides};
use crate::allocation::check_pieces;
use crate::error::Cause;
use crate::plan::{Dims, Move, Partition, PerAxis, ReduceOp, Window, per_axis};

/// What becomes of the values that a destination has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// It has none, so every element is written.
    Fresh,
    /// They stay in the gaps.
    Overwrite,
    /// They stay in the gaps, and are added to elsewhere.
    Add,
}

/// A dense output.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Destination<'a, M> {
    pub element: Element,
    pub shape: &'a [usize],
    /// Row-major, unless the move is a join.
    pub strides: &'a [isize],
    pub mode: Mode,
    /// One element of the constant for the gaps.
    pub fill: M,
}

/// Regions and sums that write no byte twice, and for a fresh output every byte.
/// [`Assembly::new`] is the only constructor, and it proves that in one of four ways:
///
/// 1. A single region or sum does not overlap itself.
/// 2. The cells of a window cover the destination once, which [`each_cell`] checks.
/// 3. The pieces of a join lie in ranges of one axis that follow each other, in a destination
///    whose strides are dense.
/// 4. A frame cuts a range out of one axis after another, and fills what is left on both sides.
///
/// Parts that are disjoint and inside the destination cover it if their sizes add up.
#[derive(Debug)]
pub(crate) struct Assembly<M> {
    regions: SmallVec<[Region<M>; 2]>,
    sums: SmallVec<[Sum<M>; 1]>,
    combine: Combine,
    mode: Mode,
    element: Element,
    fill: M,
    bytes: usize,
}

impl<M: Memory> Assembly<M> {
    /// One output of a move that has no indices or values. `source` gives each input that is present.
    #[inline]
    pub fn new<'a>(
        plan: &Move,
        output: usize,
        source: impl Fn(usize) -> Option<Source<'a, M>>,
        Destination { element, shape, strides, mode, fill }: Destination<'_, M>,
    ) -> Result<Self, Refusal> {
        let bytes = shape
            .iter()
            .fold(element.width() as u64, |bytes, &len| bytes.saturating_mul(len as u64));
        let bytes =
            isize::try_from(bytes).map_err(|_| Refusal::NoMemory(Cause::Allocation { bytes }))?;
        let combine = Combine { op: ReduceOp::Sum, divisor: 1, onto: mode == Mode::Add };
        let (regions, sums, bytes) = (SmallVec::new(), SmallVec::new(), bytes as usize);
        let mut assembly = Self { regions, sums, combine, mode, element, fill, bytes };
        let only = || source(0).ok_or(Unsound);
        match plan {
            _ if bytes == 0 => {}
            Move::Reshape { from: shape, .. } | Move::Dense(shape) => {
                assembly.copy(shape, &only()?)?
            }
            Move::Divide(shape, divisor) => {
                assembly.combine.divisor = *divisor;
                assembly.copy(shape, &only()?)?;
            }
            Move::Read(window) => assembly.read(window, &only()?)?,
            Move::Split(partition) => assembly.read(&partition.window(output), &only()?)?,
            Move::Write(window, op) => {
                assembly.combine.op = *op;
                assembly.combine.divisor = if *op == ReduceOp::Mean { window.repeats() } else { 1 };
                assembly.write(window, &only()?, strides)?;
            }
            Move::Join(partition) => assembly.join(partition, source, strides)?,
            Move::Take(_) | Move::Assign(..) | Move::Scatter(..) => {
                return Err(Unsound);
            }
        }
        let copied: usize = assembly.regions.iter().map(Region::bytes).sum();
        let summed: usize = assembly.sums.iter().map(Sum::len).sum();
        let complete = copied + summed * element.width() == bytes;
        if complete || mode != Mode::Fresh { Ok(assembly) } else { Err(Unsound) }
    }

    pub fn regions(&self) -> &[Region<M>] {
        &self.regions
    }

    pub fn sums(&self) -> &[Sum<M>] {
        &self.sums
    }

    pub fn combine(&self) -> Combine {
        self.combine
    }

    /// Whether every byte of the destination is written, and none is read.
    pub fn is_fresh(&self) -> bool {
        self.mode == Mode::Fresh
    }

    /// The size of the destination.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline(always)]
    fn side(&self, start: isize) -> Side {
        Side { element: self.element, start: start as usize, bytes: self.bytes }
    }

    /// One source element for each of the destination's.
    #[inline(always)]
    fn add_copy(
        &mut self,
        source: &Source<'_, M>,
        (src, dst): (usize, isize),
        axes: impl Iterator<Item = Axis>,
    ) -> Result<(), Refusal> {
        // Only the kernels of sums widen ints.
        let widens = source.element != self.element && !self.element.is_float();
        if self.combine.onto || self.combine.divisor != 1 || widens {
            let (axes, strides): (PerAxis<_>, PerAxis<_>) =
                axes.map(|axis| ((axis.len, axis.dst), axis.src)).unzip();
            let term = Term::new(src.wrapping_sub(source.offset) as isize, &strides, (1, 0));
            return self.add_sum(source, &Cell::new(dst, &axes, [term]));
        }
        if let Some(region) =
            Region::new(source.memory, (source.element, src), self.side(dst), axes)?
        {
            self.regions.push(region);
        }
        Ok(())
    }

    fn add_sum(&mut self, source: &Source<'_, M>, cell: &Cell) -> Result<(), Refusal> {
        if cell.axes.iter().all(|&(len, _)| len > 0) {
            self.sums.push(Sum::new(source, self.side(cell.dst), cell)?);
        }
        Ok(())
    }

    fn add_gap(
        &mut self,
        dst: isize,
        axes: impl Iterator<Item = (usize, isize)>,
    ) -> Result<(), Refusal> {
        if self.is_fresh() {
            let axes = axes.map(|(len, dst)| Axis { len, src: 0, dst });
            if let Some(gap) = Region::new(self.fill, (self.element, 0), self.side(dst), axes)? {
                self.regions.push(gap);
            }
        }
        Ok(())
    }

    fn add_cells(&mut self, source: &Source<'_, M>, tracks: &[Track]) -> Result<(), Refusal> {
        let (mut terms, mut checked) = (0, 0);
        each_cell(tracks, self.bytes / self.element.width(), &mut |cell| {
            terms += cell.terms.len().max(1);
            // Cells multiply over the axes, so their records can outgrow the tensor.
            if terms > 2 * checked {
                checked = terms;
                check_pieces(terms).map_err(Refusal::NoMemory)?;
            }
            self.add_cell(source, cell)
        })
    }

    fn add_cell(&mut self, source: &Source<'_, M>, cell: &Cell) -> Result<(), Refusal> {
        match &cell.terms[..] {
            [] => self.add_gap(cell.dst, cell.axes.iter().copied()),
            [term] if term.taps.is_empty() => {
                let axes = cell.axes.iter().zip(&term.strides);
                let axes = axes.map(|(&(len, dst), &src)| Axis { len, src, dst });
                self.add_copy(source, (source.offset.wrapping_add_signed(term.src), cell.dst), axes)
            }
            _ => self.add_sum(source, cell),
        }
    }

    /// All of the source, in row-major order.
    fn copy(&mut self, shape: &[usize], source: &Source<'_, M>) -> Result<(), Refusal> {
        let axes = shape.iter().zip(source.strides).zip(dense_strides(shape));
        self.add_copy(
            source,
            (source.offset, 0),
            axes.map(|((&len, &src), dst)| Axis { len, src, dst }),
        )
    }

    fn read(&mut self, window: &Window, source: &Source<'_, M>) -> Result<(), Refusal> {
        let walks = window.walks();
        let lens = per_axis(walks.len(), |at| walks[at].len);
        let strides = per_axis(walks.len(), |at| walks[at].step * source.strides[walks[at].axis]);
        if window.border().is_none() {
            let offset = first_element(window, source);
            return self.copy(&lens, &Source { offset, strides: &strides, ..*source });
        }
        if let Some(extents) = window.as_box() {
            let (whole, starts) = (window.whole(), window.starts());
            let side =
                |axis: usize| (whole[axis], source.strides[axis], starts[axis].saturating_neg());
            return self.add_frame(source, &extents, side);
        }
        self.add_cells(source, &tracks::reading(window, source.strides, &dense_strides(&lens)))
    }

    fn write(
        &mut self,
        window: &Window,
        source: &Source<'_, M>,
        strides: &[isize],
    ) -> Result<(), Refusal> {
        if window.piece().contains(&0) {
            return self.add_gap(0, window.whole().iter().copied().zip(strides.iter().copied()));
        }
        let walks = window.walks();
        let lens = per_axis(walks.len(), |at| walks[at].len);
        let piece = reshaped_strides(window.piece(), source.strides, &lens).ok_or(Unsound)?;
        // One region is enough where there are no gaps to fill.
        if !self.is_fresh() && window.is_part() {
            let first =
                window.starts().iter().zip(strides).map(|(start, stride)| start * stride).sum();
            let axes =
                walked(window, strides).zip(piece).map(|((len, dst), src)| Axis { len, src, dst });
            return self.add_copy(source, (source.offset, first), axes);
        }
        if let Some(extents) = window.as_box() {
            let stride = |axis: usize| {
                walks.iter().position(|walk| walk.axis == axis).map_or(0, |at| piece[at])
            };
            let side = |axis: usize| (extents[axis], stride(axis), window.starts()[axis]);
            return self.add_frame(source, window.whole(), side);
        }
        // A reduction is one cell, which is found in a fraction of the time that tracks take.
        let mut cell = Cell::new(0, &[], [Term::default()]);
        for ((len, dst), &src) in walked(window, strides).zip(&piece) {
            if dst == 0 {
                cell.terms[0].taps.push((len, src));
            } else {
                cell.axes.push((len, dst));
                cell.terms[0].strides.push(src);
            }
        }
        if window.border().is_none()
            && is_dense(cell.axes.iter().copied(), self.bytes / self.element.width())
        {
            return self.add_cell(source, &cell);
        }
        self.add_cells(source, &tracks::writing(window, strides, &piece))
    }

    /// A box in a frame of the constant, in a row-major destination of this shape. For each axis,
    /// `side` gives the source's length and stride, and the index where it begins, which may lie outside.
    #[inline(always)]
    fn add_frame(
        &mut self,
        source: &Source<'_, M>,
        shape: &[usize],
        side: impl Fn(usize) -> (usize, isize, isize),
    ) -> Result<(), Refusal> {
        let strides = dense_strides(shape);
        let (mut lens, mut src, mut dst) = (Dims::from_slice(shape), source.offset, 0);
        for (axis, &room) in shape.iter().enumerate() {
            let (len, stride, begin) = side(axis);
            let [low, high] =
                [begin, begin.saturating_add(len as isize)].map(|end| end.clamp(0, room as isize));
            // Gaps of one width are one region.
            let (sides, after) =
                (1 + usize::from(low == room as isize - high), high..room as isize);
            for gap in [0..low, after].into_iter().take(3 - sides).filter(|gap| !gap.is_empty()) {
                lens[axis] = gap.len();
                let own = |at: usize| (lens[at], strides[at]);
                let axes = (0..axis)
                    .map(own)
                    .chain([(sides, high * strides[axis])])
                    .chain((axis..shape.len()).map(own));
                self.add_gap(dst + gap.start * strides[axis], axes)?;
            }
            if low == high {
                return Ok(());
            }
            lens[axis] = (high - low) as usize;
            (src, dst) =
                (src.wrapping_add_signed((low - begin) * stride), dst + low * strides[axis]);
        }
        let axes = (0..shape.len()).map(|axis| Axis {
            len: lens[axis],
            src: side(axis).1,
            dst: strides[axis],
        });
        self.add_copy(source, (src, dst), axes)
    }

    #[inline]
    fn join<'a>(
        &mut self,
        partition: &Partition,
        source: impl Fn(usize) -> Option<Source<'a, M>>,
        strides: &[isize],
    ) -> Result<(), Refusal> {
        let (shape, axis) = (partition.shape(), partition.axis());
        let elements = self.bytes / self.element.width();
        if !is_dense(shape.iter().copied().zip(strides.iter().copied()), elements) {
            return Err(Unsound);
        }
        self.regions.reserve(partition.count());
        // Neighbouring pieces that are missing make one gap.
        let gap = |assembly: &mut Self, start: usize, end: usize| {
            let len = |on: usize| if on == axis { end - start } else { shape[on] };
            let axes = (0..shape.len()).map(|on| (len(on), strides[on]));
            if start < end {
                assembly.add_gap(start as isize * strides[axis], axes)
            } else {
                Ok(())
            }
        };
        let mut done = 0;
        for piece in 0..partition.count() {
            let (Some(source), range) = (source(piece), partition.range(piece)) else { continue };
            gap(self, done, range.start)?;
            let (mut axes, mut own, mut inside) = (PerAxis::new(), source.strides.iter(), 1);
            partition.walk_piece(piece, |walk| {
                let (len, dst) = (walk.len, walk.step * strides[walk.axis]);
                if let Some(&src) = own.next() {
                    axes.push(Axis { len, src, dst });
                }
                if walk.axis == axis {
                    inside += len.saturating_sub(1) * walk.step as usize;
                }
            });
            if range.start < done || (!range.is_empty() && inside > range.len()) {
                return Err(Unsound);
            }
            let offsets = (source.offset, range.start as isize * strides[axis]);
            self.add_copy(&source, offsets, axes.iter().copied())?;
            done = range.end;
        }
        gap(self, done, shape[axis])
    }
}
