//! What the language models share: their options, their files and their search.

mod search;

use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use tokenizers::Tokenizer;

pub use search::{Decoder, search, search_uncached, unseen};

/// A result whose error is only shown.
pub type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The tokens that [`time_decoding`] adds.
pub const TIMED_TOKENS: usize = 48;

/// What to decode, and how.
#[derive(clap::Args)]
pub struct Options {
    /// The text to continue
    #[arg(long, default_value = "The lighthouse keeper opened the door and")]
    pub prompt: String,
    /// How many tokens to add
    #[arg(long, default_value_t = 20)]
    pub tokens: u32,
    /// How many texts to keep in the search; 1 is greedy
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    pub beams: u8,
    /// How many of the last tokens attention sees and the cache keeps [default: all]
    #[arg(long)]
    pub window: Option<NonZero<usize>>,
    /// A folder with config.json, tokenizer.json and model.safetensors [default: from the Hugging
    /// Face hub]
    #[arg(long, value_name = "DIR")]
    pub model: Option<PathBuf>,
}

/// A model's files, and the text that it is to continue.
pub struct Task<'a> {
    options: &'a Options,
    /// The owner and the name of the model on the hub.
    default_model: [&'static str; 2],
}

/// A prompt's tokens, and the way back to text.
pub struct Prompt {
    /// At least one.
    pub ids: Vec<u32>,
    tokenizer: Tokenizer,
}

impl Options {
    /// The task, for the model that the hub has under this owner and name unless a folder is given.
    pub fn task(&self, default_model: [&'static str; 2]) -> Task<'_> {
        Task { options: self, default_model }
    }

    /// The window, for a model that holds `most` tokens.
    pub fn window(&self, most: usize) -> usize {
        self.window.map_or(most, |window| window.get().min(most))
    }
}

impl Task<'_> {
    /// The path of one of the model's files, which is downloaded if need be.
    pub fn file(&self, name: &str) -> Fallible<PathBuf> {
        let ([owner, model], folder) = (self.default_model, &self.options.model);
        Ok(match folder {
            Some(folder) => folder.join(name),
            None => hf_hub::HFClientSync::new()?
                .model(owner, model)
                .download_file()
                .filename(name)
                .send()?,
        })
    }

    /// What `parse` makes of a file. An error names the file.
    pub fn parsed<T>(&self, name: &str, parse: impl Fn(&[u8]) -> Fallible<T>) -> Fallible<T> {
        let path = self.file(name)?;
        let parsed = std::fs::read(&path).map_err(Into::into).and_then(|bytes| parse(&bytes));
        parsed.map_err(|error| format!("{}: {error}", path.display()).into())
    }

    /// The model's `config.json`.
    pub fn config<T: serde::de::DeserializeOwned>(&self) -> Fallible<T> {
        self.parsed("config.json", |bytes| Ok(serde_json::from_slice(bytes)?))
    }

    /// The prompt, if it fits with its continuation into `most` tokens.
    pub fn prompt(&self, most: usize) -> Fallible<Prompt> {
        let tokenizer = self.parsed("tokenizer.json", |bytes| Tokenizer::from_bytes(bytes))?;
        let ids = tokenizer.encode(self.options.prompt.as_str(), true)?.get_ids().to_vec();
        let (given, tokens) = (ids.len(), self.options.tokens as usize);
        if ids.is_empty() {
            return Err("the prompt is empty".into());
        }
        if given + tokens > most {
            let sum = format!("the prompt has {given} and --tokens adds {tokens}");
            return Err(format!("the model holds {most} tokens, but {sum}").into());
        }
        Ok(Prompt { ids, tokenizer })
    }

    /// Prints the prompt with its continuation and the new ids, and returns all the ids.
    pub fn decode(&self, decoder: impl Decoder, prompt: &Prompt) -> Fallible<Vec<u32>> {
        let texts = search(decoder, self.options.beams.into(), &prompt.ids);
        let text = texts.take(self.options.tokens as usize).last().unwrap_or(prompt.ids.clone());
        let ids = &text[prompt.ids.len()..];
        println!("{}{}\n\nids {ids:?}", self.options.prompt, prompt.tokenizer.decode(ids, false)?);
        Ok(text)
    }
}

impl Prompt {
    /// The prompt over and over, to this length.
    pub fn repeated(&self, len: usize) -> Vec<u32> {
        self.ids.iter().cycle().take(len).copied().collect()
    }
}

/// Prints the speed of both, and tells whether their texts are the same. They take turns, so that a
/// busy machine slows both. Reading the context is not timed.
pub fn time_decoding(ours: impl Decoder, stock: impl Decoder, beams: u8, context: &[u32]) -> bool {
    let mut texts: [&mut dyn Iterator<Item = Vec<u32>>; 2] =
        [&mut search(ours, beams.into(), context), &mut search(stock, beams.into(), context)];
    let (mut seconds, mut is_same) = ([0.0; 2], true);
    for step in 0..=TIMED_TOKENS {
        let [ours, stock] = [0, 1].map(|side| {
            let start = Instant::now();
            let text = texts[side].next();
            seconds[side] += if step > 0 { start.elapsed().as_secs_f64() } else { 0.0 };
            text
        });
        is_same &= ours == stock;
    }
    let [ours, stock] = seconds.map(|seconds| TIMED_TOKENS as f64 / seconds);
    let (context, ratio) = (context.len(), ours / stock);
    println!(
        "decoding after {context:4}: {ours:.1} tokens/s, stock {stock:.1} tokens/s, ratio {ratio:.2}"
    );
    is_same
}

/// Shows an error without Rust's debug format.
pub fn exit_code(result: Fallible<()>) -> ExitCode {
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
