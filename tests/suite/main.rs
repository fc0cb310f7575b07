//! The public API, on the default device: a GPU if its feature is on, and otherwise the CPU.
//! It is one binary, so that Burn is linked once.

mod append;
mod configs;
mod consumers;
mod errors;
mod field_cases;
mod gradients;
mod graph;
mod hardening;
mod memory;
mod patterns;
mod precision;
mod properties;
mod session;
mod support;
