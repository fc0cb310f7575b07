//! The public API, on the default device: a GPU if its feature is on, and otherwise the CPU.
//! It is one binary, so that Burn is linked once.

mod append;
mod arithmetic;
mod attention;
mod caches;
mod configs;
mod consumers;
mod errors;
mod family;
mod family_cases;
mod field_cases;
mod formula_errors;
mod formulas;
mod gathers;
mod gradients;
mod graph;
mod graph_files;
mod graph_fine_tuning;
mod graph_nodes;
mod graph_shapes;
mod graph_ties;
mod graph_training;
mod graph_weights;
mod hardening;
mod indices;
mod memory;
mod patterns;
mod precision;
mod properties;
mod quantized;
mod session;
mod spelling;
mod sums;
mod support;
mod views;
