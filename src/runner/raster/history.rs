//! Tells, for one pixel, which primitives reached it and what stopped each.

use std::fmt;

use super::bins::Bins;
use super::coverage::{HALF_PIXEL, ScreenTriangle};
use super::rasterizer::{Destination, Rasterizer};
use super::span::with_simd;
use super::triangle::Triangle;
use crate::job::state::MOST_SAMPLES;
use crate::job::{CpuOptions, Job, Rectangle, Work};
use crate::runner::cpu::Compile;
use crate::{Error, Memory, Result};

/// What kept a primitive from a pixel. They are in the order in which a pixel meets them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// Its face is culled, or its cull distances are, or nothing is rasterized.
    Culling,
    /// The view volume, a clip plane or a clip distance has cut that part off.
    Clipping,
    /// The pixel is outside a scissor.
    Scissor,
    /// It touches the pixel, but covers none of its samples.
    Coverage,
    /// The pixel shader killed the pixel, or masked its samples.
    Kill,
    /// The stored depth is outside the bounds.
    DepthBounds,
    /// The stencil test.
    Stencil,
    /// The depth test.
    Depth,
    /// It passed every test, but no colour that the shader exports may be written.
    WriteMask,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Culling => "culling",
            Self::Clipping => "clipping",
            Self::Scissor => "the scissor",
            Self::Coverage => "coverage",
            Self::Kill => "a kill",
            Self::DepthBounds => "the depth bounds",
            Self::Stencil => "the stencil test",
            Self::Depth => "the depth test",
            Self::WriteMask => "the write mask",
        })
    }
}

/// A primitive that touches a pixel, or would if it were not culled or clipped.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Fragment {
    /// How many of the draw's primitives came to the rasterizer before it.
    pub primitive: u64,
    /// The rasterizer's depth at the pixel's centre, before it is clamped.
    pub depth: f32,
    /// Whether the pixel shader ran for it.
    pub shaded: bool,
    /// `None` if some sample passed.
    pub stopped_by: Option<Stop>,
}

/// What became of some quads.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub shaded: bool,
    /// Some sample passed every test.
    pub passed: bool,
    /// What stopped a whole quad.
    pub stop: Option<Stop>,
}

impl Job {
    /// Each primitive that reaches the pixel at an x, a y and a layer, in the order of the draw. Only that pixel is
    /// shaded, with the helpers of its quad.
    ///
    /// # Errors
    /// If the job is no draw or has no such pixel, and as for [`run`](Self::run).
    pub fn pixel_history(&self, pixel: [u32; 3], options: &CpuOptions) -> Result<Vec<Fragment>> {
        self.pixel_history_with(pixel, options, &|stage, shader| self.compile(stage, shader, options))
    }

    pub(crate) fn pixel_history_with(
        &self,
        [x, y, layer]: [u32; 3],
        options: &CpuOptions,
        compile: Compile,
    ) -> Result<Vec<Fragment>> {
        let draw = match &self.work {
            Work::Draw(draw) if x < draw.width && y < draw.height && layer < draw.layers => draw,
            _ => return Err(Error::Usage { cause: format!("the job has no pixel ({x}, {y}) in layer {layer}") }),
        };
        let mut fragments = Vec::new();
        let mut count = 0;
        let options = CpuOptions { threads: 1, repeat: 1, ..*options };
        self.rasterize(draw, &options, compile, |rasterizer, primitives, bins, destination, memory| {
            for index in 0..primitives.corners.len() {
                if let Some(triangle) = rasterizer.triangle(primitives, index)
                    && rasterizer.layer(&triangle) == layer
                    && let Some(fragment) = rasterizer.follow(&triangle, [x, y], bins, destination, memory)?
                {
                    fragments.push(Fragment { primitive: count, ..fragment });
                }
                count += 1;
            }
            Ok(())
        })?;
        Ok(fragments)
    }
}

impl Rasterizer<'_> {
    /// Draws one pixel of one triangle, if it reaches that.
    fn follow(
        &self,
        triangle: &Triangle,
        [x, y]: [u32; 2],
        bins: &mut Bins,
        destination: Destination,
        memory: &mut Memory,
    ) -> Result<Option<Fragment>> {
        let pixel = Rectangle::new(x, y, 1, 1);
        let touches = |pieces: &[ScreenTriangle]| pieces.iter().any(|piece| piece.touches(pixel));
        let covers = |pieces: &[ScreenTriangle]| {
            let mut spans = Vec::new();
            pieces.iter().any(|piece| {
                with_simd!(simd => piece.cover::<_, MOST_SAMPLES>(simd, pixel, &self.state.samples, &mut spans));
                !spans.is_empty()
            })
        };
        let whole = triangle.unclipped_pieces(HALF_PIXEL);
        let clipped = triangle.pieces(HALF_PIXEL);
        if !touches(&whole) && !touches(&clipped) {
            return Ok(None);
        }
        let facing = self.facing(triangle, if clipped.is_empty() { &whole } else { &clipped });
        let bias = facing.and_then(|is_front| self.state.rasterization.biases[usize::from(!is_front)]);
        let Some(planes) = triangle.planes(bias) else { return Ok(None) };
        let [by_x, by_y, constant] = planes.depth;
        let depth = (by_x * (f64::from(x) + 0.5) + by_y * (f64::from(y) + 0.5) + constant) as f32;

        let is_clipped = !touches(&clipped) || (covers(&whole) && !covers(&clipped));
        let mut shaded = false;
        let stopped_by = if facing.is_none() {
            Some(Stop::Culling)
        } else if is_clipped || !triangle.viewport.volume.contains([x, y]) {
            Some(Stop::Clipping)
        } else if !triangle.viewport.scissor.contains([x, y]) {
            Some(Stop::Scissor)
        } else {
            self.bin(triangle, pixel, bins);
            let tally = self.flush(bins, destination, memory)?;
            shaded = tally.shaded;
            match tally.passed {
                true => self.pixel.as_ref().is_some_and(|pixel| pixel.is_masked).then_some(Stop::WriteMask),
                false => tally.stop.or(Some(Stop::Coverage)),
            }
        };
        Ok(Some(Fragment { primitive: 0, depth, shaded, stopped_by }))
    }
}
