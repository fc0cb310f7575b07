//! Trains a model with Concat, Slice, Reshape and ExpandDims layers on handwritten digits.

#[path = "../common/mod.rs"]
mod common;
mod model;

use burn::prelude::*;
use burn::tensor::FloatDType;
use burn_shape_layers::backend_path;
use clap::{Parser, ValueEnum};

use common::{Classifier, data};
use model::Model;

/// Trains a model with shape layers on handwritten digits, saves it, reloads it and tests it.
#[derive(Parser)]
struct Options {
    /// The dtype of the activations; the weights are always f32
    #[arg(long, default_value = "f32")]
    dtype: Precision,
    /// A GPU needs the Cargo feature of its name [default: Burn's default device]
    #[arg(long)]
    device: Option<Hardware>,
    /// Passes over the training images
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u16).range(1..))]
    epochs: u16,
}

#[derive(Clone, Copy, ValueEnum)]
enum Precision {
    F32,
    F16,
}

#[derive(Clone, Copy, ValueEnum)]
enum Hardware {
    Flex,
    #[cfg(feature = "wgpu")]
    Wgpu,
    #[cfg(feature = "vulkan")]
    Vulkan,
    #[cfg(feature = "metal")]
    Metal,
    #[cfg(feature = "cuda")]
    Cuda,
    #[cfg(feature = "rocm")]
    Rocm,
}

impl Hardware {
    fn device(self) -> Device {
        match self {
            Self::Flex => Device::flex(),
            #[cfg(feature = "wgpu")]
            Self::Wgpu => Device::wgpu(Default::default()),
            #[cfg(feature = "vulkan")]
            Self::Vulkan => Device::vulkan(Default::default()),
            #[cfg(feature = "metal")]
            Self::Metal => Device::metal(Default::default()),
            #[cfg(feature = "cuda")]
            Self::Cuda => Device::cuda(0),
            #[cfg(feature = "rocm")]
            Self::Rocm => Device::rocm(0),
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = Options::parse();
    let dtype = match options.dtype {
        Precision::F32 => FloatDType::F32,
        Precision::F16 => FloatDType::F16,
    };
    let device = options.device.map(Hardware::device).unwrap_or_default();
    device.seed(0);
    let (train, test) = data::split();
    println!(
        "{} training and {} test images, {dtype:?}, on the {:?} path",
        train.len(),
        test.len(),
        backend_path(&device)
    );

    let (batch, taped) = (data::Batch::new(&test, &device), device.clone().autodiff());
    let model = Model::new(dtype, &taped);
    println!("{model}");
    let model = common::train(model, (train, test), options.epochs.into(), &taped)?;

    let folder = tempfile::tempdir()?;
    let file = folder.path().join("digits.bpk");
    model.save_file(&file)?;
    let reloaded = Model::new(dtype, &device).load_file(&file);
    println!("saved and reloaded {} parameters", reloaded.num_params());
    println!("test accuracy {:.4}", batch.accuracy(reloaded.scores(batch.images.clone())));
    Ok(())
}
