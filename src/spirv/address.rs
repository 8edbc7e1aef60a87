//! What can be told about an address from the few instructions that compute it.

use smallvec::SmallVec;

use crate::ir::attr::{Access, Input};
use crate::ir::{Function, Op, Value};

/// The most instructions that one question looks at.
const MAX_STEPS: u32 = 48;

pub struct Inspector<'f> {
    function: &'f Function,
    steps: u32,
    /// The phis being proved aligned, each with the number of bits that its operands may assume.
    assumed: SmallVec<[(Value, u32); 4]>,
}

impl<'f> Inspector<'f> {
    fn new(function: &'f Function) -> Self {
        Self { function, steps: MAX_STEPS, assumed: SmallVec::new() }
    }

    /// Whether the value is surely a multiple of `size`, a power of two.
    pub fn is_aligned(function: &'f Function, value: Value, size: u32) -> bool {
        Self::new(function).ends_in_zeros(value, size.ilog2())
    }

    /// A number that a b32 does not exceed.
    pub fn maximum(function: &'f Function, value: Value) -> u32 {
        Self::new(function).bound(value)
    }

    fn step(&mut self) -> bool {
        self.steps = self.steps.saturating_sub(1);
        self.steps > 0
    }

    fn ends_in_zeros(&mut self, value: Value, bits: u32) -> bool {
        let function = self.function;
        if let Some(known) = function.bits(value) {
            return known.trailing_zeros() >= bits;
        }
        if bits == 0 || self.assumed.iter().any(|&(phi, assumed)| phi == value && assumed >= bits) {
            return true;
        }
        match (function.op(value), function.args(value)) {
            _ if !self.step() => false,
            (Op::Shl, &[a, count]) => {
                let count = function.bits(count).unwrap_or(0) as u32 % function.ty(value).bits();
                self.ends_in_zeros(a, bits.saturating_sub(count))
            }
            (Op::And | Op::Mul, &[a, b]) => self.ends_in_zeros(b, bits) || self.ends_in_zeros(a, bits),
            (Op::Add | Op::Sub | Op::Or | Op::Xor | Op::UMin | Op::UMax | Op::SMin | Op::SMax, &[a, b])
            | (Op::Select, &[_, a, b]) => self.ends_in_zeros(b, bits) && self.ends_in_zeros(a, bits),
            (Op::Lo | Op::Pack, args) => self.ends_in_zeros(args[0], bits),
            (Op::Phi, args) => {
                self.assumed.push((value, bits));
                let all = args.len() <= MAX_STEPS as usize && args.iter().all(|&arg| self.ends_in_zeros(arg, bits));
                self.assumed.pop();
                all
            }
            _ => false,
        }
    }

    fn bound(&mut self, value: Value) -> u32 {
        let function = self.function;
        if let Some(known) = function.bits(value) {
            return known as u32;
        }
        let (info, attr) = (&function.info, function.attr(value));
        let count = |count| function.bits(count).map(|count| count as u32 % 32);
        let bound = match (function.op(value), function.args(value)) {
            _ if !self.step() => None,
            (Op::Input, _) => match Input::from_attr(attr) {
                (Input::LaneId, _) => Some(info.wave.lanes() - 1),
                (Input::WaveIndex, _) => Some(info.waves() - 1),
                (Input::LocalId, axis @ (0 | 1)) => Some(info.group_size[axis as usize] - 1),
                _ => None,
            },
            (Op::Load, _) => 1u32.checked_shl(8 * Access::from_attr(attr).bytes).map(|limit| limit - 1),
            (Op::And | Op::UMin, &[a, b]) => Some(self.bound(b).min(self.bound(a))),
            (Op::Select, &[_, a, b]) => Some(self.bound(b).max(self.bound(a))),
            (Op::Add | Op::Or | Op::Xor, &[a, b]) => self.bound(b).checked_add(self.bound(a)),
            (Op::Mul, &[a, b]) => self.bound(b).checked_mul(self.bound(a)),
            (Op::Shl, &[a, by]) => count(by).and_then(|by| self.bound(a).checked_mul(1 << by)),
            (Op::Shr, &[a, by]) => Some(self.bound(a) >> count(by).unwrap_or(0)),
            _ => None,
        };
        bound.unwrap_or(u32::MAX)
    }
}
