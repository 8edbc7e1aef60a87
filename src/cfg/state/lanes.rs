//! Follows SGPRs that are spilled into lanes of a VGPR, and on into scratch when a callee saves that VGPR.
//!
//! A lane belongs to the frame that wrote it. If a callee overwrites it, it lives on as a guess, since callees restore
//! what they borrow. It is certain again if all lanes were stored to a known place in scratch, no store can have
//! touched that place since, and they are all loaded back. Scratch is the wave's own, so `global_` stores miss it.

use super::{KnownValues, Location, STACK_POINTER, ScratchSlot, VgprLane, WHOLE_VGPR};
use crate::cfg::values::{PossibleValues, ValueBase};
use crate::guest::target::WaveSize;
use crate::isa::{Category, Fields, Instruction, Meaning, Opcode, Operand};

/// The most bytes that one lane stores at once.
const WIDEST_STORE: u32 = 16;

impl KnownValues {
    /// What an instruction does to VGPRs and to scratch.
    pub(super) fn step_lanes(&mut self, instruction: &Instruction, frame: u32) {
        use Opcode::*;
        if matches!(instruction.meaning(), Meaning::Store(_) | Meaning::Atomic(_)) {
            self.store(instruction);
        }
        let Operand::Vgpr(first) = instruction.dst else { return };
        let other = instruction.src[0];
        match (instruction.opcode, self.selected_lane(instruction, first, frame)) {
            (v_writelane_b32, Some(written)) => {
                self.overwrite(frame, |lane| lane.vgpr == first && [written.lane, WHOLE_VGPR].contains(&lane.lane));
                self.set(Location::Lane(written), self.read(other));
            }
            (v_movreld_b32 | v_movrelsd_b32 | v_movrelsd_2_b32 | v_swaprel_b32, _) => {
                let swapped = match (instruction.opcode, other) {
                    (v_swaprel_b32, Operand::Vgpr(swapped)) => swapped,
                    _ => first,
                };
                let reaches = [first, swapped].map(|vgpr| self.indexed_registers(instruction, vgpr));
                // A compiler keeps the index away from its spills, so those stay as guesses.
                for (location, value) in &mut self.known {
                    if let Location::Lane(lane) = location {
                        value.is_guess |= reaches.iter().any(|reach| reach.contains(&lane.vgpr));
                    }
                }
            }
            (v_swap_b32, _) => self.overwrite(frame, |lane| lane.vgpr == first || Operand::Vgpr(lane.vgpr) == other),
            _ => self.overwrite(frame, |lane| lane.vgpr.wrapping_sub(first) < instruction.dst_dwords),
        }
        if matches!(instruction.opcode, buffer_load_dword | scratch_load_dword) && self.has_all_lanes {
            self.restore(instruction, first);
        }
    }

    /// The lane of `vgpr` that a `v_readlane_b32` or a `v_writelane_b32` names, if that is known.
    pub(super) fn selected_lane(&self, instruction: &Instruction, vgpr: u8, frame: u32) -> Option<VgprLane> {
        let lane = self.read(instruction.src[1]).constant()? % instruction.wave.lanes();
        Some(VgprLane { frame, vgpr, lane: lane as u8 })
    }

    /// Forgets the written lanes of `frame`, and makes guesses of those of its callers.
    fn overwrite(&mut self, frame: u32, is_written: impl Fn(VgprLane) -> bool) {
        self.known.retain_mut(|(location, value)| match *location {
            Location::Lane(lane) if is_written(lane) => {
                value.is_guess = true;
                lane.frame != frame
            }
            _ => true,
        });
    }

    /// The place in scratch that an access has in every lane, if it is known.
    fn slot(&self, instruction: &Instruction) -> Option<ScratchSlot> {
        if instruction.src[0] != Operand::None {
            return None;
        }
        let (base, is_in_buffer, offset) = match instruction.fields {
            Fields::Flat(flat) if instruction.row().category == Category::Scratch => {
                let base = if flat.saddr == Operand::None { PossibleValues::of(0) } else { self.read(flat.saddr) };
                (base, false, flat.offset.into())
            }
            Fields::Buffer(buffer) if buffer.resource == 0 && !buffer.lds => {
                (self.read(buffer.soffset), true, buffer.offset.into())
            }
            _ => return None,
        };
        let slot = Self::slot_at(&base, is_in_buffer, instruction.wave)?;
        Some(ScratchSlot { offset: slot.offset.checked_add_signed(offset)?, ..slot })
    }

    /// The slot that an SGPR's value points at. In the calling convention the V# in s[0:3] interleaves the lanes'
    /// dwords, and an SGPR that goes with it counts the bytes of the whole wave.
    pub(super) fn slot_at(pointer: &PossibleValues, is_in_buffer: bool, wave: WaveSize) -> Option<ScratchSlot> {
        let scale = if is_in_buffer { wave.lanes() } else { 1 };
        let offset = pointer.set.single().filter(|&offset| offset as i32 >= 0 && offset.is_multiple_of(4 * scale))?;
        (pointer.is_data() && !pointer.is_guess).then_some(ScratchSlot {
            is_in_buffer,
            base: pointer.base,
            offset: offset / scale,
        })
    }

    /// Forgets the saved lanes that a store may hit. If it saves a whole VGPR, notes that VGPR's lanes.
    fn store(&mut self, instruction: &Instruction) {
        let slot = self.slot(instruction);
        for is_in_buffer in [false, true] {
            // Slots that are reached in another way, or that count from another base, may lie anywhere.
            let own = slot.filter(|slot| slot.is_in_buffer == is_in_buffer);
            let may_reach = match instruction.row().category {
                Category::DataShare | Category::Global => false,
                Category::Buffer => is_in_buffer,
                _ => true,
            };
            if may_reach {
                self.forget_slots(|other| {
                    other.is_in_buffer == is_in_buffer && own.is_none_or(|own| own.base != other.base)
                });
                let is_own_stack = own.is_some_and(|own| own.base == ValueBase::Entry(STACK_POINTER));
                self.stores_astray[usize::from(is_in_buffer)] |= !is_own_stack;
            }
        }
        let Some(slot) = slot else { return };
        let is_dword = matches!(instruction.opcode, Opcode::buffer_store_dword | Opcode::scratch_store_dword);
        let end = slot.offset.saturating_add(if is_dword { 4 } else { WIDEST_STORE });
        self.forget_slots(|other| {
            other.is_in_buffer == slot.is_in_buffer
                && other.offset < end
                && slot.offset < other.offset.saturating_add(4)
        });
        if !is_dword || !self.has_all_lanes {
            return;
        }
        for (location, value) in self.known.clone() {
            if let Location::Lane(lane) = location
                && Operand::Vgpr(lane.vgpr) == instruction.src[1]
            {
                self.set(Location::Saved(slot, lane), value);
            }
        }
    }

    /// Gives `vgpr` back the lanes that were saved where `load` reads.
    fn restore(&mut self, load: &Instruction, vgpr: u8) {
        let Some(slot) = self.slot(load) else { return };
        for (location, value) in self.known.clone() {
            if let Location::Saved(saved, lane) = location
                && (saved, lane.vgpr) == (slot, vgpr)
            {
                self.set(Location::Lane(lane), value);
            }
        }
    }
}
