//! A primitive's planes within one tile, where f32 is precise enough, and their values at the pixels of a pair of quads.
//!
//! The origin is the first pixel of the tile that the triangle may cover. So a pixel's values depend on no scissor, and
//! two draws of one triangle give it the same depth.

use fearless_simd::f32x8;
use fearless_simd::prelude::*;

use super::bins::Primitive;
use super::span::Points;
use super::tile::QUADS_ACROSS;
use super::triangle::Plane;
use crate::job::Rectangle;

#[derive(Clone, Copy)]
pub struct LocalPlane([f32; 3]);

impl LocalPlane {
    /// All pairs of a span have the same y, so its part is summed first.
    #[inline(always)]
    pub fn at<S: Simd>(&self, [x, y]: Points<S>) -> f32x8<S> {
        let [by_x, by_y, constant] = self.0;
        x * by_x + (y * by_y + constant)
    }
}

#[derive(Clone, Copy)]
pub struct LocalPrimitive {
    /// Its index in the bins.
    pub index: u32,
    pub is_front: bool,
    pub weights: [LocalPlane; 2],
    pub over_w: LocalPlane,
    pub depth: LocalPlane,
    pub depth_range: [f32; 2],
    /// The origin, on the screen and in the tile.
    pub origin: [f32; 2],
    origin_in_tile: [i32; 2],
}

/// The centres of the pixels of a span, pair by pair.
#[derive(Clone, Copy)]
pub struct Centres<S: Simd>(Points<S>);

impl<S: Simd> Centres<S> {
    #[inline(always)]
    pub fn next(&mut self) -> Points<S> {
        let points = self.0;
        self.0[0] += 4.0;
        points
    }
}

impl LocalPrimitive {
    /// `bounds` are those of the triangle of its fan that is being drawn.
    pub fn new(index: u32, primitive: &Primitive, bounds: Rectangle, tile: Rectangle) -> Self {
        let [x, y] = [bounds.x.max(tile.x), bounds.y.max(tile.y)];
        let local =
            |[a, b, c]: Plane| LocalPlane([a as f32, b as f32, (a * f64::from(x) + b * f64::from(y) + c) as f32]);
        let planes = &primitive.planes;
        Self {
            index,
            is_front: primitive.is_front,
            weights: [local(planes.weights[0]), local(planes.weights[1])],
            over_w: local(planes.over_w),
            depth: local(planes.depth),
            depth_range: primitive.depth_range,
            origin: [x as f32, y as f32],
            origin_in_tile: [(x - tile.x) as i32, (y - tile.y) as i32],
        }
    }

    /// The centres from the quad at a place in the tile on.
    #[inline(always)]
    pub fn centres<S: Simd>(&self, simd: S, place: usize) -> Centres<S> {
        let [left, top] = self.origin_in_tile;
        let x = 2 * (place % QUADS_ACROSS) as i32 - left;
        let y = 2 * (place / QUADS_ACROSS) as i32 - top;
        Centres([
            f32x8::load_array(simd, [0.5, 1.5, 0.5, 1.5, 2.5, 3.5, 2.5, 3.5]) + x as f32,
            f32x8::load_array(simd, [0.5, 0.5, 1.5, 1.5, 0.5, 0.5, 1.5, 1.5]) + y as f32,
        ])
    }

    /// The weights of the second and the third vertex at some points.
    #[inline(always)]
    pub fn perspective_weights<S: Simd>(&self, points: Points<S>) -> [f32x8<S>; 2] {
        let w = self.over_w.at(points).recip();
        [self.weights[0].at(points) * w, self.weights[1].at(points) * w]
    }

    /// The depth that is tested at some points.
    #[inline(always)]
    pub fn clamped_depth<S: Simd>(&self, points: Points<S>) -> f32x8<S> {
        self.depth.at(points).max(self.depth_range[0]).min(self.depth_range[1])
    }
}

/// Moves the centres of some pixels to the sample at a location.
#[inline(always)]
pub fn at_sample<S: Simd>([x, y]: Points<S>, location: [i8; 2]) -> Points<S> {
    [x + f32::from(location[0]) / 16.0, y + f32::from(location[1]) / 16.0]
}
