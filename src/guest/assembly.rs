//! What the registers say about a draw's indices and primitives.

use serde::{Deserialize, Serialize};

use super::registers::fields::{
    conservative_cntl, gs_out_prim_type, ib_reset_en, index_type, ls_hs_config, primitive_type, shader_stages_en,
    su_sc_mode_cntl,
};
use super::registers::{Register, Registers};
use super::tessellation::Tessellation;
use crate::error::{Error, Result};

/// The most control points of a patch.
const MAX_CONTROL_POINTS: u32 = 32;

/// How a run of vertices makes primitives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are Vulkan's")]
pub enum Topology {
    PointList,
    LineList,
    LineStrip,
    TriangleList,
    TriangleStrip,
    TriangleFan,
    LineListWithAdjacency,
    LineStripWithAdjacency,
    TriangleListWithAdjacency,
    TriangleStripWithAdjacency,
    /// Patches of this many control points.
    PatchList(u8),
}

impl Topology {
    /// The vertices of one primitive, with those that are only adjacent.
    pub fn vertices(self) -> u32 {
        match self {
            Self::PointList => 1,
            Self::LineList | Self::LineStrip => 2,
            Self::TriangleList | Self::TriangleStrip | Self::TriangleFan => 3,
            Self::LineListWithAdjacency | Self::LineStripWithAdjacency => 4,
            Self::TriangleListWithAdjacency | Self::TriangleStripWithAdjacency => 6,
            Self::PatchList(points) => points.into(),
        }
    }

    /// Its `VkPrimitiveTopology`.
    pub fn vulkan_topology(self) -> u32 {
        match self {
            Self::PointList => 0,
            Self::LineList => 1,
            Self::LineStrip => 2,
            Self::TriangleList => 3,
            Self::TriangleStrip => 4,
            Self::TriangleFan => 5,
            Self::LineListWithAdjacency => 6,
            Self::LineStripWithAdjacency => 7,
            Self::TriangleListWithAdjacency => 8,
            Self::TriangleStripWithAdjacency => 9,
            Self::PatchList(_) => 10,
        }
    }

    pub(crate) fn has_adjacency(self) -> bool {
        use Topology::*;
        matches!(
            self,
            LineListWithAdjacency | LineStripWithAdjacency | TriangleListWithAdjacency | TriangleStripWithAdjacency
        )
    }

    /// Whether no two primitives have a vertex in common.
    pub(crate) fn is_list(self) -> bool {
        use Topology::*;
        !matches!(self, LineStrip | TriangleStrip | TriangleFan | LineStripWithAdjacency | TriangleStripWithAdjacency)
    }
}

/// What the rasterizer is given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PrimitiveKind {
    /// One vertex each.
    Points,
    /// Two vertices each.
    Lines,
    /// Three vertices each.
    Triangles,
    /// Three vertices each. The fourth corner lies opposite the one with the right angle, in position and in every
    /// parameter.
    Rectangles,
}

impl PrimitiveKind {
    /// The vertices of one primitive.
    pub fn vertices(self) -> u32 {
        match self {
            Self::Points => 1,
            Self::Lines => 2,
            Self::Triangles | Self::Rectangles => 3,
        }
    }
}

/// The primitives of a draw, from those that are assembled to those that are rasterized.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PrimitiveFlow {
    pub topology: Topology,
    /// The vertices of an assembled primitive that a shader is run for. Only a geometry shader sees adjacent ones.
    pub assembled_vertices: u32,
    pub tessellation: Option<Tessellation>,
    pub drawn: PrimitiveKind,
    /// Whether a primitive whose corners are all in one place draws nothing.
    pub needs_area: bool,
}

impl PrimitiveFlow {
    pub fn new(registers: &Registers) -> Result<Self> {
        let stages = registers.get(Register::VgtShaderStagesEn);
        let has_hull = shader_stages_en::HS_EN.is_set(stages);
        let has_geometry = shader_stages_en::GS_EN.is_set(stages);
        let (topology, is_rectangles) = topology(registers)?;
        if has_hull != matches!(topology, Topology::PatchList(_)) {
            return Err(refusal(
                Register::VgtPrimitiveType,
                "PRIM_TYPE: it must be 9, for patches, exactly if HS_EN is set",
            ));
        }
        let hides_adjacent = topology.has_adjacency() && !has_geometry;
        let assembled_vertices = if hides_adjacent { topology.vertices() / 2 } else { topology.vertices() };
        let tessellation = has_hull.then(|| Tessellation::new(registers)).transpose()?;
        let given = match (tessellation, assembled_vertices) {
            (Some(tessellation), _) => tessellation.primitives,
            (None, 1) => PrimitiveKind::Points,
            (None, 2 | 4) => PrimitiveKind::Lines,
            (None, _) if is_rectangles => PrimitiveKind::Rectangles,
            (None, _) => PrimitiveKind::Triangles,
        };
        // Without a geometry shader, the register can only tell triangles from rectangles.
        let has_topology = primitive_type::PRIM_TYPE.is_set(registers.get(Register::VgtPrimitiveType));
        let drawn = match output_kind(registers)? {
            Some(kind) if has_topology && (has_geometry || kind.vertices() == given.vertices()) => kind,
            _ => given,
        };
        let is_outlined = su_sc_mode_cntl::POLY_MODE.is_set(registers.get(Register::PaSuScModeCntl));
        let conservative = registers.get(Register::PaScConservativeRasterizationCntl);
        let needs_area =
            drawn.vertices() == 3 && !is_outlined && !conservative_cntl::OVER_RAST_ENABLE.is_set(conservative);
        Ok(Self { topology, assembled_vertices, tessellation, drawn, needs_area })
    }

    /// The vertices of a primitive that the last shader before the rasterizer is given.
    pub fn input_vertices(&self) -> u32 {
        self.tessellation.map_or(self.assembled_vertices, |tessellation| tessellation.primitives.vertices())
    }
}

pub(super) fn refusal(register: Register, reason: &'static str) -> Error {
    Error::Register { register: register.name(), reason }
}

/// The topology, and whether its triangles stand for rectangles.
fn topology(registers: &Registers) -> Result<(Topology, bool)> {
    let number = primitive_type::PRIM_TYPE.of(registers.checked(Register::VgtPrimitiveType)?);
    let topology = match number {
        1 => Topology::PointList,
        2 => Topology::LineList,
        3 => Topology::LineStrip,
        0 | 4 | 7 | 17 => Topology::TriangleList,
        5 => Topology::TriangleFan,
        6 => Topology::TriangleStrip,
        9 => Topology::PatchList(control_points(registers)?[0] as u8),
        10 => Topology::LineListWithAdjacency,
        11 => Topology::LineStripWithAdjacency,
        12 => Topology::TriangleListWithAdjacency,
        13 => Topology::TriangleStripWithAdjacency,
        _ => {
            return Err(refusal(
                Register::VgtPrimitiveType,
                "PRIM_TYPE: only the topologies 1 to 7, 9 to 13 and 17 are drawn",
            ));
        }
    };
    Ok((topology, matches!(number, 7 | 17)))
}

/// A patch's input and output control points.
pub(super) fn control_points(registers: &Registers) -> Result<[u32; 2]> {
    let config = registers.checked(Register::VgtLsHsConfig)?;
    let points = [ls_hs_config::HS_NUM_INPUT_CP.of(config), ls_hs_config::HS_NUM_OUTPUT_CP.of(config)];
    if points.iter().all(|count| (1..=MAX_CONTROL_POINTS).contains(count)) {
        return Ok(points);
    }
    Err(refusal(Register::VgtLsHsConfig, "HS_NUM_INPUT_CP and HS_NUM_OUTPUT_CP must be from 1 to 32"))
}

/// What an NGG shader draws, if its register is given.
fn output_kind(registers: &Registers) -> Result<Option<PrimitiveKind>> {
    let is_ngg = shader_stages_en::PRIMGEN_EN.is_set(registers.get(Register::VgtShaderStagesEn));
    if !is_ngg || !registers.is_set(Register::VgtGsOutPrimType) {
        return Ok(None);
    }
    Ok(Some(match gs_out_prim_type::OUTPRIM_TYPE.of(registers.checked(Register::VgtGsOutPrimType)?) {
        0 => PrimitiveKind::Points,
        1 => PrimitiveKind::Lines,
        2 => PrimitiveKind::Triangles,
        3 | 4 => PrimitiveKind::Rectangles,
        _ => return Err(refusal(Register::VgtGsOutPrimType, "OUTPRIM_TYPE: it is above 4")),
    }))
}

/// How a draw's indices are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct IndexFormat {
    /// The bytes in one: 1, 2 or 4.
    pub bytes: u32,
    /// The index that starts the topology again, if one does.
    pub restart: Option<u32>,
}

impl IndexFormat {
    pub(crate) fn new(registers: &Registers) -> Result<Self> {
        let bytes = match index_type::INDEX_TYPE.of(registers.checked(Register::VgtIndexType)?) {
            0 => 2,
            1 => 4,
            2 => 1,
            _ => return Err(refusal(Register::VgtIndexType, "INDEX_TYPE: it is 3")),
        };
        let mut this = Self { bytes, restart: None };
        let enables = registers.checked(Register::VgtMultiPrimIbResetEn)?;
        let index = registers.get(Register::VgtMultiPrimIbResetIndx);
        let can_match = index <= this.largest() || !ib_reset_en::MATCH_ALL_BITS.is_set(enables);
        if ib_reset_en::RESET_EN.is_set(enables) && can_match {
            this.restart = Some(index & this.largest());
        }
        Ok(this)
    }

    pub(crate) fn largest(self) -> u32 {
        u32::MAX >> (32 - 8 * self.bytes)
    }
}

/// The state of primitive assembly: all that the registers say about a draw beside its shaders.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Assembly {
    pub(crate) flow: PrimitiveFlow,
    pub(crate) indices: Option<IndexFormat>,
    /// The guest address of the factor ring.
    pub(crate) factor_ring: u64,
}

impl Assembly {
    /// Reads it for draws with indices, or for those without.
    ///
    /// # Errors
    /// If a register has a value with no meaning, or two contradict each other.
    pub fn new(registers: &Registers, is_indexed: bool) -> Result<Self> {
        let flow = PrimitiveFlow::new(registers)?;
        let ring = [Register::VgtTfMemoryBase, Register::VgtTfMemoryBaseHi];
        Ok(Self {
            flow,
            indices: is_indexed.then(|| IndexFormat::new(registers)).transpose()?,
            factor_ring: if flow.tessellation.is_some() { registers.base_address(ring) } else { 0 },
        })
    }

    /// Refuses a hull shader without patches, and patches without one.
    pub(crate) fn check_hull(&self, has_hull: bool) -> Result<()> {
        if has_hull == self.flow.tessellation.is_some() {
            return Ok(());
        }
        Err(Error::Usage { cause: "a draw has a hull shader exactly if it is one of patches".into() })
    }

    /// How the draw's vertices make primitives. A list of rectangles is one of triangles.
    pub fn topology(&self) -> Topology {
        self.flow.topology
    }

    /// How the indices are stored, if there are any.
    pub fn indices(&self) -> Option<IndexFormat> {
        self.indices
    }

    /// What reaches the rasterizer.
    pub fn drawn(&self) -> PrimitiveKind {
        self.flow.drawn
    }
}

/// The counts of one draw. A mesh dispatch is a draw of one point for each group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct DrawCall {
    /// The vertices or indices in each instance, restarts included.
    pub vertices: u32,
    /// The number of instances.
    pub instances: u32,
    /// The guest address of the first index, if the draw has indices.
    pub index_address: u64,
    /// For an [indirect](crate::DrawOptions::indirect) draw, the guest address of its dwords: the count of vertices or
    /// indices, the count of instances, and with indices how many to skip. The two counts here are then bounds, past which
    /// nothing is drawn. The base vertex and the base instance follow, and are read for a shader that has
    /// [`DrawSgprs`](crate::DrawSgprs).
    pub arguments_address: u64,
}

impl DrawCall {
    /// A draw whose indices, if it has any, are at address 0.
    pub fn new(vertices: u32, instances: u32) -> Self {
        Self { vertices, instances, index_address: 0, arguments_address: 0 }
    }
}
