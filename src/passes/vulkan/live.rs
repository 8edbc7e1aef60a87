//! Makes `true` of `live` where the host makes it so, or where nothing can tell helpers from other pixels.

use crate::guest::target::Launching;
use crate::ir::stage::StageInput;
use crate::ir::{Class, Function, Op, Value};

/// Returns whether anything changed.
pub fn live(function: &mut Function) -> bool {
    let is_live = |value| function.stage_input(value) == Some(StageInput::Live);
    // Every quad has a covered pixel.
    let is_whole_quad = |value| function.matches(value, Op::QuadAny).is_some_and(|[mask]| is_live(mask));
    let tells_helpers = |value| match function.op(value).class() {
        Class::Quad => !is_whole_quad(value),
        Class::Effect => function.op(value) != Op::Output,
        _ => false,
    };
    let everywhere = function.info.launching() == Launching::Alone || !function.values().any(tells_helpers);
    let folds = |&value: &Value| is_whole_quad(value) || everywhere && is_live(value);
    let folded: Vec<Value> = function.values().filter(folds).collect();
    for &value in &folded {
        function.replace_all_uses(value, Function::TRUE);
    }
    function.resolve_identities();
    !folded.is_empty()
}
