//! Each bool as a `Set` of lanes, so that equal masks are recognised and one can be shown to lie within another.
//!
//! A set is a formula over *variables*, each of which is true or false for one lane. The variables are the bools that
//! are not bit logic (comparisons, mostly), loop phis, and which edge a join was reached by.
//!
//! - Two bools with the same set are equal in every lane. Two different sets prove nothing.
//! - A bool that cannot be expressed, or whose formula grows too large, is its own variable. That is always right.
//! - Variables are numbered in program order, so those of one block, or of one loop, are a range.
//! - All that is found here holds however branches on `any` are decided, as long as one is never skipped for a lane
//!   that asked for it. So it holds for any wave width.
//!
//! ```text
//! b0:   %then = and %exec, %c               exec & c
//!       %else = xor %exec, %then            exec & !c
//!       %both = or %then, %else             exec, so this is %exec again
//! loop: %live = phi b0:%both, loop:%next    exec & v, where v is the phi's own variable
//!       %next = and %live, %again           exec & v & again
//! ```
//!
//! The set of `%live` starts as the guess that it only ever loses lanes. It is true on entry, and under that guess
//! `%next` lies within `%exec` too, so by induction it is true of every iteration.

use super::Loops;
use super::lane_sets::{LaneSets, Set};
use crate::entity::{Entity, Table};
use crate::ir::{Block, Function, Op, Type, Value};

/// Joins of more edges, and loops with more masks, get no more than a variable for each phi.
const MAX_EDGES: usize = 8;
const MAX_LOOP_MASKS: usize = 48;

/// A loop is swept again for each guess at its phis, and for each loop around it. Those sweeps together may visit this
/// many variables for each one in the function.
const VISITS_PER_VARIABLE: usize = 32;

#[derive(Clone, Copy)]
enum Variable {
    Bool(Value),
    /// A join was reached by this edge.
    Edge(usize),
}

/// What a loop's phi is in every iteration, from the strongest claim to the weakest.
/// These are the shapes that compilers give EXEC and its companions.
#[derive(Clone, Copy, PartialEq)]
enum Invariant {
    /// What it was on entry.
    Constant,
    /// Equal to that phi.
    Same(Value),
    /// The lanes that have left that phi since entry.
    LeftFrom(Value),
    /// Within what it was on entry.
    Shrinking,
    Unknown,
}

pub struct Masks {
    pub sets: LaneSets,
    of: Table<Value, Set>,
    /// Each bool's own variable, whether or not its set uses it.
    number: Table<Value, u32>,
    /// Index 0 is no variable.
    variables: Vec<Variable>,
    /// By variable.
    invariants: Vec<Invariant>,
    /// Each block's first variable, and after the last block their number.
    first: Table<Block, u32>,
    /// How many more variables the sweeps of loops may visit.
    visits: usize,
}

impl Masks {
    pub fn new(function: &Function, loops: &Loops) -> Self {
        // Number the variables. A join needs one for each edge but its first, which is taken if no other is.
        let mut variables = Vec::with_capacity(64);
        variables.push(Variable::Edge(0));
        let mut first = Table::with_capacity(function.blocks.len() + 1);
        let is_bool = |value: &Value| function.ty(*value) == Type::Bool;
        for block in function.blocks.keys() {
            let data = &function.blocks[block];
            first.push(variables.len() as u32);
            if loops.last(block).is_none() && data.preds.len() <= MAX_EDGES && data.phis.iter().any(is_bool) {
                variables.extend((1..data.preds.len()).map(Variable::Edge));
            }
            function.values_in(block).filter(is_bool).for_each(|value| {
                variables.push(Variable::Bool(value));
            });
        }
        first.push(variables.len() as u32);
        let mut of = function.table(Set::NONE);
        of[Function::TRUE] = Set::ALL;
        let mut number = function.table(0);
        for (index, variable) in (0..).zip(&variables) {
            if let Variable::Bool(value) = variable {
                number[*value] = index;
            }
        }
        let invariants = vec![Invariant::Unknown; variables.len()];
        let visits = VISITS_PER_VARIABLE * variables.len();
        let mut this = Self { sets: LaneSets::new(variables.len()), of, number, variables, invariants, first, visits };

        // Define each bool from its operands, with nothing assumed of loop phis. Where a loop ends, all of its masks
        // are known, so its phis' invariants can be found. Inner loops are done first.
        for block in function.blocks.keys() {
            this.sweep(function, block, block);
            let mut header = loops.innermost(block);
            while let Some(ending) = header.filter(|&header| loops.last(header) == Some(block)) {
                this.find_invariants(function, ending, block);
                header = loops.parent(ending);
            }
        }
        this
    }

    /// A bool that was in the function when it was analysed.
    #[inline]
    pub fn of(&self, value: Value) -> Set {
        self.of[value]
    }

    /// Whether one bool is computed later in the function than another.
    #[inline]
    pub fn is_later(&self, a: Value, b: Value) -> bool {
        self.number[a] > self.number[b]
    }

    /// The lowest variable that is not in use.
    pub fn unused_variable(&self) -> u32 {
        self.variables.len() as u32
    }

    /// Whether the function has any bool that is not an immediate.
    pub fn is_empty(&self) -> bool {
        self.variables.len() == 1
    }

    /// The bools in program order.
    pub fn bools(&self) -> impl Iterator<Item = Value> + '_ {
        self.bools_up_to(Block::new(self.first.len() - 2))
    }

    /// The bools of `block` and of all blocks before it, in program order.
    pub fn bools_up_to(&self, block: Block) -> impl DoubleEndedIterator<Item = Value> + '_ {
        self.variables[..self.range(block, block).end as usize]
            .iter()
            .filter_map(|variable| if let Variable::Bool(value) = variable { Some(*value) } else { None })
    }

    /// The variables of the blocks from `from` to `to`, both included.
    fn range(&self, from: Block, to: Block) -> std::ops::Range<u32> {
        self.first[from]..self.first[Block::new(to.index() + 1)]
    }

    /// Computes the sets of the bools in those blocks, under the invariants that are assumed at present.
    fn sweep(&mut self, function: &Function, from: Block, to: Block) {
        for variable in self.range(from, to) {
            if let Variable::Bool(value) = self.variables[variable as usize] {
                let set = self.define(function, value, variable);
                self.of[value] = set.unwrap_or_else(|| self.sets.variable(variable));
            }
        }
    }

    /// A bool's set in terms of its operands', or `None` if it has to be its own `variable`.
    fn define(&mut self, function: &Function, value: Value, variable: u32) -> Option<Set> {
        let arg = |index: usize| self.of[function.arg(value, index)];
        match function.op(value) {
            Op::And => self.sets.and(arg(0), arg(1)),
            Op::Or => self.sets.or(arg(0), arg(1)),
            Op::Xor => self.sets.xor(arg(0), arg(1)),
            Op::Not => self.sets.minus(Set::ALL, arg(0)),
            Op::Select => self.sets.select(arg(0), arg(1), arg(2)),
            Op::QuadAny => {
                // It holds in the operand's lanes, and in some others of which nothing is known.
                let own = arg(0);
                let others = self.sets.variable(variable);
                self.sets.or(own, others)
            }
            Op::Phi
                if function.blocks[function.block(value)].preds.iter().any(|&pred| pred >= function.block(value)) =>
            {
                self.define_loop_phi(function, value, variable)
            }
            Op::Phi => self.define_join_phi(function, value),
            _ => None,
        }
    }

    fn define_join_phi(&mut self, function: &Function, phi: Value) -> Option<Set> {
        let (block, args) = (function.block(phi), function.args(phi));
        if args.len() > MAX_EDGES {
            return None;
        }
        // Code that is skipped when a mask is empty often changes nothing outside that mask. Then one operand equals
        // each of the others in all lanes that can arrive by the other's edge, and the phi is that operand.
        for &candidate in args {
            let stands_for = |(edge, &arg): (usize, &Value)| {
                let possible = self.possible_on_edge(function, block, edge);
                self.sets.agree(self.of[candidate], self.of[arg], possible)
            };
            if args.iter().enumerate().all(stands_for) {
                return Some(self.of[candidate]);
            }
        }
        // Otherwise the edges' variables choose among the operands.
        (self.first[block]..).zip(&args[1..]).try_fold(self.of[args[0]], |others, (variable, &arg)| {
            let taken = self.sets.variable(variable);
            self.sets.select(taken, self.of[arg], others)
        })
    }

    /// The lanes that can be on an edge into `block`: a branch on `any(m)` fails only outside `m`.
    fn possible_on_edge(&mut self, function: &Function, block: Block, edge: usize) -> Set {
        let pred = function.blocks[block].preds[edge];
        let vote = function.vote(pred).filter(|_| function.blocks[pred].succs[1] == block);
        vote.and_then(|mask| self.sets.minus(Set::ALL, self.of[mask])).unwrap_or(Set::ALL)
    }

    /// The phi's value on entry to its loop, if that is the same on all edges.
    fn on_entry(&self, function: &Function, phi: Value) -> Option<Set> {
        let header = function.block(phi);
        let edges = function.args(phi).iter().zip(&function.blocks[header].preds);
        let mut sets = edges.filter(|&(_, &pred)| pred < header).map(|(&arg, _)| self.of[arg]);
        sets.next().filter(|&first| sets.all(|other| other == first))
    }

    /// The set that the phi's assumed invariant gives it.
    fn define_loop_phi(&mut self, function: &Function, phi: Value, variable: u32) -> Option<Set> {
        let of_other = |this: &mut Self, other: Value| {
            let variable = this.number[other];
            Some(this.define_loop_phi(function, other, variable).unwrap_or_else(|| this.sets.variable(variable)))
        };
        match self.invariants[variable as usize] {
            Invariant::Constant => self.on_entry(function, phi),
            Invariant::Same(other) => of_other(self, other),
            Invariant::LeftFrom(other) => {
                let before = self.on_entry(function, other)?;
                let now = of_other(self, other)?;
                self.sets.minus(before, now)
            }
            Invariant::Shrinking => {
                let before = self.on_entry(function, phi)?;
                let now = self.sets.variable(variable);
                self.sets.and(before, now)
            }
            Invariant::Unknown => None,
        }
    }

    /// Assumes the strongest invariant for each phi, and weakens those that an iteration breaks until none does.
    fn find_invariants(&mut self, function: &Function, header: Block, last: Block) {
        let is_bool = |phi: &Value| function.ty(*phi) == Type::Bool;
        let phis: Vec<Value> = function.blocks[header].phis.iter().copied().filter(is_bool).collect();
        let first = self.first[header] as usize;
        let size = self.range(header, last).len();
        if phis.is_empty() || phis.len() > MAX_LOOP_MASKS || self.visits < size {
            return;
        }
        // The guesses at phi `index`, strongest first. It can only be the same as an earlier phi, so that no two are
        // defined by each other.
        let guess = |index: usize, rank: usize| match rank.checked_sub(1) {
            None => Invariant::Constant,
            Some(other) if other < index => Invariant::Same(phis[other]),
            Some(other) if other < index + phis.len() => Invariant::LeftFrom(phis[other - index]),
            Some(other) if other == index + phis.len() => Invariant::Shrinking,
            Some(_) => Invariant::Unknown,
        };
        let mut ranks = vec![0; phis.len()];
        // The first round checks only the edges into the loop. The sets on the back edges were computed with nothing
        // assumed, so they would refute guesses that induction can prove.
        let mut check_iteration = false;
        loop {
            let mut weakened = !check_iteration;
            for (index, rank) in ranks.iter_mut().enumerate() {
                while !self.holds(function, phis[index], guess(index, *rank), check_iteration) {
                    *rank += 1;
                    weakened = true;
                }
                self.invariants[first + index] = guess(index, *rank);
            }
            // Every guess holds on entry and survives an iteration that assumes them all, which proves them.
            if !weakened {
                return;
            }
            // Compute the loop's masks under the new guesses, for the next round to check.
            check_iteration = true;
            self.visits = self.visits.saturating_sub(size);
            if self.visits == 0 {
                // The budget is spent and the guesses are unproven, so no set may rest on them.
                self.invariants[first..][..phis.len()].fill(Invariant::Unknown);
                return self.sweep(function, header, last);
            }
            self.sweep(function, header, last);
        }
    }

    /// Whether an invariant is true on the edges into the loop and, if `after_iteration`, on its back edges.
    fn holds(&mut self, function: &Function, phi: Value, invariant: Invariant, after_iteration: bool) -> bool {
        let header = function.block(phi);
        let on_entry = self.on_entry(function, phi);
        let mut edges = function.blocks[header].preds.iter().enumerate();
        edges.all(|(edge, &pred)| {
            let value = |this: &Self, phi: Value| this.of[function.arg(phi, edge)];
            match invariant {
                _ if pred >= header && !after_iteration => true,
                Invariant::Constant => on_entry == Some(value(self, phi)),
                Invariant::Same(other) => value(self, other) == value(self, phi),
                Invariant::LeftFrom(other) => {
                    let before = self.on_entry(function, other).filter(|&before| before != Set::NONE);
                    before.and_then(|before| self.sets.minus(before, value(self, other))) == Some(value(self, phi))
                }
                Invariant::Shrinking => on_entry.is_some_and(|before| self.sets.within(value(self, phi), before)),
                Invariant::Unknown => true,
            }
        })
    }

    /// Given lanes in terms of `block` and what follows it, gives at least those lanes in terms of what precedes one
    /// of its edges.
    pub fn before_edge(&mut self, function: &Function, set: Set, block: Block, edge: usize) -> Set {
        // The edge decides the block's edge variables and phis. Any other variable from the block on has no value yet,
        // so a lane counts if it would for either value.
        let Self { sets, of, variables, first, .. } = self;
        let own = first[block]..first[Block::new(block.index() + 1)];
        let replacement = |variable: u32| match *variables.get(variable as usize).filter(|_| own.contains(&variable))? {
            Variable::Edge(other) => Some(if other == edge { Set::ALL } else { Set::NONE }),
            Variable::Bool(value) => (function.op(value) == Op::Phi).then(|| of[function.arg(value, edge)]),
        };
        let set = sets.substitute(set, own.start, &replacement).unwrap_or(Set::ALL);
        let possible = self.possible_on_edge(function, block, edge);
        self.sets.and(set, possible).unwrap_or(set)
    }

    /// The simplest part of `value` that equals it in the lanes of `among`.
    pub fn strip(&mut self, function: &Function, value: Value, among: Set) -> Value {
        self.strip_except(function, value, among, |_| false)
    }

    /// `strip`, which takes no bool apart that `keep` picks.
    pub fn strip_except(
        &mut self,
        function: &Function,
        mut value: Value,
        among: Set,
        keep: impl Fn(Value) -> bool,
    ) -> Value {
        const MAX_STEPS: usize = 64;
        for _ in 0..MAX_STEPS {
            let is_bool = function.ty(value) == Type::Bool;
            if is_bool && let Some(truth) = self.sets.decide(self.of[value], among) {
                return if truth { Function::TRUE } else { Function::FALSE };
            }
            // Step to an operand that equals the value in all lanes of `among`, if there is one.
            let part = match (function.op(value), function.args(value)) {
                _ if among == Set::ALL || (is_bool && keep(value)) => None,
                (Op::Select, &[condition, a, b]) => {
                    self.sets.decide(self.of[condition], among).map(|truth| if truth { a } else { b })
                }
                (Op::And | Op::Or | Op::Xor, args) if is_bool => {
                    args.iter().copied().find(|&arg| self.sets.agree(self.of[arg], self.of[value], among))
                }
                _ => None,
            };
            match part {
                Some(part) => value = part,
                None => break,
            }
        }
        value
    }
}
