//! The last step of resolving for a renderer that binds arrays: which of the plan's tables are arrays.

use std::ops::Range;

use super::buffer_tables::{BufferLikeness, TableContents};
use super::image_key::{last_level, set_last_level};
use super::key::{OWN_BINDINGS, Offer, RESHAPED};
use super::plan::{DescriptorKind, ResourcePlan};
use super::resolve::{MAX_COMPARISONS, ResolvedDescriptor};
use super::tables::TableReader;
use super::{GuestMemory, Resolved};

impl ResourcePlan {
    /// Adds to the key which tables are arrays, and how many levels the images have that need an array of those.
    pub(super) fn find_arrays(&self, offer: Offer, memory: &mut impl GuestMemory, resolved: &mut Resolved) {
        let Resolved { slots, key, found, arrays, words, pending, .. } = resolved;
        if !offer.has_arrays() || key.is_untraced() {
            return;
        }
        let has_whole_samplers = key.has(RESHAPED);
        let low_bits = key.greatest_skew().into();
        let key = &mut key.words;
        let (mut image_room, mut sampler_room) = (offer.images, offer.samplers);
        let mut buffer_room = offer.buffers.saturating_sub(OWN_BINDINGS + self.tables.len() as u32);
        for (descriptor, found) in self.descriptors.iter().zip(found.iter()) {
            let last = if descriptor.has_level_views() { last_level(&found.words) } else { 0 };
            match descriptor.kind {
                DescriptorKind::Image => image_room = image_room.saturating_sub(last + 1),
                DescriptorKind::Sampler => sampler_room = sampler_room.saturating_sub(1),
                DescriptorKind::Buffer | DescriptorKind::Pointer => buffer_room = buffer_room.saturating_sub(1),
            }
            if descriptor.has_level_views() {
                set_last_level(&mut key[descriptor.key_start..], last);
            }
        }

        arrays.resize_with(self.tables.len().max(arrays.len()), TableContents::default);
        for (table, contents) in self.tables.iter().zip(arrays.iter_mut()) {
            contents.clear();
            let partner = match table.place.partner.map(|partner| self.tables[partner as usize].array(key)) {
                Some(None) => continue,
                partner => partner.flatten().map(|(extent, _)| extent),
            };
            let room = match table.place.kind {
                DescriptorKind::Image => &mut image_room,
                DescriptorKind::Sampler => &mut sampler_room,
                DescriptorKind::Buffer | DescriptorKind::Pointer => &mut buffer_room,
            };
            let reader = TableReader { slots, memory, room: *room, partner, has_whole_samplers, low_bits };
            if table.read(reader, contents, key).is_some() && !pending.meets(&contents.source) {
                *room -= contents.elements.len() as u32;
            } else {
                table.clear(key);
                contents.clear();
            }
        }
        self.check_writes(slots, found, arrays, key);
        words.extend(arrays[..self.tables.len()].iter().map(|it| [(it.source.start & low_bits) as u32, 0, 0]));
    }

    /// Takes from the key each array whose table the shader may write to, and adds which arrays of buffers overlap
    /// other ranges.
    fn check_writes(&self, slots: &[u32], found: &[ResolvedDescriptor], arrays: &[TableContents], key: &mut [u32]) {
        let tables = || self.tables.iter().zip(arrays);
        let written_arrays = || tables().filter(|(table, _)| table.buffer_uses.written);
        let elements: usize = tables().map(|(_, contents)| contents.buffers.len()).sum();
        let written: usize = written_arrays().map(|(_, contents)| contents.buffers.len()).sum();
        if (written + self.written.len()) * (elements + found.len() + self.steps.len()) > MAX_COMPARISONS
            && elements > 0
        {
            self.drop_buffer_arrays(key);
        }
        let written_ranges = || self.written.iter().map(|&written| &found[written as usize]);
        // A store to an image cannot change a table, since Vulkan keeps images apart.
        let is_written = |bytes: &Range<u64>| {
            written_ranges().any(|it| it.kind != DescriptorKind::Image && it.footprint.meets(bytes))
                || written_arrays().any(|(_, contents)| contents.meets(bytes))
        };

        for (number, (table, contents)) in tables().enumerate() {
            let writes = table.buffer_uses.written;
            let is_array = table.array(key).is_some();
            if is_array && (is_written(&contents.source) || writes && !contents.are_apart_or_equal()) {
                table.clear(key);
            }
            let Some((_, common)) = table.array(key).filter(|_| table.place.kind == DescriptorKind::Buffer) else {
                continue;
            };
            let mut others =
                tables().enumerate().filter(|&(other, (it, _))| other != number && (writes || it.buffer_uses.written));
            let mut overlaps = others.any(|(_, (_, it))| it.buffers.iter().any(|it| contents.meets(&it.reach)));
            overlaps |= written_ranges().any(|it| contents.meets(&it.footprint.reach));
            if writes {
                overlaps |= found.iter().any(|it| contents.meets(&it.footprint.reach));
                overlaps |= self.steps.iter().any(|(step, _)| contents.meets(&step.bytes(slots)));
            }
            let likeness = BufferLikeness { overlaps, ..BufferLikeness::from_words(common) };
            table.common_mut(key).copy_from_slice(&likeness.to_words());
        }

        // A write through a table that is no array goes by address, and so may change any table that is read later.
        if written_arrays().any(|(table, _)| table.array(key).is_none()) {
            self.tables.iter().filter(|table| table.is_late).for_each(|table| table.clear(key));
        }
        // The S#s that take their extent from a table of T#s need that to be an array.
        for table in &self.tables {
            if table.place.partner.is_some_and(|partner| self.tables[partner as usize].array(key).is_none()) {
                table.clear(key);
            }
        }
    }

    /// Makes a key say that no table of V#s is an array, nor any table that relies on those.
    pub(super) fn drop_buffer_arrays(&self, key: &mut [u32]) {
        for table in self.tables.iter().filter(|table| table.is_late || table.place.kind == DescriptorKind::Buffer) {
            table.clear(key);
        }
    }
}
