//! Tables of descriptors that a shader indexes. Resolving reads a whole table, and if its elements are alike the key says
//! so, and a module takes them as one array. Any other table is left to the heaps, or for V#s to guest addresses.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

use super::GuestMemory;
use super::buffer_tables::TableContents;
use super::image_key::sampler_key;
use super::plan::{BufferUses, DescriptorKind, MOST_WORDS, PlanSlot, SlotPair, join, read};
use super::texture_uses::TextureUses;
use crate::interface::views::TexelType;
use crate::isa::v_sharp::{base_address, scalar_size};
use crate::isa::{Dim, Format, t_sharp};

/// The longest array.
const MOST_ELEMENTS: u32 = 1 << 16;
/// The words of a key for an `ArrayExtent`.
const EXTENT_WORDS: usize = 2;

/// What an offset into a table counts from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TableBase {
    Pointer(SlotPair),
    /// The first three words of a V#.
    Buffer([PlanSlot; 3]),
}

/// How the offset that a shader computes follows from an index.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Spacing {
    pub stride: u32,
    /// The offset for index 0.
    pub origin: u32,
}

impl Spacing {
    /// Whether the offset for some index up to this one has more than 32 bits.
    pub fn may_wrap(self, last_index: u32) -> bool {
        last_index.checked_mul(self.stride).and_then(|offset| offset.checked_add(self.origin)).is_none()
    }
}

/// Where a table's descriptors are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TablePlace {
    pub kind: DescriptorKind,
    pub base: TableBase,
    pub spacing: Spacing,
    /// What the loads add to the shader's offset.
    pub displacement: u32,
    /// For S#s, the table of T#s that is always given the same index.
    pub partner: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DescriptorTable {
    pub place: TablePlace,
    /// The greatest index that the code seems to use. It only limits how much is read.
    pub last_index: u32,
    pub uses: TextureUses,
    pub buffer_uses: BufferUses,
    /// The shader may read it after a write through a table of V#s.
    pub is_late: bool,
    /// Where its part of the key starts.
    pub key_start: usize,
}

/// How much of a table an array holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ArrayExtent {
    /// Never 0. No T# after so many describes an image, and an S# there is like the last.
    pub length: u32,
    pub tail: TableTail,
}

/// Up to which index that is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TableTail {
    /// For every index.
    Known,
    /// Below this one, since the code seemed to use no other. That has yet to be proved.
    Unread(u32),
    /// Below this one, where the table's memory ends. A greater index may still find a descriptor: behind a gap in guest
    /// memory, or because its offset wraps. Only a test at run time can tell.
    Cut(u32),
}

impl TableTail {
    fn to_word(self) -> u32 {
        match self {
            Self::Known => 0,
            Self::Unread(first) => first << 2 | 1,
            Self::Cut(first) => first << 2 | 2,
        }
    }

    fn from_word(word: u32) -> Self {
        match word % 4 {
            0 => Self::Known,
            1 => Self::Unread(word >> 2),
            _ => Self::Cut(word >> 2),
        }
    }
}

/// What the images of an array have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ImageLikeness {
    pub image_type: Dim,
    pub texels: TexelType,
    pub format: Option<Format>,
    /// `DST_SEL` and `BORDER_SWIZZLE`, in place.
    pub swizzles: Option<u32>,
    /// Whether some T# among them describes no image.
    pub has_gaps: bool,
}

impl ImageLikeness {
    /// Those of one image, unless the T# describes none.
    pub fn of(words: &[u32; 8]) -> Option<Self> {
        let format = t_sharp::format(words)?;
        Some(Self {
            image_type: t_sharp::image_type(words),
            texels: TexelType::of(format),
            format: Some(format),
            swizzles: Some(t_sharp::DST_SEL.isolate(words) | t_sharp::BORDER_SWIZZLE.isolate(words)),
            has_gaps: false,
        })
    }

    /// `None` if no array can hold both.
    fn merge(self, other: Self) -> Option<Self> {
        let format = self.format.filter(|_| self.format == other.format);
        let swizzles = self.swizzles.filter(|_| self.swizzles == other.swizzles);
        let is_alike = self.image_type == other.image_type && self.texels == other.texels;
        is_alike.then_some(Self { format, swizzles, ..self })
    }

    fn to_words(self) -> [u32; 2] {
        let format = self.format.map_or(0, |format| format.number as u8);
        let flags = [self.image_type as u8, self.texels as u8, format, self.has_gaps.into()];
        [u32::from_le_bytes(flags), self.swizzles.unwrap_or(u32::MAX)]
    }

    pub fn from_words([flags, swizzles]: [u32; 2]) -> Self {
        let [image_type, texels, format, has_gaps] = flags.to_le_bytes();
        Self {
            image_type: Dim::ALL[usize::from(image_type) % Dim::ALL.len()],
            texels: [TexelType::Float, TexelType::Uint, TexelType::Sint][usize::from(texels) % 3],
            format: Format::new(format.into()),
            swizzles: (swizzles != u32::MAX).then_some(swizzles),
            has_gaps: has_gaps != 0,
        }
    }
}

/// What reading one table needs.
pub struct TableReader<'r, M> {
    pub slots: &'r [u32],
    pub memory: &'r mut M,
    /// The most elements that the array may have.
    pub room: u32,
    /// The partner's array, if the table has a partner.
    pub partner: Option<ArrayExtent>,
    /// Whether a sampler's key is its whole one.
    pub has_whole_samplers: bool,
    /// One less than the alignment of a range.
    pub low_bits: u64,
}

impl DescriptorTable {
    /// One that has no use yet.
    pub fn new(place: TablePlace, key_start: usize) -> Self {
        let (uses, buffer_uses) = Default::default();
        Self { place, last_index: 0, uses, buffer_uses, is_late: false, key_start }
    }

    /// The words of a key for a table of this kind: its extent or zeros, and then what its elements have in common.
    pub fn key_words(kind: DescriptorKind) -> usize {
        let common = match kind {
            DescriptorKind::Image => 2,
            DescriptorKind::Buffer | DescriptorKind::Pointer => 3,
            DescriptorKind::Sampler => 4,
        };
        EXTENT_WORDS + common
    }

    /// The array that it is under a key, if it is one, and what its elements have in common.
    pub fn array<'k>(&self, key: &'k [u32]) -> Option<(ArrayExtent, &'k [u32])> {
        let own = key.get(self.key_start..)?.get(..Self::key_words(self.place.kind))?;
        let (&[length, tail], common) = own.split_first_chunk()?;
        let extent = ArrayExtent { length, tail: TableTail::from_word(tail) };
        (1..=MOST_ELEMENTS).contains(&length).then_some((extent, common))
    }

    /// Makes a key say that it is no array.
    pub fn clear(&self, key: &mut [u32]) {
        key[self.key_start..][..Self::key_words(self.place.kind)].fill(0);
    }

    /// The words of a key for what its elements have in common.
    pub fn common_mut<'k>(&self, key: &'k mut [u32]) -> &'k mut [u32] {
        &mut key[self.key_start..][EXTENT_WORDS..Self::key_words(self.place.kind)]
    }

    /// Reads its descriptors into `contents`, and fills its part of the key. Gives nothing if the table cannot be an
    /// array. The key then has to be cleared.
    pub fn read(
        &self,
        mut reader: TableReader<impl GuestMemory>,
        contents: &mut TableContents,
        key: &mut [u32],
    ) -> Option<()> {
        let wanted = reader.partner.map_or(self.last_index.saturating_add(1), |partner| partner.length);
        let room = reader.room.min(MOST_ELEMENTS);
        let present = self.read_elements(&mut reader, (wanted, room), contents)?;
        // Past the end of a buffer there are only zeros, but a multiple of an odd number can wrap to any offset.
        let is_closed = matches!(self.place.base, TableBase::Buffer(_)) && self.place.spacing.stride.is_power_of_two();
        let tail = match reader.partner.map(|partner| partner.tail) {
            _ if present < wanted && !is_closed => TableTail::Cut(present),
            // The test of the T#'s index serves its S# too.
            Some(TableTail::Cut(_)) => TableTail::Known,
            Some(tail) => tail,
            None if present < wanted => TableTail::Known,
            None => TableTail::Unread(wanted),
        };

        let elements = &mut contents.elements;
        let common = self.common_mut(key);
        match self.place.kind {
            DescriptorKind::Image => common.copy_from_slice(&self.common_to_images(elements)?.to_words()),
            DescriptorKind::Sampler => {
                let mut keys = elements.iter().map(|words| sampler_key(words, &self.uses, reader.has_whole_samplers));
                let first = keys.next()?;
                keys.all(|other| other == first).then(|| common.copy_from_slice(&first))?;
            }
            DescriptorKind::Buffer | DescriptorKind::Pointer => {
                let likeness = contents.place_buffers(&self.buffer_uses, reader.low_bits, reader.memory)?;
                common.copy_from_slice(&likeness.to_words());
            }
        }
        let length = contents.elements.len() as u32;
        key[self.key_start..][..EXTENT_WORDS].copy_from_slice(&[length, tail.to_word()]);
        (length <= room).then_some(())
    }

    /// Reads up to `wanted` elements, and says how many there are up to the last that is in memory. Gives nothing if
    /// that is more than there is room for.
    fn read_elements(
        &self,
        reader: &mut TableReader<impl GuestMemory>,
        (wanted, room): (u32, u32),
        contents: &mut TableContents,
    ) -> Option<u32> {
        // Descriptors may follow a gap in guest memory. Where the index has a close bound, all of them are found.
        let spans_gaps = matches!(self.place.base, TableBase::Pointer(_)) && wanted <= room;
        let start = self.address(reader.slots, 0);
        contents.source = start..start;
        let mut present = 0;
        for index in 0..wanted {
            // One element more than fits may still be the table's end.
            if index > room || self.place.spacing.may_wrap(index) {
                return None;
            }
            let mut words = [0; MOST_WORDS];
            let end = self.read_element(reader, index, &mut words);
            contents.elements.push(words);
            match end {
                Some(end) => {
                    contents.source.end = end;
                    present = index + 1;
                }
                None if spans_gaps => {}
                None => break,
            }
        }
        // The first element past the end is kept. It is all zeros, and stands for every later one.
        contents.elements.truncate(present as usize + 1);
        Some(present)
    }

    fn offset(&self, index: u32) -> u64 {
        let TablePlace { spacing, displacement, .. } = self.place;
        u64::from(index) * u64::from(spacing.stride) + u64::from(spacing.origin) + u64::from(displacement)
    }

    fn address(&self, slots: &[u32], index: u32) -> u64 {
        let base = match self.place.base {
            TableBase::Pointer(halves) => join(slots, halves),
            TableBase::Buffer(words) => base_address(&buffer_words(slots, words)) & !3,
        };
        base.wrapping_add(self.offset(index))
    }

    /// Gives the address after what is there of the element, if it starts in its buffer or else in guest memory.
    fn read_element(&self, reader: &mut TableReader<impl GuestMemory>, index: u32, words: &mut [u32]) -> Option<u64> {
        let address = self.address(reader.slots, index);
        let dwords = self.place.kind.words();
        let inside = match self.place.base {
            TableBase::Pointer(_) if reader.memory.read(address, &mut [0; 4]) => dwords,
            TableBase::Pointer(_) => 0,
            TableBase::Buffer(slots) => {
                let size = u64::from(scalar_size(&buffer_words(reader.slots, slots)));
                (size.saturating_sub(self.offset(index)) / 4).min(dwords as u64) as usize
            }
        };
        read(reader.memory, address, &mut words[..inside]);
        (inside != 0).then(|| address.saturating_add(4 * inside as u64))
    }

    /// Also drops the T#s at the end that describe no image, and puts the first image in the place of each other one,
    /// so that a renderer has a view to bind there.
    fn common_to_images(&self, elements: &mut Vec<[u32; MOST_WORDS]>) -> Option<ImageLikeness> {
        elements.truncate(elements.iter().rposition(|words| t_sharp::format(words).is_some())? + 1);
        let first = *elements.iter().find(|words| t_sharp::format(words).is_some())?;
        let mut common = ImageLikeness::of(&first)?;
        for words in elements {
            match ImageLikeness::of(words) {
                Some(_) if !self.uses.suits_an_array(words) => return None,
                Some(own) => common = common.merge(own)?,
                None => {
                    common.has_gaps = true;
                    *words = first;
                }
            }
        }
        Some(common)
    }
}

fn buffer_words(slots: &[u32], descriptor: [PlanSlot; 3]) -> [u32; 4] {
    from_fn(|index| descriptor.get(index).map_or(0, |&slot| slots[slot as usize]))
}
