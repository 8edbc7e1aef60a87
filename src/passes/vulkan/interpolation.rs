//! Gives interpolation that is spelled out with barycentrics back to the host's interpolator.

use crate::interface::stage::ParameterCopy;
use crate::ir::stage::{Interpolation, LOCATIONS, StageInput};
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

/// One use of a parameter.
struct Reading {
    value: Value,
    parameter: u8,
    declaration: Declaration,
    /// What `value` is, if the host interpolates.
    input: StageInput,
}

/// `may_copy` says that the earlier stage will write the copies that this returns.
pub fn interpolation(function: &mut Function, may_copy: bool) -> Vec<ParameterCopy> {
    let readings = readings(function);
    let mut declarations: [Vec<Declaration>; LOCATIONS] = Default::default();
    for reading in &readings {
        let declared = &mut declarations[usize::from(reading.parameter)];
        if !declared.contains(&reading.declaration) {
            declared.push(reading.declaration);
        }
    }
    // Each declaration of a parameter needs a location. All but the first take one that the shader does not read.
    let mut free = (0..LOCATIONS as u8).filter(|&location| declarations[usize::from(location)].is_empty());
    let mut locations: [Vec<u8>; LOCATIONS] = Default::default();
    let mut copies = Vec::new();
    for (parameter, declared) in (0..).zip(&declarations).filter(|(_, declared)| !declared.is_empty()) {
        let wanted = if may_copy && !declared.contains(&Declaration::PerVertex) { declared.len() - 1 } else { 0 };
        let extra: Vec<u8> = free.by_ref().take(wanted).collect();
        if extra.len() + 1 == declared.len() {
            copies.extend(extra.iter().map(|&location| ParameterCopy { location, parameter }));
            locations[usize::from(parameter)] = [vec![parameter], extra].concat();
        }
    }
    for Reading { value, parameter, declaration, input } in readings {
        let rank = declarations[usize::from(parameter)].iter().position(|&other| other == declaration);
        let location = rank.and_then(|rank| locations[usize::from(parameter)].get(rank));
        let input = match (input, location) {
            (StageInput::Flat { component, .. }, Some(&parameter)) => StageInput::Flat { parameter, component },
            (StageInput::Interpolated { component, interpolation, .. }, Some(&parameter)) => {
                StageInput::Interpolated { parameter, component, interpolation }
            }
            // A parameter that lacks locations is declared per vertex, and keeps its interpolation in the shader.
            (StageInput::Flat { parameter, component }, None) => {
                StageInput::PerVertex { parameter, component, vertex: 0 }
            }
            _ => continue,
        };
        function.redefine(value, Op::StageInput, input.attr(), &[]);
    }
    copies
}

/// The uses of parameters that would be left if every interpolation were the host's.
fn readings(function: &Function) -> Vec<Reading> {
    let mut needed = function.table(false);
    let mut readings = Vec::new();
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
        let (parameter, declaration, input) = match host {
            Some(input @ StageInput::Interpolated { parameter, interpolation, .. }) => {
                (parameter, declaration(interpolation), input)
            }
            Some(input @ StageInput::Flat { parameter, .. }) => (parameter, Declaration::Flat, input),
            Some(input @ StageInput::PerVertex { parameter, .. }) => (parameter, Declaration::PerVertex, input),
            _ => {
                for &arg in function.args(value) {
                    needed[arg] = true;
                }
                continue;
            }
        };
        readings.push(Reading { value, parameter, declaration, input });
    }
    readings
}

fn declaration(interpolation: Interpolation) -> Declaration {
    if interpolation.is_linear() { Declaration::Linear } else { Declaration::Perspective }
}
