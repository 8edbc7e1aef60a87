//! The `wavelift` command. It uses only the library's public API, and has one file for each subcommand.
//!
//! Results go to standard output and messages to standard error. The exit status is 0 for success, 1 for a refused
//! input, a guest fault or an unmet expectation, and 2 for wrong usage.

mod convert;
mod disasm;
mod host;
mod input;
mod inspect;
mod output;
mod run;
mod trace;
mod verify;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::FmtSpan;

/// Recompiles AMD RDNA2 shader machine code to SPIR-V and x86-64.
#[derive(Parser)]
#[command(name = "wavelift", version, after_help = "Set RUST_LOG=info to time each phase, or debug to time each pass.")]
enum Command {
    Run(run::Arguments),
    Convert(convert::Arguments),
    Disasm(disasm::Arguments),
    Inspect(inspect::Arguments),
    Trace(trace::Arguments),
    Verify(verify::Arguments),
}

fn main() -> ExitCode {
    let command = Command::parse();
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::from_default_env())
        .with_span_events(FmtSpan::CLOSE)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .log_internal_errors(false)
        .with_timer(tracing_subscriber::fmt::time::uptime())
        .init();
    let result = match command {
        Command::Run(arguments) => run::main(&arguments),
        Command::Convert(arguments) => convert::main(&arguments),
        Command::Disasm(arguments) => disasm::main(&arguments),
        Command::Inspect(arguments) => inspect::main(&arguments),
        Command::Trace(arguments) => trace::main(&arguments),
        Command::Verify(arguments) => verify::main(&arguments),
    };
    result.unwrap_or_else(|error| {
        output::error(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
