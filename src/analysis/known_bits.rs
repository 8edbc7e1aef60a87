//! Sparse conditional constant propagation (Wegman and Zadeck, 1991), over single bits: which bits of each value
//! are the same in every lane and every run, and which edges can be taken.

use smallvec::SmallVec;

use super::Uses;
use super::value_range::input_maximum;
use crate::entity::Table;
use crate::ir::attr::Access;
use crate::ir::{Block, Function, Known, Op, Type, Value, Word};

/// The least and the greatest bit pattern that a value can have: bits of `min` are set, and bits outside `max` clear.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bits {
    pub min: u64,
    pub max: u64,
}

impl Bits {
    /// Of a value that has not been seen to be computed.
    const UNREACHED: Self = Self { min: u64::MAX, max: 0 };

    fn exactly(bits: u64) -> Self {
        Self { min: bits, max: bits }
    }

    fn up_to(limit: u64) -> Self {
        Self { min: 0, max: u64::MAX.checked_shr(limit.leading_zeros()).unwrap_or(0) }
    }

    fn either(self, other: Self) -> Self {
        Self { min: self.min & other.min, max: self.max | other.max }
    }

    fn decide(always: bool, never: bool) -> Self {
        Self { min: always.into(), max: (!never).into() }
    }

    fn map(self, monotonic: impl Fn(u64) -> u64) -> Self {
        Self { min: monotonic(self.min), max: monotonic(self.max) }
    }

    fn not(self) -> Self {
        Self { min: !self.max, max: !self.min }
    }

    /// A bit of the sum is known if it is known in both operands and the extreme sums have the same carry into it.
    fn add(self, other: Self, carry: u64) -> Self {
        let sum = |a: u64, b: u64| a.wrapping_add(b).wrapping_add(carry);
        let low = sum(self.min, other.min);
        let unknown = (low ^ sum(self.max, other.max)) | (self.min ^ self.max) | (other.min ^ other.max);
        Self { min: low & !unknown, max: low | unknown }
    }

    pub fn constant(self) -> Option<u64> {
        (self.min == self.max).then_some(self.min)
    }
}

pub struct KnownBits {
    bits: Table<Value, Bits>,
    reached: Table<Block, bool>,
}

impl KnownBits {
    pub fn new(function: &Function) -> Self {
        let mut this =
            Self { bits: function.table(Bits::UNREACHED), reached: Table::filled(function.blocks.len(), false) };
        function.constants().for_each(|(value, bits)| this.bits[value] = Bits::exactly(bits));
        // A sweep in order is final but for back edges.
        let mut work = Vec::new();
        for block in function.blocks.keys() {
            let data = &function.blocks[block];
            if block == Block(0) || data.preds.iter().any(|&pred| this.can_take(function, pred, block)) {
                this.reached[block] = true;
                data.phis
                    .iter()
                    .chain(&data.insts)
                    .for_each(|&value| this.bits[value] = this.evaluate(function, value));
                data.succs
                    .iter()
                    .filter(|&&succ| succ <= block)
                    .for_each(|&succ| work.extend(&function.blocks[succ].phis));
            }
        }
        if work.iter().any(|&phi| this.evaluate(function, phi) != this.bits[phi]) {
            this.settle(function, work);
        }
        this
    }

    fn settle(&mut self, function: &Function, start: Vec<Value>) {
        let uses = Uses::new(function);
        let mut changes = function.table(0u8);
        let mut work = std::collections::VecDeque::from(start);
        while let Some(value) = work.pop_front() {
            let block = function.block(value);
            if !self.reached[block] {
                continue;
            }
            if value == function.exit(block) {
                for &succ in &function.blocks[block].succs {
                    if self.can_take(function, block, succ) {
                        work.extend(&function.blocks[succ].phis);
                        if !std::mem::replace(&mut self.reached[succ], true) {
                            work.extend(&function.blocks[succ].insts);
                        }
                    }
                }
                continue;
            }
            let old = self.bits[value];
            let mut new = old.either(self.evaluate(function, value));
            if new == old {
                continue;
            }
            // A counter would lose one bit in each round, so a phi that keeps changing gives up its high bits.
            if function.op(value) == Op::Phi && old != Bits::UNREACHED {
                changes[value] = changes[value].saturating_add(1);
                if changes[value] > 1 {
                    let high = u64::MAX << (new.min ^ new.max).trailing_zeros() & function.ty(value).ones();
                    new = Bits { min: new.min & !high, max: new.max | high };
                }
            }
            self.bits[value] = new;
            work.extend(uses.of(value));
        }
    }

    /// Nothing is known of a value that was made after the analysis or is never computed.
    #[inline]
    pub fn of(&self, function: &Function, value: Value) -> Bits {
        let known = self.bits.get(value).copied().filter(|&bits| bits != Bits::UNREACHED);
        known
            .or_else(|| function.bits(value).map(Bits::exactly))
            .unwrap_or(Bits { min: 0, max: function.ty(value).ones() })
    }

    pub fn can_take(&self, function: &Function, from: Block, to: Block) -> bool {
        self.reached[from]
            && function.args(function.exit(from)).first().is_none_or(|&selector| {
                let bits = self.bits[selector];
                bits != Bits::UNREACHED && bits.constant().is_none_or(|bits| function.successor_for(from, bits) == to)
            })
    }

    fn evaluate(&self, function: &Function, value: Value) -> Bits {
        let (op, ty, args) = (function.op(value), function.ty(value), function.args(value));
        if op == Op::Phi {
            let block = function.block(value);
            let edges = args.iter().zip(&function.blocks[block].preds);
            let taken = edges.filter(|&(_, &pred)| self.can_take(function, pred, block));
            return taken.fold(Bits::UNREACHED, |all, (&arg, _)| all.either(self.bits[arg]));
        }
        let mut all_constant = true;
        for &arg in args {
            if self.bits[arg] == Bits::UNREACHED {
                return Bits::UNREACHED;
            }
            all_constant &= self.bits[arg].constant().is_some();
        }
        if all_constant && op.is_arithmetic() {
            let known = args.iter().map(|&arg| Known::new(function.ty(arg), self.bits[arg].min));
            return Bits::exactly(Known::emit(op, ty, function.attr(value), &known.collect::<SmallVec<[_; 3]>>()).bits);
        }
        self.transfer(function, value).unwrap_or(Bits { min: 0, max: u64::MAX }).map(|bits| bits & ty.ones())
    }

    #[inline]
    fn transfer(&self, function: &Function, value: Value) -> Option<Bits> {
        let arg = |index: usize| self.bits[function.arg(value, index)];
        let width = function.ty(value).bits();
        let count = || arg(1).constant().map(|count| count as u32 % width);
        let sign = || 1 << (function.ty(function.arg(value, 0)).bits() - 1);
        let below = |a: Bits, b: Bits| Bits::decide(a.max < b.min, a.min >= b.max);
        Some(match function.op(value) {
            Op::Select => match arg(0).constant() {
                Some(condition) => arg(if condition != 0 { 1 } else { 2 }),
                None => arg(1).either(arg(2)),
            },
            Op::And => Bits { min: arg(0).min & arg(1).min, max: arg(0).max & arg(1).max },
            Op::Or => Bits { min: arg(0).min | arg(1).min, max: arg(0).max | arg(1).max },
            Op::Xor => {
                let (a, b) = (arg(0), arg(1));
                Bits { min: a.min & !b.max | b.min & !a.max, max: a.max & !b.min | b.max & !a.min }
            }
            Op::Not => arg(0).not(),
            Op::Add => arg(0).add(arg(1), 0),
            Op::Sub => arg(0).add(arg(1).not(), 1),
            Op::Mul => {
                let zeros = arg(0).max.trailing_zeros() + arg(1).max.trailing_zeros();
                Bits::up_to(arg(0).max * arg(1).max).map(|bits| bits & u64::MAX.checked_shl(zeros).unwrap_or(0))
            }
            Op::MulHiU => Bits::up_to((arg(0).max * arg(1).max) >> 32),
            Op::Shl => count().map(|count| arg(0).map(|bits| bits << count))?,
            Op::Shr => count().map_or(Bits::up_to(arg(0).max), |count| arg(0).map(|bits| bits >> count)),
            Op::Sar => {
                let (unused, count) = (64 - width, count()?);
                arg(0).map(|bits| ((bits << unused) as i64 >> (unused + count)) as u64)
            }
            Op::UMin => {
                let limit = Bits::up_to(arg(0).max.min(arg(1).max)).max;
                arg(0).either(arg(1)).map(|bits| bits & limit)
            }
            Op::UMax | Op::SMin | Op::SMax | Op::WriteLane => arg(0).either(arg(1)),
            Op::Eq => Bits::decide(false, arg(0).min & !arg(1).max | arg(1).min & !arg(0).max != 0),
            Op::ULt => below(arg(0), arg(1)),
            Op::SLt if (arg(0).max | arg(1).max) & sign() == 0 => below(arg(0), arg(1)),
            Op::Carry => Bits::decide(false, (arg(0).max + arg(1).max) >> 32 == 0),
            Op::Pack => Bits { min: arg(0).min | arg(1).min << 32, max: arg(0).max | arg(1).max << 32 },
            Op::Hi => arg(0).map(|bits| bits >> 32),
            Op::Lo | Op::Any | Op::AnyLocal | Op::QuadAny | Op::QuadShuffle | Op::ReadLane | Op::Shuffle => arg(0),
            Op::ReadFirst => arg(1),
            Op::PopCount | Op::Clz | Op::Ctz => Bits::up_to(32),
            Op::FToHalf => Bits::up_to(0xffff),
            Op::Load if function.ty(value) == Type::B32 => {
                Bits::up_to((1 << (8 * Access::from_attr(function.attr(value)).bytes)) - 1)
            }
            Op::Input => Bits::up_to(input_maximum(function, function.attr(value))?.into()),
            _ => return None,
        })
    }
}
