//! The layers beside stock Burn and a plain copy, on the device that `BURN_DEVICE` names.

mod against_stock;
mod arithmetic;
mod awkward;
mod block_models;
mod blocks;
mod caches;
mod calls;
mod copies;
mod encoder;
mod encoder_steps;
mod family;
#[cfg(feature = "_cube")]
mod fusion;
#[cfg(feature = "_cube")]
mod fusion_cases;
mod gathers;
mod gradients;
mod models;
mod pipelines;
mod rows;
mod spellings;
mod sums;
mod timing;
mod workloads;

fn main() {
    let mut bench = timing::Bench::from_args();
    if std::env::var_os("SHAPE_LAYERS_NO_REUSE").is_some() {
        burn_shape_layers::reuse::set_cap(0);
    }
    copies::run(&mut bench);
    calls::run(&mut bench);
    gradients::run(&mut bench);
    pipelines::run(&mut bench);
    models::run(&mut bench);
    family::run(&mut bench);
    gathers::run(&mut bench);
    arithmetic::run(&mut bench);
    rows::run(&mut bench);
    sums::run(&mut bench);
    awkward::run(&mut bench);
    against_stock::run(&mut bench);
    caches::run(&mut bench);
    blocks::run(&mut bench);
    encoder::run(&mut bench);
    #[cfg(feature = "_cube")]
    fusion::run(&mut bench);
    bench.report();
}
