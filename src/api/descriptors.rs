//! T#s and S#s in Vulkan's terms, for a renderer that makes images and samplers from them. Nothing here allocates.

use std::array::from_fn;

use crate::chip::Target;
use crate::ir::{Known, Type};
use crate::isa::{Format, FormatLayout, s_sharp, t_sharp, tiling};
use crate::texture::{KeyedImage, KeyedSampler, Surface, refusal};

fn known(bits: u32) -> Known {
    Known::new(Type::B32, bits.into())
}

fn number(word: Known) -> u32 {
    word.bits as u32
}

fn float(word: Known) -> f32 {
    f32::from_bits(number(word))
}

/// What a T# says of an image, and of the view of it that the shader has. Its ranges are never empty, and lie within
/// the image.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct ImageDescriptor {
    /// The T#'s guest address. In an `_X` mode its low bits are a pipe XOR, which
    /// [`ImageLayout::address`](crate::ImageLayout::address) leaves out.
    pub address: u64,
    /// `SW_MODE`: how it is tiled, or 0 if it is linear.
    pub tiling: u32,
    /// The number of its GFX10 format.
    pub format: u32,
    /// The `VkFormat` with the same bits, or 0 if there is none.
    pub vulkan_format: u32,
    /// The size of an element: a texel, or a block of them.
    pub element_bytes: u32,
    /// The width and the height of an element, in texels.
    pub element_extent: [u32; 2],
    /// The `VkImageViewType`. A cube is an array of cubes.
    pub view_type: u32,
    /// The width, height and depth of the image's level 0.
    pub extent: [u32; 3],
    /// How many levels the image has.
    pub image_levels: u32,
    /// The samples in each texel.
    pub samples: u32,
    /// The view's first level.
    pub base_level: u32,
    /// How many levels the view has.
    pub levels: u32,
    /// The view's first layer or cube face. In a 3D image it is a depth, and usually 0.
    pub base_layer: u32,
    /// How many layers or faces the view has: 1 for a 3D image.
    pub layers: u32,
    /// `DST_SEL`, as a `VkComponentSwizzle` for each component.
    pub swizzle: [u32; 4],
    /// The least level of detail, counted from the image's level 0.
    pub min_lod: f32,
    /// Whether parts of the image may be compressed or fast-cleared, and so not hold their texels plainly.
    pub compression: Option<Compression>,
    /// The guest address of the metadata that says which, or 0 if there is no compression.
    pub metadata_address: u64,
    words: [u32; 8],
}

/// The metadata that a T# turns on with `COMPRESSION_EN`. wavelift decodes none of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Delta colour compression.
    Dcc,
    /// That of depth and stencil.
    Htile,
    /// That of an FMASK.
    Cmask,
}

/// Where one level of a linear image is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct LinearLevel {
    /// The bytes from the image's address to the level's first row in layer 0.
    pub offset: u32,
    /// The bytes from one row of elements to the next.
    pub row_pitch: u32,
    /// The bytes from one layer, cube face or depth to the next. Each sample of a layer counts as a layer.
    pub slice_pitch: u32,
}

impl ImageDescriptor {
    /// Decodes eight words, such as those of [`Resolved::descriptor`](crate::Resolved::descriptor). Gives `None` if
    /// they describe no image: the shader then reads zeros.
    pub fn new(words: &[u32]) -> Option<Self> {
        const VIEW_TYPES: [u32; 8] = [0, 1, 2, 6, 4, 5, 1, 5];
        const SWIZZLES: [u32; 8] = [1, 2, 1, 1, 3, 4, 5, 6];
        let words: [u32; 8] = words.try_into().ok()?;
        let (format, image) = (t_sharp::format(&words)?, KeyedImage::known(&words));
        let [width, height, slices] = image.size(known(0)).map(number);
        let ([base_level, last_level], base_layer) = (image.levels().map(number), number(image.first_slice()));
        let is_3d = image.is_3d().bits != 0;
        // A T# does not say which kind its metadata is, but each kind belongs to one kind of image.
        let compression = t_sharp::COMPRESSION_EN.is_set(&words).then(|| match format.layout {
            FormatLayout::Fmask { .. } => Compression::Cmask,
            _ if t_sharp::SW_MODE.get(&words) == tiling::DEPTH_MODE => Compression::Htile,
            _ => Compression::Dcc,
        });
        let [low, high] = [t_sharp::METADATA_LOW, t_sharp::METADATA_HIGH].map(|field| u64::from(field.get(&words)));
        Some(Self {
            address: image.address().bits,
            tiling: t_sharp::SW_MODE.get(&words),
            format: format.number.into(),
            vulkan_format: format.vulkan().unwrap_or_default(),
            element_bytes: format.bytes(),
            element_extent: format.block_shifts().map(|shift| 1 << shift),
            view_type: VIEW_TYPES[t_sharp::TYPE.get(&words) as usize % 8],
            extent: [width, height, if is_3d { base_layer + slices } else { 1 }],
            image_levels: number(image.max_mip()) + 1,
            samples: 1 << number(image.sample_shift()),
            base_level,
            levels: last_level - base_level + 1,
            base_layer,
            layers: if is_3d { 1 } else { slices },
            swizzle: from_fn(|component| SWIZZLES[t_sharp::dst_sel(component).get(&words) as usize]),
            min_lod: float(image.fixed_point(t_sharp::MIN_LOD)),
            compression,
            metadata_address: if compression.is_some() { high << 16 | low << 8 } else { 0 },
            words,
        })
    }

    /// The depth of a level 0 that shrinks to what the view sees. A sliced view counts its depths in its own level.
    pub(super) fn depth_of_view(&self) -> u32 {
        let depths = self.extent[2].saturating_sub(self.base_layer).max(1);
        if t_sharp::SLICED.is_set(&self.words) { depths.unbounded_shl(self.base_level) } else { depths }
    }

    /// An image with one texel in each layer, which is at no address and reads as zeros.
    pub(super) fn one_texel(format: Format, layers: u32, samples: u32) -> Self {
        // `DST_SEL` is 0, which gives zeros.
        let mut words = [0; 8];
        t_sharp::FORMAT.set(&mut words, format.number.into());
        t_sharp::TYPE.set(&mut words, t_sharp::FIRST_TYPE);
        Self { layers, samples, ..Self::new(&words).expect("it has a type and a format") }
    }

    /// Where one of the image's levels is. Gives `None` if it has no such level, is tiled or is larger than 4 GiB.
    /// [`ImageLayout`](crate::ImageLayout) takes any image.
    pub fn linear_level(&self, level: u32) -> Option<LinearLevel> {
        // Both targets lay a linear image out alike.
        let target = Target::Gfx1030;
        let format = t_sharp::format(&self.words)?;
        let image = KeyedImage::known(&self.words);
        let is_linear = t_sharp::SW_MODE.get(&self.words) == tiling::LINEAR;
        if !is_linear || level > number(image.max_mip()) || refusal(&self.words, format, target).is_some() {
            return None;
        }
        let surface = Surface::new(image, format, target);
        let place = surface.nth_level(level);
        let bytes = |blocks: Known| u32::try_from(blocks.bits << surface.block_shift.bits).ok();
        Some(LinearLevel {
            offset: bytes(place.first_block)?,
            row_pitch: bytes(place.blocks_across)?,
            slice_pitch: bytes(surface.slab_blocks)?,
        })
    }
}

/// The fields of the `VkSamplerCreateInfo` for an S#. Coordinates are always normalized. What no `VkSampler` can
/// express is left out, since the module then filters fetched texels itself.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct SamplerDescriptor {
    /// A `VkFilter`.
    pub mag_filter: u32,
    /// A `VkFilter`.
    pub min_filter: u32,
    /// A `VkSamplerMipmapMode`.
    pub mipmap_mode: u32,
    /// A `VkSamplerAddressMode` for each axis.
    pub address_modes: [u32; 3],
    /// What is added to the level of detail.
    pub mip_lod_bias: f32,
    /// From 1, for no anisotropy, to 16.
    pub max_anisotropy: f32,
    /// A `VkCompareOp`, to enable if the binding compares.
    pub compare_op: u32,
    /// The least level of detail, counted from the view's first level.
    pub min_lod: f32,
    /// The greatest. It is never below `min_lod`.
    pub max_lod: f32,
    /// A `VkBorderColor` for floats. That for integers is one more.
    pub border_color: u32,
}

impl SamplerDescriptor {
    /// Decodes an S#. Any four words are one; another number of them gives `None`.
    pub fn new(words: &[u32]) -> Option<Self> {
        const ADDRESS_MODES: [u32; 8] = [0, 1, 2, 4, 2, 4, 3, 4];
        let sampler = KeyedSampler::new(<[u32; 4]>::try_from(words).ok()?.map(known), None);
        let [min_filter, mip_filter] = [s_sharp::MIN_FILTER, s_sharp::MIP_FILTER].map(|field| field.get(words));
        // Without a mip filter, a quarter keeps to the first level and still tells minifying from magnifying.
        let most = if mip_filter == 0 { 0.25 } else { f32::MAX };
        let max_lod = float(sampler.fixed_point(s_sharp::MAX_LOD)).min(most);
        let anisotropy = if min_filter > 1 { s_sharp::MAX_ANISOTROPY.get(words).min(4) } else { 0 };
        Some(Self {
            mag_filter: s_sharp::MAG_FILTER.get(words) & 1,
            min_filter: min_filter & 1,
            mipmap_mode: mip_filter >> 1,
            address_modes: s_sharp::CLAMP.map(|field| ADDRESS_MODES[field.get(words) as usize]),
            mip_lod_bias: float(sampler.lod_bias()),
            max_anisotropy: (1 << anisotropy) as f32,
            compare_op: s_sharp::COMPARE.get(words),
            min_lod: float(sampler.fixed_point(s_sharp::MIN_LOD)).min(max_lod),
            max_lod,
            border_color: s_sharp::BORDER.get(words) % 3 * 2,
        })
    }
}
