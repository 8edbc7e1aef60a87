//! Rules as trees, and matching them.

use std::iter::Peekable;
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
        let spaced = text.replace('(', "( ").replace(')', " )");
        let mut tokens = spaced.split_ascii_whitespace().peekable();
        let pattern = Tree::parse(&mut tokens)?;
        tokens.next_if_eq(&"=>")?;
        let result = Tree::parse(&mut tokens)?;
        let condition = if tokens.next().is_some() { Some(Tree::parse(&mut tokens)?) } else { None };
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

impl Tree {
    fn parse<'t>(tokens: &mut Peekable<impl Iterator<Item = &'t str>>) -> Option<Self> {
        let token = tokens.next()?;
        if token != "(" {
            let variable = NAMES.iter().position(|&name| name == token).map(Self::Variable);
            return variable.or_else(|| token.parse().ok().map(Self::Literal));
        }
        let head = tokens.next()?;
        let (name, ty) = head.split_once('.').unwrap_or((head, ""));
        let op = *Op::ALL.iter().find(|op| op.info().name == name)?;
        let mut operands = Vec::new();
        while tokens.next_if_eq(&")").is_none() {
            operands.push(Self::parse(tokens)?);
        }
        Some(Self::Op(op, Type::ALL.into_iter().find(|known| known.name() == ty), operands))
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
