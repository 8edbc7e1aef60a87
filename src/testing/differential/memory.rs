//! Loads, stores and atomics. A lane keeps to its own slot, unless the snippet says why it need not.

use super::alu::M0;
use super::encode::{Transfer, constant};
use super::generate::Generator;
use super::program::Item;
use super::setting::*;
use crate::isa::Opcode::{self, *};
use crate::isa::gfx10::Family;
use crate::isa::{AddressForm, AtomicOp, D16, Data, Meaning, Operand, Operand::Int, OperandType, Special, sgpr};

/// The scalar address of a scratch access that has only its offset.
pub const NO_ADDRESS: Operand = Operand::Sgpr(sgpr::EXEC_HI);

const ADDRESS: Operand = SPARE_VECTORS;
pub const FLAT_GLC: u32 = 1 << 16;
const FLAT_LDS: u32 = 1 << 13;
pub const SCALAR_GLC: u32 = 1 << 16;
const GDS: u32 = 1 << 17;
pub const OFFEN: u32 = 1 << 12;
const IDXEN: u32 = 1 << 13;
pub const BUFFER_GLC: u32 = 1 << 14;
const BUFFER_LDS: u32 = 1 << 16;

/// The most bytes that an access touches at one address.
fn bytes(opcode: Opcode) -> u32 {
    match opcode.meaning() {
        Meaning::Load(access) | Meaning::Store(access) => match access.data {
            Data::Bytes { count, .. } => count.into(),
            Data::Format { .. } => 16,
        },
        Meaning::Atomic(atomic) if atomic.wide => 8,
        _ => 4,
    }
}

fn is_load(opcode: Opcode) -> bool {
    matches!(opcode.meaning(), Meaning::Load(_))
}

fn addressing(opcode: Opcode) -> AddressForm {
    match opcode.meaning() {
        Meaning::Load(access) | Meaning::Store(access) => access.addressing,
        Meaning::Atomic(atomic) => atomic.addressing,
        _ => AddressForm::Single,
    }
}

/// The atomic's operation, if any order of several leaves the same in memory.
fn commuting(opcode: Opcode) -> Option<AtomicOp> {
    use AtomicOp::*;
    let Meaning::Atomic(atomic) = opcode.meaning() else { return None };
    matches!(atomic.op, Add | Sub | SMin | UMin | SMax | UMax | And | Or | Xor).then_some(atomic.op)
}

impl Generator {
    /// Chooses the VGPRs that are loaded or stored.
    fn with_data(&mut self, opcode: Opcode, place: Transfer) -> Transfer {
        let row = opcode.row();
        let [dst, first, second] = [row.dst, row.src[1], row.src[2]].map(|ty| ty.dwords(self.setting.wave));
        if matches!(row.encoding().family, Family::Mubuf | Family::Mtbuf) {
            return place.of(self.vectors(dst.max(first)));
        }
        Transfer { dst: self.vectors(dst), data: [self.vectors(first), self.vectors(second)], ..place }
    }

    pub fn access(&mut self, opcode: Opcode, place: Transfer) {
        let transfer = self.with_data(opcode, place);
        self.transfer(opcode, transfer);
    }

    /// An offset at which the access fits in `room` bytes. It is seldom unaligned, and never for an atomic.
    fn offset_within(&mut self, opcode: Opcode, room: u32) -> u32 {
        let (size, is_atomic) = (bytes(opcode), matches!(opcode.meaning(), Meaning::Atomic(_)));
        let offset = self.rng.u32(..=room - size);
        if is_atomic {
            offset / size * size
        } else if self.chance(15) {
            offset
        } else {
            offset & !(size.min(4) - 1)
        }
    }

    pub fn flag(&mut self, flag: u32, percent: u8) -> u32 {
        if self.chance(percent) { flag } else { 0 }
    }

    /// A fence changes no result within a wave, so most places that could have one go without.
    fn maybe_fence(&mut self) {
        if self.chance(20) {
            self.transfer(buffer_gl0_inv, Transfer::at(Operand::None, Operand::None, 0));
        }
    }

    /// Sets `ADDRESS` to the slot of another lane of the wave: any for a load, and otherwise one that no other takes.
    fn other_slot(&mut self, opcode: Opcode, own: Operand, size: u32) {
        let lanes = self.setting.wave.lanes();
        let flips =
            if is_load(opcode) && self.rng.bool() { self.vector() } else { constant(self.rng.u32(1..lanes) * size) };
        self.op(v_and_b32, ADDRESS, &[flips, constant((lanes - 1) * size)]);
        self.op(v_xor_b32, ADDRESS, &[ADDRESS, own]);
    }

    /// Sets a pair of SGPRs to `pointer` plus `size` for each wave before this one.
    fn wave_pointer(&mut self, pair: Operand, pointer: Operand, size: u32) {
        self.op(s_mul_i32, pair, &[WAVE_IN_GRID, constant(size)]);
        self.op(s_add_u32, pair, &[pair, pointer]);
        self.op(s_addc_u32, pair.dword(1), &[pointer.dword(1), Int(0)]);
    }

    /// Sets M0 to where the wave's slots start in LDS, plus `extra`.
    pub fn point_m0_at_wave(&mut self, extra: u32) {
        self.op(s_mul_i32, M0, &[WAVE_IN_GROUP, constant(self.setting.wave.lanes() * SHARE_SLOT)]);
        self.op(s_add_u32, M0, &[M0, constant(extra)]);
    }

    pub fn load_descriptor(&mut self, offset: u32) -> Operand {
        let descriptor = SPARE_SCALARS.dword(4);
        self.transfer(s_load_dwordx4, Transfer::at(TABLE, Operand::None, offset).of(descriptor));
        descriptor
    }

    /// One of the V#s over the table, which the data may choose.
    fn readable_descriptor(&mut self) -> Operand {
        let (offset, scalar) = (descriptor::READABLE + 16 * self.rng.u32(..4), self.scalar());
        let descriptor = self.load_descriptor(offset);
        if self.chance(12) {
            let other = SPARE_SCALARS.dword(8);
            self.op(s_and_b32, other, &[scalar, Int(48)]);
            let soffset = self.pick(&[other, Operand::NULL]);
            let entry = Transfer { soffset, ..Transfer::at(TABLE, Operand::None, descriptor::READABLE) };
            self.transfer(s_load_dwordx4, entry.of(other));
            self.scalar_comparison();
            for half in [0, 2] {
                self.op(s_cselect_b64, descriptor.dword(half), &[descriptor.dword(half), other.dword(half)]);
            }
        }
        descriptor
    }

    pub fn scalar_access(&mut self, opcode: Opcode) {
        let (row, wave, scalar) = (opcode.row(), self.setting.wave, self.scalar());
        let (dwords, has_descriptor) = (row.dst.dwords(wave), row.src[0] == OperandType::B128);
        let is_scratch = row.name.contains("scratch");
        match row.meaning {
            Meaning::Load(_) if bytes(opcode) > 16 || !self.style.crosses_lanes || self.chance(60) => {
                let base = if has_descriptor { self.readable_descriptor() } else { TABLE };
                let soffset = self.pick(&[Operand::NULL, SPARE_EXEC]);
                self.op(s_and_b32, SPARE_EXEC, &[scalar, constant(if is_scratch { 0x3f } else { 0xff })]);
                let (offset, dst) = (self.rng.u32(..64), self.scalar_dst(dwords));
                self.transfer(opcode, Transfer { soffset, ..Transfer::at(base, Operand::None, offset) }.of(dst));
                self.show_scalar(dst, dwords);
            }
            Meaning::Load(_) | Meaning::Store(_) | Meaning::Atomic(_) => {
                let (half, pointer) = (SCALAR_SLOT / 2, SPARE_SCALARS.dword(4));
                let offset = self.offset_within(opcode, half) & !3;
                let mut place = Transfer::at(pointer, Operand::None, self.setting.scalar_slots() + offset);
                if has_descriptor {
                    self.op(s_mul_i32, SPARE_EXEC, &[WAVE_IN_GRID, constant(SCALAR_SLOT)]);
                    let base = self.load_descriptor(descriptor::SCALAR);
                    place = Transfer { base, soffset: SPARE_EXEC, offset: half + offset, ..place };
                } else {
                    self.wave_pointer(pointer, WORK, SCALAR_SLOT);
                }
                let (data, flags) = (self.scalars(dwords.max(row.src[1].dwords(wave))), self.flag(SCALAR_GLC, 60));
                self.transfer(opcode, Transfer { flags, ..place.of(data) });
                self.show_scalar(data, dwords);
            }
            _ if matches!(opcode, s_memtime | s_memrealtime) => {
                // All that is known of a clock is that it does not run backwards.
                let [before, after] = [0, 2].map(|index| SPARE_SCALARS.dword(4 + index));
                for dst in [before, after] {
                    self.transfer(opcode, Transfer::at(TABLE, dst, 0).of(dst));
                }
                self.op(s_sub_u32, Operand::NULL, &[after, before]);
                self.op(s_subb_u32, Operand::NULL, &[after.dword(1), before.dword(1)]);
                self.show_scc();
            }
            _ => self.transfer(opcode, Transfer::at(WORK_BUFFER, Operand::None, 0).of(scalar)),
        }
    }

    pub fn share_access(&mut self, opcode: Opcode) {
        let (plane, size, form) = (self.setting.plane(), bytes(opcode), addressing(opcode));
        let mut place = Transfer::at(Operand::None, LDS_OFFSET, 0);
        if matches!(opcode, ds_append | ds_consume) || form == AddressForm::ThreadId {
            let extra = 4 * self.rng.u32(..8);
            self.point_m0_at_wave(extra);
            place.offset = self.pick(&[0, 4, plane]);
            return self.access(opcode, place);
        }
        if matches!(opcode.meaning(), Meaning::Alu | Meaning::Hint) {
            (place.address, place.offset) = (self.vector(), self.rng.u32(..0x1_0000));
            return self.access(opcode, place);
        }
        if self.chance(12) {
            // The window may end before this lane's slot.
            let window = if self.chance(70) { 2 * plane } else { self.rng.u32(..2 * plane) };
            self.op(s_mov_b32, M0, &[constant(64 << 16 | window)]);
            self.op(v_lshlrev_b32, ADDRESS, &[constant(SHARE_SLOT.ilog2()), SLOT]);
            (place.address, place.flags) = (ADDRESS, GDS);
        } else if self.style.crosses_lanes && self.chance(50) {
            let collides =
                commuting(opcode).is_some() && opcode.row().dst == OperandType::None && form == AddressForm::Single;
            self.other_slot(if collides { ds_read_b32 } else { opcode }, LDS_OFFSET, SHARE_SLOT);
            place.address = ADDRESS;
        }
        let within = |this: &mut Self| this.rng.u32(..SHARE_SLOT / size);
        place.offset = match form {
            AddressForm::Pair => within(self) | within(self) << 8,
            AddressForm::PairStride64 => (self.rng.u32(..2) | self.rng.u32(..2) << 8) * (plane / 64 / size),
            AddressForm::Src2 => (within(self) * size + self.pick(&[0, plane])) / 4,
            // The third plane is outside.
            _ => self.offset_within(opcode, SHARE_SLOT) + plane * self.pick(&[0, 0, 0, 0, 1, 1, 1, 2]),
        };
        self.access(opcode, place);
        if matches!(opcode.meaning(), Meaning::Atomic(atomic) if atomic.op == AtomicOp::FAdd) {
            let sum = SPARE_VECTORS.dword(1);
            let place = Transfer { offset: if form == AddressForm::Src2 { 0 } else { place.offset }, ..place.of(sum) };
            self.transfer(ds_read_b32, place);
            self.replace_nans(OperandType::F32, sum, true);
            self.transfer(ds_write_b32, place);
        } else if place.flags == GDS && form == AddressForm::Single {
            self.access(ds_read_b32, Transfer { offset: place.offset & !3, ..place });
        }
    }

    /// A barrier, at which odd and even waves now and then wait in different instructions.
    fn barrier(&mut self) {
        if self.chance(15) {
            let (odd, end) = (self.label(), self.label());
            self.op(s_bitcmp1_b32, Operand::None, &[WAVE_IN_GROUP, Int(0)]);
            self.branch(s_cbranch_scc1, odd);
            self.immediate(s_barrier, Operand::None, 0);
            self.branch(s_branch, end);
            self.place(odd);
            self.immediate(s_barrier, Operand::None, 0);
            self.place(end);
        } else {
            self.immediate(s_barrier, Operand::None, 0);
        }
    }

    /// Between two barriers, reads the slot of any thread of the group, or adds to it.
    pub fn across_barriers(&mut self) {
        if self.nesting.waves_differ || self.style.ends_early {
            return;
        }
        let vector = self.vector();
        self.barrier();
        self.op(v_mul_hi_u32, ADDRESS, &[vector, constant(self.setting.threads())]);
        if self.style.has_lds {
            let opcode = self.pick(&[ds_read_b32, ds_read_b64, ds_read_u8, ds_add_u32, ds_max_i32, ds_xor_b64]);
            self.op(v_lshlrev_b32, ADDRESS, &[constant(SHARE_SLOT.ilog2()), ADDRESS]);
            self.access(opcode, Transfer::at(Operand::None, ADDRESS, 0));
        } else {
            self.op(s_sub_u32, SPARE_SCALARS, &[WAVE_IN_GRID, WAVE_IN_GROUP]);
            self.op(v_mad_u32_u24, ADDRESS, &[SPARE_SCALARS, constant(self.setting.wave.lanes()), ADDRESS]);
            self.op(v_lshlrev_b32, ADDRESS, &[constant(WORK_SLOT.ilog2()), ADDRESS]);
            self.access(global_load_dword, Transfer { flags: FLAT_GLC, ..Transfer::at(WORK, ADDRESS, 0) });
        }
        self.barrier();
    }

    pub fn flat_access(&mut self, opcode: Opcode) {
        let (family, vector) = (opcode.row().encoding().family, self.vector());
        let (offset, flags) =
            (self.offset_within(opcode, WORK_SLOT), self.flag(FLAT_GLC, if is_load(opcode) { 5 } else { 60 }));
        let mut place = Transfer { flags, ..Transfer::at(WORK, WORK_OFFSET, offset) };
        if family == Family::Scratch {
            return self.scratch_access(opcode, place);
        } else if addressing(opcode) == AddressForm::ThreadId {
            self.wave_pointer(SPARE_SCALARS, WORK, self.setting.wave.lanes() * WORK_SLOT);
            self.maybe_fence();
            return self.access(opcode, Transfer { base: SPARE_SCALARS, offset: offset & !3, ..place });
        } else if is_load(opcode) && self.chance(40) {
            // Scattered, the same for all lanes, or in a row.
            let (scalar, bits) = (self.scalar(), self.pick(&[0xffc, 0xff0, 0xfff]));
            let source = self.pick(&[vector, scalar, SLOT]);
            self.op(v_mul_lo_u32, ADDRESS, &[source, constant(bytes(opcode))]);
            if source != SLOT {
                self.op(v_and_b32, ADDRESS, &[ADDRESS, constant(bits)]);
            }
            (place.base, place.address) = (TABLE, ADDRESS);
        } else if let Some(op) = commuting(opcode).filter(|_| self.chance(30)) {
            // Each operation and width has counters of its own.
            self.op(v_and_b32, ADDRESS, &[vector, Int(24)]);
            place = Transfer::at(COUNTERS, ADDRESS, 64 * op as u32 + 8 * (bytes(opcode) - 4));
        } else if self.style.crosses_lanes && self.chance(40) {
            self.other_slot(opcode, WORK_OFFSET, WORK_SLOT);
            place.address = ADDRESS;
            self.maybe_fence();
        }
        if family == Family::Flat || self.rng.bool() {
            self.op(v_add_co_u32, ADDRESS, &[place.base, place.address]);
            self.op(v_add_co_ci_u32, ADDRESS.dword(1), &[place.base.dword(1), Int(0), Operand::VCC]);
            if family == Family::Flat && place.base == WORK {
                place.offset = self.offset_within(opcode, SHARE_SLOT);
                self.divert_to_apertures();
            }
            (place.base, place.address) = (Operand::NULL, ADDRESS);
        }
        if family == Family::Global && self.may_load_to_lds(opcode) {
            place = Transfer { flags: place.flags | FLAT_LDS, offset: place.offset & !3, ..place };
        }
        self.access(opcode, place);
    }

    /// Whether to send a load to LDS, for which it sets M0.
    fn may_load_to_lds(&mut self, opcode: Opcode) -> bool {
        let fits = matches!(opcode, global_load_dword | global_load_sbyte | buffer_load_dword | buffer_load_ushort);
        let goes = fits && self.style.crosses_lanes && self.style.has_lds && self.chance(40);
        if goes {
            self.point_m0_at_wave(0);
        }
        goes
    }

    /// Points some lanes of the pair `ADDRESS` at their LDS or scratch.
    fn divert_to_apertures(&mut self) {
        let apertures = [
            (self.style.has_lds, Special::SharedBase, LDS_OFFSET),
            (self.style.has_scratch, Special::PrivateBase, Int(16)),
        ];
        for (_, base, low) in apertures.into_iter().filter(|aperture| aperture.0) {
            let mask = self.mask();
            self.op(s_mov_b64, SPARE_SCALARS, &[Operand::Special(base)]);
            self.op(v_cndmask_b32, ADDRESS, &[ADDRESS, low, mask]);
            self.op(v_cndmask_b32, ADDRESS.dword(1), &[ADDRESS.dword(1), SPARE_SCALARS.dword(1), mask]);
        }
    }

    /// It may reach past the end of scratch.
    fn scratch_access(&mut self, opcode: Opcode, place: Transfer) {
        let (vector, scalar) = (self.vector(), self.scalar());
        let base = self.pick(&[NO_ADDRESS, Operand::NULL, SPARE_SCALARS]);
        self.op(v_and_b32, ADDRESS, &[vector, Int(12)]);
        self.op(s_and_b32, SPARE_SCALARS, &[scalar, Int(12)]);
        self.access(opcode, Transfer { base, address: ADDRESS, ..place });
    }

    pub fn buffer_access(&mut self, opcode: Opcode) {
        if opcode.meaning() == Meaning::Hint {
            return self.transfer(opcode, Transfer::at(Operand::None, Operand::None, 0));
        }
        if is_load(opcode) && self.chance(50) {
            let descriptor = self.readable_descriptor();
            return self.read_through(opcode, descriptor);
        }
        let (offset, flags) =
            (self.offset_within(opcode, WORK_SLOT), self.flag(BUFFER_GLC, if is_load(opcode) { 5 } else { 60 }));
        let own = Transfer { flags: flags | IDXEN, ..Transfer::at(WORK_BUFFER, SLOT, offset) };
        let is_wide_atomic = matches!(opcode.meaning(), Meaning::Atomic(atomic) if atomic.wide);
        let place = match self.rng.u8(..8) {
            0 | 1 => Transfer { base: self.load_descriptor(descriptor::RECORDS), ..own },
            2 if !is_wide_atomic => Transfer { base: self.load_descriptor(descriptor::SWIZZLED), ..own },
            3 if self.style.has_scratch => Transfer { base: self.load_descriptor(descriptor::SCRATCH), flags, ..own },
            4 if is_load(opcode) => {
                let (base, address) = (self.load_descriptor(descriptor::BOUNDED), self.vector());
                Transfer { base, address, flags: OFFEN, ..own }
            }
            5 => Transfer { address: WORK_OFFSET, flags: flags | OFFEN, soffset: constant(offset), offset: 0, ..own },
            _ => Transfer { address: WORK_OFFSET, flags: flags | OFFEN, ..own },
        };
        self.through_buffer(opcode, place);
    }

    /// Fills four VGPRs of the pool from the table.
    pub fn input(&mut self, first: u8) {
        let place = Transfer::at(TABLE, WORK_OFFSET, 4 * u32::from(first)).of(VECTORS.dword(first));
        if self.style.uses_addresses {
            self.transfer(global_load_dwordx4, place);
        } else {
            let place = Transfer { base: self.load_descriptor(descriptor::VALUES), flags: OFFEN, ..place };
            self.transfer(buffer_load_dwordx4, place);
        }
    }

    /// Stores one dword or four at `word` of each lane's slot of the output.
    pub fn output(&mut self, dwords: u8, word: u8, from: Operand) {
        self.op(v_lshlrev_b32, SPARE_VECTORS, &[constant(OUTPUT_SLOT.ilog2()), SLOT]);
        let place = Transfer::at(OUTPUT, SPARE_VECTORS, 4 * u32::from(word)).of(from);
        if self.style.uses_addresses {
            self.transfer(if dwords == 1 { global_store_dword } else { global_store_dwordx4 }, place);
        } else {
            let place = Transfer { base: self.load_descriptor(descriptor::OUTPUT), flags: OFFEN, ..place };
            self.transfer(if dwords == 1 { buffer_store_dword } else { buffer_store_dwordx4 }, place);
        }
    }

    /// Loads through one of the V#s over the table, at an index and offset that keep within the table.
    pub fn read_through(&mut self, opcode: Opcode, descriptor: Operand) {
        let flags = self.rng.u32(..) & (OFFEN | IDXEN);
        for index in 0..2 {
            let (vector, bits) = (self.vector(), self.pick(&[0x3f, 0x3c, 0x30, 7]));
            let source = self.pick(&[vector, vector, LANE]);
            self.op(v_and_b32, ADDRESS.dword(index), &[source, Int(bits)]);
        }
        let scalar = self.scalar();
        self.op(s_and_b32, SPARE_EXEC, &[scalar, Int(0x3c)]);
        let soffset = self.pick(&[Int(0), Int(0), Int(16), SPARE_EXEC]);
        let offset = self.offset_within(opcode, 48);
        self.through_buffer(opcode, Transfer { soffset, flags, ..Transfer::at(descriptor, ADDRESS, offset) });
    }

    fn through_buffer(&mut self, opcode: Opcode, mut place: Transfer) {
        let row = opcode.row();
        if row.encoding().family == Family::Mtbuf {
            place.flags |= buffer_format(&mut self.rng) << 19;
        }
        if self.may_load_to_lds(opcode) {
            place = Transfer { flags: place.flags | BUFFER_LDS, offset: place.offset & !3, ..place };
        }
        let transfer = self.with_data(opcode, place);
        // Converting a NaN gives any NaN.
        let ty = match row.meaning {
            Meaning::Load(access) | Meaning::Store(access) if matches!(access.data, Data::Format { .. }) => {
                if access.d16 == D16::No { OperandType::F32 } else { OperandType::F16x2 }
            }
            _ => OperandType::None,
        };
        let [loaded, stored] = [row.dst, row.src[1]].map(|ty| ty.dwords(self.setting.wave));
        for index in 0..stored {
            self.replace_nans(ty, transfer.dst.dword(index), false);
        }
        self.transfer(opcode, transfer);
        let has_room = super::encode::number(transfer.dst) + u32::from(loaded) < POOL.into();
        if is_load(opcode) && has_room && self.chance(5) {
            // TFE: a status follows the data.
            if let Some((_, Item::Word(word))) = self.items.last_mut() {
                *word |= 1 << 23;
            }
        }
        for index in 0..loaded {
            self.replace_nans(ty, transfer.dst.dword(index), true);
        }
    }
}
