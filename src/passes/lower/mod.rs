//! Passes that replace accesses through descriptors with what the key allows.

mod array_indices;
mod attributes;
mod buffers;
mod fetches;
mod images;

pub use array_indices::{ARRAY_NOTE, array_indices};
pub use attributes::attributes;
pub use buffers::buffers;
pub use buffers::{Addressing, BufferHost, general_buffers};
pub use fetches::fetches;
pub use images::images;
