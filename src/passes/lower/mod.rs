//! Passes that replace accesses through descriptors with what the key allows.

mod array_indices;
mod attributes;
mod buffers;
mod fetches;
mod images;

pub use array_indices::{ARRAY_NOTE, array_indices};
pub use attributes::attributes;
pub use buffers::{BufferHost, buffers, general_buffers, through_ring};
pub use fetches::fetches;
pub use images::images;
