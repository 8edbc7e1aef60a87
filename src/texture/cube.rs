//! Cube faces and directions. Faces are numbered +x, -x, +y, -y, +z, -z.
//!
//! A point of a face is (s, t, m), with s and t from -m to m. The guest passes s and t from 1 to 2, and the face
//! plus 8 times the layer as a float.

use super::SAMPLING;
use super::wrap::{nearest_integer, to_integer};
use crate::ir::Word;
use crate::ir::expand::formats::to_float;

/// The face and the layer of a face coordinate. The layer may be negative.
pub fn face_and_layer<W: Word>(coordinate: W) -> (W, W) {
    let number = nearest_integer(coordinate);
    (number.and(7).umin(5), number.sar(3))
}

/// The guest's s and t as a point of a face with m = 1.
pub fn point<W: Word>(s: W, t: W) -> [W; 3] {
    let centre = |coordinate: W| coordinate.fadd(coordinate, SAMPLING).fsub(3.0, SAMPLING);
    [centre(s), centre(t), s.b32(1f32.to_bits())]
}

/// The nearest such point that is short of the face's edges, so that its direction leads to no other face.
pub fn inner_point<W: Word>(s: W, t: W) -> [W; 3] {
    let limit = s.b32((1.0 - f32::EPSILON * 8.0).to_bits());
    let [s, t, m] = point(s, t);
    [super::wrap::clamp(s, limit.fneg(), limit), super::wrap::clamp(t, limit.fneg(), limit), m]
}

/// The direction through a point of a face.
pub fn direction<W: Word>(face: W, [s, t, m]: [W; 3]) -> [W; 3] {
    let signed = |value: W| value.xor(face.shl(31));
    let on_x = face.ult(2);
    let on_z = face.ugt(3);
    [
        on_x.select(signed(m), on_z.select(signed(s), s)),
        on_x.or(on_z).select(t.fneg(), signed(m)),
        on_x.select(signed(s).fneg(), on_z.select(signed(m), signed(t))),
    ]
}

/// The inverse of `direction`.
pub fn project<W: Word>(face: W, [x, y, z]: [W; 3]) -> [W; 3] {
    let signed = |value: W| value.xor(face.shl(31));
    let on_x = face.ult(2);
    let on_z = face.ugt(3);
    [
        on_x.select(signed(z).fneg(), on_z.select(signed(x), x)),
        on_x.or(on_z).select(y.fneg(), signed(z)),
        signed(on_x.select(x, on_z.select(z, y))),
    ]
}

/// The face and the texel that stand for a texel at most one step beyond an edge of a face of `size` texels. A texel
/// beyond a corner gives one that touches that corner.
pub fn cross_edge<W: Word>(face: W, [x, y]: [W; 2], size: W) -> (W, [W; 2]) {
    // The texel becomes a point of the cube, measured in half texels from its centre. Past an edge, that axis becomes
    // the major one, and the old major axis steps back to the centre of the next face's first texel.
    let m = to_float(size);
    let last = to_float(size.sub(1));
    let past_x = x.ult(size).not();
    let past_y = y.ult(size).not();
    let place = |index: W, is_past: W, edge: W| {
        is_past.select(edge.or(index.and(1 << 31)), to_float(index.add(index)).fsub(last, SAMPLING))
    };
    let moved = [place(x, past_x, m), place(y, past_y, past_x.select(last, m)), past_x.or(past_y).select(last, m)];
    let [dx, dy, dz] = direction(face, moved);
    // The major axis of that direction and its sign name the new face.
    let on_x = dx.fabs().eq(m);
    let on_y = dy.fabs().eq(m);
    let axis = on_x.select(face.b32(0), on_y.select(face.b32(2), 4));
    let face = axis.or(on_x.select(dx, on_y.select(dy, dz)).shr(31));
    let [s, t, _] = project(face, [dx, dy, dz]);
    (face, [s, t].map(|half_texels| to_integer(half_texels.fadd(last, SAMPLING)).shr(1)))
}
