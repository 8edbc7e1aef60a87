//! Passes that decide what the lanes of a wave have to do together.

mod elections;
mod fences;
mod flags;
mod hoist;
mod lockstep;
mod narrow;
mod ngg_prologue;
pub(super) mod votes;
mod waterfall;

pub use elections::elections;
pub use fences::fences;
pub use flags::flags;
pub use lockstep::lockstep;
pub use narrow::NarrowingObstacle;
pub use narrow::narrow;
pub use ngg_prologue::ngg_prologue;
pub use waterfall::waterfall;
