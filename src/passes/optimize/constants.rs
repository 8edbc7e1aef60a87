//! Applies `KnownBits`: replaces values whose bits are all known, and ops that cannot change a bit. `simplify` then
//! folds the branches that this decides.

use crate::analysis::KnownBits;
use crate::ir::{Function, Op, Value};

#[inline(never)]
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
        if let Some(same) = same {
            function.replace_all_uses(value, same);
        }
        same.is_none()
    });
    function.resolve_phis();
}

/// A value that `value` always equals, since its op has nothing to change.
#[inline]
fn unchanged_operand(function: &Function, known: &KnownBits, value: Value) -> Option<Value> {
    let (Op::Sar | Op::And | Op::Or | Op::UMin, &[a, b]) = (function.op(value), function.args(value)) else {
        return None;
    };
    let bounds = |value: Value| known.of(function, value);
    match function.op(value) {
        Op::Sar => {
            let [kept, _] = function.matches(a, Op::Shl).filter(|&[_, count]| count == b)?;
            bounds(kept).is_unchanged_by_sign_extension(function.ty(value), function.bits(b)?).then_some(kept)
        }
        op if bounds(a).is_unchanged_by(op, bounds(b)) => Some(a),
        op if bounds(b).is_unchanged_by(op, bounds(a)) => Some(b),
        _ => None,
    }
}
