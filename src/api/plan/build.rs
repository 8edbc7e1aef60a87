//! Chooses the best way that a draw can go, and translates its shaders for that.

use super::{DrawPlan, DrawShaders, Pass, PassModule, RuledOut};
use crate::api::{Module, Obstacle, Shader};
use crate::compiler::{self, Analysed, Destination, Observer, Specialized};
use crate::error::{Error, Result};
use crate::geometry::generated;
use crate::geometry::layout::{Components, DrawLayout, HullSlot, MAX_GROUPS_AT_ONCE, PixelReads};
use crate::guest::assembly::{Assembly, PrimitiveKind, Topology};
use crate::guest::group::GroupShape;
use crate::guest::target::Stage;
use crate::interface::draw::Way;
use crate::interface::profile::Profile;
use crate::interface::stage::{ExecutionModel, Interface, PixelInputs};
use crate::ir::Function;
use crate::ir::stage::{Placement, StageOutput};
use crate::passes::UnknownRingUse;
use crate::resources::Key;
use crate::spirv::{self, Feature, SpirvOptions};

/// What every host with mesh shaders offers them: invocations, and bytes of workgroup memory.
const MESH_INVOCATIONS: u32 = 128;
const MESH_SHARED_BYTES: u32 = 28 << 10;

/// The most that a round exports on a host whose large draws are slow.
const SMALL_ROUND_BYTES: u32 = 1 << 20;

pub fn build(
    shaders: &DrawShaders,
    assembly: &Assembly,
    options: &SpirvOptions,
    observer: Observer,
) -> Result<DrawPlan> {
    let given = [(shaders.hull, Stage::Hull), (Some(shaders.vertex), Stage::Vertex), (shaders.pixel, Stage::Pixel)];
    for ((shader, _), stage) in given.into_iter().filter_map(|(shader, stage)| Some((shader?, stage))) {
        shader.guest.check_stage(stage)?;
    }
    for (shader, _) in shaders.hull.into_iter().chain([shaders.vertex]) {
        shader.guest.check_assembly(shader.analysis.function.info.group.is_some(), assembly)?;
    }
    let hull_shape = shaders.hull.and_then(|(hull, _)| hull.analysis.function.info.group);
    assembly.check_hull(hull_shape.is_some())?;
    let mut planner = Planner::new(shaders, assembly, hull_shape, options, observer)?;
    let Choice { way, ruled_out, drawing: Drawing { layout, passes: last_passes } } = planner.choose()?;
    let mut passes = planner.first_passes(&layout)?;
    passes.extend(last_passes);
    let profile = &options.profile;
    let mesh_batch = if profile.quirks.large_draws_are_slow { 16 } else { MAX_GROUPS_AT_ONCE };
    Ok(DrawPlan { passes, way, ruled_out, layout, max_temporary_bytes: profile.max_storage_range, mesh_batch })
}

/// The module of a shader that runs in groups, in a draw whose other shaders are unknown.
pub fn build_alone((shader, key): (&Shader, &Key), options: &SpirvOptions, observer: Observer) -> Result<Module> {
    let source = shader.source();
    let assembly = Assembly::new(source.registers, false)?;
    let hull_shape = assembly.flow.tessellation.map(|_| GroupShape::new(Stage::Hull, source.registers)).transpose()?;
    let shaders = DrawShaders::new((shader, key), None);
    let mut planner = Planner::new(&shaders, &assembly, hull_shape, options, observer)?;
    planner.inputs = None;
    match source.stage {
        Stage::Hull => Ok(planner.hull_module((shader, key), planner.layout.clone())?.module),
        Stage::Vertex | Stage::Compute | Stage::Pixel => Ok(last_module(&mut planner.choose()?.drawing.passes).clone()),
    }
}

/// The module of the last shader before the rasterizer, among the passes of a [`Drawing`].
fn last_module(passes: &mut [Pass]) -> &mut Module {
    let own = passes.iter_mut().flat_map(|pass| &mut pass.modules).find(|own| !own.is_generated);
    &mut own.expect("every way has a module of the shader, before the pixel shader's").module
}

struct Choice {
    way: Way,
    ruled_out: Vec<RuledOut>,
    drawing: Drawing,
}

/// The passes that run the last shader and the pixel shader, and what they expect of the earlier ones.
struct Drawing {
    layout: DrawLayout,
    passes: Vec<Pass>,
}

/// Why a way does not work.
enum Refusal {
    Because(String),
    At(Obstacle),
    /// No other would.
    Failed(Error),
}

impl Refusal {
    fn because(reason: &str) -> Self {
        Self::Because(reason.into())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::HostLacks { .. } => Self::Because(error.to_string()),
            _ => Self::Failed(error),
        }
    }
}

/// The pixel shader, fitted to the host, and what it reads.
struct FittedPixel<'p> {
    shader: (&'p Shader, &'p Key),
    fitted: Specialized,
    options: SpirvOptions,
}

struct Planner<'p> {
    shaders: &'p DrawShaders<'p>,
    options: &'p SpirvOptions,
    observer: Observer<'p>,
    /// The layout of the plain way, which the others start from.
    layout: DrawLayout,
    pixel: Option<FittedPixel<'p>>,
    /// What the pixel shader reads, unless that is unknown.
    inputs: Option<PixelInputs>,
    reads: PixelReads,
}

impl<'p> Planner<'p> {
    fn new(
        shaders: &'p DrawShaders,
        assembly: &Assembly,
        hull_shape: Option<GroupShape>,
        options: &'p SpirvOptions,
        observer: Observer<'p>,
    ) -> Result<Self> {
        let hull = hull_shape.zip(assembly.flow.tessellation);
        let layout = DrawLayout {
            flow: assembly.flow,
            indices: assembly.indices,
            is_indirect: options.draw.indirect,
            has_bases: options.draw.indirect && shaders.iter().any(|(it, _)| !it.source().draw_sgprs.is_empty()),
            hull: hull.map(|(shape, state)| HullSlot { shape, patch_bytes: 4 * state.factors() }),
            host_points: if options.profile.quirks.tessellates_in_batches { 32 } else { 1 },
            last: None,
            exports: None,
            groups_per_round: MAX_GROUPS_AT_ONCE,
        };

        let mut pixel = None;
        let (mut interface, mut copies) = (Interface::default(), Vec::new());
        if let Some((shader, key)) = shaders.pixel {
            let push_constant_bytes = options.push_constant_bytes / 8 * 4;
            let options = SpirvOptions { push_constant_bytes, copies_parameters: true, ..options.clone() };
            let fitted = shader.for_vulkan(key, &options, observer)?;
            interface = Interface::of(&fitted.function);
            copies.clone_from(&fitted.parameter_copies);
            pixel = Some(FittedPixel { shader: (shader, key), fitted, options });
        }
        let (inputs, reads) = (Some(PixelInputs::new(&interface, &copies)), PixelReads::new(&interface.inputs));
        Ok(Self { shaders, options, observer, layout, pixel, inputs, reads })
    }

    /// Takes the first way that is open.
    fn choose(&mut self) -> Result<Choice> {
        let mut ruled_out = Vec::new();
        let mut chosen = None;
        for way in [Way::Plain, Way::Mesh] {
            let attempt = match way {
                _ if way < self.options.draw.best_way => Err(Refusal::because("the options rule it out")),
                Way::Plain => self.plain(),
                _ => self.mesh(),
            };
            match attempt {
                Ok(drawing) => {
                    chosen = Some((way, drawing));
                    break;
                }
                Err(Refusal::Because(reason)) => ruled_out.push(RuledOut { way, reason, obstacle: None }),
                Err(Refusal::At(obstacle)) => {
                    ruled_out.push(RuledOut { way, reason: obstacle.reason.clone(), obstacle: Some(obstacle) });
                }
                Err(Refusal::Failed(error)) => return Err(error),
            }
        }
        let (way, mut drawing) = match chosen {
            Some(chosen) => chosen,
            None => (Way::Compute, self.compute()?),
        };
        let module = last_module(&mut drawing.passes);
        module.way = Some(way);
        module.ruled_out.clone_from(&ruled_out);
        Ok(Choice { way, ruled_out, drawing })
    }

    /// A hull shader or the last shader, as a group of this draw.
    fn linked_group(&mut self, shader: &Shader, key: &Key, is_last: bool) -> Result<Analysed> {
        let inputs = self.inputs.as_ref().filter(|_| is_last);
        let key = shader.split_key(key)?.resources;
        let DrawLayout { flow, hull, .. } = &self.layout;
        let linked = compiler::link_group(&shader.analysis, &key, flow, *hull, inputs, self.observer)?;
        linked.map_err(|UnknownRingUse { pc, reason }| Error::Unsupported {
            pc,
            instruction: shader.guest.instruction(pc),
            reason,
        })
    }

    /// The pixel module, if there is one, and the options for the module that comes before it.
    fn pixel_module(&mut self, ids: Components, per_primitive: u32) -> Result<(Option<PassModule>, SpirvOptions)> {
        let mut before = SpirvOptions { pixel_inputs: None, ..self.options.clone() };
        let Some(FittedPixel { shader: (shader, key), fitted, options }) = &self.pixel else {
            return Ok((None, before));
        };
        let mut fitted = fitted.clone();
        if !ids.is_empty() {
            fitted.function = compiler::with_primitive_ids(fitted.function, ids, self.observer)?;
        }
        if per_primitive != 0 {
            fitted.function.info.placement = Placement::AfterMesh { per_primitive };
        }
        let module = guest_module(shader, key, fitted, options)?;
        before.first_binding += module.module.reflection.bindings.len() as u32;
        before.push_constant_offset += options.push_constant_bytes;
        before.push_constant_bytes -= options.push_constant_bytes;
        Ok((Some(module), before))
    }

    /// Why the host cannot assemble or tessellate the draw's primitives itself, if it cannot.
    fn check_host_assembly(&self) -> Result<(), Refusal> {
        let DrawLayout { flow, indices, hull, .. } = self.layout;
        let profile = &self.options.profile;
        let restart = indices.and_then(|format| format.restart);
        let reason = if flow.drawn == PrimitiveKind::Rectangles {
            "Vulkan has no rectangles"
        } else if hull.is_some() {
            if profile.tessellation {
                return Ok(());
            }
            "the host lacks tessellationShader"
        } else if flow.topology.has_adjacency() {
            "its primitives have adjacent vertices"
        } else if indices.is_some_and(|format| format.bytes == 1) {
            "its indices have 8 bits"
        } else if restart.is_some() && restart != indices.map(|format| format.largest()) {
            "Vulkan restarts only at the largest index"
        } else if restart.is_some() && flow.topology.is_list() && !profile.list_restart {
            "the host lacks primitiveTopologyListRestart"
        } else {
            return Ok(());
        };
        Err(Refusal::because(reason))
    }

    fn plain(&mut self) -> Result<Drawing, Refusal> {
        let (shader, key) = self.shaders.vertex;
        if shader.guest.has_geometry() {
            return Err(Refusal::because("it is a geometry or a mesh shader"));
        }
        self.check_host_assembly()?;
        let is_in_groups = shader.analysis.function.info.group.is_some();
        let options = (self.options, self.layout.parameter_source());
        let (mut specialized, ids) = if is_in_groups {
            let linked = self.linked_group(shader, key, true)?;
            let made =
                shader.specialize_as_plain(&linked, key, options, (&self.layout.flow, self.reads), self.observer)?;
            made.map_err(Refusal::At)?
        } else {
            (shader.specialize(&shader.analysis, key, options, self.observer)?, Components::default())
        };
        let has_host_bases =
            [Feature::DrawParameters, Feature::IndirectFirstInstance].map(|it| self.options.profile.has(it));
        if self.layout.parameter_source().has_host_bases() && has_host_bases.contains(&false) {
            return Err(Refusal::because("the host lacks shaderDrawParameters or drawIndirectFirstInstance"));
        }
        if !ids.is_empty() && !self.options.profile.tessellation {
            return Err(Refusal::because(
                "the host lacks tessellationShader, which a pixel shader's PrimitiveId needs",
            ));
        }

        let (pixel, mut options) = self.pixel_module(ids, 0)?;
        // A group has been linked already.
        options.pixel_inputs = self.inputs.filter(|_| !is_in_groups);
        specialized.function = compiler::launch_plain(specialized.function, self.layout.flow.drawn, self.observer)?;
        let mut fitted = shader.fit(specialized, &options, self.observer)?;
        let layout = self.layout.clone();
        let mut pass = graphics_pass(Vec::new(), Some(layout.flow.topology));
        if let Some((slot, state)) = layout.hull.zip(layout.flow.tessellation) {
            fitted.function = compiler::as_evaluation(fitted.function, &layout, (slot, state), self.observer)?;
            let control = generated_module(&generated::control_shader(&layout, state, slot), &options)?;
            options.first_binding += control.module.reflection.bindings.len() as u32;
            let vertex = generated_module(&generated::empty_vertex_shader(&layout), &options)?;
            pass = graphics_pass(vec![vertex, control], Some(Topology::PatchList(layout.host_points)));
        } else if layout.indices.is_some_and(|format| format.restart.is_some()) {
            pass.restarts = true;
            pass.features.extend(layout.flow.topology.is_list().then_some(Feature::ListRestart));
        }
        pass.features.extend(layout.parameter_source().has_host_bases().then_some(Feature::IndirectFirstInstance));
        pass.modules.push(guest_module(shader, key, fitted, &options)?);
        pass.modules.extend(pixel);
        Ok(Drawing { layout, passes: vec![pass] })
    }

    /// Specializes a shader as a group, and fits it to the host. The layout learns the groups of a last shader.
    fn fitted_group(
        &mut self,
        (shader, key): (&Shader, &Key),
        layout: &mut DrawLayout,
        destination: Destination,
    ) -> Result<Specialized> {
        let is_last = destination != Destination::Nowhere;
        let linked = self.linked_group(shader, key, is_last)?;
        let shape = linked.function.info.group.expect("linking has made it a group");
        if is_last {
            layout.last = Some(shape);
        }
        let mut specialized =
            shader.specialize(&linked, key, (self.options, layout.parameter_source()), self.observer)?;
        let exports;
        (specialized.function, exports) =
            compiler::launch_groups(specialized.function, layout, shape, destination, self.observer)?;
        if let Some(exports) = exports {
            let mut round_bytes = self.options.draw.round_bytes;
            // An indirect or tessellated draw takes the rounds of its worst case, which would be too many.
            if self.options.profile.quirks.large_draws_are_slow && !layout.is_indirect && layout.hull.is_none() {
                round_bytes = round_bytes.min(SMALL_ROUND_BYTES);
            }
            layout.groups_per_round = (round_bytes / exports.bytes()).clamp(1, MAX_GROUPS_AT_ONCE);
            layout.exports = Some(exports);
        }
        let mut fitted = shader.fit(specialized, self.options, self.observer)?;
        if destination == Destination::Mesh {
            fitted.function = compiler::as_mesh(fitted.function, shape, layout.flow.drawn, self.observer)?;
        }
        Ok(fitted)
    }

    fn mesh(&mut self) -> Result<Drawing, Refusal> {
        let profile = self.options.profile;
        if !profile.mesh_shaders {
            return Err(Refusal::because("the host lacks mesh shaders"));
        }
        if self.layout.flow.drawn == PrimitiveKind::Rectangles {
            return Err(Refusal::because("Vulkan has no rectangles"));
        }
        if self.layout.flow.drawn == PrimitiveKind::Lines && profile.quirks.clipped_mesh_lines_lose_depth {
            return Err(Refusal::because("the host gives a mesh shader's clipped lines the wrong depth"));
        }
        let mut layout = self.layout.clone();
        let fitted = self.fitted_group(self.shaders.vertex, &mut layout, Destination::Mesh)?;
        let mut per_primitive = 0;
        for output in Interface::of(&fitted.function).outputs {
            match output {
                StageOutput::Layer if self.options.draw.layers > profile.max_mesh_layers => {
                    let most = profile.max_mesh_layers;
                    return Err(Refusal::Because(format!(
                        "a mesh shader reaches {most} layers, and the targets may have more"
                    )));
                }
                StageOutput::PrimitiveParameter { parameter, component }
                    if self.reads.smooth.contains(parameter, component) =>
                {
                    return Err(Refusal::because("the pixel shader interpolates a parameter of the primitive"));
                }
                StageOutput::PrimitiveParameter { parameter, .. } => per_primitive |= 1 << parameter,
                _ => {}
            }
        }
        let (pixel, mut options) = self.pixel_module(Components::default(), per_primitive)?;
        options.profile = Profile {
            max_invocations: MESH_INVOCATIONS,
            max_workgroup_size: [MESH_INVOCATIONS; 3],
            max_shared_bytes: MESH_SHARED_BYTES,
            // A host with one size need not let a mesh shader require it.
            subgroup_size_range: profile
                .subgroup_size_range
                .filter(|&range| range != (profile.subgroup_size, profile.subgroup_size)),
            ..profile
        };
        let (shader, key) = self.shaders.vertex;
        let modules = [guest_module(shader, key, fitted, &options)?].into_iter().chain(pixel).collect();
        Ok(Drawing { layout, passes: vec![graphics_pass(modules, None)] })
    }

    fn compute(&mut self) -> Result<Drawing> {
        let (shader, key) = self.shaders.vertex;
        let mut layout = self.layout.clone();
        let fitted = self.fitted_group((shader, key), &mut layout, Destination::Memory)?;
        let groups = compute_pass(guest_module(shader, key, fitted, self.options)?);
        let (shape, exports) = layout.last.zip(layout.exports.as_ref()).expect("fitting the group has set both");

        let (pixel, options) = self.pixel_module(Components::default(), 0)?;
        let vertex =
            generated_module(&generated::pulling_vertex_shader(&layout, shape, exports, self.reads), &options)?;
        let topology = match layout.flow.drawn {
            PrimitiveKind::Points => Topology::PointList,
            PrimitiveKind::Lines => Topology::LineList,
            PrimitiveKind::Triangles | PrimitiveKind::Rectangles => Topology::TriangleList,
        };
        let drawing = graphics_pass([vertex].into_iter().chain(pixel).collect(), Some(topology));
        Ok(Drawing { layout, passes: vec![groups, drawing] })
    }

    fn hull_module(&mut self, (shader, key): (&Shader, &Key), mut layout: DrawLayout) -> Result<PassModule> {
        let fitted = self.fitted_group((shader, key), &mut layout, Destination::Nowhere)?;
        guest_module(shader, key, fitted, self.options)
    }

    /// The passes before those of the last shader: the setup, the hull shader and the counting, where the draw has them.
    fn first_passes(&mut self, layout: &DrawLayout) -> Result<Vec<Pass>> {
        let mut passes = Vec::new();
        if layout.has_setup() {
            passes.push(compute_pass(generated_module(&generated::setup_pass(layout), self.options)?));
        }
        if let Some(hull) = self.shaders.hull {
            passes.push(compute_pass(self.hull_module(hull, layout.clone())?));
        }
        if let (Some(state), Some(slot), Some(last)) = (layout.flow.tessellation, layout.hull, layout.last) {
            passes.push(compute_pass(generated_module(
                &generated::counting_pass(layout, state, slot, last),
                self.options,
            )?));
        }
        Ok(passes)
    }
}

fn compute_pass(module: PassModule) -> Pass {
    graphics_pass(vec![module], None)
}

fn graphics_pass(modules: Vec<PassModule>, topology: Option<Topology>) -> Pass {
    Pass { modules, topology, restarts: false, features: Vec::new() }
}

fn guest_module(shader: &Shader, key: &Key, fitted: Specialized, options: &SpirvOptions) -> Result<PassModule> {
    let host_stage = ExecutionModel::of(&fitted.function.info);
    Ok(PassModule { host_stage, is_generated: false, module: shader.module(fitted, key, options)? })
}

fn generated_module(function: &Function, options: &SpirvOptions) -> Result<PassModule> {
    // Its loops are bounded by the draw's counts.
    let spirv::EmittedModule { words, reflection } =
        spirv::emit(function, &SpirvOptions { loop_bound: None, ..options.clone() })?;
    let module = Module {
        words,
        stage: Stage::Vertex,
        reflection,
        obstacle: None,
        assumptions: Vec::new(),
        way: None,
        ruled_out: Vec::new(),
        origin: None,
    };
    Ok(PassModule { host_stage: ExecutionModel::of(&function.info), is_generated: true, module })
}
