//! Runs a job every way, and says where a result departs from that of the unoptimized interpreter.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{self, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::save::{failure_folder, save_job};
use crate::compiler::{self, ResourcePath};
use crate::interp::Interpreter;
use crate::ir::Function;
use crate::job::{Dispatch, Job, Region, Work};
use crate::resources::KeyFor;
use crate::runner::vulkan::Device;
use crate::spirv::PageLayout;
use crate::{Engine, Error, FaultKind, FloatMode, Launch, Memory, Profile, Resolved, Result};
use crate::{Shader, SpirvOptions, Stage};

/// A Vulkan driver that takes longer to compile and run a program has hung.
const DRIVER_PATIENCE: Duration = Duration::from_secs(300);

/// A way of running a job.
#[derive(Clone, Copy)]
pub enum Path<'d> {
    Cpu(Engine),
    /// The interpreter on one lane at a time, if the shader is narrowed. That tries the proof harder than any host.
    LoneLanes,
    /// Only compiling, which checks the registers, for an instruction set that this processor lacks.
    Compiler(Engine),
    Vulkan(&'d Device),
    /// Only `spirv-val`, on the module for a host with this many lanes.
    Validator(u32),
}

impl Path<'_> {
    pub fn name(self) -> String {
        match self {
            Self::Cpu(engine) => engine.name().into(),
            Self::Compiler(engine) => format!("compile-{}", engine.name()),
            Self::LoneLanes => "lone-lanes".into(),
            Self::Vulkan(device) => format!("vulkan-{}", device.profile().subgroup_size),
            Self::Validator(lanes) => format!("spirv-val-{lanes}"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Symptom {
    WrongResult,
    Hang,
    Error,
}

pub struct Failure<'d> {
    pub path: Path<'d>,
    pub symptom: Symptom,
    pub detail: String,
}

/// Returns whether the shader was narrowed for the CPU. A run there that outlasts `patience` has hung.
pub fn compare<'d>(job: &Job, paths: &[Path<'d>], patience: Duration) -> Result<bool, Failure<'d>> {
    let expected = attempt(Path::Cpu(Engine::Reference), || reference(job, patience))?;
    let function = attempt(Path::Cpu(Engine::Interpreter), || optimized(job))?;
    for &path in paths {
        let actual = match path {
            Path::Cpu(engine) => attempt(path, || on_cpu(job, &function, engine, patience))?,
            Path::Compiler(engine) => {
                attempt(path, || only_compile(&function, engine))?;
                continue;
            }
            Path::LoneLanes if !function.info.narrowed => continue,
            Path::LoneLanes => attempt(path, || interpret(job, Interpreter::in_runs_of(&function, 1), patience))?,
            Path::Vulkan(device) => attempt(path, || on_vulkan(job, device))?,
            Path::Validator(lanes) => match attempt(path, || complaint(job, lanes))? {
                Some(detail) => return Err(Failure { path, symptom: Symptom::Error, detail }),
                None => continue,
            },
        };
        if let Some(detail) = difference(&expected, &actual) {
            return Err(Failure { path, symptom: Symptom::WrongResult, detail });
        }
    }
    Ok(function.info.narrowed)
}

fn attempt<'d, T>(path: Path<'d>, work: impl FnOnce() -> Result<T>) -> Result<T, Failure<'d>> {
    let (symptom, detail) = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(Error::Fault(fault))) if fault.kind == FaultKind::Cancelled => {
            (Symptom::Hang, format!("it hangs, at pc {:#x}", fault.pc))
        }
        Ok(Err(error)) => (Symptom::Error, error.to_string()),
        Err(_) => (Symptom::Error, "it panicked".to_owned()),
    };
    Err(Failure { path, symptom, detail })
}

pub fn difference(expected: &[Region], actual: &[Region]) -> Option<String> {
    let (expected, actual) = expected.iter().zip(actual).find(|(expected, actual)| expected != actual)?;
    let [want, got] =
        [expected, actual].map(|region| region.bytes.as_chunks().0.iter().map(|&w| u32::from_le_bytes(w)));
    let wrong: Vec<_> = want.zip(got).enumerate().filter(|(_, (want, got))| want != got).collect();
    let Some(&(index, (want, got))) = wrong.first() else {
        return Some(format!("the end of {} differs", expected.name));
    };
    Some(format!("{} dwords of {} differ: at {:#x}, {got:#x} for {want:#x}", wrong.len(), expected.name, 4 * index))
}

pub fn dispatch(job: &Job) -> &Dispatch {
    let Work::Dispatch(dispatch) = &job.work else { unreachable!("only compute shaders are generated") };
    dispatch
}

/// Memory after the unoptimized interpreter has run.
pub fn reference(job: &Job, patience: Duration) -> Result<Vec<Region>> {
    let function = compiler::reference(&job.source(Stage::Compute, &dispatch(job).shader))?;
    interpret(job, Interpreter::new(&function), patience)
}

fn optimized(job: &Job) -> Result<Function> {
    let (shader, mut resolved) = (&dispatch(job).shader, Resolved::default());
    let analysis = compiler::analyse(&job.source(Stage::Compute, shader), &mut |_, _| {})?;
    analysis.plan.resolve(&shader.launch(None), KeyFor::Cpu, &job.initial_memory()?, &mut resolved);
    let specialized = compiler::specialize(&analysis, resolved.key(), ResourcePath::GuestMemory, &mut |_, _| {})?;
    Ok(compiler::fit_to_cpu(specialized.function, &mut |_, _| {})?.0)
}

fn on_cpu(job: &Job, function: &Function, engine: Engine, patience: Duration) -> Result<Vec<Region>> {
    #[cfg(target_arch = "x86_64")]
    if let Some(isa) = engine.isa() {
        let program = crate::x86::compile(function, isa)?;
        return run(job, patience, |launch, groups, memory| program.dispatch(launch, groups, memory, 1));
    }
    interpret(job, Interpreter::new(function), patience)
}

/// Nothing can stop a device that hangs, so then this saves the job and ends the process.
fn on_vulkan(job: &Job, device: &Device) -> Result<Vec<Region>> {
    thread::scope(|scope| {
        // The channel closes when the run is over.
        let (_running, watched) = mpsc::channel::<()>();
        scope.spawn(move || {
            if watched.recv_timeout(DRIVER_PATIENCE) == Err(RecvTimeoutError::Timeout) {
                let saved = save_job(&failure_folder("differential").join("vulkan-hang"), job.clone());
                // The harness would lose what `eprintln!` writes.
                _ = writeln!(std::io::stderr(), "a program hangs on Vulkan ({saved})");
                process::exit(1);
            }
        });
        Ok(device.run(job, &options_for(job, device.profile()), 1)?.regions)
    })
}

#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn only_compile(function: &Function, engine: Engine) -> Result<()> {
    #[cfg(target_arch = "x86_64")]
    engine.isa().map(|isa| crate::x86::compile(function, isa)).transpose()?;
    Ok(())
}

fn interpret(job: &Job, mut interpreter: Interpreter, patience: Duration) -> Result<Vec<Region>> {
    run(job, patience, |launch, groups, memory| interpreter.dispatch(launch, groups, memory))
}

fn run(
    job: &Job,
    patience: Duration,
    work: impl FnOnce(&Launch, [u32; 3], &mut Memory) -> Result<()>,
) -> Result<Vec<Region>> {
    let (Dispatch { shader, groups }, mut regions) = (dispatch(job), job.regions.clone());
    let launch = shader.launch(Some(Instant::now() + patience));
    work(&launch, *groups, &mut job.memory(regions.iter_mut().map(|region| &mut region.bytes[..]))?)?;
    Ok(regions)
}

fn complaint(job: &Job, lanes: u32) -> Result<Option<String>> {
    let (shader, mut resolved) = (&dispatch(job).shader, Resolved::default());
    let analysed = Shader::analyse(&job.source(Stage::Compute, shader))?;
    analysed.resolve(&shader.launch(None), 16, &job.initial_memory()?, &mut resolved)?;
    let options = options_for(job, Profile::DESKTOP.with_subgroup_size(lanes));
    Ok(spirv_complaint(&analysed.emit(resolved.key(), &options)?.words))
}

/// Half of the programs get the kinds of buffer that an embedder has to ask for. lavapipe's buffers behave as AMD's do,
/// so half of those are taken for AMD's.
fn options_for(job: &Job, profile: Profile) -> SpirvOptions {
    let choice = dispatch(job).shader.code.len() / 4;
    let is_chosen = choice % 2 == 1;
    let mut options = SpirvOptions::new(profile, FloatMode::Exact);
    options.uniform_buffers = is_chosen;
    options.texel_buffers = is_chosen;
    // Pages are small, so that accesses often run into the next.
    options.page_table = is_chosen.then(|| PageLayout { leaf_bits: 16, ..PageLayout::new(8, 40) });
    options.profile.rdna_buffers |= choice % 4 == 3 && profile.quirks == Profile::LAVAPIPE.quirks;
    options
}

/// What `spirv-val` has against a module.
pub fn spirv_complaint(words: &[u32]) -> Option<String> {
    let mut command = Command::new("spirv-val");
    command.args(["--target-env", "vulkan1.2", "-"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().expect("spirv-val starts");
    child.stdin.take().expect("a pipe").write_all(bytemuck::cast_slice(words)).expect("spirv-val reads the module");
    let output = child.wait_with_output().expect("spirv-val ends");
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).trim_end().to_owned())
}
