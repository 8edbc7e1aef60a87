//! What one launch lets a dword be, in the lanes that use it.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

use crate::ir::Op;

/// The values that only running tells, but that a vertex fetch's index may be a sum of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Term {
    Vertex,
    Instance,
    BaseVertex,
    BaseInstance,
}

impl Term {
    pub const ALL: [Self; 4] = [Self::Vertex, Self::Instance, Self::BaseVertex, Self::BaseInstance];

    /// Its bit in a set of them.
    pub const fn bit(self) -> u32 {
        1 << self as u32
    }
}

/// A number, plus each [`Term`] times its factor. All of it wraps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sum {
    pub number: u32,
    pub factors: [u32; 4],
}

impl Sum {
    fn plus(self, other: Self) -> Self {
        let factors = from_fn(|term| self.factors[term].wrapping_add(other.factors[term]));
        Self { number: self.number.wrapping_add(other.number), factors }
    }

    fn times(self, factor: u32) -> Self {
        Self { number: self.number.wrapping_mul(factor), factors: self.factors.map(|own| own.wrapping_mul(factor)) }
    }

    /// The set of its terms, if it has each at most once.
    pub fn terms(self) -> Option<u32> {
        let [a, b, c, d] = self.factors;
        (a | b | c | d <= 1).then_some(a | b << 1 | c << 2 | d << 3)
    }
}

/// The bounds of a dword, and the sum that it is, if it is one.
///
/// The draw's counts narrow only the bounds. The sum never depends on them, so that a key does not either.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    pub least: u32,
    pub greatest: u32,
    pub sum: Option<Sum>,
}

/// The ops on two spans that [`Span::combine`] knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Rule {
    Add,
    Sub,
    Mul,
    MulHigh,
    Shl,
    Shr,
    And,
    Or,
    Xor,
    Min,
    Max,
    /// The first, where it is known to be below the second.
    Below,
    /// A lane's bit of the two words.
    LaneBit,
    /// One of the two.
    Either,
}

impl Rule {
    /// The rule for an op on dwords or bools.
    pub fn of(op: Op) -> Option<Self> {
        Some(match op {
            Op::Add => Self::Add,
            Op::Sub => Self::Sub,
            Op::Mul => Self::Mul,
            Op::MulHiU => Self::MulHigh,
            Op::Shl => Self::Shl,
            Op::Shr => Self::Shr,
            Op::And => Self::And,
            Op::Or => Self::Or,
            Op::Xor => Self::Xor,
            Op::UMin => Self::Min,
            Op::UMax => Self::Max,
            _ => return None,
        })
    }
}

impl Span {
    pub const ANY: Self = Self::between(0, u32::MAX);

    pub const fn between(least: u32, greatest: u32) -> Self {
        Self { least, greatest, sum: None }
    }

    pub const fn exactly(number: u32) -> Self {
        Self { least: number, greatest: number, sum: Some(Sum { number, factors: [0; 4] }) }
    }

    pub fn of_term(term: Term, [least, greatest]: [u32; 2]) -> Self {
        let factors = Term::ALL.map(|other| u32::from(other == term));
        Self { least, greatest, sum: Some(Sum { number: 0, factors }) }
    }

    /// Its value, if that is the same whatever the draw's counts are.
    #[inline]
    pub fn number(self) -> Option<u32> {
        self.sum.filter(|sum| sum.factors == [0; 4]).map(|sum| sum.number)
    }

    /// The low dwords of all numbers from one to another. They have bounds only if all have wrapped equally often.
    fn wrapped(least: u64, greatest: u64) -> Self {
        if least >> 32 == greatest >> 32 { Self::between(least as u32, greatest as u32) } else { Self::ANY }
    }

    fn with_sum(self, sum: Option<Sum>) -> Self {
        let span = Self { sum, ..self };
        span.number().map_or(span, Self::exactly)
    }

    #[inline]
    pub fn select(self, yes: Self, no: Self) -> Self {
        match self.number() {
            Some(0) => no,
            Some(_) => yes,
            None => yes.combine(Rule::Either, no),
        }
    }

    pub fn combine(self, rule: Rule, other: Self) -> Self {
        let [least, greatest, other_least, other_greatest] =
            [self.least, self.greatest, other.least, other.greatest].map(u64::from);
        let sums = self.sum.zip(other.sum);
        match rule {
            Rule::Add => {
                Self::wrapped(least + other_least, greatest + other_greatest).with_sum(sums.map(|(a, b)| a.plus(b)))
            }
            Rule::Sub => Self::wrapped(least.wrapping_sub(other_greatest), greatest.wrapping_sub(other_least))
                .with_sum(sums.map(|(a, b)| a.plus(b.times(u32::MAX)))),
            Rule::Mul => {
                let sum = match (self.number(), other.number()) {
                    (Some(0), _) | (_, Some(0)) => return Self::exactly(0),
                    (Some(factor), _) => other.sum.map(|sum| sum.times(factor)),
                    (_, Some(factor)) => self.sum.map(|sum| sum.times(factor)),
                    _ => None,
                };
                Self::wrapped(least * other_least, greatest * other_greatest).with_sum(sum)
            }
            Rule::MulHigh => Self::wrapped((least * other_least) >> 32, (greatest * other_greatest) >> 32),
            Rule::Shl => {
                other.number().map_or(Self::ANY, |count| self.combine(Rule::Mul, Self::exactly(1 << (count % 32))))
            }
            Rule::Shr => match (self.number(), other.number().map(|count| count % 32)) {
                (_, Some(0)) => self,
                (Some(number), Some(count)) => Self::exactly(number >> count),
                (None, Some(count)) => Self::between(self.least >> count, self.greatest >> count),
                (_, None) => Self::between(0, self.greatest),
            },
            Rule::And | Rule::Or | Rule::Xor if self.number().is_some() => other.bitwise(rule, self),
            Rule::And | Rule::Or | Rule::Xor => self.bitwise(rule, other),
            Rule::Min => Self::between(self.least.min(other.least), self.greatest.min(other.greatest)),
            Rule::Max => Self::between(self.least.max(other.least), self.greatest.max(other.greatest)),
            Rule::Below if self.number().is_some() => self,
            Rule::Below => {
                let greatest = self.greatest.min(other.greatest.saturating_sub(1));
                Self { least: self.least.min(greatest), greatest, sum: self.sum }
            }
            Rule::LaneBit => match (self.number(), other.number()) {
                (Some(0), Some(0)) => Self::exactly(0),
                (Some(u32::MAX), Some(u32::MAX)) => Self::exactly(1),
                _ => Self::between(0, 1),
            },
            Rule::Either => Self {
                least: self.least.min(other.least),
                greatest: self.greatest.max(other.greatest),
                sum: self.sum.filter(|_| self.sum == other.sum),
            },
        }
    }

    /// If only one of the two is a number, that is `mask`.
    fn bitwise(self, rule: Rule, mask: Self) -> Self {
        let ones_up_to = |greatest: u32| u32::MAX.checked_shr(greatest.leading_zeros()).unwrap_or(0);
        match (rule, self.number(), mask.number()) {
            (Rule::And, Some(a), Some(b)) => Self::exactly(a & b),
            (Rule::Or, Some(a), Some(b)) => Self::exactly(a | b),
            (Rule::Xor, Some(a), Some(b)) => Self::exactly(a ^ b),
            (Rule::And, _, Some(0)) => mask,
            (Rule::And, _, Some(u32::MAX)) | (Rule::Or | Rule::Xor, _, Some(0)) => self,
            // A multiplication of 24 bits has such a mask, which takes nothing from a small number.
            (Rule::And, _, Some(bits)) if ones_up_to(self.greatest) & !bits == 0 => Self { sum: None, ..self },
            (Rule::And, ..) => Self::between(0, self.greatest.min(mask.greatest)),
            _ => {
                let least = if rule == Rule::Or { self.least.max(mask.least) } else { 0 };
                let greatest = self.greatest.saturating_add(mask.greatest);
                Self::between(least, greatest.min(ones_up_to(self.greatest | mask.greatest)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::ir::{Known, Type, Word};

    fn random_number(random: &mut Rng) -> u32 {
        match random.u32(..5) {
            0 => random.u32(..3),
            1 => random.u32(..300),
            2 => (1u32 << random.u32(..32)).wrapping_sub(random.u32(..2)),
            3 => !random.u32(..3),
            _ => random.u32(..),
        }
    }

    #[test]
    fn a_span_holds_what_the_ops_compute() {
        let mut random = Rng::with_seed(1);
        let ops: Vec<_> = Op::ALL.iter().filter_map(|&op| Some((op, Rule::of(op)?))).collect();
        for _ in 0..10_000 {
            let terms = Term::ALL.map(|_| random_number(&mut random));
            let mut values = Vec::new();
            for (term, value) in Term::ALL.into_iter().zip(terms) {
                let bounds = [value.saturating_sub(random.u32(..9)), value.saturating_add(random.u32(..9))];
                let number = random_number(&mut random);
                values.extend([(value, Span::of_term(term, bounds)), (number, Span::exactly(number))]);
            }
            for _ in 0..12 {
                let [(a, of_a), (b, of_b)] = [(); 2].map(|()| values[random.usize(..values.len())]);
                let (op, rule) = ops[random.usize(..ops.len())];
                let operands = [a, b].map(|bits| Known::new(Type::B32, bits.into()));
                let (value, span) = match random.u32(..8) {
                    0 => (a, of_a.combine(Rule::Either, of_b)),
                    1 if a < b => (a, of_a.combine(Rule::Below, of_b)),
                    _ => (Known::emit(op, Type::B32, 0, &operands).bits as u32, of_a.combine(rule, of_b)),
                };
                assert!((span.least..=span.greatest).contains(&value), "{rule:?} of {of_a:?} and {of_b:?}");
                if let Some(Sum { number, factors }) = span.sum {
                    let products = factors.iter().zip(terms).map(|(factor, term)| factor.wrapping_mul(term));
                    assert_eq!(products.fold(number, u32::wrapping_add), value, "{rule:?} of {of_a:?} and {of_b:?}");
                }
                values.push((value, span));
            }
        }
    }
}
