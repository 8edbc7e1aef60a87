//! Checks a function: its edges and block order, that each value is listed once, operand and result types, phi
//! arity, the shape of exits and accesses, and that definitions dominate their uses.

use super::attr::{Access, AtomicOp, Input, Space};
use super::{Block, Class, Dominators, Function, Op, Type, Value};

/// The first broken rule.
pub fn verify(function: &Function) -> Result<(), String> {
    let mut position = function.table(None);
    for block in function.blocks.keys() {
        check_block(function, block).map_err(|problem| format!("{block}: {problem}"))?;
        for (index, value) in function.values_in(block).enumerate() {
            if position[value].is_some() || function.block(value) != block {
                return Err(format!("{block}: its `{}` belongs elsewhere", function.op(value).info().name));
            }
            position[value] = Some(index);
        }
    }
    let dominators = Dominators::new(function);
    for block in function.blocks.keys() {
        let preds = &function.blocks[block].preds;
        if preds.iter().any(|&pred| pred >= block && !dominators.dominates(block, pred)) {
            return Err(format!("{block}: a back edge comes from a block that it does not dominate"));
        }
        for (index, value) in function.values_in(block).enumerate() {
            let is_phi = function.op(value) == Op::Phi;
            let available = |(edge, &arg): (usize, &Value)| match position[arg] {
                None => function.op(arg) == Op::Const,
                Some(_) if is_phi => dominators.dominates(function.block(arg), preds[edge]),
                Some(defined) if function.block(arg) == block => defined < index,
                Some(_) => dominators.dominates(function.block(arg), block),
            };
            let problem = if is_phi && function.args(value).len() != preds.len() {
                "does not have one operand for each predecessor"
            } else if !has_valid_types(function, value) {
                "has the wrong types"
            } else if !function.args(value).iter().enumerate().all(available) {
                "uses a value that does not dominate it"
            } else {
                continue;
            };
            let name = function.op(value).info().name;
            return Err(format!("{block}: `{name}` (number {index}, pc {:#x}) {problem}", function.pc(value)));
        }
    }
    Ok(())
}

fn check_block(function: &Function, block: Block) -> Result<(), &'static str> {
    let data = &function.blocks[block];
    let Some((&exit, body)) = data.insts.split_last() else { return Err("is empty") };
    let succs = match function.op(exit) {
        Op::Return | Op::Trap => 0,
        Op::Jump => 1,
        Op::Branch => 2,
        Op::Switch if function.args(exit).iter().skip(1).all(|&case| function.op(case) == Op::Const) => {
            function.args(exit).len()
        }
        _ => return Err("does not end in an exit"),
    };
    let mut distinct = data.succs.clone();
    distinct.sort_unstable();
    distinct.dedup();
    let misplaced = |&value: &Value| {
        let op = function.op(value);
        op.class() == Class::Exit || matches!(op, Op::Const | Op::Register | Op::Identity | Op::Phi)
    };
    // The entry has no predecessor, and every other block has one before it.
    let is_out_of_order =
        if block == Block(0) { !data.preds.is_empty() } else { data.preds.iter().all(|&pred| pred >= block) };
    if data.succs.len() != succs || distinct.len() != succs {
        Err("has the wrong successors for its exit")
    } else if body.iter().any(misplaced) || data.phis.iter().any(|&phi| function.op(phi) != Op::Phi) {
        Err("lists a value that cannot stand there")
    } else if !data.succs.iter().all(|&succ| function.blocks[succ].preds.contains(&block))
        || !data.preds.iter().all(|&pred| function.blocks[pred].succs.contains(&block))
    {
        Err("has an edge that its other end does not know")
    } else if is_out_of_order {
        Err("is out of order")
    } else {
        Ok(())
    }
}

fn has_valid_types(function: &Function, value: Value) -> bool {
    let op = function.op(value);
    let ty = function.ty(value);
    let attr = function.attr(value);
    let access = Access::from_attr(attr);
    let args = function.args(value);
    // The letters are those of an op's signature. Every `N` or `T` in one signature is the same type.
    let mut shared = None;
    let mut fits = |letter: u8, ty: Type| match letter {
        b'm' => ty == Type::Bool,
        b'w' => ty == Type::B32,
        b'd' => ty == Type::B64,
        b't' => ty == Type::Tuple,
        b'v' => ty == Type::Void,
        b'N' => ty.bits() > 1 && *shared.get_or_insert(ty) == ty,
        b'T' => ty.bits() > 0 && *shared.get_or_insert(ty) == ty,
        b'A' => {
            ty == if access.space == Space::Global || function.memory.is_array(access) { Type::B64 } else { Type::B32 }
        }
        _ => true,
    };
    let Some((letters, result)) = op.info().signature.split_once('>') else { return false };
    let (letters, repeats) = letters.strip_suffix('*').map_or((letters, false), |letters| (letters, true));
    let letters = letters.as_bytes();
    let count_fits = if repeats { args.len() + 1 >= letters.len() } else { args.len() == letters.len() };
    let sized = matches!(access.bytes, 1 | 2 | 4 | 8 | 12 | 16);
    count_fits
        && args.iter().enumerate().all(|(index, &arg)| fits(letters[index.min(letters.len() - 1)], function.ty(arg)))
        && fits(result.as_bytes()[0], ty)
        && match op {
            Op::Input => Input::from_attr(attr).0.ty() == ty,
            Op::Load => sized && ty == if access.dwords() > 1 { Type::Tuple } else { Type::B32 },
            Op::Store => sized && args.len() == 2 + access.dwords(),
            Op::Atomic => access.atomic != AtomicOp::None && access.bytes * 8 == ty.bits(),
            _ => !op.info().fields.is_empty() || attr == 0,
        }
}
