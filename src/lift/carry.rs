//! Additions and subtractions that take a carry.
//!
//! Two that form a 64-bit operation become one b64 op, so that back ends see addresses whole.

use super::Lifter;
use crate::ir::{Op, Sym, Type, Word};
use crate::isa::{self, Operand, sgpr};

impl<'b> Lifter<'b> {
    /// `a + b + carry` or `a - b - carry`, as `op` says, and the carry out. The result is meant for `dst`.
    pub fn with_carry(&mut self, op: Op, dst: Operand, a: Sym<'b>, b: Sym<'b>, carry: Sym<'b>) -> (Sym<'b>, Sym<'b>) {
        let apply = |a: Sym<'b>, b| Sym::emit(op, a.ty(), 0, &[a, b]);
        // The carry may come straight from the same operation on two dwords, which are then the low halves.
        let carry_op = if op == Op::Add { Op::Carry } else { Op::ULt };
        if carry.op() == carry_op && carry.arg(0).ty() == Type::B32 {
            let (low_a, low_b) = (carry.arg(0), carry.arg(1));
            let low_dst = register_before(dst).filter(|&register| {
                let held = self.read(register, isa::OperandType::B32).value;
                self.b.function().matches(held, op) == Some([low_a.value, low_b.value])
            });
            // A borrow alone may be any unsigned comparison, so a subtraction counts only if the register before `dst`
            // holds the low half of the difference.
            if op == Op::Add || low_dst.is_some() {
                let score = |a, b| u8::from(belong_together(low_a, a)) + u8::from(belong_together(low_b, b));
                let (a, b) = if op == Op::Add && score(b, a) > score(a, b) { (b, a) } else { (a, b) };
                let (a, b) = (low_a.pack(a), low_b.pack(b));
                let result = apply(a, b);
                if let Some(register) = low_dst {
                    self.write(register, result.lo());
                }
                return (result.hi(), if op == Op::Add { result.ult(a) } else { a.ult(b) });
            }
        }
        // Otherwise it takes two steps, of which at most one carries.
        let partial = apply(a, b);
        let one = carry.to_b32();
        let result = apply(partial, one);
        (result, if op == Op::Add { partial.ult(a).or(result.ult(partial)) } else { a.ult(b).or(partial.ult(one)) })
    }
}

fn register_before(operand: Operand) -> Option<Operand> {
    match operand {
        Operand::Vgpr(number @ 1..) => Some(Operand::Vgpr(number - 1)),
        Operand::Sgpr(number @ 1..=sgpr::VCC_HI) => Some(Operand::Sgpr(number - 1)),
        _ => None,
    }
}

/// Whether two dwords look like the halves of one number. Either pairing of an addition's halves is right.
fn belong_together(low: Sym<'_>, high: Sym<'_>) -> bool {
    match (low.op(), high.op()) {
        (Op::Lo, Op::Hi) | (Op::Extract, Op::Extract) => low.arg(0).value == high.arg(0).value,
        (Op::Register, Op::Register) => low.attr() + 1 == high.attr(),
        (Op::Const, Op::Const) | (Op::Input, Op::Input) | (Op::Load, Op::Load) => true,
        (_, Op::Sar) => high.arg(0).value == low.value,
        _ => false,
    }
}
