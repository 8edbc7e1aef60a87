//! Barriers, and the workgroup's own state that they need.

use rspirv::spirv::{MemorySemantics, Op as Spv, Scope};

use super::Note;
use super::emitter::Emitter;
use super::interface::OnChip;
use super::value::Kind;
use super::writer::Id;
use crate::ir::{Op, Word};
use crate::target::Stage;

impl Emitter<'_> {
    /// `wave_sync` or `barrier`.
    pub(super) fn synchronize(&self, op: Op) {
        let (writer, info) = (self.writer, &self.function.info);
        let is_one_subgroup = !info.narrowed && info.waves() == 1;
        let scope = if op == Op::WaveSync || is_one_subgroup { Scope::Subgroup } else { Scope::Workgroup };
        let mut semantics = MemorySemantics::ACQUIRE_RELEASE;
        semantics.set(MemorySemantics::WORKGROUP_MEMORY, info.stage == Stage::Compute);
        if self.interface.coherent || info.stage != Stage::Compute {
            semantics |= MemorySemantics::UNIFORM_MEMORY | MemorySemantics::IMAGE_MEMORY;
        }
        let [scope_id, semantics] = [scope as u32, semantics.bits()].map(|word| writer.uint(word).id());
        if scope == Scope::Subgroup && writer.profile.subgroups_take_turns {
            // There a subgroup's lanes run in step anyway, and a control barrier would count as the workgroup's.
            writer.inst(Spv::MemoryBarrier, &[scope_id, semantics]);
        } else {
            writer.inst(Spv::ControlBarrier, &[scope_id, scope_id, semantics]);
        }
    }

    fn shared_dword(&self, which: OnChip) -> Id {
        self.interface.on_chip(which, 1).at(self.writer.uint(0))
    }

    /// Clears the workgroup's own state at the start of `main`. Gives whether `outlast_workgroup` has to follow.
    pub(super) fn prepare_workgroup(&self) -> bool {
        let Self { writer, demand, .. } = *self;
        let may_end_early = demand.has_late_barrier && self.function.info.waves() > 1;
        let counts_ends = may_end_early && writer.profile.subgroups_take_turns;
        if may_end_early && !counts_ends {
            writer.note(Note::EndedWaves);
        }
        for (which, _) in
            [(OnChip::Lock, demand.needs_lock), (OnChip::Ended, counts_ends)].iter().filter(|state| state.1)
        {
            writer.store(self.shared_dword(*which), writer.uint(0));
        }
        if demand.needs_lock || counts_ends {
            self.synchronize(Op::Barrier);
        }
        counts_ends
    }

    /// Makes an invocation that has ended go on passing barriers until all have.
    pub(super) fn outlast_workgroup(&self) {
        let writer = self.writer;
        writer.outline_main();
        let ended = self.shared_dword(OnChip::Ended);
        writer.atomic_op(Spv::AtomicIAdd, ended, Scope::Workgroup, MemorySemantics::empty(), &[writer.uint(1)]);
        writer.repeat([], |[]| {
            self.synchronize(Op::Barrier);
            ([], writer.load(Kind::Uint, ended).ult(self.lanes.workgroup_size.iter().product::<u32>()))
        });
        writer.inst(Spv::Return, &[]);
    }
}
