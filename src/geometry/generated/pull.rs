//! The vertex shader that draws what a compute pass has exported. The draw has no indices, and a fixed number of
//! primitives for each group, which keeps their order. Each corner is a vertex of its own, so it can carry its
//! primitive's parameters and layer.

use super::{build, graphics_info};
use crate::geometry::integer::{choose, divide_by, look_up};
use crate::geometry::layout::{DrawLayout, DrawWord, Exports, PixelReads};
use crate::geometry::reader::{exported_corners, granted_counts};
use crate::guest::assembly::PrimitiveKind;
use crate::guest::group::GroupShape;
use crate::ir::attr::{DrawBuffer, Float};
use crate::ir::stage::{StageInput, StageOutput};
use crate::ir::{Function, Sym, Word};

pub fn pulling_vertex_shader(layout: &DrawLayout, shape: GroupShape, exports: &Exports, reads: PixelReads) -> Function {
    build(graphics_info(), layout, |reader| {
        let b = reader.b;
        let all = b.bool(true);
        let (number, corner) = divide_by(b.stage_input(StageInput::VertexIndex), layout.pulled_corners());
        let (group, primitive) = divide_by(number, shape.most_primitives());
        let start = reader.word(DrawWord::ExportsOffset).add(group.mul(exports.bytes()));
        let load = |mask, output, thread: Sym<'_>| {
            reader.load_from(
                DrawBuffer::Temporary,
                mask,
                start.add(b.sym(thread.value).shl(2)).add(exports.offset(output)),
            )
        };

        let [vertices, primitives] = granted_counts(load(all, StageOutput::Counts, b.b32(0)), shape, exports.threads);
        let exported = load(all, StageOutput::Primitive, primitive);
        let (threads, is_valid) = exported_corners(exported, layout.flow.drawn.vertices(), vertices);
        let is_drawn = is_valid.and(primitive.ult(primitives));
        let at_vertices = |output| threads.map(|thread| load(is_drawn, output, thread));
        let rectangle = (layout.flow.drawn == PrimitiveKind::Rectangles)
            .then(|| RectangleCorner::new(corner, [0, 1].map(|axis| at_vertices(StageOutput::Position(axis)))));
        let own_thread = choose(&threads[..layout.flow.drawn.vertices() as usize], corner);

        let mut values = Vec::new();
        for &output in &exports.outputs {
            let is_flat = match output {
                StageOutput::Primitive | StageOutput::Counts => continue,
                StageOutput::PrimitiveParameter { parameter, component } => {
                    values.push((StageOutput::Parameter { parameter, component }, load(is_drawn, output, primitive)));
                    continue;
                }
                StageOutput::Parameter { parameter, component } => !reads.smooth.contains(parameter, component),
                _ => matches!(output, StageOutput::Layer | StageOutput::Viewport),
            };
            let value = match &rectangle {
                _ if is_flat => load(is_drawn, output, threads[0]),
                Some(rectangle) => rectangle.value(at_vertices(output)),
                None => load(is_drawn, output, own_thread),
            };
            values.push((output, value));
        }
        // A primitive that is not drawn has zeros for all its corners. A w of -1 puts it behind the eye, where it is
        // clipped under any state. A host drops it more cheaply for having no area, where that suffices.
        let dropped_w: f32 = if layout.flow.needs_area { 1.0 } else { -1.0 };
        for (output, value) in values {
            let is_w = output == StageOutput::Position(3);
            b.output(output, all, if is_w { is_drawn.select(value, dropped_w.to_bits()) } else { value });
        }
    })
}

/// One of the six corners of a rectangle's two triangles. The first triangle is the one that was exported.
struct RectangleCorner<'b> {
    /// The vertex with the right angle.
    right_angle: Sym<'b>,
    /// The vertex that the corner is, unless it is the one opposite the right angle.
    vertex: Sym<'b>,
    is_opposite: Sym<'b>,
}

impl<'b> RectangleCorner<'b> {
    fn new(corner: Sym<'b>, [x, y]: [[Sym<'b>; 3]; 2]) -> Self {
        // The right angle has its x from one of the other vertices and its y from the third. If none has, it is the first.
        let is_between = |own: usize| {
            let same = |axis: [Sym<'b>; 3], step: usize| axis[own].feq(axis[(own + step) % 3], Float::IEEE);
            same(x, 1).and(same(y, 2)).or(same(y, 1).and(same(x, 2)))
        };
        let mut right_angle = corner.b32(0);
        for own in (0..3).rev() {
            right_angle = is_between(own).select(corner.b32(own as u32), right_angle);
        }
        let neighbour = look_up(&[0, 1, 2, 0, 1], right_angle.add(corner.eq(3).select(corner.b32(1), 2)));
        Self { right_angle, vertex: corner.ult(3).select(corner, neighbour), is_opposite: corner.eq(4) }
    }

    /// Its value of an f32, given those of the three vertices.
    fn value(&self, values: [Sym<'b>; 3]) -> Sym<'b> {
        let [own, next, last] =
            [0, 1, 2].map(|step| choose(&[0, 1, 2].map(|it| values[(it + step) % 3]), self.right_angle));
        // Where one neighbour equals the right angle, the other is the answer with no rounding.
        let sum = next.fsub(own, Float::IEEE).fadd(last, Float::IEEE);
        self.is_opposite.select(last.eq(own).select(next, sum), choose(&values, self.vertex))
    }
}
