//! Rules as trees, and matching them.

use std::sync::LazyLock;

use super::rules::RULES;
use crate::ir::{Function, Op, OpSet, Type, Value};

#[derive(Debug)]
pub enum Tree {
    /// By its index in `NAMES`.
    Variable(usize),
    Literal(i64),
    /// An op, the type that it must have if the rule says, and its operands.
    Op(Op, Option<Type>, Vec<Tree>),
}

pub const NAMES: [&str; 6] = ["x", "y", "z", "w", "#a", "#b"];
pub const FIRST_IMMEDIATE: usize = 4;

/// The value that each variable of a pattern has matched.
pub type Captures = [Option<Value>; NAMES.len()];

pub struct Rule {
    pub pattern: Tree,
    pub result: Tree,
    pub condition: Option<Tree>,
    /// The `features` that the operands must have. Most values lack one, and are rejected without a walk of the pattern.
    needs: OpSet,
}

// No operand has one of these ops, so in a set of features they can stand for something else.
const REPEATED: Op = Op::Identity;
const ZERO: Op = Op::Jump;
const ONES: Op = Op::Return;

/// The ops of the operands, and whether one is zero or all ones, or the last two are equal.
#[inline]
pub fn features(function: &Function, args: &[Value]) -> OpSet {
    let mut features = OpSet::default();
    for &arg in args {
        features.insert(function.op(arg));
        match function.bits(arg) {
            Some(0) => features.insert(ZERO),
            Some(bits) if bits == function.ty(arg).ones() => features.insert(ONES),
            _ => {}
        }
    }
    if matches!(*args, [.., a, b] if a == b) {
        features.insert(REPEATED);
    }
    features
}

/// The rules for each op.
pub static BY_OP: LazyLock<Vec<Vec<Rule>>> = LazyLock::new(|| {
    let mut by_op: Vec<Vec<Rule>> = Op::ALL.iter().map(|_| Vec::new()).collect();
    for rule in RULES.iter().filter_map(|text| Rule::parse(text)) {
        if let Tree::Op(op, ..) = rule.pattern {
            by_op[op as usize].push(rule);
        }
    }
    by_op
});

impl Rule {
    pub fn parse(text: &str) -> Option<Self> {
        let (pattern, rest) = Tree::parse(text)?;
        let (result, rest) = Tree::parse(rest.strip_prefix("=> ")?)?;
        let condition = if rest.is_empty() { None } else { Some(Tree::parse(rest.strip_prefix("if ")?)?.0) };
        let Tree::Op(_, _, operands) = &pattern else { return None };
        let mut needs = OpSet::default();
        for operand in operands {
            match *operand {
                Tree::Variable(..FIRST_IMMEDIATE) => {}
                Tree::Literal(0) => needs.insert(ZERO),
                Tree::Literal(-1) => needs.insert(ONES),
                Tree::Variable(_) | Tree::Literal(_) => needs.insert(Op::Const),
                Tree::Op(op, ..) => needs.insert(op),
            }
        }
        // A pattern whose operands are all variables can only be about a repeated one.
        if needs == OpSet::default() {
            needs.insert(REPEATED);
        }
        Some(Self { pattern, result, condition, needs })
    }

    #[inline]
    pub fn matches(&self, function: &Function, value: Value, features: OpSet) -> Option<Captures> {
        if !self.needs.is_within(features) {
            return None;
        }
        let mut captures = Captures::default();
        self.pattern.matches(function, value, &mut captures).then_some(captures)
    }
}

/// A word ends at a space, a dot or a closing parenthesis.
fn split_word(text: &str) -> (&str, &str) {
    let end = text.bytes().position(|byte| matches!(byte, b' ' | b'.' | b')')).unwrap_or(text.len());
    (&text[..end], text[end..].trim_ascii_start())
}

impl Tree {
    /// The tree at the start of the text, and the rest from its next word on.
    fn parse(text: &str) -> Option<(Self, &str)> {
        let Some(inside) = text.strip_prefix('(') else {
            let (word, rest) = split_word(text);
            let variable = NAMES.iter().position(|&name| name == word).map(Self::Variable);
            return Some((variable.or_else(|| word.parse().ok().map(Self::Literal))?, rest));
        };
        let (name, mut rest) = split_word(inside);
        let op = *Op::ALL.iter().find(|op| op.info().name == name)?;
        let mut ty = None;
        if let Some(typed) = rest.strip_prefix('.') {
            let name;
            (name, rest) = split_word(typed);
            ty = Some(Type::ALL.into_iter().find(|known| known.name() == name)?);
        }
        let mut operands = Vec::with_capacity(3);
        while !rest.starts_with(')') {
            let operand;
            (operand, rest) = Self::parse(rest)?;
            operands.push(operand);
        }
        Some((Self::Op(op, ty, operands), rest[1..].trim_ascii_start()))
    }

    fn matches(&self, function: &Function, value: Value, captures: &mut Captures) -> bool {
        match self {
            &Self::Variable(index) => {
                (index < FIRST_IMMEDIATE || function.op(value) == Op::Const)
                    && *captures[index].get_or_insert(value) == value
            }
            &Self::Literal(literal) => function.bits(value) == Some(literal as u64 & function.ty(value).ones()),
            Self::Op(op, ty, operands) => {
                if function.op(value) != *op || ty.is_some_and(|ty| ty != function.ty(value)) {
                    return false;
                }
                let args = function.args(value);
                let before = *captures;
                if operands.iter().zip(args).all(|(operand, &arg)| operand.matches(function, arg, captures)) {
                    return true;
                }
                *captures = before;
                op.commutes()
                    && operands[0].matches(function, args[1], captures)
                    && operands[1].matches(function, args[0], captures)
            }
        }
    }

    /// The tree's type, unless only literals decide it.
    pub fn ty(&self, variable: &impl Fn(usize) -> Option<Type>) -> Option<Type> {
        match self {
            &Self::Variable(index) => variable(index),
            Self::Literal(_) => None,
            Self::Op(op, ty, operands) => {
                let result = op.info().signature.bytes().next_back().and_then(Type::of_letter);
                ty.or(result).or_else(|| Self::shared_type(*op, operands, variable))
            }
        }
    }

    /// The type that `N` or `T` stands for in the op's signature, from its operands.
    pub fn shared_type(op: Op, operands: &[Self], variable: &impl Fn(usize) -> Option<Type>) -> Option<Type> {
        let shared =
            operands.iter().zip(op.info().signature.bytes()).filter(|(_, letter)| Type::of_letter(*letter).is_none());
        shared.filter_map(|(operand, _)| operand.ty(variable)).next()
    }
}
