//! The ops that depend on a lane's position or on other lanes.
//!
//! For a wave op, each slice writes its lanes to the wave's exchange buffer, yields, and reads. The buffer's two
//! halves take turns, so a slice that runs ahead to the next op overwrites nothing that another has yet to read.

use iced_x86::Code;
use smallvec::SmallVec;

use super::term::{FlagTest, Term, full};
use super::{Lowering, Parts};
use crate::ir::{Op, Type, Value, Word};
use crate::x86::codes;
use crate::x86::layout::{EXCHANGE_BITS, EXCHANGE_HALF, context, frame};
use crate::x86::lir::{Arg, Base, ConditionCode, InstKind, Mem, Size};

impl Lowering<'_> {
    pub fn lane_op(&mut self, value: Value) -> Parts {
        let (op, attr) = (self.function.op(value), self.function.attr(value));
        let args: SmallVec<[Parts; 3]> = self.function.args(value).iter().map(|&arg| self.parts(arg)).collect();
        match op {
            Op::LaneBit => {
                let firsts = self.first_lanes();
                let lanes = self.lane_ids();
                self.each_part(|this, part| this.lane_bit([args[0][part], args[1][part]], firsts[part], lanes[part]))
            }
            Op::WriteLane => {
                let lanes = self.lane_ids();
                self.each_part(|this, part| {
                    let terms = [args[0][part], args[1][part], this.wrap_lane(args[2][part]), lanes[part]];
                    this.compute(&terms, |w| w[3].eq(w[2]).select(w[1], w[0]))
                })
            }
            Op::ReadSlot => self.read_slot(attr),
            Op::WriteSlot => self.write_slot(attr, args[0], args[1]),
            Op::QuadShuffle => self.each_part(|this, part| this.quad_shuffle(args[0][part], attr & 0xff)),
            Op::QuadAny => self.each_part(|this, part| {
                // The first shuffle swaps neighbours and the second swaps pairs, so each lane gets the union of all
                // four.
                [0xb1, 0x4e].into_iter().fold(args[0][part], |mask, picks| {
                    let other = this.quad_shuffle(mask, picks);
                    this.apply(Op::Or, Type::Bool, 0, &[mask, other])
                })
            }),
            Op::AnyLocal => Parts::all(self.any_in_slice(args[0])),
            Op::Any if self.slicing.team == 1 => Parts::all(self.any_in_slice(args[0])),
            Op::Any => {
                let bits = self.ballot(args[0]);
                Parts::all(self.compute(&[bits], |w| w[0].ne(0)))
            }
            Op::Ballot => {
                let bits = self.ballot(args[0]);
                Parts::all(self.apply(if attr & 1 == 0 { Op::Lo } else { Op::Hi }, Type::B32, 0, &[bits]))
            }
            Op::ReadFirst => {
                let buffer = self.exchange(Some(args[1]), Some(args[0]));
                let bits = self.exchanged_bits(buffer, args[0]);
                let bits = self.scalar_source(bits);
                let lane = self.general(Code::Tzcnt_r64_rm64, Size::Qword, &[bits]);
                let lane = self.scalar_term(Type::B32, lane);
                Parts::all(self.read_lane(buffer, lane))
            }
            Op::ReadLane => {
                let buffer = self.exchange(Some(args[0]), None);
                Parts::all(self.read_lane(buffer, args[1][0]))
            }
            Op::Shuffle if self.uniformity.is_uniform(value) => args[0],
            Op::Shuffle => self.fixed_shuffle(args[0], value).unwrap_or_else(|| self.shuffle(args[0], args[1])),
            _ => Parts::all(self.clock()),
        }
    }

    fn lane_bit(&mut self, [low, high]: [Term; 2], first: Term, lanes: Term) -> Term {
        if !self.is_uniform(low) || !self.is_uniform(high) {
            return self.compute(&[low, high, lanes], |w| w[2].ult(32).select(w[0], w[1]).shr(w[2]).bit(0));
        }
        let is_wave32 = self.slicing.info.wave.lanes() == 32;
        let bits = self
            .compute(&[low, high, first], |w| if is_wave32 { w[0].shr(w[2]) } else { w[0].pack(w[1]).shr(w[2]).lo() });
        let mask = if self.is_avx512() {
            let bits = Arg::Use(self.scalar(bits), Size::Dword);
            self.mask(InstKind::Plain(Code::VEX_Kmovw_kr_r32), &[bits])
        } else {
            let bits = self.register(bits);
            let own = Arg::Mem(self.table(|lane| 1 << lane));
            let bit = self.lanes(codes::AND, &[bits, own]);
            self.lanes(codes::EQUAL, &[full(bit), own])
        };
        self.vector_term(Type::Bool, mask)
    }

    /// Adds a uniform b32 that is known to be small.
    pub fn indexed(&mut self, mem: Mem, index: Term, shift: u8) -> Mem {
        match self.bits(index) {
            Some(index) => mem.plus((index as u32) << shift),
            None => Mem { index: Some(self.scalar(index)), shift, ..mem },
        }
    }

    pub fn pointer_term(&mut self, to: Mem) -> Term {
        let pointer = self.general(Code::Lea_r64_m, Size::Qword, &[Arg::Mem(to)]);
        self.scalar_term(Type::B64, pointer)
    }

    /// Any term as one or two b32s.
    pub fn split(&mut self, term: Term) -> SmallVec<[Term; 2]> {
        match self.ty(term) {
            Type::Bool => smallvec::smallvec![self.compute(&[term], |w| w[0].select(w[0].b32(u32::MAX), 0))],
            Type::B64 => [Op::Lo, Op::Hi].map(|op| self.apply(op, Type::B32, 0, &[term])).into(),
            _ => smallvec::smallvec![term],
        }
    }

    pub fn join(&mut self, ty: Type, dwords: &[Term]) -> Term {
        match ty {
            Type::Bool => self.compute(dwords, |w| w[0].slt(0)),
            Type::B64 => self.apply(Op::Pack, ty, 0, dwords),
            _ => dwords[0],
        }
    }

    fn any_in_slice(&mut self, masks: Parts) -> Term {
        let masks = &masks[..self.slicing.parts as usize];
        let union = |this: &mut Self, masks: &[Term]| {
            masks[1..].iter().fold(masks[0], |union, &mask| this.apply(Op::Or, Type::Bool, 0, &[union, mask]))
        };
        if masks.iter().all(|&mask| self.is_uniform(mask)) {
            return union(self, masks);
        }
        let (low, high) = masks.split_at(masks.len() / 2);
        let (code, halves) = match self.is_avx512() {
            true if low.is_empty() => (Code::VEX_Kortestw_kr_kr, [masks[0]; 2]),
            true => (Code::VEX_Kortestw_kr_kr, [union(self, low), union(self, high)]),
            false => (Code::VEX_Vtestps_ymm_ymmm256, [union(self, masks); 2]),
        };
        let args = halves.map(|half| self.register(half));
        self.tested(FlagTest { code, args, condition: ConditionCode::NOT_EQUAL })
    }

    /// A b64 with a bit for each lane of the slice.
    fn slice_bits(&mut self, masks: Parts) -> Term {
        let width = self.width();
        let mut bits = self.constant(Type::B64, 0);
        for part in 0..self.slicing.parts {
            let own = self.mask_bits(masks[part as usize]);
            let own = self.scalar_term(Type::B64, own);
            self.bound(own, (1 << width) - 1, u64::MAX);
            bits = self.compute(&[bits, own], |w| w[0].or(w[1].shl(part * width)));
        }
        bits
    }

    /// A b64 with a bit for each lane of the wave.
    fn ballot(&mut self, masks: Parts) -> Term {
        if self.slicing.team == 1 {
            return self.slice_bits(masks);
        }
        let buffer = self.exchange(None, Some(masks));
        self.exchanged_bits(buffer, masks)
    }

    /// Shows the slice's dwords and mask to the rest of the wave. Gives the buffer, in which theirs now are.
    pub fn exchange(&mut self, dwords: Option<Parts>, masks: Option<Parts>) -> Mem {
        let turn = Arg::Mem(Mem::new(Base::Frame, frame!(exchange)));
        let is_alone = self.slicing.team == 1;
        let buffer = |this: &mut Self| {
            if is_alone {
                return Mem::new(Base::Context, this.slicing.exchange_offset(0));
            }
            let offset = this.load_scalar(Type::B32, turn);
            let buffer = this.pointer_term(Mem { index: Some(offset), ..Mem::new(Base::Context, 0) });
            Mem::new(Base::Register(this.scalar(buffer)), 0)
        };
        if !is_alone {
            self.push(InstKind::Plain(Code::Xor_rm32_imm32), &[turn, Arg::imm32(EXCHANGE_HALF as u32)]);
        }
        let own = buffer(self);
        let first = self.first_lanes()[0];
        let all = self.constant(Type::Bool, 1);
        if let Some(dwords) = dwords {
            let row = self.indexed(own, first, 2);
            for part in 0..self.slicing.parts {
                self.store_dwords(row.plus(4 * part * self.width()), all, dwords[part as usize]);
            }
        }
        if let Some(masks) = masks.filter(|_| !is_alone) {
            // Each slice has a whole qword, so that the processor can forward its store to the loads.
            let bits = self.slice_bits(masks);
            let bits = self.compute(&[bits, first], |w| w[0].shl(w[1]));
            let args = [
                Arg::Mem(self.indexed(own.plus(EXCHANGE_BITS as u32), first, 0)),
                Arg::Use(self.scalar(bits), Size::Qword),
            ];
            self.push(InstKind::Plain(Code::Mov_rm64_r64), &args);
        }
        self.sync_wave();
        buffer(self)
    }

    fn exchanged_bits(&mut self, buffer: Mem, masks: Parts) -> Term {
        if self.slicing.team == 1 {
            return self.slice_bits(masks);
        }
        let lanes = self.slicing.lanes();
        let place = |slice: u32| Arg::Mem(buffer.plus(EXCHANGE_BITS as u32 + slice * lanes));
        let first = self.load_scalar(Type::B64, place(0));
        let bits = (1..self.slicing.team)
            .fold(first, |bits, slice| self.general(Code::Or_r64_rm64, Size::Qword, &[Arg::Tied(bits), place(slice)]));
        self.scalar_term(Type::B64, bits)
    }

    /// A lane number that is safe to index the exchange buffer with.
    pub fn wrap_lane(&mut self, lane: Term) -> Term {
        let last = self.slicing.info.wave.lanes() - 1;
        self.compute(&[lane], |w| w[0].and(last))
    }

    fn read_lane(&mut self, buffer: Mem, lane: Term) -> Term {
        let lane = self.wrap_lane(lane);
        let place = self.indexed(buffer, lane, 2);
        self.load_uniform(place, 4)
    }

    /// Every slice advances the clock, and then all read the same time.
    fn clock(&mut self) -> Term {
        let clock = Arg::Mem(Mem::new(Base::Context, context!(clock)));
        self.push(InstKind::Plain(Code::Inc_rm64), &[clock]);
        self.sync_wave();
        let time = self.load_scalar(Type::B64, clock);
        let time = self.scalar_term(Type::B64, time);
        self.sync_wave();
        time
    }

    pub fn sync_wave(&mut self) {
        if self.slicing.team > 1 {
            self.push(InstKind::Yield { barrier: false }, &[]);
        }
    }
}
