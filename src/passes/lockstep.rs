//! A wave finishes each access in all lanes before its next. Back ends run lanes apart, so this puts a `wave_sync`
//! wherever that order can show, and takes out the guest's fences that order nothing.

use hashbrown::HashSet;

use crate::analysis::{Overlap, as_plain};
use crate::entity::Table;
use crate::ir::attr::Space;
use crate::ir::{Block, Function, Op, OpSet, Type, Value};

/// How many accesses to guest memory since the last sync are remembered; the oldest loads are forgotten first. In
/// LDS and GDS none is forgotten, and eight times as many force a sync.
const MAX_PENDING: usize = 48;

/// Sweeps after which every access gets a sync.
const MAX_SWEEPS: usize = 12;

/// An access, and whether a back edge has been taken since.
type Pending = Vec<(Value, bool)>;

pub fn order_accesses(function: &mut Function) {
    use Op::{Atomic, Barrier, ImageAtomic, ImageRead, ImageStore, Load, Store, WaveSync};
    let mut events =
        function.find(OpSet::of(&[Load, Store, Atomic, ImageRead, ImageStore, ImageAtomic, Barrier, WaveSync]));
    events.retain(|&event| function.args(event).is_empty() || space(function, event) != Space::Scratch);
    let mut synced = function.table(false);
    if events.iter().any(|&event| kind(function, event) != Op::Load) {
        Finder::new(function, &mut synced).run(events.clone());
    }
    if events.iter().any(|&event| synced[event] != (function.op(event) == Op::WaveSync)) {
        function.retain(|function, value| function.op(value) != Op::WaveSync || synced[value]);
        function.rewrite(
            |function, value| synced.get(value) == Some(&true) && function.op(value) != Op::WaveSync,
            |access| {
                access.builder.push(Op::WaveSync, Type::Void, 0, &[]);
                None
            },
        );
    }
}

fn kind(function: &Function, event: Value) -> Op {
    as_plain(function, event).0
}

fn space(function: &Function, access: Value) -> Space {
    as_plain(function, access).1.space
}

fn is_on_chip(function: &Function, access: Value) -> bool {
    matches!(space(function, access), Space::Lds | Space::Gds)
}

struct Finder<'a> {
    function: &'a Function,
    overlap: Overlap<'a>,
    /// The accesses that need a sync before them, and the fences that stay.
    synced: &'a mut Table<Value, bool>,
    used: Table<Value, bool>,
}

impl<'a> Finder<'a> {
    fn new(function: &'a Function, synced: &'a mut Table<Value, bool>) -> Self {
        Self { function, overlap: Overlap::new(function), synced, used: Table::default() }
    }

    fn run(mut self, mut events: Vec<Value>) {
        let function = self.function;
        // Most loads are of what nothing writes.
        if !events.iter().any(|&event| function.op(event) == Op::WaveSync) {
            let writes = events.iter().filter(|&&event| matches!(kind(function, event), Op::Store | Op::Atomic));
            let written: HashSet<_> = writes.map(|&write| self.overlap.place(write)).collect();
            events.retain(|&event| {
                kind(function, event) != Op::Load
                    || as_plain(function, event).1.coherent
                    || written.contains(&self.overlap.place(event))
            });
        }
        if events.iter().any(|&event| kind(function, event) == Op::Atomic) {
            self.used = function.table(false);
            function.values().for_each(|user| function.args(user).iter().for_each(|&arg| self.used[arg] = true));
        }
        let mut at_end: Table<Block, Pending> = Table::filled(function.blocks.len(), Vec::new());
        for _ in 0..MAX_SWEEPS {
            let mut changed = false;
            let mut events = events.iter().copied().peekable();
            for block in function.blocks.keys() {
                let mut pending = Pending::new();
                for &pred in &function.blocks[block].preds {
                    pending.extend(at_end[pred].iter().map(|&(access, carried)| (access, carried || pred >= block)));
                }
                if function.blocks[block].preds.len() > 1 {
                    pending.sort_unstable();
                    pending.dedup();
                }
                while let Some(event) = events.next_if(|&event| function.block(event) == block) {
                    self.visit(event, &mut pending);
                }
                self.forget(&mut pending);
                changed |= pending != at_end[block] && function.blocks[block].succs.iter().any(|&succ| succ <= block);
                at_end[block] = pending;
            }
            if !changed {
                return;
            }
        }
        events.iter().filter(|&&event| function.op(event) != Op::Barrier).for_each(|&event| self.synced[event] = true);
    }

    fn visit(&mut self, event: Value, pending: &mut Pending) {
        let function = self.function;
        let is_access = !matches!(function.op(event), Op::Barrier | Op::WaveSync);
        self.synced[event] |= match function.op(event) {
            Op::Barrier => false,
            Op::WaveSync => pending.iter().any(|&(access, _)| !is_on_chip(function, access)),
            _ if self.synced[event] => true,
            _ => {
                let on_chip = pending.iter().filter(|&&(access, _)| is_on_chip(function, access));
                (is_on_chip(function, event) && on_chip.count() >= 8 * MAX_PENDING)
                    || pending.iter().any(|&(access, carried)| {
                        self.overlap.needs_order(access, event, carried, |atomic| self.used[atomic])
                    })
            }
        };
        if self.synced[event] || function.op(event) == Op::Barrier {
            pending.clear();
        }
        if is_access {
            pending.push((event, false));
            if pending.len() > 2 * MAX_PENDING {
                self.forget(pending);
            }
        }
    }

    fn forget(&self, pending: &mut Pending) {
        let mut excess =
            pending.iter().filter(|entry| !is_on_chip(self.function, entry.0)).count().saturating_sub(MAX_PENDING);
        for loads_only in [true, false] {
            pending.retain(|&(access, _)| {
                let goes = excess > 0
                    && !is_on_chip(self.function, access)
                    && (!loads_only || kind(self.function, access) == Op::Load);
                excess -= usize::from(goes);
                !goes
            });
        }
    }
}
