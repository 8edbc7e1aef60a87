//! Local simplification in one forward sweep: constant folding, the identities of logic, the rules of `rules.rs`, and
//! value numbering, which replaces a computation with an equal one that dominates it. An instruction that an earlier
//! sweep has seen with the same operands is passed over.

mod pattern;
#[cfg(test)]
mod proofs;
mod rules;

use std::rc::Rc;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use smallvec::SmallVec;

use crate::analysis::{Analyses, lane_pattern};
use crate::ir::attr::{Access, AtomicOp};
use crate::ir::{Block, Class, Dominators, Folded, Function, Op, OpSet, Type, Value};
use pattern::{BY_OP, Captures, Rule, Tree, features};

/// Removing an edge can make more simplification possible, but sweeps must not multiply with the input.
const MAX_SWEEPS: usize = 4;

/// How often the result of a rule is simplified in turn.
const MAX_DEPTH: u32 = 6;

#[inline(never)]
pub fn simplify(function: &mut Function, analyses: &Analyses) {
    for _ in 0..MAX_SWEEPS {
        let mut simplifier = Simplifier {
            dominators: analyses.dominators(function),
            numbered: HashTable::with_capacity(function.listed_count()),
            rules: &BY_OP,
            function,
            block: Block(0),
            listed: Vec::with_capacity(256),
            cut_edges: false,
        };
        for block in simplifier.function.blocks.keys() {
            simplifier.block(block);
        }
        let cut_edges = simplifier.cut_edges;
        function.resolve_phis();
        if cut_edges {
            function.reorder_blocks();
        }
        if !function.replace_trivial_phis() && !cut_edges {
            break;
        }
    }
    function.resolve_identities();
}

struct Simplifier<'f> {
    function: &'f mut Function,
    dominators: Rc<Dominators>,
    rules: &'static [Vec<Rule>],
    /// The latest value for each computation.
    numbered: HashTable<Value>,
    block: Block,
    /// What the block keeps, so far.
    listed: Vec<Value>,
    cut_edges: bool,
}

impl Simplifier<'_> {
    fn block(&mut self, block: Block) {
        self.block = block;
        let mut phis = std::mem::take(&mut self.function.blocks[block].phis);
        phis.retain(|&phi| {
            self.function.resolve_args(phi);
            let same = match self.function.op(phi) {
                Op::Identity => return false,
                _ if self.function.is_settled(phi) => phi,
                _ => self.function.only_operand(phi).unwrap_or_else(|| self.number(phi)),
            };
            self.function.settle(phi);
            if same != phi {
                self.function.replace_all_uses(phi, same);
            }
            same == phi
        });
        self.function.blocks[block].phis = phis;

        let mut insts = std::mem::take(&mut self.function.blocks[block].insts);
        for &value in &insts {
            self.function.resolve_args(value);
            // Other passes ask for inputs anew, so those are always numbered.
            if self.function.is_settled(value) && self.function.op(value) != Op::Input {
                self.listed.push(value);
                continue;
            }
            let same = self.instruction(value, 0);
            if same != value {
                self.function.replace_all_uses(value, same);
            }
        }
        insts.clear();
        insts.append(&mut self.listed);
        self.function.blocks[block].insts = insts;
        self.exit();
    }

    /// Lists the instruction, or returns a value to use instead.
    fn instruction(&mut self, value: Value, depth: u32) -> Value {
        let op = self.function.op(value);
        let simpler = match op.class() {
            Class::Primitive | Class::Composite => self.arithmetic(value, depth),
            // An effect in no lane is dropped, unless it gives a tuple: that has no zero for its readers to take instead.
            Class::Effect if self.function.ty(value) == Type::Tuple => self.other(value),
            Class::Effect if self.function.args(value).first() == Some(&Function::FALSE) => {
                return self.zero(value).unwrap_or(value);
            }
            _ => self.other(value),
        };
        let same = simpler.unwrap_or_else(|| if op.is_pure() { self.number(value) } else { value });
        if same == value {
            self.function.settle(value);
            self.listed.push(value);
        }
        same
    }

    fn zero(&mut self, like: Value) -> Option<Value> {
        let ty = self.function.ty(like);
        (ty.bits() != 0).then(|| self.function.constant(ty, 0))
    }

    fn arithmetic(&mut self, value: Value, depth: u32) -> Option<Value> {
        let function = &mut *self.function;
        let (op, ty) = (function.op(value), function.ty(value));
        let args = function.args(value);
        if args.iter().all(|&arg| function.op(arg) == Op::Const) {
            let args: SmallVec<[Value; 4]> = SmallVec::from_slice(args);
            return function.fold_immediates(op, ty, function.attr(value), &args);
        }
        if let Some(folded) = function.fold_logic(op, args) {
            return Some(match folded {
                Folded::Filled(truth) => function.constant(ty, ty.fill(truth)),
                Folded::Same(same) => same,
                Folded::Not(opposite) => {
                    let not = function.create(Op::Not, ty, 0, &[opposite], self.block, function.pc(value));
                    self.instruction(not, depth + 1)
                }
            });
        }
        let rules = if depth < MAX_DEPTH { &self.rules[op as usize][..] } else { &[] };
        let operands = if rules.is_empty() { OpSet::default() } else { features(function, args) };
        // One order for operands that commute: an immediate last, and otherwise the older value first.
        let rank = |arg: Value| (function.op(arg) == Op::Const, arg);
        if op.commutes() && rank(args[0]) > rank(args[1]) {
            function.args_mut(value).swap(0, 1);
        }
        if op == Op::FIsSignaling && function.is_quiet_float(function.arg(value, 0)) {
            return Some(Function::FALSE);
        }
        rules.iter().find_map(|rule| {
            let captures = rule.matches(self.function, value, operands)?;
            let matched = RuleMatch { captures: &captures, pc: self.function.pc(value), depth: depth + 1 };
            let holds =
                rule.condition.as_ref().is_none_or(|tree| self.build(tree, Type::Bool, &matched) == Function::TRUE);
            holds.then(|| self.build(&rule.result, ty, &matched))
        })
    }

    /// The ops that rules cannot speak of, since they are no function of one lane's operands.
    fn other(&mut self, value: Value) -> Option<Value> {
        let function = &*self.function;
        let is_immediate = |arg: Value| function.op(arg) == Op::Const;
        match (function.op(value), function.args(value)) {
            (Op::Identity, &[same]) => Some(same),
            (Op::LaneBit, &[low, high]) => function.mask_of_bits(low, high),
            (Op::Any | Op::AnyLocal | Op::QuadAny | Op::QuadShuffle | Op::ReadLane | Op::Shuffle, &[same, ..])
            | (Op::ReadFirst, &[_, same])
                if is_immediate(same) =>
            {
                Some(same)
            }
            (Op::QuadAny, &[same]) if function.op(same) == Op::QuadAny => Some(same),
            (Op::Ballot, &[Function::FALSE]) | (Op::Load, &[Function::FALSE, _]) => self.zero(value),
            (Op::Ballot, &[mask]) => {
                let lanes = lane_pattern(function, mask, function.info.wave.lanes())?;
                let half = lanes.iter().skip(32 * function.attr(value) as usize).take(32);
                let bits = half.rev().fold(0, |bits, &lane| bits << 1 | lane);
                Some(self.function.constant(Type::B32, bits))
            }
            // A count that wraps at the greatest number is a plain sum, which hosts have an instruction for.
            (Op::Atomic, &[mask, address, limit, d]) if function.bits(limit) == Some(function.ty(limit).ones()) => {
                let access = Access::from_attr(function.attr(value));
                let step = match access.atomic {
                    AtomicOp::Increment => 1,
                    AtomicOp::Decrement => u64::MAX,
                    _ => return None,
                };
                let step = self.function.constant(self.function.ty(limit), step);
                let sum = Access { atomic: AtomicOp::Add, ..access };
                self.function.redefine(value, Op::Atomic, sum.attr(), &[mask, address, step, d]);
                None
            }
            (Op::Extract, &[tuple]) if matches!(function.matches(tuple, Op::Load), Some([Function::FALSE, _])) => {
                Some(Function::ZERO)
            }
            _ => None,
        }
    }

    fn build(&mut self, tree: &Tree, ty: Type, matched: &RuleMatch) -> Value {
        let (op, operands) = match tree {
            &Tree::Variable(index) => return matched.captures[index].unwrap_or_default(),
            &Tree::Literal(literal) => return self.function.constant(ty, literal as u64),
            Tree::Op(op, _, operands) => (*op, operands),
        };
        let variable = |index: usize| matched.captures[index].map(|bound| self.function.ty(bound));
        let shared = Tree::shared_type(op, operands, &variable).unwrap_or(ty);
        let types = op.info().signature.bytes().map(|letter| Type::of_letter(letter).unwrap_or(shared));
        let mut args = SmallVec::<[Value; 4]>::new();
        for (tree, ty) in operands.iter().zip(types) {
            args.push(self.build(tree, ty, matched));
        }
        self.function.fold_immediates(op, ty, 0, &args).unwrap_or_else(|| {
            let value = self.function.create(op, ty, 0, &args, self.block, matched.pc);
            self.instruction(value, matched.depth)
        })
    }

    /// An equal value that dominates this one, or else itself.
    #[inline(always)]
    fn number(&mut self, value: Value) -> Value {
        let function = &*self.function;
        let hash = |&value: &Value| function.likeness(value);
        match self.numbered.entry(hash(&value), |&other| function.is_alike(other, value), hash) {
            Entry::Occupied(mut entry) => {
                let home = function.block(*entry.get());
                if home != self.block && (function.op(value) == Op::Phi || !self.dominators.dominates(home, self.block))
                {
                    *entry.get_mut() = value;
                }
                *entry.get()
            }
            Entry::Vacant(entry) => *entry.insert(value).get(),
        }
    }

    fn exit(&mut self) {
        let (function, block) = (&mut *self.function, self.block);
        let exit = function.exit(block);
        if let Some([condition]) = function.matches(exit, Op::Branch)
            && let Some([opposite]) = function.matches(condition, Op::Not)
        {
            function.args_mut(exit)[0] = opposite;
            function.blocks[block].succs.swap(0, 1);
        }
        if function.op(exit) != Op::Trap
            && let Some(bits) = function.args(exit).first().and_then(|&selector| function.bits(selector))
        {
            function.make_jump(block, function.successor_for(block, bits));
            self.cut_edges = true;
        }
    }
}

/// What the result of a rule is built from: the values that its pattern matched, and the instruction's pc and depth.
struct RuleMatch<'p> {
    captures: &'p Captures,
    pc: u32,
    depth: u32,
}
