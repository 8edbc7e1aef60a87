//! Refuses a module that needs more of something than its host has.

use super::Reflection;
use super::descriptor_type::DescriptorType;
use crate::error::{Error, Result};
use crate::interface::profile::Profile;
use crate::ir::stage::StageOutput;

/// The components up to the end of the last location. Each location has four.
fn components(locations: impl Iterator<Item = u8>) -> u32 {
    locations.max().map_or(0, |last| 4 * (u32::from(last) + 1))
}

pub fn check(reflection: &Reflection, profile: &Profile) -> Result<()> {
    use DescriptorType::*;
    let count = |types: &[DescriptorType]| {
        let counted = reflection.bindings.iter().filter(|binding| types.contains(&DescriptorType::of(binding)));
        counted.map(|binding| binding.resource.length()).sum()
    };
    let inputs = reflection.interface.inputs.iter().filter_map(|input| input.parameter());
    let outputs = reflection.interface.outputs.iter().filter_map(|output| match output {
        StageOutput::Parameter { parameter, .. } => Some(*parameter),
        _ => None,
    });
    let demands = [
        (reflection.shared_bytes, profile.max_shared_bytes, "bytes of workgroup memory"),
        (count(&[Sampler]), profile.max_samplers, "samplers in a stage"),
        (count(&[SampledImage, UniformTexelBuffer]), profile.max_sampled_images, "sampled images in a stage"),
        (count(&[StorageImage, StorageTexelBuffer]), profile.max_storage_images, "storage images in a stage"),
        (count(&[StorageBuffer]), profile.max_storage_buffers, "storage buffers in a stage"),
        (count(&[UniformBuffer]), profile.max_uniform_buffers, "uniform buffers in a stage"),
        (components(inputs), profile.max_pixel_input_components, "components of pixel inputs"),
        (components(outputs), profile.max_vertex_output_components, "components of vertex outputs"),
    ];
    match demands.into_iter().find(|(needed, offered, _)| needed > offered) {
        Some((needed, offered, unit)) => {
            Err(Error::HostLacks { pc: None, what: format!("{needed} {unit}: it has {offered}") })
        }
        None => Ok(()),
    }
}
