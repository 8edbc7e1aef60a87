//! Passes that fit a function to what Vulkan's stages offer.
//!
//! There every invocation has a vertex, only a quad with a covered pixel has any effect, and all threads meet at the same
//! barrier.

mod angles;
mod barriers;
mod branch_facts;
mod built_ins;
mod colors;
mod cubes;
mod derivatives;
mod discards;
mod diverge;
mod empty_quads;
mod gradients;
mod half_pairs;
mod helper_writes;
mod interpolation;
mod kills;
mod leftovers;
mod link;
mod live;
mod outputs;
mod partial_wave;
mod pixel_lds;
mod reductions;
mod unread_attributes;
mod weights;

pub use angles::angles;
pub use barriers::barriers;
pub use branch_facts::branch_facts;
pub use built_ins::built_ins;
pub use colors::colors;
pub use cubes::cubes;
pub use derivatives::derivatives;
pub use discards::discards;
pub use diverge::diverge;
pub use empty_quads::empty_quads;
pub use gradients::gradients;
pub use half_pairs::half_pairs;
pub use helper_writes::helper_writes;
pub use interpolation::interpolation;
pub use kills::kills;
pub use leftovers::{LEFTOVERS_NOTE, leftovers};
pub use link::link;
pub use live::live;
pub use outputs::outputs;
pub use partial_wave::partial_wave;
pub use pixel_lds::pixel_lds;
pub use reductions::{Reducible, reductions};
pub use unread_attributes::unread_attributes;
pub use weights::weights;
