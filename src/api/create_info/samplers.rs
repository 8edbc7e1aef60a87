//! The sampler for an S#.

use super::require;
use crate::api::SamplerDescriptor;
use crate::error::Result;
use crate::interface::feature::Feature;
use crate::interface::profile::Profile;
use crate::interface::views::SamplerUsage;

/// A `VkSamplerCreateInfo`.
#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(C)]
#[allow(missing_docs, reason = "the fields are Vulkan's")]
pub struct SamplerCreateInfo {
    structure_type: u32,
    next: usize,
    pub flags: u32,
    pub mag_filter: u32,
    pub min_filter: u32,
    pub mipmap_mode: u32,
    pub address_modes: [u32; 3],
    pub mip_lod_bias: f32,
    pub anisotropy_enable: u32,
    pub max_anisotropy: f32,
    pub compare_enable: u32,
    pub compare_op: u32,
    pub min_lod: f32,
    pub max_lod: f32,
    pub border_color: u32,
    pub unnormalized_coordinates: u32,
}

impl SamplerDescriptor {
    /// The sampler to make for a binding with this usage, within the profile's limits.
    ///
    /// # Errors
    /// If it is anisotropic or mirrors once, and the profile lacks the feature for that.
    pub fn create_info(&self, usage: SamplerUsage, profile: &Profile) -> Result<SamplerCreateInfo> {
        const STRUCTURE_TYPE: u32 = 31;
        const NEAREST: u32 = 0;
        const MIRROR_CLAMP_TO_EDGE: u32 = 4;
        let filters = usage != SamplerUsage::Integer;
        let filter = |filter| if filters { filter } else { NEAREST };
        if self.address_modes.contains(&MIRROR_CLAMP_TO_EDGE) {
            require(profile, Feature::MirrorOnce, "a sampler that mirrors once")?;
        }
        let is_anisotropic = filters && self.max_anisotropy > 1.0;
        if is_anisotropic {
            require(profile, Feature::Anisotropy, "an anisotropic sampler")?;
        }
        let most_bias = profile.max_lod_bias as f32;
        Ok(SamplerCreateInfo {
            structure_type: STRUCTURE_TYPE,
            next: 0,
            flags: 0,
            mag_filter: filter(self.mag_filter),
            min_filter: filter(self.min_filter),
            mipmap_mode: filter(self.mipmap_mode),
            address_modes: self.address_modes,
            mip_lod_bias: self.mip_lod_bias.clamp(-most_bias, most_bias),
            anisotropy_enable: is_anisotropic.into(),
            max_anisotropy: self.max_anisotropy.min(profile.max_anisotropy.max(1) as f32),
            compare_enable: (usage == SamplerUsage::Compare).into(),
            compare_op: self.compare_op,
            min_lod: self.min_lod,
            max_lod: self.max_lod,
            border_color: self.border_color + u32::from(!filters),
            unnormalized_coordinates: 0,
        })
    }
}
