//! Integer operations that the scalar and the vector ALU share. They take b32s and, where it makes sense, b64s.

use crate::ir::{Op, Sym, Type, Word};
use crate::isa::Test;

/// The lowest `count` bits of a word like `like`, with `count` taken modulo its width.
pub fn low_ones<'b>(like: Sym<'b>, count: Sym<'b>) -> Sym<'b> {
    like.constant(like.ty(), 1).shl(count).sub(1)
}

/// `width` bits from bit `offset`, which is taken modulo the size of `a`. A field may run past the top.
pub fn extract<'b>(a: Sym<'b>, offset: Sym<'b>, width: Sym<'b>, signed: bool) -> Sym<'b> {
    let size = a.ty().bits();
    let shifted = || if signed { a.sar(offset) } else { a.shr(offset) };
    match (offset.bits().map(|offset| offset as u32 % size), width.bits().map(|width| width as u32)) {
        (_, Some(0)) => a.constant(a.ty(), 0),
        (Some(offset), Some(width)) if offset + width >= size => shifted(),
        (Some(offset), Some(width)) if signed => a.shl(size - offset - width).sar(size - width),
        (Some(0), Some(_)) => a.and(low_ones(a, width)),
        _ if signed => {
            let spare = a.b32(size).sub(width.umin(size));
            width.eq(0).select(a.constant(a.ty(), 0), shifted().shl(spare).sar(spare))
        }
        _ => shifted().and(width.ult(size).select(low_ones(a, width), a.constant(a.ty(), a.ty().ones()))),
    }
}

/// The position of the lowest one, or -1.
pub fn first_one(a: Sym<'_>) -> Sym<'_> {
    let count = if a.ty() == Type::B64 { a.lo().eq(0).select(a.hi().ctz().add(32), a.lo().ctz()) } else { a.ctz() };
    a.ne(0).select(count, u32::MAX)
}

/// The number of zeros above the highest one, or -1.
pub fn leading_zeros(a: Sym<'_>) -> Sym<'_> {
    let count = if a.ty() == Type::B64 { a.hi().eq(0).select(a.lo().clz().add(32), a.hi().clz()) } else { a.clz() };
    a.ne(0).select(count, u32::MAX)
}

/// The number of bits at the top that equal the sign, or -1 if all do.
pub fn leading_signs(a: Sym<'_>) -> Sym<'_> {
    leading_zeros(a.xor(a.sar(a.ty().bits() - 1)))
}

/// Two halves in one dword. Their own high halves are ignored.
pub fn join_halves<'b>(low: Sym<'b>, high: Sym<'b>) -> Sym<'b> {
    low.and(0xffff).or(high.shl(16))
}

pub fn add_overflows<'b>(a: Sym<'b>, b: Sym<'b>, sum: Sym<'b>) -> Sym<'b> {
    sum.xor(a).and(sum.xor(b)).slt(0)
}

pub fn sub_overflows<'b>(a: Sym<'b>, b: Sym<'b>, difference: Sym<'b>) -> Sym<'b> {
    a.xor(b).and(a.xor(difference)).slt(0)
}

/// An integer comparison.
pub fn compare<'b>(test: Test, signed: bool, a: Sym<'b>, b: Sym<'b>) -> Sym<'b> {
    let less = |a, b| Sym::emit(if signed { Op::SLt } else { Op::ULt }, Type::Bool, 0, &[a, b]);
    match test {
        Test::Lt => less(a, b),
        Test::Gt => less(b, a),
        Test::Ge => less(a, b).not(),
        Test::Le => less(b, a).not(),
        Test::Eq => a.eq(b),
        Test::Ne => a.ne(b),
        _ => a.bool(test == Test::Always),
    }
}
