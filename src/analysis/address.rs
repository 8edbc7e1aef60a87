//! An address as a sum of multiples of values, modulo a power of two.
//!
//! Addresses whose low bits differ are different, so only the low dword is taken apart. That makes every step exact,
//! whatever wraps or is sign-extended on the way. `pack(%p, %q) + (pack(%group << 6 | %x, 0) << 2) + 8`, where `%x` is
//! below 64, becomes `%p + 256 × %group + 4 × %x + 8`.

use std::cell::OnceCell;
use std::rc::Rc;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::{Bounds, KnownBits, Uniformity, maximum};
use crate::ir::buffer::UNREACHED;
use crate::ir::{Block, Class, Function, Op, Type, Value};

/// How many instructions of one address are taken apart, and how deep two terms are compared.
const MAX_STEPS: u32 = 40;
const MAX_DEPTH: u32 = 12;

/// A mask that keeps fewer low bits than this tells more as a bound on its result than as a modulus.
const LEAST_MODULUS_BITS: u32 = 16;

/// A value in a sum. Terms that are computed alike from the same sources are equal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AddressTerm {
    pub value: Value,
    /// `value` is a loop's phi, and the term is some number of steps that it has taken: the same in all lanes.
    pub counts_steps: bool,
    /// The last block that defines one of its sources. Only a loop that starts there or earlier can change it.
    pub latest_source: Block,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sum {
    /// Sorted, each with a factor that is not 0.
    pub terms: SmallVec<[(AddressTerm, u32); 4]>,
    pub offset: u32,
    /// The sum has this many of the address's low bits.
    pub bits: u32,
}

impl Sum {
    pub fn factor(&self, term: AddressTerm) -> u32 {
        self.terms.iter().find(|&&(other, _)| other == term).map_or(0, |&(_, factor)| factor)
    }

    fn add(&mut self, term: AddressTerm, factor: u32) {
        match self.terms.iter_mut().find(|(other, _)| *other == term) {
            Some((_, total)) => *total = total.wrapping_add(factor),
            None => self.terms.push((term, factor)),
        }
    }
}

/// An op with its type, attribute and operands.
type Computation = (Op, Type, u32, SmallVec<[Value; 3]>);

pub struct Addresses<'f> {
    function: &'f Function,
    uniformity: Rc<Uniformity>,
    known: OnceCell<KnownBits>,
    /// The sorted loads whose memory the shader does not write, so that loading it again gives the same.
    constant_loads: Vec<Value>,
    terms: HashMap<Value, AddressTerm>,
    /// The first term that was computed in each way.
    computations: HashMap<Computation, AddressTerm>,
    steps: u32,
    /// The sum at the top of an offset in a storage buffer.
    buffer_offset: Option<Value>,
}

impl<'f> Addresses<'f> {
    pub fn new(function: &'f Function, uniformity: Rc<Uniformity>, constant_loads: Vec<Value>) -> Self {
        Self {
            function,
            uniformity,
            known: OnceCell::new(),
            constant_loads,
            terms: HashMap::new(),
            computations: HashMap::new(),
            steps: 0,
            buffer_offset: None,
        }
    }

    pub fn sum(&mut self, address: Value) -> Sum {
        self.steps = MAX_STEPS;
        self.buffer_offset = None;
        self.sum_of(address)
    }

    /// Like `sum`, for an offset in a storage buffer. An addition that is kept from wrapping is taken for a plain one:
    /// where the two differ, the offset is `UNREACHED`.
    pub fn buffer_sum(&mut self, address: Value) -> Sum {
        // The buffers of an array that is written are apart or start together, so the index does not matter.
        let address = self.function.matches(address, Op::Pack).map_or(address, |[offset, _]| offset);
        let is_rounding = |&[_, mask]: &[Value; 2]| matches!(self.function.bits(mask), Some(0xffff_fffc..));
        self.buffer_offset =
            Some(self.function.matches(address, Op::And).filter(is_rounding).map_or(address, |[sum, _]| sum));
        self.steps = MAX_STEPS;
        self.sum_of(address)
    }

    pub fn is_uniform(&self, term: AddressTerm) -> bool {
        term.counts_steps || self.uniformity.is_uniform(term.value)
    }

    /// The least and the greatest that the term's low dword can be.
    pub fn bounds(&self, term: AddressTerm) -> [u32; 2] {
        let Bounds { set, possible, .. } = self.known_bits(term.value);
        if term.counts_steps { [0, u32::MAX] } else { [set as u32, possible as u32] }
    }

    /// How many low bits of a multiple of the term are zero.
    pub fn zeros(&self, term: AddressTerm, factor: u32) -> u32 {
        let of_term = if term.counts_steps { 0 } else { self.known_bits(term.value).zeros().min(32) };
        factor.trailing_zeros() + of_term
    }

    /// How many low bits of the sum are those of its offset.
    pub fn fixed_bits(&self, sum: &Sum) -> u32 {
        sum.terms.iter().map(|&(term, factor)| self.zeros(term, factor)).fold(sum.bits, u32::min)
    }

    fn known_bits(&self, value: Value) -> Bounds {
        self.known.get_or_init(|| KnownBits::new(self.function)).of(self.function, value)
    }

    fn sum_of(&mut self, value: Value) -> Sum {
        let mut sum = Sum { terms: SmallVec::new(), offset: 0, bits: 32 };
        self.add(&mut sum, value, 1);
        sum.terms.retain(|(_, factor)| *factor != 0);
        sum.terms.sort_unstable();
        sum
    }

    /// Adds `factor` times the low dword of `value`.
    fn add(&mut self, sum: &mut Sum, value: Value, factor: u32) {
        if let Some(bits) = self.function.bits(value) {
            sum.offset = sum.offset.wrapping_add(factor.wrapping_mul(bits as u32));
        } else if self.add_parts(sum, value, factor).is_none() {
            sum.add(self.term(value, MAX_DEPTH), factor);
        }
    }

    /// Like `add`, if the value can be taken apart. Otherwise it adds nothing.
    fn add_parts(&mut self, sum: &mut Sum, value: Value, factor: u32) -> Option<()> {
        self.steps = self.steps.checked_sub(1)?;
        let function = self.function;
        let constant = |value: Value| function.bits(value).map(|bits| bits as u32);
        let width = function.ty(value).bits();
        match (function.op(value), function.args(value)) {
            (Op::Add, &[a, b]) if self.buffer_offset == Some(value) => {
                self.add(sum, unsaturated(function, a, b), factor);
                self.add(sum, unsaturated(function, b, a), factor);
            }
            (op @ (Op::Add | Op::Sub), &[a, b]) => {
                self.add(sum, a, factor);
                self.add(sum, b, if op == Op::Sub { factor.wrapping_neg() } else { factor });
            }
            // Where no bit is set in both, nothing carries.
            (Op::Or, &[a, b]) if self.known_bits(a).possible & self.known_bits(b).possible == 0 => {
                self.add(sum, a, factor);
                self.add(sum, b, factor);
            }
            (Op::Mul, &[a, b]) => self.add(sum, a, factor.wrapping_mul(constant(b)?)),
            (Op::Shl, &[a, count]) => self.add(sum, a, factor.unbounded_shl(constant(count)? % width)),
            (Op::Pack | Op::Lo, &[low, ..]) => self.add(sum, low, factor),
            (Op::And, &[a, mask]) => self.add_masked(sum, a, constant(mask)?, factor)?,
            (Op::Shr | Op::Sar, &[a, count]) => self.add_shifted_back(sum, a, constant(count)? % width, factor)?,
            (Op::Phi, &[_, _]) => self.add_induction(sum, value, factor)?,
            _ => return None,
        }
        Some(())
    }

    /// A mask may cut off high bits, which lowers the modulus, and low bits that only the offset has.
    fn add_masked(&mut self, sum: &mut Sum, value: Value, mask: u32, factor: u32) -> Option<()> {
        // The mask must be one run of ones, from bit `low` to just below bit `high`.
        let (low, high) = (mask.trailing_zeros(), 32 - mask.leading_zeros());
        if high < LEAST_MODULUS_BITS || mask.count_ones() != high - low {
            return None;
        }
        let inner = self.sum_of(value);
        if low > 0 && self.fixed_bits(&inner) < low {
            return None;
        }
        for &(term, times) in &inner.terms {
            sum.add(term, factor.wrapping_mul(times));
        }
        sum.offset = sum.offset.wrapping_add(factor.wrapping_mul(inner.offset >> low << low));
        sum.bits = sum.bits.min(high.min(inner.bits) + factor.trailing_zeros());
        Some(())
    }

    /// Compilers extend a number by moving it to the top and shifting it back, often by less, to scale it as well.
    fn add_shifted_back(&mut self, sum: &mut Sum, shifted: Value, count: u32, factor: u32) -> Option<()> {
        let function = self.function;
        let (number, lift) = match (function.op(shifted), function.args(shifted)) {
            (Op::Pack, &[Function::ZERO, high]) => (high, 32),
            (Op::Shl, &[number, lift]) if function.ty(shifted) == Type::B32 => (number, function.bits(lift)? % 32),
            _ => return None,
        };
        let scale = (lift as u32).checked_sub(count)?;
        let kept = function.ty(shifted).bits() - count;
        if kept < LEAST_MODULUS_BITS {
            return None;
        }
        self.add(sum, number, factor.unbounded_shl(scale));
        sum.bits = sum.bits.min(kept + factor.trailing_zeros());
        Some(())
    }

    /// A phi that each turn of its loop moves by a uniform step is its first value and some number of steps.
    fn add_induction(&mut self, sum: &mut Sum, phi: Value, factor: u32) -> Option<()> {
        let function = self.function;
        let header = function.block(phi);
        let back = function.blocks[header].preds.iter().position(|&pred| pred >= header)?;
        let [a, b] = function.matches(function.arg(phi, back), Op::Add)?;
        let step = match (a == phi, b == phi) {
            (true, _) => b,
            (_, true) => a,
            _ => return None,
        };
        // A uniform phi is a better term as it is, since its bounds may be known.
        if !self.uniformity.is_uniform(step) || self.uniformity.is_uniform(phi) {
            return None;
        }
        self.add(sum, function.arg(phi, 1 - back), factor);
        let unit = factor.unbounded_shl(self.known_bits(step).zeros());
        sum.add(AddressTerm { value: phi, counts_steps: true, latest_source: header }, unit);
        Some(())
    }

    /// The term that stands for `value`, and for every other value that is computed alike, as far as `depth` shows.
    fn term(&mut self, value: Value, depth: u32) -> AddressTerm {
        if let Some(&term) = self.terms.get(&value) {
            return term;
        }
        let function = self.function;
        let op = function.op(value);
        let mut term = AddressTerm { value, counts_steps: false, latest_source: function.block(value) };
        let repeats = op.is_arithmetic()
            || op == Op::Extract
            || op.class() == Class::Lane
            || (op == Op::Load && self.constant_loads.binary_search(&value).is_ok());
        if repeats && depth > 0 {
            let sources: SmallVec<[AddressTerm; 3]> =
                function.args(value).iter().map(|&arg| self.term(arg, depth - 1)).collect();
            term.latest_source = sources.iter().map(|source| source.latest_source).max().unwrap_or_default();
            let operands = sources.iter().map(|source| source.value).collect();
            term = *self.computations.entry((op, function.ty(value), function.attr(value), operands)).or_insert(term);
        }
        self.terms.insert(value, term);
        term
    }
}

/// `x`, if `summand` is `umin(x, room)`, and the sum of that room and `other` is `UNREACHED`.
fn unsaturated(function: &Function, summand: Value, other: Value) -> Value {
    let is_room = |room: Value| match (function.bits(room), function.matches(room, Op::And)) {
        (Some(room), _) => {
            let least = function.bits(other).unwrap_or(0);
            room + least >= UNREACHED.into() && room + u64::from(maximum(function, other)) <= u32::MAX.into()
        }
        (_, Some([rest, mask])) => {
            function.bits(mask).is_some_and(|mask| mask >= UNREACHED.into())
                && function.matches(rest, Op::Not) == Some([other])
        }
        _ => function.matches(room, Op::Not) == Some([other]),
    };
    match function.matches(summand, Op::UMin) {
        Some([unlimited, room]) if is_room(room) => unlimited,
        Some([room, unlimited]) if is_room(room) => unlimited,
        _ => summand,
    }
}
