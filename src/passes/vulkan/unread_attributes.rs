//! Drops the vertex attributes that fed only what linking has dropped, and numbers the rest without gaps.

use crate::ir::stage::StageInput;
use crate::ir::{Function, Op, OpSet};
use crate::resources::VertexAttribute;

pub fn unread_attributes(function: &mut Function, attributes: &mut Vec<VertexAttribute>) {
    let mut reads = Vec::new();
    for value in function.find(OpSet::of(&[Op::StageInput])) {
        if let Some(StageInput::Attribute { location, component }) = function.stage_input(value) {
            reads.push((value, u32::from(location), component));
        }
    }
    attributes.retain(|attribute| reads.iter().any(|&(_, location, _)| location == attribute.location));
    for (value, old, component) in reads {
        let location = attributes.partition_point(|attribute| attribute.location < old) as u8;
        function.redefine(value, Op::StageInput, StageInput::Attribute { location, component }.attr(), &[]);
    }
    for (location, attribute) in (0..).zip(attributes) {
        attribute.location = location;
    }
}
