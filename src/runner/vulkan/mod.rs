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
mod paging;
mod plan;
mod sampler;
mod session;
mod texels;

pub use crate::device::profile_of;
pub use device::Device;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

use ash::vk;

use super::Run;
use crate::job::{self, Job, Work};
use crate::{BufferRange, Error, Key, Launch, Reflection, Resolved, Resource, Result, Shader, SpirvOptions, Stage};
use crate::{FaultKind, Module, Profile, Recording, VertexAttribute};

/// Every device can make 4,000 samplers, which have to do for all stages.
const MOST_IN_ARRAYS: u32 = 1024;

/// A module, and what it is given in one dispatch or draw.
pub(crate) struct Bound {
    pub words: Vec<u32>,
    pub reflection: Reflection,
    pub push_constants: Vec<u32>,
    pub overflow: Vec<u32>,
    /// For each of the reflection's bindings, its guest memory if it is a traced buffer or an array of them.
    pub ranges: Vec<Vec<BufferRange>>,
    /// The guest address of each vertex attribute.
    pub attributes: Vec<u64>,
    pub resolved: Resolved,
    /// What explains its faults.
    pub shader: Option<Rc<Shader>>,
}

/// How a job's shaders become modules.
#[derive(Clone)]
struct Compilation {
    options: SpirvOptions,
    general_key: bool,
    /// The most images and samplers in a module that has arrays of them.
    most_in_arrays: u32,
    /// Whether some shader has an indexed table, which may have become such an array.
    has_tables: Rc<Cell<bool>>,
}

impl Compilation {
    /// The modules will run on the device whose profile is `host`, so they need its quirks whatever they are made for.
    fn new(options: &SpirvOptions, host: Profile, general_key: bool) -> Self {
        let mut options = SpirvOptions { report_heap_misses: true, ..options.clone() };
        options.profile.quirks = options.profile.quirks.union(host.quirks);
        Self { options, general_key, most_in_arrays: MOST_IN_ARRAYS, has_tables: Rc::default() }
    }
}

impl Device {
    /// Compiles the job's shaders once and runs it `repeat` times, each from the job's initial memory.
    ///
    /// The profile in `options` is [this device's](Self::profile), or that with features switched off. The modules
    /// work around the faults of this device's driver, whatever the profile. A page table whose misses are marked
    /// starts empty, and is filled from those.
    ///
    /// # Errors
    /// If a shader is refused or [reports a fault](SpirvOptions::report_faults), the job is past a limit of the device, or a Vulkan call fails.
    pub fn run(&self, job: &Job, options: &SpirvOptions, repeat: u32) -> Result<Run> {
        self.run_with(job, Compilation::new(options, self.profile(), false), repeat)
    }

    /// Like [`run`](Self::run), with modules for the [general key](crate::Key).
    ///
    /// # Errors
    /// As for [`run`](Self::run), and as for [`Module::check`](crate::Module::check).
    pub fn run_with_general_key(&self, job: &Job, options: &SpirvOptions, repeat: u32) -> Result<Run> {
        self.run_with(job, Compilation::new(options, self.profile(), true), repeat)
    }

    fn run_with(&self, job: &Job, compilation: Compilation, repeat: u32) -> Result<Run> {
        let outcome = self.attempt(job, &compilation, repeat);
        let is_due_to_arrays = match &outcome {
            // An array holds descriptors that the job may never use, and that the device may be unable to take.
            Err(Error::Vulkan { .. }) => compilation.has_tables.get(),
            Err(Error::Fault(fault)) => fault.kind == FaultKind::PastArray,
            _ => false,
        };
        if is_due_to_arrays {
            self.attempt(job, &Compilation { most_in_arrays: 0, ..compilation }, repeat)
        } else {
            outcome
        }
    }

    fn attempt(&self, job: &Job, compilation: &Compilation, repeat: u32) -> Result<Run> {
        let start = Instant::now();
        match &job.work {
            Work::Dispatch(dispatch) => {
                let mut prepared = self.prepare(job, Stage::Compute, &dispatch.shader, compilation)?;
                if prepared.shader.counts_threads() {
                    prepared.launch.threads = Some(dispatch.groups);
                    prepared.resolve(job, self.alignment())?;
                }
                let (shader, key) = prepared.keyed(compilation);
                let bound = prepared.bind(&shader.emit(key, &compilation.options)?, None)?;
                self.dispatch(job, &bound, shader.workgroups(dispatch.groups), repeat, start)
            }
            Work::Draw(draw) => self.draw(job, draw, compilation, repeat),
        }
    }

    fn alignment(&self) -> u32 {
        self.profile().buffer_alignment
    }

    fn prepare(&self, job: &Job, stage: Stage, shader: &job::Shader, compilation: &Compilation) -> Result<Prepared> {
        let launch = job.launch(stage, shader, None);
        let shader = Rc::new(Shader::analyse(&job.source(stage, shader))?);
        let mut prepared = Prepared { shader, launch, resolved: Resolved::default(), general: Key::default() };
        // The images are copies of guest memory, so they hold fragments.
        prepared.resolved.offer.fmask_views = true;
        prepared.resolved.allow_arrays(&compilation.options.profile, compilation.most_in_arrays);
        prepared.resolved.allow_pointers(true);
        // A binding gives zeros where the guest has no memory. To see a fault there, the module has to go by address.
        if compilation.options.report_faults && compilation.options.profile.device_addresses {
            prepared.resolved.leave_to_run_time(arena::gaps(job));
        }
        prepared.resolve(job, self.alignment())?;
        if prepared.resolved.has_tables() {
            compilation.has_tables.set(true);
        }
        Ok(prepared)
    }
}

/// One of a job's shaders, with its launch and its resources.
struct Prepared {
    shader: Rc<Shader>,
    launch: Launch<'static>,
    resolved: Resolved,
    general: Key,
}

impl Prepared {
    fn resolve(&mut self, job: &Job, alignment: u32) -> Result<()> {
        self.shader.resolve(&self.launch, alignment, &job.initial_memory()?, &mut self.resolved)?;
        self.shader.unbind_pending(&mut self.resolved)
    }

    fn keyed(&self, compilation: &Compilation) -> (&Shader, &Key) {
        (&self.shader, if compilation.general_key { &self.general } else { self.resolved.key() })
    }

    /// Gives one of its modules what that asks for, in a dispatch or in the draw that has this recording.
    fn bind(&self, module: &Module, recording: Option<&Recording>) -> Result<Bound> {
        let Self { launch, resolved, .. } = self;
        module.check(launch, resolved)?;
        let ranges = module.reflection.bindings.iter().map(|binding| match binding.resource {
            Resource::Indices => Vec::from_iter(recording.map(|recording| recording.indices)),
            Resource::BufferArray { array, length } => {
                (0..length).filter_map(|index| resolved.array_buffer(array, index)).collect()
            }
            resource => Vec::from_iter(resource.buffer().and_then(|descriptor| resolved.buffer(descriptor))),
        });
        let address = |attribute: &VertexAttribute| attribute.address(&launch.user_data, resolved);
        let overflow = match recording.and_then(|recording| recording.steps.first()) {
            Some(step) => step.overflow(module, launch, resolved).collect(),
            None => module.overflow(launch, resolved).collect(),
        };
        Ok(Bound {
            push_constants: module.push_constants(launch, resolved).collect(),
            overflow,
            ranges: ranges.collect(),
            attributes: module.reflection.vertex_attributes.iter().map(address).collect(),
            resolved: resolved.clone(),
            shader: Some(Rc::clone(&self.shader)),
            words: module.words.clone(),
            reflection: module.reflection.clone(),
        })
    }
}

impl Bound {
    /// The size of the full subgroups that its pipeline has to require, if any.
    fn required_subgroup_size(&self) -> Option<u32> {
        self.reflection.required_subgroup_size()
    }
}

fn failure(cause: impl Into<String>) -> Error {
    Error::Vulkan { cause: cause.into() }
}

/// A descriptor that the device cannot take is a failure of this device, and not of the shader.
fn cannot_bind(error: Error) -> Error {
    failure(error.to_string())
}

/// Makes an error that says what failed.
fn cannot(action: &'static str) -> impl Fn(vk::Result) -> Error {
    move |result| failure(format!("cannot {action}: {result:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FloatMode;
    use crate::interface::quirks::Quirks;

    #[test]
    fn any_profile_gains_the_quirks_of_the_device() {
        let options = SpirvOptions::new(Profile::MOLTENVK, FloatMode::Host);
        let profile = Compilation::new(&options, Profile::LAVAPIPE, false).options.profile;
        let quirks = Quirks {
            products_add_zero: true,
            atomics_need_a_variable: true,
            lacks_per_vertex_inputs: true,
            ..Quirks::LAVAPIPE
        };
        assert_eq!(profile, Profile { quirks, ..Profile::MOLTENVK });
    }
}
