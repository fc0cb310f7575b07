//! Random copies with their expected results, for the tests of every kernel.

use alloc::{vec, vec::Vec};

use burn::tensor::Slice;
use fastrand::Rng;

use super::region::LayoutError;
use super::{CopyPlan, Destination, Element, Memory, Region, Source, WriteMode, dense_strides};
use crate::SliceLayerConfig;
use crate::plan::{Dims, Partition, Plan, ReduceOp, ShapeOp, Window};

/// Every index of a shape, in row-major order.
pub(crate) fn indices(shape: &[usize]) -> impl Iterator<Item = Dims> {
    (0..shape.iter().product()).map(|mut flat: usize| {
        let mut index = Dims::from_slice(shape);
        for at in index.iter_mut().rev() {
            (flat, *at) = (flat / *at, flat % *at);
        }
        index
    })
}

/// A strided tensor over random bytes, in a buffer that ends with its last element.
pub(crate) struct Sample {
    buffer: Vec<u8>,
    /// Unused bytes at the start, to misalign the rest.
    skipped: usize,
    pub element: Element,
    offset: usize,
    shape: Dims,
    pub strides: Vec<isize>,
}

impl Sample {
    /// `order` lists the axes from the slowest in memory to the fastest.
    pub fn new(
        rng: &mut Rng,
        element: Element,
        shape: &[usize],
        order: &[usize],
        plain: bool,
    ) -> Self {
        let (mut strides, mut extent) = (vec![0; shape.len()], 1);
        for &axis in order.iter().rev() {
            let odd = !plain && rng.u8(..4) == 0;
            let step: isize = if odd { [0, -1, -2, 2, 3, 4][rng.usize(..6)] } else { 1 };
            strides[axis] = step * extent;
            extent *= (shape[axis] as isize * step.abs()).max(1)
                + isize::from(!plain && rng.u8(..4) == 0);
        }
        let reach = |sign| {
            let axes = shape.iter().zip(&strides).filter(|(_, stride)| stride.signum() == sign);
            axes.map(|(len, stride)| len.saturating_sub(1) * stride.unsigned_abs()).sum::<usize>()
        };
        let (offset, skipped) = (reach(-1), rng.usize(..3));
        let mut buffer = vec![0; skipped + (offset + reach(1) + 1) * element.width()];
        rng.fill(&mut buffer);
        Self { buffer, skipped, element, offset, shape: shape.into(), strides }
    }

    pub fn random(rng: &mut Rng, element: Element, shape: &[usize]) -> Self {
        let mut order: Vec<_> = (0..shape.len()).collect();
        if rng.bool() {
            rng.shuffle(&mut order);
        }
        let plain = rng.bool();
        Self::new(rng, element, shape, &order, plain)
    }

    /// The same layout over whole numbers below 5, whose sums are exact.
    pub fn with_small_values(mut self, rng: &mut Rng) -> Self {
        let width = self.element.width();
        for element in self.buffer[self.skipped..].chunks_mut(width) {
            element.copy_from_slice(&self.element.repeated(rng.u8(..5).into())[..width]);
        }
        self
    }

    /// Each element's bytes, in row-major order.
    pub fn elements(&self) -> impl Iterator<Item = &[u8]> {
        let (memory, width) = (&self.buffer[self.skipped..], self.element.width());
        indices(&self.shape)
            .map(move |index| &memory[self.position(&index, &self.strides) * width..][..width])
    }

    /// The elements of a sample with small values.
    pub fn small_values(&self) -> Vec<f64> {
        let is = |value: &f64, bytes: &[u8]| self.element.repeated(*value).starts_with(bytes);
        self.elements()
            .map(|bytes| (0..5).map(f64::from).find(|value| is(value, bytes)).unwrap())
            .collect()
    }

    pub fn source(&self) -> Source<'_, &[u8]> {
        Source {
            memory: &self.buffer[self.skipped..],
            element: self.element,
            offset: self.offset,
            strides: &self.strides,
        }
    }

    pub(super) fn position(&self, index: &[usize], strides: &[isize]) -> usize {
        self.offset.strict_add_signed(
            index.iter().zip(strides).map(|(&at, stride)| at as isize * stride).sum(),
        )
    }
}

/// The regions that write a shape operation's output anew.
pub(crate) fn assembled<'a, M: Memory>(
    plan: &ShapeOp,
    element: Element,
    fill: M,
    source: impl Fn(usize) -> Option<Source<'a, M>>,
) -> Result<CopyPlan<M>, LayoutError> {
    let shape = plan.output_shape(0);
    let strides = &dense_strides(&shape);
    CopyPlan::new(
        plan,
        0,
        source,
        Destination { element, shape: &shape, strides, mode: WriteMode::Fresh, fill },
    )
}

pub(crate) const ZEROS: &[u8] = &[0; 8];

/// Where a piece of a join, a write or a dense copy goes.
fn window(plan: &ShapeOp, piece: usize) -> Window {
    match plan {
        ShapeOp::Dense(shape) => Window::slab(shape, 0, 0..shape[0]),
        _ => plan.adjoint().window(piece).unwrap(),
    }
}

/// Pieces to join, and what the join must give.
pub(crate) struct Case {
    pub plan: ShapeOp,
    pub element: Element,
    pub pieces: Vec<Option<Sample>>,
}

pub(crate) const BITS: [Element; 4] =
    [Element::Bits8, Element::Bits16, Element::Bits32, Element::Bits64];

impl Case {
    pub fn random(rng: &mut Rng, element: Element, sources: &[Element]) -> Self {
        let mut shape: Vec<_> = (0..rng.usize(1..6)).map(|_| rng.usize(1..5)).collect();
        for longest in [70, 12] {
            let axis = rng.usize(..shape.len());
            shape[axis] = rng.usize(..longest);
        }
        let axis = rng.usize(..shape.len());
        let plan = match rng.u8(..4) {
            0 => ShapeOp::Dense(shape[..].into()),
            1 => ShapeOp::Join(Partition::each(shape[..].into(), axis)),
            2 => {
                let mut ends: Dims =
                    (0..rng.usize(..5)).map(|_| rng.usize(..=shape[axis])).collect();
                ends.push(shape[axis]);
                ends.sort_unstable();
                ShapeOp::Join(Partition::along(shape[..].into(), axis, ends))
            }
            _ => {
                let range = |_| {
                    Slice::new(
                        rng.isize(0..2),
                        rng.bool().then_some(-1),
                        [1, 1, -1, 2, -3][rng.usize(..5)],
                    )
                };
                let slice =
                    SliceLayerConfig::ranges((0..shape.len()).map(range).collect::<Vec<_>>());
                ShapeOp::Write(
                    slice.try_plan(&[&shape[..]]).unwrap().window(0).unwrap(),
                    ReduceOp::Sum,
                )
            }
        };
        let piece = |piece| {
            let source = sources[rng.usize(..sources.len())];
            let present = rng.u8(..8) > 0 || !matches!(plan, ShapeOp::Join(_));
            present.then(|| Sample::random(rng, source, window(&plan, piece).piece()))
        };
        Self { pieces: (0..plan.adjoint().output_count()).map(piece).collect(), plan, element }
    }

    pub fn copy_plan(&self) -> CopyPlan<&[u8]> {
        assembled(&self.plan, self.element, ZEROS, |at| {
            self.pieces[at].as_ref().map(Sample::source)
        })
        .unwrap()
    }

    /// The output, index by index. `convert` turns a source element into an output element.
    pub fn expected(&self, convert: impl Fn(Element, &[u8], &mut [u8])) -> Vec<u8> {
        let (shape, width) = (self.plan.output_shape(0), self.element.width());
        let mut out = vec![0; shape.iter().product::<usize>() * width];
        for (number, piece) in self.pieces.iter().enumerate() {
            let Some(piece) = piece else { continue };
            let window = window(&self.plan, number);
            let lens: Vec<_> = window.sub_axes().iter().map(|sub_axis| sub_axis.len).collect();
            for (index, steps) in indices(&piece.shape).zip(indices(&lens)) {
                let from = piece.position(&index, &piece.strides) * piece.element.width();
                let mut place = window.starts().to_vec();
                window
                    .sub_axes()
                    .iter()
                    .zip(steps)
                    .for_each(|(sub_axis, at)| place[sub_axis.axis] += at as isize * sub_axis.step);
                let to =
                    place.iter().zip(&shape).fold(0, |flat, (&at, len)| flat * len + at as usize)
                        * width;
                convert(
                    piece.element,
                    &piece.source().memory[from..][..piece.element.width()],
                    &mut out[to..][..width],
                );
            }
        }
        out
    }
}

pub(crate) fn copy(_: Element, from: &[u8], to: &mut [u8]) {
    to.copy_from_slice(from);
}

pub(crate) static BYTES: [u8; 1 << 22] = [0; 1 << 22];

pub(crate) fn f32_source(offset: usize, strides: &[isize]) -> Option<Source<'_, &[u8]>> {
    Some(Source { memory: &BYTES, element: Element::F32, offset, strides })
}

pub(crate) fn dense_copy<'a>(
    shape: &[usize],
    offset: usize,
    strides: &'a [isize],
) -> Region<&'a [u8]> {
    let copy_plan = assembled(&ShapeOp::Dense(shape.into()), Element::F32, ZEROS, |_| {
        f32_source(offset, strides)
    });
    copy_plan.unwrap().regions()[0].clone()
}
