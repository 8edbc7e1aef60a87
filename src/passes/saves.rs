//! Removes the whole-wave saves and restores of spill VGPRs around calls, which `lift::saves` has found. They are
//! stores by lanes that are switched off, and they hide spilled SGPRs, so they prevent narrowing.

use hashbrown::HashMap;

use crate::ir::attr::{Access, Space};
use crate::ir::{Dominators, Function, Op, Value};

/// Which addresses an array index can reach is not known, so this rests on the calling convention.
pub const SAVES_NOTE: &str = "only its own restore reads the stack slot in which a function saves a spill VGPR";

/// Gives each restore the value that was saved, and drops the saves whose restores all have one. `pcs` is sorted.
/// Returns whether anything changed.
pub fn remove_saves(function: &mut Function, pcs: &[u32]) -> bool {
    let dominators = Dominators::new(function);
    // For each scratch address: the save that it holds, and whether every restore has found its save.
    let mut slots: HashMap<u64, (Option<Value>, bool)> = HashMap::new();
    let (mut saves, mut restores) = (Vec::new(), Vec::new());
    for value in function.values().filter(|&value| matches!(function.op(value), Op::Load | Op::Store)) {
        let access = Access::from_attr(function.attr(value));
        let is_marked = pcs.binary_search(&function.pc(value)).is_ok();
        match (function.op(value), function.bits(function.arg(value, 1))) {
            _ if access.space != Space::Scratch => {}
            (_, None) if is_marked => return false,
            (_, None) => {}
            (Op::Store, Some(address)) if is_marked => {
                slots.entry(address).or_insert((None, true)).0 = Some(value);
                saves.push((value, address));
            }
            (Op::Store, Some(address)) => {
                for touched in address.saturating_sub(3)..address + u64::from(access.bytes) {
                    slots.entry(touched).and_modify(|slot| slot.0 = None);
                }
            }
            (_, Some(address)) if is_marked => {
                let slot = slots.entry(address).or_insert((None, true));
                let covers = |&save: &Value| {
                    [Function::TRUE, function.arg(value, 0)].contains(&function.arg(save, 0))
                        && dominators.dominates(function.block(save), function.block(value))
                };
                match slot.0.filter(covers) {
                    Some(save) => restores.push((value, function.arg(save, 2))),
                    None => slot.1 = false,
                }
            }
            _ => {}
        }
    }
    for &(restore, saved) in &restores {
        function.redefine(restore, Op::Select, 0, &[function.arg(restore, 0), saved, Function::ZERO]);
    }
    let mut dead = function.table(false);
    saves.iter().for_each(|(save, address)| dead[*save] = slots[address].1);
    function.retain(|_, value| !dead[value]);
    !restores.is_empty() || dead.values().contains(&true)
}
