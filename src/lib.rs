//! Recompiles AMD RDNA2 shader machine code to SPIR-V and x86-64.
#![allow(dead_code)]

mod analysis;
mod api;
mod compiler;
mod entity;
mod error;
mod interp;
mod ir;
mod isa;
#[cfg(feature = "job")]
pub mod job;
mod launch;
mod lift;
mod memory;
mod passes;
mod profile;
mod registers;
mod resources;
mod source;
mod spirv;
mod target;
#[cfg(test)]
#[path = "../tests/common/tools.rs"]
mod test_tools;
#[cfg(feature = "vulkan")]
pub mod vulkan;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use api::{Dispatch, Engine, Module, Obstacle, Program, Quad, Shader, Vertex, inspect};
pub use error::{Error, Fault, FaultKind, Result};
pub use ir::stage::{ColorType, DepthChange, Interface, Interpolation, PixelState, StageInput, StageOutput};
pub use isa::Listing;
pub use launch::Launch;
pub use lift::flow::{Walk, disassemble};
pub use memory::Memory;
pub use profile::{Denormals, FloatMode, Profile};
pub use registers::{Register, Registers};
pub use resources::{BufferRange, GuestMemory, Key, Resolved};
pub use source::Source;
pub use spirv::{Binding, DeviceRegion, Feature, Note, Reflection, Resource, RuntimeWord};
pub use spirv::{SourceText, SpirvOptions};
pub use target::{Stage, Target, WaveSize};
