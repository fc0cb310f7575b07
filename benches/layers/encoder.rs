//! Times `forward_fused` beside `forward` on Burn's `TransformerEncoder`.

use burn::prelude::*;
use burn::tensor::DType::{F16, F32};

use crate::encoder_steps::{EncoderStep, SIZES};
use crate::timing::{Bench, on};

pub fn run(bench: &mut Bench) {
    for size @ [batch, length, width, _] in SIZES {
        for dtype in [F32, F16] {
            let name: String = format!("encoder/{batch}x{length}x{width}_{}", dtype.name());
            bench.in_turns(&format!("{name}_infer"), ["ours", "stock"], || {
                let step = EncoderStep::new(size, dtype, &Device::default());
                let [ours, stock] = [true, false].map(|is_fused| step.output(is_fused).cast(F32));
                assert!(
                    ours.all_close(stock, Some(2e-2), Some(2e-2)),
                    "`forward` has another result"
                );
                [true, false].map(|is_fused| on(&step, move |step| step.output(is_fused)))
            });
            bench.in_turns(&format!("{name}_train"), ["ours", "stock"], || {
                let step = EncoderStep::new(size, dtype, &Device::default().autodiff());
                [true, false].map(|is_fused| on(&step, move |step| step.loss(is_fused).backward()))
            });
        }
    }
}
