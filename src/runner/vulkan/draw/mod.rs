//! Replays a draw. Each target is copied into an image, and back after the draw.

mod attachments;
mod depth_samples;
mod pipeline;
mod pixels;
mod state;

use std::time::Instant;

use ash::vk;

use super::bindings::Stages;
use super::plan::DrawObjects;
use super::session::Session;
use super::{Compilation, Device, failure};
use crate::Result;
use crate::job::state::DrawState;
use crate::job::{Draw, Job};
use crate::runner::Run;
use attachments::Attachments;
use pipeline::{Geometry, PipelineShaders};

impl Device {
    pub(super) fn draw(&self, job: &Job, draw: &Draw, compilation: &Compilation, repeat: u32) -> Result<Run> {
        let start = Instant::now();
        let planned = self.plan_draw(job, draw, compilation)?;
        let compile_time = start.elapsed();
        let state = DrawState::new(job, draw)?;
        let drawn = job.assembly(draw)?.0.drawn();
        // The images outlive the sessions of the runs, since they are read back after the last.
        let session = Session::new(self);
        let attachments = Attachments::new(&session, job, draw, &state)?;

        let stages: Vec<Stages> =
            planned.passes.iter().map(|pass| pass.iter().map(|(module, stage)| (module, *stage)).collect()).collect();
        let mut run = self.execute(job, &stages, planned.memory, (repeat, compile_time), |bindings| {
            let session = bindings.session;
            let arena = &bindings.arena;

            let start = Instant::now();
            let mut pipelines = Vec::new();
            for ((modules, pass), own) in stages.iter().zip(&planned.plan.passes).zip(&bindings.passes) {
                pipelines.push(match modules[..] {
                    [(module, vk::ShaderStageFlags::COMPUTE)] => {
                        session.compute_pipeline(&module.words, module.required_subgroup_size(), own.layout)?
                    }
                    _ => {
                        let first = modules[0].0;
                        let shaders = PipelineShaders {
                            modules: modules.iter().map(|&(module, stage)| (&module.words[..], stage)).collect(),
                            subgroup_size: first.required_subgroup_size(),
                            layout: own.layout,
                        };
                        let attributes = &first.reflection.vertex_attributes;
                        let geometry = Geometry { attributes, topology: pass.topology, restarts: pass.restarts };
                        let state = self.pipeline_state((job, draw), &state, drawn, modules)?;
                        session.graphics_pipeline(&shaders, &geometry, &state, attachments.render_pass)?
                    }
                });
            }
            let pipeline_time = start.elapsed();

            let first_module = stages[stages.len() - 1][0].0;
            let attributes = first_module.reflection.vertex_attributes.iter().zip(&first_module.attributes);
            let starts = attributes.map(|(attribute, &address)| {
                let count = match (attribute.per_instance, draw.indices) {
                    (true, _) => draw.instances,
                    (false, None) => draw.vertices,
                    (false, Some(_)) => 1,
                };
                let last = u64::from(count.saturating_sub(1)) * u64::from(attribute.stride);
                arena.find(address, last).ok_or_else(|| failure("a vertex attribute lies outside guest memory"))
            });
            let starts = starts.collect::<Result<Vec<_>>>()?;
            let indices = planned.index_buffer(bindings)?;
            let begin = vk::RenderPassBeginInfo::default()
                .render_pass(attachments.render_pass)
                .framebuffer(attachments.framebuffer)
                .render_area(vk::Extent2D { width: draw.width, height: draw.height }.into());
            // SAFETY: each pipeline has its bindings' layout, and the framebuffer its render pass.
            let work = session.record(|raw, commands| unsafe {
                attachments.transfer(raw, commands, true);
                for (binding, start) in (0..).zip(starts) {
                    raw.cmd_bind_vertex_buffers(commands, binding, &[arena.buffer], &[start]);
                }
                if let Some((offset, index_type)) = indices {
                    raw.cmd_bind_index_buffer(commands, arena.buffer, offset, index_type);
                }
                planned.record(commands, &DrawObjects { bindings, pipelines: &pipelines, render_pass: &begin });
                attachments.transfer(raw, commands, false);
            })?;
            Ok((work, pipeline_time))
        })?;
        if repeat > 0 {
            attachments.write_back(&mut run.regions);
        }
        Ok(run)
    }
}
