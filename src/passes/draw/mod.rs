//! Passes that fit the shaders of one draw to each other, and to the way in which Vulkan draws it.

mod draw_parameters;
mod edit;
mod evaluation;
mod exports;
mod in_group;
mod mesh;
mod plain;
mod point_size;
mod primitive_id;
mod prologue;
mod rings;
mod swaps;
mod volume;

pub use draw_parameters::draw_parameters;
pub use evaluation::evaluation;
pub use exports::exports;
pub use in_group::in_group;
pub use mesh::mesh;
pub use plain::{PlainFacts, plain};
pub use point_size::point_size;
pub use primitive_id::primitive_id;
pub use prologue::prologue;
pub use rings::{UnknownRingUse, rings};
pub use swaps::swaps;
pub use volume::volume;
