//! The Vulkan image views that image ops are bound to.

use serde::{Deserialize, Serialize};

use crate::ir::Word;
use crate::ir::image::ImageOperands;
use crate::isa::{Dim, Format, Numeric};

/// What a binding needs of a `VkImageView` of the levels and slices that a T# selects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ImageView {
    /// Its type.
    pub kind: ImageKind,
    /// How the module uses it.
    pub usage: ImageUsage,
    /// The type that the module takes its texels to have.
    pub texels: TexelType,
    /// The number of the GFX10 format to view it as, or 0 for whichever its T# has.
    pub format: u32,
    /// The `VkFormat` with the bits of that format, or 0 if there is none or it is not known.
    pub vulkan_format: u32,
}

/// A `VkImageViewType`, and whether the image has several samples.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names are Vulkan's")]
#[non_exhaustive]
pub enum ImageKind {
    #[serde(rename = "1d")]
    D1,
    #[serde(rename = "2d")]
    D2,
    #[serde(rename = "3d")]
    D3,
    /// A single cube too is an array, of one.
    #[serde(rename = "cube_array")]
    CubeArray,
    #[serde(rename = "1d_array")]
    D1Array,
    #[serde(rename = "2d_array")]
    D2Array,
    #[serde(rename = "2d_multisampled")]
    D2Multisampled,
    #[serde(rename = "2d_multisampled_array")]
    D2MultisampledArray,
}

/// How a module uses an [`ImageView`]. All but [`Storage`](Self::Storage) are sampled images.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ImageUsage {
    /// With a sampler. The view has the T#'s `DST_SEL` and `MIN_LOD`.
    Sampled,
    /// With a sampler that compares. The view has a depth format and the T#'s `MIN_LOD`.
    Compared,
    /// Without a sampler. The view has the T#'s `DST_SEL`.
    Fetched,
    /// Without a sampler and with no swizzle.
    Channels,
    /// A storage image of the T#'s `BASE_LEVEL`.
    Storage,
}

/// The type of an [`ImageView`]'s texels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TexelType {
    /// Any format that is read as floats.
    Float,
    /// A `UINT` format.
    Uint,
    /// A `SINT` format.
    Sint,
    /// Whatever the format, the view has the same size as `R8_UINT`, `R16_UINT` or `R32_UINT` to `R32G32B32A32_UINT`.
    Bits,
    /// Whatever the format, the view has `R32_UINT`.
    Atomic32,
    /// Whatever the format, the view has `R64_UINT`.
    Atomic64,
}

/// What a binding needs of the `VkSampler` for an S#.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SamplerUsage {
    /// It does not compare.
    Float,
    /// It does not compare, its filters are nearest and its border is an integer.
    Integer,
    /// It compares.
    Compare,
}

impl ImageKind {
    const ALL: [Self; 8] = {
        use ImageKind::*;
        [D1, D2, D3, CubeArray, D1Array, D2Array, D2Multisampled, D2MultisampledArray]
    };

    pub(crate) fn of(dim: Dim) -> Self {
        Self::ALL[dim as usize]
    }

    pub(crate) fn dim(self) -> Dim {
        Dim::ALL[self as usize]
    }

    /// Its `VkImageViewType`.
    pub fn view_type(self) -> u32 {
        [0, 1, 2, 6, 4, 5, 1, 5][self as usize]
    }

    /// The kind with this `VkImageViewType`.
    #[cfg(feature = "ffi-core")]
    pub(crate) fn from_view_type(view_type: u32, is_multisampled: bool) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| (kind.view_type(), kind.is_multisampled()) == (view_type, is_multisampled))
    }

    /// The dimensions of its image: 1, 2 or 3.
    pub(crate) fn dimensions(self) -> usize {
        match self {
            Self::D1 | Self::D1Array => 1,
            Self::D3 => 3,
            _ => 2,
        }
    }

    pub(crate) fn is_multisampled(self) -> bool {
        matches!(self, Self::D2Multisampled | Self::D2MultisampledArray)
    }

    pub(crate) fn is_array(self) -> bool {
        matches!(self, Self::CubeArray | Self::D1Array | Self::D2Array | Self::D2MultisampledArray)
    }
}

/// The numbers below this are those of heaps of samplers.
pub const FIRST_IMAGE_HEAP: u32 = 16;

impl TexelType {
    /// How the texels of a format are read.
    pub(crate) fn of(format: Format) -> Self {
        match format.numeric {
            Numeric::Uint => Self::Uint,
            Numeric::Sint => Self::Sint,
            _ => Self::Float,
        }
    }
}

impl SamplerUsage {
    /// The number of the heap of such samplers.
    pub(crate) fn heap(self) -> u32 {
        1 + self as u32
    }
}

impl ImageUsage {
    pub(crate) fn has_sampler(self) -> bool {
        matches!(self, Self::Sampled | Self::Compared)
    }
}

impl ImageView {
    pub(crate) fn new(kind: ImageKind, usage: ImageUsage, texels: TexelType, format: Option<Format>) -> Self {
        let kind = if kind == ImageKind::CubeArray && !usage.has_sampler() { ImageKind::D2Array } else { kind };
        let vulkan_format = format.and_then(Format::vulkan).unwrap_or_default();
        Self { kind, usage, texels, format: format.map_or(0, |format| format.number.into()), vulkan_format }
    }

    /// A number that no other view has.
    pub(crate) fn number(self) -> u32 {
        u32::from_le_bytes([self.kind as u8, self.usage as u8, self.texels as u8, self.format as u8])
    }

    /// The number of the heap of such views.
    pub(crate) fn heap(self) -> u32 {
        FIRST_IMAGE_HEAP + self.number()
    }

    /// The inverse of `number`.
    pub(crate) fn from_number(number: u32) -> Option<Self> {
        use ImageUsage::*;
        use TexelType::*;
        let [kind, usage, texels, format] = number.to_le_bytes().map(usize::from);
        let usage = *[Sampled, Compared, Fetched, Channels, Storage].get(usage)?;
        let texels = *[Float, Uint, Sint, Bits, Atomic32, Atomic64].get(texels)?;
        Some(Self::new(*ImageKind::ALL.get(kind)?, usage, texels, Format::new(format as u32)))
    }

    /// The sampler that goes with it.
    pub(crate) fn sampler_usage(self) -> SamplerUsage {
        match (self.usage, self.texels) {
            (ImageUsage::Compared, _) => SamplerUsage::Compare,
            (_, TexelType::Float) => SamplerUsage::Float,
            _ => SamplerUsage::Integer,
        }
    }
}

/// An array of views or of samplers, whose elements resolving finds.
#[derive(Debug, Clone, Copy)]
pub struct DescriptorArray {
    /// That of a traced T# whose levels it holds, or `ResourcePlan::array_number`.
    pub number: u32,
    pub length: u32,
    /// Whether the index may differ within a workgroup or a draw.
    pub varies: bool,
    /// Whether it holds the levels of a traced T#.
    pub is_one_image: bool,
}

/// Where a bound op finds its view or its sampler.
#[derive(Debug, Clone, Copy)]
pub enum Holder<W> {
    /// The binding for the traced descriptor with this index.
    Single(u32),
    /// With an index that lies within it.
    Array(DescriptorArray, W),
    /// With an index that is valid within the op's mask.
    Heap(W),
}

/// Stands for a descriptor that is not one of the traced ones.
const UNTRACED: u32 = u32::MAX;

impl<W: Word> Holder<W> {
    /// The traced descriptor that it reaches, and the operands that take the place of the descriptor's words.
    fn words(self, zero: W) -> (W, [W; 4]) {
        let (descriptor, index, array) = match self {
            Self::Single(descriptor) => (descriptor, zero, [0; 3]),
            Self::Array(DescriptorArray { number, length, varies, is_one_image }, index) => {
                (if is_one_image { number } else { UNTRACED }, index, [number, length, varies.into()])
            }
            Self::Heap(index) => (UNTRACED, index, [0; 3]),
        };
        let [number, length, varies] = array.map(|bits| zero.b32(bits));
        (zero.b32(descriptor), [index, number, length, varies])
    }

    fn from_words(descriptor: W, words: &[W]) -> Self {
        let [descriptor, number, length, varies] = [descriptor, words[1], words[2], words[3]].map(immediate);
        let is_one_image = descriptor != UNTRACED;
        match length {
            0 if is_one_image => Self::Single(descriptor),
            0 => Self::Heap(words[0]),
            _ => Self::Array(DescriptorArray { number, length, varies: varies != 0, is_one_image }, words[0]),
        }
    }
}

fn immediate(word: impl Word) -> u32 {
    word.bits().unwrap_or_default() as u32
}

/// What an image op with the `bound` flag uses.
#[derive(Debug, Clone, Copy)]
pub struct BoundTo<W> {
    pub view: ImageView,
    pub image: Holder<W>,
    pub sampler: Option<Holder<W>>,
}

impl<W: Word> BoundTo<W> {
    /// Writes the binding into an op's operands, in place of the descriptors. `ones` has a bit for each component that
    /// a load outside the image gives as one.
    pub fn operands(self, mut operands: ImageOperands<W>, ones: W) -> ImageOperands<W> {
        let zero = ones.b32(0);
        let (image, [a, b, c, d]) = self.image.words(zero);
        let (sampler, words) = self.sampler.map_or((zero, [zero; 4]), |sampler| sampler.words(zero));
        operands.binding = [zero.b32(self.view.number()), image, sampler, ones];
        operands.image = [a, b, c, d, zero, zero, zero, zero];
        operands.sampler = words;
        operands.border_table = [zero; 2];
        operands
    }

    pub fn of(operands: &ImageOperands<W>) -> Self {
        let [view, image, sampler, _] = operands.binding;
        let view = ImageView::from_number(immediate(view)).expect("a bound op holds the number of a view");
        let sampler = view.usage.has_sampler().then(|| Holder::from_words(sampler, &operands.sampler));
        Self { view, image: Holder::from_words(image, &operands.image), sampler }
    }
}
