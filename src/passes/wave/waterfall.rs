//! Undoes waterfall loops. A compiler that needs a varying value in SGPRs, such as a descriptor's index, takes the
//! first lane's, serves the lanes that have the same, and repeats for the rest. Each lane is served once, with its own
//! value, so the loop is its body on varying values.

use smallvec::SmallVec;

use crate::analysis::{ACCESSES, Aliasing, Analyses, MaskFacts, Masks, Overlap, Set, Uses, as_plain};
use crate::ir::attr::Space;
use crate::ir::{Block, Class, Function, Op, OpSet, Type, Value};
use crate::passes::insert::Insertions;

const MAX_BLOCKS: u32 = 8;

/// The most instructions between a phi and the mask of the waiting lanes.
const MAX_LOGIC: usize = 8;

/// How deep a value is looked into, to show that the loop does not change it.
const MAX_DEPTH: u32 = 4;

/// The most accesses in a loop that writes. They are compared in pairs, so the work is quadratic.
const MAX_ACCESSES: usize = 64;

struct Waterfall {
    /// The lanes that are still to be served.
    waiting: Value,
    /// Each `read_first`, and the value that it reads.
    firsts: SmallVec<[(Value, Value); 4]>,
    /// The comparisons of the two.
    tests: SmallVec<[Value; 4]>,
    header: Block,
    last: Block,
    /// Whether the lanes of a quad are served in one turn, and so see each other as they would without the loop.
    serves_quads: bool,
}

/// Returns whether anything changed. `masks` then finds that those loops never repeat.
pub fn waterfall(function: &mut Function, analyses: &Analyses, aliasing: Aliasing) -> bool {
    // The candidates are the masks of `read_first`s that a loop computes.
    let firsts = function.find(OpSet::of(&[Op::ReadFirst]));
    let mut masks: Vec<Value> = firsts.into_iter().map(|first| function.arg(first, 0)).collect();
    masks.retain(|&mask| analyses.loops(function).innermost(function.block(mask)).is_some());
    if masks.is_empty() {
        return false;
    }
    masks.sort_unstable();
    masks.dedup();
    let mut facts = MaskFacts::new(function, analyses);
    let uses = Uses::new(function);
    let mut found: Vec<Waterfall> =
        masks.into_iter().filter_map(|mask| find(function, analyses, &mut facts, &uses, mask)).collect();
    let mut overlap = None;
    found.retain(|waterfall| !order_of_turns_shows(function, analyses, aliasing, &mut overlap, waterfall));
    drop(overlap);

    // Give each lane its own value in place of the first lane's. The tests then hold in every lane, so the first turn
    // serves them all.
    let mut insertions = Insertions::new(function);
    for waterfall in &found {
        let inside: Vec<Value> = waterfall.values(function).collect();
        for &(first, source) in &waterfall.firsts {
            function.replace_uses_if(uses.of(first), first, source, |user| !waterfall.tests.contains(&user));
        }
        // Scalar loads become vector ones, and a lane that is not served may have any address.
        for read in inside.into_iter().skip_while(|&value| value != waterfall.waiting) {
            if function.op(read).class() == Class::Read && !function.args(read).is_empty() {
                let masks = [function.arg(read, 0), waterfall.waiting];
                function.args_mut(read)[0] = insertions.add(function, Op::And, Type::Bool, &masks, function.pc(read));
            }
        }
    }
    insertions.finish(function);
    for &test in found.iter().flat_map(|waterfall| &waterfall.tests) {
        function.replace_all_uses(test, Function::TRUE);
    }
    function.resolve_identities();
    !found.is_empty()
}

impl Waterfall {
    fn values<'f>(&self, function: &'f Function) -> impl Iterator<Item = Value> + use<'f> {
        (self.header.0..=self.last.0).flat_map(|block| function.values_in(Block(block)))
    }

    fn contains(&self, block: Block) -> bool {
        (self.header..=self.last).contains(&block)
    }
}

/// The waterfall whose waiting lanes are this mask, if its loop is one.
fn find(
    function: &Function,
    analyses: &Analyses,
    facts: &mut MaskFacts,
    uses: &Uses,
    waiting: Value,
) -> Option<Waterfall> {
    let header = function.block(waiting);
    let last = facts.loops.last(header).filter(|last| last.0 - header.0 < MAX_BLOCKS)?;
    let mut waterfall =
        Waterfall { waiting, firsts: SmallVec::new(), tests: SmallVec::new(), header, last, serves_quads: false };
    let masks = &mut facts.masks;
    let before = masks.of(waiting);
    for first in waterfall.values(function).filter(|&value| function.op(value) == Op::ReadFirst) {
        if function.arg(first, 0) != waiting {
            return None;
        }
        waterfall.firsts.push((first, masks.strip(function, function.arg(first, 1), before)));
    }

    // The lanes that are served in an iteration are those for which every `read_first` gave their own value.
    let mut served = before;
    let mut tested: SmallVec<[Value; 4]> = SmallVec::new();
    for test in waterfall.values(function) {
        let Some([a, b]) = function.matches(test, Op::Eq) else { continue };
        let halves = |value: Value| function.matches(value, Op::Pack).unwrap_or([value; 2]);
        for (scalar, vector) in [(halves(a), halves(b)), (halves(b), halves(a))] {
            if (0..2)
                .all(|half| waterfall.firsts.contains(&(scalar[half], masks.strip(function, vector[half], before))))
            {
                served = masks.sets.and(served, masks.of(test))?;
                waterfall.tests.push(test);
                tested.extend(scalar);
            }
        }
    }
    if !waterfall.firsts.iter().all(|(first, _)| tested.contains(first)) {
        return None;
    }
    let rest = masks.sets.minus(before, served)?;
    // A waiting lane still has what it entered the loop with, as `is_served_once` goes on to show.
    let on_entry = |source: Value| match function.blocks[header].preds[..] {
        [entry, _] if entry < header && function.blocks[header].phis.contains(&source) => function.arg(source, 0),
        _ => source,
    };
    let uniformity = analyses.uniformity(function);
    let is_the_quads = |source: Value| {
        !waterfall.contains(function.block(source)) && uniformity.is_the_same_in_a_quad(function, source)
    };
    waterfall.serves_quads = waterfall.firsts.iter().all(|&(_, source)| is_the_quads(on_entry(source)));
    is_served_once(function, facts, uses, &waterfall, served, rest).then_some(waterfall)
}

/// Whether the loop repeats for the `rest`, and does nothing to a lane but in the iteration that serves it.
fn is_served_once(
    function: &Function,
    facts: &mut MaskFacts,
    uses: &Uses,
    waterfall: &Waterfall,
    served: Set,
    rest: Set,
) -> bool {
    let header = waterfall.header;
    let masks = &mut facts.masks;
    let preds = &function.blocks[header].preds;
    let Some(back) = preds.iter().position(|&pred| pred >= header) else { return false };
    let next = |phi: Value| function.arg(phi, back);
    let is_join = |value: Value| {
        function.op(value) == Op::Phi && function.block(value) > header && waterfall.contains(function.block(value))
    };
    let Some(idle) = masks.sets.minus(Set::ALL, served) else { return false };
    if preds.iter().filter(|&&pred| pred >= header).count() != 1 || !waits_next(function, masks, waterfall, back, rest)
    {
        return false;
    }
    // The loop ends either before a turn, if no lane waits, or after one, if no lane is left.
    let waiting = masks.of(waterfall.waiting);
    let leaves = |&block: &Block| function.blocks[block].succs.iter().any(|&succ| !waterfall.contains(succ));
    let mut exits = (header.0..=waterfall.last.0).map(Block).filter(leaves);
    let (Some(exit), None) = (exits.next(), exits.next()) else { return false };
    let ends_before_turn = function.vote(exit).is_some_and(|mask| masks.of(mask) == waiting);
    let is_in_turn = |block: Block| if ends_before_turn { block > exit } else { block <= exit };
    waterfall.values(function).all(|value| {
        let (op, block, args) = (function.op(value), function.block(value), function.args(value));
        let succs = &function.blocks[block].succs;
        let acts_rightly = match op.class() {
            // What the loop carries must stay as it is in the lanes that a turn does not serve.
            _ if op == Op::Phi && block == header => {
                let mut keeps = |value_next: Value| masks.strip(function, value_next, idle) == value;
                let after = next(value);
                value == waterfall.waiting
                    || (if is_join(after) { function.args(after).iter().copied().all(keeps) } else { keeps(after) })
                    || only_decides_waiting(function, uses, waterfall, value)
            }
            // A register's index has to stay uniform.
            _ if matches!(op, Op::Load | Op::Store) && is_indexed_register(function, value) => false,
            // A branch may skip the body if no lane is served, or repeat the loop while a lane is left.
            Class::Exit => match function.vote(block).map(|mask| masks.of(mask)) {
                Some(mask) if block == exit => (ends_before_turn || mask == rest) && waterfall.contains(succs[0]),
                Some(mask) => mask == served && succs.iter().all(|&succ| succ > block),
                None => op == Op::Jump && (succs[0] > block || succs[0] == header),
            },
            Class::Effect => {
                is_in_turn(block) && args.first().is_some_and(|&mask| masks.sets.within(masks.of(mask), served))
            }
            Class::Wave if op == Op::Any => uses.of(value).iter().all(|&user| function.op(user) == Op::Branch),
            Class::Wave => waterfall.firsts.iter().any(|&(first, _)| first == value),
            Class::Quad => waterfall.serves_quads || !waterfall.contains(function.block(args[0])),
            Class::Lane => op != Op::WriteLane,
            _ => true,
        };
        // Code behind the loop may read only what the phis carry. Any other value is that of the last turn alone.
        let carries = |&phi: &Value| {
            let after = next(phi);
            // A join has that on the edge from the block that may leave, which every turn that serves a lane takes.
            let mut edges = function.blocks[function.block(after)].preds.iter().zip(function.args(after));
            let is_next = after == value || is_join(after) && edges.any(|edge| edge == (&exit, &value));
            if ends_before_turn { phi == value } else { is_next }
        };
        let is_result = function.blocks[header].phis.iter().any(carries);
        let stays_inside = uses.of(value).iter().all(|&user| waterfall.contains(function.block(user)));
        acts_rightly && (is_result || stays_inside || is_the_same_in_each_turn(function, waterfall, value, MAX_DEPTH))
    })
}

fn is_the_same_in_each_turn(function: &Function, waterfall: &Waterfall, value: Value, depth: u32) -> bool {
    let op = function.op(value);
    if op == Op::Const || !waterfall.contains(function.block(value)) {
        return true;
    }
    let is_plain = depth > 0 && (op.is_arithmetic() || op == Op::Input);
    is_plain && function.args(value).iter().all(|&arg| is_the_same_in_each_turn(function, waterfall, arg, depth - 1))
}

/// Whether the lanes that wait in the next turn are just the `rest`.
fn waits_next(function: &Function, masks: &mut Masks, waterfall: &Waterfall, back: usize, rest: Set) -> bool {
    if function.op(waterfall.waiting) == Op::Phi {
        return masks.of(function.arg(waterfall.waiting, back)) == rest;
    }
    // `before_edge` may give too many lanes, but not if it gives the others their complement.
    let waiting = masks.of(waterfall.waiting);
    let (Some(idle), Some(done)) = (masks.sets.minus(Set::ALL, waiting), masks.sets.minus(Set::ALL, rest)) else {
        return false;
    };
    [waiting, idle].map(|lanes| masks.before_edge(function, lanes, waterfall.header, back)) == [rest, done]
}

/// Whether a phi matters to nothing but the mask of the waiting lanes.
fn only_decides_waiting(function: &Function, uses: &Uses, waterfall: &Waterfall, phi: Value) -> bool {
    let is_logic = |user: Value| {
        let is_inside = function.block(user) == waterfall.header;
        is_inside && matches!(function.op(user), Op::And | Op::Or | Op::Not)
    };
    let mut users = uses.of(phi).to_vec();
    for _ in 0..MAX_LOGIC {
        match users.pop() {
            None => return true,
            Some(user) if !is_logic(user) => return false,
            Some(user) if user != waterfall.waiting => users.extend(uses.of(user)),
            Some(_) => {}
        }
    }
    false
}

fn is_indexed_register(function: &Function, access: Value) -> bool {
    as_plain(function, access).1.space == Space::Registers && function.bits(function.arg(access, 1)).is_none()
}

/// Whether a lane can meet in memory one that is served in another turn.
fn order_of_turns_shows<'f>(
    function: &'f Function,
    analyses: &'f Analyses,
    aliasing: Aliasing<'f>,
    overlap: &mut Option<Overlap<'f>>,
    waterfall: &Waterfall,
) -> bool {
    let mut accesses: Vec<Value> = waterfall.values(function).collect();
    accesses.retain(|&value| ACCESSES.contains(function.op(value)));
    if accesses.iter().all(|&access| as_plain(function, access).0 == Op::Load) {
        return false;
    }
    let overlap = overlap.get_or_insert_with(|| Overlap::new(function, analyses, aliasing));
    accesses.retain(|&access| overlap.can_meet_any(access));
    let mut pairs = accesses.iter().flat_map(|&first| accesses.iter().map(move |&second| (first, second)));
    accesses.len() > MAX_ACCESSES || pairs.any(|(first, second)| overlap.needs_order(first, second, waterfall.header))
}
