//! Gives interpolation that is spelled out with barycentrics back to the host's interpolator.

use crate::ir::stage::{Interpolation, StageInput};
use crate::ir::{Function, Op, Value};

/// The input that a value is, if it is `P0 + i × P10 + j × P20` of one parameter and one pair of barycentrics.
fn interpolated(function: &Function, value: Value) -> Option<StageInput> {
    // One step: the parameter's first vertex, the weight, and what the product is added to.
    let step = |value| {
        let [a, b, base] = function.matches(value, Op::Fma)?;
        let (slope, weight) = if function.op(a) == Op::FSub { (a, b) } else { (b, a) };
        let [far, first] = function.matches(slope, Op::FSub)?.map(|vertex| function.stage_input(vertex));
        let StageInput::Barycentric { interpolation, component: axis } = function.stage_input(weight)? else {
            return None;
        };
        let StageInput::PerVertex { parameter, component, vertex } = far? else { return None };
        let fits = vertex == axis + 1 && first? == StageInput::PerVertex { parameter, component, vertex: 0 };
        fits.then_some((StageInput::Interpolated { parameter, component, interpolation }, axis, base, first))
    };
    let (input, axis, inner, first) = step(value)?;
    let (same, other_axis, base, _) = step(inner)?;
    (input == same && axis != other_axis && function.stage_input(base) == first).then_some(input)
}

/// How a location is declared. All of its components have to agree.
#[derive(Clone, Copy, PartialEq)]
enum Declaration {
    Flat,
    Perspective,
    Linear,
    PerVertex,
}

pub fn interpolation(function: &mut Function) {
    // Find what each parameter would need if every interpolation were the host's.
    let mut needed = function.table(false);
    let mut declarations = [None; 32];
    let mut found = Vec::new();
    let phis = function.blocks.values().iter().flat_map(|block| &block.phis);
    for &arg in phis.flat_map(|&phi| function.args(phi)) {
        needed[arg] = true;
    }
    for value in function.values().rev().filter(|&value| function.op(value) != Op::Phi) {
        if !needed[value] && !function.must_run(value) {
            continue;
        }
        let host = interpolated(function, value).or_else(|| match function.stage_input(value)? {
            StageInput::PerVertex { parameter, component, vertex: 0 } => {
                Some(StageInput::Flat { parameter, component })
            }
            input => Some(input),
        });
        let (parameter, wanted) = match host {
            Some(StageInput::Interpolated { parameter, interpolation, .. }) => (parameter, declaration(interpolation)),
            Some(StageInput::Flat { parameter, .. }) => (parameter, Declaration::Flat),
            Some(StageInput::PerVertex { parameter, .. }) => (parameter, Declaration::PerVertex),
            _ => {
                for &arg in function.args(value) {
                    needed[arg] = true;
                }
                continue;
            }
        };
        let declared = &mut declarations[usize::from(parameter)];
        *declared =
            Some(if declared.is_none_or(|declared| declared == wanted) { wanted } else { Declaration::PerVertex });
        if let Some(host) = host {
            found.push((value, parameter, host));
        }
    }
    // A parameter whose uses disagree is declared per vertex, and keeps its interpolation in the shader.
    for (value, parameter, host) in found {
        let input = match (declarations[usize::from(parameter)], host) {
            (Some(Declaration::PerVertex), StageInput::Flat { parameter, component }) => {
                StageInput::PerVertex { parameter, component, vertex: 0 }
            }
            (Some(Declaration::PerVertex), _) => continue,
            _ => host,
        };
        function.redefine(value, Op::StageInput, input.attr(), &[]);
    }
}

fn declaration(interpolation: Interpolation) -> Declaration {
    if interpolation.is_linear() { Declaration::Linear } else { Declaration::Perspective }
}
