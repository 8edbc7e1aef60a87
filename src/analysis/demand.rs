//! The lanes in which each value matters. In the others it could be anything, and the shader would do the same.
//!
//! Demand flows backwards, from the instructions that have to run to their operands. If `select %m, %a, %b` is only
//! stored under the mask `%m`, then the `select` and `%a` matter in the lanes of `%m`, and `%b` matters in none.

use std::cmp::Ordering;
use std::rc::Rc;

use super::{Analyses, Loops, Masks, Occupancy, Set};
use crate::entity::Table;
use crate::ir::{Block, Class, Dominators, Function, Op, Type, Value};

/// Sweeps after which loop phis that still change matter in all lanes.
const MAX_SWEEPS: usize = 8;

/// All that the passes over masks need to know.
pub struct MaskFacts {
    pub dominators: Rc<Dominators>,
    pub loops: Rc<Loops>,
    pub masks: Masks,
    pub occupancy: Occupancy,
    roles: Table<Value, Role>,
}

/// What a bool is for, from the least likely to matter in every lane to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Data,
    /// A mask is computed from it.
    PartOfMask,
    /// It is voted on or guards an access.
    Mask,
}

fn roles(function: &Function, masks: &Masks) -> Table<Value, Role> {
    let mut roles = function.table(Role::Data);
    if masks.is_empty() {
        return roles;
    }
    let is_logic = |value: Value| matches!(function.op(value), Op::And | Op::Or | Op::Xor | Op::Not);
    function.values().for_each(|user| {
        let takes_mask = function.op(user) == Op::Any || !function.op(user).is_pure();
        if takes_mask && let Some(&mask) = function.args(user).first() {
            roles[mask] = Role::Mask;
        }
    });
    let last = Block(function.blocks.len() as u32 - 1);
    for value in masks.bools_up_to(last).rev().filter(|&value| is_logic(value) || function.op(value) == Op::Phi) {
        for &arg in function.args(value) {
            roles[arg] = roles[arg].max(roles[value].min(Role::PartOfMask));
        }
    }
    // Logic on masks is no more than another way to write them.
    for value in masks.bools().filter(|&value| is_logic(value)) {
        let least = function.args(value).iter().map(|&arg| roles[arg]).min().unwrap_or(Role::Data);
        roles[value] = roles[value].max(least);
    }
    roles
}

/// Whether a `select` and the one behind it both compare one index with a constant, as for an indexed register. The
/// diagrams do not know that such conditions exclude each other, so narrowing by them costs much and gains nothing.
#[inline]
fn is_link_of_chain(function: &Function, select: Value) -> bool {
    let index_of = |select: Value| {
        let [condition, _, _] = function.matches(select, Op::Select)?;
        let [index, case] = function.matches(condition, Op::Eq)?;
        function.bits(case).map(|_| index)
    };
    index_of(select).is_some_and(|index| index_of(function.arg(select, 2)) == Some(index))
}

impl MaskFacts {
    pub fn new(function: &Function, analyses: &Analyses) -> Self {
        let dominators = analyses.dominators(function);
        let loops = analyses.loops(function);
        let mut masks = Masks::new(function, &loops);
        let occupancy = Occupancy::new(function, &dominators, &mut masks);
        let roles = roles(function, &masks);
        Self { dominators, loops, masks, occupancy, roles }
    }

    /// The lanes in which operand `index` matters to `user`, given that `user` matters in the lanes of `demand`.
    pub fn of_operand(&mut self, function: &Function, user: Value, index: usize, demand: Set) -> Set {
        let masks = &mut self.masks;
        let arg = |index: usize| masks.of(function.arg(user, index));
        // In `a & b`, `a` does not matter where `b` is false, nor `b` where `a` is false. But only one of those two
        // rules may be used: in a lane where both are false, both could otherwise be changed to true. `a | b` is alike.
        // If one operand is more of a mask, it matters widely anyway, so the rule is used for the other.
        // Otherwise it is used for the later one, which is usually a new condition that narrows an older mask.
        let is_condition = || {
            let [own, other] = [index, 1 - index].map(|index| function.arg(user, index));
            function.ty(user) == Type::Bool
                && match self.roles[own].cmp(&self.roles[other]) {
                    Ordering::Equal => masks.is_later(own, other),
                    order => order.is_lt(),
                }
        };
        let narrower = match function.op(user) {
            Op::Select if is_link_of_chain(function, user) => return demand,
            Op::Select if index == 1 => masks.sets.and(demand, arg(0)),
            Op::Select if index == 2 => masks.sets.minus(demand, arg(0)),
            Op::And if is_condition() => masks.sets.and(demand, arg(1 - index)),
            Op::Or if is_condition() => masks.sets.minus(demand, arg(1 - index)),
            Op::Phi => return masks.before_edge(function, demand, function.block(user), index),
            // It reads a lane of its mask, unless the mask is empty.
            Op::ReadFirst if index == 1 => {
                let mask = arg(0);
                return if self.occupancy.holds_lane(masks, mask, function.block(user)) { mask } else { Set::ALL };
            }
            // A lane reads only its own quad. So if the lanes that matter lie within a mask of whole quads, those that
            // they read do too. The mask that the source was selected by is the one that is tried.
            Op::QuadShuffle => {
                let mask = function.matches(function.arg(user, 0), Op::Select).map(|[mask, _, _]| mask);
                let quads = mask.filter(|&mask| function.op(mask) == Op::QuadAny).map(|mask| masks.of(mask));
                return quads.filter(|&quads| masks.sets.within(demand, quads)).unwrap_or(Set::ALL);
            }
            Op::Reduce if index == 1 => return arg(0),
            Op::AnyLocal => return Set::ALL,
            // The lane number is a scalar, which all lanes share.
            Op::WriteLane if index == 2 => return Set::ALL,
            op => match op.class() {
                Class::Quad | Class::Wave | Class::Exit => return Set::ALL,
                // An access's first operand is its mask. The others matter only within that mask, and in all of it
                // if the access has an effect or may fault.
                Class::Read | Class::Effect if index == 0 => return Set::ALL,
                Class::Read | Class::Effect if function.must_run(user) => return arg(0),
                Class::Read => masks.sets.and(demand, arg(0)),
                _ => return demand,
            },
        };
        // If the narrower set is too costly to build, the wider one is still right.
        narrower.unwrap_or(demand)
    }
}

pub struct Demand {
    /// The lanes in which some user needs the value's result.
    of: Table<Value, Set>,
    /// What was last passed on to the operands: `of`, or all lanes for an instruction that has to run.
    passed: Table<Value, Set>,
}

impl Demand {
    pub fn new(function: &Function, facts: &mut MaskFacts) -> Self {
        let mut this = Self { of: function.table(Set::NONE), passed: function.table(Set::NONE) };
        // A sweep is final unless it adds to a value that it has already passed, which only a loop's phi can do.
        // The next one then starts at the end of that loop.
        let mut start = function.blocks.keys().next_back();
        for sweep in 0.. {
            let Some(last) = start.take() else { break };
            for block in (0..=last.0).rev().map(Block) {
                let end_of_loop = facts.loops.last(block);
                if this.sweep(function, facts, block, sweep >= MAX_SWEEPS && end_of_loop.is_some()) {
                    start = start.max(end_of_loop);
                }
            }
        }
        this
    }

    /// Passes on the demands that have grown in a block. Says whether one was a phi's.
    fn sweep(&mut self, function: &Function, facts: &mut MaskFacts, block: Block, widen: bool) -> bool {
        let mut changed = false;
        let data = &function.blocks[block];
        for &user in data.insts.iter().rev() {
            let demand = if function.must_run(user) { Set::ALL } else { self.of[user] };
            if self.passed[user] != demand {
                self.pass_on(function, facts, user, demand);
            }
        }
        for &phi in data.phis.iter().rev() {
            if widen {
                self.of[phi] = Set::ALL;
            }
            if self.of[phi] != self.passed[phi] {
                self.pass_on(function, facts, phi, self.of[phi]);
                changed = true;
            }
        }
        changed
    }

    #[inline(always)]
    fn pass_on(&mut self, function: &Function, facts: &mut MaskFacts, user: Value, demand: Set) {
        self.passed[user] = demand;
        // Most ops need their operands in just the lanes where they matter themselves, which saves asking.
        let is_plain =
            function.op(user).is_arithmetic() && function.op(user) != Op::Select && function.ty(user) != Type::Bool;
        for (index, &arg) in function.args(user).iter().enumerate() {
            let old = self.of[arg];
            if old != Set::ALL && function.op(arg) != Op::Const {
                let more = if is_plain { demand } else { facts.of_operand(function, user, index, demand) };
                if more != old {
                    self.of[arg] =
                        if old == Set::NONE { more } else { facts.masks.sets.or(old, more).unwrap_or(Set::ALL) };
                }
            }
        }
    }

    /// The lanes in which the value matters, which are all lanes for an instruction that has to run.
    #[inline]
    pub fn of(&self, value: Value) -> Set {
        self.passed[value]
    }

    /// The lanes in which its result is needed, whether or not it has to run.
    #[inline]
    pub fn of_result(&self, value: Value) -> Set {
        self.of[value]
    }
}
