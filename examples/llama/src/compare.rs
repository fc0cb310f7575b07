//! Checks the model against the same model in stock Burn, and times both.
//!
//! The check is on the logits and not on the text, because rounding can swap two tokens that are
//! almost equally likely.

use std::time::Instant;

use burn::prelude::*;
use burn::tensor::DType;

use crate::options::{Fallible, Options};
use crate::search::{Decoder, search};
use crate::spelling::{Layers, Spelling, Stock};
use crate::weights::Llama;

const PREFILL_TOKENS: usize = 128;
const PREFILL_ROUNDS: usize = 21;
const DECODED_TOKENS: usize = 48;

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

/// Fails if stock Burn gives other logits. Otherwise prints the speed of both.
pub fn compare(model: &Llama, options: &Options, prompt: &[u32]) -> Fallible<()> {
    let context: Vec<u32> = prompt.iter().cycle().take(PREFILL_TOKENS).copied().collect();
    let window: usize = options.window(model.sizes.max_position_embeddings);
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

    let (len, beams): (usize, usize) = (PREFILL_TOKENS + DECODED_TOKENS, options.beams.into());
    let [ours, stock] = tokens_per_second([
        &mut search(model.decoder::<Layers>(window, len), beams, &context),
        &mut search(model.decoder::<Stock>(window, len), beams, &context),
    ]);
    let ratio: f64 = ours / stock;
    println!(
        "decoding after {PREFILL_TOKENS:4}: {ours:.1} tokens/s, stock {stock:.1} tokens/s, ratio {ratio:.2}"
    );
    Ok(())
}

/// The searches take turns. Their first step reads the prompt, and is not timed.
fn tokens_per_second(mut searches: [&mut dyn Iterator<Item = Vec<u32>>; 2]) -> [f64; 2] {
    searches.iter_mut().for_each(|search| drop(search.next()));
    let mut seconds: [f64; 2] = [0.0; 2];
    for side in (0..2).cycle().take(2 * DECODED_TOKENS) {
        let start = Instant::now();
        searches[side].next();
        seconds[side] += start.elapsed().as_secs_f64();
    }
    seconds.map(|seconds| DECODED_TOKENS as f64 / seconds)
}
