//! The command line, and the model's files that it names.

use std::path::{Path, PathBuf};

use burn::tensor::FloatDType;

use crate::data::Fallible;

/// Fine-tunes sentence-transformers/all-MiniLM-L6-v2 as a text classifier.
#[derive(clap::Parser)]
pub struct Options {
    /// A CSV file with a header, and two columns: the text, then its label
    #[arg(long, value_name = "FILE")]
    pub train: PathBuf,
    /// A file of the same kind, for the accuracy after the training
    #[arg(long, value_name = "FILE", required_unless_present = "compare")]
    pub test: Option<PathBuf>,
    /// Passes over the training texts
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    pub epochs: u16,
    /// The dtype of the activations; the weights are always f32
    #[arg(long, value_enum, default_value_t = Precision::F32)]
    dtype: Precision,
    /// A folder with config.json, tokenizer.json and model.safetensors [default: from the Hugging Face hub]
    #[arg(long, value_name = "DIR")]
    model: Option<PathBuf>,
    /// The folder that gets model.bpk and labels.json
    #[arg(long, value_name = "DIR", default_value = "minilm-classifier")]
    pub output: PathBuf,
    /// Check one step against plain burn::nn, and time both
    #[arg(long)]
    pub compare: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Precision {
    F32,
    F16,
}

impl Options {
    /// The dtype of the activations.
    pub fn dtype(&self) -> FloatDType {
        match self.dtype {
            Precision::F32 => FloatDType::F32,
            Precision::F16 => FloatDType::F16,
        }
    }

    /// Opens one of the model's files, after a download if it needs one. An error names the file.
    pub fn read<T>(&self, name: &str, open: impl FnOnce(&Path) -> Fallible<T>) -> Fallible<T> {
        let path: PathBuf = match &self.model {
            Some(folder) => folder.join(name),
            None => hf_hub::HFClientSync::new()?
                .model("sentence-transformers", "all-MiniLM-L6-v2")
                .download_file()
                .filename(name)
                .send()?,
        };
        open(&path).map_err(|error| format!("{}: {error}", path.display()).into())
    }
}
