//! Vector compares.

use super::{integer, mode};
use crate::ir::attr::Float;
use crate::ir::expand::{Bits, FloatLayout};
use crate::ir::{Sym, Word};
use crate::isa::{Instruction, OperandType, Test};
use crate::lift::{Lifter, bits};

pub fn lift<'b>(lifter: &mut Lifter<'b>, instruction: &Instruction, test: Test, [a, b, _]: [Sym<'b>; 3]) -> Sym<'b> {
    let ty = instruction.row().src[0];
    if test == Test::Class {
        return class(ty, a, b);
    }
    if !ty.is_float() {
        return bits::compare(test, ty.is_signed(), integer::extend(ty, a), integer::extend(ty, b));
    }
    let operation = |alu: &mode::Alu| Some(floats(test, alu.unrounded(ty), alu.input(ty, a), alu.input(ty, b)));
    mode::under(lifter, instruction, operation).unwrap_or(a)
}

fn floats<'b>(test: Test, mode: Float, a: Sym<'b>, b: Sym<'b>) -> Sym<'b> {
    match test {
        Test::Lt => a.flt(b, mode),
        Test::Gt => b.flt(a, mode),
        Test::Le => a.fle(b, mode),
        Test::Ge => b.fle(a, mode),
        Test::Eq => a.feq(b, mode),
        Test::Lg => a.flg(b, mode),
        Test::Ordered => a.ford(b),
        Test::NotLt => a.flt(b, mode).not(),
        Test::NotGt => b.flt(a, mode).not(),
        Test::NotLe => a.fle(b, mode).not(),
        Test::NotGe => b.fle(a, mode).not(),
        Test::Ne => a.feq(b, mode).not(),
        Test::NotLg => a.flg(b, mode).not(),
        Test::Unordered => a.ford(b).not(),
        Test::Never | Test::Always | Test::Class => a.bool(test == Test::Always),
    }
}

/// For each sign, the bits of a class mask for zero, denormal, normal, infinity, signaling NaN and quiet NaN.
const POSITIVE: [u32; 6] = [6, 7, 8, 9, 0, 1];
const NEGATIVE: [u32; 6] = [5, 4, 3, 2, 0, 1];

fn class<'b>(ty: OperandType, a: Sym<'b>, classes: Sym<'b>) -> Sym<'b> {
    let layout = if ty == OperandType::F16 { FloatLayout::F16 } else { FloatLayout::of(a.ty()) };
    // The magnitude at which each class starts, and the end of the last.
    let infinity = layout.infinity();
    let starts = [0, 1, layout.smallest_normal(), infinity, infinity + 1, infinity | layout.quiet(), layout.sign()];
    let magnitude = layout.magnitude(a);
    let Some(known) = classes.bits() else {
        let bit_for = |bits: [u32; 6]| {
            (1..6).fold(a.b32(bits[0]), |bit, class| magnitude.ult(Bits(starts[class])).select(bit, bits[class]))
        };
        return classes.shr(layout.is_negative(a).select(bit_for(NEGATIVE), bit_for(POSITIVE))).bit(0);
    };
    // One range test for each run of neighboring classes.
    let is_among = |bits: [u32; 6]| {
        let wanted = |class: usize| bits.get(class).is_some_and(|bit| known >> bit & 1 != 0);
        let runs = (0..6).filter(|&class| wanted(class) && (class == 0 || !wanted(class - 1)));
        let tests =
            runs.map(|first| match (starts[first], starts[(first..6).find(|&end| !wanted(end)).unwrap_or(6)]) {
                (start, end) if end == start + 1 => magnitude.eq(Bits(start)),
                (0, end) => magnitude.ult(Bits(end)),
                (start, end) if end == layout.sign() => magnitude.sgt(Bits(start - 1)),
                (start, end) => magnitude.sub(Bits(start)).ult(Bits(end - start)),
            });
        tests.reduce(Word::or).unwrap_or(a.bool(false))
    };
    if POSITIVE.iter().zip(NEGATIVE).all(|(positive, negative)| known >> positive & 1 == known >> negative & 1) {
        return is_among(POSITIVE);
    }
    layout.is_negative(a).select(is_among(NEGATIVE), is_among(POSITIVE))
}
