//! Lets lanes decide branches for themselves wherever `Detours` proves that they cannot tell, and marks the function
//! as narrowed if nothing is left by which one lane can observe another.

use crate::analysis::{Detours, Lanes, Set};
use crate::entity::{Entity, Table};
use crate::ir::attr::{Access, Space};
use crate::ir::{Block, Class, Function, Op, OpSet, Type, Value};
use crate::target::Stage;

/// One proof can need another, and one vote that stays can keep another. Neither goes on for more rounds than this.
const MAX_ROUNDS: usize = 6;

/// The instruction that keeps a shader from being narrowed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Obstacle {
    pub pc: u32,
    pub reason: &'static str,
}

/// A vote that may become local, and the blocks in which lanes then run apart.
struct Local {
    branch: Block,
    span: (Block, Block),
    by_quad: bool,
}

/// Tells whether any of a run of blocks is marked.
struct Marks(Vec<u32>);

impl Marks {
    fn new(marked: &Table<Block, bool>) -> Self {
        let sums = marked.values().iter().scan(0, |sum, &mark| Some(std::mem::replace(sum, *sum + u32::from(mark))));
        Self(sums.chain([marked.values().iter().map(|&mark| u32::from(mark)).sum()]).collect())
    }

    fn any(&self, (first, last): (Block, Block)) -> bool {
        first <= last && self.0[first.index()] != self.0[last.index() + 1]
    }
}

pub fn narrow(function: &mut Function) -> Option<Obstacle> {
    // Blocks that all lanes of the wave, and of a quad, have to run together.
    let mut together = Table::filled(function.blocks.len(), false);
    let mut quads = together.clone();
    let mut obstacle = None;
    let mut visit = |value: Value| {
        let (op, block) = (function.op(value), function.block(value));
        let reason = match op {
            Op::Ballot => "a lane mask is read as a number",
            Op::WaveSync => "lanes may exchange data through memory with no barrier",
            Op::Any => "it uses a vote of all lanes as a value",
            _ => "it reads other lanes",
        };
        let is_quad = op.class() == Class::Quad;
        quads[block] |= is_quad;
        together[block] |= !is_quad;
        if op != Op::Barrier && !(is_quad && function.info.stage == Stage::Pixel) {
            obstacle = obstacle.or(Some((value, reason)));
        }
    };
    if function.may_have(OpSet::ACROSS_LANES) || function.may_have(OpSet::of(&[Op::Barrier, Op::WaveSync])) {
        function.values().for_each(|value| {
            let op = function.op(value);
            if op != Op::Branch {
                function.args(value).iter().filter(|&&arg| function.op(arg) == Op::Any).for_each(|&vote| visit(vote));
            }
            if (op != Op::Any && OpSet::ACROSS_LANES.contains(op)) || matches!(op, Op::Barrier | Op::WaveSync) {
                visit(value);
            }
        });
    }

    // A wave reads the clock as one.
    function.find(OpSet::of(&[Op::Clock])).into_iter().for_each(|clock| together[function.block(clock)] = true);

    let mut votes: Vec<Block> = function.blocks.keys().filter(|&block| function.vote(block).is_some()).collect();
    let is_partial =
        function.info.stage != Stage::Pixel && !function.info.threads().is_multiple_of(function.info.wave.lanes());
    let needs_threads = is_partial || function.info.stage == Stage::Vertex;
    if !votes.is_empty() || needs_threads {
        let mut lanes = Lanes::new(function);
        if needs_threads {
            let launch_mask = lanes.masks.bools().find(|&value| function.is_launch_mask(value));
            let threads = launch_mask.map_or(Set::NONE, |mask| lanes.masks.of(mask));
            let stray = stray_effect(function, &mut lanes, threads);
            obstacle = obstacle.or(stray.map(|effect| (effect, "it also runs in lanes that hold no thread")));
        }
        let locals = prove(function, &mut lanes, &mut votes, together, &Marks::new(&quads));
        let reason = "what a lane does depends on whether other lanes take this branch";
        obstacle = obstacle.or(votes.first().map(|&block| (function.exit(block), reason)));
        locals.iter().for_each(|local| localize(function, local));
        super::remove_dead_code(function);
    }
    function.info.narrowed = obstacle.is_none();
    obstacle.map(|(value, reason)| Obstacle { pc: function.pc(value), reason })
}

/// An effect that others can see, and that lanes outside `threads` may have.
fn stray_effect(function: &Function, lanes: &mut Lanes, threads: Set) -> Option<Value> {
    function.values().find(|&value| {
        let op = function.op(value);
        let is_private = op == Op::Store && Access::from_attr(function.attr(value)).space == Space::Scratch;
        let mask = function.args(value).first().filter(|_| op.class() == Class::Effect && !is_private);
        mask.is_some_and(|&mask| !lanes.masks.sets.within(lanes.masks.of(mask), threads))
    })
}

/// Moves from `votes` to the result each one that may be local. The first that stays is a cause, not a consequence.
fn prove(
    function: &Function,
    lanes: &mut Lanes,
    votes: &mut Vec<Block>,
    mut together: Table<Block, bool>,
    quads: &Marks,
) -> Vec<Local> {
    let mut locals = Vec::new();
    if votes.is_empty() {
        return locals;
    }
    let mut detours = Detours::new(function, lanes);
    let marks = Marks::new(&together);
    votes.reverse();
    for _ in 0..MAX_ROUNDS {
        let before = votes.len();
        votes.retain(|&branch| {
            let local = detours.goals(branch).into_iter().find_map(|goal| {
                let span = detours.span(branch, goal);
                let by_quad = quads.any(span);
                (!marks.any(span) && detours.prove(branch, goal, by_quad)).then_some(Local { branch, span, by_quad })
            });
            local.map(|local| locals.push(local)).is_none()
        });
        if votes.len() == before {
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

fn localize(function: &mut Function, local: &Local) {
    let (block, exit) = (local.branch, function.exit(local.branch));
    let mut condition = function.arg(function.arg(exit, 0), 0);
    for op in [Op::QuadAny, Op::AnyLocal].into_iter().skip(usize::from(!local.by_quad)) {
        condition = function.create(op, Type::Bool, 0, &[condition], block, function.pc(exit));
        let insts = &mut function.blocks[block].insts;
        insts.insert(insts.len() - 1, condition);
    }
    function.args_mut(exit)[0] = condition;
}
