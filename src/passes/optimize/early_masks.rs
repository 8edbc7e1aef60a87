//! Runs `masks` and the passes around it before buffers are lowered, so that a shader's keys can share the result.
//!
//! Lowering adds bounds checks, which only narrow the masks of accesses. `masks` finds more after it in just a few
//! cases, which are told apart here, and then waits for the key.

use super::{halves, masks, simplify};
use crate::analysis::{Analyses, Uniformity};
use crate::ir::attr::{BufferAccess, BufferKind};
use crate::ir::buffer::{DATA, DESCRIPTOR};
use crate::ir::{Function, Op, OpSet, Value};
use crate::passes::elections;
use crate::resources::ResourcePlan;

/// Whether `early_masks` leaves nothing for `masks` to find, unless the key decides a branch.
pub fn can_have_early_masks(function: &Function, plan: &ResourcePlan) -> bool {
    let mut loads = function.find(OpSet::of(&[Op::BufferLoad]));
    if !loads.iter().all(|&load| plan.has_traced_descriptor(function, load)) {
        return false;
    }
    loads.retain(|&load| BufferAccess::from_attr(function.attr(load)).kind != BufferKind::Scalar);
    !may_become_uniform(function, &loads)
}

/// The result is right only for the keys that `ResourcePlan::has_only_buffers` accepts.
pub fn early_masks(function: &mut Function, analyses: &Analyses) {
    // Only a V# that is no buffer would leave the destination of a load as it was.
    for load in function.find(OpSet::of(&[Op::BufferLoad])) {
        function.args_mut(load)[DATA..].fill(Function::ZERO);
    }
    elections(function);
    masks(function, analyses);
    halves(function);
    simplify(function, analyses);
}

/// Whether one of these vector loads has the same address in all lanes, so that the key may make its result uniform.
fn may_become_uniform(function: &Function, loads: &[Value]) -> bool {
    if loads.is_empty() {
        return false;
    }
    let uniformity = Uniformity::new(function);
    let address = |load: Value| &function.args(load)[DESCRIPTOR.start..DATA];
    loads.iter().any(|&load| address(load).iter().all(|&part| uniformity.is_uniform(part)))
}
