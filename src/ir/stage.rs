//! What graphics shaders exchange with the fixed-function hardware: the attributes of `stage_input` and
//! `output`.
//!
//! Every input and output is one dword of one lane. An output that a lane never writes is 0.

use serde::{Deserialize, Serialize};

use super::attr::{AttrField, Input};
use super::{Builder, Function, Op, Sym, Type, Value};
use crate::guest::assembly::PrimitiveKind;
use crate::guest::group::GroupWord;
use crate::guest::tessellation::Tessellation;

/// Where in the pixel a value is interpolated, and how.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Interpolation {
    /// Perspective-correct, at the centre.
    Center,
    /// Perspective-correct, at a covered point.
    Centroid,
    /// Perspective-correct, at the sample.
    Sample,
    /// Linear on screen, at the centre.
    LinearCenter,
    /// Linear on screen, at a covered point.
    LinearCentroid,
    /// Linear on screen, at the sample.
    LinearSample,
}

impl Interpolation {
    pub(crate) const ALL: [Self; 6] =
        [Self::Center, Self::Centroid, Self::Sample, Self::LinearCenter, Self::LinearCentroid, Self::LinearSample];

    /// Whether it ignores perspective.
    pub fn is_linear(self) -> bool {
        self >= Self::LinearCenter
    }
}

/// What the dwords of a colour hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ColorType {
    /// f32.
    Float,
    /// u32.
    Uint,
    /// i32.
    Sint,
    /// Whatever the target holds: a 32-bit export does not say.
    Any,
    /// f32, for a target whose components are normalized integers of at most 8 bits. Only an embedder says this. With
    /// `host` floats it spares a module the guest's rounding to f16, which such a target hardly shows.
    Normalized8,
}

/// A dword that each vertex or pixel starts with. A `parameter` is a `param` export's number, and a Vulkan location.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum StageInput {
    /// 1 if the lane has a vertex or a covered pixel, and 0 in helper and idle lanes.
    Live,
    /// The vertex's index.
    VertexIndex,
    /// The instance's index.
    InstanceIndex,
    /// The f32 weight of the triangle's second (`component` 0) or third (1) vertex.
    Barycentric { interpolation: Interpolation, component: u8 },
    /// A parameter's bits at one of the triangle's three vertices.
    PerVertex { parameter: u8, component: u8, vertex: u8 },
    /// A parameter's bits at the provoking vertex.
    Flat { parameter: u8, component: u8 },
    /// An f32 parameter that the host interpolates. Only SPIR-V modules have these.
    Interpolated { parameter: u8, component: u8, interpolation: Interpolation },
    /// A component of Vulkan's `FragCoord`: x, y, depth and the reciprocal of clip w.
    FragCoord(u8),
    /// 1 on a front face, and otherwise 0.
    FrontFacing,
    /// The index of the sample that is being shaded.
    SampleIndex,
    /// One bit for each covered sample.
    SampleMask,
    /// The layer that is being drawn to.
    Layer,
    /// A component of the f32 position within a point.
    PointCoord(u8),
    /// A dword of a [vertex attribute](crate::VertexAttribute). Only SPIR-V modules have these.
    Attribute { location: u8, component: u8 },
    /// The id of the thread's primitive, or of the patch that it or the thread's output control point belongs to.
    PrimitiveId,
    /// The f32 u (0) or v (1) of a domain shader's vertex.
    TessCoord(u8),
    /// The place of that vertex's patch in its hull group.
    PatchInGroup,
    /// The id of that vertex's patch.
    PatchId,
}

/// A dword that each vertex or pixel ends with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum StageOutput {
    /// 1 if the pixel survives. A SPIR-V module has this output only if it may kill a pixel.
    Keep,
    /// A component of the f32 position in clip space.
    Position(u8),
    /// The f32 size of a point.
    PointSize,
    /// The layer to draw to.
    Layer,
    /// The viewport's index.
    Viewport,
    /// An f32 clip distance. They are numbered from 0 with no gaps.
    ClipDistance(u8),
    /// An f32 cull distance. They are numbered from 0 with no gaps.
    CullDistance(u8),
    /// Bits for the pixel shader.
    Parameter { parameter: u8, component: u8 },
    /// A colour, widened to 32 bits. With dual-source blending, target 1 is the second source.
    Color { target: u8, component: u8, ty: ColorType },
    /// The f32 depth.
    Depth,
    /// The stencil reference.
    Stencil,
    /// One bit for each sample to write.
    SampleMask,
    /// Bits for the pixel shader that belong to the thread's primitive, and not to its vertex.
    PrimitiveParameter { parameter: u8, component: u8 },
    /// The thread's primitive, as `exp prim` takes it.
    Primitive,
    /// In a group's first thread, how many vertices and primitives it exports, as `MSG_GS_ALLOC_REQ` takes them.
    Counts,
    /// An f32 level of tessellation: the outer ones from 0, and the inner ones from 4. Only a generated module has these.
    TessLevel(u8),
}

/// The way in which a pixel shader's exported depth may differ from the rasterizer's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DepthChange {
    /// In any way.
    #[default]
    Any,
    /// It is never greater.
    Less,
    /// It is never less.
    Greater,
}

/// What the registers ask of the hardware around a pixel shader.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PixelState {
    /// Depth and stencil are tested and written before the shader runs.
    pub early_tests: bool,
    /// `FragCoord` is the sample's position, so the shader runs once for each sample.
    pub at_sample: bool,
    /// What is promised about exported depth.
    pub depth_change: DepthChange,
}

/// The guest has this many parameters, and each has the location of its number.
pub const LOCATIONS: usize = 32;

/// What a pixel shader reads of each parameter where the shader before it exports nothing: `DEFAULT_VAL`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ParameterDefaults {
    /// A bit for each component that is 1 and not 0, and above those the same for the high f16.
    ones: [u8; LOCATIONS],
    /// A bit for each parameter whose dwords hold two f16.
    halves: u32,
}

impl ParameterDefaults {
    /// `high_is_one` is `None` for an f32.
    pub fn set(&mut self, parameter: u8, component: u8, is_one: bool, high_is_one: Option<bool>) {
        let ones = &mut self.ones[usize::from(parameter)];
        *ones &= !(0x11 << component);
        *ones |= (u8::from(is_one) | u8::from(high_is_one == Some(true)) << 4) << component;
        self.halves |= u32::from(high_is_one.is_some()) << parameter;
    }

    pub fn of(&self, parameter: u8, component: u8) -> u32 {
        const HALF_ONE: u32 = 0x3c00;
        let (parameter, component) = (usize::from(parameter) % LOCATIONS, component % 4);
        let [low, high] = [0, 4].map(|shift| u32::from(self.ones[parameter] >> (component + shift) & 1));
        if self.halves >> parameter & 1 != 0 { (low | high << 16) * HALF_ONE } else { low * 1f32.to_bits() }
    }

    pub fn are_zeros(&self) -> bool {
        *self == Self::default()
    }
}

/// Where the plan of a draw has put a function, if that is not the Vulkan stage of its own kind.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Placement {
    #[default]
    Own,
    Control(Tessellation),
    Evaluation(Tessellation),
    /// A mesh shader, with the size of its `Space::Exports`.
    Mesh {
        kind: PrimitiveKind,
        shared_bytes: u32,
    },
    /// A pixel shader behind one, with a bit for each location that belongs to a primitive.
    AfterMesh {
        per_primitive: u32,
    },
}

const INDEX: AttrField = AttrField::new("index", 8, 8, &[]);
const COMPONENT: AttrField = AttrField::new("component", 16, 8, &[]);
const VARIANT: AttrField = AttrField::new("variant", 24, 8, &[]);

#[rustfmt::skip]
const INPUT_NAMES: &[&str] = &[
    "live", "vertex_index", "instance_index", "barycentric", "per_vertex", "flat", "interpolated", "frag_coord",
    "front_facing", "sample_index", "sample_mask", "layer", "point_coord", "attribute", "primitive_id", "tess_coord",
    "patch_in_group", "patch_id",
];
#[rustfmt::skip]
const OUTPUT_NAMES: &[&str] = &[
    "keep", "position", "point_size", "layer", "viewport", "clip_distance", "cull_distance", "parameter", "color",
    "depth", "stencil", "sample_mask", "primitive_parameter", "primitive", "counts", "tess_level",
];

pub const INPUT_FIELDS: &[AttrField] = &[AttrField::new("input", 0, 8, INPUT_NAMES), INDEX, COMPONENT, VARIANT];
pub const OUTPUT_FIELDS: &[AttrField] = &[AttrField::new("output", 0, 8, OUTPUT_NAMES), INDEX, COMPONENT, VARIANT];

impl StageInput {
    pub(crate) fn ty(self) -> Type {
        if matches!(self, Self::Live | Self::FrontFacing) { Type::Bool } else { Type::B32 }
    }

    /// The parameter that it is read from, if any.
    pub(crate) fn parameter(self) -> Option<u8> {
        match self {
            Self::PerVertex { parameter, .. } | Self::Flat { parameter, .. } | Self::Interpolated { parameter, .. } => {
                Some(parameter)
            }
            _ => None,
        }
    }

    pub(crate) fn attr(self) -> u32 {
        u32::from_le_bytes(match self {
            Self::Live => [0; 4],
            Self::VertexIndex => [1, 0, 0, 0],
            Self::InstanceIndex => [2, 0, 0, 0],
            Self::Barycentric { interpolation, component } => [3, 0, component, interpolation as u8],
            Self::PerVertex { parameter, component, vertex } => [4, parameter, component, vertex],
            Self::Flat { parameter, component } => [5, parameter, component, 0],
            Self::Interpolated { parameter, component, interpolation } => {
                [6, parameter, component, interpolation as u8]
            }
            Self::FragCoord(component) => [7, 0, component, 0],
            Self::FrontFacing => [8, 0, 0, 0],
            Self::SampleIndex => [9, 0, 0, 0],
            Self::SampleMask => [10, 0, 0, 0],
            Self::Layer => [11, 0, 0, 0],
            Self::PointCoord(component) => [12, 0, component, 0],
            Self::Attribute { location, component } => [13, location, component, 0],
            Self::PrimitiveId => [14, 0, 0, 0],
            Self::TessCoord(component) => [15, 0, component, 0],
            Self::PatchInGroup => [16, 0, 0, 0],
            Self::PatchId => [17, 0, 0, 0],
        })
    }

    pub(crate) fn from_attr(attr: u32) -> Self {
        let [kind, parameter, component, variant] = attr.to_le_bytes();
        let interpolation = Interpolation::ALL[usize::from(variant) % Interpolation::ALL.len()];
        match kind {
            0 => Self::Live,
            1 => Self::VertexIndex,
            2 => Self::InstanceIndex,
            3 => Self::Barycentric { interpolation, component },
            4 => Self::PerVertex { parameter, component, vertex: variant },
            5 => Self::Flat { parameter, component },
            6 => Self::Interpolated { parameter, component, interpolation },
            7 => Self::FragCoord(component),
            8 => Self::FrontFacing,
            9 => Self::SampleIndex,
            10 => Self::SampleMask,
            11 => Self::Layer,
            12 => Self::PointCoord(component),
            13 => Self::Attribute { location: parameter, component },
            14 => Self::PrimitiveId,
            15 => Self::TessCoord(component),
            16 => Self::PatchInGroup,
            _ => Self::PatchId,
        }
    }
}

impl StageOutput {
    pub(crate) fn attr(self) -> u32 {
        u32::from_le_bytes(match self {
            Self::Keep => [0; 4],
            Self::Position(component) => [1, 0, component, 0],
            Self::PointSize => [2, 0, 0, 0],
            Self::Layer => [3, 0, 0, 0],
            Self::Viewport => [4, 0, 0, 0],
            Self::ClipDistance(index) => [5, index, 0, 0],
            Self::CullDistance(index) => [6, index, 0, 0],
            Self::Parameter { parameter, component } => [7, parameter, component, 0],
            Self::Color { target, component, ty } => [8, target, component, ty as u8],
            Self::Depth => [9, 0, 0, 0],
            Self::Stencil => [10, 0, 0, 0],
            Self::SampleMask => [11, 0, 0, 0],
            Self::PrimitiveParameter { parameter, component } => [12, parameter, component, 0],
            Self::Primitive => [13, 0, 0, 0],
            Self::Counts => [14, 0, 0, 0],
            Self::TessLevel(index) => [15, index, 0, 0],
        })
    }

    pub(crate) fn from_attr(attr: u32) -> Self {
        let [kind, index, component, variant] = attr.to_le_bytes();
        let ty = [ColorType::Float, ColorType::Uint, ColorType::Sint, ColorType::Any][usize::from(variant & 3)];
        match kind {
            0 => Self::Keep,
            1 => Self::Position(component),
            2 => Self::PointSize,
            3 => Self::Layer,
            4 => Self::Viewport,
            5 => Self::ClipDistance(index),
            6 => Self::CullDistance(index),
            7 => Self::Parameter { parameter: index, component },
            8 => Self::Color { target: index, component, ty },
            9 => Self::Depth,
            10 => Self::Stencil,
            11 => Self::SampleMask,
            12 => Self::PrimitiveParameter { parameter: index, component },
            13 => Self::Primitive,
            14 => Self::Counts,
            _ => Self::TessLevel(index),
        }
    }
}

impl Function {
    /// The input that a value is, if it is a `stage_input`.
    #[inline]
    pub fn stage_input(&self, value: Value) -> Option<StageInput> {
        (self.op(value) == Op::StageInput).then(|| StageInput::from_attr(self.attr(value)))
    }

    /// The output that an instruction writes, if it is an `output`.
    #[inline]
    pub fn stage_output(&self, value: Value) -> Option<StageOutput> {
        (self.op(value) == Op::Output).then(|| StageOutput::from_attr(self.attr(value)))
    }

    /// Whether it is the mask of the lanes that were launched with work. There is always one.
    pub fn is_launch_mask(&self, value: Value) -> bool {
        self.stage_input(value) == Some(StageInput::Live)
            || (self.op(value) == Op::Input && self.attr(value) == Input::HasThread.attr(0))
    }
}

impl Builder {
    pub fn stage_input(&self, input: StageInput) -> Sym<'_> {
        self.push(Op::StageInput, input.ty(), input.attr(), &[])
    }

    pub fn group_word(&self, word: GroupWord) -> Sym<'_> {
        self.input(Input::GroupWord, word as u32)
    }

    pub fn output(&self, output: StageOutput, mask: Sym<'_>, value: Sym<'_>) {
        self.push(Op::Output, Type::Void, output.attr(), &[mask.value, value.value]);
    }
}
