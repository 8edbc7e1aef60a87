//! A job and its file: one dispatch or draw, with its machine code, registers, guest memory and expected results.
//!
//! In a job from [`Job::load`], regions are not empty, overlap neither each other nor code, and do not wrap around
//! the address space. Their names are distinct and safe as file names. Every region index is in range, each target
//! fits its region, and each expectation is as long as its region. `docs/job-format.md` describes the file.

mod expect;
mod load;
mod rectangle;
mod save;
mod schema;
pub(crate) mod state;
#[cfg(test)]
mod tests;
mod validate;

pub use expect::{ElementType, Expectation, Mismatch};
pub use rectangle::Rectangle;

use crate::{DrawSgprs, Registers, Stage, Target, WaveSize};

/// The name of the job file in a job's folder.
pub const FILE_NAME: &str = "job.toml";

/// One dispatch or draw, as an emulator sees it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Job {
    /// The chip that the code is for.
    pub target: Target,
    /// What to run.
    pub work: Work,
    /// The hardware registers.
    pub registers: Registers,
    /// Guest memory before the run, apart from [the code](Self::code_regions).
    pub regions: Vec<Region>,
    /// What regions should hold afterwards.
    pub expectations: Vec<Expectation>,
}

/// What a [`Job`] runs.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "there is one for each job")]
pub enum Work {
    /// A grid of compute workgroups.
    Dispatch(Dispatch),
    /// Primitives, and the shaders that draw them.
    Draw(Draw),
}

/// A grid of compute workgroups.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dispatch {
    /// The compute shader.
    pub shader: Shader,
    /// The number of workgroups along x, y and z.
    pub groups: [u32; 3],
}

/// A draw. The registers say what its primitives are and how they are drawn, and can describe its targets.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Draw {
    /// The merged vertex and hull shader, if it draws patches.
    pub hull: Option<Shader>,
    /// The last shader before the rasterizer.
    pub vertex: Shader,
    /// The pixel shader. Its code is empty if the draw has [none](Self::pixel_shader).
    pub pixel: Shader,
    /// The number of vertices or indices in each instance.
    pub vertices: u32,
    /// The index in [`Job::regions`] of the region that starts with the indices, if there are any.
    pub indices: Option<usize>,
    /// The number of instances.
    pub instances: u32,
    /// The width of the area that is drawn to, in pixels. No target is narrower.
    pub width: u32,
    /// Its height.
    pub height: u32,
    /// Its layers.
    pub layers: u32,
    /// If there is one, only its pixels are drawn, and compared with what is expected.
    pub rectangle: Option<Rectangle>,
    /// Packed colour targets, from `mrt0` up. If there are none, `CB_COLORn_INFO` and its like describe them.
    pub colors: Vec<ColorTarget>,
    /// The index in [`Job::regions`] of a packed f32 depth target. Without one, `DB_Z_INFO` and its like describe depth
    /// and stencil.
    pub depth: Option<usize>,
}

/// A packed colour target: the rows of the draw's area back to back, top row first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColorTarget {
    /// The index in [`Job::regions`] of its pixels.
    pub region: usize,
    /// How a pixel is stored.
    pub format: ColorFormat,
}

/// The pixel formats of colour targets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ColorFormat {
    /// Four bytes, each standing for 0 to 1.
    Rgba8Unorm,
    /// Four f32.
    Rgba32Float,
    /// Four u32.
    Rgba32Uint,
}

/// The bytes in one pixel of a depth target.
pub(crate) const DEPTH_PIXEL_SIZE: usize = 4;

/// Machine code, and the user SGPRs that it starts with.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shader {
    /// The whole code file, with any constants that it holds.
    pub code: Vec<u8>,
    /// The byte offset of the first instruction in `code`.
    pub entry: u32,
    /// The guest address of `code`.
    pub address: u64,
    /// The wave size that the code was compiled for.
    pub wave_size: WaveSize,
    /// The user SGPRs, in order. Those that are left out are 0.
    pub user_data: Vec<u32>,
    /// See [`Source::distinct_pointers`](crate::Source::distinct_pointers).
    pub distinct_pointers: bool,
    /// See [`Source::draw_sgprs`](crate::Source::draw_sgprs). The draw's numbers are those that `user_data` has there.
    pub draw_sgprs: DrawSgprs,
}

/// A named piece of guest memory.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Region {
    /// The name that targets and expectations use.
    pub name: String,
    /// The guest address of the first byte.
    pub address: u64,
    /// All of its contents.
    pub bytes: Vec<u8>,
}

impl Job {
    /// A job with no memory and no expectations yet.
    pub fn new(target: Target, work: Work, registers: Registers) -> Self {
        Self { target, work, registers, regions: Vec::new(), expectations: Vec::new() }
    }

    /// The job's shaders, in pipeline order.
    pub fn shaders(&self) -> impl Iterator<Item = (Stage, &Shader)> {
        let shaders = match &self.work {
            Work::Dispatch(dispatch) => [Some((Stage::Compute, &dispatch.shader)), None, None],
            Work::Draw(draw) => [
                draw.hull.as_ref().map(|hull| (Stage::Hull, hull)),
                Some((Stage::Vertex, &draw.vertex)),
                draw.pixel_shader().map(|pixel| (Stage::Pixel, pixel)),
            ],
        };
        shaders.into_iter().flatten()
    }

    /// Sets [`Shader::distinct_pointers`] for each of its shaders.
    pub fn assume_distinct_pointers(&mut self) {
        for shader in self.work.shaders_mut() {
            shader.distinct_pointers = true;
        }
    }

    /// The read-only part of guest memory: each code file and its address. A file that two shaders share comes once.
    pub fn code_regions(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let mut regions = Vec::new();
        for (_, shader) in self.shaders() {
            let region = (shader.address, shader.code.as_slice());
            if !regions.contains(&region) {
                regions.push(region);
            }
        }
        regions.into_iter()
    }
}

impl Work {
    /// Its shaders, in pipeline order. An empty one stands for a pixel shader that is missing.
    pub(crate) fn shaders_mut(&mut self) -> Vec<&mut Shader> {
        match self {
            Self::Dispatch(dispatch) => vec![&mut dispatch.shader],
            Self::Draw(draw) => draw.hull.iter_mut().chain([&mut draw.vertex, &mut draw.pixel]).collect(),
        }
    }
}

impl Dispatch {
    /// `groups` workgroups of `shader`.
    pub fn new(shader: Shader, groups: [u32; 3]) -> Self {
        Self { shader, groups }
    }
}

impl Draw {
    /// The pixel shader, unless the draw has none, as when it writes only depth.
    pub fn pixel_shader(&self) -> Option<&Shader> {
        Some(&self.pixel).filter(|pixel| !pixel.code.is_empty())
    }

    /// The pixels of its area, in all layers.
    pub(crate) fn pixels(&self) -> usize {
        (self.width as usize).saturating_mul(self.height as usize).saturating_mul(self.layers as usize)
    }

    /// The x, y and layer of each pixel of a rectangle that is in its area, in the order of a picture.
    pub(crate) fn pixels_in(&self, rectangle: Option<Rectangle>) -> impl Iterator<Item = [u32; 3]> + use<> {
        let area = Rectangle::new(0, 0, self.width, self.height);
        let pixels = rectangle.map_or(area, |rectangle| rectangle.intersection(area));
        let rows = (0..self.layers).flat_map(move |layer| pixels.rows().map(move |y| (y, layer)));
        rows.flat_map(move |(y, layer)| pixels.columns().map(move |x| [x, y, layer]))
    }
}

impl ColorFormat {
    /// The bytes in one pixel.
    pub fn pixel_size(self) -> usize {
        match self {
            Self::Rgba8Unorm => 4,
            Self::Rgba32Float | Self::Rgba32Uint => 16,
        }
    }
}

impl Shader {
    /// What stands for the pixel shader of a draw that has none.
    pub(crate) fn none() -> Self {
        Self::new(Vec::new(), 0, WaveSize::Wave64)
    }

    /// A shader at `address` that starts at its first byte and has no user data.
    pub fn new(code: Vec<u8>, address: u64, wave_size: WaveSize) -> Self {
        Self {
            code,
            entry: 0,
            address,
            wave_size,
            user_data: Vec::new(),
            distinct_pointers: false,
            draw_sgprs: DrawSgprs::default(),
        }
    }
}

impl Region {
    /// A region that holds `bytes` at `address`.
    pub fn new(name: impl Into<String>, address: u64, bytes: Vec<u8>) -> Self {
        Self { name: name.into(), address, bytes }
    }
}
