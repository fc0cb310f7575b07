//! The rules that read past a tensor's ends.

use alloc::{format, string::String, vec::Vec};

use burn::tensor::DType;

use super::axes::{check_positive, widen};
use super::{Border, Dims, Len, Move, OneToOne, PerAxis, Rule, Walk, Window};
use super::{check_limit, resolve_axis};
use crate::error::Cause;
use crate::limits::{MAX_PADDED_AXES, MAX_RANK};

/// What a pad puts beyond a tensor's ends. The examples pad `1 2 3` by 2 on each side.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Padding {
    /// `0 0 1 2 3 0 0`. Ints must hold it exactly, and for bools all but 0 is true.
    Constant(f64),
    /// `3 2 1 2 3 2 1`: a mirror image about the first and the last element.
    Reflect,
    /// `2 1 1 2 3 3 2`: a mirror image that repeats them.
    Symmetric,
    /// `1 1 1 2 3 3 3`, which PyTorch calls `replicate`.
    Edge,
    /// `2 3 1 2 3 1 2`, which NumPy calls `wrap`.
    Circular,
}

/// One entry for each of the last axes.
#[derive(Clone, Debug)]
pub(crate) enum Widths {
    /// Before and after.
    Given(PerAxis<(isize, isize)>),
    /// As much after as makes the length a multiple of this.
    ToMultiple(Dims),
}

#[derive(Clone, Debug)]
pub(crate) struct Pad {
    pub widths: Widths,
    pub padding: Padding,
}

impl Pad {
    fn count(&self) -> usize {
        match &self.widths {
            Widths::Given(pairs) => pairs.len(),
            Widths::ToMultiple(multiples) => multiples.len(),
        }
    }

    fn padded<L: Len>(&self, len: &L, (before, after): (isize, isize)) -> Result<L, &'static str> {
        let [grown, cropped] = [1, -1].map(|sign| {
            let widths = [before, after].into_iter().filter(|width| width.signum() == sign);
            L::from(widths.map(isize::unsigned_abs).fold(0, usize::saturating_add))
        });
        let too_short = "which is less than the widths crop";
        if matches!(self.padding, Padding::Constant(_)) {
            return len.plus(&grown).checked_minus(&cropped).ok_or(too_short);
        }
        let kept = len.checked_minus(&cropped).ok_or(too_short)?;
        if kept.known() == Some(0) && grown.known() != Some(0) {
            return Err("so nothing is left to repeat; only a constant can pad an empty axis");
        }
        Ok(kept.plus(&grown))
    }
}

impl Rule for Pad {
    fn name(&self) -> &'static str {
        "PadLayer"
    }

    fn settings(&self) -> String {
        match &self.widths {
            Widths::Given(pairs) => format!("widths {pairs:?}, {:?}", self.padding),
            Widths::ToMultiple(sizes) => format!("to multiples of {sizes:?}, {:?}", self.padding),
        }
    }

    fn check(&self) -> Result<(), Cause> {
        check_limit("the number of axes", self.count(), MAX_RANK)?;
        let padded = match &self.widths {
            Widths::Given(pairs) => pairs.iter().filter(|pair| pair.0 > 0 || pair.1 > 0).count(),
            Widths::ToMultiple(multiples) => {
                check_positive("multiple", multiples)?;
                multiples.iter().filter(|&&multiple| multiple > 1).count()
            }
        };
        check_limit("the number of padded axes", padded, MAX_PADDED_AXES)
    }

    fn check_dtype(&self, dtype: DType) -> Result<(), Cause> {
        let Padding::Constant(value) = self.padding else { return Ok(()) };
        let values = (1u128 << (8 * dtype.size())) as f64;
        let lowest = if dtype.is_int() { -values / 2.0 } else { 0.0 };
        let fits = (lowest..lowest + values).contains(&value) && value % 1.0 == 0.0;
        if (dtype.is_int() || dtype.is_uint()) && !fits {
            return Err(Cause::unsupported(dtype, "it cannot hold the padding's constant exactly"));
        }
        Ok(())
    }
}

impl OneToOne for Pad {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        check_limit("the number of axes to pad", self.count(), input.len())?;
        let mut output = L::list(input);
        for (entry, axis) in (input.len() - self.count()..input.len()).enumerate() {
            let len = &input[axis];
            output[axis] = match &self.widths {
                Widths::Given(pairs) => self.padded(len, pairs[entry]).map_err(|problem| {
                    Cause::AxisLength { axis, len: len.example(), problem: problem.into() }
                })?,
                Widths::ToMultiple(sizes) => {
                    len.over_rounding_up(sizes[entry]).times(&sizes[entry].into())
                }
            };
        }
        Ok(output)
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<Move, Cause> {
        let mut starts = PerAxis::from_elem(0, input.len());
        if let Widths::Given(pairs) = &self.widths {
            let axes = starts.iter_mut().zip(input).zip(&output).rev();
            for (((start, &len), &padded), (before, _)) in axes.zip(pairs.iter().rev()) {
                // Further out, the window would show the same constants.
                *start = before.saturating_neg().clamp(-(padded as isize), len as isize);
            }
        }
        Ok(shifted(input, output, starts, Border::Pad(self.padding)))
    }
}

fn shifted(input: &[usize], output: Dims, starts: PerAxis<isize>, border: Border) -> Move {
    let walks = output.iter().enumerate().map(|(axis, &len)| Walk { len, axis, step: 1 });
    Move::read(Window::new(input, output.clone(), starts, walks, Some(border)))
}

#[derive(Clone, Debug)]
pub(crate) struct Roll {
    pub shifts: Vec<isize>,
    pub axes: Vec<isize>,
}

impl Rule for Roll {
    fn name(&self) -> &'static str {
        "RollLayer"
    }

    fn settings(&self) -> String {
        format!("shifts {:?}, axes {:?}", self.shifts, self.axes)
    }

    fn check(&self) -> Result<(), Cause> {
        let (found, expected) = (self.shifts.len(), self.axes.len());
        // As in NumPy, a list of one goes with every entry of the other.
        if found != expected && (found.min(expected) != 1) {
            return Err(Cause::Count { what: "shifts", found, expected });
        }
        Ok(())
    }
}

impl OneToOne for Roll {
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        self.axes.iter().try_for_each(|&axis| resolve_axis(widen(axis), input.len()).map(drop))?;
        Ok(L::list(input))
    }

    fn transform(&self, input: &[usize], output: Dims) -> Result<Move, Cause> {
        let mut starts = PerAxis::from_elem(0, input.len());
        let pairs = self.shifts.iter().cycle().zip(self.axes.iter().cycle());
        for (shift, &axis) in pairs.take(self.shifts.len().max(self.axes.len())) {
            let axis = resolve_axis(widen(axis), input.len())?;
            let len = input[axis].max(1) as isize;
            starts[axis] = (starts[axis] - shift % len).rem_euclid(len);
        }
        let rolled = starts.iter().filter(|&&start| start != 0).count();
        check_limit("the number of rolled axes", rolled, MAX_PADDED_AXES)?;
        Ok(shifted(input, output, starts, Border::Wrap))
    }
}
