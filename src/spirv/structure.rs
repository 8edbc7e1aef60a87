//! Arranges a reducible graph as nested ifs and loops, with no block written twice.
//!
//! Each block hangs under its immediate dominator: as an *arm* of that block's branch if nothing else leads to it,
//! and otherwise as a *member*, which comes after the branch has joined. A block that leaves loops is a member of
//! the outermost one, after its end. An edge then breaks from or continues its innermost loop, or *falls* through
//! the ends of constructs until it meets its target.
//!
//! A member that some edge has to fall past gets a *guard*, `if (next == member)`. A loop whose end is reached by
//! edges that leave it gets a *dispatch*, which tests `next` too. A block is *routed* if an edge to it meets either:
//! all its edges then set `next`, and its phis are variables. Plain ifs and loops need none of that.
//!
//! A graph that would nest too deeply for drivers is laid out flat: every block is a member of its loop.
//!
//! # Invariants
//! - It is given a reducible graph whose blocks are in reverse postorder, with each loop's blocks together.
//! - Each block is written once, and a parent's members come in the order of their numbers. So every edge but a back
//!   edge leads further down the code, and can get there by falling and breaking.
//! - Either all edges to a block set `next`, or none does. An edge that does not set it meets no test of it.
//! - A block dominates the same blocks as before, up to its [horizon](Structure::horizon).
//!
//! # Example
//! ```text
//! b0: branch c, b1, b2        b0
//! b1: branch d, b2, b3        if (c) { b1; if (d) next = b2; else next = b3; } else next = b2;
//! b2: jump b3                 if (next == b2) { b2; next = b3; }
//! b3: return                  b3
//! ```
//! `b0` dominates all three. Only one edge leads to `b1`, so that is an arm, and `b2` and `b3` are members. The edge
//! from `b1` to `b3` has to fall past `b2`. So `b2` gets a guard, and both are routed.

use crate::analysis::Loops;
use crate::entity::{Entity, Table};
use crate::error::Result;
use crate::interface::quirks::Quirks;
use crate::ir::{Block, Dominators, Function, Op};
use crate::limits;

/// A graph that would nest deeper is laid out flat. SPIR-V allows 1,023 levels, but a driver may hand the code to a C++
/// compiler, as MoltenVK does, and clang stops at 256.
const MAX_NESTING: usize = 200;

/// The same for a driver that is wrong past 80 levels. One instruction may add a few of its own.
const MAX_SHALLOW_NESTING: usize = 64;

/// The horizon of a block that dominates all that it did before.
const EVERYWHERE: Block = Block(u32::MAX);

/// One step in writing the function.
#[derive(Debug, Clone, Copy)]
pub enum LayoutStep {
    /// A block's phis and instructions, and its exit up to the arms.
    Block(Block),
    /// The edge to that successor of the block's branch. The successor's own steps follow if it is an arm.
    Arm(Block, usize),
    EndArm,
    /// The end of a branch's arms.
    Join,
    Guard(Block),
    EndGuard,
    Loop,
    EndLoop {
        header: Block,
        dispatch: bool,
    },
}

/// How an edge reaches its target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Arm,
    Fall,
    Break,
    Continue,
}

/// A block's place in the tree of arms and members.
#[derive(Clone, Copy, Default)]
struct TreeNode {
    depth: u32,
    is_arm: bool,
    routed: bool,
    /// Whether it heads a loop that has a dispatch, or is left for more than one block. All ways out then meet at the
    /// loop's end, so no block inside is sure to dominate what it did beyond there.
    tangled: bool,
    /// Its members form a list, which starts here and goes on through `previous_member`. The entry block, which is no
    /// member, marks the end.
    last_member: Block,
    previous_member: Block,
    horizon: Block,
}

pub struct Structure {
    pub steps: Vec<LayoutStep>,
    /// Whether some value may be used past its horizon.
    pub has_horizons: bool,
    nodes: Table<Block, TreeNode>,
    loops: Loops,
}

impl Structure {
    pub fn new(function: &Function, dominators: &Dominators, quirks: Quirks) -> Result<Self> {
        let loops = Loops::new(function);
        // Loops nest even in the flat layout, so their depth has a limit of its own.
        let mut nesting = Table::filled(function.blocks.len(), 0);
        for header in function.blocks.keys().filter(|&block| loops.last(block).is_some()) {
            nesting[header] = loops.parent(header).map_or(0, |parent| nesting[parent]) + 1;
            limits::LOOP_NESTING.check(nesting[header])?;
        }
        let mut this = Self { steps: Vec::new(), has_horizons: false, nodes: Table::default(), loops };
        let max_nesting = if quirks.deep_nesting_is_wrong { MAX_SHALLOW_NESTING } else { MAX_NESTING };
        // The depth is known only once the blocks are arranged, so the nested layout is tried first.
        let deepest = this.arrange(function, Some(dominators));
        let flat = deepest > max_nesting;
        if flat {
            this.arrange(function, None);
        }
        // In the flat layout any block may be behind a guard, and is sure to dominate only itself. Otherwise its
        // horizon is the end of the innermost tangled loop around it.
        this.nodes[Block(0)].horizon = EVERYWHERE;
        for block in function.blocks.keys().skip(1) {
            let horizon = match this.loops.last(block) {
                _ if flat => block,
                Some(last) if this.nodes[block].tangled => last,
                _ => this.loops.parent(block).map_or(EVERYWHERE, |header| this.nodes[header].horizon),
            };
            this.nodes[block].horizon = horizon;
            this.has_horizons |= horizon != EVERYWHERE;
        }
        Ok(this)
    }

    pub fn way(&self, from: Block, to: Block) -> Way {
        match self.loops.innermost(from) {
            Some(header) if header == to => Way::Continue,
            Some(header) if !self.loops.contains(header, to) => Way::Break,
            _ if self.nodes[to].is_arm => Way::Arm,
            _ => Way::Fall,
        }
    }

    pub fn is_routed(&self, block: Block) -> bool {
        self.nodes[block].routed
    }

    /// Up to this block, all that `block` dominates in the IR it also dominates in the structured code. A use beyond
    /// it has to read the value from a variable.
    #[inline]
    pub fn horizon(&self, block: Block) -> Block {
        self.nodes[block].horizon
    }

    /// Lists the steps, for the flat layout if there are no dominators. Gives the deepest nesting.
    fn arrange(&mut self, function: &Function, dominators: Option<&Dominators>) -> usize {
        // First each block is hung in the tree. A parent has a lower number, so its depth is already known.
        self.nodes = Table::filled(function.blocks.len(), TreeNode::default());
        for block in function.blocks.keys().skip(1) {
            let (parent, is_arm) = match dominators {
                Some(dominators) => self.place(function, block, dominators.idom(block)),
                None => (self.loops.parent(block).unwrap_or_default(), false),
            };
            self.nodes[block] = TreeNode { depth: self.nodes[parent].depth + 1, is_arm, ..TreeNode::default() };
            if !is_arm {
                self.nodes[block].previous_member = self.nodes[parent].last_member;
                self.nodes[parent].last_member = block;
            }
        }
        // Then the tree is walked in the order of the code.
        self.steps = Vec::with_capacity(4 * function.blocks.len());
        TreeWalk::default().run(self, function)
    }

    /// The block's parent, and whether it is an arm.
    fn place(&self, function: &Function, block: Block, idom: Block) -> (Block, bool) {
        // A block outside loops that hold its dominator has to come after the outermost of them.
        let around = std::iter::successors(self.loops.innermost(idom), |&header| self.loops.parent(header));
        if let Some(left) = around.take_while(|&header| !self.loops.contains(header, block)).last() {
            return (left, false);
        }
        // Back edges do not count as entries, since they stay inside the block's own loop.
        let has_one_entry =
            |block: Block| function.blocks[block].preds.iter().filter(|&&pred| pred < block).nth(1).is_none();
        // A block that simply follows its dominator is a member, which saves a level of nesting. That is so after a
        // jump, and after `if (c) break`, `continue` or `return`, where the rest needs no `else` around it. If both
        // successors return, the earlier one is the arm.
        let is_rest = match function.blocks[idom].succs[..] {
            [_] => function.op(function.exit(idom)) == Op::Jump,
            [first, second] => {
                let other = if first == block { second } else { first };
                let returns = |block: Block| function.blocks[block].succs.is_empty();
                matches!(self.way(idom, other), Way::Break | Way::Continue)
                    || (returns(other) && has_one_entry(other) && (!returns(block) || other < block))
            }
            _ => false,
        };
        (idom, has_one_entry(block) && !is_rest)
    }

    /// A number that orders targets by how far an edge has to fall to reach them. Falling only ever leaves
    /// constructs, so a target nearer the root is farther away, and at one depth a later target is.
    fn distance(&self, from: Block, to: Block) -> u64 {
        let depth = self.nodes[to].depth;
        let (depth, place) = match self.loops.last(to) {
            // A back edge falls to the end of its loop's body, which is just after the header's last member there.
            Some(last) if to <= from => (depth + 1, 2 * last.index() + 1),
            _ => (depth, 2 * to.index()),
        };
        u64::from(!depth) << 32 | place as u64
    }
}

/// A set of edges that have not reached their targets yet.
#[derive(Clone, Copy, Default)]
struct Edges {
    /// Where their targets start in `TreeWalk::targets` or `TreeWalk::breaks`.
    start: usize,
    /// The greatest `Structure::distance` among them, or 0 if there are none.
    farthest: u64,
}

/// What the walk still has to do. It keeps these on a stack of its own, since a graph may be too deep to recurse.
enum WalkTask {
    Step(LayoutStep),
    Member(Block),
}

/// A walk of the tree in the order of the code, which finds the guards and dispatches.
#[derive(Default)]
struct TreeWalk {
    tasks: Vec<WalkTask>,
    /// The edges that are falling in the innermost arm or guard, and in those around it.
    falling: Edges,
    outer: Vec<Edges>,
    /// The targets of the falling edges, apart from those that are already marked as routed.
    targets: Vec<Block>,
    /// The edges that break from each open loop, and their targets.
    loops: Vec<Edges>,
    breaks: Vec<Block>,
}

impl TreeWalk {
    /// Appends the steps to `structure`, and gives the deepest nesting.
    fn run(mut self, structure: &mut Structure, function: &Function) -> usize {
        let mut deepest = 0;
        self.enter(structure, function, Block(0));
        while let Some(task) = self.tasks.pop() {
            match task {
                WalkTask::Member(block) => {
                    if self.falling.farthest > structure.distance(Block(0), block) {
                        // Some edge has to get past this member, so a guard lets in only those that are meant for it.
                        self.route_falling(structure, block);
                        structure.steps.push(LayoutStep::Guard(block));
                        self.tasks.push(WalkTask::Step(LayoutStep::EndGuard));
                        self.nest();
                    } else {
                        self.land_falling();
                    }
                    self.enter(structure, function, block);
                }
                WalkTask::Step(step @ LayoutStep::Arm(block, index)) => {
                    structure.steps.push(step);
                    self.nest();
                    self.follow(structure, function, block, function.blocks[block].succs[index]);
                }
                WalkTask::Step(LayoutStep::EndLoop { header, .. }) => self.end_loop(structure, header),
                WalkTask::Step(step) => {
                    if matches!(step, LayoutStep::EndArm | LayoutStep::EndGuard) {
                        // The edges that fall out of the construct join those that were already falling around it.
                        let outer = self.outer.pop().unwrap_or_default();
                        self.falling = Edges { farthest: outer.farthest.max(self.falling.farthest), ..outer };
                    }
                    structure.steps.push(step);
                }
            }
            deepest = deepest.max(self.outer.len() + self.loops.len());
        }
        deepest
    }

    /// Opens an arm or a guard, in which no edge is falling yet.
    fn nest(&mut self) {
        self.outer.push(self.falling);
        self.falling = Edges { start: self.targets.len(), farthest: 0 };
    }

    /// Records that all falling edges have reached their target.
    fn land_falling(&mut self) {
        self.targets.truncate(self.falling.start);
        self.falling.farthest = 0;
    }

    /// Records that the falling edges meet a test for `block`. They and all other edges to it must then set `next`.
    fn route_falling(&mut self, structure: &mut Structure, block: Block) {
        for target in self.targets.drain(self.falling.start..).chain([block]) {
            structure.nodes[target].routed = true;
        }
    }

    /// Writes a block's step, and schedules its arms and members. Tasks are pushed in the reverse of their order.
    fn enter(&mut self, structure: &mut Structure, function: &Function, block: Block) {
        let mut member = structure.nodes[block].last_member;
        let mut push_members_after = |tasks: &mut Vec<WalkTask>, nodes: &Table<Block, TreeNode>, bound: Block| {
            while member > bound {
                tasks.push(WalkTask::Member(member));
                member = nodes[member].previous_member;
            }
        };
        // The members of a header that lie outside its loop come after the loop's end.
        if let Some(last) = structure.loops.last(block) {
            push_members_after(&mut self.tasks, &structure.nodes, last);
            self.tasks.push(WalkTask::Step(LayoutStep::EndLoop { header: block, dispatch: false }));
            self.loops.push(Edges { start: self.breaks.len(), farthest: 0 });
            structure.steps.push(LayoutStep::Loop);
        }
        push_members_after(&mut self.tasks, &structure.nodes, block);
        structure.steps.push(LayoutStep::Block(block));
        let succs = &function.blocks[block].succs;
        match function.op(function.exit(block)) {
            Op::Jump => self.depart(structure, block, succs[0]),
            Op::Branch | Op::Switch => {
                self.tasks.push(WalkTask::Step(LayoutStep::Join));
                for index in (0..succs.len()).rev() {
                    self.tasks.extend([LayoutStep::EndArm, LayoutStep::Arm(block, index)].map(WalkTask::Step));
                }
            }
            _ => {}
        }
    }

    /// Takes one edge of a branch.
    fn follow(&mut self, structure: &mut Structure, function: &Function, from: Block, to: Block) {
        if structure.way(from, to) == Way::Arm {
            self.enter(structure, function, to);
        } else {
            self.depart(structure, from, to);
        }
    }

    /// Adds an edge to those that are falling or breaking. One that continues its loop is there at once.
    fn depart(&mut self, structure: &Structure, from: Block, to: Block) {
        let (edges, targets) = match (structure.way(from, to), self.loops.last_mut()) {
            (Way::Break, Some(breaks)) => (breaks, &mut self.breaks),
            (Way::Fall, _) => (&mut self.falling, &mut self.targets),
            _ => return,
        };
        edges.farthest = edges.farthest.max(structure.distance(from, to));
        targets.push(to);
    }

    fn end_loop(&mut self, structure: &mut Structure, header: Block) {
        let breaks = self.loops.pop().unwrap_or_default();
        // An edge that falls to the end of the body repeats the loop, unless it is bound for somewhere farther.
        let dispatch = self.falling.farthest > structure.distance(header, header);
        if dispatch {
            self.route_falling(structure, header);
        } else {
            self.land_falling();
        }
        // The edges that broke out of the loop now fall on from its end.
        let targets = &self.breaks[breaks.start..];
        structure.nodes[header].tangled = dispatch || targets.iter().any(|&target| target != targets[0]);
        self.targets.extend(self.breaks.drain(breaks.start..));
        self.falling.farthest = self.falling.farthest.max(breaks.farthest);
        structure.steps.push(LayoutStep::EndLoop { header, dispatch });
    }
}
