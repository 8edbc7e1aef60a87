//! Lets lanes decide branches for themselves wherever `Detours` proves that they cannot tell. `narrow` and `diverge` share
//! this.

use super::NarrowingObstacle;
use crate::analysis::{Detours, MaskFacts, Proof};
use crate::entity::{Entity, Table};
use crate::guest::target::Launching;
use crate::ir::{Block, Class, Function, Op, OpSet, Type, Value};

/// One proof can need another, and one vote that stays can keep another. Neither goes on for more rounds than this.
const MAX_ROUNDS: usize = 6;

/// What the code that will run the function can do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rules {
    /// Only a whole wave can make a `wave_sync`.
    Wave,
    /// Each `wave_sync` is a barrier of the workgroup.
    Barriers,
    /// The same, once `hoist_syncs` has moved them.
    HoistedBarriers,
    /// A wave is a subgroup, which can vote and count without the invocations that have branched away.
    Subgroup,
}

/// Where the lanes of a function meet.
pub struct Meetings {
    /// The blocks that all lanes of the wave, and of a quad, have to run together.
    pub together: Table<Block, bool>,
    quads: Table<Block, bool>,
    /// The sorted ops across lanes that need only the lanes of their masks.
    pub masked: Vec<Value>,
    /// The first instruction that per-thread code cannot have.
    pub obstacle: Option<NarrowingObstacle>,
}

impl Meetings {
    pub fn new(function: &Function, rules: Rules) -> Self {
        let together = Table::filled(function.blocks.len(), false);
        let mut this = Self { quads: together.clone(), together, masked: Vec::new(), obstacle: None };
        if function.may_have(OpSet::ACROSS_LANES.with(Op::Barrier).with(Op::WaveSync)) {
            for value in function.values() {
                let op = function.op(value);
                let takes_only_numbers = op.is_arithmetic() && op != Op::Select && function.ty(value) != Type::Bool;
                if takes_only_numbers {
                    continue;
                }
                if op != Op::Branch {
                    for &vote in function.args(value).iter().filter(|&&arg| function.op(arg) == Op::Any) {
                        this.add(function, rules, vote);
                    }
                }
                if (op != Op::Any && OpSet::ACROSS_LANES.contains(op)) || matches!(op, Op::Barrier | Op::WaveSync) {
                    this.add(function, rules, value);
                }
            }
        }
        // A wave reads the clock as one.
        for clock in function.find(OpSet::of(&[Op::Clock])) {
            this.together[function.block(clock)] = true;
        }
        this.masked.sort_unstable();
        this
    }

    fn add(&mut self, function: &Function, rules: Rules, value: Value) {
        let (op, block) = (function.op(value), function.block(value));
        match (op, rules) {
            (Op::Any | Op::Ballot | Op::ReadFirst | Op::Reduce, Rules::Subgroup) => self.masked.push(value),
            (Op::WaveSync, Rules::HoistedBarriers) => {}
            _ if op.class() == Class::Quad => self.quads[block] = true,
            _ => self.together[block] = true,
        }
        let reason = match op {
            Op::Barrier => return,
            Op::WaveSync if matches!(rules, Rules::Barriers | Rules::HoistedBarriers) => return,
            _ if op.class() == Class::Quad && function.info.launching() == Launching::InQuads => return,
            Op::Ballot => "a lane mask is read as a number",
            Op::WaveSync => "lanes may exchange data through memory with no barrier",
            Op::Any => "it uses a vote of all lanes as a value",
            _ => "it reads other lanes",
        };
        self.obstacle.get_or_insert(NarrowingObstacle { pc: function.pc(value), reason });
    }
}

/// A vote that may become local, and the blocks in which lanes then run apart.
struct Local {
    branch: Block,
    span: (Block, Block),
    proof: Proof,
}

/// Tells whether any of a run of blocks is marked. It holds the number of marks before each block.
struct Marks(Vec<u32>);

impl Marks {
    fn new(marked: &Table<Block, bool>) -> Self {
        let mut counts = Vec::with_capacity(marked.len() + 1);
        counts.push(0);
        for (index, &mark) in marked.values().iter().enumerate() {
            counts.push(counts[index] + u32::from(mark));
        }
        Self(counts)
    }

    fn any(&self, (first, last): (Block, Block)) -> bool {
        first <= last && self.0[first.index()] != self.0[last.index() + 1]
    }
}

/// Makes each vote local that can be, and leaves its `any` for the caller to remove. Gives a vote that has to stay, if there
/// is one.
pub fn localize_votes(function: &mut Function, lanes: &mut MaskFacts, meetings: Meetings) -> Option<Block> {
    let mut votes: Vec<Block> = function.blocks.keys().filter(|&block| function.vote(block).is_some()).collect();
    for local in prove(function, lanes, &mut votes, meetings) {
        localize(function, &local);
    }
    votes.first().copied()
}

/// Moves from `votes` to the result each one that may be local. Those whose own proof failed stay at the front, so that the
/// obstacle names one of them, and not a vote that only had to stay with them.
fn prove(
    function: &Function,
    lanes: &mut MaskFacts,
    votes: &mut Vec<Block>,
    Meetings { mut together, quads, masked, .. }: Meetings,
) -> Vec<Local> {
    if votes.is_empty() {
        return Vec::new();
    }
    let mut detours = Detours::new(function, lanes, masked);
    let quads = &Marks::new(&quads);
    let marks = Marks::new(&together);
    // Inner votes come first, since the proofs of outer ones rest on them.
    votes.reverse();
    let mut locals = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let mut staying = votes.clone();
        let found = prove_each(&mut detours, &mut staying, &marks, quads);
        if !detours.forget_outdated_proofs() {
            *votes = staying;
            locals = found;
            break;
        }
    }

    // A vote that stays needs the whole wave too.
    let mut marked = 0;
    for round in 0.. {
        if marked == votes.len() {
            break;
        }
        for &branch in &votes[marked..] {
            together[branch] = true;
            together[function.block(function.arg(function.exit(branch), 0))] = true;
        }
        marked = votes.len();
        let marks = Marks::new(&together);
        votes.extend(
            locals.extract_if(.., |local| round == MAX_ROUNDS || marks.any(local.span)).map(|local| local.branch),
        );
    }
    locals
}

/// Tries every vote whose detours avoid the blocks that are `together`, until no further proof succeeds.
fn prove_each(detours: &mut Detours, votes: &mut Vec<Block>, together: &Marks, quads: &Marks) -> Vec<Local> {
    let mut locals = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let before = locals.len();
        for branch in std::mem::take(votes) {
            let local = detours.goals(branch).into_iter().find_map(|goal| {
                let span = detours.span(branch, goal);
                if together.any(span) {
                    return None;
                }
                let proof = detours.prove(branch, goal, quads.any(span))?;
                Some(Local { branch, span, proof })
            });
            match local {
                Some(local) => locals.push(local),
                None => {
                    tracing::debug!("the vote of {branch} is not proven to be local");
                    votes.push(branch);
                }
            }
        }
        if locals.len() == before {
            break;
        }
    }
    locals
}

fn localize(function: &mut Function, local: &Local) {
    let exit = function.exit(local.branch);
    let local_vote = |function: &mut Function, mask: Value| {
        let mask = if local.proof.by_quad { insert_bool(function, exit, Op::QuadAny, &[mask]) } else { mask };
        insert_bool(function, exit, Op::AnyLocal, &[mask])
    };
    let asked = local_vote(function, function.arg(function.arg(exit, 0), 0));
    let mut condition = asked;
    if let Some(way_out) = &local.proof.way_out {
        let is_live = local_vote(function, way_out.live);
        let is_idle = insert_bool(function, exit, Op::Not, &[is_live]);
        condition = insert_bool(function, exit, Op::Or, &[asked, is_idle]);
        for &load in &way_out.loads {
            function.args_mut(load)[0] = insert_bool(function, load, Op::And, &[function.arg(load, 0), asked]);
        }
    }
    function.args_mut(exit)[0] = condition;
}

/// Adds an instruction that gives a bool just before `place`.
fn insert_bool(function: &mut Function, place: Value, op: Op, args: &[Value]) -> Value {
    let block = function.block(place);
    let value = function.create(op, Type::Bool, 0, args, block, function.pc(place));
    let insts = &mut function.blocks[block].insts;
    let index = insts.iter().rposition(|&other| other == place).unwrap_or_default();
    insts.insert(index, value);
    value
}
