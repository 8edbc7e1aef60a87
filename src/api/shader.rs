//! An analysed shader, and the steps that start from it.

use std::fmt;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use xxhash_rust::xxh3::Xxh3Default;

use super::analysis::Analysis;
use super::link::{Linker, link_words};
use super::module::MadeFor;
use super::program::Resources;
use super::{Engine, Module, Obstacle, Program, guard};
use crate::cfg::{Walk, disassemble_linked};
use crate::compiler::{self, Observer, ResourcePath, Specialized};
use crate::error::{Error, Result};
use crate::guest::assembly::{Assembly, PrimitiveFlow};
use crate::guest::code::Links;
use crate::guest::draw_sgprs::DrawSgprs;
use crate::guest::grid::{Grid, SIZE_REGISTERS};
use crate::guest::launch::Launch;
use crate::guest::registers::fields::num_thread::NUM_THREAD_FULL;
use crate::guest::registers::fields::shader_stages_en;
use crate::guest::registers::{Register, Registers};
use crate::guest::source::Source;
use crate::guest::target::{Stage, Target, WaveSize};
use crate::interface::stage::Interface;
use crate::isa::{Opcode, decode};
use crate::resources::{GuestMemory, Key, KeyFor, Resolved};
use crate::spirv::{SourceText, SpirvOptions};

const REVISION: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("WAVELIFT_SOURCE_HASH"));

/// A shader that has been decoded, lifted and optimized. Make one for each guest shader, and keep it.
pub struct Shader {
    pub(super) guest: Arc<OwnedSource>,
    pub(super) analysis: Analysis,
    hash: u128,
    /// Its own links, as a key holds them.
    pub(super) link_words: Box<[u32]>,
    /// Made once it has to be linked to other code.
    pub(super) linker: OnceLock<Box<Linker>>,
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
        let guest = OwnedSource::new(source);
        let whole = guard("analyse", || compiler::analyse(&guest.source(), observer))?;
        tracing::info!(instructions = whole.guest_instructions, "analysed a {} shader", source.stage.name());
        let hash = guest.hash();
        let mut analysis = Analysis::new(Arc::clone(&guest), whole);
        analysis.set_tag([hash as u32, (hash >> 32) as u32]);
        Ok(Self { guest, hash, analysis, link_words: link_words(source.image()), linker: OnceLock::new() })
    }

    /// What a cache keeps of it, if anything.
    pub(crate) fn to_stored(&self) -> Option<Vec<u8>> {
        self.analysis.to_stored()
    }

    /// The shader of a source, with no analysis. `read` is given its hash, and finds what `to_stored` gave for that.
    pub(crate) fn from_stored(source: &Source, read: impl FnOnce(u128) -> Option<Vec<u8>>) -> Option<Self> {
        let guest = OwnedSource::new(source);
        let hash = guest.hash();
        let analysis = Analysis::from_stored(Arc::clone(&guest), &read(hash)?)?;
        Some(Self { guest, hash, analysis, link_words: link_words(source.image()), linker: OnceLock::new() })
    }

    #[cfg(test)]
    pub(crate) fn is_analysed(&self) -> bool {
        self.analysis.is_done()
    }

    /// What it was analysed from.
    pub fn source(&self) -> Source<'_> {
        self.guest.source()
    }

    /// A hash of its code and of the registers that matter to it. It stays the same in one build of this library.
    pub fn hash(&self) -> u128 {
        self.hash
    }

    /// The workgroups to dispatch on Vulkan for the three counts of the guest's dispatch. They are those counts, unless
    /// `USE_THREAD_DIMENSIONS` makes them counts of [threads](Launch::threads).
    pub fn workgroups(&self, counts: [u32; 3]) -> [u32; 3] {
        self.guest.grid.groups(counts)
    }

    /// Whether the guest's dispatch counts threads, and not workgroups.
    #[cfg(feature = "vulkan")]
    pub(crate) fn counts_threads(&self) -> bool {
        self.guest.grid.counts_threads()
    }

    /// Whether it is a hull shader, or an NGG shader that does more than pass its primitives through. On the CPU it then
    /// needs [`Program::run_draw`], and on Vulkan a [`DrawPlan`](crate::DrawPlan).
    pub fn runs_in_groups(&self) -> bool {
        self.analysis.summary.runs_in_groups
    }

    /// How many instructions control flow can reach.
    pub fn guest_instructions(&self) -> usize {
        self.analysis.summary.guest_instructions
    }

    /// Finds its descriptors for one dispatch or draw, and their key. This allocates nothing once `resolved` has held as
    /// many before.
    ///
    /// It also finds the code that the shader jumps to outside its own, which becomes a part of the key. Code that it has
    /// not seen before is analysed here, which does allocate. So is the shader itself again, for each new set of loads
    /// that are [left to run time](Resolved::leave_to_run_time), or that may read what the shader has written.
    ///
    /// `alignment` is the device's `minStorageBufferOffsetAlignment`.
    ///
    /// # Errors
    /// If `alignment` is not a power of two, or the launch lacks a user SGPR that the shader reads. A pointer to missing
    /// memory is no error, since the shader may never follow it. As for [`analyse`](Self::analyse), for code that it finds.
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
        self.resolve_for(KeyFor::Device { alignment, offer: resolved.offer }, launch, memory, resolved)
    }

    /// [`resolve`](Self::resolve) for a [`Program`]. The key also holds the samplers and the images' levels, so that the
    /// program samples in vector code, and not lane by lane.
    ///
    /// # Errors
    /// If the launch lacks a user SGPR that the shader reads.
    pub fn resolve_for_cpu(&self, launch: &Launch, memory: impl GuestMemory, resolved: &mut Resolved) -> Result<()> {
        self.resolve_for(KeyFor::Cpu, launch, memory, resolved)
    }

    fn resolve_for(
        &self,
        key_for: KeyFor,
        launch: &Launch,
        mut memory: impl GuestMemory,
        resolved: &mut Resolved,
    ) -> Result<()> {
        if !self.analysis.has_jumps() {
            self.resolve_resources(key_for, launch, |address, into: &mut [u8]| memory.read(address, into), resolved)?;
            if !self.has_unknown_loads(key_for, resolved) {
                return Ok(());
            }
        }
        guard("link", || self.link(key_for, launch, &mut memory, resolved))
    }

    pub(super) fn resolve_resources(
        &self,
        key_for: KeyFor,
        launch: &Launch,
        memory: impl GuestMemory,
        resolved: &mut Resolved,
    ) -> Result<()> {
        launch.check_user_data(self.analysis.summary.user_sgprs)?;
        resolved.threads = launch.threads;
        resolved.last_group_size = self.guest.grid.last_size(launch.threads);
        guard("resolve", || {
            self.analysis.resolving().resolve(launch, key_for, memory, resolved);
            Ok(())
        })
    }

    /// Translates it to SPIR-V that is right for all resources that resolve to `key`.
    ///
    /// # Errors
    /// If it needs something that the host lacks and that cannot be lowered, an option is out of range, or the key is
    /// another shader's. A hull shader, and an NGG shader that is no plain vertex shader, need a
    /// [`DrawPlan`](crate::DrawPlan).
    pub fn emit(&self, key: &Key, options: &SpirvOptions) -> Result<Module> {
        let _span = tracing::info_span!("emit").entered();
        options.check()?;
        if let Some(linked) = self.linked(key)?.other() {
            return linked.emit(key, options);
        }
        guard("emit", || self.module(self.for_vulkan(key, options, &mut |_, _| {})?, key, options))
    }

    pub(crate) fn origin(&self, key: &Key) -> MadeFor {
        MadeFor { tag: self.analysis.resolving().tag, key: key.clone(), user_sgprs: self.analysis.summary.user_sgprs }
    }

    pub(super) fn source_text(&self) -> Result<SourceText> {
        let source @ Source { entry, target, stage, wave, .. } = self.source();
        let lines = disassemble_linked(source.image(), Walk::From(entry), target, wave)?.lines().collect();
        Ok(SourceText { name: format!("{}.s", stage.name()), lines })
    }

    /// Compiles it for the CPU, for launches whose resources resolve to `key`. [`Engine::best`] is the usual choice.
    ///
    /// # Errors
    /// If this processor cannot run `engine`, or the key is another shader's.
    pub fn compile(&self, key: &Key, engine: Engine) -> Result<Program> {
        let _span = tracing::info_span!("compile").entered();
        if !engine.is_supported() {
            return Err(Error::HostLacks { pc: None, what: format!("the {} instruction set", engine.name()) });
        }
        if let Some(linked) = self.linked(key)?.other() {
            return linked.compile(key, engine);
        }
        let jumps = key.has_links().then(|| self.analysis.jumps.clone());
        if engine == Engine::Reference {
            let mut program = Program::reference(&self.source())?;
            program.jumps = jumps;
            return Ok(program);
        }
        guard("compile", || {
            let (Specialized { function, .. }, interface) = self.for_cpu(key, &mut |_, _| {})?;
            let mut program = Program::new(Arc::clone(&self.guest), function, interface, engine)?;
            program.user_sgprs = self.analysis.summary.user_sgprs;
            program.jumps = jumps;
            let key = self.analysis.plan.without_offer(&self.split_key(key)?.resources);
            program.resources = key.is_specific().then(|| Resources { plan: Arc::clone(&self.analysis.plan), key });
            Ok(program)
        })
    }

    /// Runs all passes between analysing and the CPU's back ends.
    pub(super) fn for_cpu(&self, key: &Key, observer: Observer) -> Result<(Specialized, Interface)> {
        let key = self.split_key(key)?.resources;
        let specialized = compiler::specialize(&self.analysis, &key, ResourcePath::GuestMemory, observer)?;
        let (function, interface) = compiler::fit_to_cpu(specialized.function, observer)?;
        Ok((Specialized { function, ..specialized }, interface))
    }

    pub(super) fn describe(&self, pc: u32, reason: &str) -> Obstacle {
        Obstacle { pc, instruction: self.guest.instruction(pc), reason: reason.into() }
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
pub(crate) struct OwnedSource {
    code: Box<[u8]>,
    pub entry: u32,
    target: Target,
    pub stage: Stage,
    pub wave: WaveSize,
    registers: Registers,
    distinct_pointers: bool,
    draw_sgprs: DrawSgprs,
    links: Links,
    pub grid: Grid,
}

impl OwnedSource {
    pub fn new(source: &Source) -> Arc<Self> {
        let Source { code, entry, target, stage, wave, registers, distinct_pointers, draw_sgprs: _, links } = *source;
        let registers = registers.iter().filter(|&(register, _)| source.may_depend_on(register)).collect();
        let grid = Grid::new(&registers);
        Arc::new(Self {
            code: code.into(),
            entry,
            target,
            stage,
            wave,
            registers,
            distinct_pointers,
            draw_sgprs: source.own_draw_sgprs(),
            links: links.clone(),
            grid,
        })
    }

    fn hash(&self) -> u128 {
        // The size of a partial workgroup is given at run time, so that every size shares a module.
        let mut registers = self.registers.clone();
        for register in SIZE_REGISTERS.into_iter().filter(|&register| self.registers.is_set(register)) {
            registers.set(register, NUM_THREAD_FULL.of(self.registers.get(register)));
        }
        let Self { code, entry, target, stage, wave, distinct_pointers, draw_sgprs, links, .. } = self;
        let mut hasher = Xxh3Default::new();
        (REVISION, code, entry, target, stage, wave, registers, distinct_pointers, draw_sgprs, links).hash(&mut hasher);
        hasher.digest128()
    }

    pub fn source(&self) -> Source<'_> {
        let Self { entry, target, stage, wave, distinct_pointers, draw_sgprs, .. } = *self;
        Source {
            code: &self.code,
            entry,
            target,
            stage,
            wave,
            registers: &self.registers,
            distinct_pointers,
            draw_sgprs,
            links: &self.links,
        }
    }

    pub fn check_stage(&self, stage: Stage) -> Result<()> {
        if self.stage == stage {
            return Ok(());
        }
        Err(Error::Usage { cause: format!("this is a {} shader, not a {} one", self.stage.name(), stage.name()) })
    }

    /// Whether it is a geometry or a mesh shader, or a hull shader before one.
    pub fn has_geometry(&self) -> bool {
        shader_stages_en::GS_EN.is_set(self.registers.get(Register::VgtShaderStagesEn))
    }

    /// Whether it is a hull or a domain shader.
    pub fn has_rings(&self) -> bool {
        shader_stages_en::HS_EN.is_set(self.registers.get(Register::VgtShaderStagesEn))
    }

    /// Refuses an assembly whose primitives are not those that the shader was analysed for.
    pub fn check_assembly(&self, is_in_groups: bool, assembly: &Assembly) -> Result<()> {
        let given = assembly.flow;
        let fits = if is_in_groups {
            let own = PrimitiveFlow::new(&self.registers)?;
            (own.assembled_vertices, own.tessellation, own.drawn)
                == (given.assembled_vertices, given.tessellation, given.drawn)
        } else {
            given.tessellation.is_none() && given.assembled_vertices == given.drawn.vertices()
        };
        let cause = "the draw's primitives are not those of the registers that the shader was analysed with";
        if fits { Ok(()) } else { Err(Error::Usage { cause: cause.into() }) }
    }

    pub fn opcode(&self, pc: u32) -> Option<Opcode> {
        decode(&self.code, pc, self.target, self.wave).ok().map(|instruction| instruction.opcode)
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
