//! Integer ops on b32 vectors, and ops on lane masks.

use iced_x86::Code;
use regalloc2::VReg;

use super::Lowering;
use super::term::{Term, full};
use crate::ir::{Op, Type, Word};
use crate::x86::codes::{self, CodePair};
use crate::x86::lir::{Arg, InstKind, Size};

impl Lowering<'_> {
    /// `None` for a composite op that is best expanded.
    pub fn vector_op(&mut self, op: Op, ty: Type, args: &[Term]) -> Option<Term> {
        let (a, b) = (args[0], args[args.len() - 1]);
        let reg = match op {
            Op::Select if ty == Type::Bool => {
                return Some(self.compute(args, |w| w[0].and(w[1]).or(w[0].not().and(w[2]))));
            }
            Op::Select => self.picked_float(a, args[1], b).unwrap_or_else(|| self.blend(a, args[1], b)),
            Op::Eq | Op::SLt | Op::ULt if self.is_avx512() => self.compare_integers(op, a, b, false),
            Op::Eq => self.two(codes::EQUAL, a, b),
            // AVX2 compares only signed numbers, which gives the same answer if both are below 2^31.
            Op::ULt if self.terms[a].bounds.max.max(self.terms[b].bounds.max) >= 1 << 31 => {
                return Some(self.compute(args, |w| w[0].umax(w[1]).eq(w[0]).not()));
            }
            Op::SLt | Op::ULt => {
                let args = [self.register(b), self.source(a)];
                self.lanes_code(Code::VEX_Vpcmpgtd_ymm_ymm_ymmm256, &args)
            }
            // The negation is then left to the user, which can often do without.
            Op::And if ty == Type::Bool && self.inverted(a).and(self.inverted(b)).is_some() => {
                let inner = [self.inverted(a)?, self.inverted(b)?];
                return Some(self.compute(&inner, |w| w[0].or(w[1]).not()));
            }
            Op::And | Op::Or | Op::Xor | Op::Not if ty == Type::Bool => self.mask_op(op, a, b),
            Op::And => match self.split_not(a, b) {
                Some((inverted, other)) => self.two(codes::AND_NOT, inverted, other),
                None => self.two(codes::AND, a, b),
            },
            Op::Or => self.two(codes::OR, a, b),
            Op::Xor => self.two(codes::XOR, a, b),
            Op::Not => self.with_constant(codes::XOR, a, u32::MAX),
            Op::FNeg => self.with_constant(codes::XOR, a, 1 << 31),
            Op::FAbs => self.with_constant(codes::AND, a, !(1 << 31)),
            Op::Add => self.two(codes::ADD, a, b),
            Op::Sub => self.two(codes::SUB, a, b),
            Op::Mul => self.two(codes::MUL, a, b),
            Op::MulHiU => self.multiply_high(codes::MUL_WIDE_U, a, b),
            Op::MulHiS => self.multiply_high(codes::MUL_WIDE_S, a, b),
            Op::SMin => self.two(codes::SMIN, a, b),
            Op::SMax => self.two(codes::SMAX, a, b),
            Op::UMin => self.two(codes::UMIN, a, b),
            Op::UMax => self.two(codes::UMAX, a, b),
            Op::Shl => self.shift_lanes(codes::SHL_BY, codes::SHL, a, b),
            Op::Shr => self.shift_lanes(codes::SHR_BY, codes::SHR, a, b),
            Op::Sar => self.shift_lanes(codes::SAR_BY, codes::SAR, a, b),
            Op::Funnel if a == args[1] => self.rotate(a, b)?,
            Op::Clz if self.is_avx512() => {
                let a = self.source(a);
                self.lanes_code(Code::EVEX_Vplzcntd_zmm_k1z_zmmm512b32, &[a])
            }
            Op::Ctz if self.is_avx512() => {
                return Some(self.compute(args, |w| w[0].b32(32).sub(w[0].not().and(w[0].sub(1)).clz())));
            }
            _ => return None,
        };
        Some(self.vector_term(ty, reg))
    }

    pub fn two(&mut self, pair: CodePair, a: Term, b: Term) -> VReg {
        let args = [self.register(a), self.source(b)];
        self.lanes(pair, &args)
    }

    pub fn with_constant(&mut self, pair: CodePair, a: Term, bits: u32) -> VReg {
        let b = self.b32(bits);
        self.two(pair, a, b)
    }

    fn shift_lanes(&mut self, with_immediate: CodePair, pair: CodePair, a: Term, count: Term) -> VReg {
        if let Some(count) = self.bits(count) {
            let a = self.register(a);
            return self.lanes(with_immediate, &[a, Arg::imm8(count as u32 % 32)]);
        }
        let count = self.compute(&[count], |w| w[0].and(31));
        self.two(pair, a, count)
    }

    fn rotate(&mut self, a: Term, count: Term) -> Option<VReg> {
        let (code, count) = match self.bits(count).map(|count| count as u32 % 32) {
            Some(count) if self.is_avx512() => (Code::EVEX_Vprord_zmm_k1z_zmmm512b32_imm8, Arg::imm8(count)),
            None if self.is_avx512() => (Code::EVEX_Vprorvd_zmm_k1z_zmm_zmmm512b32, self.source(count)),
            Some(count) if count % 8 == 0 => {
                let bytes = self.table(|lane| 0x0302_0100_u32.rotate_right(count) + lane % 4 * 0x0404_0404);
                (Code::VEX_Vpshufb_ymm_ymm_ymmm256, Arg::Mem(bytes))
            }
            _ => return None,
        };
        let a = self.register(a);
        Some(self.lanes_code(code, &[a, count]))
    }

    fn multiply_high(&mut self, multiply: CodePair, a: Term, b: Term) -> VReg {
        // The instruction multiplies only the even dwords, so the odd ones are moved down for a second one.
        let even = [a, b].map(|term| self.register(term));
        let odd = even.map(|arg| full(self.lanes(codes::SHUFFLE, &[arg, Arg::imm8(0xf5)])));
        let products = [even, odd].map(|args| self.plain(multiply, Size::Full, &args));
        let high = self.pick_dwords(products, true);
        self.lanes(codes::SHUFFLE, &[full(high), Arg::imm8(0xd8)])
    }

    fn compare_integers(&mut self, op: Op, a: Term, b: Term, negate: bool) -> VReg {
        let code = match op {
            Op::ULt => Code::EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8,
            _ => Code::EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8,
        };
        // The predicates are 0 for "equal", 1 for "less" and 6 for "greater", and bit 2 negates them. A constant goes
        // second, where it can be in memory.
        let (a, b, predicate) = match op {
            Op::Eq => (a, b, 0),
            _ if self.bits(a).is_some() => (b, a, 6),
            _ => (a, b, 1),
        };
        let args = [self.register(a), self.source(b), Arg::imm8(predicate ^ if negate { 4 } else { 0 })];
        self.mask(InstKind::Lanes(code), &args)
    }

    /// What a `not` inverts, unless the inverse costs nothing.
    fn inverted(&self, term: Term) -> Option<Term> {
        let [inner, _] = self.matches(term, Op::Not)?;
        (!self.is_uniform(term) && !self.has_inverse_compare(inner)).then_some(inner)
    }

    fn has_inverse_compare(&self, term: Term) -> bool {
        let data = &self.terms[term];
        let fits = match data.op {
            Op::Eq | Op::SLt | Op::ULt => self.is_avx512(),
            op => matches!(op, Op::FEq | Op::FLt | Op::FLe | Op::FLg | Op::FOrd),
        };
        fits && self.ty(data.args[0]) == Type::B32 && self.is_local(term)
    }

    fn split_not(&self, a: Term, b: Term) -> Option<(Term, Term)> {
        self.inverted(a).map(|inner| (inner, b)).or_else(|| self.inverted(b).map(|inner| (inner, a)))
    }

    fn mask_op(&mut self, op: Op, a: Term, b: Term) -> VReg {
        let (pair, a, b) = match op {
            Op::And => self.split_not(a, b).map_or((codes::MASK_AND, a, b), |(a, b)| (codes::MASK_AND_NOT, a, b)),
            Op::Or => (codes::MASK_OR, a, b),
            Op::Xor => (codes::MASK_XOR, a, b),
            _ if self.has_inverse_compare(a) => {
                let data = self.terms[a];
                return match data.op {
                    Op::Eq | Op::SLt | Op::ULt => self.compare_integers(data.op, data.args[0], data.args[1], true),
                    _ => self.compare_floats(data.op, data.attr, data.args, true),
                };
            }
            _ if self.is_avx512() => {
                let a = self.register(a);
                return self.mask(InstKind::Plain(Code::VEX_Knotw_kr_kr), &[a]);
            }
            _ => return self.with_constant(codes::XOR, a, u32::MAX),
        };
        let args = [self.register(a), self.source(b)];
        self.mask(InstKind::Plain(self.code(pair)), &args)
    }

    fn blend(&mut self, condition: Term, a: Term, b: Term) -> VReg {
        let (condition, a, b) = self.inverted(condition).map_or((condition, a, b), |inner| (inner, b, a));
        let mask = self.vector(condition);
        let (code, args): (Code, &[Arg]) = match (self.is_avx512(), self.bits(a), self.bits(b)) {
            (true, Some(bits), Some(0)) => {
                (self.code(codes::BROADCAST), &[Arg::Mem(self.pooled(&[bits as u32])), Arg::Zeroing(mask)])
            }
            (true, _, Some(0)) => (self.code(codes::LOAD), &[Arg::Any(self.vector(a), Size::Full), Arg::Zeroing(mask)]),
            (true, ..) => {
                (Code::EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32, &[self.register(b), self.source(a), Arg::Merging(mask)])
            }
            (false, _, Some(0)) => (self.code(codes::AND), &[full(mask), self.source(a)]),
            (false, Some(0), _) => (self.code(codes::AND_NOT), &[full(mask), self.source(b)]),
            (false, ..) => (Code::VEX_Vblendvps_ymm_ymm_ymmm256_ymm, &[self.register(b), self.source(a), full(mask)]),
        };
        self.lanes_code(code, args)
    }
}
