//! `wavelift run`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::ValueEnum;
use serde_json::json;
use wavelift::job::{CpuOptions, Job, Mismatch, Picture, Run};
use wavelift::vulkan::Device;
use wavelift::{Engine, Error, FaultKind};

use crate::host::pages::RunPages;
use crate::host::{DrawChoices, Float, Isa, ProfileChanges};
use crate::output;
use crate::part::Area;

/// Run a job, and check its expectations
#[derive(clap::Args)]
#[command(after_help = "Examples:
  wavelift run shaders/llvm/saxpy-w64 --backend vulkan --out results
  wavelift run shaders/aco/pbr-w32 --backend interp --rect 24,24,16,16
  perf record wavelift run shaders/llvm/big-terrain-w32 --repeat 1000 --perf-map")]
pub struct Arguments {
    /// A job file, or the folder that holds job.toml
    job: PathBuf,
    /// Where it runs
    #[arg(long, value_enum, default_value = "cpu", ignore_case = true)]
    backend: Backend,
    #[command(flatten)]
    area: Area,
    /// For cpu: the vector instructions to use [default: the best that the processor has]
    #[arg(long, value_enum, ignore_case = true)]
    isa: Option<Isa>,
    /// For cpu: the threads to use [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// For cpu: write /tmp/perf-PID.map, so that perf names the guest instruction of each sample
    #[arg(long)]
    perf_map: bool,
    /// For interp: run the optimized IR, not the IR as it was lifted
    #[arg(long)]
    optimized: bool,
    /// For vulkan: how closely floats follow the guest
    #[arg(long, value_enum, default_value = "exact", ignore_case = true)]
    float: Float,
    /// For vulkan: turn a vertex shader's fetches into vertex attributes
    #[arg(long)]
    vertex_attributes: bool,
    /// For vulkan: fault once a thread's loops have repeated N times
    #[arg(long, value_name = "N")]
    loop_bound: Option<u32>,
    #[command(flatten)]
    pages: RunPages,
    /// Compile for the general key, which assumes nothing of the descriptors
    #[arg(long)]
    general_key: bool,
    /// Assume that different pointers never reach the same bytes
    #[arg(long)]
    distinct_pointers: bool,
    #[command(flatten)]
    changes: ProfileChanges,
    #[command(flatten)]
    draw: DrawChoices,
    /// Stop a dispatch that runs longer than this on the CPU
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,
    /// Write each region's final bytes as DIR/NAME.bin, and each colour target as DIR/NAME.png
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Compile once and run N times, each from the job's initial memory
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU32,
    /// Print the result and the times as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Backend {
    /// Generated x86-64
    Cpu,
    /// SPIR-V, on the system's Vulkan device
    Vulkan,
    /// The reference interpreter
    Interp,
}

pub fn seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    if seconds.is_nan() || seconds <= 0.0 {
        bail!("it must be more than 0");
    }
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

struct Outcome {
    /// The engine or the Vulkan device.
    device: String,
    run: Run,
    expectations: usize,
    mismatches: Vec<Mismatch>,
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let Outcome { device, run, expectations, mismatches } = match run_and_check(arguments) {
        Err(error) if arguments.json => {
            output::print_json(json!({ "passed": false, "error": output::error_json(&error) }))?;
            return Err(error);
        }
        outcome => outcome?,
    };
    mismatches.iter().for_each(output::error);
    let passed = mismatches.is_empty();
    if arguments.json {
        let describe = |mismatch: &Mismatch| {
            let Mismatch { expectation, count, address, pixel, .. } = mismatch;
            let message = mismatch.to_string();
            json!({ "expectation": expectation, "count": count, "address": address, "pixel": pixel, "message": message })
        };
        output::print_json(json!({
            "passed": passed,
            "device": device,
            "expectations": expectations,
            "mismatches": mismatches.iter().map(describe).collect::<Vec<_>>(),
            "compile_seconds": run.compile_seconds,
            "run_seconds": run.run_seconds,
        }))?;
    } else {
        let best = run.run_seconds.iter().copied().fold(f64::INFINITY, f64::min);
        output::print(format_args!(
            "{}: {} of {expectations} expectations met on {device}; compiled in {:.3} ms, ran in {:.3} ms\n",
            output::verdict(passed, if passed { "ok" } else { "FAILED" }),
            expectations - mismatches.len(),
            1e3 * run.compile_seconds,
            1e3 * best,
        ))?;
    }
    Ok(output::status(passed))
}

fn run_and_check(arguments: &Arguments) -> Result<Outcome> {
    let mut job = Job::load(&arguments.job)?;
    arguments.area.apply(&mut job)?;
    if arguments.distinct_pointers {
        job.assume_distinct_pointers();
    }
    if let Some(folder) = &arguments.out {
        output::create_folder(folder)?;
    }
    let (device, run) = match arguments.backend {
        Backend::Vulkan => run_on_vulkan(&job, arguments)?,
        Backend::Cpu => run_on_cpu(&job, arguments.isa.map_or_else(best_engine, Engine::from), arguments)?,
        Backend::Interp if arguments.optimized => run_on_cpu(&job, Engine::Interpreter, arguments)?,
        Backend::Interp => run_on_cpu(&job, Engine::Reference, arguments)?,
    };
    let mismatches = job.check(&run.regions);
    if let Some(folder) = &arguments.out {
        for region in &run.regions {
            output::write_file(folder, &format!("{}.bin", region.name), &region.bytes)?;
        }
        job.pictures(&run.regions).try_for_each(|picture| write_picture(folder, &job, &picture, "png").map(drop))?;
    }
    for picture in mismatches.iter().filter_map(|mismatch| job.difference(mismatch, &run.regions)) {
        output::note(match &arguments.out {
            Some(folder) => {
                format!("{} shows the differences", write_picture(folder, &job, &picture, "diff.png")?.display())
            }
            None => "--out DIR writes a picture of the differences".to_owned(),
        });
    }
    Ok(Outcome { device, run, expectations: job.expectations.len(), mismatches })
}

fn write_picture(folder: &Path, job: &Job, picture: &Picture, suffix: &str) -> Result<PathBuf> {
    let name = format!("{}.{suffix}", job.regions[picture.region].name);
    output::write_file(folder, &name, &output::png(picture)?)?;
    Ok(folder.join(name))
}

fn best_engine() -> Engine {
    let engine = Engine::best();
    if engine == Engine::Interpreter {
        output::note("this processor has no AVX2, so the cpu back end falls back to the interpreter");
    }
    engine
}

fn run_on_cpu(job: &Job, engine: Engine, arguments: &Arguments) -> Result<(String, Run)> {
    let mut options = CpuOptions::new(engine);
    options.threads = arguments.threads.map_or(options.threads, NonZeroUsize::get);
    options.timeout = arguments.timeout;
    options.perf_map = arguments.perf_map;
    options.general_key = arguments.general_key;
    options.repeat = arguments.repeat.get();
    match job.run(&options) {
        Err(Error::Fault(fault)) if fault.kind == FaultKind::Cancelled => {
            let context = format!("timed out after {} s (see --timeout)", arguments.timeout.as_secs_f64());
            Err(anyhow::Error::new(Error::Fault(fault)).context(context))
        }
        run => Ok((engine.name().to_owned(), run?)),
    }
}

fn run_on_vulkan(job: &Job, arguments: &Arguments) -> Result<(String, Run)> {
    let device = Device::open()?;
    let mut options = wavelift::SpirvOptions::new(arguments.changes.apply(device.profile())?, arguments.float.into());
    options.vertex_attributes = arguments.vertex_attributes;
    options.draw = arguments.draw.options();
    options.loop_bound = arguments.loop_bound;
    options.page_table = arguments.pages.layout(job);
    options.report_faults = true;
    crate::host::allow_every_buffer(&mut options);
    let run = if arguments.general_key { Device::run_with_general_key } else { Device::run };
    Ok((device.name().to_owned(), run(&device, job, &options, arguments.repeat.get())?))
}
