//! What to bind for a buffer, also if it is empty or its memory is missing.

use crate::interface::feature::Feature;
use crate::spirv::{Reflection, Resource};

/// A `VkDescriptorBufferInfo`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
#[allow(missing_docs, reason = "the fields are Vulkan's")]
pub struct DescriptorBufferInfo {
    pub buffer: u64,
    pub offset: u64,
    pub range: u64,
}

impl Reflection {
    /// What to bind for one of its buffers. `held` is where you hold the guest's range, with as many of its bytes as
    /// are mapped. Where none are, give any storage buffer and a range of 0.
    ///
    /// The range is cut to what the binding takes. An empty one becomes a null descriptor, or else one byte, of which
    /// the module reads zeros and to which it writes nothing. For a texel buffer, make a view of the result unless it
    /// is null.
    pub fn buffer_info(&self, resource: Resource, held: DescriptorBufferInfo) -> DescriptorBufferInfo {
        const WHOLE_SIZE: u64 = u64::MAX;
        let range = match resource {
            Resource::UniformBuffer { bytes, .. } => held.range.min(bytes.into()),
            Resource::TexelBuffer { element_bytes, .. } => held.range - held.range % u64::from(element_bytes.max(1)),
            _ => held.range,
        };
        match range {
            0 if self.features.contains(&Feature::RobustBuffers) => {
                DescriptorBufferInfo { buffer: 0, offset: 0, range: WHOLE_SIZE }
            }
            0 => DescriptorBufferInfo { offset: 0, range: 1, ..held },
            _ => DescriptorBufferInfo { range, ..held },
        }
    }
}
