//! The rules that keep the elements in their order and change only the shape.

use alloc::{format, string::String};

use super::axes::{check_axis_list, check_rank, resolve_axes, widen};
use super::{Dims, OneToOne, PerAxis, Rule, Transform, checked_size, resolve_axis};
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
        let inferred = self.target.iter().filter(|&&len| len == -1).count();
        let reason = if self.target.iter().any(|&len| len < -1) {
            "the only negative length is -1, for the axis to infer"
        } else if inferred > 1 {
            "only one length can be -1"
        } else if inferred == 1 && self.allow_zero && self.target.contains(&0) {
            "-1 cannot be inferred beside a real 0"
        } else {
            return Ok(());
        };
        Err(Cause::InvalidTarget { reason })
    }
}

impl OneToOne for Reshape {
    #[inline]
    fn transform(&self, shape: &[usize]) -> Result<Transform, Cause> {
        let keeps = |axis: usize| !self.allow_zero && self.target.get(axis) == Some(&0);
        let mut output = Dims::new();
        let mut given = 1usize;
        for (axis, &len) in self.target.iter().enumerate() {
            if keeps(axis) {
                output.push(shape[resolve_axis(axis as i64, shape.len())?]);
            } else {
                // The -1 stands as 1 until it is inferred.
                output.push(len.unsigned_abs());
                given = given.saturating_mul(len.unsigned_abs());
            }
        }
        // Kept axes cancel out, so `[0, -1]` also works on an empty batch.
        if let Some(inferred) = self.target.iter().position(|&len| len == -1) {
            let free = (0..shape.len()).filter(|&axis| !keeps(axis)).map(|axis| shape[axis]);
            output[inferred] = free.product::<usize>() / given;
        }
        let elements = shape.iter().product();
        if checked_size(&output)? != elements {
            return Err(Cause::ElementCount { elements });
        }
        Ok(Transform::reshape(output))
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
    fn transform(&self, shape: &[usize]) -> Result<Transform, Cause> {
        let rank = shape.len() + self.0.len();
        let mut added = resolve_axes(self.0.iter().copied().map(widen), rank)?;
        added.sort_unstable();
        let mut output = Dims::from_slice(shape);
        for axis in added {
            output.insert(axis, 1);
        }
        Ok(Transform::reshape(output))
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
    fn transform(&self, shape: &[usize]) -> Result<Transform, Cause> {
        let dropped = resolve_axes(self.0.iter().copied().map(widen), shape.len())?;
        if let Some(&axis) = dropped.iter().find(|&&axis| shape[axis] != 1) {
            return Err(Cause::NotUnit { axis, len: shape[axis] });
        }
        let kept = (0..shape.len()).filter(|axis| !dropped.contains(axis));
        Ok(Transform::reshape(kept.map(|axis| shape[axis]).collect()))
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
    fn transform(&self, shape: &[usize]) -> Result<Transform, Cause> {
        let start = resolve_axis(widen(self.start), shape.len())?;
        let end = resolve_axis(widen(self.end), shape.len())?;
        if start > end {
            return Err(Cause::BackwardRange { start, end });
        }
        let mut output = Dims::from_slice(&shape[..start]);
        output.push(shape[start..=end].iter().product());
        output.extend_from_slice(&shape[end + 1..]);
        Ok(Transform::reshape(output))
    }
}
