//! Borders and sums.

use alloc::{vec, vec::Vec};

use fastrand::Rng;

use super::super::copy::schedule::write;
use super::super::testing::check;
use crate::strided::Element::{self, *};
use crate::strided::WriteMode;
use crate::strided::samples::BITS;
use crate::strided::window_samples::{WindowCase, encoded};

/// An element that is added twice, or not at all, has a wrong value.
#[test]
fn random_borders_and_sums() {
    let same = [F32, F32, F16, BF16, F64, I8, I16, I32, I64].into_iter().chain(BITS);
    let widened = [(F16, F32), (BF16, F32), (Bits8, I32), (I8, I64), (I16, Bits32), (Bits16, I64)];
    let pairs: Vec<(Element, Element)> =
        same.map(|element| (element, element)).chain(widened).collect();
    for seed in 0..1200 {
        let rng = &mut Rng::with_seed(seed);
        let case = WindowCase::random(rng, &pairs);
        let (copy_plan, values) = (case.copy_plan(), case.expected());
        let ones =
            (case.mode == WriteMode::Add).then(|| encoded(case.element, vec![1.0; values.len()]));
        // SAFETY: the output is initialised.
        let kernel =
            |out: &mut [_], isa, limits: &_| unsafe { write(&copy_plan, out, isa, limits) };
        check(rng, ones, &encoded(case.element, values), kernel);
    }
}
