//! Runs a job on the CPU.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::pages::Pages;
use crate::api::{OwnedSource, link_source};
use crate::job::{Dispatch, Job, Region, Shader, Work};
use crate::{Engine, Key, Launch, Memory, Program, Resolved, Result, Source, Stage};

/// How to run a job on the CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct CpuOptions {
    /// What runs the shaders.
    pub engine: Engine,
    /// The most threads to use.
    pub threads: usize,
    /// How long each run may take.
    pub timeout: Duration,
    /// How many times to run it, each time from the job's initial memory.
    pub repeat: u32,
    /// Whether to [write a `perf` map](Program::write_perf_map) of each shader.
    pub perf_map: bool,
    /// Whether to compile for the [general key](crate::Key), and not for the job's own.
    pub general_key: bool,
}

impl CpuOptions {
    /// One run of at most a minute, on all cores.
    pub fn new(engine: Engine) -> Self {
        let threads = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self { engine, threads, timeout: Duration::from_secs(60), repeat: 1, perf_map: false, general_key: false }
    }
}

/// Makes the program for one of a job's shaders.
pub(crate) type Compile<'c> = &'c dyn Fn(Stage, &Shader) -> Result<Program>;

/// What running a job gave.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Run {
    /// Guest memory after the last run, for [`Job::check`].
    pub regions: Vec<Region>,
    /// The time from machine code to something runnable.
    pub compile_seconds: f64,
    /// The time of each run alone.
    pub run_seconds: Vec<f64>,
    /// On Vulkan, the guest addresses of the pages that were [marked](crate::PageLayout::marks_writes) as written.
    pub written_pages: Vec<u64>,
}

impl Job {
    /// One of the job's [shaders](Self::shaders), as the compiler takes it.
    pub fn source<'j>(&'j self, stage: Stage, shader: &'j Shader) -> Source<'j> {
        let mut source = Source::new(&shader.code, self.target, stage, shader.wave_size, &self.registers);
        source.entry = shader.entry;
        source.distinct_pointers = shader.distinct_pointers;
        source.draw_sgprs = shader.draw_sgprs;
        source
    }

    /// What one of the job's shaders is started with, including the addresses that the registers give it and the
    /// counts and the fixed-function state of the work. On the CPU, it stops at `deadline`.
    pub fn launch(&self, stage: Stage, shader: &Shader, deadline: Option<Instant>) -> Launch<'static> {
        self.with_work(shader.launch(deadline).with_addresses(stage, &self.registers))
    }

    /// Like [`source`](Self::source), with the code that the shader jumps to in the job's memory.
    pub(crate) fn linked(&self, stage: Stage, shader: &Shader) -> Result<Arc<OwnedSource>> {
        link_source(&self.source(stage, shader), &self.launch(stage, shader, None), &self.initial_memory()?)
    }

    /// Guest memory as it is before the run, all of it read-only.
    ///
    /// # Errors
    /// If regions overlap.
    pub fn initial_memory(&self) -> Result<Memory<'_>> {
        let mut memory = self.memory([])?;
        for region in &self.regions {
            memory.map_read_only(region.address, &region.bytes)?;
        }
        Ok(memory)
    }

    /// Compiles the job's shaders once, and runs it.
    ///
    /// # Errors
    /// If a shader is refused, faults or runs out of time.
    pub fn run(&self, options: &CpuOptions) -> Result<Run> {
        self.run_with(options, &|stage, shader| {
            let program = self.compile(stage, shader, options)?;
            if options.perf_map {
                program.write_perf_map(stage.name())?;
            }
            Ok(program)
        })
    }

    pub(crate) fn run_with(&self, options: &CpuOptions, compile: Compile) -> Result<Run> {
        match &self.work {
            Work::Dispatch(dispatch) => self.run_dispatch(dispatch, options, compile),
            Work::Draw(draw) => self.run_draw(draw, options, compile),
        }
    }

    fn run_dispatch(
        &self,
        Dispatch { shader, groups }: &Dispatch,
        options: &CpuOptions,
        compile: Compile,
    ) -> Result<Run> {
        let start = Instant::now();
        let program = compile(Stage::Compute, shader)?;
        self.run_repeatedly(start.elapsed(), options, |contents, deadline| {
            program.dispatch(&shader.launch(deadline), *groups, &mut self.memory(contents)?, options.threads)
        })
    }

    pub(super) fn compile(&self, stage: Stage, shader: &Shader, options: &CpuOptions) -> Result<Program> {
        if options.engine == Engine::Reference {
            return Program::reference(&self.linked(stage, shader)?.source());
        }
        if options.general_key {
            return crate::Shader::analyse(&self.linked(stage, shader)?.source())?
                .compile(&Key::default(), options.engine);
        }
        let analysed = crate::Shader::analyse(&self.source(stage, shader))?;
        let mut resolved = Resolved::default();
        analysed.resolve_for_cpu(&self.launch(stage, shader, None), &self.initial_memory()?, &mut resolved)?;
        analysed.compile(resolved.key(), options.engine)
    }

    /// Times each call of `run`, which is given the initial contents of the regions and a deadline.
    pub(super) fn run_repeatedly(
        &self,
        compile_time: Duration,
        options: &CpuOptions,
        mut run: impl FnMut(Vec<&mut [u8]>, Option<Instant>) -> Result<()>,
    ) -> Result<Run> {
        let mut pages = Pages::new(&self.regions)?;
        let mut run_seconds = Vec::new();
        for _ in 0..options.repeat {
            let mut contents = pages.contents();
            for (bytes, region) in contents.iter_mut().zip(&self.regions) {
                bytes.copy_from_slice(&region.bytes);
            }
            let _span = tracing::info_span!("run").entered();
            let start = Instant::now();
            run(contents, start.checked_add(options.timeout))?;
            run_seconds.push(start.elapsed().as_secs_f64());
        }
        let mut regions = self.regions.clone();
        if !run_seconds.is_empty() {
            for (region, bytes) in regions.iter_mut().zip(pages.contents()) {
                region.bytes.copy_from_slice(bytes);
            }
        }
        Ok(Run { regions, compile_seconds: compile_time.as_secs_f64(), run_seconds, written_pages: Vec::new() })
    }

    /// The code, and the job's regions with these contents, to read and write.
    pub(crate) fn memory<'m>(&'m self, contents: impl IntoIterator<Item = &'m mut [u8]>) -> Result<Memory<'m>> {
        let mut memory = Memory::new();
        for (address, code) in self.code_regions() {
            memory.map_read_only(address, code)?;
        }
        for (region, bytes) in self.regions.iter().zip(contents) {
            memory.map(region.address, bytes)?;
        }
        Ok(memory)
    }
}

impl Shader {
    /// What it is started with, but for the addresses that [`Job::launch`] adds. On the CPU, it stops at `deadline`.
    pub fn launch(&self, deadline: Option<Instant>) -> Launch<'static> {
        let padded = Launch::new(&self.user_data, self.address).user_data;
        Launch { deadline, ..Launch::new(&padded, self.address) }
    }
}
