//! What the registers say of a draw, apart from its shaders. Every back end replays a draw from this one reading.
//!
//! A register that is left out asks for nothing: the viewport is the whole area, depth is tested with "less" and
//! written, there is one sample, and nothing blends. `docs/draw-state.md` is the manual.

mod blend;
mod depth;
mod pixel_format;
mod raster;
mod samples;
mod targets;

pub use blend::{BlendFunction, Blending, ColorWrite, Equation, Factor, Source};
pub use depth::{Comparison, DepthStencil, StencilFace, StencilOp};
pub use pixel_format::ALPHA;
pub use raster::{DepthBias, Rasterization, Viewport};
pub use samples::{MOST_SAMPLES, Samples};
pub use targets::{RenderTarget, Role, TargetImage, TargetRow};

use super::{Draw, Job};
use crate::Result;
pub use crate::interface::pixel_format::{COLOR_STRIDE, PixelFormat};

pub struct DrawState {
    /// The colour targets in order, then depth and then stencil, as far as the draw uses them.
    pub targets: Vec<RenderTarget>,
    pub rasterization: Rasterization,
    pub samples: Samples,
    pub tests: DepthStencil,
    pub blending: Blending,
}

impl DrawState {
    /// Refuses, by the name of its field, whatever cannot be replayed.
    pub fn new(job: &Job, draw: &Draw) -> Result<Self> {
        let registers = &job.registers;
        let targets = job.targets()?;
        let samples = Samples::new(registers)?;
        for target in &targets {
            target.check(registers, samples.count())?;
        }
        let drawn = job.assembly(draw)?.0.drawn();
        Ok(Self {
            rasterization: Rasterization::new(registers, draw, drawn)?,
            tests: DepthStencil::new(registers, &targets)?,
            blending: Blending::new(registers, &targets)?,
            samples,
            targets,
        })
    }

    pub fn target(&self, role: Role) -> Option<&RenderTarget> {
        self.targets.iter().find(|target| target.role == role)
    }
}
