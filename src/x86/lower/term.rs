//! Terms: what lowering knows about one part of a value, and the registers that hold it.
//!
//! A term has up to three views: a scalar, a vector (or lane mask), and two vectors of qwords. A missing view is made
//! on request, but placed at the term's definition, so that it dominates every use and stays out of loops. Constants,
//! inputs and invariants are read from memory at each use instead. A scalar b32 is zero-extended, and a scalar bool is 0 or -1.

use iced_x86::{Code, OpKind};
use regalloc2::{RegClass, VReg};

use super::Lowering;
use super::invariants::Section;
use crate::analysis::Bounds;
use crate::entity::entity;
use crate::ir::expand::FloatLayout;
use crate::ir::{Op, Type};
use crate::x86::codes::{self, CodePair};
use crate::x86::lir::{Arg, Base, ConditionCode, InstKind, Mem, Size};

entity!(Term, "t");

/// `base + offset + stride × lane`, wrapping at the type's width. The base is uniform.
#[derive(Clone, Copy, PartialEq)]
pub struct Linear {
    pub base: Option<Term>,
    pub offset: u64,
    pub stride: u64,
}

impl Linear {
    pub const ZERO: Self = Self { base: None, offset: 0, stride: 0 };
}

/// `extend(term) << shift`
#[derive(Clone, Copy)]
pub struct Index {
    pub term: Term,
    pub signed: bool,
    pub shift: u32,
}

/// A b64 as a sum. With an index, the stride is 0.
#[derive(Clone, Copy)]
pub struct SplitAddress {
    pub linear: Linear,
    pub index: Option<Index>,
}

/// An instruction after which `condition` holds if a uniform bool does.
#[derive(Clone, Copy)]
pub struct FlagTest {
    pub code: Code,
    pub args: [Arg; 2],
    pub condition: ConditionCode,
}

/// What is known of an f32, unless it is a NaN. Each implies the ones before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Floor {
    None,
    /// Its sign bit is clear.
    Zero,
    /// It is no less than the least normal number.
    Normal,
}

/// Memory that holds a term for as long as it is needed.
#[derive(Clone, Copy)]
pub enum Home {
    Context(i32),
    Frame(i32),
    Kept(i32),
    /// A varying term, at this distance from the slice's first row.
    Row(i32),
}

#[derive(Clone, Copy)]
pub struct TermData {
    pub ty: Type,
    /// Set for every uniform term, and for a varying b32 that has this form.
    pub linear: Option<Linear>,
    /// For a varying b64, in `Lowering::addresses`.
    pub address: Option<u32>,
    pub bounds: Bounds,
    /// As an f32, it is never a signaling NaN, or never a denormal.
    pub quiet: bool,
    pub flushed: bool,
    pub floor: Floor,
    /// How it was computed, for fusing it into a user. `Op::Phi` if there is nothing to say.
    pub op: Op,
    pub attr: u32,
    pub args: [Term; 2],
    /// In `Lowering::tests`.
    pub test: Option<u32>,
    pub place: u64,
    /// Where it is computed, if it is invariant.
    pub section: Option<Section>,
    pub scalar: Option<VReg>,
    pub vector: Option<VReg>,
    /// Of each four lanes, the first vector has lanes 0 and 1, and the second lanes 2 and 3.
    pub qwords: Option<[VReg; 2]>,
    pub halves: Option<[Term; 2]>,
    pub home: Option<Home>,
    /// Where an invariant is kept as a whole vector.
    pub kept_vector: Option<i32>,
    /// It is uniform, but was computed in a vector.
    pub born_wide: bool,
}

pub fn size_of_type(ty: Type) -> Size {
    if ty == Type::B64 { Size::Qword } else { Size::Dword }
}

pub fn full(reg: VReg) -> Arg {
    Arg::Use(reg, Size::Full)
}

/// The immediate operand for these bits, if they fit one.
pub fn immediate(ty: Type, bits: u64) -> Option<Arg> {
    match ty {
        Type::B64 => i32::try_from(bits as i64).ok().map(|bits| Arg::Imm(bits.into(), OpKind::Immediate32to64)),
        Type::Bool => Some(Arg::imm32((bits as u32).wrapping_neg())),
        _ => Some(Arg::imm32(bits as u32)),
    }
}

impl Lowering<'_> {
    /// A varying term with no views, defined by the instructions so far.
    pub fn term(&mut self, ty: Type) -> Term {
        self.place += 1;
        self.terms.push(TermData {
            ty,
            linear: None,
            address: None,
            bounds: Bounds::any(ty),
            quiet: false,
            flushed: false,
            floor: Floor::None,
            op: Op::Phi,
            attr: 0,
            args: [Term(0); 2],
            test: None,
            place: self.place - 1,
            section: self.section,
            scalar: None,
            vector: None,
            qwords: None,
            halves: None,
            home: None,
            kept_vector: None,
            born_wide: false,
        })
    }

    pub fn mark_uniform(&mut self, term: Term) {
        self.terms[term].linear = Some(Linear { base: Some(term), ..Linear::ZERO });
    }

    pub fn scalar_term(&mut self, ty: Type, reg: VReg) -> Term {
        let term = self.term(ty);
        self.terms[term].scalar = Some(reg);
        self.mark_uniform(term);
        term
    }

    pub fn vector_term(&mut self, ty: Type, reg: VReg) -> Term {
        let term = self.term(ty);
        self.terms[term].vector = Some(reg);
        term
    }

    /// A uniform term that stays at this place in the context or the frame.
    pub fn input_term(&mut self, ty: Type, home: Home) -> Term {
        let term = self.term(ty);
        self.terms[term].home = Some(home);
        self.mark_uniform(term);
        term
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Term {
        let bits = bits & ty.ones();
        if let Some(&term) = self.constants.get(&(ty, bits)) {
            return term;
        }
        let term = self.term(ty);
        let data = &mut self.terms[term];
        data.linear = Some(Linear { offset: bits, ..Linear::ZERO });
        data.bounds = Bounds::exactly(bits);
        data.section = None;
        if ty == Type::B32 {
            let float = f32::from_bits(bits as u32);
            data.quiet = !float.is_nan();
            data.flushed = !float.is_subnormal();
            if float.is_sign_positive() {
                data.floor = if float >= f32::MIN_POSITIVE { Floor::Normal } else { Floor::Zero };
            }
        }
        self.constants.insert((ty, bits), term);
        term
    }

    pub fn b32(&mut self, bits: u32) -> Term {
        self.constant(Type::B32, bits.into())
    }

    pub fn linear_term(&mut self, ty: Type, linear: Linear) -> Term {
        let base_bits = linear.base.and_then(|base| self.bits(base));
        let offset = linear.offset.wrapping_add(base_bits.unwrap_or(0)) & ty.ones();
        let linear =
            Linear { base: linear.base.filter(|_| base_bits.is_none()), offset, stride: linear.stride & ty.ones() };
        match linear {
            Linear { base: None, offset, stride: 0 } => self.constant(ty, offset),
            Linear { base: Some(base), offset: 0, stride: 0 } => base,
            _ => {
                let term = self.term(ty);
                self.terms[term].linear = Some(linear);
                term
            }
        }
    }

    #[inline]
    pub fn ty(&self, term: Term) -> Type {
        self.terms[term].ty
    }

    #[inline]
    pub fn bits(&self, term: Term) -> Option<u64> {
        match self.terms[term].linear {
            Some(Linear { base: None, offset, stride: 0 }) => Some(offset),
            _ => None,
        }
    }

    #[inline]
    pub fn is_uniform(&self, term: Term) -> bool {
        self.terms[term].linear.is_some_and(|linear| linear.stride == 0)
    }

    /// Its first two operands, if `op` computed it.
    pub fn matches(&self, term: Term, op: Op) -> Option<[Term; 2]> {
        (self.terms[term].op == op).then_some(self.terms[term].args)
    }

    /// Whether it was defined in this block.
    pub fn is_local(&self, term: Term) -> bool {
        self.terms[term].place >= self.block_place
    }

    /// Whether it is a normal f32 or an infinity that is known now.
    pub fn is_ordinary_float(&self, term: Term) -> bool {
        let range = FloatLayout::F32.smallest_normal()..=FloatLayout::F32.infinity();
        self.ty(term) == Type::B32 && self.bits(term).is_some_and(|bits| range.contains(&(bits & 0x7fff_ffff)))
    }

    pub fn scalar_home(&self, term: Term) -> Option<Mem> {
        Some(match self.terms[term].home? {
            Home::Context(offset) => Mem::new(Base::Context, offset),
            Home::Frame(offset) => Mem::new(Base::Frame, offset),
            Home::Kept(offset) => Mem::new(Base::Kept, offset),
            Home::Row(offset) => Mem::new(self.first_row, offset),
        })
    }

    /// Where a term's first lane is read from at each use, unless it is in a register.
    fn scalar_in_memory(&mut self, term: Term) -> Option<Mem> {
        match self.terms[term].home {
            _ if self.is_kept(term) => Some(self.kept_scalar(term)),
            // Within its own section, the store may be yet to come.
            Some(Home::Kept(_)) => None,
            _ => self.scalar_home(term),
        }
    }

    /// Whether its vector is read from memory at each use.
    #[inline]
    pub fn is_in_memory(&self, term: Term) -> bool {
        self.is_kept(term) || matches!(self.terms[term].home, Some(Home::Row(_)))
    }

    fn vector_in_memory(&mut self, term: Term) -> Option<Mem> {
        match self.terms[term].home {
            _ if self.is_kept(term) => Some(self.kept_vector(term)),
            Some(Home::Row(_)) => self.scalar_home(term),
            _ => None,
        }
    }

    /// Places what `build` emits just after the definition of `term`.
    pub fn at_definition<T>(&mut self, term: Term, build: impl FnOnce(&mut Self) -> T) -> T {
        let place = std::mem::replace(&mut self.place, self.terms[term].place);
        let section = std::mem::replace(&mut self.section, self.terms[term].section);
        let built = build(self);
        self.place = place;
        self.section = section;
        built
    }

    /// A term's first lane in a general register.
    pub fn scalar(&mut self, term: Term) -> VReg {
        let TermData { ty, scalar, linear, .. } = self.terms[term];
        if let Some(home) = self.scalar_in_memory(term) {
            return self.load_scalar(ty, Arg::Mem(home));
        }
        if let Some(reg) = scalar {
            return reg;
        }
        if let Some(Linear { base: None, offset, .. }) = linear {
            return self.load_immediate(if ty == Type::Bool { (offset as u32).wrapping_neg().into() } else { offset });
        }
        let reg = self.at_definition(term, |this| match linear {
            Some(Linear { base: Some(base), offset, .. }) if base != term => {
                let base = this.scalar(base);
                this.add_immediate(ty, base, offset)
            }
            _ => this.first_lane(term),
        });
        self.terms[term].scalar = Some(reg);
        reg
    }

    /// The same as the last operand of an instruction.
    pub fn scalar_source(&mut self, term: Term) -> Arg {
        self.scalar_in_memory(term).map_or_else(|| Arg::Any(self.scalar(term), size_of_type(self.ty(term))), Arg::Mem)
    }

    fn first_lane(&mut self, term: Term) -> VReg {
        match self.ty(term) {
            Type::B64 => {
                let [qwords, _] = self.qwords(term);
                self.general(self.code(codes::STORE_QWORD), Size::Qword, &[Arg::Use(qwords, Size::Xmm)])
            }
            Type::Bool => {
                let bits = self.mask_bits(term);
                let bit = self.general(Code::And_rm32_imm32, Size::Dword, &[Arg::Tied(bits), Arg::imm32(1)]);
                self.general(Code::Neg_rm32, Size::Dword, &[Arg::Tied(bit)])
            }
            _ => {
                let vector = self.vector(term);
                self.general(self.code(codes::STORE_DWORD), Size::Dword, &[Arg::Use(vector, Size::Xmm)])
            }
        }
    }

    /// A bit for each lane of a bool.
    pub fn mask_bits(&mut self, term: Term) -> VReg {
        let mask = self.register(term);
        self.general(self.code(codes::SIGNS), Size::Dword, &[mask])
    }

    pub fn load_scalar(&mut self, ty: Type, from: Arg) -> VReg {
        self.general(if ty == Type::B64 { Code::Mov_r64_rm64 } else { Code::Mov_r32_rm32 }, size_of_type(ty), &[from])
    }

    pub fn load_immediate(&mut self, bits: u64) -> VReg {
        match u32::try_from(bits) {
            Ok(bits) => self.general(Code::Mov_r32_imm32, Size::Dword, &[Arg::imm32(bits)]),
            Err(_) => self.general(Code::Mov_r64_imm64, Size::Qword, &[Arg::Imm(bits as i64, OpKind::Immediate64)]),
        }
    }

    fn add_immediate(&mut self, ty: Type, base: VReg, bits: u64) -> VReg {
        let mut sum = Mem::new(Base::Register(base), bits as i32);
        if bits == 0 {
            return base;
        } else if immediate(ty, bits).is_none() {
            sum.offset = 0;
            sum.index = Some(self.load_immediate(bits));
        }
        self.general(
            if ty == Type::B64 { Code::Lea_r64_m } else { Code::Lea_r32_m },
            size_of_type(ty),
            &[Arg::Mem(sum)],
        )
    }

    /// A b32 in a vector register, or a bool as a lane mask.
    pub fn vector(&mut self, term: Term) -> VReg {
        let TermData { ty, vector, linear, .. } = self.terms[term];
        if let Some(home) = self.vector_in_memory(term) {
            let from = [Arg::Mem(Mem { broadcast: false, ..home })];
            return match (home.broadcast, ty) {
                (true, Type::Bool) => self.mask(InstKind::Plain(Code::VEX_Kmovw_kr_km16), &from),
                (true, _) => self.lanes(codes::BROADCAST, &from),
                (false, _) => self.lanes(codes::LOAD, &from),
            };
        }
        let (None, Some(Linear { base, offset, stride })) = (vector, linear) else {
            return vector.unwrap_or_else(|| unreachable!("a varying b32 or bool is born in a vector"));
        };
        let Some(base) = base else {
            return match ty {
                Type::Bool if self.is_avx512() => {
                    let bits = self.pooled(&[(offset as u32).wrapping_neg()]);
                    self.mask(InstKind::Plain(Code::VEX_Kmovw_kr_km16), &[Arg::Mem(bits)])
                }
                Type::Bool => self.load_steps(offset.wrapping_neg(), 0),
                _ => self.load_steps(offset, stride),
            };
        };
        let reg = self.at_definition(term, |this| {
            if base == term {
                return this.broadcast(term);
            }
            let args = [this.register(base), this.steps(offset, stride)];
            this.lanes(codes::ADD, &args)
        });
        self.terms[term].vector = Some(reg);
        reg
    }

    fn broadcast(&mut self, term: Term) -> VReg {
        if let Some(home) = self.scalar_in_memory(term) {
            return self.lanes(codes::BROADCAST, &[Arg::Mem(home)]);
        }
        let scalar = Arg::Use(self.scalar(term), Size::Dword);
        match self.is_avx512() {
            true if self.ty(term) == Type::Bool => self.mask(InstKind::Plain(Code::VEX_Kmovw_kr_r32), &[scalar]),
            true => self.lanes_code(Code::EVEX_Vpbroadcastd_zmm_k1z_r32, &[scalar]),
            false => {
                let low = self.plain(codes::LOAD_DWORD, Size::Xmm, &[scalar]);
                self.lanes(codes::BROADCAST, &[Arg::Use(low, Size::Xmm)])
            }
        }
    }

    /// The same as the last operand of a `InstKind::Lanes` instruction.
    pub fn source(&mut self, term: Term) -> Arg {
        match self.terms[term].linear {
            Some(Linear { base: None, offset, stride }) if self.ty(term) == Type::B32 => self.steps(offset, stride),
            _ if self.ty(term) == Type::Bool && self.is_avx512() => self.register(term),
            _ => self.vector_in_memory(term).map_or_else(|| Arg::Any(self.vector(term), Size::Full), Arg::Mem),
        }
    }

    pub fn register(&mut self, term: Term) -> Arg {
        full(self.vector(term))
    }

    pub fn pooled(&mut self, words: &[u32]) -> Mem {
        Mem::new(Base::Pool, self.lir.pool.add(words))
    }

    /// A constant vector in memory.
    pub fn table(&mut self, lane: impl Fn(u32) -> u32) -> Mem {
        let mut words = [0; 16];
        let words = &mut words[..self.width() as usize];
        for (word, index) in words.iter_mut().zip(0..) {
            *word = lane(index);
        }
        self.pooled(words)
    }

    fn steps(&mut self, offset: u64, stride: u64) -> Arg {
        Arg::Mem(if stride == 0 && self.is_avx512() {
            Mem { broadcast: true, ..self.pooled(&[offset as u32]) }
        } else {
            self.table(|lane| offset.wrapping_add(stride * u64::from(lane)) as u32)
        })
    }

    fn load_steps(&mut self, offset: u64, stride: u64) -> VReg {
        let (pair, from) = match stride {
            0 => (codes::BROADCAST, Arg::Mem(self.pooled(&[offset as u32]))),
            _ => (codes::LOAD, self.steps(offset, stride)),
        };
        self.lanes(pair, &[from])
    }

    /// A b64 as two vectors of qwords.
    pub fn qwords(&mut self, term: Term) -> [VReg; 2] {
        let TermData { qwords, halves, .. } = self.terms[term];
        if self.is_kept(term) {
            let bits = self.kept_scalar(term);
            return [self.plain(codes::BROADCAST_Q, Size::Full, &[Arg::Mem(bits)]); 2];
        }
        if let Some(qwords) = qwords {
            return qwords;
        }
        if let Some(bits) = self.bits(term) {
            let bits = self.pooled(&[bits as u32, (bits >> 32) as u32]);
            return [self.plain(codes::BROADCAST_Q, Size::Full, &[Arg::Mem(bits)]); 2];
        }
        let qwords = self.at_definition(term, |this| match halves {
            Some([low, high]) if !this.is_uniform(term) => {
                let args = [this.register(low), this.register(high)];
                [codes::UNPACK_LOW, codes::UNPACK_HIGH].map(|unpack| this.lanes(unpack, &args))
            }
            _ => {
                let scalar = Arg::Use(this.scalar(term), Size::Qword);
                let low = this.plain(codes::LOAD_QWORD, Size::Xmm, &[scalar]);
                [this.plain(codes::BROADCAST_Q, Size::Full, &[Arg::Use(low, Size::Xmm)]); 2]
            }
        });
        self.terms[term].qwords = Some(qwords);
        qwords
    }

    /// The low or the high dwords of two vectors of qwords.
    pub fn pick_dwords(&mut self, [first, second]: [VReg; 2], high: bool) -> VReg {
        self.lanes(codes::SHUFFLE_TWO, &[full(first), full(second), Arg::imm8(if high { 0xdd } else { 0x88 })])
    }

    /// Moves lanes 0 and 1 of each four to the low half, and the others to the high half.
    pub fn separate_pairs(&mut self, vector: VReg) -> VReg {
        let half = self.width() / 2;
        self.permute([vector], |lane| lane % half / 2 * 4 + lane / half * 2 + lane % 2)[0]
    }

    /// The reverse.
    pub fn interleave_pairs(&mut self, vector: VReg) -> VReg {
        let half = self.width() / 2;
        self.permute([vector], |lane| lane / 4 * 2 + lane / 2 % 2 * half + lane % 2)[0]
    }

    /// Lane `n` gets lane `from(n)`.
    pub fn permute<const N: usize>(&mut self, vectors: [VReg; N], from: impl Fn(u32) -> u32) -> [VReg; N] {
        let table = self.table(from);
        let table = self.lanes(codes::LOAD, &[Arg::Mem(table)]);
        vectors.map(|vector| self.lanes(codes::PERMUTE, &[full(table), full(vector)]))
    }

    pub fn code(&self, pair: CodePair) -> Code {
        pair.on(self.slicing.isa)
    }

    pub fn mask_class(&self) -> RegClass {
        if self.is_avx512() { RegClass::Float } else { RegClass::Vector }
    }

    pub fn general(&mut self, code: Code, size: Size, args: &[Arg]) -> VReg {
        self.define(InstKind::Plain(code), RegClass::Int, size, args)
    }

    pub fn plain(&mut self, pair: CodePair, size: Size, args: &[Arg]) -> VReg {
        self.define(InstKind::Plain(self.code(pair)), RegClass::Vector, size, args)
    }

    pub fn lanes(&mut self, pair: CodePair, args: &[Arg]) -> VReg {
        self.lanes_code(self.code(pair), args)
    }

    pub fn lanes_code(&mut self, code: Code, args: &[Arg]) -> VReg {
        self.define(InstKind::Lanes(code), RegClass::Vector, Size::Full, args)
    }

    pub fn mask(&mut self, kind: InstKind, args: &[Arg]) -> VReg {
        self.define(kind, self.mask_class(), Size::Full, args)
    }
}
