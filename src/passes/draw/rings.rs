//! Moves the off-chip ring and the factor ring to the draw's temporary memory, where every hull group has a slot. The
//! guest's own rings hold only the few groups that run at once.
//!
//! An access goes to a ring if its place depends on the group's offset into that ring. Nothing has to be known of the
//! layout, since the offsets within a group's part stay as they are.

use super::edit::Given;
use crate::analysis::{Analyses, Uniformity};
use crate::entity::Table;
use crate::geometry::layout::{HullSlot, OFFCHIP_BYTES};
use crate::guest::group::GroupWord;
use crate::ir::attr::{BufferAccess, BufferKind, DrawBuffer};
use crate::ir::buffer::{DATA, DESCRIPTOR, INDEX, OFFSET, SOFFSET};
use crate::ir::{Class, Function, Op, Value, Word};
use crate::isa::v_sharp::{ADD_TID_ENABLE, FORMAT, NOT_A_BUFFER, STRIDE, SWIZZLE_ENABLE};
use crate::resources::key::BufferShape;
use crate::resources::{Key, ResourcePlan};

/// The buffer formats whose channels have 32 bits, by the number of channels less one. They convert nothing.
const DWORD_FORMATS: [std::ops::RangeInclusive<u32>; 4] = [20..=22, 62..=64, 72..=74, 75..=77];

/// A bit for each ring whose offset a value depends on.
type Rings = u8;
const OFFCHIP: Rings = 1;
const FACTORS: Rings = 2;

/// An instruction that uses a ring in a way that temporary memory cannot stand in for.
pub struct UnknownRingUse {
    pub pc: u32,
    pub reason: &'static str,
}

pub fn rings(
    function: &mut Function,
    analyses: &Analyses,
    (plan, key): (&ResourcePlan, &Key),
    slot: HullSlot,
) -> Result<(), UnknownRingUse> {
    let rings = dependences(function, &analyses.uniformity(function));
    let mut accesses = function.table(0);
    for value in function.values().filter(|&value| matches!(function.op(value).class(), Class::Read | Class::Effect)) {
        let args = function.args(value);
        let of = |args: &[Value]| args.iter().fold(0, |all, &arg| all | rings[arg]);
        let is_understood = match function.op(value) {
            op @ (Op::BufferLoad | Op::BufferStore) => {
                accesses[value] = of(&args[INDEX..=SOFFSET]);
                let data = if op == Op::BufferStore { &args[DATA..] } else { &[] };
                let is_one_ring =
                    accesses[value] != OFFCHIP | FACTORS && moves_bits(BufferAccess::from_attr(function.attr(value)));
                of(&args[..INDEX]) | of(data) == 0 && (accesses[value] == 0 || is_one_ring)
            }
            _ => of(args) == 0,
        };
        let pc = function.pc(value);
        if !is_understood {
            let reason = "it uses a ring's offset, and on Vulkan only a buffer load or store that converts nothing can";
            return Err(UnknownRingUse { pc, reason });
        }
        let descriptors = if accesses[value] == 0 { &[] } else { plan.candidates(function, args[DESCRIPTOR.start]) };
        let mut parts = descriptors.iter().filter_map(|&descriptor| key.part(&plan.descriptors[descriptor as usize]));
        let is_scalar = || BufferAccess::from_attr(function.attr(value)).kind == BufferKind::Scalar;
        if parts.any(|part| !is_linear(BufferShape([part[0], part[1]]), is_scalar())) {
            return Err(UnknownRingUse {
                pc,
                reason: "on Vulkan a ring's V# must be that of a linear buffer with records",
            });
        }
    }

    let ring_of = |value: Value| accesses.get(value).copied().unwrap_or(0);
    function.rewrite(
        |_, value| ring_of(value) != 0,
        |old| {
            let b = old.builder;
            let (word, size) = match ring_of(old.value) {
                OFFCHIP => (GroupWord::OffchipOffset, OFFCHIP_BYTES),
                _ => (GroupWord::FactorOffset, slot.factor_bytes()),
            };
            let bytes = BufferAccess::from_attr(old.attr()).bytes;
            let args = old.args();
            let mut address = args[OFFSET].add(args[SOFFSET]);
            if args[INDEX].bits() != Some(0) {
                address =
                    address.add(args[INDEX].mul(args[DESCRIPTOR][STRIDE.dword].field(STRIDE.shift, STRIDE.width)));
            }
            let address = address.and(!(bytes.min(4) - 1));
            // An access that strays from the group's part must not reach the draw's commands.
            let is_inside = address.sub(b.group_word(word)).ult((size + 1).saturating_sub(bytes));
            let mut operands = vec![args[0].and(is_inside).value, address.value];
            let op = if old.op() == Op::BufferLoad { Op::Load } else { Op::Store };
            if op == Op::Store {
                operands.extend(args[DATA..].iter().map(|data| data.value));
            }
            b.function_mut().redefine(old.value, op, DrawBuffer::Temporary.access(bytes).attr(), &operands);
            None
        },
    );
    Ok(())
}

/// Whether an access through such a V# goes to its index times the stride, plus its offsets.
fn is_linear(shape: BufferShape, is_scalar: bool) -> bool {
    let words = shape.words();
    let is_special = [SWIZZLE_ENABLE, ADD_TID_ENABLE, NOT_A_BUFFER].iter().any(|field| field.is_set(&words));
    !shape.has(BufferShape::EMPTY) && (is_scalar || FORMAT.is_set(&words) && !is_special)
}

/// Whether the access converts nothing.
fn moves_bits(access: BufferAccess) -> bool {
    match access.kind {
        BufferKind::Raw | BufferKind::Scalar => true,
        BufferKind::Typed => {
            !access.d16 && DWORD_FORMATS[(access.bytes as usize / 4).clamp(1, 4) - 1].contains(&access.format)
        }
        BufferKind::Formatted => false,
    }
}

fn dependences(function: &Function, uniformity: &Uniformity) -> Table<Value, Rings> {
    let mut rings = function.table(0);
    // Each sweep carries the dependences around one more back edge.
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for value in function.values().filter(|&value| function.op(value).is_pure()) {
            let args = function.args(value);
            // A write to a VGPR keeps its old value in the lanes outside EXEC, where that is only left over.
            let sources =
                if function.op(value) == Op::Select && !uniformity.is_uniform(args[0]) { &args[..2] } else { args };
            let found = match Given::of(function, value) {
                Some(Given::Word(GroupWord::OffchipOffset)) => OFFCHIP,
                Some(Given::Word(GroupWord::FactorOffset)) => FACTORS,
                _ => sources.iter().fold(0, |all, &arg| all | rings[arg]),
            };
            has_grown |= found != rings[value];
            rings[value] = found;
        }
    }
    rings
}
