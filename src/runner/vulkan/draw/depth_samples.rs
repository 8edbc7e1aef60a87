//! Fills a multisampled image of depth and stencil. Nothing but a draw can, so one triangle covers each layer, and its
//! shader exports each sample's values.

use ash::vk;
use rspirv::binary::Assemble;
use rspirv::dr::{self, Builder, Operand};
use rspirv::spirv::{
    AddressingModel, BuiltIn, Capability, Decoration, ExecutionMode, ExecutionModel, FunctionControl, MemoryModel,
    StorageClass, Word,
};

use super::attachments::Attachment;
use super::pipeline::{Geometry, PipelineShaders};
use super::state::PipelineState;
use crate::job::Draw;
use crate::runner::vulkan::failure;
use crate::runner::vulkan::multisample::sample_buffer;
use crate::runner::vulkan::session::{DescriptorContents, Session, SetDescriptor};
use crate::{Feature, Result};

pub struct DepthLoader {
    pipeline: vk::Pipeline,
    layout: vk::PipelineLayout,
    set: vk::DescriptorSet,
    render_pass: vk::RenderPass,
    /// One for each layer.
    framebuffers: Vec<vk::Framebuffer>,
    area: vk::Rect2D,
}

impl DepthLoader {
    pub fn new(session: &Session, image: &Attachment, draw: &Draw, samples: u32) -> Result<Self> {
        let aspects: Vec<_> = image.aspects.iter().map(|aspect| aspect.mask).collect();
        let has_stencil = aspects.contains(&vk::ImageAspectFlags::STENCIL);
        let device = session.device;
        if device.features.sample_rate_shading == 0 || (has_stencil && !device.profile().has(Feature::StencilExport)) {
            return Err(failure(
                "filling multisampled depth and stencil needs sampleRateShading and VK_EXT_shader_stencil_export",
            ));
        }
        let descriptors = (0..).zip(&image.aspects).map(|(binding, aspect)| {
            let buffer = vk::DescriptorBufferInfo::default().buffer(aspect.initial.buffer).range(vk::WHOLE_SIZE);
            let (ty, stages) = (vk::DescriptorType::STORAGE_BUFFER, vk::ShaderStageFlags::FRAGMENT);
            SetDescriptor::single(binding, ty, stages, DescriptorContents::Buffer(buffer))
        });
        let (set_layout, set) = session.descriptor_set(&descriptors.collect::<Vec<_>>())?;
        let layout = session.pipeline_layout(0, set_layout, &[])?;
        let render_pass = session.render_pass([(None, image.format)].into_iter(), samples)?;
        let framebuffer = |layer| {
            let range = image.whole.base_array_layer(layer).layer_count(1);
            let view = image.view(session, image.format, range, vk::ImageUsageFlags::DEPTH_STENCIL_ATTACHMENT)?;
            session.framebuffer(render_pass, &[view], draw, 1)
        };

        let area: vk::Rect2D = vk::Extent2D { width: draw.width, height: draw.height }.into();
        let always = vk::CompareOp::ALWAYS;
        let replaces =
            vk::StencilOpState::default().compare_op(always).pass_op(vk::StencilOp::REPLACE).write_mask(0xff);
        let tests = vk::PipelineDepthStencilStateCreateInfo::default().depth_test_enable(true).depth_write_enable(true);
        let state = PipelineState {
            viewports: vec![vk::Viewport::default().width(draw.width as f32).height(draw.height as f32).max_depth(1.0)],
            scissors: vec![area],
            rasterization: vk::PipelineRasterizationStateCreateInfo::default().line_width(1.0),
            samples: vk::SampleCountFlags::from_raw(samples),
            shades_each_sample: true,
            sample_mask: [u32::MAX],
            tests: tests.depth_compare_op(always).stencil_test_enable(has_stencil).front(replaces).back(replaces),
            attachments: Vec::new(),
            logic: None,
            blend_constant: [0.0; 4],
        };
        let unbuilt = |error: dr::Error| failure(error.to_string());
        let vertex = vertex_shader().map_err(unbuilt)?;
        let pixel = pixel_shader(&aspects, [draw.width, draw.height, samples]).map_err(unbuilt)?;
        let modules = vec![(&vertex[..], vk::ShaderStageFlags::VERTEX), (&pixel[..], vk::ShaderStageFlags::FRAGMENT)];
        let shaders = PipelineShaders { modules, subgroup_size: None, layout };
        Ok(Self {
            pipeline: session.graphics_pipeline(&shaders, &Geometry::default(), &state, render_pass)?,
            framebuffers: (0..draw.layers).map(framebuffer).collect::<Result<_>>()?,
            layout,
            set,
            render_pass,
            area,
        })
    }

    /// # Safety
    /// `commands` is being recorded outside a render pass.
    pub unsafe fn record(&self, raw: &ash::Device, commands: vk::CommandBuffer) {
        let point = vk::PipelineBindPoint::GRAPHICS;
        for (layer, &framebuffer) in (0..).zip(&self.framebuffers) {
            let begin = vk::RenderPassBeginInfo::default().render_pass(self.render_pass).framebuffer(framebuffer);
            // SAFETY: the set matches the pipeline's layout, and the framebuffer its render pass.
            unsafe {
                raw.cmd_begin_render_pass(commands, &begin.render_area(self.area), vk::SubpassContents::INLINE);
                raw.cmd_bind_pipeline(commands, point, self.pipeline);
                raw.cmd_bind_descriptor_sets(commands, point, self.layout, 0, &[self.set], &[]);
                raw.cmd_draw(commands, 3, 1, 0, layer);
                raw.cmd_end_render_pass(commands);
            }
        }
    }
}

/// A module's builder, and the variables of its entry point.
struct Module {
    b: Builder,
    variables: Vec<Word>,
}

impl Module {
    fn new() -> Self {
        let mut b = Builder::new();
        b.set_version(1, 5);
        b.capability(Capability::Shader);
        b.memory_model(AddressingModel::Logical, MemoryModel::GLSL450);
        Self { b, variables: Vec::new() }
    }

    /// An input or an output: a built-in, or else the one at location 0.
    fn variable(&mut self, class: StorageClass, ty: Word, built_in: Option<BuiltIn>) -> Word {
        let pointer = self.b.type_pointer(None, class, ty);
        let variable = self.b.variable(pointer, None, class, None);
        match built_in {
            Some(built_in) => self.b.decorate(variable, Decoration::BuiltIn, [Operand::BuiltIn(built_in)]),
            None => self.b.decorate(variable, Decoration::Location, [0u32.into()]),
        }
        self.variables.push(variable);
        variable
    }

    /// Adds the entry point, whose one block `body` fills.
    fn main(
        &mut self,
        model: ExecutionModel,
        body: impl FnOnce(&mut Builder) -> Result<(), dr::Error>,
    ) -> Result<Word, dr::Error> {
        let b = &mut self.b;
        let void = b.type_void();
        let signature = b.type_function(void, []);
        let main = b.begin_function(void, None, FunctionControl::NONE, signature)?;
        b.begin_block(None)?;
        body(b)?;
        b.ret()?;
        b.end_function()?;
        b.entry_point(model, main, "main", &self.variables);
        Ok(main)
    }
}

/// Covers the viewport with one triangle, and passes its instance on as the layer.
fn vertex_shader() -> Result<Vec<u32>, dr::Error> {
    let mut module = Module::new();
    let uint = module.b.type_int(32, 0);
    let float = module.b.type_float(32, None);
    let boolean = module.b.type_bool();
    let vector = module.b.type_vector(float, 4);
    let [index, instance] = [BuiltIn::VertexIndex, BuiltIn::InstanceIndex]
        .map(|built_in| module.variable(StorageClass::Input, uint, Some(built_in)));
    let position = module.variable(StorageClass::Output, vector, Some(BuiltIn::Position));
    let layer = module.variable(StorageClass::Output, uint, None);
    let [near, far, zero, one] = [-1f32, 3.0, 0.0, 1.0].map(|number| module.b.constant_bit32(float, number.to_bits()));
    let far_vertices = [1, 2].map(|number| module.b.constant_bit32(uint, number));
    module.main(ExecutionModel::Vertex, |b| {
        let index = b.load(uint, None, index, None, [])?;
        let mut corner = [zero, zero, zero, one];
        for (axis, far_vertex) in corner.iter_mut().zip(far_vertices) {
            let is_far = b.i_equal(boolean, None, index, far_vertex)?;
            *axis = b.select(float, None, is_far, far, near)?;
        }
        let corner = b.composite_construct(vector, None, corner)?;
        b.store(position, corner, None, [])?;
        let instance = b.load(uint, None, instance, None, [])?;
        b.store(layer, instance, None, [])
    })?;
    Ok(module.b.module().assemble())
}

/// Exports each of the `aspects` from the buffer whose binding is its place among them.
fn pixel_shader(aspects: &[vk::ImageAspectFlags], [width, height, samples]: [u32; 3]) -> Result<Vec<u32>, dr::Error> {
    let mut module = Module::new();
    module.b.capability(Capability::SampleRateShading);
    let uint = module.b.type_int(32, 0);
    let float = module.b.type_float(32, None);
    let vector = module.b.type_vector(float, 4);
    let position = module.variable(StorageClass::Input, vector, Some(BuiltIn::FragCoord));
    let [layer, sample] =
        [None, Some(BuiltIn::SampleId)].map(|built_in| module.variable(StorageClass::Input, uint, built_in));
    for integer in [layer, sample] {
        module.b.decorate(integer, Decoration::Flat, []);
    }
    let block = sample_buffer(&mut module.b);
    let mut exports = Vec::new();
    let mut modes = vec![ExecutionMode::OriginUpperLeft];
    for (binding, &aspect) in (0u32..).zip(aspects) {
        let buffer = module.b.variable(block, None, StorageClass::StorageBuffer, None);
        module.b.decorate(buffer, Decoration::DescriptorSet, [0u32.into()]);
        module.b.decorate(buffer, Decoration::Binding, [binding.into()]);
        module.variables.push(buffer);
        let (ty, built_in, mode) = if aspect == vk::ImageAspectFlags::DEPTH {
            (float, BuiltIn::FragDepth, ExecutionMode::DepthReplacing)
        } else {
            module.b.capability(Capability::StencilExportEXT);
            module.b.extension("SPV_EXT_shader_stencil_export");
            (uint, BuiltIn::FragStencilRefEXT, ExecutionMode::StencilRefReplacingEXT)
        };
        exports.push((buffer, ty, module.variable(StorageClass::Output, ty, Some(built_in))));
        modes.push(mode);
    }
    let [zero, width, height, samples] =
        [0, width, height, samples].map(|number| module.b.constant_bit32(uint, number));
    let dword = module.b.type_pointer(None, StorageClass::StorageBuffer, uint);
    let main = module.main(ExecutionModel::Fragment, |b| {
        let position = b.load(vector, None, position, None, [])?;
        let mut axis = |index| {
            let coordinate = b.composite_extract(float, None, position, [index])?;
            b.convert_f_to_u(uint, None, coordinate)
        };
        let [x, y] = [axis(0)?, axis(1)?];
        let sample = b.load(uint, None, sample, None, [])?;
        let mut index = b.load(uint, None, layer, None, [])?;
        for (size, coordinate) in [(samples, sample), (height, y), (width, x)] {
            let start = b.i_mul(uint, None, index, size)?;
            index = b.i_add(uint, None, start, coordinate)?;
        }
        for (buffer, ty, output) in exports {
            let pointer = b.access_chain(dword, None, buffer, [zero, index, zero])?;
            let bits = b.load(uint, None, pointer, None, [])?;
            let value = if ty == uint { bits } else { b.bitcast(ty, None, bits)? };
            b.store(output, value, None, [])?;
        }
        Ok(())
    })?;
    for mode in modes {
        module.b.execution_mode(main, mode, []);
    }
    Ok(module.b.module().assemble())
}
