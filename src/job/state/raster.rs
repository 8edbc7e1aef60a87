//! How primitives become pixels: clipping, viewports, scissors, faces, sizes and the bias of depth.

use std::array::from_fn;

use crate::guest::clipping::{ClipControl, VIEWPORTS, ViewportTransform, user_plane, window_offset};
use crate::guest::registers::Field;
use crate::guest::registers::fields::{
    clip_cntl, cliprect_rule, line_cntl, point_minmax, point_size, poly_offset_format, sc_mode_cntl, scissor,
    screen_scissor, su_sc_mode_cntl, vs_out_cntl,
};
use crate::job::{Draw, Rectangle};
use crate::{PrimitiveKind, Register, Registers, Result};

/// Sizes of points and lines count eighths of a pixel.
const SIZE_STEP: f32 = 0.125;

pub struct Rasterization {
    pub viewports: [Viewport; VIEWPORTS as usize],
    pub clipping: Clipping,
    pub front_is_clockwise: bool,
    /// Whether triangles that face the front are culled, and those that face the back.
    pub culls: [bool; 2],
    /// Nothing is rasterized at all.
    pub discards: bool,
    /// For the front and for the back.
    pub biases: [Option<DepthBias>; 2],
    /// The size of a point, unless it exports one.
    pub point_size: Option<f32>,
    /// The range of an exported size.
    pub point_range: [f32; 2],
    pub line_width: f32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Viewport {
    /// These three are those of its `ViewportTransform`.
    pub scale: [f32; 3],
    pub offset: [f32; 3],
    pub depth_range: [f32; 2],
    /// The pixels of the draw's area that are inside the view volume.
    pub volume: Rectangle,
    /// Those of them that every scissor lets through, with the draw's own rectangle.
    pub scissor: Rectangle,
}

/// What a position means, and what it is clipped by.
pub struct Clipping {
    /// The w that is exported is the reciprocal.
    pub has_reciprocal_w: bool,
    /// For x, y and z, whether it has been divided by w already.
    pub is_divided: [bool; 3],
    /// Only where a position's dot product with each of these is not negative is anything drawn.
    pub planes: Vec<[f32; 4]>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct DepthBias {
    /// The factor of the greatest slope of depth.
    pub slope: f32,
    pub units: f32,
    /// The base-2 logarithm of a unit. For floats, the exponent of the primitive's greatest depth is added.
    pub unit_shift: i8,
    pub is_float: bool,
    /// The most that it may be, or if negative the least. 0 sets no limit.
    pub limit: f32,
}

impl Rasterization {
    pub(super) fn new(registers: &Registers, draw: &Draw, drawn: PrimitiveKind) -> Result<Self> {
        use Register::*;
        use su_sc_mode_cntl::*;
        let mode = registers.checked(PaSuScModeCntl)?;
        registers.checked(PaScConservativeRasterizationCntl)?;
        let size = registers.given(PaSuPointSize);
        let has_own_size = vs_out_cntl::USE_VTX_POINT_SIZE.is_set(registers.get(PaClVsOutCntl));
        let is_square = size.is_none_or(|size| point_size::WIDTH.of(size) == point_size::HEIGHT.of(size));
        let is_stippled = sc_mode_cntl::LINE_STIPPLE_ENABLE.is_set(registers.get(PaScModeCntl0));
        let has_clip_rectangles = registers.given(PaScCliprectRule).is_some_and(|rule| rule != 0xffff);
        let has_faces = drawn.vertices() == 3;
        for (is_refused, field, register) in [
            (has_clip_rectangles, cliprect_rule::CLIP_RULE, PaScCliprectRule),
            (drawn == PrimitiveKind::Points && !has_own_size && !is_square, point_size::WIDTH, PaSuPointSize),
            (drawn == PrimitiveKind::Lines && is_stippled, sc_mode_cntl::LINE_STIPPLE_ENABLE, PaScModeCntl0),
            (!has_faces && POLY_OFFSET_PARA_ENABLE.is_set(mode), POLY_OFFSET_PARA_ENABLE, PaSuScModeCntl),
        ] {
            if is_refused {
                return Err(field.refusal(register));
            }
        }

        let pixels = |register, field: Field, default| {
            registers.given(register).map_or(default, |value| field.of(value) as f32 * SIZE_STEP)
        };
        let bias = |enable: Field, scale| (has_faces && enable.is_set(mode)).then(|| DepthBias::new(registers, scale));
        Ok(Self {
            viewports: from_fn(|index| Viewport::new(registers, index as u32, draw)),
            clipping: Clipping::new(registers)?,
            front_is_clockwise: FACE.is_set(mode),
            culls: [CULL_FRONT, CULL_BACK].map(|field| field.is_set(mode) && drawn == PrimitiveKind::Triangles),
            discards: clip_cntl::DX_RASTERIZATION_KILL.is_set(registers.get(PaClClipCntl)),
            biases: [
                bias(POLY_OFFSET_FRONT_ENABLE, PaSuPolyOffsetFrontScale),
                bias(POLY_OFFSET_BACK_ENABLE, PaSuPolyOffsetBackScale),
            ],
            point_size: (!has_own_size).then(|| pixels(PaSuPointSize, point_size::HEIGHT, 1.0)),
            point_range: [
                pixels(PaSuPointMinmax, point_minmax::MIN_SIZE, 0.0),
                pixels(PaSuPointMinmax, point_minmax::MAX_SIZE, f32::MAX),
            ],
            line_width: pixels(PaSuLineCntl, line_cntl::WIDTH, 1.0),
        })
    }
}

impl Clipping {
    fn new(registers: &Registers) -> Result<Self> {
        registers.checked(Register::PaClClipCntl)?;
        let control = ClipControl::new(registers);
        let mut planes = Vec::new();
        planes.extend(control.clips_near.then_some([0.0, 0.0, 1.0, f32::from(control.starts_at_minus_w)]));
        planes.extend(control.clips_far.then_some([0.0, 0.0, -1.0, 1.0]));
        planes.extend(control.planes().map(|plane| user_plane(registers, plane)));
        let is_divided = [control.has_divided_xy, control.has_divided_xy, control.has_divided_z];
        Ok(Self { has_reciprocal_w: control.has_reciprocal_w, is_divided, planes })
    }
}

impl DepthBias {
    /// `scale` is the first of a face's two registers.
    fn new(registers: &Registers, scale: Register) -> Self {
        use poly_offset_format::*;
        let of_floats = POLY_OFFSET_NEG_NUM_DB_BITS.place(-23_i32 as u32) | POLY_OFFSET_DB_IS_FLOAT_FMT.mask();
        let format = registers.given(Register::PaSuPolyOffsetDbFmtCntl).unwrap_or(of_floats);
        Self {
            slope: registers.float_or(scale, 0.0) / 16.0,
            units: registers.float_or(scale.plus(1), 0.0),
            unit_shift: POLY_OFFSET_NEG_NUM_DB_BITS.of(format) as i8,
            is_float: POLY_OFFSET_DB_IS_FLOAT_FMT.is_set(format),
            limit: registers.float_or(Register::PaSuPolyOffsetClamp, 0.0),
        }
    }
}

impl Viewport {
    fn new(registers: &Registers, index: u32, draw: &Draw) -> Self {
        let ViewportTransform { scale, offset, depth_range } =
            ViewportTransform::new(registers, index, [draw.width, draw.height]);
        let mut volume = Rectangle::new(0, 0, draw.width, draw.height);
        if ClipControl::new(registers).clips_xy {
            // A pixel is inside if its centre is.
            let corner = |side: f32| from_fn(|axis| (offset[axis] + side * scale[axis].abs() - 0.5).ceil() as i32);
            volume = volume.intersection(between(corner(-1.0), corner(1.0)));
        }
        let scissor = scissors(registers, index).chain(draw.rectangle).fold(volume, Rectangle::intersection);
        Self { scale, offset, depth_range, volume, scissor }
    }
}

fn signed_pair(value: u32, fields: [Field; 2]) -> [i32; 2] {
    fields.map(|field| (field.of(value) as i16).into())
}

/// The pixels from one corner up to another.
fn between(start: [i32; 2], end: [i32; 2]) -> Rectangle {
    let [[x, y], [right, bottom]] = [start, end].map(|corner| corner.map(|axis| axis.max(0) as u32));
    Rectangle::new(x, y, right.saturating_sub(x), bottom.saturating_sub(y))
}

/// The scissors that count in a viewport: those whose second corner is given.
fn scissors(registers: &Registers, viewport: u32) -> impl Iterator<Item = Rectangle> {
    use Register::*;
    let corners = |first: Register| Some([registers.get(first), registers.given(first.plus(1))?]);
    let screen = corners(PaScScreenScissorTl).map(|corners| {
        let [start, end] = corners.map(|corner| signed_pair(corner, [screen_scissor::X, screen_scissor::Y]));
        between(start, end)
    });
    let has_own = registers.given(PaScModeCntl0).is_none_or(|mode| sc_mode_cntl::VPORT_SCISSOR_ENABLE.is_set(mode));
    let own = has_own.then(|| PaScVportScissor0Tl.plus(2 * viewport));
    let in_window = [PaScWindowScissorTl, PaScGenericScissorTl].into_iter().chain(own).filter_map(corners);
    let in_window = in_window.map(|corners| {
        let [x, y] = if scissor::WINDOW_OFFSET_DISABLE.is_set(corners[0]) { [0, 0] } else { window_offset(registers) };
        let [start, end] = corners.map(|corner| [scissor::X.of(corner) as i32 + x, scissor::Y.of(corner) as i32 + y]);
        between(start, end)
    });
    screen.into_iter().chain(in_window)
}
