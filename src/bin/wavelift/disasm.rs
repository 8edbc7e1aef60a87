//! `wavelift disasm`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use wavelift::{Source, Walk, disassemble};

use crate::input::{Guest, Input};
use crate::output;

/// Print a shader's instructions in LLVM's syntax
#[derive(clap::Args)]
#[command(after_help = "Example:\n  wavelift disasm kernel.bin --target gfx1013 --wave-size 32")]
pub struct Arguments {
    /// A job, or a file of machine code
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
    let shaders = input.shaders()?;
    let mut decoded = true;
    for shader in &shaders {
        let Source { code, entry, target, stage, wave, .. } = shader.source;
        if shaders.len() > 1 {
            output::print(format_args!("// {} shader\n", stage.name()))?;
        }
        let walk = if arguments.linear { Walk::Linear } else { Walk::From(entry) };
        let listing = disassemble(code, walk, target, wave).with_context(|| path.to_string())?;
        output::print(&listing)?;
        for error in listing.errors() {
            output::error(format_args!("{path}: {error}"));
            decoded = false;
        }
    }
    Ok(output::status(decoded))
}
