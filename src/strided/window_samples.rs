//! Random borders and sums with their expected results, for the tests of every kernel.

use alloc::{format, vec, vec::Vec};

use burn::tensor::ops::UnfoldOptions;
use fastrand::Rng;

use super::samples::{Sample, indices};
use super::{CopyPlan, Destination, Element, WriteMode, dense_strides};
use crate::layers::types::*;
use crate::pattern::{Dialect, Recipe};
use crate::plan::{Border, Padding, Plan, ReduceOp, ShapeOp, Window};

/// The window of a pad, a roll, an unfold, an im2col or a repeat.
fn random_window(rng: &mut Rng) -> Window {
    use Padding::*;
    loop {
        let mut shape: Vec<usize> = (0..4).map(|_| rng.usize(1..4)).collect();
        shape[rng.usize(..4)] = rng.usize(1..45);
        let inputs = &[&shape[..]];
        let plan = match rng.u8(..6) {
            0 | 1 => {
                let pairs = (0..rng.usize(1..4)).map(|_| (rng.isize(-1..5), rng.isize(-1..9)));
                let widths = pairs.collect();
                let padding = [Constant(3.0), Reflect, Symmetric, Edge, Circular][rng.usize(..5)];
                PadLayerConfig::new(widths, padding).try_plan(inputs)
            }
            2 => RollLayerConfig::new(vec![rng.isize(-9..9)], vec![rng.isize(0..4), 3])
                .try_plan(inputs),
            3 => UnfoldLayerConfig::new(rng.isize(0..4), rng.usize(1..9), rng.usize(1..5))
                .try_plan(inputs),
            4 => {
                let [kernel, stride, padding, dilation] = [1..4, 1..4, 0..3, 1..3]
                    .map(|range| [rng.usize(range.clone()), rng.usize(range)]);
                let options = UnfoldOptions::new(stride, padding, dilation);
                Unfold4dLayerConfig::new(kernel).with_options(options).try_plan(inputs)
            }
            _ => {
                // Long sums pass the end of a run in f32, and of a chunk.
                let long = [1, 2, 3, 4, 9, 130, 300, 1100][rng.usize(..8)];
                let mut names = ["a", "b", "i", "j"];
                rng.shuffle(&mut names);
                let (pattern, sizes) =
                    (format!("a b -> {}", names.join(" ")), [("i", long), ("j", rng.usize(1..3))]);
                let lens = [rng.usize(1..3), rng.usize(1..if long > 9 { 10 } else { 45 })];
                Recipe::new(Dialect::Repeat, &pattern, sizes).unwrap().try_plan(&[&lens[..]])
            }
        };
        if let Ok(ShapeOp::Read(window)) = plan
            && !window.piece().contains(&0)
        {
            return window;
        }
    }
}

/// The index inside an axis that stands for `at`, found one reflection or turn at a time.
fn shown(window: &Window, axis: usize, mut at: isize) -> Option<isize> {
    let (len, hull) = (window.whole()[axis] as isize, window.hull(axis));
    let (padding, first, last) = match window.border() {
        Some(Border::Pad(padding)) => (padding, hull.start.max(0), hull.end.min(len) - 1),
        _ => (Padding::Circular, 0, len - 1),
    };
    while at < first || at > last {
        let (edge, outward) = if at < first { (first, -1) } else { (last, 1) };
        at = match padding {
            Padding::Constant(_) => return None,
            Padding::Reflect if first < last => 2 * edge - at,
            Padding::Symmetric => 2 * edge - at + outward,
            Padding::Circular => at - outward * (last - first + 1),
            _ => edge,
        };
    }
    Some(at)
}

/// For each element of the piece, the number of the whole's that it shows.
fn origins(window: &Window) -> Vec<Option<usize>> {
    let lens: Vec<usize> = window.sub_axes().iter().map(|sub_axis| sub_axis.len).collect();
    let origin = |steps: crate::plan::Dims| {
        let mut place = window.starts().to_vec();
        window
            .sub_axes()
            .iter()
            .zip(steps)
            .for_each(|(sub_axis, at)| place[sub_axis.axis] += at as isize * sub_axis.step);
        (0..place.len()).try_fold(0, |flat, axis| {
            Some(flat * window.whole()[axis] + shown(window, axis, place[axis])? as usize)
        })
    };
    indices(&lens).map(origin).collect()
}

/// A window that is read, or one that is written with its overlaps combined.
pub(crate) struct WindowCase {
    pub plan: ShapeOp,
    pub input: Sample,
    pub element: Element,
    /// To add, the destination starts with ones.
    pub mode: WriteMode,
    fill: [u8; 8],
}

impl WindowCase {
    /// From one of the `pairs` of input and output, of which those that differ are only summed.
    pub fn random(rng: &mut Rng, pairs: &[(Element, Element)]) -> Self {
        let (window, (from, element)) = (random_window(rng), pairs[rng.usize(..pairs.len())]);
        let only_repeats = window.repeats() > 1;
        let (plan, mode) = match rng.u8(..7) {
            _ if from != element => (ShapeOp::Write(window, ReduceOp::Sum), WriteMode::Fresh),
            0 | 1 => (ShapeOp::Read(window), WriteMode::Fresh),
            2 => (ShapeOp::Write(window, ReduceOp::Sum), WriteMode::Add),
            3 if only_repeats && from.is_float() => {
                (ShapeOp::Write(window, ReduceOp::Mean), WriteMode::Fresh)
            }
            4 if only_repeats => (ShapeOp::Write(window, ReduceOp::Max), WriteMode::Fresh),
            5 if only_repeats => (ShapeOp::Write(window, ReduceOp::Min), WriteMode::Fresh),
            _ => (ShapeOp::Write(window, ReduceOp::Sum), WriteMode::Fresh),
        };
        let input =
            Sample::random(rng, from, &plan.adjoint().output_shape(0)).with_small_values(rng);
        Self { fill: element.repeated(plan.fill()), plan, input, element, mode }
    }

    pub fn copy_plan(&self) -> CopyPlan<&[u8]> {
        let (shape, element, mode) = (&self.plan.output_shape(0), self.element, self.mode);
        let destination = Destination {
            element,
            shape,
            strides: &dense_strides(shape),
            mode,
            fill: &self.fill[..],
        };
        CopyPlan::new(&self.plan, 0, |_| Some(self.input.source()), destination).unwrap()
    }

    /// The output's values, index by index.
    pub fn expected(&self) -> Vec<f64> {
        let values = self.input.small_values();
        let (window, op) = match &self.plan {
            ShapeOp::Write(window, op) => (window, *op),
            read => {
                let shown = |origin: Option<usize>| origin.map_or(read.fill(), |at| values[at]);
                return origins(&read.window(0).unwrap()).into_iter().map(shown).collect();
            }
        };
        let mut terms = vec![Vec::new(); window.whole().iter().product()];
        for (origin, value) in origins(window).into_iter().zip(values) {
            origin.into_iter().for_each(|at| terms[at].push(value));
        }
        let combined = |terms: Vec<f64>| match op {
            ReduceOp::Sum => {
                terms.iter().fold(f64::from(self.mode == WriteMode::Add), |sum, term| sum + term)
            }
            ReduceOp::Mean => terms.iter().sum::<f64>() / terms.len() as f64,
            ReduceOp::Max => terms.into_iter().fold(0.0, f64::max),
            ReduceOp::Min => terms.into_iter().fold(4.0, f64::min),
        };
        terms.into_iter().map(combined).collect()
    }
}

/// Ints wrap around, and halves are rounded from f32.
pub(crate) fn encoded(element: Element, values: impl IntoIterator<Item = f64>) -> Vec<u8> {
    let bytes = |value: f64| match element {
        Element::F64 => element.repeated(value),
        _ if element.is_float() => element.repeated(f64::from(value as f32)),
        _ => (value as i64).to_le_bytes(),
    };
    values.into_iter().flat_map(|value| bytes(value).into_iter().take(element.width())).collect()
}
