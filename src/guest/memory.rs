//! Guest memory: a sorted table of regions that are borrowed from the caller.

use std::sync::atomic::{AtomicU8, Ordering};

use super::launch::GDS_BYTES;
use crate::error::{Error, FaultKind, Result};

/// The guest's memory, as regions of the caller's own bytes, and its global data share. Nothing is copied.
#[derive(Default)]
pub struct Memory<'m> {
    /// Sorted, disjoint and not empty.
    regions: Vec<GuestRegion<'m>>,
    /// Made at its first use, unless the caller has given one.
    gds: Option<Bytes<'m>>,
}

pub(crate) struct GuestRegion<'m> {
    pub address: u64,
    pub bytes: Bytes<'m>,
}

pub(crate) enum Bytes<'m> {
    ReadOnly(&'m [u8]),
    Writable(&'m mut [u8]),
    Shared { bytes: &'m [AtomicU8], writable: bool },
    Own(Vec<u8>),
}

impl Bytes<'_> {
    #[inline]
    fn len(&self) -> usize {
        match self {
            Self::ReadOnly(bytes) => bytes.len(),
            Self::Writable(bytes) => bytes.len(),
            Self::Shared { bytes, .. } => bytes.len(),
            Self::Own(bytes) => bytes.len(),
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

impl GuestRegion<'_> {
    #[inline]
    fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    fn end(&self) -> u64 {
        self.address + self.len() as u64
    }
}

impl<'m> Memory<'m> {
    /// Memory with no regions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Places `bytes` at a guest address.
    ///
    /// # Errors
    /// If they overlap another region, or reach the end of the address space.
    pub fn map(&mut self, address: u64, bytes: &'m mut [u8]) -> Result<()> {
        self.insert(GuestRegion { address, bytes: Bytes::Writable(bytes) })
    }

    /// Like [`map`](Self::map), but a store to the region is a fault.
    ///
    /// # Errors
    /// As for [`map`](Self::map).
    pub fn map_read_only(&mut self, address: u64, bytes: &'m [u8]) -> Result<()> {
        self.insert(GuestRegion { address, bytes: Bytes::ReadOnly(bytes) })
    }

    /// Like [`map`](Self::map), for bytes that other threads may use meanwhile, or that are mapped more than once.
    /// Generated code's atomics are atomic for those threads too, and the interpreter's are not.
    ///
    /// # Errors
    /// As for [`map`](Self::map).
    pub fn map_shared(&mut self, address: u64, bytes: &'m [AtomicU8], writable: bool) -> Result<()> {
        self.insert(GuestRegion { address, bytes: Bytes::Shared { bytes, writable } })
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

    fn insert(&mut self, region: GuestRegion<'m>) -> Result<()> {
        let index = self.regions.partition_point(|other| other.end() <= region.address);
        let limit = self.regions.get(index).map_or(u64::MAX, |next| next.address);
        match region.address.checked_add(region.len() as u64) {
            _ if region.len() == 0 => {}
            Some(end) if end <= limit => self.regions.insert(index, region),
            _ => return Err(Error::Overlap { address: region.address }),
        }
        Ok(())
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn regions_mut(&mut self) -> &mut [GuestRegion<'m>] {
        &mut self.regions
    }

    /// The region that holds an address, and the offset in it.
    #[inline]
    fn find(&self, address: u64) -> Result<(usize, usize), FaultKind> {
        let index = self.regions.partition_point(|region| region.address <= address).wrapping_sub(1);
        match self.regions.get(index) {
            Some(region) if address < region.end() => Ok((index, (address - region.address) as usize)),
            _ => Err(FaultKind::Access(address)),
        }
    }

    /// Fills `into`, which may span adjacent regions. A fault names the first byte that is missing.
    #[inline]
    pub(crate) fn read(&self, address: u64, into: &mut [u8]) -> Result<(), FaultKind> {
        let whole = self.find(address).ok().and_then(|(index, offset)| self.regions[index].bytes.read(offset, into));
        if whole.is_some() { Ok(()) } else { self.read_parts(address, into) }
    }

    fn read_parts(&self, mut address: u64, mut into: &mut [u8]) -> Result<(), FaultKind> {
        while !into.is_empty() {
            let (index, offset) = self.find(address)?;
            let region = &self.regions[index];
            let (part, rest) = into.split_at_mut(into.len().min(region.len() - offset));
            region.bytes.read(offset, part);
            address += part.len() as u64;
            into = rest;
        }
        Ok(())
    }

    /// The counterpart of `read`. Bytes before a fault are written.
    pub(crate) fn write(&mut self, mut address: u64, mut from: &[u8]) -> Result<(), FaultKind> {
        while !from.is_empty() {
            let (index, offset) = self.find(address)?;
            let region = &mut self.regions[index];
            let (part, rest) = from.split_at(from.len().min(region.len() - offset));
            region.bytes.write(offset, part).ok_or(FaultKind::ReadOnly(address))?;
            address += part.len() as u64;
            from = rest;
        }
        Ok(())
    }
}
