//! Memory instructions and descriptors, on every back end. Expected values come from plain Rust.
#![cfg(feature = "vulkan")]

mod bindings;
mod buffer_arrays;
mod buffers;
mod calls;
mod data_share;
mod descriptors;
mod edges;
mod faults;
mod flat;
mod formats;
mod images;
mod kernel;
mod measured;
mod pages;
mod ranges;
mod rays;
mod resolving;
mod run_time;
mod scalar;
#[path = "../common/tools.rs"]
mod tools;
mod waves;
