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
  echo 7e0002f2 bf810000 | wavelift disasm -")]
pub struct Arguments {
    /// A job, a shader file, or - for standard input
    input: PathBuf,
    /// Decode every word in order, instead of following control flow
    #[arg(long)]
    linear: bool,
    #[command(flatten)]
    guest: Guest,
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let path = arguments.input.display();
    let input = Input::load(&arguments.input, &arguments.guest)?;
    let shaders = input.shaders(&arguments.guest)?;
    let mut decoded = true;
    for shader in &shaders {
        let Source { code, entry, target, wave, .. } = shader.source;
        if shaders.len() > 1 {
            output::print(format_args!("// {}\n", shader.title()))?;
        }
        output::note_guesses(&path, &shader.guesses_of(&["wave_size", "entry"]));
        let walk = if arguments.linear { Walk::Linear } else { Walk::From(entry) };
        let listing = disassemble(code, walk, target, wave).with_context(|| path.to_string())?;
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
