//! A primitive's planes within one tile, where f32 is precise enough, and their values at the pixels of a quad.
//!
//! The origin is the first pixel of the tile that the triangle may cover. So a pixel's values depend on no scissor, and
//! two draws of one triangle give it the same depth.

use wide::f32x4;

use super::bins::Primitive;
use super::tile::QUADS_ACROSS;
use super::triangle::Plane;
use crate::job::Rectangle;

/// The x and the y of a quad's four pixels.
pub type Points = [f32x4; 2];

#[derive(Clone, Copy)]
pub struct LocalPlane([f32x4; 3]);

impl LocalPlane {
    #[inline(always)]
    pub fn at(&self, [x, y]: Points) -> f32x4 {
        let [by_x, by_y, constant] = self.0;
        by_x * x + by_y * y + constant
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
    pub depth_range: [f32x4; 2],
    /// The origin, on the screen.
    pub origin: [f32; 2],
    /// The centres of the tile's first quad.
    first_quad: Points,
}

impl LocalPrimitive {
    /// `bounds` are those of the triangle of its fan that is being drawn.
    pub fn new(index: u32, primitive: &Primitive, bounds: Rectangle, tile: Rectangle) -> Self {
        let [x, y] = [bounds.x.max(tile.x), bounds.y.max(tile.y)];
        let local = |[a, b, c]: Plane| {
            LocalPlane([a, b, a * f64::from(x) + b * f64::from(y) + c].map(|term| f32x4::splat(term as f32)))
        };
        let planes = &primitive.planes;
        Self {
            index,
            is_front: primitive.is_front,
            weights: planes.weights.map(local),
            over_w: local(planes.over_w),
            depth: local(planes.depth),
            depth_range: primitive.depth_range.map(f32x4::splat),
            origin: [x as f32, y as f32],
            first_quad: [
                f32x4::new([0.5, 1.5, 0.5, 1.5]) - (x - tile.x) as f32,
                f32x4::new([0.5, 0.5, 1.5, 1.5]) - (y - tile.y) as f32,
            ],
        }
    }

    /// The centres of the quad at a place in the tile.
    #[inline(always)]
    pub fn centres(&self, place: u16) -> Points {
        static DISTANCES: [[f32; 4]; QUADS_ACROSS as usize] = {
            let mut distances = [[0.0; 4]; QUADS_ACROSS as usize];
            let mut quads = 0;
            while quads < distances.len() {
                distances[quads] = [2.0 * quads as f32; 4];
                quads += 1;
            }
            distances
        };
        let distance = |quads: u16| f32x4::new(DISTANCES[usize::from(quads) % DISTANCES.len()]);
        [self.first_quad[0] + distance(place), self.first_quad[1] + distance(place / QUADS_ACROSS as u16)]
    }

    /// The weights of the second and the third vertex at some points.
    #[inline(always)]
    pub fn perspective_weights(&self, points: Points) -> [f32x4; 2] {
        let w = f32x4::ONE / self.over_w.at(points);
        [self.weights[0].at(points) * w, self.weights[1].at(points) * w]
    }

    /// The depth that is tested at some points.
    #[inline(always)]
    pub fn clamped_depth(&self, points: Points) -> f32x4 {
        self.depth.at(points).fast_max(self.depth_range[0]).fast_min(self.depth_range[1])
    }
}

/// Moves the centres of a quad to the sample at a location.
#[inline(always)]
pub fn at_sample([x, y]: Points, location: [i8; 2]) -> Points {
    [x + f32::from(location[0]) / 16.0, y + f32::from(location[1]) / 16.0]
}
