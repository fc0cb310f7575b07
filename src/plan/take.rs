//! The rule of rows picked by index.

use alloc::{format, string::String, vec, vec::Vec};
use core::ops::Deref;

use super::axes::widen;
use super::{Arity, Len, Lookup, Move, PerAxis, Plan, Rule, checked_size, product, resolve_axis};
use crate::error::Cause;

#[derive(Clone, Debug)]
pub(crate) struct Take(pub isize);

impl Take {
    fn shape<L: Len>(&self, table: &[L], indices: &[L]) -> Result<(PerAxis<L>, usize), Cause> {
        let axis = resolve_axis(widen(self.0), table.len())?;
        if table[axis].known() == Some(0) && product(indices).known().is_some_and(|count| count > 0)
        {
            let problem = "so every index is out of range".into();
            return Err(Cause::AxisLength { axis, len: 0, problem });
        }
        Ok((table[..axis].iter().chain(indices).chain(&table[axis + 1..]).cloned().collect(), axis))
    }
}

impl Rule for Take {
    fn name(&self) -> &'static str {
        "TakeLayer"
    }

    fn settings(&self) -> String {
        format!("axis {}", self.0)
    }
}

impl Plan for Take {
    const ARITY: Arity = Arity::TwoToOne;

    fn shapes<L: Len>(
        &self,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<Option<Vec<PerAxis<L>>>, Cause> {
        Ok(Some(vec![self.shape(&inputs[0], &inputs[1])?.0]))
    }

    fn movement(&self, inputs: &[impl Deref<Target = [usize]>]) -> Result<Move, Cause> {
        let (rows, axis) = self.shape(&inputs[0], &inputs[1])?;
        checked_size(&rows)?;
        Ok(Move::Take(Lookup { table: inputs[0][..].into(), axis, rows }))
    }
}
