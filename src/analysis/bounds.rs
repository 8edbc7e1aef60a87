//! What is known of a value's bits and of its size, and what each op does to that.
//!
//! `KnownBits` applies this to a whole function, `value_range` to the few instructions behind one value, and the x86
//! back end to the terms that it makes. Bounds checks are dropped on its word, so it must never exclude a result that
//! `eval` can give.

use crate::ir::attr::{Access, Input};
use crate::ir::{Function, Info, Op, Type, Value};

/// A set of unsigned numbers. `set` has no bit that `possible` lacks, and `set <= max <= possible`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    /// The bits that every number has. No number is less than this.
    pub set: u64,
    /// The bits that some number may have.
    pub possible: u64,
    /// No number is greater than this.
    pub max: u64,
}

/// All ones up to the highest bit that is set.
#[inline]
fn smear(bits: u64) -> u64 {
    u64::MAX.unbounded_shr(bits.leading_zeros())
}

impl Bounds {
    /// The one exception to the invariants: no number at all. Its union with any bounds is those bounds.
    pub const EMPTY: Self = Self { set: u64::MAX, possible: 0, max: 0 };

    /// Lets the bits and the maximum tighten each other.
    #[inline]
    pub fn new(set: u64, possible: u64, max: u64) -> Self {
        let possible = possible & smear(max);
        Self { set, possible, max: max.min(possible) }
    }

    #[inline]
    pub fn from_bits(set: u64, possible: u64) -> Self {
        Self { set, possible, max: possible }
    }

    #[inline]
    pub fn exactly(bits: u64) -> Self {
        Self::from_bits(bits, bits)
    }

    #[inline]
    pub fn any(ty: Type) -> Self {
        Self::from_bits(0, ty.ones())
    }

    #[inline]
    pub fn up_to(max: u64) -> Self {
        Self { set: 0, possible: smear(max), max }
    }

    /// The numbers of a type whose low `zeros` bits are clear.
    #[inline]
    pub fn aligned(ty: Type, zeros: u32) -> Self {
        Self::from_bits(0, ty.ones() & u64::MAX.unbounded_shl(zeros))
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.set > self.possible
    }

    #[inline]
    pub fn constant(self) -> Option<u64> {
        (self.set == self.possible).then_some(self.set)
    }

    /// How many low bits are clear in every number.
    #[inline]
    pub fn zeros(self) -> u32 {
        self.possible.trailing_zeros()
    }

    /// The bounds of a value that is within either.
    #[inline]
    pub fn union(self, other: Self) -> Self {
        Self { set: self.set & other.set, possible: self.possible | other.possible, max: self.max.max(other.max) }
    }

    /// The bounds of a value that is within both.
    #[inline]
    pub fn intersection(self, other: Self) -> Self {
        Self::new(self.set | other.set, self.possible & other.possible, self.max.min(other.max))
    }

    /// Whether `op` of this and `other` always gives this operand back.
    #[inline]
    pub fn is_unchanged_by(self, op: Op, other: Self) -> bool {
        match op {
            Op::And => self.possible & !other.set == 0,
            Op::Or => other.possible & !self.set == 0,
            Op::UMin => self.max <= other.set,
            _ => false,
        }
    }

    /// Whether `shl` and then `sar`, both by `count`, always give this operand back, since the bit that they extend
    /// and all above it are clear.
    pub fn is_unchanged_by_sign_extension(self, ty: Type, count: u64) -> bool {
        self.max <= ty.ones() >> 1 >> (count % u64::from(ty.bits()))
    }

    /// The bounds of a value that is not computed by arithmetic, from its op and attribute alone.
    #[inline]
    pub fn of_source(function: &Function, value: Value) -> Self {
        let (ty, attr) = (function.ty(value), function.attr(value));
        let max = match function.op(value) {
            Op::Load if ty == Type::B32 => Some(u32::MAX >> (32 - 8 * Access::from_attr(attr).bytes.clamp(1, 4))),
            Op::Input => input_maximum(&function.info, attr),
            _ => None,
        };
        max.map_or(Self::any(ty), |max| Self::up_to(max.into()))
    }

    /// The bounds of the result of an arithmetic op, which has type `ty`. `first_ty` is the type of its first operand.
    ///
    /// `operand` is asked only for the operands that matter, once for each, and for the later ones first.
    #[inline(always)]
    pub fn of_op(op: Op, ty: Type, first_ty: Type, mut operand: impl FnMut(usize) -> Self) -> Self {
        // The rules compute with 64 bits, and let `max` saturate where the op would wrap.
        let wide =
            match op {
                Op::Select => match operand(0).constant() {
                    Some(0) => return operand(2),
                    Some(_) => return operand(1),
                    None => return operand(2).union(operand(1)),
                },
                Op::And => binary(operand, Self::and),
                Op::Or => binary(operand, Self::or),
                Op::Xor => binary(operand, Self::xor),
                Op::Not => operand(0).not(),
                Op::Add => binary(operand, Self::add),
                Op::Sub => binary(operand, Self::sub),
                Op::Mul => binary(operand, Self::mul),
                Op::MulHiU => binary(operand, |a, b| Self::up_to(a.max.saturating_mul(b.max) >> 32)),
                Op::Shl => binary(operand, |a, count| a.shl(count.shift_count(ty))),
                Op::Shr => binary(operand, |a, count| a.shr(count.shift_count(ty))),
                Op::Sar => binary(operand, |a, count| a.sar(count.shift_count(ty), ty)),
                Op::UMin => binary(operand, |a, b| Self { max: a.max.min(b.max), ..a.union(b) }),
                Op::UMax | Op::SMin | Op::SMax => binary(operand, Self::union),
                Op::Eq => binary(operand, |a, b| Self::truth(false, a.excludes(b) || b.excludes(a))),
                Op::ULt => binary(operand, Self::below),
                Op::SLt => binary(operand, |a, b| {
                    if a.union(b).is_non_negative(first_ty) { a.below(b) } else { Self::any(Type::Bool) }
                }),
                Op::Carry => binary(operand, |a, b| Self::truth(false, a.max.saturating_add(b.max) >> 32 == 0)),
                Op::Pack => binary(operand, |low, high| low.or(high.shl(Some(32)))),
                Op::Lo => operand(0),
                Op::Hi => operand(0).shr(Some(32)),
                Op::PopCount | Op::Clz | Op::Ctz => return Self::up_to(32),
                Op::FToHalf => return Self::up_to(0xffff),
                _ => return Self::any(ty),
            };
        // A maximum that does not fit the type exceeds every possible number, so `new` discards it.
        Self::new(wide.set & ty.ones(), wide.possible & ty.ones(), wide.max)
    }

    #[inline]
    fn truth(always: bool, never: bool) -> Self {
        Self::from_bits(always.into(), (!never).into())
    }

    #[inline]
    fn is_non_negative(self, ty: Type) -> bool {
        self.max <= ty.ones() >> 1
    }

    /// Whether every number here has a bit that none of `other` has, or is greater than all of them.
    #[inline]
    fn excludes(self, other: Self) -> bool {
        self.set & !other.possible != 0 || self.set > other.max
    }

    #[inline]
    fn below(self, other: Self) -> Self {
        Self::truth(self.max < other.set, self.set >= other.max)
    }

    #[inline]
    fn not(self) -> Self {
        Self::from_bits(!self.possible, !self.set)
    }

    #[inline]
    fn and(self, other: Self) -> Self {
        Self { set: self.set & other.set, possible: self.possible & other.possible, max: self.max.min(other.max) }
    }

    /// Like `xor`, it is a sum that drops its carries, so it is no greater than the sum.
    #[inline]
    fn or(self, other: Self) -> Self {
        let max = self.max.saturating_add(other.max);
        Self { set: self.set | other.set, possible: self.possible | other.possible, max }
    }

    #[inline]
    fn xor(self, other: Self) -> Self {
        Self {
            set: self.set & !other.possible | other.set & !self.possible,
            possible: self.possible & !other.set | other.possible & !self.set,
            max: self.max.saturating_add(other.max),
        }
    }

    /// A bit of a sum is known if it is known in both operands and the extreme sums have the same carry into it.
    #[inline]
    fn bits_of_sum(self, other: Self, carry: u64) -> Self {
        let least = self.set.wrapping_add(other.set).wrapping_add(carry);
        let greatest = self.possible.wrapping_add(other.possible).wrapping_add(carry);
        let unknown = (least ^ greatest) | (self.set ^ self.possible) | (other.set ^ other.possible);
        Self::from_bits(least & !unknown, least | unknown)
    }

    #[inline]
    fn add(self, other: Self) -> Self {
        Self { max: self.max.saturating_add(other.max), ..self.bits_of_sum(other, 0) }
    }

    #[inline]
    fn sub(self, other: Self) -> Self {
        let may_wrap = self.set < other.max;
        Self { max: if may_wrap { u64::MAX } else { self.max - other.set }, ..self.bits_of_sum(other.not(), 1) }
    }

    #[inline]
    fn mul(self, other: Self) -> Self {
        Self { max: self.max.saturating_mul(other.max), ..Self::aligned(Type::B64, self.zeros() + other.zeros()) }
    }

    #[inline]
    fn shift_count(self, shifted: Type) -> Option<u32> {
        self.constant().map(|count| count as u32 & (shifted.bits() - 1))
    }

    #[inline]
    fn shl(self, count: Option<u32>) -> Self {
        let Some(count) = count else { return Self::aligned(Type::B64, self.zeros()) };
        Self { set: self.set << count, possible: self.possible << count, max: self.max.saturating_mul(1 << count) }
    }

    #[inline]
    fn shr(self, count: Option<u32>) -> Self {
        let Some(count) = count else { return Self::up_to(self.max) };
        Self { set: self.set >> count, possible: self.possible >> count, max: self.max >> count }
    }

    #[inline]
    fn sar(self, count: Option<u32>, ty: Type) -> Self {
        if self.is_non_negative(ty) {
            return self.shr(count);
        }
        let Some(count) = count else { return Self::any(ty) };
        // What is known of the sign bit is known of its copies.
        let unused = 64 - ty.bits();
        let shift = |bits: u64| ((bits << unused) as i64 >> (unused + count)) as u64;
        Self::from_bits(shift(self.set), shift(self.possible))
    }
}

#[inline(always)]
fn binary(mut operand: impl FnMut(usize) -> Bounds, rule: impl FnOnce(Bounds, Bounds) -> Bounds) -> Bounds {
    let second = operand(1);
    rule(operand(0), second)
}

/// The greatest value of an `input`, if it has one.
fn input_maximum(info: &Info, attr: u32) -> Option<u32> {
    let [x, y, _] = info.group_size;
    match Input::from_attr(attr) {
        (Input::LaneId, _) => Some(info.wave.lanes() - 1),
        (Input::WaveIndex, _) => Some(info.waves() - 1),
        (Input::LocalId, 0) => Some(x - 1),
        (Input::LocalId, 1) => Some(y - 1),
        // The lanes that fill up the last wave count on, past the workgroup's depth.
        (Input::LocalId, _) => Some((info.waves() * info.wave.lanes() - 1) / (x * y)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::ir::{Known, Word};

    /// Numbers of all sizes and alignments, many of them close to where an op wraps or changes sign.
    fn random_number(random: &mut Rng, ty: Type) -> u64 {
        let bits = match random.u32(..5) {
            0 => random.u64(..70),
            1 => (1u64 << random.u32(..ty.bits())).wrapping_add(random.u64(..5)).wrapping_sub(2),
            2 => !random.u64(..70),
            3 => random.u64(..) >> random.u32(..64) << random.u32(..8),
            _ => random.u64(..),
        };
        bits & ty.ones()
    }

    /// A few numbers, and bounds that hold them. Half of the bounds are as tight as can be.
    fn random_operand(random: &mut Rng, ty: Type) -> (Vec<u64>, Bounds) {
        let mut numbers = vec![random_number(random, ty)];
        for _ in 0..random.u32(..3) {
            let near = (numbers[0] ^ random.u64(..8) << random.u32(..ty.bits())) & ty.ones();
            numbers.push(if random.bool() { near } else { random_number(random, ty) });
        }
        let mut bounds = numbers.iter().fold(Bounds::EMPTY, |all, &number| all.union(Bounds::exactly(number)));
        if random.bool() {
            bounds = bounds.union(Bounds::exactly(random_number(random, ty)));
        }
        (numbers, bounds)
    }

    fn holds(bounds: Bounds, number: u64) -> bool {
        let is_well_formed = bounds.max <= bounds.possible;
        is_well_formed && bounds.set & !number == 0 && number & !bounds.possible == 0 && number <= bounds.max
    }

    #[test]
    fn no_result_is_outside_its_bounds() {
        let mut random = Rng::with_seed(1);
        for &op in Op::ALL.iter().filter(|op| op.is_arithmetic()) {
            for (types, ty) in op.typings() {
                // Most float ops claim nothing, and are slow to evaluate.
                let mut asked = false;
                let claim = Bounds::of_op(op, ty, types[0], |index| {
                    asked = true;
                    Bounds::any(types[index])
                });
                let rounds = if asked || claim != Bounds::any(ty) { 20_000 } else { 20 };
                for _ in 0..rounds {
                    let operands: Vec<_> = types.iter().map(|&ty| random_operand(&mut random, ty)).collect();
                    let bounds = Bounds::of_op(op, ty, types[0], |index| operands[index].1);
                    assert!(bounds.possible <= ty.ones(), "{op:?} of {operands:x?}: {bounds:x?}");
                    for _ in 0..4 {
                        let args: Vec<Known> = (types.iter().zip(&operands))
                            .map(|(&ty, (numbers, _))| Known::new(ty, numbers[random.usize(..numbers.len())]))
                            .collect();
                        let result = Known::emit(op, ty, 0, &args).bits;
                        assert!(holds(bounds, result), "{op:?} of {args:x?} from {operands:x?}: {bounds:x?}");
                        if args.len() == 2 && operands[0].1.is_unchanged_by(op, operands[1].1) {
                            assert_eq!(result, args[0].bits, "{op:?} of {operands:x?}");
                        }
                    }
                }
            }
        }
    }

    #[test]
    fn a_sign_extension_that_is_said_to_change_nothing_changes_nothing() {
        let mut random = Rng::with_seed(2);
        for ty in [Type::B32, Type::B64] {
            for _ in 0..20_000 {
                let (number, count) = (Known::new(ty, random_number(&mut random, ty)), random.u32(..70));
                let is_unchanged = number.shl(count).sar(count).bits == number.bits;
                let is_negative = number.bits > ty.ones() >> 1;
                let claim = Bounds::up_to(number.bits).is_unchanged_by_sign_extension(ty, count.into());
                assert_eq!(claim, is_unchanged && !is_negative, "{number:x?} by {count}");
            }
        }
    }

    #[test]
    fn an_address_keeps_its_alignment_and_its_maximum() {
        let apply = |op, operands: [Bounds; 2]| Bounds::of_op(op, Type::B32, Type::B32, |index| operands[index]);
        let scaled = apply(Op::Mul, [Bounds::up_to(99), Bounds::exactly(12)]);
        let address = apply(Op::Add, [scaled, Bounds::exactly(8)]);
        assert_eq!((address.zeros(), address.max), (2, 99 * 12 + 8));
    }
}
