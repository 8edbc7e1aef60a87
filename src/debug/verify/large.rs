//! Verifies a job that the interpreter would take minutes over.
//!
//! The back ends share most passes, so they can be wrong alike. They are therefore compared with *plain* x86-64, which is
//! made from the IR as it was lifted. That is fast enough for the whole job, and only shows where to look: the verdict
//! is the interpreter's, on that part.

use super::parts::{self, Part};
use super::verifier::{Verifier, meets_expectations};
use super::{Check, Difference, Verdict, VerifyOptions};
use crate::debug::compare::{Closeness, mismatches};
use crate::debug::{Scope, one_thread};
use crate::ir::{Function, Op};
use crate::job::{CpuOptions, Job, Mismatch, Region, Run, Shader, Work};
use crate::passes::{images, slots};
use crate::resources::{KeyFor, trace};
use crate::{Engine, Error, Program, Resolved, Result, Stage, compiler};

/// A back end whose result is not that of the plain code.
struct Dissent {
    name: &'static str,
    outcome: Result<Vec<Mismatch>>,
    /// Where to look, if that could be found.
    part: Option<Part>,
    /// For each mismatch, whether the back end still meets the job's expectations there.
    is_tolerated: Vec<bool>,
}

pub fn verify(job: &Job, options: &VerifyOptions, report: &mut dyn FnMut(&Check)) -> Result<Option<Check>> {
    let plain = job.run_plain(options)?.regions;
    let mut dissents = Vec::new();
    for engine in [Engine::Avx512, Engine::Avx2] {
        let run = |job: &Job| job.run(&job.native_options(engine, options));
        dissents.extend(compare(job, &plain, (engine.name(), Closeness::Exact), &run, options, report));
    }
    if let Some(device) = options.device {
        let run = |job: &Job| {
            let run = device(job)?;
            Ok(Run { regions: job.with_rings(run.regions, &plain, options.timeout)?, ..run })
        };
        dissents.extend(compare(job, &plain, ("vulkan", Closeness::Device), &run, options, report));
    }

    // The sample also checks what the plain code shares with the back ends, and the passes of one that is not here.
    let mut parts = Vec::new();
    for part in dissents.iter().filter_map(|dissent| dissent.part.clone()).chain([parts::sample(job, &plain)]) {
        if !parts.contains(&part) {
            parts.push(part);
        }
    }
    let mut unordered = Vec::new();
    for part in &parts {
        let (narrowed, groups) = match part {
            Part::Pixels(rectangle) => (&job.within(*rectangle), None),
            Part::Groups(ids) => (job, Some(&ids[..])),
        };
        let verifier = Verifier::of(narrowed, Scope { timeout: options.timeout, groups })?;
        if let Some(failure) = verifier.check_all(options, Some(part), report) {
            return Ok(Some(failure));
        }
        if !dissents.is_empty() {
            unordered.extend(verifier.unordered());
        }
    }

    for dissent in dissents {
        let check =
            Check { name: dissent.name, pass: None, part: None, verdict: judge(job, dissent, &unordered, options) };
        report(&check);
        if check.verdict.is_failure() {
            return Ok(Some(check));
        }
    }
    Ok(None)
}

/// Runs the whole job on a back end, and reports how that compares with the plain code.
fn compare(
    job: &Job,
    plain: &[Region],
    (name, closeness): (&'static str, Closeness),
    run: &dyn Fn(&Job) -> Result<Run>,
    options: &VerifyOptions,
    report: &mut dyn FnMut(&Check),
) -> Option<Dissent> {
    let mut say = |verdict| report(&Check { name, pass: None, part: None, verdict });
    let regions = match run(job).map_err(Verdict::of_error) {
        Ok(run) => run.regions,
        Err(Verdict::Fails(error)) => {
            say(Verdict::Suspect(error.to_string()));
            let part = match (&error, &job.work) {
                (Error::Fault(fault), Work::Dispatch(_)) => Some(Part::Groups(vec![fault.group])),
                _ => None,
            };
            return Some(Dissent { name, outcome: Err(error), part, is_tolerated: Vec::new() });
        }
        Err(skipped) => {
            say(skipped);
            return None;
        }
    };
    let found = mismatches(job, plain, &regions, closeness);
    let Some(first) = found.first() else {
        say(Verdict::Agrees);
        return None;
    };
    say(Verdict::Suspect(first.to_string()));

    // A byte that only one of the two reaches is found by that one. A device cannot tell what it reaches.
    let group = || {
        let by_back_end = || job.first_access(first, run).filter(|_| closeness == Closeness::Exact);
        let fault = job.first_access(first, |job| job.run_plain(options)).or_else(by_back_end)?;
        Some(Part::Groups(vec![fault.group]))
    };
    let part = parts::suspect_pixels(job, [plain, &regions]).or_else(group);
    let is_tolerated = found.iter().map(|it| meets_expectations(job, plain, &regions, it.expectation)).collect();
    Some(Dissent { name, outcome: Ok(found), part, is_tolerated })
}

/// The verdict on a back end that differs although no pass was found to. `unordered` has the indices of the regions that
/// were seen to depend on the order of threads.
fn judge(job: &Job, dissent: Dissent, unordered: &[usize], options: &VerifyOptions) -> Verdict {
    let found = match dissent.outcome {
        Ok(found) => found,
        Err(error) => return Verdict::Fails(error),
    };
    // A part cannot show what the order of its work among the rest decides.
    let may_depend_on_order = job.has_op(|op| matches!(op, Op::Atomic | Op::ImageAtomic | Op::Clock));
    let mut excused = Vec::new();
    for (mismatch, is_tolerated) in found.into_iter().zip(dissent.is_tolerated) {
        if is_tolerated && (may_depend_on_order || unordered.contains(&mismatch.expectation)) {
            excused.push(job.regions[mismatch.expectation].name.clone());
            continue;
        }
        let writer = match &dissent.part {
            Some(Part::Groups(ids)) => {
                job.writer(&mismatch, None, Scope { timeout: options.timeout, groups: Some(ids) })
            }
            _ => mismatch
                .pixel
                .and_then(|pixel| job.around(pixel, 2).writer(&mismatch, None, Scope::whole(options.timeout))),
        };
        return Verdict::Differs(Box::new(Difference { mismatch, writer }));
    }
    Verdict::AgreesApartFrom(excused)
}

impl Job {
    /// A draw's pixels do not depend on the number of threads. What a dispatch leaves to chance may.
    fn native_options(&self, engine: Engine, options: &VerifyOptions) -> CpuOptions {
        match self.work {
            Work::Draw(_) => CpuOptions { timeout: options.timeout, ..CpuOptions::new(engine) },
            Work::Dispatch(_) => one_thread(engine, options.timeout),
        }
    }

    fn run_plain(&self, options: &VerifyOptions) -> Result<Run> {
        self.run_with(&self.native_options(Engine::best(), options), &|stage, shader| self.plain_program(stage, shader))
    }

    /// Only images are lowered for their descriptors, since a sample that is not would take as long as interpreting it.
    fn plain_program(&self, stage: Stage, shader: &Shader) -> Result<Program> {
        let linked = self.linked(stage, shader)?;
        let source = linked.source();
        let mut function = compiler::reference(&source)?;
        if function.values().any(|value| function.op(value).is_image()) {
            function.compact();
            let plan = trace(&mut function, &source.links.left_loads);
            let mut resolved = Resolved::default();
            plan.resolve(&self.launch(stage, shader, None), KeyFor::Cpu, &self.initial_memory()?, &mut resolved);
            images(&mut function, &plan, resolved.key(), None)?;
        }
        let interface = slots(&mut function);
        Program::of_function(&source, function, interface, Engine::best())
    }

    fn has_op(&self, is_wanted: impl Fn(Op) -> bool) -> bool {
        let lifted = |(stage, shader)| compiler::reference(&self.linked(stage, shader).ok()?.source()).ok();
        self.shaders()
            .filter_map(lifted)
            .any(|function: Function| function.values().any(|value| is_wanted(function.op(value))))
    }
}
