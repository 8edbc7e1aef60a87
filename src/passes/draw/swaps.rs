//! Sends each component of a colour to the channel that its target's `COMP_SWAP` keeps it in.

use crate::interface::fixed::FixedFunction;
use crate::ir::Function;
use crate::ir::stage::StageOutput;

/// With `dual_source`, both sources of the blend belong to the first target.
pub fn swaps(function: &mut Function, fixed: &FixedFunction, dual_source: bool) {
    let first_new = function.value_count();
    function.rewrite(
        |function, value| (value.0 as usize) < first_new && function.stage_output(value).is_some(),
        |old| {
            let StageOutput::Color { target, component, ty } = StageOutput::from_attr(old.attr()) else { return None };
            let components = fixed.components(if dual_source { 0 } else { target.into() });
            for channel in (0..4).filter(|&channel| components[usize::from(channel)] == component) {
                old.builder.output(StageOutput::Color { target, component: channel, ty }, old.arg(0), old.arg(1));
            }
            Some(old)
        },
    );
}
