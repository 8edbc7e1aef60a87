//! Keeps the order that other waves can see: a wave writes data and then a flag, and another reads the flag and then
//! the data. The guest gets that from waiting for its accesses, and a host only from a fence.
//!
//! The guest's own fences stay where they can order anything. Others are added where the guest needs none: a coherent
//! load passes the caches by, and LDS serves a wave in order. A fence is a `wave_sync` too, since the flag is often one
//! lane's business and the data that of all.

use crate::analysis::{ACCESSES, Analyses, Loops, as_plain, deciding_values, sees_other_waves};
use crate::entity::Table;
use crate::ir::attr::{Access, Fence, Space};
use crate::ir::{Block, Function, Op, OpSet, Type, Value};

/// How many instructions are followed to show that a load's address stays the same in a loop.
const MAX_ADDRESS_STEPS: u32 = 16;

/// What the wave may have done that no fence has ordered yet, as bits.
type History = u8;
/// It has written to memory, or passed a barrier before which another wave may have.
const WROTE: History = 1;
/// It has made a coherent load.
const READ_COHERENT: History = 2;
/// It has read a flag in memory: something that other waves write, and that decides what it does.
const READ_FLAG: History = 4;
/// It has left a loop that reads a flag.
const WAITED: History = 8;
/// Since its last barrier it has read a flag anywhere, a flag in LDS or GDS, or data there.
const RECENT_FLAG: History = 16;
const CHIP_FLAG: History = 32;
const CHIP_DATA: History = 64;

pub fn fences(function: &mut Function, analyses: &Analyses) {
    let events = function.find(ACCESSES.with(Op::Barrier).with(Op::WaveSync));
    let loops = analyses.loops(function);
    let is_access = |event: Value| ACCESSES.contains(function.op(event));
    let may_be_flag = |&event: &Value| {
        let is_in_loop = || function.info.waves() > 1 && loops.innermost(function.block(event)).is_some();
        is_access(event) && (sees_other_waves(function, event) || is_in_loop())
    };
    let has_flags = events.iter().any(may_be_flag);
    if !has_flags && !function.may_have(OpSet::of(&[Op::WaveSync])) {
        return;
    }
    let decides = if has_flags { deciding_values(function) } else { function.table(false) };
    make_polls_coherent(function, &loops, &events, &decides);
    let needed = Orderer::new(function, &loops, &events, decides).needed_fences();
    place_fences(function, &needed);
}

/// The waves of a workgroup share a cache, so one may wait for another with plain loads. Such a loop has no barrier and
/// no counter, and decides by a load whose address does not change.
fn make_polls_coherent(function: &mut Function, loops: &Loops, events: &[Value], decides: &Table<Value, bool>) {
    if function.info.waves() == 1 {
        return;
    }
    let has_counter =
        |block: Block| function.blocks[block].phis.iter().any(|&phi| decides[phi] && counts(function, phi));
    let mut makes_progress: Table<Block, bool> = function.blocks.keys().map(has_counter).collect();
    // Whether memory, and whether LDS or GDS, is written.
    let mut is_written = [false; 2];
    for &event in events {
        match as_plain(function, event) {
            (Op::Store | Op::Atomic, access) if !access.space.is_private() => {
                is_written[usize::from(is_on_chip(access.space))] = true;
            }
            (Op::Barrier, _) => makes_progress[loops.innermost(function.block(event)).unwrap_or_default()] = true,
            _ => {}
        }
    }
    for &load in events {
        let access = Access::from_attr(function.attr(load));
        let Some(header) = loops.innermost(function.block(load)) else { continue };
        let may_poll = function.op(load) == Op::Load
            && decides[load]
            && !makes_progress[header]
            && !access.space.is_private()
            && !access.scalar
            && is_written[usize::from(is_on_chip(access.space))];
        let mut steps = MAX_ADDRESS_STEPS;
        if may_poll && is_invariant(function, function.arg(load, 1), header, &mut steps) {
            let args = [function.arg(load, 0), function.arg(load, 1)];
            function.redefine(load, Op::Load, Access { coherent: true, ..access }.attr(), &args);
        }
    }
}

/// Whether each turn of its loop moves a phi on, in the lanes that are still active.
fn counts(function: &Function, phi: Value) -> bool {
    let unmasked = |value: Value| function.matches(value, Op::Select).map_or(value, |[_, new, _]| new);
    function.args(phi).iter().map(|&next| unmasked(next)).any(|next| {
        matches!(function.op(next), Op::Add | Op::Sub | Op::Shl | Op::Shr | Op::Sar)
            && function.args(next).contains(&phi)
    })
}

/// Whether a value is the same in each turn of a loop, as far as memory that the scalar unit reads is.
fn is_invariant(function: &Function, value: Value, header: Block, steps: &mut u32) -> bool {
    if function.block(value) < header {
        return true;
    }
    let Some(fewer) = steps.checked_sub(1) else { return false };
    *steps = fewer;
    let op = function.op(value);
    let repeats = op.is_arithmetic()
        || matches!(op, Op::Extract | Op::Input)
        || (op == Op::Load && Access::from_attr(function.attr(value)).scalar);
    repeats && function.args(value).iter().all(|&arg| is_invariant(function, arg, header, steps))
}

fn is_on_chip(space: Space) -> bool {
    matches!(space, Space::Lds | Space::Gds)
}

/// What an instruction does to the history.
#[derive(Default)]
struct HistoryChange {
    /// It needs a fence if the history has one of these bits, and so clears them.
    fences: History,
    clears: History,
    sets: History,
}

struct Orderer<'f> {
    function: &'f Function,
    loops: &'f Loops,
    events: &'f [Value],
    decides: Table<Value, bool>,
    /// The loops that read a flag, by their headers.
    waits: Table<Block, bool>,
    /// Whether waves pass flags through LDS or GDS: with atomics, and with plain stores too.
    chip_flags: [bool; 2],
    /// Whether a wave may write to memory and then come to a barrier.
    writes_before_barrier: bool,
    /// The index of the last event that another wave may take for a flag, or that reads one.
    last_signal: Option<usize>,
    first_barrier: Option<usize>,
}

impl<'f> Orderer<'f> {
    fn new(function: &'f Function, loops: &'f Loops, events: &'f [Value], decides: Table<Value, bool>) -> Self {
        let mut this = Self {
            function,
            loops,
            events,
            decides,
            waits: Table::filled(function.blocks.len(), false),
            chip_flags: [false; 2],
            writes_before_barrier: false,
            last_signal: None,
            first_barrier: events.iter().position(|&event| function.op(event) == Op::Barrier),
        };
        let last_barrier = events.iter().rposition(|&event| function.op(event) == Op::Barrier);
        for (index, &event) in events.iter().enumerate().filter(|(_, event)| ACCESSES.contains(function.op(**event))) {
            let (op, Access { space, coherent, .. }) = as_plain(function, event);
            if space != Space::Lds && !space.is_private() && (op != Op::Load || coherent) {
                this.last_signal = Some(index);
                this.writes_before_barrier |= op != Op::Load && last_barrier >= Some(this.first_event_after(index));
            }
            if this.is_flag(event)
                && let Some(header) = loops.innermost(function.block(event))
            {
                this.waits[header] = true;
                this.chip_flags[0] |= is_on_chip(space);
                this.chip_flags[1] |= is_on_chip(space) && op == Op::Load;
            }
        }
        this
    }

    fn is_flag(&self, access: Value) -> bool {
        let is_private = as_plain(self.function, access).1.space == Space::Lds && self.function.info.waves() == 1;
        self.decides[access] && sees_other_waves(self.function, access) && !is_private
    }

    /// The lowest index of an event that can come after this one.
    fn first_event_after(&self, index: usize) -> usize {
        let block = self.function.block(self.events[index]);
        if self.loops.innermost(block).is_none() {
            return index + 1;
        }
        let header = self.loops.earliest_after(block);
        self.events.partition_point(|&event| self.function.block(event) < header)
    }

    /// Whether a flag may be written or read after this event: by this wave, or by another that a barrier has held.
    fn precedes_signal(&self, index: usize) -> bool {
        let start = self.first_barrier.map_or(index, |barrier| barrier.min(index));
        self.last_signal.is_some_and(|last| last >= self.first_event_after(start))
    }

    fn step(&self, index: usize) -> HistoryChange {
        let (function, event) = (self.function, self.events[index]);
        let fences = |fences| HistoryChange { fences, ..HistoryChange::default() };
        match (function.op(event), function.fence(event)) {
            (Op::Barrier, _) => HistoryChange {
                fences: 0,
                clears: RECENT_FLAG | CHIP_FLAG | CHIP_DATA,
                sets: if self.writes_before_barrier { WROTE } else { 0 },
            },
            (Op::WaveSync, Fence::Release) if self.precedes_signal(index) => fences(WROTE | READ_COHERENT),
            (Op::WaveSync, Fence::Acquire) => fences(READ_FLAG | WAITED),
            (Op::WaveSync, Fence::GroupAcquire) => fences(RECENT_FLAG),
            (Op::WaveSync, _) => HistoryChange::default(),
            _ => self.access_step(event),
        }
    }

    fn access_step(&self, access: Value) -> HistoryChange {
        let (op, Access { space, coherent, .. }) = as_plain(self.function, access);
        let mut step = HistoryChange::default();
        if space.is_private() {
            return step;
        }
        let when = |condition: bool, bits: History| if condition { bits } else { 0 };
        step.fences |= WAITED;
        if is_on_chip(space) {
            let [has_atomic_flags, has_stored_flags] = self.chip_flags;
            step.fences |= when(op == Op::Load && !coherent, CHIP_FLAG);
            step.fences |=
                when((op == Op::Atomic && has_atomic_flags) || (op == Op::Store && has_stored_flags), CHIP_DATA);
            step.sets |= when(op != Op::Atomic && !coherent, CHIP_DATA);
            step.sets |= when(self.is_flag(access), CHIP_FLAG | RECENT_FLAG | when(space == Space::Gds, READ_FLAG));
        } else {
            let is_coherent_load = op == Op::Load && coherent;
            step.fences |= when(is_coherent_load, READ_FLAG);
            step.fences |= when(op == Op::Atomic, READ_COHERENT);
            step.sets |= when(op != Op::Load, WROTE) | when(is_coherent_load, READ_COHERENT);
            step.sets |= when(self.is_flag(access), READ_FLAG | RECENT_FLAG);
        }
        step
    }

    /// The sorted instructions that need a fence: the guest's own that stay, and the accesses to put one before.
    fn needed_fences(mut self) -> Vec<Value> {
        let mut needed = self.solve();
        // An atomic in LDS is usually a plain counter. It is a flag only if LDS is read by its outcome.
        let reads_chip = |&event: &Value| {
            self.function.op(event) != Op::WaveSync && is_on_chip(as_plain(self.function, event).1.space)
        };
        if !self.chip_flags[0] && needed.iter().any(reads_chip) {
            self.chip_flags[0] = true;
            needed = self.solve();
        }
        needed.sort_unstable();
        needed.dedup();
        needed
    }

    /// Carries the history forward until it is the same on every back edge.
    fn solve(&self) -> Vec<Value> {
        let function = self.function;
        let steps: Vec<HistoryChange> = (0..self.events.len()).map(|index| self.step(index)).collect();
        let mut on_entry: Table<Block, History> = Table::filled(function.blocks.len(), 0);
        loop {
            let (mut needed, mut changed) = (Vec::new(), false);
            let mut events = self.events.iter().zip(&steps).peekable();
            for block in function.blocks.keys() {
                let mut history = on_entry[block];
                while let Some((&event, step)) = events.next_if(|&(&event, _)| function.block(event) == block) {
                    let is_acquire = function.fence(event) == Fence::Acquire;
                    if history & step.fences != 0 || is_acquire {
                        needed.push(event);
                    }
                    history = history & !(step.fences | step.clears) | step.sets;
                }
                let waiting_loop = self.loops.innermost(block).filter(|&header| self.waits[header]);
                for &succ in &function.blocks[block].succs {
                    let has_waited = waiting_loop.is_some_and(|header| !self.loops.contains(header, succ));
                    let more = on_entry[succ] | history | if has_waited { WAITED } else { 0 };
                    changed |= succ <= block && more != on_entry[succ];
                    on_entry[succ] = more;
                }
            }
            if !changed {
                return needed;
            }
        }
    }
}

/// Drops the guest's fences that are not `needed`, and puts one before each access that is.
fn place_fences(function: &mut Function, needed: &[Value]) {
    let is_needed = |value: Value| needed.binary_search(&value).is_ok();
    function.retain(|function, value| function.op(value) != Op::WaveSync || is_needed(value));
    function.rewrite(
        |function, value| is_needed(value) && function.op(value) != Op::WaveSync,
        |access| {
            access.builder.push(Op::WaveSync, Type::Void, Fence::Acquire as u32, &[]);
            None
        },
    );
    // A barrier that comes next does the fence's work.
    for block in function.blocks.keys() {
        let effects: Vec<Value> = function.values_in(block).filter(|&value| !function.op(value).is_pure()).collect();
        for pair in effects.windows(2) {
            if function.op(pair[0]) == Op::WaveSync && function.op(pair[1]) == Op::Barrier {
                function.redefine(pair[1], Op::Barrier, function.attr(pair[0]), &[]);
                function.redefine(pair[0], Op::WaveSync, Fence::None as u32, &[]);
            }
        }
    }
}
