//! Finds a shader's descriptors: `trace` once for a shader, and `resolve` for each dispatch or draw. `passes::lower`
//! then uses the key. `docs/resources.md` describes the three steps.
//!
//! Tracing only adds knowledge. A traced descriptor's words stay in the code, so any access can take the general
//! lowering, which reads every field at run time.

mod arrays;
mod attribute;
pub mod buffer_tables;
mod describe;
pub mod image_key;
pub mod indexing;
pub mod jumps;
pub mod key;
mod pending;
pub mod plan;
mod pointers;
pub mod reach;
pub mod resolve;
pub mod samplers;
pub mod tables;
pub mod texture_uses;
mod trace;

pub use attribute::VertexAttribute;
pub use key::{Key, KeyFor};
pub use plan::ResourcePlan;
pub use resolve::{BufferRange, GuestMemory, Resolved};
pub use trace::{strip_traces, trace};
