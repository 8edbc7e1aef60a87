//! The image views and samplers that a module's bindings ask for, and the table of the heaps.

use std::mem::MaybeUninit;

use super::arguments::{array, array_mut, choice, fill, required, usage};
use super::error::{WaveliftStatus, call};
use crate::{HeapEntry, ImageKind, ImageUsage, ImageView, Result, TexelType};

/// How a module uses a view. All but `WAVELIFT_IMAGE_STORAGE` are sampled images.
pub type WaveliftImageUsage = u32;
/// With a sampler. The view has the T#'s `DST_SEL` and `MIN_LOD`.
pub const WAVELIFT_IMAGE_SAMPLED: WaveliftImageUsage = 0;
/// With a sampler that compares. The view has a depth format and the T#'s `MIN_LOD`.
pub const WAVELIFT_IMAGE_COMPARED: WaveliftImageUsage = 1;
/// Without a sampler. The view has the T#'s `DST_SEL`.
pub const WAVELIFT_IMAGE_FETCHED: WaveliftImageUsage = 2;
/// Without a sampler and with no swizzle.
pub const WAVELIFT_IMAGE_CHANNELS: WaveliftImageUsage = 3;
/// A storage image of the T#'s `BASE_LEVEL`.
pub const WAVELIFT_IMAGE_STORAGE: WaveliftImageUsage = 4;

/// The type of a view's texels.
pub type WaveliftTexelType = u32;
/// Any format that is read as floats.
pub const WAVELIFT_TEXEL_FLOAT: WaveliftTexelType = 0;
/// A `UINT` format.
pub const WAVELIFT_TEXEL_UINT: WaveliftTexelType = 1;
/// A `SINT` format.
pub const WAVELIFT_TEXEL_SINT: WaveliftTexelType = 2;
/// Whichever of `R8_UINT`, `R16_UINT` and `R32_UINT` to `R32G32B32A32_UINT` has the size of the image's format.
pub const WAVELIFT_TEXEL_BITS: WaveliftTexelType = 3;
/// `R32_UINT`, whatever the image's format.
pub const WAVELIFT_TEXEL_ATOMIC32: WaveliftTexelType = 4;
/// `R64_UINT`, whatever the image's format.
pub const WAVELIFT_TEXEL_ATOMIC64: WaveliftTexelType = 5;

/// What a binding needs of the `VkSampler` for an S#.
pub type WaveliftSamplerUsage = u32;
/// It does not compare.
pub const WAVELIFT_SAMPLER_FLOAT: WaveliftSamplerUsage = 0;
/// It does not compare, its filters are nearest and its border is an integer.
pub const WAVELIFT_SAMPLER_INTEGER: WaveliftSamplerUsage = 1;
/// It compares.
pub const WAVELIFT_SAMPLER_COMPARE: WaveliftSamplerUsage = 2;

/// What a binding needs of a `VkImageView` of the levels and slices that a T# selects.
#[repr(C)]
#[derive(Default)]
pub struct WaveliftImageView {
    /// A `VkImageViewType`.
    pub view_type: u32,
    /// Whether the image has several samples.
    pub multisampled: bool,
    /// How the module uses it.
    pub usage: WaveliftImageUsage,
    /// The type that the module takes its texels to have.
    pub texels: WaveliftTexelType,
    /// The number of the GFX10 format to view it as, or 0 for whichever its T# has.
    pub format: u32,
    /// The `VkFormat` with the bits of that format, or 0 if there is none or it is not known.
    pub vulkan_format: u32,
}

impl From<ImageView> for WaveliftImageView {
    fn from(view: ImageView) -> Self {
        let usage = match view.usage {
            ImageUsage::Sampled => WAVELIFT_IMAGE_SAMPLED,
            ImageUsage::Compared => WAVELIFT_IMAGE_COMPARED,
            ImageUsage::Fetched => WAVELIFT_IMAGE_FETCHED,
            ImageUsage::Channels => WAVELIFT_IMAGE_CHANNELS,
            ImageUsage::Storage => WAVELIFT_IMAGE_STORAGE,
        };
        let texels = match view.texels {
            TexelType::Float => WAVELIFT_TEXEL_FLOAT,
            TexelType::Uint => WAVELIFT_TEXEL_UINT,
            TexelType::Sint => WAVELIFT_TEXEL_SINT,
            TexelType::Bits => WAVELIFT_TEXEL_BITS,
            TexelType::Atomic32 => WAVELIFT_TEXEL_ATOMIC32,
            TexelType::Atomic64 => WAVELIFT_TEXEL_ATOMIC64,
        };
        let view_type = view.kind.view_type();
        let multisampled = view.kind.is_multisampled();
        Self { view_type, multisampled, usage, texels, format: view.format, vulkan_format: view.vulkan_format }
    }
}

impl WaveliftImageView {
    pub(super) fn read(&self) -> Result<ImageView> {
        use ImageUsage::*;
        use TexelType::*;
        let kind = ImageKind::from_view_type(self.view_type, self.multisampled);
        Ok(ImageView {
            kind: kind.ok_or_else(|| usage(format!("`view->view_type` cannot be {}", self.view_type)))?,
            usage: choice(self.usage, "view->usage", &[Sampled, Compared, Fetched, Channels, Storage])?,
            texels: choice(self.texels, "view->texels", &[Float, Uint, Sint, Bits, Atomic32, Atomic64])?,
            format: self.format,
            vulkan_format: self.vulkan_format,
        })
    }
}

/// The size of the `WAVELIFT_RESOURCE_HEAP_MISSES` buffer.
pub const WAVELIFT_HEAP_MISSES_BYTES: usize = 12288;
const _: () = assert!(WAVELIFT_HEAP_MISSES_BYTES == HeapEntry::MISSES_BYTES);

/// A guest descriptor, and its place in a heap.
#[repr(C)]
pub struct WaveliftHeapEntry {
    /// The `heap` of the heap's binding.
    pub heap: u32,
    /// A T#, or an S# and four zeros.
    pub words: [u32; 8],
    /// The array element that holds its view or sampler.
    pub index: u32,
}

/// The contents of the `WAVELIFT_RESOURCE_HEAP_TABLE` buffer. `length` gets the dwords that it takes. They are copied
/// unless `capacity` is 0. A sampler that is more than a `VkSampler` can express is an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_heap_table(
    entries: *const WaveliftHeapEntry,
    entry_count: usize,
    words: *mut u32,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for both arrays until we return.
        let (entries, room) =
            unsafe { (array(entries, entry_count, "entries")?, array_mut(words, capacity, "words")?) };
        let entries = entries.iter().map(|entry| HeapEntry::new(entry.heap, entry.words, entry.index));
        let entries: Vec<_> = entries.collect();
        entries.iter().try_for_each(HeapEntry::check)?;
        let table = HeapEntry::table(&entries);
        required(length, "length")?.write(table.len());
        if capacity == 0 { Ok(()) } else { fill(room, table) }
    })
}

/// The descriptors that modules have reported in a `WAVELIFT_RESOURCE_HEAP_MISSES` buffer. `length` gets their
/// number. They are copied unless `capacity` is 0. One miss can hide another until it has been served.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_heap_misses(
    buffer: *const u32,
    entries: *mut WaveliftHeapEntry,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for both arrays until we return.
        let (buffer, room) = unsafe {
            (array(buffer, HeapEntry::MISSES_BYTES / 4, "buffer")?, array_mut(entries, capacity, "entries")?)
        };
        required(length, "length")?.write(HeapEntry::misses(buffer).count());
        let convert = |HeapEntry { heap, words, index }| WaveliftHeapEntry { heap, words, index };
        if capacity == 0 { Ok(()) } else { fill(room, HeapEntry::misses(buffer).map(convert)) }
    })
}
