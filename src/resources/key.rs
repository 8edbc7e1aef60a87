//! The specialization key: what the code may assume about its descriptors.
//!
//! A key holds no address and no size, only facts about them that rarely change, such as their alignment. Fields that
//! the shader cannot observe are left out, so that they make no new keys. The one exception is code outside the shader's
//! own that it jumps to, which a key holds with its address.

use std::borrow::Cow;

use super::buffer_tables::BufferLikeness;
use super::image_key::set_last_level;
use super::plan::{BufferUses, DescriptorKind, ResourcePlan, TracedDescriptor};
use super::tables::ArrayExtent;
use crate::ir::buffer::{SMALL_BUFFER, UNREACHED};
use crate::ir::{Function, Op, Value};
use crate::isa::Format;
use crate::isa::v_sharp::{self, base_address, bounds, scalar_size};

/// The formats, strides and kinds of one shader's resources, and which of them overlap. Code made for a key is right
/// for all resources that resolve to it.
///
/// The default key is the general one. It assumes nothing, so its code is larger and slower. On the CPU that code is
/// right for any resources. On Vulkan, [`Module::check`](crate::Module::check) refuses the images and samplers that it
/// cannot take.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Key {
    /// Nothing, or the header: a word of the flags below and the plan's tag. Unless the key is `UNTRACED`, each
    /// descriptor's part follows, and then `Aliasing::overlapping` if the shader writes through any.
    pub(crate) words: Vec<u32>,
}

/// Who will use a key. Either key gives right code on either host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyFor {
    /// The key also holds the samplers and the images' levels, which sampling in vector code needs.
    Cpu,
    /// `alignment` is the power of two that the device asks of a storage buffer's offset. At least 8 is used.
    Device { alignment: u32, offer: Offer },
}

/// What a renderer binds beyond what every one has to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Offer {
    /// Its multisampled images hold the guest's fragments, and it has views of the FMASKs that go with them. Otherwise
    /// they hold samples.
    pub fmask_views: bool,
    /// The most images, samplers and storage buffers in a module that has arrays of them.
    pub images: u32,
    pub samplers: u32,
    pub buffers: u32,
    /// The pointers that a kernel loads are in guest memory already, so resolving may read them.
    pub pointers: bool,
}

impl Offer {
    pub fn has_arrays(self) -> bool {
        self.images > 0
    }

    /// Its part of a key's flags.
    pub fn flags(self) -> u32 {
        let fmask_views = if self.fmask_views { FMASK_VIEWS } else { 0 };
        fmask_views | if self.has_arrays() { LEVEL_ARRAYS } else { 0 }
    }
}

pub const HEADER_WORDS: usize = 3;

/// Ranges start at a multiple of this at least, for the sake of 64-bit atomics.
pub const LEAST_ALIGNMENT: u32 = 8;
/// The storage buffers that a module may need besides the guest's.
pub const OWN_BINDINGS: u32 = 8;
/// Every device binds a storage buffer of this size.
pub const SURELY_BOUND: u32 = 128 << 20;
/// The most bytes of a texel buffer.
pub const TEXEL_BYTES: u32 = 64 << 20;

/// Every buffer starts where its range does, but for those that are `BufferShape::SKEWED`.
pub const BUFFERS_ALIGNED: u32 = 1;
/// Every pointer starts where its range does.
pub const POINTERS_ALIGNED: u32 = 2;
/// Every buffer starts at a multiple of 4.
pub const DWORDS_ALIGNED: u32 = 4;
/// The shader may write to memory that it then reads descriptors from, so resolving has found none of them.
pub const UNTRACED: u32 = 8;
/// The shader has jumps that resolving follows, or loads that it leaves to run time. What it has found comes last, and then the number of those words.
pub const LINKED: u32 = 1 << 7;
/// Resolving has read `ResourcePlan::raw_pointers`.
pub const POINTERS_READ: u32 = 1 << 12;
/// No pointer is bound, since one may reach memory that the guest lacks.
pub const POINTERS_UNBOUND: u32 = 1 << 13;
/// The flags from this bit on hold the logarithm of the alignment that resolving was given.
pub const ALIGNMENT_SHIFT: u32 = 16;
/// Images and samplers have the parts that the CPU's sampler needs.
pub const SAMPLING_KNOWN: u32 = 1 << 8;
/// An image is sampled as another shape than its instruction's `DIM`, so every sampler has its whole part.
pub const RESHAPED: u32 = 1 << 9;
/// `Offer::fmask_views`.
pub const FMASK_VIEWS: u32 = 1 << 10;
/// An image that `has_level_views` has its view's last level, counted from the first, in the place of `MAX_MIP`.
pub const LEVEL_ARRAYS: u32 = 1 << 11;

impl Key {
    /// The key that [`words`](Self::words) came from. Using it with another shader, or in another version of this
    /// library, is an error.
    pub fn from_words(words: &[u32]) -> Self {
        Self { words: words.to_vec() }
    }

    /// Its contents, to store or to hash.
    pub fn words(&self) -> &[u32] {
        &self.words
    }

    pub(crate) fn is_general(&self) -> bool {
        self.words.is_empty()
    }

    /// Whether it says anything of the descriptors.
    pub(crate) fn is_specific(&self) -> bool {
        !self.is_general() && !self.is_untraced()
    }

    pub(crate) fn is_untraced(&self) -> bool {
        self.has(UNTRACED)
    }

    pub(crate) fn has_links(&self) -> bool {
        self.has(LINKED)
    }

    pub(crate) fn add_links(&mut self, links: impl Iterator<Item = u32>) {
        let start = self.words.len();
        self.words.extend(links);
        self.words.push((self.words.len() - start) as u32);
        self.words[0] |= LINKED;
    }

    /// Undoes `add_links`, unless the words are damaged.
    pub(crate) fn without_links(&self) -> Option<(Self, &[u32])> {
        let (&count, words) = self.words.split_last()?;
        let (own, links) = words.split_at(words.len().checked_sub(count as usize)?);
        let mut key = Self::from_words(own);
        *key.words.first_mut()? &= !LINKED;
        Some((key, links))
    }

    pub(crate) fn tag(&self) -> Option<&[u32]> {
        self.words.get(1..HEADER_WORDS)
    }

    /// How to resolve again, so that the same resources give this key `without_offer`.
    pub(crate) fn made_for(&self) -> KeyFor {
        let alignment = 1 << (self.words.first().map_or(0, |flags| flags >> ALIGNMENT_SHIFT) % 32);
        let offer = Offer { pointers: self.has(POINTERS_READ), ..Offer::default() };
        if self.has(SAMPLING_KNOWN) { KeyFor::Cpu } else { KeyFor::Device { alignment, offer } }
    }

    /// The greatest distance from the start of a range to that of its buffer.
    pub(crate) fn greatest_skew(&self) -> u32 {
        let shift = self.words.first().map_or(0, |flags| flags >> ALIGNMENT_SHIFT) % 32;
        (1 << shift).max(LEAST_ALIGNMENT) - 1
    }

    pub(crate) fn has(&self, flag: u32) -> bool {
        self.words.first().is_some_and(|flags| flags & flag != 0)
    }

    /// One descriptor's words, unless this is the general key.
    pub(crate) fn part(&self, descriptor: &TracedDescriptor) -> Option<&[u32]> {
        self.words.get(descriptor.key_start..descriptor.key_start + descriptor.kind.key_words())
    }
}

/// A buffer's part of the key: words 1 and 3 of its V#, with flags in place of the address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BufferShape(pub [u32; 2]);

impl BufferShape {
    /// It has no records.
    pub const EMPTY: u32 = 1;
    /// `NUM_RECORDS` is at least `BufferUses::constant_end`.
    pub const COVERS_CONSTANTS: u32 = 2;
    /// A dword is in bounds exactly if it is in the buffer's range.
    pub const BOUNDED_BY_RANGE: u32 = 4;
    /// The flags' three bits from this one hold the logarithm of `granule`.
    const GRANULE_SHIFT: u32 = 3;
    /// It starts in its range at an offset that is no multiple of 16.
    pub const SKEWED: u32 = 1 << 6;
    /// It is checked by index, has whole dwords, and the record after its last ends below `UNREACHED`.
    pub const ENDS_WITH_RECORD: u32 = 1 << 7;
    /// The guest has memory in it beyond `SURELY_BOUND`.
    pub const HUGE: u32 = 1 << 8;
    /// Only the scalar unit reads it, at offsets that vary, and its range has at most `SMALL_BUFFER` bytes.
    pub const SMALL: u32 = 1 << 9;
    /// It is read in its own format, and its range has at most `TEXEL_BYTES`.
    pub const FITS_TEXELS: u32 = 1 << 10;
    /// It is reached by address, since the shader may reach memory in it that the guest lacks.
    pub const UNBOUND: u32 = 1 << 11;

    #[inline]
    pub fn new(words: &[u32; 4], uses: &BufferUses) -> Self {
        use v_sharp::{
            ADD_TID_ENABLE, DST_SEL, FORMAT, INDEX_STRIDE, NOT_A_BUFFER, NUM_RECORDS, OOB_SELECT, STRIDE,
            SWIZZLE_ENABLE,
        };
        const LOWEST_FORMAT: u32 = 1 << FORMAT.shift;
        let records = NUM_RECORDS.get(words);
        // The scalar unit ignores the swizzle.
        let is_swizzled = uses.vector && SWIZZLE_ENABLE.is_set(words);
        // Such a V# stands for scratch, where none of its other fields counts.
        if is_swizzled && ADD_TID_ENABLE.is_set(words) && !uses.scalar && !uses.formatted {
            return Self([SWIZZLE_ENABLE.mask(), ADD_TID_ENABLE.mask() | NOT_A_BUFFER.isolate(words)]);
        }

        // Keep the fields that these uses can observe.
        let mut layout = STRIDE.isolate(words);
        let mut access = ADD_TID_ENABLE.isolate(words) | OOB_SELECT.isolate(words) | NOT_A_BUFFER.isolate(words);
        if uses.formatted {
            access |= FORMAT.isolate(words) | DST_SEL.isolate(words);
        } else if FORMAT.is_set(words) {
            // Other accesses only ask whether there is a format, so one stands for all.
            access |= LOWEST_FORMAT;
        }
        if is_swizzled {
            layout |= SWIZZLE_ENABLE.mask();
            access |= INDEX_STRIDE.isolate(words);
        }

        // The flags say what bounds checks may assume about the size, which is not in the key itself.
        let is_raw = OOB_SELECT.get(words) == bounds::RAW && !is_swizzled;
        let counts_bytes = if uses.vector { is_raw && (!uses.scalar || scalar_size(words) == records) } else { true };
        if records == 0 {
            layout |= Self::EMPTY;
        }
        if records >= uses.constant_end {
            layout |= Self::COVERS_CONSTANTS;
        }
        if counts_bytes && (base_address(words) | u64::from(records)).is_multiple_of(4) {
            layout |= Self::BOUNDED_BY_RANGE;
        }
        let is_indexed = matches!(OOB_SELECT.get(words), bounds::INDEX | bounds::INDEX_AND_OFFSET) && !is_swizzled;
        if is_indexed && !uses.scalar {
            let stride = u64::from(STRIDE.get(words));
            let end = (u64::from(records) + 1) * stride + u64::from(record_end(words, uses));
            if (base_address(words) | stride).is_multiple_of(4) && end < u64::from(UNREACHED / 2) {
                layout |= Self::ENDS_WITH_RECORD;
            }
        }
        if is_raw || uses.scalar {
            let zeros = (records | uses.granule.max(4)).trailing_zeros();
            layout |= if zeros < 2 { 0 } else { zeros << Self::GRANULE_SHIFT };
        }
        Self([layout, if uses.vector { access } else { 0 }])
    }

    /// The flags that tell which kinds of binding can hold a range of so many bytes.
    #[inline]
    pub fn size_flags(bytes: u64, uses: &BufferUses) -> u32 {
        let when = |condition: bool, flag: u32| if condition { flag } else { 0 };
        when(!uses.vector && uses.varies && bytes <= SMALL_BUFFER.into(), Self::SMALL)
            | when(uses.formatted && bytes <= TEXEL_BYTES.into(), Self::FITS_TEXELS)
    }

    /// What holds for both buffers, unless their fields differ. Neither may be empty.
    pub fn merge(self, other: Self) -> Option<Self> {
        const GRANULE: u32 = 7 << BufferShape::GRANULE_SHIFT;
        let flags = Self::COVERS_CONSTANTS | Self::BOUNDED_BY_RANGE | Self::ENDS_WITH_RECORD | GRANULE;
        let ([a, access], [b, other_access]) = (self.0, other.0);
        let layout = a & b & !GRANULE | (a & GRANULE).min(b & GRANULE);
        ((a ^ b) & !flags == 0 && access == other_access).then_some(Self([layout, access]))
    }

    /// A V# with its fields. The address and the size in it mean nothing.
    pub fn words(self) -> [u32; 4] {
        [0, self.0[0], 0, self.0[1]]
    }

    pub fn has(self, flag: u32) -> bool {
        self.0[0] & flag != 0
    }

    /// A power of two that divides `NUM_RECORDS`.
    pub fn granule(self) -> u32 {
        1 << (self.0[0] >> Self::GRANULE_SHIFT & 7)
    }
}

/// The end of the last vector access within its record, or `u32::MAX` if an offset varies.
#[inline]
pub fn record_end(words: &[u32; 4], uses: &BufferUses) -> u32 {
    if !uses.formatted {
        return uses.record_end;
    }
    let element = Format::of_buffer(v_sharp::FORMAT.get(words)).map_or(0, Format::bytes);
    uses.record_end.max(uses.element_start.saturating_add(element))
}

impl ResourcePlan {
    /// The descriptors that a first word may belong to: none if it is not traced.
    pub fn candidates(&self, function: &Function, word: Value) -> &[u32] {
        let set = (function.op(word) == Op::Traced).then(|| self.sets.get(function.attr(word) as usize)).flatten();
        set.map_or(&[], |set| set)
    }

    /// Whether an access has a descriptor that is one of the plan's.
    pub fn has_traced_descriptor(&self, function: &Function, access: Value) -> bool {
        function.args(access).get(1).is_some_and(|&word| !self.candidates(function, word).is_empty())
    }

    /// The indexed table that a first word comes from.
    pub fn table_of(&self, function: &Function, word: Value) -> Option<u32> {
        let set = (function.op(word) == Op::Traced).then(|| function.attr(word))?;
        let place = self.table_sets.binary_search_by_key(&set, |&(set, _)| set).ok()?;
        Some(self.table_sets[place].1)
    }

    /// The key that the same resources have for a renderer that offers nothing for images.
    pub fn without_offer(&self, key: &Key) -> Key {
        let mut words = key.words.clone();
        if key.is_specific() {
            words[0] &= !(FMASK_VIEWS | LEVEL_ARRAYS);
            for table in &self.tables {
                table.clear(&mut words);
            }
            for image in self.descriptors.iter().filter(|it| key.has(LEVEL_ARRAYS) && it.has_level_views()) {
                set_last_level(&mut words[image.key_start..], 0);
            }
        }
        Key { words }
    }

    /// Whether a key is the general one, or one that this plan makes.
    pub fn accepts(&self, key: &Key) -> bool {
        let length = if key.is_untraced() { HEADER_WORDS } else { self.key_length() };
        key.is_general() || (key.tag() == Some(&self.tag) && key.words().len() == length)
    }

    /// The raw pointers that a key says are aligned, each with its alignment.
    pub fn aligned_raw_pointers(&self, key: &Key) -> Vec<(Value, u32)> {
        let words = key.words().get(self.raw_pointers_word..).filter(|_| key.has(POINTERS_READ));
        let [to_4, to_16] = words.and_then(<[u32]>::first_chunk).copied().unwrap_or_default();
        let aligned = self.raw_pointers.iter().enumerate().filter(|(bit, _)| to_4 >> bit & 1 != 0);
        aligned.map(|(bit, pointer)| (pointer.value, if to_16 >> bit & 1 != 0 { 16 } else { 4 })).collect()
    }

    /// Whether the key shows that no vector access goes through a traced V# of type 2 or 3.
    pub fn has_only_buffers(&self, key: &Key) -> bool {
        let is_buffer = |descriptor| match key.part(descriptor) {
            Some(&[layout, access]) => !v_sharp::NOT_A_BUFFER.is_set(&BufferShape([layout, access]).words()),
            _ => false,
        };
        self.descriptors.iter().filter(|descriptor| descriptor.uses.vector).all(is_buffer)
    }

    /// Each table of V#s that a key makes an array of, with its number.
    pub fn buffer_arrays<'k>(&'k self, key: &'k Key) -> impl Iterator<Item = (u32, ArrayExtent, BufferLikeness)> + 'k {
        let tables = (0..).zip(&self.tables).filter(|(_, table)| table.place.kind == DescriptorKind::Buffer);
        tables.filter_map(|(number, table)| {
            let (extent, common) = table.array(key.words())?;
            Some((number, extent, BufferLikeness::from_words(common)))
        })
    }

    /// A key for the same resources that has no arrays of buffers.
    pub fn without_buffer_arrays(&self, key: &Key) -> Key {
        let mut words = key.words.clone();
        self.drop_buffer_arrays(&mut words);
        Key { words }
    }

    /// `Aliasing::overlapping`.
    pub fn overlapping<'k>(&self, key: &'k Key) -> Cow<'k, [u32]> {
        let bits = key.words().get(self.key_words..).unwrap_or_default();
        match self.buffer_arrays(key).map(|(.., likeness)| likeness.overlaps).max() {
            None => bits.into(),
            // The key does not say what an array overlaps, and with no bits anything may.
            Some(true) => Cow::default(),
            Some(false) => {
                let mut bits = bits.to_vec();
                bits.resize(self.buffer_array(self.tables.len() as u32).div_ceil(32) as usize, 0);
                bits.into()
            }
        }
    }
}
