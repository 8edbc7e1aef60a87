//! Computes in 32 bits the 64-bit sums and shifts whose high half nothing reads. Compilers use `v_mad_u64_u32` as a
//! 32-bit multiply-add.

use crate::ir::{Function, Op, OpSet, Sym, Type, Value, Word};

pub fn halves(function: &mut Function) {
    if !function.may_have(OpSet::of(&[Op::Lo])) {
        return;
    }
    let mut high_is_read = function.table(false);
    function.values().rev().for_each(|user| {
        // A user reads no high half if it is a `lo`, or if only its own low half is needed and that needs none.
        let reads_high = function.op(user) != Op::Lo && (high_is_read[user] || !has_own_low_half(function, user));
        for &arg in function.args(user) {
            high_is_read[arg] |= reads_high;
        }
    });
    function.rewrite(
        |function, value| {
            function
                .matches(value, Op::Lo)
                .is_some_and(|[whole]| high_is_read.get(whole) == Some(&false) && has_own_low_half(function, whole))
        },
        |low| {
            let whole = low.arg(0);
            let second = if whole.op() == Op::Shl { whole.arg(1) } else { whole.arg(1).lo() };
            Some(Sym::emit(whole.op(), Type::B32, 0, &[whole.arg(0).lo(), second]))
        },
    );
}

/// Whether it is a b64 whose low half depends on no operand's high half.
fn has_own_low_half(function: &Function, value: Value) -> bool {
    function.ty(value) == Type::B64
        && match function.op(value) {
            Op::Add | Op::Sub | Op::And | Op::Or | Op::Xor => true,
            Op::Shl => function.bits(function.arg(value, 1)).is_some_and(|count| count < 32),
            _ => false,
        }
}
