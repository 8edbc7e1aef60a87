//! Guest memory: a sorted table of regions that are borrowed from the caller.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use super::launch::GDS_BYTES;
use super::regions::{HostSpan, RegionTable};
use crate::error::{FaultKind, Result};

/// The guest's memory, as regions of the caller's own bytes, and its global data share. Nothing is copied. Keep one from
/// dispatch to dispatch, whose cost then does not depend on how many regions it has.
#[derive(Default)]
pub struct Memory<'m> {
    table: Arc<RegionTable>,
    /// The bytes of each of the table's regions, unless there is a `view`.
    bytes: Vec<Bytes<'m>>,
    view: Option<SpanView<'m>>,
    /// Made at its first use, unless the caller has given one.
    gds: Option<Bytes<'m>>,
}

/// Gives the bytes of a region in a table that has only addresses.
type SpanView<'m> = fn(&HostSpan) -> &'m [AtomicU8];

pub(crate) enum Bytes<'m> {
    ReadOnly(&'m [u8]),
    Writable(&'m mut [u8]),
    Shared { bytes: &'m [AtomicU8], writable: bool },
    Own(Vec<u8>),
}

impl Bytes<'_> {
    /// Their host address, which is valid for as long as they are borrowed, their number, and whether they are writable.
    pub fn expose(&mut self) -> (usize, usize, bool) {
        match self {
            Self::ReadOnly(bytes) => (bytes.as_ptr().expose_provenance(), bytes.len(), false),
            Self::Writable(bytes) => (bytes.as_mut_ptr().expose_provenance(), bytes.len(), true),
            Self::Own(bytes) => (bytes.as_mut_ptr().expose_provenance(), bytes.len(), true),
            Self::Shared { bytes, writable } => (bytes.as_ptr().expose_provenance(), bytes.len(), *writable),
        }
    }

    /// Fills `into` from an offset, unless that would pass the end.
    #[inline]
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Option<()> {
        let range = offset..offset.checked_add(into.len())?;
        match self {
            Self::ReadOnly(bytes) => into.copy_from_slice(bytes.get(range)?),
            Self::Writable(bytes) => into.copy_from_slice(bytes.get(range)?),
            Self::Own(bytes) => into.copy_from_slice(bytes.get(range)?),
            Self::Shared { bytes, .. } => {
                for (byte, cell) in into.iter_mut().zip(bytes.get(range)?) {
                    *byte = cell.load(Ordering::Relaxed);
                }
            }
        }
        Some(())
    }

    /// The counterpart of `read`. It also fails if the bytes are read-only.
    pub fn write(&mut self, offset: usize, from: &[u8]) -> Option<()> {
        let range = offset..offset.checked_add(from.len())?;
        match self {
            Self::Writable(bytes) => bytes.get_mut(range)?.copy_from_slice(from),
            Self::Own(bytes) => bytes.get_mut(range)?.copy_from_slice(from),
            Self::Shared { bytes, writable: true } => {
                for (cell, &byte) in bytes.get(range)?.iter().zip(from) {
                    cell.store(byte, Ordering::Relaxed);
                }
            }
            Self::ReadOnly(_) | Self::Shared { .. } => return None,
        }
        Some(())
    }
}

impl<'m> Memory<'m> {
    /// Memory with no regions.
    pub fn new() -> Self {
        Self::default()
    }

    /// The regions of a table, to which no more may be added.
    #[cfg(feature = "ffi-core")]
    pub(crate) fn of_table(table: Arc<RegionTable>, view: SpanView<'m>) -> Self {
        Self { table, bytes: Vec::new(), view: Some(view), gds: None }
    }

    /// Places `bytes` at a guest address.
    ///
    /// # Errors
    /// If they overlap another region, or reach the end of the address space.
    pub fn map(&mut self, address: u64, bytes: &'m mut [u8]) -> Result<()> {
        self.insert(address, Bytes::Writable(bytes))
    }

    /// Like [`map`](Self::map), but a store to the region is a fault.
    ///
    /// # Errors
    /// As for [`map`](Self::map).
    pub fn map_read_only(&mut self, address: u64, bytes: &'m [u8]) -> Result<()> {
        self.insert(address, Bytes::ReadOnly(bytes))
    }

    /// Like [`map`](Self::map), for bytes that other threads may use meanwhile, or that are mapped more than once.
    /// Generated code's atomics are atomic for those threads too, and the interpreter's are not.
    ///
    /// # Errors
    /// As for [`map`](Self::map).
    pub fn map_shared(&mut self, address: u64, bytes: &'m [AtomicU8], writable: bool) -> Result<()> {
        self.insert(address, Bytes::Shared { bytes, writable })
    }

    /// Makes `bytes` the global data share, whose contents last from one dispatch or draw to the next. Without this
    /// call it starts as zeros, and lasts as long as this `Memory`.
    pub fn map_gds(&mut self, bytes: &'m mut [u8; GDS_BYTES]) {
        self.gds = Some(Bytes::Writable(bytes));
    }

    /// Like [`map_gds`](Self::map_gds), for bytes that other threads may use meanwhile.
    pub fn map_shared_gds(&mut self, bytes: &'m [AtomicU8; GDS_BYTES]) {
        self.gds = Some(Bytes::Shared { bytes, writable: true });
    }

    pub(crate) fn gds(&mut self) -> &mut Bytes<'m> {
        self.gds.get_or_insert_with(|| Bytes::Own(vec![0; GDS_BYTES]))
    }

    fn insert(&mut self, address: u64, mut bytes: Bytes<'m>) -> Result<()> {
        let (host, size, writable) = bytes.expose();
        if let Some(index) = Arc::make_mut(&mut self.table).insert(address, host, size, writable)? {
            self.bytes.insert(index, bytes);
        }
        Ok(())
    }

    /// Its regions may be reached through their addresses for as long as this stays borrowed.
    #[cfg(target_arch = "x86_64")]
    pub(crate) fn table(&mut self) -> &RegionTable {
        &self.table
    }

    /// The region that holds an address, the offset in it, and how many bytes it has from there on.
    #[inline]
    fn find(&self, address: u64) -> Result<(usize, usize, usize), FaultKind> {
        let spans = self.table.spans();
        let index = spans.partition_point(|span| span.start <= address).wrapping_sub(1);
        match spans.get(index) {
            Some(span) if address < span.end => {
                Ok((index, (address - span.start) as usize, (span.end - address) as usize))
            }
            _ => Err(FaultKind::Access(address)),
        }
    }

    /// The bytes of the region with this index, if they come from the `view`.
    #[inline]
    fn viewed(&self, index: usize) -> Option<Bytes<'m>> {
        let view = self.view?;
        let span = &self.table.spans()[index];
        Some(Bytes::Shared { bytes: view(span), writable: span.writable })
    }

    #[inline]
    fn read_region(&self, index: usize, offset: usize, into: &mut [u8]) -> Option<()> {
        match self.viewed(index) {
            Some(bytes) => bytes.read(offset, into),
            None => self.bytes[index].read(offset, into),
        }
    }

    /// Fills `into`, which may span adjacent regions. A fault names the first byte that is missing.
    #[inline]
    pub(crate) fn read(&self, address: u64, into: &mut [u8]) -> Result<(), FaultKind> {
        let whole = self.find(address).ok().and_then(|(index, offset, _)| self.read_region(index, offset, into));
        if whole.is_some() { Ok(()) } else { self.read_parts(address, into) }
    }

    fn read_parts(&self, mut address: u64, mut into: &mut [u8]) -> Result<(), FaultKind> {
        while !into.is_empty() {
            let (index, offset, available) = self.find(address)?;
            let (part, rest) = into.split_at_mut(into.len().min(available));
            self.read_region(index, offset, part);
            address += part.len() as u64;
            into = rest;
        }
        Ok(())
    }

    /// The counterpart of `read`. Bytes before a fault are written.
    pub(crate) fn write(&mut self, mut address: u64, mut from: &[u8]) -> Result<(), FaultKind> {
        while !from.is_empty() {
            let (index, offset, available) = self.find(address)?;
            let (part, rest) = from.split_at(from.len().min(available));
            let written = match self.viewed(index) {
                Some(mut bytes) => bytes.write(offset, part),
                None => self.bytes[index].write(offset, part),
            };
            written.ok_or(FaultKind::ReadOnly(address))?;
            address += part.len() as u64;
            from = rest;
        }
        Ok(())
    }
}
