//! Continues a text with SmolLM2-135M, which uses Rotary, Gate, Elementwise and the append buffer.

mod compare;
mod model;
mod options;
mod search;
mod spelling;
mod weights;

use std::process::ExitCode;

use clap::Parser;
use tokenizers::Tokenizer;

use options::{Fallible, Options};
use spelling::Layers;
use weights::{Llama, Sizes};

fn run(options: &Options) -> Fallible<()> {
    let sizes: Sizes = options.read("config.json", |bytes| Ok(serde_json::from_slice(bytes)?))?;
    let sizes: Sizes = sizes.checked()?;
    let max_tokens: usize = sizes.max_position_embeddings;
    let tokenizer: Tokenizer =
        options.read("tokenizer.json", |bytes| Tokenizer::from_bytes(bytes))?;
    let prompt: Vec<u32> = options.prompt_ids(&tokenizer, max_tokens)?;
    let model: Llama =
        options.read("model.safetensors", |bytes| Llama::load(&sizes, bytes, options.dtype()))?;

    let decoder = model.decoder::<Layers>(options.window(max_tokens), max_tokens);
    let texts = search::search(decoder, options.beams.into(), &prompt);
    let text: Vec<u32> = texts.take(options.tokens as usize).last().unwrap_or(prompt.clone());
    let ids: &[u32] = &text[prompt.len()..];
    println!("{}{}\n\nids {ids:?}", options.prompt, tokenizer.decode(ids, false)?);
    if options.compare { compare::compare(&model, options, &prompt) } else { Ok(()) }
}

fn main() -> ExitCode {
    // Returning the error would print it in Rust's debug format.
    run(&Options::parse())
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
