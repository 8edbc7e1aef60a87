//! Finds the pointers that unaligned accesses by address could come from, so that a key can say that they are aligned.
//!
//! A kernel's pointers arrive in user data or in its arguments, and nothing in the code shows their low bits. Without
//! the key, each access through one needs a second path that goes byte by byte, and a wide one
//! may run into the next page of a page table.

use serde::{Deserialize, Serialize};

use super::GuestMemory;
use super::pending::AddressSet;
use super::plan::{PlanSlot, PointerLoad, ResourcePlan};
use crate::analysis::alignment;
use crate::ir::attr::{Access, Space};
use crate::ir::{Function, Op, OpSet, Value};

/// Each has a bit in two words of the key.
const MOST_POINTERS: usize = 32;
/// How many values of one address are looked at.
const MAX_STEPS: usize = 24;

/// A pointer, or its low dword.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct RawPointer {
    #[serde(skip)]
    pub value: Value,
    source: PointerSource,
    /// Whether an access of more than a dword goes through it.
    is_wide: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
enum PointerSource {
    /// A slot that the launch fills.
    Launch(PlanSlot),
    /// It lies so far behind a `DescriptorKind::Pointer`.
    Loaded { descriptor: u32, offset: u32 },
}

/// Adds the pointers to a plan. `is_early` says whether no write of the shader can come before a load.
pub fn find_pointers(function: &Function, plan: &mut ResourcePlan, is_early: impl Fn(Value) -> bool) {
    for site in function.find(OpSet::of(&[Op::Load, Op::Store])) {
        let access = Access::from_attr(function.attr(site));
        let address = function.arg(site, 1);
        let wanted = access.bytes.next_power_of_two();
        if access.space != Space::Global || access.scalar || alignment(function, address, wanted) == wanted {
            continue;
        }
        // This follows the low dword through sums and choices. A poor guess only costs time.
        let mut terms = vec![address];
        for next in 0..MAX_STEPS {
            let Some(&value) = terms.get(next) else { break };
            let parts = match (function.op(value), function.args(value)) {
                (Op::Add | Op::Phi, parts) => parts,
                (Op::Pack | Op::Lo, parts) => &parts[..1],
                (Op::Select, parts) => &parts[1..2],
                _ => &[],
            };
            for &part in parts.iter().take(MAX_STEPS) {
                if !terms.contains(&part) {
                    terms.push(part);
                }
            }
            let is_wide = access.bytes > 4;
            if let Some(known) = plan.raw_pointers.iter_mut().find(|other| other.value == value) {
                known.is_wide |= is_wide;
            } else if plan.raw_pointers.len() < MOST_POINTERS
                && let Some(source) = source_of(function, plan, value, &is_early)
            {
                plan.raw_pointers.push(RawPointer { value, source, is_wide });
            }
        }
    }
    if !plan.raw_pointers.is_empty() {
        plan.raw_pointers_word = plan.key_words;
        plan.key_words += 2;
    }
}

fn source_of(
    function: &Function,
    plan: &mut ResourcePlan,
    value: Value,
    is_early: impl Fn(Value) -> bool,
) -> Option<PointerSource> {
    let (load, dword) = match function.op(value) {
        Op::Input if function.draw_parameter(value).is_some() => return None,
        Op::Input => return plan.input(function.attr(value)).map(|[low, _]| PointerSource::Launch(low)),
        Op::Extract => (function.arg(value, 0), function.attr(value)),
        _ => (value, 0),
    };
    let PointerLoad { descriptor, offset, .. } = plan.pointer_load(load)?;
    let is_constant = is_early(load) && !Access::from_attr(function.attr(load)).coherent;
    is_constant.then_some(PointerSource::Loaded { descriptor, offset: offset + 4 * dword })
}

impl ResourcePlan {
    /// A bit for each raw pointer that is a multiple of 4, and then one for each wide one that is a multiple of 16.
    pub(super) fn aligned_pointers(
        &self,
        slots: &[u32],
        pending: &AddressSet,
        memory: &mut impl GuestMemory,
    ) -> [u32; 2] {
        let mut aligned = [0; 2];
        for (bit, pointer) in self.raw_pointers.iter().enumerate() {
            let low = match pointer.source {
                PointerSource::Launch(index) => slots[index as usize],
                PointerSource::Loaded { descriptor, offset } => {
                    let [low, high, ..] =
                        self.descriptors[descriptor as usize].words.map(|slot| u64::from(slots[slot as usize]));
                    let mut bytes = [0; 4];
                    let address = (high << 32 | low).wrapping_add(offset.into());
                    let is_there =
                        !pending.meets(&(address..address.saturating_add(4))) && memory.read(address, &mut bytes);
                    if is_there { u32::from_le_bytes(bytes) } else { u32::MAX }
                }
            };
            aligned[0] |= u32::from(low % 4 == 0) << bit;
            aligned[1] |= u32::from(pointer.is_wide && low % 16 == 0) << bit;
        }
        aligned
    }
}
