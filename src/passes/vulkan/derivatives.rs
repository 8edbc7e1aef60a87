//! Makes the host's fine derivative of a difference along a pixel's own row or column. A coarse one stays as it is, since
//! Vulkan leaves it open which row the host's takes.
//!
//! Its rounding and denormals are the host's, so this is only for host floats.

use crate::ir::attr::Axis;
use crate::ir::{Function, Op, OpSet, Type, Value};

pub fn derivatives(function: &mut Function) {
    if !function.may_have(OpSet::of(&[Op::QuadShuffle])) {
        return;
    }
    for difference in function.find(OpSet::of(&[Op::FSub])) {
        if let Some((source, axis)) = as_derivative(function, difference) {
            function.redefine(difference, Op::Derivative, axis as u32, &[source]);
        }
    }
}

fn as_derivative(function: &Function, difference: Value) -> Option<(Value, Axis)> {
    let [to, from] = function.matches(difference, Op::FSub)?;
    let [source] = function.matches(to, Op::QuadShuffle)?;
    if function.matches(from, Op::QuadShuffle) != Some([source]) || function.ty(difference) != Type::B32 {
        return None;
    }
    // Each pair of bits names the lane that one pixel of the quad reads, the first pixel's lowest.
    match (function.attr(to), function.attr(from)) {
        (0b11_11_01_01, 0b10_10_00_00) => Some((source, Axis::X)),
        (0b11_10_11_10, 0b01_00_01_00) => Some((source, Axis::Y)),
        _ => None,
    }
}
