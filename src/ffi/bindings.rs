//! The descriptors that a module asks for.

use std::mem::offset_of;

use super::arguments::{item, write_grown};
use super::error::{WaveliftStatus, call};
use super::module::{WaveliftModule, borrow};
use super::views::{WaveliftImageView, WaveliftSamplerUsage};
use crate::Resource;

/// What a binding holds.
pub type WaveliftResource = u32;
/// A storage buffer: what `wavelift_resolved_buffer` gives.
pub const WAVELIFT_RESOURCE_BUFFER: WaveliftResource = 0;
/// A storage buffer that holds what `wavelift_region_table` gives.
pub const WAVELIFT_RESOURCE_REGION_TABLE: WaveliftResource = 1;
/// A storage buffer that holds the dwords which did not fit in the push constants.
pub const WAVELIFT_RESOURCE_OVERFLOW: WaveliftResource = 2;
/// A storage buffer of 64 KiB: the global data share.
pub const WAVELIFT_RESOURCE_GDS: WaveliftResource = 3;
/// A sampled or a storage image: a view of the T# that `wavelift_resolved_descriptor` gives.
pub const WAVELIFT_RESOURCE_IMAGE: WaveliftResource = 4;
/// A sampler for the S# that `wavelift_resolved_descriptor` gives.
pub const WAVELIFT_RESOURCE_SAMPLER: WaveliftResource = 5;
/// An array of views, of any length, for T#s that could not be traced. Only those that the heap table names are used.
pub const WAVELIFT_RESOURCE_IMAGE_HEAP: WaveliftResource = 6;
/// The same for samplers.
pub const WAVELIFT_RESOURCE_SAMPLER_HEAP: WaveliftResource = 7;
/// A storage buffer that holds what `wavelift_heap_table` gives.
pub const WAVELIFT_RESOURCE_HEAP_TABLE: WaveliftResource = 8;
/// A storage buffer of `WAVELIFT_HEAP_MISSES_BYTES` zeros, for `wavelift_heap_misses` to read afterwards.
pub const WAVELIFT_RESOURCE_HEAP_MISSES: WaveliftResource = 9;
/// A storage buffer: the temporary memory of a draw that has a plan.
pub const WAVELIFT_RESOURCE_TEMPORARY: WaveliftResource = 10;
/// A storage buffer: the index buffer of a draw that has a plan.
pub const WAVELIFT_RESOURCE_INDICES: WaveliftResource = 11;
/// A storage buffer: the arguments of an indirect draw that has a plan.
pub const WAVELIFT_RESOURCE_ARGUMENTS: WaveliftResource = 12;
/// A storage buffer: the renderer's page table, an array of `uint64_t`. Entry `address >> page_bits` holds the device
/// address of that page's first byte, which is a multiple of 8, or 0 if the page is missing. The whole page must exist on
/// the device, and its neighbours may lie anywhere.
///
/// With `leaf_bits`, entry `address >> (page_bits + leaf_bits)` holds the index at which the entries of `1 << leaf_bits`
/// pages start, later in the same array, or 0. Either way, the entry of the highest address below `1 << address_bits`
/// stands for all higher ones too, and has to stay 0.
pub const WAVELIFT_RESOURCE_PAGE_TABLE: WaveliftResource = 13;
/// A uniform buffer: at most the binding's `bytes` of what `wavelift_resolved_buffer` gives.
pub const WAVELIFT_RESOURCE_UNIFORM_BUFFER: WaveliftResource = 14;
/// A view of what `wavelift_resolved_buffer` gives, cut to whole elements of the binding's `bytes`. It is a storage
/// texel buffer if the binding is `written`, and otherwise a uniform one.
pub const WAVELIFT_RESOURCE_TEXEL_BUFFER: WaveliftResource = 15;
/// A storage buffer with any contents that stands for LDS, with the binding's `bytes` for each workgroup.
pub const WAVELIFT_RESOURCE_LDS: WaveliftResource = 16;
/// A storage buffer of `uint32_t`, with two for every 32 entries of the page table. Entry `i` has bit `i % 32` in both.
/// Modules set that of dword `i / 32 * 2` if they needed the entry and found 0, and that of the next dword if they wrote
/// to its page. They clear none.
pub const WAVELIFT_RESOURCE_PAGE_MARKS: WaveliftResource = 17;
/// A storage buffer that holds a `WaveliftFaultRecord`.
pub const WAVELIFT_RESOURCE_FAULTS: WaveliftResource = 18;
/// `count` views, of the T#s that `wavelift_resolved_array_element` gives. See `wavelift_resolved_allow_arrays`.
pub const WAVELIFT_RESOURCE_IMAGE_ARRAY: WaveliftResource = 20;
/// The same for samplers.
pub const WAVELIFT_RESOURCE_SAMPLER_ARRAY: WaveliftResource = 21;
/// `count` storage buffers, of the ranges that `wavelift_resolved_array_buffer` gives.
pub const WAVELIFT_RESOURCE_BUFFER_ARRAY: WaveliftResource = 22;

/// One Vulkan descriptor of a module.
#[repr(C)]
pub struct WaveliftBinding {
    /// `sizeof(WaveliftBinding)`.
    pub size: u32,
    /// Its number in the descriptor set.
    pub binding: u32,
    /// What to bind.
    pub resource: WaveliftResource,
    /// Which of the resolved descriptors it stands for, if its resource is the guest's.
    pub descriptor: u32,
    /// Whether the module may write to it; for the region table, to the memory that the table points at.
    pub written: bool,
    /// For a heap, its number in a `WaveliftHeapEntry`, and otherwise 0.
    pub heap: u32,
    /// For an image or a heap of them, the view to make.
    pub view: WaveliftImageView,
    /// For a sampler or a heap of them, the sampler to make.
    pub sampler_usage: WaveliftSamplerUsage,
    /// For an array, its length, and otherwise 1. `descriptor` is then the array's number.
    pub count: u32,
    /// The size that a uniform buffer, a texel buffer or LDS speaks of.
    pub bytes: u32,
    /// The `VkFormat` of a texel buffer.
    pub vulkan_format: u32,
    /// Its `VkDescriptorType`.
    pub descriptor_type: u32,
}

/// One of a module's bindings. They come by rising number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_module_binding(
    module: *const WaveliftModule,
    index: u32,
    out: *mut WaveliftBinding,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for the module.
        let binding = item(&unsafe { borrow(module) }?.reflection.bindings, index)?;
        let (resource, descriptor) = match binding.resource {
            Resource::Buffer(descriptor) => (WAVELIFT_RESOURCE_BUFFER, descriptor),
            Resource::UniformBuffer { descriptor, .. } => (WAVELIFT_RESOURCE_UNIFORM_BUFFER, descriptor),
            Resource::TexelBuffer { descriptor, .. } => (WAVELIFT_RESOURCE_TEXEL_BUFFER, descriptor),
            Resource::Lds { .. } => (WAVELIFT_RESOURCE_LDS, 0),
            Resource::PageTable => (WAVELIFT_RESOURCE_PAGE_TABLE, 0),
            Resource::PageMarks => (WAVELIFT_RESOURCE_PAGE_MARKS, 0),
            Resource::Faults => (WAVELIFT_RESOURCE_FAULTS, 0),
            Resource::RegionTable => (WAVELIFT_RESOURCE_REGION_TABLE, 0),
            Resource::Overflow => (WAVELIFT_RESOURCE_OVERFLOW, 0),
            Resource::Temporary => (WAVELIFT_RESOURCE_TEMPORARY, 0),
            Resource::Indices => (WAVELIFT_RESOURCE_INDICES, 0),
            Resource::Arguments => (WAVELIFT_RESOURCE_ARGUMENTS, 0),
            Resource::Gds => (WAVELIFT_RESOURCE_GDS, 0),
            Resource::Image { descriptor, .. } => (WAVELIFT_RESOURCE_IMAGE, descriptor),
            Resource::Sampler { descriptor, .. } => (WAVELIFT_RESOURCE_SAMPLER, descriptor),
            Resource::ImageArray { array, .. } => (WAVELIFT_RESOURCE_IMAGE_ARRAY, array),
            Resource::SamplerArray { array, .. } => (WAVELIFT_RESOURCE_SAMPLER_ARRAY, array),
            Resource::BufferArray { array, .. } => (WAVELIFT_RESOURCE_BUFFER_ARRAY, array),
            Resource::ImageHeap(_) => (WAVELIFT_RESOURCE_IMAGE_HEAP, 0),
            Resource::SamplerHeap(_) => (WAVELIFT_RESOURCE_SAMPLER_HEAP, 0),
            Resource::HeapTable => (WAVELIFT_RESOURCE_HEAP_TABLE, 0),
            Resource::HeapMisses => (WAVELIFT_RESOURCE_HEAP_MISSES, 0),
        };
        let (bytes, vulkan_format) = match binding.resource {
            Resource::UniformBuffer { bytes, .. } | Resource::Lds { bytes } => (bytes, 0),
            Resource::TexelBuffer { element_bytes, vulkan_format, .. } => (element_bytes, vulkan_format),
            _ => (0, 0),
        };
        let described = WaveliftBinding {
            bytes,
            vulkan_format,
            size: 0,
            binding: binding.binding,
            resource,
            descriptor,
            written: binding.written,
            heap: binding.resource.heap().unwrap_or_default(),
            view: binding.resource.view().map(WaveliftImageView::from).unwrap_or_default(),
            sampler_usage: match binding.resource {
                Resource::Sampler { usage, .. }
                | Resource::SamplerArray { usage, .. }
                | Resource::SamplerHeap(usage) => usage as WaveliftSamplerUsage,
                _ => 0,
            },
            count: binding.resource.length(),
            descriptor_type: binding.descriptor_type(),
        };
        // SAFETY: the caller vouches for the struct.
        unsafe { write_grown(out, offset_of!(WaveliftBinding, count), described) }
    })
}
