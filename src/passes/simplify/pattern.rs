//! Rules as trees, and matching them.

use std::iter::Peekable;
use std::sync::LazyLock;

use super::rules::RULES;
use crate::ir::{Function, Op, Type, Value};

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
    /// The ops that the operands must have between them, as in `op_bit`. It rejects most values at once.
    needs: u128,
}

#[inline]
pub fn op_bit(op: Op) -> u128 {
    1 << (op as u32 % u128::BITS)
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

/// Stands for "two operands are one value" among `op_bit`s, since no operand is an identity.
pub const REPEATED: Op = Op::Identity;

impl Rule {
    pub fn parse(text: &str) -> Option<Self> {
        let spaced = text.replace('(', "( ").replace(')', " )");
        let mut tokens = spaced.split(' ').peekable();
        let pattern = Tree::parse(&mut tokens)?;
        tokens.next_if_eq(&"=>")?;
        let result = Tree::parse(&mut tokens)?;
        let condition = if tokens.next().is_some() { Some(Tree::parse(&mut tokens)?) } else { None };
        let Tree::Op(_, _, operands) = &pattern else { return None };
        let need = |operand: &Tree| match *operand {
            Tree::Variable(..FIRST_IMMEDIATE) => 0,
            Tree::Variable(_) | Tree::Literal(_) => op_bit(Op::Const),
            Tree::Op(op, ..) => op_bit(op),
        };
        let needs = operands.iter().map(need).fold(0, |all, one| all | one);
        Some(Self { pattern, result, condition, needs: if needs == 0 { op_bit(REPEATED) } else { needs } })
    }

    /// `operands` is the union of the `op_bit`s of the value's operands.
    #[inline]
    pub fn matches(&self, function: &Function, value: Value, operands: u128) -> Option<Bindings> {
        if self.needs & !operands != 0 {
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
