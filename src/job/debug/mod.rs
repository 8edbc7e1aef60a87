//! Debugging a job: following one thread, and finding the step of a translation that changes the result.

mod compare;
mod record;
#[cfg(test)]
mod tests;
mod trace;
mod verify;
mod writer;

pub use trace::{Change, Invocation, Step, Subject, Trace, TraceEnd, TraceOptions};
pub use verify::{Check, Difference, Verdict, VerifyOptions};
pub use writer::Writer;

use std::time::Duration;

use super::{CpuOptions, Job, Region};
use crate::interp::Probe;
use crate::ir::Function;
use crate::{Engine, Program, Result, Stage};

/// The IR to interpret for one stage of a job. The other stage, if there is one, runs as it was lifted.
#[derive(Clone, Copy)]
struct Variant<'v> {
    stage: Stage,
    function: &'v Function,
}

impl Job {
    /// Runs it in the interpreter, with `probe` on the variant's stage, or on every stage if there is no variant.
    fn interpret(&self, variant: Option<Variant>, probe: &Probe, timeout: Duration) -> Result<Vec<Region>> {
        let compile = |stage, shader: &super::Shader| {
            let source = self.source(stage, shader);
            match variant {
                Some(variant) if variant.stage == stage => Program::probed(&source, variant.function.clone(), probe),
                Some(_) => Program::reference(&source),
                None => Program::probed(&source, crate::compiler::reference(&source)?, probe),
            }
        };
        Ok(self.run_with(&one_thread(Engine::Reference, timeout), &compile)?.regions)
    }
}

fn one_thread(engine: Engine, timeout: Duration) -> CpuOptions {
    CpuOptions { threads: 1, timeout, ..CpuOptions::new(engine) }
}
