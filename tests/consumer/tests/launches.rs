//! Under fusion, no call takes more launches than its stock spelling. It is one test, because
//! launches are counted over all threads.
//!
//! A take has one more: Burn fuses its `select` with what follows, but reads out of range unchecked.
//! Its gradient has three more, for totals that do not drift.

#[path = "../../../benches/layers/seam_cases.rs"]
mod seam_cases;

use burn::prelude::*;
use seam_cases::{formulas, launches, moves};

#[test]
fn no_call_takes_more_launches_than_stock_burn() {
    let mut worse = vec![];
    for device in [Device::default(), Device::default().autodiff()] {
        for seam in formulas(2, &device).into_iter().chain(moves(2, &device)) {
            let [ours, stock] = seam.steps(&device).map(launches);
            assert!(ours > 0, "{} launched nothing", seam.name);
            let extra = match seam.name {
                "take" if device.is_autodiff() => 4,
                "take" => 1,
                _ => 0,
            };
            worse.extend((ours > stock + extra).then_some((
                seam.name,
                device.is_autodiff(),
                ours,
                stock,
            )));
        }
    }
    assert_eq!(worse, []);
}
