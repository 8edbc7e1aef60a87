//! What the few instructions that compute a value tell of it: how it is aligned, and how large it can be. Each question
//! takes bounded time, and needs no table, so it can be asked of a function that is being built.

use smallvec::SmallVec;

use crate::ir::attr::{Access, Input};
use crate::ir::{Function, Op, Value};

/// The most instructions that one question looks at.
const MAX_STEPS: u32 = 48;

/// A power of two, at most `wanted`, that divides `value`.
pub fn alignment(function: &Function, value: Value, wanted: u32) -> u32 {
    1 << Search::new(function).zeros(value, wanted.ilog2())
}

/// A number that a b32 does not exceed.
pub fn maximum(function: &Function, value: Value) -> u32 {
    Search::new(function).maximum(value)
}

/// The greatest value of an `input`, if it has one.
pub fn input_maximum(function: &Function, attr: u32) -> Option<u32> {
    let info = &function.info;
    let [x, y, _] = info.group_size;
    match Input::from_attr(attr) {
        (Input::LaneId, _) => Some(info.wave.lanes() - 1),
        (Input::WaveIndex, _) => Some(info.waves() - 1),
        (Input::LocalId, 0) => Some(x - 1),
        (Input::LocalId, 1) => Some(y - 1),
        (Input::LocalId, _) => Some((info.waves() * info.wave.lanes() - 1) / (x * y)),
        _ => None,
    }
}

struct Search<'f> {
    function: &'f Function,
    steps: u32,
    /// The phis on the way here. By induction, each may be taken to be aligned.
    phis: SmallVec<[Value; 4]>,
}

impl<'f> Search<'f> {
    fn new(function: &'f Function) -> Self {
        Self { function, steps: MAX_STEPS, phis: SmallVec::new() }
    }

    fn step(&mut self) -> bool {
        self.steps = self.steps.saturating_sub(1);
        self.steps > 0
    }

    /// How many low bits are zero, as far as `enough`.
    fn zeros(&mut self, value: Value, enough: u32) -> u32 {
        let function = self.function;
        let value = function.resolve(value);
        if let Some(bits) = function.bits(value) {
            return bits.trailing_zeros().min(enough);
        }
        // No op that is followed here loses zeros, so a phi keeps those that it starts with and is stepped by.
        if enough == 0 || self.phis.contains(&value) {
            return enough;
        }
        match (function.op(value), function.args(value)) {
            _ if !self.step() => 0,
            (Op::Add | Op::Sub | Op::Or | Op::Xor | Op::UMin | Op::UMax | Op::SMin | Op::SMax, args)
            | (Op::Select, [_, args @ ..]) => self.fewest_zeros(args, enough),
            (Op::And, &[left, right]) => match self.zeros(right, enough) {
                zeros if zeros == enough => zeros,
                zeros => zeros.max(self.zeros(left, enough)),
            },
            (Op::Mul, &[left, right]) => {
                let zeros = self.zeros(right, enough);
                zeros + self.zeros(left, enough - zeros)
            }
            (Op::Shl, &[shifted, count]) => {
                let count = function.bits(count).unwrap_or_default() as u32 % function.ty(value).bits();
                count.min(enough) + self.zeros(shifted, enough.saturating_sub(count))
            }
            (Op::Pack | Op::Lo, &[low, ..]) => self.zeros(low, enough),
            (Op::Phi, args) if args.len() <= MAX_STEPS as usize => {
                self.phis.push(value);
                let zeros = self.fewest_zeros(args, enough);
                self.phis.pop();
                zeros
            }
            _ => 0,
        }
    }

    fn fewest_zeros(&mut self, values: &[Value], enough: u32) -> u32 {
        // A constant comes last, and may spare looking at the rest.
        values.iter().rev().fold(enough, |fewest, &value| self.zeros(value, fewest))
    }

    fn maximum(&mut self, value: Value) -> u32 {
        let function = self.function;
        if let Some(known) = function.bits(value) {
            return known as u32;
        }
        let count = |count| function.bits(count).map(|count| count as u32 % 32);
        let bound = match (function.op(value), function.args(value)) {
            _ if !self.step() => None,
            (Op::Input, _) => input_maximum(function, function.attr(value)),
            (Op::Load, _) => 1u32.checked_shl(8 * Access::from_attr(function.attr(value)).bytes).map(|limit| limit - 1),
            (Op::And | Op::UMin, &[a, b]) => Some(self.maximum(b).min(self.maximum(a))),
            (Op::Select, &[_, a, b]) => Some(self.maximum(b).max(self.maximum(a))),
            (Op::Add | Op::Or | Op::Xor, &[a, b]) => self.maximum(b).checked_add(self.maximum(a)),
            (Op::Sub, &[a, b]) => self.divisor_of_remainder(a, b).map(|divisor| divisor - 1),
            (Op::Mul, &[a, b]) => self.maximum(b).checked_mul(self.maximum(a)),
            (Op::Shl, &[a, by]) => count(by).and_then(|by| self.maximum(a).checked_mul(1 << by)),
            (Op::Shr, &[a, by]) => Some(self.maximum(a) >> count(by).unwrap_or(0)),
            _ => None,
        };
        bound.unwrap_or(u32::MAX)
    }

    /// `d`, if `dividend - multiple` is `dividend % d`. Compilers divide by a constant as `x * factor >> shift`. That is
    /// exact if `factor * d` is at least `1 << shift`, by so little that the excess times any `x` stays below that.
    fn divisor_of_remainder(&mut self, dividend: Value, multiple: Value) -> Option<u32> {
        let function = self.function;
        let [quotient, divisor] = function.matches(multiple, Op::Mul)?;
        let [high, shift] = function.matches(quotient, Op::Shr).unwrap_or([quotient, Function::ZERO]);
        let [_, factor] = function.matches(high, Op::MulHiU).filter(|&[number, _]| number == dividend)?;
        let (divisor, unit) = (function.bits(divisor)?, 1u128 << (32 + function.bits(shift)? % 32));
        let excess = u128::from(function.bits(factor)? * divisor).checked_sub(unit)?;
        (excess * u128::from(self.maximum(dividend)) < unit).then_some(divisor as u32)
    }
}
