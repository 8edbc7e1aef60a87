//! `wavelift disasm`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use wavelift::{Error, Source, Walk, disassemble};

use crate::guest::Guest;
use crate::input::Input;
use crate::output;

/// Print a shader's instructions in LLVM's syntax
#[derive(clap::Args)]
#[command(after_help = "Examples:
  wavelift disasm dump.bin --target gfx1013 --wave-size 32
  wavelift disasm shaders/aco/triangle-w32 --stage pixel --labels > pixel.s
  echo 7e0002f2 bf810000 | wavelift disasm -")]
pub struct Arguments {
    /// A job, a shader file, or - for standard input. Among several shaders, --stage picks one
    input: PathBuf,
    /// Decode every word in order, instead of following control flow
    #[arg(long)]
    linear: bool,
    /// Print source that llvm-mc assembles back to the same bytes, with labels for branches
    #[arg(long)]
    labels: bool,
    /// In an ELF file, show only the kernel with this name
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    #[command(flatten)]
    guest: Guest,
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let path = arguments.input.display();
    let input = Input::load(&arguments.input, &arguments.guest)?;
    let shaders =
        input.chosen_shaders(&arguments.guest, arguments.kernel.as_deref()).with_context(|| path.to_string())?;
    if arguments.labels && shaders.len() > 1 {
        output::note("the shaders follow one another; to assemble one alone, pick it with --stage or --kernel");
    }
    let mut decoded = true;
    for (index, shader) in shaders.iter().enumerate() {
        let Source { code, entry, target, wave, .. } = shader.source;
        if shaders.len() > 1 {
            output::print(format_args!("// {}\n", shader.title()))?;
        }
        output::note_guesses(&path, &shader.guesses_of(&["wave_size", "entry"]));
        let walk = if arguments.linear { Walk::Linear } else { Walk::From(entry) };
        let listing = disassemble(code, walk, target, wave).with_context(|| path.to_string())?;
        if arguments.labels {
            let prefix = if shaders.len() > 1 { format!("label{index}_") } else { "label_".to_owned() };
            output::print(format_args!("{}{}", how_to_assemble(&shader.source), listing.with_labels(&prefix)))?;
            // Words that do not decode are data, and so nothing is lost.
            for error in listing.errors() {
                output::note(format_args!("{path}: {error}"));
            }
            continue;
        }
        output::print(&listing)?;
        // A dump may end in part of a word, which is no instruction.
        let is_leftover =
            |error: &&Error| arguments.linear && error.pc().is_some_and(|pc| pc > 0 && pc as usize + 4 > code.len());
        for error in listing.errors().filter(|error| !is_leftover(error)) {
            output::error(format_args!("{path}: {error}"));
            decoded = false;
        }
    }
    Ok(output::status(decoded))
}

fn how_to_assemble(source: &Source) -> String {
    let (target, lanes) = (source.target.name(), source.wave.lanes());
    let mut text = format!(
        "// llvm-mc --triple=amdgcn --mcpu={target} --mattr=+wavefrontsize{lanes} --filetype=obj shader.s -o shader.o\n\
         // llvm-objcopy -O binary --only-section=.text shader.o shader.bin\n"
    );
    if source.entry != 0 {
        text += &format!("// The shader starts at pc {:#x}, which a change before it would move.\n", source.entry);
    }
    text
}
