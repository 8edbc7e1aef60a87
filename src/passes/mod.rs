//! Rewrites of a function that keep its meaning. One pass to a file.

mod barriers;
mod constants;
mod dead_code;
mod fences;
mod halves;
mod insert;
mod lockstep;
mod mask_bits;
mod masks;
mod narrow;
mod project;
mod prologue;
mod saves;
mod simplify;
mod slots;
mod spills;
#[cfg(test)]
mod tests;
mod unknowns;
mod waterfall;

pub use barriers::barriers;
pub use constants::propagate_constants;
pub use dead_code::remove_dead_code;
pub use fences::fences;
pub use halves::drop_high_halves;
pub use lockstep::lockstep;
pub use mask_bits::recover_masks;
pub use masks::resolve_masks;
pub use narrow::{Obstacle, narrow};
pub use prologue::fold_ngg_prologue;
pub use saves::remove_saves;
pub use simplify::simplify;
pub use slots::lower_to_slots;
pub use spills::fold_spills;
pub use unknowns::{clear_unknowns, refuse_unknowns};
pub use waterfall::flatten_waterfalls;
