//! Times the calls between element-wise operations on a GPU, and counts their launches.

use burn::prelude::*;

use crate::seam_cases::{formulas, launches, moves};
use crate::timing::{Bench, contender};

const BATCH: usize = 2;

pub fn run(bench: &mut Bench) {
    for (mode, device) in [("infer", Device::default()), ("train", Device::default().autodiff())] {
        for seam in moves(BATCH, &device).into_iter().chain(formulas(BATCH, &device)) {
            let name = format!("seams/{}_{mode}", seam.name);
            bench.in_turns(&name, ["ours", "stock"], || {
                let steps = seam.steps(&device);
                println!("{name}: {:?} launches", steps.each_ref().map(launches));
                steps.map(contender)
            });
        }
    }
}
