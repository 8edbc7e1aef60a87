//! Loads, stores and atomics.
//!
//! `locate` gives a pointer at which lane `n`'s bytes are `n × pitch` further on: into the memory itself if the lanes
//! really lie like that, and otherwise into the staging buffer. Plain instructions then move the data, and never touch
//! more than `AccessSite::span` bytes. `commit` scatters what was stored to staging.

use iced_x86::Code;
use regalloc2::{RegClass, VReg};
use smallvec::SmallVec;

use super::Lowering;
use super::term::{Index, Linear, SplitAddress, Term, full};
use crate::ir::attr::{Access, AtomicOp, Space};
use crate::ir::{Op, OpSet, Type, Word};
use crate::x86::codes;
use crate::x86::layout::{
    ATOMIC_C, ATOMIC_D, ATOMIC_OLD, AccessDirection, AccessShape, AccessSite, Indices, MAX_PITCH, context,
};
use crate::x86::lir::{Arg, Base, InstKind, Mem, Size};

pub type DwordTerms = SmallVec<[Term; 4]>;

/// Where the data of an access is.
struct AccessData {
    pointer: Mem,
    pitch: u32,
    /// The site and its operands, unless the access is known to be inside LDS or scratch.
    site: Option<(u32, [Arg; 4])>,
}

/// Whether whole vectors are moved, rather than a row of 16 bytes for each lane.
fn is_packed(bytes: u32, pitch: u32) -> bool {
    bytes == pitch && bytes <= 8
}

impl Lowering<'_> {
    pub fn load(&mut self, access: Access, mask: Term, address: Term) -> DwordTerms {
        let zero = self.b32(0);
        if self.bits(mask) == Some(0) {
            return (0..access.dwords()).map(|_| zero).collect();
        }
        if access.space == Space::Registers {
            let row = self.register_row(address);
            let loaded = self.load_dwords(row);
            return smallvec::smallvec![self.masked(mask, loaded)];
        }
        if access.space == Space::Scratch && access.bytes > 4 {
            let dword = |index| {
                let address = self.scratch_dword(address, index);
                self.load(Access { bytes: 4, ..access }, mask, address)[0]
            };
            return (0..access.dwords()).map(dword).collect();
        }
        let AccessData { mut pointer, pitch, site } = self.place(AccessDirection::Load, access, mask, address);
        if pitch == 0 && self.is_uniform(mask) && self.bits(mask).is_none() {
            // A masked-off load gives zeros. Choosing the pointer once is cheaper than masking each dword.
            let [data, zeros] = [pointer, Mem::new(Base::Context, context!(zeros))].map(|to| self.pointer_term(to));
            let chosen = self.select(mask, data, zeros);
            pointer = Mem::new(Base::Register(self.scalar(chosen)), 0);
        }
        let inline = site.filter(|&(site, _)| self.lir.sites[site as usize].shape.is_loaded_inline());
        let mut dwords: DwordTerms = match access.bytes {
            bytes if pitch == 0 => {
                (0..access.dwords() as u32).map(|index| self.load_uniform(pointer.plus(4 * index), bytes)).collect()
            }
            bytes @ (8 | 16) if inline.is_some() => self.gather_rows(pointer, bytes),
            bytes if !is_packed(bytes, pitch) => self.load_rows(pointer, pitch, access.dwords()),
            8 => {
                let vectors =
                    [0, 4 * self.width()].map(|offset| self.lanes(codes::LOAD, &[Arg::Mem(pointer.plus(offset))]));
                let dword = |high| {
                    let picked = self.pick_dwords(vectors, high);
                    let ordered = self.separate_pairs(picked);
                    self.vector_term(Type::B32, ordered)
                };
                [false, true].into_iter().map(dword).collect()
            }
            bytes => {
                let loaded = match inline {
                    Some((site, operands)) => {
                        self.define(InstKind::LoadLanes(site), RegClass::Vector, Size::Full, &operands)
                    }
                    None => self.lanes(codes::load_packed(bytes), &[Arg::Mem(pointer)]),
                };
                smallvec::smallvec![self.vector_term(Type::B32, loaded)]
            }
        };
        for dword in &mut dwords {
            self.bound(*dword, u64::MAX >> (64 - 8 * access.bytes.min(4)), u64::MAX);
            if pitch != 0 || !self.is_uniform(mask) {
                *dword = self.masked(mask, *dword);
            }
        }
        dwords
    }

    pub fn store(&mut self, access: Access, mask: Term, address: Term, data: &[Term]) {
        if self.bits(mask) == Some(0) {
            return;
        }
        if access.space == Space::Registers {
            let row = self.register_row(address);
            return self.store_dwords(row, mask, data[0]);
        }
        if access.space == Space::Scratch && access.bytes > 4 {
            for (index, &dword) in data.iter().enumerate() {
                let address = self.scratch_dword(address, index);
                self.store(Access { bytes: 4, ..access }, mask, address, &[dword]);
            }
            return;
        }
        // Only the lanes of the mask are stored, so a `select` on that same mask can be skipped.
        let unmasked =
            |&dword: &Term| self.matches(dword, Op::Select).filter(|[of, _]| *of == mask).map_or(dword, |[_, new]| new);
        let data = &data.iter().map(unmasked).collect::<DwordTerms>();
        let AccessData { pointer, pitch, site } = self.place(AccessDirection::Store, access, mask, address);
        match access.bytes {
            bytes if !is_packed(bytes, pitch) => self.store_rows(pointer, pitch, data),
            8 => {
                let ordered = [data[0], data[1]].map(|dword| {
                    let dword = self.vector(dword);
                    full(self.interleave_pairs(dword))
                });
                for (unpack, offset) in [(codes::UNPACK_LOW, 0), (codes::UNPACK_HIGH, 4 * self.width())] {
                    let qwords = self.lanes(unpack, &ordered);
                    self.push(
                        InstKind::Plain(self.code(codes::STORE)),
                        &[Arg::Mem(pointer.plus(offset)), full(qwords)],
                    );
                }
            }
            4 => self.store_dwords(pointer, mask, data[0]),
            bytes => self.store_narrow(pointer, bytes, mask, data[0]),
        }
        self.commit(pointer, site);
    }

    pub fn atomic(&mut self, access: Access, [mask, address, c, d]: [Term; 4], is_read: bool) -> Term {
        if let Some(old) = self.update_lds(access, [mask, address, c], is_read) {
            return old;
        }
        let ty = self.ty(c);
        let all = self.constant(Type::Bool, 1);
        let row = |first: i32, half: u32| Mem::new(Base::Context, first).plus(64 * half);
        for (operand, first) in [(c, ATOMIC_C), (d, ATOMIC_D)] {
            for (half, dword) in (0..).zip(self.split(operand)) {
                self.store_dwords(row(first, half), all, dword);
            }
        }
        let AccessData { pointer, site, .. } = self.place(AccessDirection::Atomic, access, mask, address);
        self.commit(pointer, site);
        let old: DwordTerms = (0..ty.bits() / 32).map(|half| self.load_dwords(row(ATOMIC_OLD, half))).collect();
        let old = self.join(ty, &old);
        self.masked(mask, old)
    }

    /// An LDS atomic that is one instruction for each lane, with no branch. Lanes that are idle or outside apply an
    /// operand that changes nothing, to the first dword.
    fn update_lds(&mut self, access: Access, [mask, address, c]: [Term; 3], is_read: bool) -> Option<Term> {
        use Code::*;
        let lds_bytes = self.slicing.info.lds_bytes;
        let (by_register, by_immediate, neutral) = match access.atomic {
            _ if access.space != Space::Lds || access.bytes != 4 || lds_bytes == 0 => return None,
            AtomicOp::Add if is_read => (Xadd_rm32_r32, None, 0),
            _ if is_read => return None,
            AtomicOp::Add => (Add_rm32_r32, Some(Add_rm32_imm32), 0),
            AtomicOp::Sub => (Sub_rm32_r32, Some(Sub_rm32_imm32), 0),
            AtomicOp::And => (And_rm32_r32, Some(And_rm32_imm32), u32::MAX),
            AtomicOp::Or => (Or_rm32_r32, Some(Or_rm32_imm32), 0),
            AtomicOp::Xor => (Xor_rm32_r32, Some(Xor_rm32_imm32), 0),
            _ => return None,
        };
        let all = self.constant(Type::Bool, 1);
        let neutral = self.b32(neutral);
        let inside = self.compute(&[address], |w| w[0].ult(lds_bytes));
        let offset = self.compute(&[inside, address], |w| w[0].select(w[1].and(!3), w[1].b32(0)));
        let active = self.compute(&[mask, inside], |w| w[0].and(w[1]));
        let operand = self.select(active, c, neutral);
        let row = |offset| Mem::new(Base::Context, offset);
        let lds = self.slicing.lds_offset();
        let offset = self.register(offset);
        if let Some((code, bits)) = by_immediate.zip(self.bits(operand)) {
            self.push(InstKind::UpdateLanes(code), &[offset, Arg::Mem(row(lds)), Arg::imm32(bits as u32)]);
        } else {
            self.store_dwords(row(ATOMIC_C), all, operand);
            self.push(InstKind::UpdateLanes(by_register), &[offset, Arg::Mem(row(lds))]);
        }
        let old = self.load_dwords(row(ATOMIC_OLD));
        Some(self.masked(active, old))
    }

    /// An image op that was not expanded, or a `block_texel`.
    pub fn call_rust(&mut self, direction: AccessDirection, mask: Term, operands: &[Term]) -> DwordTerms {
        let row = |index: u32| Mem::new(Base::Context, 0).plus(64 * index);
        let all = self.constant(Type::Bool, 1);
        for (index, &operand) in (0..).zip(operands) {
            self.store_dwords(row(index), all, operand);
        }
        let access = Access::new(Space::Global, 4);
        let nowhere = self.constant(Type::B64, 0);
        let AccessData { pointer, site, .. } = self.place(direction, access, mask, nowhere);
        self.commit(pointer, site);
        (0..4).map(|index| self.load_dwords(row(index))).collect()
    }

    fn commit(&mut self, pointer: Mem, site: Option<(u32, [Arg; 4])>) {
        if let Some((site, [base, index, high, mask])) = site {
            let pointer = if let Base::Register(reg) = pointer.base { Arg::Any(reg, Size::Qword) } else { Arg::Absent };
            self.push(InstKind::Commit(site), &[pointer, base, index, high, mask]);
        }
    }

    /// This part's lanes of an indexed register, whose address is uniform. It is kept inside whatever it is.
    fn register_row(&mut self, address: Term) -> Mem {
        let last = self.slicing.info.register_bytes.saturating_sub(4);
        let width = self.width();
        let offset = self.compute(&[address], |w| w[0].umin(last).shl(width.ilog2()));
        self.indexed(Mem::new(Base::Frame, self.slicing.register_offset(self.part)), offset, 0)
    }

    /// The offset of a later dword of an access, which must not wrap.
    fn scratch_dword(&mut self, address: Term, index: usize) -> Term {
        self.compute(&[address], |w| w[0].umin(1 << 31).add(4 * index as u32))
    }

    /// Decides how the lanes of an access are expected to lie, and emits the check that finds its pointer.
    fn place(&mut self, direction: AccessDirection, access: Access, mask: Term, address: Term) -> AccessData {
        let Access { space, bytes, .. } = access;
        let whole =
            SplitAddress { linear: Linear::ZERO, index: Some(Index { term: address, signed: false, shift: 0 }) };
        let sum = if space == Space::Global { self.address(address) } else { Some(whole) };
        let SplitAddress { linear, index } = sum.unwrap_or(SplitAddress { index: None, ..whole });
        let (signed, shift) = index.map_or((false, 0), |index| (index.signed, index.shift));
        let stride = match index {
            Some(index) => self.terms[index.term].linear.map(|linear| linear.stride),
            None => sum.map(|_| linear.stride),
        };
        // `reachable` is the stride, if it is known and plain instructions can move lanes that lie so far apart.
        // Without one, the code guesses that the lanes are side by side, and checks that when it runs.
        let reachable = stride.filter(|&stride| {
            let pitch = stride << shift;
            match (direction, space) {
                (AccessDirection::Atomic | AccessDirection::Image(_) | AccessDirection::Block(_), _) => false,
                (_, Space::Scratch) => pitch == 0 && bytes == 4,
                _ if pitch == 0 => direction == AccessDirection::Load,
                _ => {
                    pitch == u64::from(bytes)
                        || (bytes >= 4 && (u64::from(bytes)..=u64::from(MAX_PITCH)).contains(&pitch))
                }
            }
        });
        let is_repeated = reachable.is_none() && stride == Some(0);
        let packed = bytes.next_power_of_two();
        let loads_texels = direction == AccessDirection::Load && self.function.may_have(OpSet::of(&[Op::TileTable]));
        let (stride, pitch) = match reachable {
            Some(_) if space == Space::Scratch => (0, 4),
            Some(stride) => (stride as u32, (stride as u32) << shift),
            None if is_repeated || direction == AccessDirection::Atomic || space == Space::Scratch => (0, packed),
            // The lanes of quads come from two rows of a picture, so they are not side by side anywhere. Nor are the texels
            // of a tiled image, which is nearly every image.
            None if space == Space::Global && (self.runs_quads() || loads_texels) => (0, packed),
            None => (packed >> shift, packed),
        };
        // These are the bytes that the moves touch. A load of rows reads 16 bytes in each lane, whatever it needs.
        let span = match pitch {
            _ if reachable.is_none() && stride == 0 => 0,
            0 => bytes,
            _ if is_packed(bytes, pitch) => self.width() * bytes,
            _ => (self.width() - 1) * pitch + if direction == AccessDirection::Load { 16 } else { bytes },
        };
        // A store that has no masked instruction may go directly to memory only when all lanes are active.
        let is_masked = is_packed(bytes, pitch) && (bytes == 4 || (bytes < 4 && self.is_avx512()));
        let needs_all_lanes = direction == AccessDirection::Store && !is_masked && self.bits(mask).is_none();
        if reachable.is_some()
            && !needs_all_lanes
            && let Some(pointer) = self.proven_inside(space, address, span)
        {
            return AccessData { pointer, pitch, site: None };
        }

        // The access needs a check at run time, so it becomes a site.
        let (indices, linear, index, high) = match index {
            _ if reachable.is_some() || is_repeated => (
                Indices::Linear,
                linear,
                index.map_or(Arg::Absent, |index| self.scalar_source(index.term)),
                Arg::Absent,
            ),
            Some(index) => (Indices::Vector, linear, self.register(index.term), Arg::Absent),
            None => {
                let [low, high] = [Op::Lo, Op::Hi].map(|op| self.apply(op, Type::B32, 0, &[address]));
                (
                    Indices::Wide,
                    Linear::ZERO,
                    Arg::Any(self.vector(low), Size::Full),
                    Arg::Any(self.vector(high), Size::Full),
                )
            }
        };
        let base = linear.base.map_or(Arg::Absent, |base| self.scalar_source(base));
        let mask = match self.bits(mask) {
            Some(1) => Arg::Absent,
            _ if self.is_uniform(mask) => self.scalar_source(mask),
            _ => Arg::Any(self.vector(mask), Size::Full),
        };
        let access = Access { coherent: false, ..access.bare() };
        let mut shape = AccessShape { direction, access, indices, signed, shift, stride, steps: 0, pitch };
        let gathers_rows = shape.is_loaded_inline() && bytes > 4;
        let step = match space {
            Space::Scratch => 4,
            _ if gathers_rows => pitch,
            _ => stride,
        };
        if step != 0 {
            shape.steps = self.table(|lane| lane * step).offset;
        }
        let site = self.lir.sites.len() as u32;
        let base_section = linear.base.and_then(|base| self.terms[base].section).filter(|_| shape.is_loaded_inline());
        if let Some(base) = linear.base.filter(|_| base_section.is_some()) {
            self.in_section(base_section, |this| {
                let base = this.scalar(base);
                this.push(InstKind::FixBase(site), &[Arg::Use(base, Size::Qword)]);
            });
        }
        self.lir.sites.push(AccessSite {
            shape,
            offset: linear.offset,
            span,
            needs_all_lanes,
            has_fixed_base: base_section.is_some(),
            pc: self.pc,
            part: self.part,
        });
        let operands = [base, index, high, mask];
        let pointer =
            if (shape.is_loaded_inline() && !gathers_rows) || (span == 0 && direction != AccessDirection::Load) {
                Base::Context
            } else {
                Base::Register(self.define(InstKind::Locate(site), RegClass::Int, Size::Qword, &operands))
            };
        AccessData { pointer: Mem::new(pointer, 0), pitch, site: Some((site, operands)) }
    }

    /// The place of a linear address, if its bounds keep all of `span` inside.
    fn proven_inside(&mut self, space: Space, address: Term, span: u32) -> Option<Mem> {
        let info = self.slicing.info;
        if space == Space::Scratch {
            let offset = self.bits(address).filter(|offset| offset % 4 == 0 && *offset < info.scratch_bytes.into())?;
            return Some(
                Mem::new(Base::Frame, self.slicing.scratch_offset(self.part)).plus(offset as u32 * self.width()),
            );
        }
        let Linear { base, offset, .. } = self.terms[address].linear.filter(|_| space == Space::Lds)?;
        let end = base.map_or(0, |base| self.terms[base].bounds.max) + offset + u64::from(span);
        if end > info.lds_bytes.into() {
            return None;
        }
        let index = base.map(|base| self.scalar(base));
        Some(Mem { index, ..Mem::new(Base::Context, self.slicing.lds_offset()).plus(offset as u32) })
    }

    /// Reads into both kinds of register, and leaves it to `tidy` to drop what is not used.
    pub fn load_uniform(&mut self, from: Mem, bytes: u32) -> Term {
        let code = match bytes {
            1 => Code::Movzx_r32_rm8,
            2 => Code::Movzx_r32_rm16,
            _ => Code::Mov_r32_rm32,
        };
        let scalar = self.general(code, Size::Dword, &[Arg::Mem(from)]);
        let vector = if bytes >= 4 { Some(self.lanes(codes::BROADCAST, &[Arg::Mem(from)])) } else { None };
        let term = self.scalar_term(Type::B32, scalar);
        self.terms[term].vector = vector;
        term
    }

    pub fn load_dwords(&mut self, from: Mem) -> Term {
        let loaded = self.lanes(codes::LOAD, &[Arg::Mem(from)]);
        self.vector_term(Type::B32, loaded)
    }

    pub fn store_dwords(&mut self, to: Mem, mask: Term, data: Term) {
        let to = Arg::Mem(to);
        let data = self.register(data);
        let store = InstKind::Plain(self.code(codes::STORE));
        if self.bits(mask) == Some(1) {
            return self.push(store, &[to, data]);
        }
        let mask = self.vector(mask);
        if self.is_avx512() {
            self.push(store, &[to, data, Arg::Merging(mask)]);
        } else {
            self.push(InstKind::StoreMasked, &[to, full(mask), data]);
        }
    }

    fn store_narrow(&mut self, to: Mem, bytes: u32, mask: Term, data: Term) {
        if self.is_avx512() {
            let code = if bytes == 1 { Code::EVEX_Vpmovdb_xmmm128_k1z_zmm } else { Code::EVEX_Vpmovdw_ymmm256_k1z_zmm };
            let args = [Arg::Mem(to), self.register(data), Arg::Merging(self.vector(mask))];
            return self.push(InstKind::Plain(code), &args);
        }
        let data = self.compute(&[data], |w| w[0].and((1 << (8 * bytes)) - 1));
        let words = Arg::Use(self.pack_words(data), Size::Xmm);
        if bytes == 2 {
            return self.push(InstKind::Plain(self.code(codes::STORE_XMM)), &[Arg::Mem(to), words]);
        }
        let packed =
            self.define(InstKind::Plain(Code::VEX_Vpackuswb_xmm_xmm_xmmm128), RegClass::Vector, Size::Xmm, &[words; 2]);
        self.push(InstKind::Plain(self.code(codes::STORE_QWORD)), &[Arg::Mem(to), Arg::Use(packed, Size::Xmm)]);
    }

    /// Transposes each 4×4 block of dwords.
    fn transpose(&mut self, [a, b, c, d]: [VReg; 4]) -> [VReg; 4] {
        let [low, high] = [codes::UNPACK_LOW, codes::UNPACK_HIGH]
            .map(|unpack| [[a, b], [c, d]].map(|pair| full(self.lanes(unpack, &pair.map(full)))));
        [(low, 0x44), (low, 0xee), (high, 0x44), (high, 0xee)]
            .map(|([first, second], picks)| self.lanes(codes::SHUFFLE_TWO, &[first, second, Arg::imm8(picks)]))
    }

    /// Whether four lanes' rows are moved as one vector, which leaves the lanes transposed too.
    fn has_dense_rows(&self, pitch: u32) -> bool {
        pitch == 16 && self.is_avx512()
    }

    fn transpose_lanes(&mut self, vectors: [VReg; 4]) -> [VReg; 4] {
        self.permute(vectors, |lane| lane % 4 * 4 + lane / 4)
    }

    fn load_rows(&mut self, from: Mem, pitch: u32, dwords: usize) -> DwordTerms {
        let is_dense = self.has_dense_rows(pitch);
        let rows = [0, 1, 2, 3].map(|row| match is_dense {
            true => self.lanes(codes::LOAD, &[Arg::Mem(from.plus(64 * row))]),
            false => self.define(
                InstKind::LoadRow { step: 4 * pitch },
                RegClass::Vector,
                Size::Full,
                &[Arg::Mem(from.plus(row * pitch))],
            ),
        });
        let columns = self.transpose(rows);
        let columns = if is_dense { self.transpose_lanes(columns) } else { columns };
        self.rows.insert((columns, is_dense), rows);
        // If these dwords are only stored again, whole vectors can be copied. `tidy` drops the loads that go unused.
        if pitch == 16 && !is_dense {
            let dense = [0, 1, 2, 3].map(|row| self.lanes(codes::LOAD, &[Arg::Mem(from.plus(4 * self.width() * row))]));
            self.rows.insert((columns, true), dense);
        }
        columns[..dwords].iter().map(|&column| self.vector_term(Type::B32, column)).collect()
    }

    /// The two or four dwords of each lane, once `Locate` has found their offsets.
    fn gather_rows(&mut self, from: Mem, bytes: u32) -> DwordTerms {
        let mut row = |first_lane| {
            self.define(InstKind::GatherRow { first_lane, bytes }, RegClass::Vector, Size::Full, &[Arg::Mem(from)])
        };
        let columns: SmallVec<[VReg; 4]> = if bytes == 8 {
            let qwords = [row(0), row(2)];
            [false, true].into_iter().map(|high| self.pick_dwords(qwords, high)).collect()
        } else {
            let rows = [0, 1, 2, 3].map(row);
            let columns = self.transpose(rows);
            self.rows.insert((columns, false), rows);
            columns.into()
        };
        columns.iter().map(|&column| self.vector_term(Type::B32, column)).collect()
    }

    fn store_rows(&mut self, to: Mem, pitch: u32, data: &[Term]) {
        let columns = [0, 1, 2, 3].map(|column| self.vector(data[column % data.len()]));
        let is_copy = pitch == 16 && self.rows.contains_key(&(columns, true));
        let is_dense = (is_copy || self.has_dense_rows(pitch)) && data.len() == 4;
        let rows = self.rows.get(&(columns, is_dense)).copied().unwrap_or_else(|| {
            let columns = if is_dense { self.transpose_lanes(columns) } else { columns };
            self.transpose(columns)
        });
        for (index, row) in (0..).zip(rows) {
            let (kind, offset) = match is_dense {
                true => (InstKind::Plain(self.code(codes::STORE)), 4 * self.width() * index),
                false => (InstKind::StoreRow { step: 4 * pitch, bytes: 4 * data.len() as u32 }, index * pitch),
            };
            self.push(kind, &[Arg::Mem(to.plus(offset)), full(row)]);
        }
    }
}
