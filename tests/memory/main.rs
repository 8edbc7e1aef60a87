//! Memory instructions and descriptors, on every back end. Expected values come from plain Rust.
#![cfg(feature = "job")]

mod buffers;
mod data_share;
mod descriptors;
mod flat;
mod formats;
mod kernel;
mod scalar;
#[path = "../common/tools.rs"]
mod tools;
