//! The rules that keep the elements in their order and change only the shape.

use alloc::{format, string::String};

use super::axes::{check_axis_list, check_rank, resolve_axes, widen};
use super::{Dims, Len, Move, OneToOne, PerAxis, Rule, checked_size, product, resolve_axis};
use crate::error::Cause;

#[derive(Clone, Debug)]
pub(crate) struct Reshape {
    pub target: PerAxis<isize>,
    pub allow_zero: bool,
}

impl Rule for Reshape {
    fn name(&self) -> &'static str {
        "ReshapeLayer"
    }

    fn settings(&self) -> String {
        let zeros = if self.allow_zero { ", zero allowed" } else { "" };
        format!("shape {:?}{zeros}", self.target)
    }

    fn check(&self) -> Result<(), Cause> {
        check_rank(self.target.len())?;
        check_inferred(self.target.iter())?;
        if self.allow_zero && self.target.contains(&-1) && self.target.contains(&0) {
            return Err(Cause::InvalidTarget { reason: "-1 cannot be inferred beside a real 0" });
        }
        Ok(())
    }
}

/// Checks lengths of which one may be left to infer.
pub(super) fn check_inferred<'a>(
    lens: impl Iterator<Item = &'a isize> + Clone,
) -> Result<(), Cause> {
    let reason = if lens.clone().any(|&len| len < -1) {
        "the only negative length is -1, for the axis to infer"
    } else if lens.filter(|&&len| len == -1).count() > 1 {
        "only one length can be -1"
    } else {
        return Ok(());
    };
    Err(Cause::InvalidTarget { reason })
}

impl OneToOne for Reshape {
    #[inline]
    fn shape<L: Len>(&self, input: &[L]) -> Result<PerAxis<L>, Cause> {
        let keeps = |axis: usize| !self.allow_zero && self.target.get(axis) == Some(&0);
        let mut output = PerAxis::new();
        let mut given = 1usize;
        for (axis, &len) in self.target.iter().enumerate() {
            if keeps(axis) {
                output.push(input[resolve_axis(axis as i64, input.len())?].clone());
            } else {
                // The -1 stands as 1 until it is inferred.
                output.push(len.unsigned_abs().into());
                given = given.saturating_mul(len.unsigned_abs());
            }
        }
        // Kept axes cancel out, so `[0, -1]` also works on an empty batch.
        if let Some(inferred) = self.target.iter().position(|&len| len == -1) {
            let free =
                product((0..input.len()).filter(|&axis| !keeps(axis)).map(|axis| &input[axis]));
            output[inferred] = free.exactly_over(&given.into()).unwrap_or_else(|| free.over(given));
        }
        let elements = product(input);
        if product(&output).agreed(&elements).is_none() {
            checked_size(&L::examples(&output))?;
            return Err(Cause::ElementCount { elements: elements.example() });
        }
        Ok(output)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ExpandDims(pub PerAxis<isize>);

impl Rule for ExpandDims {
    fn name(&self) -> &'static str {
        "ExpandDimsLayer"
    }

    fn settings(&self) -> String {
        format!("axes {:?}", self.0)
    }

    fn check(&self) -> Result<(), Cause> {
        check_axis_list(&self.0, widen)
    }
}

impl OneToOne for ExpandDims {
    fn shape<L: Len>(&self, shape: &[L]) -> Result<PerAxis<L>, Cause> {
        let rank = shape.len() + self.0.len();
        let mut added = resolve_axes(self.0.iter().copied().map(widen), rank)?;
        added.sort_unstable();
        let mut output = L::list(shape);
        for axis in added {
            output.insert(axis, 1.into());
        }
        Ok(output)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Squeeze(pub PerAxis<isize>);

impl Rule for Squeeze {
    fn name(&self) -> &'static str {
        "SqueezeLayer"
    }

    fn settings(&self) -> String {
        format!("axes {:?}", self.0)
    }

    fn check(&self) -> Result<(), Cause> {
        check_axis_list(&self.0, widen)
    }
}

impl OneToOne for Squeeze {
    fn shape<L: Len>(&self, shape: &[L]) -> Result<PerAxis<L>, Cause> {
        let dropped = resolve_axes(self.0.iter().copied().map(widen), shape.len())?;
        if let Some(&axis) = dropped.iter().find(|&&axis| shape[axis].agreed(&1.into()).is_none()) {
            return Err(Cause::NotUnit { axis, len: shape[axis].example() });
        }
        let kept = (0..shape.len()).filter(|axis| !dropped.contains(axis));
        Ok(kept.map(|axis| shape[axis].clone()).collect())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Flatten {
    pub start: isize,
    pub end: isize,
}

impl Rule for Flatten {
    fn name(&self) -> &'static str {
        "FlattenLayer"
    }

    fn settings(&self) -> String {
        format!("axes {} to {}", self.start, self.end)
    }
}

impl OneToOne for Flatten {
    fn shape<L: Len>(&self, shape: &[L]) -> Result<PerAxis<L>, Cause> {
        let start = resolve_axis(widen(self.start), shape.len())?;
        let end = resolve_axis(widen(self.end), shape.len())?;
        if start > end {
            return Err(Cause::BackwardRange { start, end });
        }
        let mut output = L::list(&shape[..start]);
        output.push(product(&shape[start..=end]));
        output.extend(shape[end + 1..].iter().cloned());
        Ok(output)
    }
}

pub(crate) struct Contiguous;

impl Rule for Contiguous {
    fn name(&self) -> &'static str {
        "contiguous"
    }

    fn settings(&self) -> String {
        String::new()
    }
}

impl OneToOne for Contiguous {
    fn shape<L: Len>(&self, shape: &[L]) -> Result<PerAxis<L>, Cause> {
        Ok(L::list(shape))
    }

    fn transform(&self, _: &[usize], output: Dims) -> Result<Move, Cause> {
        Ok(Move::Dense(output))
    }
}
