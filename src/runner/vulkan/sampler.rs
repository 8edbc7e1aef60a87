//! Makes the sampler for an S#.

use std::mem::transmute;

use ash::vk;

use super::session::Session;
use super::{cannot_bind, failure};
use crate::create_info::SamplerCreateInfo;
use crate::{Result, SamplerDescriptor, SamplerUsage};

impl Session<'_> {
    pub fn sampler(&self, words: &[u32], usage: SamplerUsage) -> Result<vk::Sampler> {
        let guest = SamplerDescriptor::new(words).ok_or_else(|| failure("a sampler was not resolved"))?;
        let info = guest.create_info(usage, &self.device.profile()).map_err(cannot_bind)?;
        // SAFETY: the two have one layout, and every field is within the device's limits and features.
        let created = unsafe {
            self.device.raw.create_sampler(&transmute::<SamplerCreateInfo, vk::SamplerCreateInfo>(info), None)
        };
        self.own("create a sampler", created, ash::Device::destroy_sampler)
    }
}
