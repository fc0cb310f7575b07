//! The shapes of a gather or a scatter.

use alloc::vec::Vec;
use core::ops::{Deref, Range};

use super::{Dims, Len, PerAxis, checked_size, per_axis, product, resolve_axis};
use crate::allocation::reserved;
use crate::error::Cause;

/// Each element of `rows` corresponds to one element of `table`. The indices give its position on
/// `axis`.
///
/// An embedding of `[2, 5]` tokens in a `[100, 16]` table has axis 0, rows `[2, 5, 16]` and no
/// `along`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Lookup {
    pub table: Dims,
    pub axis: usize,
    pub rows: Dims,
    /// The indices' shape, if they have the table's axes and broadcast with it on all but `axis`.
    /// Otherwise their axes replace `axis`.
    pub along: Option<Dims>,
}

impl Lookup {
    /// The shape of the rows for a table and indices that have the same axes.
    pub fn shape_along<L: Len>(
        axis: isize,
        inputs: &[impl Deref<Target = [L]>],
    ) -> Result<PerAxis<L>, Cause> {
        let (table, indices): (&[L], &[L]) = (&inputs[0], &inputs[1]);
        let shapes = || [table, indices].map(L::examples);
        if indices.len() != table.len() {
            let [first, shape] = shapes();
            return Err(Cause::RankMismatch { input: 1, shape, first });
        }
        let (axis, mut rows) = (resolve_axis(axis, table.len())?, L::list(indices));
        for at in (0..rows.len()).filter(|&at| at != axis) {
            let mismatch = || Cause::Broadcast { input: 1, shapes: shapes().into() };
            rows[at] = table[at].broadcast(&indices[at]).ok_or_else(mismatch)?;
        }
        Self::check_axis(table, axis, &rows).map(|()| rows)
    }

    /// The lookup that [`Self::shape_along`] describes.
    pub fn along(axis: isize, inputs: &[impl Deref<Target = [usize]>]) -> Result<Self, Cause> {
        let (rows, table) = (Self::shape_along(axis, inputs)?, usize::list(&inputs[0]));
        checked_size(&rows)?;
        let axis = resolve_axis(axis, table.len())?;
        Ok(Self { table, axis, rows, along: Some(usize::list(&inputs[1])) })
    }

    /// Refuses to pick any element from an empty axis.
    pub fn check_axis<L: Len>(table: &[L], axis: usize, rows: &[L]) -> Result<(), Cause> {
        let picks_any = || product(rows).known().is_some_and(|count| count > 0);
        if table[axis].known() == Some(0) && picks_any() {
            let problem = "so every index is out of range".into();
            return Err(Cause::AxisLength { axis, len: 0, problem });
        }
        Ok(())
    }

    /// For each axis of `rows`, its stride in a table with these strides, and in dense indices.
    #[inline]
    pub fn strides(&self, table: &[isize]) -> PerAxis<[isize; 2]> {
        let picked = self.axis..self.axis + self.rows.len() + 1 - self.table.len();
        let (mut strides, mut step) = (per_axis(self.rows.len(), |_| [0; 2]), 1);
        for (at, [in_table, in_indices]) in strides.iter_mut().enumerate().rev() {
            let (len, is_picked) = (self.rows[at], picked.contains(&at));
            if self.along.as_ref().map_or(is_picked, |indices| indices[at] == len) {
                (*in_indices, step) = (step, step * len as isize);
            }
            let table_axis = if at < picked.end { at } else { at + 1 - picked.len() };
            if !is_picked && self.table[table_axis] == len {
                *in_table = table[table_axis];
            }
        }
        strides
    }

    /// Whether values that differ only on this axis of the rows can go to one element of the table.
    /// The lookup is along an axis.
    #[cfg(any(feature = "flex", feature = "_cube"))]
    pub fn collides_on(&self, at: usize) -> bool {
        at == self.axis || self.table[at] != self.rows[at]
    }

    /// How many values can go to one element of the table.
    #[cfg(any(feature = "flex", feature = "_cube"))]
    pub fn max_terms(&self) -> usize {
        match self.along {
            Some(_) => product(
                (0..self.rows.len()).filter(|&at| self.collides_on(at)).map(|at| &self.rows[at]),
            ),
            None => self.sizes().1,
        }
    }

    /// The shape of the table of a lookup along an axis, broadcast with the indices.
    #[cfg(feature = "_cube")]
    pub fn spread_table(&self) -> Dims {
        per_axis(self.rows.len(), |at| if at == self.axis { self.table[at] } else { self.rows[at] })
    }

    /// The same lookup along an axis. One whose indices replace the axis is reshaped to three axes.
    #[cfg(feature = "_cube")]
    pub fn as_along(&self) -> Self {
        if self.along.is_some() {
            return self.clone();
        }
        let (table @ [outer, _, inner], count) = self.sizes();
        let [table, rows, indices] =
            [table, [outer, count, inner], [1, count, 1]].map(|shape| shape[..].into());
        Self { table, axis: 1, rows, along: Some(indices) }
    }

    /// The table's axes but for those at its ends that every index takes whole.
    fn middle(&self) -> Range<usize> {
        let Some(indices) = &self.along else { return self.axis..self.axis + 1 };
        let is_partial = |at: &usize| indices[*at] != 1 || self.table[*at] != self.rows[*at];
        let last = (self.axis..self.table.len()).rfind(is_partial).unwrap_or(self.axis);
        (0..self.axis).find(is_partial).unwrap_or(self.axis)..last + 1
    }

    /// The table as `[outer, len, inner]`, and the `count` of the rows as `[outer, count, inner]`.
    pub fn sizes(&self) -> ([usize; 3], usize) {
        let Range { start, end } = self.middle();
        let table = [&self.table[..start], &self.table[start..end], &self.table[end..]];
        let count = product(&self.rows[start..self.rows.len() + end - self.table.len()]);
        (table.map(product), count)
    }

    /// From the indices' positions on `axis` to the rows' on the middle axis of [`Self::sizes`].
    pub fn flat_positions(&self, positions: Vec<usize>) -> Result<Vec<usize>, Cause> {
        fn visit_offsets(
            axes: &[(usize, [isize; 2])],
            at: [isize; 2],
            visit: &mut impl FnMut([isize; 2]),
        ) {
            let Some((&(len, [table, index]), rest)) = axes.split_first() else { return visit(at) };
            for step in 0..len as isize {
                visit_offsets(rest, [at[0] + step * table, at[1] + step * index], visit);
            }
        }
        let middle = self.middle();
        if middle.len() == 1 {
            return Ok(positions);
        }
        let stride = |at: usize| product(self.table.get(at + 1..middle.end).unwrap_or(&[]));
        let strides = self.strides(&per_axis(self.table.len(), |at| stride(at) as isize));
        let axes: PerAxis<_> = middle.clone().map(|at| (self.rows[at], strides[at])).collect();
        let (mut flat, axis_stride) = (reserved(self.sizes().1)?, stride(self.axis));
        visit_offsets(&axes, [0; 2], &mut |[start, index]| {
            flat.push(start as usize + positions[index as usize] * axis_stride);
        });
        Ok(flat)
    }
}
