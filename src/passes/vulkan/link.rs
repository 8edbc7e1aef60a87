//! Gives a pixel module exactly the components that it reads.
//!
//! One that it does not read is dropped, and one that it reads at two locations is written twice. One that the shader never
//! exports gets the default of its attribute, since Vulkan wants an output for every input.

use crate::geometry::layout::Components;
use crate::interface::stage::PixelInputs;
use crate::ir::stage::StageOutput;
use crate::ir::{Block, Function, Op, Type, Value};

pub fn link(function: &mut Function, inputs: &PixelInputs) {
    let mut exported = Components::default();
    // A bit for each parameter that belongs to the primitive.
    let mut of_primitive = 0u32;
    for block in function.blocks.keys() {
        let mut insts = Vec::with_capacity(function.blocks[block].insts.len());
        for value in std::mem::take(&mut function.blocks[block].insts) {
            let Some((parameter, component, is_primitives)) = as_parameter(function, value) else {
                insts.push(value);
                continue;
            };
            exported.insert(parameter, component);
            of_primitive |= u32::from(is_primitives) << parameter;
            let args = [function.arg(value, 0), function.arg(value, 1)];
            for location in inputs.locations_of(parameter, component) {
                let attr = output(location, component, is_primitives).attr();
                insts.push(function.create(Op::Output, Type::Void, attr, &args, block, function.pc(value)));
            }
        }
        function.blocks[block].insts = insts;
    }

    let mut defaults = Vec::new();
    for (location, parameter, component) in inputs.iter() {
        if !exported.contains(parameter, component) {
            let attr = output(location, component, of_primitive >> parameter & 1 != 0).attr();
            let default = function.constant(Type::B32, inputs.defaults.of(parameter, component).into());
            defaults.push(function.create(Op::Output, Type::Void, attr, &[Function::TRUE, default], Block(0), 0));
        }
    }
    function.blocks[Block(0)].insts.splice(0..0, defaults);
}

/// The parameter and the component that an instruction exports, and whether that belongs to the primitive.
fn as_parameter(function: &Function, value: Value) -> Option<(u8, u8, bool)> {
    match function.stage_output(value)? {
        StageOutput::Parameter { parameter, component } => Some((parameter, component, false)),
        StageOutput::PrimitiveParameter { parameter, component } => Some((parameter, component, true)),
        _ => None,
    }
}

fn output(parameter: u8, component: u8, is_primitives: bool) -> StageOutput {
    if is_primitives {
        StageOutput::PrimitiveParameter { parameter, component }
    } else {
        StageOutput::Parameter { parameter, component }
    }
}
