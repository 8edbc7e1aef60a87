//! The pipeline from machine code to a function that a back end takes.

use crate::error::{Error, Result};
use crate::ir::{Function, verify};
use crate::passes::{self, Obstacle};
use crate::resources::{self, Addressing, Key, Plan};
use crate::source::Source;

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
pub struct Analysis {
    pub function: Function,
    pub plan: Plan,
    pub guest_instructions: usize,
    pub notes: Vec<String>,
}

/// A function that is ready for a back end.
pub struct Specialized {
    pub function: Function,
    /// Why it is not narrowed, if it is not.
    pub obstacle: Option<Obstacle>,
}

pub fn analyse(source: &Source, observer: Observer) -> Result<Analysis> {
    let lifted = crate::lift::lift(source)?;
    let mut pipeline = Pipeline { function: lifted.function, observer };
    pipeline.check("lift")?;
    if crate::lift::is_ngg(source) {
        pipeline.run("ngg_prologue", passes::fold_ngg_prologue)?;
    }
    pipeline.run("dead_code", passes::remove_dead_code)?;
    let plan = pipeline.run("trace", resources::trace)?;
    let mut notes = lifted.notes;
    notes.extend(plan.assumption().map(str::to_owned));
    Ok(Analysis { function: pipeline.function, plan, guest_instructions: lifted.guest_instructions, notes })
}

pub fn specialize(analysis: &Analysis, key: &Key, host: Host, observer: Observer) -> Result<Specialized> {
    if !analysis.plan.accepts(key) {
        return Err(Error::ForeignKey);
    }
    let mut pipeline = Pipeline { function: analysis.function.clone(), observer };
    pipeline.function.info.loads_fault = host == Host::Cpu;
    let addressing = if host == Host::Cpu { Addressing::Addresses } else { Addressing::Bindings };
    pipeline.run("resources", |function| resources::lower(function, &analysis.plan, key, addressing))?;
    pipeline.run("dead_code", passes::remove_dead_code)?;
    Ok(Specialized { function: pipeline.function, obstacle: None })
}

/// The shader with no optimization, for the interpreter: the reference for everything else.
pub fn reference(source: &Source) -> Result<Function> {
    let mut function = crate::lift::lift(source)?.function;
    resources::lower_general(&mut function);
    Ok(function)
}

struct Pipeline<'o> {
    function: Function,
    observer: Observer<'o>,
}

impl Pipeline<'_> {
    fn run<T>(&mut self, name: &'static str, pass: impl FnOnce(&mut Function) -> T) -> Result<T> {
        let result = tracing::debug_span!("pass", name).in_scope(|| pass(&mut self.function));
        self.check(name)?;
        Ok(result)
    }

    fn check(&mut self, phase: &'static str) -> Result<()> {
        (self.observer)(phase, &self.function);
        tracing::trace!("after {phase}:\n{:#}", self.function);
        if cfg!(debug_assertions) {
            verify::verify(&self.function).map_err(|detail| Error::Internal { phase, detail })?;
        }
        Ok(())
    }
}
