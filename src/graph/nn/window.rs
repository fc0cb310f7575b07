//! The length that a convolution or a pooling gives an axis.

use std::{format, vec::Vec};

use burn::backend::ops::conv::{calculate_conv_output_size_asymmetric, calculate_pool_output_size};
use burn::nn::{PaddingConfig1d, PaddingConfig2d};
use serde::{Deserialize, Serialize};

use super::builtin::Checked;
use crate::graph::symbol::Expr;
use crate::plan::{Len, checked_size};

/// Past this stride, the length that follows from a dynamic axis is left unknown.
const LONGEST_PERIOD: usize = 4096;

/// `Explicit` has (before, after) for each axis.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Margin<Pairs> {
    #[default]
    Valid,
    Same,
    Explicit(Pairs),
}

pub(crate) type Margin1d = Margin<(usize, usize)>;
pub(crate) type Margin2d = Margin<[(usize, usize); 2]>;

impl Margin1d {
    pub fn of(padding: &PaddingConfig1d) -> Self {
        match *padding {
            PaddingConfig1d::Valid => Self::Valid,
            PaddingConfig1d::Same => Self::Same,
            PaddingConfig1d::Explicit(before, after) => Self::Explicit((before, after)),
        }
    }

    pub fn config(&self) -> PaddingConfig1d {
        match *self {
            Self::Valid => PaddingConfig1d::Valid,
            Self::Same => PaddingConfig1d::Same,
            Self::Explicit((before, after)) => PaddingConfig1d::Explicit(before, after),
        }
    }
}

impl Margin2d {
    pub fn of(padding: &PaddingConfig2d) -> Self {
        match *padding {
            PaddingConfig2d::Valid => Self::Valid,
            PaddingConfig2d::Same => Self::Same,
            PaddingConfig2d::Explicit(top, left, bottom, right) => {
                Self::Explicit([(top, bottom), (left, right)])
            }
        }
    }

    pub fn config(&self) -> PaddingConfig2d {
        match *self {
            Self::Valid => PaddingConfig2d::Valid,
            Self::Same => PaddingConfig2d::Same,
            Self::Explicit([(top, bottom), (left, right)]) => {
                PaddingConfig2d::Explicit(top, left, bottom, right)
            }
        }
    }

    fn on(&self, axis: usize) -> Margin1d {
        match self {
            Self::Valid => Margin::Valid,
            Self::Same => Margin::Same,
            Self::Explicit(pairs) => Margin::Explicit(pairs[axis]),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rounding {
    Down,
    UpForMax,
    UpForAverage,
}

impl Rounding {
    pub fn if_ceil(self, ceil_mode: bool) -> Self {
        if ceil_mode { self } else { Self::Down }
    }
}

/// A kernel that slides along one axis.
pub(super) struct SlidingAxis {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    pub margin: Margin1d,
    pub rounding: Rounding,
}

impl SlidingAxis {
    pub fn pair(
        [size, stride, dilation]: [[usize; 2]; 3],
        margin: &Margin2d,
        rounding: Rounding,
    ) -> [Self; 2] {
        [0, 1].map(|at| Self {
            size: size[at],
            stride: stride[at],
            dilation: dilation[at],
            margin: margin.on(at),
            rounding,
        })
    }

    fn extent(&self) -> usize {
        (self.size - 1) * self.dilation + 1
    }

    fn padding(&self, len: usize) -> (usize, usize) {
        match self.margin {
            Margin::Valid => (0, 0),
            Margin::Explicit(pair) => pair,
            // Burn keeps this rule private.
            Margin::Same => {
                let total = (len.div_ceil(self.stride).saturating_sub(1) * self.stride + self.size)
                    .saturating_sub(len);
                (total / 2, total - total / 2)
            }
        }
    }

    /// `even` says that no axis is padded more at one end; otherwise Burn pads ahead of a pooling.
    fn positions(&self, len: usize, even: bool) -> Option<usize> {
        let &Self { size, stride, dilation, rounding, .. } = self;
        let ceil = rounding != Rounding::Down;
        let (before, after) = self.padding(len);
        let slack = if ceil { stride - 1 } else { 0 };
        if len == 0 || len + before + after + slack < self.extent() {
            return None;
        }
        if !ceil {
            return Some(calculate_conv_output_size_asymmetric(
                size,
                stride,
                (before, after),
                dilation,
                len,
            ));
        }
        let (padding, padded) =
            if even && before == after { (before, len) } else { (0, len + before + after) };
        let count = calculate_pool_output_size(size, stride, padding, dilation, padded, true);
        // Burn's layer may then drop one more window, if that starts past the input.
        let drops = rounding == Rounding::UpForMax || !(even && before == after);
        Some(count - usize::from(drops && count.saturating_sub(1) * stride >= len + before))
    }

    /// The positions repeat with the stride, so one period of numbers gives the formula.
    fn formula(&self, len: &Expr, evens: &[bool]) -> Option<Expr> {
        let first = self.extent() + self.stride;
        let period = first..first + (self.stride <= LONGEST_PERIOD).then_some(self.stride)?;
        let samples = period
            .flat_map(|len| evens.iter().map(move |&even| Some((len, self.positions(len, even)?))));
        let samples: Vec<_> = samples.collect::<Option<_>>()?;
        let shift =
            samples.iter().map(|&(len, count)| (count * self.stride) as i64 - len as i64).max()?;
        let fits = |&(len, count): &(usize, usize)| {
            (len as i64 + shift) / self.stride as i64 == count as i64
        };
        let distance = (shift.unsigned_abs() as usize).into();
        let shifted = if shift < 0 { len.checked_minus(&distance)? } else { len.plus(&distance) };
        samples.iter().all(fits).then(|| shifted.over(self.stride))
    }
}

/// Slides the windows over the axes of `[batch, channels, ...]`.
pub(super) fn slide(windows: &[SlidingAxis], shape: &mut [Expr]) -> Checked {
    for window in windows {
        let (before, after) =
            if let Margin::Explicit(pair) = window.margin { pair } else { (0, 0) };
        let steps = [window.size, window.stride, window.dilation];
        if steps.contains(&0)
            || checked_size(&steps).and(checked_size(&[before.max(after)])).is_err()
        {
            return Err("the kernel's size, stride, dilation or padding is 0 or too large".into());
        }
    }
    let is_even = |(window, len): (&SlidingAxis, &Expr)| match (len.known(), &window.margin) {
        (None, Margin::Same) => None,
        (len, _) => Some(window.padding(len.unwrap_or(0))).map(|(before, after)| before == after),
    };
    let even: Option<bool> =
        windows.iter().zip(&shape[2..]).map(is_even).try_fold(true, |all, even| Some(all & even?));
    let evens = [even.unwrap_or(true), even.unwrap_or(false)];
    for (axis, window) in (2..).zip(windows) {
        shape[axis] = match shape[axis]
            .known()
            .map(|len| evens.map(|even| window.positions(len, even)))
        {
            Some([Some(one), Some(other)]) if one == other => one.into(),
            Some([None, None]) => return Err(format!("axis {axis} is shorter than the kernel")),
            Some(_) => Expr::Unknown,
            None => window.formula(&shape[axis], &evens).unwrap_or(Expr::Unknown),
        };
    }
    Ok(())
}
