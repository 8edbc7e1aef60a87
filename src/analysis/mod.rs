//! Facts about a function, as side tables. Nothing here changes a function.

mod demand;
mod detour;
mod known_bits;
mod lane_sets;
mod loops;
mod masks;
mod occupancy;
mod overlap;
mod uniformity;
mod uses;

pub use demand::{Demand, Lanes};
pub use detour::Detours;
pub use known_bits::KnownBits;
pub use lane_sets::Set;
pub use loops::Loops;
pub use masks::Masks;
pub use occupancy::Occupancy;
pub use overlap::{Overlap, as_plain};
pub use uniformity::Uniformity;
pub use uses::Uses;
