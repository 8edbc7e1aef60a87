//! Writes the constructs that [`Structure`](super::structure::Structure) planned, and the phis between them.
//!
//! An edge to a block that is not routed carries the values of that block's phis as its *cargo*. An edge to a routed
//! block stores them in variables instead, and carries nothing.
//!
//! # Invariants
//! - The unrouted edges that meet at a label all go to one block, and never meet a routed edge there. So their cargoes
//!   line up, and merge into phis at that label.
//! - Between steps, `falling` is set if a SPIR-V block is open, so that its end still has to be written.
//! - `forks` and `loops` are the constructs that are open, the innermost last.
//!
//! # Example
//! ```text
//! b0: branch c, b1, b3          if (c) {
//! b1: branch d, b2, b3              if (d) { b2 }
//! b2: jump b3                       t = phi(z, y)
//! b3: r = phi b0: x,            }
//!         b1: y, b2: z          r = phi(t, x)
//! ```
//! The edges from `b1` and `b2` meet at the inner merge first, so `b3`'s one phi becomes two.

use std::ops::Range;

use hashbrown::HashSet;
use rspirv::spirv::Op as Spv;
use smallvec::SmallVec;

use super::Note;
use super::control::OpenPhi;
use super::emitter::SpirvEmitter;
use super::structure::{LayoutStep, Way};
use super::value::{CastScope, Val, ValKind};
use super::writer::Id;
use crate::entity::Table;
use crate::error::Result;
use crate::ir::{Block, Op, Value, Word};
use crate::limits;

/// A range of `ConstructWriter::cargo`.
type Cargo = Range<usize>;

/// A label that is yet to be written, and the blocks that branch to it.
struct Meeting {
    label: Id,
    arrivals: SmallVec<[(Id, Cargo); 2]>,
}

/// A branch or guard whose arms are being written.
struct Fork {
    merge: Meeting,
    /// Whether an `OpSelectionMerge` names the merge.
    declared: bool,
    /// Each arm's label; none if the branch goes straight to where the edge leads.
    arms: SmallVec<[Option<Id>; 2]>,
    scope: CastScope,
}

struct OpenLoop<'w> {
    header: Id,
    latch: Meeting,
    merge: Meeting,
    phis: Vec<OpenPhi<'w>>,
    scope: CastScope,
}

pub struct ConstructWriter<'e, 'w> {
    emitter: &'e mut SpirvEmitter<'w>,
    /// What falls out of the open block; none if no block is open.
    falling: Option<Cargo>,
    cargo: Vec<Val<'w>>,
    forks: Vec<Fork>,
    loops: Vec<OpenLoop<'w>>,
    /// The variable that names the block to go to.
    next: Option<Id>,
    /// The variables for the phis of routed blocks, by copy and phi, or 0 until one is needed.
    variables: Vec<Table<Value, Id>>,
    /// The variable that counts loop iterations.
    iterations: Option<Id>,
}

impl<'e, 'w> ConstructWriter<'e, 'w> {
    /// Writes the whole of `main`.
    pub fn write(emitter: &'e mut SpirvEmitter<'w>) -> Result<()> {
        let writer = emitter.writer;
        let structure = emitter.structure;
        emitter.count_turns_after_misses();
        let mut flow = Self {
            emitter,
            falling: Some(0..0),
            cargo: Vec::new(),
            forks: Vec::new(),
            loops: Vec::new(),
            next: None,
            variables: Vec::new(),
            iterations: None,
        };
        for (index, &step) in structure.steps.iter().enumerate() {
            match step {
                LayoutStep::Block(block) => flow.block(block)?,
                LayoutStep::Arm(block, index) => flow.arm(block, index),
                LayoutStep::EndArm => flow.end_arm(),
                LayoutStep::Join => flow.join(),
                LayoutStep::Guard(block) => flow.guard(block),
                LayoutStep::EndGuard => {
                    flow.end_arm();
                    flow.join();
                }
                LayoutStep::Loop => flow.begin_loop(&structure.steps[index..]),
                LayoutStep::EndLoop { header, dispatch } => flow.end_loop(header, dispatch),
            }
            limits::SPIRV_IDS.check(writer.id_bound())?;
        }
        if flow.falling.is_some() {
            flow.emitter.end();
        }
        Ok(())
    }

    fn meeting(&self) -> Meeting {
        Meeting { label: self.emitter.writer.fresh(), arrivals: SmallVec::new() }
    }

    /// The variable that names the block to go to, which is declared at its first use.
    fn next(&mut self) -> Id {
        *self.next.get_or_insert_with(|| self.emitter.writer.local(ValKind::Uint))
    }

    fn is_next(&mut self, block: Block) -> Val<'w> {
        self.emitter.writer.load(ValKind::Uint, self.next()).eq(block.0)
    }

    fn variable(&mut self, phi: Value, copy: usize, kind: ValKind) -> Id {
        while self.variables.len() <= copy {
            self.variables.push(self.emitter.function.table(0));
        }
        let variable = &mut self.variables[copy][phi];
        if *variable == 0 {
            *variable = self.emitter.writer.local(kind);
        }
        *variable
    }

    fn block(&mut self, block: Block) -> Result<()> {
        let writer = self.emitter.writer;
        let function = self.emitter.function;
        let mut cargo = self.falling.take().unwrap_or_default();
        let routed = self.emitter.structure.is_routed(block);
        self.emitter.block = block;
        for phi in self.emitter.live_phis(block) {
            let kind = self.emitter.phi_kind(phi);
            let mut copies = SmallVec::<[Val; 8]>::new();
            for copy in 0..self.emitter.width(phi) {
                // The phi's value has come as cargo, or else waits in its variable.
                let value = match cargo.next() {
                    Some(index) if !routed => self.cargo[index],
                    _ => writer.load(kind, self.variable(phi, copy, kind)),
                };
                copies.push(value);
            }
            self.emitter.define(phi, &copies);
        }
        self.emitter.instructions(block)?;
        let exit = function.exit(block);
        match function.op(exit) {
            Op::Jump => self.take_edge(block, function.blocks[block].succs[0]),
            Op::Branch => self.branch(block),
            Op::Switch => self.switch(block)?,
            op => {
                if op == Op::Trap {
                    self.emitter.report_trap(exit);
                }
                self.emitter.end();
            }
        }
        Ok(())
    }

    /// Gathers the values of the target's phis, or stores them if it is routed.
    fn load_edge(&mut self, from: Block, to: Block) -> Cargo {
        let writer = self.emitter.writer;
        let function = self.emitter.function;
        let start = self.cargo.len();
        let routed = self.emitter.structure.is_routed(to);
        self.emitter.block = from;
        let mut edge = None;
        for phi in self.emitter.live_phis(to) {
            let source = function.arg(phi, *edge.get_or_insert_with(|| function.edge_index(from, to)));
            let kind = self.emitter.phi_kind(phi);
            for copy in 0..self.emitter.width(phi) {
                let value = self.emitter.get(source, copy).cast(kind);
                if routed {
                    writer.store(self.variable(phi, copy, kind), value);
                } else {
                    self.cargo.push(value);
                }
            }
        }
        if routed {
            writer.store(self.next(), writer.uint(to.0));
        }
        start..self.cargo.len()
    }

    /// Records that the open block will branch to where an edge of that way leads first, and gives that label.
    fn arrive(&mut self, way: Way, cargo: Cargo) -> Id {
        let meeting = match way {
            Way::Break => self.loops.last_mut().map(|open| &mut open.merge),
            Way::Continue => self.loops.last_mut().map(|open| &mut open.latch),
            Way::Arm | Way::Fall => self.forks.last_mut().map(|fork| &mut fork.merge),
        };
        let Some(meeting) = meeting else { return 0 };
        meeting.arrivals.push((self.emitter.writer.label(), cargo));
        meeting.label
    }

    fn take_edge(&mut self, from: Block, to: Block) {
        let cargo = self.load_edge(from, to);
        match self.emitter.structure.way(from, to) {
            Way::Arm | Way::Fall => self.falling = Some(cargo),
            way => self.emitter.writer.jump(self.arrive(way, cargo)),
        }
    }

    fn open_fork(&mut self) -> Id {
        let merge = self.meeting();
        let scope = self.emitter.writer.open_scope();
        let label = merge.label;
        self.forks.push(Fork { merge, declared: false, arms: SmallVec::new(), scope });
        label
    }

    /// Gives the open fork its arms, just before its branch is written. A fork whose edges all go straight to their
    /// labels needs no `OpSelectionMerge`.
    fn declare_arms(&mut self, arms: SmallVec<[Option<Id>; 2]>) {
        let writer = self.emitter.writer;
        if let Some(fork) = self.forks.last_mut() {
            fork.declared = arms.iter().any(Option::is_some);
            fork.arms = arms;
            fork.scope = writer.open_scope();
            if fork.declared {
                writer.inst(Spv::SelectionMerge, &[fork.merge.label, 0]);
            }
        }
    }

    fn branch(&mut self, block: Block) {
        let SpirvEmitter { writer, function, structure, .. } = *self.emitter;
        let condition = self.emitter.get(function.arg(function.exit(block), 0), 0);
        self.open_fork();
        let mut arms = SmallVec::new();
        let mut labels = [0; 2];
        for (label, &to) in labels.iter_mut().zip(&function.blocks[block].succs) {
            let way = structure.way(block, to);
            if way == Way::Arm || structure.is_routed(to) {
                // The edge needs a block of its own, for its target's code or for the stores that route it.
                *label = writer.fresh();
                arms.push(Some(*label));
            } else {
                let cargo = self.load_edge(block, to);
                *label = self.arrive(way, cargo);
                arms.push(None);
            }
        }
        self.declare_arms(arms);
        writer.inst(Spv::BranchConditional, &[condition.id(), labels[0], labels[1]]);
    }

    fn switch(&mut self, block: Block) -> Result<()> {
        let SpirvEmitter { writer, function, .. } = *self.emitter;
        let args = function.args(function.exit(block));
        limits::JUMP_TARGETS.check(args.len())?;
        let mut selector = self.emitter.get(args[0], 0);
        let mut cases: Vec<u32> =
            args[1..].iter().map(|&case| function.bits(case).unwrap_or_default() as u32).collect();
        if cases.iter().collect::<HashSet<_>>().len() != cases.len() {
            // SPIR-V forbids equal cases, so switch on the number of the first that matches.
            let numbered = cases.iter().enumerate().rev();
            selector = numbered.fold(writer.uint(u32::MAX), |later, (index, &case)| {
                selector.eq(case).select(writer.uint(index as u32), later)
            });
            cases = (0..cases.len() as u32).collect();
        }
        let labels: Vec<Id> = args.iter().map(|_| writer.fresh()).collect();
        let mut operands = vec![selector.uint_id(), labels[0]];
        operands.extend(cases.iter().zip(&labels[1..]).flat_map(|(&case, &label)| [case, label]));
        self.open_fork();
        self.declare_arms(labels.into_iter().map(Some).collect());
        writer.inst(Spv::Switch, &operands);
        Ok(())
    }

    fn arm(&mut self, block: Block, index: usize) {
        if let Some(label) = self.forks.last().and_then(|fork| fork.arms[index]) {
            self.emitter.writer.begin_block(label);
            self.take_edge(block, self.emitter.function.blocks[block].succs[index]);
        }
    }

    fn end_arm(&mut self) {
        let writer = self.emitter.writer;
        if let Some(cargo) = self.falling.take() {
            writer.jump(self.arrive(Way::Fall, cargo));
        }
        if let Some(fork) = self.forks.last() {
            writer.close_scope(fork.scope);
        }
    }

    fn join(&mut self) {
        if let Some(fork) = self.forks.pop()
            && (fork.declared || !fork.merge.arrivals.is_empty())
        {
            self.meet(&fork.merge);
        }
    }

    /// Opens `if (next == block)`. The edge that skips it is routed, and so has no cargo.
    fn guard(&mut self, block: Block) {
        let writer = self.emitter.writer;
        let condition = self.is_next(block);
        let body = writer.fresh();
        let merge = self.open_fork();
        self.arrive(Way::Fall, 0..0);
        self.declare_arms(SmallVec::from_slice(&[Some(body)]));
        writer.inst(Spv::BranchConditional, &[condition.id(), body, merge]);
        writer.begin_block(body);
    }

    /// Writes the label, and merges what arrives there.
    fn meet(&mut self, meeting: &Meeting) {
        let writer = self.emitter.writer;
        writer.begin_block(meeting.label);
        self.falling = match &meeting.arrivals[..] {
            [] => {
                writer.inst(Spv::Unreachable, &[]);
                None
            }
            [(_, cargo)] => Some(cargo.clone()),
            arrivals => {
                // Each item of cargo needs a phi, unless all edges bring the same value.
                let start = self.cargo.len();
                let first = arrivals[0].1.clone();
                for (offset, index) in first.enumerate() {
                    let incoming = arrivals.iter().map(|(label, cargo)| (self.cargo[cargo.start + offset], *label));
                    let mut merged = self.cargo[index];
                    if !incoming.clone().all(|(value, _)| value.is(merged)) {
                        let operands: SmallVec<[Id; 8]> =
                            incoming.flat_map(|(value, label)| [value.id(), label]).collect();
                        merged = writer.op(Spv::Phi, merged.kind(), &operands);
                    }
                    self.cargo.push(merged);
                }
                Some(start..self.cargo.len())
            }
        };
    }

    /// `steps` are this one and all later ones.
    fn begin_loop(&mut self, steps: &[LayoutStep]) {
        let writer = self.emitter.writer;
        let before = writer.label();
        let header = writer.fresh();
        let body = writer.fresh();
        let latch = self.meeting();
        let merge = self.meeting();
        writer.jump(header);
        writer.begin_block(header);
        // What enters the loop becomes phis in its header. `end_loop` gives them their values from the latch.
        let entering = self.falling.take().unwrap_or_default();
        let phis: Vec<_> = entering.map(|index| writer.open_phi(self.cargo[index], before, latch.label)).collect();
        self.falling = Some(self.cargo.len()..self.cargo.len() + phis.len());
        self.cargo.extend(phis.iter().map(|phi| phi.value));
        writer.inst(Spv::LoopMerge, &[merge.label, latch.label, 0]);
        writer.jump(body);
        writer.begin_block(body);
        self.loops.push(OpenLoop { header, latch, merge, phis, scope: writer.open_scope() });
        self.emitter.count_turn_after_miss();
        if let Some(bound) = self.emitter.options.loop_bound {
            writer.note(Note::BoundedLoops);
            let counter = *self.iterations.get_or_insert_with(|| writer.local(ValKind::Uint));
            let count = writer.load(ValKind::Uint, counter);
            let spent = writer.begin_if(count.eq(bound));
            if let Some(&LayoutStep::Block(first)) = steps.iter().find(|step| matches!(step, LayoutStep::Block(_))) {
                self.emitter.report_spent_bound(self.emitter.function.exit(first));
            }
            self.emitter.end();
            writer.leave_if(&spent);
            writer.store(counter, count.add(1));
        }
    }

    fn end_loop(&mut self, header: Block, dispatch: bool) {
        let writer = self.emitter.writer;
        if let Some(cargo) = self.falling.take() {
            if dispatch {
                // Some of the edges that fall here go on past the loop, and `next` tells them apart.
                let again = self.is_next(header);
                let labels = [Way::Continue, Way::Break].map(|way| self.arrive(way, 0..0));
                writer.inst(Spv::BranchConditional, &[again.id(), labels[0], labels[1]]);
            } else {
                writer.jump(self.arrive(Way::Continue, cargo));
            }
        }
        let Some(open) = self.loops.pop() else { return };
        writer.close_scope(open.scope);
        self.meet(&open.latch);
        for (phi, index) in open.phis.iter().zip(self.falling.take().unwrap_or_default()) {
            phi.close(self.cargo[index]);
        }
        writer.jump(open.header);
        self.meet(&open.merge);
    }
}
