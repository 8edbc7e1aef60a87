//! The buffer in which modules record the first fault of guest code, and what keeps a thread that has missed an
//! address from looping for ever.

use rspirv::spirv::{BuiltIn, Scope, StorageClass};

use super::emitter::SpirvEmitter;
use super::interface::ModuleInterface;
use super::structure::LayoutStep;
use super::value::{Val, ValKind};
use super::{Note, Resource};
use crate::error::{Fault, FaultKind};
use crate::guest::target::Launching;
use crate::ir::attr::{AtomicOp, TrapCause};
use crate::ir::{Op, OpSet, Value, Word};

/// How often a thread's loops may repeat once it has missed an address. Most loops end sooner by themselves, so their
/// threads still meet at their barriers and mark the later pages that they need.
const TURNS_AFTER_MISS: u32 = 4096;

/// The numbers in a record's first dword, which is 0 until there is a fault. The C header has them too.
#[derive(Clone, Copy)]
pub enum FaultCode {
    Access = 1,
    Trap = 2,
    Jump = 3,
    LoopBound = 4,
    PastArray = 5,
}

/// The first fault that modules have recorded in a [`Resource::Faults`] buffer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FaultRecord {
    /// The low 64 bits of the [hash](crate::Shader::hash) of the shader that faulted. One buffer can so serve all modules.
    pub shader: u64,
    /// The fault, without its instruction and its lane: [`Shader::check_fault`](crate::Shader::check_fault) adds those.
    /// Its workgroup and its thread are 0 outside compute and mesh modules.
    pub fault: Fault,
}

impl FaultRecord {
    /// The size of the buffer.
    pub const BYTES: usize = 48;

    /// The record in the buffer's contents, if there is one. Clear the buffer to get the next.
    pub fn read(buffer: &[u32]) -> Option<Self> {
        let &[code, pc, low, high, shader_low, shader_high, x, y, z, thread] = buffer.first_chunk()?;
        let join = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        let kinds = [
            (FaultCode::Access, FaultKind::Access(join(low, high))),
            (FaultCode::Trap, FaultKind::Trap),
            (FaultCode::Jump, FaultKind::Jump),
            (FaultCode::LoopBound, FaultKind::LoopBound),
            (FaultCode::PastArray, FaultKind::PastArray),
        ];
        let (_, kind) = kinds.into_iter().find(|&(known, _)| known as u32 == code)?;
        Some(Self { shader: join(shader_low, shader_high), fault: Fault::new(kind, pc, [x, y, z], thread) })
    }
}

impl<'w> SpirvEmitter<'w> {
    /// Where a fault of this copy of an instruction happens, if faults are recorded: its pc and its thread. That of a
    /// scalar instruction is the first of its wave.
    pub(super) fn fault_site(&self, value: Value, copy: usize, is_scalar: bool) -> Option<Val<'w>> {
        self.options.recorded_shader?;
        let info = &self.function.info;
        let thread = match info.launching() {
            Launching::InWorkgroup if is_scalar => self.thread(copy).and(!(info.wave.lanes() - 1)),
            Launching::InWorkgroup => self.thread(copy),
            _ => self.writer.uint(0),
        };
        Some(self.writer.vector(&[self.writer.uint(self.function.pc(value)), thread]))
    }

    /// A loop that is given zeros may never end, and the report of its miss would then never be read. So where misses are
    /// reported, this declares a counter, which is 0 until a miss and from then on counts the turns of loops.
    pub(super) fn count_turns_after_misses(&self) {
        let Self { writer, interface, structure, .. } = *self;
        let has_loops = || structure.steps.iter().any(|step| matches!(step, LayoutStep::Loop));
        let can_miss = !self.demand.global_accesses.is_empty() || self.function.may_have(OpSet::of(&[Op::PastArray]));
        if interface.reports_misses() && can_miss && has_loops() {
            let counter = writer.global(StorageClass::Private, writer.type_of(ValKind::Uint));
            writer.store(counter, writer.uint(0));
            interface.turns_after_miss.set(Some(counter));
        }
    }

    /// Counts one turn of a loop, and ends a thread that has had too many since its miss.
    pub(super) fn count_turn_after_miss(&self) {
        let writer = self.writer;
        let Some(counter) = self.interface.turns_after_miss.get() else { return };
        let turns = writer.load(ValKind::Uint, counter);
        let spent = writer.begin_if(turns.ugt(TURNS_AFTER_MISS));
        self.end();
        writer.leave_if(&spent);
        writer.store(counter, turns.add(turns.umin(1)));
    }

    /// What a `trap` does before it ends the invocation.
    pub(super) fn report_trap(&self, trap: Value) {
        let cause = TrapCause::from_bits(self.function.attr(trap));
        let code = if cause == TrapCause::Jump { FaultCode::Jump } else { FaultCode::Trap };
        match self.fault_site(trap, 0, true) {
            Some(site) => self.interface.record_fault(code, site, self.writer.zero(ValKind::Pair)),
            // Without a record, every jump's targets are proven, so only an exception can get here.
            None if cause == TrapCause::Exception => self.writer.note(Note::Trap),
            None => {}
        }
    }

    /// The same for a thread that has spent the loop bound, in the loop that holds this instruction.
    pub(super) fn report_spent_bound(&self, inside: Value) {
        if let Some(site) = self.fault_site(inside, 0, false) {
            self.interface.record_fault(FaultCode::LoopBound, site, self.writer.zero(ValKind::Pair));
        }
    }

    /// The meaning of `Op::PastArray`. The thread goes on with a null descriptor, as it does with zeros after a miss.
    pub(super) fn report_past_array(&mut self, value: Value) {
        let Self { writer, function, interface, .. } = *self;
        for copy in self.copies_to_write(self.width(value)) {
            let Some(site) = self.fault_site(value, copy, false) else { return };
            writer.when(self.get(function.arg(value, 0), copy), || {
                interface.note_miss();
                interface.record_fault(FaultCode::PastArray, site, writer.zero(ValKind::Pair));
            });
        }
    }
}

impl<'w> ModuleInterface<'w> {
    pub(super) fn reports_misses(&self) -> bool {
        self.options.recorded_shader.is_some() || self.options.page_table.is_some_and(|layout| layout.marks_misses)
    }

    /// Starts the count of `count_turns_after_misses`, unless it runs already.
    pub(super) fn note_miss(&self) {
        if let Some(counter) = self.turns_after_miss.get() {
            self.writer.store(counter, self.writer.load(ValKind::Uint, counter).umax(1));
        }
    }

    /// Only the thread that replaces the 0 in the first dword fills the rest.
    pub(super) fn record_fault(&self, code: FaultCode, site: Val<'w>, address: Val<'w>) {
        let writer = self.writer;
        writer.call(("record fault", 0), &[writer.uint(code as u32), site, address.cast(ValKind::Pair)], &|args| {
            let [code, site, address] = [args[0], args[1], args[2]];
            let record = self.storage(Resource::Faults, 4, true);
            let first = record.at(writer.uint(0));
            let earlier = writer.atomic(AtomicOp::CompareSwap, first, Scope::Device, code, writer.uint(0));
            writer.when(earlier.eq(0), || {
                let [low, high] = self.options.recorded_shader.unwrap_or_default().map(|half| writer.uint(half));
                let mut words = vec![site.component(0), address.lo(), address.hi(), low, high];
                if self.demand.has_workgroups {
                    let group = self.built_in(BuiltIn::WorkgroupId, ValKind::Triple);
                    words.extend([group.component(0), group.component(1), group.component(2), site.component(1)]);
                }
                for (index, word) in (1..).zip(words) {
                    writer.store(record.at(writer.uint(index)), word);
                }
            });
            None
        });
    }
}
