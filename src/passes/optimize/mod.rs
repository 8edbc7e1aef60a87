//! Passes that make any function smaller or plainer.

mod constants;
mod dead_code;
mod halves;
mod mask_bits;
mod masks;
mod project;
mod saves;
mod simplify;
mod spills;

pub use constants::constants;
pub use dead_code::dead_code;
pub use halves::halves;
pub use mask_bits::mask_bits;
pub use masks::masks;
pub use saves::saves;
pub use simplify::simplify;
pub use spills::spills;
