//! Resolves masks: equal masks become one value, a `select` is skipped wherever the lanes that matter decide it, and
//! then wave ops on what has turned out to be uniform become plain.

use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::analysis::{Analyses, Demand, Lanes, Set, Uniformity};
use crate::ir::{Function, Op, OpSet, Type, Value};

/// The most parts of a conjunction that a vote is split into.
const MAX_PARTS: usize = 8;

pub fn masks(function: &mut Function, analyses: &Analyses) {
    let mut lanes = Lanes::new(function, analyses);
    let mut loads = Vec::new();
    if !lanes.masks.is_empty() {
        merge_equal_masks(function, analyses, &lanes);
        let demand = Demand::new(function, &mut lanes);
        loads = loads_that_need_no_mask(function, &mut lanes, &demand);
        strip_selects(function, &mut lanes, &demand);
    }
    if !loads.is_empty() || function.may_have(OpSet::ACROSS_LANES) {
        let uniformity = Uniformity::without_masks_of(function, &loads);
        for load in loads.into_iter().filter(|&load| uniformity.is_uniform(load)) {
            function.args_mut(load)[0] = Function::TRUE;
        }
        fold_uniform(function, &mut lanes, &uniformity);
    }
}

/// The loads that some lane makes, and whose result matters in no other lane. If the address is uniform, all lanes
/// may as well make them. Compilers use a vector load for a uniform value wherever a store may have come before.
fn loads_that_need_no_mask(function: &Function, lanes: &mut Lanes, demand: &Demand) -> Vec<Value> {
    let mut loads = function.find(OpSet::of(&[Op::Load]));
    loads.retain(|&load| {
        let mask = lanes.masks.of(function.arg(load, 0));
        mask != Set::ALL
            && demand.of_result(load) != Set::NONE
            && lanes.masks.sets.within(demand.of_result(load), mask)
            && lanes.occupancy.holds_lane(&mut lanes.masks, mask, function.block(load))
    });
    loads.sort_unstable();
    loads
}

fn merge_equal_masks(function: &mut Function, analyses: &Analyses, lanes: &Lanes) {
    let mut uniformity = None;
    let mut latest: HashMap<Set, Value> = [(Set::NONE, Function::FALSE), (Set::ALL, Function::TRUE)].into();
    let mut equal = Vec::new();
    for value in lanes.masks.bools() {
        let earlier = latest.entry(lanes.masks.of(value)).or_insert(value);
        let mut varies = |value| !uniformity.get_or_insert_with(|| analyses.uniformity(function)).is_uniform(value);
        if *earlier != value
            && lanes.dominators.dominates(function.block(*earlier), function.block(value))
            && (varies(value) || !varies(*earlier))
        {
            equal.push((value, *earlier));
        } else {
            *earlier = value;
        }
    }
    if !equal.is_empty() {
        equal.into_iter().for_each(|(value, earlier)| function.replace_all_uses(value, earlier));
        function.resolve_identities();
    }
}

fn strip_selects(function: &mut Function, lanes: &mut Lanes, demand: &Demand) {
    // Every decision is about the function as it was analysed, so the changes are made afterwards.
    let mut changes = Vec::new();
    function.values().filter(|&user| demand.of(user) != Set::NONE).for_each(|user| {
        for (index, &arg) in function.args(user).iter().enumerate() {
            let may_change = matches!(function.op(user), Op::Select | Op::Phi)
                || function.op(arg) == Op::Select
                || function.ty(arg) == Type::Bool
                || demand.of(arg) == Set::NONE;
            if may_change && function.op(arg) != Op::Const && function.ty(arg) != Type::Tuple {
                let among = lanes.of_operand(function, user, index, demand.of(user));
                // A mask that is computed in full anyway is no cheaper in part, and `narrow` needs to recognise it.
                let is_whole = |mask: Value| demand.of(mask) == Set::ALL;
                let part = (among != Set::NONE).then(|| lanes.masks.strip_except(function, arg, among, is_whole));
                // A bool that matters in fewer lanes than its user may be about to change in the others.
                let may_differ = |part: Value| {
                    function.ty(part) == Type::Bool
                        && function.op(part) != Op::Const
                        && !lanes.masks.sets.within(among, demand.of(part))
                };
                if part != Some(arg) && !part.is_some_and(may_differ) {
                    changes.push((user, index, part));
                }
            }
        }
    });
    for (user, index, part) in changes {
        let ty = function.ty(function.arg(user, index));
        function.args_mut(user)[index] = part.unwrap_or_else(|| function.constant(ty, 0));
    }
    crate::passes::dead_code(function);
}

fn fold_uniform(function: &mut Function, lanes: &mut Lanes, uniformity: &Uniformity) {
    let is_uniform =
        |function: &Function, value: Value| function.op(value) == Op::Const || uniformity.is_uniform(value);
    for value in function.find(OpSet::ACROSS_LANES) {
        let source = function.arg(value, usize::from(function.op(value) == Op::ReadFirst));
        match function.op(value) {
            Op::Ballot if is_uniform(function, source) && function.attr(value) * 32 < function.info.wave.lanes() => {
                let ones = function.constant(Type::B32, u64::MAX);
                function.redefine(value, Op::Select, 0, &[source, ones, Function::ZERO]);
            }
            Op::Ballot => {}
            _ if is_uniform(function, source) => function.replace_all_uses(value, source),
            // `any(u & m)` is `u` if that is uniform and `m` surely has a lane.
            Op::Any => {
                let mut parts: SmallVec<[Value; MAX_PARTS]> = SmallVec::from_slice(&[source]);
                let splits = |part: &Value| function.op(*part) == Op::And && !is_uniform(function, *part);
                while let Some(index) = parts.iter().position(splits).filter(|_| parts.len() < MAX_PARTS) {
                    let whole = parts.swap_remove(index);
                    parts.extend_from_slice(function.args(whole));
                }
                let mut varying = parts.iter().filter(|&&part| !is_uniform(function, part));
                let masks = &mut lanes.masks;
                let mask = varying.try_fold(Set::ALL, |all, &part| masks.sets.and(all, masks.of(part)));
                parts.retain(|part| is_uniform(function, *part));
                if parts.len() <= 2
                    && mask.is_some_and(|mask| lanes.occupancy.holds_lane(masks, mask, function.block(value)))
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
