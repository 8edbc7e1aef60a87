//! `wavelift convert`. One input's failure never stops the others, and the result does not depend on the threads.

use std::collections::HashSet;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::json;
use walkdir::WalkDir;
use wavelift::{Obstacle, Shader, SpirvOptions, Stage};

use crate::host::VulkanHost;
use crate::input::{self, Guest, Input, InputShader};
use crate::output;

/// Translate shaders to SPIR-V, with their reflection as JSON
#[derive(clap::Args)]
#[command(after_help = "Example:\n  wavelift convert shaders/aco --out spirv --profile nvidia")]
pub struct Arguments {
    /// Jobs, files of machine code, or folders of them
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Where to write NAME.spv and NAME.json for each shader
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The threads to use [default: all cores]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Convert each shader N times with no cache, and report the best time
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU32,
    /// Print what was converted as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    guest: Guest,
    #[command(flatten)]
    host: VulkanHost,
}

/// An input, and the name that its outputs start with.
struct Task {
    path: PathBuf,
    name: String,
}

#[derive(Serialize)]
struct Converted {
    input: String,
    output: String,
    stage: Stage,
    guest_instructions: usize,
    spirv_words: usize,
    narrowed: bool,
    obstacle: Option<Obstacle>,
    seconds: f64,
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let tasks = find_inputs(arguments)?;
    output::create_folder(&arguments.out)?;
    let options = arguments.host.options()?;
    let threads = arguments.jobs.map_or(0, |jobs| jobs.get().min(tasks.len()));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().context("cannot start threads")?;
    let results: Vec<_> = pool.install(|| tasks.par_iter().map(|task| convert(task, arguments, &options)).collect());

    let (mut shaders, mut failures) = (Vec::new(), Vec::new());
    for (task, results) in tasks.iter().zip(results) {
        for result in results {
            match result {
                Ok(converted) => shaders.push(converted),
                Err(error) => {
                    output::error(format_args!("{error:#}"));
                    let input = task.path.to_string_lossy();
                    failures.push(json!({ "input": input, "error": output::error_json(&error) }));
                }
            }
        }
    }
    if arguments.json {
        output::print_json(json!({ "shaders": shaders, "failures": failures }))?;
    } else {
        for Converted { output, guest_instructions, spirv_words, obstacle, .. } in &shaders {
            let form = obstacle.as_ref().map_or("narrowed".to_owned(), |obstacle| format!("not narrowed: {obstacle}"));
            output::print(format_args!("{output}: {guest_instructions} instructions, {spirv_words} words, {form}\n"))?;
        }
        output::print(format_args!("{} converted, {} failed\n", shaders.len(), failures.len()))?;
    }
    Ok(output::status(failures.is_empty()))
}

/// Expands folders, and gives each input a name of its own.
fn find_inputs(arguments: &Arguments) -> Result<Vec<Task>> {
    let out = arguments.out.canonicalize().ok();
    let mut paths = Vec::new();
    for root in &arguments.inputs {
        if !root.is_dir() {
            paths.push(root.clone());
            continue;
        }
        let mut walk = WalkDir::new(root).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next() {
            let entry = entry?;
            let (path, is_folder) = (entry.path(), entry.file_type().is_dir());
            let is_output = is_folder && entry.depth() > 0 && path.canonicalize().ok() == out;
            let is_input = input::is_job(path) || path.is_file();
            if is_folder && (is_input || is_output) {
                walk.skip_current_dir();
            }
            if is_input {
                paths.push(entry.into_path());
            }
        }
    }
    ensure!(!paths.is_empty(), "found no jobs and no shader files");

    // Some file systems ignore letter case.
    let mut taken = HashSet::new();
    let mut claim = |name: &String| {
        let names = ["", ".vertex", ".pixel"].map(|end| name.to_lowercase() + end);
        let is_free = names.iter().all(|name| !taken.contains(name));
        if is_free {
            taken.extend(names);
        }
        is_free
    };
    let tasks = paths.into_iter().zip(1..).map(|(path, number)| {
        let stem = input::name(&path);
        let mut names = std::iter::once(stem.clone()).chain((number..).map(|number: usize| format!("{stem}-{number}")));
        Task { name: names.find(&mut claim).unwrap_or_default(), path }
    });
    Ok(tasks.collect())
}

fn convert(Task { path, name }: &Task, arguments: &Arguments, options: &SpirvOptions) -> Vec<Result<Converted>> {
    let input = match Input::load(path, &arguments.guest) {
        Ok(input) => input,
        Err(error) => return vec![Err(error)],
    };
    let shaders = match input.shaders() {
        Ok(shaders) => shaders,
        Err(error) => return vec![Err(error)],
    };
    let convert_one = |shader: &InputShader| {
        let stage = shader.source.stage.name();
        let name = if shaders.len() > 1 { format!("{name}.{stage}") } else { name.clone() };
        convert_shader(path, &name, shader, arguments, options)
            .with_context(|| format!("{}: {stage} shader", path.display()))
    };
    shaders.iter().map(convert_one).collect()
}

fn convert_shader(
    path: &Path,
    name: &str,
    input: &InputShader,
    arguments: &Arguments,
    options: &SpirvOptions,
) -> Result<Converted> {
    let mut seconds = f64::INFINITY;
    let mut translate = || -> Result<_> {
        let start = Instant::now();
        let shader = Shader::analyse(&input.source)?;
        let module = shader.emit(&input.key(&shader, VulkanHost::BUFFER_ALIGNMENT)?, options)?;
        seconds = seconds.min(start.elapsed().as_secs_f64());
        Ok((shader.guest_instructions(), module))
    };
    for _ in 1..arguments.repeat.get() {
        translate()?;
    }
    let (guest_instructions, mut module) = translate()?;
    module.assumptions.extend_from_slice(input.assumptions);

    let spirv_name = format!("{name}.spv");
    output::write_file(&arguments.out, &format!("{name}.json"), (module.to_json() + "\n").as_bytes())?;
    output::write_file(&arguments.out, &spirv_name, bytemuck::cast_slice(&module.words))?;
    Ok(Converted {
        input: path.to_string_lossy().into_owned(),
        output: arguments.out.join(spirv_name).to_string_lossy().into_owned(),
        stage: module.stage,
        guest_instructions,
        spirv_words: module.words.len(),
        narrowed: module.reflection.narrowed,
        obstacle: module.obstacle,
        seconds,
    })
}
