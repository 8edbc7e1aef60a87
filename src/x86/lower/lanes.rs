//! Inputs, and the ops that depend on a lane's position or on other lanes.
//!
//! For a wave op, each slice writes its lanes to the wave's exchange buffer, yields, and reads. The buffer's two
//! halves take turns, so a slice that runs ahead to the next op overwrites nothing that another has yet to read.

use iced_x86::Code;
use regalloc2::RegClass;
use smallvec::SmallVec;

use super::term::{Linear, Term, Test, full};
use super::{Lowering, Parts};
use crate::ir::attr::Input;
use crate::ir::eval::eval;
use crate::ir::{Function, Known, Op, Type, Value, Word};
use crate::launch::Row;
use crate::x86::codes;
use crate::x86::layout::{EXCHANGE_BITS, EXCHANGE_HALF, context, frame};
use crate::x86::lir::{Arg, Base, Condition, Kind, Mem, Size};
use crate::x86::slicing::Axis;

/// How many ops deep the pattern of a shuffle is followed.
const MAX_PATTERN_DEPTH: u32 = 5;

/// Where a lane's id is in the frame.
fn id_offset(axis: Axis, lane: usize) -> i32 {
    frame!(ids) + (axis as usize * size_of::<Row>() + 4 * lane) as i32
}

/// What a value is in one lane, if it depends on nothing but the lane's id.
fn in_lane(function: &Function, value: Value, lane: u32, depth: u32) -> Option<Known> {
    let (op, ty, attr) = (function.op(value), function.ty(value), function.attr(value));
    let bits = match op {
        Op::Const => function.bits(value)?,
        Op::Input if Input::from_attr(attr).0 == Input::LaneId => lane.into(),
        _ if op.is_arithmetic() => {
            let args = function.args(value).iter().map(|&arg| in_lane(function, arg, lane, depth.checked_sub(1)?));
            eval(op, ty, attr, &args.collect::<Option<SmallVec<[Known; 3]>>>()?)
        }
        _ => return None,
    };
    Some(Known::new(ty, bits))
}

impl Lowering<'_> {
    pub fn input(&mut self, attr: u32) -> Parts {
        let (input, index) = Input::from_attr(attr);
        let offset = match input {
            Input::UserData => context!(user_data) + index as i32 % 32 * 4,
            Input::CodeAddress => context!(code_address),
            Input::GroupId => context!(group) + index as i32 % 3 * 4,
            Input::Resolved => return Parts::all(self.b32(0)),
            Input::WaveIndex => return Parts::all(self.ids(Axis::Wave)[0]),
            Input::LaneId => return self.lane_ids(),
            Input::LocalId => return self.ids(Axis::ALL[index as usize % 3]),
            Input::HasThread => {
                let (threads, count) = (self.ids(Axis::Thread), self.slicing.info.threads());
                return self.each_part(|this, part| this.compute(&[threads[part]], |w| w[0].ult(count)));
            }
        };
        Parts::all(self.input_term(input.ty(), Base::Context, offset))
    }

    /// Looks at the ids of every slice, for what they have in common.
    fn ids(&mut self, axis: Axis) -> Parts {
        let (slicing, width) = (self.slicing, self.width() as usize);
        let ids: Vec<u32> = (0..slicing.slices * slicing.lanes()).map(|thread| slicing.id(axis, thread)).collect();
        let slices = || ids.chunks(slicing.lanes() as usize);
        let bound = |this: &mut Self, term, lanes: std::ops::Range<usize>| {
            let ids = || slices().flat_map(|slice| &slice[lanes.clone()]).map(|&id| u64::from(id));
            this.bound(term, ids().fold(0, |ones, id| ones | id), ids().max().unwrap_or(0));
            term
        };
        let base = |this: &mut Self, lane: usize| {
            if slices().all(|slice| slice[lane] == ids[lane]) {
                return this.b32(ids[lane]);
            }
            let term = this.input_term(Type::B32, Base::Frame, id_offset(axis, lane));
            bound(this, term, lane..lane + 1)
        };
        let first_base = base(self, 0);
        self.each_part(|this, part| {
            let (first, lanes) = (part * width, part * width..(part + 1) * width);
            let steps = |stride: &u32| {
                slices()
                    .all(|slice| (0..).zip(&slice[lanes.clone()]).all(|(lane, &id)| id == slice[first] + stride * lane))
            };
            let term = if let Some(stride) = [0, 1].into_iter().find(steps) {
                let distance = |slice: &[u32]| slice[first].wrapping_sub(slice[0]);
                let shared = slices().all(|slice| distance(slice) == distance(&ids));
                let (base, offset) = if shared { (first_base, distance(&ids)) } else { (base(this, first), 0) };
                this.linear_term(Type::B32, Linear { base: Some(base), offset: offset.into(), stride: stride.into() })
            } else {
                this.load_dwords(Mem::new(Base::Frame, id_offset(axis, first)))
            };
            bound(this, term, lanes)
        })
    }

    /// The first lane of each part in its wave.
    fn first_lanes(&mut self) -> Parts {
        let last = self.slicing.info.wave.lanes().saturating_sub(self.slicing.lanes());
        let first =
            if last == 0 { self.b32(0) } else { self.input_term(Type::B32, Base::Frame, id_offset(Axis::Lane, 0)) };
        self.bound(first, last.into(), last.into());
        self.each_part(|this, part| {
            let distance = part as u32 * this.width();
            this.compute(&[first], |w| w[0].add(distance))
        })
    }

    fn lane_ids(&mut self) -> Parts {
        let firsts = self.first_lanes();
        self.each_part(|this, part| {
            let first = this.terms[firsts[part]];
            let term = this.linear_term(Type::B32, Linear { stride: 1, ..first.linear.unwrap_or(Linear::ZERO) });
            let within = u64::from(this.width() - 1);
            this.bound(term, first.ones | within, first.max + within);
            term
        })
    }

    pub fn lane_op(&mut self, value: Value) -> Parts {
        let (op, attr) = (self.function.op(value), self.function.attr(value));
        let args: SmallVec<[Parts; 3]> = self.function.args(value).iter().map(|&arg| self.parts(arg)).collect();
        match op {
            Op::LaneBit => {
                let (firsts, lanes) = (self.first_lanes(), self.lane_ids());
                self.each_part(|this, part| this.lane_bit([args[0][part], args[1][part]], firsts[part], lanes[part]))
            }
            Op::WriteLane => {
                let lanes = self.lane_ids();
                self.each_part(|this, part| {
                    let terms = [args[0][part], args[1][part], this.wrap_lane(args[2][part]), lanes[part]];
                    this.compute(&terms, |w| w[3].eq(w[2]).select(w[1], w[0]))
                })
            }
            Op::ReadSlot => {
                let row = self.slot(attr, context!(zeros));
                self.each_part(|this, part| this.load_dwords(row.plus(4 * part as u32 * this.width())))
            }
            Op::WriteSlot => {
                let row = self.slot(attr, context!(sink));
                self.each_part(|this, part| {
                    this.store_dwords(row.plus(4 * part as u32 * this.width()), args[0][part], args[1][part]);
                    args[1][part]
                })
            }
            Op::QuadShuffle => self.each_part(|this, part| this.quad_shuffle(args[0][part], attr & 0xff)),
            Op::QuadAny => self.each_part(|this, part| {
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
            self.mask(Kind::Plain(Code::VEX_Kmovw_kr_r32), &[bits])
        } else {
            let (bits, own) = (self.register(bits), Arg::Mem(self.table(|lane| 1 << lane)));
            let bit = self.lanes(codes::AND, &[bits, own]);
            self.lanes(codes::EQUAL, &[full(bit), own])
        };
        self.vector_term(Type::Bool, mask)
    }

    /// This slice's lanes of a slot, or the context's `substitute` row if the caller gave too few.
    fn slot(&mut self, index: u32, substitute: i32) -> Mem {
        let slots = self.input_term(Type::B64, Base::Context, context!(slots));
        let count = self.input_term(Type::B32, Base::Context, context!(slot_count));
        let substitute = self.pointer_term(Mem::new(Base::Context, substitute));
        let distance = u64::from(index) * size_of::<Row>() as u64;
        let row =
            self.compute(&[count, slots, substitute], |w| w[0].ugt(index).select(w[1].add(w[1].b64(distance)), w[2]));
        let (row, first) = (self.scalar(row), self.first_lanes()[0]);
        self.indexed(Mem::new(Base::Register(row), 0), first, 2)
    }

    /// Adds a uniform b32 that is known to be small.
    fn indexed(&mut self, mem: Mem, index: Term, shift: u8) -> Mem {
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

    fn quad_shuffle(&mut self, term: Term, picks: u32) -> Term {
        if self.is_uniform(term) {
            return term;
        }
        let mut dwords = self.split(term);
        for dword in &mut dwords {
            let source = self.source(*dword);
            let shuffled = self.lanes(codes::SHUFFLE, &[source, Arg::imm8(picks)]);
            *dword = self.vector_term(Type::B32, shuffled);
        }
        self.join(self.ty(term), &dwords)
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
        self.tested(Test { code, args, condition: Condition::NOT_EQUAL })
    }

    /// A b64 with a bit for each lane of the slice.
    fn slice_bits(&mut self, masks: Parts) -> Term {
        let (width, mut bits) = (self.width(), self.constant(Type::B64, 0));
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
    fn exchange(&mut self, dwords: Option<Parts>, masks: Option<Parts>) -> Mem {
        let (turn, is_alone) = (Arg::Mem(Mem::new(Base::Frame, frame!(exchange))), self.slicing.team == 1);
        let buffer = |this: &mut Self| {
            if is_alone {
                return Mem::new(Base::Context, this.slicing.exchange_offset(0));
            }
            let offset = this.load_scalar(Type::B32, turn);
            let buffer = this.pointer_term(Mem { index: Some(offset), ..Mem::new(Base::Context, 0) });
            Mem::new(Base::Register(this.scalar(buffer)), 0)
        };
        if !is_alone {
            self.push(Kind::Plain(Code::Xor_rm32_imm32), &[turn, Arg::imm32(EXCHANGE_HALF as u32)]);
        }
        let (own, first, all) = (buffer(self), self.first_lanes()[0], self.constant(Type::Bool, 1));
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
            self.push(Kind::Plain(Code::Mov_rm64_r64), &args);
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
    fn wrap_lane(&mut self, lane: Term) -> Term {
        let last = self.slicing.info.wave.lanes() - 1;
        self.compute(&[lane], |w| w[0].and(last))
    }

    fn read_lane(&mut self, buffer: Mem, lane: Term) -> Term {
        let lane = self.wrap_lane(lane);
        let place = self.indexed(buffer, lane, 2);
        self.load_uniform(place, 4)
    }

    /// A shuffle of b32s whose pattern is known now, and stays within each slice, needs no exchange.
    fn fixed_shuffle(&mut self, terms: Parts, shuffle: Value) -> Option<Parts> {
        let (function, lanes, width) = (self.function, self.slicing.lanes(), self.width());
        let source = |lane| {
            let from = in_lane(function, function.arg(shuffle, 1), lane, MAX_PATTERN_DEPTH)?.bits as u32;
            (from % function.info.wave.lanes()).checked_sub(lane - lane % lanes).filter(|&from| from < lanes)
        };
        let sources: Vec<u32> = (0..function.info.wave.lanes()).map(source).collect::<Option<_>>()?;
        let repeats = sources.chunks(lanes as usize).all(|slice| sources.starts_with(slice));
        (repeats && function.ty(shuffle) == Type::B32).then(|| {
            self.each_part(|this, part| {
                let source = |lane: u32| sources[part * width as usize + lane as usize];
                let mut result = None;
                for from in (0..lanes / width).filter(|&from| (0..width).any(|lane| source(lane) / width == from)) {
                    let vector = this.vector(terms[from as usize]);
                    let [moved] = this.permute([vector], |lane| source(lane) % width);
                    let moved = this.vector_term(Type::B32, moved);
                    result = Some(result.map_or(moved, |others| {
                        let parts = this.table(|lane| source(lane) / width);
                        let parts = this.load_dwords(parts);
                        this.compute(&[parts, moved, others], |w| w[0].eq(from).select(w[1], w[2]))
                    }));
                }
                result.unwrap_or(terms[part])
            })
        })
    }

    fn shuffle(&mut self, terms: Parts, lanes: Parts) -> Parts {
        let ty = self.ty(terms[0]);
        let dwords: SmallVec<[_; 4]> = (0..self.slicing.parts as usize).map(|part| self.split(terms[part])).collect();
        let shuffled: SmallVec<[Parts; 2]> = (0..dwords[0].len())
            .map(|dword| {
                let own = self.each_part(|_, part| dwords[part][dword]);
                let buffer = self.exchange(Some(own), None);
                self.each_part(|this, part| this.gather_lanes(buffer, lanes[part]))
            })
            .collect();
        self.each_part(|this, part| {
            this.join(ty, &shuffled.iter().map(|dword| dword[part]).collect::<SmallVec<[_; 2]>>())
        })
    }

    fn gather_lanes(&mut self, buffer: Mem, lanes: Term) -> Term {
        if !self.is_avx512() {
            let lanes = self.wrap_lane(lanes);
            let lanes = self.register(lanes);
            let picked = self.define(Kind::Gather, RegClass::Vector, Size::Full, &[Arg::Mem(buffer), lanes]);
            return self.vector_term(Type::B32, picked);
        }
        let pick = |this: &mut Self, half: u32| {
            let first = this.lanes(codes::LOAD, &[Arg::Mem(buffer.plus(128 * half))]);
            let args = [Arg::Tied(first), this.register(lanes), Arg::Mem(buffer.plus(128 * half + 64))];
            let code = Code::EVEX_Vpermt2d_zmm_k1z_zmm_zmmm512b32;
            let picked = this.define(Kind::Plain(code), RegClass::Vector, Size::Full, &args);
            this.vector_term(Type::B32, picked)
        };
        let low = pick(self, 0);
        if self.slicing.info.wave.lanes() == 32 {
            return low;
        }
        let high = pick(self, 1);
        self.compute(&[lanes, high, low], |w| w[0].bit(5).select(w[1], w[2]))
    }

    /// Every slice advances the clock, and then all read the same time.
    fn clock(&mut self) -> Term {
        let clock = Arg::Mem(Mem::new(Base::Context, context!(clock)));
        self.push(Kind::Plain(Code::Inc_rm64), &[clock]);
        self.sync_wave();
        let time = self.load_scalar(Type::B64, clock);
        let time = self.scalar_term(Type::B64, time);
        self.sync_wave();
        time
    }

    pub fn sync_wave(&mut self) {
        if self.slicing.team > 1 {
            self.push(Kind::Yield { barrier: false }, &[]);
        }
    }
}
