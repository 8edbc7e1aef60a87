//! Undoes SGPR spills: a `read_lane` of a constant lane becomes what `write_lane` put there.

use smallvec::smallvec;

use super::project::{Projection, Projector};
use crate::ir::{Function, Op, OpSet, Type, Value};

pub fn spills(function: &mut Function) {
    if !function.may_have(OpSet::of(&[Op::WriteLane])) {
        return;
    }
    let mut reads = function.find(OpSet::of(&[Op::ReadLane]));
    reads.retain(|&read| function.op(function.arg(read, 1)) == Op::Const);
    let lanes = u64::from(function.info.wave.lanes());
    let step = |function: &Function, (register, lane): (Value, Value)| {
        let number = |lane: Value| function.bits(lane).map(|bits| bits % lanes);
        match (function.op(register), function.args(register)) {
            (Op::Const, _) => Projection::Found(register),
            (Op::WriteLane, &[_, spilled, written]) if number(written) == number(lane) => Projection::Found(spilled),
            (Op::WriteLane, &[old, _, written]) if number(written).is_some() => Projection::Same((old, lane)),
            (Op::Phi, args) => Projection::Phi(function.block(register), args.iter().map(|&arg| (arg, lane)).collect()),
            _ => Projection::Apply(Op::ReadLane, smallvec![register, lane], smallvec![]),
        }
    };
    let mut projector = Projector::new(function, Type::B32);
    let mut replacements = Vec::new();
    for read in reads {
        let key = (function.arg(read, 0), function.arg(read, 1));
        if !matches!(step(function, key), Projection::Apply(..)) {
            replacements.push((read, projector.project(function, key, function.pc(read), step)));
        }
    }
    projector.finish(function, replacements);
}
