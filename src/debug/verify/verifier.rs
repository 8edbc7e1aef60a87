//! Checks each pass, and each back end, against the interpreter on the unoptimized IR.

use std::cell::OnceCell;

use super::{Check, Difference, Part, Verdict, VerifyOptions, vulkan_forms};
use crate::api::guard;
use crate::compiler::{self, ResourcePath};
use crate::debug::compare::{Closeness, mismatches};
use crate::debug::{Scope, Variant, one_thread};
use crate::interp::Probe;
use crate::ir::Function;
use crate::job::{Job, Mismatch, Region, Shader};
use crate::resources::KeyFor;
use crate::{Engine, Interface, Resolved, Result, Stage, passes};

pub struct Verifier<'v> {
    job: &'v Job,
    scope: Scope<'v>,
    reference: Vec<Region>,
    /// How closely a run on the CPU has to agree with that.
    closeness: Closeness,
    /// The indices of the regions that the guest leaves to chance.
    unordered: OnceCell<Vec<usize>>,
}

/// What made a result.
#[derive(Clone, Copy)]
enum Maker<'m> {
    Pass(Variant<'m>),
    Engine(Engine),
    Device,
}

/// Is given a check's name and pass, and a way to make it.
type Checker<'c> = &'c mut dyn FnMut(&'static str, Option<(Stage, usize)>, &mut dyn FnMut() -> Verdict);

/// Counts one shader's passes, and checks each.
struct Steps<'c> {
    stage: Stage,
    count: usize,
    /// The last function's text and verdict.
    previous: Option<(String, Verdict)>,
    check: Checker<'c>,
}

impl Steps<'_> {
    /// `judge` is asked only if the pass has changed something.
    fn step(&mut self, name: &'static str, function: &Function, judge: impl Fn() -> Verdict) {
        self.count += 1;
        (self.check)(name, Some((self.stage, self.count)), &mut || {
            let text = function.to_string();
            let verdict = match self.previous.take() {
                Some((same, verdict)) if same == text => verdict,
                Some(_) => judge(),
                // Lifting makes the reference itself.
                None => Verdict::Agrees,
            };
            self.previous = Some((text, verdict.clone()));
            verdict
        });
    }

    /// Reports a list of passes that has ended in an error.
    fn stop(&mut self, verdict: Verdict) {
        self.count += 1;
        (self.check)("unfinished", Some((self.stage, self.count)), &mut || verdict.clone());
    }
}

impl<'v> Verifier<'v> {
    fn new(job: &'v Job, scope: Scope<'v>, reference: Vec<Region>, closeness: Closeness) -> Self {
        Self { job, scope, reference, closeness, unordered: OnceCell::new() }
    }

    /// Runs the unoptimized IR.
    pub fn of(job: &'v Job, scope: Scope<'v>) -> Result<Self> {
        Ok(Self::new(job, scope, job.interpret(None, &Probe::default(), scope)?, Closeness::Exact))
    }

    /// Makes the checks up to the first that fails, and gives that. `part` is what the job and the scope amount to.
    pub fn check_all(
        &self,
        options: &VerifyOptions,
        part: Option<&Part>,
        report: &mut dyn FnMut(&Check),
    ) -> Option<Check> {
        let Self { job, scope, .. } = *self;
        let mut failure = None;
        let mut check = |name, pass, verdict: &mut dyn FnMut() -> Verdict| {
            if failure.is_none() {
                let check = Check { name, pass, part: part.cloned(), verdict: verdict() };
                report(&check);
                failure = check.verdict.is_failure().then_some(check);
            }
        };
        for (stage, shader) in job.shaders() {
            self.passes(stage, shader, &mut check);
        }
        // Only the interpreter can leave workgroups out.
        if scope.groups.is_none() {
            for engine in [Engine::Avx512, Engine::Avx2] {
                let run = || job.run(&one_thread(engine, scope.timeout)).map(|run| run.regions);
                check(engine.name(), None, &mut || self.judge(run(), Maker::Engine(engine)));
            }
            if let Some(device) = options.device {
                let run = || job.with_rings(device(job)?.regions, &self.reference, scope.timeout);
                check("vulkan", None, &mut || self.judge(run(), Maker::Device));
            }
        }
        failure
    }

    /// Steps through all four lists of passes.
    fn passes(&self, stage: Stage, shader: &Shader, check: Checker) {
        let mut steps = Steps { stage, count: 0, previous: None, check };
        let specialized = guard("the passes", || {
            let function = self.common_passes(shader, &mut steps)?;
            let interface = Interface::of(&function);
            compiler::fit_to_cpu(function.clone(), &mut |name, function| {
                let variant = Variant { interface: Some(&interface), ..Variant::new(stage, function) };
                steps.step(name, function, || self.interpret(variant));
            })?;
            Ok(function)
        });
        match specialized {
            Ok(function) => match guard("the passes", || self.vulkan_passes(function, &mut steps)) {
                Ok(()) => {}
                Err(error) => steps.stop(Verdict::of_error(error)),
            },
            Err(error) => steps.stop(Verdict::Fails(error)),
        }
    }

    /// The two lists that all hosts share. The interpreter has no bindings, so resources stay in guest memory.
    fn common_passes(&self, shader: &Shader, steps: &mut Steps) -> Result<Function> {
        let stage = steps.stage;
        let mut observer = |name, function: &Function| {
            steps.step(name, function, || {
                let mut lowered = function.clone();
                passes::general_buffers(&mut lowered);
                self.interpret(Variant::new(stage, &lowered))
            });
        };
        let analysed = compiler::analyse(&self.job.linked(stage, shader)?.source(), &mut observer)?;
        let (memory, mut resolved) = (self.job.initial_memory()?, Resolved::default());
        let launch = self.job.launch(stage, shader, None);
        analysed.plan.resolve(&launch, KeyFor::Cpu, &memory, &mut resolved);
        Ok(compiler::specialize(&analysed, resolved.key(), ResourcePath::GuestMemory, &mut observer)?.function)
    }

    /// Vulkan's list, with host floats, since more of its passes have work then.
    fn vulkan_passes(&self, function: Function, steps: &mut Steps) -> Result<()> {
        let (stage, filled_lanes) = (steps.stage, vulkan_forms::promised_lanes(&function));
        // Vulkan may give each vertex or quad a wave of its own, and does its own interpolation. So a draw is compared,
        // as closely as a device would be, with a run that fills its waves in that way.
        let for_draw = match filled_lanes {
            Some(_) => {
                let variant = Variant { filled_lanes, ..Variant::new(stage, &function) };
                let reference = self.job.interpret(Some(variant), &Probe::default(), self.scope)?;
                Some(Verifier::new(self.job, self.scope, reference, Closeness::Device))
            }
            None => None,
        };
        let verifier = for_draw.as_ref().unwrap_or(self);
        let mut observer = |name, function: &Function| {
            steps.step(name, function, || {
                if let Some(reason) = vulkan_forms::refusal(function) {
                    return Verdict::Skipped(reason.into());
                }
                let mut runnable = function.clone();
                vulkan_forms::spell_out(&mut runnable);
                verifier.interpret(Variant { filled_lanes, ..Variant::new(stage, &runnable) })
            });
        };
        compiler::fit_to_vulkan(
            function.into(),
            &crate::SpirvOptions::default().surroundings(),
            &|_| false,
            &mut observer,
        )
        .map(drop)
    }

    fn interpret(&self, variant: Variant) -> Verdict {
        self.judge(self.job.interpret(Some(variant), &Probe::default(), self.scope), Maker::Pass(variant))
    }

    fn judge(&self, result: Result<Vec<Region>>, maker: Maker) -> Verdict {
        let regions = match result {
            Ok(regions) => regions,
            Err(error) => return Verdict::of_error(error),
        };
        let closeness = if matches!(maker, Maker::Device) { Closeness::Device } else { self.closeness };
        let mut excused = Vec::new();
        for mismatch in mismatches(self.job, &self.reference, &regions, closeness) {
            let (want, got) = (&self.reference[mismatch.expectation], &regions[mismatch.expectation]);
            if self.unordered().contains(&mismatch.expectation)
                && meets_expectations(self.job, &self.reference, &regions, mismatch.expectation)
            {
                excused.push(want.name.clone());
                continue;
            }
            // The element's first byte may be one that agrees.
            let offset = (mismatch.address - want.address) as usize;
            let agreeing = want.bytes[offset..].iter().zip(&got.bytes[offset..]).take_while(|(a, b)| a == b).count();
            let byte = Mismatch { address: mismatch.address + agreeing as u64, ..mismatch.clone() };
            let writer = match maker {
                Maker::Pass(variant) => self.job.writer(&byte, Some(variant), self.scope),
                Maker::Engine(engine) => (self.job.writer(&byte, None, self.scope))
                    .or_else(|| self.job.stray_writer(&byte, engine, self.scope.timeout)),
                Maker::Device => self.job.writer(&byte, None, self.scope),
            };
            return Verdict::Differs(Box::new(Difference { mismatch, writer }));
        }
        if excused.is_empty() { Verdict::Agrees } else { Verdict::AgreesApartFrom(excused) }
    }

    /// Found by running the reference in the opposite order, when a difference first makes it matter.
    pub fn unordered(&self) -> &[usize] {
        self.unordered.get_or_init(|| {
            let Ok(regions) = self.job.interpret(None, &Probe { backwards: true, ..Probe::default() }, self.scope)
            else {
                return Vec::new();
            };
            let differences = mismatches(self.job, &self.reference, &regions, Closeness::Exact);
            differences.iter().map(|mismatch| mismatch.expectation).collect()
        })
    }
}

/// Whether the region with this index meets each of the job's own expectations that it meets in the reference.
pub fn meets_expectations(job: &Job, reference: &[Region], regions: &[Region], index: usize) -> bool {
    job.expectations.iter().filter(|expectation| expectation.region == index).all(|expectation| {
        let meets = |regions: &[Region]| job.compare(index, expectation, &regions[index]).is_none();
        meets(regions) || !meets(reference)
    })
}
