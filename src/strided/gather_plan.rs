//! A copy of rows that are picked by index, checked for every index that there could be.

use super::region::{BufferSide, LayoutError, LayoutError::Unsound, check_reach};
use super::{Axis, Memory, Region, Source, dense_strides};
use crate::plan::{Lookup, PerAxis};

/// For each index of `outer_axes`, `row` is copied into the next [`Region::bytes`] of a dense output. Its
/// source is moved by that index, and along `axis` to the position that the indices have there. With
/// any position below `axis.len`, that keeps the promises of a [`Region`]. Strides are in bytes.
#[derive(Debug)]
pub(crate) struct GatherPlan<M> {
    outer_axes: PerAxis<Axis>,
    axis: Axis,
    row: Region<M>,
}

impl<M: Memory> GatherPlan<M> {
    /// Checks a lookup whose table and rows are not empty.
    #[inline]
    pub fn new(lookup: &Lookup, table: &Source<'_, M>) -> Result<Self, LayoutError> {
        let (element, rows, strides) =
            (table.element, &lookup.rows[..], lookup.strides(table.strides));
        let (width, along) =
            (element.width() as isize, (lookup.table[lookup.axis], table.strides[lookup.axis]));
        let side = BufferSide { element, start: table.offset, bytes: table.memory.bytes() };
        let reach = rows.iter().zip(&strides).map(|(&len, &[src, _])| (len, src));
        check_reach(side, reach.chain([along])).ok_or(Unsound)?;

        let indices_vary = |at: &usize| rows[*at] > 1 && strides[*at][1] != 0;
        let first = (0..rows.len()).rfind(indices_vary).map_or(0, |at| at + 1);
        let dst = BufferSide {
            element,
            start: 0,
            bytes: rows[first..].iter().product::<usize>() * element.width(),
        };
        let dense = dense_strides(rows);
        let row = (first..rows.len()).map(|at| Axis {
            len: rows[at],
            src: strides[at][0],
            dst: dense[at],
        });
        let row = Region::new(table.memory, (element, table.offset), dst, row)?.ok_or(Unsound)?;
        let mut outer_axes = PerAxis::new();
        for (&len, &[src, dst]) in rows[..first].iter().zip(&strides).filter(|(len, _)| **len > 1) {
            outer_axes.push(Axis { len, src: src * width, dst });
        }
        super::axes::merge(&mut outer_axes);
        let axis =
            Axis { len: along.0, src: if along.0 > 1 { along.1 * width } else { 0 }, dst: 0 };
        Ok(Self { outer_axes, axis, row })
    }

    /// The output's axes before a row. Their `dst` strides step through the dense indices, in
    /// elements, and the last of those strides is 1.
    pub fn outer_axes(&self) -> &[Axis] {
        &self.outer_axes
    }

    pub fn axis(&self) -> Axis {
        self.axis
    }

    pub fn row(&self) -> &Region<M> {
        &self.row
    }
}
