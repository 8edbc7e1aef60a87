//! `wavelift completions`.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Command, output};

/// Print a script that completes wavelift's commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(wavelift completions bash)
  wavelift completions fish > ~/.config/fish/completions/wavelift.fish")]
pub struct Arguments {
    /// The shell
    #[arg(value_enum, ignore_case = true)]
    shell: Shell,
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Command::command(), "wavelift", &mut script);
    output::print(String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}
