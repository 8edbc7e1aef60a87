//! Rewrites of a function that keep its meaning. One pass to a file.

mod dead_code;
mod prologue;
mod slots;

pub use dead_code::remove_dead_code;
pub use prologue::fold_ngg_prologue;
pub use slots::lower_to_slots;

/// The instruction that keeps a shader from being narrowed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Obstacle {
    pub pc: u32,
    pub reason: &'static str,
}
