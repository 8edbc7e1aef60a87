//! Facts about a function, as side tables. Nothing here changes a function.

mod address;
mod aliasing;
mod convergence;
mod demand;
mod detour;
mod kept;
mod known_bits;
mod lane_sets;
mod loops;
mod masks;
mod occupancy;
mod overlap;
mod signals;
mod uniformity;
mod uses;
mod value_range;

pub use aliasing::{ACCESSES, Aliasing, as_plain};
pub use convergence::Convergence;
pub use demand::{Demand, Lanes};
pub use detour::{Detours, Proof};
pub use kept::Analyses;
pub use known_bits::KnownBits;
pub use lane_sets::Set;
pub use loops::Loops;
pub use masks::Masks;
pub use occupancy::Occupancy;
pub use overlap::{NO_LOOP, Overlap};
pub use signals::{deciding_values, may_wait, sees_other_waves};
pub use uniformity::Uniformity;
pub use uses::Uses;
pub use value_range::{alignment, maximum};
