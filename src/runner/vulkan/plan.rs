//! Plans a job's draw, and records the plan's steps as a renderer would.

use ash::vk;

use super::bindings::{DrawMemory, PipelineBindings};
use super::{Bound, Compilation, Device, Prepared, failure};
use crate::guest::clipping::HostVolume;
use crate::job::{Draw, Job};
use crate::{Action, Barrier, DrawPlan, DrawShaders, IndexFormat, Module, Recording, Result, Stage, Step};

/// A draw's plan, and all that its steps are given.
pub struct PlannedDraw {
    pub plan: DrawPlan,
    /// The modules of each pass, with their stages.
    pub passes: Vec<Vec<(Bound, vk::ShaderStageFlags)>>,
    pub memory: DrawMemory,
    /// Each step, with the push constants of each of its pass's modules.
    steps: Vec<(Step, Vec<Vec<u32>>)>,
    /// The guest address and the format of the indices.
    indices: Option<(u64, IndexFormat)>,
}

/// The objects that a draw's steps name.
pub struct DrawObjects<'o> {
    pub bindings: &'o PipelineBindings<'o>,
    /// One for each pass.
    pub pipelines: &'o [vk::Pipeline],
    pub render_pass: &'o vk::RenderPassBeginInfo<'o>,
}

impl Device {
    pub(super) fn plan_draw(&self, job: &Job, draw: &Draw, compilation: &Compilation) -> Result<PlannedDraw> {
        let mut options = compilation.options.clone();
        job.describe_targets(&mut options);
        // The images of the targets have their components in order, so only the clipping is taken from the registers.
        options.fixed_function.volume = HostVolume::checked(&job.registers)?;
        let mut hull = draw.hull.as_ref().map(|hull| self.prepare(job, Stage::Hull, hull, compilation)).transpose()?;
        let mut vertex = self.prepare(job, Stage::Vertex, &draw.vertex, compilation)?;
        let pixel = draw.pixel_shader().map(|pixel| self.prepare(job, Stage::Pixel, pixel, compilation)).transpose()?;
        let bases = take_bases(hull.as_mut().unwrap_or(&mut vertex), options.draw.indirect);
        let mut shaders =
            DrawShaders::new(vertex.keyed(compilation), pixel.as_ref().map(|pixel| pixel.keyed(compilation)));
        shaders.hull = hull.as_ref().map(|hull| hull.keyed(compilation));
        let (assembly, mut call) = job.assembly(draw)?;
        let arguments = match assembly.indices() {
            Some(_) => [call.vertices, call.instances, 0, bases[0], bases[1]],
            None => [call.vertices, call.instances, bases[0], bases[1], 0],
        };
        if options.draw.indirect {
            // A renderer knows only bounds of the counts, so these must not be exact either.
            call.instances = call.instances.saturating_add(1);
            call.vertices = call.vertices.saturating_add(if assembly.indices().is_some() { 0 } else { 64 });
        }
        let plan = DrawPlan::new(&shaders, &assembly, &options)?;
        tracing::info!(way = plan.way.name(), passes = plan.passes.len(), "planned the draw");
        for ruled_out in &plan.ruled_out {
            tracing::info!("{ruled_out}");
        }
        let mut recording = Recording::default();
        plan.record(&call, self.alignment(), &mut recording)?;

        let shader_of = |module: &Module| -> &Prepared {
            let mut all = hull.iter().chain(&pixel);
            all.find(|prepared| prepared.shader.source().stage == module.stage).unwrap_or(&vertex)
        };
        let mut passes = Vec::new();
        for pass in &plan.passes {
            let bind = |own: &crate::PassModule| {
                let stage = vk::ShaderStageFlags::from_raw(own.host_stage.vulkan_stage());
                Ok((shader_of(&own.module).bind(&own.module, Some(&recording))?, stage))
            };
            passes.push(pass.modules.iter().map(bind).collect::<Result<_>>()?);
        }
        let mut steps = Vec::new();
        for step in &recording.steps {
            let pushed = plan.passes[step.pass].modules.iter().map(|own| {
                let Prepared { launch, resolved, .. } = shader_of(&own.module);
                step.push_constants(&own.module, launch, resolved).collect()
            });
            steps.push((*step, pushed.collect()));
        }
        let memory = DrawMemory { temporary_bytes: recording.temporary_bytes, arguments };
        Ok(PlannedDraw {
            plan,
            passes,
            memory,
            steps,
            indices: assembly.indices().map(|format| (call.index_address, format)),
        })
    }
}

/// The base vertex and the base instance of a draw's first shader. An indirect draw's launch loses them, as a renderer would
/// not know them.
fn take_bases(first: &mut Prepared, is_indirect: bool) -> [u32; 2] {
    let sgprs = first.shader.source().draw_sgprs;
    [sgprs.base_vertex, sgprs.base_instance].map(|sgpr| match sgpr {
        Some(sgpr) if is_indirect => std::mem::take(&mut first.launch.user_data[usize::from(sgpr)]),
        _ => 0,
    })
}

impl PlannedDraw {
    /// Refuses a draw whose indices the arena cannot bind.
    pub fn index_buffer(&self, bindings: &PipelineBindings) -> Result<Option<(u64, vk::IndexType)>> {
        let is_indexed = |action| matches!(action, Action::DrawIndexed { .. } | Action::DrawIndexedIndirect { .. });
        let Some((address, format)) =
            self.indices.filter(|_| self.steps.iter().any(|(step, _)| is_indexed(step.action)))
        else {
            return Ok(None);
        };
        let offset = bindings.arena.find(address, 0).ok_or_else(|| failure("the indices lie outside guest memory"))?;
        Ok(Some((offset, if format.bytes == 2 { vk::IndexType::UINT16 } else { vk::IndexType::UINT32 })))
    }

    /// Records every step. The draws between two barriers share a render pass.
    ///
    /// # Safety
    /// `commands` is being recorded outside a render pass, with the vertex and index buffers bound. The objects were made
    /// for this draw.
    pub unsafe fn record(&self, commands: vk::CommandBuffer, objects: &DrawObjects) {
        let bindings = objects.bindings;
        let device = bindings.session.device;
        let (raw, temporary) = (&device.raw, bindings.temporary);
        let mesh = ash::ext::mesh_shader::Device::new(&device.instance.raw, raw);
        let joins = |index: usize| index > 0 && self.steps.get(index).is_some_and(|(step, _)| step.barrier.is_none());
        for (index, (step, push_constants)) in self.steps.iter().enumerate() {
            // SAFETY: as the caller promises. The plan has kept each count within the limits that every device has, and
            // names mesh shaders only for a profile that has them.
            unsafe {
                if let Some(barrier) = step.barrier {
                    record_barrier(raw, commands, barrier);
                }
                let point = if step.action.is_dispatch() {
                    vk::PipelineBindPoint::COMPUTE
                } else {
                    vk::PipelineBindPoint::GRAPHICS
                };
                if !step.action.is_dispatch() && !joins(index) {
                    raw.cmd_begin_render_pass(commands, objects.render_pass, vk::SubpassContents::INLINE);
                }
                bindings.bind(commands, step.pass, point, objects.pipelines[step.pass], push_constants);
                match step.action {
                    Action::Dispatch { groups } => raw.cmd_dispatch(commands, groups, 1, 1),
                    Action::DispatchIndirect { offset } => raw.cmd_dispatch_indirect(commands, temporary, offset),
                    Action::Draw { vertices, instances } => raw.cmd_draw(commands, vertices, instances, 0, 0),
                    Action::DrawIndirect { offset } => raw.cmd_draw_indirect(commands, temporary, offset, 1, 0),
                    Action::DrawIndexed { indices, instances } => {
                        raw.cmd_draw_indexed(commands, indices, instances, 0, 0, 0)
                    }
                    Action::DrawIndexedIndirect { offset } => {
                        raw.cmd_draw_indexed_indirect(commands, temporary, offset, 1, 0)
                    }
                    Action::DrawMeshTasks { groups } => mesh.cmd_draw_mesh_tasks(commands, groups, 1, 1),
                    Action::DrawMeshTasksIndirect { offset } => {
                        mesh.cmd_draw_mesh_tasks_indirect(commands, temporary, offset, 1, 0)
                    }
                }
                if !step.action.is_dispatch() && !joins(index + 1) {
                    raw.cmd_end_render_pass(commands);
                    // The next round's render pass loads what this one has stored.
                    super::session::wait(raw, commands, None);
                }
            }
        }
    }
}

/// # Safety
/// `commands` is being recorded outside a render pass.
unsafe fn record_barrier(raw: &ash::Device, commands: vk::CommandBuffer, barrier: Barrier) {
    let memory = vk::MemoryBarrier::default()
        .src_access_mask(vk::AccessFlags::from_raw(barrier.source_access))
        .dst_access_mask(vk::AccessFlags::from_raw(barrier.destination_access));
    let [from, to] = [barrier.source_stages, barrier.destination_stages].map(vk::PipelineStageFlags::from_raw);
    // SAFETY: as the caller promises.
    unsafe { raw.cmd_pipeline_barrier(commands, from, to, Default::default(), &[memory], &[], &[]) };
}
