//! Makes every kind of primitive a polygon on the plane of one triangle, so that one rasterizer serves them all.
//!
//! A triangle is itself, and a rectangle adds its fourth corner. A line and a point get the vertices that they lack by
//! moving their first on the screen, with the same parameters, so that nothing varies across their width.

use smallvec::{SmallVec, smallvec};

use crate::PrimitiveKind;

/// A point of a triangle's plane, as the weights of its vertices.
pub type Weights = [f64; 3];
pub type Polygon = SmallVec<[Weights; 8]>;

/// x, y, z and w in clip space.
pub type Position = [f64; 4];

const CORNERS: [Weights; 3] = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];

/// The triangle and the polygon for a primitive with these vertices. `width` is that of a point or a line in pixels,
/// and `scale` is the viewport's.
pub fn shape(kind: PrimitiveKind, vertices: [Position; 3], width: f64, scale: [f64; 2]) -> ([Position; 3], Polygon) {
    let [first, second, _] = vertices;
    // The first vertex, moved along an axis by as many widths as `w` is times its own.
    let moved = |axis: usize, w: f64| {
        let mut position = first;
        position[axis] += w * width / scale[axis];
        position
    };
    match kind {
        PrimitiveKind::Points => {
            let square = [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]];
            (
                [first, moved(0, first[3]), moved(1, first[3])],
                square.iter().map(|&[s, t]| [1.0 - s - t, s, t]).collect(),
            )
        }
        PrimitiveKind::Lines => {
            // The line has its width along the axis on which it moves less.
            let extent = |axis: usize| ((second[axis] * first[3] - first[axis] * second[3]) * scale[axis]).abs();
            let across = usize::from(extent(0) >= extent(1));
            let [near, far] = [first[3] / 2.0, second[3] / 2.0];
            let strip =
                smallvec![[1.0 + near, 0.0, -near], [far, 1.0, -far], [-far, 1.0, far], [1.0 - near, 0.0, near]];
            ([first, second, moved(across, 1.0)], strip)
        }
        PrimitiveKind::Rectangles => {
            let corner = right_angle(&vertices);
            let mut opposite = [1.0; 3];
            opposite[corner] = -1.0;
            (vertices, smallvec![CORNERS[corner], CORNERS[(corner + 1) % 3], opposite, CORNERS[(corner + 2) % 3]])
        }
        PrimitiveKind::Triangles => (vertices, CORNERS[..].into()),
    }
}

/// The vertex that has its x from one of the others and its y from the third, or else the first.
fn right_angle(vertices: &[Position; 3]) -> usize {
    let is_between = |corner: usize| {
        let [own, next, last] = [0, 1, 2].map(|step| vertices[(corner + step) % 3]);
        (own[0] == next[0] && own[1] == last[1]) || (own[1] == next[1] && own[0] == last[0])
    };
    (0..3).find(|&corner| is_between(corner)).unwrap_or(0)
}
