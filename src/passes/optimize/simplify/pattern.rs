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

pub type Bindings = [Option<Value>; NAMES.len()];

pub struct Rule {
    pub pattern: Tree,
    pub result: Tree,
    pub condition: Option<Tree>,
    /// What the operands must be between them, as in `features`. It rejects most values at once.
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
        if needs == OpSet::default() {
            needs.insert(REPEATED);
        }
        Some(Self { pattern, result, condition, needs })
    }

    #[inline]
    pub fn matches(&self, function: &Function, value: Value, features: OpSet) -> Option<Bindings> {
        if !self.needs.is_within(features) {
            return None;
        }
        let mut bindings = Bindings::default();
        self.pattern.matches(function, value, &mut bindings).then_some(bindings)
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

    fn matches(&self, function: &Function, value: Value, bindings: &mut Bindings) -> bool {
        match self {
            &Self::Variable(index) => {
                (index < FIRST_IMMEDIATE || function.op(value) == Op::Const)
                    && *bindings[index].get_or_insert(value) == value
            }
            &Self::Literal(literal) => function.bits(value) == Some(literal as u64 & function.ty(value).ones()),
            Self::Op(op, ty, operands) => {
                if function.op(value) != *op || ty.is_some_and(|ty| ty != function.ty(value)) {
                    return false;
                }
                let (args, before) = (function.args(value), *bindings);
                if operands.iter().zip(args).all(|(operand, &arg)| operand.matches(function, arg, bindings)) {
                    return true;
                }
                *bindings = before;
                op.commutes()
                    && operands[0].matches(function, args[1], bindings)
                    && operands[1].matches(function, args[0], bindings)
            }
        }
    }

    /// The tree's type, unless only literals decide it.
    pub fn ty(&self, variable: &impl Fn(usize) -> Option<Type>) -> Option<Type> {
        match self {
            &Self::Variable(index) => variable(index),
            Self::Literal(_) => None,
            Self::Op(op, ty, operands) => {
                let result = op.info().signature.bytes().next_back().and_then(fixed_type);
                ty.or(result).or_else(|| Self::shared_type(*op, operands, variable))
            }
        }
    }

    /// The type that `N` or `T` stands for in the op's signature, from its operands.
    pub fn shared_type(op: Op, operands: &[Self], variable: &impl Fn(usize) -> Option<Type>) -> Option<Type> {
        let shared =
            operands.iter().zip(op.info().signature.bytes()).filter(|(_, letter)| fixed_type(*letter).is_none());
        shared.filter_map(|(operand, _)| operand.ty(variable)).next()
    }
}

/// The type that a letter of a signature always stands for.
pub fn fixed_type(letter: u8) -> Option<Type> {
    match letter {
        b'm' => Some(Type::Bool),
        b'w' => Some(Type::B32),
        b'd' => Some(Type::B64),
        _ => None,
    }
}
