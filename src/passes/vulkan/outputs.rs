//! An output that a lane never writes is undefined on Vulkan, so one that is written just once needs no mask.

use hashbrown::HashMap;

use crate::analysis::Analyses;
use crate::ir::stage::StageOutput;
use crate::ir::{Function, Op, OpSet};

pub fn outputs(function: &mut Function, analyses: &Analyses) {
    let mut outputs = function.find(OpSet::of(&[Op::Output]));
    outputs.retain(|&output| function.stage_output(output) != Some(StageOutput::Keep));
    if outputs.iter().all(|&output| function.arg(output, 0) == Function::TRUE) {
        return;
    }
    let mut writes = HashMap::<u32, u32>::new();
    for &output in &outputs {
        *writes.entry(function.attr(output)).or_default() += 1;
    }
    let loops = analyses.loops(function);
    for output in outputs {
        if writes[&function.attr(output)] == 1 && loops.innermost(function.block(output)).is_none() {
            function.args_mut(output)[0] = Function::TRUE;
        }
    }
}
