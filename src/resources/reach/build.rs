//! Follows the operands of each traced access back to the words that resolving knows, and to the ids of the launch.
//!
//! An operand matters only in the lanes of its access's mask. So each condition that the mask is made of counts as true,
//! which decides the selects that stand for writes to VGPRs.

use std::cell::OnceCell;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::fetch::{Fetch, PlainIndex};
use super::span::Rule;
use super::{AccessKind, Accesses, Node, NodeIndex, ReachPlan, Span, Term};
use crate::analysis::maximum;
use crate::guest::target::{Stage, WaveSize};
use crate::ir::attr::{BufferAccess, BufferKind, Input};
use crate::ir::buffer::{DESCRIPTOR, INDEX, OFFSET, SOFFSET, is_buffer_op};
use crate::ir::{Block, Dominators, Function, Op, Type, Value};
use crate::isa::Format;
use crate::resources::plan::{PlanSlot, ResourcePlan};

/// Past these bounds on the work, an operand may be anything. The first two also bound the work of resolving.
const MOST_NODES: usize = 512;
const MOST_FETCHES: usize = 64;
const MAX_VISITS: u32 = 4096;
const MAX_DEPTH: u32 = 24;
/// How many parts of a mask are looked at, and how many edges of a phi.
const MOST_PARTS: usize = 8;

/// The first node, which may be anything.
const ANY: NodeIndex = 0;

/// What resolving would have to rely on to know a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Knowledge {
    /// Nothing new: the launch, and the tables that descriptors come from.
    Free,
    /// Other memory, which the shader reads before it writes any. Only a vertex fetch is worth that.
    OtherMemory,
    Impossible,
}

/// A [`ReachPlan`] whose `Node::Known`s still hold values, in the place of their slots.
pub struct ReachDraft(ReachPlan);

impl ReachDraft {
    /// `sites` are the instructions of a function whose descriptors have been traced into `plan`.
    pub fn new(
        function: &Function,
        plan: &ResourcePlan,
        sites: &[Value],
        knowledge: &dyn Fn(Value) -> Knowledge,
    ) -> Self {
        let mut finder = ReachFinder {
            function,
            knowledge,
            dominators: OnceCell::new(),
            reach: ReachPlan::default(),
            nodes: HashMap::new(),
            visited: HashMap::new(),
            groups: HashMap::new(),
            visits: 0,
        };
        for &site in sites.iter().filter(|&&site| is_buffer_op(function.op(site))) {
            let candidates = plan.candidates(function, function.arg(site, DESCRIPTOR.start));
            if !candidates.is_empty() {
                finder.access(site, candidates);
            }
        }
        let mut reach = finder.reach;
        reach.drop_unused_nodes();
        reach.accesses.sort_by_key(|accesses| accesses.descriptor);
        let start_of = |descriptor| reach.accesses.partition_point(|it| it.descriptor < descriptor) as u32;
        reach.starts = (0..=plan.descriptors.len() as u32).map(start_of).collect();
        Self(reach)
    }

    /// `locate` makes the plan compute a value, and gives its slot.
    pub fn locate(self, mut locate: impl FnMut(Value) -> PlanSlot) -> ReachPlan {
        let Self(mut reach) = self;
        for node in &mut reach.nodes {
            if let Node::Known(value) = node {
                *value = locate(Value(*value));
            }
        }
        reach
    }
}

impl ReachPlan {
    /// Gives each fetch its part of a key that has `key_words` so far.
    pub fn place_in_key(&mut self, key_words: &mut usize) {
        for fetch in &mut self.fetches {
            fetch.key_start = *key_words;
            *key_words += Fetch::KEY_WORDS;
        }
    }

    fn roots(&mut self) -> impl Iterator<Item = &mut NodeIndex> {
        let of_accesses = self.accesses.iter_mut().flat_map(|accesses| &mut accesses.operands);
        of_accesses.chain(self.fetches.iter_mut().flat_map(|fetch| &mut fetch.operands))
    }

    /// Folding leaves nodes behind that nothing reads, and resolving must not pay for those.
    fn drop_unused_nodes(&mut self) {
        let mut is_used = vec![false; self.nodes.len()];
        for &mut root in self.roots() {
            is_used[usize::from(root)] = true;
        }
        for (index, node) in self.nodes.iter_mut().enumerate().rev() {
            for &mut operand in node.operands_mut() {
                is_used[usize::from(operand)] |= is_used[index];
            }
        }
        let mut places = Vec::with_capacity(is_used.len());
        for (mut node, is_used) in std::mem::take(&mut self.nodes).into_iter().zip(is_used) {
            places.push(self.nodes.len() as NodeIndex);
            if is_used {
                for operand in node.operands_mut() {
                    *operand = places[usize::from(*operand)];
                }
                self.nodes.push(node);
            }
        }
        for root in self.roots() {
            *root = places[usize::from(*root)];
        }
    }
}

/// The terms on which a value is followed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Context {
    /// The lanes in which it matters.
    mask: Value,
    /// Whether `Knowledge::OtherMemory` will do.
    reads_other_memory: bool,
}

/// What the nodes below an index may make of it.
#[derive(Clone, Copy, Default)]
struct Traits {
    has_id: bool,
    has_addition: bool,
}

struct ReachFinder<'f> {
    function: &'f Function,
    knowledge: &'f dyn Fn(Value) -> Knowledge,
    dominators: OnceCell<Dominators>,
    reach: ReachPlan,
    nodes: HashMap<Node, NodeIndex>,
    visited: HashMap<(Value, Context), NodeIndex>,
    /// The index of each of the `Accesses`.
    groups: HashMap<(u32, AccessKind, [NodeIndex; 4]), usize>,
    visits: u32,
}

impl ReachFinder<'_> {
    fn access(&mut self, site: Value, candidates: &[u32]) {
        let function = self.function;
        if self.reach.nodes.is_empty() {
            self.fixed(Span::ANY);
        }
        let access = BufferAccess::from_attr(function.attr(site));
        let (kind, bytes) = match access.kind {
            BufferKind::Scalar => (AccessKind::Scalar, access.bytes),
            BufferKind::Raw => (AccessKind::Vector, access.bytes),
            BufferKind::Typed => (AccessKind::Vector, Format::of_buffer(access.format).map_or(0, Format::bytes)),
            BufferKind::Formatted => (AccessKind::Element, 0),
        };
        let traced = function.arg(site, DESCRIPTOR.start);
        let [index, offset, soffset] = [INDEX, OFFSET, SOFFSET].map(|operand| function.arg(site, operand));
        let number = function.arg(traced, 1);

        // Whether it is a fetch shows only once its index has been followed.
        let mut context = Context { mask: function.arg(site, 0), reads_other_memory: false };
        let is_in_vertex_stage = matches!(function.info.stage, Stage::Vertex | Stage::Hull);
        if is_in_vertex_stage && function.op(site) == Op::BufferLoad && kind != AccessKind::Scalar {
            let as_fetch = Context { reads_other_memory: true, ..context };
            let operands = [number, index, offset, soffset].map(|value| self.follow(value, as_fetch, 0));
            let traits = self.traits(operands[1]);
            // A shader that culls passes the index through LDS.
            let may_hide_id = function.info.group.is_some() && access.converts() && function.bits(index).is_none();
            let is_plain = [number, offset, soffset].iter().all(|&value| function.bits(value).is_some())
                && (!traits.has_id || PlainIndex::of(function, index, context.mask).is_some());
            if traits.has_id || may_hide_id {
                context = as_fetch;
                if !is_plain && self.reach.fetches.len() < MOST_FETCHES {
                    let (site, has_first_index) = (function.attr(traced), traits.has_addition);
                    self.reach.fetches.push(Fetch { site, operands, has_first_index, key_start: 0 });
                }
            }
        }

        // Most accesses differ from others only by the constant in their offset.
        let (offset, first) = split_constant(function, offset);
        let operands = [number, index, offset, soffset].map(|value| self.follow(value, context, 0));
        for &descriptor in candidates {
            let all = &mut self.reach.accesses;
            let place = *self.groups.entry((descriptor, kind, operands)).or_insert_with(|| {
                all.push(Accesses { descriptor, kind, operands, first, end: 0 });
                all.len() - 1
            });
            all[place].first = all[place].first.min(first);
            all[place].end = all[place].end.max(first + bytes);
        }
    }

    fn traits(&self, index: NodeIndex) -> Traits {
        let mut all: Vec<Traits> = Vec::new();
        for &node in &self.reach.nodes[..=usize::from(index)] {
            let below = match &node {
                Node::Combine(Rule::Below, operands) => &operands[..1],
                Node::Combine(_, operands) => &operands[..],
                Node::Select(operands) => &operands[1..],
                _ => &[],
            };
            let any = |has: fn(Traits) -> bool| below.iter().any(|&operand| has(all[usize::from(operand)]));
            let has_id = matches!(node, Node::Vertex | Node::Instance) || any(|it| it.has_id);
            let has_addition = matches!(node, Node::Combine(Rule::Add | Rule::Sub, _)) || any(|it| it.has_addition);
            all.push(Traits { has_id, has_addition });
        }
        all[usize::from(index)]
    }

    fn push(&mut self, node: Node) -> NodeIndex {
        let nodes = &mut self.reach.nodes;
        if nodes.len() == MOST_NODES {
            return self.nodes.get(&node).copied().unwrap_or(ANY);
        }
        *self.nodes.entry(node).or_insert_with(|| {
            nodes.push(node);
            nodes.len() as NodeIndex - 1
        })
    }

    fn fixed(&mut self, span: Span) -> NodeIndex {
        self.push(Node::Fixed(span))
    }

    fn as_fixed(&self, index: NodeIndex) -> Option<Span> {
        match self.reach.nodes[usize::from(index)] {
            Node::Fixed(span) => Some(span),
            _ => None,
        }
    }

    fn combine(&mut self, rule: Rule, a: NodeIndex, b: NodeIndex) -> NodeIndex {
        match (self.as_fixed(a).zip(self.as_fixed(b)), rule) {
            (Some((a, b)), _) => self.fixed(a.combine(rule, b)),
            (_, Rule::Add | Rule::Sub | Rule::Xor | Rule::Either) if a == ANY || b == ANY => ANY,
            (_, Rule::Either) if a == b => a,
            _ => self.push(Node::Combine(rule, [a, b])),
        }
    }

    fn select(&mut self, condition: NodeIndex, yes: NodeIndex, no: NodeIndex) -> NodeIndex {
        match self.as_fixed(condition).map(Span::number) {
            Some(Some(0)) => no,
            Some(Some(_)) => yes,
            Some(None) => self.combine(Rule::Either, yes, no),
            None if yes == no => yes,
            None => self.push(Node::Select([condition, yes, no])),
        }
    }

    /// The node for a dword or a bool.
    fn follow(&mut self, value: Value, context: Context, depth: u32) -> NodeIndex {
        let function = self.function;
        if let Some(bits) = function.bits(value) {
            return self.fixed(Span::exactly(bits as u32));
        }
        if let Some(&node) = self.visited.get(&(value, context)) {
            return node;
        }
        let allowed = if context.reads_other_memory { Knowledge::OtherMemory } else { Knowledge::Free };
        if (self.knowledge)(value) <= allowed {
            return self.push(Node::Known(value.0));
        }
        if depth == MAX_DEPTH || self.visits == MAX_VISITS {
            return ANY;
        }
        self.visits += 1;

        let conditions = conditions(function, context.mask);
        let mut node = if conditions.contains(&value) {
            self.fixed(Span::exactly(1))
        } else if conditions.iter().any(|&condition| function.matches(condition, Op::Not) == Some([value])) {
            self.fixed(Span::exactly(0))
        } else {
            self.instruction(value, context, depth + 1)
        };
        for [_, limit] in conditions.iter().filter_map(|&it| function.matches(it, Op::ULt)).filter(|it| it[0] == value)
        {
            let limit = self.follow(limit, Context { mask: Function::TRUE, ..context }, depth + 1);
            node = self.combine(Rule::Below, node, limit);
        }
        self.visited.insert((value, context), node);
        node
    }

    fn instruction(&mut self, value: Value, context: Context, depth: u32) -> NodeIndex {
        let function = self.function;
        let (op, is_bool) = (function.op(value), function.ty(value) == Type::Bool);
        let mut operand = |index: usize| self.follow(function.arg(value, index), context, depth);
        match (op, Rule::of(op)) {
            (Op::Select, _) => {
                let [condition, yes, no] = [0, 1, 2].map(operand);
                self.select(condition, yes, no)
            }
            // As selects, the ops on bools keep the other operand where one is neutral.
            (Op::And | Op::Or | Op::Not, _) if is_bool => {
                let first = operand(0);
                let second = if op == Op::Not { ANY } else { operand(1) };
                let [no, yes] = [0, 1].map(|bit| self.fixed(Span::exactly(bit)));
                match op {
                    Op::And => self.select(first, second, no),
                    Op::Or => self.select(first, yes, second),
                    _ => self.select(first, no, yes),
                }
            }
            (Op::LaneBit, _) => {
                let low = operand(0);
                let high = if function.info.wave == WaveSize::Wave32 { low } else { operand(1) };
                self.combine(Rule::LaneBit, low, high)
            }
            // It holds if it does in this lane. It fails only if it does in every lane, whatever the mask is.
            (Op::Any, _) => {
                let here = operand(0);
                let anywhere = self.follow(function.arg(value, 0), Context { mask: Function::TRUE, ..context }, depth);
                let [no, yes] = [0, 1].map(|bit| self.fixed(Span::exactly(bit)));
                let elsewhere = self.combine(Rule::Either, no, anywhere);
                self.select(here, yes, elsewhere)
            }
            (Op::Phi, _) => self.phi(value, context, depth),
            (_, Some(rule)) => {
                let [a, b] = [0, 1].map(operand);
                self.combine(rule, a, b)
            }
            _ => self.leaf(value),
        }
    }

    fn leaf(&mut self, value: Value) -> NodeIndex {
        let function = self.function;
        let input = (function.op(value) == Op::Input).then(|| Input::from_attr(function.attr(value)));
        self.push(match (Term::of(function, value), input) {
            (Some(Term::Vertex), _) => Node::Vertex,
            (Some(Term::Instance), _) => Node::Instance,
            (Some(term), _) => Node::Fixed(Span::of_term(term, [0, u32::MAX])),
            (_, Some((Input::GroupId, axis))) if matches!(function.info.stage, Stage::Compute) => {
                Node::Workgroup((axis % 3) as u8)
            }
            _ => Node::Fixed(Span::between(0, maximum(function, value))),
        })
    }

    fn phi(&mut self, phi: Value, context: Context, depth: u32) -> NodeIndex {
        let function = self.function;
        let block = function.block(phi);
        let preds = &function.blocks[block].preds;
        // Only the header of a loop has an edge from a block that is not before it.
        if preds.len() > MOST_PARTS || preds.iter().any(|&pred| pred >= block) {
            return ANY;
        }
        let edges: SmallVec<[(Block, NodeIndex); 4]> = preds
            .iter()
            .zip(function.args(phi))
            .map(|(&pred, &arg)| (pred, self.follow(arg, context, depth)))
            .collect();
        self.merge(block, &edges, context, depth)
    }

    /// The node for the one of these edges into `block` that is taken.
    fn merge(&mut self, block: Block, edges: &[(Block, NodeIndex)], context: Context, depth: u32) -> NodeIndex {
        let function = self.function;
        let Some(&(mut fork, first)) = edges.first() else { return ANY };
        if edges.iter().all(|&(_, node)| node == first) {
            return first;
        }
        // The last block that all of the edges come after decides among them.
        let dominators = self.dominators.get_or_init(|| Dominators::new(function));
        while !edges.iter().all(|&(pred, _)| dominators.dominates(fork, pred)) {
            fork = dominators.idom(fork);
        }
        if let Some([condition]) = function.matches(function.exit(fork), Op::Branch) {
            let [yes, no] = [0, 1].map(|side| -> SmallVec<[(Block, NodeIndex); 4]> {
                let first = function.blocks[fork].succs[side];
                let is_only_way_in = first != block && function.blocks[first].preds.len() == 1;
                let is_on_side = |pred| {
                    if pred == fork { first == block } else { is_only_way_in && dominators.dominates(first, pred) }
                };
                edges.iter().copied().filter(|&(pred, _)| is_on_side(pred)).collect()
            });
            if !yes.is_empty() && !no.is_empty() && yes.len() + no.len() == edges.len() {
                let condition = self.follow(condition, context, depth);
                let [yes, no] = [yes, no].map(|side| self.merge(block, &side, context, depth));
                return self.select(condition, yes, no);
            }
        }
        edges.iter().fold(first, |merged, &(_, node)| self.combine(Rule::Either, merged, node))
    }
}

/// A mask, and the conditions that it is the `and` of.
fn conditions(function: &Function, mask: Value) -> SmallVec<[Value; 2 * MOST_PARTS]> {
    let mut all = SmallVec::from_slice(&[mask]);
    for next in 0..MOST_PARTS - 1 {
        if let Some(parts) = all.get(next).and_then(|&part| function.matches::<2>(part, Op::And)) {
            all.extend(parts);
        }
    }
    all
}

/// An offset as a value and a small constant that is added to it.
fn split_constant(function: &Function, offset: Value) -> (Value, u32) {
    let small = |value| function.bits(value).and_then(|bits| u32::try_from(bits).ok()).filter(|&bits| bits < 1 << 24);
    let [rest, constant] = function.matches(offset, Op::Add).unwrap_or([Function::ZERO, offset]);
    small(constant).map_or((offset, 0), |constant| (rest, constant))
}
