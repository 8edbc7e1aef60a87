//! Finds the index in an array of descriptors that an offset in the guest's table stands for. That takes a proof, which
//! can be had only once masks and waterfall loops are resolved. Until then an access has an `array_index` in its place.

use crate::analysis::maximum;
use crate::ir::attr::{Access, Input, Space};
use crate::ir::{Function, Op, OpSet, Sym, Type, Value, Word};
use crate::resources::indexing::{TableIndex, index_of};
use crate::resources::tables::{ArrayExtent, DescriptorTable, TableBase, TableTail};
use crate::resources::{Key, ResourcePlan};

/// How many instructions are looked at to show that a whole dispatch or draw has one index.
const MAX_STEPS: u32 = 32;

pub const ARRAY_NOTE: &str = "A table of descriptors does not change between resolving and the shader's end. Unless \
    faults are reported, an index past the end of its memory finds a null descriptor.";

/// Replaces each `array_index`. Says whether all were proved: if not, the function is of no use.
pub fn array_indices(function: &mut Function, plan: &ResourcePlan, key: &Key) -> bool {
    let mut are_proved = true;
    if !function.may_have(OpSet::of(&[Op::ArrayIndex])) {
        return are_proved;
    }
    function.rewrite(
        |function, value| function.op(value) == Op::ArrayIndex,
        |site| {
            let table = &plan.tables[site.attr() as usize];
            let (extent, _) = table.array(key.words())?;
            let Some(index) = proved_index(site.arg(0), table, extent) else {
                are_proved = false;
                return None;
            };
            if may_vary(index) {
                let binding = plan.buffer_array(site.attr());
                site.builder.function_mut().memory.buffers[binding as usize].index_varies = true;
            }
            Some(clamped(index, site.arg(1).bits()? as u32))
        },
    );
    are_proved
}

/// The guest's index for an offset in a table, if it is shown to have one that resolving has covered.
pub fn proved_index<'b>(offset: Sym<'b>, table: &DescriptorTable, extent: ArrayExtent) -> Option<Sym<'b>> {
    let b = offset.builder;
    let TableIndex { value, first_of, shift, added, kept } = index_of(&b.function(), offset.value, &table.place)?;
    let mut index = b.sym(value);
    if shift != 0 {
        index = index.shr(shift);
    }
    if added != 0 {
        index = index.add(added);
    }
    if kept != u32::MAX {
        index = index.and(kept);
    }
    let known = match extent.tail {
        TableTail::Known => extent.length,
        TableTail::Unread(first) | TableTail::Cut(first) => first,
    };
    if let Some(mask) = first_of {
        let greatest = maximum(&b.function(), index.value);
        index = Sym::emit(Op::ReadFirst, Type::B32, 0, &[b.sym(mask), index]);
        // That changes nothing, but lets the bound be seen.
        if greatest < known {
            index = index.umin(greatest);
        }
    }
    // Resolving may have read only as far as the index seemed to go.
    (!matches!(extent.tail, TableTail::Unread(_)) || is_below(index, known)).then_some(index)
}

/// Records a fault in the lanes of `mask` whose index may find a descriptor from `cut` on, where resolving has stopped.
/// `offset` is what the guest has made of the index.
pub fn report_past_cut<'b>(mask: Sym<'b>, [index, offset]: [Sym<'b>; 2], table: &DescriptorTable, cut: u32) {
    if is_below(index, cut) {
        return;
    }
    let mut is_unknown = index.ult(cut).not();
    if let TableBase::Buffer(_) = table.place.base {
        // Only an offset that has wrapped is in the buffer.
        let spacing = table.place.spacing;
        is_unknown = is_unknown.and(offset.ult(cut.saturating_mul(spacing.stride).saturating_add(spacing.origin)));
    }
    Sym::emit(Op::PastArray, Type::Void, 0, &[mask.and(is_unknown)]);
}

pub fn is_below(index: Sym, length: u32) -> bool {
    maximum(&index.builder.function(), index.value) < length
}

pub fn clamped(index: Sym, length: u32) -> Sym {
    if is_below(index, length) { index } else { index.umin(length - 1) }
}

/// Whether a value may be other than what Vulkan calls dynamically uniform: the same in a whole workgroup or draw.
pub fn may_vary(index: Sym) -> bool {
    let mut steps = MAX_STEPS;
    !is_the_same_in_a_group(&index.builder.function(), index.value, &mut steps)
}

fn is_the_same_in_a_group(function: &Function, value: Value, steps: &mut u32) -> bool {
    let attr = function.attr(value);
    let passes_on = match function.op(value) {
        Op::Const => return true,
        Op::Input => {
            let input = Input::from_attr(attr).0;
            return matches!(input, Input::UserData | Input::CodeAddress | Input::GroupId | Input::Resolved);
        }
        Op::Load => {
            let access = Access::from_attr(attr);
            matches!(access.space, Space::Global | Space::Buffer) && !access.coherent
        }
        op => op == Op::Extract || op.is_arithmetic(),
    };
    let Some(left) = steps.checked_sub(1).filter(|_| passes_on) else { return false };
    *steps = left;
    function.args(value).iter().all(|&arg| is_the_same_in_a_group(function, arg, steps))
}
