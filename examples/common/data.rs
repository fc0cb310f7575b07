//! The handwritten digits, split and batched. `data/README.md` credits them.

use std::sync::Arc;

use burn::data::dataloader::{DataLoader, DataLoaderBuilder, batcher::Batcher};
use burn::data::dataset::InMemDataset;
use burn::prelude::*;

const PIXELS: usize = 64;
const BRIGHTEST: f32 = 16.0;
pub const BATCH_SIZE: usize = 32;

/// The pixels, then the digit.
pub type Row = Vec<u8>;

#[derive(Clone, Debug)]
pub struct Batch {
    /// `[batch, 8, 8]`, from 0 to 1.
    pub images: Tensor<3>,
    pub digits: Tensor<1, Int>,
}

impl Batch {
    pub fn new(rows: &[Row], device: &Device) -> Self {
        let pixels =
            rows.iter().flat_map(|row| &row[..PIXELS]).map(|&pixel| f32::from(pixel) / BRIGHTEST);
        let digits: Vec<_> = rows.iter().map(|row| i32::from(row[PIXELS])).collect();
        Self {
            images: Tensor::from_data(
                TensorData::new(pixels.collect(), [rows.len(), 8, 8]),
                device,
            ),
            digits: Tensor::from_data(TensorData::new(digits, [rows.len()]), device),
        }
    }

    /// The share of images whose highest score is their digit's.
    pub fn accuracy(&self, scores: Tensor<2>) -> f32 {
        scores.argmax(1).squeeze_dim::<1>(1).equal(self.digits.clone()).float().mean().into_scalar()
    }
}

/// A seeded 80/20 split into training and test rows.
pub fn split() -> (Vec<Row>, Vec<Row>) {
    let file = &include_bytes!("../data/digits.csv")[..];
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(file);
    let mut rows: Vec<Row> = reader.deserialize().map(|row| row.expect("65 numbers")).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut rows);
    let test = rows.split_off(rows.len() * 4 / 5);
    (rows, test)
}

struct Stacker;

impl Batcher<Row, Batch> for Stacker {
    fn batch(&self, rows: Vec<Row>, device: &Device) -> Batch {
        Batch::new(&rows, device)
    }
}

pub fn loader(rows: Vec<Row>, device: &Device) -> Arc<dyn DataLoader<Batch>> {
    let builder = DataLoaderBuilder::new(Stacker).batch_size(BATCH_SIZE).shuffle(0);
    builder.set_device(device.clone()).build(InMemDataset::new(rows))
}
