//! The lanes in which each value matters. In the others it could be anything, and the shader would do the same.

use std::rc::Rc;

use super::{Analyses, Loops, Masks, Occupancy, Set};
use crate::entity::Table;
use crate::ir::{Block, Class, Dominators, Function, Op, Type, Value};

/// Sweeps after which loop phis that still change matter in all lanes.
const MAX_SWEEPS: usize = 8;

/// All that the passes over masks need to know.
pub struct Lanes {
    pub dominators: Rc<Dominators>,
    pub loops: Rc<Loops>,
    pub masks: Masks,
    pub occupancy: Occupancy,
    /// The bools that are voted on or guard an access, and so matter in every lane.
    is_mask: Table<Value, bool>,
}

impl Lanes {
    pub fn new(function: &Function, analyses: &Analyses) -> Self {
        let (dominators, loops) = (analyses.dominators(function), analyses.loops(function));
        let mut masks = Masks::new(function, &loops);
        let occupancy = Occupancy::new(function, &dominators, &mut masks);
        let mut is_mask = function.table(false);
        if !masks.is_empty() {
            let users = function.values().filter(|&user| function.op(user) == Op::Any || !function.op(user).is_pure());
            users.for_each(|user| function.args(user).first().into_iter().for_each(|&mask| is_mask[mask] = true));
        }
        Self { dominators, loops, masks, occupancy, is_mask }
    }

    /// The lanes in which operand `index` matters to `user`, which matters in `demand`, or has to run.
    #[inline]
    pub fn of_operand(&mut self, function: &Function, user: Value, index: usize, demand: Set) -> Set {
        let masks = &mut self.masks;
        let arg = |index: usize| masks.of(function.arg(user, index));
        // Only one of two bools can excuse the other: the one that is surely a mask, or else the older one.
        let is_condition = || {
            let [own, other] = [index, 1 - index].map(|index| function.arg(user, index));
            function.ty(user) == Type::Bool
                && match (self.is_mask[own], self.is_mask[other]) {
                    (own, other) if own != other => other,
                    _ => masks.is_later(own, other),
                }
        };
        let narrower = match function.op(user) {
            Op::Select if index == 1 => masks.sets.and(demand, arg(0)),
            Op::Select if index == 2 => masks.sets.minus(demand, arg(0)),
            Op::And if is_condition() => masks.sets.and(demand, arg(1 - index)),
            Op::Or if is_condition() => masks.sets.minus(demand, arg(1 - index)),
            Op::Phi => return masks.before_edge(function, demand, function.block(user), index),
            Op::ReadFirst if index == 1 => {
                let mask = arg(0);
                return if self.occupancy.holds_lane(masks, mask, function.block(user)) { mask } else { Set::ALL };
            }
            // If a lane is in a mask of whole quads, so is any that it reads.
            Op::QuadShuffle => {
                let mask = function.matches(function.arg(user, 0), Op::Select).map(|[mask, _, _]| mask);
                let quads = mask.filter(|&mask| function.op(mask) == Op::QuadAny).map(|mask| masks.of(mask));
                return quads.filter(|&quads| masks.sets.within(demand, quads)).unwrap_or(Set::ALL);
            }
            Op::AnyLocal => return Set::ALL,
            Op::WriteLane if index == 2 => return Set::ALL,
            op => match op.class() {
                Class::Quad | Class::Wave | Class::Exit => return Set::ALL,
                Class::Read | Class::Effect if index == 0 => return Set::ALL,
                Class::Read | Class::Effect if function.must_run(user) => return arg(0),
                Class::Read => masks.sets.and(demand, arg(0)),
                _ => return demand,
            },
        };
        narrower.unwrap_or(demand)
    }
}

pub struct Demand {
    of: Table<Value, Set>,
    /// What was last passed on to the operands: `of`, or all lanes for an instruction that has to run.
    passed: Table<Value, Set>,
}

impl Demand {
    pub fn new(function: &Function, lanes: &mut Lanes) -> Self {
        let mut this = Self { of: function.table(Set::NONE), passed: function.table(Set::NONE) };
        // A sweep is final unless it adds to a value that it has already passed, which only a loop's phi can do.
        for sweep in 0.. {
            let mut changed = false;
            for block in function.blocks.keys().rev() {
                let widen = sweep >= MAX_SWEEPS && lanes.loops.last(block).is_some();
                changed |= this.sweep(function, lanes, block, widen);
            }
            if !changed {
                break;
            }
        }
        this
    }

    fn sweep(&mut self, function: &Function, lanes: &mut Lanes, block: Block, widen: bool) -> bool {
        let mut changed = false;
        let data = &function.blocks[block];
        for &user in data.insts.iter().rev() {
            if self.passed[user] != if function.must_run(user) { Set::ALL } else { self.of[user] } {
                self.pass_on(function, lanes, user);
            }
        }
        for &phi in data.phis.iter().rev() {
            if widen {
                self.of[phi] = Set::ALL;
            }
            if self.of[phi] != self.passed[phi] {
                self.pass_on(function, lanes, phi);
                changed |= lanes.loops.last(block).is_some();
            }
        }
        changed
    }

    #[inline]
    fn pass_on(&mut self, function: &Function, lanes: &mut Lanes, user: Value) {
        let demand = if function.must_run(user) { Set::ALL } else { self.of[user] };
        self.passed[user] = demand;
        let is_plain =
            function.op(user).is_arithmetic() && function.op(user) != Op::Select && function.ty(user) != Type::Bool;
        for (index, &arg) in function.args(user).iter().enumerate() {
            let old = self.of[arg];
            if old != Set::ALL && function.op(arg) != Op::Const {
                let more = if is_plain { demand } else { lanes.of_operand(function, user, index, demand) };
                self.of[arg] = if old == Set::NONE { more } else { lanes.masks.sets.or(old, more).unwrap_or(Set::ALL) };
            }
        }
    }

    /// All lanes for an instruction that has to run.
    #[inline]
    pub fn of(&self, value: Value) -> Set {
        self.passed[value]
    }

    #[inline]
    pub fn of_result(&self, value: Value) -> Set {
        self.of[value]
    }
}
