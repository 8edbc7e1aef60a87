//! Arithmetic that is written once, and either builds instructions ([`Sym`](super::Sym)) or computes ([`Known`]).

use super::attr::{Float, Round};
use super::{Op, Type, eval};

/// An operand: a word, or a literal that takes the type of the word beside it. A `u32` is zero-extended, and an
/// `f64` becomes a float of that width.
pub trait IntoWord<W>: Copy {
    fn beside(self, other: W) -> W;
}

impl<W: Word> IntoWord<W> for W {
    #[inline]
    fn beside(self, _: W) -> W {
        self
    }
}

impl<W: Word> IntoWord<W> for u32 {
    #[inline]
    fn beside(self, other: W) -> W {
        other.constant(other.ty(), self.into())
    }
}

impl<W: Word> IntoWord<W> for f64 {
    #[inline]
    fn beside(self, other: W) -> W {
        if other.ty() == Type::B64 { other.b64(self.to_bits()) } else { other.b32((self as f32).to_bits()) }
    }
}

macro_rules! methods {
    (unary: $($name:ident $op:ident),*) => {$(
        #[inline]
        fn $name(self) -> Self {
            Self::emit(Op::$op, self.ty(), 0, &[self])
        }
    )*};
    (binary: $($name:ident $op:ident),*) => {$(
        #[inline]
        fn $name(self, other: impl IntoWord<Self>) -> Self {
            Self::emit(Op::$op, self.ty(), 0, &[self, other.beside(self)])
        }
    )*};
    (shift: $($name:ident $op:ident),*) => {$(
        #[inline]
        fn $name(self, count: impl IntoWord<Self>) -> Self {
            Self::emit(Op::$op, self.ty(), 0, &[self, count.beside(self.b32(0))])
        }
    )*};
    (compare: $($name:ident $op:ident),*) => {$(
        #[inline]
        fn $name(self, other: impl IntoWord<Self>) -> Self {
            Self::emit(Op::$op, Type::Bool, 0, &[self, other.beside(self)])
        }
    )*};
    (float: $($name:ident $op:ident),*) => {$(
        #[inline]
        fn $name(self, other: impl IntoWord<Self>, mode: Float) -> Self {
            Self::emit(Op::$op, self.ty(), mode.attr(), &[self, other.beside(self)])
        }
    )*};
    (float compare: $($name:ident $op:ident),*) => {$(
        #[inline]
        fn $name(self, other: impl IntoWord<Self>, mode: Float) -> Self {
            let attr = Float { round: Round::NearestEven, ..mode }.attr();
            Self::emit(Op::$op, Type::Bool, attr, &[self, other.beside(self)])
        }
    )*};
}

/// A value of type bool, b32 or b64, with a method for each common op.
pub trait Word: Copy {
    fn ty(self) -> Type;

    /// Its bits, if they are known now.
    fn bits(self) -> Option<u64>;

    /// An immediate. `self` only says where it is made.
    fn constant(self, ty: Type, bits: u64) -> Self;

    /// Applies an op to at least one operand. [`Known`] takes arithmetic ops only.
    fn emit(op: Op, ty: Type, attr: u32, args: &[Self]) -> Self;

    #[inline]
    fn b32(self, bits: u32) -> Self {
        self.constant(Type::B32, bits.into())
    }

    #[inline]
    fn b64(self, bits: u64) -> Self {
        self.constant(Type::B64, bits)
    }

    #[inline]
    fn bool(self, value: bool) -> Self {
        self.constant(Type::Bool, value.into())
    }

    methods!(unary: not Not, pop_count PopCount, clz Clz, ctz Ctz, bit_reverse BitReverse);
    methods!(unary: fneg FNeg, fabs FAbs, fflush FFlush, fsaturate FSaturate, half_to_f HalfToF);
    methods!(binary: and And, or Or, xor Xor, add Add, sub Sub, mul Mul, mul_hi_u MulHiU, mul_hi_s MulHiS);
    methods!(binary: smin SMin, smax SMax, umin UMin, umax UMax);
    methods!(shift: shl Shl, shr Shr, sar Sar);
    methods!(compare: eq Eq, slt SLt, ult ULt, carry Carry, ford FOrd);
    methods!(float: fadd FAdd, fsub FSub, fmul FMul, fdiv FDiv, fmin FMin, fmax FMax);
    methods!(float compare: feq FEq, flt FLt, fle FLe, flg FLg);

    #[inline]
    fn ne(self, other: impl IntoWord<Self>) -> Self {
        self.eq(other).not()
    }

    #[inline]
    fn sgt(self, other: impl IntoWord<Self>) -> Self {
        other.beside(self).slt(self)
    }

    #[inline]
    fn ugt(self, other: impl IntoWord<Self>) -> Self {
        other.beside(self).ult(self)
    }

    /// `self ? a : b`. The literal in `b` takes the type of `a`.
    #[inline]
    fn select(self, a: Self, b: impl IntoWord<Self>) -> Self {
        Self::emit(Op::Select, a.ty(), 0, &[self, a, b.beside(a)])
    }

    /// A bool as a b32 of 1 or 0.
    #[inline]
    fn to_b32(self) -> Self {
        self.select(self.b32(1), 0)
    }

    /// `width` bits from bit `offset` of a b32.
    #[inline]
    fn field(self, offset: u32, width: u32) -> Self {
        let shifted = if offset == 0 { self } else { self.shr(offset) };
        if offset + width >= 32 { shifted } else { shifted.and((1 << width) - 1) }
    }

    /// `field`, sign-extended.
    #[inline]
    fn signed_field(self, offset: u32, width: u32) -> Self {
        self.shl(32 - offset - width).sar(32 - width)
    }

    /// Whether that bit of a b32 is set.
    #[inline]
    fn bit(self, index: u32) -> Self {
        self.and(1 << index).ne(0)
    }

    /// A b64 with `self` as its low half.
    #[inline]
    fn pack(self, high: impl IntoWord<Self>) -> Self {
        Self::emit(Op::Pack, Type::B64, 0, &[self, high.beside(self)])
    }

    #[inline]
    fn lo(self) -> Self {
        Self::emit(Op::Lo, Type::B32, 0, &[self])
    }

    #[inline]
    fn hi(self) -> Self {
        Self::emit(Op::Hi, Type::B32, 0, &[self])
    }

    #[inline]
    fn fma(self, factor: impl IntoWord<Self>, addend: impl IntoWord<Self>, mode: Float) -> Self {
        Self::emit(Op::Fma, self.ty(), mode.attr(), &[self, factor.beside(self), addend.beside(self)])
    }

    /// A float op of one operand that keeps its type.
    #[inline]
    fn float_op(self, op: Op, mode: Float) -> Self {
        Self::emit(op, self.ty(), mode.attr(), &[self])
    }

    /// An op of one operand with a result of type `ty`. `mode` is `Float::IEEE` for ops that have none.
    #[inline]
    fn convert(self, op: Op, ty: Type, mode: Float) -> Self {
        Self::emit(op, ty, mode.attr(), &[self])
    }
}

/// A word whose bits are at hand, zero-extended.
#[derive(Debug, Clone, Copy)]
pub struct Known {
    pub ty: Type,
    pub bits: u64,
}

impl Known {
    #[inline]
    pub fn new(ty: Type, bits: u64) -> Self {
        Self { ty, bits: bits & ty.ones() }
    }
}

impl Word for Known {
    #[inline]
    fn ty(self) -> Type {
        self.ty
    }

    #[inline]
    fn bits(self) -> Option<u64> {
        Some(self.bits)
    }

    #[inline]
    fn constant(self, ty: Type, bits: u64) -> Self {
        Self::new(ty, bits)
    }

    #[inline]
    fn emit(op: Op, ty: Type, attr: u32, args: &[Self]) -> Self {
        Self::new(ty, eval::eval(op, ty, attr, args))
    }
}
