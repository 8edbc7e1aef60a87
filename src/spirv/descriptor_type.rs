//! The type of descriptor that each kind of binding takes.

use super::{Binding, Resource};
use crate::interface::views::ImageUsage;

/// A `VkDescriptorType`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DescriptorType {
    Sampler = 0,
    SampledImage = 2,
    StorageImage = 3,
    UniformTexelBuffer = 4,
    StorageTexelBuffer = 5,
    UniformBuffer = 6,
    StorageBuffer = 7,
}

impl DescriptorType {
    pub fn of(binding: &Binding) -> Self {
        match binding.resource {
            Resource::Sampler { .. } | Resource::SamplerArray { .. } | Resource::SamplerHeap(_) => Self::Sampler,
            Resource::Image { view, .. } | Resource::ImageArray { view, .. } | Resource::ImageHeap(view) => {
                if view.usage == ImageUsage::Storage { Self::StorageImage } else { Self::SampledImage }
            }
            Resource::TexelBuffer { .. } if binding.written => Self::StorageTexelBuffer,
            Resource::TexelBuffer { .. } => Self::UniformTexelBuffer,
            Resource::UniformBuffer { .. } => Self::UniformBuffer,
            _ => Self::StorageBuffer,
        }
    }
}

impl Binding {
    /// Its `VkDescriptorType`.
    pub fn descriptor_type(&self) -> u32 {
        DescriptorType::of(self) as u32
    }
}

impl Resource {
    /// The length of an array, and otherwise 1. A heap has as many descriptors as the renderer likes.
    pub(crate) fn length(self) -> u32 {
        match self {
            Self::ImageArray { length, .. } | Self::SamplerArray { length, .. } | Self::BufferArray { length, .. } => {
                length
            }
            _ => 1,
        }
    }
}
