//! Times the calls between element-wise operations on a GPU, and counts their launches.

use burn::prelude::*;

use crate::fusion_cases::{formulas, launches, shape_ops};
use crate::timing::{Bench, contender};

const BATCH: usize = 2;

pub fn run(bench: &mut Bench) {
    for (mode, device) in [("infer", Device::default()), ("train", Device::default().autodiff())] {
        for case in shape_ops(BATCH, &device).into_iter().chain(formulas(BATCH, &device)) {
            let name = format!("fusion/{}_{mode}", case.name);
            bench.in_turns(&name, ["ours", "stock"], || {
                let steps = case.steps(&device);
                println!("{name}: {:?} launches", steps.each_ref().map(launches));
                steps.map(contender)
            });
        }
    }
}
