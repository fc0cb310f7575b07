//! What the examples that train on the digits share.

pub mod data;
mod progress;
mod train;

pub use train::{Classifier, train};
