//! Whether two accesses can touch the same bytes from different lanes of a wave, so that their order shows.
//!
//! For LDS and GDS the answer is "yes" unless it is proven otherwise. For guest memory nothing could be proven, since
//! any two pointers may be equal, so the answer is "yes" only where the code shows it: a coherent load, or accesses
//! through one pointer that are not each lane's own. Guest compilers put a fence between all others.

use std::hash::{BuildHasher, Hash, Hasher};

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::{KnownBits, Uniformity};
use crate::ir::attr::{Access, AtomicOp, Input, Space};
use crate::ir::image::{ImageAccess, ImageOperands};
use crate::ir::{Function, Op, Type, Value};

/// How deep an address is taken apart.
const MAX_DEPTH: u32 = 8;

type Terms = SmallVec<[(Value, i64); 3]>;

/// An address as a sum of multiples of values.
#[derive(Default)]
struct Sum {
    /// The b64 terms that are uniform.
    pointers: Terms,
    uniform: Terms,
    varying: Terms,
    offset: i64,
}

pub struct Overlap<'f> {
    function: &'f Function,
    uniformity: Uniformity,
    known: Option<KnownBits>,
    /// By address, and whether it is in LDS or GDS.
    sums: HashMap<(Value, bool), Sum>,
    /// The first pointer that was computed in each way. Two branches may each compute the same one.
    pointers: HashMap<u64, Value>,
}

impl<'f> Overlap<'f> {
    pub fn new(function: &'f Function) -> Self {
        let (sums, pointers) = Default::default();
        Self { function, uniformity: Uniformity::new(function), known: None, sums, pointers }
    }

    /// Accesses in different places need no order, unless one is a coherent load.
    pub fn place(&mut self, access: Value) -> (Space, u32, Option<Value>) {
        if let Some(operands) = image_operands(self.function, access) {
            return (Space::Global, u32::MAX, Some(image_identity(&operands)));
        }
        let Access { space, binding, .. } = Access::from_attr(self.function.attr(access));
        if space != Space::Global {
            return (space, binding, None);
        }
        self.prepare(access);
        (
            space,
            binding,
            self.sums[&(self.function.arg(access, 1), false)].pointers.first().map(|&(pointer, _)| pointer),
        )
    }

    fn prepare(&mut self, access: Value) {
        let address = self.function.arg(access, 1);
        let on_chip = matches!(Access::from_attr(self.function.attr(access)).space, Space::Lds | Space::Gds);
        if !self.sums.contains_key(&(address, on_chip)) {
            let mut sum = Sum::default();
            self.expand(&mut sum, address, 1, !on_chip, MAX_DEPTH);
            for (pointer, _) in &mut sum.pointers {
                let mut hasher = self.pointers.hasher().build_hasher();
                hash_computation(self.function, *pointer, MAX_DEPTH, &mut hasher);
                *pointer = *self.pointers.entry(hasher.finish()).or_insert(*pointer);
            }
            [&mut sum.pointers, &mut sum.uniform, &mut sum.varying].into_iter().for_each(|terms| terms.sort_unstable());
            self.sums.insert((address, on_chip), sum);
        }
    }

    /// `second` runs after `first`; in a later iteration of a loop if `carried`. Both are loads, stores or atomics.
    /// `is_read` says whether an atomic's result is used.
    pub fn needs_order(&mut self, first: Value, second: Value, carried: bool, is_read: impl Fn(Value) -> bool) -> bool {
        let function = self.function;
        let [(first_op, a), (second_op, b)] = [first, second].map(|access| as_plain(function, access));
        let ops = (first_op, second_op);
        let on_chip = matches!(a.space, Space::Lds | Space::Gds);
        if ops == (Op::Load, Op::Load) || a.space == Space::Scratch || b.space == Space::Scratch {
            return false;
        }
        if ops == (Op::Atomic, Op::Atomic) && !is_read(first) && !is_read(second) && commute(a, b) {
            return false;
        }
        if !on_chip && !matches!(b.space, Space::Lds | Space::Gds) {
            // One lane makes a scalar write, and may not overtake a scalar load in the others.
            let is_scalar =
                |access| !function.op(access).is_image() && self.uniformity.is_uniform(function.arg(access, 1));
            let overtakes = ops.0 == Op::Load && a.coherent && is_scalar(first) && is_scalar(second);
            if overtakes || (ops.1 == Op::Load && b.coherent) {
                return true;
            }
        }
        match [first, second].map(|access| image_operands(function, access)) {
            [None, None] if (a.space, a.binding) == (b.space, b.binding) => {}
            [Some(x), Some(y)] if image_identity(&x) == image_identity(&y) => {
                let is_shared = x.coordinates.iter().all(|&coordinate| self.uniformity.is_uniform(coordinate));
                return match (x.coordinates, x.level) == (y.coordinates, y.level) {
                    true => is_shared || ops.0 == Op::Atomic || ops.1 == Op::Atomic,
                    false => ops != (Op::Store, Op::Store),
                };
            }
            _ => return false,
        }
        let addresses = [first, second].map(|access| function.arg(access, 1));
        [first, second].into_iter().for_each(|access| self.prepare(access));
        let [x, y] = addresses.map(|address| &self.sums[&(address, on_chip)]);
        let distance = y.offset.wrapping_sub(x.offset);
        let span =
            i128::from(distance).saturating_add(b.bytes.into()).max(a.bytes.into()) - i128::from(distance.min(0));
        let apart = distance >= i64::from(a.bytes) || distance <= -i64::from(b.bytes);
        if on_chip {
            let known = self.known.get_or_insert_with(|| KnownBits::new(function));
            let disjoint = match (range(function, known, x, a.bytes), range(function, known, y, b.bytes)) {
                (Some(x), Some(y)) => x.end <= y.start || y.end <= x.start,
                _ => false,
            };
            let same_base = x.uniform == y.uniform && (!carried || x.uniform.is_empty());
            return !(disjoint || (same_base && x.varying == y.varying && is_own_slot(function, &x.varying, span)));
        }
        if x.pointers != y.pointers {
            return false;
        }
        if x.varying != y.varying {
            return ops != (Op::Store, Op::Store);
        }
        let stride = x.varying.iter().map(|&(_, factor)| i128::from(factor).abs()).min().unwrap_or(0);
        match stride {
            _ if x.uniform != y.uniform => false,
            0 => !apart,
            _ if distance == 0 => ops.0 == Op::Atomic || ops.1 == Op::Atomic,
            // Some other lane of the wave is that far away.
            _ => {
                let nearest = -i128::from(distance).div_euclid(stride);
                let reach = i128::from(function.info.wave.lanes());
                (nearest - 2..=nearest + 1).filter(|lanes| (1..reach).contains(&lanes.abs())).any(|lanes| {
                    (1 - i128::from(b.bytes)..a.bytes.into()).contains(&(i128::from(distance) + lanes * stride))
                })
            }
        }
    }

    /// Adds `factor` times `value`. With `loosely`, 32-bit sums are taken not to wrap, and alignment to change nothing.
    fn expand(&self, sum: &mut Sum, value: Value, factor: i64, loosely: bool, depth: u32) {
        let function = self.function;
        let signed = |value: Value| {
            function
                .bits(value)
                .map(|bits| if function.ty(value) == Type::B32 { i64::from(bits as i32) } else { bits as i64 })
        };
        if let Some(constant) = signed(value) {
            sum.offset = sum.offset.wrapping_add(constant.wrapping_mul(factor));
            return;
        }
        let is_extension = |high: Value| high == Function::ZERO || function.op(high) == Op::Sar;
        let parts: SmallVec<[(Value, i64); 2]> = match (function.op(value), function.args(value)) {
            _ if depth == 0 => SmallVec::new(),
            (Op::Add, &[a, b]) => [(a, 1), (b, 1)].into(),
            (Op::Sub, &[a, b]) => [(a, 1), (b, -1)].into(),
            (Op::Shl, &[a, b]) => {
                signed(b).filter(|count| (0..32).contains(count)).map(|count| (a, 1 << count)).into_iter().collect()
            }
            (Op::Mul, &[a, b]) => signed(b).map(|times| (a, times)).into_iter().collect(),
            (Op::Pack, &[low, high]) if is_extension(high) => std::iter::once((low, 1)).collect(),
            (Op::And, &[a, b]) if loosely && matches!(signed(b), Some(-2 | -4 | -8)) => {
                std::iter::once((a, 1)).collect()
            }
            _ => SmallVec::new(),
        };
        for &(part, times) in &parts {
            self.expand(sum, part, factor.wrapping_mul(times), loosely, depth - 1);
        }
        if parts.is_empty() {
            let terms = match (self.uniformity.is_uniform(value), function.ty(value)) {
                (true, Type::B64) => &mut sum.pointers,
                (true, _) => &mut sum.uniform,
                (false, _) => &mut sum.varying,
            };
            match terms.iter_mut().find(|(term, _)| *term == value) {
                Some((_, total)) => *total = total.wrapping_add(factor),
                None => terms.push((value, factor)),
            }
        }
    }
}

/// Values that are computed alike from the same sources hash alike.
fn hash_computation(function: &Function, value: Value, depth: u32, hasher: &mut impl Hasher) {
    let op = function.op(value);
    if depth == 0 || !op.is_arithmetic() {
        return value.hash(hasher);
    }
    (op, function.attr(value)).hash(hasher);
    function.args(value).iter().for_each(|&arg| hash_computation(function, arg, depth - 1, hasher));
}

/// The op and the attribute of an access; for an image op, those of the access to guest memory that it is most like.
pub fn as_plain(function: &Function, access: Value) -> (Op, Access) {
    let op = match function.op(access) {
        Op::ImageRead => Op::Load,
        Op::ImageStore => Op::Store,
        Op::ImageAtomic => Op::Atomic,
        op => return (op, Access::from_attr(function.attr(access))),
    };
    let ImageAccess { atomic, coherent, wide, .. } = ImageAccess::from_attr(function.attr(access));
    (op, Access { atomic, coherent, ..Access::new(Space::Global, if wide { 8 } else { 4 }) })
}

fn image_operands(function: &Function, access: Value) -> Option<ImageOperands<Value>> {
    let (attr, args) = (function.attr(access), function.args(access).iter().copied());
    function.op(access).is_image().then(|| ImageOperands::parse(ImageAccess::from_attr(attr), Function::ZERO, args))
}

/// The T#'s first word, or its index if it is bound and so has none.
fn image_identity(operands: &ImageOperands<Value>) -> Value {
    if operands.image[0] == Function::ZERO { operands.binding[1] } else { operands.image[0] }
}

/// Whether the order of two atomics changes nothing but their results.
fn commute(a: Access, b: Access) -> bool {
    use AtomicOp::*;
    (a.atomic, a.bytes) == (b.atomic, b.bytes)
        && matches!(a.atomic, Add | Sub | SMin | UMin | SMax | UMax | And | Or | Xor)
}

/// The bytes that a 32-bit address can reach, unless it can wrap.
fn range(function: &Function, known: &KnownBits, sum: &Sum, bytes: u32) -> Option<std::ops::Range<i128>> {
    let (mut start, mut end) = (i128::from(sum.offset), i128::from(sum.offset) + i128::from(bytes));
    for &(term, factor) in sum.uniform.iter().chain(&sum.varying) {
        let bits = known.of(function, term);
        let [a, b] = [bits.min, bits.max].map(|bound| i128::from(bound) * i128::from(factor));
        (start, end) = (start + a.min(b), end + a.max(b));
    }
    (start >= 0 && end <= 1 << 32).then_some(start..end)
}

/// Whether the terms give each lane of a wave `bytes` of its own.
fn is_own_slot(function: &Function, terms: &Terms, bytes: i128) -> bool {
    let info = &function.info;
    let factor = |input: Input, index: u32| {
        let is_input = |term: Value| function.op(term) == Op::Input && function.attr(term) == input.attr(index);
        terms
            .iter()
            .find(|&&(term, _)| is_input(term))
            .map(|&(_, factor)| i128::from(factor))
            .filter(|&factor| factor < 1 << 20)
    };
    if terms.len() == 1 && factor(Input::LaneId, 0).is_some_and(|stride| stride >= bytes) {
        return true;
    }
    let (mut used, mut needed) = (0, bytes);
    for (axis, size) in (0..).zip(info.group_size).filter(|&(_, size)| size > 1) {
        let Some(stride) = factor(Input::LocalId, axis).filter(|&stride| stride >= needed) else { return false };
        (used, needed) = (used + 1, stride * i128::from(size));
    }
    used == terms.len() && info.threads().is_multiple_of(info.wave.lanes())
}
