//! Prints the memory that one training step of each benchmark model takes, beside its weights.

#[path = "../benches/layers/block_models.rs"]
mod block_models;
#[path = "../benches/layers/encoder_steps.rs"]
mod encoder_steps;

use allocation_counter::measure;
use burn::prelude::*;
use burn::tensor::DType;

use block_models::{BLOCKS, By, Place};
use encoder_steps::{EncoderStep, SIZES};

const BATCH: usize = 4;

/// `loss` takes whether to use this crate.
fn report(name: &str, loss: impl Fn(bool) -> Tensor<1>) {
    let [[our_tape, our_peak], [tape, peak]] = [true, false].map(|is_ours| {
        // The first step initialises the weights.
        drop(loss(is_ours).backward());
        let mut kept: Option<Tensor<1>> = None;
        let peak: u64 = measure(|| drop(loss(is_ours).backward())).bytes_max;
        let tape: i64 = measure(|| kept = Some(loss(is_ours))).bytes_current;
        kept.map(|loss| loss.backward());
        [tape as f64, peak as f64].map(|bytes| bytes / f64::from(1 << 20))
    });
    println!("{name:24}{our_tape:9.1}{tape:7.1}{our_peak:10.1}{peak:7.1}");
}

fn main() {
    // Idle buffers would count for us, and not for stock Burn, whose allocator keeps its own.
    burn_shape_layers::reuse::set_cap(0);
    let place = Place(Device::flex().autodiff(), DType::F32);
    println!("{:24}{:>16} {:>16}", "MiB", "tape: ours stock", "peak: ours stock");
    for (name, build) in BLOCKS {
        let (shape, block) = build(BATCH, &place);
        let x = place.random(shape).require_grad();
        report(name, |is_ours| block(if is_ours { &By::Ours } else { &By::Stock }, x.clone()));
    }
    for size @ [batch, length, width, _] in SIZES {
        for dtype in [DType::F32, DType::F16] {
            let step = EncoderStep::new(size, dtype, &place.0);
            report(&format!("encoder {batch}x{length}x{width} {}", dtype.name()), |is_ours| {
                step.loss(is_ours)
            });
        }
    }
}
