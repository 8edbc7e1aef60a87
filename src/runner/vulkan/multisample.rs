//! Vulkan cannot copy between a buffer and a multisampled image, so a compute shader does it.

use ash::vk;
use rspirv::binary::Assemble;
use rspirv::dr::{self, Builder, Operand};
use rspirv::spirv::{
    AddressingModel, BuiltIn, Capability, Decoration, Dim, ExecutionMode, ExecutionModel, FunctionControl, ImageFormat,
    ImageOperands, MemoryModel, StorageClass,
};

use super::failure;
use super::session::{DescriptorContents, LAYOUT, Session, SetDescriptor};
use crate::Result;

/// What is done with the image.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SampleAccess {
    /// This and the next take a storage image of unsigned integers.
    Write,
    Read,
    /// It reads a sampled image, as depth and stencil have to be.
    Fetch {
        is_float: bool,
    },
}

pub struct SampleCopier {
    pipeline: vk::Pipeline,
    layout: vk::PipelineLayout,
    set: vk::DescriptorSet,
    groups: [u32; 3],
}

impl SampleCopier {
    /// `view` is an array. `buffer` has four dwords for each texel, and a slice for each sample.
    pub fn new(
        session: &Session,
        view: vk::ImageView,
        buffer: vk::Buffer,
        [width, height, layers]: [u32; 3],
        samples: u32,
        access: SampleAccess,
    ) -> Result<Self> {
        let groups = [width, height, layers * samples];
        let limits = &session.device.limits;
        let bytes = groups.iter().fold(16, |bytes, &count| bytes * u64::from(count));
        if groups[2] > limits.max_compute_work_group_count[2] || bytes > limits.max_storage_buffer_range.into() {
            return Err(failure("a multisampled image is too large for the device"));
        }
        let image = vk::DescriptorImageInfo::default().image_view(view).image_layout(LAYOUT);
        let buffer = vk::DescriptorBufferInfo::default().buffer(buffer).range(bytes);
        let is_sampled = matches!(access, SampleAccess::Fetch { .. });
        let image_type = if is_sampled { vk::DescriptorType::SAMPLED_IMAGE } else { vk::DescriptorType::STORAGE_IMAGE };
        let bindings = [
            (0, image_type, DescriptorContents::Images(vec![image])),
            (1, vk::DescriptorType::STORAGE_BUFFER, DescriptorContents::Buffer(buffer)),
        ];
        let stages = vk::ShaderStageFlags::COMPUTE;
        let bindings = bindings.map(|(binding, ty, contents)| SetDescriptor::single(binding, ty, stages, contents));
        let (set_layout, set) = session.descriptor_set(&bindings)?;
        let layout = session.pipeline_layout(0, set_layout, &[])?;
        let words = shader(groups, samples, access).map_err(|error| failure(error.to_string()))?;
        Ok(Self { pipeline: session.compute_pipeline(&words, None, layout)?, layout, set, groups })
    }

    /// # Safety
    /// `commands` is being recorded outside a render pass.
    pub unsafe fn record(&self, raw: &ash::Device, commands: vk::CommandBuffer) {
        let point = vk::PipelineBindPoint::COMPUTE;
        let [x, y, z] = self.groups;
        // SAFETY: the set matches the pipeline's layout, and the counts are within the limit.
        unsafe {
            raw.cmd_bind_pipeline(commands, point, self.pipeline);
            raw.cmd_bind_descriptor_sets(commands, point, self.layout, 0, &[self.set], &[]);
            raw.cmd_dispatch(commands, x, y, z);
        }
    }
}

/// The type of a pointer to a buffer that has four dwords for each sample.
pub fn sample_buffer(b: &mut Builder) -> u32 {
    let uint = b.type_int(32, 0);
    let quad = b.type_vector(uint, 4);
    let array = b.type_runtime_array(quad);
    let block = b.type_struct([array]);
    b.decorate(array, Decoration::ArrayStride, [16u32.into()]);
    b.decorate(block, Decoration::Block, []);
    b.member_decorate(block, 0, Decoration::Offset, [0u32.into()]);
    b.type_pointer(None, StorageClass::StorageBuffer, block)
}

/// Each invocation moves one sample.
fn shader([width, height, _]: [u32; 3], samples: u32, access: SampleAccess) -> Result<Vec<u32>, dr::Error> {
    use Capability::*;
    let mut b = Builder::new();
    b.set_version(1, 5);
    let (capabilities, storage): (&[_], _) = match access {
        SampleAccess::Write => (&[Shader, StorageImageMultisample, ImageMSArray, StorageImageWriteWithoutFormat], 2),
        SampleAccess::Read => (&[Shader, StorageImageMultisample, ImageMSArray, StorageImageReadWithoutFormat], 2),
        SampleAccess::Fetch { .. } => (&[Shader], 1),
    };
    for &needed in capabilities {
        b.capability(needed);
    }
    b.memory_model(AddressingModel::Logical, MemoryModel::GLSL450);
    let void = b.type_void();
    let uint = b.type_int(32, 0);
    let [triple, quad] = [3, 4].map(|count| b.type_vector(uint, count));
    let component = if access == (SampleAccess::Fetch { is_float: true }) { b.type_float(32, None) } else { uint };
    let fetched = b.type_vector(component, 4);
    let image_type = b.type_image(component, Dim::Dim2D, 0, 1, 1, storage, ImageFormat::Unknown, None);
    let [id, image] =
        [(StorageClass::Input, triple), (StorageClass::UniformConstant, image_type)].map(|(class, pointee)| {
            let pointer = b.type_pointer(None, class, pointee);
            b.variable(pointer, None, class, None)
        });
    let block = sample_buffer(&mut b);
    let buffer = b.variable(block, None, StorageClass::StorageBuffer, None);
    b.decorate(id, Decoration::BuiltIn, [Operand::BuiltIn(BuiltIn::GlobalInvocationId)]);
    for (binding, variable) in [(0u32, image), (1, buffer)] {
        b.decorate(variable, Decoration::DescriptorSet, [0u32.into()]);
        b.decorate(variable, Decoration::Binding, [binding.into()]);
    }
    let [zero, width, height, samples] = [0, width, height, samples].map(|number| b.constant_bit32(uint, number));
    let element = b.type_pointer(None, StorageClass::StorageBuffer, quad);
    let signature = b.type_function(void, []);

    let main = b.begin_function(void, None, FunctionControl::NONE, signature)?;
    b.begin_block(None)?;
    let position = b.load(triple, None, id, None, [])?;
    let mut axis = |index| b.composite_extract(uint, None, position, [index]);
    let x = axis(0)?;
    let y = axis(1)?;
    let slice = axis(2)?;
    let mut index = slice;
    for (size, coordinate) in [(height, y), (width, x)] {
        let start = b.i_mul(uint, None, index, size)?;
        index = b.i_add(uint, None, start, coordinate)?;
    }
    let layer = b.u_div(uint, None, slice, samples)?;
    let sample = b.u_mod(uint, None, slice, samples)?;
    let place = b.composite_construct(triple, None, [x, y, layer])?;
    let loaded = b.load(image_type, None, image, None, [])?;
    let pointer = b.access_chain(element, None, buffer, [zero, index])?;
    let sample = [Operand::IdRef(sample)];
    match access {
        SampleAccess::Write => {
            let texel = b.load(quad, None, pointer, None, [])?;
            b.image_write(loaded, place, texel, Some(ImageOperands::SAMPLE), sample)?;
        }
        SampleAccess::Read => {
            let texel = b.image_read(quad, None, loaded, place, Some(ImageOperands::SAMPLE), sample)?;
            b.store(pointer, texel, None, [])?;
        }
        SampleAccess::Fetch { is_float } => {
            let texel = b.image_fetch(fetched, None, loaded, place, Some(ImageOperands::SAMPLE), sample)?;
            let bits = if is_float { b.bitcast(quad, None, texel)? } else { texel };
            b.store(pointer, bits, None, [])?;
        }
    }
    b.ret()?;
    b.end_function()?;
    b.entry_point(ExecutionModel::GLCompute, main, "main", [id, image, buffer]);
    b.execution_mode(main, ExecutionMode::LocalSize, [1, 1, 1]);
    Ok(b.module().assemble())
}
