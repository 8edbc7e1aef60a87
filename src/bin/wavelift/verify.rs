//! `wavelift verify`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use wavelift::job::{Check, Job, Verdict, VerifyOptions};
use wavelift::vulkan::Device;
use wavelift::{FloatMode, SpirvOptions};

use crate::output;
use crate::part::Area;
use crate::run::seconds;

/// Check every pass and back end against the unoptimized IR, and name the first that differs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  wavelift verify shaders/llvm/saxpy-w64
  wavelift verify captured-draw --rect 640,300,64,64
  wavelift verify captured-draw --no-vulkan --json")]
pub struct Arguments {
    /// A job file, or the folder that holds job.toml
    job: PathBuf,
    #[command(flatten)]
    area: Area,
    /// Leave out the Vulkan back end
    #[arg(long)]
    no_vulkan: bool,
    /// Stop any one run on the CPU that takes longer than this
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let mut checks = Vec::new();
    let mut part = None;
    let mut has_parts = false;
    let failure = verify(arguments, |check| {
        checks.push(to_json(check));
        if !arguments.json {
            let heading = match &check.part {
                _ if check.part == part => String::new(),
                Some(new) => format!("on {new}:\n"),
                None => "on the whole job:\n".to_owned(),
            };
            // A failure to print shows again with the summary.
            let _ = output::print(format_args!("{heading}{check}: {}\n", describe(&check.verdict)));
        }
        part.clone_from(&check.part);
        has_parts |= part.is_some();
    });
    if arguments.json {
        let error = failure.as_ref().err().map(output::error_json);
        output::print_json(json!({ "passed": matches!(failure, Ok(None)), "checks": checks, "error": error }))?;
    }
    let failure = failure?;
    match &failure {
        Some(check) => output::error(format_args!("the first to differ from the unoptimized IR is {check}")),
        None if arguments.json => {}
        None if has_parts => {
            output::print("ok: no back end differs from the unoptimized code, and no pass on a sample\n")?
        }
        None => output::print("ok: no pass or back end differs from the unoptimized IR\n")?,
    }
    Ok(output::status(failure.is_none()))
}

fn verify(arguments: &Arguments, report: impl FnMut(&Check)) -> Result<Option<Check>> {
    let mut job = Job::load(&arguments.job)?;
    arguments.area.apply(&mut job)?;
    let opened = (!arguments.no_vulkan).then(Device::open).transpose();
    let device = opened.unwrap_or_else(|error| {
        output::note(format_args!("the Vulkan back end is left out: {error}"));
        None
    });
    let run = device.map(|device| {
        let mut options = SpirvOptions::new(device.profile(), FloatMode::Exact);
        crate::host::allow_every_buffer(&mut options);
        move |job: &Job| device.run(job, &options, 1)
    });
    let mut options = VerifyOptions::default();
    (options.device, options.timeout) = (run.as_ref().map(|run| run as _), arguments.timeout);
    Ok(job.verify(&options, report)?)
}

fn describe(verdict: &Verdict) -> String {
    match verdict {
        Verdict::AgreesApartFrom(names) => {
            format!("agrees, apart from what the order of threads or a clock decides: `{}`", names.join("`, `"))
        }
        Verdict::Skipped(reason) => format!("skipped: {reason}"),
        Verdict::Suspect(reason) => format!("suspect: {reason}"),
        Verdict::Differs(difference) => match &difference.writer {
            Some(writer) => format!("DIFFERS: {}\n  written at {writer}", difference.mismatch),
            None => format!("DIFFERS: {}\n  no guest instruction was seen to write it", difference.mismatch),
        },
        Verdict::Fails(error) => format!("FAILS: {error}"),
        _ => "agrees".to_owned(),
    }
}

fn to_json(check: &Check) -> Value {
    let (verdict, address, pc) = match &check.verdict {
        Verdict::Skipped(_) => ("skipped", None, None),
        Verdict::Suspect(_) => ("suspect", None, None),
        Verdict::Differs(found) => ("differs", Some(found.mismatch.address), found.writer.as_ref().map(|by| by.pc)),
        Verdict::Fails(error) => ("fails", None, error.pc()),
        _ => ("agrees", None, None),
    };
    json!({
        "name": check.name,
        "stage": check.pass.map(|(stage, _)| stage.name()),
        "pass": check.pass.map(|(_, number)| number),
        "part": check.part.as_ref().map(ToString::to_string),
        "pixel": if let Verdict::Differs(found) = &check.verdict { found.mismatch.pixel } else { None },
        "verdict": verdict,
        "message": describe(&check.verdict),
        "address": address,
        "pc": pc,
    })
}
