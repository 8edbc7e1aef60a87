//! Vulkan's own structures for a module's bindings.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null;

use super::arguments::{array, array_mut, choice, fill, item, required, usage};
use super::error::{WaveliftStatus, call};
use super::module::{WaveliftModule, borrow};
use super::profile::WaveliftProfile;
use super::views::{WaveliftImageView, WaveliftSamplerUsage};
use crate::create_info::{
    DescriptorBufferInfo as VkDescriptorBufferInfo, DescriptorSetLayoutBinding as VkDescriptorSetLayoutBinding,
    ImageCreateInfo as VkImageCreateInfo, ImageViewCreateInfo as VkImageViewCreateInfo,
    PushConstantRange as VkPushConstantRange, SamplerCreateInfo as VkSamplerCreateInfo,
};
use crate::{Binding, ImageDescriptor, SamplerDescriptor, SamplerUsage};

/// A module's part of a pipeline's layout, for the `VkShaderStageFlags` of its stage. `bindings` gets its
/// `binding_count` entries for the set's layout, and has room for `capacity`. Leave out `push_constants` if its size is 0.
///
/// A heap gets `heap_length` descriptors. Unless it is null, `flags` gets each binding's `VkDescriptorBindingFlags`,
/// which are 0 for all but the heaps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_module_layout(
    module: *const WaveliftModule,
    stage_flags: u32,
    heap_length: u32,
    bindings: *mut VkDescriptorSetLayoutBinding,
    flags: *mut u32,
    capacity: usize,
    push_constants: Option<&mut MaybeUninit<VkPushConstantRange>>,
) -> WaveliftStatus {
    // SAFETY: the caller vouches for the module and both arrays until we return.
    call(|| unsafe {
        let reflection = &borrow(module)?.reflection;
        required(push_constants, "push_constants")?.write(reflection.push_constant_range(stage_flags));
        if !flags.is_null() {
            fill(array_mut(flags, capacity, "flags")?, reflection.bindings.iter().map(Binding::layout_flags))?;
        }
        let entries = reflection.bindings.iter().map(|binding| binding.layout(stage_flags, heap_length));
        fill(array_mut(bindings, capacity, "bindings")?, entries)
    })
}

/// Makes `info` what to bind for the buffer that `wavelift_module_binding` gives for `index`. It comes in as the place
/// where you hold the guest's range, with as many of its bytes as are mapped. Where none are, give any storage buffer
/// and a range of 0.
///
/// The range is cut to what the binding takes. An empty one becomes a null descriptor, or else one byte, of which the
/// module reads zeros and to which it writes nothing. For a texel buffer, make a view of the result unless it is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_module_buffer_info(
    module: *const WaveliftModule,
    index: u32,
    info: Option<&mut VkDescriptorBufferInfo>,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for the module.
        let reflection = &unsafe { borrow(module) }?.reflection;
        let info = required(info, "info")?;
        *info = reflection.buffer_info(item(&reflection.bindings, index)?.resource, *info);
        Ok(())
    })
}

/// The sampler to make of the four words of an S#, for a binding's `sampler_usage` and within the profile's limits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_sampler_create_info(
    profile: Option<&WaveliftProfile>,
    words: *const u32,
    sampler_usage: WaveliftSamplerUsage,
    out: Option<&mut MaybeUninit<VkSamplerCreateInfo>>,
) -> WaveliftStatus {
    const USAGES: [SamplerUsage; 3] = [SamplerUsage::Float, SamplerUsage::Integer, SamplerUsage::Compare];
    call(|| {
        // SAFETY: the caller vouches for the words.
        let sampler = SamplerDescriptor::new(unsafe { array(words, 4, "words") }?);
        let sampler = sampler.ok_or_else(|| usage("an S# has four words".to_owned()))?;
        let info =
            sampler.create_info(choice(sampler_usage, "sampler_usage", &USAGES)?, &required(profile, "profile")?.0)?;
        required(out, "out")?.write(info);
        Ok(())
    })
}

/// Room for the structures that a view's `pNext` points to.
#[repr(C)]
pub struct WaveliftViewChain {
    /// Only Vulkan reads it.
    pub storage: [u64; 8],
}

/// A structure that extends a view by one value.
#[repr(C)]
struct ViewExtension {
    structure_type: u32,
    next: *const c_void,
    value: u32,
}

/// The view to make of the eight words of a T# for a binding's `view`, and an image that it can be made of. Set the
/// view's `image`, and keep `chain` until you have made it.
///
/// The image is the guest's from its level 0, with the layers up to the view's last. A 3D image has only the view's
/// depths. Both formats are `VK_FORMAT_UNDEFINED` if Vulkan has none with the guest's bits. Convert the texels then, to
/// a format of their type, or to one of depth for a view that is compared.
///
/// If `words` is null or describes no image, it gives an image of one texel that suits the view. Fill that with zeros.
/// Bind it too where an image's memory is not mapped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_image_create_info(
    profile: Option<&WaveliftProfile>,
    words: *const u32,
    view: Option<&WaveliftImageView>,
    image_info: Option<&mut MaybeUninit<VkImageCreateInfo>>,
    view_info: Option<&mut MaybeUninit<VkImageViewCreateInfo>>,
    chain: Option<&mut MaybeUninit<WaveliftViewChain>>,
) -> WaveliftStatus {
    const VIEW_USAGE_TYPE: u32 = 1_000_117_002;
    const VIEW_MIN_LOD_TYPE: u32 = 1_000_391_001;
    const { assert!(size_of::<[ViewExtension; 2]>() <= size_of::<WaveliftViewChain>()) };
    call(|| {
        // SAFETY: the caller vouches for the words.
        let image = ImageDescriptor::new(unsafe { array(words, if words.is_null() { 0 } else { 8 }, "words") }?);
        let info = required(view, "view")?.read()?.create_info(image.as_ref(), &required(profile, "profile")?.0)?;
        let extensions = required(chain, "chain")?.as_mut_ptr().cast::<ViewExtension>();
        // SAFETY: the chain has room for two.
        unsafe {
            let mut next = null();
            if let Some(min_lod) = info.min_lod {
                extensions.add(1).write(ViewExtension {
                    structure_type: VIEW_MIN_LOD_TYPE,
                    next,
                    value: min_lod.to_bits(),
                });
                next = extensions.add(1).cast_const().cast();
            }
            extensions.write(ViewExtension { structure_type: VIEW_USAGE_TYPE, next, value: info.usage });
        }
        required(image_info, "image_info")?.write(info.image);
        required(view_info, "view_info")?.write(info.view).next = extensions.expose_provenance();
        Ok(())
    })
}
