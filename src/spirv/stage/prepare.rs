//! Shapes a vertex or pixel shader's IR to what Vulkan's stages offer.
//!
//! Every host invocation has a vertex, and every host quad has a covered pixel. Interpolation that is spelled out with
//! barycentrics goes back to the host's interpolator, and masks that cannot matter are dropped.

use hashbrown::HashMap;
use rspirv::spirv::Op as Spv;

use super::helpers::write_for_helpers;
use super::partial_wave::{run_as_partial_wave, space_of};
use crate::analysis::Loops;
use crate::error::{Error, Result};
use crate::ir::attr::{Float, Round, Space};
use crate::ir::expand::Layout;
use crate::ir::stage::{Interpolation, StageInput, StageOutput};
use crate::ir::{Class, Dominators, Function, Op, Sym, Type, Value, Word};
use crate::passes;
use crate::profile::FloatMode;
use crate::target::Stage;

/// What preparing a shader found.
#[derive(Clone, Copy, Default)]
pub struct Prepared {
    /// It may kill a pixel. If not, it has no `StageOutput::Keep` left.
    pub kills: bool,
    /// It runs as a partly filled wave.
    pub is_partial: bool,
}

pub fn prepare(function: &mut Function, mode: FloatMode) -> Result<Prepared> {
    if function.info.stage == Stage::Compute {
        return Ok(Prepared::default());
    }
    // With no LDS an access does nothing.
    if function.info.lds_bytes != 0
        && let Some(access) = function.values().find(|&value| space_of(function, value) == Some(Space::Lds))
    {
        return Err(Error::HostLacks { pc: Some(function.pc(access)), what: "LDS in a pixel shader".into() });
    }
    let is_partial = !function.info.narrowed;
    if is_partial {
        run_as_partial_wave(function);
    }
    if fold_live(function) || is_partial {
        passes::propagate_constants(function);
        passes::simplify(function);
    }
    let mut prepared = Prepared { is_partial, ..Prepared::default() };
    if function.info.stage == Stage::Pixel {
        prepared.kills = !always_keeps(function);
        function.retain(|function, value| {
            use_host_derivative(function, value, mode);
            unpack_color(function, value);
            prepared.kills || function.stage_output(value) != Some(StageOutput::Keep)
        });
        if mode == FloatMode::Host {
            truncate_colors_in_place(function);
        }
        use_host_interpolation(function);
        write_for_helpers(function);
    }
    drop_output_masks(function);
    passes::remove_dead_code(function);
    Ok(prepared)
}

/// A difference along a pixel's own row or column is the host's fine derivative. A coarse one stays as it is, since
/// Vulkan leaves it open which row the host's takes.
fn use_host_derivative(function: &mut Function, value: Value, mode: FloatMode) {
    let Some([to, from]) = function.matches(value, Op::FSub) else { return };
    let (Some([source]), Some([same])) =
        (function.matches(to, Op::QuadShuffle), function.matches(from, Op::QuadShuffle))
    else {
        return;
    };
    let derivative = match (function.attr(to), function.attr(from)) {
        (0b11_11_01_01, 0b10_10_00_00) => Spv::DPdxFine,
        (0b11_10_11_10, 0b01_00_01_00) => Spv::DPdyFine,
        _ => return,
    };
    // Its rounding and denormals are the host's.
    if mode == FloatMode::Host && source == same && function.ty(value) == Type::B32 {
        function.redefine(value, Op::Derivative, derivative as u32, &[source]);
    }
}

/// Takes a colour from where it was before two halves were packed.
fn unpack_color(function: &mut Function, output: Value) {
    let Some(StageOutput::Color { .. }) = function.stage_output(output) else { return };
    let widened = function.arg(output, 1);
    let Some([mut half]) = function.matches(widened, Op::HalfToF) else { return };
    let by_half = |value, op| {
        function.matches(value, op).filter(|&[_, count]| function.bits(count) == Some(16)).map(|[inner, _]| inner)
    };
    let high = by_half(half, Op::Shr);
    if let Some([a, b]) = function.matches(high.unwrap_or(half), Op::Or) {
        let is_low =
            |value| function.op(value) == Op::FToHalf || function.bits(value).is_some_and(|bits| bits <= 0xffff);
        let is_high =
            |value| by_half(value, Op::Shl).is_some() || function.bits(value).is_some_and(|bits| bits as u16 == 0);
        let (low, upper) = if is_low(a) { (a, b) } else { (b, a) };
        if is_low(low) && is_high(upper) {
            half = if high.is_some() { by_half(upper, Op::Shl).unwrap_or(half) } else { low };
        }
    }
    function.args_mut(widened)[0] = half;
}

/// Rounds a colour that is packed toward zero, and widened again for the blender, without leaving f32.
fn truncate_colors_in_place(function: &mut Function) {
    let is_round_trip = |function: &Function, value| {
        function.matches(value, Op::HalfToF).is_some_and(|[half]| {
            function.op(half) == Op::FToHalf && Float::from_attr(function.attr(half)).round == Round::Zero
        })
    };
    let is_color = |&value: &Value| matches!(function.stage_output(value), Some(StageOutput::Color { .. }));
    let colors: Vec<Value> = function.values().filter(is_color).map(|output| function.arg(output, 1)).collect();
    function.rewrite(
        |function, value| is_round_trip(function, value) && colors.contains(&value),
        |widened| Some(truncate_to_half(widened.arg(0).arg(0))),
    );
}

/// The f16 next toward zero, as an f32. One that would be a denormal keeps eleven bits.
fn truncate_to_half(value: Sym<'_>) -> Sym<'_> {
    const LARGEST: f64 = 65504.0;
    const KEPT_BITS: u32 = u32::MAX << (Layout::F32.fraction_bits - Layout::F16.fraction_bits);
    let truncated = value.fmax(-LARGEST, Float::FLUSH).fmin(LARGEST, Float::FLUSH).and(KEPT_BITS);
    value.fabs().flt(f64::INFINITY, Float::FLUSH).select(truncated, value)
}

/// Makes `true` of `live` where the host makes it so, or where nothing can tell helpers from other pixels.
fn fold_live(function: &mut Function) -> bool {
    let is_live = |function: &Function, value| function.stage_input(value) == Some(StageInput::Live);
    let is_whole_quad =
        |function: &Function, value| function.matches(value, Op::QuadAny).is_some_and(|[mask]| is_live(function, mask));
    let tells_helpers = |value| match function.op(value).class() {
        Class::Quad => !is_whole_quad(function, value),
        Class::Effect => function.op(value) != Op::Output,
        _ => false,
    };
    let everywhere = function.info.stage == Stage::Vertex || !function.values().any(tells_helpers);
    let folds = |&value: &Value| is_whole_quad(function, value) || everywhere && is_live(function, value);
    let folded: Vec<Value> = function.values().filter(folds).collect();
    folded.iter().for_each(|&value| function.replace_all_uses(value, Function::TRUE));
    function.resolve_identities();
    !folded.is_empty()
}

/// Whether every covered pixel is kept on its way to every end.
fn always_keeps(function: &Function) -> bool {
    let covers_all = |mask| mask == Function::TRUE || function.stage_input(mask) == Some(StageInput::Live);
    let keeps =
        |&value: &Value| function.stage_output(value) == Some(StageOutput::Keep) && covers_all(function.arg(value, 0));
    let dominators = Dominators::new(function);
    let mut kept = Vec::with_capacity(function.blocks.len());
    function.blocks.keys().all(|block| {
        let above = kept.get(dominators.idom(block).0 as usize).is_some_and(|&kept| kept);
        kept.push(above || function.blocks[block].insts.iter().any(keeps));
        kept[block.0 as usize] || !function.blocks[block].succs.is_empty()
    })
}

/// An output that a lane never writes is undefined on Vulkan, so one that is written just once needs no mask.
fn drop_output_masks(function: &mut Function) {
    let is_masked = |&value: &Value| function.stage_output(value).is_some_and(|output| output != StageOutput::Keep);
    let outputs: Vec<Value> = function.values().filter(is_masked).collect();
    if outputs.iter().all(|&output| function.arg(output, 0) == Function::TRUE) {
        return;
    }
    let (loops, mut writes) = (Loops::new(function), HashMap::<u32, u32>::new());
    outputs.iter().for_each(|&output| *writes.entry(function.attr(output)).or_default() += 1);
    for output in outputs {
        if writes[&function.attr(output)] == 1 && loops.innermost(function.block(output)).is_none() {
            function.args_mut(output)[0] = Function::TRUE;
        }
    }
}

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

fn use_host_interpolation(function: &mut Function) {
    // Find what each parameter would need if every interpolation were the host's.
    let mut needed = function.table(false);
    let mut declarations = [None; 32];
    let mut found = Vec::new();
    let phis = function.blocks.values().iter().flat_map(|block| &block.phis);
    phis.flat_map(|&phi| function.args(phi)).for_each(|&arg| needed[arg] = true);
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
                function.args(value).iter().for_each(|&arg| needed[arg] = true);
                continue;
            }
        };
        let declared = &mut declarations[usize::from(parameter)];
        *declared =
            Some(if declared.is_none_or(|declared| declared == wanted) { wanted } else { Declaration::PerVertex });
        found.extend(host.map(|host| (value, parameter, host)));
    }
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
