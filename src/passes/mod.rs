//! Rewrites of a function that keep its meaning. One pass to a file.

mod dead_code;

pub use dead_code::remove_dead_code;

/// The instruction that keeps a shader from being narrowed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Obstacle {
    pub pc: u32,
    pub reason: &'static str,
}
