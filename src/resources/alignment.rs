//! Proves that an address or an offset is a multiple of a small power of two, in bounded time.

use crate::ir::{Function, Op, Value};

/// How many instructions one question may look at.
const BUDGET: u32 = 24;

/// A power of two, at most `wanted`, that divides `value`.
pub fn alignment(function: &Function, value: Value, wanted: u32) -> u32 {
    1 << Search { function, enough: wanted.ilog2(), budget: BUDGET, phi: None }.zeros(value)
}

struct Search<'f> {
    function: &'f Function,
    /// How many zeros end the search.
    enough: u32,
    budget: u32,
    /// The innermost phi on the way here. It may be taken to be aligned, by induction.
    phi: Option<Value>,
}

impl Search<'_> {
    /// How many low bits are known to be zero.
    fn zeros(&mut self, value: Value) -> u32 {
        let function = self.function;
        let value = function.resolve(value);
        if let Some(bits) = function.bits(value) {
            return bits.trailing_zeros().min(self.enough);
        }
        if self.phi == Some(value) {
            return self.enough;
        }
        let Some(budget) = self.budget.checked_sub(1) else { return 0 };
        self.budget = budget;
        let zeros = match (function.op(value), function.args(value)) {
            (Op::Add | Op::Sub | Op::Or, args) | (Op::Select, [_, args @ ..]) => self.least(args),
            (Op::And, &[left, right]) => match self.zeros(right) {
                zeros if zeros == self.enough => zeros,
                zeros => zeros.max(self.zeros(left)),
            },
            (Op::Mul, &[left, right]) => self.zeros(right) + self.zeros(left),
            (Op::Shl, &[shifted, count]) => match function.bits(count).unwrap_or_default() as u32 % 32 {
                count if count >= self.enough => count,
                count => count + self.zeros(shifted),
            },
            (Op::Pack | Op::Lo, &[low, ..]) => self.zeros(low),
            (Op::Phi, args) => {
                let outer = self.phi.replace(value);
                let zeros = self.least(args);
                self.phi = outer;
                zeros
            }
            _ => 0,
        };
        zeros.min(self.enough)
    }

    fn least(&mut self, values: &[Value]) -> u32 {
        let mut least = self.enough;
        for &value in values {
            least = least.min(self.zeros(value));
            if least == 0 {
                break;
            }
        }
        least
    }
}
