//! Debugging a job: capturing it, following one thread, and finding the step of a translation that changes the result.

mod capture;
mod compare;
mod picture;
mod rings;
#[cfg(test)]
mod tests;
mod texture;
mod trace;
mod verify;
mod writer;

pub use capture::DrawShape;
pub use picture::Picture;
pub use trace::{Cause, Change, Invocation, Reach, Sample, Slice, Step, Subject, Texel, Trace, TraceEnd, TraceOptions};
pub use verify::{Check, Difference, Part, Verdict, VerifyOptions};
pub use writer::Writer;

use std::sync::Arc;
use std::time::Duration;

use crate::interp::Probe;
use crate::ir::Function;
use crate::job::{Job, Region};
use crate::runner::CpuOptions;
use crate::{Engine, Interface, Program, Result, Source, Stage, compiler, passes};

/// How much of a job the interpreter runs.
#[derive(Clone, Copy)]
struct Scope<'s> {
    timeout: Duration,
    /// The workgroups of a dispatch, if not all. A draw has a rectangle for this.
    groups: Option<&'s [[u32; 3]]>,
}

impl Scope<'_> {
    fn whole(timeout: Duration) -> Self {
        Self { timeout, groups: None }
    }
}

/// The IR to interpret for one stage of a job. The other stage, if there is one, runs as it was lifted.
#[derive(Clone, Copy)]
struct Variant<'v> {
    stage: Stage,
    function: &'v Function,
    /// Its rows, if `slots` has made them already.
    interface: Option<&'v Interface>,
    /// See `Probe::filled_lanes`.
    filled_lanes: Option<usize>,
}

impl<'v> Variant<'v> {
    fn new(stage: Stage, function: &'v Function) -> Self {
        Self { stage, function, interface: None, filled_lanes: None }
    }

    fn program(&self, source: &Source, probe: &Probe) -> Result<Program> {
        let mut function = self.function.clone();
        let interface = self.interface.cloned().unwrap_or_else(|| passes::slots(&mut function));
        Program::probed(source, function, interface, &Probe { filled_lanes: self.filled_lanes, ..probe.clone() })
    }
}

impl Job {
    /// Runs it in the interpreter, with `probe` on the variant's stage, or on every stage if there is no variant.
    fn interpret(&self, variant: Option<Variant>, probe: &Probe, scope: Scope) -> Result<Vec<Region>> {
        let probe = &Probe { groups: scope.groups.map(Arc::from), ..probe.clone() };
        let compile = |stage, shader: &crate::job::Shader| {
            let linked = self.linked(stage, shader)?;
            let source = linked.source();
            match variant {
                Some(variant) if variant.stage == stage => variant.program(&source, probe),
                Some(_) => Program::reference(&source),
                None => Variant::new(stage, &compiler::reference(&source)?).program(&source, probe),
            }
        };
        Ok(self.run_with(&one_thread(Engine::Reference, scope.timeout), &compile)?.regions)
    }
}

fn one_thread(engine: Engine, timeout: Duration) -> CpuOptions {
    CpuOptions { threads: 1, timeout, ..CpuOptions::new(engine) }
}
