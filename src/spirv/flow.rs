//! Writes the constructs that [`Structure`](super::structure::Structure) planned, and the phis between them.
//!
//! An edge to a block that is not routed carries the values of that block's phis as its *cargo*. All edges that meet
//! at a label go to the same block or carry nothing, so their cargoes merge into phis there.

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
use crate::ir::attr::TrapCause;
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
        let (writer, structure) = (emitter.writer, emitter.structure);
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
        for &step in &structure.steps {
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
                LayoutStep::Loop => flow.begin_loop(),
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
        let (writer, function) = (self.emitter.writer, self.emitter.function);
        let mut cargo = self.falling.take().unwrap_or_default();
        let routed = self.emitter.structure.is_routed(block);
        self.emitter.block = block;
        for phi in self.emitter.live_phis(block) {
            let kind = self.emitter.phi_kind(phi);
            let copies: SmallVec<[Val; 8]> = (0..self.emitter.width(phi))
                .map(|copy| match cargo.next() {
                    Some(index) if !routed => self.cargo[index],
                    _ => writer.load(kind, self.variable(phi, copy, kind)),
                })
                .collect();
            self.emitter.define(phi, &copies);
        }
        self.emitter.instructions(block)?;
        let exit = function.exit(block);
        match function.op(exit) {
            Op::Jump => self.take_edge(block, function.blocks[block].succs[0]),
            Op::Branch => self.branch(block),
            Op::Switch => self.switch(block)?,
            op => {
                // Every jump's targets are proven, so only an exception can get to a trap.
                if op == Op::Trap && function.attr(exit) == TrapCause::Exception as u32 {
                    writer.note(Note::Trap);
                }
                self.emitter.end();
            }
        }
        Ok(())
    }

    /// Gathers the values of the target's phis, or stores them if it is routed.
    fn load_edge(&mut self, from: Block, to: Block) -> Cargo {
        let (writer, function) = (self.emitter.writer, self.emitter.function);
        let (start, routed) = (self.cargo.len(), self.emitter.structure.is_routed(to));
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
        meeting.map_or(0, |meeting| {
            meeting.arrivals.push((self.emitter.writer.label(), cargo));
            meeting.label
        })
    }

    fn take_edge(&mut self, from: Block, to: Block) {
        let cargo = self.load_edge(from, to);
        match self.emitter.structure.way(from, to) {
            Way::Arm | Way::Fall => self.falling = Some(cargo),
            way => self.emitter.writer.jump(self.arrive(way, cargo)),
        }
    }

    fn open_fork(&mut self) -> Id {
        let (merge, scope) = (self.meeting(), self.emitter.writer.open_scope());
        let label = merge.label;
        self.forks.push(Fork { merge, declared: false, arms: SmallVec::new(), scope });
        label
    }

    /// Comes just before the fork's branch. One whose edges all go straight to their labels needs no merge.
    fn declare_arms(&mut self, arms: SmallVec<[Option<Id>; 2]>) {
        let writer = self.emitter.writer;
        if let Some(fork) = self.forks.last_mut() {
            fork.declared = arms.iter().any(Option::is_some);
            (fork.arms, fork.scope) = (arms, writer.open_scope());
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
        let labels = [0, 1].map(|index| {
            let to = function.blocks[block].succs[index];
            let way = structure.way(block, to);
            let arm = (way == Way::Arm || structure.is_routed(to)).then(|| writer.fresh());
            arms.push(arm);
            arm.unwrap_or_else(|| {
                let cargo = self.load_edge(block, to);
                self.arrive(way, cargo)
            })
        });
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

    fn guard(&mut self, block: Block) {
        let writer = self.emitter.writer;
        let (condition, body, merge) = (self.is_next(block), writer.fresh(), self.open_fork());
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
                let (start, first) = (self.cargo.len(), arrivals[0].1.clone());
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

    fn begin_loop(&mut self) {
        let writer = self.emitter.writer;
        let (before, header, body) = (writer.label(), writer.fresh(), writer.fresh());
        let (latch, merge) = (self.meeting(), self.meeting());
        writer.jump(header);
        writer.begin_block(header);
        let entering = self.falling.take().unwrap_or_default();
        let phis: Vec<_> = entering.map(|index| writer.open_phi(self.cargo[index], before, latch.label)).collect();
        self.falling = Some(self.cargo.len()..self.cargo.len() + phis.len());
        self.cargo.extend(phis.iter().map(|phi| phi.value));
        writer.inst(Spv::LoopMerge, &[merge.label, latch.label, 0]);
        writer.jump(body);
        writer.begin_block(body);
        self.loops.push(OpenLoop { header, latch, merge, phis, scope: writer.open_scope() });
        if let Some(bound) = self.emitter.options.loop_bound {
            writer.note(Note::BoundedLoops);
            let counter = *self.iterations.get_or_insert_with(|| writer.local(ValKind::Uint));
            let count = writer.load(ValKind::Uint, counter);
            let spent = writer.begin_if(count.eq(bound));
            self.emitter.end();
            writer.leave_if(&spent);
            writer.store(counter, count.add(1));
        }
    }

    fn end_loop(&mut self, header: Block, dispatch: bool) {
        let writer = self.emitter.writer;
        if let Some(cargo) = self.falling.take() {
            if dispatch {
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
