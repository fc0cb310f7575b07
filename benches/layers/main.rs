//! The layers beside stock Burn and a plain copy, on the device that `BURN_DEVICE` names.

mod calls;
mod copies;
mod gradients;
mod models;
mod pipelines;
mod spellings;
mod timing;
mod workloads;

fn main() {
    let mut bench = timing::Bench::from_args();
    copies::run(&mut bench);
    calls::run(&mut bench);
    gradients::run(&mut bench);
    pipelines::run(&mut bench);
    models::run(&mut bench);
    bench.report();
}
