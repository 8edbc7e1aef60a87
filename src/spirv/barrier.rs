//! Barriers and fences, and the workgroup's own state that they need.

use rspirv::spirv::{MemorySemantics, Op as Spv, Scope};

use super::emitter::SpirvEmitter;
use super::interface::OnChip;
use super::value::ValKind;
use super::writer::Id;
use crate::guest::target::Stage;
use crate::ir::attr::Fence;
use crate::ir::{Op, Value, Word};

impl SpirvEmitter<'_> {
    /// `wave_sync` or `barrier`.
    pub(super) fn synchronize(&self, op: Op, fence: Fence) {
        let (writer, info) = (self.writer, &self.function.info);
        // In per-thread code no subgroup is a wave, and all threads reach a `wave_sync`.
        let is_subgroup = info.stage != Stage::Compute || (!info.narrowed && (op == Op::WaveSync || info.waves() == 1));
        let scope = if is_subgroup { Scope::Subgroup } else { Scope::Workgroup };
        let mut semantics = MemorySemantics::ACQUIRE_RELEASE;
        semantics.set(MemorySemantics::WORKGROUP_MEMORY, info.stage == Stage::Compute);
        if self.interface.coherent || info.stage != Stage::Compute {
            semantics |= MemorySemantics::UNIFORM_MEMORY | MemorySemantics::IMAGE_MEMORY;
        }
        let memory_scope = if fence == Fence::None { scope } else { Scope::Device };
        let words = [scope as u32, memory_scope as u32, semantics.bits()].map(|word| writer.uint(word).id());
        // On lavapipe a subgroup's lanes run in step anyway, and a control barrier would count as the workgroup's.
        let has_only_memory = info.stage != Stage::Compute || (is_subgroup && writer.profile.subgroups_take_turns);
        if has_only_memory {
            writer.inst(Spv::MemoryBarrier, &words[1..]);
        } else {
            writer.inst(Spv::ControlBarrier, &words);
        }
    }

    /// Each thread counts the rounds. A shared dword holds the last round in which one was busy, so a thread that runs
    /// ahead to the next round does not change the answer for this one.
    pub(super) fn reconvene(&mut self, value: Value) {
        let writer = self.writer;
        let (counter, last_busy) = (writer.local(ValKind::Uint), self.shared_dword(OnChip::LastBusyRound));
        let round = writer.load(ValKind::Uint, counter);
        let is_busy = self.get(self.function.arg(value, 0), 0);
        // Until the first barrier, other threads may still be clearing that dword.
        writer.when(is_busy.and(round.ne(0)), || {
            writer.atomic_op(Spv::AtomicUMax, last_busy, Scope::Workgroup, MemorySemantics::empty(), &[round]);
        });
        self.synchronize(Op::Barrier, self.function.fence(value));
        writer.store(counter, round.add(1));
        let goes_on = writer.atomic_load(ValKind::Uint, last_busy, Scope::Workgroup).ult(round).not();
        self.define(value, &[goes_on]);
    }

    fn shared_dword(&self, which: OnChip) -> Id {
        self.interface.on_chip(which, 1).at(self.writer.uint(0))
    }

    /// Clears the workgroup's own state at the start of `main`.
    pub(super) fn prepare_workgroup(&self) {
        let Self { writer, demand, .. } = *self;
        let clear = |which| {
            let zero = [writer.uint(0)];
            writer.atomic_op(
                Spv::AtomicAnd,
                self.shared_dword(which),
                Scope::Workgroup,
                MemorySemantics::empty(),
                &zero,
            );
        };
        if demand.reconvenes {
            clear(OnChip::LastBusyRound);
        }
        if demand.needs_lock {
            clear(OnChip::Lock);
            self.synchronize(Op::Barrier, Fence::None);
        }
    }
}
