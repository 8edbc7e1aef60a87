//! Keeps lane masks as bools where they pass through SGPRs. The same scalar opcodes carry integers and masks, so the
//! lifter leaves `lane_bit`s of phis and of bit logic over `ballot`s. Redoing that logic on bools leaves the ballots
//! unused, unless the guest really reads a mask as a number.

use smallvec::smallvec;

use super::project::{Projection, Projector};
use crate::analysis::Analyses;
use crate::guest::target::WaveSize;
use crate::ir::{Function, Op, OpSet, Sym, Type, Value, Word};

/// The low and high dword of a mask, or its b64 twice. In wave32 the high one is ignored.
type MaskHalves = (Value, Value);

/// In wave64 any two values can meet as halves, so the work needs a bound. This many pairs are projected, at most, for
/// each value of the function.
const WORK_PER_VALUE: usize = 4;

pub fn mask_bits(function: &mut Function, analyses: &Analyses) {
    if !function.may_have(OpSet::of(&[Op::Ballot, Op::LaneBit])) {
        return;
    }
    let mask_type = if function.info.wave == WaveSize::Wave64 { Type::B64 } else { Type::B32 };
    // Find where bits are read as a mask: each `lane_bit`, and each test for zero of bits that come from a ballot.
    let mut from_ballot = function.table(false);
    let mut roots = Vec::new();
    function.values().for_each(|value| match (function.op(value), function.args(value)) {
        (Op::Ballot, _) => from_ballot[value] = true,
        (Op::And | Op::Or | Op::Xor | Op::Not | Op::Phi | Op::Pack | Op::Lo | Op::Hi, args)
        | (Op::Select, [_, args @ ..]) => from_ballot[value] = args.iter().any(|&arg| from_ballot[arg]),
        (Op::LaneBit, &[low, high]) => roots.push((value, (low, high))),
        (Op::Eq, &[bits, zero])
            if from_ballot[bits] && function.ty(bits) == mask_type && function.bits(zero) == Some(0) =>
        {
            roots.push((value, (bits, bits)));
        }
        _ => {}
    });
    // A test for zero becomes `not any(mask)`, which is right only if all lanes test the same bits.
    if roots.iter().any(|&(root, _)| function.op(root) == Op::Eq) {
        let uniformity = analyses.uniformity(function);
        roots.retain(|&(root, _)| function.op(root) != Op::Eq || uniformity.is_uniform(root));
    }
    if roots.is_empty() {
        return;
    }

    let limit = WORK_PER_VALUE * function.value_count();
    let mut projector = Projector::new(function, Type::Bool);
    let mut replacements = Vec::new();
    for (root, halves) in roots {
        if projector.work() > limit {
            break;
        }
        let pc = function.pc(root);
        let mut mask = projector.project(function, halves, pc, step);
        if function.op(root) == Op::Eq {
            let any = projector.insertions.add(function, Op::Any, Type::Bool, &[mask], pc);
            mask = projector.insertions.add(function, Op::Not, Type::Bool, &[any], pc);
        }
        replacements.push((root, mask));
    }
    projector.finish(function, replacements);
    split_wide_operands(function);
}

/// How to get the mask that a pair of dwords stands for, from the masks of their operands.
fn step(function: &Function, (low, high): MaskHalves) -> Projection<MaskHalves> {
    let is_wide = function.ty(low) == Type::B64;
    let high = if function.info.wave == WaveSize::Wave32 { low } else { high };
    let known = match function.bits(low) {
        Some(0) if is_wide => Some(Function::FALSE),
        Some(u64::MAX) => Some(Function::TRUE),
        _ if is_wide => None,
        _ => function.mask_of_bits(low, high),
    };
    if let Some(mask) = known {
        return Projection::Found(mask);
    }
    let op = function.op(low);
    let a = function.args(low);
    let b = function.args(high);
    let pairs = |skip: usize| a.iter().copied().zip(b.iter().copied()).skip(skip).collect();
    match (op, function.op(high)) {
        (Op::Pack, _) => Projection::Same((a[0], a[1])),
        (Op::Lo, Op::Hi) if a == b => Projection::Same((a[0], a[0])),
        (Op::And, Op::And) | (Op::Or, Op::Or) | (Op::Xor, Op::Xor) | (Op::Not, Op::Not) => {
            Projection::Apply(op, smallvec![], pairs(0))
        }
        (Op::Select, Op::Select) if a[0] == b[0] => Projection::Apply(op, smallvec![a[0]], pairs(1)),
        (Op::Phi, Op::Phi) if function.block(low) == function.block(high) => {
            Projection::Phi(function.block(low), pairs(0))
        }
        // A half that is the same on every edge has no phi.
        (Op::Phi, _) if function.block(high) < function.block(low) => {
            Projection::Phi(function.block(low), a.iter().map(|&arg| (arg, high)).collect())
        }
        (_, Op::Phi) if function.block(low) < function.block(high) => {
            Projection::Phi(function.block(high), b.iter().map(|&arg| (low, arg)).collect())
        }
        _ => Projection::Apply(Op::LaneBit, smallvec![low, high], smallvec![]),
    }
}

/// Gives halves to each `lane_bit` that was made with a b64.
fn split_wide_operands(function: &mut Function) {
    function.rewrite(
        |function, value| function.op(value) == Op::LaneBit && function.ty(function.arg(value, 0)) == Type::B64,
        |bit| Some(Sym::emit(Op::LaneBit, Type::Bool, 0, &[bit.arg(0).lo(), bit.arg(0).hi()])),
    );
}
