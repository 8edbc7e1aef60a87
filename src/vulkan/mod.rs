//! Runs jobs on the system's Vulkan device. It compiles through the public API, and builds each pipeline from the
//! module's reflection alone, as a renderer would.
#![allow(unsafe_code, reason = "Vulkan is a C interface")]

mod arena;
mod bindings;
mod compute;
mod device;
mod draw;
mod images;
mod multisample;
mod sampler;
mod session;
mod texels;

pub use device::{Device, profile_of};

use std::time::Instant;

use ash::vk;

use crate::VertexAttribute;
use crate::job::{self, Job, Run, Work};
use crate::{BufferRange, Error, Launch, Reflection, Resolved, Resource, Result, Shader, SpirvOptions, Stage};

/// A module, and what it is given in one dispatch or draw.
pub(crate) struct Bound {
    pub words: Vec<u32>,
    pub reflection: Reflection,
    pub push_constants: Vec<u32>,
    pub overflow: Vec<u32>,
    /// For each of the reflection's bindings, its guest memory if it is a traced buffer.
    pub ranges: Vec<Option<BufferRange>>,
    /// The guest address of each vertex attribute.
    pub attributes: Vec<u64>,
    pub resolved: Resolved,
}

impl Device {
    /// Compiles the job's shaders once and runs it `repeat` times, each from the job's initial memory.
    ///
    /// The profile in `options` is [this device's](Self::profile), or that with features switched off.
    ///
    /// # Errors
    /// If a shader is refused, the job is past a limit of the device, or a Vulkan call fails.
    pub fn run(&self, job: &Job, options: &SpirvOptions, repeat: u32) -> Result<Run> {
        let (start, options) = (Instant::now(), &SpirvOptions { report_heap_misses: true, ..options.clone() });
        match &job.work {
            Work::Dispatch(dispatch) => {
                let bound = self.compile(job, Stage::Compute, &dispatch.shader, options)?;
                self.dispatch(job, &bound, dispatch.groups, repeat, start)
            }
            Work::Draw(draw) => self.draw(job, draw, options, repeat),
        }
    }

    fn compile(&self, job: &Job, stage: Stage, shader: &job::Shader, options: &SpirvOptions) -> Result<Bound> {
        let analysed = Shader::analyse(&job.source(stage, shader))?;
        let (launch, mut resolved) = (Launch::new(&shader.user_data, shader.address), Resolved::default());
        let alignment = self.limits.min_storage_buffer_offset_alignment.max(4) as u32;
        analysed.resolve(&launch, alignment, &job.initial_memory()?, &mut resolved)?;
        let module = analysed.emit(resolved.key(), options)?;
        let ranges = module.reflection.bindings.iter().map(|binding| match binding.resource {
            Resource::Buffer(index) => resolved.buffer(index),
            _ => None,
        });
        let address = |attribute: &VertexAttribute| attribute.address(&launch.user_data, &resolved);
        Ok(Bound {
            push_constants: module.push_constants(&launch, &resolved).collect(),
            overflow: module.overflow(&launch, &resolved).collect(),
            ranges: ranges.collect(),
            attributes: module.reflection.vertex_attributes.iter().map(address).collect(),
            resolved,
            words: module.words,
            reflection: module.reflection,
        })
    }
}

fn failure(cause: impl Into<String>) -> Error {
    Error::Vulkan { cause: cause.into() }
}

/// Makes an error that says what failed.
fn cannot(action: &'static str) -> impl Fn(vk::Result) -> Error {
    move |result| failure(format!("cannot {action}: {result:?}"))
}
