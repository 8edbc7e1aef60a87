//! Recognises a descriptor that is loaded from a table, at an offset that is known only as the shader runs.

use super::tables::Spacing;
use crate::analysis::{alignment, maximum};
use crate::ir::attr::{Access, BufferAccess, BufferKind, Space};
use crate::ir::buffer::{DESCRIPTOR, OFFSET, SOFFSET};
use crate::ir::{Function, Op, Value};

/// How many instructions of an offset or an address are looked through.
const MAX_STEPS: usize = 8;
/// No stride is taken from an alignment above this.
const WIDEST_ALIGNMENT: u32 = 256;

/// What scalar loads count their offsets from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LoadBase {
    Pointer(Value),
    /// The first three words of a V#.
    Buffer([Value; 3]),
}

/// Dwords at `base + offset + displacement`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct IndexedLoad {
    pub base: LoadBase,
    pub offset: Value,
    pub displacement: u32,
}

impl IndexedLoad {
    /// Where a descriptor's words are loaded from, if they lie in a row there.
    pub fn of(function: &Function, words: &[Value]) -> Option<Self> {
        let first = Self::of_word(function, words[0])?;
        let follows = |(index, &word): (u32, &Value)| {
            Self::of_word(function, word) == Some(Self { displacement: first.displacement + 4 * index, ..first })
        };
        (0..).zip(words).all(follows).then_some(first)
    }

    fn of_word(function: &Function, word: Value) -> Option<Self> {
        let (load, dword) = match function.matches(word, Op::Extract) {
            Some([tuple]) => (tuple, function.attr(word)),
            None => (word, 0),
        };
        let (args, attr) = (function.args(load), function.attr(load));
        let (base, offset, displacement) = match function.op(load) {
            Op::Load => {
                let access = Access::from_attr(attr);
                let is_plain = access.space == Space::Global && access.scalar && !access.coherent;
                split_address(function, args[1]).filter(|_| is_plain)?
            }
            Op::BufferLoad => {
                let access = BufferAccess::from_attr(attr);
                let word = |index: usize| args[DESCRIPTOR.start + index];
                let low = function.matches(word(0), Op::Traced).map_or(word(0), |[low, _]| low);
                let displacement =
                    function.bits(args[OFFSET]).filter(|_| access.kind == BufferKind::Scalar && !access.coherent)?;
                let base = LoadBase::Buffer([low, word(1), word(2)]);
                match function.bits(args[SOFFSET]) {
                    Some(soffset) => (base, Function::ZERO, displacement + soffset),
                    None => (base, args[SOFFSET], displacement),
                }
            }
            _ => return None,
        };
        let displacement = i32::try_from(displacement).ok()? as u32 + 4 * dword;
        (args[0] == Function::TRUE).then_some(Self { base, offset, displacement })
    }
}

/// An address as a pointer, an offset of 32 bits and a constant. With no such offset, its table has one element.
fn split_address(function: &Function, mut address: Value) -> Option<(LoadBase, Value, u64)> {
    let mut displacement = 0u64;
    for _ in 0..MAX_STEPS {
        let Some([a, b]) = function.matches(address, Op::Add) else { break };
        let Some(bits) = function.bits(b) else {
            // A pointer may have a high half of zero too. It is then the operand that is older.
            let widened = |value| function.matches(value, Op::Pack).filter(|&[_, high]| high == Function::ZERO);
            let (pointer, [offset, _]) = widened(b).map(|it| (a, it)).or_else(|| widened(a).map(|it| (b, it)))?;
            return Some((LoadBase::Pointer(pointer), offset, displacement));
        };
        address = a;
        displacement = displacement.wrapping_add(bits);
    }
    Some((LoadBase::Pointer(address), Function::ZERO, displacement))
}

/// An offset as an index times a stride, and a constant. `look_through` may replace each value on the way.
fn split_offset(
    function: &Function,
    mut offset: Value,
    look_through: impl Fn(Value) -> Value,
) -> Option<(Value, Spacing)> {
    let mut origin = 0u32;
    for _ in 0..MAX_STEPS {
        offset = look_through(offset);
        let &[operand, constant] = function.args(offset) else { return None };
        let constant = function.bits(constant)? as u32;
        let stride = match function.op(offset) {
            Op::Mul => constant,
            Op::Shl => 1 << (constant % 32),
            // A scalar load clears the low bits of its offset, which the test below finds to be clear anyway.
            Op::And if constant == !3 => {
                offset = operand;
                continue;
            }
            Op::Add if constant.is_multiple_of(4) => {
                origin = origin.wrapping_add(constant);
                offset = operand;
                continue;
            }
            _ => return None,
        };
        let is_plain = stride != 0 && stride.is_multiple_of(4) && (stride | origin) >> 31 == 0;
        return is_plain.then_some((look_through(operand), Spacing { stride, origin }));
    }
    None
}

/// The spacing that an offset seems to have, and its greatest index. This is a guess, since masks and waterfall loops
/// are not yet resolved. `index_of` has the last word.
pub fn guess_spacing(function: &Function, offset: Value) -> (Spacing, u32) {
    let look_through = |mut value: Value| {
        for _ in 0..MAX_STEPS {
            if matches!(function.op(value), Op::ReadFirst | Op::Select) {
                value = function.arg(value, 1);
            }
        }
        value
    };
    if let Some((index, spacing)) = split_offset(function, offset, look_through) {
        let last = maximum(function, index);
        // An index that may be negative reaches what lies before the origin too.
        let origin = if spacing.may_wrap(last) { spacing.origin % spacing.stride } else { spacing.origin };
        return (Spacing { origin, ..spacing }, last);
    }
    let whole = function.matches(offset, Op::And).filter(|&[_, mask]| function.bits(mask) == Some(0xffff_fffc));
    let offset = look_through(whole.map_or(offset, |[operand, _]| operand));
    let stride = alignment(function, offset, WIDEST_ALIGNMENT);
    (Spacing { stride, origin: 0 }, maximum(function, offset) / stride)
}

/// `(value >> shift) + added`.
pub struct TableIndex {
    pub value: Value,
    pub shift: u32,
    pub added: u32,
}

/// The index that an offset has under this spacing.
pub fn index_of(function: &Function, offset: Value, spacing: Spacing) -> Option<TableIndex> {
    let Spacing { stride, origin } = spacing;
    let whole = TableIndex { value: offset, shift: stride.ilog2(), added: 0 };
    match split_offset(function, offset, |value| value) {
        Some((value, found)) if found == spacing && !found.may_wrap(maximum(function, value)) => {
            Some(TableIndex { value, shift: 0, added: 0 })
        }
        // A shift drops an index's high bits, which a program may use for flags.
        Some((value, found)) if found.stride == stride && found.origin % stride == origin => {
            Some(if stride.is_power_of_two() {
                whole
            } else {
                TableIndex { value, shift: 0, added: found.origin / stride }
            })
        }
        _ if origin == 0 && stride.is_power_of_two() && alignment(function, offset, stride) == stride => Some(whole),
        _ => None,
    }
}
