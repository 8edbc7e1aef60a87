//! Plans how to find, before a shader runs, where the jumps go that its code alone does not explain.
//!
//! An address may rest on things that only the run decides: a condition, the edge into a phi, an index with few values,
//! or the turn of a short loop. The planner tries every combination of those *choices*. Under each the address follows
//! from the launch and from memory, so a [`ResourcePlan`] can compute it. That is one *way* for the jump to go.

mod choices;
mod locate;

use std::rc::Rc;

use super::plan::{PlanSlot, SlotPair};
use super::{GuestMemory, KeyFor, Resolved, ResourcePlan};
use crate::analysis::Analyses;
use crate::guest::launch::Launch;
use crate::ir::{Function, Op, OpSet, Value};
use choices::Choices;
use locate::{Locator, Missing};

/// A jump is given up past this many ways.
const MAX_WAYS: usize = 1024;

/// How a shader finds the targets of its unproven jumps.
#[derive(Debug, Clone, Default)]
pub struct JumpPlan {
    /// It has steps, and no descriptors.
    steps: ResourcePlan,
    /// Sorted by jump. A jump has all of its ways here, or none.
    ways: Vec<Way>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Way {
    jump: u32,
    address: SlotPair,
    /// It holds 0 if the branches before the jump are known to lead elsewhere.
    is_open: PlanSlot,
}

/// Where a jump may go in one launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Destination {
    pub jump: u32,
    pub address: u64,
    /// False if the launch shows that the jump does not go there, as when a pointer is tested for null.
    pub is_open: bool,
}

/// Says that resolving has linked the jumps that a plan follows.
#[derive(Debug, Clone, Copy)]
pub struct Followed {
    /// The first that may be taken, but for which there is no memory.
    pub lost_jump: Option<u32>,
}

impl JumpPlan {
    /// `function` has no buffer ops, and the `trap` of each unproven jump has the jump's address as its operand.
    pub fn new(function: &Function, analyses: &Analyses) -> Self {
        let mut locator = Locator::new(function, analyses);
        let mut ways = Vec::new();
        let mut given_up = Vec::new();
        // A jump has a trap for each call of the function that it is in.
        for trap in function.find(OpSet::of(&[Op::Trap])) {
            let &[address] = function.args(trap) else { continue };
            match find_ways(&mut locator, trap, address) {
                Some(found) => ways.extend(found),
                None => given_up.push(function.pc(trap)),
            }
        }
        given_up.sort_unstable();
        ways.retain(|way: &Way| given_up.binary_search(&way.jump).is_err());
        ways.sort_unstable();
        ways.dedup();
        Self { steps: locator.finish(), ways }
    }

    pub fn is_empty(&self) -> bool {
        self.ways.is_empty()
    }

    /// What the embedder has to guarantee, if any jump is followed.
    pub fn assumption(&self) -> Option<&'static str> {
        (!self.is_empty()).then_some(
            "From resolving on, nothing changes the code that the shader jumps to, or the memory that the addresses come \
             from. It takes no entry of a table that points at missing memory.",
        )
    }

    /// Whether it finds every address that the jump at this pc can be given.
    pub fn follows(&self, jump: u32) -> bool {
        self.ways.binary_search_by_key(&jump, |way| way.jump).is_ok()
    }

    /// Computes the addresses in `room`, and gives the bits of the launch's slots that they depend on.
    pub fn run(&self, launch: &Launch, memory: impl GuestMemory, room: &mut Resolved) -> u64 {
        if !self.is_empty() {
            self.steps.resolve(launch, KeyFor::Cpu, memory, room);
        }
        self.steps.inputs
    }

    /// What `run` has found, sorted by jump.
    pub fn destinations<'p>(&'p self, room: &'p Resolved) -> impl Iterator<Item = Destination> + Clone + 'p {
        let slot = |slot: PlanSlot| u64::from(room.slots[slot as usize]);
        self.ways.iter().map(move |way| Destination {
            jump: way.jump,
            address: slot(way.address[1]) << 32 | slot(way.address[0]),
            is_open: slot(way.is_open) != 0,
        })
    }
}

/// Starts with no choice made, and makes each in every way once the address turns out to depend on it.
fn find_ways(locator: &mut Locator, trap: Value, address: Value) -> Option<Vec<Way>> {
    let function = locator.function;
    let dominators = Rc::clone(&locator.dominators);
    let mut ways = Vec::new();
    let mut pending = vec![Choices::on_reaching(function, &dominators, function.block(trap))];
    while let Some(choices) = pending.pop() {
        match locator.way(address, &choices) {
            Ok((address, is_open)) => ways.push(Way { jump: function.pc(trap), address, is_open }),
            Err(Missing::Choice(choice, options)) => {
                pending.extend(options.iter().map(|option| choices.with(function, &dominators, choice, option)));
            }
            Err(Missing::Unknown) => return None,
        }
        if ways.len() + pending.len() > MAX_WAYS {
            return None;
        }
    }
    Some(ways)
}
