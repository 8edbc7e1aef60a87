//! Where each feature's flag lies in Vulkan's structures.

use std::mem::offset_of;

use ash::vk::{self, TaggedStructure};

use crate::Feature;

/// A `VkBool32` in a structure that can be chained.
#[derive(Clone, Copy)]
pub struct Place {
    pub structure: vk::StructureType,
    pub structure_bytes: usize,
    pub offset: usize,
}

impl Place {
    const fn new<T: TaggedStructure>(offset: usize) -> Self {
        Self { structure: T::STRUCTURE_TYPE, structure_bytes: size_of::<T>(), offset }
    }
}

/// A flag of Vulkan 1.0, or else a flag's name and the structures that have it.
macro_rules! flag {
    (features.$field:ident) => {
        const { &[Place::new::<vk::PhysicalDeviceFeatures2>(offset_of!(vk::PhysicalDeviceFeatures2, features.$field))] }
    };
    ($field:ident, $($structure:ident),+) => {
        const { &[$(Place::new::<vk::$structure>(offset_of!(vk::$structure, $field))),+] }
    };
}

/// Each place that can enable a feature. The first is the one for Vulkan 1.2. An extension that has no flag has none.
pub fn places(feature: Feature) -> &'static [Place] {
    use Feature::*;
    match feature {
        Float16 => flag!(shader_float16, PhysicalDeviceVulkan12Features, PhysicalDeviceShaderFloat16Int8Features),
        Float64 => flag!(features.shader_float64),
        DrawParameters => {
            flag!(shader_draw_parameters, PhysicalDeviceVulkan11Features, PhysicalDeviceShaderDrawParametersFeatures)
        }
        IndirectFirstInstance => flag!(features.draw_indirect_first_instance),
        DepthClamp => flag!(features.depth_clamp),
        Int16 => flag!(features.shader_int16),
        Int64 => flag!(features.shader_int64),
        Storage8 => {
            flag!(storage_buffer8_bit_access, PhysicalDeviceVulkan12Features, PhysicalDevice8BitStorageFeatures)
        }
        Storage16 => {
            flag!(storage_buffer16_bit_access, PhysicalDeviceVulkan11Features, PhysicalDevice16BitStorageFeatures)
        }
        Int64Atomics => {
            flag!(shader_buffer_int64_atomics, PhysicalDeviceVulkan12Features, PhysicalDeviceShaderAtomicInt64Features)
        }
        DeviceAddresses => {
            flag!(buffer_device_address, PhysicalDeviceVulkan12Features, PhysicalDeviceBufferDeviceAddressFeatures)
        }
        RobustAccess => flag!(features.robust_buffer_access),
        RobustBuffers => flag!(robust_buffer_access2, PhysicalDeviceRobustness2FeaturesEXT),
        RobustImages => flag!(robust_image_access2, PhysicalDeviceRobustness2FeaturesEXT),
        NullDescriptors => flag!(null_descriptor, PhysicalDeviceRobustness2FeaturesEXT),
        SubgroupSizeControl => {
            flag!(subgroup_size_control, PhysicalDeviceSubgroupSizeControlFeatures, PhysicalDeviceVulkan13Features)
        }
        FullSubgroups => {
            flag!(compute_full_subgroups, PhysicalDeviceSubgroupSizeControlFeatures, PhysicalDeviceVulkan13Features)
        }
        MaximalReconvergence => {
            flag!(shader_maximal_reconvergence, PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR)
        }
        QuadControl => flag!(shader_quad_control, PhysicalDeviceShaderQuadControlFeaturesKHR),
        Clock => flag!(shader_subgroup_clock, PhysicalDeviceShaderClockFeaturesKHR),
        VertexStores => flag!(features.vertex_pipeline_stores_and_atomics),
        FragmentStores => flag!(features.fragment_stores_and_atomics),
        ClipDistance => flag!(features.shader_clip_distance),
        CullDistance => flag!(features.shader_cull_distance),
        Layer => flag!(shader_output_layer, PhysicalDeviceVulkan12Features),
        ViewportIndex => flag!(shader_output_viewport_index, PhysicalDeviceVulkan12Features),
        SampleShading => flag!(features.sample_rate_shading),
        DualSource => flag!(features.dual_src_blend),
        Barycentrics => flag!(fragment_shader_barycentric, PhysicalDeviceFragmentShaderBarycentricFeaturesKHR),
        Demote => flag!(
            shader_demote_to_helper_invocation,
            PhysicalDeviceShaderDemoteToHelperInvocationFeatures,
            PhysicalDeviceVulkan13Features
        ),
        CubeArrays => flag!(features.image_cube_array),
        MinLod => flag!(features.shader_resource_min_lod),
        ViewMinLod => flag!(min_lod, PhysicalDeviceImageViewMinLodFeaturesEXT),
        GatherExtended => flag!(features.shader_image_gather_extended),
        FormatlessReads => flag!(features.shader_storage_image_read_without_format),
        FormatlessWrites => flag!(features.shader_storage_image_write_without_format),
        MultisampledStorage => flag!(features.shader_storage_image_multisample),
        Int64ImageAtomics => flag!(shader_image_int64_atomics, PhysicalDeviceShaderImageAtomicInt64FeaturesEXT),
        BlockCompression => flag!(features.texture_compression_bc),
        Anisotropy => flag!(features.sampler_anisotropy),
        MirrorOnce => flag!(sampler_mirror_clamp_to_edge, PhysicalDeviceVulkan12Features),
        DescriptorArrays => {
            flag!(runtime_descriptor_array, PhysicalDeviceVulkan12Features, PhysicalDeviceDescriptorIndexingFeatures)
        }
        PartiallyBound => flag!(
            descriptor_binding_partially_bound,
            PhysicalDeviceVulkan12Features,
            PhysicalDeviceDescriptorIndexingFeatures
        ),
        SampledImageArrays => flag!(features.shader_sampled_image_array_dynamic_indexing),
        StorageImageArrays => flag!(features.shader_storage_image_array_dynamic_indexing),
        SampledImageIndexing => flag!(
            shader_sampled_image_array_non_uniform_indexing,
            PhysicalDeviceVulkan12Features,
            PhysicalDeviceDescriptorIndexingFeatures
        ),
        StorageImageIndexing => flag!(
            shader_storage_image_array_non_uniform_indexing,
            PhysicalDeviceVulkan12Features,
            PhysicalDeviceDescriptorIndexingFeatures
        ),
        StorageBufferArrays => flag!(features.shader_storage_buffer_array_dynamic_indexing),
        StorageBufferIndexing => flag!(
            shader_storage_buffer_array_non_uniform_indexing,
            PhysicalDeviceVulkan12Features,
            PhysicalDeviceDescriptorIndexingFeatures
        ),
        Tessellation => flag!(features.tessellation_shader),
        TessellationPointSize => flag!(features.shader_tessellation_and_geometry_point_size),
        MeshShader => flag!(mesh_shader, PhysicalDeviceMeshShaderFeaturesEXT),
        ListRestart => flag!(primitive_topology_list_restart, PhysicalDevicePrimitiveTopologyListRestartFeaturesEXT),
        StencilExport => &[],
    }
}
