//! The device features that wavelift can use, and which of them a profile has.
//!
//! A feature whose lack is lowered has a field of its own in the profile. Any other needs only a row here, and one in
//! `device/places.rs`: a module that asks for it is then refused on a host that lacks it.

use serde::{Deserialize, Serialize};

use super::profile::Profile;

/// Declares [`Feature`] from each one's field name in Vulkan, and its extension if Vulkan 1.2 lacks it.
macro_rules! features {
    ($($feature:ident $name:literal $($extension:literal)?;)*) => {
        /// A device feature.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Feature {
            $(#[doc = concat!("`", $name, "`.")] #[serde(rename = $name)] $feature,)*
        }

        impl Feature {
            /// Every feature that wavelift can use.
            pub const ALL: &[Self] = &[$(Self::$feature),*];

            /// Its field's name in Vulkan.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$feature => $name,)*
                }
            }

            /// The device extension that brings it, if Vulkan 1.2 lacks it.
            pub fn extension(self) -> Option<&'static str> {
                match self {
                    $(Self::$feature => None$(.or(Some($extension)))?,)*
                }
            }
        }
    };
}

features! {
    Float16 "shaderFloat16";
    Float64 "shaderFloat64";
    Int64 "shaderInt64";
    Storage8 "storageBuffer8BitAccess";
    Storage16 "storageBuffer16BitAccess";
    Int64Atomics "shaderBufferInt64Atomics";
    DeviceAddresses "bufferDeviceAddress";
    RobustBuffers "robustBufferAccess2" "VK_EXT_robustness2";
    SubgroupSizeControl "subgroupSizeControl" "VK_EXT_subgroup_size_control";
    FullSubgroups "computeFullSubgroups" "VK_EXT_subgroup_size_control";
    MaximalReconvergence "shaderMaximalReconvergence" "VK_KHR_shader_maximal_reconvergence";
    Clock "shaderSubgroupClock" "VK_KHR_shader_clock";
    VertexStores "vertexPipelineStoresAndAtomics";
    FragmentStores "fragmentStoresAndAtomics";
    ClipDistance "shaderClipDistance";
    CullDistance "shaderCullDistance";
    Layer "shaderOutputLayer";
    ViewportIndex "shaderOutputViewportIndex";
    SampleShading "sampleRateShading";
    DualSource "dualSrcBlend";
    Barycentrics "fragmentShaderBarycentric" "VK_KHR_fragment_shader_barycentric";
    CubeArrays "imageCubeArray";
    MinLod "shaderResourceMinLod";
    GatherExtended "shaderImageGatherExtended";
    FormatlessReads "shaderStorageImageReadWithoutFormat";
    FormatlessWrites "shaderStorageImageWriteWithoutFormat";
    MultisampledStorage "shaderStorageImageMultisample";
    Int64ImageAtomics "shaderImageInt64Atomics" "VK_EXT_shader_image_atomic_int64";
    RobustImages "robustImageAccess2" "VK_EXT_robustness2";
    DescriptorArrays "runtimeDescriptorArray";
    SampledImageIndexing "shaderSampledImageArrayNonUniformIndexing";
    StorageImageIndexing "shaderStorageImageArrayNonUniformIndexing";
    StencilExport "VK_EXT_shader_stencil_export" "VK_EXT_shader_stencil_export";
    Tessellation "tessellationShader";
    TessellationPointSize "shaderTessellationAndGeometryPointSize";
    MeshShader "meshShader" "VK_EXT_mesh_shader";
    ListRestart "primitiveTopologyListRestart" "VK_EXT_primitive_topology_list_restart";
    SampledImageArrays "shaderSampledImageArrayDynamicIndexing";
    StorageImageArrays "shaderStorageImageArrayDynamicIndexing";
    StorageBufferArrays "shaderStorageBufferArrayDynamicIndexing";
    StorageBufferIndexing "shaderStorageBufferArrayNonUniformIndexing";
    QuadControl "shaderQuadControl" "VK_KHR_shader_quad_control";
    Demote "shaderDemoteToHelperInvocation" "VK_EXT_shader_demote_to_helper_invocation";
    Int16 "shaderInt16";
    DrawParameters "shaderDrawParameters";
    IndirectFirstInstance "drawIndirectFirstInstance";
    // No module lists these. Its bindings, its vertex attributes and its pipeline need them.
    RobustAccess "robustBufferAccess";
    NullDescriptors "nullDescriptor" "VK_EXT_robustness2";
    PartiallyBound "descriptorBindingPartiallyBound";
    Anisotropy "samplerAnisotropy";
    MirrorOnce "samplerMirrorClampToEdge";
    ViewMinLod "minLod" "VK_EXT_image_view_min_lod";
    BlockCompression "textureCompressionBC";
    DepthClamp "depthClamp";
}

/// A set of features, which is stored by their names.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Vec<Feature>", into = "Vec<Feature>")]
pub(crate) struct FeatureSet(u64);

const _: () = assert!(Feature::ALL.len() <= u64::BITS as usize);

impl FeatureSet {
    pub const EMPTY: Self = Self(0);

    fn with(self, feature: Feature) -> Self {
        Self(self.0 | 1 << feature as u32)
    }

    fn contains(self, feature: Feature) -> bool {
        self.with(feature) == self
    }
}

impl From<Vec<Feature>> for FeatureSet {
    fn from(features: Vec<Feature>) -> Self {
        features.into_iter().fold(Self::EMPTY, Self::with)
    }
}

impl From<FeatureSet> for Vec<Feature> {
    fn from(set: FeatureSet) -> Self {
        Feature::ALL.iter().copied().filter(|&feature| set.contains(feature)).collect()
    }
}

impl Profile {
    /// The features that modules, views and samplers for this profile may need. Enable them all, with their
    /// [extensions](Feature::extension), or [`disable`](Self::disable) those that you do not.
    pub fn features(&self) -> impl Iterator<Item = Feature> + '_ {
        Feature::ALL.iter().copied().filter(|&feature| self.has(feature))
    }

    /// Whether a feature is one of [`features`](Self::features).
    pub fn has(&self, feature: Feature) -> bool {
        match feature {
            Feature::SubgroupSizeControl | Feature::FullSubgroups => self.subgroup_size_range.is_some(),
            Feature::QuadControl => self.has_quad_derivatives(),
            _ => {
                let mut copy = *self;
                copy.field_of(feature).map_or(!self.lacking.contains(feature), |field| *field)
            }
        }
    }

    /// Keeps wavelift from using a feature, and any that is of no use without it. What needs it is then lowered, or
    /// refused by name.
    pub fn disable(&mut self, feature: Feature) {
        match (feature, self.field_of(feature)) {
            (_, Some(field)) => *field = false,
            (Feature::SubgroupSizeControl | Feature::FullSubgroups, None) => self.subgroup_size_range = None,
            (_, None) => self.lacking = self.lacking.with(feature),
        }
        // Vulkan has no `robustBufferAccess2` without it.
        self.robust_buffers &= feature != Feature::RobustAccess;
    }

    /// The flag that stands for a feature, alone or with others.
    fn field_of(&mut self, feature: Feature) -> Option<&mut bool> {
        use Feature::*;
        Some(match feature {
            Float16 => &mut self.float16,
            Float64 => &mut self.float64,
            Int16 => &mut self.int16,
            Int64 => &mut self.int64,
            Storage8 => &mut self.storage8,
            Storage16 => &mut self.storage16,
            Int64Atomics => &mut self.int64_atomics,
            DeviceAddresses => &mut self.device_addresses,
            RobustBuffers | NullDescriptors => &mut self.robust_buffers,
            RobustImages => &mut self.robust_images,
            DescriptorArrays
            | PartiallyBound
            | SampledImageArrays
            | StorageImageArrays
            | SampledImageIndexing
            | StorageImageIndexing
            | StorageBufferArrays
            | StorageBufferIndexing => &mut self.descriptor_indexing,
            MinLod => &mut self.min_lod,
            FormatlessReads => &mut self.formatless_reads,
            MultisampledStorage => &mut self.multisampled_storage,
            Int64ImageAtomics => &mut self.int64_image_atomics,
            MaximalReconvergence => &mut self.maximal_reconvergence,
            QuadControl => &mut self.quad_control,
            Barycentrics => &mut self.barycentrics,
            StencilExport => &mut self.stencil_export,
            Clock => &mut self.clock,
            CullDistance => &mut self.cull_distance,
            Demote => &mut self.demote,
            Tessellation | TessellationPointSize => &mut self.tessellation,
            ListRestart => &mut self.list_restart,
            MeshShader => &mut self.mesh_shaders,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_feature_can_be_switched_off_by_its_name_and_stays_off_when_stored() {
        assert!(Profile::AMD.features().eq(Feature::ALL.iter().copied()));
        for &feature in Feature::ALL {
            let mut profile = Profile::AMD;
            profile.set(feature.name(), "false").unwrap();
            assert!(!profile.has(feature), "{feature:?}");
            // The most that go together are the eight of `descriptor_indexing`.
            assert!(profile.features().count() >= Feature::ALL.len() - 8, "{feature:?}");
            let stored = serde_json::to_string(&profile).unwrap();
            assert_eq!(serde_json::from_str::<Profile>(&stored).unwrap(), profile);
        }
    }
}
