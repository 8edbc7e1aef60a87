//! The images of one run. Each is a copy of what a T# selects, made before the run and written back after it.
//! T#s that select the same texels share one image, whatever formats they give it.

use std::mem::transmute;

use ash::vk;

use super::multisample::{SampleAccess, SampleCopier};
use super::session::{LAYOUT, Session, Staging, wait};
use super::texels::{PackedLevel, Selection, TexelStorage};
use super::{Device, cannot_bind, failure};
use crate::create_info::{ImageCreateInfo, ImageViewCreateInfo, ViewInfo};
use crate::isa::{Format, FormatLayout, Numeric};
use crate::job::{Job, Region};
use crate::{ImageDescriptor, ImageKind, ImageUsage, ImageView, Result, Target, TexelType};

/// The most bytes that a job's images may take on the device together.
const MAX_BYTES: usize = 512 << 20;

/// A view that a binding or a heap asks for.
#[derive(Clone, Copy)]
pub struct ViewRequest {
    pub words: [u32; 8],
    pub view: ImageView,
    pub written: bool,
}

/// A request, and how the device will meet it.
struct ViewPlan {
    request: ViewRequest,
    selection: Selection,
    /// What a renderer would make, of which the image here is a part.
    info: ViewInfo,
    format: vk::Format,
}

struct DeviceImage<'s> {
    selection: Selection,
    raw: vk::Image,
    levels: Vec<PackedLevel>,
    whole: vk::ImageSubresourceRange,
    initial: Staging<'s>,
    /// Where its texels go after the run, if the run may write them.
    result: Option<Staging<'s>>,
}

pub struct Images<'s> {
    session: &'s Session<'s>,
    images: Vec<DeviceImage<'s>>,
    /// One for each request.
    pub views: Vec<vk::ImageView>,
}

fn vulkan_format(format: Format) -> vk::Format {
    vk::Format::from_raw(format.vulkan().unwrap_or_default() as i32)
}

impl Device {
    /// Whether it can make such a view in this format.
    fn can_view(&self, format: Format, view: ImageView) -> bool {
        use vk::FormatFeatureFlags as Can;
        let needed = match view.usage {
            ImageUsage::Storage => Can::STORAGE_IMAGE,
            ImageUsage::Sampled if !format.is_integer() => Can::SAMPLED_IMAGE | Can::SAMPLED_IMAGE_FILTER_LINEAR,
            _ => Can::SAMPLED_IMAGE,
        };
        let is_flat = matches!(view.kind, ImageKind::D2 | ImageKind::D2Array | ImageKind::CubeArray);
        // SAFETY: the device belongs to the instance.
        let has =
            || unsafe { self.instance.raw.get_physical_device_format_properties(self.physical, vulkan_format(format)) };
        format.vulkan().is_some()
            && format.bytes() != 12
            && (is_flat || !matches!(format.layout, FormatLayout::Compressed(_)))
            && has().optimal_tiling_features.contains(needed)
    }

    fn plan(&self, request: ViewRequest, target: Target) -> Result<ViewPlan> {
        let ViewRequest { words, view, written } = request;
        let image = ImageDescriptor::new(&words).ok_or_else(|| failure("an image has no valid format"))?;
        if written && image.element_extent != [1, 1] {
            return Err(failure("an image has several texels in each element, so it cannot be written"));
        }
        let info = view.create_info(Some(&image), &self.profile()).map_err(cannot_bind)?;
        let format = view.format_of(&image)?;
        let (storage, format) = match (format.layout, format.numeric) {
            _ if view.usage == ImageUsage::Compared => (TexelStorage::Depth(format), vk::Format::D32_SFLOAT),
            _ if view.texels == TexelType::Atomic64 => {
                (TexelStorage::Plain(8), vk::Format::from_raw(info.view.format as i32))
            }
            (FormatLayout::Compressed(_), _) if self.can_view(format, view) => {
                (TexelStorage::Compressed(format), vulkan_format(format))
            }
            _ if self.can_view(format, view) => (TexelStorage::Plain(format.bytes()), vulkan_format(format)),
            (_, Numeric::Uint) => (TexelStorage::Wide(format), vk::Format::R32G32B32A32_UINT),
            (_, Numeric::Sint) => (TexelStorage::Wide(format), vk::Format::R32G32B32A32_SINT),
            _ => (TexelStorage::Wide(format), vk::Format::R32G32B32A32_SFLOAT),
        };
        Ok(ViewPlan { request, selection: Selection::new(words, target, view.kind, storage)?, info, format })
    }

    /// Checks an image against the device's limits, and raises its sample count to one that the device has.
    fn fit(&self, mut info: vk::ImageCreateInfo<'static>) -> Result<vk::ImageCreateInfo<'static>> {
        let vk::ImageCreateInfo { format, image_type, tiling, usage, flags, extent, array_layers, .. } = info;
        // SAFETY: the device belongs to the instance.
        let most = unsafe {
            self.instance.raw.get_physical_device_image_format_properties(
                self.physical,
                format,
                image_type,
                tiling,
                usage,
                flags,
            )
        };
        let most = most.unwrap_or_default();
        let samples = info.samples.as_raw();
        let counts = most.sample_counts.as_raw() & !(samples - 1);
        let [width, height, depth] = [extent.width, extent.height, extent.depth];
        let fits = width <= most.max_extent.width && height <= most.max_extent.height && depth <= most.max_extent.depth;
        if !fits || array_layers > most.max_array_layers || counts == 0 {
            return Err(failure(format!(
                "the device cannot make an image of {width}×{height}×{depth} texels, {array_layers} layers and {samples} samples"
            )));
        }
        info.samples = vk::SampleCountFlags::from_raw(1 << counts.trailing_zeros());
        Ok(info)
    }
}

impl<'s> Images<'s> {
    pub fn new(session: &'s Session<'s>, job: &Job, requests: &[ViewRequest]) -> Result<Self> {
        let plans =
            requests.iter().map(|&request| session.device.plan(request, job.target)).collect::<Result<Vec<_>>>()?;
        let mut selections = Vec::new();
        for plan in &plans {
            if !selections.contains(&plan.selection) {
                selections.push(plan.selection);
            }
        }
        if selections.iter().map(|selection| selection.levels().1).fold(0, usize::saturating_add) > MAX_BYTES {
            return Err(failure(format!("the job's images take more than {} MiB", MAX_BYTES >> 20)));
        }
        let memory = job.initial_memory()?;
        let mut images = Vec::new();
        for &selection in &selections {
            let users = plans.iter().filter(|plan| plan.selection == selection);
            let image = DeviceImage::new(session, selection, &users.collect::<Vec<_>>())?;
            selection.read(&memory, image.initial.bytes);
            images.push(image);
        }
        let image_of =
            |plan: &ViewPlan| &images[selections.iter().take_while(|&&other| other != plan.selection).count()];
        let views = plans.iter().map(|plan| image_of(plan).view(session, plan)).collect::<Result<_>>()?;
        Ok(Self { session, images, views })
    }

    /// Commands that fill every image, or else copy out those that may have been written.
    pub fn transfer(&self, to_device: bool) -> Result<vk::CommandBuffer> {
        let mut steps = Vec::new();
        for image in &self.images {
            let Some(buffer) = (if to_device { Some(&image.initial) } else { image.result.as_ref() }) else { continue };
            let copier = image.selection.multisampled.then(|| {
                let info = image.view_info(vk::ImageViewType::TYPE_2D_ARRAY, base_format(image.selection.storage));
                let view = self.session.image_view(info, vk::ImageUsageFlags::STORAGE)?;
                let PackedLevel { extent: [width, height, _], layers, .. } = image.levels[0];
                let access = if to_device { SampleAccess::Write } else { SampleAccess::Read };
                let samples = image.selection.samples();
                SampleCopier::new(self.session, view, buffer.buffer, [width, height, layers], samples, access)
            });
            steps.push((image, buffer.buffer, copier.transpose()?));
        }
        // SAFETY: each buffer holds its image's levels where `copies` says, and each image has the usage for its step.
        self.session.record(|raw, commands| unsafe {
            for (image, buffer, copier) in steps {
                wait(raw, commands, to_device.then_some((image.raw, image.whole)));
                match copier {
                    Some(copier) => copier.record(raw, commands),
                    None if to_device => {
                        raw.cmd_copy_buffer_to_image(commands, buffer, image.raw, LAYOUT, &image.copies())
                    }
                    None => raw.cmd_copy_image_to_buffer(commands, image.raw, LAYOUT, buffer, &image.copies()),
                }
            }
        })
    }

    /// Puts what the run has stored into guest memory.
    pub fn write_back(&self, regions: &mut [Region]) {
        for image in &self.images {
            if let Some(result) = &image.result {
                image.selection.write(image.initial.bytes, result.bytes, regions);
            }
        }
    }
}

/// The format that an image is made with. Its views may have any other of the same size.
fn base_format(storage: TexelStorage) -> vk::Format {
    match storage {
        TexelStorage::Plain(bytes) => vulkan_format(Format::of_bits(bytes)),
        TexelStorage::Compressed(format) => vulkan_format(format),
        TexelStorage::Wide(_) => vk::Format::R32G32B32A32_UINT,
        TexelStorage::Depth(_) => vk::Format::D32_SFLOAT,
    }
}

impl<'s> DeviceImage<'s> {
    fn new(session: &'s Session<'s>, selection: Selection, users: &[&ViewPlan]) -> Result<Self> {
        let (levels, bytes) = selection.levels();
        let PackedLevel { extent: [width, height, depth], layers, .. } = levels[0];
        let mut first = users[0].info.image;
        for user in users {
            first.usage |= user.info.image.usage;
            first.flags |= user.info.image.flags;
        }
        // SAFETY: the two have one layout.
        let mut info = unsafe { transmute::<ImageCreateInfo, vk::ImageCreateInfo>(first) }
            .format(base_format(selection.storage))
            .extent(vk::Extent3D { width, height, depth })
            .mip_levels(levels.len() as u32)
            .array_layers(layers);
        if selection.multisampled {
            if !session.device.profile().multisampled_storage {
                return Err(failure("filling a multisampled image needs shaderStorageImageMultisample"));
            }
            info.usage |= vk::ImageUsageFlags::STORAGE;
        }
        let whole = vk::ImageSubresourceRange::default()
            .aspect_mask(vk::ImageAspectFlags::from_raw(users[0].info.view.aspect_mask))
            .level_count(info.mip_levels)
            .layer_count(layers);
        Ok(Self {
            selection,
            raw: session.image(&session.device.fit(info)?)?,
            levels,
            whole,
            initial: session.staging(bytes)?,
            result: users.iter().any(|user| user.request.written).then(|| session.staging(bytes)).transpose()?,
        })
    }

    fn copies(&self) -> Vec<vk::BufferImageCopy> {
        let copy = |(index, level): (u32, &PackedLevel)| {
            let [width, height, depth] = level.extent;
            let aspect = self.whole.aspect_mask;
            let layers = vk::ImageSubresourceLayers::default().aspect_mask(aspect).layer_count(level.layers);
            let copy = vk::BufferImageCopy::default().buffer_offset(level.offset as u64);
            copy.image_subresource(layers.mip_level(index)).image_extent(vk::Extent3D { width, height, depth })
        };
        (0..).zip(&self.levels).map(copy).collect()
    }

    fn view_info(&self, ty: vk::ImageViewType, format: vk::Format) -> vk::ImageViewCreateInfo<'static> {
        vk::ImageViewCreateInfo::default().image(self.raw).view_type(ty).format(format).subresource_range(self.whole)
    }

    fn view(&self, session: &Session, plan: &ViewPlan) -> Result<vk::ImageView> {
        let ViewInfo { view, usage, min_lod, .. } = plan.info;
        // SAFETY: the two have one layout.
        let mut info = unsafe { transmute::<ImageViewCreateInfo, vk::ImageViewCreateInfo>(view) }
            .image(self.raw)
            .format(plan.format);
        // The image starts at the view's first level and layer.
        info.subresource_range.base_mip_level = 0;
        info.subresource_range.base_array_layer = 0;
        let mut least = vk::ImageViewMinLodCreateInfoEXT::default();
        if let Some(min_lod) = min_lod {
            least.min_lod = min_lod - view.base_mip_level as f32;
            info = info.push_next(&mut least);
        }
        session.image_view(info, vk::ImageUsageFlags::from_raw(usage))
    }
}
