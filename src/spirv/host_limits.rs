//! Refuses a module that needs more of something than its host has.

use super::{Binding, Reflection, Resource};
use crate::error::{Error, Result};
use crate::interface::profile::Profile;
use crate::interface::views::{ImageUsage, ImageView};
use crate::ir::stage::StageOutput;

/// The kinds of descriptor that Vulkan limits apart.
#[derive(Clone, Copy, PartialEq)]
enum Counted {
    Sampler,
    SampledImage,
    StorageImage,
    StorageBuffer,
    UniformBuffer,
}

/// The limit that a binding counts against, and how many descriptors it needs at least.
fn descriptors(binding: &Binding) -> (Counted, u32) {
    let images =
        |view: ImageView| if view.usage == ImageUsage::Storage { Counted::StorageImage } else { Counted::SampledImage };
    match binding.resource {
        Resource::Sampler { .. } | Resource::SamplerHeap(_) => (Counted::Sampler, 1),
        Resource::SamplerArray { length, .. } => (Counted::Sampler, length),
        Resource::Image { view, .. } | Resource::ImageHeap(view) => (images(view), 1),
        Resource::ImageArray { view, length, .. } => (images(view), length),
        Resource::BufferArray { length, .. } => (Counted::StorageBuffer, length),
        Resource::UniformBuffer { .. } => (Counted::UniformBuffer, 1),
        Resource::TexelBuffer { .. } => {
            (if binding.written { Counted::StorageImage } else { Counted::SampledImage }, 1)
        }
        Resource::RegionTable
        | Resource::PageTable
        | Resource::PageMarks
        | Resource::Faults
        | Resource::Lds { .. }
        | Resource::Overflow
        | Resource::Gds
        | Resource::Buffer(_)
        | Resource::Temporary
        | Resource::Indices
        | Resource::Arguments
        | Resource::HeapTable
        | Resource::HeapMisses => (Counted::StorageBuffer, 1),
    }
}

/// The components up to the end of the last location. Each location has four.
fn components(locations: impl Iterator<Item = u8>) -> u32 {
    locations.max().map_or(0, |last| 4 * (u32::from(last) + 1))
}

pub fn check(reflection: &Reflection, profile: &Profile) -> Result<()> {
    let count = |wanted| {
        let bindings = reflection.bindings.iter().map(descriptors);
        bindings.filter(|&(kind, _)| kind == wanted).map(|(_, count)| count).sum()
    };
    let inputs = reflection.interface.inputs.iter().filter_map(|input| input.parameter());
    let outputs = reflection.interface.outputs.iter().filter_map(|output| match output {
        StageOutput::Parameter { parameter, .. } => Some(*parameter),
        _ => None,
    });
    let demands = [
        (reflection.shared_bytes, profile.max_shared_bytes, "bytes of workgroup memory"),
        (count(Counted::Sampler), profile.max_samplers, "samplers in a stage"),
        (count(Counted::SampledImage), profile.max_sampled_images, "sampled images in a stage"),
        (count(Counted::StorageImage), profile.max_storage_images, "storage images in a stage"),
        (count(Counted::StorageBuffer), profile.max_storage_buffers, "storage buffers in a stage"),
        (count(Counted::UniformBuffer), profile.max_uniform_buffers, "uniform buffers in a stage"),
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
