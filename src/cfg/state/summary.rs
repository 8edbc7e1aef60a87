//! What a function leaves as it found it, in states whose values count from the function's entry.

use bitvec::array::BitArray;

use super::{KnownValues, Location, STACK_POINTER, Scc, VgprLane, WHOLE_VGPR};
use crate::cfg::values::{PossibleValues, ValueBase};
use crate::guest::target::WaveSize;
use crate::isa::{Operand, sgpr};

#[derive(Clone, PartialEq, Eq)]
pub(in crate::cfg) struct Summary {
    kept_sgprs: u128,
    kept_vgprs: BitArray<[u64; 4]>,
    /// As in [`KnownValues`].
    stores_astray: [bool; 2],
}

impl Summary {
    /// What is true of a function that returns in `state`.
    pub fn of(state: &KnownValues) -> Self {
        let mut summary = Self { kept_sgprs: 0, kept_vgprs: BitArray::ZERO, stores_astray: state.stores_astray };
        for (location, value) in &state.known {
            match *location {
                Location::Sgpr(register) if *value == PossibleValues::entry(register) => {
                    summary.kept_sgprs |= 1 << register
                }
                Location::Lane(VgprLane { vgpr, lane: WHOLE_VGPR, .. }) if !value.is_guess => {
                    summary.kept_vgprs.set(vgpr.into(), true);
                }
                _ => {}
            }
        }
        summary
    }

    /// Keeps only what `other` claims too.
    pub fn weaken(&mut self, other: &Self) {
        self.kept_sgprs &= other.kept_sgprs;
        self.kept_vgprs &= other.kept_vgprs;
        self.stores_astray = [0, 1].map(|kind| self.stores_astray[kind] || other.stores_astray[kind]);
    }
}

impl KnownValues {
    /// The start of any call of a function: each SGPR holds its own entry value, and so does each of `vgprs`.
    pub fn symbolic(vgprs: impl Iterator<Item = Operand>) -> Self {
        let mut state = Self::default();
        for register in 0..=sgpr::VCC_HI {
            state.set(Location::Sgpr(register), PossibleValues::entry(register));
        }
        for vgpr in vgprs {
            // Only the mark's presence counts, so any value will do that is never dropped to save room.
            if let Operand::Vgpr(vgpr) = vgpr {
                state.set(Location::Lane(VgprLane { frame: 0, vgpr, lane: WHOLE_VGPR }), PossibleValues::entry(0));
            }
        }
        state
    }

    /// Whether a 64-bit operand holds what the SGPRs from `first` on held on entry.
    pub fn holds_entry_pair(&self, pair: Operand, first: u8) -> bool {
        (0..2).all(|dword| self.read(pair.dword(dword)) == PossibleValues::entry(first + dword))
    }

    /// Forgets all that a callee with this summary may change.
    pub fn step_over_call(&mut self, callee: &Summary, wave: WaveSize) {
        // A callee that does not stray stores only from the stack pointer on, which spares the slots below it.
        let stack_pointer = self.read(Operand::Sgpr(STACK_POINTER));
        for is_in_buffer in [false, true] {
            let strays = callee.stores_astray[usize::from(is_in_buffer)];
            let top = Self::slot_at(&stack_pointer, is_in_buffer, wave).filter(|_| !strays);
            self.forget_slots(|slot| {
                let is_spared =
                    top.is_some_and(|top| top.base == slot.base && slot.offset.saturating_add(4) <= top.offset);
                slot.is_in_buffer == is_in_buffer && !is_spared
            });
            let stays_above = top.is_some_and(|top| top.base == ValueBase::Entry(STACK_POINTER));
            self.stores_astray[usize::from(is_in_buffer)] |= !stays_above;
        }
        for register in (0..sgpr::COUNT as u8).filter(|register| callee.kept_sgprs >> register & 1 == 0) {
            self.write(register, PossibleValues::UNKNOWN);
        }
        self.known.retain(|(location, _)| match location {
            Location::Lane(lane) => callee.kept_vgprs[usize::from(lane.vgpr)],
            _ => true,
        });
        self.scc = Scc::Unknown;
    }
}
