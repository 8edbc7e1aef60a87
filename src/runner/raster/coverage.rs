//! Which samples a triangle covers. Vertices are snapped to 1/256 of a pixel, and the rest is exact: a sample on an
//! edge belongs to the triangle if that is a top or a left edge.

use super::tile::{QUADS_ACROSS, TILE};
use crate::job::Rectangle;
use crate::job::state::{MOST_SAMPLES, Samples};

const SUBPIXELS: i64 = 256;

/// The distance from a pixel's centre to its sides, in subpixels.
pub const HALF_PIXEL: i64 = SUBPIXELS / 2;

/// A sample's location counts these many subpixels.
const LOCATION_STEP: i64 = SUBPIXELS / 16;

/// A quad of a tile with some covered samples.
#[derive(Clone, Copy)]
pub struct CoveredQuad {
    /// Its number in the tile, row by row.
    pub place: u16,
    /// The sample that it is shaded for, if each is shaded alone.
    pub sample: u8,
    /// For each sample in turn, a bit for each of the four pixels.
    pub mask: u32,
}

/// The bits of all samples of a quad's first pixel.
pub const FIRST_PIXEL: u32 = 0x1111_1111;

impl CoveredQuad {
    /// A bit for each pixel that has a covered sample.
    #[inline]
    pub fn pixels(self) -> u32 {
        let halved = self.mask | self.mask >> 16;
        let quartered = halved | halved >> 8;
        (quartered | quartered >> 4) & 15
    }

    /// A bit for each covered sample of one pixel.
    pub fn samples(self, pixel: usize) -> u32 {
        (0..MOST_SAMPLES).fold(0, |all, sample| all | (self.mask >> (4 * sample + pixel) & 1) << sample)
    }
}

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
    /// `[a, b, c]` for each edge, such that `a × x + b × y + c >= 0` at the subpixels that it lets in.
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
        let edges = [0, 1, 2].map(|index| {
            let [x, y] = corners[index];
            let [next_x, next_y] = corners[(index + 1) % 3];
            let a = y - next_y;
            let b = next_x - x;
            let is_top_left = a > 0 || (a == 0 && b > 0);
            [a, b, -a * x - b * y - i64::from(!is_top_left)]
        });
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

    /// Lists the quads in which it covers a sample of some pixels. Those lie in one tile, and are not none.
    pub fn cover(&self, pixels: Rectangle, samples: &Samples, quads: &mut Vec<CoveredQuad>) {
        quads.clear();
        let coverable = || (0..).zip(&samples.locations).filter(|(sample, _)| samples.mask >> sample & 1 != 0);
        for top in (pixels.y & !1..pixels.rows().end).step_by(2) {
            let mut rows = [[0; 2]; MOST_SAMPLES];
            let mut any = 0;
            for (sample, &location) in coverable() {
                rows[sample] = [top, top + 1].map(|y| self.row(pixels, y, location));
                any |= rows[sample][0] | rows[sample][1];
            }
            let first_place = top % TILE / 2 * QUADS_ACROSS;
            let columns = any.trailing_zeros() / 2..(u64::BITS - any.leading_zeros()).div_ceil(2);
            let of_sample = |[upper, lower]: [u64; 2], column: u32| {
                (upper >> (2 * column)) as u32 & 3 | ((lower >> (2 * column)) as u32 & 3) << 2
            };
            let start = quads.len();
            let quad = |column| CoveredQuad {
                place: (first_place + column) as u16,
                sample: 0,
                mask: of_sample(rows[0], column),
            };
            quads.extend(columns.clone().map(quad));
            for (sample, &rows) in rows.iter().enumerate().take(samples.locations.len()).skip(1) {
                for (quad, column) in quads[start..].iter_mut().zip(columns.clone()) {
                    quad.mask |= of_sample(rows, column) << (4 * sample);
                }
            }
            // The rows of a sliver can lie apart, with empty quads between them.
            if any.count_ones() + any.leading_zeros() + any.trailing_zeros() < u64::BITS {
                let kept: Vec<_> = quads.drain(start..).filter(|quad| quad.mask != 0).collect();
                quads.extend(kept);
            }
        }
    }

    /// A bit for each column of the tile in which it covers the sample at `location` in row `y` of some pixels.
    #[inline]
    fn row(&self, pixels: Rectangle, y: u32, location: [i8; 2]) -> u64 {
        if !pixels.rows().contains(&y) {
            return 0;
        }
        let subpixel =
            |pixel: u32, offset: i8| i64::from(pixel) * SUBPIXELS + HALF_PIXEL + i64::from(offset) * LOCATION_STEP;
        let [x, y] = [subpixel(pixels.x, location[0]), subpixel(y, location[1])];
        let last = i64::from(pixels.width) - 1;
        let (mut start, mut end) = (0, last + 1);
        for [a, b, c] in self.edges {
            let at_first = a * x + b * y + c;
            let step = a * SUBPIXELS;
            // Only an edge that crosses the row needs a division.
            match (at_first >= 0, at_first + step * last >= 0) {
                (true, true) => {}
                (false, false) => return 0,
                (true, false) => end = end.min(at_first / -step + 1),
                (false, true) => start = start.max((step - 1 - at_first) / step),
            }
        }
        if start >= end {
            return 0;
        }
        u64::MAX >> (64 - (end - start)) << (i64::from(pixels.x % TILE) + start)
    }
}
