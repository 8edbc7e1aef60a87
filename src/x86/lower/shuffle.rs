//! The ops that give each lane the value of another.

use iced_x86::Code;
use regalloc2::RegClass;
use smallvec::SmallVec;

use super::term::Term;
use super::{Lowering, Parts};
use crate::analysis::lane_pattern;
use crate::ir::{Type, Value, Word};
use crate::x86::codes;
use crate::x86::lir::{Arg, InstKind, Mem, Size};

impl Lowering<'_> {
    pub fn quad_shuffle(&mut self, term: Term, picks: u32) -> Term {
        if self.is_uniform(term) {
            return term;
        }
        let shuffle = |this: &mut Self, term: Term| {
            let source = this.source(term);
            let shuffled = this.lanes(codes::SHUFFLE, &[source, Arg::imm8(picks)]);
            this.vector_term(this.ty(term), shuffled)
        };
        // AVX2's masks are vectors of dwords already.
        if self.ty(term) == Type::Bool && !self.is_avx512() {
            return shuffle(self, term);
        }
        let mut dwords = self.split(term);
        for dword in &mut dwords {
            *dword = shuffle(self, *dword);
        }
        self.join(self.ty(term), &dwords)
    }

    /// A shuffle of b32s whose pattern is known now, and stays within each slice, needs no exchange.
    pub fn fixed_shuffle(&mut self, terms: Parts, shuffle: Value) -> Option<Parts> {
        let function = self.function;
        if function.ty(shuffle) != Type::B32 {
            return None;
        }
        let (wave, lanes) = (function.info.wave.lanes(), self.slicing.lanes());
        let pattern = lane_pattern(function, function.arg(shuffle, 1), wave)?;
        // Each lane's source, counted from the start of that lane's slice.
        let source = |lane: u32| {
            let from = pattern[lane as usize] as u32 % wave;
            from.checked_sub(lane - lane % lanes).filter(|&from| from < lanes)
        };
        let sources: Vec<u32> = (0..wave).map(source).collect::<Option<_>>()?;
        // All slices run the same code, so they must have the same pattern.
        if !sources.chunks(lanes as usize).all(|slice| sources.starts_with(slice)) {
            return None;
        }
        Some(self.each_part(|this, part| this.permute_parts(terms, part, &sources)))
    }

    /// One part of a slice in which lane `n` gets lane `sources[n]`. Each part that it reads is permuted and blended
    /// in.
    fn permute_parts(&mut self, terms: Parts, part: usize, sources: &[u32]) -> Term {
        let width = self.width();
        let source = |lane: u32| sources[part * width as usize + lane as usize];
        let is_read = |&from: &u32| (0..width).any(|lane| source(lane) / width == from);
        let mut result = None;
        for from in (0..self.slicing.lanes() / width).filter(is_read) {
            let vector = self.vector(terms[from as usize]);
            let [moved] = self.permute([vector], |lane| source(lane) % width);
            let mut moved = self.vector_term(Type::B32, moved);
            if let Some(others) = result {
                let parts = self.table(|lane| source(lane) / width);
                let parts = self.load_dwords(parts);
                moved = self.compute(&[parts, moved, others], |w| w[0].eq(from).select(w[1], w[2]));
            }
            result = Some(moved);
        }
        result.unwrap_or(terms[part])
    }

    pub fn shuffle(&mut self, terms: Parts, lanes: Parts) -> Parts {
        let ty = self.ty(terms[0]);
        let dwords: SmallVec<[_; 4]> = (0..self.slicing.parts as usize).map(|part| self.split(terms[part])).collect();
        let mut shuffled = SmallVec::<[Parts; 2]>::new();
        for dword in 0..dwords[0].len() {
            let own = self.each_part(|_, part| dwords[part][dword]);
            let buffer = self.exchange(Some(own), None);
            shuffled.push(self.each_part(|this, part| this.gather_lanes(buffer, lanes[part])));
        }
        self.each_part(|this, part| {
            this.join(ty, &shuffled.iter().map(|dword| dword[part]).collect::<SmallVec<[_; 2]>>())
        })
    }

    fn gather_lanes(&mut self, buffer: Mem, lanes: Term) -> Term {
        if !self.is_avx512() {
            let lanes = self.wrap_lane(lanes);
            let lanes = self.register(lanes);
            let picked = self.define(InstKind::Gather, RegClass::Vector, Size::Full, &[Arg::Mem(buffer), lanes]);
            return self.vector_term(Type::B32, picked);
        }
        let pick = |this: &mut Self, half: u32| {
            let first = this.lanes(codes::LOAD, &[Arg::Mem(buffer.plus(128 * half))]);
            let args = [Arg::Tied(first), this.register(lanes), Arg::Mem(buffer.plus(128 * half + 64))];
            let code = Code::EVEX_Vpermt2d_zmm_k1z_zmm_zmmm512b32;
            let picked = this.define(InstKind::Plain(code), RegClass::Vector, Size::Full, &args);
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
