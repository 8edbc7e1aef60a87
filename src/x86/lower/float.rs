//! Float ops. They always run in vector registers, on uniform terms too.

use iced_x86::Code;
use regalloc2::{RegClass, VReg};
use smallvec::SmallVec;

use super::Lowering;
use super::term::{Floor, Term, TermData, full};
use crate::ir::attr::{Float, Round};
use crate::ir::expand::formats::divide_by_whole;
use crate::ir::{Op, Type};
use crate::x86::codes::{self, CodePair};
use crate::x86::lir::{Arg, InstKind, Needs, Size};

const ALL: u8 = Needs::ROUND | Needs::FLUSH;
const EQUAL: u32 = 0;
const UNORDERED: u32 = 3;
const NOT_EQUAL: u32 = 4;

/// The immediate that names a rounding direction.
fn rounding(round: Round) -> Arg {
    Arg::imm8(match round {
        Round::NearestEven => 0,
        Round::Down => 1,
        Round::Up => 2,
        Round::Zero => 3,
    })
}

impl Lowering<'_> {
    /// `None` for an integer op, and for a composite op that is best expanded.
    pub fn float_op(&mut self, op: Op, ty: Type, attr: u32, args: &[Term]) -> Option<Term> {
        let a = args[0];
        let mode = Float::from_attr(attr);
        let is_f32 = self.ty(a) == Type::B32 && ty != Type::B64;
        let is_reciprocal = op == Op::FDiv && self.bits(a) == Some(1_f32.to_bits().into());
        if is_f32 && op == Op::FDiv && self.matches(a, Op::SToF).is_some() && self.is_short_integer(args[1]) {
            // No denormal arises, so the mode is the one that the rest of the shader has.
            let mode = if self.keeps_denormals { Float::IEEE } else { Float::FLUSH };
            let quotient = self.compute(args, |w| divide_by_whole(w[0], w[1], mode));
            self.terms[quotient].flushed = true;
            return Some(quotient);
        }
        // A square root is far from the denormals, and so is its reciprocal.
        let meets_no_denormal = is_f32
            && match op {
                Op::FSqrt => self.terms[a].flushed,
                _ => is_reciprocal && self.matches(args[1], Op::FSqrt).is_some(),
            };
        if is_f32 && (is_reciprocal || op == Op::FSqrt) && mode.flush && self.keeps_denormals && !meets_no_denormal {
            return Some(self.flush_around(op, mode, args));
        }
        let nearest = Needs::new(mode.nearest().attr(), if meets_no_denormal { Needs::ROUND } else { ALL });
        // Only directed rounding tells a denormal operand from zero.
        let directed =
            if matches!(mode.round, Round::Up | Round::Down) && !self.terms[a].flushed { Needs::FLUSH } else { 0 };
        let term = match op {
            Op::FAdd => self.arithmetic([codes::ADD_PS, codes::ADD_PD], args, None, Needs::new(attr, ALL)),
            Op::FSub => self.arithmetic([codes::SUB_PS, codes::SUB_PD], args, None, Needs::new(attr, ALL)),
            Op::FMul => self.arithmetic([codes::MUL_PS, codes::MUL_PD], args, None, Needs::new(attr, ALL)),
            Op::FDiv => self.arithmetic([codes::DIV_PS, codes::DIV_PD], args, None, nearest),
            Op::FSqrt => self.arithmetic([codes::SQRT_PS, codes::SQRT_PD], args, None, nearest),
            Op::FIntegral => self.arithmetic(
                [codes::ROUND_PS, codes::ROUND_PD],
                args,
                Some(rounding(mode.round)),
                Needs::new(attr, directed),
            ),
            Op::Fma => self.fma(attr, args),
            Op::FEq | Op::FLt | Op::FLe | Op::FLg | Op::FOrd => {
                let mask = self.compare_floats(op, attr, [a, args[1]], false);
                return Some(self.vector_term(ty, mask));
            }
            Op::UToF if self.terms[a].bounds.max < 1 << 31 => return Some(self.apply(Op::SToF, ty, attr, args)),
            Op::SToF | Op::UToF if is_f32 && (op == Op::SToF || self.is_avx512()) => {
                let code = if op == Op::SToF {
                    self.code(codes::INT_TO_PS)
                } else {
                    Code::EVEX_Vcvtudq2ps_zmm_k1z_zmmm512b32_er
                };
                let care = if self.terms[a].bounds.max <= 1 << 24 { 0 } else { Needs::ROUND };
                let a = self.source(a);
                self.single(code, &[a], Needs::new(attr, care))
            }
            Op::SToF => self.widen(codes::INT_TO_PD, a, Needs::default()),
            Op::FWiden => self.widen(codes::PS_TO_PD, a, Needs::new(attr, Needs::FLUSH)),
            Op::FNarrow => self.narrow(codes::PD_TO_PS, a, Needs::new(attr, ALL)),
            // One instruction rounds to nearest and converts. A denormal gives 0 whether it is flushed or not.
            Op::FToSInRange if is_f32 && self.is_rounded_to_nearest(a) => {
                let unrounded = self.source(self.terms[a].args[0]);
                return Some(self.single(
                    self.code(codes::PS_TO_NEAREST_INT),
                    &[unrounded],
                    Needs::new(0, Needs::ROUND),
                ));
            }
            Op::FToSInRange if is_f32 => {
                let a = self.source(a);
                return Some(self.single(self.code(codes::PS_TO_INT), &[a], Needs::default()));
            }
            Op::FToSInRange => return Some(self.narrow(codes::PD_TO_INT, a, Needs::default())),
            Op::HalfToF => {
                let words = self.pack_words(a);
                let floats = self.plain(codes::PH_TO_PS, Size::Full, &[Arg::Use(words, Size::Half)]);
                self.vector_term(ty, floats)
            }
            Op::FToHalf => {
                let args = [self.register(a), rounding(mode.round)];
                let words = self.plain(codes::PS_TO_PH, Size::Half, &args);
                self.needs(Needs::new(attr, directed));
                let dwords = self.lanes(codes::LOAD_WORDS, &[Arg::Use(words, Size::Half)]);
                let term = self.vector_term(ty, dwords);
                self.packed_halves.insert(term, words);
                return Some(term);
            }
            Op::FMin | Op::FMax if is_f32 => self.extreme(op, attr, a, args[1]),
            Op::FSaturate if is_f32 && (self.terms[a].flushed || self.keeps_denormals) => {
                let needs = Needs::new(Float::IEEE.attr(), if self.terms[a].flushed { 0 } else { Needs::FLUSH });
                let mut clamped = a;
                for (pair, bound) in [(codes::MAX_PS, 0.0_f32), (codes::MIN_PS, 1.0)] {
                    let bound = self.b32(bound.to_bits());
                    let args = [self.register(clamped), self.source(bound)];
                    clamped = self.single(self.code(pair), &args, needs);
                }
                clamped
            }
            _ => return None,
        };
        if ty == Type::B32 {
            let never_tiny = matches!(op, Op::SToF | Op::UToF | Op::HalfToF | Op::FIntegral | Op::FSqrt);
            let picks = matches!(op, Op::FMin | Op::FMax);
            let flushed = never_tiny
                || meets_no_denormal
                || mode.flush
                || ((picks || op == Op::FSaturate) && args.iter().all(|&arg| self.terms[arg].flushed));
            // Without AVX-512, the minimum of two signaling NaNs may be one of them.
            let picks_quiet = picks && (self.is_avx512() || args.iter().all(|&arg| self.terms[arg].quiet));
            self.terms[term].quiet = op.gives_quiet_float() || picks_quiet;
            self.terms[term].flushed = flushed;
        }
        Some(term)
    }

    fn is_rounded_to_nearest(&self, term: Term) -> bool {
        self.terms[term].op == Op::FIntegral && Float::from_attr(self.terms[term].attr).round == Round::NearestEven
    }

    /// Whether it is a constant f32 that is a whole number from 1 to 2^16, as the divisors of normalized formats are.
    fn is_short_integer(&self, term: Term) -> bool {
        let number = self.bits(term).map(|bits| f32::from_bits(bits as u32));
        number.is_some_and(|number| (1.0..=65536.0).contains(&number) && number.fract() == 0.0)
    }

    /// `x < y ? x : y` or `x < y ? y : x`, which are just what the instructions for a minimum and a maximum compute.
    pub fn picked_float(&mut self, condition: Term, a: Term, b: Term) -> Option<VReg> {
        let compared = self.matches(condition, Op::FLt)?;
        let is_flushed = self.ty(a) == Type::B32 && self.terms[a].flushed && self.terms[b].flushed;
        let pair = if compared == [a, b] { codes::MIN_PS } else { codes::MAX_PS };
        (is_flushed && (compared == [a, b] || compared == [b, a])).then(|| self.two(pair, a, b))
    }

    /// The hardware's reciprocals and roots flush in every mode. Doing that by hand is faster than changing MXCSR.
    fn flush_around(&mut self, op: Op, mode: Float, args: &[Term]) -> Term {
        let flush = |this: &mut Self, term| {
            let flushed = this.apply(Op::FFlush, Type::B32, 0, &[term]);
            this.terms[flushed].flushed = true;
            flushed
        };
        let args: SmallVec<[Term; 2]> = args.iter().map(|&arg| flush(self, arg)).collect();
        let result = self.apply(op, Type::B32, Float { flush: false, ..mode }.attr(), &args);
        flush(self, result)
    }

    /// What is known of a b32 result as an f32.
    pub fn floor(&self, op: Op, args: &[Term]) -> Floor {
        let of = |index: usize| self.terms[args[index]].floor;
        let product = || if args[0] == args[1] { Floor::Zero } else { of(0).min(of(1)).min(Floor::Zero) };
        let sum = |a: Floor, b: Floor| if a.min(b) == Floor::None { Floor::None } else { a.max(b) };
        match op {
            Op::FMul => product(),
            Op::Fma => sum(product(), of(2)),
            Op::FAdd => sum(of(0), of(1)),
            Op::FSqrt => of(0),
            Op::FAbs | Op::FSaturate | Op::UToF => Floor::Zero,
            _ => Floor::None,
        }
    }

    /// Says what the last instruction needs of MXCSR.
    fn needs(&mut self, needs: Needs) {
        if let Some(inst) = self.lir.insts.last_mut() {
            inst.needs = needs;
        }
    }

    fn single(&mut self, code: Code, args: &[Arg], needs: Needs) -> Term {
        let reg = self.lanes_code(code, args);
        self.needs(needs);
        self.vector_term(Type::B32, reg)
    }

    fn double(&mut self, mut half: impl FnMut(&mut Self, usize) -> VReg, needs: Needs) -> Term {
        let qwords = [0, 1].map(|index| {
            let reg = half(self, index);
            self.needs(needs);
            reg
        });
        let term = self.term(Type::B64);
        self.terms[term].qwords = Some(qwords);
        term
    }

    /// An op of one or two operands.
    fn arithmetic(&mut self, [single, double]: [CodePair; 2], args: &[Term], extra: Option<Arg>, needs: Needs) -> Term {
        let count = args.len() + usize::from(extra.is_some());
        let extra = extra.unwrap_or(Arg::Absent);
        if self.ty(args[0]) == Type::B32 {
            let operands = match *args {
                [a, b] => [self.register(a), self.source(b)],
                _ => [self.source(args[0]), extra],
            };
            return self.single(self.code(single), &operands[..count], needs);
        }
        let (a, b) = (self.qwords(args[0]), args.get(1).map(|&b| self.qwords(b)));
        let half = |this: &mut Self, half: usize| {
            let operands = [full(a[half]), b.map_or(extra, |b| Arg::Any(b[half], Size::Full))];
            this.plain(double, Size::Full, &operands[..count])
        };
        self.double(half, needs)
    }

    fn fma(&mut self, attr: u32, args: &[Term]) -> Term {
        let isa = self.slicing.isa;
        let needs = Needs::new(attr, ALL);
        if self.ty(args[0]) == Type::B64 {
            let operands = [0, 1, 2].map(|index| self.qwords(args[index]));
            let kind = InstKind::Fma(codes::fma(isa, true, false, false), Size::Qword);
            let half = |this: &mut Self, half: usize| {
                this.define(
                    kind,
                    RegClass::Vector,
                    Size::Full,
                    &operands.map(|qwords| Arg::Any(qwords[half], Size::Full)),
                )
            };
            return self.double(half, needs);
        }
        let [(a, negate_a), (b, negate_b), (c, negate_c)] = [0, 1, 2]
            .map(|index| self.matches(args[index], Op::FNeg).map_or((args[index], false), |[inner, _]| (inner, true)));
        // Only one operand can be in memory.
        let mut has_memory = false;
        let mut operands = [Arg::Absent; 3];
        for (operand, term) in operands.iter_mut().zip([a, b, c]) {
            *operand = self.source(term);
            if matches!(operand, Arg::Mem(_)) {
                if has_memory {
                    *operand = Arg::Any(self.vector(term), Size::Full);
                }
                has_memory = true;
            }
        }
        let kind = InstKind::Fma(codes::fma(isa, false, negate_a != negate_b, negate_c), Size::Dword);
        let reg = self.define(kind, RegClass::Vector, Size::Full, &operands);
        self.needs(needs);
        self.vector_term(Type::B32, reg)
    }

    pub fn compare_floats(&mut self, op: Op, attr: u32, [a, b]: [Term; 2], negate: bool) -> VReg {
        // The predicates of `vcmpps`, for the operands in order and exchanged. Bit 2 negates a predicate.
        let (predicate, mirrored) = match op {
            Op::FEq => (0, 0),
            Op::FLt => (1, 14),
            Op::FLe => (2, 13),
            Op::FLg => (12, 12),
            _ => (7, 7),
        };
        let (a, b, predicate) = if self.bits(a).is_some() { (b, a, mirrored) } else { (a, b, predicate) };
        let predicate = Arg::imm8(predicate ^ if negate { 4 } else { 0 });
        let same = op == Op::FOrd || self.is_ordinary_float(b) || (self.terms[a].flushed && self.terms[b].flushed);
        let needs = Needs::new(attr, if same { 0 } else { Needs::FLUSH });
        if self.ty(a) == Type::B32 {
            let args = [self.register(a), self.source(b), predicate];
            let mask = self.mask(InstKind::Lanes(self.code(codes::COMPARE_PS)), &args);
            self.needs(needs);
            return mask;
        }
        let (a, b) = (self.qwords(a), self.qwords(b));
        let halves = [0, 1].map(|half| {
            let mask =
                self.mask(InstKind::Plain(self.code(codes::COMPARE_PD)), &[full(a[half]), full(b[half]), predicate]);
            self.needs(needs);
            if !self.is_avx512() {
                return mask;
            }
            self.define(InstKind::Plain(Code::EVEX_Vpmovm2q_zmm_kr), RegClass::Vector, Size::Full, &[full(mask)])
        });
        let dwords = self.pick_dwords(halves, false);
        if self.is_avx512() { self.mask(InstKind::Plain(Code::EVEX_Vpmovd2m_kr_zmm), &[full(dwords)]) } else { dwords }
    }

    fn extreme(&mut self, op: Op, attr: u32, a: Term, b: Term) -> Term {
        let is_min = op == Op::FMin;
        let pair = if is_min { codes::MIN_PS } else { codes::MAX_PS };
        let same = self.terms[a].flushed && self.terms[b].flushed;
        let needs = Needs::new(attr, if same { 0 } else { Needs::FLUSH });
        // The instruction gives its second operand for a NaN and for two zeros.
        if self.is_ordinary_float(b) || self.bits(b) == Some(if is_min { 1 << 31 } else { 0 }) {
            let args = [self.register(a), self.source(b)];
            return self.single(self.code(pair), &args, needs);
        }
        if self.is_avx512() {
            // `vrangeps` ignores only quiet NaNs, so an operand that may signal is first made quiet by a range with
            // itself.
            let range = Code::EVEX_Vrangeps_zmm_k1z_zmm_zmmm512b32_imm8_sae;
            let pick = Arg::imm8(if is_min { 4 } else { 5 });
            let [a, b] = [a, b].map(|term| {
                if self.terms[term].quiet {
                    return term;
                }
                let operand = self.register(term);
                self.single(range, &[operand, operand, pick], needs)
            });
            let args = [self.register(a), self.source(b), pick];
            return self.single(range, &args, needs);
        }
        // Where `b` is a NaN, `a` is blended in. It bypasses the instruction, so it has to be flushed beforehand, and
        // an operand that is flushed already is the better choice for `a`.
        // Two zeros give `b`. That is right if `a` cannot be -0 in a minimum, or `b` cannot be -0 in a maximum.
        let merits = |[a, b]: [Term; 2]| (self.is_never_minus_zero(if is_min { a } else { b }), self.terms[a].flushed);
        let (a, b) = if merits([a, b]) >= merits([b, a]) { (a, b) } else { (b, a) };
        let (ties_are_right, _) = merits([a, b]);
        let a = match self.register(a) {
            a_raw if !self.terms[a].flushed && Float::from_attr(attr).flush => {
                let flushed = self.single(self.code(pair), &[a_raw; 2], needs);
                self.register(flushed)
            }
            a => a,
        };
        let b = self.register(b);
        let picked = self.single(self.code(pair), &[a, b], needs);
        let args = [self.register(picked), a, full(self.lanes(codes::COMPARE_PS, &[b, b, Arg::imm8(UNORDERED)]))];
        let mut result = self.lanes_code(Code::VEX_Vblendvps_ymm_ymm_ymmm256_ymm, &args);
        if !ties_are_right {
            // Of two zeros, the minimum has the bits of either and the maximum those of both.
            let (predicate, keep, join) =
                if is_min { (EQUAL, codes::AND, codes::OR) } else { (NOT_EQUAL, codes::OR, codes::AND) };
            let tie = full(self.lanes(codes::COMPARE_PS, &[a, b, Arg::imm8(predicate)]));
            self.needs(needs);
            let bits = full(self.lanes(keep, &[a, tie]));
            result = self.lanes(join, &[full(result), bits]);
        }
        self.vector_term(Type::B32, result)
    }

    /// A sum that is rounded to nearest is -0 only if both terms are, or if it is tiny and flushed. It cannot be tiny if one
    /// term is far from the denormals, as a square root is unless it is zero.
    fn is_never_minus_zero(&self, term: Term) -> bool {
        let TermData { op, attr, args: [a, b], floor, flushed, .. } = self.terms[term];
        let is_large = |term| self.bits(term).is_some_and(|bits| f32::from_bits(bits as u32).abs() >= 1e-20);
        let is_root = |term| self.terms[term].op == Op::FSqrt && self.terms[term].floor != Floor::None;
        let is_sum = flushed && matches!(op, Op::FAdd | Op::FSub) && Float::from_attr(attr).round == Round::NearestEven;
        floor != Floor::None || (is_sum && (is_large(a) || is_large(b) || is_root(a) || (op == Op::FAdd && is_root(b))))
    }

    fn widen(&mut self, convert: CodePair, a: Term, needs: Needs) -> Term {
        let a = self.vector(a);
        let ordered = self.separate_pairs(a);
        let halves = [ordered, self.plain(codes::EXTRACT_HALF, Size::Half, &[full(ordered), Arg::imm8(1)])];
        self.double(|this, half| this.plain(convert, Size::Full, &[Arg::Use(halves[half], Size::Half)]), needs)
    }

    fn narrow(&mut self, convert: CodePair, a: Term, needs: Needs) -> Term {
        let [low, high] = self.qwords(a).map(|qwords| {
            let half = self.plain(convert, Size::Half, &[full(qwords)]);
            self.needs(needs);
            half
        });
        let joined = self.plain(codes::INSERT_HALF, Size::Full, &[full(low), Arg::Use(high, Size::Half), Arg::imm8(1)]);
        let ordered = self.interleave_pairs(joined);
        self.vector_term(Type::B32, ordered)
    }

    /// The low halves of the lanes, side by side in half a vector.
    pub fn pack_words(&mut self, a: Term) -> VReg {
        if let Some(&words) = self.packed_halves.get(&a).filter(|_| !self.is_kept(a)) {
            return words;
        }
        let (code, args): (Code, &[Arg]) = if self.is_avx512() {
            (Code::EVEX_Vpmovdw_ymmm256_k1z_zmm, &[self.register(a)])
        } else {
            let low = self.with_constant(codes::AND, a, 0xffff);
            let high = self.plain(codes::EXTRACT_HALF, Size::Half, &[full(low), Arg::imm8(1)]);
            (Code::VEX_Vpackusdw_xmm_xmm_xmmm128, &[Arg::Use(low, Size::Xmm), Arg::Use(high, Size::Xmm)])
        };
        self.define(InstKind::Plain(code), RegClass::Vector, Size::Half, args)
    }
}
