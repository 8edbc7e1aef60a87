//! Which samples a triangle covers. Vertices are snapped to 1/256 of a pixel, and the rest is exact: a sample on an
//! edge belongs to the triangle if that is a top or a left edge.

use fearless_simd::prelude::*;
use fearless_simd::{f64x2, u64x2};
use smallvec::SmallVec;

use super::span::Span;
use super::tile::{QUADS_ACROSS, TILE};
use crate::api::BLOCK_QUADS;
use crate::job::Rectangle;
use crate::job::state::Samples;

const SUBPIXELS: i64 = 256;

/// The distance from a pixel's centre to its sides, in subpixels.
pub const HALF_PIXEL: i64 = SUBPIXELS / 2;

/// A sample's location counts these many subpixels.
const LOCATION_STEP: i64 = SUBPIXELS / 16;

/// How far from a pixel's centre its samples lie at most, on either axis and in subpixels.
pub fn reach(samples: &Samples) -> i64 {
    samples.locations.iter().flatten().map(|&axis| i64::from(axis).abs() * LOCATION_STEP).max().unwrap_or(0)
}

/// A triangle on the screen, with some area.
#[derive(Clone, Copy)]
pub struct ScreenTriangle {
    /// Twice its area in subpixels, which is positive if it is clockwise.
    pub signed_area: i64,
    /// The pixels that may have a covered sample.
    pub bounds: Rectangle,
    /// `[a, b, c]` for each edge, such that `a × x + b × y + c >= 0` at the subpixels that it lets in. They are
    /// sorted by `a`.
    edges: [[i64; 3]; 3],
}

impl ScreenTriangle {
    /// The corners are in pixels, and within 2^20 of the target. Samples lie within `reach` of their pixel's centre.
    pub fn new(corners: [[f32; 2]; 3], reach: i64) -> Option<Self> {
        let mut corners = corners.map(|corner| corner.map(|axis| (axis * SUBPIXELS as f32).round_ties_even() as i64));
        let [[ax, ay], [bx, by], [cx, cy]] = corners;
        let signed_area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax);
        if signed_area < 0 {
            corners.swap(1, 2);
        }
        let mut edges = [0, 1, 2].map(|index| {
            let [x, y] = corners[index];
            let [next_x, next_y] = corners[(index + 1) % 3];
            let a = y - next_y;
            let b = next_x - x;
            let is_top_left = a > 0 || (a == 0 && b > 0);
            [a, b, -a * x - b * y - i64::from(!is_top_left)]
        });
        edges.sort_unstable_by_key(|&[a, ..]| a);
        let [columns, rows] = [0, 1].map(|axis| {
            let [a, b, c] = corners.map(|corner| corner[axis] - HALF_PIXEL);
            let first = (a.min(b).min(c) - reach + SUBPIXELS - 1).div_euclid(SUBPIXELS);
            let last = (a.max(b).max(c) + reach).div_euclid(SUBPIXELS);
            first.max(0) as u32..(last + 1).max(0) as u32
        });
        (signed_area != 0).then(|| Self { signed_area, bounds: Rectangle::spanning(columns, rows), edges })
    }

    /// Whether it may cover any part of some pixels.
    pub fn touches(&self, pixels: Rectangle) -> bool {
        let pixels = pixels.intersection(self.bounds);
        let reaches = |&[a, b, c]: &[i64; 3]| {
            let x = if a > 0 { pixels.columns().end } else { pixels.x };
            let y = if b > 0 { pixels.rows().end } else { pixels.y };
            (a * i64::from(x) + b * i64::from(y)) * SUBPIXELS + c >= 0
        };
        !pixels.is_empty() && self.edges.iter().all(reaches)
    }

    /// Lists the spans in which it covers a sample of some pixels. Those lie in one tile, and are not none. No span
    /// crosses the middle of the tile. The rows of a sliver can lie apart, with empty quads between them.
    #[inline(always)]
    pub fn cover<S: Simd, const N: usize>(
        &self,
        simd: S,
        pixels: Rectangle,
        samples: &Samples,
        spans: &mut Vec<Span<N>>,
    ) {
        spans.clear();
        let mut scanners: SmallVec<[RowScanner<S>; 1]> = SmallVec::new();
        for &location in &samples.locations {
            scanners.push(RowScanner::new(simd, self, pixels, location));
        }
        for down in pixels.y / 2..pixels.rows().end.div_ceil(2) {
            let mut halves = [[0; N]; 2];
            for (sample, scanner) in (0..N).zip(&scanners).filter(|(sample, _)| samples.mask >> sample & 1 != 0) {
                let mask = scanner.quads(2 * down);
                halves[0][sample] = mask as u64;
                halves[1][sample] = (mask >> 64) as u64;
            }
            let place = (down % (TILE / 2)) as usize * QUADS_ACROSS;
            for (half, masks) in halves.into_iter().enumerate() {
                if let Some(span) = Span::trimmed(place + half * BLOCK_QUADS, masks) {
                    spans.push(span);
                }
            }
        }
    }
}

/// For each column of a tile and one more, the upper pixels to its left, with four bits for each quad.
static LEFT_OF: [u128; TILE as usize + 1] = {
    let mut masks = [0; TILE as usize + 1];
    let mut x = 0;
    while x < TILE as usize {
        masks[x + 1] = masks[x] | 1 << (x / 2 * 4 + x % 2);
        x += 1;
    }
    masks
};

/// Where an edge crosses each row: the first column beyond it is `(numerator + per_row × row) × scale`, rounded down.
///
/// The sum is exact in f64, and lies at least a half from any multiple of `1 / scale`. That is far more than the
/// rounding of the product can move it, so the column is exact too.
#[derive(Clone, Copy)]
struct Crossing {
    numerator: f64,
    per_row: f64,
    scale: f64,
}

impl Crossing {
    /// Columns and rows count from the subpixel at `x` and `y`.
    #[inline(always)]
    fn new([a, b, c]: [i64; 3], [x, y]: [i64; 2]) -> Self {
        let at_first = (a * x + b * y + c) as f64 + 0.5;
        let step = (a * SUBPIXELS) as f64;
        // A level edge counts as one on the left that is all but level. It then crosses far outside the tile.
        let scale = if a == 0 { 1024.0 } else { step.recip() };
        Self { numerator: step - at_first, per_row: (-b * SUBPIXELS) as f64, scale }
    }

    #[inline(always)]
    fn columns<S: Simd>(&self, rows: f64x2<S>) -> f64x2<S> {
        (rows * self.per_row + self.numerator) * self.scale
    }
}

/// Finds the columns in which a triangle covers the sample at one location, in the rows of some pixels.
struct RowScanner<S> {
    simd: S,
    pixels: Rectangle,
    /// The edges at which rows start, and those at which they end. Where there is only one, it stands twice.
    sides: [[Crossing; 2]; 2],
}

impl<S: Simd> RowScanner<S> {
    #[inline(always)]
    fn new(simd: S, triangle: &ScreenTriangle, pixels: Rectangle, location: [i8; 2]) -> Self {
        let subpixel =
            |pixel: u32, offset: i8| i64::from(pixel) * SUBPIXELS + HALF_PIXEL + i64::from(offset) * LOCATION_STEP;
        let first = [subpixel(pixels.x, location[0]), subpixel(pixels.y, location[1])];
        // The edges are sorted, and a triangle has one on each side. The third is on either.
        let [right, third, left] = triangle.edges;
        let is_on_right = third[0] < 0;
        let [right, third, left] =
            [Crossing::new(right, first), Crossing::new(third, first), Crossing::new(left, first)];
        let sides = if is_on_right { [[left; 2], [right, third]] } else { [[left, third], [right; 2]] };
        Self { simd, pixels, sides }
    }

    /// Four bits for each quad of the tile in the rows `top` and `top + 1`.
    #[inline(always)]
    fn quads(&self, top: u32) -> u128 {
        let Self { simd, pixels, sides: [starts, ends] } = *self;
        let row = top.wrapping_sub(pixels.y);
        let rows = f64x2::load_array(simd, [0.0, 1.0]) + f64::from(row as i32);
        let starts = self.whole(starts[0].columns(rows).max(starts[1].columns(rows)));
        let ends = self.whole(ends[0].columns(rows).min(ends[1].columns(rows)));
        let mut quads = 0;
        for lower in 0..2 {
            if row.wrapping_add(lower as u32) < pixels.height {
                quads |= (LEFT_OF[ends[lower] as u8 as usize] & !LEFT_OF[starts[lower] as u8 as usize]) << (2 * lower);
            }
        }
        quads
    }

    /// Rounds columns down, and keeps them within the pixels. The low byte of each result is a column of the tile.
    #[inline(always)]
    fn whole(&self, columns: f64x2<S>) -> [u64; 2] {
        // Adding this leaves the nearest whole number in the low bits.
        const ROUNDER: f64 = (3_u64 << 51) as f64;
        let within = columns.max(0.25).min(f64::from(self.pixels.width) + 0.25);
        (within - 0.5 + (ROUNDER + f64::from(self.pixels.x % TILE))).bitcast::<u64x2<S>>().to_array()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runner::raster::span::with_simd;

    #[test]
    fn each_row_has_the_samples_that_the_edges_let_in() {
        let mut random = fastrand::Rng::with_seed(19);
        for _ in 0..3000 {
            // Corners on a coarse grid put many samples exactly on an edge, and far ones make the numbers large.
            let tile = Rectangle::new(random.u32(..3) * 4096, random.u32(..2) * TILE, TILE, TILE);
            let mut corner = || {
                let (reach, step) = [(16, 8.0), (200, 0.5), (20_000, 1.0 / 256.0), (50_000, 1.0)][random.usize(..4)];
                [tile.x, tile.y].map(|origin| origin as f32 + random.i32(-reach..reach) as f32 * step + 0.5)
            };
            let Some(triangle) = ScreenTriangle::new([corner(), corner(), corner()], HALF_PIXEL) else { continue };
            let pixels =
                Rectangle::new(tile.x + random.u32(..3), tile.y + random.u32(..3), TILE, TILE).intersection(tile);
            let location = if random.bool() { [0, 0] } else { [random.i8(-8..8), random.i8(-8..8)] };
            let is_covered = |pixel: [u32; 2]| {
                let at = |axis: usize| {
                    i64::from(pixel[axis]) * SUBPIXELS + HALF_PIXEL + i64::from(location[axis]) * LOCATION_STEP
                };
                pixels.contains(pixel) && triangle.edges.iter().all(|[a, b, c]| a * at(0) + b * at(1) + c >= 0)
            };
            let row =
                |y| (0..TILE).fold(0, |bits, x| bits | u128::from(is_covered([tile.x + x, y])) << (x / 2 * 4 + x % 2));
            for top in tile.rows().step_by(20) {
                let quads = with_simd!(simd => RowScanner::new(simd, &triangle, pixels, location).quads(top));
                assert_eq!(quads, row(top) | row(top + 1) << 2, "{:?} in row {top}", triangle.edges);
            }
        }
    }
}
