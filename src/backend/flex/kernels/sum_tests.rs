//! Borders, sums, takes and puts, on every instruction set and on both sides of every threshold.

use alloc::{vec, vec::Vec};
use core::mem::MaybeUninit;

use fastrand::Rng;

use super::isa::Isa;
use super::schedule::write;
use super::tests::thresholds;
use super::{put::put, take::take};
use crate::backend::flex::tiles::Thresholds;
use crate::plan::Lookup;
use crate::strided::Element::{self, *};
use crate::strided::samples::{BITS, Sample};
use crate::strided::window_samples::{WindowCase, encoded};
use crate::strided::{Mode, Pick};

/// Runs a kernel on an output that holds `before`, or else bytes that no result has.
#[track_caller]
fn check(
    rng: &mut Rng,
    before: Option<Vec<u8>>,
    expected: &[u8],
    kernel: impl Fn(&mut [MaybeUninit<u8>], Isa, &Thresholds),
) {
    const OLD: u8 = 0xa5;
    let (seed, before) = (rng.get_seed(), before.unwrap_or(vec![OLD; expected.len()]));
    for isa in Isa::available() {
        // The output ends with its allocation, so that a memory checker sees an overrun.
        let (skipped, limits) = (rng.usize(..70), thresholds(rng));
        let mut out = vec![MaybeUninit::new(OLD); skipped + expected.len()];
        out[skipped..].write_copy_of_slice(&before);
        kernel(&mut out[skipped..], isa, &limits);
        // SAFETY: every byte was initialised when the vector was made.
        let (guard, written) = unsafe { out.assume_init_ref() }.split_at(skipped);
        assert!(
            written == expected && guard.iter().all(|&byte| byte == OLD),
            "{isa:?}, {limits:?}, seed {seed}"
        );
    }
}

/// An element that is added twice, or not at all, has a wrong value.
#[test]
fn random_borders_and_sums() {
    let same = [F32, F32, F16, BF16, F64, I8, I16, I32, I64].into_iter().chain(BITS);
    let widened = [(F16, F32), (BF16, F32), (Bits8, I32), (I8, I64), (I16, Bits32), (Bits16, I64)];
    let pairs: Vec<(Element, Element)> = same.map(|own| (own, own)).chain(widened).collect();
    for seed in 0..1200 {
        let rng = &mut Rng::with_seed(seed);
        let case = WindowCase::random(rng, &pairs);
        let (assembly, values) = (case.assembly(), case.expected());
        let ones = (case.mode == Mode::Add).then(|| encoded(case.element, vec![1.0; values.len()]));
        // SAFETY: the output is initialised.
        let kernel = |out: &mut [_], isa, limits: &_| unsafe { write(&assembly, out, isa, limits) };
        check(rng, ones, &encoded(case.element, values), kernel);
    }
}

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
        let lookup = Lookup { table: shape(len), axis: 2, rows: shape(positions.len()) };
        let element = BITS[rng.usize(..4)];
        let table = Sample::random(rng, element, &lookup.table);
        let (bytes, row) =
            (table.elements().collect::<Vec<_>>().concat(), sides[1] * inner * element.width());
        let planes = bytes.chunks(len * row);
        let rows =
            planes.flat_map(|plane| positions.iter().map(move |at| &plane[at * row..][..row]));
        let pick = Pick::new(&lookup, &table.source()).unwrap();
        check(rng, None, &rows.collect::<Vec<_>>().concat(), |out, isa, limits| {
            assert!(take(&pick, super::Indices::of(&positions), out, isa, limits))
        });
    }
}

#[test]
fn random_puts() {
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let ((shape @ [outer, len, inner], positions), element) =
            (random_lookup(rng), [F32, F16, BF16, F64][rng.usize(..4)]);
        let values: Vec<f64> =
            (0..outer * positions.len() * inner).map(|_| rng.u8(..5).into()).collect();
        let mut table = vec![0.0; outer * len * inner];
        for (at, value) in values.iter().enumerate() {
            let (plane, row) = (at / inner / positions.len(), at / inner % positions.len());
            table[(plane * len + positions[row]) * inner + at % inner] += value;
        }
        let rows = encoded(element, values);
        check(rng, None, &encoded(element, table), |out, isa, limits| {
            put((&rows, element), shape, &positions, out, isa, limits).unwrap()
        });
    }
}
