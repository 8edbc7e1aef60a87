//! Takes a damaged job through the disassembler and every back end.

use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::{Fuzzer, Verdict, unspecified};
use crate::interp::watch;
use crate::job::{Job, Region, Work};
use crate::runner::CpuOptions;
use crate::testing::differential::{difference, spirv_complaint};
use crate::{Engine, Error, FaultKind, FloatMode, Key, Profile, Resolved, Result, Shader, SpirvOptions};
use crate::{Walk, disassemble};

/// The reference is stopped after this many IR instructions, and there is then nothing to compare with.
pub const MAX_STEPS: u32 = 12_000;
/// Each run copies the job's memory, so a job with more is only compiled.
const MAX_MEMORY: usize = 16 << 20;

/// The outcome of a job that changed memory, and did so alike on all engines.
pub const AGREED: &str = "agreed";

/// Gives `None` for a refusal. An internal error is a failure, and so is a panic, which has become one.
pub fn unless_refused<T>(result: Result<T>) -> Result<Option<T>, String> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error @ Error::Internal { .. }) => Err(error.to_string()),
        Err(error) => {
            assert!(!error.to_string().is_empty());
            Ok(None)
        }
    }
}

pub fn run(job: &Job, engine: Engine, timeout: Duration) -> Result<Vec<Region>> {
    Ok(job.run(&CpuOptions { threads: 1, timeout, ..CpuOptions::new(engine) })?.regions)
}

/// Cuts the work down to what shows each part of the shaders.
fn shorten(job: &mut Job) {
    job.expectations.clear();
    match &mut job.work {
        Work::Dispatch(dispatch) => dispatch.groups = dispatch.groups.map(|count| count.min(1)),
        Work::Draw(draw) => {
            (draw.width, draw.height) = (draw.width.min(8), draw.height.min(8));
            (draw.vertices, draw.instances) = (draw.vertices.min(6), draw.instances.min(2));
        }
    }
}

impl Fuzzer<'_> {
    pub(super) fn back_ends(&mut self, mut job: Job) -> Verdict {
        shorten(&mut job);
        let is_large = job.regions.iter().map(|region| region.bytes.len()).sum::<usize>() > MAX_MEMORY;
        self.job = (!is_large).then(|| job.clone());
        let Some(memory) = unless_refused(job.initial_memory())? else { return Ok("refused") };
        let mut shaders = Vec::new();
        for (stage, guest) in job.shaders() {
            let walk = if self.rng.u8(..4) == 0 { Walk::Linear } else { Walk::From(guest.entry) };
            unless_refused(disassemble(&guest.code, walk, job.target, guest.wave_size).map(|text| text.to_string()))?;
            let Some(shader) = unless_refused(Shader::analyse(&job.source(stage, guest)))? else {
                return Ok("refused");
            };
            let mut resolved = Resolved::default();
            unless_refused(shader.resolve(&job.launch(stage, guest, None), 16, &memory, &mut resolved))?;
            shaders.push((shader, resolved));
        }
        for (shader, resolved) in &shaders {
            self.check_spirv(shader, resolved.key())?;
        }
        if is_large {
            return Ok("too large to run");
        }
        check_cpu(&job)
    }

    /// Validates the module for some host.
    pub(super) fn check_spirv(&mut self, shader: &Shader, key: &Key) -> Result<(), String> {
        let rng = &mut self.rng;
        let (host, profile) = Profile::NAMED[rng.usize(..Profile::NAMED.len())];
        let lanes = if rng.bool() { profile.subgroup_size } else { 8 << rng.u32(..4) };
        let floats = if rng.u8(..3) == 0 { FloatMode::Exact } else { FloatMode::Host };
        let mut options = SpirvOptions::new(profile.with_subgroup_size(lanes), floats);
        options.uniform_buffers = true;
        options.texel_buffers = true;
        options.lds_buffer = true;
        let marks = rng.bool();
        let pages = crate::spirv::PageLayout {
            marks_misses: marks,
            marks_writes: marks,
            ..crate::spirv::PageLayout::new(14, 40)
        };
        options.page_table = (lanes % 3 == 1).then_some(pages);
        options.report_faults = rng.u8(..4) == 0;
        options.loop_bound = (rng.u8(..4) == 0).then_some(1000);
        let (general, is_general) = (Key::default(), rng.u8(..8) == 0);
        let named = |problem| {
            format!(
                "{problem} ({host}, {lanes} lanes, {floats:?}, bound {:?}, general {is_general})",
                options.loop_bound
            )
        };
        let module = unless_refused(crate::inspect::module(shader, if is_general { &general } else { key }, &options))
            .map_err(named)?;
        let (Some(module), Some(valid)) = (module, &mut self.valid) else { return Ok(()) };
        let hash = xxh3_64(bytemuck::cast_slice(&module.words));
        if !valid.contains(&hash) {
            spirv_complaint(&module.words).map_or(Ok(()), |complaint| Err(named(complaint)))?;
            valid.insert(hash);
        }
        Ok(())
    }
}

pub fn is_stopped<T>(result: &Result<T>) -> bool {
    matches!(result, Err(Error::Fault(fault)) if fault.kind == FaultKind::Cancelled)
}

/// Compares generated code with the unoptimized interpreter. If that faults so must the code, though another lane may
/// get there first.
fn check_cpu(job: &Job) -> Verdict {
    let expected = watch::run(MAX_STEPS, None, || run(job, Engine::Reference, Duration::MAX));
    let mut outcome = match &expected {
        Ok(regions) if *regions == job.regions => "wrote nothing alike",
        Ok(_) => AGREED,
        _ if is_stopped(&expected) => "stopped",
        Err(Error::Fault(_)) => "faulted alike",
        Err(_) => return unless_refused(expected).map(|_| "refused"),
    };
    for engine in [Engine::Avx512, Engine::Avx2].into_iter().filter(|engine| engine.is_supported()) {
        let timeout = if is_stopped(&expected) { Duration::from_micros(300) } else { Duration::from_secs(5) };
        let actual = run(job, engine, timeout);
        let problem = match (&expected, &actual) {
            (_, Err(error @ Error::Internal { .. })) => return Err(format!("{}: {error}", engine.name())),
            (_, Err(Error::Limit { .. })) => return Ok("refused"),
            _ if is_stopped(&expected) => None,
            (Ok(expected), Ok(actual)) => difference(expected, actual),
            (Err(_), Err(Error::Fault(_))) if !is_stopped(&actual) => None,
            (Err(fault), Err(Error::Fault(_))) => Some(format!("it hangs, and misses a fault: {fault}")),
            (Err(fault), Ok(_)) => Some(format!("it misses a fault: {fault}")),
            (_, Err(error)) => Some(format!("only it fails: {error}")),
        };
        if let Some(problem) = problem {
            outcome =
                unspecified::excuse(job, &expected, &actual).ok_or_else(|| format!("{}: {problem}", engine.name()))?;
        }
    }
    Ok(outcome)
}
