//! A shaded primitive, as the triangle that `shape.rs` makes of it: its clipping, and the planes that vary across it.
//!
//! Clipping only decides coverage. Weights come from the whole triangle in homogeneous coordinates, so they are right
//! where a vertex is behind the eye too, and no attribute is ever clipped.

use std::array::from_fn;

use smallvec::SmallVec;

use super::coverage::ScreenTriangle;
use super::shape::{Polygon, Position, Weights, shape};
use crate::job::state::{DepthBias, Rasterization, Viewport};
use crate::{PrimitiveKind, Primitives, StageOutput};

/// Triangles are cut this many pixels from the origin, which keeps the rasterizer's integers in range.
const GUARD_BAND: f64 = 32768.0;

/// `[a, b, c]`, which stands for `a × x + b × y + c` at a point of the screen.
pub type Plane = [f64; 3];

/// A convex polygon on the screen, as a fan.
pub type Pieces = SmallVec<[ScreenTriangle; 2]>;

/// Where a vertex's dwords hold what the rasterizer itself reads.
pub struct VertexLayout {
    position: [Option<usize>; 4],
    point_size: Option<usize>,
    layer: Option<usize>,
    viewport: Option<usize>,
    clip_distances: Vec<usize>,
    cull_distances: Vec<usize>,
}

impl VertexLayout {
    pub fn new(outputs: &[StageOutput]) -> Self {
        let find = |output| outputs.binary_search(&output).ok();
        let all = |kind: fn(u8) -> StageOutput| (0..8).filter_map(|index| find(kind(index))).collect();
        Self {
            position: from_fn(|axis| find(StageOutput::Position(axis as u8))),
            point_size: find(StageOutput::PointSize),
            layer: find(StageOutput::Layer),
            viewport: find(StageOutput::Viewport),
            clip_distances: all(StageOutput::ClipDistance),
            cull_distances: all(StageOutput::CullDistance),
        }
    }
}

pub struct Triangle<'v> {
    layout: &'v VertexLayout,
    state: &'v Rasterization,
    pub viewport: &'v Viewport,
    /// The outputs of each vertex, and those of the primitive.
    pub corners: [&'v [u32]; 3],
    pub own: &'v [u32],
    /// What the primitive covers, before clipping.
    outline: Polygon,
    /// x, y, z and w, each at the three vertices.
    position: [[f64; 3]; 4],
}

/// What varies linearly across a triangle on the screen.
#[derive(Clone, Copy)]
pub struct Planes {
    /// The perspective-correct weights of the second and the third vertex, over w.
    pub weights: [Plane; 2],
    pub over_w: Plane,
    pub depth: Plane,
    /// The w of those two vertices, which makes their weights linear.
    pub w: [f32; 2],
}

fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

impl<'v> Triangle<'v> {
    /// `None` if it has a position that is not finite.
    pub fn new(
        primitives: &Primitives<'v>,
        index: usize,
        layout: &'v VertexLayout,
        state: &'v Rasterization,
    ) -> Option<Self> {
        let numbers = primitives.corners[index];
        let count = primitives.kind.vertices() as usize;
        let corners: [_; 3] = from_fn(|vertex| primitives.vertex(numbers[if vertex < count { vertex } else { 0 }]));
        let viewport =
            &state.viewports[layout.viewport.map_or(0, |at| corners[0][at] as usize % state.viewports.len())];
        let position = |corner: &[u32]| {
            let mut position: Position =
                layout.position.map(|at| at.map_or(0.0, |at| f32::from_bits(corner[at]).into()));
            if state.clipping.has_reciprocal_w {
                position[3] = position[3].recip();
            }
            for axis in (0..3).filter(|&axis| state.clipping.is_divided[axis]) {
                position[axis] *= position[3];
            }
            position
        };
        let [least, most] = state.point_range;
        let width = match (primitives.kind, layout.point_size) {
            (PrimitiveKind::Points, Some(at)) => f32::from_bits(corners[0][at]).max(least).min(most),
            (PrimitiveKind::Points, None) => state.point_size.unwrap_or(1.0),
            _ => state.line_width,
        };
        let scale = [0, 1].map(|axis| viewport.scale[axis].into());
        let (vertices, outline) = shape(primitives.kind, corners.map(position), width.into(), scale);
        let position = from_fn(|axis| vertices.map(|vertex| vertex[axis]));
        let is_finite = vertices.as_flattened().iter().all(|value| value.is_finite());
        is_finite.then(|| Self {
            layout,
            state,
            viewport,
            corners,
            own: primitives.primitive(index),
            outline,
            position,
        })
    }

    fn floats(&self, at: usize) -> [f64; 3] {
        self.corners.map(|corner| f32::from_bits(corner[at]).into())
    }

    pub fn layer(&self) -> u32 {
        self.layout.layer.map_or(0, |at| self.corners[0][at])
    }

    /// Whether all its vertices are outside by one of their cull distances.
    pub fn is_culled_by_distance(&self) -> bool {
        self.layout.cull_distances.iter().any(|&at| self.floats(at).iter().all(|&distance| distance < 0.0))
    }

    /// What is left after clipping. Samples lie within `reach` of their pixel's centre.
    pub fn pieces(&self, reach: i64) -> Pieces {
        let mut polygon = self.outline.clone();
        for plane in &self.state.clipping.planes {
            let distance =
                |vertex: usize| (0..4).map(|axis| f64::from(plane[axis]) * self.position[axis][vertex]).sum();
            clip(&mut polygon, from_fn(distance));
        }
        for &at in &self.layout.clip_distances {
            clip(&mut polygon, self.floats(at));
        }
        self.project(polygon, reach)
    }

    /// The same for all of it that lies before the eye.
    pub fn unclipped_pieces(&self, reach: i64) -> Pieces {
        self.project(self.outline.clone(), reach)
    }

    fn project(&self, mut polygon: Polygon, reach: i64) -> Pieces {
        let Viewport { scale, offset, .. } = *self.viewport;
        let w = self.position[3];
        for axis in 0..2 {
            let on_screen: [f64; 3] = from_fn(|vertex| {
                self.position[axis][vertex] * f64::from(scale[axis]) + w[vertex] * f64::from(offset[axis])
            });
            for side in [1.0, -1.0] {
                clip(&mut polygon, from_fn(|vertex| GUARD_BAND * w[vertex] + side * on_screen[vertex]));
            }
        }
        let project = |&weights: &Weights| {
            let [x, y, _, w] = self.position.map(|axis| dot(axis, weights) as f32);
            let corner: [f32; 2] = from_fn(|axis| [x, y][axis] * w.recip() * scale[axis] + offset[axis]);
            let is_sound = w > 0.0 && corner.iter().all(|axis| axis.abs() < 2.0 * GUARD_BAND as f32);
            is_sound.then_some(corner)
        };
        let corners: SmallVec<[[f32; 2]; 8]> = polygon.iter().filter_map(project).collect();
        let fan = corners.windows(2).skip(1);
        fan.filter_map(|edge| ScreenTriangle::new([corners[0], edge[0], edge[1]], reach)).collect()
    }

    /// `None` if it is seen edge on.
    pub fn planes(&self, bias: Option<DepthBias>) -> Option<Planes> {
        let [x, y, z, w] = self.position;
        let [scale, offset] = [self.viewport.scale, self.viewport.offset].map(|terms| terms.map(f64::from));
        // For each vertex, its weight over w as a function of the normalized x, y and 1, times the determinant.
        let adjugate: [[f64; 3]; 3] = from_fn(|vertex| {
            let a = (vertex + 1) % 3;
            let b = (vertex + 2) % 3;
            [y[a] * w[b] - w[a] * y[b], w[a] * x[b] - x[a] * w[b], x[a] * y[b] - y[a] * x[b]]
        });
        let determinant = dot(adjugate[0], [x[0], y[0], w[0]]);
        let weights: [Plane; 3] = adjugate.map(|[by_x, by_y, constant]| {
            let [a, b] = [by_x / (determinant * scale[0]), by_y / (determinant * scale[1])];
            [a, b, constant / determinant - a * offset[0] - b * offset[1]]
        });
        if !weights.as_flattened().iter().all(|value| value.is_finite()) {
            return None;
        }
        let weighted = |values: [f64; 3]| -> Plane { from_fn(|term| dot(weights.map(|plane| plane[term]), values)) };
        let mut depth = weighted(z).map(|term| term * scale[2]);
        depth[2] += offset[2];
        if let Some(bias) = bias {
            let depths = (0..3).map(|vertex| (z[vertex] / w[vertex] * scale[2] + offset[2]).abs().min(1.0));
            depth[2] += depth_bias(bias, depth, depths.fold(0.0, f64::max));
        }
        Some(Planes {
            weights: [weights[1], weights[2]],
            over_w: weighted([1.0; 3]),
            depth,
            w: [w[1] as f32, w[2] as f32],
        })
    }
}

fn depth_bias(bias: DepthBias, [by_x, by_y, _]: Plane, greatest_depth: f64) -> f64 {
    let exponent = if bias.is_float { ((greatest_depth as f32).to_bits() >> 23) as i32 - 127 } else { 0 };
    let unit = 2f64.powi(exponent + i32::from(bias.unit_shift));
    let sum = by_x.abs().max(by_y.abs()) * f64::from(bias.slope) + unit * f64::from(bias.units);
    match f64::from(bias.limit) {
        limit if limit > 0.0 => sum.min(limit),
        limit if limit < 0.0 => sum.max(limit),
        _ => sum,
    }
}

/// Keeps the part of a convex polygon where a value, given at the triangle's vertices, is not negative.
#[inline]
fn clip(polygon: &mut Polygon, values: [f64; 3]) {
    // An infinite value with a weight of 0 would make a NaN.
    let values = values.map(|value| value.clamp(-1e100, 1e100));
    if !polygon.iter().all(|&corner| dot(corner, values) >= 0.0) {
        *polygon = cut(polygon, values);
    }
}

fn cut(polygon: &Polygon, values: [f64; 3]) -> Polygon {
    let mut kept = SmallVec::new();
    for (&from, &to) in polygon.iter().zip(polygon.iter().cycle().skip(1)) {
        let here = dot(from, values);
        let there = dot(to, values);
        if here >= 0.0 {
            kept.push(from);
        }
        if (here >= 0.0) != (there >= 0.0) {
            // Going from the inner end gives both triangles of a shared edge the same point.
            let (inner, outer, share) =
                if here >= 0.0 { (from, to, here / (here - there)) } else { (to, from, there / (there - here)) };
            kept.push(from_fn(|vertex| inner[vertex] + share * (outer[vertex] - inner[vertex])));
        }
    }
    kept
}
