//! Facts about a function, as side tables. Nothing here changes what a function computes.

mod loops;
mod uniformity;
mod uses;

pub use loops::Loops;
pub use uniformity::Uniformity;
pub use uses::Uses;
