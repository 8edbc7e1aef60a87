//! `wavelift convert`. One input's failure never stops the others, and the result does not depend on the threads.
//!
//! A thread holds one input at a time, and only a line of the report outlives it.

mod report;
mod stale;
mod tasks;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;
use wavelift::inspect;
use wavelift::job::Job;
use wavelift::{ExecutionModel, Module, PassModule, Register, Shader, SpirvOptions, Stage};

use crate::guest::Guest;
use crate::host::VulkanHost;
use crate::input::{Input, InputShader};
use crate::plan::Planned;
use crate::{output, plan};
use report::{Converted, Failure};
use tasks::{Task, Tasks};

/// Translate shaders to SPIR-V, with their reflection as JSON
#[derive(clap::Args)]
#[command(after_help = "Examples:
  wavelift convert dumps --out spirv --target gfx1013
  wavelift convert kernel.elf --out spirv --workgroup-size 256 --source
  wavelift convert shaders/aco --out spirv --profile nvidia --json")]
pub struct Arguments {
    /// Jobs, shader files, folders of them, or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Where to write NAME.spv and NAME.json for each module
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Give each module the guest's disassembly as its source, for RenderDoc to step through
    #[arg(long)]
    source: bool,
    /// The threads to use [default: all cores]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Convert each shader N times with no cache, and report the best time
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU32,
    /// Print what was converted, and what was not, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    guest: Guest,
    #[command(flatten)]
    host: VulkanHost,
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let options = arguments.host.options()?;
    let (tasks, mut failures) = Tasks::find(&arguments.inputs, &arguments.out)?;
    output::create_folder(&arguments.out)?;
    let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let threads = arguments.jobs.map_or_else(cores, NonZeroUsize::get).clamp(1, tasks.list.len().max(1));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().context("cannot start threads")?;

    // It draws only on a terminal.
    let progress = ProgressBar::new(tasks.list.len() as u64)
        .with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} files, {eta} left")?)
        .with_finish(ProgressFinish::AndClear);
    let batch = Batch { arguments, options, tasks: &tasks };
    let results = tasks.list.par_iter().with_max_len(1).map(|task| batch.convert(task)).inspect(|_| progress.inc(1));
    let results: Vec<_> = pool.install(|| results.collect());
    drop(progress);

    let mut shaders = Vec::new();
    let mut failed_tasks = Vec::new();
    for (task, results) in tasks.list.iter().zip(results) {
        for result in results {
            match result {
                Ok(converted) => shaders.push(converted),
                Err(failure) => {
                    failures.push(failure);
                    failed_tasks.push(task);
                }
            }
        }
    }
    if let Err(error) = stale::remove(&arguments.out, &tasks, &failed_tasks, &shaders) {
        output::error(format_args!("{error:#}"));
    }
    report::print(&shaders, &failures, arguments.json)?;
    Ok(output::status(failures.is_empty()))
}

struct Batch<'b> {
    arguments: &'b Arguments,
    options: SpirvOptions,
    tasks: &'b Tasks,
}

impl Batch<'_> {
    fn convert(&self, task: &Task) -> Vec<Result<Converted, Failure>> {
        let path = &task.path;
        let results = Input::load(path, &self.arguments.guest).and_then(|input| {
            let shaders = input.shaders(&self.arguments.guest)?;
            if let Input::Job(job) = &input
                && plan::is_needed(job, &self.options.draw)
            {
                let converted = self.convert_draw(task, job, &shaders).with_context(|| path.display().to_string())?;
                return Ok(converted.into_iter().map(Ok).collect());
            }
            let names = self.tasks.output_names(task, shaders.iter().map(|shader| shader.label.clone()));
            let mut results = Vec::from_iter(shaders.iter().map(|_| None));
            let mut options = self.options.clone();
            // The pixel shader of a draw goes first, with half of the push constants. The others are linked to it.
            if let Some(pixel) = pixel_of_draw(&shaders) {
                let mut own = options.clone();
                own.push_constant_bytes /= 2;
                // A guess at the attributes' parameters would drop outputs that may be read.
                let inputs = Vec::from_iter((0..32).filter_map(Register::spi_ps_input_cntl).map(Register::name));
                let links = shaders[pixel].guesses_of(&inputs).is_empty();
                own.copies_parameters = links;
                let result = self.convert_shader(path, &names[pixel], &shaders[pixel], &own);
                if let Ok((_, module)) = &result {
                    options.place_after(&module.reflection);
                    if links {
                        options.link_to(&module.reflection);
                    }
                }
                results[pixel] = Some(result);
            }
            let results = results.into_iter().zip(shaders.iter().zip(&names)).map(|(result, (shader, name))| {
                let result = result.unwrap_or_else(|| self.convert_shader(path, name, shader, &options));
                let converted = result.map(|(converted, _)| converted);
                converted.with_context(|| format!("{}: {}", path.display(), shader.title()))
            });
            let results = results.collect();
            Ok(results)
        });
        let results: Vec<_> = results.unwrap_or_else(|error| vec![Err(error)]);
        results.into_iter().map(|result| result.map_err(|error| Failure::new(path, &error))).collect()
    }

    fn convert_shader(
        &self,
        path: &Path,
        name: &str,
        input: &InputShader,
        options: &SpirvOptions,
    ) -> Result<(Converted, Module)> {
        let options = input.options(options, self.arguments.source);
        let ((guest_instructions, mut module), seconds) = self.timed(|| {
            let shader = Shader::analyse(input.translatable()?)?;
            let module = inspect::module(&shader, &input.key(&shader, Some(&options.profile))?, &options)?;
            Ok((shader.guest_instructions(), module))
        })?;
        input.add_assumptions(&mut module);
        let written = self.write(path, name, &module)?;
        Ok((Converted { guest_instructions, guesses: input.guesses(), seconds, ..written }, module))
    }

    /// Writes every module of a draw's plan, and the plan. The time of it all counts for the vertex shader.
    fn convert_draw(&self, task: &Task, job: &Job, inputs: &[InputShader]) -> Result<Vec<Converted>> {
        let options = inputs[0].options(&self.options, self.arguments.source);
        let (Planned { plan, shaders }, seconds) = self.timed(|| plan::make(job, inputs, &options))?;
        let labels = plan.modules().map(label).chain(["plan".to_owned()]);
        let mut names = self.tasks.output_names(task, labels);
        let plan_path = self.arguments.out.join(format!("{}.json", names.pop().unwrap_or_default()));
        let mut all = Vec::new();
        for (own, name) in plan.modules().zip(names) {
            let mut converted = self.write(&task.path, &name, &own.module)?;
            converted.is_generated = own.is_generated;
            if let Some(shader) = shaders.iter().find(|it| !own.is_generated && it.source().stage == own.module.stage) {
                converted.guest_instructions = shader.guest_instructions();
                converted.seconds = if own.module.way.is_some() { seconds } else { 0.0 };
            }
            all.push(converted);
        }
        output::write_files(&[(&plan_path, (plan.to_json() + "\n").as_bytes())])?;
        Ok(all)
    }

    /// Does `work` as often as was asked for, and gives its last result and its best time.
    fn timed<T>(&self, work: impl Fn() -> Result<T>) -> Result<(T, f64)> {
        let mut seconds = f64::INFINITY;
        let mut once = || {
            let start = Instant::now();
            let result = work();
            seconds = seconds.min(start.elapsed().as_secs_f64());
            result
        };
        for _ in 1..self.arguments.repeat.get() {
            once()?;
        }
        Ok((once()?, seconds))
    }

    /// Writes a module and its reflection. The result says nothing of the guest's code yet.
    fn write(&self, input: &Path, name: &str, module: &Module) -> Result<Converted> {
        let [spirv, reflection] = ["spv", "json"].map(|suffix| self.arguments.out.join(format!("{name}.{suffix}")));
        let json = module.to_json() + "\n";
        output::write_files(&[(&reflection, json.as_bytes()), (&spirv, bytemuck::cast_slice(&module.words))])?;
        Ok(Converted {
            input: input.to_string_lossy().into_owned(),
            output: spirv.to_string_lossy().into_owned(),
            stage: module.stage,
            is_generated: false,
            guest_instructions: 0,
            spirv_words: module.words.len(),
            narrowed: module.reflection.narrowed,
            obstacle: module.obstacle.clone(),
            way: module.way,
            ruled_out: module.ruled_out.clone(),
            guesses: Vec::new(),
            seconds: 0.0,
        })
    }
}

/// The index of the pixel shader, if these shaders are the stages of one draw.
fn pixel_of_draw(shaders: &[InputShader]) -> Option<usize> {
    let stages = Vec::from_iter(shaders.iter().map(|shader| shader.source.stage));
    let count = |wanted: Stage| stages.iter().filter(|&&stage| stage == wanted).count();
    let is_draw = count(Stage::Vertex) == 1 && count(Stage::Pixel) == 1 && count(Stage::Compute) == 0;
    stages.iter().position(|stage| matches!(stage, Stage::Pixel)).filter(|_| is_draw)
}

/// A guest's module is named after its shader, and a generated one after its stage on the host.
fn label(own: &PassModule) -> String {
    let label = match own.host_stage {
        _ if !own.is_generated => own.module.stage.name(),
        ExecutionModel::Compute => "generated_compute",
        ExecutionModel::TessellationControl => "generated_control",
        _ => "generated_vertex",
    };
    label.to_owned()
}
