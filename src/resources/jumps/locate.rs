//! Makes a plan compute a value under some choices, or says which choice it lacks.

use std::rc::Rc;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::choices::{Choice, Choices};
use crate::analysis::{Analyses, Conditions, Loops, Options};
use crate::ir::attr::{Access, Space};
use crate::ir::{Block, Dominators, Function, Known, Op, Type, Value, Word};
use crate::resources::ResourcePlan;
use crate::resources::plan::{PlanSlot, PlanStep, SlotPair, ZERO};
use crate::resources::trace::writes_memory;

/// How deep an address may be computed, and how many values may be looked at for all of a shader's jumps.
const MAX_DEPTH: u32 = 64;
const MAX_VISITS: u32 = 1 << 21;

/// Why a value cannot be computed.
#[derive(Debug, Clone, Copy)]
pub enum Missing {
    Choice(Choice, Options),
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Place {
    Constant(u64),
    /// For a tuple, its first dword.
    Slots(SlotPair),
}

type Located = Result<Place, Missing>;

/// One search under one set of choices.
struct Attempt<'c> {
    choices: &'c Choices,
    found: HashMap<Value, Located>,
    /// The op and the operand by which a lane has been picked. Values that vary are those of that one lane.
    lane: Option<(Op, Value)>,
    depth: u32,
}

impl<'c> Attempt<'c> {
    fn new(choices: &'c Choices) -> Self {
        Self { choices, found: HashMap::new(), lane: None, depth: 0 }
    }
}

/// For each turn that a loop can make, the phis of its header.
type Turns = Rc<[HashMap<Value, Located>]>;

pub struct Locator<'f> {
    pub function: &'f Function,
    pub dominators: Rc<Dominators>,
    loops: Rc<Loops>,
    /// The first block that may run after the shader has written to memory.
    after_write: Option<Block>,
    plan: ResourcePlan,
    steps: HashMap<PlanStep, PlanSlot>,
    constants: HashMap<u32, PlanSlot>,
    /// `None` for a loop that is not known to end soon.
    turns: HashMap<Block, Option<Turns>>,
    visits: u32,
}

impl<'f> Locator<'f> {
    pub fn new(function: &'f Function, analyses: &Analyses) -> Self {
        let loops = analyses.loops(function);
        let first_write = function.values().find(|&value| writes_memory(function, value));
        Self {
            function,
            dominators: analyses.dominators(function),
            after_write: first_write.map(|write| loops.earliest_after(function.block(write))),
            loops,
            plan: ResourcePlan::empty(),
            steps: HashMap::new(),
            constants: HashMap::new(),
            turns: HashMap::new(),
            visits: 0,
        }
    }

    pub fn finish(self) -> ResourcePlan {
        self.plan
    }

    /// The slots of an address, and of whether the facts that can be computed all hold.
    pub fn way(&mut self, address: Value, choices: &Choices) -> Result<(SlotPair, PlanSlot), Missing> {
        let mut attempt = Attempt::new(choices);
        let address = self.locate(address, &mut attempt)?;
        let mut is_open = Place::Constant(1);
        for &(condition, holds) in &choices.conditions.facts {
            if let Ok(place) = self.derive(condition, &mut attempt) {
                let agrees = if holds { place } else { self.compute(Op::Not, Type::Bool, 0, &[(Type::Bool, place)]) };
                is_open = self.compute(Op::And, Type::Bool, 0, &[(Type::Bool, is_open), (Type::Bool, agrees)]);
            }
        }
        Ok((self.slots(address), self.slots(is_open)[0]))
    }

    fn locate(&mut self, value: Value, attempt: &mut Attempt) -> Located {
        if let Some(bits) = self.function.bits(value).or(attempt.choices.get(Choice::Value(value))) {
            return Ok(Place::Constant(bits));
        }
        if let Some(&found) = attempt.found.get(&value) {
            return found;
        }
        self.visits += 1;
        if attempt.depth == MAX_DEPTH || self.visits > MAX_VISITS {
            return Err(Missing::Unknown);
        }
        attempt.depth += 1;
        let found = self.derive(value, attempt).map_err(|missing| self.best_choice(value, missing, attempt.choices));
        attempt.depth -= 1;
        attempt.found.insert(value, found);
        found
    }

    /// Chooses between trying each value of `value`, and making the choice that its operands lack. An index is best chosen
    /// where it is bounded. Before that it has more values, and once it is scaled it seems to.
    fn best_choice(&self, value: Value, missing: Missing, choices: &Choices) -> Missing {
        let function = self.function;
        if function.ty(value) == Type::Bool {
            return Missing::Choice(Choice::Value(value), Options::below(2));
        }
        let is_best_here = match missing {
            Missing::Unknown => true,
            Missing::Choice(Choice::Turn(_), _) => false,
            Missing::Choice(..) => {
                matches!(function.op(value), Op::And | Op::UMin | Op::SMin)
                    || function.ty(value) == Type::B32 && choices.conditions.limit(function, value).is_some()
            }
        };
        match choices.conditions.values_of(function, value) {
            Some(options) if is_best_here => Missing::Choice(Choice::Value(value), options),
            _ => missing,
        }
    }

    /// Computes a value from its operands.
    fn derive(&mut self, value: Value, attempt: &mut Attempt) -> Located {
        let function = self.function;
        let (op, attr, args) = (function.op(value), function.attr(value), function.args(value));
        match op {
            Op::Input if function.draw_parameter(value).is_some() => Err(Missing::Unknown),
            Op::Input => self.plan.input(attr).map(Place::Slots).ok_or(Missing::Unknown),
            Op::Phi => self.phi(value, attempt),
            Op::Load => self.load(value, attempt),
            Op::Extract => Ok(match self.locate(args[0], attempt)? {
                Place::Slots([first, _]) => Place::Slots([first + attr, ZERO]),
                masked_off => masked_off,
            }),
            Op::ReadFirst | Op::ReadLane => {
                let (read, lane) = if op == Op::ReadFirst { (args[1], args[0]) } else { (args[0], args[1]) };
                if *attempt.lane.get_or_insert((op, lane)) != (op, lane) {
                    return Err(Missing::Unknown);
                }
                self.locate(read, attempt)
            }
            _ if op.is_arithmetic() => self.arithmetic(value, attempt),
            _ => Err(Missing::Unknown),
        }
    }

    fn arithmetic(&mut self, value: Value, attempt: &mut Attempt) -> Located {
        let function = self.function;
        let (op, args) = (function.op(value), function.args(value));
        if op == Op::Select
            && let Place::Constant(holds) = self.locate(args[0], attempt)?
        {
            return self.locate(args[if holds != 0 { 1 } else { 2 }], attempt);
        }
        let mut operands = SmallVec::<[_; 3]>::new();
        for &arg in args {
            operands.push((function.ty(arg), self.locate(arg, attempt)?));
        }
        Ok(self.compute(op, function.ty(value), function.attr(value), &operands))
    }

    fn compute(&mut self, op: Op, ty: Type, attr: u32, operands: &[(Type, Place)]) -> Place {
        let known = |&(ty, place): &(Type, Place)| match place {
            Place::Constant(bits) => Some(Known::new(ty, bits)),
            Place::Slots(_) => None,
        };
        if let Some(known) = operands.iter().map(known).collect::<Option<SmallVec<[Known; 3]>>>() {
            return Place::Constant(Known::emit(op, ty, attr, &known).bits);
        }
        let args = std::array::from_fn(|index| operands.get(index).map(|&(ty, place)| (ty, self.slots(place))));
        let first = self.step(PlanStep::Compute { op, ty, attr, args }, 2);
        Place::Slots([first, if ty == Type::B64 { first + 1 } else { ZERO }])
    }

    fn load(&mut self, load: Value, attempt: &mut Attempt) -> Located {
        let function = self.function;
        let access = Access::from_attr(function.attr(load));
        let mask = function.arg(load, 0);
        match self.locate(mask, attempt)? {
            Place::Constant(0) => return Ok(Place::Constant(0)),
            Place::Constant(_) => {}
            Place::Slots(_) => return Err(Missing::Choice(Choice::Value(mask), Options::below(2))),
        }
        // The scalar cache does not see the shader's stores unless the load is coherent, but a vector load does.
        let may_follow_write = self.after_write.is_some_and(|first| first <= function.block(load));
        if access.space != Space::Global || access.bytes < 4 || access.coherent || !access.scalar && may_follow_write {
            return Err(Missing::Unknown);
        }
        let address = self.locate(function.arg(load, 1), attempt)?;
        let (base, dwords) = (self.slots(address), access.dwords() as u8);
        Ok(Place::Slots([self.step(PlanStep::Load { base, offset: 0, dwords }, dwords), ZERO]))
    }

    fn phi(&mut self, phi: Value, attempt: &mut Attempt) -> Located {
        let block = self.function.block(phi);
        if self.loops.last(block).is_none() {
            let args = self.function.args(phi);
            let lacking = Missing::Choice(Choice::Edge(block), Options::below(args.len() as u64));
            let edge = attempt.choices.get(Choice::Edge(block)).ok_or(lacking)?;
            return self.locate(args[edge as usize], attempt);
        }
        // The loop counts as endless while it is being unrolled, which keeps this from recursing.
        if !self.turns.contains_key(&block) {
            self.turns.insert(block, None);
            let turns = self.unroll(block, attempt.depth);
            self.turns.insert(block, turns);
        }
        let turns = self.turns[&block].as_ref().ok_or(Missing::Unknown)?;
        let lacking = Missing::Choice(Choice::Turn(block), Options::below(turns.len() as u64));
        turns[attempt.choices.get(Choice::Turn(block)).ok_or(lacking)? as usize][&phi]
    }

    /// Runs a loop with one way in and one way round, until a condition on the way round is a constant that fails.
    fn unroll(&mut self, header: Block, depth: u32) -> Option<Turns> {
        let function = self.function;
        let block = &function.blocks[header];
        let &[first, second] = &block.preds[..] else { return None };
        let (entry, back) = if first < header { (0, 1) } else { (1, 0) };
        if first.max(second) < header || first.min(second) >= header {
            return None;
        }
        let mut round = Conditions::default();
        round.cross(function, &self.dominators, block.preds[back], header);

        let no_choices = Choices::default();
        let mut turns: Vec<HashMap<Value, Located>> = Vec::new();
        while (turns.len() as u64) < Options::MAX {
            let mut attempt = Attempt { depth, ..Attempt::new(&no_choices) };
            if let Some(previous) = turns.last() {
                attempt.found.clone_from(previous);
                let fails = |&(condition, holds): &(Value, bool)| {
                    self.locate(condition, &mut attempt).is_ok_and(|place| place == Place::Constant((!holds).into()))
                };
                if round.facts.iter().any(fails) {
                    return Some(turns.into());
                }
            }
            let edge = if turns.is_empty() { entry } else { back };
            let mut phis = HashMap::new();
            for &phi in &block.phis {
                // A choice in an earlier turn is not the one that the jump sees.
                phis.insert(phi, self.locate(function.arg(phi, edge), &mut attempt).map_err(|_| Missing::Unknown));
            }
            turns.push(phis);
        }
        None
    }

    fn step(&mut self, step: PlanStep, dwords: u8) -> PlanSlot {
        *self.steps.entry(step).or_insert_with(|| self.plan.push(step, dwords))
    }

    fn slots(&mut self, place: Place) -> SlotPair {
        match place {
            Place::Slots(slots) => slots,
            Place::Constant(bits) => [bits as u32, (bits >> 32) as u32]
                .map(|half| *self.constants.entry(half).or_insert_with(|| self.plan.constant(half))),
        }
    }
}
