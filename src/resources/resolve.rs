//! Runs a plan for one dispatch or draw. Nothing is allocated once the output has grown to the plan's size.

use std::ops::Range;

use super::buffer_tables::TableContents;
use super::image_key::{image_key, last_level, sampler_key};
use super::key::{
    ALIGNMENT_SHIFT, BUFFERS_ALIGNED, BufferShape, DWORDS_ALIGNED, HEADER_WORDS, Key, KeyFor, LEAST_ALIGNMENT, Offer,
    POINTERS_ALIGNED, POINTERS_READ, RESHAPED, SAMPLING_KNOWN, SURELY_BOUND, UNTRACED, record_end,
};
use super::pending::AddressSet;
use super::plan::{
    BufferUses, CODE_ADDRESS, DescriptorKind, MERGED_ADDRESSES, MOST_WORDS, ResourcePlan, TracedDescriptor,
    USER_DATA_SLOTS, ZERO,
};
use super::reach::Span;
use super::texture_uses::{TextureUses, general_refusal};
use crate::error::{Error, Result};
use crate::guest::launch::{IdBounds, Launch};
use crate::guest::memory::Memory;
use crate::interface::profile::Profile;
use crate::ir::buffer::UNREACHED;
use crate::isa::t_sharp;
use crate::isa::v_sharp::{self, bounds};
use crate::texture::memory_bound;

/// Past this many pairs of ranges to compare, all count as overlapping.
pub(super) const MAX_COMPARISONS: usize = 1 << 16;

/// Where descriptors are read from: a [`Memory`], or a closure with the signature of `read`.
pub trait GuestMemory {
    /// Fills `into` from a guest address, or returns `false` if any of those bytes is missing. That is no error,
    /// since the shader may never follow the pointer: the bytes count as zeros.
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool;
}

impl GuestMemory for &Memory<'_> {
    #[inline]
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        Memory::read(self, address, into).is_ok()
    }
}

impl<F: FnMut(u64, &mut [u8]) -> bool> GuestMemory for F {
    #[inline]
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        self(address, into)
    }
}

/// The guest memory to bind as a storage buffer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferRange {
    /// The guest address of its first byte, a multiple of the alignment that resolving was given.
    pub address: u64,
    /// A multiple of 4, and about 4 GiB if neither the descriptor nor the code sets a bound. Bind less only where guest
    /// memory ends.
    pub size: u64,
    /// The shader reaches none of this many bytes at its start, so they need not be up to date. It is a multiple of 16.
    pub unreached: u64,
}

/// The guest memory behind one descriptor.
#[derive(Debug, Clone, Default)]
pub struct Footprint {
    pub range: BufferRange,
    /// The bytes that the shader can reach through it.
    pub reach: Range<u64>,
}

impl Footprint {
    /// For `size` bytes from `address`. A range has to start at a multiple of the alignment, which is `low_bits + 1`, so
    /// the buffer may start a little way into it.
    #[inline]
    pub(super) fn new(address: u64, size: u32, low_bits: u64) -> Self {
        let skew = address & low_bits;
        let bytes = ((skew + u64::from(size) + 3) & !3).min(UNREACHED.into());
        // Addresses are rounded down to a dword.
        let reach = if size == 0 { 0..0 } else { address & !3..address.saturating_add(u64::from(size) + 3) & !3 };
        Self { range: BufferRange { address: address - skew, size: bytes, unreached: 0 }, reach }
    }

    #[inline]
    pub(super) fn meets(&self, bytes: &Range<u64>) -> bool {
        self.reach.start.max(bytes.start) < self.reach.end.min(bytes.end)
    }
}

/// A shader's resources in one dispatch or draw. Reuse it, and resolving allocates nothing. It refers to no
/// guest memory and to no shader, so a clone can go to a worker thread.
#[derive(Debug, Default)]
pub struct Resolved {
    pub(super) slots: Vec<u32>,
    pub(super) key: Key,
    /// These two have an entry for each of the plan's descriptors. The words then have one for each of its fetches and,
    /// with arrays, of its tables.
    pub(super) found: Vec<ResolvedDescriptor>,
    pub(super) words: Vec<[u32; 3]>,
    /// Room for `ReachPlan::run`, and for finding overlaps.
    spans: Vec<Span>,
    written_bytes: Vec<Range<u64>>,
    /// Those of the launch.
    ids: IdBounds,
    /// One for each of the plan's tables, or more.
    pub(super) arrays: Vec<TableContents>,
    /// `ResourcePlan::inputs`.
    inputs: u64,
    pub(crate) offer: Offer,
    /// See `leave_to_run_time`.
    pub(super) pending: AddressSet,
    /// The launch's own threads, and the size of the last workgroup if it is known.
    pub(crate) threads: Option<[u32; 3]>,
    pub(crate) last_group_size: Option<[u32; 3]>,
}

impl Clone for Resolved {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        copy.clone_from(self);
        copy
    }

    /// Allocates nothing once it has held as much before.
    fn clone_from(&mut self, other: &Self) {
        let Self {
            slots,
            key,
            found,
            words,
            spans: _,
            written_bytes: _,
            ids,
            arrays,
            inputs,
            offer,
            pending,
            threads,
            last_group_size,
        } = other;
        self.slots.clone_from(slots);
        self.key.words.clone_from(&key.words);
        self.found.clone_from(found);
        self.words.clone_from(words);
        self.arrays.resize_with(arrays.len().max(self.arrays.len()), TableContents::default);
        for (index, own) in self.arrays.iter_mut().enumerate() {
            own.copy_from(arrays.get(index).unwrap_or(&TableContents::default()));
        }
        self.ids = *ids;
        self.inputs = *inputs;
        self.offer = *offer;
        self.pending.copy_from(pending);
        self.threads = *threads;
        self.last_group_size = *last_group_size;
    }
}

#[derive(Debug, Clone)]
pub(super) struct ResolvedDescriptor {
    pub kind: DescriptorKind,
    /// Only as many are valid as its kind has.
    pub words: [u32; MOST_WORDS],
    pub footprint: Footprint,
    texture_uses: TextureUses,
}

/// The index in `Resolved::words` of how far into its range a buffer starts.
pub fn skew_word(descriptor: u32) -> u32 {
    3 * descriptor
}

/// The index in `Resolved::words` of a buffer's `NUM_RECORDS`.
pub fn records_word(descriptor: u32) -> u32 {
    3 * descriptor + 1
}

/// The index in `Resolved::words` of the size of a buffer's range.
pub fn size_word(descriptor: u32) -> u32 {
    3 * descriptor + 2
}

impl Resolved {
    /// What the code may assume about the resources.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// Lets resolving read the pointers that a kernel loads from its arguments, and say in the key which are aligned.
    /// Accesses through those then need no second path. Their four low bits must not change until the shader ends.
    pub fn allow_pointers(&mut self, allowed: bool) {
        self.offer.pointers = allowed;
    }

    /// The words of the descriptor with this index.
    pub fn descriptor(&self, index: u32) -> Option<&[u32]> {
        self.found.get(index as usize).map(|found| &found.words[..found.kind.words()])
    }

    /// Says that the renderer can bind arrays [of images](crate::Resource::ImageArray), of samplers and
    /// [of buffers](crate::Resource::BufferArray). From now on resolving reads the tables of descriptors that a shader
    /// indexes, as long as its module would have no more than `most` of each kind, and no more than the profile allows.
    pub fn allow_arrays(&mut self, profile: &Profile, most: u32) {
        let most = if profile.descriptor_indexing { most } else { 0 };
        self.offer.images = most.min(profile.max_sampled_images).min(profile.max_storage_images);
        self.offer.samplers = most.min(profile.max_samplers);
        self.offer.buffers = most.min(profile.max_storage_buffers);
    }

    /// Whether resolving has ever read a table into it.
    #[cfg(feature = "vulkan")]
    pub(crate) fn has_tables(&self) -> bool {
        !self.arrays.is_empty()
    }

    /// The T# for an element of a [`Resource::ImageArray`](crate::Resource::ImageArray), or the S# and four zeros for
    /// one of a [`Resource::SamplerArray`](crate::Resource::SamplerArray). Every element has one.
    pub fn array_element(&self, array: u32, index: u32) -> Option<[u32; 8]> {
        let Some(found) = self.found.get(array as usize) else {
            return self.arrays.get(array as usize - self.found.len())?.elements.get(index as usize).copied();
        };
        let mut words = found.words;
        if found.kind != DescriptorKind::Image || index > last_level(&words) {
            return None;
        }
        words[t_sharp::BASE_LEVEL.dword] += index << t_sharp::BASE_LEVEL.shift;
        Some(words)
    }

    /// What to bind for [`Resource::Buffer`](crate::Resource::Buffer) with this index, or for a uniform or a texel buffer.
    pub fn buffer(&self, index: u32) -> Option<BufferRange> {
        match self.found.get(index as usize) {
            Some(found) => Some(found.footprint.range),
            None => Some(self.buffer_table(index.checked_sub(1)?)?.table),
        }
    }

    /// What to bind for an element of a [`Resource::BufferArray`](crate::Resource::BufferArray). Every element has a
    /// range, which may be empty.
    pub fn array_buffer(&self, array: u32, index: u32) -> Option<BufferRange> {
        Some(self.buffer_table(array)?.buffers.get(index as usize)?.range)
    }

    /// Undoes `ResourcePlan::buffer_array`.
    fn buffer_table(&self, array: u32) -> Option<&TableContents> {
        let twice = (array as usize).checked_sub(self.found.len() + 1)?;
        self.arrays.get(twice / 2).filter(|table| twice % 2 == 0 && !table.buffers.is_empty())
    }

    /// The values of [`RuntimeWord::Resolved`](crate::RuntimeWord::Resolved).
    pub fn words(&self) -> &[u32] {
        self.words.as_flattened()
    }

    /// Makes it as if it had never been resolved.
    pub(crate) fn forget_key(&mut self) {
        self.key.words.clear();
    }

    /// Makes it hold a key, and the resources of no launch.
    #[cfg(feature = "ffi-core")]
    pub(crate) fn hold_key(&mut self, key: Key) {
        *self = Self { key, offer: self.offer, ..Self::default() };
    }

    /// Adds what linking has found to the key, and the slots of the launch that this depends on.
    pub(crate) fn add_links(&mut self, links: impl Iterator<Item = u32>, inputs: u64) {
        self.key.add_links(links);
        self.inputs |= inputs;
    }

    /// Checks that a SPIR-V module for the general key can take these images and samplers.
    pub(crate) fn check_general(&self) -> Result<()> {
        for (index, found) in self.found.iter().enumerate() {
            if matches!(found.kind, DescriptorKind::Image | DescriptorKind::Sampler)
                && let Some(what) = general_refusal(&found.words[..found.kind.words()], &found.texture_uses)
            {
                let cause = format!(
                    "a module for the general key cannot take resource {index}, {what}: emit one for the resolved key"
                );
                return Err(Error::Usage { cause });
            }
        }
        Ok(())
    }

    /// Whether it came from a launch that is like this one in all that resolving reads.
    #[inline]
    pub(crate) fn is_of(&self, launch: &Launch) -> bool {
        let (slots, mut inputs) = (input_slots(launch), self.inputs);
        while inputs != 0 {
            let slot = inputs.trailing_zeros() as usize;
            if slots.get(slot) != self.slots.get(slot) {
                return false;
            }
            inputs &= inputs - 1;
        }
        !self.slots.is_empty() && self.threads == launch.threads && self.ids == launch.ids
    }
}

/// The slots that a launch fills.
#[inline]
fn input_slots(launch: &Launch) -> [u32; ZERO as usize] {
    let mut slots = [0; ZERO as usize];
    slots[..USER_DATA_SLOTS].copy_from_slice(&launch.user_data);
    slots[CODE_ADDRESS[0] as usize] = launch.code_address as u32;
    slots[CODE_ADDRESS[1] as usize] = (launch.code_address >> 32) as u32;
    slots[MERGED_ADDRESSES as usize..].copy_from_slice(&launch.merged_addresses());
    slots
}

impl ResourcePlan {
    pub fn resolve(&self, launch: &Launch, key_for: KeyFor, mut memory: impl GuestMemory, resolved: &mut Resolved) {
        let slots = &mut resolved.slots;
        slots.clone_from(&self.slots);
        slots[..ZERO as usize].copy_from_slice(&input_slots(launch));
        self.run(slots, &mut memory);
        resolved.ids = launch.ids;
        self.classify(key_for, &mut memory, resolved);
        resolved.inputs = self.inputs;
        if !self.written.is_empty() {
            self.find_overlaps(resolved);
        }
        if let KeyFor::Device { offer, .. } = key_for
            && (self.has_images || !self.tables.is_empty())
        {
            self.find_arrays(offer, &mut memory, resolved);
        }
    }

    /// Finds the key and the ranges, once the slots hold the descriptors.
    fn classify(&self, key_for: KeyFor, memory: &mut impl GuestMemory, resolved: &mut Resolved) {
        let (alignment, offer) = match key_for {
            KeyFor::Cpu => (1, Offer::default()),
            KeyFor::Device { alignment, offer } => (alignment, offer),
        };
        let Resolved { slots, key: Key { words: key }, found, words: runtime_words, spans, ids, pending, .. } =
            resolved;
        key.resize(self.key_words, 0);
        for table in &self.tables {
            table.clear(key);
        }
        let nothing = ResolvedDescriptor {
            kind: DescriptorKind::Buffer,
            words: [0; MOST_WORDS],
            footprint: Footprint::default(),
            texture_uses: TextureUses::default(),
        };
        found.resize(self.descriptors.len(), nothing);
        runtime_words.resize(self.descriptors.len() + self.reach.fetches.len(), [0; 3]);
        let slots = &slots[..];
        let key = &mut key[..];
        // The CPU reads guest memory where it lies, so it gains nothing from tight ranges or plain fetches.
        if key_for == KeyFor::Cpu {
            for fetch in &self.reach.fetches {
                fetch.clear(key);
            }
        } else {
            self.reach.run(slots, ids, spans);
            for (fetch, words) in self.reach.fetches.iter().zip(&mut runtime_words[self.descriptors.len()..]) {
                *words = fetch.resolve(spans, key);
            }
        }
        let low_bits = u64::from(alignment.max(LEAST_ALIGNMENT) - 1);
        // Each flag of alignment starts out set, and the first descriptor that breaks it clears it.
        let mut flags = BUFFERS_ALIGNED | POINTERS_ALIGNED | DWORDS_ALIGNED | alignment.ilog2() << ALIGNMENT_SHIFT;
        if key_for == KeyFor::Cpu {
            flags |= SAMPLING_KNOWN;
        }
        let entries = self.descriptors.iter().zip(found.iter_mut()).zip(runtime_words);
        for (number, ((descriptor, found), runtime_words)) in entries.enumerate() {
            let words: [u32; 4] = std::array::from_fn(|index| slots[descriptor.words[index] as usize]);
            found.kind = descriptor.kind;
            found.words[..4].copy_from_slice(&words);
            let (address, size, aligned) = if descriptor.kind == DescriptorKind::Buffer {
                key[descriptor.key_start..][..2].copy_from_slice(&BufferShape::new(&words, &descriptor.uses).0);
                (v_sharp::base_address(&words), reach(&words, &descriptor.uses), BUFFERS_ALIGNED)
            } else if descriptor.kind == DescriptorKind::Pointer {
                (u64::from(words[1]) << 32 | u64::from(words[0]), descriptor.uses.constant_end, POINTERS_ALIGNED)
            } else {
                flags |= classify_texture(descriptor, slots, key_for == KeyFor::Cpu, found, key);
                *runtime_words = [0; 3];
                continue;
            };
            let skew = address & low_bits;
            let is_buffer = descriptor.kind == DescriptorKind::Buffer;
            if skew != 0 && size != 0 {
                if is_buffer && skew % 16 != 0 {
                    key[descriptor.key_start] |= BufferShape::SKEWED;
                } else {
                    flags &= !aligned;
                }
                if skew % 4 != 0 {
                    flags &= !DWORDS_ALIGNED;
                }
            }
            found.footprint = Footprint::new(address, size, low_bits);
            let range = &mut found.footprint.range;
            if is_buffer && key_for != KeyFor::Cpu {
                let [first, end] = self.reach.reached(number, &words, spans);
                let (first, end) = (skew + u64::from(first), skew + u64::from(end));
                // A uniform buffer is read in rows of 16 bytes.
                let unit_bits = if descriptor.uses.scalar { 15 } else { 3 };
                range.size = range.size.min((end + unit_bits) & !unit_bits);
                range.unreached = first.min(range.size) & !15;
                key[descriptor.key_start] |= BufferShape::size_flags(range.size, &descriptor.uses);
                // A descriptor often spans far more than the guest has, and then it is cut off where memory ends.
                if range.size > SURELY_BOUND.into() && memory.read(range.address + u64::from(SURELY_BOUND), &mut [0]) {
                    key[descriptor.key_start] |= BufferShape::HUGE;
                }
            }
            *runtime_words = [skew as u32, v_sharp::NUM_RECORDS.get(&words), range.size as u32];
        }
        if flags & RESHAPED != 0 {
            self.key_whole_samplers(found, key);
        }
        if !self.raw_pointers.is_empty() {
            let aligned = if offer.pointers { self.aligned_pointers(slots, pending, memory) } else { [0; 2] };
            key[self.raw_pointers_word..][..2].copy_from_slice(&aligned);
            flags |= if offer.pointers { POINTERS_READ } else { 0 };
        }
        key[..HEADER_WORDS].copy_from_slice(&[flags | offer.flags(), self.tag[0], self.tag[1]]);
    }

    #[cold]
    fn key_whole_samplers(&self, found: &[ResolvedDescriptor], key: &mut [u32]) {
        for (descriptor, found) in self.descriptors.iter().zip(found) {
            if descriptor.kind == DescriptorKind::Sampler {
                let whole = sampler_key(&found.words, &descriptor.texture_uses, true);
                key[descriptor.key_start..][..whole.len()].copy_from_slice(&whole);
            }
        }
    }

    /// Adds to the key which ranges share bytes that the shader may write. If it may then read a descriptor from those
    /// bytes, nothing is known of any.
    fn find_overlaps(&self, resolved: &mut Resolved) {
        let Resolved { slots, key: Key { words: key }, found, written_bytes, .. } = resolved;
        for (descriptor, found) in self.descriptors.iter().zip(found.iter_mut()) {
            if descriptor.kind == DescriptorKind::Image {
                found.footprint.reach = memory_bound(&found.words, descriptor.target);
            }
        }
        // With too many pairs to compare, the safe answer is that everything overlaps.
        let is_too_many = self.written.len() * (found.len() + self.steps.len()) > MAX_COMPARISONS;
        key.resize(self.key_length(), if is_too_many { u32::MAX } else { 0 });
        let mut is_overwritten = is_too_many && self.is_late.contains(&true);
        let overlapping = &mut key[self.key_words..];
        let compared = if is_too_many { &[] } else { &self.written[..] };
        written_bytes.clear();
        written_bytes.extend(compared.iter().map(|&written| found[written as usize].footprint.reach.clone()));
        // Marks a range and each written one that it meets. Most lie apart from all of those.
        let first = written_bytes.iter().map(|bytes| bytes.start).min().unwrap_or(0);
        let end = written_bytes.iter().map(|bytes| bytes.end).max().unwrap_or(0);
        let mut mark = |other: u32, bytes: &Range<u64>| {
            let mut overlaps = false;
            if bytes.start < end && first < bytes.end && !bytes.is_empty() {
                for (own, &written) in written_bytes.iter().zip(compared) {
                    if bytes.start < own.end && own.start < bytes.end && other != written && !own.is_empty() {
                        overlaps = true;
                        for range in [written, other] {
                            overlapping[range as usize / 32] |= 1 << (range % 32);
                        }
                    }
                }
            }
            overlaps
        };
        for (other, found) in (0..).zip(found.iter()) {
            mark(other, &found.footprint.reach);
        }
        // The tables that descriptors are read from count as one more range.
        for ((step, _), &is_late) in self.steps.iter().zip(&self.is_late) {
            let is_written = mark(self.table_range(), &step.bytes(slots));
            is_overwritten |= is_written && is_late;
        }
        if is_overwritten {
            key.truncate(HEADER_WORDS);
            key[0] = UNTRACED;
        }
    }

    /// The length of a key that is specific.
    pub(crate) fn key_length(&self) -> usize {
        self.key_words + if self.written.is_empty() { 0 } else { (self.descriptors.len() + 1).div_ceil(32) }
    }
}

/// Writes the words of a T# or an S#, and its part of the key. Gives the flags that it adds.
#[inline(never)]
fn classify_texture(
    descriptor: &TracedDescriptor,
    slots: &[u32],
    for_cpu: bool,
    found: &mut ResolvedDescriptor,
    key: &mut [u32],
) -> u32 {
    for (word, &slot) in found.words.iter_mut().zip(&descriptor.words) {
        *word = slots[slot as usize];
    }
    found.footprint = Footprint::default();
    found.texture_uses = descriptor.texture_uses;
    let key = &mut key[descriptor.key_start..][..descriptor.kind.key_words()];
    if descriptor.kind == DescriptorKind::Sampler {
        key.copy_from_slice(&sampler_key(&found.words, &descriptor.texture_uses, for_cpu));
        return 0;
    }
    key.copy_from_slice(&image_key(&found.words, descriptor.target, for_cpu));
    if !for_cpu && descriptor.texture_uses.is_reshaped(&found.words) { RESHAPED } else { 0 }
}

/// How many bytes from its base the shader can reach through a V#.
#[inline]
pub(super) fn reach(words: &[u32; 4], uses: &BufferUses) -> u32 {
    let (records, stride) = (v_sharp::NUM_RECORDS.get(words), v_sharp::STRIDE.get(words));
    let records_and = |end: u32| (records - 1).saturating_mul(stride).saturating_add(end);
    let is_swizzled = v_sharp::SWIZZLE_ENABLE.is_set(words);
    let vector = match v_sharp::OOB_SELECT.get(words) {
        _ if !uses.vector || records == 0 || v_sharp::NOT_A_BUFFER.is_set(words) => 0,
        // This is scratch, which lies in no buffer.
        _ if is_swizzled && v_sharp::ADD_TID_ENABLE.is_set(words) => 0,
        _ if is_swizzled => u32::MAX,
        bounds::RAW => records,
        bounds::INDEX => records_and(record_end(words, uses)),
        // The widest access may start at the record's last byte.
        bounds::INDEX_AND_OFFSET => records_and(record_end(words, uses).min(uses.soffset.saturating_add(stride + 15))),
        _ => u32::MAX,
    };
    vector.max(if uses.scalar { v_sharp::scalar_size(words) } else { 0 })
}
