//! Rules out the start values that the hardware loads and we cannot provide, such as a wave's id.
//!
//! The lifter makes a `read_slot` of each. Most are never read, or lie in VGPRs that are overwritten under a mask, and
//! then 0 serves. One is *observed* if a bit of it still reaches an effect, a load or a branch after optimizing.

use crate::entity::Table;
use crate::error::{Error, Result};
use crate::ir::{Function, Op, OpSet, Type, Value};

/// Gives the error of an unknown that the function observes. `refusals` has one for each `read_slot` index.
pub fn refuse_unknowns(function: &Function, refusals: &[Error], is_ngg: bool) -> Result<()> {
    if unknowns(function).is_empty() || observed(function).is_empty() {
        return Ok(());
    }
    let mut copy = function.clone();
    super::fold_spills(&mut copy);
    super::recover_masks(&mut copy);
    super::simplify(&mut copy);
    if is_ngg {
        // The prologue folds only once no unknown shares an SGPR with the counts.
        let kept = observed(&copy);
        clear(&mut copy, |value| !kept.contains(&value));
        super::simplify(&mut copy);
        super::fold_ngg_prologue(&mut copy);
    }
    super::remove_dead_code(&mut copy);
    super::propagate_constants(&mut copy);
    super::simplify(&mut copy);
    super::resolve_masks(&mut copy);
    super::simplify(&mut copy);
    match observed(&copy).iter().map(|&value| copy.attr(value)).min() {
        Some(index) => Err(refusals[index as usize].clone()),
        None => Ok(()),
    }
}

/// Makes every unknown 0.
pub fn clear_unknowns(function: &mut Function) {
    clear(function, |_| true);
}

fn unknowns(function: &Function) -> Vec<Value> {
    function.find(OpSet::of(&[Op::ReadSlot]))
}

fn clear(function: &mut Function, is_chosen: impl Fn(Value) -> bool) {
    let mut chosen = unknowns(function);
    chosen.retain(|&value| is_chosen(value));
    for &value in &chosen {
        function.replace_all_uses(value, Function::ZERO);
    }
    if !chosen.is_empty() {
        function.resolve_identities();
    }
}

fn observed(function: &Function) -> Vec<Value> {
    let bits = bits_that_matter(function);
    let mut observed = unknowns(function);
    observed.retain(|&value| bits[value] != 0);
    observed
}

/// For each value, the bits that an instruction which must run can depend on. Only those of a b32 are told apart.
fn bits_that_matter(function: &Function) -> Table<Value, u32> {
    let mut bits = function.table(0);
    let mut work: Vec<Value> = function.values().filter(|&value| function.must_run(value)).collect();
    for &value in &work {
        bits[value] = u32::MAX;
    }
    // A value is visited again only when it gains a bit.
    while let Some(user) = work.pop() {
        for (index, &arg) in function.args(user).iter().enumerate() {
            let more = bits_of_operand(function, user, index, bits[user]);
            if more & !bits[arg] != 0 {
                bits[arg] |= more;
                work.push(arg);
            }
        }
    }
    bits
}

/// The bits of an operand that decide the `wanted` bits of its user.
fn bits_of_operand(function: &Function, user: Value, index: usize, wanted: u32) -> u32 {
    if function.ty(user) != Type::B32 {
        return u32::MAX;
    }
    let other = || function.bits(function.arg(user, 1 - index)).map(|bits| bits as u32);
    match function.op(user) {
        Op::Phi | Op::Or | Op::Xor | Op::Not => wanted,
        Op::Select if index != 0 => wanted,
        Op::And => wanted & other().unwrap_or(u32::MAX),
        Op::Shl if index == 0 => other().map_or(u32::MAX, |count| wanted.wrapping_shr(count)),
        Op::Shr if index == 0 => other().map_or(u32::MAX, |count| wanted.wrapping_shl(count)),
        _ => u32::MAX,
    }
}
