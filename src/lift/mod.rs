//! Turns guest machine code into IR that means exactly what the wave does, with no optimization.

#[cfg(test)]
mod alu_tests;
mod bits;
mod carry;
mod control;
mod entry;
mod image;
mod indexed;
mod memory;
mod ray;
mod registers;
mod saves;
mod scalar;
mod ssa;
mod stage;
mod vector;
mod watch;

use crate::cfg::{Exit, Flow, FlowNode, KnownMode, UnprovenJump};
use crate::error::{Error, Result};
use crate::guest::code::Code;
use crate::guest::source::Source;
use crate::ir::{Block, Builder, Function, Info, Op, Sym, Type};
use crate::isa::{Category, Instruction, Meaning, status};
use crate::limits;
use entry::Setup;
use ssa::{RegisterSlot, Ssa};

pub use stage::{PRIMITIVE_COUNT, PRIMITIVE_LAYOUT, may_be_plain};

/// A lifted shader.
pub struct Lifted {
    pub function: Function,
    /// How many reachable instructions the guest code has.
    pub guest_instructions: usize,
    /// Sorted by pc. The `trap` of each has the address that it was given as an operand.
    pub unproven_jumps: Vec<UnprovenJump>,
    /// What was assumed, for the reflection.
    pub notes: Vec<String>,
    /// The sorted pcs of the accesses that save and restore spill VGPRs around calls.
    pub saves: Vec<u32>,
    /// For each `read_slot` index, the error if the shader observes it. See `Lifter::unknown`.
    pub unknowns: Vec<Error>,
}

/// The state of lifting. `registers.rs` has the methods that translators use.
struct Lifter<'b> {
    b: &'b Builder,
    source: &'b Source<'b>,
    ssa: Ssa,
    /// What is known of MODE before the current instruction. `RegisterSlot::MODE` holds all of it.
    mode: KnownMode,
    /// The VGPRs that a relative index can reach.
    vgprs: u32,
    first_shared_vgpr: u32,
    residents: indexed::Residents,
    /// The bits of STATUS that the registers give.
    status: u32,
    unknowns: Vec<Error>,
    /// Whether a scalar load may read what the shader itself has stored.
    rereads_scalars: bool,
    /// What the next `watch` ops will show, if any are made.
    touches: Option<watch::Touches>,
    notes: Vec<String>,
}

/// An NGG shader becomes a plain vertex shader, or is refused if it is none.
pub fn lift(source: &Source) -> Result<Lifted> {
    lift_with(source, false, false)
}

/// Like `lift`, but an NGG shader becomes a workgroup, whatever it does.
pub fn lift_in_groups(source: &Source) -> Result<Lifted> {
    lift_with(source, true, false)
}

/// Like `lift`, with `watch` ops around each instruction, and with each at its own pc.
#[cfg(feature = "job")]
pub fn lift_watched(source: &Source, in_groups: bool) -> Result<Lifted> {
    lift_with(source, in_groups, true)
}

#[inline(never)]
fn lift_with(source: &Source, in_groups: bool, is_watched: bool) -> Result<Lifted> {
    source.check_registers()?;
    let setup = stage::setup(source, in_groups)?;
    let discover = if is_watched { crate::cfg::discover_verbatim } else { crate::cfg::discover };
    let code = Code { ignores_traps: setup.status >> status::TRAP_ENABLED & 1 == 0, ..source.image() };
    let flow = tracing::debug_span!("decode")
        .in_scope(|| discover(code, source.entry, source.target, source.wave, setup.mode))?;

    let _span = tracing::debug_span!("lift").entered();
    let mut function = Function::new(Info { loads_fault: true, ..setup.info }, 64 + 5 * flow.instructions.len());
    let entry = function.add_block();
    // The first node is joined to it in the end.
    function.blocks[entry].insts.reserve(32 + 3 * flow.nodes[0].instructions.len());
    for node in &flow.nodes {
        let block = function.add_block();
        function.blocks[block].insts.reserve(8 + 3 * node.instructions.len());
    }
    let builder = Builder::new(function);
    let mut lifter = Lifter {
        b: &builder,
        source,
        ssa: Ssa::new(flow.nodes.len() + 1),
        mode: KnownMode::default(),
        vgprs: setup.vgprs,
        first_shared_vgpr: setup.first_shared_vgpr,
        residents: indexed::Residents::default(),
        status: setup.status,
        unknowns: Vec::new(),
        rereads_scalars: flow.instructions.iter().any(memory::updates_scalar_cache),
        touches: is_watched.then(watch::Touches::default),
        notes: Vec::new(),
    };
    lifter.shader(&flow, setup.mode)?;
    let Lifter { ssa, notes, unknowns, .. } = lifter;
    let mut function = builder.finish();
    ssa.finish(&mut function);
    stage::finish(&mut function, source, &flow.instructions)?;
    Ok(Lifted {
        function,
        guest_instructions: flow.instructions.len(),
        saves: saves::find(&flow.instructions),
        notes,
        unknowns,
        unproven_jumps: flow.unproven_jumps(source.links),
    })
}

/// The error for an instruction with no exact translation.
fn unsupported(instruction: &Instruction, reason: &'static str) -> Error {
    Error::Unsupported { pc: instruction.pc, instruction: instruction.to_string(), reason }
}

impl Lifter<'_> {
    fn shader(&mut self, flow: &Flow, mode: u32) -> Result<()> {
        self.b.set_pc(self.source.entry);
        self.watch_start();
        self.set(RegisterSlot::MODE, self.b.b32(mode));
        let exists = stage::enter(self, &flow.instructions);
        self.watch_touches();
        self.settle_vgprs(&flow.instructions);
        match exists {
            Some(exists) => self.end_unless(exists),
            None => self.exit(&Exit::Jump(0), None),
        }

        // A loop's header is lifted before the end of its body, so nothing is known of the registers on entry to it.
        let mut heads_loop = vec![false; flow.nodes.len()];
        for (index, node) in (0..).zip(&flow.nodes) {
            for next in node.exit.successors().filter(|&next| next <= index) {
                heads_loop[next as usize] = true;
            }
        }
        for ((block, node), heads_loop) in (1..).map(Block).zip(&flow.nodes).zip(heads_loop) {
            self.ssa.enter(block, (!heads_loop).then_some(&self.b.function().blocks[block].preds));
            self.b.set_block(block);
            self.node(node, &flow.instructions[node.instructions.start as usize..node.instructions.end as usize])?;
        }
        Ok(())
    }

    /// Ends the entry block of a wave that runs its code only if the condition holds.
    fn end_unless(&mut self, condition: Sym) {
        let end = self.b.function_mut().add_block();
        self.ssa.leave(Block(0));
        self.b.exit(Op::Branch, 0, &[condition.value], &[Block(1), end]);
        self.b.set_block(end);
        self.b.exit(Op::Return, 0, &[], &[]);
    }

    fn node(&mut self, node: &FlowNode, instructions: &[Instruction]) -> Result<()> {
        self.mode = node.mode;
        self.residents.forget();
        // A final control instruction waits until the exit has read its operand, which that instruction may overwrite.
        let control = instructions.last().filter(|last| matches!(last.meaning(), Meaning::Control(_)));
        for instruction in &instructions[..instructions.len() - usize::from(control.is_some())] {
            self.b.set_pc(instruction.pc);
            self.watched(instruction, |this| this.instruction(instruction))?;
            self.mode.step(instruction);
            limits::VALUES.check(self.b.function().value_count())?;
        }
        self.b.set_pc(node.exit_pc);
        if let Some(selector) = node.set_selector {
            self.set(RegisterSlot::SELECTOR, self.b.b32(selector));
        }
        let operand = self.exit_operand(&node.exit, control);
        if let Some(control) = control {
            self.watched(control, |this| this.control(control));
        }
        self.exit(&node.exit, operand);
        Ok(())
    }

    fn instruction(&mut self, instruction: &Instruction) -> Result<()> {
        match (instruction.meaning(), instruction.row().category) {
            (Meaning::Hint, _) => {
                if let Some(fence) = memory::fence(instruction) {
                    self.b.push(Op::WaveSync, Type::Void, fence as u32, &[]);
                }
                Ok(())
            }
            (Meaning::Control(_), _) => Ok(()),
            (Meaning::Refused(reason), _) => Err(unsupported(instruction, reason)),
            (Meaning::Barrier, _) => {
                self.b.push(Op::Barrier, Type::Void, 0, &[]);
                Ok(())
            }
            (Meaning::Image(op), _) => image::lift(self, instruction, op),
            (Meaning::Ray, _) => {
                ray::lift(self, instruction);
                Ok(())
            }
            (Meaning::Message | Meaning::Export | Meaning::Interpolate, _) => stage::lift(self, instruction),
            (_, Category::Scalar | Category::Program) => scalar::lift(self, instruction),
            (_, Category::Vector | Category::Packed) => vector::lift(self, instruction),
            _ => memory::lift(self, instruction),
        }
    }

    /// Records an assumption, once.
    fn note(&mut self, text: &str) {
        if !self.notes.iter().any(|note| note == text) {
            self.notes.push(text.to_owned());
        }
    }
}
