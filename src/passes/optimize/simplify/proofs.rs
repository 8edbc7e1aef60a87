//! Proves each rule with z3, for every type that it can apply to.

use std::fmt::Write as _;
use std::process::Command;

use super::pattern::{NAMES, Rule, Tree};
use super::rules::RULES;
use crate::ir::{Known, Op, Type, Word};
use crate::test_tools::have_program;

const TYPES: [Type; 3] = [Type::Bool, Type::B32, Type::B64];

/// An op over SMT-LIB bit vectors, with a bool as one bit. `ty` is that of its first operand.
fn define(op: Op, ty: Type, args: &[String]) -> Option<String> {
    let (a, b, c) = (&args[0], &args[args.len().min(2) - 1], &args[args.len() - 1]);
    let width = ty.bits();
    let bit = |condition: String| format!("(ite {condition} #b1 #b0)");
    let count = format!(
        "((_ zero_extend {}) (bvand {b} {}))",
        width.saturating_sub(32),
        literal(Type::B32, u64::from(width) - 1)
    );
    let high_half = |extend: &str| format!("((_ extract 63 32) (bvmul ((_ {extend} 32) {a}) ((_ {extend} 32) {b})))");
    let sign = literal(ty, 1 << (width - 1));
    Some(match op {
        Op::Select => format!("(ite (= {a} #b1) {b} {c})"),
        Op::And | Op::Or | Op::Xor | Op::Add | Op::Sub | Op::Mul => format!("(bv{} {a} {b})", op.info().name),
        Op::Not => format!("(bvnot {a})"),
        Op::MulHiU => high_half("zero_extend"),
        Op::MulHiS => high_half("sign_extend"),
        Op::Shl => format!("(bvshl {a} {count})"),
        Op::Shr => format!("(bvlshr {a} {count})"),
        Op::Sar => format!("(bvashr {a} {count})"),
        Op::SMin => format!("(ite (bvslt {a} {b}) {a} {b})"),
        Op::SMax => format!("(ite (bvslt {a} {b}) {b} {a})"),
        Op::UMin => format!("(ite (bvult {a} {b}) {a} {b})"),
        Op::UMax => format!("(ite (bvult {a} {b}) {b} {a})"),
        Op::Eq => bit(format!("(= {a} {b})")),
        Op::SLt => bit(format!("(bvslt {a} {b})")),
        Op::ULt => bit(format!("(bvult {a} {b})")),
        Op::Carry => bit(format!("(bvult (bvadd {a} {b}) {a})")),
        Op::Pack => format!("(concat {b} {a})"),
        Op::Lo => format!("((_ extract 31 0) {a})"),
        Op::Hi => format!("((_ extract 63 32) {a})"),
        Op::Funnel => {
            format!("((_ extract 31 0) (bvlshr (concat {a} {b}) ((_ zero_extend 32) (bvand {c} #x0000001f))))")
        }
        Op::Ctz => (0..32).rev().fold(literal(ty, 32), |higher, index| {
            format!("(ite (= ((_ extract {index} {index}) {a}) #b1) {} {higher})", literal(ty, index))
        }),
        Op::FNeg => format!("(bvxor {a} {sign})"),
        Op::FAbs => format!("(bvand {a} (bvnot {sign}))"),
        _ => return None,
    })
}

fn literal(ty: Type, bits: u64) -> String {
    format!("(_ bv{} {})", bits & ty.ones(), ty.bits())
}

/// The operand types of an op whose `N` or `T` is `shared`, unless its signature forbids that.
fn operand_types(op: Op, shared: Type) -> Option<(Vec<Type>, Type)> {
    let (operands, result) = op.info().signature.split_once('>')?;
    let ty = |letter| Type::of_letter(letter).or((letter == b'T' || shared != Type::Bool).then_some(shared));
    Some((operands.bytes().map(ty).collect::<Option<_>>()?, ty(result.as_bytes()[0])?))
}

/// The tree as a term of type `ty`, typed as `Simplifier::build` types it, or `None` if it cannot have that type.
fn term(tree: &Tree, ty: Type, variables: &[Type; NAMES.len()]) -> Option<String> {
    match tree {
        &Tree::Variable(index) => (variables[index] == ty).then(|| format!("v{index}")),
        &Tree::Literal(value) => Some(literal(ty, value as u64)),
        Tree::Op(op, wanted, operands) => {
            let shared = Tree::shared_type(*op, operands, &|index| Some(variables[index])).unwrap_or(ty);
            let (types, result) = operand_types(*op, shared)?;
            if result != ty || wanted.is_some_and(|wanted| wanted != ty) || types.len() != operands.len() {
                return None;
            }
            let args = operands.iter().zip(&types).map(|(tree, &ty)| term(tree, ty, variables));
            Some(define(*op, types[0], &args.collect::<Option<Vec<_>>>()?).expect("the op has a definition"))
        }
    }
}

/// One query for each way to type the pattern. Each is satisfiable only if the rule is wrong.
fn queries(text: &str) -> Vec<String> {
    let rule = Rule::parse(text).unwrap_or_else(|| panic!("`{text}` does not parse"));
    let mut queries = Vec::new();
    let words = text.split([' ', '(', ')']);
    let used: Vec<usize> = (0..NAMES.len()).filter(|&index| words.clone().any(|word| word == NAMES[index])).collect();
    for choice in 0..3usize.pow(used.len() as u32 + 1) {
        let pick = |place: usize| TYPES[choice / 3usize.pow(place as u32) % 3];
        let ty = pick(used.len());
        let mut variables = [Type::Void; NAMES.len()];
        for (place, &index) in used.iter().enumerate() {
            variables[index] = pick(place);
        }
        let Some(pattern) = term(&rule.pattern, ty, &variables) else { continue };
        let typed =
            |tree, ty| term(tree, ty, &variables).unwrap_or_else(|| panic!("`{text}` is ill-typed for {variables:?}"));
        let mut query = String::new();
        for &index in &used {
            write!(query, "(declare-const v{index} (_ BitVec {}))", variables[index].bits()).unwrap();
        }
        let condition = rule.condition.as_ref().map_or("#b1".into(), |tree| typed(tree, Type::Bool));
        write!(query, "(assert (= {condition} #b1)) (assert (distinct {pattern} {}))", typed(&rule.result, ty))
            .unwrap();
        queries.push(query);
    }
    assert!(!queries.is_empty(), "`{text}` has no typing");
    queries
}

/// Whether each query is unsatisfiable.
fn refute(queries: &[String]) -> Vec<bool> {
    let script = tempfile::NamedTempFile::new().unwrap();
    let text: String = queries.iter().map(|query| format!("(reset) (set-logic QF_BV) {query} (check-sat)\n")).collect();
    std::fs::write(&script, text).unwrap();
    let output =
        String::from_utf8(Command::new("z3").arg("-smt2").arg(script.path()).output().unwrap().stdout).unwrap();
    assert!(
        output.lines().all(|line| matches!(line, "sat" | "unsat")) && output.lines().count() == queries.len(),
        "{output}"
    );
    output.lines().map(|line| line == "unsat").collect()
}

fn wrong_rules<'r>(rules: &[&'r str]) -> Vec<&'r str> {
    let (texts, all): (Vec<&str>, Vec<String>) =
        rules.iter().flat_map(|&text| queries(text).into_iter().map(move |query| (text, query))).unzip();
    let mut wrong: Vec<&str> =
        texts.into_iter().zip(refute(&all)).filter(|(_, proven)| !proven).map(|(text, _)| text).collect();
    wrong.dedup();
    wrong
}

#[test]
fn every_rule_is_proven() {
    if have_program("z3") {
        assert_eq!(wrong_rules(RULES), [""; 0]);
    }
}

#[test]
fn a_wrong_rule_is_caught() {
    let wrong = ["(shl.b32 (shl x #a) #b) => (shl x (add #a #b))", "(shl x (and y 31)) => (shl x y)", "(slt x 0) => 0"];
    if have_program("z3") {
        assert_eq!(wrong_rules(&wrong), wrong);
    }
}

/// The proofs are about `define`, so that has to be what `eval` computes.
#[test]
fn the_solver_and_the_interpreter_mean_the_same() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut queries = Vec::new();
    for (&op, shared) in Op::ALL.iter().filter(|op| op.is_arithmetic()).flat_map(|op| TYPES.map(|ty| (op, ty))) {
        let Some((types, result)) = operand_types(op, shared) else { continue };
        let mut differences = String::new();
        for _ in 0..20 {
            let mut edge_case = || [0, 1, 32, 1 << 31, u64::MAX, random.u64(..), random.u64(..)][random.usize(..7)];
            let args: Vec<Known> = types.iter().map(|&ty| Known::new(ty, edge_case())).collect();
            let texts: Vec<String> = args.iter().map(|arg| literal(arg.ty, arg.bits)).collect();
            if let Some(term) = define(op, types[0], &texts) {
                write!(differences, " (distinct {term} {})", literal(result, Known::emit(op, result, 0, &args).bits))
                    .unwrap();
            }
        }
        if !differences.is_empty() {
            queries.push(format!("(assert (or{differences}))"));
        }
    }
    if have_program("z3") {
        assert!(refute(&queries).into_iter().all(|agrees| agrees));
    }
}
