//! Builds a compute pipeline, and dispatches it.

use std::time::Instant;

use ash::vk;

use super::arena::Arena;
use super::session::Session;
use super::{Bound, Device, failure};
use crate::job::{Job, Run};
use crate::{Feature, Result};

const STAGE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;

impl Device {
    /// Runs a module on the job's memory. Compiling it began at `start`.
    pub(crate) fn dispatch(
        &self,
        job: &Job,
        module: &Bound,
        groups: [u32; 3],
        repeat: u32,
        start: Instant,
    ) -> Result<Run> {
        let (reflection, mut compile_time) = (&module.reflection, start.elapsed());
        let most = self.limits.max_compute_work_group_count;
        if groups.iter().zip(most).any(|(&count, most)| count > most) {
            return Err(failure(format!("the job has {groups:?} workgroups, but the device dispatches {most:?}")));
        }
        let session = Session::new(self);
        let arena = Arena::new(&session, job, &[module])?;
        let descriptors = (0..reflection.bindings.len()).map(|index| arena.descriptor(0, module, index, STAGE));
        let (set_layout, set) = session.descriptor_set(&descriptors.collect::<Result<Vec<_>>>()?)?;
        let (pushed, offset): (&[u8], _) =
            (bytemuck::cast_slice(&module.push_constants), reflection.push_constant_offset);
        let range = vk::PushConstantRange { stage_flags: STAGE, offset, size: pushed.len() as u32 };
        let layout = session.pipeline_layout(reflection.descriptor_set, set_layout, &[range])?;

        let start = Instant::now();
        let pipeline = session.compute_pipeline(module, layout)?;
        compile_time += start.elapsed();

        let point = vk::PipelineBindPoint::COMPUTE;
        // SAFETY: the set and the push constants match the pipeline's layout, and the counts are within the limit.
        let work = session.record(|raw, commands| unsafe {
            raw.cmd_bind_pipeline(commands, point, pipeline);
            raw.cmd_bind_descriptor_sets(commands, point, layout, reflection.descriptor_set, &[set], &[]);
            if !pushed.is_empty() {
                raw.cmd_push_constants(commands, layout, STAGE, offset, pushed);
            }
            raw.cmd_dispatch(commands, groups[0], groups[1], groups[2]);
        })?;
        let (regions, run_seconds) = arena.run(job, work, repeat)?;
        Ok(Run { regions, compile_seconds: compile_time.as_secs_f64(), run_seconds })
    }
}

impl Session<'_> {
    fn compute_pipeline(&self, module: &Bound, layout: vk::PipelineLayout) -> Result<vk::Pipeline> {
        let _span = tracing::info_span!("pipeline").entered();
        let code = self.shader_module(&module.words)?;
        let mut stage = vk::PipelineShaderStageCreateInfo::default().stage(STAGE).module(code).name(c"main");
        let mut required = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        if let Some(size) = module.reflection.subgroup_size
            && module.reflection.features.contains(&Feature::SubgroupSizeControl)
        {
            required.required_subgroup_size = size;
            stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS).push_next(&mut required);
        }
        let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout);
        // SAFETY: the layout has every binding and push constant that the reflection lists.
        let created = unsafe { self.device.raw.create_compute_pipelines(vk::PipelineCache::null(), &[info], None) };
        let created = created.map(|pipelines| pipelines[0]).map_err(|(_, result)| result);
        self.own("create the pipeline", created, ash::Device::destroy_pipeline)
    }
}
