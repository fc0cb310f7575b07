//! Random copies with their expected results, for the tests of every kernel.

use alloc::{vec, vec::Vec};

use fastrand::Rng;

use super::{Assembly, Element, Source};
use crate::plan::{Bounds, Dims, OneToOne, Partition, Slice, Step};

/// Every index of a shape, in row-major order.
pub(super) fn indices(shape: &[usize]) -> impl Iterator<Item = Dims> {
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

/// Pieces to join, and what the join must give.
pub(crate) struct Case {
    pub partition: Partition,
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
        let partition = match rng.u8(..4) {
            0 => Partition::whole(&shape),
            1 => Partition::each(&shape, axis),
            2 => {
                let mut ends: Dims =
                    (0..rng.usize(..5)).map(|_| rng.usize(..=shape[axis])).collect();
                ends.push(shape[axis]);
                ends.sort_unstable();
                Partition::along(&shape, axis, ends)
            }
            _ => {
                let bounds = |_| Bounds {
                    start: rng.i64(0..2),
                    end: rng.bool().then_some(-1),
                    step: [1, 1, -1, 2, -3][rng.usize(..5)],
                };
                let plan =
                    Slice::Ranges((0..shape.len()).map(bounds).collect()).plan(&shape).unwrap();
                let Step::Cut(window) = plan.step else { panic!("a slice is a cut") };
                window
            }
        };
        let piece = |piece| {
            let source = sources[rng.usize(..sources.len())];
            (rng.u8(..8) > 0).then(|| Sample::random(rng, source, &partition.piece_shape(piece)))
        };
        Self { pieces: (0..partition.count()).map(piece).collect(), partition, element }
    }

    pub fn assembly(&self) -> Assembly<&[u8]> {
        let sources = self.pieces.iter().map(|piece| piece.as_ref().map(Sample::source));
        Assembly::new(&self.partition, self.element, sources).unwrap()
    }

    /// The output, index by index. `convert` turns a source element into an output element.
    pub fn expected(&self, convert: impl Fn(Element, &[u8], &mut [u8])) -> Vec<u8> {
        let (shape, width) = (self.partition.shape(), self.element.width());
        let mut out = vec![0; shape.iter().product::<usize>() * width];
        for (number, piece) in self.pieces.iter().enumerate() {
            let Some(piece) = piece else { continue };
            for mut index in indices(&piece.shape) {
                let from = piece.position(&index, &piece.strides) * piece.element.width();
                if let Some(axis) = self.partition.dropped_axis() {
                    index.insert(axis, 0);
                }
                let places = self.partition.spans(number).zip(index);
                let places =
                    places.map(|(span, at)| span.first.strict_add_signed(at as isize * span.step));
                let to = places.zip(shape).fold(0, |flat, (at, len)| flat * len + at) * width;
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
