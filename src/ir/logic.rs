//! The identities of `and`, `or`, `xor`, `not` and `select` that need no more than one instruction to give the result.
//! They hold for bools and, bit by bit, for integers. Whoever folds logic asks here, and a test tries every case.

use super::{Function, Op, Type, Value};

/// What a logic op comes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Folded<V> {
    /// The immediate with all bits set, or with none.
    Filled(bool),
    Same(V),
    Not(V),
}

/// `filled` tells whether an operand is an immediate with all bits set or with none, and `negated` of which value it is
/// the `not`.
#[inline(always)]
pub fn fold_logic<V: Copy + PartialEq>(
    op: Op,
    args: &[V],
    filled: impl Fn(V) -> Option<bool>,
    negated: impl Fn(V) -> Option<V>,
) -> Option<Folded<V>> {
    let not = |value: V| match (filled(value), negated(value)) {
        (Some(truth), _) => Some(Folded::Filled(!truth)),
        (_, inner) => inner.map(Folded::Same),
    };
    match (op, args) {
        (Op::Not, &[a]) => not(a),
        (Op::Select, &[_, a, b]) if a == b => Some(Folded::Same(a)),
        (Op::Select, &[condition, a, b]) => filled(condition).map(|holds| Folded::Same(if holds { a } else { b })),
        (Op::And | Op::Or, &[a, b]) => {
            // One true operand decides an `or`, and one false operand an `and`. The opposite changes nothing.
            let deciding = op == Op::Or;
            match (filled(a), filled(b)) {
                (Some(truth), _) if truth == deciding => Some(Folded::Filled(deciding)),
                (_, Some(truth)) if truth == deciding => Some(Folded::Filled(deciding)),
                (Some(_), _) => Some(Folded::Same(b)),
                (_, Some(_)) => Some(Folded::Same(a)),
                _ if a == b => Some(Folded::Same(a)),
                _ if negated(a) == Some(b) || negated(b) == Some(a) => Some(Folded::Filled(deciding)),
                _ => None,
            }
        }
        (Op::Xor, &[a, b]) => match (filled(a), filled(b)) {
            (Some(false), _) => Some(Folded::Same(b)),
            (_, Some(false)) => Some(Folded::Same(a)),
            (Some(true), _) => not(b).or(Some(Folded::Not(b))),
            (_, Some(true)) => not(a).or(Some(Folded::Not(a))),
            _ => (a == b).then_some(Folded::Filled(false)),
        },
        _ => None,
    }
}

impl Type {
    /// Whether these are all of the type's bits, or none, if they are either.
    #[inline]
    pub fn filled(self, bits: u64) -> Option<bool> {
        (bits == 0 || bits == self.ones()).then_some(bits != 0)
    }

    /// All of the type's bits, or none.
    #[inline]
    pub fn fill(self, truth: bool) -> u64 {
        if truth { self.ones() } else { 0 }
    }
}

impl Function {
    #[inline(always)]
    pub fn fold_logic(&self, op: Op, args: &[Value]) -> Option<Folded<Value>> {
        let filled = |value| self.ty(value).filled(self.bits(value)?);
        fold_logic(op, args, filled, |value| self.matches(value, Op::Not).map(|[inner]| inner))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Known, Word};

    /// Everything that `fold_logic` can tell apart in three operands.
    #[derive(Debug, Clone, Copy, PartialEq)]
    enum Formula {
        Immediate(bool),
        /// One of three variables, under so many `not`s.
        Variable(u32, u32),
    }

    fn fold(op: Op, args: &[Formula]) -> Option<Folded<Formula>> {
        let filled = |formula| if let Formula::Immediate(truth) = formula { Some(truth) } else { None };
        let negated = |formula| match formula {
            Formula::Variable(index, nots @ 1..) => Some(Formula::Variable(index, nots - 1)),
            _ => None,
        };
        fold_logic(op, args, filled, negated)
    }

    /// The ops treat all bits alike, so what holds for one bit holds for any width.
    #[test]
    fn every_fold_agrees_with_the_truth_table() {
        let mut formulas = vec![Formula::Immediate(false), Formula::Immediate(true)];
        formulas.extend((0..9).map(|index| Formula::Variable(index / 3, index % 3)));
        for (op, arity) in [(Op::Not, 1), (Op::And, 2), (Op::Or, 2), (Op::Xor, 2), (Op::Select, 3)] {
            for choice in 0..formulas.len().pow(arity) {
                let pick = |place| formulas[choice / formulas.len().pow(place) % formulas.len()];
                let args: Vec<Formula> = (0..arity).map(pick).collect();
                let Some(folded) = fold(op, &args) else {
                    let deciding = if op == Op::Select { &args[..1] } else { &args[..] };
                    assert!(deciding.iter().all(|arg| matches!(arg, Formula::Variable(..))), "{op:?} {args:?}");
                    continue;
                };
                for row in 0..8u32 {
                    let truth = |formula| match formula {
                        Formula::Immediate(truth) => truth,
                        Formula::Variable(index, nots) => (row >> index ^ nots) & 1 == 1,
                    };
                    let known: Vec<Known> = args.iter().map(|&arg| Known::new(Type::Bool, truth(arg).into())).collect();
                    let result = match folded {
                        Folded::Filled(truth) => truth,
                        Folded::Same(formula) => truth(formula),
                        Folded::Not(formula) => !truth(formula),
                    };
                    assert_eq!(u64::from(result), Known::emit(op, Type::Bool, 0, &known).bits, "{op:?} {args:?}");
                }
            }
        }
    }

    #[test]
    fn repeated_and_opposite_operands_fold() {
        let [x, not_x, y] = [Formula::Variable(0, 0), Formula::Variable(0, 1), Formula::Variable(1, 0)];
        assert_eq!(fold(Op::And, &[x, not_x]), Some(Folded::Filled(false)));
        assert_eq!(fold(Op::Or, &[not_x, x]), Some(Folded::Filled(true)));
        assert_eq!(fold(Op::Xor, &[x, x]), Some(Folded::Filled(false)));
        assert_eq!(fold(Op::Not, &[not_x]), Some(Folded::Same(x)));
        assert_eq!(fold(Op::Select, &[y, x, x]), Some(Folded::Same(x)));
    }
}
