//! Passes that fit a function to the CPU.

mod sink;
mod slots;

pub use sink::sink;
pub use slots::slots;
