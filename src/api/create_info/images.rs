//! The image and the view for a T#, and those that stand in for an image that is missing.

use super::require;
use crate::api::ImageDescriptor;
use crate::error::{Error, Result};
use crate::interface::feature::Feature;
use crate::interface::profile::Profile;
use crate::interface::views::{ImageKind, ImageUsage, ImageView, TexelType};
use crate::isa::{Format, FormatLayout, Numeric};

const FORMAT_R16_UNORM: u32 = 70;
const FORMAT_R32_SFLOAT: u32 = 100;
const FORMAT_R64_UINT: u32 = 110;
const FORMAT_D16_UNORM: u32 = 124;
const FORMAT_D32_SFLOAT: u32 = 126;

/// A `VkImageCreateInfo` with optimal tiling, for one queue family.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
#[allow(missing_docs, reason = "the fields are Vulkan's")]
pub struct ImageCreateInfo {
    structure_type: u32,
    next: usize,
    pub flags: u32,
    pub image_type: u32,
    pub format: u32,
    pub extent: [u32; 3],
    pub mip_levels: u32,
    pub array_layers: u32,
    pub samples: u32,
    tiling: u32,
    pub usage: u32,
    sharing_mode: u32,
    queue_family_index_count: u32,
    queue_family_indices: usize,
    initial_layout: u32,
}

/// A `VkImageViewCreateInfo`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
#[allow(missing_docs, reason = "the fields are Vulkan's")]
pub struct ImageViewCreateInfo {
    structure_type: u32,
    pub(crate) next: usize,
    pub flags: u32,
    pub image: u64,
    pub view_type: u32,
    pub format: u32,
    pub components: [u32; 4],
    pub aspect_mask: u32,
    pub base_mip_level: u32,
    pub level_count: u32,
    pub base_array_layer: u32,
    pub layer_count: u32,
}

/// A view, and an image that it can be made of.
///
/// Both formats are 0 if Vulkan has none with the guest's bits. Convert the texels then, to a format of their type, or
/// to one of depth for a view that is compared.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct ViewInfo {
    /// The guest's image from its level 0, with the layers up to the view's last. A 3D image has only the view's depths.
    /// It can be copied from and to.
    pub image: ImageCreateInfo,
    /// The view, with a null `image`.
    pub view: ImageViewCreateInfo,
    /// For a `VkImageViewUsageCreateInfo`, since an image may have usages that the view's format lacks.
    pub usage: u32,
    /// For a `VkImageViewMinLodCreateInfoEXT`, if the view needs one.
    pub min_lod: Option<f32>,
}

impl ImageView {
    /// What to make for a T#.
    ///
    /// With `None`, it gives an image of one texel that suits the view. Fill that with zeros, and bind it where the T#
    /// describes no image or its memory is not mapped.
    ///
    /// # Errors
    /// If the image cannot be seen in that way, or the view needs a feature that the profile lacks.
    pub fn create_info(self, image: Option<&ImageDescriptor>, profile: &Profile) -> Result<ViewInfo> {
        let Some(image) = image else {
            // Zeros are the same in any format, so one that Vulkan lacks needs no conversion.
            let keeps_format = self.usage == ImageUsage::Storage && self.vulkan_format != 0;
            let view = Self { format: if keeps_format { self.format } else { 0 }, ..self };
            return view.create_info(Some(&self.stand_in()), profile);
        };
        let format = self.vulkan_format_of(image)?;
        let usage = self.usage_flags();
        let whole = self.whole_image(image, format)?;
        let view = self.selection(image, &whole);
        let min_lod = image.min_lod.min((view.base_mip_level + view.level_count - 1) as f32);
        let has_min_lod = self.usage.has_sampler() && min_lod > view.base_mip_level as f32;
        if has_min_lod {
            require(profile, Feature::ViewMinLod, "an image with a MIN_LOD")?;
        }
        Ok(ViewInfo { image: whole, view, usage, min_lod: has_min_lod.then_some(min_lod) })
    }

    /// The guest's format in which it sees an image.
    pub(crate) fn format_of(self, image: &ImageDescriptor) -> Result<Format> {
        let own = Format::new(image.format).ok_or_else(|| unfit("has no valid format"))?;
        let bytes = match self.texels {
            TexelType::Float | TexelType::Uint | TexelType::Sint => return Ok(Format::new(self.format).unwrap_or(own)),
            TexelType::Bits => own.bytes(),
            TexelType::Atomic32 => 4,
            TexelType::Atomic64 => 8,
        };
        if own.block_shifts() != [0, 0] {
            return Err(unfit("has several texels in each element, so it cannot be read packed"));
        }
        if bytes != own.bytes() {
            return Err(unfit("has elements of another size than the atomic"));
        }
        Ok(Format::of_bits(bytes))
    }

    fn vulkan_format_of(self, image: &ImageDescriptor) -> Result<u32> {
        let format = self.format_of(image)?.vulkan().unwrap_or(0);
        Ok(match (self.usage, format) {
            (ImageUsage::Compared, FORMAT_R16_UNORM) => FORMAT_D16_UNORM,
            (ImageUsage::Compared, FORMAT_R32_SFLOAT) => FORMAT_D32_SFLOAT,
            (ImageUsage::Compared, _) => 0,
            _ if self.texels == TexelType::Atomic64 => FORMAT_R64_UINT,
            _ => format,
        })
    }

    /// Its `VkImageUsageFlags`.
    fn usage_flags(self) -> u32 {
        const SAMPLED: u32 = 0x4;
        const STORAGE: u32 = 0x8;
        if self.usage == ImageUsage::Storage { STORAGE } else { SAMPLED }
    }

    fn whole_image(self, image: &ImageDescriptor, format: u32) -> Result<ImageCreateInfo> {
        const STRUCTURE_TYPE: u32 = 14;
        const MUTABLE_FORMAT: u32 = 0x8;
        const CUBE_COMPATIBLE: u32 = 0x10;
        const TRANSFERS: u32 = 0x3;
        let [width, height, _] = image.extent;
        let layers = image.base_layer.saturating_add(image.layers);
        let dimensions = self.kind.dimensions();
        let (extent, array_layers) = match dimensions {
            1 => ([width, 1, 1], layers),
            2 => ([width, height, 1], layers),
            _ => ([width, height, image.depth_of_view()], 1),
        };
        let mut flags = if self.usage == ImageUsage::Compared { 0 } else { MUTABLE_FORMAT };
        if self.kind == ImageKind::CubeArray {
            if width != height || image.layers < 6 {
                return Err(unfit(&format!(
                    "of {width}×{height} texels and {} slices is used as a cube",
                    image.layers
                )));
            }
            flags |= CUBE_COMPATIBLE;
        }
        // The guest allows more levels than it takes to reach one texel, and Vulkan does not.
        let most_levels =
            if self.kind.is_multisampled() { 1 } else { extent.into_iter().fold(1, u32::max).ilog2() + 1 };
        Ok(ImageCreateInfo {
            structure_type: STRUCTURE_TYPE,
            next: 0,
            flags,
            image_type: dimensions as u32 - 1,
            format,
            extent,
            mip_levels: image.image_levels.clamp(1, most_levels),
            array_layers,
            samples: if self.kind.is_multisampled() { image.samples.max(2) } else { 1 },
            tiling: 0,
            usage: self.usage_flags() | TRANSFERS,
            sharing_mode: 0,
            queue_family_index_count: 0,
            queue_family_indices: 0,
            initial_layout: 0,
        })
    }

    fn selection(self, image: &ImageDescriptor, whole: &ImageCreateInfo) -> ImageViewCreateInfo {
        const STRUCTURE_TYPE: u32 = 15;
        const ASPECT_COLOR: u32 = 0x1;
        const ASPECT_DEPTH: u32 = 0x2;
        const IDENTITY: [u32; 4] = [0; 4];
        let base_mip_level = image.base_level.min(whole.mip_levels - 1);
        let levels = if self.usage == ImageUsage::Storage { 1 } else { image.levels };
        let is_swizzled = matches!(self.usage, ImageUsage::Sampled | ImageUsage::Fetched);
        ImageViewCreateInfo {
            structure_type: STRUCTURE_TYPE,
            next: 0,
            flags: 0,
            image: 0,
            view_type: self.kind.view_type(),
            format: whole.format,
            components: if is_swizzled { image.swizzle } else { IDENTITY },
            aspect_mask: if self.usage == ImageUsage::Compared { ASPECT_DEPTH } else { ASPECT_COLOR },
            base_mip_level,
            level_count: levels.clamp(1, whole.mip_levels - base_mip_level),
            base_array_layer: if self.kind == ImageKind::D3 { 0 } else { image.base_layer },
            layer_count: match self.kind {
                ImageKind::CubeArray => image.layers / 6 * 6,
                kind if kind.is_array() => image.layers,
                _ => 1,
            },
        }
    }

    /// An image of one texel on each face, in a format that every device has for the view's texels.
    fn stand_in(self) -> ImageDescriptor {
        let colors = |numeric| Format::with(FormatLayout::Plain([8; 4]), numeric);
        let format = match self.texels {
            _ if self.usage == ImageUsage::Compared => Format::with(FormatLayout::Plain([16, 0, 0, 0]), Numeric::Unorm),
            TexelType::Float => colors(Numeric::Unorm),
            TexelType::Uint => colors(Numeric::Uint),
            TexelType::Sint => colors(Numeric::Sint),
            TexelType::Bits | TexelType::Atomic32 => Format::of_bits(4),
            TexelType::Atomic64 => Format::of_bits(8),
        };
        // Every device has four samples, and need not have two.
        let samples = if self.kind.is_multisampled() { 4 } else { 1 };
        ImageDescriptor::one_texel(format, if self.kind == ImageKind::CubeArray { 6 } else { 1 }, samples)
    }
}

fn unfit(reason: &str) -> Error {
    Error::Usage { cause: format!("an image {reason}") }
}
