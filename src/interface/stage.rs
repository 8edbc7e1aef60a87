//! The host's stage for a shader, and the list of the shader's inputs and outputs.

use serde::{Deserialize, Serialize};

use super::profile::{FloatMode, Profile};
use crate::guest::target::Launching;
use crate::ir::attr::{Access, Space};
use crate::ir::stage::{ColorType, LOCATIONS, ParameterDefaults, PixelState, Placement, StageInput, StageOutput};
use crate::ir::{Class, Function, Info, Op};

/// The inputs and outputs of a graphics shader. A compute shader has none.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Interface {
    /// What it reads, sorted. [`StageInput::Live`] is always the first.
    pub inputs: Vec<StageInput>,
    /// What it may write, sorted.
    pub outputs: Vec<StageOutput>,
    /// Whether it may write to memory, so that running it matters even for a hidden pixel.
    pub writes_memory: bool,
    /// The state around a pixel shader.
    pub pixel: PixelState,
    #[serde(default, skip_serializing_if = "ParameterDefaults::are_zeros")]
    defaults: ParameterDefaults,
    /// A pixel shader for the CPU is known never to kill.
    #[serde(skip)]
    pub(crate) keeps_every_pixel: bool,
}

impl Interface {
    pub(crate) fn of(function: &Function) -> Self {
        let mut this = Self { pixel: function.info.pixel, defaults: function.info.defaults, ..Self::default() };
        if function.info.launching() == Launching::InWorkgroup && function.info.group.is_none() {
            return this;
        }
        this.inputs.push(StageInput::Live);
        if function.info.launching() == Launching::InQuads {
            this.outputs.push(StageOutput::Keep);
        }
        for value in function.values() {
            let attr = function.attr(value);
            match function.op(value) {
                Op::StageInput => this.inputs.push(StageInput::from_attr(attr)),
                Op::Output => this.outputs.push(StageOutput::from_attr(attr)),
                Op::Store if Access::from_attr(attr).space.is_private() => {}
                Op::WaveSync | Op::Barrier | Op::Reconvene | Op::Demote | Op::Terminate => {}
                Op::Store | Op::Atomic if matches!(Access::from_attr(attr).space, Space::Lds | Space::Exports) => {}
                op => this.writes_memory |= op.class() == Class::Effect,
            }
        }
        this.inputs.sort_unstable();
        this.inputs.dedup();
        this.outputs.sort_unstable();
        this.outputs.dedup();
        this
    }

    /// The bits that a pixel shader has to be given for a parameter's component that the shader before it never exports.
    pub fn default_of(&self, parameter: u8, component: u8) -> u32 {
        self.defaults.of(parameter, component)
    }

    /// The outputs of a vertex, and the parameters of a primitive. They are the first two runs of `outputs`.
    pub(crate) fn exported(&self) -> (&[StageOutput], &[StageOutput]) {
        let start = self.outputs.partition_point(|&output| output <= StageOutput::SampleMask);
        let end = self.outputs.partition_point(|&output| output < StageOutput::Primitive);
        (&self.outputs[..start], &self.outputs[start..end])
    }
}

/// A parameter that a pixel module reads at a second location, since one location is flat or interpolated as a whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ParameterCopy {
    /// The location that the module reads.
    pub location: u8,
    /// The `param` export that has to be written there.
    pub parameter: u8,
}

/// What a pixel module reads at each location.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct PixelInputs {
    /// The parameter that it expects there, and a bit for each component that it reads.
    parameters: [u8; LOCATIONS],
    components: [u8; LOCATIONS],
    pub defaults: ParameterDefaults,
}

impl PixelInputs {
    pub fn new(interface: &Interface, copies: &[ParameterCopy]) -> Self {
        let mut parameters = std::array::from_fn(|location| location as u8);
        for copy in copies {
            parameters[usize::from(copy.location) % LOCATIONS] = copy.parameter % LOCATIONS as u8;
        }
        let mut components = [0; LOCATIONS];
        for input in &interface.inputs {
            if let StageInput::PerVertex { parameter, component, .. }
            | StageInput::Flat { parameter, component }
            | StageInput::Interpolated { parameter, component, .. } = *input
            {
                components[usize::from(parameter) % LOCATIONS] |= 1 << (component % 4);
            }
        }
        Self { parameters, components, defaults: interface.defaults }
    }

    /// The locations at which it reads a parameter's component.
    pub fn locations_of(&self, parameter: u8, component: u8) -> impl Iterator<Item = u8> {
        let is_read = move |at: usize| self.parameters[at] == parameter && self.components[at] >> component & 1 != 0;
        (0..LOCATIONS as u8).filter(move |&location| is_read(location.into()))
    }

    /// The location, the parameter and the component of all that it reads.
    pub fn iter(&self) -> impl Iterator<Item = (u8, u8, u8)> {
        (0..).zip(self.parameters).zip(self.components).flat_map(|((location, parameter), read)| {
            (0..4).filter(move |component| read >> component & 1 != 0).map(move |it| (location, parameter, it))
        })
    }
}

/// What a module is fitted to: its host, its targets and the other stage of its draw.
#[derive(Debug, Clone, Copy)]
pub struct Surroundings {
    pub profile: Profile,
    pub float_mode: FloatMode,
    pub color_types: [ColorType; 8],
    pub dual_source: bool,
    /// Whether a pixel shader may ask for [`ParameterCopy`]s.
    pub copies_parameters: bool,
    pub pixel_inputs: Option<PixelInputs>,
}

impl Surroundings {
    /// What the embedder says of the target that a colour output goes to.
    pub fn color_type(&self, target: u8) -> ColorType {
        self.color_types[if self.dual_source { 0 } else { usize::from(target) }]
    }
}

/// The Vulkan stage that a module runs in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are SPIR-V's")]
pub enum ExecutionModel {
    Compute,
    Vertex,
    TessellationControl,
    TessellationEvaluation,
    Mesh,
    Fragment,
}

impl ExecutionModel {
    /// Its `VkShaderStageFlagBits`.
    pub fn vulkan_stage(self) -> u32 {
        match self {
            Self::Vertex => 0x1,
            Self::TessellationControl => 0x2,
            Self::TessellationEvaluation => 0x4,
            Self::Fragment => 0x10,
            Self::Compute => 0x20,
            Self::Mesh => 0x80,
        }
    }

    pub(crate) fn of(info: &Info) -> Self {
        match (info.placement, info.launching()) {
            (Placement::Control(_), _) => Self::TessellationControl,
            (Placement::Evaluation(_), _) => Self::TessellationEvaluation,
            (Placement::Mesh { .. }, _) => Self::Mesh,
            (_, Launching::InWorkgroup) => Self::Compute,
            (_, Launching::Alone) => Self::Vertex,
            (_, Launching::InQuads) => Self::Fragment,
        }
    }
}
