//! The pipeline from machine code to a function that a back end takes.

use crate::analysis::Aliasing;
use crate::error::{Error, Result};
use crate::ir::{Function, verify};
use crate::limits;
use crate::passes::{self, Obstacle};
use crate::resources::{self, Addressing, Key, Plan};
use crate::source::Source;

/// Each round can uncover the stack pointer of one more level of calls.
const MAX_SAVE_ROUNDS: usize = 8;

const DISTINCT_POINTERS_NOTE: &str = "The embedder has said that different pointers never reach the same bytes.";

/// Is shown the function after each pass, by the pass's name.
pub type Observer<'o> = &'o mut dyn FnMut(&'static str, &Function);

/// Where the function will run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Host {
    /// Generated x86-64, or the interpreter.
    Cpu,
    /// A Vulkan device.
    Vulkan,
}

/// What is done once for each shader.
#[derive(Clone)]
pub struct Analysis {
    pub function: Function,
    pub plan: Plan,
    pub guest_instructions: usize,
    pub unproven_jumps: Vec<Error>,
    pub notes: Vec<String>,
    /// See `passes::remove_saves`.
    saves: Vec<u32>,
    distinct_pointers: bool,
}

/// A function that is ready for a back end.
pub struct Specialized {
    pub function: Function,
    /// Why it is not narrowed, if it is not.
    pub obstacle: Option<Obstacle>,
    /// What was assumed, beyond the analysis's notes.
    pub notes: Vec<&'static str>,
}

pub fn analyse(source: &Source, observer: Observer) -> Result<Analysis> {
    let lifted = lift(source)?;
    let mut pipeline = Pipeline { function: lifted.function, observer };
    pipeline.check("lift")?;
    pipeline.untangle_sgprs()?;
    if source.is_ngg() {
        pipeline.run("ngg_prologue", passes::fold_ngg_prologue)?;
    }
    pipeline.run("dead_code", passes::remove_dead_code)?;
    pipeline.function.compact();
    let plan = pipeline.run("trace", resources::trace)?;
    limits::DESCRIPTORS.check(plan.descriptor_count())?;
    let mut notes = lifted.notes;
    notes.extend(source.distinct_pointers.then(|| DISTINCT_POINTERS_NOTE.to_owned()));
    notes.extend(plan.assumption().map(str::to_owned));
    Ok(Analysis {
        function: pipeline.function,
        plan,
        guest_instructions: lifted.guest_instructions,
        unproven_jumps: lifted.unproven_jumps,
        notes,
        saves: lifted.saves,
        distinct_pointers: source.distinct_pointers,
    })
}

pub fn specialize(analysis: &Analysis, key: &Key, host: Host, observer: Observer) -> Result<Specialized> {
    if !analysis.plan.accepts(key) {
        return Err(Error::ForeignKey);
    }
    let mut pipeline = Pipeline { function: analysis.function.clone(), observer };
    pipeline.function.info.loads_fault = host == Host::Cpu;
    let aliasing =
        Aliasing { overlapping: analysis.plan.overlapping(key), distinct_pointers: analysis.distinct_pointers };
    let addressing = if host == Host::Cpu { Addressing::Addresses } else { Addressing::Bindings };
    pipeline.run("resources", |function| resources::lower(function, &analysis.plan, key, addressing))?;
    pipeline.optimize()?;
    if pipeline.run("waterfall", |function| passes::flatten_waterfalls(function, aliasing))? {
        pipeline.optimize()?;
    }
    let mut image_notes = Vec::new();
    if analysis.plan.has_images {
        // By now a constant offset or level is an immediate.
        let lower = |function: &mut Function| resources::lower_images(function, &analysis.plan, key, addressing);
        image_notes = pipeline.run("images", lower)??;
        pipeline.run("simplify", passes::simplify)?;
        pipeline.run("dead_code", passes::remove_dead_code)?;
    }

    for _ in 0..if analysis.saves.is_empty() { 0 } else { MAX_SAVE_ROUNDS } {
        if !pipeline.run("saves", |function| passes::remove_saves(function, &analysis.saves))? {
            break;
        }
        pipeline.run("simplify", passes::simplify)?;
        pipeline.untangle_sgprs()?;
        pipeline.optimize()?;
    }
    // These come last: the passes before them may rely on what is true only of a whole wave.
    pipeline.run("fences", passes::fences)?;
    pipeline.run("lockstep", |function| passes::lockstep(function, aliasing))?;
    let obstacle = pipeline.run("narrow", passes::narrow)?;
    if host == Host::Vulkan {
        pipeline.run("barriers", passes::barriers)??;
    }
    Ok(Specialized { function: pipeline.function, obstacle, notes: image_notes })
}

/// Lifts a shader that observes no start value which we cannot provide.
fn lift(source: &Source) -> Result<crate::lift::Lifted> {
    let mut lifted = crate::lift::lift(source)?;
    passes::refuse_unknowns(&lifted.function, &lifted.unknowns, source.is_ngg())?;
    passes::clear_unknowns(&mut lifted.function);
    Ok(lifted)
}

/// The shader with no optimization, for the interpreter: the reference for everything else.
pub fn reference(source: &Source) -> Result<Function> {
    let mut function = lift(source)?.function;
    resources::lower_general(&mut function);
    limits::VALUES.check(function.value_count())?;
    Ok(function)
}

/// The reference, with `watch` ops for a debugger.
#[cfg(feature = "job")]
pub fn watched(source: &Source) -> Result<Function> {
    // A debugger observes every register, so only the plain function shows whether the shader is refused.
    lift(source)?;
    let mut function = crate::lift::lift_watched(source)?.function;
    passes::clear_unknowns(&mut function);
    resources::lower_general(&mut function);
    limits::VALUES.check(function.value_count())?;
    Ok(function)
}

#[cfg(test)]
type Damage = fn(&mut Function);

#[cfg(test)]
thread_local! {
    /// Makes a pass wrong, for the tests of verifying: the pass's name, and what it does wrong.
    pub static WRONG_PASS: std::cell::Cell<Option<(&'static str, Damage)>> = const { std::cell::Cell::new(None) };
}

struct Pipeline<'o> {
    function: Function,
    observer: Observer<'o>,
}

impl Pipeline<'_> {
    /// Finds the values behind SGPRs. Spills go first, since masks are spilled too, and `simplify` last, since it
    /// reorders operands and the two halves of a mask would no longer look alike.
    fn untangle_sgprs(&mut self) -> Result<()> {
        self.run("spills", passes::fold_spills)?;
        self.run("mask_bits", passes::recover_masks)?;
        self.run("simplify", passes::simplify)
    }

    fn optimize(&mut self) -> Result<()> {
        self.run("constants", passes::propagate_constants)?;
        self.run("simplify", passes::simplify)?;
        self.run("masks", passes::resolve_masks)?;
        self.run("halves", passes::drop_high_halves)?;
        self.run("simplify", passes::simplify)?;
        self.run("dead_code", passes::remove_dead_code)
    }

    fn run<T>(&mut self, name: &'static str, pass: impl FnOnce(&mut Function) -> T) -> Result<T> {
        let result = tracing::debug_span!("pass", name).in_scope(|| pass(&mut self.function));
        #[cfg(test)]
        WRONG_PASS.get().filter(|wrong| wrong.0 == name).inspect(|(_, damage)| damage(&mut self.function));
        self.check(name)?;
        Ok(result)
    }

    fn check(&mut self, phase: &'static str) -> Result<()> {
        limits::VALUES.check(self.function.value_count())?;
        (self.observer)(phase, &self.function);
        tracing::trace!("after {phase}:\n{:#}", self.function);
        if cfg!(debug_assertions) {
            verify::verify(&self.function).map_err(|detail| Error::Internal { phase, detail })?;
        }
        Ok(())
    }
}
