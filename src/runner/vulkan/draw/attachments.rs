//! The images that a draw renders to, and the commands that fill them and read them back.

use ash::vk;

use super::depth_samples::DepthLoader;
use super::pixels::{HostPixel, Packing};
use crate::Result;
use crate::job::state::{DrawState, RenderTarget, Role};
use crate::job::{Draw, Job, Region};
use crate::runner::vulkan::multisample::{SampleAccess, SampleCopier};
use crate::runner::vulkan::session::{LAYOUT, Session, Staging, wait};
use crate::runner::vulkan::{Device, failure};

/// A colour target, or depth and stencil together.
pub struct Attachment<'s> {
    /// The number of a colour target.
    color: Option<u8>,
    pub format: vk::Format,
    pub image: vk::Image,
    pub whole: vk::ImageSubresourceRange,
    pub aspects: Vec<Aspect<'s>>,
}

/// One target of an image, with its pixels before and after the draw.
pub struct Aspect<'s> {
    packing: Packing<'s>,
    pub mask: vk::ImageAspectFlags,
    pub initial: Staging<'s>,
    result: Staging<'s>,
}

/// What one of the commands around a draw does.
enum Transfer {
    Copy { image: vk::Image, buffer: vk::Buffer, pixels: vk::BufferImageCopy },
    Samples(SampleCopier),
    Depth(DepthLoader),
}

pub struct Attachments<'s> {
    images: Vec<Attachment<'s>>,
    loads: Vec<Transfer>,
    stores: Vec<Transfer>,
    pub render_pass: vk::RenderPass,
    pub framebuffer: vk::Framebuffer,
}

impl<'s> Attachments<'s> {
    pub fn new(session: &'s Session<'s>, job: &Job, draw: &'s Draw, state: &'s DrawState) -> Result<Self> {
        let limits = &session.device.limits;
        let has_room = |target: &RenderTarget| !matches!(target.role, Role::Color(n) if u32::from(n) >= limits.max_color_attachments);
        if !(1..=limits.max_framebuffer_width).contains(&draw.width)
            || !(1..=limits.max_framebuffer_height).contains(&draw.height)
            || !(1..=limits.max_framebuffer_layers).contains(&draw.layers)
            || !state.targets.iter().all(has_room)
        {
            return Err(failure("the targets are empty, or larger or more than the device can draw to"));
        }
        // Depth and stencil come last, and share an image.
        let groups = state.targets.chunk_by(|a, b| (a.role, b.role) == (Role::Depth, Role::Stencil));
        let images = groups.map(|targets| Attachment::new(session, job, draw, targets)).collect::<Result<Vec<_>>>()?;
        for (image, write) in images.iter().zip(&state.blending.writes).filter(|(_, write)| write.equations.is_some()) {
            let Device { instance, physical, .. } = session.device;
            // SAFETY: the device belongs to the instance.
            let properties = unsafe { instance.raw.get_physical_device_format_properties(*physical, image.format) };
            if !properties.optimal_tiling_features.contains(vk::FormatFeatureFlags::COLOR_ATTACHMENT_BLEND) {
                let (index, format) = (write.index, write.format.format);
                return Err(failure(format!("CB_BLEND{index}_CONTROL: the device cannot blend into {format}")));
            }
        }
        let (mut loads, mut stores) = (Vec::new(), Vec::new());
        let mut views = Vec::new();
        for image in &images {
            image.add_transfers(session, draw, &mut loads, &mut stores)?;
            views.push(image.view(session, image.format, image.whole, image.usage())?);
        }
        let render_pass =
            session.render_pass(images.iter().map(|image| (image.color, image.format)), state.samples.count())?;
        let framebuffer = session.framebuffer(render_pass, &views, draw, draw.layers)?;
        Ok(Self { images, loads, stores, render_pass, framebuffer })
    }

    /// Fills the images, or else reads them back, after all earlier commands and before all later ones.
    ///
    /// # Safety
    /// `commands` is being recorded outside a render pass.
    pub unsafe fn transfer(&self, raw: &ash::Device, commands: vk::CommandBuffer, to_device: bool) {
        // SAFETY: as the caller promises. Each image and its buffers hold the same pixels.
        unsafe {
            for image in self.images.iter().filter(|_| to_device) {
                wait(raw, commands, Some((image.image, image.whole)));
            }
            for transfer in if to_device { &self.loads } else { &self.stores } {
                wait(raw, commands, None);
                match *transfer {
                    Transfer::Copy { image, buffer, pixels } if to_device => {
                        raw.cmd_copy_buffer_to_image(commands, buffer, image, LAYOUT, &[pixels]);
                    }
                    Transfer::Copy { image, buffer, pixels } => {
                        raw.cmd_copy_image_to_buffer(commands, image, LAYOUT, buffer, &[pixels]);
                    }
                    Transfer::Samples(ref copier) => copier.record(raw, commands),
                    Transfer::Depth(ref loader) => loader.record(raw, commands),
                }
            }
            wait(raw, commands, None);
        }
    }

    /// Puts what has been read back into guest memory.
    pub fn write_back(&self, regions: &mut [Region]) {
        for Aspect { packing, result, .. } in self.images.iter().flat_map(|image| &image.aspects) {
            packing.unpack(result.bytes, &mut regions[packing.target.region].bytes);
        }
    }
}

impl<'s> Attachment<'s> {
    fn new(session: &'s Session<'s>, job: &Job, draw: &'s Draw, targets: &'s [RenderTarget]) -> Result<Self> {
        let first = &targets[0];
        let host = HostPixel::new(first.format)?;
        let has_stencil = targets[targets.len() - 1].role == Role::Stencil;
        let (color, format) = match (first.role, first.format.bytes(), has_stencil) {
            (Role::Color(index), ..) => (Some(index), host.format),
            (Role::Depth, 2, false) => (None, vk::Format::D16_UNORM),
            (Role::Depth, 2, true) => (None, vk::Format::D16_UNORM_S8_UINT),
            (_, _, false) => (None, vk::Format::D32_SFLOAT),
            (_, _, true) => (None, vk::Format::D32_SFLOAT_S8_UINT),
        };
        let mut aspect_mask = vk::ImageAspectFlags::COLOR;
        if color.is_none() {
            let has_depth = vk::ImageAspectFlags::DEPTH;
            aspect_mask = if has_stencil { has_depth | vk::ImageAspectFlags::STENCIL } else { has_depth };
        }
        let whole =
            vk::ImageSubresourceRange::default().aspect_mask(aspect_mask).level_count(1).layer_count(draw.layers);
        let mut this = Self { color, format, image: vk::Image::null(), whole, aspects: Vec::new() };

        let mut info = vk::ImageCreateInfo::default()
            .image_type(vk::ImageType::TYPE_2D)
            .format(format)
            .extent(vk::Extent3D { width: draw.width, height: draw.height, depth: 1 })
            .mip_levels(1)
            .array_layers(draw.layers)
            .samples(vk::SampleCountFlags::from_raw(first.samples))
            .usage(this.usage());
        session.check_target(&info, first)?;
        // Vulkan copies nothing between a buffer and a multisampled image, so shaders do.
        info = match color {
            _ if first.samples == 1 => {
                info.usage(info.usage | vk::ImageUsageFlags::TRANSFER_SRC | vk::ImageUsageFlags::TRANSFER_DST)
            }
            Some(_) if !session.device.profile().multisampled_storage => {
                return Err(failure("filling a multisampled target needs shaderStorageImageMultisample"));
            }
            Some(_) => {
                let info = info.format(host.bits_format()).flags(vk::ImageCreateFlags::MUTABLE_FORMAT);
                info.usage(info.usage | vk::ImageUsageFlags::STORAGE)
            }
            None => info.usage(info.usage | vk::ImageUsageFlags::SAMPLED),
        };
        session.check_target(&info, first)?;
        this.image = session.image(&info)?;

        for target in targets {
            let packing = Packing { target, host: HostPixel::new(target.format)?, draw };
            let mask = match target.role {
                Role::Color(_) => vk::ImageAspectFlags::COLOR,
                Role::Depth => vk::ImageAspectFlags::DEPTH,
                Role::Stencil => vk::ImageAspectFlags::STENCIL,
            };
            let initial = session.staging(packing.size())?;
            packing.pack(&job.regions[target.region].bytes, initial.bytes);
            this.aspects.push(Aspect { result: session.staging(packing.size())?, packing, mask, initial });
        }
        Ok(this)
    }

    fn usage(&self) -> vk::ImageUsageFlags {
        if self.color.is_some() {
            vk::ImageUsageFlags::COLOR_ATTACHMENT
        } else {
            vk::ImageUsageFlags::DEPTH_STENCIL_ATTACHMENT
        }
    }

    pub fn view(
        &self,
        session: &Session,
        format: vk::Format,
        range: vk::ImageSubresourceRange,
        usage: vk::ImageUsageFlags,
    ) -> Result<vk::ImageView> {
        let info = vk::ImageViewCreateInfo::default().image(self.image).view_type(vk::ImageViewType::TYPE_2D_ARRAY);
        session.image_view(info.format(format).subresource_range(range), usage)
    }

    fn add_transfers(
        &self,
        session: &Session,
        draw: &Draw,
        loads: &mut Vec<Transfer>,
        stores: &mut Vec<Transfer>,
    ) -> Result<()> {
        let samples = self.aspects[0].packing.target.samples;
        let extent = [draw.width, draw.height, draw.layers];
        if samples > 1 && self.color.is_none() {
            loads.push(Transfer::Depth(DepthLoader::new(session, self, draw, samples)?));
        }
        for Aspect { packing, mask, initial, result } in &self.aspects {
            let copier = |view, buffer, access| {
                SampleCopier::new(session, view, buffer, extent, samples, access).map(Transfer::Samples)
            };
            if samples == 1 {
                let layers = vk::ImageSubresourceLayers::default().aspect_mask(*mask).layer_count(draw.layers);
                let size = vk::Extent3D { width: draw.width, height: draw.height, depth: 1 };
                let pixels = vk::BufferImageCopy::default().image_subresource(layers).image_extent(size);
                loads.push(Transfer::Copy { image: self.image, buffer: initial.buffer, pixels });
                stores.push(Transfer::Copy { image: self.image, buffer: result.buffer, pixels });
            } else if self.color.is_some() {
                let view = self.view(session, packing.host.bits_format(), self.whole, vk::ImageUsageFlags::STORAGE)?;
                loads.push(copier(view, initial.buffer, SampleAccess::Write)?);
                stores.push(copier(view, result.buffer, SampleAccess::Read)?);
            } else {
                let view =
                    self.view(session, self.format, self.whole.aspect_mask(*mask), vk::ImageUsageFlags::SAMPLED)?;
                let is_float = packing.target.role == Role::Depth;
                stores.push(copier(view, result.buffer, SampleAccess::Fetch { is_float })?);
            }
        }
        Ok(())
    }
}

impl Session<'_> {
    /// Refuses an image that the device cannot make.
    fn check_target(&self, info: &vk::ImageCreateInfo, target: &RenderTarget) -> Result<()> {
        let vk::ImageCreateInfo { format, image_type, tiling, usage, flags, samples, .. } = *info;
        let instance = &self.device.instance.raw;
        // SAFETY: the device belongs to the instance.
        let most = unsafe {
            instance.get_physical_device_image_format_properties(
                self.device.physical,
                format,
                image_type,
                tiling,
                usage,
                flags,
            )
        };
        if most.is_ok_and(|most| most.sample_counts.contains(samples)) {
            return Ok(());
        }
        let RenderTarget { role, samples, .. } = target;
        Err(failure(format!(
            "the device cannot draw to `{role}` as VkFormat {} with {samples} samples",
            format.as_raw()
        )))
    }

    /// A pass that loads and stores images of these formats. Each has the number of its colour target, or else is depth.
    pub(super) fn render_pass(
        &self,
        images: impl Iterator<Item = (Option<u8>, vk::Format)>,
        samples: u32,
    ) -> Result<vk::RenderPass> {
        let loaded_and_stored = vk::AttachmentDescription::default().samples(vk::SampleCountFlags::from_raw(samples));
        let description = loaded_and_stored.initial_layout(LAYOUT).final_layout(LAYOUT);
        let unused = vk::AttachmentReference { attachment: vk::ATTACHMENT_UNUSED, layout: LAYOUT };
        let (mut attachments, mut colors, mut depth) = (Vec::new(), Vec::new(), unused);
        for (attachment, (color, format)) in (0..).zip(images) {
            attachments.push(description.format(format));
            match color {
                Some(index) => {
                    colors.resize(index.into(), unused);
                    colors.push(unused.attachment(attachment));
                }
                None => depth = unused.attachment(attachment),
            }
        }
        let subpasses = [vk::SubpassDescription::default().color_attachments(&colors).depth_stencil_attachment(&depth)];
        let info = vk::RenderPassCreateInfo::default().attachments(&attachments).subpasses(&subpasses);
        // SAFETY: each reference names one of the attachments, or none.
        let created = unsafe { self.device.raw.create_render_pass(&info, None) };
        self.own("create a render pass", created, ash::Device::destroy_render_pass)
    }

    pub(super) fn framebuffer(
        &self,
        pass: vk::RenderPass,
        views: &[vk::ImageView],
        draw: &Draw,
        layers: u32,
    ) -> Result<vk::Framebuffer> {
        let info = vk::FramebufferCreateInfo::default().render_pass(pass).attachments(views);
        // SAFETY: the views are those of the pass's attachments, and have this size.
        let created = unsafe {
            self.device.raw.create_framebuffer(&info.width(draw.width).height(draw.height).layers(layers), None)
        };
        self.own("create a framebuffer", created, ash::Device::destroy_framebuffer)
    }
}
