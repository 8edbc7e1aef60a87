//! The `wavelift` command. It uses only the library's public API, and has one file for each subcommand.
//!
//! Results go to standard output and messages to standard error. The exit status is 0 for success, 1 for a refused
//! input, a guest fault or an unmet expectation, and 2 for wrong usage.

mod completions;
mod convert;
mod disasm;
mod guest;
mod host;
mod input;
mod inspect;
mod output;
mod part;
mod plan;
mod run;
mod trace;
mod verify;

use std::io;
use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::FmtSpan;

/// Recompiles AMD RDNA2 shader machine code to SPIR-V and x86-64.
#[derive(Parser)]
#[command(
    name = "wavelift",
    version,
    after_help = "Examples:
  wavelift convert dumps --out spirv
  wavelift inspect dump.bin --html dump.html
  wavelift run shaders/llvm/saxpy-w64

`wavelift COMMAND --help` has more. Set RUST_LOG=info to time each phase, or debug to time each pass."
)]
enum Command {
    Run(run::Arguments),
    Convert(convert::Arguments),
    Disasm(disasm::Arguments),
    Inspect(inspect::Arguments),
    Trace(trace::Arguments),
    Verify(verify::Arguments),
    Completions(completions::Arguments),
}

fn main() -> ExitCode {
    let command = Command::parse();
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::from_default_env())
        .with_span_events(FmtSpan::CLOSE)
        .with_writer(io::stderr)
        .with_ansi(output::has_colour(&io::stderr()))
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
        Command::Completions(arguments) => completions::main(&arguments),
    };
    result.unwrap_or_else(|error| {
        output::error(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
