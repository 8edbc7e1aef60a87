//! Asks a physical device what it has, and says that as a profile.

use std::ffi::{CStr, c_char, c_void};

use ash::vk::Handle;
use ash::{ext, khr, vk};

use super::chain::{FeatureChain, keep_features};
use crate::interface::quirks::Quirks;
use crate::{Denormals, Error, Feature, Profile, Result};

/// The first major version of Mesa whose lavapipe is known to fuse `Fma`.
const FUSING_LAVAPIPE: u32 = 26;

const AMD_DRIVERS: [vk::DriverId; 3] =
    [vk::DriverId::AMD_PROPRIETARY, vk::DriverId::AMD_OPEN_SOURCE, vk::DriverId::MESA_RADV];

#[derive(Default)]
struct Properties {
    core: vk::PhysicalDeviceProperties,
    v11: vk::PhysicalDeviceVulkan11Properties<'static>,
    v12: vk::PhysicalDeviceVulkan12Properties<'static>,
    size_control: vk::PhysicalDeviceSubgroupSizeControlProperties<'static>,
    mesh: vk::PhysicalDeviceMeshShaderPropertiesEXT<'static>,
}

#[cfg_attr(not(feature = "vulkan"), expect(dead_code, reason = "only the runner opens a device"))]
pub(crate) struct Description {
    pub profile: Profile,
    pub properties: vk::PhysicalDeviceProperties,
    pub extensions: Vec<vk::ExtensionProperties>,
}

/// The profile of a renderer's own device, as if all that it offers were enabled.
///
/// The arguments are `vkGetInstanceProcAddr`, a `VkInstance` and a `VkPhysicalDevice`.
///
/// # Errors
/// If the device does not have Vulkan 1.2.
///
/// # Safety
/// The instance is alive and was created for Vulkan 1.2 or later, and the other two belong to it.
pub unsafe fn profile_of(
    get_instance_proc_addr: unsafe extern "system" fn(*mut c_void, *const c_char) -> *const c_void,
    instance: *mut c_void,
    physical_device: *mut c_void,
) -> Result<Profile> {
    // SAFETY: the caller vouches for the function and both handles.
    unsafe {
        let load = |name: &CStr| get_instance_proc_addr(instance, name.as_ptr());
        let instance = ash::Instance::load_with(load, vk::Instance::from_raw(instance as u64));
        Ok(describe(&instance, vk::PhysicalDevice::from_raw(physical_device as u64))?.profile)
    }
}

/// # Safety
/// The instance was created for Vulkan 1.2 or later, and the device belongs to it.
pub(crate) unsafe fn describe(instance: &ash::Instance, device: vk::PhysicalDevice) -> Result<Description> {
    // SAFETY: the device belongs to the instance.
    let (core, extensions) = unsafe {
        (instance.get_physical_device_properties(device), instance.enumerate_device_extension_properties(device))
    };
    if core.api_version < vk::API_VERSION_1_2 {
        return Err(Error::Vulkan { cause: "the device does not have Vulkan 1.2".into() });
    }
    let cannot_list = |result| Error::Vulkan { cause: format!("cannot list the device's extensions: {result:?}") };
    let mut extensions = extensions.map_err(cannot_list)?;

    let mut all = Properties { core, ..Properties::default() };
    let mut head = vk::PhysicalDeviceProperties2::default().push_next(&mut all.v11).push_next(&mut all.v12);
    if has_extension(&extensions, ext::subgroup_size_control::NAME) {
        head = head.push_next(&mut all.size_control);
    }
    if has_extension(&extensions, ext::mesh_shader::NAME) {
        head = head.push_next(&mut all.mesh);
    }
    // SAFETY: the device has Vulkan 1.2 and the extension of each structure in the chain.
    unsafe { instance.get_physical_device_properties2(device, &mut head) };
    if all.v12.driver_id == vk::DriverId::MESA_LLVMPIPE {
        // lavapipe always reconverges without being asked, and tools from before 2024 reject these extensions.
        let unwanted = [khr::shader_maximal_reconvergence::NAME, khr::shader_quad_control::NAME];
        extensions.retain(|extension| !unwanted.contains(&extension.extension_name_as_c_str().unwrap_or_default()));
    }

    let names: Vec<&CStr> = extensions.iter().filter_map(|it| it.extension_name_as_c_str().ok()).collect();
    let mut chain = FeatureChain::to_query(&names);
    // SAFETY: the device has Vulkan 1.2 and the extension of each structure in the chain.
    unsafe { instance.get_physical_device_features2(device, chain.head()) };
    let profile = profile(&all, |feature| chain.has(feature, &names));
    Ok(Description { profile, properties: core, extensions })
}

pub(crate) fn has_extension(available: &[vk::ExtensionProperties], name: &CStr) -> bool {
    available.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name))
}

fn profile(
    Properties { core, v11, v12, size_control, mesh }: &Properties,
    offered: impl Fn(Feature) -> bool,
) -> Profile {
    let has = |flag| flag == vk::TRUE;
    let is_lavapipe = v12.driver_id == vk::DriverId::MESA_LLVMPIPE;
    let float64 = offered(Feature::Float64);
    let both_widths = |single, double| has(single) && (has(double) || !float64);
    let denormals = |keeps, flushes| match (has(keeps), has(flushes)) {
        (false, false) if is_lavapipe && cfg!(target_arch = "x86_64") => Denormals::Flushes,
        (false, false) => Denormals::Unknown,
        (true, false) => Denormals::CanKeep,
        (false, true) => Denormals::CanFlush,
        (true, true) => Denormals::CanKeepOrFlush,
    };
    let widths_are_tied = v12.denorm_behavior_independence == vk::ShaderFloatControlsIndependence::NONE;
    let can_pin = offered(Feature::SubgroupSizeControl)
        && offered(Feature::FullSubgroups)
        && size_control.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE);
    let limits = &core.limits;
    let alignments = [
        limits.min_storage_buffer_offset_alignment,
        limits.min_uniform_buffer_offset_alignment,
        limits.min_texel_buffer_offset_alignment,
    ];
    let mut profile = Profile {
        subgroup_size: v11.subgroup_size,
        subgroup_arithmetic: v11.subgroup_supported_operations.contains(vk::SubgroupFeatureFlags::ARITHMETIC)
            && v12.driver_id != vk::DriverId::MOLTENVK,
        subgroup_size_range: can_pin.then_some((size_control.min_subgroup_size, size_control.max_subgroup_size)),
        float16_controls: has(v12.shader_rounding_mode_rte_float16)
            && has(v12.shader_denorm_preserve_float16)
            && has(v12.shader_signed_zero_inf_nan_preserve_float16)
            && !widths_are_tied,
        fused_multiply_add: if is_lavapipe {
            vk::api_version_major(core.driver_version) >= FUSING_LAVAPIPE
        } else {
            core.device_type != vk::PhysicalDeviceType::CPU
        },
        exact_division: is_lavapipe,
        rdna_functions: AMD_DRIVERS.contains(&v12.driver_id),
        rdna_conversions: AMD_DRIVERS.contains(&v12.driver_id)
            && has(v12.shader_rounding_mode_rtz_float16)
            && v12.rounding_mode_independence != vk::ShaderFloatControlsIndependence::NONE,
        quirks: match v12.driver_id {
            vk::DriverId::MESA_LLVMPIPE => Quirks::LAVAPIPE,
            vk::DriverId::MOLTENVK => Quirks::MOLTENVK,
            _ => Quirks::NONE,
        },
        preserves_special_floats: both_widths(
            v12.shader_signed_zero_inf_nan_preserve_float32,
            v12.shader_signed_zero_inf_nan_preserve_float64,
        ),
        rounds_to_nearest: both_widths(v12.shader_rounding_mode_rte_float32, v12.shader_rounding_mode_rte_float64),
        denormals32: denormals(v12.shader_denorm_preserve_float32, v12.shader_denorm_flush_to_zero_float32),
        denormals64: if widths_are_tied {
            Denormals::Unknown
        } else {
            denormals(v12.shader_denorm_preserve_float64, v12.shader_denorm_flush_to_zero_float64)
        },
        rdna_buffers: AMD_DRIVERS.contains(&v12.driver_id),
        mesh_shaders: v11.subgroup_supported_stages.contains(vk::ShaderStageFlags::MESH_EXT)
            && (!can_pin
                || size_control.min_subgroup_size == size_control.max_subgroup_size
                || size_control.required_subgroup_size_stages.contains(vk::ShaderStageFlags::MESH_EXT)),
        max_mesh_layers: mesh.max_mesh_output_layers,
        max_shared_bytes: limits.max_compute_shared_memory_size,
        max_invocations: limits.max_compute_work_group_invocations,
        max_workgroup_size: limits.max_compute_work_group_size,
        max_subgroups: size_control.max_compute_workgroup_subgroups,
        max_samplers: limits.max_per_stage_descriptor_samplers,
        max_sampled_images: limits.max_per_stage_descriptor_sampled_images,
        max_storage_images: limits.max_per_stage_descriptor_storage_images,
        max_storage_buffers: limits.max_per_stage_descriptor_storage_buffers,
        max_uniform_buffers: limits.max_per_stage_descriptor_uniform_buffers,
        max_storage_range: limits.max_storage_buffer_range,
        max_uniform_range: limits.max_uniform_buffer_range,
        max_texel_buffer_elements: limits.max_texel_buffer_elements,
        max_vertex_output_components: limits.max_vertex_output_components,
        max_pixel_input_components: limits.max_fragment_input_components,
        max_anisotropy: limits.max_sampler_anisotropy as u32,
        max_lod_bias: limits.max_sampler_lod_bias as u32,
        buffer_alignment: alignments.into_iter().fold(4, u64::max) as u32,
        // It starts with every feature, and then loses those that the device lacks.
        maximal_reconvergence: true,
        ..Profile::DESKTOP
    };
    keep_features(&mut profile, offered);
    profile
}
