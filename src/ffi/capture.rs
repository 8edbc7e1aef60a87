//! Writing a dispatch or a draw as a job, for a bug report.

use std::ffi::{c_char, c_void};
use std::mem::offset_of;

use super::arguments::{array, choice, read_grown, text};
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

/// A draw to capture. The registers that belong to no shader go with those of `vertex`: those of its topology, indices,
/// rings, viewports, tests, blending and targets.
#[repr(C)]
pub struct WaveliftDraw {
    /// `sizeof(WaveliftDraw)`.
    pub size: u32,
    /// The number of vertices or indices in each instance.
    pub vertices: u32,
    /// The number of instances.
    pub instances: u32,
    /// The width of the area that is drawn to. With `guest_targets`, 0 stands for all that they share.
    pub width: u32,
    /// Its height, likewise.
    pub height: u32,
    /// 1 if there is a cleared depth target, and otherwise 0.
    pub depth: u32,
    /// The cleared colour targets, from `mrt0` up.
    pub colors: *const WaveliftColorFormat,
    /// How many there are.
    pub color_count: usize,
    /// The last shader before the rasterizer.
    pub vertex: *const WaveliftSource,
    /// What it starts with.
    pub vertex_launch: *const WaveliftLaunch,
    /// The pixel shader, or null if the draw has none.
    pub pixel: *const WaveliftSource,
    /// What it starts with.
    pub pixel_launch: *const WaveliftLaunch,
    /// The hull shader of a draw of patches, and otherwise null.
    pub hull: *const WaveliftSource,
    /// What it starts with.
    pub hull_launch: *const WaveliftLaunch,
    /// How many layers the area has. 0 counts as 1, or with `guest_targets` stands for all that they share.
    pub layers: u32,
    /// 1 if the draw has indices, and otherwise 0.
    pub indexed: u32,
    /// The guest address of the first.
    pub index_address: u64,
    /// 1 to draw to the guest's own targets, as the registers describe them and with what they hold now. `depth` and
    /// `colors` then do not count. Otherwise 0.
    pub guest_targets: u32,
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

/// Like `wavelift_capture_dispatch`, for a draw. The timeout is that of the last shader's launch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_capture_draw(
    draw: *const WaveliftDraw,
    read: WaveliftRead,
    user: *mut c_void,
    folder: *const c_char,
) -> WaveliftStatus {
    const FORMATS: [ColorFormat; 3] = [ColorFormat::Rgba8Unorm, ColorFormat::Rgba32Float, ColorFormat::Rgba32Uint];
    call(|| {
        let [mut hull_registers, mut vertex_registers, mut pixel_registers] = [const { Registers::new() }; 3];
        // SAFETY: the caller vouches for the structs, the callback and the string until we return.
        let (draw, colors, hull, vertex, pixel, memory, folder) = unsafe {
            let draw = read_grown(draw, offset_of!(WaveliftDraw, hull), "draw")?;
            let colors = array(draw.colors, draw.color_count, "draw->colors")?;
            let optional = |source: *const WaveliftSource, launch, registers| match source.is_null() {
                true => Result::Ok(None),
                false => Ok(Some((read_source(source, registers)?, read_launch(launch)?))),
            };
            let hull = optional(draw.hull, draw.hull_launch, &mut hull_registers)?;
            let vertex = (read_source(draw.vertex, &mut vertex_registers)?, read_launch(draw.vertex_launch)?);
            let pixel = optional(draw.pixel, draw.pixel_launch, &mut pixel_registers)?;
            (draw, colors, hull, vertex, pixel, reader(read, user)?, text(folder, "folder")?)
        };
        let mut shape = DrawShape::new(draw.vertices, [draw.width, draw.height]);
        shape.colors = colors.iter().map(|&color| choice(color, "draw->colors", &FORMATS)).collect::<Result<_>>()?;
        shape.instances = draw.instances;
        shape.depth = choice(draw.depth, "draw->depth", &[false, true])?;
        shape.guest_targets = choice(draw.guest_targets, "draw->guest_targets", &[false, true])?;
        shape.layers = if shape.guest_targets { draw.layers } else { draw.layers.max(1) };
        shape.index_address = choice(draw.indexed, "draw->indexed", &[None, Some(draw.index_address)])?;
        let [hull, pixel] = [&hull, &pixel].map(|stage| stage.as_ref().map(|(source, launch)| (source, launch)));
        Job::capture_stages(hull, (&vertex.0, &vertex.1), pixel, &shape, memory, folder).map(drop)
    })
}
