//! `wavelift inspect`.

use std::fmt::Display;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use wavelift::inspect::{self, Host};
use wavelift::{Engine, Shader};

use crate::host::{Isa, VulkanHost};
use crate::input::{Guest, Input, InputShader};
use crate::output;

/// Show a shader at any point of its translation
#[derive(clap::Args)]
#[command(after_help = "Examples:
  wavelift inspect shaders/llvm/saxpy-w64 --after lift --pcs
  wavelift inspect shaders/aco/triangle-w32 --stage pixel --show spirv")]
pub struct Arguments {
    /// A job, or a file of machine code. In a job, --stage picks one shader
    input: PathBuf,
    /// What to show
    #[arg(long, value_enum, default_value = "ir", value_delimiter = ',', ignore_case = true)]
    show: Vec<View>,
    /// Show the IR after this pass, or `all` [default: the last]
    #[arg(long, value_name = "PASS")]
    after: Option<String>,
    /// Give each IR instruction's guest pc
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

#[derive(Clone, Copy, ValueEnum)]
enum View {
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
}

#[derive(Clone, Copy, ValueEnum)]
enum Backend {
    Cpu,
    Vulkan,
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let path = arguments.input.display();
    let input = Input::load(&arguments.input, &arguments.guest)?;
    let mut shaders = input.shaders()?;
    if let Some(stage) = arguments.guest.stage {
        shaders.retain(|shader| shader.source.stage == stage);
        ensure!(!shaders.is_empty(), "{path} has no {} shader", stage.name());
    }
    for shader in &shaders {
        let stage = shader.source.stage.name();
        if shaders.len() > 1 {
            output::print(format_args!("; {stage} shader\n"))?;
        }
        for &view in &arguments.show {
            show(view, shader, arguments).with_context(|| format!("{path}: {stage} shader"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn show(view: View, input: &InputShader, arguments: &Arguments) -> Result<()> {
    let analyse = |alignment| -> Result<_> {
        let shader = Shader::analyse(&input.source)?;
        input.key(&shader, alignment).map(|key| (shader, key))
    };
    let emit = || -> Result<_> {
        let (shader, key) = analyse(VulkanHost::BUFFER_ALIGNMENT)?;
        let mut module = shader.emit(&key, &arguments.host.options()?)?;
        module.assumptions.extend_from_slice(input.assumptions);
        Ok(module)
    };
    let best = if Engine::Avx512.is_supported() { Engine::Avx512 } else { Engine::Avx2 };
    let engine = arguments.isa.map_or(best, Engine::from);
    let text = match view {
        View::Ir => return show_ir(input, arguments),
        View::Passes => {
            let mut names = String::new();
            run_passes(input, arguments, &mut |pass, _| names += &format!("{pass}\n"))?;
            names
        }
        View::Narrowing => match run_passes(input, arguments, &mut |_, _| {})? {
            Some(obstacle) => format!("not narrowed: {obstacle}\n"),
            None => "narrowed\n".to_owned(),
        },
        View::Lir => analyse(1).and_then(|(shader, key)| Ok(inspect::lir(&shader, &key, engine)?))?,
        View::X86 => analyse(1).and_then(|(shader, key)| Ok(inspect::assembly(&shader, &key, engine)?))?,
        View::Spirv => inspect::spirv(&emit()?.words)?,
        View::Reflection => emit()?.to_json() + "\n",
    };
    output::print(text)
}

/// Prints what it was asked for even if a later pass fails, since that is when it is most needed.
fn show_ir(input: &InputShader, arguments: &Arguments) -> Result<()> {
    let (mut text, mut names) = (String::new(), Vec::new());
    let result = run_passes(input, arguments, &mut |pass, ir: &dyn Display| {
        if !names.iter().any(|name| name == pass) {
            names.push(pass.to_owned());
        }
        match arguments.after.as_deref() {
            None => text.clear(),
            Some(wanted) if wanted == "all" || wanted == pass => {}
            Some(_) => return,
        }
        text += &if arguments.pcs { format!("; after {pass}\n{ir:#}") } else { format!("; after {pass}\n{ir}") };
    });
    output::print(&text)?;
    result?;
    ensure!(!text.is_empty(), "no pass has that name; they are {}", names.join(", "));
    Ok(())
}

fn run_passes(
    input: &InputShader,
    arguments: &Arguments,
    visit: inspect::Visitor,
) -> Result<Option<wavelift::Obstacle>> {
    let (host, alignment) = match arguments.backend {
        Backend::Cpu => (Host::Cpu, 1),
        Backend::Vulkan => (Host::Vulkan, VulkanHost::BUFFER_ALIGNMENT),
    };
    let shader = inspect::analyse(&input.source, visit)?;
    Ok(inspect::specialize(&shader, &input.key(&shader, alignment)?, host, visit)?)
}
