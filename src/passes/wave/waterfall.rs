//! Undoes waterfall loops. A compiler that needs a varying value in SGPRs, such as a descriptor's index, takes the
//! first lane's, serves the lanes that have the same, and repeats for the rest. Each lane is served once, with its own
//! value, so the loop is its body on varying values.

use smallvec::SmallVec;

use crate::analysis::{ACCESSES, Aliasing, Analyses, MaskFacts, Overlap, Set, Uses, as_plain};
use crate::ir::attr::Space;
use crate::ir::{Block, Class, Function, Op, OpSet, Type, Value};
use crate::passes::insert::Insertions;

const MAX_BLOCKS: u32 = 8;

/// The most accesses in a loop that writes. They are compared in pairs, so the work is quadratic.
const MAX_ACCESSES: usize = 64;

struct Waterfall {
    /// The phi of the lanes that are still to be served.
    waiting: Value,
    /// Each `read_first`, and the value that it reads.
    firsts: SmallVec<[(Value, Value); 4]>,
    /// The comparisons of the two.
    tests: SmallVec<[Value; 4]>,
    header: Block,
    last: Block,
}

/// Returns whether anything changed. `masks` then finds that those loops never repeat.
pub fn waterfall(function: &mut Function, analyses: &Analyses, aliasing: Aliasing) -> bool {
    // The candidates are the phis that are the mask of a `read_first`.
    let firsts = function.find(OpSet::of(&[Op::ReadFirst]));
    let mut masks: Vec<Value> = firsts.into_iter().map(|first| function.arg(first, 0)).collect();
    masks.retain(|&mask| function.op(mask) == Op::Phi);
    if masks.is_empty() {
        return false;
    }
    masks.sort_unstable();
    masks.dedup();
    let mut facts = MaskFacts::new(function, analyses);
    let uses = Uses::new(function);
    let mut found: Vec<Waterfall> =
        masks.into_iter().filter_map(|mask| find(function, &mut facts, &uses, mask)).collect();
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
        for read in inside.into_iter() {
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
    fn values<'f>(&self, function: &'f Function) -> impl Iterator<Item = Value> + 'f {
        (self.header.0..=self.last.0).flat_map(|block| function.values_in(Block(block)))
    }

    fn contains(&self, block: Block) -> bool {
        (self.header..=self.last).contains(&block)
    }
}

/// The waterfall whose waiting lanes are this phi, if its loop is one.
fn find(function: &Function, facts: &mut MaskFacts, uses: &Uses, waiting: Value) -> Option<Waterfall> {
    let header = function.block(waiting);
    let last = facts.loops.last(header).filter(|last| last.0 - header.0 < MAX_BLOCKS)?;
    let mut waterfall = Waterfall { waiting, firsts: SmallVec::new(), tests: SmallVec::new(), header, last };
    let masks = &mut facts.masks;
    let before = masks.of(waiting);
    for first in function.values_in(header).filter(|&value| function.op(value) == Op::ReadFirst) {
        if function.arg(first, 0) != waiting {
            return None;
        }
        waterfall.firsts.push((first, masks.strip(function, function.arg(first, 1), before)));
    }

    // The lanes that are served in an iteration are those for which every `read_first` gave their own value.
    let mut served = before;
    let mut tested: SmallVec<[Value; 4]> = SmallVec::new();
    for test in function.values_in(header) {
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
    let Some(idle) = masks.sets.minus(Set::ALL, served) else { return false };
    if preds.iter().filter(|&&pred| pred >= header).count() != 1 || masks.of(next(waterfall.waiting)) != rest {
        return false;
    }
    waterfall.values(function).all(|value| {
        let (op, block, args) = (function.op(value), function.block(value), function.args(value));
        let succs = &function.blocks[block].succs;
        let acts_rightly = match op.class() {
            // What the loop carries must stay as it is in the lanes that a turn does not serve.
            _ if op == Op::Phi && block == header => {
                let mut keeps = |value_next: Value| masks.strip(function, value_next, idle) == value;
                let after = next(value);
                let is_join = function.op(after) == Op::Phi
                    && function.block(after) > header
                    && waterfall.contains(function.block(after));
                value == waterfall.waiting
                    || if is_join { function.args(after).iter().copied().all(keeps) } else { keeps(after) }
            }
            // A register's index has to stay uniform.
            _ if matches!(op, Op::Load | Op::Store) && is_indexed_register(function, value) => false,
            // A branch may skip the body if no lane is served, or repeat the loop while a lane is left.
            Class::Exit => match function.vote(block).map(|mask| masks.of(mask)) {
                Some(mask) if mask == served => succs.iter().all(|&succ| succ > block && waterfall.contains(succ)),
                Some(mask) => mask == rest && waterfall.contains(succs[0]) && !waterfall.contains(succs[1]),
                None => op == Op::Jump && (succs[0] > block || succs[0] == header),
            },
            Class::Effect => args.first().is_some_and(|&mask| masks.sets.within(masks.of(mask), served)),
            Class::Wave if op == Op::Any => uses.of(value).iter().all(|&user| function.op(user) == Op::Branch),
            Class::Wave => waterfall.firsts.iter().any(|&(first, _)| first == value),
            Class::Quad => !waterfall.contains(function.block(args[0])),
            Class::Lane => op != Op::WriteLane,
            _ => true,
        };
        // Code behind the loop may read only what the phis carry. Any other value is that of the last turn alone.
        let is_result = function.blocks[header].phis.iter().any(|&phi| next(phi) == value);
        acts_rightly && (is_result || uses.of(value).iter().all(|&user| waterfall.contains(function.block(user))))
    })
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
