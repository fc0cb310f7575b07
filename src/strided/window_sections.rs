//! Cuts each axis of a window into sections, for reading the window and for writing it.
//!
//! A write gathers instead of scattering: each element of the whole collects what falls on it. So
//! no element is written twice, a sum is rounded once, and its order is the same in every run.

use alloc::vec::Vec;
use core::ops::Range;

use super::axes::LenStride;
use super::sections::{AxisSections, Section, SumInput};
use crate::plan::{Border, Padding, PerAxis, Window, greatest_common_divisor};

/// A sub-axis, with its stride in the piece.
#[derive(Clone, Copy)]
struct StridedSubAxis {
    len: isize,
    step: isize,
    stride: isize,
}

impl StridedSubAxis {
    const UNIT: Self = Self { len: 1, step: 1, stride: 0 };
}

/// One axis of the whole, and the sub-axes on it.
struct WindowAxis {
    len: isize,
    stride: isize,
    start: isize,
    sub_axes: PerAxis<StridedSubAxis>,
}

impl WindowAxis {
    fn new(window: &Window, axis: usize, whole: &[isize], piece: &[isize]) -> Self {
        let sub_axes = window.sub_axes_on(axis).map(|(at, sub_axis)| StridedSubAxis {
            len: sub_axis.len as isize,
            step: sub_axis.step,
            stride: piece[at],
        });
        let (len, start) = (window.whole()[axis] as isize, window.starts()[axis]);
        Self { len, stride: whole[axis], start, sub_axes: sub_axes.collect() }
    }

    /// Its two sub-axes at most, the longer first.
    fn pair(&self) -> (StridedSubAxis, StridedSubAxis) {
        assert!(self.sub_axes.len() <= 2, "more than two sub-axes on an axis must nest");
        let [a, b] =
            [0, 1].map(|at| self.sub_axes.get(at).copied().unwrap_or(StridedSubAxis::UNIT));
        if a.len < b.len { (b, a) } else { (a, b) }
    }

    fn in_piece(&self) -> PerAxis<LenStride> {
        self.sub_axes.iter().map(|sub_axis| (sub_axis.len as usize, sub_axis.stride)).collect()
    }

    fn in_whole(&self) -> PerAxis<LenStride> {
        self.sub_axes
            .iter()
            .map(|sub_axis| (sub_axis.len as usize, sub_axis.step * self.stride))
            .collect()
    }

    /// Indices of the whole, as a section.
    fn section(&self, range: Range<isize>, terms: impl IntoIterator<Item = SumInput>) -> Section {
        Section::new(range.start * self.stride, &[(range.len(), self.stride)], terms)
    }
}

fn strides(axes: &[LenStride]) -> PerAxis<isize> {
    axes.iter().map(|&(_, stride)| stride).collect()
}

/// The sub-axes that repeat, with their strides in the piece.
fn repeats(window: &Window, piece: &[isize]) -> impl Iterator<Item = LenStride> {
    let sub_axes = window.sub_axes().iter().zip(piece);
    sub_axes
        .filter(|(sub_axis, _)| sub_axis.step == 0)
        .map(|(sub_axis, &stride)| (sub_axis.len, stride))
}

const ONCE: LenStride = (1, 0);

/// The sections of each axis of a piece that is not empty. `piece` has a stride for each sub-axis.
pub(super) fn reading(window: &Window, whole: &[isize], piece: &[isize]) -> Vec<AxisSections> {
    let along = |axis| {
        let window_axis = WindowAxis::new(window, axis, whole, piece);
        let mut axis_sections = AxisSections::over(&window_axis.in_piece());
        if window.is_inside(axis) {
            let term = SumInput::new(
                window_axis.start * window_axis.stride,
                &strides(&window_axis.in_whole()),
                ONCE,
            );
            axis_sections.push(Section::new(0, &window_axis.in_piece(), [term]));
        } else if let Some(segments) = segments(window, &window_axis) {
            let piece_stride = window_axis.sub_axes[0].stride;
            for Segment { at, first, direction, len, repeats, period } in segments {
                let term = SumInput::new(
                    first * window_axis.stride,
                    &[0, direction * window_axis.stride],
                    ONCE,
                );
                let axes =
                    [(repeats as usize, period * piece_stride), (len as usize, piece_stride)];
                axis_sections.push(Section::new(at * piece_stride, &axes, [term]));
            }
        } else {
            read_clipped(&window_axis, &mut axis_sections);
        }
        axis_sections
    };
    let repeated = repeats(window, piece).map(|axis| {
        let mut axis_sections = AxisSections::over(&[axis]);
        axis_sections.push(Section::new(0, &[axis], [SumInput::new(0, &[0], ONCE)]));
        axis_sections
    });
    (0..whole.len()).map(along).chain(repeated).collect()
}

/// Neighbouring steps of the shorter sub-axis share sections while the longer is clipped alike.
fn read_clipped(window_axis: &WindowAxis, axis_sections: &mut AxisSections) {
    let (long, short) = window_axis.pair();
    let inside = |step: isize| {
        let reaching =
            |index: isize| -(window_axis.start + step * short.step - index).div_euclid(long.step);
        [0, window_axis.len].map(|index| reaching(index).clamp(0, long.len))
    };
    let mut first = 0;
    while first < short.len {
        let [low, high] = inside(first);
        let count = (first..short.len).take_while(|&step| inside(step) == [low, high]).count();
        let section = |range: Range<isize>, term: Option<SumInput>| {
            let dst = first * short.stride + range.start * long.stride;
            Section::new(dst, &[(count, short.stride), (range.len(), long.stride)], term)
        };
        axis_sections.push(section(0..low, None));
        if low < high {
            let src =
                (window_axis.start + first * short.step + low * long.step) * window_axis.stride;
            let strides = [short.step, long.step].map(|step| step.wrapping_mul(window_axis.stride));
            axis_sections.push(section(low..high, Some(SumInput::new(src, &strides, ONCE))));
        }
        axis_sections.push(section(high..long.len, None));
        first += count as isize;
    }
}

/// `len` elements of the piece from `at` on, which show the whole from `first` on in some
/// direction; and the same again every `period` elements.
#[derive(Clone, Copy)]
struct Segment {
    at: isize,
    first: isize,
    direction: isize,
    len: isize,
    repeats: isize,
    period: isize,
}

/// The segments of an axis whose sub-axis goes past its ends, unless the border is a constant.
fn segments(window: &Window, window_axis: &WindowAxis) -> Option<Vec<Segment>> {
    let total = window_axis.sub_axes.first()?.len;
    let (padding, kept) = match window.border()? {
        Border::Pad(Padding::Constant(_)) => return None,
        Border::Pad(padding) => {
            (padding, window_axis.start.max(0)..window_axis.len.min(window_axis.start + total))
        }
        Border::Wrap => (Padding::Circular, 0..window_axis.len),
    };
    let (len, last) = (kept.len() as isize, kept.end - 1);
    // Where the piece shows the first kept element.
    let origin = kept.start - window_axis.start;
    let forward =
        Segment { at: origin, first: kept.start, direction: 1, len, repeats: 1, period: 0 };
    let (back_from, back_len) = match padding {
        Padding::Circular if len > 1 => (0, 0),
        Padding::Symmetric if len > 1 => (last, len),
        Padding::Reflect if len > 1 => (last - 1, len - 2),
        _ => {
            let edge =
                |at, first, repeats| Segment { at, first, len: 1, repeats, period: 1, ..forward };
            let after = origin + len;
            let all = [edge(0, kept.start, origin), forward, edge(after, last, total - after)];
            return Some(all.into_iter().filter(|segment| segment.repeats > 0).collect());
        }
    };
    let backward =
        Segment { at: origin + len, first: back_from, direction: -1, len: back_len, ..forward };
    let (period, mut segments) = (len + back_len, Vec::new());
    for Segment { at, first, direction, len, .. } in [forward, backward] {
        let mut at = (at + len - 1).rem_euclid(period) - (len - 1);
        while at < total && len > 0 {
            let (low, high) = (at.max(0), total.min(at + len));
            let repeats = if high - low == len { (total - high) / period + 1 } else { 1 };
            let first = first + (low - at) * direction;
            segments.push(Segment { at: low, first, direction, len: high - low, repeats, period });
            at += repeats * period;
        }
    }
    Some(segments)
}

/// The sections of each axis of the whole, for a piece that is not empty. `piece` has a stride for
/// each sub-axis.
pub(super) fn writing(window: &Window, whole: &[isize], piece: &[isize]) -> Vec<AxisSections> {
    let along = |axis| {
        let window_axis = WindowAxis::new(window, axis, whole, piece);
        let mut axis_sections =
            AxisSections::over(&[(window_axis.len as usize, window_axis.stride)]);
        if let Some(range) = window.nested_range(axis) {
            let term = SumInput::new(0, &strides(&window_axis.in_piece()), ONCE);
            axis_sections.push(Section::new(
                window_axis.start * window_axis.stride,
                &window_axis.in_whole(),
                [term],
            ));
            axis_sections.push(window_axis.section(0..range.start as isize, []));
            axis_sections.push(window_axis.section(range.end as isize..window_axis.len, []));
        } else if let Some(segments) = segments(window, &window_axis) {
            write_segments(&window_axis, &segments, &mut axis_sections);
        } else {
            write_sliding(&window_axis, &mut axis_sections);
        }
        axis_sections
    };
    let repeated = repeats(window, piece).map(|addends| {
        let mut axis_sections = AxisSections::over(&[]);
        axis_sections.push(Section::new(0, &[], [SumInput::new(0, &[], addends)]));
        axis_sections
    });
    (0..whole.len()).map(along).chain(repeated).collect()
}

/// The ranges between neighbouring cuts of `0..end`.
fn between(
    cuts: impl IntoIterator<Item = isize>,
    end: isize,
) -> impl Iterator<Item = Range<isize>> {
    let mut cuts: Vec<_> = cuts.into_iter().map(|cut| cut.clamp(0, end)).chain([0, end]).collect();
    cuts.sort_unstable();
    cuts.dedup();
    (1..cuts.len()).map(move |at| cuts[at - 1]..cuts[at])
}

fn write_segments(
    window_axis: &WindowAxis,
    segments: &[Segment],
    axis_sections: &mut AxisSections,
) {
    let shown = |&Segment { first, direction, len, .. }: &Segment| match direction {
        1 => [first, first + len],
        _ => [first + 1 - len, first + 1],
    };
    let piece_stride = window_axis.sub_axes[0].stride;
    for range in between(segments.iter().flat_map(shown), window_axis.len) {
        let covers =
            |segment: &&Segment| (shown(segment)[0]..shown(segment)[1]).contains(&range.start);
        let term = |&Segment { at, first, direction, repeats, period, .. }: &Segment| {
            let src = (at + (range.start - first) * direction) * piece_stride;
            SumInput::new(
                src,
                &[direction * piece_stride],
                (repeats as usize, period * piece_stride),
            )
        };
        axis_sections
            .push(window_axis.section(range.clone(), segments.iter().filter(covers).map(term)));
    }
}

/// The adjoint of a kernel that slides along the axis. The index `remainder + turn * slide.step` adds up
/// every `hop`th index of the kernel, each from a window that lies `lag` before the previous one.
fn write_sliding(window_axis: &WindowAxis, axis_sections: &mut AxisSections) {
    let (mut slide, mut kernel) = window_axis.pair();
    let sections = |slide: StridedSubAxis, kernel: StridedSubAxis| {
        kernel.len / if kernel.step == 1 { slide.step.abs() } else { 1 }
    };
    if kernel.len > 1 && sections(kernel, slide) < sections(slide, kernel) {
        (slide, kernel) = (kernel, slide);
    }
    let (mut start, mut origin) = (window_axis.start, 0);
    if slide.step < 0 {
        (start, origin) = (start + (slide.len - 1) * slide.step, (slide.len - 1) * slide.stride);
        (slide.step, slide.stride) = (-slide.step, -slide.stride);
    }
    let common = greatest_common_divisor(slide.step, kernel.step);
    let (hop, lag) = (slide.step / common, kernel.step / common);
    let remainder =
        |kernel_index: isize| (start + kernel_index * kernel.step).rem_euclid(slide.step);
    // Between these, neighbouring remainders collect neighbouring indices of the kernel.
    let cuts: Vec<_> = match kernel.step {
        1 => [remainder(0), remainder(kernel.len)].into(),
        _ => (0..kernel.len.min(hop))
            .flat_map(|kernel_index| [remainder(kernel_index), remainder(kernel_index) + 1])
            .collect(),
    };
    for remainders in between(cuts.into_iter().chain([window_axis.len % slide.step]), slide.step) {
        let turns = -(remainders.start - window_axis.len).div_euclid(slide.step);
        let section = |turns: Range<isize>, term: Option<SumInput>| {
            let dst = (remainders.start + turns.start * slide.step) * window_axis.stride;
            let turn_stride = slide.step.wrapping_mul(window_axis.stride);
            Section::new(
                dst,
                &[(turns.len(), turn_stride), (remainders.len(), window_axis.stride)],
                term,
            )
        };
        let first_kernel_index = match kernel.step {
            1 => Some((remainders.start - start).rem_euclid(slide.step))
                .filter(|&kernel_index| kernel_index < kernel.len),
            _ => (0..kernel.len.min(hop))
                .find(|&kernel_index| remainder(kernel_index) == remainders.start),
        };
        let Some(first_kernel_index) = first_kernel_index else {
            axis_sections.push(section(0..turns, None));
            continue;
        };
        let addends = (kernel.len - first_kernel_index + hop - 1) / hop;
        let first_turn = (start + first_kernel_index * kernel.step - remainders.start) / slide.step;
        let entries = (0..addends).map(|addend| first_turn + addend * lag);
        for turns in between(entries.flat_map(|entry| [entry, entry + slide.len]), turns.max(0)) {
            let position = turns.start - first_turn;
            let low = ((position - slide.len).div_euclid(lag) + 1).max(0);
            let high = (position.div_euclid(lag) + 1).min(addends);
            let term = (low < high).then(|| {
                let src = (position - low * lag) * slide.stride
                    + (first_kernel_index + low * hop) * kernel.stride;
                let addend_stride =
                    hop.wrapping_mul(kernel.stride).wrapping_sub(lag.wrapping_mul(slide.stride));
                SumInput::new(
                    origin + src,
                    &[slide.stride, kernel.stride],
                    ((high - low) as usize, addend_stride),
                )
            });
            axis_sections.push(section(turns, term));
        }
    }
}
