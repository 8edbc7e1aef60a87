//! What a pipeline needs to know about a module, beside its bindings.

use std::mem::{MaybeUninit, offset_of};

use super::arguments::{item, required, write_grown, write_tagged};
use super::batch::{WaveliftSlot, give_slot};
use super::error::{WAVELIFT_NO_PC, WaveliftStatus, call};
use super::module::{WaveliftModule, borrow};
use super::profile::WaveliftFeature;
use super::resources::{WaveliftLaunch, WaveliftResolved, WaveliftWords, read_launch};
use super::shader::{WaveliftStage, stage_constant};
use crate::{Module, VertexAttribute};

/// A module's code and sizes.
#[repr(C)]
pub struct WaveliftReflection {
    /// `sizeof(WaveliftReflection)`.
    pub size: u32,
    /// The stage of the guest shader that it belongs to.
    pub stage: WaveliftStage,
    /// The code, for `vkCreateShaderModule`, valid as long as the module. Its entry point is `main`.
    pub spirv: WaveliftWords,
    /// Whether it is plain per-thread code, which is right at any subgroup size.
    pub narrowed: bool,
    /// The guest instruction that kept it from being narrowed, or `WAVELIFT_NO_PC`.
    pub obstacle_pc: u32,
    /// The host's workgroup size. One host workgroup is one guest workgroup, so dispatch the guest's counts.
    pub workgroup_size: [u32; 3],
    /// The subgroup size that it relies on, or 0.
    pub subgroup_size: u32,
    /// The bytes of workgroup memory that it declares.
    pub shared_bytes: u32,
    /// How many dwords of push constants it reads.
    pub push_constant_words: u32,
    /// How many dwords it reads from the `WAVELIFT_RESOURCE_OVERFLOW` buffer.
    pub overflow_words: u32,
    /// For `wavelift_module_binding`.
    pub binding_count: u32,
    /// For `wavelift_module_feature`.
    pub feature_count: u32,
    /// For `wavelift_module_input`.
    pub input_count: u32,
    /// For `wavelift_module_output`.
    pub output_count: u32,
    /// For `wavelift_module_attribute`.
    pub attribute_count: u32,
    /// Unless it is 0, its stage has to require subgroups of this size, and full ones.
    pub required_subgroup_size: u32,
}

/// Describes a module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_module_reflection(
    module: *const WaveliftModule,
    out: *mut WaveliftReflection,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for the module.
        let Module { words, stage, reflection, obstacle, .. } = unsafe { borrow(module) }?;
        let described = WaveliftReflection {
            size: 0,
            stage: stage_constant(*stage),
            spirv: words[..].into(),
            narrowed: reflection.narrowed,
            obstacle_pc: obstacle.as_ref().map_or(WAVELIFT_NO_PC, |obstacle| obstacle.pc),
            workgroup_size: reflection.workgroup_size,
            subgroup_size: reflection.subgroup_size.unwrap_or(0),
            shared_bytes: reflection.shared_bytes,
            push_constant_words: reflection.push_constants.len() as u32,
            overflow_words: reflection.overflow.len() as u32,
            binding_count: reflection.bindings.len() as u32,
            feature_count: reflection.features.len() as u32,
            input_count: reflection.interface.inputs.len() as u32,
            output_count: reflection.interface.outputs.len() as u32,
            attribute_count: reflection.vertex_attributes.len() as u32,
            required_subgroup_size: reflection.required_subgroup_size().unwrap_or(0),
        };
        // SAFETY: the caller vouches for the struct.
        unsafe { write_grown(out, offset_of!(WaveliftReflection, required_subgroup_size), described) }
    })
}

/// One of a vertex or pixel module's inputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_module_input(
    module: *const WaveliftModule,
    index: u32,
    out: Option<&mut MaybeUninit<WaveliftSlot>>,
) -> WaveliftStatus {
    // SAFETY: the caller vouches for the module.
    call(|| give_slot(item(&unsafe { borrow(module) }?.reflection.interface.inputs, index)?.attr(), out))
}

/// One of a vertex or pixel module's outputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_module_output(
    module: *const WaveliftModule,
    index: u32,
    out: Option<&mut MaybeUninit<WaveliftSlot>>,
) -> WaveliftStatus {
    // SAFETY: the caller vouches for the module.
    call(|| give_slot(item(&unsafe { borrow(module) }?.reflection.interface.outputs, index)?.attr(), out))
}

/// A vertex attribute. Give each a vertex binding of its own, with an attribute offset of 0.
#[repr(C)]
pub struct WaveliftAttribute {
    /// `sizeof(WaveliftAttribute)`.
    pub size: u32,
    /// Its location.
    pub location: u32,
    /// Its `VkFormat`.
    pub vulkan_format: u32,
    /// The binding's stride.
    pub stride: u32,
    /// Whether the binding's input rate is the instance.
    pub per_instance: bool,
    /// The guest address to bind for this draw. The other fields are the same for all draws.
    pub address: u64,
}

/// One of a module's vertex attributes, in one draw.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_module_attribute(
    module: *const WaveliftModule,
    index: u32,
    launch: *const WaveliftLaunch,
    resolved: Option<&WaveliftResolved>,
    out: *mut WaveliftAttribute,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for both until we return.
        let (module, launch) = unsafe { (borrow(module)?, read_launch(launch)?) };
        let attribute = item(&module.reflection.vertex_attributes, index)?;
        let VertexAttribute { location, vulkan_format, stride, per_instance, .. } = *attribute;
        let resolved = &required(resolved, "resolved")?.0;
        module.check(&launch, resolved)?;
        let address = attribute.address(&launch.user_data, resolved);
        // SAFETY: the caller vouches for the struct.
        unsafe {
            write_tagged(out, WaveliftAttribute { size: 0, location, vulkan_format, stride, per_instance, address })
        }
    })
}

/// One of the features that must be enabled for a module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_module_feature(
    module: *const WaveliftModule,
    index: u32,
    out: Option<&mut MaybeUninit<WaveliftFeature>>,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for the module.
        let feature = item(&unsafe { borrow(module) }?.reflection.features, index)?;
        required(out, "out")?.write((*feature).into());
        Ok(())
    })
}
