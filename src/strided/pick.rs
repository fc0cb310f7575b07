//! A copy of rows that are picked by index, checked for every index that there could be.

use super::region::{Refusal, Refusal::Unsound, Side, check_reach};
use super::{Axis, Memory, Region, Source, dense_strides};
use crate::plan::{Lookup, PerAxis};

/// For each index of `outer` and each pick, `row` is copied with its source moved by both,
/// into the next [`Region::bytes`] of a dense output. With any pick below `axis.len`, that keeps
/// the promises of a [`Region`]. Strides are in bytes.
#[derive(Debug)]
pub(crate) struct Pick<M> {
    outer: PerAxis<Axis>,
    axis: Axis,
    row: Region<M>,
}

impl<M: Memory> Pick<M> {
    /// Checks a lookup whose table is not empty.
    pub fn new(lookup: &Lookup, table: &Source<'_, M>) -> Result<Self, Refusal> {
        let (element, inner) = (table.element, &lookup.table[lookup.axis + 1..]);
        let axes = || lookup.table.iter().copied().zip(table.strides.iter().copied());
        let side = Side { element, start: table.offset, bytes: table.memory.bytes() };
        check_reach(side, axes()).filter(|()| axes().len() == lookup.table.len()).ok_or(Unsound)?;

        let dst =
            Side { element, start: 0, bytes: inner.iter().product::<usize>() * element.width() };
        let row = axes().skip(lookup.axis + 1).zip(dense_strides(inner));
        let row = row.map(|((len, src), dst)| Axis { len, src, dst });
        let row = Region::new(table.memory, (element, table.offset), dst, row)?.ok_or(Unsound)?;
        let in_bytes = |(len, stride): (usize, isize)| match len {
            1 => Axis::UNIT,
            _ => Axis { len, src: stride * element.width() as isize, dst: 0 },
        };
        let mut outer: PerAxis<Axis> = axes().take(lookup.axis + 1).map(in_bytes).collect();
        let axis = outer.pop().ok_or(Unsound)?;
        outer.retain(|axis| axis.len > 1);
        super::axes::merge(&mut outer);
        Ok(Self { outer, axis, row })
    }

    /// The axes before the picked one.
    pub fn outer(&self) -> &[Axis] {
        &self.outer
    }

    pub fn axis(&self) -> Axis {
        self.axis
    }

    pub fn row(&self) -> &Region<M> {
        &self.row
    }
}
