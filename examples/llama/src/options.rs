//! The command line, and the files and the prompt that it names.

use std::num::NonZero;
use std::path::PathBuf;

use burn::tensor::FloatDType;
use tokenizers::Tokenizer;

/// A result whose error is only printed.
pub type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Continues a text with HuggingFaceTB/SmolLM2-135M-Instruct, with no chat template.
#[derive(clap::Parser)]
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
    window: Option<NonZero<usize>>,
    /// A folder with config.json, tokenizer.json and model.safetensors [default: from the Hugging
    /// Face hub]
    #[arg(long, value_name = "DIR")]
    model: Option<PathBuf>,
    /// The dtype of the weights and the activations
    #[arg(long, value_enum, default_value_t = Precision::F32)]
    dtype: Precision,
    /// Then check the logits against the same model in stock Burn, and time both
    #[arg(long)]
    pub compare: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Precision {
    F32,
    F16,
}

impl Options {
    /// The dtype of the weights and the activations.
    pub fn dtype(&self) -> FloatDType {
        match self.dtype {
            Precision::F32 => FloatDType::F32,
            Precision::F16 => FloatDType::F16,
        }
    }

    /// The attention window, for a model that holds `max_tokens`.
    pub fn window(&self, max_tokens: usize) -> usize {
        self.window.map_or(max_tokens, |window| window.get().min(max_tokens))
    }

    /// Parses one of the model's files, after a download if it needs one. An error names the file.
    pub fn read<T>(&self, name: &str, parse: impl Fn(&[u8]) -> Fallible<T>) -> Fallible<T> {
        let path: PathBuf = match &self.model {
            Some(folder) => folder.join(name),
            None => hf_hub::HFClientSync::new()?
                .model("HuggingFaceTB", "SmolLM2-135M-Instruct")
                .download_file()
                .filename(name)
                .send()?,
        };
        let parsed = std::fs::read(&path).map_err(Into::into).and_then(|bytes| parse(&bytes));
        parsed.map_err(|error| format!("{}: {error}", path.display()).into())
    }

    /// The prompt's tokens, if there are some and their continuation fits into `max_tokens`.
    pub fn prompt_ids(&self, tokenizer: &Tokenizer, max_tokens: usize) -> Fallible<Vec<u32>> {
        let ids: Vec<u32> = tokenizer.encode(self.prompt.as_str(), true)?.get_ids().to_vec();
        let (given, added): (usize, usize) = (ids.len(), self.tokens as usize);
        if ids.is_empty() {
            return Err("the prompt is empty".into());
        }
        if given + added > max_tokens {
            let sum: String = format!("the prompt has {given} and --tokens adds {added}");
            return Err(format!("the model holds {max_tokens} tokens, but {sum}").into());
        }
        Ok(ids)
    }
}
