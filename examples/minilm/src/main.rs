//! Fine-tunes a pretrained text encoder, in Burn's own `TransformerEncoder`, as a classifier.

mod adamw;
mod compare;
mod data;
mod model;
mod options;
mod stock;
mod train;

use std::path::Path;
use std::process::ExitCode;

use burn::prelude::*;
use clap::Parser;
use tokenizers::{Tokenizer, TruncationParams};

use data::{Fallible, Labelled, Row};
use model::{Classifier, Sizes};
use options::Options;

/// The model was trained on texts of at most so many tokens.
const MAX_TOKENS: usize = 128;

/// A text's tokens, and the number of its label.
pub struct Example {
    pub ids: Vec<u32>,
    pub label: usize,
}

fn tokenized(rows: Vec<Row>, tokenizer: &Tokenizer) -> Fallible<Vec<Example>> {
    let example = |Row { text, label }| {
        Ok(Example { ids: tokenizer.encode(text, true)?.get_ids().to_vec(), label })
    };
    rows.into_iter().map(example).collect()
}

fn run(options: &Options) -> Fallible<()> {
    // Both files are checked before the download and the training.
    let Labelled { labels, rows } = data::read_training(&options.train)?;
    let test: Option<Vec<Row>> =
        options.test.as_deref().map(|file| data::read_test(file, &labels)).transpose()?;

    let sizes: Sizes =
        options.read("config.json", |file| Ok(serde_json::from_slice(&std::fs::read(file)?)?))?;
    let mut tokenizer: Tokenizer =
        options.read("tokenizer.json", |file| Tokenizer::from_file(file))?;
    let max_length: usize = MAX_TOKENS.min(sizes.max_position_embeddings);
    tokenizer
        .with_padding(None)
        .with_truncation(Some(TruncationParams { max_length, ..Default::default() }))?;
    let examples: Vec<Example> = tokenized(rows, &tokenizer)?;
    println!("{} training texts, {} labels", examples.len(), labels.len());

    let pretrained = |dropout: f64| {
        let device: Device = Device::flex().autodiff();
        device.seed(0);
        options.read("model.safetensors", |file| {
            Classifier::new(&sizes, labels.len(), dropout, &device)?.with_encoder_from(file)
        })
    };
    if options.compare {
        compare::compare(
            pretrained(0.0)?,
            pretrained(train::DROPOUT)?,
            &examples,
            options.dtype(),
        )?;
    }
    let Some(test) = test else { return Ok(()) };

    // A folder that cannot be written to is noticed now, and not after the training.
    let (folder, model): (&Path, Classifier) = (&options.output, pretrained(train::DROPOUT)?);
    std::fs::create_dir_all(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    let model: Classifier = train::train(model, &examples, options.epochs.into(), options.dtype())?;
    model.clone().save_file(folder.join("model.bpk"))?;
    std::fs::write(folder.join("labels.json"), serde_json::to_string_pretty(&labels)?)?;
    println!("saved the model and its labels in {}", folder.display());
    println!(
        "test accuracy {:.4}",
        train::accuracy(&model, tokenized(test, &tokenizer)?, options.dtype())
    );
    Ok(())
}

fn main() -> ExitCode {
    // Returning the error would print it in Rust's debug format.
    run(&Options::parse())
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
