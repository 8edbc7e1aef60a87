//! What the passes of one draw on Vulkan have agreed on: the words that each is pushed, and their temporary memory.
//!
//! | From | Holds | Written by |
//! |---|---|---|
//! | 0 | The draw's counts, and the commands of the hull pass and of a plain draw | The setup pass |
//! | `HULL_SLOTS` | For each hull group: its off-chip buffer, its factors, and where its primitives start | The hull and counting passes |
//! | `DrawWord::ListOffset` | The vertex indices of each primitive, if the draw has restarts | The setup pass |
//! | `DrawWord::RoundsOffset` | The commands of each round | The setup or the counting pass |
//! | `DrawWord::ExportsOffset` | What each group of one round exports | The NGG shader's compute pass |
//!
//! A *round* is as many NGG groups as one command starts. Each round uses the memory for exports again.

use serde::{Deserialize, Serialize};

use crate::guest::assembly::{IndexFormat, PrimitiveFlow, PrimitiveKind};
use crate::guest::draw_sgprs::ParameterSource;
use crate::guest::group::GroupShape;
use crate::ir::stage::{StageInput, StageOutput};

/// A dword that is pushed with each command of a draw.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DrawWord {
    /// The draw's two counts. For an indirect draw they are the most that it may have.
    Vertices,
    Instances,
    /// The number of the round's first group.
    FirstGroup,
    /// How far into their bindings the indices and the indirect arguments start, in bytes.
    IndexSkew,
    ArgumentsSkew,
    ListOffset,
    RoundsOffset,
    Rounds,
    ExportsOffset,
}

impl DrawWord {
    pub const COUNT: usize = Self::ExportsOffset as usize + 1;
}

/// The setup pass's results: the primitives of one instance, the instances, and where the first index is.
pub const PRIMITIVES: u32 = 0;
pub const INSTANCES: u32 = 4;
pub const FIRST_INDEX: u32 = 8;
/// Its `VkDispatchIndirectCommand` for the hull pass, and the command that draws in the plain way.
pub const HULL_COMMAND: u32 = 16;
pub const PLAIN_COMMAND: u32 = 32;

pub const HULL_SLOTS: u32 = 64;

/// The largest buffer that `VGT_HS_OFFCHIP_PARAM` can ask for. It is the first part of a hull group's slot.
pub const OFFCHIP_BYTES: u32 = 32 << 10;

/// A round has a command that starts groups, and `ROUND_DRAW` bytes later one that draws their exports.
pub const ROUND_BYTES: u32 = 32;
pub const ROUND_DRAW: u32 = 16;

/// Every host can start this many groups along x.
pub const MAX_GROUPS_AT_ONCE: u32 = 65_535;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DrawLayout {
    pub flow: PrimitiveFlow,
    pub indices: Option<IndexFormat>,
    pub is_indirect: bool,
    /// Whether a shader takes its bases from the indirect arguments.
    pub has_bases: bool,
    pub hull: Option<HullSlot>,
    /// The control points of a patch for the host's tessellator. Nothing reads them.
    pub host_points: u8,
    /// The groups of the last shader, unless it is drawn as a plain one.
    pub last: Option<GroupShape>,
    /// What they write to memory, if they run in a compute pass.
    pub exports: Option<Exports>,
    pub groups_per_round: u32,
}

impl DrawLayout {
    /// The dword of the indirect arguments that has the base vertex. The base instance follows it.
    pub fn first_base(&self) -> u32 {
        if self.indices.is_some() { 3 } else { 2 }
    }

    /// How many bytes of indirect arguments are read.
    pub fn argument_bytes(&self) -> u32 {
        match (self.is_indirect, self.has_bases) {
            (false, _) => 0,
            (true, false) => 12,
            (true, true) => 4 * (self.first_base() + 2),
        }
    }

    pub fn parameter_source(&self) -> ParameterSource {
        match (self.has_bases, self.first_groups()) {
            (false, _) => ParameterSource::Launch,
            (true, None) => ParameterSource::HostBases,
            (true, Some(_)) => ParameterSource::Arguments { first_base: self.first_base() },
        }
    }

    /// Whether the setup pass assembles the primitives. After a restart, a primitive's place depends on all indices
    /// before it.
    pub fn has_list(&self) -> bool {
        self.indices.is_some_and(|format| format.restart.is_some()) && self.first_groups().is_some()
    }

    /// Whether only the device knows how many primitives are assembled.
    pub fn has_setup(&self) -> bool {
        self.is_indirect || self.has_list()
    }

    /// Whether the tessellator runs in the last shader's prologue, so that a pass has to count its primitives.
    pub fn has_counting(&self) -> bool {
        self.hull.is_some() && self.last.is_some()
    }

    /// The groups that take the assembled primitives, unless the host assembles those itself.
    pub fn first_groups(&self) -> Option<GroupShape> {
        self.hull.map(|slot| slot.shape).or(self.last)
    }

    /// The vertices that the generated vertex shader is run for, for each primitive.
    pub fn pulled_corners(&self) -> u32 {
        if self.flow.drawn == PrimitiveKind::Rectangles { 6 } else { self.flow.drawn.vertices() }
    }

    /// The same for each group.
    pub fn pulled_vertices(&self) -> u32 {
        self.last.map_or(0, |shape| shape.most_primitives()) * self.pulled_corners()
    }
}

/// The memory of one hull group. Its methods give byte offsets into that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct HullSlot {
    pub shape: GroupShape,
    /// The bytes of one patch's factors.
    pub patch_bytes: u32,
}

impl HullSlot {
    pub fn factors(self) -> u32 {
        OFFCHIP_BYTES
    }

    pub fn factor_bytes(self) -> u32 {
        self.shape.primitives * self.patch_bytes
    }

    /// The id of its first patch.
    pub fn first_id(self) -> u32 {
        self.factors() + self.factor_bytes()
    }

    /// The number of the first NGG group that takes its primitives.
    pub fn first_group(self) -> u32 {
        self.first_id() + 4
    }

    /// For each patch and for the end, how many primitives the earlier patches have.
    pub fn starts(self) -> u32 {
        self.first_group() + 4
    }

    pub fn bytes(self) -> u32 {
        (self.starts() + 4 * (self.shape.primitives + 1)).next_multiple_of(64)
    }
}

/// The memory of one NGG group: for each output, a dword for each thread.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exports {
    /// Sorted.
    pub outputs: Vec<StageOutput>,
    pub threads: u32,
}

impl Exports {
    /// Where the dwords of one of its outputs start.
    pub fn offset(&self, output: StageOutput) -> u32 {
        4 * self.threads * self.outputs.partition_point(|&other| other < output) as u32
    }

    pub fn bytes(&self) -> u32 {
        4 * self.threads * self.outputs.len() as u32
    }
}

/// A set of components of parameters.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Components(u128);

impl Components {
    fn bit(parameter: u8, component: u8) -> u128 {
        1 << ((4 * u32::from(parameter) + u32::from(component)) % 128)
    }

    pub fn insert(&mut self, parameter: u8, component: u8) {
        self.0 |= Self::bit(parameter, component);
    }

    pub fn contains(self, parameter: u8, component: u8) -> bool {
        self.0 & Self::bit(parameter, component) != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// What a pixel shader reads.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PixelReads {
    /// The components for which more than the provoking vertex matters.
    pub smooth: Components,
}

impl PixelReads {
    pub fn new(inputs: &[StageInput]) -> Self {
        let mut smooth = Components::default();
        for input in inputs {
            if let StageInput::PerVertex { parameter, component, .. }
            | StageInput::Interpolated { parameter, component, .. } = *input
            {
                smooth.insert(parameter, component);
            }
        }
        Self { smooth }
    }
}
