//! Recognises a descriptor that is loaded from a table, at an offset that is known only as the shader runs.

use super::tables::{Spacing, TablePlace};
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

/// `index * stride + origin`, which may be taken from the first lane of a mask.
struct ScaledIndex {
    index: Value,
    first_of: Option<Value>,
    spacing: Spacing,
}

/// `look_through` may replace each value on the way.
fn split_offset(function: &Function, mut offset: Value, look_through: impl Fn(Value) -> Value) -> Option<ScaledIndex> {
    let mut origin = 0u32;
    let mut first_of = None;
    for _ in 0..MAX_STEPS {
        offset = look_through(offset);
        if let (Some([mask, source]), None) = (function.matches(offset, Op::ReadFirst), first_of) {
            (first_of, offset) = (Some(mask), source);
            continue;
        }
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
        return is_plain.then(|| ScaledIndex {
            index: look_through(operand),
            first_of,
            spacing: Spacing { stride, origin },
        });
    }
    None
}

/// What an offset seems to be made of, while masks and waterfall loops are not yet resolved. `index_of` has the last word.
#[derive(Clone, Copy)]
pub struct OffsetGuess {
    pub spacing: Spacing,
    pub last_index: u32,
    /// What the index comes from, and how far before the offset for its value 0 the table starts.
    source: Value,
    before: u32,
}

impl OffsetGuess {
    pub fn new(function: &Function, offset: Value) -> Self {
        let look_through = |mut value: Value| {
            for _ in 0..MAX_STEPS {
                if matches!(function.op(value), Op::ReadFirst | Op::Select) {
                    value = function.arg(value, 1);
                }
            }
            value
        };
        if let Some(ScaledIndex { index, spacing, .. }) = split_offset(function, offset, look_through) {
            let last_index = maximum(function, index);
            // An index that may be negative reaches what lies before the origin too.
            let origin = if spacing.may_wrap(last_index) { spacing.origin % spacing.stride } else { spacing.origin };
            let before = spacing.origin - origin;
            let last_index = last_index.saturating_add(before / spacing.stride);
            return Self { spacing: Spacing { origin, ..spacing }, last_index, source: index, before };
        }
        let whole = function.matches(offset, Op::And).filter(|&[_, mask]| function.bits(mask) == Some(0xffff_fffc));
        let source = look_through(whole.map_or(offset, |[operand, _]| operand));
        let stride = alignment(function, source, WIDEST_ALIGNMENT);
        Self {
            spacing: Spacing { stride, origin: 0 },
            last_index: maximum(function, source) / stride,
            source,
            before: 0,
        }
    }

    /// The spacing under which it seems to have the same index as another offset, if there is one.
    pub fn spacing_beside(self, other: Self) -> Option<Spacing> {
        let origin = (self.spacing.origin + self.before).checked_sub(other.before)?;
        let is_alike = (self.source, self.spacing.stride) == (other.source, other.spacing.stride);
        is_alike.then_some(Spacing { origin, ..self.spacing })
    }
}

/// `((value >> shift) + added) & kept`, with the value of a mask's first lane if there is a mask.
#[derive(PartialEq)]
pub struct TableIndex {
    pub value: Value,
    pub first_of: Option<Value>,
    pub shift: u32,
    pub added: u32,
    pub kept: u32,
}

/// The index that an offset has in a table. That of a table with a partner counts only if it is the partner's too.
pub fn index_of(function: &Function, offset: Value, place: &TablePlace) -> Option<TableIndex> {
    let Spacing { stride, origin } = place.spacing;
    if let Some(ScaledIndex { index: value, first_of, spacing }) = split_offset(function, offset, |value| value)
        && let Some(before) = spacing.origin.checked_sub(origin)
        && spacing.stride == stride
        && before.is_multiple_of(stride)
    {
        let may_wrap = spacing.may_wrap(maximum(function, value));
        // Scaling drops an index's high bits, which a program may use for flags.
        let kept = if may_wrap { u32::MAX >> stride.trailing_zeros() } else { u32::MAX };
        let may_start_earlier = may_wrap && origin >= stride && place.partner.is_none();
        return (!may_start_earlier).then_some(TableIndex { value, first_of, shift: 0, added: before / stride, kept });
    }
    let is_aligned = origin == 0 && stride.is_power_of_two() && alignment(function, offset, stride) == stride;
    is_aligned.then_some(TableIndex { value: offset, first_of: None, shift: stride.ilog2(), added: 0, kept: u32::MAX })
}
