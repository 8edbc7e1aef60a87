//! A wave finishes each access in all lanes before its next. Back ends run lanes apart, so this puts a `wave_sync`
//! between any two accesses whose order `Overlap` cannot show to be hidden.
//!
//! A forward sweep carries the accesses that are *pending*: made since the last sync. If an access can meet one of
//! them, a sync goes between the two. It goes where all threads come by if there is such a place, since it is then no
//! obstacle to narrowing, and outside as many loops as it can.

use std::rc::Rc;

use crate::analysis::{ACCESSES, Aliasing, Analyses, Convergence, NO_LOOP, Overlap};
use crate::entity::Table;
use crate::ir::attr::Fence;
use crate::ir::{Block, Dominators, Function, Op, OpSet, Type, Value};

/// Past this many pending accesses, the next one gets a sync whatever it is.
const MAX_PENDING: usize = 384;

/// Sweeps after which every access gets a sync.
const MAX_SWEEPS: u8 = 16;

/// How many dominators of an access are tried as places for its sync.
const MAX_PLACES: usize = 64;

#[inline(never)]
pub fn lockstep(function: &mut Function, analyses: &Analyses, aliasing: Aliasing) {
    // The guest's own syncs are found again where they matter. Its fences stay.
    if function.may_have(OpSet::of(&[Op::WaveSync])) {
        function.retain(|function, value| function.op(value) != Op::WaveSync || function.fence(value) != Fence::None);
    }
    if !function.may_have(OpSet::of(&[Op::Store, Op::Atomic, Op::ImageStore, Op::ImageAtomic])) {
        return;
    }
    let synced = find_syncs(function, analyses, aliasing);
    if synced.values().iter().any(Option::is_some) {
        function.rewrite(
            |_, value| synced.get(value).is_some_and(Option::is_some),
            |place| {
                place.builder.push(Op::WaveSync, Type::Void, 0, &[]);
                None
            },
        );
    }
}

/// For each instruction that needs a sync before it, the sweep that found so.
fn find_syncs(function: &Function, analyses: &Analyses, aliasing: Aliasing) -> Table<Value, Option<u8>> {
    let overlap = Overlap::new(function, analyses, aliasing);
    let mut events = function.find(ACCESSES.with(Op::Barrier).with(Op::WaveSync));
    events.retain(|&event| !ACCESSES.contains(function.op(event)) || overlap.can_meet_any(event));
    let mut finder =
        SyncFinder { function, analyses, overlap, places: None, synced_in: function.table(None), sweep: 0 };
    let mut at_end = Table::filled(function.blocks.len(), Pending::default());
    while finder.sweep(&events, &mut at_end) {
        finder.sweep += 1;
        if finder.sweep == MAX_SWEEPS {
            let mut synced_in = function.table(None);
            for access in events.into_iter().filter(|&event| ACCESSES.contains(function.op(event))) {
                synced_in[access] = Some(MAX_SWEEPS);
            }
            return synced_in;
        }
    }
    finder.synced_in
}

#[derive(Clone, Default, PartialEq)]
struct Pending {
    /// The index of each access among the events, with the earliest loop header that the wave may have gone back to
    /// since.
    accesses: Vec<(u32, Block)>,
    /// There were too many to list, so any access may meet one.
    has_overflowed: bool,
}

impl Pending {
    fn clear(&mut self) {
        self.accesses.clear();
        self.has_overflowed = false;
    }

    /// Becomes what is pending on entry to the block.
    fn enter(&mut self, function: &Function, block: Block, at_end: &Table<Block, Self>) {
        self.clear();
        let preds = &function.blocks[block].preds;
        for &pred in preds {
            let header = if pred >= block { block } else { NO_LOOP };
            self.accesses.extend(at_end[pred].accesses.iter().map(|&(access, since)| (access, since.min(header))));
            self.has_overflowed |= at_end[pred].has_overflowed;
        }
        if preds.len() > 1 {
            // Each list is sorted but for what a back edge brings, which the stable sort makes use of.
            self.accesses.sort();
            self.accesses.dedup_by_key(|&mut (access, _)| access);
        }
        self.limit();
    }

    fn limit(&mut self) {
        if self.has_overflowed || self.accesses.len() > MAX_PENDING {
            self.accesses.clear();
            self.has_overflowed = true;
        }
    }
}

struct SyncFinder<'f> {
    function: &'f Function,
    analyses: &'f Analyses,
    overlap: Overlap<'f>,
    /// Made for the first sync.
    places: Option<Places>,
    /// For an access or an exit that needs a sync before it, the sweep that found so.
    synced_in: Table<Value, Option<u8>>,
    sweep: u8,
}

impl SyncFinder<'_> {
    /// Says whether another sweep is needed.
    fn sweep(&mut self, events: &[Value], at_end: &mut Table<Block, Pending>) -> bool {
        let function = self.function;
        let mut later = (0..).zip(events).peekable();
        let mut changed = false;
        let mut pending = Pending::default();
        for block in function.blocks.keys() {
            pending.enter(function, block, at_end);
            while let Some((index, &event)) = later.next_if(|&(_, &event)| function.block(event) == block) {
                if !ACCESSES.contains(function.op(event)) {
                    pending.clear();
                    continue;
                }
                changed |= self.order(event, &pending, events);
                if self.synced_in[event].is_some() {
                    pending.clear();
                }
                pending.accesses.push((index, NO_LOOP));
                pending.limit();
            }
            if self.synced_in[function.exit(block)].is_some() {
                pending.clear();
            }
            changed |= function.blocks[block].succs.iter().any(|&succ| succ <= block) && pending != at_end[block];
            at_end[block].accesses.clone_from(&pending.accesses);
            at_end[block].has_overflowed = pending.has_overflowed;
        }
        changed
    }

    /// Puts a sync before the access if it needs one. Says whether that lies in an earlier block, so that only the next
    /// sweep can tell whether it is enough.
    fn order(&mut self, access: Value, pending: &Pending, events: &[Value]) -> bool {
        let function = self.function;
        if self.synced_in[access].is_some() {
            return false;
        }
        let own_block = function.block(access);
        // The sync may go in any dominator from the last block on that an access which it meets comes from.
        let mut earliest = pending.has_overflowed.then_some(own_block);
        let is_load = function.op(access) == Op::Load;
        for &(other, repeated) in pending.accesses.iter().rev() {
            let other = events[other as usize];
            if is_load && function.op(other) == Op::Load {
                continue;
            }
            // Having gone round a loop, it comes from the header. But it may have come the direct way too.
            let source =
                if function.block(other) < own_block { function.block(other) } else { own_block.min(repeated) };
            if Some(source) > earliest && self.overlap.needs_order(other, access, repeated) {
                earliest = Some(source);
            }
        }
        let Some(earliest) = earliest else { return false };
        let mut block = own_block;
        if earliest < own_block {
            block =
                self.places.get_or_insert_with(|| Places::new(function, self.analyses)).cheapest(earliest, own_block);
        }
        // If an earlier sweep has put one there, it was not enough.
        let is_hoisted = block != own_block && self.synced_in[function.exit(block)].is_none_or(|it| it == self.sweep);
        let place = if is_hoisted { function.exit(block) } else { access };
        self.synced_in[place] = Some(self.sweep);
        is_hoisted
    }
}

/// What a sync costs in each block.
struct Places {
    dominators: Rc<Dominators>,
    convergence: Rc<Convergence>,
    loop_depths: Table<Block, u32>,
}

impl Places {
    fn new(function: &Function, analyses: &Analyses) -> Self {
        let loops = analyses.loops(function);
        let mut loop_depths = Table::filled(function.blocks.len(), 0);
        for block in function.blocks.keys() {
            loop_depths[block] = match loops.innermost(block) {
                Some(header) if header == block => 1 + loops.parent(block).map_or(0, |outer| loop_depths[outer]),
                Some(header) => loop_depths[header],
                None => 0,
            };
        }
        Self { dominators: analyses.dominators(function), convergence: analyses.convergence(function), loop_depths }
    }

    /// The best of `block` and those of its dominators that do not come before `earliest`.
    fn cheapest(&self, earliest: Block, block: Block) -> Block {
        let above = |&block: &Block| (block != Block(0)).then(|| self.dominators.idom(block));
        let places = std::iter::successors(Some(block), above).take_while(|&place| place >= earliest).take(MAX_PLACES);
        places.min_by_key(|&place| (!self.convergence.all_reach(place), self.loop_depths[place])).unwrap_or(block)
    }
}
