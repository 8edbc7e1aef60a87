//! The ops that give each lane the value of another.

use iced_x86::Code;
use regalloc2::RegClass;
use smallvec::SmallVec;

use super::term::Term;
use super::{Lowering, Parts};
use crate::ir::attr::Input;
use crate::ir::eval::eval;
use crate::ir::{Function, Known, Op, Type, Value, Word};
use crate::x86::codes;
use crate::x86::lir::{Arg, Kind, Mem, Size};

/// How many ops deep the pattern of a shuffle is followed.
const MAX_PATTERN_DEPTH: u32 = 5;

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
    pub fn quad_shuffle(&mut self, term: Term, picks: u32) -> Term {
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

    /// A shuffle of b32s whose pattern is known now, and stays within each slice, needs no exchange.
    pub fn fixed_shuffle(&mut self, terms: Parts, shuffle: Value) -> Option<Parts> {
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

    pub fn shuffle(&mut self, terms: Parts, lanes: Parts) -> Parts {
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
}
