//! A copy plan: the strided copies and sums that together write one output of a shape operation.

use smallvec::SmallVec;

use super::coverage::is_dense;
use super::region::{BufferSide, LayoutError, LayoutError::Unsound};
use super::sections::{AxisSections, Section, SumInput, for_each_section};
use super::view::{first_element, view_axes};
use super::{Axis, Combine, Element, Memory, Region, Source, SumRegion, window_sections};
use super::{dense_strides, reshaped_strides};
use crate::allocation::check_pieces;
use crate::error::Cause;
use crate::plan::{Dims, Partition, PerAxis, ReduceOp, ShapeOp, Window, per_axis};

/// What happens to the values that the destination already has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WriteMode {
    /// It has no values yet, so every element is written.
    Fresh,
    /// They are overwritten, except where no input lands.
    Overwrite,
    /// The input is added to them.
    Add,
}

/// A dense output.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Destination<'a, M> {
    pub element: Element,
    pub shape: &'a [usize],
    /// Row-major, unless the operation is a join.
    pub strides: &'a [isize],
    pub mode: WriteMode,
    /// One element of the constant for the gaps.
    pub fill: M,
}

/// Regions and sums that write no byte twice, and for a fresh output every byte. [`CopyPlan::new`]
/// is the only constructor, and it proves that in one of four ways:
///
/// 1. A single region or sum does not overlap itself.
/// 2. The sections of a window cover the destination once, which [`for_each_section`] checks.
/// 3. The pieces of a join lie in consecutive ranges of one axis, in a dense destination.
/// 4. Constant padding cuts a range out of one axis after another, and fills both sides.
///
/// Parts that are disjoint and inside the destination cover it if their sizes add up.
#[derive(Debug)]
pub(crate) struct CopyPlan<M> {
    regions: SmallVec<[Region<M>; 2]>,
    sums: SmallVec<[SumRegion<M>; 1]>,
    combine: Combine,
    mode: WriteMode,
    element: Element,
    fill: M,
    bytes: usize,
}

impl<M: Memory> CopyPlan<M> {
    /// One output of a shape operation that has no indices or values. `source` gives each input
    /// that is present.
    #[inline]
    pub fn new<'a>(
        plan: &ShapeOp,
        output: usize,
        source: impl Fn(usize) -> Option<Source<'a, M>>,
        Destination { element, shape, strides, mode, fill }: Destination<'_, M>,
    ) -> Result<Self, LayoutError> {
        let bytes = shape
            .iter()
            .fold(element.width() as u64, |bytes, &len| bytes.saturating_mul(len as u64));
        let bytes = isize::try_from(bytes)
            .map_err(|_| LayoutError::NoMemory(Cause::Allocation { bytes }))?;
        let combine = Combine { op: ReduceOp::Sum, divisor: 1, onto: mode == WriteMode::Add };
        let (regions, sums, bytes) = (SmallVec::new(), SmallVec::new(), bytes as usize);
        let mut copy_plan = Self { regions, sums, combine, mode, element, fill, bytes };
        let only = || source(0).ok_or(Unsound);
        match plan {
            _ if bytes == 0 => {}
            ShapeOp::Reshape { from: shape, .. } | ShapeOp::Dense(shape) => {
                copy_plan.copy(shape, &only()?)?
            }
            ShapeOp::Divide(shape, divisor) => {
                copy_plan.combine.divisor = *divisor;
                copy_plan.copy(shape, &only()?)?;
            }
            ShapeOp::Read(window) => copy_plan.read(window, &only()?)?,
            ShapeOp::Split(partition) => copy_plan.read(&partition.window(output), &only()?)?,
            ShapeOp::Write(window, op) => {
                copy_plan.combine.op = *op;
                copy_plan.combine.divisor =
                    if *op == ReduceOp::Mean { window.repeats() } else { 1 };
                copy_plan.write(window, &only()?, strides)?;
            }
            ShapeOp::Join(partition) => copy_plan.join(partition, source, strides)?,
            ShapeOp::Take(_) | ShapeOp::Assign(..) | ShapeOp::Scatter(..) => {
                return Err(Unsound);
            }
        }
        let copied: usize = copy_plan.regions.iter().map(Region::bytes).sum();
        let summed: usize = copy_plan.sums.iter().map(SumRegion::len).sum();
        let complete = copied + summed * element.width() == bytes;
        if complete || mode != WriteMode::Fresh { Ok(copy_plan) } else { Err(Unsound) }
    }

    pub fn regions(&self) -> &[Region<M>] {
        &self.regions
    }

    pub fn sums(&self) -> &[SumRegion<M>] {
        &self.sums
    }

    pub fn combine(&self) -> Combine {
        self.combine
    }

    /// Whether every byte of the destination is written, and none is read.
    pub fn is_fresh(&self) -> bool {
        self.mode == WriteMode::Fresh
    }

    /// The size of the destination.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline(always)]
    fn side(&self, start: isize) -> BufferSide {
        BufferSide { element: self.element, start: start as usize, bytes: self.bytes }
    }

    /// One source element for each of the destination's.
    #[inline(always)]
    fn add_copy(
        &mut self,
        source: &Source<'_, M>,
        (src, dst): (usize, isize),
        axes: impl Iterator<Item = Axis>,
    ) -> Result<(), LayoutError> {
        // Only the kernels of sums widen ints.
        let widens = source.element != self.element && !self.element.is_float();
        if self.combine.onto || self.combine.divisor != 1 || widens {
            let (axes, strides): (PerAxis<_>, PerAxis<_>) =
                axes.map(|axis| ((axis.len, axis.dst), axis.src)).unzip();
            let term = SumInput::new(src.wrapping_sub(source.offset) as isize, &strides, (1, 0));
            return self.add_sum(source, &Section::new(dst, &axes, [term]));
        }
        if let Some(region) =
            Region::new(source.memory, (source.element, src), self.side(dst), axes)?
        {
            self.regions.push(region);
        }
        Ok(())
    }

    fn add_sum(&mut self, source: &Source<'_, M>, section: &Section) -> Result<(), LayoutError> {
        if section.axes.iter().all(|&(len, _)| len > 0) {
            self.sums.push(SumRegion::new(source, self.side(section.dst), section)?);
        }
        Ok(())
    }

    fn add_gap(
        &mut self,
        dst: isize,
        axes: impl Iterator<Item = (usize, isize)>,
    ) -> Result<(), LayoutError> {
        if self.is_fresh() {
            let axes = axes.map(|(len, dst)| Axis { len, src: 0, dst });
            if let Some(gap) = Region::new(self.fill, (self.element, 0), self.side(dst), axes)? {
                self.regions.push(gap);
            }
        }
        Ok(())
    }

    fn add_sections(
        &mut self,
        source: &Source<'_, M>,
        all_axes: &[AxisSections],
    ) -> Result<(), LayoutError> {
        let (mut terms, mut checked) = (0, 0);
        for_each_section(all_axes, self.bytes / self.element.width(), &mut |section| {
            terms += section.terms.len().max(1);
            // The sections multiply over the axes, so their bookkeeping can outgrow the tensor.
            if terms > 2 * checked {
                checked = terms;
                check_pieces(terms).map_err(LayoutError::NoMemory)?;
            }
            self.add_section(source, section)
        })
    }

    fn add_section(
        &mut self,
        source: &Source<'_, M>,
        section: &Section,
    ) -> Result<(), LayoutError> {
        match &section.terms[..] {
            [] => self.add_gap(section.dst, section.axes.iter().copied()),
            [term] if term.reduced_axes.is_empty() => {
                let axes = section.axes.iter().zip(&term.strides);
                let axes = axes.map(|(&(len, dst), &src)| Axis { len, src, dst });
                self.add_copy(
                    source,
                    (source.offset.wrapping_add_signed(term.src), section.dst),
                    axes,
                )
            }
            _ => self.add_sum(source, section),
        }
    }

    /// All of the source, in row-major order.
    fn copy(&mut self, shape: &[usize], source: &Source<'_, M>) -> Result<(), LayoutError> {
        let axes = shape.iter().zip(source.strides).zip(dense_strides(shape));
        self.add_copy(
            source,
            (source.offset, 0),
            axes.map(|((&len, &src), dst)| Axis { len, src, dst }),
        )
    }

    fn read(&mut self, window: &Window, source: &Source<'_, M>) -> Result<(), LayoutError> {
        let sub_axes = window.sub_axes();
        let lens = per_axis(sub_axes.len(), |at| sub_axes[at].len);
        let strides =
            per_axis(sub_axes.len(), |at| sub_axes[at].step * source.strides[sub_axes[at].axis]);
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
        self.add_sections(
            source,
            &window_sections::reading(window, source.strides, &dense_strides(&lens)),
        )
    }

    fn write(
        &mut self,
        window: &Window,
        source: &Source<'_, M>,
        strides: &[isize],
    ) -> Result<(), LayoutError> {
        if window.piece().contains(&0) {
            return self.add_gap(0, window.whole().iter().copied().zip(strides.iter().copied()));
        }
        let sub_axes = window.sub_axes();
        let lens = per_axis(sub_axes.len(), |at| sub_axes[at].len);
        let piece = reshaped_strides(window.piece(), source.strides, &lens).ok_or(Unsound)?;
        // One region is enough where there are no gaps to fill.
        if !self.is_fresh() && window.is_part() {
            let first =
                window.starts().iter().zip(strides).map(|(start, stride)| start * stride).sum();
            let axes = view_axes(window, strides).zip(piece).map(|((len, dst), src)| Axis {
                len,
                src,
                dst,
            });
            return self.add_copy(source, (source.offset, first), axes);
        }
        if let Some(extents) = window.as_box() {
            let stride = |axis: usize| {
                sub_axes.iter().position(|sub_axis| sub_axis.axis == axis).map_or(0, |at| piece[at])
            };
            let side = |axis: usize| (extents[axis], stride(axis), window.starts()[axis]);
            return self.add_frame(source, window.whole(), side);
        }
        // A plain reduction is one section, which is much faster to build directly than axis by
        // axis.
        let mut section = Section::new(0, &[], [SumInput::default()]);
        for ((len, dst), &src) in view_axes(window, strides).zip(&piece) {
            if dst == 0 {
                section.terms[0].reduced_axes.push((len, src));
            } else {
                section.axes.push((len, dst));
                section.terms[0].strides.push(src);
            }
        }
        if window.border().is_none()
            && is_dense(section.axes.iter().copied(), self.bytes / self.element.width())
        {
            return self.add_section(source, &section);
        }
        self.add_sections(source, &window_sections::writing(window, strides, &piece))
    }

    /// A box with constant padding around it, in a row-major destination of this shape. For each
    /// axis, `side` gives the source's length, its stride, and the index at which it begins. That
    /// index may lie outside.
    #[inline(always)]
    fn add_frame(
        &mut self,
        source: &Source<'_, M>,
        shape: &[usize],
        side: impl Fn(usize) -> (usize, isize, isize),
    ) -> Result<(), LayoutError> {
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
                let whole_axis = |at: usize| (lens[at], strides[at]);
                let axes = (0..axis)
                    .map(whole_axis)
                    .chain([(sides, high * strides[axis])])
                    .chain((axis..shape.len()).map(whole_axis));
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
    ) -> Result<(), LayoutError> {
        let (shape, axis) = (partition.shape(), partition.axis());
        let elements = self.bytes / self.element.width();
        if !is_dense(shape.iter().copied().zip(strides.iter().copied()), elements) {
            return Err(Unsound);
        }
        self.regions.reserve(partition.count());
        // Neighbouring pieces that are missing make one gap.
        let gap = |copy_plan: &mut Self, start: usize, end: usize| {
            let len = |on: usize| if on == axis { end - start } else { shape[on] };
            let axes = (0..shape.len()).map(|on| (len(on), strides[on]));
            if start < end {
                copy_plan.add_gap(start as isize * strides[axis], axes)
            } else {
                Ok(())
            }
        };
        let mut done = 0;
        for piece in 0..partition.count() {
            let (Some(source), range) = (source(piece), partition.range(piece)) else { continue };
            gap(self, done, range.start)?;
            let (mut axes, mut source_strides, mut inside) =
                (PerAxis::new(), source.strides.iter(), 1);
            partition.for_each_piece_axis(piece, |sub_axis| {
                let (len, dst) = (sub_axis.len, sub_axis.step * strides[sub_axis.axis]);
                if let Some(&src) = source_strides.next() {
                    axes.push(Axis { len, src, dst });
                }
                if sub_axis.axis == axis {
                    inside += len.saturating_sub(1) * sub_axis.step as usize;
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
