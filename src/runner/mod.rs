//! Runs jobs: on the CPU, with a small rasterizer for draws, and on a Vulkan device.

mod counts;
mod cpu;
mod draw;
mod pages;
mod raster;
#[cfg(feature = "vulkan")]
pub mod vulkan;

pub use cpu::{CpuOptions, Run};
pub use raster::{Fragment, Stop};
