//! Descriptors, in three steps: `trace` once for a shader, `resolve` for each dispatch or draw, and `lower` once for
//! each key. `docs/resources.md` describes them.
//!
//! Tracing only adds knowledge. A traced descriptor's words stay in the code, so any access can take the general
//! lowering, which reads every field at run time.

mod addressing;
mod attributes;
mod buffer;
mod describe;
mod image;
mod key;
mod lower;
mod plan;
mod resolve;
pub mod samplers;
mod trace;
mod views;

pub use attributes::{VertexAttribute, fetch_attributes};
pub use image::lower_images;
pub use key::Key;
pub use lower::{Addressing, lower, lower_general};
pub use plan::Plan;
pub use resolve::{BufferRange, GuestMemory, Resolved};
pub use trace::trace;
