//! An analysed shader, and the steps that start from it.

use std::borrow::Cow;
use std::fmt;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use xxhash_rust::xxh3::Xxh3Default;

use super::{Engine, Module, Obstacle, Program, guard};
use crate::compiler::{self, Analysis, Host, Observer, Specialized};
use crate::error::{Error, Result};
use crate::isa::decode;
use crate::launch::Launch;
use crate::lift::flow::{Walk, disassemble};
use crate::registers::Registers;
use crate::resources::{GuestMemory, Key, Resolved, fetch_attributes};
use crate::source::Source;
use crate::spirv::{self, Reflection, SourceText, SpirvOptions};
use crate::target::{Stage, Target, WaveSize};

/// A shader that has been decoded, lifted and optimized. Make one for each guest shader, and keep it.
pub struct Shader {
    pub(super) guest: Arc<Guest>,
    pub(super) analysis: Analysis,
    hash: OnceLock<u128>,
}

impl Shader {
    /// Does all the work that depends only on the code and its registers. The code is copied.
    ///
    /// # Errors
    /// If the code does not decode, has an instruction with no exact translation, or is over a limit.
    pub fn analyse(source: &Source) -> Result<Self> {
        Self::analyse_with(source, &mut |_, _| {})
    }

    pub(super) fn analyse_with(source: &Source, observer: Observer) -> Result<Self> {
        let _span = tracing::info_span!("analyse").entered();
        let guest = Guest::new(source);
        let analysis = guard("analyse", || compiler::analyse(&guest.source(), observer))?;
        tracing::info!(instructions = analysis.guest_instructions, "analysed a {} shader", source.stage.name());
        Ok(Self { guest, analysis, hash: OnceLock::new() })
    }

    /// What it was analysed from.
    pub fn source(&self) -> Source<'_> {
        self.guest.source()
    }

    /// A hash of its code and of the registers that matter to it. It stays the same in one build of this library.
    pub fn hash(&self) -> u128 {
        *self.hash.get_or_init(|| {
            let mut hasher = Xxh3Default::new();
            self.guest.hash(&mut hasher);
            hasher.digest128()
        })
    }

    /// How many instructions control flow can reach.
    pub fn guest_instructions(&self) -> usize {
        self.analysis.guest_instructions
    }

    /// Finds its descriptors for one dispatch or draw, and their key. This allocates nothing once `resolved` has held as
    /// many before.
    ///
    /// `alignment` is the device's `minStorageBufferOffsetAlignment`. For the CPU, give 1: the key then also holds the
    /// samplers and the images' levels, which sampling in vector code needs.
    ///
    /// # Errors
    /// If `alignment` is not a power of two. A pointer to missing memory is no error, since the shader may never follow it.
    pub fn resolve(
        &self,
        launch: &Launch,
        alignment: u32,
        memory: impl GuestMemory,
        resolved: &mut Resolved,
    ) -> Result<()> {
        if !alignment.is_power_of_two() {
            return Err(Error::Usage { cause: format!("the alignment {alignment} is not a power of two") });
        }
        guard("resolve", || {
            self.analysis.plan.resolve(&launch.user_data, launch.code_address, alignment, memory, resolved);
            Ok(())
        })
    }

    /// Translates it to SPIR-V that is right for all resources that resolve to `key`.
    ///
    /// # Errors
    /// If it needs something that the host lacks and that cannot be lowered, or an option is out of range.
    pub fn emit(&self, key: &Key, options: &SpirvOptions) -> Result<Module> {
        let _span = tracing::info_span!("emit").entered();
        options.check()?;
        guard("emit", || {
            let mut analysis = Cow::Borrowed(&self.analysis);
            let fetch = |Analysis { function, plan, .. }: &mut Analysis| fetch_attributes(function, plan, key);
            let vertex_attributes = if options.vertex_attributes { fetch(analysis.to_mut()) } else { Vec::new() };
            let Specialized { function, obstacle, notes } =
                compiler::specialize(&analysis, key, Host::Vulkan, &mut |_, _| {})?;
            crate::lift::refuse_unproven_jumps(&function, &analysis.unproven_jumps)?;
            let spirv::Module { words, reflection } = if options.with_source {
                spirv::emit(function, &SpirvOptions { source: Some(self.source_text()?), ..options.clone() })?
            } else {
                spirv::emit(function, options)?
            };
            Ok(Module {
                words,
                stage: self.guest.stage,
                reflection: Reflection { vertex_attributes, ..reflection },
                obstacle: obstacle.map(|obstacle| self.describe(obstacle)),
                assumptions: self.analysis.notes.iter().cloned().chain(notes.into_iter().map(str::to_owned)).collect(),
            })
        })
    }

    fn source_text(&self) -> Result<SourceText> {
        let Source { code, entry, target, stage, wave, .. } = self.source();
        let lines = disassemble(code, Walk::From(entry), target, wave)?.lines().collect();
        Ok(SourceText { name: format!("{}.s", stage.name()), lines })
    }

    /// Compiles it for the CPU, for launches whose resources resolve to `key`. [`Engine::best`] is the usual choice.
    ///
    /// # Errors
    /// If this processor cannot run `engine`.
    pub fn compile(&self, key: &Key, engine: Engine) -> Result<Program> {
        let _span = tracing::info_span!("compile").entered();
        if !engine.is_supported() {
            return Err(Error::HostLacks { pc: None, what: format!("the {} instruction set", engine.name()) });
        }
        if engine == Engine::Reference {
            return Program::reference(&self.source());
        }
        guard("compile", || {
            let function = self.specialize(key, Host::Cpu, &mut |_, _| {})?.function;
            Program::new(Arc::clone(&self.guest), function, engine)
        })
    }

    pub(super) fn specialize(&self, key: &Key, host: Host, observer: Observer) -> Result<Specialized> {
        compiler::specialize(&self.analysis, key, host, observer)
    }

    pub(super) fn describe(&self, obstacle: crate::passes::Obstacle) -> Obstacle {
        Obstacle { pc: obstacle.pc, instruction: self.guest.instruction(obstacle.pc), reason: obstacle.reason.into() }
    }
}

impl fmt::Debug for Shader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Shader");
        fields.field("stage", &self.guest.stage).field("instructions", &self.guest_instructions());
        fields.finish_non_exhaustive()
    }
}

/// An owned [`Source`], without the registers of other stages.
#[derive(Hash)]
pub(super) struct Guest {
    code: Box<[u8]>,
    entry: u32,
    target: Target,
    pub stage: Stage,
    pub wave: WaveSize,
    registers: Registers,
}

impl Guest {
    pub fn new(source: &Source) -> Arc<Self> {
        let Source { code, entry, target, stage, wave, registers } = *source;
        let registers = registers.iter().filter(|(register, _)| register.matters_to(stage)).collect();
        Arc::new(Self { code: code.into(), entry, target, stage, wave, registers })
    }

    fn source(&self) -> Source<'_> {
        Source { entry: self.entry, ..Source::new(&self.code, self.target, self.stage, self.wave, &self.registers) }
    }

    /// The text of the instruction at `pc`.
    pub fn instruction(&self, pc: u32) -> String {
        decode(&self.code, pc, self.target, self.wave).map(|instruction| instruction.to_string()).unwrap_or_default()
    }

    /// Gives a fault its instruction and its lane.
    pub fn explain(&self, mut error: Error) -> Error {
        if let Error::Fault(fault) = &mut error {
            fault.instruction = self.instruction(fault.pc);
            fault.lane = fault.thread % self.wave.lanes();
        }
        error
    }
}
