//! Gathers and scatters.

use alloc::vec::Vec;

use fastrand::Rng;

use super::super::testing::check;
use super::indices::Indices;
use super::scatter::{InitialValues, scatter};
use super::scatter_operands::ScatterValues;
use super::take::take;
use crate::plan::{Dims, Lookup, Update};
use crate::strided::Element::*;
use crate::strided::GatherPlan;
use crate::strided::samples::{BITS, Sample};
use crate::strided::window_samples::encoded;

/// A table as `[outer, len, inner]`, and positions on its middle axis.
fn random_lookup(rng: &mut Rng) -> ([usize; 3], Vec<usize>) {
    let inner = [1, 2, 3, 8, 15, 16, 33, 70, 1030][rng.usize(..9)];
    let (len, count) = (rng.usize(1..7), rng.usize(1..if inner < 20 { 250 } else { 9 }));
    ([rng.usize(1..4), len, inner], (0..count).map(|_| rng.usize(..len)).collect())
}

#[test]
fn random_takes() {
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let (([outer, len, inner], positions), sides) =
            (random_lookup(rng), [(); 2].map(|()| rng.usize(1..3)));
        let shape = |len: usize| [sides[0], outer, len, sides[1], inner][..].into();
        let lookup =
            Lookup { table: shape(len), axis: 2, rows: shape(positions.len()), along: None };
        let element = BITS[rng.usize(..4)];
        let table = Sample::random(rng, element, &lookup.table);
        let (bytes, row) =
            (table.elements().collect::<Vec<_>>().concat(), sides[1] * inner * element.width());
        let planes = bytes.chunks(len * row);
        let rows =
            planes.flat_map(|plane| positions.iter().map(move |at| &plane[at * row..][..row]));
        let gather_plan = GatherPlan::new(&lookup, &table.source()).unwrap();
        check(rng, None, &rows.collect::<Vec<_>>().concat(), |out, isa, limits| {
            assert!(take(&gather_plan, Indices::of(&positions), out, isa, limits))
        });
    }
}

/// A lookup along an axis, its positions, and for each element of the rows that of the table.
fn random_along(rng: &mut Rng) -> (Lookup, Vec<usize>, Vec<usize>) {
    let (rank, long) = (rng.usize(1..5), [3, 17, 40, 140, 600][rng.usize(..5)]);
    let (axis, mut rows): (_, Dims) =
        (rng.usize(..rank), (0..rank).map(|_| rng.usize(1..5)).collect());
    rows[rng.usize(..rank)] = long;
    let mut thinned = |odds: u8| {
        rows.iter().map(|&len| if rng.u8(..odds) == 0 { 1 } else { len }).collect::<Dims>()
    };
    let (mut table, mut indices) = (thinned(6), thinned(3));
    (table[axis], indices[axis]) = ([1, 3, 7, 90, 700][rng.usize(..5)], rows[axis]);
    let positions: Vec<_> =
        (0..indices.iter().product()).map(|_| rng.usize(..table[axis])).collect();
    let target = |mut number: usize| {
        let mut index = rows.clone();
        index.iter_mut().rev().for_each(|at| (number, *at) = (number / *at, number % *at));
        let flat = |index: &[usize], shape: &[usize]| {
            index.iter().zip(shape).fold(0, |flat, (at, len)| flat * len + at % len)
        };
        index[axis] = positions[flat(&index, &indices)];
        flat(&index, &table)
    };
    let targets = (0..rows.iter().product()).map(target).collect();
    (Lookup { table, axis, rows, along: Some(indices) }, positions, targets)
}

#[test]
fn random_takes_along_an_axis() {
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let ((lookup, positions, targets), element) = (random_along(rng), BITS[rng.usize(..4)]);
        let table = Sample::random(rng, element, &lookup.table);
        let (items, gather_plan) = (
            table.elements().collect::<Vec<_>>(),
            GatherPlan::new(&lookup, &table.source()).unwrap(),
        );
        let rows: Vec<u8> = targets.iter().flat_map(|&at| items[at].to_vec()).collect();
        check(rng, None, &rows, |out, isa, limits| {
            assert!(take(&gather_plan, Indices::of(&positions), out, isa, limits))
        });
    }
}

#[test]
fn random_scatters() {
    for seed in 0..900 {
        let rng = &mut Rng::with_seed(seed);
        let ((lookup, positions, targets), element) =
            (random_along(rng), [F32, F32, F16, BF16, F64, I16, I32, I64][rng.usize(..8)]);
        let (update, start) =
            ([Update::Add, Update::Add, Update::Replace][rng.usize(..3)], rng.u8(..3));
        let mut numbers =
            |count: usize, end: u8| (0..count).map(|_| rng.u8(..end).into()).collect::<Vec<f64>>();
        let (values, mut table) =
            (numbers(targets.len(), 5), numbers(lookup.table.iter().product(), 1 + start));
        let old = encoded(element, table.clone());
        for (&at, value) in targets.iter().zip(&values) {
            table[at] = value + if update == Update::Add { table[at] } else { 0.0 };
        }
        let (values, before) = (
            encoded(element, values),
            [InitialValues::Zeros, InitialValues::Bytes(&old), InitialValues::InPlace]
                [usize::from(start)],
        );
        let work = ScatterValues {
            lookup: &lookup,
            indices: Indices::of(&positions),
            values: &values,
            element,
            update,
            is_bool: false,
        };
        let kernel = |out: &mut [_], isa, limits: &_| {
            // SAFETY: the output is initialised.
            assert!(unsafe { scatter(&work, before, out, isa, limits) }.unwrap())
        };
        check(rng, (start == 2).then(|| old.clone()), &encoded(element, table), kernel);
    }
}
