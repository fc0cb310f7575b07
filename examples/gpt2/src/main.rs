//! Continues a text with distilgpt2, whose attention uses Split, Rearrange and the append buffer.

mod model;
mod search;
mod spelling;

use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use burn::prelude::*;
use clap::Parser;
use tokenizers::Tokenizer;

use model::{Gpt2, Sizes};
use search::Search;
use spelling::{Layers, Stock};

type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const TIMED_TOKENS: usize = 48;

/// Continues a text with distilgpt2, then times it beside stock Burn.
#[derive(Parser)]
struct Options {
    /// The text to continue
    #[arg(long, default_value = "The lighthouse keeper opened the door and")]
    prompt: String,
    /// How many tokens to add
    #[arg(long, default_value_t = 20)]
    tokens: u32,
    /// How many texts to keep in the search; 1 is greedy
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    beams: u8,
    /// How many of the last tokens attention sees and the cache keeps [default: all]
    #[arg(long)]
    window: Option<NonZero<usize>>,
    /// A folder with config.json, tokenizer.json and model.safetensors
    /// [default: distilbert/distilgpt2 from the Hugging Face hub]
    #[arg(long, value_name = "DIR")]
    model: Option<PathBuf>,
}

impl Options {
    fn file(&self, name: &str) -> Fallible<PathBuf> {
        Ok(match &self.model {
            Some(folder) => folder.join(name),
            None => {
                let hub = hf_hub::HFClientSync::new()?;
                hub.model("distilbert", "distilgpt2").download_file().filename(name).send()?
            }
        })
    }

    fn parsed<T>(&self, name: &str, parse: impl Fn(&[u8]) -> Fallible<T>) -> Fallible<T> {
        let path = self.file(name)?;
        let parsed = std::fs::read(&path).map_err(Into::into).and_then(|bytes| parse(&bytes));
        parsed.map_err(|error| format!("{}: {error}", path.display()).into())
    }
}

/// The spellings take turns, so that a busy machine slows both. Reading the context is not timed.
fn compare(search: Search<'_>, context: &[u32]) -> Fallible<()> {
    let mut decoders: [&mut dyn Iterator<Item = Vec<u32>>; 2] =
        [&mut search.cached::<Layers>(context), &mut search.cached::<Stock>(context)];
    let mut seconds = [0.0; 2];
    for step in 0..=TIMED_TOKENS {
        let [ours, stock] = [0, 1].map(|side| {
            let start = Instant::now();
            let token = decoders[side].next();
            seconds[side] += if step > 0 { start.elapsed().as_secs_f64() } else { 0.0 };
            token
        });
        if ours != stock {
            return Err(format!("stock operations give another text at token {step}").into());
        }
    }
    let [ours, stock] = seconds.map(|seconds| TIMED_TOKENS as f64 / seconds);
    let (context, ratio) = (context.len(), ours / stock);
    println!(
        "context of {context:4}: {ours:.1} tokens/s, stock {stock:.1} tokens/s, ratio {ratio:.2}"
    );
    Ok(())
}

fn run(options: &Options) -> Fallible<()> {
    let sizes: Sizes = options.parsed("config.json", |bytes| Ok(serde_json::from_slice(bytes)?))?;
    let tokenizer = options.parsed("tokenizer.json", |bytes| Tokenizer::from_bytes(bytes))?;
    let encoding = tokenizer.encode(options.prompt.as_str(), false)?;
    let (prompt, tokens, most) = (encoding.get_ids(), options.tokens as usize, sizes.n_positions);
    if prompt.is_empty() {
        return Err("the prompt is empty".into());
    }
    if prompt.len() + tokens > most {
        let given = prompt.len();
        return Err(format!(
            "the model holds {most} tokens, but the prompt has {given} and --tokens adds {tokens}"
        )
        .into());
    }
    let model = Gpt2::load(&sizes, &options.file("model.safetensors")?, &Device::default())?;

    let window = options.window.map_or(most, |window| window.get().min(most));
    let search = Search { model: &model, sizes: &sizes, beams: options.beams.into(), window };
    let text = search.cached::<Layers>(prompt).take(tokens).last().unwrap_or(prompt.into());
    let ids = &text[prompt.len()..];
    println!("{}{}\n\nids {ids:?}", options.prompt, tokenizer.decode(ids, false)?);
    if search.beams > 1 || window < most {
        if search.uncached(prompt, tokens) != text {
            return Err("the same search without a cache gives another text".into());
        }
        println!("the same search without a cache gives the same text");
    }
    for len in [8, most.saturating_sub(TIMED_TOKENS)] {
        if len > 0 && len + TIMED_TOKENS <= most {
            let context: Vec<_> = prompt.iter().cycle().take(len).copied().collect();
            compare(search, &context)?;
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
