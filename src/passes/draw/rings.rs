//! Moves the off-chip ring and the factor ring to the draw's temporary memory, where every hull group has a slot. The
//! guest's own rings hold only the few groups that run at once.
//!
//! An access goes to a ring if its place depends on the group's offset into that ring. Nothing has to be known of the
//! layout, since the offsets within a group's part stay as they are.

use hashbrown::HashMap;

use super::edit::Given;
use crate::analysis::{Analyses, Uniformity};
use crate::entity::Table;
use crate::geometry::layout::{HullSlot, OFFCHIP_BYTES};
use crate::guest::group::GroupWord;
use crate::ir::attr::{BufferAccess, BufferKind};
use crate::ir::buffer::{DATA, DESCRIPTOR, INDEX, SOFFSET};
use crate::ir::{Class, Function, Op, Value};
use crate::isa::v_sharp::SWIZZLE_ENABLE;
use crate::passes::lower::through_ring;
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
        // A swizzle would scatter the group's offset too, unless that is in `soffset`.
        let is_scattered = |shape: BufferShape| SWIZZLE_ENABLE.is_set(&shape.words());
        if accesses[value] != 0
            && of(&args[INDEX..SOFFSET]) != 0
            && !key.is_general()
            && shapes(function, value, plan, key).is_none_or(|shapes| shapes.into_iter().any(is_scattered))
        {
            let reason = "on Vulkan a ring's offset has to be in `soffset`, unless its V# is known to be linear";
            return Err(UnknownRingUse { pc, reason });
        }
    }

    let ring_of = |value: Value| accesses.get(value).copied().unwrap_or(0);
    // The results of each wide load, for the `extract`s that follow it.
    let mut tuples: HashMap<Value, [Value; 4]> = HashMap::new();
    function.rewrite(
        |function, value| ring_of(function.matches(value, Op::Extract).map_or(value, |[load]| load)) != 0,
        |site| {
            let b = site.builder;
            if site.op() == Op::Extract {
                return Some(b.sym(tuples[&site.arg(0).value][site.attr() as usize]));
            }
            let (word, size) = match ring_of(site.value) {
                OFFCHIP => (GroupWord::OffchipOffset, OFFCHIP_BYTES),
                _ => (GroupWord::FactorOffset, slot.factor_bytes()),
            };
            let shapes = shapes(&b.function(), site.value, plan, key).unwrap_or_default();
            let shape = shapes.first().copied().filter(|first| shapes.iter().all(|shape| shape == first));
            let results = through_ring(site, shape, b.group_word(word), size);
            tuples.insert(site.value, results.map(|result| result.value));
            Some(results[0])
        },
    );
    Ok(())
}

/// The shape of each V# that an access may have, if the key has them.
fn shapes(function: &Function, access: Value, plan: &ResourcePlan, key: &Key) -> Option<Vec<BufferShape>> {
    let descriptors = plan.candidates(function, function.arg(access, DESCRIPTOR.start));
    let shape =
        |&descriptor: &u32| Some(BufferShape(*key.part(&plan.descriptors[descriptor as usize])?.first_chunk()?));
    descriptors.iter().map(shape).collect::<Option<_>>().filter(|_| !descriptors.is_empty())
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
