//! Builds a graphics pipeline.

use ash::vk;

use super::state::PipelineState;
use crate::runner::vulkan::session::Session;
use crate::{Result, Topology, VertexAttribute};

pub struct PipelineShaders<'s> {
    pub modules: Vec<(&'s [u32], vk::ShaderStageFlags)>,
    /// The size of the full subgroups that the first needs. Only a mesh shader has whole waves.
    pub subgroup_size: Option<u32>,
    pub layout: vk::PipelineLayout,
}

/// What a pipeline's first stage is given. One with a mesh shader ignores it.
#[derive(Default)]
pub struct Geometry<'g> {
    pub attributes: &'g [VertexAttribute],
    /// `None` is a list of triangles.
    pub topology: Option<Topology>,
    pub restarts: bool,
}

impl Session<'_> {
    pub(super) fn graphics_pipeline(
        &self,
        shaders: &PipelineShaders,
        geometry: &Geometry,
        state: &PipelineState,
        pass: vk::RenderPass,
    ) -> Result<vk::Pipeline> {
        let _span = tracing::info_span!("pipeline").entered();
        let mut required = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        let mut stages = Vec::new();
        for &(words, stage) in &shaders.modules {
            let code = self.shader_module(words)?;
            stages.push(vk::PipelineShaderStageCreateInfo::default().stage(stage).module(code).name(c"main"));
        }
        if let Some(size) = shaders.subgroup_size {
            required.required_subgroup_size = size;
            stages[0] =
                stages[0].flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS).push_next(&mut required);
        }
        let describe_input = |&VertexAttribute { location, vulkan_format, stride, per_instance, .. }| {
            let input_rate = if per_instance { vk::VertexInputRate::INSTANCE } else { vk::VertexInputRate::VERTEX };
            let binding = location;
            let format = vk::Format::from_raw(vulkan_format as i32);
            let attribute = vk::VertexInputAttributeDescription { location, binding, format, offset: 0 };
            (vk::VertexInputBindingDescription { binding, stride, input_rate }, attribute)
        };
        let (buffers, attributes): (Vec<_>, Vec<_>) = geometry.attributes.iter().map(describe_input).unzip();
        let vertices = vk::PipelineVertexInputStateCreateInfo::default()
            .vertex_binding_descriptions(&buffers)
            .vertex_attribute_descriptions(&attributes);
        let topology = geometry.topology.unwrap_or(Topology::TriangleList);
        let assembly = vk::PipelineInputAssemblyStateCreateInfo::default()
            .topology(vk::PrimitiveTopology::from_raw(topology.vulkan_topology() as i32))
            .primitive_restart_enable(geometry.restarts);
        let patches = vk::PipelineTessellationStateCreateInfo::default().patch_control_points(topology.vertices());
        let viewport =
            vk::PipelineViewportStateCreateInfo::default().viewports(&state.viewports).scissors(&state.scissors);
        let samples = vk::PipelineMultisampleStateCreateInfo::default()
            .rasterization_samples(state.samples)
            .sample_shading_enable(state.shades_each_sample)
            .min_sample_shading(1.0)
            .sample_mask(&state.sample_mask);
        let blend = vk::PipelineColorBlendStateCreateInfo::default()
            .attachments(&state.attachments)
            .logic_op_enable(state.logic.is_some())
            .logic_op(state.logic.unwrap_or_default())
            .blend_constants(state.blend_constant);
        let info = vk::GraphicsPipelineCreateInfo::default()
            .stages(&stages)
            .vertex_input_state(&vertices)
            .input_assembly_state(&assembly)
            .viewport_state(&viewport)
            .tessellation_state(&patches)
            .rasterization_state(&state.rasterization)
            .multisample_state(&samples)
            .depth_stencil_state(&state.tests)
            .color_blend_state(&blend)
            .layout(shaders.layout)
            .render_pass(pass);
        // SAFETY: the layout has every binding and push constant that the modules use.
        let created = unsafe { self.device.raw.create_graphics_pipelines(vk::PipelineCache::null(), &[info], None) };
        let created = created.map(|pipelines| pipelines[0]).map_err(|(_, result)| result);
        self.own("create the pipeline", created, ash::Device::destroy_pipeline)
    }
}
