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
mod cfg;
mod chip;
mod compiler;
#[cfg(feature = "job")]
mod debug;
#[cfg(feature = "device")]
pub mod device;
mod entity;
mod error;
#[cfg(feature = "ffi-core")]
mod ffi;
#[cfg(feature = "files")]
pub mod files;
mod geometry;
mod guest;
mod interface;
mod interp;
mod ir;
mod isa;
#[cfg(feature = "job")]
#[path = "job/mod.rs"]
mod job_file;
mod lift;
mod limits;
mod passes;
mod resources;
#[cfg(feature = "job")]
mod runner;
mod spirv;
#[cfg(test)]
#[path = "../tests/common/tools.rs"]
mod test_tools;
#[cfg(all(test, feature = "vulkan"))]
mod testing;
mod texture;
#[cfg(target_arch = "x86_64")]
mod x86;

/// Jobs: one dispatch or draw, with its machine code, hardware registers, guest memory and expected results. A [`Job`](job::Job)
/// can be loaded, saved, captured, run, traced and verified. `docs/job-format.md` describes the file.
#[cfg(feature = "job")]
pub mod job {
    pub use crate::debug::{Cause, Change, Invocation, Reach, Sample, Slice, Step, Subject, Texel};
    pub use crate::debug::{Check, Difference, DrawShape, Part, Picture, Verdict, VerifyOptions, Writer};
    pub use crate::debug::{Trace, TraceEnd, TraceOptions};
    pub use crate::job_file::*;
    pub use crate::runner::{CpuOptions, Fragment, Run, Stop};
}

#[cfg(feature = "vulkan")]
pub use runner::vulkan;

pub use api::create_info;
pub use api::{Action, Barrier, DrawPlan, DrawShaders, Pass, PassModule, Recording, RuledOut, Step};
pub use api::{Compression, ImageDescriptor, LinearLevel, Linked, SamplerDescriptor};
pub use api::{Dispatch, Engine, Module, Obstacle, Primitives, Program, Quad, Shader, Vertex, inspect};
pub use cache::{Cache, CacheStatistics};
pub use cfg::{Walk, disassemble};
pub use error::{Error, Fault, FaultKind, Result};
pub use guest::assembly::{Assembly, DrawCall, IndexFormat, PrimitiveKind, Topology};
pub use guest::draw_sgprs::DrawSgprs;
pub use guest::launch::{GDS_BYTES, Launch};
pub use guest::memory::Memory;
pub use guest::registers::{Register, Registers};
pub use guest::source::Source;
pub use guest::target::{Stage, Target, WaveSize};
pub use interface::draw::{DrawOptions, Way};
pub use interface::feature::Feature;
pub use interface::fixed::{FixedFunction, Viewport};
pub use interface::profile::{Denormals, FloatMode, Profile};
pub use interface::stage::ExecutionModel;
pub use interface::stage::{Interface, ParameterCopy};
pub use interface::views::{ImageKind, ImageUsage, ImageView, SamplerUsage, TexelType};
pub use ir::stage::{ColorType, DepthChange, Interpolation, PixelState, StageInput, StageOutput};
pub use isa::Listing;
pub use resources::{BufferRange, GuestMemory, Key, Resolved, VertexAttribute};
pub use spirv::{Binding, DeviceRegion, HeapEntry, Note, Reflection, Resource, RuntimeWord, SpirvOptions};
pub use spirv::{FaultRecord, PageLayout};
pub use texture::{ImageLayout, ImageRegion};
