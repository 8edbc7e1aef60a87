//! Moves an image's texels between the guest's layout, tiled or linear, and the packed one that Vulkan copies from.
//!
//! Where the device lacks the image's format, each texel is converted to four dwords, or to one float of depth.

use super::failure;
use crate::guest::memory::Memory;
use crate::interface::views::ImageKind;
use crate::ir::expand::formats::Texel;
use crate::ir::{Known, Type};
use crate::isa::{Format, t_sharp};
use crate::job::Region;
use crate::texture::{KeyedImage, refusal, texel_of_element};
use crate::{ImageLayout, Result, Target};

/// How the device holds an image's texels.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TexelStorage {
    /// As the guest does, in elements of this many bytes that are one texel each.
    Plain(u32),
    /// As the guest does, in blocks.
    Compressed(Format),
    /// Four channels of 32 bits.
    Wide(Format),
    /// The first channel, as an f32.
    Depth(Format),
}

/// The levels and slices that a T# selects, as an image of their own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Selection {
    /// The T#, without the fields that only say how texels are read.
    words: [u32; 8],
    target: Target,
    /// 1, 2 or 3.
    dimensions: usize,
    pub multisampled: bool,
    pub storage: TexelStorage,
}

/// One level of a selection.
pub struct PackedLevel {
    /// The width, the height and the depth.
    pub extent: [u32; 3],
    pub layers: u32,
    /// Where it starts among the selection's bytes.
    pub offset: usize,
    /// The elements in a row, the rows in a slice, and the slices, of which each sample is one.
    counts: [u32; 3],
}

fn word(bits: u32) -> Known {
    Known::new(Type::B32, bits.into())
}

impl Selection {
    pub fn new(mut words: [u32; 8], target: Target, kind: ImageKind, storage: TexelStorage) -> Result<Self> {
        if let Some(reason) = t_sharp::format(&words).and_then(|format| refusal(&words, format, target)) {
            return Err(failure(format!("an image {reason}")));
        }
        for field in [t_sharp::FORMAT, t_sharp::DST_SEL, t_sharp::MIN_LOD, t_sharp::BORDER_SWIZZLE] {
            field.set(&mut words, 0);
        }
        Ok(Self { words, target, dimensions: kind.dimensions(), multisampled: kind.is_multisampled(), storage })
    }

    fn image(&self) -> KeyedImage<Known> {
        KeyedImage::known(&self.words)
    }

    /// A format with the guest's elements.
    fn format(&self) -> Format {
        match self.storage {
            TexelStorage::Plain(bytes) => Format::of_bits(bytes),
            TexelStorage::Compressed(format) | TexelStorage::Wide(format) | TexelStorage::Depth(format) => format,
        }
    }

    /// The number in the guest's image of its first level.
    fn first_level(&self) -> u32 {
        self.image().levels()[0].bits as u32
    }

    pub fn samples(&self) -> u32 {
        if self.multisampled { 1 << self.image().sample_shift().bits } else { 1 }
    }

    /// The distance between two elements. A shader moves the samples of a multisampled image, four dwords at a time.
    fn stride(&self) -> usize {
        match self.storage {
            TexelStorage::Plain(_) | TexelStorage::Compressed(_) if !self.multisampled => {
                self.format().bytes() as usize
            }
            TexelStorage::Depth(_) => 4,
            _ => 16,
        }
    }

    /// Its levels, and the bytes that they take together.
    pub fn levels(&self) -> (Vec<PackedLevel>, usize) {
        let image = self.image();
        let first = self.first_level();
        let [width, height, slices] = image.size(word(first)).map(|size| size.bits as u32);
        let extent =
            [width, if self.dimensions > 1 { height } else { 1 }, if self.dimensions > 2 { slices } else { 1 }];
        let layers = if self.dimensions > 2 { 1 } else { slices };
        let most = if self.multisampled { 0 } else { extent.into_iter().fold(1, u32::max).ilog2() };
        let [across, down] =
            if let TexelStorage::Compressed(format) = self.storage { format.block_shifts() } else { [0; 2] };
        let mut bytes = 0_usize;
        let mut levels = Vec::new();
        for level in 0..=most.min(image.levels()[1].bits as u32 - first) {
            let extent = extent.map(|size| u32::max(size >> level, 1));
            let counts =
                [extent[0].div_ceil(1 << across), extent[1].div_ceil(1 << down), extent[2] * layers * self.samples()];
            let offset = bytes;
            let size = counts.iter().fold(self.stride(), |size, &count| size.saturating_mul(count as usize));
            bytes = bytes.saturating_add(size).saturating_add(15) & !15;
            levels.push(PackedLevel { extent, layers, offset, counts });
        }
        (levels, bytes)
    }

    /// Calls `visit` with each element's offset among the selection's bytes, its guest address and its position.
    fn for_each_element(&self, mut visit: impl FnMut(usize, u64, [u32; 2])) {
        let image = self.image();
        let format = self.format();
        let samples = self.samples();
        let mut words = self.words;
        t_sharp::FORMAT.set(&mut words, format.number.into());
        let layout = ImageLayout::new(self.target, &words).expect("`refusal` has let the image pass");
        let first_slice = image.first_slice().bits as u32;
        let in_blocks = matches!(self.storage, TexelStorage::Compressed(_));
        let stride = self.stride();
        for (index, level) in (self.first_level()..).zip(self.levels().0) {
            let (_, place) = layout.place(index).expect("a view's levels are the image's");
            let [columns, rows, slices] = level.counts;
            // Unless the device holds blocks, it has a texel for each of an element's.
            let [across, down] = if in_blocks { [0; 2] } else { format.block_shifts() };
            let columns: Vec<u32> = (0..columns).map(|column| layout.column(column >> across)).collect();
            for slice in 0..slices.min(image.size(word(index))[2].bits as u32 * samples) {
                for y in 0..rows {
                    let row = layout.element_row(&place, y >> down, first_slice + slice / samples, slice % samples);
                    let first = level.offset + (slice as usize * rows as usize + y as usize) * columns.len() * stride;
                    for (x, &column) in (0..).zip(&columns) {
                        visit(first + x as usize * stride, layout.address() + row.offset(column), [x, y]);
                    }
                }
            }
        }
    }

    /// Fills the selection's `bytes`. An element outside guest memory is zero.
    pub fn read(&self, memory: &Memory, bytes: &mut [u8]) {
        let format = self.format();
        let stride = self.stride();
        let size = format.bytes() as usize;
        let texel = Texel::new(format, word(0));
        self.for_each_element(|offset, address, [x, y]| {
            let mut dwords = [0u32; 4];
            if memory.read(address, &mut bytemuck::bytes_of_mut(&mut dwords)[..size]).is_err() {
                dwords = [0; 4];
            }
            if matches!(self.storage, TexelStorage::Wide(_) | TexelStorage::Depth(_)) {
                let channels = texel.decode(texel_of_element(format, dwords.map(word), word(x), word(y)));
                dwords = channels.map(|channel| channel.bits as u32);
            }
            bytes[offset..][..stride].copy_from_slice(&bytemuck::bytes_of(&dwords)[..stride]);
        });
    }

    /// Writes back the elements that have changed, so that images and buffers which overlap keep each other's stores.
    pub fn write(&self, before: &[u8], after: &[u8], regions: &mut [Region]) {
        let format = self.format();
        let size = format.bytes() as usize;
        let texel = Texel::new(format, word(0));
        let is_wide = matches!(self.storage, TexelStorage::Wide(_));
        let held = if is_wide { 16 } else { size };
        self.for_each_element(|offset, address, _| {
            let new = &after[offset..][..held];
            if *new == before[offset..][..held] {
                return;
            }
            let mut dwords = [0u32; 4];
            bytemuck::bytes_of_mut(&mut dwords)[..held].copy_from_slice(new);
            if is_wide {
                dwords = texel.encode(dwords.map(word)).map(|dword| dword.bits as u32);
            }
            let place = regions.iter_mut().find_map(|region| {
                region.bytes.get_mut(usize::try_from(address.checked_sub(region.address)?).ok()?..)?.get_mut(..size)
            });
            if let Some(place) = place {
                place.copy_from_slice(&bytemuck::bytes_of(&dwords)[..size]);
            }
        });
    }
}
