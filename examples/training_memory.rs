//! Prints the memory that one training step of each benchmark block takes, beside its weights.

#[path = "../benches/layers/block_models.rs"]
mod block_models;

use allocation_counter::measure;
use burn::prelude::*;
use burn::tensor::DType;

use block_models::{BLOCKS, By, Place};

const BATCH: usize = 4;

fn main() {
    // Idle buffers would count for us, and not for stock Burn, whose allocator keeps its own.
    burn_shape_layers::reuse::set_cap(0);
    let place = Place(Device::flex().autodiff(), DType::F32);
    println!("{:12}{:>16} {:>16}", "MiB", "tape: ours stock", "peak: ours stock");
    for (name, build) in BLOCKS {
        let (shape, block) = build(BATCH, &place);
        let x = place.random(shape).require_grad();
        let [[our_tape, our_peak], [tape, peak]] = [By::Ours, By::Stock].map(|by| {
            let mut loss = None;
            let peak = measure(|| drop(block(&by, x.clone()).backward())).bytes_max;
            let tape = measure(|| loss = Some(block(&by, x.clone()))).bytes_current;
            loss.map(|loss| loss.backward());
            [tape as f64, peak as f64].map(|bytes| bytes / f64::from(1 << 20))
        });
        println!("{name:12}{our_tape:9.1}{tape:7.1}{our_peak:9.1}{peak:7.1}");
    }
}
