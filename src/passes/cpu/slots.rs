//! Turns a stage's inputs and outputs into rows that the CPU's caller fills and reads, so that neither the
//! interpreter nor the JIT knows about stages. The rows are the interface's inputs and then its outputs.

use crate::analysis::always_keeps;
use crate::guest::target::Launching;
use crate::interface::stage::Interface;
use crate::ir::{Dominators, Function, Op, Type, Word};

pub fn slots(function: &mut Function) -> Interface {
    let mut interface = Interface::of(function);
    if interface.inputs.is_empty() {
        return interface;
    }
    interface.keeps_every_pixel =
        function.info.launching() == Launching::InQuads && always_keeps(function, &Dominators::new(function));
    function.rewrite(
        |function, value| matches!(function.op(value), Op::StageInput | Op::Output),
        |old| {
            let b = old.builder;
            let (input, output) = (b.function().stage_input(old.value), b.function().stage_output(old.value));
            if let Some(input) = input {
                let row = interface.inputs.binary_search(&input).ok()?;
                let bits = b.push(Op::ReadSlot, Type::B32, row as u32, &[]);
                return Some(if old.ty() == Type::Bool { bits.ne(0) } else { bits });
            }
            let row = interface.inputs.len() + interface.outputs.binary_search(&output?).ok()?;
            Some(b.push(Op::WriteSlot, Type::Void, row as u32, &[old.arg(0).value, old.arg(1).value]))
        },
    );
    interface
}
