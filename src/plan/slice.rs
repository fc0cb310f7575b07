//! The rules that select evenly spaced indices: Slice, in Burn's and in ONNX's convention,
//! and its two strict forms for one axis.

use alloc::{format, string::String, vec::Vec};

use super::axes::{check_axis_list, resolve_axes, widen};
use super::{Dims, Len, Move, OneToOne, PerAxis, Rule, Span, Window, check_limit, resolve_axis};
use crate::error::Cause;
use crate::limits::MAX_RANK;

/// One of Burn's ranges: a negative step walks `start..end` down from its last index.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub start: i64,
    pub end: Option<i64>,
    pub step: i64,
}

/// ONNX's four lists. Empty `axes` means the first axes, and empty `steps` means steps of 1.
#[derive(Clone, Debug)]
pub(crate) struct OnnxBounds {
    pub starts: Vec<i64>,
    pub ends: Vec<i64>,
    pub axes: Vec<i64>,
    pub steps: Vec<i64>,
}

#[derive(Clone, Debug)]
pub(crate) enum Slice {
    Ranges(PerAxis<Bounds>),
    Onnx(OnnxBounds),
}

fn magnitude(value: i64) -> usize {
    usize::try_from(value.unsigned_abs()).unwrap_or(usize::MAX)
}

/// Counts a negative index from the end, and stops at 0.
#[inline]
fn position<L: Len>(index: i64, len: &L) -> L {
    if index < 0 { len.minus(&magnitude(index).into()) } else { magnitude(index).into() }
}

impl Bounds {
    /// The range that the indices lie in, as its start and its end, and their number.
    #[inline]
    fn select<L: Len>(&self, len: &L) -> (L, L, L) {
        let start = position(self.start, len);
        let end = self.end.map_or_else(|| len.clone(), |end| position(end, len).at_most(len));
        let count = end.minus(&start).over_rounding_up(magnitude(self.step));
        (start, end, count)
    }

    #[inline]
    fn span(&self, len: usize) -> Span {
        let (start, end, count) = self.select(&len);
        Span::new(
            if self.step < 0 { end.saturating_sub(1) } else { start },
            count,
            self.step as isize,
        )
    }
}

impl OnnxBounds {
    pub fn new(starts: &[i64], ends: &[i64], axes: &[i64], steps: &[i64]) -> Self {
        Self { starts: starts.into(), ends: ends.into(), axes: axes.into(), steps: steps.into() }
    }

    fn axis(&self, entry: usize) -> i64 {
        self.axes.get(entry).copied().unwrap_or(entry as i64)
    }

    fn bounds(&self, entry: usize) -> Bounds {
        let (start, end) = (self.starts[entry], self.ends[entry]);
        let step = self.steps.get(entry).copied().unwrap_or(1);
        if step > 0 {
            return Bounds { start, end: Some(end), step };
        }
        // Walking down takes the indices after `end`, up to and with `start`.
        let after = |index: i64| (index != -1).then(|| index.saturating_add(1));
        Bounds { start: after(end).unwrap_or(i64::MAX), end: after(start), step }
    }

    fn check(&self) -> Result<(), Cause> {
        let expected = self.starts.len();
        check_limit("the number of axes", expected, MAX_RANK)?;
        let lists =
            [("ends", &self.ends, false), ("axes", &self.axes, true), ("steps", &self.steps, true)];
        for (what, list, optional) in lists {
            if list.len() != expected && !(optional && list.is_empty()) {
                return Err(Cause::Count { what, found: list.len(), expected });
            }
        }
        check_axis_list(&self.axes, |axis| axis)?;
        match self.steps.iter().position(|&step| step == 0) {
            Some(entry) => Err(Cause::ZeroStep { axis: self.axis(entry) }),
            None => Ok(()),
        }
    }
}

impl Rule for Slice {
    fn name(&self) -> &'static str {
        "SliceLayer"
    }

    fn settings(&self) -> String {
        match self {
            Self::Ranges(ranges) => {
                let typed = |&Bounds { start, end, step }: &Bounds| {
                    let start = if start == 0 { String::new() } else { format!("{start}") };
                    let end = end.map_or(String::new(), |end| format!("{end}"));
                    let step = if step == 1 { String::new() } else { format!(";{step}") };
                    format!("{start}..{end}{step}")
                };
                format!("s![{}]", ranges.iter().map(typed).collect::<Vec<_>>().join(", "))
            }
            Self::Onnx(OnnxBounds { starts, ends, axes, steps }) => {
                format!("starts {starts:?}, ends {ends:?}, axes {axes:?}, steps {steps:?}")
            }
        }
    }

    fn check(&self) -> Result<(), Cause> {
        match self {
            Self::Ranges(ranges) => {
                check_limit("the number of axes", ranges.len(), MAX_RANK)?;
                match ranges.iter().position(|range| range.step == 0) {
                    Some(axis) => Err(Cause::ZeroStep { axis: axis as i64 }),
                    None => Ok(()),
                }
            }
            Self::Onnx(bounds) => bounds.check(),
        }
    }
}

impl Slice {
    #[inline]
    fn each_axis(&self, rank: usize, mut visit: impl FnMut(usize, &Bounds)) -> Result<(), Cause> {
        match self {
            Self::Ranges(ranges) => {
                for (axis, range) in ranges.iter().enumerate() {
                    visit(resolve_axis(axis as i64, rank)?, range);
                }
            }
            Self::Onnx(lists) => {
                let named = (0..lists.starts.len()).map(|entry| lists.axis(entry));
                for (entry, axis) in resolve_axes(named, rank)?.into_iter().enumerate() {
                    visit(axis, &lists.bounds(entry));
                }
            }
        }
        Ok(())
    }
}

impl OneToOne for Slice {
    #[inline]
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        let mut output = L::list(input);
        self.each_axis(input.len(), |axis, bounds| output[axis] = bounds.select(&input[axis]).2)?;
        Ok(output)
    }

    #[inline]
    fn transform(&self, input: &[usize], output: Dims) -> Result<Move, Cause> {
        let mut spans: PerAxis<Span> = input.iter().map(|&len| Span::whole(len)).collect();
        self.each_axis(input.len(), |axis, bounds| spans[axis] = bounds.span(input[axis]))?;
        Ok(Move::Read(Window::of_spans(input, output, &spans)))
    }
}

/// `len` indices from `start`, all of which must exist.
pub(crate) struct Narrow {
    pub axis: isize,
    pub start: isize,
    pub len: usize,
}

impl Narrow {
    /// The axis and the first index.
    fn locate<L: Len>(&self, input: &[L]) -> Result<(usize, L), Cause> {
        let axis = resolve_axis(widen(self.axis), input.len())?;
        let (len, distance) = (&input[axis], self.start.unsigned_abs().into());
        let start = if self.start < 0 { len.checked_minus(&distance) } else { Some(distance) };
        match start.filter(|start| len.checked_minus(&start.plus(&self.len.into())).is_some()) {
            Some(start) => Ok((axis, start)),
            None if self.len == 1 => {
                Err(Cause::IndexOutOfRange { index: self.start as i128, axis, len: len.example() })
            }
            None => Err(Cause::AxisLength {
                axis,
                len: len.example(),
                problem: format!("which has no {} indices from {} on", self.len, self.start),
            }),
        }
    }

    fn window(&self, input: &[usize], output: Dims) -> Result<Move, Cause> {
        let (axis, start) = self.locate(input)?;
        let mut spans: PerAxis<Span> = input.iter().map(|&len| Span::whole(len)).collect();
        spans[axis] = Span::new(start, self.len, 1);
        Ok(Move::Read(Window::of_spans(input, output, &spans)))
    }
}

impl Rule for Narrow {
    fn name(&self) -> &'static str {
        "narrow"
    }

    fn settings(&self) -> String {
        format!("axis {}, start {}, length {}", self.axis, self.start, self.len)
    }
}

impl OneToOne for Narrow {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        let mut output = L::list(input);
        output[self.locate(input)?.0] = self.len.into();
        Ok(output)
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<Move, Cause> {
        self.window(input, output)
    }
}

/// A range of one index, without its axis.
pub(crate) struct Index(pub Narrow);

impl Rule for Index {
    fn name(&self) -> &'static str {
        "index"
    }

    fn settings(&self) -> String {
        format!("axis {}", self.0.axis)
    }
}

impl OneToOne for Index {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        let mut output = L::list(input);
        output.remove(self.0.locate(input)?.0);
        Ok(output)
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<Move, Cause> {
        self.0.window(input, output)
    }
}
