//! The rules that cut one tensor into pieces.

use alloc::{format, string::String, vec::Vec};
use serde::{Deserialize, Serialize};

use super::axes::{check_rank, widen};
use super::{Dims, OneToMany, Partition, Rule, check_limit, resolve_axis};
use crate::error::Cause;
use crate::limits::MAX_PIECES;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Pieces {
    Sizes(Vec<usize>),
    Chunks(usize),
    Balanced(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Split {
    pub axis: isize,
    pub pieces: Pieces,
}

impl Rule for Split {
    fn name(&self) -> &'static str {
        "SplitLayer"
    }

    fn settings(&self) -> String {
        match &self.pieces {
            Pieces::Sizes(sizes) => format!("axis {}, sizes {sizes:?}", self.axis),
            Pieces::Chunks(count) => format!("axis {}, {count} chunks", self.axis),
            Pieces::Balanced(count) => format!("axis {}, {count} balanced", self.axis),
        }
    }

    fn check(&self) -> Result<(), Cause> {
        let count = match &self.pieces {
            Pieces::Sizes(sizes) => sizes.len(),
            Pieces::Chunks(count) | Pieces::Balanced(count) => *count,
        };
        if count == 0 {
            return Err(Cause::NoPieces);
        }
        check_limit("the number of pieces", count, MAX_PIECES)
    }
}

impl OneToMany for Split {
    fn partition(&self, shape: &[usize]) -> Result<Partition, Cause> {
        let axis = resolve_axis(widen(self.axis), shape.len())?;
        let len = shape[axis];
        let ends: Dims = match self.pieces {
            Pieces::Sizes(ref sizes) => {
                let total = sizes.iter().map(|&size| size as u128).sum();
                if total != len as u128 {
                    return Err(Cause::SizesMismatch { axis, total, len });
                }
                let running = sizes.iter().scan(0, |end, size| {
                    *end += size;
                    Some(*end)
                });
                running.collect()
            }
            Pieces::Chunks(count) => {
                let size = len.div_ceil(count);
                (1..=count).map(|done| (done * size).min(len)).collect()
            }
            Pieces::Balanced(count) => {
                let (size, longer) = (len / count, len % count);
                (1..=count).map(|done| done * size + done.min(longer)).collect()
            }
        };
        Ok(Partition::along(shape, axis, ends))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Unstack(pub isize);

impl Rule for Unstack {
    fn name(&self) -> &'static str {
        "UnstackLayer"
    }

    fn settings(&self) -> String {
        format!("axis {}", self.0)
    }
}

impl OneToMany for Unstack {
    fn partition(&self, shape: &[usize]) -> Result<Partition, Cause> {
        let axis = resolve_axis(widen(self.0), shape.len())?;
        check_rank(shape.len() - 1)?;
        check_limit("the number of pieces", shape[axis], MAX_PIECES)?;
        Ok(Partition::each(shape, axis))
    }
}
