//! What to create and to bind for a module's bindings, in structures that have the layout of Vulkan's own. Any
//! bindings to Vulkan can take them as they are. Enumerations and flags hold Vulkan's numbers. Nothing here allocates
//! unless it fails.

mod buffers;
mod images;
mod layouts;
mod samplers;

pub use buffers::DescriptorBufferInfo;
pub use images::{ImageCreateInfo, ImageViewCreateInfo, ViewInfo};
pub use layouts::{DescriptorSetLayoutBinding, PushConstantRange};
pub use samplers::SamplerCreateInfo;

use crate::error::{Error, Result};
use crate::interface::feature::Feature;
use crate::interface::profile::Profile;

/// Refuses a descriptor that needs a feature which the host lacks.
fn require(profile: &Profile, feature: Feature, needed_by: &str) -> Result<()> {
    if profile.has(feature) {
        return Ok(());
    }
    Err(Error::HostLacks { pc: None, what: format!("{}, which {needed_by} needs", feature.name()) })
}

#[cfg(test)]
mod tests;
