//! Applies `KnownBits`: replaces values whose bits are all known, and ops that cannot change a bit. `simplify` then
//! folds the branches that this decides.

use crate::analysis::KnownBits;
use crate::ir::{Function, Op, Value};

pub fn constants(function: &mut Function) {
    let known = KnownBits::new(function);
    function.retain(|function, value| {
        function.resolve_args(value);
        let ty = function.ty(value);
        if ty.bits() == 0 || !function.op(value).is_pure() {
            return true;
        }
        let constant = known.of(function, value).constant().map(|bits| function.constant(ty, bits));
        let same = constant.or_else(|| unchanged_operand(function, &known, value));
        same.inspect(|&same| function.replace_all_uses(value, same)).is_none()
    });
    function.resolve_phis();
}

fn unchanged_operand(function: &Function, known: &KnownBits, value: Value) -> Option<Value> {
    let &[a, b] = function.args(value) else { return None };
    let bits = |value: Value| known.of(function, value);
    let keeps = |kept: Value, other: Value| match function.op(value) {
        Op::And => bits(kept).max & !bits(other).min == 0,
        Op::Or => bits(other).max & !bits(kept).min == 0,
        Op::UMin => bits(kept).max <= bits(other).min,
        _ => false,
    };
    match function.op(value) {
        // Sign extension from a bit that is clear.
        Op::Sar => {
            let [kept, count] = function.matches(a, Op::Shl)?;
            let fits = |count: u64| bits(kept).max >> (function.ty(value).bits() - 1 - count as u32) == 0;
            (count == b && function.bits(b).is_some_and(|count| count < 32 && fits(count))).then_some(kept)
        }
        _ => [(a, b), (b, a)].into_iter().find(|&(kept, other)| keeps(kept, other)).map(|(kept, _)| kept),
    }
}
