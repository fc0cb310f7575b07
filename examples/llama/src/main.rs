//! Continues a text with SmolLM2-135M, which uses Rotary, Gate, Elementwise and the append buffer.

mod model;
mod spelling;
mod weights;

use std::process::ExitCode;
use std::time::Instant;

use burn::prelude::*;
use burn::tensor::{DType, FloatDType};
use clap::Parser;
use decoding::{Decoder, Fallible, Options, Prompt, TIMED_TOKENS, time_decoding};

use spelling::{Layers, Spelling, Stock};
use weights::{Llama, Sizes};

const PREFILL_TOKENS: usize = 128;
const PREFILL_ROUNDS: usize = 21;

/// Continues a text with HuggingFaceTB/SmolLM2-135M-Instruct, with no chat template.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    options: Options,
    /// The dtype of the weights and the activations
    #[arg(long, value_enum, default_value_t = Precision::F32)]
    dtype: Precision,
    /// Then check the logits against the same model in stock Burn, and time both
    #[arg(long)]
    compare: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Precision {
    F32,
    F16,
}

/// The logits after all of `context` but its last token, and after that one through the cache.
fn logits<S: Spelling>(model: &Llama, window: usize, context: &[u32]) -> Tensor<2> {
    let (mut decoder, (first, last)) =
        (model.decoder::<S>(window, context.len()), context.split_at(context.len() - 1));
    let both = vec![decoder.next(&[first], 0), decoder.next(&[last], first.len())];
    Tensor::cat(both, 0).cast(DType::F32)
}

fn prefill_seconds<S: Spelling>(model: &Llama, window: usize, context: &[u32]) -> f64 {
    let start = Instant::now();
    model.decoder::<S>(window, context.len()).next(&[context], 0).into_data();
    start.elapsed().as_secs_f64()
}

fn compare(model: &Llama, options: &Options, prompt: &Prompt) -> Fallible<()> {
    let (context, window) =
        (prompt.repeated(PREFILL_TOKENS), options.window(model.sizes.max_position_embeddings));
    let [ours, stock] = [logits::<Layers>, logits::<Stock>].map(|run| run(model, window, &context));
    let error: f32 = ((ours - stock.clone()).abs().max() / stock.abs().max()).into_scalar();
    println!("the logits differ from stock Burn's by {error:.1e} of the largest");
    if error.is_nan() || error > if model.norm.dtype() == DType::F32 { 1e-4 } else { 3e-2 } {
        return Err("stock Burn gives other logits".into());
    }

    // They take turns, so that a busy machine slows both.
    let round = |_| {
        let [ours, stock] = [prefill_seconds::<Layers>, prefill_seconds::<Stock>]
            .map(|run| run(model, window, &context));
        [1e3 * ours, 1e3 * stock, stock / ours]
    };
    let mut rounds: Vec<[f64; 3]> = (0..PREFILL_ROUNDS).map(round).collect();
    let [ours, stock, ratio] = [0, 1, 2].map(|column| {
        rounds.sort_by(|one, other| one[column].total_cmp(&other[column]));
        rounds[PREFILL_ROUNDS / 2][column]
    });
    println!("prefill of {PREFILL_TOKENS} tokens: {ours:.0} ms, stock {stock:.0} ms");
    println!("prefill speed-up {ratio:.2}");

    let len = PREFILL_TOKENS + TIMED_TOKENS;
    // Rounding can tip a near tie between two tokens, so the logits are the check and not the texts.
    time_decoding(
        model.decoder::<Layers>(window, len),
        model.decoder::<Stock>(window, len),
        options.beams,
        &context,
    );
    Ok(())
}

fn run(Arguments { options, dtype, compare: should_compare }: Arguments) -> Fallible<()> {
    let task = options.task(["HuggingFaceTB", "SmolLM2-135M-Instruct"]);
    let sizes = task.config::<Sizes>()?.checked()?;
    let most = sizes.max_position_embeddings;
    let prompt = task.prompt(most)?;
    let dtype = match dtype {
        Precision::F32 => FloatDType::F32,
        Precision::F16 => FloatDType::F16,
    };
    let model = task.parsed("model.safetensors", |bytes| Llama::load(&sizes, bytes, dtype))?;
    task.decode(model.decoder::<Layers>(options.window(most), most), &prompt)?;
    if should_compare { compare(&model, &options, &prompt) } else { Ok(()) }
}

fn main() -> ExitCode {
    decoding::exit_code(run(Arguments::parse()))
}
