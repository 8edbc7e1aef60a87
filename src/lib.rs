//! Recompiles AMD RDNA2 shader machine code to SPIR-V and x86-64.
//!
//! A renderer pays for three steps at three rates. It [analyses](Shader::analyse) each shader once,
//! [resolves](Shader::resolve) its resources for each dispatch or draw, and [emits](Shader::emit) SPIR-V once for each
//! [`Key`], usually through a [`Cache`]. The same shader [compiles](Shader::compile) for the CPU. `docs/embedding.md`
//! is the guide to this example:
//!
//! ```
#![doc = include_str!("../examples/emulator.rs")]
//! ```

mod analysis;
mod api;
mod cache;
mod compiler;
mod entity;
mod error;
#[cfg(feature = "ffi")]
mod ffi;
#[cfg(feature = "files")]
pub mod files;
mod grid;
mod interp;
mod ir;
mod isa;
#[cfg(feature = "job")]
pub mod job;
mod launch;
mod lift;
mod limits;
mod memory;
mod passes;
mod profile;
mod registers;
mod residents;
mod resources;
mod source;
mod spirv;
mod target;
#[cfg(test)]
#[path = "../tests/common/tools.rs"]
mod test_tools;
#[cfg(all(test, feature = "vulkan"))]
mod testing;
#[cfg(feature = "vulkan")]
pub mod vulkan;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use api::{Dispatch, Engine, Module, Obstacle, Program, Quad, Shader, Vertex, inspect};
pub use api::{ImageDescriptor, LinearLevel, SamplerDescriptor};
pub use cache::{Cache, CacheStatistics};
pub use error::{Error, Fault, FaultKind, Result};
pub use ir::stage::{ColorType, DepthChange, Interface, Interpolation, PixelState, StageInput, StageOutput};
pub use ir::view::{ImageKind, ImageUsage, ImageView, SamplerUsage, TexelType};
pub use isa::Listing;
pub use launch::{GDS_BYTES, Launch};
pub use lift::flow::{Walk, disassemble};
pub use memory::Memory;
pub use profile::{Denormals, FloatMode, Profile};
pub use registers::{Register, Registers};
pub use resources::{BufferRange, GuestMemory, Key, Resolved, VertexAttribute};
pub use source::Source;
pub use spirv::{Binding, DeviceRegion, Feature, HeapEntry, Note, Reflection, Resource, RuntimeWord, SpirvOptions};
pub use target::{Stage, Target, WaveSize};
