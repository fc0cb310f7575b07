//! Under fusion, no call takes more launches than its stock spelling. It is one test, because
//! launches are counted over all threads.
//!
//! A take has one more: Burn fuses its `select` with what follows, but reads out of range unchecked.
//! Its gradient has three more, for totals that do not drift.

#[path = "../../../benches/layers/encoder_steps.rs"]
#[expect(dead_code, reason = "the benchmark's sizes are too large here")]
mod encoder_steps;
#[path = "../../../benches/layers/fusion_cases.rs"]
mod fusion_cases;

use burn::{prelude::*, tensor::DType};
use encoder_steps::EncoderStep;
use fusion_cases::{formulas, launches, shape_ops};

#[test]
fn no_call_takes_more_launches_than_stock_burn() {
    let mut worse = vec![];
    for device in [Device::default(), Device::default().autodiff()] {
        for case in formulas(2, &device).into_iter().chain(shape_ops(2, &device)) {
            let [ours, stock] = case.steps(&device).map(launches);
            assert!(ours > 0, "{} launched nothing", case.name);
            let extra = match case.name {
                "take" if device.is_autodiff() => 4,
                "take" => 1,
                _ => 0,
            };
            worse.extend((ours > stock + extra).then_some((
                case.name,
                device.is_autodiff(),
                ours,
                stock,
            )));
        }
        let encoder = EncoderStep::new([2, 8, 16, 2], DType::F32, &device);
        let [ours, stock] = [true, false].map(|is_fused| {
            let step = || {
                let loss = encoder.loss(is_fused);
                (device.is_autodiff().then(|| loss.backward()), loss)
            };
            // The first step tunes the kernels.
            launches(step);
            launches(step)
        });
        worse.extend((ours > stock).then_some(("encoder", device.is_autodiff(), ours, stock)));
    }
    assert_eq!(worse, []);
}
