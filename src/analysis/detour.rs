//! Proves that a branch on `any(m)`, a *vote*, may be decided by each lane for itself.
//!
//! A lane outside `m` takes a *detour* when other lanes pull it down the "some" edge. Take the last detour of an
//! execution: from there on the lane decides every branch for itself. If that path has no effect, and ends where the
//! "none" edge leads with the same values as far as they matter, the detour can be removed, and by induction all of
//! them. So the proof follows one lane outside `m` symbolically, and skips nested code whose mask it is outside too.
//!
//! ```text
//! b0: branch any(%m), b1, b2
//! b1: %new = select %m, %a, %old     outside %m this is %old
//!     store %m, ...                  and this does nothing,
//! b2: %v = phi b0:%old, b1:%new      so such a lane has the same %v on both edges
//! ```
//!
//! The induction needs the lane to get out by itself, and that fails where the way out lies on a detour:
//!
//! ```text
//! loop: branch any(%breaks), b1, next
//! b1:   branch any(%live & !%breaks), next, end
//! next: jump loop
//! ```
//!
//! A lane outside `%live` never asks for `b1`, so it would loop for ever. The first vote is a *gate*. Its proof gives a
//! [`WayOut`], by which lanes also pass the gate once none of them is live, and all other proofs follow both of its
//! edges. Lanes then stay in a loop only while one of them would have kept the whole wave there.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Demand, Lanes, Set};
use crate::entity::Table;
use crate::ir::{Block, Class, Function, Op, Type, Value};

/// How many instructions all proofs together may follow, for each one in the function.
const STEPS_PER_VALUE: usize = 48;

/// How many blocks behind the "none" edge are looked at.
const MAX_CHAIN: usize = 4;

/// How many of the bools before a gate are tried as its live lanes.
const MAX_LIVE_CANDIDATES: usize = 96;

/// A value on the detour.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Term {
    Bool(Set),
    /// What this value was at the branch.
    Old(Value),
    Unknown,
}

#[derive(Clone, Copy)]
struct Entry {
    /// The proof that the rest belongs to.
    proof: u32,
    term: Option<Term>,
    /// A phi's value on the edges that have reached its block since it was last followed.
    incoming: Option<Term>,
    /// A loop phi's term already covers all iterations.
    widened: bool,
}

/// Where a detour has to end.
#[derive(Debug, Clone, Copy)]
pub enum Goal {
    /// In `to`, as if it came from `from`.
    Join {
        from: Block,
        to: Block,
    },
    End,
}

/// The terms on which a vote may be local.
pub struct Proof {
    /// Whole quads have to decide it together.
    pub by_quad: bool,
    pub way_out: Option<WayOut>,
}

/// What a gate needs.
pub struct WayOut {
    /// Lanes have to take the "some" edge if none of them is in this mask.
    pub live: Value,
    /// The loads behind that edge that may fault, and so must not run unless a lane asked for it.
    pub loads: Vec<Value>,
}

/// What is known of the vote that ends a block.
#[derive(Clone, Copy, Default)]
struct Vote {
    /// The goal of its proof, if it has one.
    goal: Option<Goal>,
    by_quad: bool,
    is_gate: bool,
    /// A proof has taken only its "none" edge.
    was_skipped: bool,
}

pub struct Detours<'a> {
    function: &'a Function,
    lanes: &'a mut Lanes,
    demand: Demand,
    /// For a value in a loop, the lanes in which it matters behind that loop, and its last user's block.
    after_loop: Table<Value, (Set, Block)>,
    votes: Table<Block, Vote>,
    /// The last proof that followed each block.
    visited: Table<Block, u32>,
    entries: Table<Value, Entry>,
    steps: usize,
    next_variable: u32,

    proof: u32,
    branch: Block,
    goal: Goal,
    /// The lanes outside `m`. Every `Term::Bool` lies within them.
    outside: Set,
    /// Whole quads take the detour together.
    by_quad: bool,
    forward: BinaryHeap<Reverse<Block>>,
    /// Loop headers to follow again, once `forward` is empty.
    again: BinaryHeap<Block>,
    /// Values that had been computed at the branch, and were again on the detour.
    recomputed: Vec<Value>,
    /// The lanes of `outside` that keep the wave from leaving by a `break` or a discard, if the detour passes one.
    staying: Option<Set>,
    /// The loads on the detour that may fault.
    loads: Vec<Value>,
    /// The detour has gone round a loop.
    has_looped: bool,
    /// The detour has met a vote that whole quads decide.
    needs_quads: bool,
}

impl<'a> Detours<'a> {
    pub fn new(function: &'a Function, lanes: &'a mut Lanes) -> Self {
        let demand = Demand::new(function, lanes);
        let mut after_loop = function.table((Set::NONE, Block(0)));
        let has_loops = function.blocks.keys().any(|block| lanes.loops.last(block).is_some());
        let users = function.blocks.keys().filter(|_| has_loops).flat_map(|block| function.values_in(block));
        for user in users.filter(|&user| demand.of(user) != Set::NONE) {
            for (index, &arg) in function.args(user).iter().enumerate() {
                let Some(header) = lanes.loops.innermost(function.block(arg)) else { continue };
                let block = function.block(user);
                let block = if function.op(user) == Op::Phi { function.blocks[block].preds[index] } else { block };
                if !lanes.loops.contains(header, block) {
                    let (set, last) = after_loop[arg];
                    let more = lanes.of_operand(function, user, index, demand.of(user));
                    after_loop[arg] = (lanes.masks.sets.or(set, more).unwrap_or(Set::ALL), last.max(block));
                }
            }
        }
        Self {
            function,
            next_variable: 0,
            lanes,
            demand,
            after_loop,
            votes: Table::filled(function.blocks.len(), Vote::default()),
            visited: Table::filled(function.blocks.len(), 0),
            entries: function.table(Entry { proof: 0, term: None, incoming: None, widened: false }),
            steps: STEPS_PER_VALUE * function.value_count(),
            proof: 0,
            branch: Block(0),
            goal: Goal::End,
            outside: Set::NONE,
            by_quad: false,
            forward: BinaryHeap::new(),
            again: BinaryHeap::new(),
            recomputed: Vec::new(),
            staying: None,
            loads: Vec::new(),
            has_looped: false,
            needs_quads: false,
        }
    }

    /// The goals that are equivalent to the "none" edge of the vote that ends `branch`, nearest first.
    pub fn goals(&mut self, branch: Block) -> Vec<Goal> {
        let function = self.function;
        let mask = function.vote(branch).map_or(Set::NONE, |mask| self.lanes.masks.of(mask));
        let (mut from, mut to) = (branch, function.blocks[branch].succs[1]);
        let mut goals = Vec::new();
        let mut joined = false;
        for _ in 0..MAX_CHAIN {
            let data = &function.blocks[to];
            // What the chain computes is compared only through the goal's phis, so it must be one way in of several.
            if !joined && (from == branch || !self.lanes.dominators.dominates(from, to)) {
                goals.push(Goal::Join { from, to });
            }
            joined |= data.preds.len() > 1;
            let mut is_idle = |&value: &Value| {
                !function.must_run(value)
                    || function.op(value).class() == Class::Exit
                    || function.args(value).first().is_some_and(|&lanes| {
                        let lanes = self.lanes.masks.of(lanes);
                        self.lanes.masks.sets.within(lanes, mask)
                    })
            };
            match function.op(function.exit(to)) {
                _ if to <= from || !data.insts.iter().all(&mut is_idle) => break,
                Op::Jump => (from, to) = (to, data.succs[0]),
                Op::Return => return [goals, vec![Goal::End]].concat(),
                _ => break,
            }
        }
        goals
    }

    /// The first and the last block that a detour to the goal can visit.
    pub fn span(&self, branch: Block, goal: Goal) -> (Block, Block) {
        let loops = &self.lanes.loops;
        let to = if let Goal::Join { to, .. } = goal { Some(to) } else { None };
        let around = std::iter::successors(loops.innermost(branch), |&header| loops.parent(header));
        let left = around.take_while(|&header| !to.is_some_and(|to| loops.contains(header, to))).take(64).last();
        let last = match to {
            Some(to) if to > branch => Block(to.0 - 1),
            Some(header) => loops.last(header).unwrap_or(branch),
            None => Block(self.function.blocks.len() as u32 - 1),
        };
        (left.unwrap_or(Block(branch.0 + 1)), last)
    }

    /// Tries to show that the detours of the vote that ends `branch` are harmless.
    pub fn prove(&mut self, branch: Block, goal: Goal, by_quad: bool) -> Option<Proof> {
        self.proof += 1;
        self.branch = branch;
        self.goal = goal;
        self.by_quad = by_quad;
        self.next_variable = self.lanes.masks.unused_variable();
        self.forward.clear();
        self.again.clear();
        self.recomputed.clear();
        self.staying = None;
        self.loads.clear();
        self.has_looped = false;
        self.needs_quads = false;
        if self.follow().is_none() {
            return if self.needs_quads { self.prove(branch, goal, true) } else { None };
        }
        let way_out = match self.staying {
            Some(staying) => Some(self.way_out(staying)?),
            None => None,
        };
        let vote = &mut self.votes[branch];
        vote.goal = Some(goal);
        vote.by_quad = by_quad;
        vote.is_gate |= way_out.is_some();
        Some(Proof { by_quad, way_out })
    }

    /// Forgets every proof if one has skipped a vote that turned out to be a gate. Says whether it did.
    pub fn forget_outdated_proofs(&mut self) -> bool {
        if !self.votes.values().iter().any(|vote| vote.is_gate && vote.was_skipped) {
            return false;
        }
        for vote in self.votes.values_mut() {
            *vote = Vote { is_gate: vote.is_gate, ..Vote::default() };
        }
        self.steps = STEPS_PER_VALUE * self.function.value_count();
        true
    }

    /// Finds a bool that is at hand at the gate, and that outside the gate's own mask is `staying`.
    fn way_out(&mut self, staying: Set) -> Option<WayOut> {
        let function = self.function;
        let Lanes { dominators, masks, .. } = &mut *self.lanes;
        // Idle lanes now run this code where the wave may not have, so it must neither hang nor fault there.
        let some = function.blocks[self.branch].succs[0];
        let is_behind_gate =
            |&load: &Value| function.blocks[some].preds.len() == 1 && dominators.dominates(some, function.block(load));
        if self.has_looped || !self.loads.iter().all(is_behind_gate) {
            return None;
        }
        let candidates: Vec<Value> = masks.bools_up_to(self.branch).rev().take(MAX_LIVE_CANDIDATES).collect();
        let live = candidates.into_iter().find(|&live| {
            // Other proofs keep a value right only in the lanes where it matters.
            dominators.dominates(function.block(live), self.branch)
                && masks.sets.and(masks.of(live), self.outside) == Some(staying)
                && masks.sets.within(self.outside, self.demand.of(live))
        })?;
        Some(WayOut { live, loads: self.loads.clone() })
    }

    fn follow(&mut self) -> Option<()> {
        let mask = self.lanes.masks.of(self.function.vote(self.branch)?);
        self.outside = self.lanes.masks.sets.minus(Set::ALL, mask)?;
        let (first, last) = self.span(self.branch, self.goal);
        self.take(self.branch, self.function.blocks[self.branch].succs[0])?;
        while let Some(block) = self.forward.pop().map(|next| next.0).or_else(|| self.again.pop()) {
            (first..=last).contains(&block).then_some(())?;
            self.visit(block)?;
        }
        Some(())
    }

    fn visit(&mut self, block: Block) -> Option<()> {
        let function = self.function;
        let data = &function.blocks[block];
        self.steps = self.steps.checked_sub(data.phis.len() + data.insts.len())?;
        while self.forward.peek() == Some(&Reverse(block)) {
            self.forward.pop();
        }
        self.visited[block] = self.proof;
        let ran_before = self.lanes.dominators.dominates(block, self.branch);
        for value in function.values_in(block).filter(|&value| value != function.exit(block)) {
            let term = match function.op(value) {
                Op::Phi => self.entry(value).incoming.take().or(self.entry(value).term)?,
                _ => self.evaluate(value, ran_before)?,
            };
            if self.entry(value).term.replace(term).is_none() && ran_before {
                self.recomputed.push(value);
            }
        }

        let exit = function.exit(block);
        let only = match (function.op(exit), function.vote(block)) {
            (Op::Return, _) => return matches!(self.goal, Goal::End).then_some(()),
            (Op::Trap, _) => return None,
            (_, Some(mask)) => self.decide_vote(block, mask)?,
            (Op::Branch, _) => self.decide(function.arg(exit, 0))?,
            _ => None,
        };
        match only {
            Some(truth) => self.take(block, data.succs[usize::from(!truth)]),
            None => data.succs.iter().try_for_each(|&succ| self.take(block, succ)),
        }
    }

    /// The one edge of a nested vote that has to be followed, if one is enough.
    fn decide_vote(&mut self, block: Block, mask: Value) -> Option<Option<bool>> {
        let vote = self.votes[block];
        if vote.by_quad && !self.by_quad {
            self.needs_quads = true;
            return None;
        }
        match self.decide(mask)? {
            Some(false) if vote.is_gate => return Some(None),
            Some(truth) => {
                self.votes[block].was_skipped |= !truth;
                return Some(Some(truth));
            }
            None => {}
        }
        // A lane may take the "some" edge of a vote that is proven, whatever its mask. That keeps it from leaving by a
        // `break` or a discard. It must not happen again and again, so the vote cannot be in a loop of the detour.
        let loops = &self.lanes.loops;
        let holds_goal = |header| matches!(self.goal, Goal::Join { to, .. } if loops.contains(header, to));
        let Some(inner_goal) = vote.goal.filter(|_| loops.innermost(block).is_none_or(holds_goal)) else {
            return Some(None);
        };
        if self.is_past_goal(block, inner_goal) {
            let lanes = self.set(mask)?;
            self.staying = Some(self.lanes.masks.sets.and(self.staying.unwrap_or(Set::ALL), lanes)?);
        }
        Some(Some(true))
    }

    /// Whether the "none" edge of the nested vote in `block`, which leads to `inner`, passes this proof's goal by.
    fn is_past_goal(&self, block: Block, inner: Goal) -> bool {
        match (self.goal, inner) {
            (Goal::End, _) => false,
            (Goal::Join { .. }, Goal::End) => true,
            (Goal::Join { to: own, .. }, Goal::Join { to, .. }) => {
                let (_, last) = self.span(self.branch, self.goal);
                to != own && (to <= block || to > last)
            }
        }
    }

    fn evaluate(&mut self, value: Value, ran_before: bool) -> Option<Term> {
        let function = self.function;
        let (op, args) = (function.op(value), function.args(value));
        match op.class() {
            Class::Effect => return (self.decide(*args.first()?)? == Some(false)).then_some(Term::Unknown),
            Class::Quad if !self.by_quad => return None,
            Class::Read if function.must_run(value) && self.decide(args[0])? != Some(false) => self.loads.push(value),
            _ => {}
        }
        let is_bool = function.ty(value) == Type::Bool;
        let outside = self.outside;
        let set = match (op, args) {
            (Op::Select, &[condition, a, b]) if !is_bool => {
                return Some(match (self.decide(condition)?, self.term(a)?, self.term(b)?) {
                    (Some(true), chosen, _) | (Some(false), _, chosen) => chosen,
                    (None, a, b) if a == b => a,
                    _ => return self.opaque(value, ran_before),
                });
            }
            _ if !is_bool => return self.opaque(value, ran_before),
            (Op::Select, &[condition, a, b]) => [self.set(condition)?, self.set(a)?, self.set(b)?],
            (Op::And, &[a, b]) => [self.set(a)?, self.set(b)?, Set::NONE],
            (Op::Or, &[a, b]) => [self.set(a)?, outside, self.set(b)?],
            (Op::Not, &[a]) => [self.set(a)?, Set::NONE, outside],
            (Op::Xor, &[a, b]) => {
                let b = self.set(b)?;
                [self.set(a)?, self.lanes.masks.sets.minus(outside, b)?, b]
            }
            (Op::QuadAny, &[a]) if self.set(a)? == Set::NONE => [Set::NONE; 3],
            _ => return self.opaque(value, ran_before),
        };
        self.lanes.masks.sets.select(set[0], set[1], set[2]).map(Term::Bool)
    }

    /// What is known of an op without looking into it: that it repeats itself.
    fn opaque(&mut self, value: Value, ran_before: bool) -> Option<Term> {
        let function = self.function;
        let is_local = matches!(function.op(value).class(), Class::Primitive | Class::Composite | Class::Lane);
        if ran_before
            && is_local
            && function.args(value).iter().all(|&arg| self.term(arg).is_some_and(|new| self.old(arg) == Some(new)))
        {
            return self.old(value);
        }
        self.unknown(function.ty(value))
    }

    fn unknown(&mut self, ty: Type) -> Option<Term> {
        if ty != Type::Bool {
            return Some(Term::Unknown);
        }
        let set = self.fresh();
        self.lanes.masks.sets.and(set, self.outside).map(Term::Bool)
    }

    fn fresh(&mut self) -> Set {
        self.next_variable += 1;
        self.lanes.masks.sets.variable(self.next_variable)
    }

    fn take(&mut self, from: Block, to: Block) -> Option<()> {
        let function = self.function;
        let edge = if function.blocks[to].phis.is_empty() { 0 } else { function.edge_index(from, to) };
        if let Goal::Join { from: direct, to: goal } = self.goal {
            if to == goal {
                return self.arrive(edge, function.edge_index(direct, goal), goal);
            }
            (to > from || !self.lanes.loops.contains(to, goal)).then_some(())?;
        }
        self.has_looped |= to <= from;
        // A header that has been followed before stands for one more iteration only if no phi changes.
        let repeats = to <= from && self.visited[to] == self.proof;
        let mut changed = !repeats;
        for &phi in &function.blocks[to].phis {
            let mut term = self.term(function.arg(phi, edge))?;
            let entry = *self.entry(phi);
            if repeats {
                if entry.widened || entry.term == Some(term) {
                    continue;
                }
                (term, changed) = (self.unknown(function.ty(phi))?, true);
            } else if let Some(other) = entry.incoming.filter(|&other| other != term) {
                term = self.either(term, other)?;
            }
            *self.entry(phi) = Entry { incoming: Some(term), widened: repeats, ..entry };
        }
        if to > from {
            self.forward.push(Reverse(to));
        } else if changed && !self.again.iter().any(|&waiting| waiting == to) {
            self.again.push(to);
        }
        Some(())
    }

    fn either(&mut self, a: Term, b: Term) -> Option<Term> {
        let (Term::Bool(a), Term::Bool(b)) = (a, b) else { return Some(Term::Unknown) };
        let path = self.fresh();
        self.lanes.masks.sets.select(path, a, b).map(Term::Bool)
    }

    /// Compares the state at the goal by `edge`, after the detour, with that by `direct`, without it.
    fn arrive(&mut self, edge: usize, direct: usize, goal: Block) -> Option<()> {
        let function = self.function;
        self.steps = self.steps.checked_sub(function.blocks[goal].phis.len() + self.recomputed.len())?;
        for &phi in &function.blocks[goal].phis {
            let (new, old) = (self.term(function.arg(phi, edge))?, self.old(function.arg(phi, direct))?);
            if new != old {
                let demand = self.lanes.masks.before_edge(function, self.demand.of(phi), goal, direct);
                self.agree(new, old, demand).or_else(|| self.differs(phi))?;
            }
        }
        for index in 0..self.recomputed.len() {
            let value = self.recomputed[index];
            let (demand, last_use) = self.after_loop[value];
            if goal > self.branch && last_use >= goal {
                let (new, old) = (self.term(value)?, self.old(value)?);
                self.agree(new, old, demand).or_else(|| self.differs(value))?;
            }
        }
        Some(())
    }

    fn differs(&self, value: Value) -> Option<()> {
        let (op, ty, pc) = (self.function.op(value), self.function.ty(value), self.function.pc(value));
        tracing::debug!(
            "the detour of {} changes a {ty:?} {op:?} in {}, pc {pc:#x}",
            self.branch,
            self.function.block(value)
        );
        None
    }

    fn agree(&mut self, new: Term, old: Term, demand: Set) -> Option<()> {
        let masks = &mut self.lanes.masks;
        let among = masks.sets.and(demand, self.outside)?;
        match (new, old) {
            (Term::Bool(new), Term::Bool(old)) => masks.sets.agree(new, old, among),
            (Term::Old(new), Term::Old(old)) if among != Set::NONE => {
                masks.strip(self.function, new, among) == masks.strip(self.function, old, among)
            }
            _ => among == Set::NONE,
        }
        .then_some(())
    }

    fn entry(&mut self, value: Value) -> &mut Entry {
        let entry = &mut self.entries[value];
        if entry.proof != self.proof {
            *entry = Entry { proof: self.proof, term: None, incoming: None, widened: false };
        }
        entry
    }

    fn term(&mut self, value: Value) -> Option<Term> {
        self.entry(value).term.or_else(|| self.old(value))
    }

    /// The value without the detour.
    fn old(&mut self, value: Value) -> Option<Term> {
        let masks = &mut self.lanes.masks;
        if self.function.ty(value) == Type::Bool {
            return masks.sets.and(masks.of(value), self.outside).map(Term::Bool);
        }
        Some(Term::Old(masks.strip(self.function, value, self.outside)))
    }

    fn set(&mut self, value: Value) -> Option<Set> {
        if let Term::Bool(set) = self.term(value)? { Some(set) } else { None }
    }

    /// A bool's value, if it is the same for every lane on the detour.
    fn decide(&mut self, value: Value) -> Option<Option<bool>> {
        let set = self.set(value)?;
        Some(if set == Set::NONE { Some(false) } else { (set == self.outside).then_some(true) })
    }
}
