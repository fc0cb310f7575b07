//! Continues a text with distilgpt2, which uses Split, Rearrange, Elementwise and the append buffer.

mod model;
mod spelling;

use std::process::ExitCode;

use burn::prelude::*;
use clap::Parser;
use decoding::{Fallible, Options, TIMED_TOKENS, search_uncached, time_decoding};

use model::{Gpt2, Sizes};
use spelling::{Layers, Stock};

/// Continues a text with distilbert/distilgpt2, then times it beside stock Burn.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    options: Options,
}

fn run(options: &Options) -> Fallible<()> {
    let task = options.task(["distilbert", "distilgpt2"]);
    let sizes: Sizes = task.config()?;
    let (most, window) = (sizes.n_positions, options.window(sizes.n_positions));
    let prompt = task.prompt(most)?;
    let model = Gpt2::load(&sizes, &task.file("model.safetensors")?, &Device::default())?;
    let (ours, stock) = (|| model.decoder::<Layers>(window), || model.decoder::<Stock>(window));

    let text = task.decode(ours(), &prompt)?;
    if options.beams > 1 || window < most {
        if search_uncached(stock, options.beams.into(), &prompt.ids, options.tokens as usize)
            != text
        {
            return Err("the same search without a cache gives another text".into());
        }
        println!("the same search without a cache gives the same text");
    }
    for len in [8, most.saturating_sub(TIMED_TOKENS)] {
        let fits = len > 0 && len + TIMED_TOKENS <= most;
        if fits && !time_decoding(ours(), stock(), options.beams, &prompt.repeated(len)) {
            return Err("stock operations give another text".into());
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    decoding::exit_code(run(&Arguments::parse().options))
}
