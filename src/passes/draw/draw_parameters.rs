//! Takes the user SGPRs that hold a draw's bases and its index from the draw itself, where the launch cannot know them.

use crate::geometry::layout::DrawWord;
use crate::guest::draw_sgprs::{DrawParameter, ParameterSource};
use crate::ir::attr::{DrawBuffer, Input};
use crate::ir::stage::StageInput;
use crate::ir::{Function, Op, Word};

pub fn draw_parameters(function: &mut Function, source: ParameterSource) {
    let first_new = function.value_count();
    function.rewrite(
        |function, value| (value.0 as usize) < first_new && matches!(function.op(value), Op::Input | Op::StageInput),
        |old| {
            let b = old.builder;
            let of_host = |parameter: DrawParameter| b.input(Input::DrawParameter, parameter as u32);
            let (input, parameter) = {
                let function = b.function();
                (function.stage_input(old.value), function.draw_parameter(old.value))
            };
            // Vulkan's indices include their bases, and the guest's do not.
            if let Some(input) = input.filter(|_| source.has_host_bases()) {
                let base = match input {
                    StageInput::VertexIndex => DrawParameter::BaseVertex,
                    StageInput::InstanceIndex => DrawParameter::BaseInstance,
                    _ => return None,
                };
                return Some(b.stage_input(input).sub(of_host(base)));
            }
            match (source, parameter?) {
                (ParameterSource::Host, parameter) => Some(of_host(parameter)),
                (ParameterSource::Launch, _) | (_, DrawParameter::DrawIndex) => None,
                (ParameterSource::HostBases, base) => Some(of_host(base)),
                (ParameterSource::Arguments { first_base }, base) => {
                    let skew = b.input(Input::DrawWord, DrawWord::ArgumentsSkew as u32);
                    let offset = skew.add(4 * (first_base + base as u32)).and(!3);
                    Some(b.load(DrawBuffer::Arguments.access(4), b.bool(true), offset)[0])
                }
            }
        },
    );
}
