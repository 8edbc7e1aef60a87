//! Resolves masks: equal masks become one value, a `select` is skipped wherever the lanes that matter decide it, and
//! then wave ops on what has turned out to be uniform become plain.
//!
//! The lifter makes each write to a VGPR a `select` on EXEC, and few of those selects decide anything that is seen:
//!
//! ```text
//! %a = select %m, %x, %old_a
//! %t = add %a, 1                  becomes  %t = add %x, 1
//! %b = select %m, %t, %old_b
//! store %m, %address, %b          becomes  store %m, %address, %t
//! ```
//!
//! - An operand is replaced only by a value that equals it in every lane where it matters to its user (see `Demand`).
//!   In the other lanes values may change freely.
//! - The mask of an access or of a vote matters in all lanes, so the same lanes load, store and branch as before.
//! - No block or edge changes, and a bool that is uniform is never replaced by an equal one that varies.

use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::analysis::{Analyses, Demand, MaskFacts, Set, Uniformity};
use crate::ir::{Function, Op, OpSet, Type, Value};

/// The most parts of a conjunction that a vote is split into.
const MAX_PARTS: usize = 8;

#[inline(never)]
pub fn masks(function: &mut Function, analyses: &Analyses) {
    let mut facts = MaskFacts::new(function, analyses);
    let mut loads = Vec::new();
    if !facts.masks.is_empty() {
        merge_equal_masks(function, analyses, &facts);
        let demand = Demand::new(function, &mut facts);
        loads = loads_that_need_no_mask(function, &mut facts, &demand);
        strip_selects(function, &mut facts, &demand);
    }
    if !loads.is_empty() || function.may_have(OpSet::ACROSS_LANES) {
        // A load loses its mask only if that makes it uniform, since idle lanes may hold any varying address.
        let uniformity = Uniformity::without_masks_of(function, &loads);
        for load in loads.into_iter().filter(|&load| uniformity.is_uniform(load)) {
            function.args_mut(load)[0] = Function::TRUE;
        }
        fold_uniform(function, &mut facts, &uniformity);
    }
}

/// The loads that some lane makes, and whose result matters in no other lane. If the address is uniform, all lanes
/// may as well make them. Compilers use a vector load for a uniform value wherever a store may have come before.
fn loads_that_need_no_mask(function: &Function, facts: &mut MaskFacts, demand: &Demand) -> Vec<Value> {
    let mut loads = function.find(OpSet::of(&[Op::Load, Op::ImageRead]));
    loads.retain(|&load| {
        let mask = facts.masks.of(function.arg(load, 0));
        mask != Set::ALL
            && demand.of_result(load) != Set::NONE
            && facts.masks.sets.within(demand.of_result(load), mask)
            && facts.occupancy.holds_lane(&mut facts.masks, mask, function.block(load))
    });
    loads.sort_unstable();
    loads
}

/// Replaces each bool with an earlier one that has the same set of lanes.
fn merge_equal_masks(function: &mut Function, analyses: &Analyses, facts: &MaskFacts) {
    let mut uniformity = None;
    let mut latest: HashMap<Set, Value> = [(Set::NONE, Function::FALSE), (Set::ALL, Function::TRUE)].into();
    let mut equal = Vec::new();
    for value in facts.masks.bools() {
        let earlier = latest.entry(facts.masks.of(value)).or_insert(value);
        let mut varies = |value| !uniformity.get_or_insert_with(|| analyses.uniformity(function)).is_uniform(value);
        // The earlier one must be available here. It must not vary unless this one does, since a branch needs a uniform
        // condition. If it cannot serve, this one takes its place as the candidate for later bools.
        if *earlier != value
            && facts.dominators.dominates(function.block(*earlier), function.block(value))
            && (varies(value) || !varies(*earlier))
        {
            equal.push((value, *earlier));
        } else {
            *earlier = value;
        }
    }
    if !equal.is_empty() {
        for (value, earlier) in equal {
            function.replace_all_uses(value, earlier);
        }
        function.resolve_identities();
    }
}

/// Replaces each operand with its simplest part that is equal where it matters, or with zero if it matters nowhere.
fn strip_selects(function: &mut Function, facts: &mut MaskFacts, demand: &Demand) {
    // Every decision is about the function as it was analysed, so the changes are made afterwards.
    let mut changes = Vec::new();
    for user in function.values().filter(|&user| demand.of(user) != Set::NONE) {
        for (index, &arg) in function.args(user).iter().enumerate() {
            // This is a quick filter. Any other operand has no parts to strip, and matters in some lane.
            let may_change = matches!(function.op(user), Op::Select | Op::Phi)
                || function.op(arg) == Op::Select
                || function.ty(arg) == Type::Bool
                || demand.of(arg) == Set::NONE;
            if may_change && function.op(arg) != Op::Const && function.ty(arg) != Type::Tuple {
                let among = facts.of_operand(function, user, index, demand.of(user));
                // A mask that is computed in full anyway is no cheaper in part, and `narrow` needs to recognise it.
                let is_whole = |mask: Value| demand.of(mask) == Set::ALL;
                let part = (among != Set::NONE).then(|| facts.masks.strip_except(function, arg, among, is_whole));
                // The part's own operands are being stripped too, which keeps it right only where it mattered
                // before. So a bool cannot take on a user that needs it in more lanes.
                let may_differ = |part: Value| {
                    function.ty(part) == Type::Bool
                        && function.op(part) != Op::Const
                        && !facts.masks.sets.within(among, demand.of(part))
                };
                if part != Some(arg) && !part.is_some_and(may_differ) {
                    changes.push((user, index, part));
                }
            }
        }
    }
    for (user, index, part) in changes {
        let ty = function.ty(function.arg(user, index));
        function.args_mut(user)[index] = part.unwrap_or_else(|| function.constant(ty, 0));
    }
    crate::passes::dead_code(function);
}

/// Simplifies the ops across lanes whose source is the same in all lanes.
fn fold_uniform(function: &mut Function, facts: &mut MaskFacts, uniformity: &Uniformity) {
    let is_uniform =
        |function: &Function, value: Value| function.op(value) == Op::Const || uniformity.is_uniform(value);
    for value in function.find(OpSet::ACROSS_LANES) {
        let source = function.arg(value, usize::from(function.op(value) == Op::ReadFirst));
        match function.op(value) {
            // A dword of the ballot of a uniform bool is all ones or all zeros, if the wave has lanes for that dword.
            Op::Ballot if is_uniform(function, source) && function.attr(value) * 32 < function.info.wave.lanes() => {
                let ones = function.constant(Type::B32, u64::MAX);
                function.redefine(value, Op::Select, 0, &[source, ones, Function::ZERO]);
            }
            // These compute something from the lanes, and do not pick one's value.
            Op::Ballot | Op::Reduce | Op::Derivative | Op::ImageSample => {}
            // Whichever lanes the op looks at, it finds this value.
            _ if is_uniform(function, source) => function.replace_all_uses(value, source),
            // `any(u & m)` is `u` if that is uniform and `m` surely has a lane.
            Op::Any => {
                // Take the conjunction apart, until each part is uniform or is no `and`.
                let mut parts: SmallVec<[Value; MAX_PARTS]> = SmallVec::from_slice(&[source]);
                let splits = |part: &Value| function.op(*part) == Op::And && !is_uniform(function, *part);
                while let Some(index) = parts.iter().position(splits).filter(|_| parts.len() < MAX_PARTS) {
                    let whole = parts.swap_remove(index);
                    parts.extend_from_slice(function.args(whole));
                }
                // The varying parts together are `m`, and the uniform ones are `u`.
                let mut varying = parts.iter().filter(|&&part| !is_uniform(function, part));
                let masks = &mut facts.masks;
                let mask = varying.try_fold(Set::ALL, |all, &part| masks.sets.and(all, masks.of(part)));
                parts.retain(|part| is_uniform(function, *part));
                // The vote becomes one `and`, which has room for two parts.
                if parts.len() <= 2
                    && mask.is_some_and(|mask| facts.occupancy.holds_lane(masks, mask, function.block(value)))
                {
                    parts.resize(2, Function::TRUE);
                    function.redefine(value, Op::And, 0, &parts);
                }
            }
            _ => {}
        }
    }
    function.resolve_identities();
}
