//! Makes `true` of `live` where the host makes it so, or where nothing can tell helpers from other pixels.

use crate::analysis::Analyses;
use crate::guest::target::Launching;
use crate::ir::stage::StageInput;
use crate::ir::{Class, Function, Op, Value};

/// Returns whether anything changed.
pub fn live(function: &mut Function, analyses: &Analyses) -> bool {
    let everywhere =
        function.info.launching() == Launching::Alone || !function.values().any(|value| tells_helpers(function, value));
    let folds = |&value: &Value| is_whole_quad(function, value) || everywhere && is_live(function, value);
    let folded: Vec<Value> = function.values().filter(folds).collect();
    for &value in &folded {
        function.replace_all_uses(value, Function::TRUE);
    }
    function.resolve_identities();
    let folded_late = !everywhere && fold_in_tail(function, analyses);
    folded_late || !folded.is_empty()
}

/// Folds the uses behind the last instruction that tells helpers apart. What a helper computes there is thrown away.
/// It may lack values that the covered pixels have, so it must not meet a loop.
fn fold_in_tail(function: &mut Function, analyses: &Analyses) -> bool {
    let loops = analyses.loops(function);
    let is_in_tail =
        |&value: &Value| !tells_helpers(function, value) && loops.innermost(function.block(value)).is_none();
    let tail: Vec<Value> = function.values().rev().take_while(is_in_tail).collect();
    let mut changed = false;
    for user in tail {
        for index in 0..function.args(user).len() {
            if is_live(function, function.arg(user, index)) {
                function.args_mut(user)[index] = Function::TRUE;
                changed = true;
            }
        }
    }
    changed
}

fn is_live(function: &Function, value: Value) -> bool {
    function.stage_input(value) == Some(StageInput::Live)
}

/// It holds in every quad that can have an effect.
fn is_whole_quad(function: &Function, value: Value) -> bool {
    function.matches(value, Op::QuadAny).is_some_and(|[mask]| is_live(function, mask))
}

fn tells_helpers(function: &Function, value: Value) -> bool {
    match function.op(value).class() {
        Class::Quad => !is_whole_quad(function, value),
        Class::Effect => function.op(value) != Op::Output,
        _ => false,
    }
}
