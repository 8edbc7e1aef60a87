//! The parts of a pipeline's layout.

use crate::interface::feature::Feature;
use crate::spirv::{Binding, Reflection};

/// A `VkDescriptorSetLayoutBinding` with no immutable samplers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
#[allow(missing_docs, reason = "the fields are Vulkan's")]
pub struct DescriptorSetLayoutBinding {
    pub binding: u32,
    pub descriptor_type: u32,
    pub descriptor_count: u32,
    pub stage_flags: u32,
    immutable_samplers: usize,
}

/// A `VkPushConstantRange`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
#[allow(missing_docs, reason = "the fields are Vulkan's")]
pub struct PushConstantRange {
    pub stage_flags: u32,
    pub offset: u32,
    pub size: u32,
}

impl Binding {
    /// Its entry in a set layout, for the `VkShaderStageFlags` of its module. A heap gets `heap_length` descriptors, or
    /// one if that is 0.
    pub fn layout(&self, stage_flags: u32, heap_length: u32) -> DescriptorSetLayoutBinding {
        let is_heap = self.resource.heap().is_some();
        DescriptorSetLayoutBinding {
            binding: self.binding,
            descriptor_type: self.descriptor_type(),
            descriptor_count: if is_heap { heap_length.max(1) } else { self.resource.length() },
            stage_flags,
            immutable_samplers: 0,
        }
    }

    /// Its `VkDescriptorBindingFlags`. A heap is partially bound.
    pub fn layout_flags(&self) -> u32 {
        const PARTIALLY_BOUND: u32 = 0x4;
        if self.resource.heap().is_some() { PARTIALLY_BOUND } else { 0 }
    }
}

impl Reflection {
    /// Its range in a pipeline's layout, for the `VkShaderStageFlags` of its module. Leave out one whose size is 0.
    pub fn push_constant_range(&self, stage_flags: u32) -> PushConstantRange {
        PushConstantRange { stage_flags, offset: self.push_constant_offset, size: 4 * self.push_constants.len() as u32 }
    }

    /// The size of subgroups that its stage has to require, together with full subgroups, if any.
    pub fn required_subgroup_size(&self) -> Option<u32> {
        self.subgroup_size.filter(|_| self.features.contains(&Feature::SubgroupSizeControl))
    }
}
