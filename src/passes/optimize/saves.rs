//! Removes the whole-wave saves and restores of spill VGPRs around calls, which `lift::saves` has found. They are
//! stores by lanes that are switched off, and they hide spilled SGPRs, so they prevent narrowing.
//!
//! A save's slot is ordinary scratch, which any access may reach. So this follows, for each slot, the stores whose
//! bytes it may hold. A restore takes its value from a save only if that is the one such store, and a save goes only if
//! no load is left that may see it.

use smallvec::SmallVec;

use crate::analysis::{Analyses, KnownBits, maximum};
use crate::entity::Table;
use crate::ir::attr::{Access, Space};
use crate::ir::{Block, Function, Op, OpSet, Value};

/// How many visits of a block or an access all slots together may take, for each value of the function.
const VISITS_PER_VALUE: usize = 64;

/// A load, store or atomic in scratch, and all the bytes that it may touch.
struct ScratchAccess {
    value: Value,
    bytes: std::ops::Range<u64>,
    /// It is a save or a restore of the dword at `bytes`.
    is_marked: bool,
}

/// What a slot may hold.
#[derive(Clone, Default, PartialEq)]
struct SavesInSlot {
    /// The saves of which some lane may still be there, sorted.
    saves: SmallVec<[Value; 2]>,
    /// The save that was the last store to the slot on every path to this point, if there is one.
    latest: Option<Value>,
}

/// `pcs` are those of the saves and restores, sorted. Returns whether anything changed.
pub fn saves(function: &mut Function, analyses: &Analyses, pcs: &[u32]) -> bool {
    let sites = find_sites(function, pcs);
    let mut slots: Vec<u64> = sites.iter().filter(|site| site.is_marked).map(|site| site.bytes.start).collect();
    slots.sort_unstable();
    slots.dedup();
    let dominators = analyses.dominators(function);
    let mut visits = VISITS_PER_VALUE * function.value_count();
    let mut restores = Vec::new();
    let mut is_dead = function.table(false);
    for slot in slots {
        let touching: Vec<&ScratchAccess> =
            sites.iter().filter(|site| site.bytes.start < slot + 4 && slot < site.bytes.end).collect();
        let Some(reads) = follow_slot(function, slot, &touching, &mut visits) else { break };
        // Each save counts as dead until a read turns up that may see it and cannot be given its value directly.
        for site in touching.iter().filter(|site| is_save(function, site, slot)) {
            is_dead[site.value] = true;
        }
        for (site, contents) in reads {
            // A save can serve a restore if it has run before it, and for at least the restore's lanes.
            let covers = |&save: &Value| {
                [Function::TRUE, function.arg(site.value, 0)].contains(&function.arg(save, 0))
                    && dominators.dominates(function.block(save), function.block(site.value))
            };
            match contents.latest.filter(covers).filter(|_| site.is_marked && site.bytes.start == slot) {
                Some(save) => restores.push((site.value, save)),
                None => {
                    for &save in &contents.saves {
                        is_dead[save] = false;
                    }
                }
            }
        }
    }
    // A load gives zero in the lanes outside its mask, and so must what replaces it.
    for &(restore, save) in &restores {
        function.redefine(restore, Op::Select, 0, &[function.arg(restore, 0), function.arg(save, 2), Function::ZERO]);
    }
    function.retain(|_, value| !is_dead[value]);
    !restores.is_empty() || is_dead.values().contains(&true)
}

fn find_sites(function: &Function, pcs: &[u32]) -> Vec<ScratchAccess> {
    let known = KnownBits::new(function);
    let mut sites = Vec::new();
    for value in function.find(OpSet::of(&[Op::Load, Op::Store, Op::Atomic])) {
        let access = Access::from_attr(function.attr(value));
        let address = known.of(function, function.arg(value, 1));
        if access.space == Space::Scratch {
            let is_atomic = function.op(value) == Op::Atomic;
            let start = if is_atomic { address.set & !7 } else { address.set };
            let is_dword = address.constant().is_some() && access.bytes == 4 && !is_atomic;
            let is_marked = is_dword && pcs.binary_search(&function.pc(value)).is_ok();
            let last_start = address.max.min(maximum(function, function.arg(value, 1)).into());
            sites.push(ScratchAccess { value, bytes: start..last_start + u64::from(access.bytes), is_marked });
        }
    }
    sites
}

fn is_save(function: &Function, site: &ScratchAccess, slot: u64) -> bool {
    site.is_marked && site.bytes.start == slot && function.op(site.value) == Op::Store
}

/// What the slot holds at each of the `sites` that reads it, unless finding that takes more than `visits`.
fn follow_slot<'s>(
    function: &Function,
    slot: u64,
    sites: &[&'s ScratchAccess],
    visits: &mut usize,
) -> Option<Vec<(&'s ScratchAccess, SavesInSlot)>> {
    let mut on_entry: Table<Block, Option<SavesInSlot>> = Table::filled(function.blocks.len(), None);
    on_entry[Block(0)] = Some(SavesInSlot::default());
    // Sweep the blocks in order, until no back edge brings anything new.
    loop {
        *visits = visits.checked_sub(function.blocks.len() + sites.len())?;
        let mut reads = Vec::new();
        let mut changed = false;
        let mut sites = sites.iter().copied().peekable();
        for block in function.blocks.keys() {
            let mut contents = on_entry[block].clone()?;
            while let Some(site) = sites.next_if(|site| function.block(site.value) == block) {
                if function.op(site.value) != Op::Store {
                    reads.push((site, contents.clone()));
                }
                if function.op(site.value) != Op::Load {
                    contents.store(function, site, slot);
                }
            }
            *visits = visits.checked_sub(contents.saves.len())?;
            for &succ in &function.blocks[block].succs {
                let merged = Some(on_entry[succ].as_ref().map_or(contents.clone(), |other| other.or(&contents)));
                changed |= succ <= block && merged != on_entry[succ];
                on_entry[succ] = merged;
            }
        }
        if !changed {
            return Some(reads);
        }
    }
}

impl SavesInSlot {
    fn store(&mut self, function: &Function, site: &ScratchAccess, slot: u64) {
        let is_save = is_save(function, site, slot);
        // Only a save of all lanes leaves nothing of the earlier ones.
        if is_save && function.arg(site.value, 0) == Function::TRUE {
            self.saves.clear();
        }
        self.latest = is_save.then_some(site.value);
        if is_save && let Err(place) = self.saves.binary_search(&site.value) {
            self.saves.insert(place, site.value);
        }
    }

    fn or(&self, other: &Self) -> Self {
        let mut saves: SmallVec<[Value; 2]> = self.saves.iter().chain(&other.saves).copied().collect();
        saves.sort_unstable();
        saves.dedup();
        Self { saves, latest: self.latest.filter(|_| self.latest == other.latest) }
    }
}
