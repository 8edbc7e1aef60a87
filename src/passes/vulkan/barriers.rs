//! The guest's waves may meet at different barriers, or end while others wait. In Vulkan all threads of a workgroup have
//! to reach the same barrier. Where `Convergence` cannot show that they do, the shader becomes a loop around one:
//!
//! ```text
//! resume:  go on from the place that %state names
//!          ...       a barrier, or the end, sets %state and jumps to `meet`
//! meet:    branch reconvene(%state is no end), resume, end
//! ```
//!
//! A barrier in a loop is resumed through that loop's header, so that the graph stays reducible.

use std::collections::BTreeMap;

use crate::analysis::Analyses;
use crate::error::Result;
use crate::guest::target::Launching;
use crate::ir::attr::{Fence, TrapCause};
use crate::ir::{Block, Function, Op, OpSet, Type, Value};

/// The states. Barrier `n` is resumed in state `n`, counting from 1. Trap `n` is taken in state `ENDED + n`.
const START: u32 = 0;
const ENDED: u32 = 1 << 31;

/// Where one loop, or the whole shader, sends each state: the first entry whose number is at least the state's.
type Routes = Vec<(u32, Block)>;

pub fn barriers(function: &mut Function, analyses: &Analyses) -> Result<()> {
    let mut sites = function.find(OpSet::of(&[Op::Barrier]));
    sites.retain(|&site| function.block(site) != Block(0));
    // One wave that is a subgroup takes every branch as one.
    let may_part = if function.info.narrowed { function.info.threads() > 1 } else { function.info.waves() > 1 };
    if sites.is_empty() || function.info.launching() != Launching::InWorkgroup || !may_part {
        return Ok(());
    }
    let convergence = analyses.convergence(function);
    if sites.iter().all(|&site| convergence.all_reach(function.block(site))) {
        return Ok(());
    }

    let loops = analyses.loops(function);
    let ends: Vec<Block> = function.blocks.keys().filter(|&block| function.blocks[block].succs.is_empty()).collect();
    let ends: Vec<Value> = ends.into_iter().map(|block| function.exit(block)).collect();
    let homes: Vec<Block> = sites.iter().map(|&site| function.block(site)).collect();
    let fence = sites.iter().map(|&site| function.fence(site)).find(|&fence| fence != Fence::None);
    let (resume, meet) = (function.add_block(), function.add_block());
    let mut editor = Editor { pc: function.pc(sites[0]), function };
    let next_state = editor.phi(meet, 0, START);

    // Each barrier becomes a way to `meet`, and a route back from each loop around it. The entry stands for the shader.
    let mut routes: BTreeMap<Block, Routes> = BTreeMap::new();
    for ((state, site), home) in (1..).zip(sites).zip(homes) {
        let mut target = editor.cut_at(site, meet, state);
        let headers = std::iter::successors(loops.innermost(home), |&header| loops.parent(header));
        for header in headers.chain([Block(0)]) {
            let routes = routes.entry(header).or_default();
            routes.pop_if(|(_, last)| *last == target);
            routes.push((state, target));
            target = header;
        }
    }
    // A trap waits for the others too. That of a jump is reached only in a module that reports faults.
    let mut traps = Vec::new();
    for end in ends {
        let function = &*editor.function;
        let can_be_reached = function.info.loads_fault || function.attr(end) == TrapCause::Exception as u32;
        let mut state = ENDED;
        if function.op(end) == Op::Trap && can_be_reached {
            traps.push((function.attr(end), function.pc(end)));
            state += traps.len() as u32;
        }
        editor.cut_at(end, meet, state);
    }

    // Inner loops come first, so that each header has its phi for the state before an edge brings one.
    for (&header, routes) in routes.iter().rev().filter(|(header, _)| **header != Block(0)) {
        let body = editor.function.split_block(header, 0);
        let state = editor.phi(header, editor.function.blocks[header].preds.len(), START);
        editor.route(header, state, [(START, body)].iter().chain(routes));
    }
    let start = editor.function.split_block(Block(0), editor.function.blocks[Block(0)].insts.len() - 1);
    let (state, first) = (editor.phi(resume, 0, START), editor.number(START));
    editor.exit(Block(0), Op::Jump, &[], &[resume], first);
    editor.route(resume, state, [(START, start)].iter().chain(&routes[&Block(0)]).chain(&[(u32::MAX, meet)]));
    editor.meet(meet, resume, next_state, fence.unwrap_or(Fence::None), &traps);

    function.reorder_blocks();
    function.resolve_identities();
    function.restore_dominance()
}

struct Editor<'f> {
    function: &'f mut Function,
    pc: u32,
}

impl Editor<'_> {
    fn number(&mut self, number: u32) -> Value {
        self.function.constant(Type::B32, number.into())
    }

    /// Adds the block's last phi, with `first` on each of the edges that it has so far.
    fn phi(&mut self, block: Block, edges: usize, first: u32) -> Value {
        let args = vec![self.number(first); edges];
        self.function.append(block, Op::Phi, Type::B32, 0, &args, self.pc)
    }

    fn is_below(&mut self, block: Block, state: Value, bound: u32) -> Value {
        let args = [state, self.number(bound)];
        self.function.append(block, Op::ULt, Type::Bool, 0, &args, self.pc)
    }

    /// Ends a block. A successor's last phi gets `state`, and its others get back what they had.
    fn exit(&mut self, block: Block, op: Op, args: &[Value], succs: &[Block], state: Value) {
        self.function.append(block, op, Type::Void, 0, args, self.pc);
        for &succ in succs {
            self.function.add_edge(block, succ);
            let phis = self.function.blocks[succ].phis.clone();
            for &phi in &phis {
                let operand = if Some(&phi) == phis.last() { state } else { phi };
                let args = [self.function.args(phi), &[operand]].concat();
                self.function.redefine(phi, Op::Phi, 0, &args);
            }
        }
    }

    /// Replaces an instruction with a jump to `meet`, and gives the block of those that came after it.
    fn cut_at(&mut self, place: Value, meet: Block, state: u32) -> Block {
        let block = self.function.block(place);
        let index = self.function.blocks[block].insts.iter().position(|&value| value == place).unwrap_or_default();
        let rest = self.function.split_block(block, index + 1);
        self.function.blocks[block].insts.pop();
        let state = self.number(state);
        self.exit(block, Op::Jump, &[], &[meet], state);
        rest
    }

    /// Ends `block` with a chain of tests that sends each state on its route.
    fn route<'r>(&mut self, mut block: Block, state: Value, routes: impl Iterator<Item = &'r (u32, Block)>) {
        let mut routes = routes.peekable();
        while let Some(&(last_state, target)) = routes.next() {
            if routes.peek().is_none() {
                return self.exit(block, Op::Jump, &[], &[target], state);
            }
            let (takes_it, next) = (self.is_below(block, state, last_state + 1), self.function.add_block());
            self.exit(block, Op::Branch, &[takes_it], &[target, next], state);
            block = next;
        }
    }

    /// Fills the block in which the threads meet, and adds the shader's end behind it. Each trap is a cause and a pc.
    fn meet(&mut self, meet: Block, resume: Block, state: Value, fence: Fence, traps: &[(u32, u32)]) {
        let is_busy = self.is_below(meet, state, ENDED);
        let goes_on = self.function.append(meet, Op::Reconvene, Type::Bool, fence as u32, &[is_busy], self.pc);
        let mut end = self.function.add_block();
        self.exit(meet, Op::Branch, &[goes_on], &[resume, end], state);
        for (own_state, &(cause, pc)) in (ENDED + 1..).zip(traps) {
            let (next, trap) = (self.function.add_block(), self.function.add_block());
            let args = [state, self.number(own_state)];
            let is_trapped = self.function.append(end, Op::Eq, Type::Bool, 0, &args, self.pc);
            self.exit(end, Op::Branch, &[is_trapped], &[trap, next], state);
            self.function.append(trap, Op::Trap, Type::Void, cause, &[], pc);
            end = next;
        }
        self.exit(end, Op::Return, &[], &[], state);
    }
}
