//! Passes that make any function smaller or plainer.

mod constants;
mod dead_code;
mod early_masks;
mod halves;
mod jump_tables;
mod mask_bits;
mod masks;
mod project;
mod saves;
mod simplify;
mod spills;

pub use constants::constants;
pub use dead_code::dead_code;
pub use early_masks::{can_have_early_masks, early_masks};
pub use halves::halves;
pub use jump_tables::jump_tables;
pub use mask_bits::mask_bits;
pub use masks::masks;
pub(super) use project::{Projection, Projector};
pub use saves::saves;
pub use simplify::simplify;
pub use spills::spills;
