//! Vertex and pixel shaders: their input and output variables, kills and derivatives.
//!
//! Parameter `n` is a `vec4` at location `n`, and colour target `n` is at location `n`. A pixel that `discards` has not
//! stopped earlier is killed at the end.

mod geometry;

use std::cell::RefCell;

use rspirv::spirv::{BuiltIn, Capability, Decoration, ExecutionMode, GlslStd450Op as Glsl, Op as Spv, StorageClass};

use super::emitter::SpirvEmitter;
use super::value::{Val, ValKind};
use super::writer::{Id, ModuleWriter};
use super::{Feature, Note, SpirvOptions};
use crate::error::Result;
use crate::guest::draw_sgprs::DrawParameter;
use crate::guest::target::Launching;
use crate::interface::stage::{ExecutionModel, Interface};
use crate::ir::attr::Axis;
use crate::ir::stage::{ColorType, DepthChange, Interpolation, Placement, StageInput, StageOutput};
use crate::ir::{Function, Op, Value, Word};

/// Names an interface variable.
#[derive(Clone, Copy, PartialEq)]
enum VariableAddress {
    BuiltIn(BuiltIn),
    Location(u8),
}

/// A variable's type, around its scalars.
#[derive(Clone, Copy)]
enum VariableShape {
    Scalar,
    Vector(u32),
    Array(u32),
    /// A `vec4` for each of three vertices.
    PerVertex,
}

/// The interface of the shader that is being written.
pub struct Variables {
    pub model: ExecutionModel,
    pub interface: Interface,
    declared: RefCell<Vec<(StorageClass, VariableAddress, Id)>>,
    /// The local variable that says whether the pixel has been kept, if it may be killed.
    kept: Option<Id>,
    mesh: geometry::MeshVariables,
}

impl Variables {
    /// Declares the execution modes.
    pub fn new(writer: &ModuleWriter, function: &Function, options: &SpirvOptions) -> Result<Self> {
        let model = ExecutionModel::of(&function.info);
        let kills = model == ExecutionModel::Fragment && !function.info.keeps_every_pixel;
        let mut interface = Interface::of(function);
        interface.outputs.retain(|&output| kills || output != StageOutput::Keep);
        for output in &mut interface.outputs {
            if let StageOutput::Color { target, ty, .. } = output {
                *ty = color_type(options, *target, *ty);
            }
        }
        if model == ExecutionModel::Fragment {
            declare_modes(writer, &interface);
        }
        let mesh = geometry::declare(writer, &function.info, &interface)?;
        if interface.writes_memory {
            allow_stores(writer, model);
        }
        if function.info.partial_wave {
            writer.note(Note::PartialWave);
        }
        if interface.inputs.iter().any(|input| input.parameter().is_some()) {
            writer.note(Note::Interpolation);
        }
        let kept = if kills { Some(writer.local(ValKind::Bool)) } else { None };
        Ok(Self { model, interface, declared: RefCell::default(), kept, mesh })
    }
}

/// Asks for the feature that lets this stage write to memory.
pub fn allow_stores(writer: &ModuleWriter, model: ExecutionModel) {
    match model {
        ExecutionModel::Compute => {}
        ExecutionModel::Vertex
        | ExecutionModel::TessellationControl
        | ExecutionModel::TessellationEvaluation
        | ExecutionModel::Mesh => writer.feature(Feature::VertexStores),
        ExecutionModel::Fragment => writer.feature(Feature::FragmentStores),
    }
}

fn declare_modes(writer: &ModuleWriter, interface: &Interface) {
    let writes = |output| interface.outputs.contains(&output);
    let modes = [
        (true, ExecutionMode::OriginUpperLeft),
        (interface.pixel.early_tests, ExecutionMode::EarlyFragmentTests),
        (writes(StageOutput::Depth), ExecutionMode::DepthReplacing),
        (writes(StageOutput::Depth) && interface.pixel.depth_change == DepthChange::Less, ExecutionMode::DepthLess),
        (
            writes(StageOutput::Depth) && interface.pixel.depth_change == DepthChange::Greater,
            ExecutionMode::DepthGreater,
        ),
        (writes(StageOutput::Stencil), ExecutionMode::StencilRefReplacingEXT),
    ];
    for (applies, mode) in modes {
        if applies {
            writer.execution_mode(mode, &[]);
        }
    }
}

/// What a target holds: what the embedder says, or else what the export's format does, or else floats.
fn color_type(options: &SpirvOptions, target: u8, exported: ColorType) -> ColorType {
    match (options.surroundings().color_type(target), exported) {
        (ColorType::Normalized8, _) | (ColorType::Any, ColorType::Any) => ColorType::Float,
        (ColorType::Any, ty) | (ty, _) => ty,
    }
}

/// Asks for what a built-in needs.
fn enable(writer: &ModuleWriter, built_in: BuiltIn) {
    let (capability, feature, extension) = match built_in {
        BuiltIn::ClipDistance => (Capability::ClipDistance, Feature::ClipDistance, None),
        BuiltIn::CullDistance => (Capability::CullDistance, Feature::CullDistance, None),
        BuiltIn::Layer => (Capability::ShaderLayer, Feature::Layer, None),
        BuiltIn::ViewportIndex => (Capability::ShaderViewportIndex, Feature::ViewportIndex, None),
        BuiltIn::PrimitiveId => (Capability::Tessellation, Feature::Tessellation, None),
        BuiltIn::BaseVertex | BuiltIn::BaseInstance | BuiltIn::DrawIndex => {
            (Capability::DrawParameters, Feature::DrawParameters, None)
        }
        BuiltIn::SampleId => (Capability::SampleRateShading, Feature::SampleShading, None),
        BuiltIn::FragStencilRefEXT => {
            (Capability::StencilExportEXT, Feature::StencilExport, Some("SPV_EXT_shader_stencil_export"))
        }
        BuiltIn::BaryCoordKHR | BuiltIn::BaryCoordNoPerspKHR => {
            (Capability::FragmentBarycentricKHR, Feature::Barycentrics, Some("SPV_KHR_fragment_shader_barycentric"))
        }
        BuiltIn::SubgroupLocalInvocationId => return writer.capability(Capability::GroupNonUniform),
        _ => return,
    };
    writer.require(capability, feature);
    if let Some(extension) = extension {
        writer.extension(extension);
    }
}

impl<'w> SpirvEmitter<'w> {
    /// The variable at a place. `decorate` is called if it is new.
    fn variable(
        &self,
        class: StorageClass,
        place: VariableAddress,
        scalar: Id,
        shape: VariableShape,
        decorate: impl FnOnce(Id),
    ) -> Id {
        let writer = self.writer;
        let known = self.stage.declared.borrow().iter().find(|other| (other.0, other.1) == (class, place)).copied();
        if let Some((.., variable)) = known {
            return variable;
        }
        let vector = |count| writer.intern(Spv::TypeVector, &[scalar, count]);
        let array = |element, count| writer.intern(Spv::TypeArray, &[element, writer.uint(count).id()]);
        let ty = match shape {
            VariableShape::Scalar => scalar,
            VariableShape::Vector(count) => vector(count),
            VariableShape::Array(count) => array(scalar, count),
            VariableShape::PerVertex => array(vector(4), 3),
        };
        let variable =
            writer.global(class, self.stage.mesh.length(class, place).map_or(ty, |length| array(ty, length)));
        self.stage.mesh.decorate(writer, class, place, variable);
        match place {
            VariableAddress::BuiltIn(built_in) => {
                enable(writer, built_in);
                writer.decorate(variable, Decoration::BuiltIn, &[built_in as u32]);
            }
            // Both sources of a dual-source blend are at location 0.
            VariableAddress::Location(index) if class == StorageClass::Output && self.is_dual_source() => {
                writer.feature(Feature::DualSource);
                writer.decorate(variable, Decoration::Location, &[0]);
                writer.decorate(variable, Decoration::Index, &[index.into()]);
            }
            VariableAddress::Location(location) => writer.decorate(variable, Decoration::Location, &[location.into()]),
        }
        decorate(variable);
        self.stage.declared.borrow_mut().push((class, place, variable));
        variable
    }

    fn is_dual_source(&self) -> bool {
        self.options.dual_source && self.stage.model == ExecutionModel::Fragment
    }

    /// A pointer to one scalar of a variable.
    fn element(&self, class: StorageClass, variable: Id, scalar: Id, indices: impl IntoIterator<Item = Val<'w>>) -> Id {
        let operands: smallvec::SmallVec<[Id; 3]> =
            std::iter::once(variable).chain(indices.into_iter().map(Val::uint_id)).collect();
        if operands.len() == 1 {
            return variable;
        }
        self.writer.typed(Spv::AccessChain, self.writer.pointer_type(class, scalar), &operands)
    }

    fn read(
        &self,
        place: VariableAddress,
        kind: ValKind,
        shape: VariableShape,
        indices: &[u8],
        decoration: Option<Decoration>,
    ) -> Val<'w> {
        let writer = self.writer;
        let scalar = self.writer.type_of(kind);
        // Vulkan wants a fragment shader's integer inputs decorated as flat.
        let is_pixel_integer = kind == ValKind::Uint && self.stage.model == ExecutionModel::Fragment;
        let decoration = decoration.or(is_pixel_integer.then_some(Decoration::Flat));
        let variable = self.variable(StorageClass::Input, place, scalar, shape, |variable| {
            if let Some(decoration) = decoration {
                writer.decorate(variable, decoration, &[]);
            }
        });
        let indices = indices.iter().map(|&index| writer.uint(index.into()));
        writer.load(kind, self.element(StorageClass::Input, variable, scalar, indices))
    }

    fn read_scalar(&self, built_in: BuiltIn, kind: ValKind) -> Val<'w> {
        self.read(VariableAddress::BuiltIn(built_in), kind, VariableShape::Scalar, &[], None)
    }

    pub(super) fn draw_parameter(&self, parameter: DrawParameter) -> Val<'w> {
        let built_in = match parameter {
            DrawParameter::BaseVertex => BuiltIn::BaseVertex,
            DrawParameter::BaseInstance => BuiltIn::BaseInstance,
            DrawParameter::DrawIndex => BuiltIn::DrawIndex,
        };
        self.read_scalar(built_in, ValKind::Uint)
    }

    /// The lane of the partly filled wave that this invocation is.
    pub(super) fn stage_lane(&self) -> Val<'w> {
        match self.function.info.launching() {
            Launching::InQuads => self.read_scalar(BuiltIn::SubgroupLocalInvocationId, ValKind::Uint).and(3),
            Launching::Alone | Launching::InWorkgroup => self.writer.uint(0),
        }
    }

    pub(super) fn stage_input(&mut self, value: Value) -> Result<()> {
        let vector = |built_in, count, component| {
            self.read(
                VariableAddress::BuiltIn(built_in),
                ValKind::Float,
                VariableShape::Vector(count),
                &[component],
                None,
            )
        };
        let input = StageInput::from_attr(self.function.attr(value));
        let result = match input {
            StageInput::Barycentric { .. } | StageInput::PerVertex { .. } if !self.writer.profile.barycentrics => {
                return Err(self.lacks(value, "fragmentShaderBarycentric, and the shader does more than interpolate"));
            }
            StageInput::PerVertex { .. } if self.writer.profile.quirks.lacks_per_vertex_inputs => {
                return Err(
                    self.lacks(value, "inputs with a value for each vertex, which SPIRV-Cross cannot give Metal")
                );
            }
            StageInput::PrimitiveId => self.read_scalar(BuiltIn::PrimitiveId, ValKind::Uint),
            StageInput::TessCoord(component) => vector(BuiltIn::TessCoord, 3, component),
            StageInput::PatchInGroup | StageInput::PatchId => {
                return Err(self.lacks(value, "a stage for an input of a group"));
            }
            StageInput::Live => self.read_scalar(BuiltIn::HelperInvocation, ValKind::Bool).not(),
            StageInput::VertexIndex => self.read_scalar(BuiltIn::VertexIndex, ValKind::Uint),
            StageInput::InstanceIndex => self.read_scalar(BuiltIn::InstanceIndex, ValKind::Uint),
            StageInput::FrontFacing => self.read_scalar(BuiltIn::FrontFacing, ValKind::Bool),
            StageInput::SampleIndex => self.read_scalar(BuiltIn::SampleId, ValKind::Uint),
            StageInput::Layer => self.read_scalar(BuiltIn::Layer, ValKind::Uint),
            StageInput::SampleMask => self.read(
                VariableAddress::BuiltIn(BuiltIn::SampleMask),
                ValKind::Uint,
                VariableShape::Array(1),
                &[0],
                None,
            ),
            StageInput::PointCoord(component) => vector(BuiltIn::PointCoord, 2, component),
            StageInput::Attribute { location, component } => self.read(
                VariableAddress::Location(location),
                ValKind::Uint,
                VariableShape::Vector(4),
                &[component],
                None,
            ),
            StageInput::FragCoord(component) => {
                if self.stage.interface.pixel.at_sample {
                    // A shader that reads `SampleId` runs for each sample, and `FragCoord` is then the sample's.
                    self.read_scalar(BuiltIn::SampleId, ValKind::Uint);
                }
                vector(BuiltIn::FragCoord, 4, component)
            }
            StageInput::Flat { parameter, component } => self.read(
                VariableAddress::Location(parameter),
                ValKind::Float,
                VariableShape::Vector(4),
                &[component],
                Some(Decoration::Flat),
            ),
            StageInput::PerVertex { parameter, component, vertex } => {
                enable(self.writer, BuiltIn::BaryCoordKHR);
                let decoration = Some(Decoration::PerVertexKHR);
                self.read(
                    VariableAddress::Location(parameter),
                    ValKind::Float,
                    VariableShape::PerVertex,
                    &[vertex, component],
                    decoration,
                )
            }
            StageInput::Barycentric { component, .. } => self.interpolate(input, 3, component + 1),
            StageInput::Interpolated { component, .. } => self.interpolate(input, 4, component),
        };
        self.define(value, &[result]);
        Ok(())
    }

    /// Reads an interpolated input. If all uses of its variable sample at one point of the pixel, the variable is
    /// decorated with that point. Otherwise it is left at the centre, and the other uses name their points.
    fn interpolate(&self, input: StageInput, count: u32, component: u8) -> Val<'w> {
        use Interpolation::*;
        let locate = |input| match input {
            StageInput::Interpolated { parameter, interpolation, .. } => {
                Some((VariableAddress::Location(parameter), interpolation))
            }
            StageInput::Barycentric { interpolation, .. } if interpolation.is_linear() => {
                Some((VariableAddress::BuiltIn(BuiltIn::BaryCoordNoPerspKHR), interpolation))
            }
            StageInput::Barycentric { interpolation, .. } => {
                Some((VariableAddress::BuiltIn(BuiltIn::BaryCoordKHR), interpolation))
            }
            _ => None,
        };
        let writer = self.writer;
        let float = self.writer.type_of(ValKind::Float);
        let Some((place, interpolation)) = locate(input) else { return writer.uint(0) };
        let mut uses = self.stage.interface.inputs.iter().filter_map(|&other| locate(other));
        let is_alone = uses.all(|other| other.0 != place || other.1 == interpolation);
        let is_sample = matches!(interpolation, Sample | LinearSample);
        let variable = self.variable(StorageClass::Input, place, float, VariableShape::Vector(count), |variable| {
            if interpolation.is_linear() && matches!(place, VariableAddress::Location(_)) {
                writer.decorate(variable, Decoration::NoPerspective, &[]);
            }
            if is_alone && is_sample {
                enable(writer, BuiltIn::SampleId);
                writer.decorate(variable, Decoration::Sample, &[]);
            } else if is_alone && matches!(interpolation, Centroid | LinearCentroid) {
                writer.decorate(variable, Decoration::Centroid, &[]);
            }
        });
        if is_alone || matches!(interpolation, Center | LinearCenter) {
            return writer.load(
                ValKind::Float,
                self.element(StorageClass::Input, variable, float, [writer.uint(component.into())]),
            );
        }
        writer.require(Capability::InterpolationFunction, Feature::SampleShading);
        let vector = writer.intern(Spv::TypeVector, &[float, count]);
        let whole = if is_sample {
            writer.glsl_typed(
                Glsl::InterpolateAtSample,
                vector,
                &[variable, self.read_scalar(BuiltIn::SampleId, ValKind::Uint).id()],
            )
        } else {
            writer.glsl_typed(Glsl::InterpolateAtCentroid, vector, &[variable])
        };
        writer.op(Spv::CompositeExtract, ValKind::Float, &[whole, component.into()])
    }

    pub(super) fn output(&mut self, value: Value) -> Result<()> {
        match (self.function.stage_output(value), self.function.info.placement) {
            (Some(StageOutput::Counts), Placement::Mesh { .. }) => self.set_mesh_counts(value),
            (Some(StageOutput::Primitive), Placement::Mesh { kind, .. }) => self.mesh_primitive(value, kind),
            _ => return (0..self.lanes.copies).try_for_each(|copy| self.output_of_copy(value, copy)),
        }
        Ok(())
    }

    fn output_of_copy(&mut self, value: Value, copy: usize) -> Result<()> {
        let [mask, data] = [0, 1].map(|index| self.get(self.function.arg(value, index), copy));
        let writer = self.writer;
        let outputs = &self.stage.interface.outputs;
        // An array of distances is as long as the last one that the shader writes. The outputs are sorted.
        let array = |built_in, index: u8, is_kin: fn(&&StageOutput) -> bool| {
            let listed = outputs.iter().rfind(is_kin);
            let last = if let Some(StageOutput::ClipDistance(last) | StageOutput::CullDistance(last)) = listed {
                *last
            } else {
                index
            };
            (
                VariableAddress::BuiltIn(built_in),
                ColorType::Float,
                VariableShape::Array(u32::from(last) + 1),
                Some(index),
            )
        };
        let scalar = |built_in, ty| (VariableAddress::BuiltIn(built_in), ty, VariableShape::Scalar, None);
        let (place, ty, shape, index) = match StageOutput::from_attr(self.function.attr(value)) {
            StageOutput::Keep => {
                if let Some(kept) = self.stage.kept {
                    writer.store(kept, writer.load(ValKind::Bool, kept).or(mask));
                }
                return Ok(());
            }
            StageOutput::Stencil if !writer.profile.stencil_export => {
                return Err(self.lacks(value, "VK_EXT_shader_stencil_export"));
            }
            StageOutput::CullDistance(_) if !writer.profile.cull_distance => {
                return Err(self.lacks(value, "shaderCullDistance"));
            }
            StageOutput::Color { target: 2.., .. } if self.is_dual_source() => {
                return Err(self.lacks(value, "a third colour output beside the two sources of a dual-source blend"));
            }
            StageOutput::Position(index) => {
                (VariableAddress::BuiltIn(BuiltIn::Position), ColorType::Float, VariableShape::Vector(4), Some(index))
            }
            StageOutput::Primitive | StageOutput::Counts => {
                return Err(self.lacks(value, "a stage for an output of a group"));
            }
            StageOutput::TessLevel(level) => {
                let (built_in, length) =
                    if level < 4 { (BuiltIn::TessLevelOuter, 4) } else { (BuiltIn::TessLevelInner, 2) };
                (VariableAddress::BuiltIn(built_in), ColorType::Float, VariableShape::Array(length), Some(level % 4))
            }
            StageOutput::PointSize => scalar(BuiltIn::PointSize, ColorType::Float),
            StageOutput::Layer => scalar(BuiltIn::Layer, ColorType::Uint),
            StageOutput::Viewport => scalar(BuiltIn::ViewportIndex, ColorType::Uint),
            StageOutput::Depth => scalar(BuiltIn::FragDepth, ColorType::Float),
            StageOutput::Stencil => scalar(BuiltIn::FragStencilRefEXT, ColorType::Sint),
            StageOutput::SampleMask => {
                (VariableAddress::BuiltIn(BuiltIn::SampleMask), ColorType::Uint, VariableShape::Array(1), Some(0))
            }
            StageOutput::ClipDistance(index) => {
                array(BuiltIn::ClipDistance, index, |other| matches!(other, StageOutput::ClipDistance(_)))
            }
            StageOutput::CullDistance(index) => {
                array(BuiltIn::CullDistance, index, |other| matches!(other, StageOutput::CullDistance(_)))
            }
            StageOutput::Parameter { parameter, component }
            | StageOutput::PrimitiveParameter { parameter, component } => {
                (VariableAddress::Location(parameter), ColorType::Float, VariableShape::Vector(4), Some(component))
            }
            StageOutput::Color { target, component, ty } => (
                VariableAddress::Location(target),
                color_type(self.options, target, ty),
                VariableShape::Vector(4),
                Some(component),
            ),
        };
        let (scalar, data) = match ty {
            ColorType::Uint => (writer.type_of(ValKind::Uint), data.uint_id()),
            ColorType::Sint => {
                let signed = writer.intern(Spv::TypeInt, &[32, 1]);
                (signed, writer.typed(Spv::Bitcast, signed, &[data.id()]))
            }
            _ => (writer.type_of(ValKind::Float), data.cast(ValKind::Float).id()),
        };
        let variable = self.variable(StorageClass::Output, place, scalar, shape, |variable| {
            if place == VariableAddress::BuiltIn(BuiltIn::Position) {
                writer.decorate(variable, Decoration::Invariant, &[]);
            }
            if self.stage.model == ExecutionModel::TessellationControl {
                writer.decorate(variable, Decoration::Patch, &[]);
            }
        });
        let element = self.mesh_element(copy);
        writer.when(mask.and(self.lanes.is_active), || {
            let indices = element.into_iter().chain(index.map(|index| writer.uint(index.into())));
            writer.inst(Spv::Store, &[self.element(StorageClass::Output, variable, scalar, indices), data])
        });
        Ok(())
    }

    pub(super) fn derivative(&mut self, value: Value) {
        let source = self.get(self.function.arg(value, 0), 0).cast(ValKind::Float);
        let op = match Axis::from_bits(self.function.attr(value)) {
            Axis::X => Spv::DPdxFine,
            Axis::Y => Spv::DPdyFine,
        };
        self.writer.capability(Capability::DerivativeControl);
        self.define(value, &[self.writer.op(op, ValKind::Float, &[source.id()])]);
    }

    /// Writes a `demote` or a `terminate`.
    pub(super) fn stop(&mut self, value: Value) {
        let writer = self.writer;
        let open = writer.begin_if(self.get(self.function.arg(value, 0), 0));
        if self.function.op(value) == Op::Demote {
            writer.require(Capability::DemoteToHelperInvocation, Feature::Demote);
            writer.extension("SPV_EXT_demote_to_helper_invocation");
            writer.inst(Spv::DemoteToHelperInvocation, &[]);
            writer.end_if(open);
        } else {
            writer.inst(Spv::Kill, &[]);
            writer.leave_if(&open);
        }
    }

    /// Ends the invocation.
    pub(super) fn end(&self) {
        if let Some(kept) = self.stage.kept {
            let open = self.writer.begin_if(self.writer.load(ValKind::Bool, kept).not());
            self.writer.inst(Spv::Kill, &[]);
            self.writer.leave_if(&open);
        }
        self.writer.inst(Spv::Return, &[]);
    }
}
