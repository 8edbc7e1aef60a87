//! The Vulkan objects of one run. A session owns all that it makes, and destroys it in reverse order when dropped.

use std::cell::RefCell;
use std::collections::HashSet;
use std::mem::transmute;
use std::sync::PoisonError;

use ash::prelude::VkResult;
use ash::vk;

use super::{Device, cannot, failure};
use crate::create_info::DescriptorSetLayoutBinding;
use crate::{Binding, Result};

/// Images stay in one layout throughout.
pub const LAYOUT: vk::ImageLayout = vk::ImageLayout::GENERAL;

type Destructor = Box<dyn FnOnce(&ash::Device)>;

pub struct Session<'d> {
    pub device: &'d Device,
    destructors: RefCell<Vec<Destructor>>,
}

/// What one binding holds.
pub struct SetDescriptor {
    layout: vk::DescriptorSetLayoutBinding<'static>,
    flags: vk::DescriptorBindingFlags,
    contents: DescriptorContents,
}

pub enum DescriptorContents {
    Buffer(vk::DescriptorBufferInfo),
    Buffers(Vec<vk::DescriptorBufferInfo>),
    Texels(vk::BufferView),
    /// An image or a sampler, or an array of them. A heap may have none.
    Images(Vec<vk::DescriptorImageInfo>),
}

impl SetDescriptor {
    /// One of a module's bindings.
    pub fn of(binding: &Binding, stages: vk::ShaderStageFlags, heap_length: u32, contents: DescriptorContents) -> Self {
        let layout = binding.layout(stages.as_raw(), heap_length);
        // SAFETY: the two have one layout.
        let layout = unsafe { transmute::<DescriptorSetLayoutBinding, vk::DescriptorSetLayoutBinding>(layout) };
        Self { layout, flags: vk::DescriptorBindingFlags::from_raw(binding.layout_flags()), contents }
    }

    /// A single descriptor of one of the runner's own shaders.
    pub fn single(
        binding: u32,
        ty: vk::DescriptorType,
        stages: vk::ShaderStageFlags,
        contents: DescriptorContents,
    ) -> Self {
        let layout = vk::DescriptorSetLayoutBinding::default().binding(binding).descriptor_type(ty);
        Self { layout: layout.descriptor_count(1).stage_flags(stages), flags: Default::default(), contents }
    }
}

/// Makes later commands wait for all earlier ones. An image that is `discarded` loses its contents, and gets `LAYOUT`.
///
/// # Safety
/// `commands` is being recorded outside a render pass, and the range is that of the whole image.
pub unsafe fn wait(
    raw: &ash::Device,
    commands: vk::CommandBuffer,
    discarded: Option<(vk::Image, vk::ImageSubresourceRange)>,
) {
    let written = vk::AccessFlags::MEMORY_WRITE;
    let used = vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE;
    let memory = [vk::MemoryBarrier::default().src_access_mask(written).dst_access_mask(used)];
    let image = discarded.map(|(image, whole)| {
        let barrier = vk::ImageMemoryBarrier::default().image(image).subresource_range(whole);
        barrier.new_layout(LAYOUT).src_access_mask(written).dst_access_mask(used)
    });
    let all = vk::PipelineStageFlags::ALL_COMMANDS;
    // SAFETY: as the caller promises.
    unsafe { raw.cmd_pipeline_barrier(commands, all, all, Default::default(), &memory, &[], image.as_slice()) };
}

impl<'d> Session<'d> {
    pub fn new(device: &'d Device) -> Self {
        Self { device, destructors: RefCell::default() }
    }

    /// Takes over a handle that was just created. `destroy` is the device's function for handles of its type.
    pub fn own<T: Copy + 'static>(
        &self,
        action: &'static str,
        created: VkResult<T>,
        destroy: unsafe fn(&ash::Device, T, Option<&vk::AllocationCallbacks>),
    ) -> Result<T> {
        let handle = created.map_err(cannot(action))?;
        // SAFETY: it runs once, when no submitted work is left, and after the objects made later are gone.
        self.destructors.borrow_mut().push(Box::new(move |device| unsafe { destroy(device, handle, None) }));
        Ok(handle)
    }

    /// Memory that has the `required` properties, and if possible the `preferred` ones.
    fn allocate(
        &self,
        needs: vk::MemoryRequirements,
        required: vk::MemoryPropertyFlags,
        preferred: vk::MemoryPropertyFlags,
    ) -> Result<vk::DeviceMemory> {
        let Device { raw, instance, physical, .. } = self.device;
        // SAFETY: the device belongs to the instance.
        let memory = unsafe { instance.raw.get_physical_device_memory_properties(*physical) };
        let type_with = |flags| {
            let mut types = (0..).zip(memory.memory_types_as_slice());
            types.find(|(index, ty)| needs.memory_type_bits >> index & 1 != 0 && ty.property_flags.contains(flags))
        };
        let (index, _) =
            type_with(required | preferred).or(type_with(required)).ok_or(failure("no suitable memory"))?;
        let mut addressable = vk::MemoryAllocateFlagsInfo::default();
        if self.device.profile().device_addresses {
            addressable.flags = vk::MemoryAllocateFlags::DEVICE_ADDRESS;
        }
        let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
        // SAFETY: the type is one of the device's, and the size came from it.
        let created = unsafe { raw.allocate_memory(&info.push_next(&mut addressable), None) };
        self.own("allocate memory", created, ash::Device::free_memory)
    }

    /// A buffer of `size` bytes, which is not 0, with memory of its own as for `allocate`.
    pub fn buffer(
        &self,
        size: u64,
        usage: vk::BufferUsageFlags,
        required: vk::MemoryPropertyFlags,
        preferred: vk::MemoryPropertyFlags,
    ) -> Result<(vk::Buffer, vk::DeviceMemory)> {
        let raw = &self.device.raw;
        let usage = usage | vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
        // SAFETY: the size and usage are valid.
        let created = unsafe { raw.create_buffer(&vk::BufferCreateInfo::default().size(size).usage(usage), None) };
        let buffer = self.own("create a buffer", created, ash::Device::destroy_buffer)?;
        // SAFETY: the buffer was just made.
        let memory = self.allocate(unsafe { raw.get_buffer_memory_requirements(buffer) }, required, preferred)?;
        // SAFETY: the memory is new, and meets the buffer's requirements.
        unsafe { raw.bind_buffer_memory(buffer, memory, 0) }.map_err(cannot("bind memory"))?;
        Ok((buffer, memory))
    }

    /// A buffer for copies to and from the device.
    pub fn staging(&self, size: usize) -> Result<Staging<'_>> {
        use vk::MemoryPropertyFlags as Flags;
        let mappable = Flags::HOST_VISIBLE | Flags::HOST_COHERENT;
        let (buffer, memory) =
            self.buffer(size as u64, vk::BufferUsageFlags::STORAGE_BUFFER, mappable, Flags::HOST_CACHED)?;
        // SAFETY: the memory is host-visible, at least this large, and not mapped yet.
        let mapped = unsafe { self.device.raw.map_memory(memory, 0, size as u64, vk::MemoryMapFlags::empty()) };
        let start = mapped.map_err(cannot("map memory"))?.cast::<u8>();
        // SAFETY: `size` bytes are mapped there until the session ends, and this is their only slice. The device
        // writes them only during `submit`.
        let bytes = unsafe {
            start.write_bytes(0, size);
            std::slice::from_raw_parts_mut(start, size)
        };
        Ok(Staging { buffer, bytes })
    }

    /// An image with memory of its own. The device must support it.
    pub fn image(&self, info: &vk::ImageCreateInfo) -> Result<vk::Image> {
        let raw = &self.device.raw;
        let local = vk::MemoryPropertyFlags::DEVICE_LOCAL;
        // SAFETY: the callers have checked it against the device's formats and limits.
        let image = self.own("create an image", unsafe { raw.create_image(info, None) }, ash::Device::destroy_image)?;
        // SAFETY: the image was just made.
        let memory = self.allocate(unsafe { raw.get_image_memory_requirements(image) }, Default::default(), local)?;
        // SAFETY: the memory is new, and meets the image's requirements.
        unsafe { raw.bind_image_memory(image, memory, 0) }.map_err(cannot("bind memory"))?;
        Ok(image)
    }

    /// A view that has only some of its image's `usage`.
    pub fn image_view(&self, info: vk::ImageViewCreateInfo, usage: vk::ImageUsageFlags) -> Result<vk::ImageView> {
        let mut usage = vk::ImageViewUsageCreateInfo::default().usage(usage);
        // SAFETY: the callers view what the image has, in a format of its size that the device has for this usage.
        let created = unsafe { self.device.raw.create_image_view(&info.push_next(&mut usage), None) };
        self.own("create an image view", created, ash::Device::destroy_image_view)
    }

    /// A view of whole elements of a buffer that was made for texels, or a null one if the range has no buffer.
    pub fn buffer_view(&self, range: vk::DescriptorBufferInfo, format: u32) -> Result<vk::BufferView> {
        if range.buffer == vk::Buffer::null() {
            return Ok(vk::BufferView::null());
        }
        let info = vk::BufferViewCreateInfo::default().buffer(range.buffer).offset(range.offset).range(range.range);
        // SAFETY: the range is aligned and inside the buffer, and modules ask only for formats that every device has.
        let created =
            unsafe { self.device.raw.create_buffer_view(&info.format(vk::Format::from_raw(format as i32)), None) };
        self.own("create a buffer view", created, ash::Device::destroy_buffer_view)
    }

    /// Refuses more descriptors than a stage or a set may have.
    fn check_counts(&self, descriptors: &[vk::DescriptorSetLayoutBinding]) -> Result<()> {
        use vk::DescriptorType as Type;
        let it = &self.device.limits;
        let limits = [
            (Type::STORAGE_BUFFER, it.max_per_stage_descriptor_storage_buffers, it.max_descriptor_set_storage_buffers),
            (Type::UNIFORM_BUFFER, it.max_per_stage_descriptor_uniform_buffers, it.max_descriptor_set_uniform_buffers),
            (Type::SAMPLED_IMAGE, it.max_per_stage_descriptor_sampled_images, it.max_descriptor_set_sampled_images),
            (Type::STORAGE_IMAGE, it.max_per_stage_descriptor_storage_images, it.max_descriptor_set_storage_images),
            (Type::SAMPLER, it.max_per_stage_descriptor_samplers, it.max_descriptor_set_samplers),
        ];
        let stages = descriptors.iter().map(|descriptor| descriptor.stage_flags).collect::<HashSet<_>>();
        for (ty, in_stage, in_set) in limits {
            for (stages, most) in
                stages.iter().map(|&stage| (stage, in_stage)).chain([(vk::ShaderStageFlags::ALL, in_set)])
            {
                let counted = descriptors
                    .iter()
                    .filter(|other| other.descriptor_type == ty && other.stage_flags.intersects(stages));
                let count: u32 = counted.map(|other| other.descriptor_count).sum();
                if count > most {
                    return Err(failure(format!(
                        "the job needs {count} descriptors of type {ty:?}, but the device binds {most}"
                    )));
                }
            }
        }
        Ok(())
    }

    pub fn shader_module(&self, words: &[u32]) -> Result<vk::ShaderModule> {
        // SAFETY: the words are valid SPIR-V for this device's profile.
        let created =
            unsafe { self.device.raw.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(words), None) };
        self.own("create a shader module", created, ash::Device::destroy_shader_module)
    }

    /// A descriptor set that holds the `descriptors`, and its layout.
    pub fn descriptor_set(
        &self,
        descriptors: &[SetDescriptor],
    ) -> Result<(vk::DescriptorSetLayout, vk::DescriptorSet)> {
        let bindings: Vec<_> = descriptors.iter().map(|descriptor| descriptor.layout).collect();
        self.check_counts(&bindings)?;
        let raw = &self.device.raw;
        let flags: Vec<_> = descriptors.iter().map(|descriptor| descriptor.flags).collect();
        let mut flags = vk::DescriptorSetLayoutBindingFlagsCreateInfo::default().binding_flags(&flags);
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings).push_next(&mut flags);
        // SAFETY: the binding numbers are distinct.
        let created = unsafe { raw.create_descriptor_set_layout(&info, None) };
        let layouts = [self.own("create a set layout", created, ash::Device::destroy_descriptor_set_layout)?];
        // A pool may not be empty.
        let counts = bindings.iter().map(|it| (it.descriptor_type, it.descriptor_count));
        let counts = counts.chain([(vk::DescriptorType::STORAGE_BUFFER, 1)]);
        let sizes: Vec<_> =
            counts.map(|(ty, descriptor_count)| vk::DescriptorPoolSize { ty, descriptor_count }).collect();
        let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
        // SAFETY: every count is above 0.
        let created = unsafe { raw.create_descriptor_pool(&info, None) };
        let pool = self.own("create a descriptor pool", created, ash::Device::destroy_descriptor_pool)?;
        let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&layouts);
        // SAFETY: the pool was sized for this layout.
        let set = unsafe { raw.allocate_descriptor_sets(&info) }.map_err(cannot("allocate a descriptor set"))?[0];
        for SetDescriptor { layout, contents, .. } in descriptors {
            let write = vk::WriteDescriptorSet::default()
                .dst_set(set)
                .dst_binding(layout.binding)
                .descriptor_type(layout.descriptor_type);
            let write = match contents {
                DescriptorContents::Buffer(buffer) => write.buffer_info(std::slice::from_ref(buffer)),
                DescriptorContents::Buffers(elements) => write.buffer_info(elements),
                DescriptorContents::Texels(view) => write.texel_buffer_view(std::slice::from_ref(view)),
                DescriptorContents::Images(elements) if elements.is_empty() => continue,
                DescriptorContents::Images(elements) => write.image_info(elements),
            };
            // SAFETY: the write matches the layout, and the set is not in use.
            unsafe { raw.update_descriptor_sets(&[write], &[]) };
        }
        Ok((layouts[0], set))
    }

    /// A layout with `set` as set number `index`, and empty sets before it.
    pub fn pipeline_layout(
        &self,
        index: u32,
        set: vk::DescriptorSetLayout,
        push_constants: &[vk::PushConstantRange],
    ) -> Result<vk::PipelineLayout> {
        let limits = &self.device.limits;
        let is_too_long =
            |range: &vk::PushConstantRange| range.offset.saturating_add(range.size) > limits.max_push_constants_size;
        if index >= limits.max_bound_descriptor_sets || push_constants.iter().any(is_too_long) {
            return Err(failure("the descriptor set or the push constants are past the device's limits"));
        }
        let mut sets = if index > 0 { vec![self.descriptor_set(&[])?.0; index as usize] } else { Vec::new() };
        sets.push(set);
        let ranges: Vec<_> = push_constants.iter().copied().filter(|range| range.size > 0).collect();
        let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets).push_constant_ranges(&ranges);
        // SAFETY: the layouts are this session's, and the ranges are within the device's limit.
        let created = unsafe { self.device.raw.create_pipeline_layout(&info, None) };
        self.own("create a pipeline layout", created, ash::Device::destroy_pipeline_layout)
    }

    /// Records commands. What they write is visible to later commands, and to the host.
    pub fn record(&self, commands: impl FnOnce(&ash::Device, vk::CommandBuffer)) -> Result<vk::CommandBuffer> {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stages};
        let raw = &self.device.raw;
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(self.device.queue_family);
        // SAFETY: the family is the queue's.
        let pool = self.own(
            "create a command pool",
            unsafe { raw.create_command_pool(&info, None) },
            ash::Device::destroy_command_pool,
        )?;
        let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
        let barrier = vk::MemoryBarrier::default()
            .src_access_mask(Access::MEMORY_WRITE)
            .dst_access_mask(Access::MEMORY_READ | Access::MEMORY_WRITE | Access::HOST_READ);
        // SAFETY: the pool is new, so nothing else uses it or its one buffer.
        unsafe {
            let buffer = raw.allocate_command_buffers(&info).map_err(cannot("allocate a command buffer"))?[0];
            raw.begin_command_buffer(buffer, &vk::CommandBufferBeginInfo::default())
                .map_err(cannot("record commands"))?;
            commands(raw, buffer);
            let later = Stages::ALL_COMMANDS | Stages::HOST;
            raw.cmd_pipeline_barrier(buffer, Stages::ALL_COMMANDS, later, Default::default(), &[barrier], &[], &[]);
            raw.end_command_buffer(buffer).map_err(cannot("record commands"))?;
            Ok(buffer)
        }
    }

    /// Runs commands from `record`, and waits for them.
    pub fn submit(&self, commands: &[vk::CommandBuffer]) -> Result<()> {
        let raw = &self.device.raw;
        let queue = self.device.queue.lock().unwrap_or_else(PoisonError::into_inner);
        let submit = vk::SubmitInfo::default().command_buffers(commands);
        // SAFETY: the queue is locked, and the commands use only this session's objects.
        unsafe { raw.queue_submit(*queue, &[submit], vk::Fence::null()).and_then(|()| raw.queue_wait_idle(*queue)) }
            .map_err(cannot("run commands"))
    }
}

/// A buffer that the host can read and write. It starts as zeros.
pub struct Staging<'s> {
    pub buffer: vk::Buffer,
    pub bytes: &'s mut [u8],
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        for destroy in self.destructors.take().into_iter().rev() {
            destroy(&self.device.raw);
        }
    }
}
