//! One device buffer that holds a job's guest memory, and the buffers that its modules ask for.
//!
//! Guest memory is laid out in *spans* that keep their guest addresses modulo `ALIGNMENT`. Traced buffers are views
//! of those, and the region table or the page table points into them, so all see the same bytes.

use std::ops::Range;

use ash::vk::{self, Handle};

use super::paging::{Entry, Paging};
use super::session::{DescriptorContents, Session, Staging};
use super::{Bound, failure};
use crate::create_info::DescriptorBufferInfo;
use crate::guest::launch::GDS_BYTES;
use crate::job::{Job, Region, Work};
use crate::spirv::FaultRecord;
use crate::{BufferRange, DeviceRegion, HeapEntry, Resource, Result};

/// The greatest `minStorageBufferOffsetAlignment` that Vulkan allows.
const ALIGNMENT: u64 = 256;

/// A table takes at most this many bytes for each region, and for its count.
const TABLE_ROW_BYTES: usize = 32;

/// Guest addresses that are consecutive in the buffer too.
struct GuestSpan {
    guest: Range<u64>,
    offset: u64,
}

pub struct Arena<'s> {
    session: &'s Session<'s>,
    pub buffer: vk::Buffer,
    /// The buffer's contents before each run, and after the last.
    staging: Staging<'s>,
    spans: Vec<GuestSpan>,
    table: Range<u64>,
    /// Empty unless a module asks for them.
    page_table: Range<u64>,
    page_marks: Range<u64>,
    lds: Range<u64>,
    gds: Range<u64>,
    heap_table: Range<u64>,
    misses: Range<u64>,
    faults: Range<u64>,
    paging: Option<Paging>,
    /// 0 on a device that has no addresses.
    device_address: u64,
    /// For each module, its overflow words.
    overflows: Vec<Range<u64>>,
}

/// The part of a range up to the end of the first of `others` that it overlaps.
fn up_to_first_end(range: BufferRange, others: impl Iterator<Item = Range<u64>>) -> Option<Range<u64>> {
    let end = range.address.saturating_add(range.size);
    let first = others.filter(|other| other.start < end && range.address < other.end).map(|other| other.end).min()?;
    (range.size > 0).then(|| range.address..end.min(first))
}

/// Each region's address and bytes, and whether it is writable.
fn guest_regions(job: &Job) -> Vec<(u64, &[u8], bool)> {
    let code = job.code_regions().map(|(address, bytes)| (address, bytes, false));
    code.chain(job.regions.iter().map(|region| (region.address, &region.bytes[..], true))).collect()
}

/// The guest addresses at which a job has no memory.
pub fn gaps(job: &Job) -> Vec<Range<u64>> {
    let mut regions = guest_regions(job);
    regions.sort_unstable_by_key(|&(address, ..)| address);
    let mut gaps = Vec::new();
    let mut end = 0;
    for (address, bytes, _) in regions {
        gaps.push(end..address);
        end = end.max(address.saturating_add(bytes.len() as u64));
    }
    gaps.push(end..u64::MAX);
    gaps
}

/// The bytes that all of a job's workgroups take in a resource, if that stands for LDS.
fn lds_bytes(job: &Job, resource: Resource) -> u64 {
    match (resource, &job.work) {
        (Resource::Lds { bytes }, Work::Dispatch(dispatch)) => {
            // More than any device binds is refused by name later.
            dispatch
                .groups
                .iter()
                .fold(u64::from(bytes), |all, &count| (all * u64::from(count.max(1))).min(u32::MAX.into()))
        }
        _ => 0,
    }
}

impl<'s> Arena<'s> {
    pub fn new(session: &'s Session<'s>, job: &Job, modules: &[&Bound], heaps: &[HeapEntry]) -> Result<Self> {
        let regions = guest_regions(job);
        let extents = regions.iter().map(|&(address, bytes, _)| address..address.saturating_add(bytes.len() as u64));
        // A buffer may start before the region that it reaches into.
        let ranges = modules.iter().flat_map(|module| module.ranges.iter().flatten());
        let mut pieces: Vec<_> = ranges.filter_map(|&range| up_to_first_end(range, extents.clone())).collect();
        pieces.extend(extents.clone());
        let layout = modules.iter().find_map(|module| module.reflection.page_layout);
        let paging = layout.map(|layout| Paging::new(layout, extents)).transpose()?;
        // A page that the table has must exist as a whole.
        let page_bytes = layout.map_or(4, |layout| u64::from(layout.page_bytes()));
        pieces.sort_unstable_by_key(|piece| piece.start);
        // Pieces that touch once they are aligned become one span.
        let mut spans: Vec<GuestSpan> = Vec::new();
        for piece in pieces {
            let end = piece.end.checked_next_multiple_of(page_bytes).unwrap_or(u64::MAX);
            let guest = piece.start & !(ALIGNMENT.max(page_bytes) - 1)..end;
            match spans.last_mut() {
                Some(last) if guest.start <= last.guest.end => last.guest.end = last.guest.end.max(guest.end),
                _ => spans.push(GuestSpan { guest, offset: 0 }),
            }
        }
        // The spans come first in the buffer, and then what the modules ask for beside guest memory.
        let mut size = 0_u64;
        let mut reserve = |bytes: u64| {
            let start = size.next_multiple_of(ALIGNMENT);
            size = start + bytes;
            start..size
        };
        for span in &mut spans {
            span.offset = reserve(span.guest.end - span.guest.start).start;
        }
        let table = reserve(((regions.len() + 2) * TABLE_ROW_BYTES) as u64);
        let resources =
            || modules.iter().flat_map(|module| &module.reflection.bindings).map(|binding| binding.resource);
        let page_table = reserve(paging.as_ref().map_or(0, Paging::table_bytes));
        let page_marks = reserve(paging.as_ref().map_or(0, Paging::marks_bytes));
        let faults = reserve(FaultRecord::BYTES as u64);
        let lds = reserve(resources().map(|resource| lds_bytes(job, resource)).max().unwrap_or(0));
        let gds = reserve(GDS_BYTES as u64);
        let heap_words = HeapEntry::table(heaps);
        let heap_table = reserve(size_of_val(&heap_words[..]) as u64);
        let misses = reserve(HeapEntry::MISSES_BYTES as u64);
        let mut overflows = Vec::new();
        for module in modules {
            overflows.push(reserve(size_of_val(&module.overflow[..]) as u64));
        }

        let mut usage = vk::BufferUsageFlags::STORAGE_BUFFER
            | vk::BufferUsageFlags::VERTEX_BUFFER
            | vk::BufferUsageFlags::INDEX_BUFFER;
        usage |= vk::BufferUsageFlags::UNIFORM_BUFFER;
        usage |= vk::BufferUsageFlags::UNIFORM_TEXEL_BUFFER | vk::BufferUsageFlags::STORAGE_TEXEL_BUFFER;
        let has_addresses = session.device.profile().device_addresses;
        if has_addresses {
            usage |= vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS;
        }
        let (buffer, _) = session.buffer(size, usage, Default::default(), vk::MemoryPropertyFlags::DEVICE_LOCAL)?;
        let mut arena = Self {
            session,
            buffer,
            staging: session.staging(size as usize)?,
            spans,
            table,
            page_table,
            page_marks,
            faults,
            paging,
            device_address: 0,
            lds,
            gds,
            heap_table,
            misses,
            overflows,
        };
        arena.write(arena.heap_table.start, bytemuck::cast_slice(&heap_words));
        for &(address, bytes, _) in &regions {
            arena.write(arena.offset_of(address), bytes);
        }
        for (index, module) in modules.iter().enumerate() {
            arena.write(arena.overflows[index].start, bytemuck::cast_slice(&module.overflow));
        }
        if has_addresses {
            arena.write_tables(&regions)?;
        }
        Ok(arena)
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) {
        self.staging.bytes[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    fn write_tables(&mut self, regions: &[(u64, &[u8], bool)]) -> Result<()> {
        let info = vk::BufferDeviceAddressInfo::default().buffer(self.buffer);
        // SAFETY: the buffer has memory, and was made with the usage for this.
        self.device_address = unsafe { self.session.device.raw.get_buffer_device_address(&info) };
        let mut rows = Vec::new();
        for &(address, bytes, writable) in regions {
            let size = u32::try_from(bytes.len()).map_err(|_| failure("a region has 4 GiB or more"))?;
            rows.push(DeviceRegion::new(address, self.device_address + self.offset_of(address), size, writable));
        }
        self.write(self.table.start, bytemuck::cast_slice(&DeviceRegion::table(&rows)));
        self.map_missed_pages();
        Ok(())
    }

    /// Adds the entries that the fetched marks ask for to the page table, and clears the marks. Says whether there were any.
    pub fn map_missed_pages(&mut self) -> bool {
        let marks = self.dwords(&self.page_marks);
        let missed = self.paging.as_mut().map(|paging| paging.take_missed(&marks)).unwrap_or_default();
        self.staging.bytes[self.page_marks.start as usize..self.page_marks.end as usize].fill(0);
        for &(index, entry) in &missed {
            let value = match entry {
                Entry::Leaf(start) => start,
                Entry::Page(address) => self.device_address + self.offset_of(address),
            };
            self.write(self.page_table.start + 8 * index, &value.to_le_bytes());
        }
        if !missed.is_empty() {
            tracing::info!(entries = missed.len(), "added to the page table");
        }
        !missed.is_empty()
    }

    /// Commands that fetch only the marks of the page table, which it must have.
    pub fn fetch_marks(&self) -> Result<vk::CommandBuffer> {
        let Range { start, end } = self.page_marks;
        let marks = [vk::BufferCopy { src_offset: start, dst_offset: start, size: end - start }];
        let (from, to) = (self.buffer, self.staging.buffer);
        // SAFETY: both buffers hold that range, and can be copied from and to.
        self.session.record(|raw, commands| unsafe { raw.cmd_copy_buffer(commands, from, to, &marks) })
    }

    /// The last span that starts at or before a guest address.
    fn span_of(&self, address: u64) -> Option<&GuestSpan> {
        self.spans[..self.spans.partition_point(|span| span.guest.start <= address)].last()
    }

    /// Where in the buffer an address inside one of the job's regions is.
    pub fn offset_of(&self, address: u64) -> u64 {
        self.span_of(address).map_or(0, |span| span.offset + (address - span.guest.start))
    }

    /// The same for `bytes` from any address, if the buffer holds them.
    pub fn find(&self, address: u64, bytes: u64) -> Option<u64> {
        self.span_of(address)
            .filter(|span| span.guest.end.saturating_sub(address) > bytes)
            .map(|_| self.offset_of(address))
    }

    /// What to bind for the binding at `index` in the reflection of the module at `number`.
    pub fn contents(&self, number: usize, module: &Bound, index: usize) -> Result<DescriptorContents> {
        let range = |element| self.range(number, module, index, element);
        Ok(match module.reflection.bindings[index].resource {
            Resource::TexelBuffer { vulkan_format, .. } => {
                DescriptorContents::Texels(self.session.buffer_view(range(0)?, vulkan_format)?)
            }
            Resource::BufferArray { length, .. } => {
                DescriptorContents::Buffers((0..length as usize).map(range).collect::<Result<_>>()?)
            }
            _ => DescriptorContents::Buffer(range(0)?),
        })
    }

    fn range(&self, number: usize, module: &Bound, index: usize, element: usize) -> Result<vk::DescriptorBufferInfo> {
        let resource = module.reflection.bindings[index].resource;
        let bytes = match resource {
            Resource::RegionTable => self.table.clone(),
            Resource::Overflow => self.overflows[number].clone(),
            Resource::PageTable => self.page_table.clone(),
            Resource::PageMarks => self.page_marks.clone(),
            Resource::Faults => self.faults.clone(),
            Resource::Lds { .. } => self.lds.clone(),
            Resource::Gds => self.gds.clone(),
            Resource::HeapTable => self.heap_table.clone(),
            Resource::HeapMisses => self.misses.clone(),
            _ => {
                let BufferRange { address, size, .. } = module.ranges[index].get(element).copied().unwrap_or_default();
                let available = self.span_of(address).map_or(0, |span| span.guest.end.saturating_sub(address));
                let start = if available > 0 { self.offset_of(address) } else { 0 };
                start..start + size.min(available)
            }
        };
        let held =
            DescriptorBufferInfo { buffer: self.buffer.as_raw(), offset: bytes.start, range: bytes.end - bytes.start };
        let DescriptorBufferInfo { buffer, offset, range } = module.reflection.buffer_info(resource, held);
        let most = self.session.device.limits.max_storage_buffer_range;
        if range != vk::WHOLE_SIZE && range > most.into() {
            return Err(failure(format!("a buffer has {range} bytes, but the device binds {most}")));
        }
        Ok(vk::DescriptorBufferInfo { buffer: vk::Buffer::from_raw(buffer), offset, range })
    }

    /// Commands that give the buffer its initial contents, or else fetch its final ones.
    pub fn transfer(&self, to_device: bool) -> Result<vk::CommandBuffer> {
        let staging = self.staging.buffer;
        let all = [vk::BufferCopy::default().size(self.staging.bytes.len() as u64)];
        let (from, to) = if to_device { (staging, self.buffer) } else { (self.buffer, staging) };
        // SAFETY: both buffers have that size, and can be copied from and to.
        self.session.record(|raw, commands| unsafe { raw.cmd_copy_buffer(commands, from, to, &all) })
    }

    /// The job's regions, as they were last fetched.
    pub fn regions(&self, job: &Job) -> Vec<Region> {
        let read = |region: &Region| {
            let bytes = &self.staging.bytes[self.offset_of(region.address) as usize..][..region.bytes.len()];
            Region::new(&region.name, region.address, bytes.to_vec())
        };
        job.regions.iter().map(read).collect()
    }

    /// The same for the buffer of heap misses.
    pub fn misses(&self) -> Vec<u32> {
        self.dwords(&self.misses)
    }

    /// The same for the pages that are marked as written.
    pub fn written_pages(&self) -> Vec<u64> {
        self.paging.as_ref().map(|paging| paging.written(&self.dwords(&self.page_marks))).unwrap_or_default()
    }

    /// The same for the record of a fault.
    pub fn faults(&self) -> Vec<u32> {
        self.dwords(&self.faults)
    }

    fn dwords(&self, range: &Range<u64>) -> Vec<u32> {
        bytemuck::pod_collect_to_vec(&self.staging.bytes[range.start as usize..range.end as usize])
    }
}
