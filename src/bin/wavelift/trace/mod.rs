//! `wavelift trace`.

mod fate;
mod json;
mod text;

pub use fate::fates;
pub use text::branch_result;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use wavelift::job::{Invocation, Job, Slice, Subject, Trace, TraceEnd, TraceOptions};
use wavelift::{Error, Stage};

use crate::host::one_of;
use crate::output;
use crate::part::Lane;
use crate::run::seconds;

const GROUP_STAGES: &[(&str, Stage)] = &[("hull", Stage::Hull), ("vertex", Stage::Vertex)];

/// Print each instruction of one thread, vertex or pixel, with its result
#[derive(clap::Args)]
#[command(after_help = "Examples:
  wavelift trace shaders/llvm/saxpy-w64 --group 2 --thread 5
  wavelift trace shaders/aco/triangle-w32 --pixel 20,30
  wavelift trace shaders/aco/textured-floor-w32 --pixel 30,50 --why
  wavelift trace shaders/aco/textured-floor-w32 --pixel 30,50 --why v2@0x28
  wavelift trace shaders/stages/tess-terrain-w64 --stage hull --group 0 --thread 5
  wavelift trace captured-draw --stop-at-nan")]
pub struct Arguments {
    /// A job file, or the folder that holds job.toml
    job: PathBuf,
    #[command(flatten)]
    lane: Lane,
    /// In a draw, the shader that the group runs [default: vertex]
    #[arg(long, value_parser = one_of(GROUP_STAGES), ignore_case = true, conflicts_with_all = ["pixel", "vertex"])]
    stage: Option<Stage>,
    /// Print only what a result depends on: a register such as v3, an export such as mrt0.r, or a stored address. With
    /// @PC, as it is after that instruction [default: all that is exported and stored]
    #[arg(long, value_name = "PLACE[@PC]", num_args = 0..=1, default_missing_value = "", value_parser = question)]
    why: Option<Question>,
    /// Stop at the first float result that is a NaN. With no thread, vertex or pixel given, look for it in all
    #[arg(long)]
    stop_at_nan: bool,
    /// Leave out the other workgroups or quads, which is quicker but hides what they store
    #[arg(long)]
    alone: bool,
    /// Stop after this many instructions
    #[arg(long, value_name = "N", default_value_t = TraceOptions::default().max_steps)]
    max_steps: usize,
    /// Stop a job that runs longer than this
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,
    /// Print the trace as JSON
    #[arg(long)]
    json: bool,
}

/// What `--why` asks about.
#[derive(Clone)]
struct Question {
    place: Option<String>,
    pc: Option<u32>,
}

fn question(text: &str) -> Result<Question> {
    let (place, pc) = text.split_once('@').map_or((text, None), |(place, pc)| (place, Some(pc)));
    let pc = pc.map(|pc| u32::from_str_radix(pc.trim_start_matches("0x"), 16).context("the pc is not a hex number"));
    Ok(Question { place: (!place.is_empty()).then(|| place.to_owned()), pc: pc.transpose()? })
}

/// A trace, with what `--why` has chosen of it.
struct Answer {
    trace: Trace,
    /// The index of each invocation to show, and the part of it.
    shown: Vec<(usize, Option<Slice>)>,
}

impl Answer {
    fn new(trace: Trace, question: Option<&Question>) -> Result<Self> {
        let mut shown = Vec::new();
        let mut refusal = None;
        // Once a pixel has a colour, what was stopped on the way there has had no part in it.
        let is_about_colour = question.is_some_and(|question| question.place.is_none() && question.pc.is_none());
        let only_written = is_about_colour && trace.invocations.iter().any(|invocation| trace.is_written(invocation));
        for (index, invocation) in trace.invocations.iter().enumerate() {
            if only_written && !trace.is_written(invocation) {
                continue;
            }
            // A trace that stopped at a NaN or a fault has that as its result.
            let has_stopped =
                index + 1 == trace.invocations.len() && matches!(trace.end, TraceEnd::Nan | TraceEnd::Fault(_));
            let last_pc = invocation.steps.last().filter(|_| has_stopped).map(|step| step.pc);
            let slice = question.map(|Question { place, pc }| match place {
                Some(place) => invocation.why(Some(place), *pc),
                None => invocation.why(None, pc.or(last_pc)),
            });
            // Of a pixel's several invocations, some may never have come to the place.
            match slice.transpose() {
                Ok(slice) => shown.push((index, slice)),
                Err(error) => refusal = Some(error),
            }
        }
        match refusal {
            Some(error) if shown.is_empty() => Err(error.into()),
            _ => Ok(Self { trace, shown }),
        }
    }

    fn invocations(&self) -> impl Iterator<Item = (&Invocation, Option<&Slice>)> {
        self.shown.iter().map(|(index, slice)| (&self.trace.invocations[*index], slice.as_ref()))
    }
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let answer = match trace(arguments).and_then(|trace| Answer::new(trace, arguments.why.as_ref())) {
        Err(error) if arguments.json => {
            output::print_json(json!({ "error": output::error_json(&error) }))?;
            return Err(error);
        }
        answer => answer?,
    };
    if arguments.json {
        output::print_json(json::document(&answer))?;
    } else {
        answer.invocations().try_for_each(|(invocation, slice)| output::print(text::Listing(invocation, slice)))?;
        fates(&answer.trace).iter().try_for_each(|fate| output::print(format_args!("{}\n", fate.text)))?;
    }
    match answer.trace.end {
        TraceEnd::Fault(fault) => return Err(Error::Fault(fault)).context("the job stopped"),
        TraceEnd::Nan => output::note("stopped at the first NaN"),
        TraceEnd::TooLong => {
            output::note(format_args!("stopped after {} instructions (see --max-steps)", arguments.max_steps))
        }
        _ if arguments.stop_at_nan => output::note("no float result was a NaN"),
        _ => {}
    }
    Ok(ExitCode::SUCCESS)
}

fn trace(arguments: &Arguments) -> Result<Trace> {
    let job = Job::load(&arguments.job)?;
    let mut options = TraceOptions::default();
    (options.subject, options.stop_at_nan) = (arguments.lane.subject(&job, arguments.stage)?, arguments.stop_at_nan);
    (options.alone, options.max_steps, options.timeout) = (arguments.alone, arguments.max_steps, arguments.timeout);
    let trace = job.trace(&options)?;
    if trace.invocations.is_empty() && trace.fragments.is_empty() && trace.end == TraceEnd::Finished {
        match options.subject {
            Some(subject @ Subject::Pixel(_)) => bail!("no triangle covers {subject}"),
            Some(subject) => bail!("the shader never runs for {subject}"),
            None => ensure!(options.stop_at_nan, "the job shades no thread or pixel"),
        }
    }
    Ok(trace)
}
