//! Lanes of one wave that pass data through guest memory, with no fence and under different names for the same bytes.
//!
//! Every access stays within the wave's own slots of the work memory, and gives each lane a different dword. So the
//! wave's order alone decides what each load sees.

use super::encode::{Transfer, constant};
use super::generate::Generator;
use super::memory::{BUFFER_GLC, FLAT_GLC, OFFEN, SCALAR_GLC};
use super::setting::*;
use crate::isa::Opcode::{self, *};
use crate::isa::{Operand, Operand::Int};

/// Each lane's offset in the work memory.
const ADDRESS: Operand = SPARE_VECTORS;
/// Another offset, which a loop changes in each turn.
const MOVING_ADDRESS: Operand = SPARE_VECTORS.dword(2);
const FLAT_ADDRESS: Operand = SPARE_VECTORS.dword(4);
/// An offset that all lanes add.
const DISTANCE: Operand = SPARE_SCALARS;
const TURNS: Operand = SPARE_SCALARS.dword(1);
const POINTER: Operand = SPARE_SCALARS.dword(2);
const SCALAR_DATA: Operand = SPARE_SCALARS.dword(8);

/// An access as a buffer instruction and as a global one.
type Forms = [Opcode; 2];

const LOAD: Forms = [buffer_load_dword, global_load_dword];
const STORE: Forms = [buffer_store_dword, global_store_dword];
const ADD: Forms = [buffer_atomic_add, global_atomic_add];

impl Generator {
    /// Up to three accesses. A lone one meets those of other statements, across whatever control flow lies between.
    pub fn exchange(&mut self) {
        let accesses = self.pick::<&[Forms]>(&[
            &[LOAD],
            &[STORE],
            &[LOAD, STORE],
            &[STORE, LOAD],
            &[STORE, STORE],
            &[ADD, LOAD],
            &[LOAD, STORE, LOAD],
        ]);
        self.budget = self.budget.saturating_sub(accesses.len() as u32);
        match self.rng.u8(..8) {
            0 => self.scalar_load_and_store(),
            1 => self.exchange_in_turns(accesses),
            _ => {
                self.choose_dwords();
                for (index, &forms) in accesses.iter().enumerate() {
                    // With the same offsets again, only a uniform distance sets the accesses apart.
                    if index != 0 && self.rng.bool() {
                        self.choose_dwords();
                    }
                    self.access_by_any_name(forms, ADDRESS);
                }
            }
        }
    }

    /// Sets `ADDRESS` to a different one of the wave's first dwords in each lane.
    fn choose_dwords(&mut self) {
        let lanes = self.setting.wave.lanes();
        let index = match self.rng.u8(..5) {
            // In a grid of one wave the slot is the lane, and often a plain sum of the thread's ids.
            0 | 1 if self.setting.slots() == lanes => SLOT,
            0..3 => LANE,
            3 => {
                let flips = constant(self.rng.u32(1..lanes));
                self.op(v_xor_b32, ADDRESS, &[LANE, flips]);
                ADDRESS
            }
            _ => {
                let rotation = self.scalar();
                self.op(v_add_nc_u32, ADDRESS, &[LANE, rotation]);
                self.op(v_and_b32, ADDRESS, &[ADDRESS, constant(lanes - 1)]);
                ADDRESS
            }
        };
        self.op(v_lshlrev_b32, ADDRESS, &[Int(2), index]);
        if self.setting.slots() != lanes {
            self.op(v_mad_u32_u24, ADDRESS, &[WAVE_IN_GRID, constant(lanes * WORK_SLOT), ADDRESS]);
        }
    }

    /// One register holds the offsets of other dwords in each turn.
    fn exchange_in_turns(&mut self, accesses: &[Forms]) {
        let step = Int(4 * self.rng.i8(1..=16));
        self.choose_dwords();
        self.op(v_mov_b32, MOVING_ADDRESS, &[ADDRESS]);
        self.op(s_mov_b32, TURNS, &[Int(2)]);
        let head = self.here();
        for &forms in accesses {
            self.access_by_any_name(forms, MOVING_ADDRESS);
        }
        self.op(v_add_nc_u32, MOVING_ADDRESS, &[MOVING_ADDRESS, step]);
        self.op(s_sub_u32, TURNS, &[TURNS, Int(1)]);
        self.branch(s_cbranch_scc0, head);
    }

    /// All lanes read a dword that one of them then overwrites.
    fn scalar_load_and_store(&mut self) {
        let lanes = self.setting.wave.lanes();
        let (opcode, base) = match self.rng.bool() {
            true => (s_load_dword, WORK),
            false => (s_buffer_load_dword, self.load_descriptor(descriptor::WORK)),
        };
        let place = Transfer::at(base, Operand::None, 4 * self.rng.u32(1..lanes));
        let flags = self.flag(SCALAR_GLC, 30);
        self.op(s_mul_i32, DISTANCE, &[WAVE_IN_GRID, constant(lanes * WORK_SLOT)]);
        self.transfer(opcode, Transfer { soffset: DISTANCE, flags, ..place.of(SCALAR_DATA) });
        self.choose_dwords();
        self.access_by_any_name(STORE, ADDRESS);
        self.show_scalar(SCALAR_DATA, 1);
    }

    /// Accesses the work memory a little past `address`, through one of the V#s and pointers that lead to it.
    fn access_by_any_name(&mut self, [buffer, global]: Forms, address: Operand) {
        let offset = self.pick(&[0, 0, 0, 4, 4, 36]);
        let has_distance = self.chance(25);
        if has_distance {
            let scalar = self.scalar();
            self.op(s_and_b32, DISTANCE, &[scalar, Int(0x3c)]);
        }
        let entry = self.pick(&[None, None, Some(descriptor::WORK), Some(descriptor::SHIFTED_WORK)]);

        // lavapipe takes far longer to compile accesses through pointers.
        if self.chance(if self.style.uses_addresses { 30 } else { 85 }) {
            let base = entry.map_or(WORK_BUFFER, |entry| self.load_descriptor(entry));
            let soffset = if has_distance { DISTANCE } else { Int(0) };
            let flags = OFFEN | self.flag(BUFFER_GLC, 15);
            return self.access(buffer, Transfer { soffset, flags, ..Transfer::at(base, address, offset) });
        }

        let mut pointer = WORK;
        if let Some(entry) = entry {
            self.transfer(s_load_dwordx2, Transfer::at(TABLE, Operand::None, entry).of(POINTER));
            pointer = POINTER;
        }
        if has_distance {
            self.op(s_add_u32, POINTER, &[pointer, DISTANCE]);
            self.op(s_addc_u32, POINTER.dword(1), &[pointer.dword(1), Int(0)]);
            pointer = POINTER;
        }
        let mut place = Transfer { flags: self.flag(FLAT_GLC, 15), ..Transfer::at(pointer, address, offset) };
        if self.chance(30) {
            self.op(v_add_co_u32, FLAT_ADDRESS, &[pointer, address]);
            self.op(v_add_co_ci_u32, FLAT_ADDRESS.dword(1), &[pointer.dword(1), Int(0), Operand::VCC]);
            (place.base, place.address) = (Operand::NULL, FLAT_ADDRESS);
        }
        self.access(global, place);
    }
}
