//! `wavelift inspect`.

mod page;

use std::fmt::Display;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use wavelift::inspect::{self, Host};
use wavelift::{Engine, Module, Profile, Shader};

use crate::guest::Guest;
use crate::host::{Isa, VulkanHost};
use crate::input::{Input, InputShader};
use crate::part::Lane;
use crate::{output, plan};

/// Show a shader at any point of its translation
#[derive(clap::Args)]
#[command(after_help = "Examples:
  wavelift inspect shaders/llvm/saxpy-w64 --after lift --pcs
  wavelift inspect shaders/aco/triangle-w32 --stage pixel --show spirv
  wavelift inspect shaders/stages/gs-sprites-w64 --show plan
  wavelift inspect dump.bin --show resources,narrowing
  wavelift inspect dump.bin --show cfg | dot -Tsvg > dump.svg
  wavelift inspect dump.bin --html dump.html
  wavelift inspect shaders/aco/textured-floor-w32 --pixel 30,36 --html floor.html")]
pub struct Arguments {
    /// A job, a shader file, or - for standard input. Among several shaders, --stage picks one
    input: PathBuf,
    /// What to show
    #[arg(long, value_enum, default_value = "ir", value_delimiter = ',', ignore_case = true)]
    show: Vec<View>,
    /// Write one page with the code at each step side by side. For a job it has the targets and textures too, and the
    /// values of a pixel, a vertex or a thread
    #[arg(long, value_name = "FILE", conflicts_with = "show")]
    html: Option<PathBuf>,
    #[command(flatten)]
    lane: Lane,
    /// In an ELF file, show only the kernel with this name
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Show the IR after this pass, or `all` [default: the last]
    #[arg(long, value_name = "PASS")]
    after: Option<String>,
    /// Give each IR instruction its guest pc, and the SPIR-V its source lines
    #[arg(long)]
    pcs: bool,
    /// The back end that the IR is fitted to
    #[arg(long, value_enum, default_value = "vulkan", ignore_case = true)]
    backend: Backend,
    /// The vector instructions in the LIR and the x86-64 [default: the best that the processor has]
    #[arg(long, value_enum, ignore_case = true)]
    isa: Option<Isa>,
    #[command(flatten)]
    guest: Guest,
    #[command(flatten)]
    host: VulkanHost,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum View {
    /// The guest's instructions
    Guest,
    /// The guest's control-flow graph, in Graphviz's DOT
    #[value(alias = "dot")]
    Cfg,
    /// The descriptors, where each comes from, and the instructions that use them
    Resources,
    /// The IR
    Ir,
    /// The names of the passes, in order
    Passes,
    /// Whether it is narrowed to per-thread code, and if not, why
    Narrowing,
    /// The x86-64 back end's instructions before register allocation
    Lir,
    /// The x86-64 machine code
    X86,
    /// The SPIR-V assembly
    Spirv,
    /// The SPIR-V module's reflection, as JSON
    Reflection,
    /// The plan of a job's draw, as JSON: its way, what ruled out a better one, and its passes
    Plan,
}

#[derive(Clone, Copy, ValueEnum)]
enum Backend {
    Cpu,
    Vulkan,
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let path = arguments.input.display();
    let input = Input::load(&arguments.input, &arguments.guest)?;
    let shaders =
        input.chosen_shaders(&arguments.guest, arguments.kernel.as_deref()).with_context(|| path.to_string())?;
    for shader in &shaders {
        output::note_guesses(&path, &shader.guesses());
    }
    ensure!(arguments.html.is_some() || !arguments.lane.is_given(), "only --html shows values; `trace` prints them");
    if let Some(file) = &arguments.html {
        let (text, errors) = page::page(&path.to_string(), &input, &shaders, arguments)?;
        output::write_files(&[(file, text.as_bytes())])?;
        for error in errors.iter() {
            output::error(format_args!("{path}: {error:#}"));
        }
        return Ok(output::status(errors.is_empty()));
    }
    let mut succeeded = true;
    if arguments.show.contains(&View::Plan) {
        output::print(plan_text(&input, arguments).with_context(|| path.to_string())?)?;
    }
    for shader in &shaders {
        for &view in arguments.show.iter().filter(|&&view| view != View::Plan) {
            if shaders.len() > 1 {
                let mark = if matches!(view, View::Cfg | View::Guest) { "//" } else { ";" };
                output::print(format_args!("{mark} {}\n", shader.title()))?;
            }
            let mut text = String::new();
            let result = show(view, shader, arguments, &mut text);
            output::print(text)?;
            if let Err(error) = result {
                output::error(format_args!("{path}: {}: {error:#}", shader.title()));
                succeeded = false;
                break;
            }
        }
    }
    Ok(output::status(succeeded))
}

/// Adds a view to `text`, which keeps what was found even if a later step fails, since that is when it is most needed.
fn show(view: View, input: &InputShader, arguments: &Arguments, text: &mut String) -> Result<()> {
    let analyse = || -> Result<_> {
        let shader = Shader::analyse(input.translatable()?)?;
        input.key(&shader, None).map(|key| (shader, key))
    };
    let best = if Engine::Avx512.is_supported() { Engine::Avx512 } else { Engine::Avx2 };
    let engine = arguments.isa.map_or(best, Engine::from);
    *text += &match view {
        View::Guest => input.lines()?.into_iter().map(|(_, line)| line + "\n").collect(),
        View::Cfg => inspect::graph(&input.source)?,
        View::Ir => return show_ir(input, arguments, arguments.pcs, text),
        View::Passes => return run_passes(input, arguments, &mut |pass, _| *text += &format!("{pass}\n")).map(drop),
        View::Resources => {
            let shader = Shader::analyse(input.translatable()?)?;
            inspect::resources(&shader, input.resolve(&shader, Some(&arguments.host.options()?.profile))?.as_ref())?
        }
        View::Narrowing => match run_passes(input, arguments, &mut |_, _| {})? {
            Some(obstacle) => format!("not narrowed: {obstacle}\n"),
            None => "narrowed\n".to_owned(),
        },
        View::Lir => analyse().and_then(|(shader, key)| Ok(inspect::lir(&shader, &key, engine)?))?,
        View::X86 => analyse().and_then(|(shader, key)| Ok(inspect::assembly(&shader, &key, engine)?))?,
        View::Spirv => inspect::spirv(&emit(input, arguments, arguments.pcs)?.words)?,
        View::Reflection => emit(input, arguments, false)?.to_json() + "\n",
        // It belongs to no one shader.
        View::Plan => String::new(),
    };
    Ok(())
}

fn plan_text(input: &Input, arguments: &Arguments) -> Result<String> {
    let Input::Job(job) = input else { bail!("only the job of a draw has a plan") };
    let shaders = input.shaders(&arguments.guest)?;
    let options = shaders[0].options(&arguments.host.options()?, false);
    Ok(plan::make(job, &shaders, &options)?.plan.to_json() + "\n")
}

fn emit(input: &InputShader, arguments: &Arguments, with_source: bool) -> Result<Module> {
    let options = input.options(&arguments.host.options()?, with_source);
    let shader = Shader::analyse(input.translatable()?)?;
    let mut module = inspect::module(&shader, &input.key(&shader, Some(&options.profile))?, &options)?;
    input.add_assumptions(&mut module);
    Ok(module)
}

fn show_ir(input: &InputShader, arguments: &Arguments, with_pcs: bool, text: &mut String) -> Result<()> {
    let mut names = Vec::new();
    run_passes(input, arguments, &mut |pass, ir: &dyn Display| {
        if !names.iter().any(|name| name == pass) {
            names.push(pass.to_owned());
        }
        match arguments.after.as_deref() {
            None => text.clear(),
            Some(wanted) if wanted == "all" || wanted == pass => {}
            Some(_) => return,
        }
        *text += &if with_pcs { format!("; after {pass}\n{ir:#}") } else { format!("; after {pass}\n{ir}") };
    })?;
    ensure!(!text.is_empty(), "no pass has that name; they are {}", names.join(", "));
    Ok(())
}

fn run_passes(
    input: &InputShader,
    arguments: &Arguments,
    visit: inspect::Visitor,
) -> Result<Option<wavelift::Obstacle>> {
    let shader = inspect::analyse(input.translatable()?, visit)?;
    Ok(match arguments.backend {
        Backend::Cpu => inspect::specialize(&shader, &input.key(&shader, None)?, Host::Cpu, visit)?,
        Backend::Vulkan => {
            let key = input.key(&shader, Some(&Profile::default()))?;
            inspect::specialize_for_vulkan(&shader, &key, &input.options(&arguments.host.options()?, false), visit)?
        }
    })
}
