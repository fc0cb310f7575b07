//! The Slice rule, in Burn's and in ONNX's convention.

use alloc::{format, string::String, vec::Vec};
use serde::{Deserialize, Serialize};

use super::axes::{check_axis_list, resolve_axes};
use super::{OneToOne, Partition, PerAxis, Rule, Span, Step, Transform, check_limit, resolve_axis};
use crate::error::Cause;
use crate::limits::MAX_RANK;

/// One of Burn's ranges: a negative step walks `start..end` down from its last index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Bounds {
    pub start: i64,
    pub end: Option<i64>,
    pub step: i64,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { start: 0, end: None, step: 1 }
    }
}

/// ONNX's four lists. Empty `axes` means the first axes, and empty `steps` means steps of 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OnnxBounds {
    pub starts: Vec<i64>,
    pub ends: Vec<i64>,
    #[serde(default)]
    pub axes: Vec<i64>,
    #[serde(default)]
    pub steps: Vec<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Slice {
    Ranges(PerAxis<Bounds>),
    Onnx(OnnxBounds),
}

/// Counts a negative index from the end, and clamps to `low..=len + low`.
fn clamp_index(index: i64, len: usize, low: i64) -> i64 {
    let len = len as i64;
    (if index < 0 { index + len } else { index }).clamp(low, len + low)
}

/// The indices from `first` that lie less than `distance` away, `step` apart.
fn walk(first: i64, distance: i64, step: i64) -> Span {
    let distance = distance.max(0) as u64;
    let len = if step == 1 { distance } else { distance.div_ceil(step.unsigned_abs()) };
    Span::new(first as usize, len as usize, step as isize)
}

impl Bounds {
    fn span(&self, len: usize) -> Span {
        let start = clamp_index(self.start, len, 0);
        let end = clamp_index(self.end.unwrap_or(i64::MAX), len, 0);
        walk(if self.step.is_negative() { end - 1 } else { start }, end - start, self.step)
    }
}

impl OnnxBounds {
    pub fn new(starts: &[i64], ends: &[i64], axes: &[i64], steps: &[i64]) -> Self {
        Self { starts: starts.into(), ends: ends.into(), axes: axes.into(), steps: steps.into() }
    }

    fn axis(&self, entry: usize) -> i64 {
        self.axes.get(entry).copied().unwrap_or(entry as i64)
    }

    fn span(&self, entry: usize, len: usize) -> Span {
        let step = self.steps.get(entry).copied().unwrap_or(1);
        // Walking down, the bounds may lie one before index 0.
        let low = step.signum().min(0);
        let start = clamp_index(self.starts[entry], len, low);
        let end = clamp_index(self.ends[entry], len, low);
        walk(start, (end - start) * step.signum(), step)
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

impl OneToOne for Slice {
    #[inline]
    fn transform(&self, shape: &[usize]) -> Result<Transform, Cause> {
        let mut spans: PerAxis<Span> = shape.iter().map(|&len| Span::whole(len)).collect();
        match self {
            Self::Ranges(ranges) => {
                for (axis, range) in ranges.iter().enumerate() {
                    spans[axis] = range.span(shape[resolve_axis(axis as i64, shape.len())?]);
                }
            }
            Self::Onnx(bounds) => {
                let named = (0..bounds.starts.len()).map(|entry| bounds.axis(entry));
                for (entry, axis) in resolve_axes(named, shape.len())?.into_iter().enumerate() {
                    spans[axis] = bounds.span(entry, shape[axis]);
                }
            }
        }
        let output = spans.iter().map(|span| span.len).collect();
        Ok(Transform { step: Step::Cut(Partition::window(shape, spans)), output })
    }
}
