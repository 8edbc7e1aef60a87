//! Passes that decide what the lanes of a wave have to do together.

mod fences;
mod lockstep;
mod narrow;
mod ngg_prologue;
mod waterfall;

pub use fences::fences;
pub use lockstep::lockstep;
pub use narrow::NarrowingObstacle;
pub use narrow::narrow;
pub use ngg_prologue::ngg_prologue;
pub use waterfall::waterfall;
