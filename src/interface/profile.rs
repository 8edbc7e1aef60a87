//! What a Vulkan host offers. Whatever a profile lacks is lowered, or refused by name.

use serde::{Deserialize, Serialize};

use super::feature::{Feature, FeatureSet};
use super::quirks::Quirks;
use crate::error::{Error, Result};

/// How closely a SPIR-V module follows the guest's floating point.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FloatMode {
    /// The guest's denormals, rounding, NaN rules and accuracy, with code added where the host differs.
    Exact,
    /// The host's own instructions, guarded so that a result differs from the guest's only in its last bits and in
    /// denormals. `docs/arithmetic.md` states the bounds.
    Host,
}

/// What a host can do with the denormals of one float width.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Denormals {
    /// It may keep or flush any of them.
    Unknown,
    /// It keeps them under the `DenormPreserve` execution mode.
    CanKeep,
    /// It flushes them under the `DenormFlushToZero` execution mode.
    CanFlush,
    /// It has both execution modes.
    CanKeepOrFlush,
    /// It has neither execution mode, but its arithmetic is known to flush operands and results.
    Flushes,
}

/// A Vulkan 1.2 device. [`features`](Self::features) lists what to enable on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Profile {
    /// The lanes in a subgroup: a power of two from 4 to 128.
    pub subgroup_size: u32,
    /// The least and greatest size that a compute pipeline can require with `VK_EXT_subgroup_size_control`. `None`
    /// means that every subgroup has `subgroup_size` lanes unasked.
    pub subgroup_size_range: Option<(u32, u32)>,
    /// `VK_SUBGROUP_FEATURE_ARITHMETIC_BIT`. MoltenVK has the bit, but Metal scans only sums and products.
    pub subgroup_arithmetic: bool,
    /// `shaderFloat16`.
    pub float16: bool,
    /// `shaderRoundingModeRTEFloat16`, `shaderDenormPreserveFloat16` and `shaderSignedZeroInfNanPreserveFloat16`, with a
    /// denormal mode for f32 that is independent of that for f16.
    #[serde(default)]
    pub float16_controls: bool,
    /// `shaderInt16`.
    #[serde(default)]
    pub int16: bool,
    /// `shaderFloat64`.
    pub float64: bool,
    /// `shaderInt64`.
    pub int64: bool,
    /// `storageBuffer8BitAccess`.
    pub storage8: bool,
    /// `storageBuffer16BitAccess`.
    pub storage16: bool,
    /// `shaderBufferInt64Atomics`.
    pub int64_atomics: bool,
    /// `Fma` rounds once. Vulkan does not promise it.
    pub fused_multiply_add: bool,
    /// Division and square root are correctly rounded. Vulkan does not promise it.
    pub exact_division: bool,
    /// Roots, powers, logarithms, sines, minima and maxima are AMD's instructions, and so give the guest's results even
    /// for the operands where Vulkan leaves them undefined.
    #[serde(default)]
    pub rdna_functions: bool,
    /// So are conversions to integers, `Fract`, `Ldexp`, `Frexp` and `PackHalf2x16`. The host also has
    /// `shaderRoundingModeRTZFloat16`, with a rounding mode for f32 that is independent of that for f16.
    #[serde(default)]
    pub rdna_conversions: bool,
    /// `shaderSignedZeroInfNanPreserveFloat32`, and the same for f64 if the host has that.
    pub preserves_special_floats: bool,
    /// `shaderRoundingModeRTEFloat32`, and the same for f64 if the host has that.
    pub rounds_to_nearest: bool,
    /// What happens to f32 denormals.
    pub denormals32: Denormals,
    /// What happens to f64 denormals.
    pub denormals64: Denormals,
    /// `bufferDeviceAddress`.
    pub device_addresses: bool,
    /// `robustBufferAccess2`, with a `robustStorageBufferAccessSizeAlignment` of at most 4, and `nullDescriptor`.
    pub robust_buffers: bool,
    /// Buffers are AMD's. An offset into one wraps at 32 bits. Under `robustBufferAccess2` each dword of a vector is
    /// checked alone, and a uniform buffer ends exactly with its range. Vulkan promises none of that.
    #[serde(default)]
    pub rdna_buffers: bool,
    /// `robustImageAccess2`.
    pub robust_images: bool,
    /// `runtimeDescriptorArray`, and non-uniform indexing of sampled and storage images.
    pub descriptor_indexing: bool,
    /// `shaderResourceMinLod`.
    pub min_lod: bool,
    /// `shaderStorageImageReadWithoutFormat`.
    pub formatless_reads: bool,
    /// `shaderStorageImageMultisample`.
    pub multisampled_storage: bool,
    /// `shaderImageInt64Atomics`.
    pub int64_image_atomics: bool,
    /// `shaderMaximalReconvergence`.
    pub maximal_reconvergence: bool,
    /// `fragmentShaderBarycentric`.
    pub barycentrics: bool,
    /// `VK_EXT_shader_stencil_export`.
    pub stencil_export: bool,
    /// `shaderSubgroupClock`.
    pub clock: bool,
    /// `shaderCullDistance`.
    pub cull_distance: bool,
    /// `shaderDemoteToHelperInvocation`.
    #[serde(default)]
    pub demote: bool,
    /// `tessellationShader` and `shaderTessellationAndGeometryPointSize`.
    #[serde(default)]
    pub tessellation: bool,
    /// `primitiveTopologyListRestart`.
    #[serde(default)]
    pub list_restart: bool,
    /// `meshShader`, with all that subgroups can do in a compute shader. Their size need not be required if it is fixed.
    #[serde(default)]
    pub mesh_shaders: bool,
    /// `maxMeshOutputLayers`.
    #[serde(default)]
    pub max_mesh_layers: u32,
    /// `shaderQuadControl`. It counts only with `maximal_reconvergence`, which its extension needs.
    #[serde(default)]
    pub quad_control: bool,
    /// `maxComputeSharedMemorySize`.
    pub max_shared_bytes: u32,
    /// `maxComputeWorkGroupInvocations`.
    pub max_invocations: u32,
    /// `maxComputeWorkGroupSize`.
    pub max_workgroup_size: [u32; 3],
    /// `maxComputeWorkgroupSubgroups`.
    pub max_subgroups: u32,
    /// `maxPerStageDescriptorSamplers`.
    pub max_samplers: u32,
    /// `maxPerStageDescriptorSampledImages`.
    pub max_sampled_images: u32,
    /// `maxPerStageDescriptorStorageImages`.
    pub max_storage_images: u32,
    /// `maxPerStageDescriptorStorageBuffers`.
    pub max_storage_buffers: u32,
    /// `maxPerStageDescriptorUniformBuffers`.
    pub max_uniform_buffers: u32,
    /// `maxStorageBufferRange`.
    pub max_storage_range: u32,
    /// `maxUniformBufferRange`.
    pub max_uniform_range: u32,
    /// `maxTexelBufferElements`.
    pub max_texel_buffer_elements: u32,
    /// `maxVertexOutputComponents`.
    pub max_vertex_output_components: u32,
    /// `maxFragmentInputComponents`.
    pub max_pixel_input_components: u32,
    /// `maxSamplerAnisotropy`, rounded down.
    pub max_anisotropy: u32,
    /// `maxSamplerLodBias`, rounded down.
    pub max_lod_bias: u32,
    /// The alignment to [resolve](crate::Shader::resolve) with, which suits the offset of every kind of buffer.
    pub buffer_alignment: u32,
    /// The features that it lacks, of those which have no field.
    pub(crate) lacking: FeatureSet,
    /// The faults of its driver that modules work around.
    #[serde(default)]
    pub(crate) quirks: Quirks,
}

/// A limit on descriptors that no shader comes near. Desktop drivers have this one or a higher one.
const MANY_DESCRIPTORS: u32 = 65535;

impl Profile {
    /// A desktop GPU with 32 lanes, f16, f64, int64 and device addresses. This is the default.
    pub const DESKTOP: Self = Self {
        subgroup_size: 32,
        subgroup_size_range: Some((32, 32)),
        subgroup_arithmetic: true,
        float16: true,
        float16_controls: true,
        int16: true,
        float64: true,
        int64: true,
        storage8: true,
        storage16: true,
        int64_atomics: true,
        fused_multiply_add: true,
        exact_division: false,
        rdna_functions: false,
        rdna_conversions: false,
        preserves_special_floats: true,
        rounds_to_nearest: true,
        denormals32: Denormals::Unknown,
        denormals64: Denormals::Unknown,
        device_addresses: true,
        robust_buffers: true,
        rdna_buffers: false,
        robust_images: true,
        descriptor_indexing: true,
        min_lod: true,
        formatless_reads: true,
        multisampled_storage: true,
        int64_image_atomics: true,
        maximal_reconvergence: false,
        barycentrics: true,
        stencil_export: true,
        clock: true,
        cull_distance: true,
        demote: true,
        tessellation: true,
        list_restart: true,
        mesh_shaders: true,
        max_mesh_layers: 8,
        quad_control: true,
        max_shared_bytes: 64 << 10,
        max_invocations: 1024,
        max_workgroup_size: [1024, 1024, 64],
        max_subgroups: 32,
        max_samplers: MANY_DESCRIPTORS,
        max_sampled_images: MANY_DESCRIPTORS,
        max_storage_images: MANY_DESCRIPTORS,
        max_storage_buffers: MANY_DESCRIPTORS,
        max_uniform_buffers: MANY_DESCRIPTORS,
        max_storage_range: u32::MAX,
        max_uniform_range: 64 << 10,
        max_texel_buffer_elements: 128 << 20,
        max_vertex_output_components: 128,
        max_pixel_input_components: 128,
        max_anisotropy: 16,
        max_lod_bias: 15,
        buffer_alignment: 256,
        lacking: FeatureSet::EMPTY,
        quirks: Quirks::NONE,
    };

    /// NVIDIA, from Turing on.
    pub const NVIDIA: Self =
        Self { stencil_export: false, maximal_reconvergence: true, max_shared_bytes: 48 << 10, ..Self::DESKTOP };

    /// AMD, from RDNA2 on.
    pub const AMD: Self = Self {
        subgroup_size: 64,
        subgroup_size_range: Some((32, 64)),
        rdna_functions: true,
        rdna_buffers: true,
        rdna_conversions: true,
        denormals32: Denormals::CanKeepOrFlush,
        denormals64: Denormals::CanKeepOrFlush,
        maximal_reconvergence: true,
        // RADV has 64 KiB, but AMD's own driver does not.
        max_shared_bytes: 32 << 10,
        max_workgroup_size: [1024; 3],
        max_uniform_range: u32::MAX,
        max_texel_buffer_elements: u32::MAX,
        ..Self::DESKTOP
    };

    /// Intel, from Xe on.
    pub const INTEL: Self = Self {
        subgroup_size_range: Some((8, 32)),
        mesh_shaders: false,
        float64: false,
        formatless_reads: false,
        multisampled_storage: false,
        int64_image_atomics: false,
        denormals32: Denormals::CanKeepOrFlush,
        barycentrics: false,
        max_shared_bytes: 32 << 10,
        max_subgroups: 64,
        max_uniform_buffers: 64,
        max_pixel_input_components: 116,
        ..Self::DESKTOP
    };

    /// MoltenVK on Apple silicon.
    pub const MOLTENVK: Self = Self {
        subgroup_size_range: None,
        quirks: Quirks::MOLTENVK,
        list_restart: false,
        mesh_shaders: false,
        float16_controls: false,
        float64: false,
        int64_atomics: false,
        rounds_to_nearest: false,
        robust_buffers: false,
        robust_images: false,
        multisampled_storage: false,
        int64_image_atomics: false,
        barycentrics: false,
        clock: false,
        subgroup_arithmetic: false,
        cull_distance: false,
        quad_control: false,
        max_shared_bytes: 32 << 10,
        max_workgroup_size: [1024; 3],
        max_samplers: 16,
        max_sampled_images: 128,
        max_storage_images: 128,
        max_storage_buffers: 31,
        max_uniform_buffers: 31,
        max_texel_buffer_elements: 64 << 20,
        max_vertex_output_components: 124,
        max_pixel_input_components: 124,
        ..Self::DESKTOP
    };

    /// Mesa's lavapipe 26.2 with 256-bit vectors.
    pub const LAVAPIPE: Self = Self {
        subgroup_size: 8,
        subgroup_size_range: Some((8, 8)),
        float16_controls: false,
        exact_division: true,
        quad_control: false,
        quirks: Quirks::LAVAPIPE,
        denormals32: Denormals::Flushes,
        denormals64: Denormals::Flushes,
        barycentrics: false,
        max_shared_bytes: 32 << 10,
        max_workgroup_size: [1024; 3],
        max_storage_range: 128 << 20,
        max_lod_bias: 16,
        buffer_alignment: 16,
        ..Self::DESKTOP
    };

    /// Every built-in profile, with its name.
    pub const NAMED: &[(&str, Self)] = &[
        ("desktop", Self::DESKTOP),
        ("nvidia", Self::NVIDIA),
        ("amd", Self::AMD),
        ("intel", Self::INTEL),
        ("moltenvk", Self::MOLTENVK),
        ("lavapipe", Self::LAVAPIPE),
    ];

    /// One of [`NAMED`](Self::NAMED), in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        Self::NAMED.iter().find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|&(_, profile)| profile)
    }

    /// Changes a field by its name, to a value in JSON or a bare word, such as `float64` to `false`. A [`Feature`] can
    /// also be set to `false` by its name in Vulkan.
    ///
    /// # Errors
    /// If there is no such field, or the value does not suit it.
    pub fn set(&mut self, field: &str, value: &str) -> Result<()> {
        if let Some(&feature) = Feature::ALL.iter().find(|feature| feature.name() == field && value == "false") {
            self.disable(feature);
            return Ok(());
        }
        let changed = || -> serde_json::Result<Self> {
            let mut fields = serde_json::to_value(*self)?;
            let unknown = || serde::de::Error::custom("a profile has no such field");
            let is_public = field != "quirks" && field != "lacking";
            let old_value = fields.get_mut(field).filter(|_| is_public).ok_or_else(unknown)?;
            *old_value = serde_json::from_str(value).unwrap_or_else(|_| value.into());
            serde_json::from_value(fields)
        };
        *self =
            changed().map_err(|error| Error::Usage { cause: format!("cannot set `{field}` to `{value}`: {error}") })?;
        Ok(())
    }

    /// The size of the subgroups that carry a wave best.
    pub(crate) fn subgroup_for(&self, wave: u32) -> u32 {
        self.subgroup_size_range.map_or(self.subgroup_size, |(least, most)| wave.max(least).min(most))
    }

    /// Whether derivatives can be asked to need no more than their quad.
    pub(crate) fn has_quad_derivatives(&self) -> bool {
        self.quad_control && self.maximal_reconvergence
    }

    /// The same host with subgroups of exactly `lanes`.
    #[must_use]
    pub fn with_subgroup_size(self, lanes: u32) -> Self {
        Self { subgroup_size: lanes, subgroup_size_range: self.subgroup_size_range.map(|_| (lanes, lanes)), ..self }
    }
}

impl Default for Profile {
    fn default() -> Self {
        Self::DESKTOP
    }
}
