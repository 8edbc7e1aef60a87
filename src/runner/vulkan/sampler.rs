//! Makes the sampler for an S#.

use ash::vk;

use super::failure;
use super::session::Session;
use crate::{Result, SamplerDescriptor, SamplerUsage};

impl Session<'_> {
    pub fn sampler(&self, words: &[u32], usage: SamplerUsage) -> Result<vk::Sampler> {
        let guest = SamplerDescriptor::new(words).ok_or_else(|| failure("a sampler was not resolved"))?;
        let limits = &self.device.limits;
        let filters = usage != SamplerUsage::Integer;
        let filter = |filter: u32| if filters { filter as i32 } else { 0 };
        let [u, v, w] = guest.address_modes.map(|mode| vk::SamplerAddressMode::from_raw(mode as i32));
        if [u, v, w].contains(&vk::SamplerAddressMode::MIRROR_CLAMP_TO_EDGE)
            && !self.device.profile().has(crate::Feature::MirrorOnce)
        {
            return Err(failure("a sampler mirrors once, which needs samplerMirrorClampToEdge"));
        }
        let is_anisotropic = filters && guest.max_anisotropy > 1.0;
        if is_anisotropic && self.device.features.sampler_anisotropy == 0 {
            return Err(failure("a sampler is anisotropic, which needs samplerAnisotropy"));
        }
        let info = vk::SamplerCreateInfo::default()
            .mag_filter(vk::Filter::from_raw(filter(guest.mag_filter)))
            .min_filter(vk::Filter::from_raw(filter(guest.min_filter)))
            .mipmap_mode(vk::SamplerMipmapMode::from_raw(filter(guest.mipmap_mode)))
            .address_mode_u(u)
            .address_mode_v(v)
            .address_mode_w(w)
            .mip_lod_bias(guest.mip_lod_bias.clamp(-limits.max_sampler_lod_bias, limits.max_sampler_lod_bias))
            .anisotropy_enable(is_anisotropic)
            .max_anisotropy(guest.max_anisotropy.min(limits.max_sampler_anisotropy))
            .compare_enable(usage == SamplerUsage::Compare)
            .compare_op(vk::CompareOp::from_raw(guest.compare_op as i32))
            .min_lod(guest.min_lod)
            .max_lod(guest.max_lod)
            .border_color(vk::BorderColor::from_raw((guest.border_color + u32::from(!filters)) as i32));
        // SAFETY: every field is within the device's limits and features.
        let created = unsafe { self.device.raw.create_sampler(&info, None) };
        self.own("create a sampler", created, ash::Device::destroy_sampler)
    }
}
