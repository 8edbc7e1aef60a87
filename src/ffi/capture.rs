//! Writing a dispatch or a draw as a job, for a bug report.

use std::ffi::{c_char, c_void};

use super::arguments::{array, choice, read_tagged, text};
use super::error::{WaveliftStatus, call};
use super::memory::{WaveliftRead, reader};
use super::resources::{WaveliftLaunch, read_launch};
use super::shader::{WaveliftSource, read_source};
use crate::job::{ColorFormat, DrawShape, Job};
use crate::{Registers, Result};

/// How a captured draw's colour target stores a pixel.
pub type WaveliftColorFormat = u32;
/// Four bytes, each standing for 0 to 1.
pub const WAVELIFT_COLOR_FORMAT_RGBA8_UNORM: WaveliftColorFormat = 0;
/// Four floats.
pub const WAVELIFT_COLOR_FORMAT_RGBA32_FLOAT: WaveliftColorFormat = 1;
/// Four unsigned dwords.
pub const WAVELIFT_COLOR_FORMAT_RGBA32_UINT: WaveliftColorFormat = 2;

/// A draw to capture: a triangle list, not indexed, over cleared targets.
#[repr(C)]
pub struct WaveliftDraw {
    /// `sizeof(WaveliftDraw)`.
    pub size: u32,
    /// The number of vertices in each instance.
    pub vertices: u32,
    /// The number of instances.
    pub instances: u32,
    /// The width of every target.
    pub width: u32,
    /// The height of every target.
    pub height: u32,
    /// 1 if there is a depth target, and otherwise 0.
    pub depth: u32,
    /// The colour targets, from `mrt0` up.
    pub colors: *const WaveliftColorFormat,
    /// How many there are.
    pub color_count: usize,
    /// The vertex shader.
    pub vertex: *const WaveliftSource,
    /// What it starts with.
    pub vertex_launch: *const WaveliftLaunch,
    /// The pixel shader.
    pub pixel: *const WaveliftSource,
    /// What it starts with.
    pub pixel_launch: *const WaveliftLaunch,
}

/// Writes a dispatch into `folder` as a job that `wavelift run` replays, with the part of guest memory that it reaches.
/// Guest memory is only read. A shader that is refused, faults or never ends is captured all the same. Finding its
/// memory takes the launch's timeout at most, or 10 seconds if it has none. `folder` is in UTF-8.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_capture_dispatch(
    source: *const WaveliftSource,
    launch: *const WaveliftLaunch,
    groups_x: u32,
    groups_y: u32,
    groups_z: u32,
    read: WaveliftRead,
    user: *mut c_void,
    folder: *const c_char,
) -> WaveliftStatus {
    call(|| {
        let mut registers = Registers::new();
        // SAFETY: the caller vouches for the structs, the callback and the string until we return.
        let (source, launch, memory, folder) = unsafe {
            (read_source(source, &mut registers)?, read_launch(launch)?, reader(read, user)?, text(folder, "folder")?)
        };
        Job::capture_dispatch((&source, &launch), [groups_x, groups_y, groups_z], memory, folder).map(drop)
    })
}

/// Like `wavelift_capture_dispatch`, for a draw. The timeout is that of the pixel shader's launch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_capture_draw(
    draw: *const WaveliftDraw,
    read: WaveliftRead,
    user: *mut c_void,
    folder: *const c_char,
) -> WaveliftStatus {
    const FORMATS: [ColorFormat; 3] = [ColorFormat::Rgba8Unorm, ColorFormat::Rgba32Float, ColorFormat::Rgba32Uint];
    call(|| {
        let [mut vertex_registers, mut pixel_registers] = [Registers::new(), Registers::new()];
        // SAFETY: the caller vouches for the structs, the callback and the string until we return.
        let (draw, colors, vertex, pixel, memory, folder) = unsafe {
            let draw = read_tagged(draw, "draw")?;
            let colors = array(draw.colors, draw.color_count, "draw->colors")?;
            let vertex = (read_source(draw.vertex, &mut vertex_registers)?, read_launch(draw.vertex_launch)?);
            let pixel = (read_source(draw.pixel, &mut pixel_registers)?, read_launch(draw.pixel_launch)?);
            (draw, colors, vertex, pixel, reader(read, user)?, text(folder, "folder")?)
        };
        let mut shape = DrawShape::new(draw.vertices, [draw.width, draw.height]);
        shape.colors = colors.iter().map(|&color| choice(color, "draw->colors", &FORMATS)).collect::<Result<_>>()?;
        shape.instances = draw.instances;
        shape.depth = choice(draw.depth, "draw->depth", &[false, true])?;
        Job::capture_draw((&vertex.0, &vertex.1), (&pixel.0, &pixel.1), &shape, memory, folder).map(drop)
    })
}
