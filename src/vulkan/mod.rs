//! Runs jobs on the system's Vulkan device. It compiles through the public API, and builds each pipeline from the
//! module's reflection alone, as a renderer would.
#![allow(unsafe_code, reason = "Vulkan is a C interface")]

mod arena;
mod compute;
mod device;
mod session;

pub use device::Device;

use std::time::Instant;

use ash::vk;

use crate::job::{self, Job, Run, Work};
use crate::{BufferRange, Error, Reflection, Resolved, Resource, Result, RuntimeWord, Shader, SpirvOptions, Stage};

/// A module, and what it is given in one dispatch or draw.
pub(crate) struct Bound {
    pub words: Vec<u32>,
    pub reflection: Reflection,
    pub push_constants: Vec<u32>,
    pub overflow: Vec<u32>,
    /// For each of the reflection's bindings, its guest memory if it is a traced buffer.
    pub ranges: Vec<Option<BufferRange>>,
}

impl Bound {
    pub fn new(words: Vec<u32>, reflection: Reflection, shader: &job::Shader, resolved: &Resolved) -> Self {
        let value = |word: &RuntimeWord| match *word {
            RuntimeWord::UserData(index) => shader.user_data.get(index as usize).copied().unwrap_or(0),
            RuntimeWord::CodeAddressLow => shader.address as u32,
            RuntimeWord::CodeAddressHigh => (shader.address >> 32) as u32,
            RuntimeWord::Resolved(index) => resolved.words()[index as usize],
        };
        let ranges = reflection.bindings.iter().map(|binding| match binding.resource {
            Resource::Buffer(index) => resolved.buffer(index),
            _ => None,
        });
        Self {
            words,
            push_constants: reflection.push_constants.iter().map(value).collect(),
            overflow: reflection.overflow.iter().map(value).collect(),
            ranges: ranges.collect(),
            reflection,
        }
    }
}

impl Device {
    /// Compiles the job's shaders once and runs it `repeat` times, each from the job's initial memory.
    ///
    /// The profile in `options` is [this device's](Self::profile), or that with features switched off.
    ///
    /// # Errors
    /// If a shader is refused, the job is past a limit of the device, or a Vulkan call fails.
    pub fn run(&self, job: &Job, options: &SpirvOptions, repeat: u32) -> Result<Run> {
        let start = Instant::now();
        match &job.work {
            Work::Dispatch(dispatch) => {
                let bound = self.compile(job, Stage::Compute, &dispatch.shader, options)?;
                self.dispatch(job, &bound, dispatch.groups, repeat, start)
            }
            Work::Draw(_) => Err(failure("the runner cannot draw")),
        }
    }

    fn compile(&self, job: &Job, stage: Stage, shader: &job::Shader, options: &SpirvOptions) -> Result<Bound> {
        let analysed = Shader::analyse(&job.source(stage, shader))?;
        let resolved = Resolved::default();
        let module = analysed.emit(options)?;
        Ok(Bound::new(module.words, module.reflection, shader, &resolved))
    }
}

fn failure(cause: impl Into<String>) -> Error {
    Error::Vulkan { cause: cause.into() }
}

/// Makes an error that says what failed.
fn cannot(action: &'static str) -> impl Fn(vk::Result) -> Error {
    move |result| failure(format!("cannot {action}: {result:?}"))
}
